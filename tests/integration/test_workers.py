"""Real worker processes through crashes, freezes, outages and replays."""

import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.payloads import alert, payload
from tests.support.puppet import readings
from tests.support.servers import free_port, listening, wait_for
from tests.support.stack import BIN, Stack, lines, scrape
from worker.runtime.app import create_app
from worker.settings import Settings

QUICK = {"worker__lease_seconds": 2, "worker__backoff_seconds": 0.1}
each_saver = pytest.mark.parametrize("stack", [False, True], ids=["plain", "official"], indirect=True)


@pytest.fixture
def stack(tmp_path, request):
    with Stack(tmp_path, modules=getattr(request, "param", False)) as stack:
        stack.producer()
        yield stack


def send(stack, subject):
    return stack.post(payload(alert(service=subject), group=subject))["thread_id"]


def send_and_hold(stack, subject):
    """Returns once the thread's log specialist is waiting, and the other three are saved."""
    (stack.folder / f"hold-{subject}").touch()
    thread_id = send(stack, subject)
    wait_for(lambda: len([line for line in readings(stack.folder) if line.startswith(subject)]) == 4)
    wait_for(lambda: lines(stack.run("show", thread_id, "--json"))[0]["next"] == ["log_sp"])
    return thread_id


def let_go(stack, subject):
    (stack.folder / f"hold-{subject}").unlink()


def nodes(report):
    return sorted(step["node"] for step in report["path"])


@each_saver
def test_killed_worker_is_taken_over_and_finished_nodes_do_not_run_again(stack):
    victim = stack.puppet_worker()
    thread_id = send_and_hold(stack, "cart")
    stack.puppet_worker()
    victim.stop()
    let_go(stack, "cart")
    report = stack.result(thread_id, seconds=15)
    assert sorted(readings(stack.folder)) == ["cart changes", "cart logs", "cart logs", "cart metrics", "cart traces"]
    assert len(set(nodes(report))) == len(nodes(report)) == 11
    wait_for(lambda: not [key for key in stack.client.keys(f"*{thread_id}*") if b"checkpoint" in key])


def test_frozen_worker_publishes_nothing_when_it_wakes(stack):
    frozen = stack.puppet_worker(**QUICK)
    thread_id = send_and_hold(stack, "cart")
    frozen.child.send_signal(signal.SIGSTOP)
    let_go(stack, "cart")
    stack.puppet_worker(**QUICK)
    stack.result(thread_id)
    frozen.child.send_signal(signal.SIGCONT)
    wait_for(lambda: scrape(frozen.port)["sre_rca_attempts_total", "stale"] == 1)
    assert len(stack.results()) == 1


@each_saver
def test_redis_restart_costs_no_attempt(stack):
    stack.puppet_worker(worker__max_attempts=1, worker__max_lost_leases=1, worker__concurrency=2, **QUICK)
    threads = [send_and_hold(stack, "ends-in-outage"), send_and_hold(stack, "outlasts"), send(stack, "queued")]
    stack.redis.stop()
    let_go(stack, "ends-in-outage")
    time.sleep(3)  # longer than a lease
    stack.redis.start()
    threads.append(send(stack, "afterwards"))
    stack.result(threads[-1])
    let_go(stack, "outlasts")
    for thread_id in threads:
        stack.result(thread_id)
        thread = stack.threads.get(thread_id)
        assert (thread.failures, thread.lost_leases) == (0, 0)


@each_saver
def test_sources_down_is_a_dead_letter_and_replay_reruns_what_failed_once(stack):
    (stack.folder / "down").touch()
    worker = stack.puppet_worker(worker__max_attempts=2, **QUICK)
    thread_id = send(stack, "cart")
    stack.dead_letter(thread_id)
    (dead,) = lines(stack.run("dlq", "list", "--json"))
    assert "puppet refused the connection" in dead["error"]
    assert "metric_sp" in dead["failed_node"]
    assert len(readings(stack.folder)) == 8
    assert f"sre-rca replay {thread_id}" in stack.run("show", thread_id).stdout
    assert scrape(worker.port)["sre_rca_dead_letters",] == 1
    assert scrape(worker.port)["sre_rca_source_errors_total", "puppet"] == 8

    (stack.folder / "down").unlink()
    with ThreadPoolExecutor() as pool:
        replays = list(pool.map(lambda _: stack.run("replay", thread_id), range(2)))
    assert sorted(replay.returncode for replay in replays) == [0, 1]
    report = stack.result(thread_id)
    assert len(readings(stack.folder)) == 12
    assert report["scope"]["alert_at"] == alert()["startsAt"].replace("+00:00", "Z")
    assert len(nodes(report)) == 11
    assert scrape(worker.port)["sre_rca_node_duration_seconds_count", "triage"] == 1
    assert lines(stack.run("dlq", "list", "--json")) == []


def test_fresh_replay_starts_from_triage(stack):
    (stack.folder / "down").touch()
    worker = stack.puppet_worker(worker__max_attempts=1)
    thread_id = send(stack, "cart")
    stack.dead_letter(thread_id)
    (stack.folder / "down").unlink()
    assert stack.run("replay", thread_id, "--fresh").returncode == 0
    stack.result(thread_id)
    assert scrape(worker.port)["sre_rca_node_duration_seconds_count", "triage"] == 2


