"""Which release is guilty, which are cleared and why, and which replica, node or zone is the bad one."""

import json
import random
from itertools import product

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.benchmarks.releases import generated
from tests.support.simulation_tables import climb, incident, logs, series, step, verdict
from tests.support.simulation_telemetry import ALERT_AT, table
from tests.support.tables import as_read
from worker.cli.main import app
from worker.domain.rows import Samples
from worker.sources.prometheus.versions import by_version
from worker.sources.recording_metrics import sightings_in
from worker.sources.releases import Sighting, each_once, releases_in

CHAIN = [("web", "api"), ("api", "db")]
CANARY_AT = -290


def replica(service, name, value, kind="latency", unit="s", since=-2700, until=1, **known):
    rows = series(
        service,
        kind,
        lambda t: None if t >= until else value(t) if callable(value) else value,
        unit,
        since=since,
        every=30,
    )
    told = {"instance": name, "version": "v1", "node": None, "zone": None} | known
    return rows.with_columns(**{column: pl.lit(text, pl.String) for column, text in told.items()})


def fleet(service, usual, *, canary=None, **options):
    """Five replicas; with a `canary` value, a new version takes the place of the first."""
    rows = [
        replica(service, f"{service}-{n}", usual, until=CANARY_AT if canary and not n else 1, **options)
        for n in range(5)
    ]
    if canary:
        rows.append(replica(service, f"{service}-new", canary, since=-300, **options | {"version": "v2"}))
    return rows


def world(*metrics, edges=CHAIN, **more):
    case = incident(edges=edges, **more)
    case.tables["metrics"] = pl.concat([case.tables["metrics"], *metrics], how="diagonal")
    return case


def verdicts(case):
    return {change.subject: (change.verdict, change.reason) for change in case.diagnose().changes}


def failing(*services):
    return [series(name, "errors", step(0, 0.4 * (name in services)), "ratio") for name in ("web", "api", "db")]


@pytest.mark.parametrize("scenario", ["canary", "rollout", "replica", "overtaken"])
def test_generated_worlds_at_one_sample_a_minute(scenario):
    right, _, framed = generated(scenario, 3, step=60)
    assert (right, framed) == (True, False)


def test_a_callees_bad_canary_is_blamed_and_its_callers_release_is_cleared():
    felt = step(0.1, 0.2)
    case = world(
        *fleet("web", felt, canary=felt), *fleet("api", 0.05, canary=0.6), changes=[(-310, "api"), (-305, "web")]
    )
    cause = case.rank()[0]
    assert (cause.subject, cause.fault, cause.confidence, cause.instances) == ("api", "deploy", "high", ["api-new"])
    assert verdicts(case) == {
        "api": ("blamed", "Its new replicas do worse than the older ones did beside them."),
        "web": ("cleared", "Replicas from before it are in the same trouble as the new ones."),
    }


def test_a_canary_that_loads_its_callee_is_not_excused_by_it():
    slower = series("db", "latency", step(0.01, 0.05), "s")
    case = world(*fleet("web", step(0.1, 0.2)), *fleet("api", 0.05, canary=0.6), slower, changes=[(-310, "api")])
    assert verdict(case) == ("api", "deploy")


def test_new_replicas_are_known_by_their_start_where_no_version_is():
    rows = [each.drop("version") for each in (*fleet("web", step(0.1, 0.2)), *fleet("api", 0.05, canary=0.6))]
    assert verdict(world(*rows, changes=[(-310, "api")])) == ("api", "deploy")


def test_a_new_replica_that_is_only_warming_up_is_not_blamed():
    case = world(
        *fleet("web", 0.1),
        *fleet("api", 0.05, canary=lambda t: 0.05 + 0.4 * 0.985 ** (t + 300)),
        changes=[(-310, "api")],
    )
    assert verdict(case) is None


