"""The routes through the graph, on the demo's incident."""

import threading
from dataclasses import replace

import pytest
import redis
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.payloads import T0, alert, notification
from tests.support.tables import as_frame, as_read
from worker.cli.demo_incident import write_incident
from worker.domain.errors import SourceError
from worker.domain.report import Claim
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.graph.nodes.rank import SourcesDownError
from worker.graph.report import computed_conclusion
from worker.graph.state import news
from worker.knowledge.recall import Memory
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.sources.base import Sources
from worker.sources.recording import Recording
from worker.store.cases import RedisCases


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incident")
    write_incident(folder, T0)
    return folder


@pytest.fixture
def services(folder):
    return with_recording(offline_services(Settings(runbooks={"path": folder / "runbooks"})), Recording(folder))


@pytest.fixture
def start(folder):
    return opening("first", saved_alerts(Recording(folder).notification()))


class Through:
    """A source that calls `before` ahead of each reading."""

    name = "through"

    def __init__(self, source, before):
        self.source, self.before = source, before

    def __getattr__(self, method):
        def read(scope, audit):
            self.before(method)
            return getattr(self.source, method)(scope, audit)

        return read


def through(services, before):
    source = Through(services.sources("").metrics[0], before)
    return replace(services, sources=lambda _: Sources([source], [source], [source], [source]))


def failing(*methods):
    def before(method):
        if method in methods:
            raise SourceError(f"{method} timed out")

    return before


def lying(times):
    def conclude(state):
        conclusion = computed_conclusion(state)
        if state["retry_count"] < times:
            conclusion.claims.append(Claim(text="The moon did it.", evidence_ids=["m999"]))
        return conclusion

    return conclude


def nodes(report):
    return [step.node for step in report.path]


