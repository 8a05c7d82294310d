"""A cause is linked, timely and proportionate, whatever else goes on."""

import random
from datetime import timedelta

import pytest

from tests.support.disturbances import broken_promises, load, with_trouble_that_ended
from tests.support.servers import shared
from tests.support.simulation import SCENARIOS
from tests.support.simulation_tables import incident, series, step, verdict
from tests.support.simulation_telemetry import ALERT_AT, simulate
from worker.diagnose.ranking import diagnose
from worker.domain.entities import Entity
from worker.domain.report import SimilarCase
from worker.topology.system import combine

CHAIN = [("web", "api"), ("api", "db")]
SMALL = {"window": 1200, "rate": 1, "size": 6, "traces": 150}


def slow(*services, at=-300):
    return [series(name, "latency", step(0.05, 1.05, at), "s") for name in services]


def failing(*services, at=-300):
    return [series(name, "errors", step(0, 0.5, at), "ratio") for name in services]


@pytest.mark.parametrize("scenario", [name for name, fault in SCENARIOS.items() if fault])
def test_nothing_unrelated_changes_the_first_hypothesis_of_a_generated_world(scenario):
    assert broken_promises(simulate(scenario, 11, **SMALL), seed=len(scenario)) == []


@pytest.mark.parametrize("system", ["cloudops-boutique", "cloudops-trainticket", "nezha-boutique", "petshop"])
def test_nothing_unrelated_changes_the_first_hypothesis_of_a_recorded_incident(system):
    recorded = sorted(path.parent for path in shared("incidents", system).glob("*/truth.json"))
    faults = (case for path in random.Random(1).sample(recorded, len(recorded)) if (case := load(path)).culprit)
    assert [broken_promises(next(faults), seed) for seed in range(2)] == [[], []]


def test_a_loud_service_that_nothing_links_to_the_others_is_only_also_seen():
    loud = [series("batch", "cpu", step(0.1, 9), "cores"), *slow("batch"), *failing("batch")]
    case = incident(*slow("web", "api"), *loud, edges=CHAIN[:1])
    diagnosis, findings = case.diagnose(), {f.id: f for f in case.observe()[0].findings}
    assert [(h.subject, h.confidence) for h in diagnosis.hypotheses] == [("api", "high"), ("web", "low")]
    assert [findings[id_].subject for id_ in diagnosis.unrelated_ids] == ["batch"]


def test_a_service_in_another_namespace_is_a_cause_only_by_a_call():
    case = incident(*slow("web", "api"), series("api", "cpu", step(0.1, 3), "cores"))
    case.entities = {"web": Entity("web", "shop"), "api": Entity("api", "bank")}
    assert verdict(case) is None
    case.edges = CHAIN
    assert (verdict(case), case.rank()[0].namespace) == (("api", "cpu"), "bank")


def test_trouble_that_was_over_before_the_symptom_is_ruled_out():
    diagnosis = with_trouble_that_ended(incident(*failing("web", at=-120), edges=CHAIN), "api", 300).diagnose()
    assert "api" not in [cause.subject for cause in diagnosis.causes]
    assert diagnosis.ended_ids


def test_a_database_that_is_down_beats_its_victims_and_an_old_restart():
    down = series("postgres", "up", step(1, 0, at=-135), "share", noise=0)
    case = incident(down, series("cache", "restarts", step(0, 1, at=-900)), *failing("web", "api", at=-120))
    assert [(h.subject, h.fault, h.confidence) for h in case.diagnose().causes] == [
        ("postgres", "unavailable", "medium")
    ]


def test_what_was_ill_for_hours_while_all_was_well_is_not_the_cause():
    chronic = series("db", "cpu", step(0.1, 3, at=-10_000), "cores", since=-20_000, every=60)
    diagnosis = incident(chronic, *slow("web", "api"), edges=CHAIN).diagnose()
    assert ([cause.subject for cause in diagnosis.causes], len(diagnosis.old_ids)) == (["api"], 1)


@pytest.mark.parametrize(("cores", "expected"), [(0.25, ("web", "traffic")), (8, ("api", "cpu"))])
def test_twice_the_traffic_explains_twice_the_cpu_and_not_eighty_times(cores, expected):
    surge = [series(name, "traffic", step(20, 45), "1/s") for name in ("web", "api")]
    cpu = series("api", "cpu", step(0.1, cores), "cores")
    assert verdict(incident(*surge, cpu, *slow("web", "api"), edges=CHAIN)) == expected