def test_an_alert_that_kills_workers_is_dead_lettered_without_its_neighbours(stack):
    poison = send(stack, "poison")
    neighbours = [send(stack, f"slow-{number}") for number in range(3)]
    port = free_port()
    worker = stack.spawn([sys.executable, "-m", "tests.support.puppet", "worker"], port, QUICK)
    worker.port, worker.env["SRE_RCA_WORKER__METRICS_PORT"] = None, str(port)
    stack.enter_context(worker)

    def supervise():
        if not worker.alive:
            worker.start()
        return stack.threads.backlog("normal").size == 0

    wait_for(supervise, 180)
    (dead,) = stack.threads.dead_letters()
    assert (dead.thread_id, dead.failed_node) == (poison, "log_sp")
    assert "workers died" in dead.error
    assert sorted(report["thread_id"] for report in stack.results()) == sorted(neighbours)
    assert max(stack.threads.get(thread_id).lost_leases for thread_id in neighbours) >= 2


def test_an_attempt_past_its_deadline_fails_and_the_stuck_worker_exits(stack):
    worker = stack.puppet_worker(worker__deadline_seconds=3, worker__max_attempts=1, **QUICK)
    (stack.folder / "hold-cart").touch()
    dead = stack.dead_letter(send(stack, "cart"))
    assert (dead.error, dead.failed_node) == ("no report within the deadline of 3 s", "log_sp")
    assert worker.child.wait(30) == 70


def test_graceful_stop_finishes_what_it_can_and_hands_the_rest_back(stack):
    worker = stack.puppet_worker(worker__stop_seconds=3)
    quick, slow = send_and_hold(stack, "quick"), send_and_hold(stack, "endless")
    worker.child.terminate()
    wait_for(lambda: "worker stopping" in worker.output)
    late = send(stack, "late")
    let_go(stack, "quick")
    assert worker.child.wait(30) == 0
    assert [report["thread_id"] for report in stack.results()] == [quick]

    let_go(stack, "endless")
    successor = stack.puppet_worker(**QUICK)
    for thread_id in (slow, late):
        stack.result(thread_id)
        thread = stack.threads.get(thread_id)
        assert (thread.failures, thread.lost_leases) == (0, 0)
    assert successor.stop(signal.SIGTERM) == 0


def test_stock_celery_command_works_and_a_second_worker_takes_the_next_port(stack):
    first = stack.worker([BIN / "celery", "-A", "worker", "worker", "-c", "3"])
    stack.result(send(stack, "cart"))
    assert scrape(first.port)["sre_rca_slots",] == 3
    second = stack.spawn([BIN / "sre-rca", "worker"], 0, {"worker__metrics_port": first.port})
    stack.enter_context(second)
    wait_for(lambda: "metrics_port" in second.output)
    port = int(second.output.split('"metrics_port": ')[1].split(",")[0])
    assert port > first.port
    assert listening(port)


def test_replay_all_takes_the_dead_letters_that_pass_its_filters(stack):
    (stack.folder / "down").touch()
    stack.puppet_worker(worker__max_attempts=1)
    cart, *others = [stack.dead_letter(send(stack, subject)).thread_id for subject in ("cart", "shop", "search")]
    (stack.folder / "down").unlink()

    def replay(*filters):
        return [row["thread_id"] for row in lines(stack.run("replay", "--all", "--json", *filters))]

    assert replay("--error", "no such text") == []
    assert replay("--service", "cart", "--error", "REFUSED", "--hours", 1) == [cart]
    assert replay() == others
    wait_for(lambda: len(stack.results()) == 3)


def test_a_worker_whose_celery_takes_no_tasks_exits(stack):
    impatient = (
        "from worker.runtime import consumer; consumer.DEAF_SECONDS = 1; from celery.__main__ import main; main()"
    )
    worker = stack.worker([sys.executable, "-c", impatient, "-A", "worker", "worker", "--queues", "another"])
    send(stack, "cart")
    assert worker.child.wait(30) == 70
    assert "Celery has stopped taking tasks" in worker.output


def test_a_slot_works_through_a_backlog_without_a_task_for_each_thread(tmp_path):
    with Stack(tmp_path) as stack:
        stack.producer()
        for number in range(30):
            stack.post(payload(group=str(number)))
        stack.worker(worker__concurrency=1)
        wait_for(lambda: len(stack.results()) == 30, 60)
        assert stack.client.info("commandstats")["cmdstat_lpush"]["calls"] < 15


def test_celerys_own_shutdown_command_stops_a_worker_that_has_a_backlog(tmp_path):
    with Stack(tmp_path) as stack:
        stack.producer()
        for number in range(20):
            stack.post(payload(alert(service=f"slow-{number}"), group=str(number)))
        worker = stack.puppet_worker(worker__concurrency=1)
        wait_for(stack.results, 60)
        with create_app(Settings(redis_url=stack.redis.url)) as app:
            app.control.shutdown()
        assert worker.child.wait(60) == 0
        assert len(stack.results()) < 10