def test_a_replica_that_is_busier_for_its_share_of_the_requests_is_well():
    busier = [replica("api", f"api-{n}", step(0.3, 0.3 if n else 1.2), "cpu", "cores") for n in range(5)]
    loaded = [replica("api", f"api-{n}", step(10, 10 if n else 40), "traffic", "1/s") for n in range(5)]
    assert [f.symptom for f in world(*busier).observe()[0].findings if f.replicas] == ["busy_replicas"]
    assert [f.symptom for f in world(*busier, *loaded).observe()[0].findings if f.replicas] == []


def test_a_replica_that_was_always_slower_is_no_news():
    rows = [replica("api", f"api-{n}", 0.05 if n else 0.2) for n in range(5)]
    assert verdict(world(*rows, *fleet("web", 0.3))) is None


def test_one_slow_replica_is_named_and_clears_the_release_that_all_of_them_run():
    rows = [replica("api", f"api-{n}", step(0.05, 0.05 if n else 0.8), version="v2") for n in range(5)]
    case = world(*rows, *fleet("web", step(0.1, 0.25)), changes=[(-400, "api")])
    cause = case.rank()[0]
    assert (cause.subject, cause.fault, cause.instances) == ("api", "latency", ["api-0"])
    assert verdicts(case)["api"] == (
        "cleared",
        "The trouble is in 1 of 5 replicas, and others of the same version are well.",
    )


@pytest.mark.parametrize(("place", "kind"), [("node", "node"), ("zone", "service")])
def test_the_place_that_the_slow_replicas_of_several_services_share_is_the_cause(place, kind):
    rows = [
        replica(name, f"{name}-{n}", step(0.05, 0.05 if n % 3 else 0.8), **{place: f"place-{n % 3}"})
        for name in ("api", "mail")
        for n in range(6)
    ]
    cause, *others = world(*rows, *fleet("web", step(0.1, 0.5)), edges=[("web", "api"), ("web", "mail")]).rank()
    assert (cause.subject, cause.subject_kind, cause.fault, cause.confidence) == ("place-0", kind, place, "high")
    assert {other.confidence for other in others} == {"low"}


def test_the_zone_of_one_services_slow_replicas_is_named():
    rows = [replica("api", f"api-{n}", step(0.05, 0.05 if n % 3 else 0.8), zone=f"z{n % 3}") for n in range(6)]
    (found,) = (f for f in world(*rows).observe()[0].findings if f.replicas)
    assert "at 2 of the 6 replicas of api (in the zone z0), against" in found.summary


def test_a_canary_that_answers_wrongly_is_blamed_for_its_callers_errors_if_they_fit_its_share():
    def case(share):
        errors = [series(name, "errors", step(0, share, -270), "ratio") for name in ("web", "api")]
        return world(*errors, *fleet("db", 0.01, canary=0.01), changes=[(-310, "db")])

    cause = case(0.2).rank()[0]
    assert (cause.subject, cause.fault, cause.confidence) == ("db", "deploy", "medium")
    assert verdict(case(0.7)) == ("api", "errors")


def test_a_leak_is_blamed_on_the_release_of_an_hour_before_and_a_sudden_fault_is_not():
    slow = [series(name, "latency", step(0.1, 0.9), "s") for name in ("web", "api")]
    leak = series("api", "memory", climb(400, 2400, at=-4000), "MiB")
    cause = incident(*slow, leak, edges=CHAIN, changes=[(-4100, "api")]).rank()[0]
    assert (cause.subject, cause.fault, cause.confidence) == ("api", "deploy", "medium")
    sudden = incident(*slow, edges=CHAIN, changes=[(-4100, "api")])
    assert verdicts(sudden) == {"api": ("cleared", "api ran well for 63 minutes after it.")}


def test_a_release_that_multiplies_the_requests_to_its_callee_is_blamed():
    rows = [series("db", "traffic", step(50, 400), "1/s"), series("db", "latency", step(0.01, 0.4), "s")]
    rows += [series("api", "traffic", 20, "1/s"), series("api", "latency", step(0.05, 0.5), "s")]
    for subject in ("api", "db"):
        assert verdict(incident(*rows, edges=CHAIN, subject=subject, changes=[(-330, "api")])) == ("api", "deploy")


