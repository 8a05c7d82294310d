"""What an alert costs: at the webhook, in a worker and in Redis."""

import http.client
import json
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from celery import Celery
from langgraph.checkpoint.redis import RedisSaver

from tests.benchmarks.queue_rig import (
    BASELINES,
    NUMBERS,
    Figure,
    admit,
    cpu_seconds,
    drain,
    finished,
    plain_celery,
    stack_in,
    until,
)
from tests.support.payloads import alert, notification, payload, saved
from tests.support.servers import SHARED, free_port
from worker.cli.demo_incident import write_incident
from worker.domain.alerts import Alert
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.graph.services import Meter
from worker.runtime.offline import with_recording
from worker.runtime.wiring import live_services
from worker.settings import Settings
from worker.sources.recording import Recording
from worker.store.admission import Admission
from worker.store.queue import Queue

ROUNDS = 5  # the product and its baseline take turns, so that both meet the same machine
SENDERS = 8
EVERY_RECORDING = 5
# With a limit on prefetching, the stock threads pool idles between its acknowledgements, which would flatter us.
PLAIN_THREADS = ("--pool", "threads", "--concurrency", 4, "--prefetch-multiplier", 0)


def webhooks(folder, scaled):
    template, count = saved("prometheus_rule_firing"), scaled(1000)
    with stack_in(folder) as ours, stack_in(folder) as theirs:
        port = free_port()
        plain = theirs.spawn([sys.executable, "-m", BASELINES, "serve"], port, {"producer__port": port})
        servers = [(ours.producer(), ours.redis), (theirs.enter_context(plain), theirs.redis)]
        seconds, cpu = [0, 0], [0, 0]
        for turn in range(ROUNDS + 1):
            for side, processes in enumerate(servers):
                bodies = [json.dumps(template | {"groupKey": str(next(NUMBERS))}) for _ in range(count)]
                started, spent = time.monotonic(), cpu_seconds(*processes)
                _post_all(processes[0].port, bodies)
                if turn:  # the first warms up
                    seconds[side] += time.monotonic() - started
                    cpu[side] += cpu_seconds(*processes) - spent
        assert ours.threads.backlog("normal").size + ours.threads.backlog("critical").size == (ROUNDS + 1) * count
        theirs.client.flushall()
    total, ratio = ROUNDS * count, seconds[1] / seconds[0]
    yield Figure(
        ratio >= 0.5,
        f"{total / seconds[0]:.0f} a second; XADD only {total / seconds[1]:.0f}; {ratio:.2f} times (at least 0.5). "
        f"CPU of server and Redis {1000 * cpu[0] / total:.2f} ms against {1000 * cpu[1] / total:.2f}",
    )


def _post_all(port, bodies):
    def post(share):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for body in share:
            connection.request("POST", "/v1/alerts", body.encode())
            reply = connection.getresponse()
            assert (reply.status, b"queued" in reply.read()) == (202, True)
        connection.close()

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(post, [bodies[first::SENDERS] for first in range(SENDERS)]))


def send_plain_tasks(stack, count, seconds=0):
    """Returns when a stock Celery worker has run them."""
    state, done = opening("thread", saved_alerts(notification())), int(stack.client.get("done") or 0)
    with Celery(broker=stack.redis.url) as app:
        for _ in range(count):
            app.send_task("empty", [state, seconds])
    until(lambda: int(stack.client.get("done") or 0) >= done + count)


def cpu(folder, scaled):
    count = scaled(100)
    for saver in ("plain", "official"):
        modules = saver == "official"
        with stack_in(folder, modules=modules) as ours, stack_in(folder, modules=modules) as theirs:
            sides = [
                ((ours.worker(), ours.redis), lambda: admit(ours, count) or drain(ours)),
                (
                    (plain_celery(theirs, *PLAIN_THREADS), theirs.redis),
                    lambda: send_plain_tasks(theirs, count),
                ),
            ]
            spent = [0, 0]
            for turn in range(ROUNDS + 1):
                for side, (processes, work) in enumerate(sides):
                    before = cpu_seconds(*processes)
                    work()
                    spent[side] += 1000 * (cpu_seconds(*processes) - before) / (ROUNDS * count) * bool(turn)
            theirs.redis.stop()  # it cleans nothing up
        ratio = spent[0] / spent[1]
        text = f"{saver} saver: {spent[0]:.1f} ms of worker and Redis an alert; empty graph {spent[1]:.1f}"
        yield Figure(ratio <= 1.5, f"{text}; {ratio:.2f} times (at most 1.5)")