@pytest.mark.parametrize(
    ("use", "fault"),
    [
        (series("api", "memory", step(60, 200), "MiB"), "memory"),
        (series("api", "memory", step(8, 25), "MiB"), "cpu"),
        (series("api", "io", step(1e4, 9e7), "bytes/s"), "saturation"),
    ],
)
def test_a_hog_is_named_for_what_it_takes_although_it_burns_cpu(use, fault):
    cpu = series("api", "cpu", step(0.02, 2), "cores")
    assert verdict(incident(use, cpu, *slow("web", "api"), edges=CHAIN)) == ("api", fault)


@pytest.mark.parametrize("minutes", [20, 70, 180])
@pytest.mark.parametrize(("scenario", "worsens"), [("errors", False), ("dead_callee", False), ("delay", True)])
def test_an_old_fault_is_found_with_its_onset(scenario, worsens, minutes):
    world = {"window": 60 * minutes + 3600, "step": 60, "rate": 1, "size": 4, "failure_share": 0.6, "delay": 2}
    case = simulate(scenario, 3, age=60 * minutes, worsens=worsens, on_the_wire=False, **world)
    (cause,) = case.diagnose(["metrics"]).causes
    assert cause.subject == case.culprit
    assert (ALERT_AT - cause.onset) / timedelta(minutes=1) == pytest.approx(minutes, rel=0.15)


@pytest.mark.parametrize(("first", "second"), [("cpu", "errors"), ("memory", "dead_callee"), ("delay", "restarts")])
def test_two_faults_at_once_are_both_named(first, second):
    case = simulate(first, 5, second=second, **SMALL)
    assert {cause.subject for cause in case.diagnose().causes} == {case.culprit, case.second}


def test_callers_that_all_slow_down_at_once_point_to_the_way_to_their_callee():
    edges = [("web", "cart"), ("web", "search"), ("cart", "db"), ("search", "db")]
    (cause,) = (
        incident(*slow("web", "cart", "search"), series("db", "latency", 0.01, "s"), edges=edges).diagnose().causes
    )
    assert (cause.subject, cause.fault, cause.confidence) == ("db", "latency", "medium")


def test_a_service_whose_callee_shows_nothing_is_not_blamed_with_high_confidence():
    (cause,) = incident(*failing("web", "api"), edges=CHAIN).diagnose().causes
    assert (cause.subject, cause.confidence) == ("api", "medium")
    assert "It calls db" in cause.doubt


def test_a_load_balancer_is_not_named_in_place_of_the_service_behind_it():
    edges = [("web", "balancer"), ("web", "api"), ("api", "db")]
    louder = series("balancer", "latency", step(0.02, 1.2), "s")
    causes = incident(louder, *slow("web", "api"), edges=edges).diagnose().causes
    assert [cause.subject for cause in causes] == ["api"]


@pytest.mark.parametrize(
    ("named", "confirmed", "first"),
    [("mail", True, "mail"), ("mail", False, "api"), ("web", True, "api"), ("x", True, "api")],
)
def test_a_confirmed_case_breaks_a_tie_and_adds_no_cause(named, confirmed, first):
    less = series("mail", "latency", step(0.05, 0.7), "s")
    case = incident(*slow("web", "api"), less, edges=[("web", "api"), ("web", "mail")])
    told = {"thread_id": "t", "at": ALERT_AT, "alertname": "A", "fault": "cpu", "summary": "", "similarity": 1}
    earlier = SimilarCase(**told, subject=named, resemblance=1, confirmed=confirmed)
    top = diagnose(combine(case.observe(), case.scope), case.scope, [earlier]).hypotheses[0]
    assert (top.subject, top.fault, "p1" in top.evidence_ids) == (first, "latency", first == named)


@pytest.mark.parametrize(
    ("others", "own", "stranger", "named"),
    [
        (10, [], [], "batch"),
        (70, [], [], None),
        (70, slow("web"), [], None),
        (70, slow("web"), slow("batch"), "batch"),
        (70, [], slow("batch"), None),
    ],
)
def test_of_many_services_without_a_map_one_is_named_only_if_its_requests_suffer_with_the_alerts(
    others, own, stranger, named
):
    def steady(name):
        return [series(name, "latency", lambda _: 0.05, "s")]

    crowd = [rows for number in range(others) for rows in steady(f"app-{number}")]
    busy = series("batch", "cpu", step(0.1, 3), "cores")
    case = incident(*crowd, *(own or steady("web")), *(stranger or steady("batch")), busy)
    assert next((cause.subject for cause in case.diagnose().causes), None) == named