def test_each_innocent_change_says_why():
    changes = [(-400, "web"), (-100, "api", "config"), (-2000, "db"), (-350, "batch")]
    assert verdicts(incident(*failing("web", "api"), edges=[*CHAIN, ("cron", "batch")], changes=changes)) == {
        "web": ("cleared", "The trouble in web comes from api."),
        "api": ("cleared", "The trouble in api began at 11:55 UTC, before it."),
        "db": ("cleared", "db has shown no trouble of its own since."),
        "batch": ("cleared", "Nothing links batch to this alert."),
    }


def test_of_several_changes_the_deepest_that_fits_is_blamed():
    case = incident(*failing("web", "api", "db"), edges=CHAIN, changes=[(-320, "web"), (-340, "api"), (-500, "db")])
    assert {name: word for name, (word, _) in verdicts(case).items()} == {
        "db": "blamed",
        "api": "cleared",
        "web": "cleared",
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ERROR tls: x509: certificate has expired or is not yet valid", ("api", "certificate")),
        ("ERROR dial tcp: lookup pay.example.com: no such host", ("pay.example.com", "dns")),
        (
            "ERROR 503 Server Error: Service Unavailable for url: https://pay.example.com/v1",
            ("pay.example.com", "errors"),
        ),
        ("ERROR Server error '502 Bad Gateway' for url 'https://pay.example.com/v1'", ("pay.example.com", "errors")),
        ('ERROR Post "https://pay.example.com/v1": context deadline exceeded', ("pay.example.com", "errors")),
        (
            "ERROR [503 Service Unavailable] during [POST] to [https://pay.example.com/v1]",
            ("pay.example.com", "errors"),
        ),
        ("ERROR Error deserializing key/value for partition orders-3 at offset 81723", ("api", "poison_message")),
        ("ERROR 429 Too Many Requests for url: https://api.sms.com/v1/messages", ("api.sms.com", "rate_limit")),
        ("ERROR An error occurred (SlowDown) when calling the PutObject operation", ("api", "provider")),
        ("ERROR operation error S3: GetObject, https response error StatusCode: 503", ("api", "provider")),
        ("ERROR 401 Client Error: Unauthorized for url: https://pay.example.com/v1", ("api", "deploy")),
        ("panic: runtime error: index out of range [3] with length 3", ("api", "deploy")),
        ("ERROR QueuePool limit of size 5 overflow 10 reached", ("api", "deploy")),
    ],
)
def test_a_mechanism_that_has_nothing_to_do_with_the_release_outranks_it(line, expected):
    lines = logs(lambda t: [line if t >= -300 else "INFO served"])
    case = incident(*failing("web", "api"), edges=CHAIN, changes=[(-600, "api")], logs=lines)
    assert verdict(case) == expected
    assert verdicts(case)["api"][0] == ("blamed" if expected[1] == "deploy" else "cleared")


def test_a_release_that_cannot_read_the_very_next_message_is_to_blame_and_many_bad_messages_are_no_poison():
    stuck = logs(lambda t: ["ERROR cannot decode offset=81723" if t >= -300 else "INFO served"])
    assert verdict(incident(*failing("web", "api"), edges=CHAIN, changes=[(-330, "api")], logs=stuck)) == (
        "api",
        "deploy",
    )
    moving = logs(lambda t: [f"ERROR cannot decode offset={81723 + t}" if t >= -300 else "INFO served"])
    assert verdict(incident(*failing("web", "api"), edges=CHAIN, logs=moving)) == ("api", "errors")


def test_a_surge_outranks_a_release():
    rows = [series(name, "traffic", step(20, 90), "1/s") for name in ("web", "api")]
    rows += [series(name, "latency", step(0.1, 0.6), "s") for name in ("web", "api")]
    case = incident(*rows, edges=CHAIN, changes=[(-500, "api")])
    assert (verdict(case), verdicts(case)["api"]) == (
        ("web", "traffic"),
        ("cleared", "The trouble in api comes from more traffic."),
    )