def backlog(folder, scaled):
    """Both at once, so that they meet the same machine."""
    count = scaled(400)

    def cost(stack, worker):
        until(lambda: finished(stack) >= count // 4)
        first, before = finished(stack), cpu_seconds(worker, stack.redis)
        until(lambda: finished(stack) >= first + count)
        return 1000 * (cpu_seconds(worker, stack.redis) - before) / (finished(stack) - first)

    with stack_in(folder) as short, stack_in(folder) as long, ThreadPoolExecutor() as pool:
        admit(short, scaled(1000))
        admit(long, scaled(10_000))
        small, large = pool.map(cost, (short, long), list(pool.map(lambda stack: stack.worker(), (short, long))))
    text = f"{large:.1f} ms of CPU an alert with {scaled(10_000)} queued; {small:.1f} with {scaled(1000)}"
    yield Figure(large <= 1.2 * small, f"{text}; {large / small:.2f} times (at most 1.2)")


def payload_size(folder, scaled):
    sizes, spent = (scaled(300), scaled(3000)), [0, 0]
    with stack_in(folder) as stack:
        processes = (stack.producer(), stack.worker(), stack.redis)
        for turn in range(ROUNDS + 1):
            for side, size in enumerate(sizes):
                alerts, before = [alert(service=f"s-{n}") for n in range(size)], cpu_seconds(*processes)
                stack.post(payload(*alerts, group=str(next(NUMBERS))))
                drain(stack)
                spent[side] += 1000 * (cpu_seconds(*processes) - before) / (ROUNDS * size) * bool(turn)
    small, large = spent
    text = f"{large:.2f} ms of CPU an alert with {sizes[1]} in a payload; {small:.2f} with {sizes[0]}"
    yield Figure(large <= 1.2 * small, f"{text}; {large / small:.2f} times (at most 1.2)")


def redis_bytes(folder, scaled):
    write_incident(folder / "demo", datetime.now(UTC).replace(microsecond=0))
    recorded = sorted(path.parent for path in SHARED.glob("incidents/*/*/alert.json"))[::EVERY_RECORDING]
    paths = [folder / "demo", *recorded[:: round(100 / scaled(100))]]
    runbooks = SHARED / "runbooks" if (SHARED / "runbooks").exists() else folder / "demo/runbooks"
    settings, sizes = Settings(runbooks={"path": runbooks}), []
    with stack_in(folder) as ours, stack_in(folder, modules=True) as theirs:
        services, queue = live_services(settings, ours.client, Meter()), Queue(ours.client, settings)
        stock = RedisSaver(redis_client=theirs.client)
        stock.setup()
        # One run serves both: its checkpoints stay in their Redis. Ours are deleted with the report.
        for recording in map(Recording, paths):
            before, posted = _bytes(ours), recording.notification()
            posted = posted.model_copy(update={"group_key": recording.path.name})
            Admission(ours.client, settings).admit(posted, posted.started_at(datetime.now(UTC)))
            claim = queue.claim()
            state = opening(claim.thread_id, [Alert.model_validate_json(text) for text in claim.alerts])
            assert queue.finish(claim, Investigator(stock).run(state, with_recording(services, recording)))
            sizes.append((_bytes(ours) - before) / 1000)
        left = _bytes(theirs) / 1000 / len(paths)
        theirs.redis.stop()
    mean = statistics.mean(sizes)
    yield Figure(
        mean <= 30,
        f"{mean:.1f} KB an alert (at most 30) over {len(paths)} recordings, the largest {max(sizes):.1f}; "
        f"RedisSaver with nothing cleaned up {left:.0f}",
    )


def _bytes(stack):
    return sum(stack.client.memory_usage(key, samples=0) or 0 for key in stack.client.scan_iter(count=1000))
