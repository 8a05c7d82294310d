from datetime import timedelta

import polars as pl
import pytest

from tests.support.simulation_tables import ONSET, climb, series, step
from tests.support.simulation_telemetry import ALERT_AT, scope_for
from tests.support.tables import as_read, observe
from worker.detect.series import read_series

MIB = 2**20


def examine(*tables, subject=None):
    return observe("metrics", pl.concat(tables), scope_for(subject))


def strong(*tables):
    return [(item.subject, item.symptom) for item in examine(*tables).findings if item.strength >= 0.25]


def test_a_step_is_reported_with_its_onset_values_and_chart():
    seen = examine(series("api", "latency", step(40, 1500), "ms", metric="p95", noise=0))
    (item,) = seen.findings
    assert item.summary == "The latency of api (p95) rose from 40 ms to 1.5 s."
    assert (item.id, item.name, item.unit, item.onset) == ("m1", "p95", "s", ALERT_AT + timedelta(seconds=ONSET))
    assert len(item.points) == 60
    assert (item.points[0][1], item.points[-1][1]) == (0.04, 1.5)
    assert seen.checked == "1 series of 1 service"


def test_a_falling_success_rate_keeps_its_own_values():
    (item,) = examine(series("api", "success", step(99.98, 80), "%")).findings
    assert item.symptom == "failing"
    assert item.summary.endswith("fell from 99.98% to 80%.")


@pytest.mark.parametrize(
    "harmless",
    [
        series("api", "latency", lambda t: 5 if t == -120 else 0.05, "s"),
        series("api", "latency", step(1, 3), "ms"),
        series("api", "cpu", step(2, 10), "millicores"),
        series("api", "saturation", step(0.1, 0.5), "ratio"),
        series("api", "restarts", 7),
        series("api", "restarts", lambda t: 7 if t > -2680 else None),
        series("api", "client_latency", step(0.05, 2), "s"),
        series("api", "host_cpu", step(5, 90), "%"),
    ],
    ids=["spike", "tiny latency", "idle cpu", "roomy", "old restarts", "late scrape", "waits", "its host"],
)
def test_harmless_changes_are_no_strong_evidence(harmless):
    assert strong(harmless, series("api", "memory", 300, "MiB")) == []


def test_one_failed_request_of_a_service_that_has_some_now_and_then_is_no_strong_evidence():
    blips = series("api", "errors", lambda t: 1 / 30 if t % 240 == 0 else 0, "ratio")
    assert strong(blips, series("api", "traffic", 2, "1/s")) == []


@pytest.mark.parametrize(("unit", "level"), [("ratio", 0.3), ("1/s", 6)])
def test_an_error_counter_born_at_the_first_error_rose_from_zero(unit, level):
    born = series("api", "errors", step(None, level), unit)
    item = examine(born, series("api", "traffic", 20, "1/s")).findings[0]
    assert (item.symptom, item.before, item.strength > 0.7) == ("failing", 0, True)


def test_a_service_whose_series_end_is_absent():
    gone = [series("api", kind, step(1, None), unit) for kind, unit in (("cpu", "cores"), ("traffic", "1/s"))]
    assert strong(*gone, series("web", "cpu", 1, "cores")) == [("api", "absent")]


@pytest.mark.parametrize(("then", "told"), [(None, "has no more samples."), (0, "to 0/s.")])
def test_a_request_rate_fell_to_zero_only_if_its_chart_does(then, told):
    (item,) = examine(series("api", "traffic", step(5, then), "1/s"), series("api", "cpu", 1, "cores")).findings
    assert (item.summary.endswith(told), item.points[-1][1] == 0) == (True, then == 0)


def test_a_hole_that_all_services_share_is_no_outage():
    assert strong(*(series(name, "cpu", step(1, None), "cores") for name in ("web", "api"))) == []


@pytest.mark.parametrize(
    "count",
    [lambda t: 4 + max(0, (t + 360) // 60), lambda t: int(t >= ONSET and t % 60 == 0), step(0, 3)],
    ids=["cumulative", "since the last sample", "in a window"],
)
def test_restarts_are_counted_however_they_are_recorded(count):
    (item,) = examine(series("api", "restarts", count)).findings
    assert (item.symptom, item.strength > 0.8) == ("restarts", True)
    assert item.onset == ALERT_AT + timedelta(seconds=ONSET)


@pytest.mark.parametrize("began", [-300, -1500, -2700])
def test_a_memory_ramp_is_dated_at_its_bend(began):
    (item,) = examine(series("api", "memory", climb(300, 900, at=began), "MiB")).findings
    assert item.strength > 0.6
    assert (item.onset - ALERT_AT).total_seconds() == pytest.approx(began, abs=60)
    assert (item.before, item.after) == pytest.approx((300 * MIB, 900 * MIB), rel=0.06)


def test_a_collectors_sawtooth_is_no_growth():
    assert strong(series("api", "memory", lambda t: 400 + (t - 1) % 300, "MiB")) == []


def test_per_edge_series_give_the_call_graph_and_speak_of_the_callee():
    seen = examine(
        series("web", "errors", step(0, 0.5), "ratio", peer="api"),
        series("api", "client_latency", 0.01, "s", peer="db"),
        series("cart", "latency", 0.01, "s", peer="web"),
    )
    assert [relation[:2] for relation in seen.relations] == [("api", "db"), ("web", "api"), ("web", "cart")]
    assert [(item.subject, item.peer, item.caller) for item in seen.findings] == [("api", "api", "web")]


@pytest.mark.parametrize(("served", "symptom"), [(0.02, "wait"), (step(0.02, 1), "slow")])
def test_a_slow_call_is_waiting_only_if_the_callee_itself_is_fast(served, symptom):
    call = series("web", "client_latency", step(0.02, 1), "s", peer="api")
    assert strong(call, series("api", "latency", served, "s")) == [("api", symptom)]


def test_a_wide_incident_is_cut_to_forty_items_besides_the_alerts_subject():
    others = [series(f"s{n}", "latency", step(0.05, 2 + n), "s", every=60) for n in range(50)]
    evidence = examine(*others, series("web", "latency", step(0.05, 0.1), "s"), subject="web").findings
    assert [item.id for item in evidence] == [f"m{n}" for n in range(1, 42)]
    assert [item.strength for item in evidence] == sorted((item.strength for item in evidence), reverse=True)
    assert evidence[-1].subject == "web"


def test_two_sources_may_each_have_a_part_of_one_series():
    rows = series("api", "latency", step(0.05, 1), "s")
    parts = [*as_read(rows.tail(10)), *as_read(rows.head(-5))]
    (whole,) = read_series(parts, scope_for())
    assert whole.values.tolist() == rows["value"].to_list()