def test_versions_in_the_series_are_releases_and_a_hole_is_none():
    spans = [("v1", -2700, -1500), ("v2", -1530, -600), ("v1", -600, 1)]
    rows = [replica("api", "api-0", 1, since=since, until=until, version=version) for version, since, until in spans]
    rows += [replica("web", "web-0", lambda t: None if -2000 < t < -900 else 1), replica("new", "new-0", 1, since=-600)]
    releases = releases_in(sightings_in(as_read(pl.concat(rows))))
    found = [((at - ALERT_AT).total_seconds(), *rest[:3]) for at, *rest in releases]
    assert found == [(-1530, "api", "deploy", "v2"), (-600, "api", "rollback", "v1")]


def test_one_release_is_listed_once_however_many_sources_tell_of_it():
    def told(*rows):
        return as_read(table("changes", [{"service": "api", "kind": "deploy", "link": None} | row for row in rows]))

    posted = told({"t": -400, "version": "v2.0.1", "link": "https://git.example/c/1"}, {"t": -350, "version": "v2.0.2"})
    merged = each_once([posted, told({"t": -900, "version": "2.0.1"})])
    assert [((row[0] - ALERT_AT).total_seconds(), row[3], row[5]) for row in merged] == [
        (-900, "2.0.1", "https://git.example/c/1"),
        (-350, "v2.0.2", None),
    ]


def test_no_deploy_of_a_mass_rollout_is_missing():
    names = [f"service-{number}" for number in range(150)]
    case = incident(*failing("web", "api"), edges=CHAIN, changes=[(-900, name) for name in names])
    assert verdicts(case).keys() == set(names)


def test_a_deploy_that_was_recorded_a_little_after_the_trouble_began_stays_open():
    case = incident(*failing("web", "api"), edges=CHAIN, changes=[(-100, "api")])
    assert (verdict(case), verdicts(case)["api"][0]) == (("api", "errors"), "open")


def test_a_recording_with_versions_gives_the_release_and_a_rollback_for_it_alone(tmp_path):
    felt = step(0.1, 0.2)
    empty = {signal: table(signal, []) for signal in ("traces", "logs")}
    world(*fleet("web", felt, canary=felt), *fleet("api", 0.05, canary=0.6), **empty).save(tmp_path)
    (tmp_path / "changes.json").unlink()
    report = json.loads(CliRunner().invoke(app, ["analyze", str(tmp_path), "--json"], catch_exceptions=False).stdout)
    assert [(c["subject"], c["version"], c["verdict"]) for c in report["changes"]] == [
        ("api", "v2", "blamed"),
        ("web", "v2", "cleared"),
    ]
    assert [step for step in report["recommended_actions"] if "Roll" in step] == [
        "Roll back api to the version before v2."
    ]