@pytest.fixture
def remembering(services, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        yield replace(services, memory=Memory(RedisCases(client)))


def test_a_diagnosis_cites_its_evidence_and_is_recalled_next_time(start, remembering):
    services = remembering
    report = Investigator().run(start, services)
    assert (report.status, report.hypotheses[0].fault) == ("diagnosed", "deploy")
    assert nodes(report)[-5:] == ["rank", "rag", "synthesizer", "critic", "writeback"]
    assert {id_ for claim in report.claims for id_ in claim.evidence_ids} <= {item.id for item in report.evidence}
    assert report.runbooks
    assert not report.similar_cases
    again = Investigator().run(start | {"thread_id": "second"}, services)
    assert [case.thread_id for case in again.similar_cases] == ["first"]


def test_the_four_specialists_run_at_the_same_time(start, services):
    all_four = threading.Barrier(4, timeout=30)
    report = Investigator(InMemorySaver()).run(start, through(services, lambda _: all_four.wait()))
    assert report.status == "diagnosed"


def test_a_heartbeat_ends_at_triage(services):
    report = Investigator().run(opening("t", saved_alerts(notification(alert("Watchdog")))), services)
    assert (report.status, nodes(report)) == ("skipped", ["triage"])


def test_one_failed_source_is_a_gap(start, services):
    report = Investigator().run(start, through(services, failing("logs")))
    assert report.status == "diagnosed"
    assert [(gap.kind, gap.detail) for gap in report.gaps] == [("failed", "logs timed out")]


def test_no_report_stands_on_failed_sources_alone(start, services):
    with pytest.raises(SourcesDownError, match="spans timed out"):
        Investigator().run(start, through(services, failing("metrics", "spans", "logs", "changes")))


def test_without_sources_the_report_is_inconclusive_and_says_why(start, services):
    report = Investigator().run(start, replace(services, sources=lambda _: Sources()))
    assert (report.status, report.hypotheses) == ("inconclusive", [])
    assert {gap.kind for gap in report.gaps} == {"unconfigured"}


def test_a_rejected_conclusion_is_written_again(start, services):
    report = Investigator().run(start, replace(services, conclude=lying(times=2)))
    assert nodes(report)[-7:] == [*["synthesizer", "critic"] * 3, "writeback"]
    assert (report.critique.passed, report.critique.retries) == (True, 2)


def test_at_the_cap_the_computed_conclusion_goes_out_and_nothing_is_remembered(start, remembering):
    services = remembering
    report = Investigator().run(start, replace(services, conclude=lying(times=99)))
    assert nodes(report)[-7:] == ["rag", *["synthesizer", "critic"] * 3]
    assert (report.status, report.critique.passed, report.critique.retries) == ("diagnosed", False, 2)
    assert "moon" not in str(report.claims)
    assert report.gaps[-1].kind == "rejected"
    assert services.memory.recall(report.scope) == []


def test_a_checkpoint_of_another_graph_version_starts_afresh(start, services):
    investigator = Investigator(InMemorySaver())
    old = investigator.run(start | {"graph_version": 0}, replace(services, sources=lambda _: Sources()))
    new = investigator.run(start, services)
    assert (old.status, new.status, nodes(new).count("triage")) == ("inconclusive", "diagnosed", 1)


class Scopes:
    """A live source that notes each scope, and shows its data only when `shows` says so."""

    name = "live"

    def __init__(self, recording, shows):
        self.recording, self.shows, self.asked = recording, shows, []

    def __getattr__(self, method):
        def read(scope, audit):
            self.asked.append((method, scope))
            reading = getattr(self.recording, method)(scope, audit)
            reading.table = as_read(self.shows(method, scope, as_frame(reading.table, method)))
            return reading

        return read


def calm(method, table):
    """The data from well before the fault."""
    clock = "start" if method == "spans" else "time"
    return table.filter(table[clock] <= table[clock].quantile(0.3, "lower"))


def test_a_weak_ranking_reads_the_suspects_logs_and_traces_once(start, services, folder):
    def shows(method, scope, table):
        if method == "metrics":
            return table.filter(table["service"] == scope.subject)
        return table if scope.focus else calm(method, table)

    live = Scopes(Recording(folder), shows)
    report = Investigator().run(start, replace(services, sources=lambda _: Sources([live], [live], [live])))
    assert nodes(report)[-7:-3] == ["rank", "research", "rank", "rag"]
    assert [(method, scope.focus) for method, scope in live.asked[3:]] == [
        ("spans", (report.scope.subject,)),
        ("logs", (report.scope.subject,)),
    ]
    assert report.hypotheses[0].subject != report.scope.subject
    assert report.hypotheses[0].evidence_ids[0].startswith("r")
    assert len(report.audit) == 5


def test_with_no_suspect_the_window_is_widened_once(start, services, folder):
    live = Scopes(Recording(folder), lambda method, _scope, table: calm(method, table))
    report = Investigator().run(start, replace(services, sources=lambda _: Sources([live])))
    first, second = (scope for _, scope in live.asked)
    assert (second.start < first.start, second.end) == (True, first.end)
    assert (report.status, "wider window" in report.checked[-1]) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("labels", "playbook", "step"),
    [
        ({"name": "RedisDown"}, "redis", "redis-cli INFO"),
        ({"service": "orders-mysql"}, "mysql", "PROCESSLIST"),
        ({"name": "RedisDown", "team": "cache"}, "ours", "Call the cache team."),
    ],
)
def test_triage_chooses_a_playbook_and_the_report_has_its_steps(labels, playbook, step):
    own = {"name": "ours", "when": [{"team": "^cache$"}], "lookback_minutes": 90, "steps": {"any": [step]}}
    services = offline_services(Settings(playbooks=[own]))
    report = Investigator().run(opening("t", saved_alerts(notification(alert(**labels)))), services)
    assert report.scope.playbook == playbook
    assert step in report.recommended_actions[-1]
    assert (report.scope.alert_at - report.scope.start).seconds == (5400 if playbook == "ours" else 2700)


def test_a_node_writes_what_it_changes_and_what_it_adds():
    state = {"retry_count": 1, "critique_problems": ["wrong"], "scope": {"subject": "a"}}
    update = state | {"critique_problems": [], "runbooks": [], "model_calls": [], "need_inquiry": True}
    assert news(update, state) == {"retry_count": 1, "critique_problems": [], "need_inquiry": True}
