"""A storm from one outage, on a real Prometheus and Jaeger: requests with sharing and without."""

import random
import time
from collections import Counter
from datetime import timedelta

import httpx2
import polars as pl

from tests.benchmarks.queue_rig import Figure, drain, stack_in
from tests.support.jaeger import JaegerServer
from tests.support.payloads import T0, alert, notification
from tests.support.prometheus import History, PrometheusServer
from tests.support.scripted import Scripted, reply
from worker.domain.tables import SPANS
from worker.settings import Settings
from worker.store.admission import Admission

# A gateway calls 7 services, each of those 6 more, and each of those the database. Times are seconds after T0.
PATHS = [("gateway", f"api-{a}", f"store-{a}-{b}", "db") for a in range(7) for b in range(6)]
SERVICES = sorted({name for path in PATHS for name in path} - {"db"})
FIRST, FAULT, STORM, LAST = -2800, -90, 300, 420
GROUP_WAIT = 30
OWN_SECONDS, STALL_SECONDS = 0.01, 0.6
SAMPLE_EVERY = 20


def outage_metrics(dice):
    data = History(int(T0.timestamp()) + LAST, seconds=LAST - FIRST, interval=30)
    for service, depth in {name: depth for path in PATHS for depth, name in enumerate(path)}.items():
        labels = {"service": service}

        def waited(t, depth=depth):
            return 50 * ((4 - depth) * OWN_SECONDS + STALL_SECONDS * (t + LAST > FAULT)) * dice.gauss(1, 0.05)

        def cores(t, service=service):
            return (2 if service == "db" and t + LAST > FAULT else 0.2) * dice.gauss(1, 0.05)

        data.counter("http_requests_total", lambda _: dice.gauss(50, 1), labels | {"code": "200"})
        data.counter("http_request_duration_seconds_count", 50, labels)
        data.counter("http_request_duration_seconds_sum", waited, labels)
        data.counter("process_cpu_seconds_total", cores, labels)
    return data


def outage_spans(dice):
    rows = []
    for half in range(2 * FIRST, 2 * LAST):
        trace, at = f"{dice.getrandbits(127):032x}", T0 + timedelta(seconds=half / 2)
        ids, took = [f"{dice.getrandbits(63):016x}" for _ in range(4)], STALL_SECONDS * (half / 2 > FAULT)
        for depth, service in reversed(list(enumerate(dice.choice(PATHS)))):
            took += OWN_SECONDS * dice.lognormvariate(0, 0.2)
            parent, start = ids[depth - 1] if depth else None, at + timedelta(milliseconds=depth)
            rows.append((trace, ids[depth], parent, service, "GET /", start, int(took * 1e6), False, None))
    return pl.DataFrame(rows, SPANS, orient="row")


def _counter(http, url):
    """Passes each request on, and waits for the answer as long as a worker would."""

    def act(handler):
        seen = handler.seen
        headers = {"Content-Type": seen.headers.get("Content-Type", "")}
        answer = http.request(seen.method, url + handler.path, content=seen.body, headers=headers)
        reply(answer.content, answer.status_code)(handler)

    return Scripted(act)


def _investigate(folder, urls, groups, *, share):
    """Requests by backend, each group's top suspect, and the seconds that two workers took."""
    http = httpx2.Client(timeout=60, trust_env=False)
    with http, _counter(http, urls[0]) as metrics, _counter(http, urls[1]) as traces:
        sources = {"sources__prometheus__url": metrics.url, "sources__jaeger__url": traces.url}
        with stack_in(folder, worker__share_in_storms=share, **sources) as stack:
            stack.worker()
            stack.worker()
            admission, started = Admission(stack.client, Settings()), time.monotonic()
            for number, service, start in groups:
                posted = notification(alert(service=service, start=start, number=str(number)), group=str(number))
                admission.admit(posted, T0 + timedelta(seconds=start + GROUP_WAIT))
            drain(stack)
            seconds = time.monotonic() - started
            tops = {
                r["scope"]["labels"]["number"]: [h["subject"] for h in r["hypotheses"][:1]] for r in stack.results()
            }
        return len(metrics.requests), len(traces.requests), tops, seconds


def storm(folder, scaled):
    dice, count = random.Random(1), scaled(1000)
    groups = [(number, dice.choice(SERVICES), STORM * number / count) for number in range(count)]
    with PrometheusServer(folder, history=outage_metrics(dice)) as prometheus, JaegerServer(folder) as jaeger:
        jaeger.load(outage_spans(dice))
        urls = (prometheus.url, jaeger.url)
        *shared, tops, seconds = _investigate(folder, urls, groups, share=True)
        *sampled, alone, _ = _investigate(folder, urls, groups[::SAMPLE_EVERY], share=False)
    separate = [round(requests * count / len(alone)) for requests in sampled]
    share, same = sum(shared) / sum(separate), sum(tops[number] == top for number, top in alone.items())
    yield Figure(
        share <= 0.1,
        f"{count} groups in {seconds:.0f} s: {shared[0]} requests to Prometheus and {shared[1]} to Jaeger; separately "
        f"{separate[0]} and {separate[1]}, from a sample of {len(alone)}; {share:.1%} (at most 10%)",
    )
    named = Counter(name for top in tops.values() for name in top or ["none"])
    yield Figure(same == len(alone), f"the same top suspect in {same} of {len(alone)}; in the storm {dict(named)}")