@pytest.mark.parametrize("ill", [lambda t: t // 60 % 2, lambda t: not t // 60 % 2, lambda t: t < -60])
def test_a_canary_that_is_well_just_now_is_still_to_blame(ill):
    canary = fleet("api", 0.0, canary=lambda t: 0.6 * ill(t), kind="errors", unit="ratio")
    assert verdict(world(*canary, changes=[(-310, "api")])) == ("api", "deploy")


def test_an_idle_canary_whose_figures_are_written_as_zero_is_not_failing():
    idle = [
        *fleet("web", step(0.1, 0.3), canary=lambda _: 0),
        *fleet("web", 1, canary=lambda _: 0, kind="success", unit="ratio"),
    ]
    slow = [series(name, "latency", step(0.02, 0.22), "s") for name in ("api", "db")]
    assert verdict(world(*idle, *slow, changes=[(-310, "web")])) == ("db", "latency")


def test_a_busy_new_replica_that_serves_as_the_others_do_does_not_outrank_a_slow_database():
    felt = step(0.05, 0.25)
    api = [*fleet("api", felt, canary=felt), *fleet("api", 0.2, canary=1.2, kind="cpu", unit="cores")]
    case = world(*api, *fleet("web", step(0.1, 0.3)), *fleet("db", step(0.01, 0.21)), changes=[(-310, "api")])
    assert [(cause.subject, cause.fault) for cause in case.diagnose().causes] == [("db", "latency")]


def test_services_that_got_the_same_bad_release_do_not_clear_each_other():
    errors = [series(name, "errors", step(0, 0.4), "ratio") for name in ("web", "a", "b", "c")]
    edges = [("web", name) for name in "abc"]
    assert {
        word for word, _ in verdicts(incident(*errors, edges=edges, changes=[(-320, n) for n in "abc"])).values()
    } == {"blamed"}
    assert verdicts(incident(*errors, edges=edges, changes=[(-320, "a")]))["a"][0] == "cleared"


def test_of_one_services_changes_that_which_came_with_the_trouble_is_blamed_with_a_doubt():
    diagnosis = incident(*failing("web", "api"), edges=CHAIN, changes=[(-800, "api"), (-310, "api", "flag")]).diagnose()
    assert [(change.kind, change.verdict) for change in diagnosis.changes] == [("flag", "blamed"), ("deploy", "open")]
    assert diagnosis.causes[0].doubt == "api was changed more than once at about that time."


def test_many_attempts_to_mend_a_release_do_not_push_it_out():
    changes = [(-320, "api"), *((-200 + 15 * number, "api") for number in range(12))]
    first = incident(*failing("web", "api"), edges=CHAIN, changes=changes).diagnose().changes[0]
    assert (first.verdict, (first.at - ALERT_AT).total_seconds()) == ("blamed", -320)


def test_a_version_that_only_the_replicas_show_is_a_release():
    case = world(*fleet("web", step(0.1, 0.2)), *fleet("api", 0.05, canary=0.6))
    assert (verdict(case), verdicts(case)["api"][0]) == (("api", "deploy"), "blamed")


def test_names_that_fail_to_resolve_together_point_to_the_resolver():
    lines = [
        logs(lambda t, host=host: [f"ERROR lookup {host}: no such host" if t >= -300 else "INFO served"], service=name)
        for name, host in (("web", "cdn.example.com"), ("api", "pay.example.com"))
    ]
    cause = incident(*failing("web", "api"), edges=CHAIN, logs=pl.concat(lines)).rank()[0]
    assert (cause.fault, cause.confidence) == ("dns", "medium")
    resolver = series("coredns", "latency", step(0.01, 4), "s")
    assert verdict(incident(*failing("web", "api"), resolver, edges=CHAIN, logs=pl.concat(lines))) == ("coredns", "dns")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(6))
def test_replicas_with_any_holes_zeros_and_lifetimes_give_a_diagnosis_of_known_services(seed):
    draw, rows = random.Random(seed), []
    kinds = {"latency": "s", "success": "ratio", "errors": "1/s", "traffic": "1/s", "cpu": "cores", "memory": "MiB"}
    for service, number, (kind, unit) in product(("web", "api", "db"), range(3), kinds.items()):
        values = draw.choice([[0], [0, 1], [None, 0.5, 1], [0.1, 0.9]])
        since = draw.choice([-2700, -600, -30, 0])
        known = {
            "version": draw.choice(["v1", "v2", None]),
            "since": since,
            "until": since + draw.choice([1, 90, 3000]),
        }
        rows.append(
            replica(service, f"{service}-{number}", lambda _, own=values: draw.choice(own), kind, unit, **known)
        )
    diagnosis = world(*rows, changes=[(-610, "api")]).diagnose()
    assert {each.subject for each in (*diagnosis.hypotheses, *diagnosis.changes)} <= {"web", "api", "db"}


def test_a_service_whose_replicas_all_stop_answering_is_failing():
    down = [*fleet("api", step(0.05, 0)), *fleet("api", step(1, 0), kind="success", unit="ratio")]
    assert verdict(world(*down, series("web", "errors", step(0, 0.9), "ratio"))) == ("api", "errors")


def test_a_process_runs_the_later_version_while_the_series_of_two_overlap():
    times = np.arange(10.0)
    samples = Samples("api", "cpu", "cpu", None, None, times, times, "api-0")
    seen = [Sighting("api", "9", times[:6]), Sighting("api", "10", times[4:8])]
    parts = {part.version: part.values.tolist() for part in by_version(samples, seen)}
    assert parts == {"9": [0, 1, 2, 3], "10": [4, 5, 6, 7, 8, 9]}
