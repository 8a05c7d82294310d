"""Every kind of source at once: a real Prometheus, and stand-ins for the others."""

from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from tests.support.loki import LokiDouble
from tests.support.model import ScriptedModel
from tests.support.prometheus import History, PrometheusServer
from tests.support.scripted import Scripted, drip, forward, hang, reply
from tests.support.trace_doubles import JaegerDouble, request
from worker.domain.alerts import Alert
from worker.graph.investigator import Investigator, opening
from worker.llm.model import Model
from worker.runtime.offline import offline_services
from worker.runtime.wiring import open_sources
from worker.settings import Settings

END = {50: 1_660_000_000, 500: 1_660_086_400}  # by the number of services
RULE = "http://prometheus/graph?g0.expr=rate(process_cpu_seconds_total[1m])%3E1"
OTHERS = ("loki", "opensearch", "jaeger", "tempo", "skywalking", "kubernetes")
FAULTS = {
    "no full answer": hang,
    "within": drip(),
    "HTTP 401": reply(b"", 401),
    "HTTP 429": reply(b"", 429),
    "HTTP 500": reply(b"", 500),
    "max_reply_mb": reply(b" " * 200_000),
}


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory):
    """Two services burn CPU alike, so that the ranking is unsure and research runs."""
    history = History(0, seconds=900, interval=30)
    for count, history.end in END.items():
        for n in range(count):
            cores = (lambda t: 1.5 if t > -180 else 0.1) if n in (1, 2) else 0.1
            history.counter("process_cpu_seconds_total", cores, {"job": f"s{n}"})
            history.counter("http_requests_total", 5, {"job": f"s{n}", "code": 200})
    with PrometheusServer(tmp_path_factory.mktemp("prometheus"), history=history) as server:
        yield server.url


def investigate(count, sources, **services):
    at = datetime.fromtimestamp(END[count], UTC)
    labels = {"alertname": "Slow", "service": "s0"}
    alert = Alert(fingerprint="f", labels=labels, generator_url=RULE, starts_at=at, received_at=at)
    settings = Settings(sources=sources)
    opened = open_sources(settings.sources)
    with ExitStack() as stack:
        for source in (*opened.metrics, *opened.logs, *opened.traces, *opened.changes):
            stack.enter_context(closing(source))
        given = replace(offline_services(settings), sources=lambda _: opened, **services)
        return Investigator().run(opening("t", [alert]), given)


def traces(count):
    calls = [(n, age) for n in range(1, count) for age in (range(5, 900, 20) if n < 3 else (60, 600))]
    return JaegerDouble([request(END[count] - age - n / 1000, ("s0", f"s{n}")) for n, age in calls])


def requests_made(count, prometheus):
    with Scripted(forward(prometheus)) as metrics, LokiDouble() as loki, Scripted(traces(count)) as jaeger:
        for n in range(count):
            for age in (60, 400, 800):
                loki.add(datetime.fromtimestamp(END[count] - age, UTC), "INFO served", {"service_name": f"s{n}"})
        servers = {"prometheus": metrics, "loki": loki, "jaeger": jaeger}
        report = investigate(count, {name: {"url": server.url} for name, server in servers.items()})
    assert {hypothesis.subject for hypothesis in report.hypotheses[:2]} == {"s1", "s2"}
    assert [gap for gap in report.gaps if gap.kind == "failed"] == []
    assert "research" in [step.node for step in report.path]
    assert len(report.audit) == sum(len(server.requests) for server in servers.values())
    return len(report.audit)


def test_requests_do_not_grow_with_the_services(prometheus):
    few, many = (requests_made(count, prometheus) for count in END)
    assert many <= min(60, 1.25 * few)  # the larger estate is searched, and its metrics and replicas are read again


@pytest.mark.parametrize("cause", FAULTS)
def test_failing_backends_cost_a_gap_each_and_not_the_report(prometheus, cause):
    with Scripted(FAULTS[cause]) as broken:
        section = {"url": broken.url, "max_reply_mb": 0.1}
        section |= {"timeout_seconds": 0.2} if cause in ("no full answer", "within") else {}
        report = investigate(50, {"prometheus": {"url": prometheus}} | dict.fromkeys(OTHERS, section))
    assert {gap.source for gap in report.gaps if gap.kind == "failed" and cause in gap.detail} == set(OTHERS)
    assert report.hypotheses[0].subject in ("s1", "s2")


def test_hung_sources_and_a_hung_model_end_before_the_deadline_and_starve_no_other(prometheus):
    deadline, waits = 12, {"timeout_seconds": 600, "budget_seconds": 600}
    with Scripted(hang) as hung, ScriptedModel(plan=[hang], write=[hang]) as server:
        sources = dict.fromkeys(OTHERS, {"url": hung.url} | waits) | {"prometheus": {"url": prometheus}}
        with closing(Model(Settings(llm=server.settings | waits).llm, deadline_seconds=deadline)) as model:
            report = investigate(50, sources, model=model, deadline_seconds=deadline)
    assert {call.source for call in report.audit} >= set(OTHERS)
    assert max(call.seconds for call in report.audit) < deadline
    assert {gap.source for gap in report.gaps if gap.kind == "failed"} == {*OTHERS, "model"}
    assert report.hypotheses[0].subject in ("s1", "s2")
