"""What every trace source does: Jaeger 1 for real, the others by their documented replies."""

import itertools
import json
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from urllib.parse import unquote

import httpx2
import polars as pl
import pytest

from tests.support.console import evidence_links
from tests.support.everyday import Investigations, posted
from tests.support.jaeger import JaegerServer
from tests.support.scripted import Scripted, reply
from tests.support.trace_doubles import JaegerDouble, SkyWalkingDouble, TempoDouble, as_zipkin, request
from worker.checks.run import observe
from worker.domain.errors import SourceError
from worker.domain.evidence import Finding
from worker.domain.scope import Scope
from worker.domain.tables import SPANS
from worker.settings.trace_sources import JaegerSettings, SkyWalkingSettings, TempoSettings
from worker.sources.jaeger import Jaeger
from worker.sources.skywalking import SkyWalking
from worker.sources.tempo import Tempo

BACKENDS = {
    "jaeger-1": (Jaeger, JaegerSettings, None),
    "jaeger-2": (Jaeger, JaegerSettings, JaegerDouble),
    "tempo": (Tempo, TempoSettings, TempoDouble),
    "skywalking": (SkyWalking, SkyWalkingSettings, SkyWalkingDouble),
    "skywalking-v2": (SkyWalking, SkyWalkingSettings, partial(SkyWalkingDouble, v2=True)),
}
DOUBLES = list(BACKENDS)[1:]
HOSTILE = 'a"} || {true} \\ \n/../x?y=1&z#'
WEEKS = itertools.count()  # a time for each test, as they share one Jaeger


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.heavy] if name == "jaeger-1" else []) for name in names]


def only(*names):
    return pytest.mark.parametrize("bench", marked(names), indirect=True)


class Bench(ExitStack):
    def __init__(self, name, jaeger):
        super().__init__()
        self.source_type, self.settings_type, self.double = BACKENDS[name]
        self.jaeger, self.end = jaeger, 1_700_000_000 + next(WEEKS) * 7 * 86400

    def traffic(self, every=60, since=-2700, until=0, **options):
        return [request(self.end + t, **options) for t in range(since, until, every)]

    def serve(self, traces, **settings):
        if self.double:
            return self.script(self.double(traces), **settings)
        self.jaeger.post([as_zipkin(span) for trace in traces for span in trace])
        return self.connect(self.jaeger.url, **settings)

    def script(self, *actions, **settings):
        self.server = self.enter_context(Scripted(*actions))
        return self.connect(self.server.url, **settings)

    def connect(self, url, **settings):
        self.url = url
        self.source = self.enter_context(closing(self.source_type(self.settings_type(url=url, **settings))))
        return self

    def at(self, seconds):
        return datetime.fromtimestamp(self.end + seconds, UTC)

    def read(self, **fields):
        self.scope = Scope(
            **{"start": self.at(-2700), "end": self.at(0), "subject": "frontend"} | fields, alert_at=self.at(0)
        )
        audit = []
        reading = self.source.spans(self.scope, audit)
        self.requests = len(audit)
        assert reading.table.schema == SPANS
        assert self.requests <= (6 if self.scope.focus else 12) or any(call.outcome != "ok" for call in audit)
        return reading

    def evidence(self, reading):
        return observe("traces", reading.table, self.scope).findings


@pytest.fixture(scope="module")
def jaeger(tmp_path_factory):
    with JaegerServer(tmp_path_factory.mktemp("jaeger")) as server:
        yield server


@pytest.fixture(params=marked(BACKENDS))
def bench(request):
    with Bench(request.param, request.getfixturevalue("jaeger") if request.param == "jaeger-1" else None) as bench:
        yield bench


def values(reading, column):
    return set(reading.table[column].drop_nulls())


def ids(traces):
    return {trace[0].trace for trace in traces}


def told(reading):
    return " ".join(gap.detail for gap in reading.gaps)


def test_a_trace_comes_whole_with_its_parents_errors_and_peers(bench):
    trace = request(bench.end - 100, failing="checkout")
    reading = bench.serve([trace]).read()
    table = reading.table.sort("start")
    assert table.select("service", "operation", "error", "peer").rows() == [
        ("frontend", "GET /", True, None),
        ("frontend", "GET", True, "checkout"),
        ("checkout", "GET /", True, None),
        ("checkout", "GET", False, "payments"),
        ("payments", "GET /", False, None),
        ("payments", "SELECT", False, "postgresql"),
    ]
    assert table["parent_id"].to_list() == [None, *table["span_id"][:-1]]
    assert table["duration_us"].to_list() == pytest.approx([span.seconds * 1e6 for span in trace], abs=1000)
    assert (table["start"][0], values(reading, "trace_id"), reading.gaps) == (bench.at(-100), {trace[0].trace}, [])
    assert {"frontend", "checkout", "payments"} <= bench.source.probe(bench.scope)


def test_a_fault_shows_in_a_sample_although_it_brings_more_traces_than_any_limit(bench):
    burst = [request(bench.end - 140 + n / 5, slow="payments") for n in range(300)]
    traces = bench.traffic(20, until=-140) + burst + bench.traffic(5, since=-80, slow="payments")
    reading = bench.serve(traces).read()
    assert len(values(reading, "trace_id")) < len(traces)
    (evidence,) = bench.evidence(reading)
    assert (evidence.subject, evidence.symptom) == ("payments", "slow")
    query, link = reading.cite(evidence)
    assert query
    assert evidence.trace_id in link


def test_traces_that_are_unfinished_or_later_than_the_end_are_not_read(bench):
    settled, arriving, later = (request(bench.end + t) for t in (-20, -3, 5))
    running = request(bench.end - 15)
    running[0].seconds = 30
    assert values(bench.serve([settled, arriving[:2], running, later]).read(), "trace_id") == ids([settled])


def test_no_traces_is_no_failure(bench):
    reading = bench.serve([request(bench.end - 86400)]).read()
    assert (len(reading.table), reading.gaps) == (0, [])


@pytest.mark.parametrize("subject", [None, "postgres-exporter"])
def test_without_a_traced_subject_the_way_in_is_read(bench, subject):
    reading = bench.serve(bench.traffic(300)).read(subject=subject)
    assert values(reading, "service") == {"frontend", "checkout", "payments"}
    assert not subject or f"has no service {subject}" in told(reading)


@pytest.mark.parametrize(("label", "field"), [("k8s.namespace.name", "namespace"), ("k8s.cluster.name", "cluster")])
def test_a_busy_namesake_elsewhere_is_neither_read_nor_crowds_out_the_subject(bench, label, field):
    ours = bench.traffic(130, resource={label: "prod"}) + bench.traffic(since=-29, resource={label: "prod"})
    theirs = [request(bench.end - 28 + n / 10, slow="payments", resource={label: "test"}) for n in range(120)]
    reading = bench.serve(ours + theirs).read(**{field: "prod"})
    assert values(reading, "trace_id") == ids(ours)
    assert values(reading, "service") == {"frontend", "checkout", "payments"}


@pytest.mark.parametrize("label", ["k8s.namespace.name", "k8s.cluster.name"])
def test_namesakes_get_names_of_their_own_when_the_alert_does_not_choose(bench, label):
    traces = [request(bench.end - 100, resource={label: place}) for place in ("a", "b")]
    reading = bench.serve(traces).read()
    assert {"a/checkout", "b/checkout"} <= values(reading, "service") & values(reading, "peer")
    assert "checkout" not in values(reading, "service")


def test_services_go_by_the_names_that_alerts_use(bench):
    bench.serve(bench.traffic(900, chain=("Web_Shop", "cart.shop", "pay-v2")), rename={"pay-v2": "payments"})
    reading = bench.read(subject="web-shop", namespace="shop")
    assert (values(reading, "service"), reading.gaps) == ({"web-shop", "cart", "payments"}, [])
    assert values(reading, "peer") == {"cart", "payments", "postgresql"}


@only("jaeger-2", "tempo")
def test_another_attribute_can_name_the_services(bench):
    traces = bench.traffic(900, chain=("frontend", "java"))
    for span in (span for trace in traces for span in trace if span.service == "java"):
        span.resource = {"app": "cart"}
    reading = bench.serve(traces, service_labels=["app"]).read()
    assert (values(reading, "service"), reading.gaps) == ({"frontend", "cart"}, [])


def test_a_given_trace_is_read_and_shows_whose_traces_to_compare_it_with(bench):
    billing = bench.traffic(300, chain=("billing", "ledger"))
    reading = bench.serve(bench.traffic(300) + billing).read(subject=None, trace_id=billing[3][0].trace)
    assert (values(reading, "trace_id"), reading.gaps) == (ids(billing), [])


def test_a_question_about_an_old_trace_is_about_its_time(bench):
    old = bench.traffic(since=-90_000, until=-89_700)
    bench.serve(old + bench.traffic(300))
    reading = bench.read(subject=None, trace_id=old[-1][0].trace)
    assert values(reading, "trace_id") == ids(old)
    assert "read around its time" in told(reading)
    reading = bench.read(trace_id=old[-1][0].trace)
    assert values(reading, "trace_id") == ids([old[-1], *bench.traffic(300)])
    assert "before the time examined" in told(reading)


def test_a_trace_that_is_not_there_is_a_gap(bench):
    reading = bench.serve(bench.traffic(900)).read(trace_id="abc123")
    assert "has no trace abc123" in told(reading)
    assert len(reading.table) == 18


def test_a_closer_look_reads_each_suspect_on_both_sides_of_the_onset(bench):
    suspects = ("mail", "search", "stock")
    traces = [trace for name in (*suspects, "other") for trace in bench.traffic(100, chain=(name,))]
    bench.serve(traces).read(subject="other")
    reading = bench.read(subject="other", focus=suspects, onset=bench.at(-300))
    sides = reading.table.select("service", after=pl.col("start") >= bench.at(-300)).unique()
    assert set(sides.rows()) == set(itertools.product(suspects, (False, True)))
    bench.connect(bench.url)  # as after a restart, with no list of services at hand
    assert {"mail", "search"} <= values(bench.read(focus=suspects), "service") <= set(suspects)


@only("jaeger-2", "tempo", "skywalking")
@pytest.mark.parametrize("focus", [("search", "mail"), ("mail", "search")])
def test_a_limit_on_one_suspects_traces_does_not_read_as_a_change_in_their_caller(bench, focus):
    busy = bench.traffic(2, since=-800, chain=("frontend", "search"))
    rare = bench.traffic(10, since=-800, chain=("frontend", "mail"))
    reading = bench.serve(busy + rare).read(focus=focus, onset=bench.at(-150))
    through = reading.table.group_by("trace_id").agg(pl.col("start").min(), mail=(pl.col("service") == "mail").any())
    shares = through.group_by(pl.col("start") >= bench.at(-150)).agg(pl.col("mail").mean())["mail"]
    assert shares[0] == pytest.approx(shares[1], abs=0.05)
    assert focus[0] in values(reading, "service")
    assert bench.evidence(reading) == []


@only("jaeger-1", "tempo", "skywalking")
def test_requests_do_not_grow_with_services(bench):
    bench.serve([request(bench.end - 100 - n, ("frontend", f"service-{n}")) for n in range(500)]).read()
    assert bench.requests <= 11


def test_hostile_values_stay_values(bench):
    ours = request(bench.end - 100, (HOSTILE.replace("|", ""), "checkout"))
    reading = bench.serve([ours, request(bench.end - 100)]).read(subject=ours[0].service, trace_id=HOSTILE)
    assert values(reading, "trace_id") == ids([ours])
    assert [gap.detail for gap in reading.gaps if "has no trace" not in gap.detail] == []
    evidence = Finding(signal="traces", subject=ours[0].service, symptom="slow", name="x")
    for details in ({}, {"trace_id": HOSTILE}):
        link = reading.cite(evidence.model_copy(update={"details": details})).link
        assert not {"\n", '"', "#", " "} & set(link)
        assert "/../" not in link


@only(*DOUBLES)
def test_some_requests_failing_is_a_gap(bench):
    double = bench.double(bench.traffic(20))
    reading = bench.script(double, double, double, reply(b"too much", 400), double).read()
    assert not reading.table.is_empty()
    assert [(gap.kind, "HTTP 400" in gap.detail) for gap in reading.gaps] == [("partial", True)]


@only("jaeger-2", "tempo", "skywalking")
@pytest.mark.parametrize(
    "answer",
    [
        reply(b"", 401),
        reply(b"404 page not found", 404),
        reply(b"<html></html>"),
        reply([1]),
        reply({"status": "ok"}),
        reply({"result": {"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}, "traces": [1], "data": {"v0": 1}}),
    ],
)
def test_a_refusal_or_a_reply_of_another_shape_is_a_source_error(bench, answer):
    bench.script(answer)
    with pytest.raises(SourceError, match=bench.source.name):
        bench.read()
    with pytest.raises(SourceError, match=bench.source.name):
        bench.source.probe(bench.scope)


@only("jaeger-2", "tempo", "skywalking-v2")
def test_after_an_oversized_reply_fewer_traces_are_asked_for(bench):
    traces = bench.traffic(300) + [request(bench.end - 25 + n / 10) for n in range(100)]
    reading = bench.serve(traces, max_reply_mb=0.1).read()
    assert (len(values(reading, "trace_id")), reading.gaps) == (9 + 12, [])


@only("jaeger-1")
def test_the_halves_of_a_span_that_zipkin_shares_become_caller_and_callee(bench):
    root, call, served, query = request(bench.end - 100, ("frontend", "checkout"))
    served.id, served.parent, query.parent, call.attributes = call.id, call.parent, call.id, {}
    spans = [
        as_zipkin(root),
        as_zipkin(call) | {"remoteEndpoint": {"serviceName": "checkout", "ipv4": "10.0.0.3"}},
        as_zipkin(served) | {"shared": True, "remoteEndpoint": {"serviceName": "frontend"}},
        as_zipkin(query),
    ]
    bench.jaeger.post(spans)
    table = bench.connect(bench.jaeger.url).read().table.sort("start")
    assert table["parent_id"].to_list() == [None, *table["span_id"][:-1]]
    assert table["peer"].to_list() == [None, "checkout", None, "postgresql"]


@only("jaeger-1")
def test_jaegers_own_call_graph_shows_the_way_in(bench):
    traces = bench.traffic(300, chain=("zulu", "alpha", "beta"))
    assert values(bench.serve(traces).read(subject=None), "trace_id") == ids(traces)


@only("jaeger-2")
def test_only_namesakes_is_a_gap(bench):
    double = JaegerDouble(bench.traffic(300, resource={"k8s.namespace.name": "test"}))
    reading = bench.script(double).read(namespace="prod")
    assert reading.table.is_empty()
    assert "other namespaces or clusters" in told(reading)


@only("tempo")
def test_tempo_leaves_out_what_it_cannot_list_whole(bench):
    whole, long = request(bench.end - 100), request(bench.end - 101, ("frontend",) * 51)
    reading = bench.serve([whole, long]).read()
    assert values(reading, "trace_id") == ids([whole])
    assert "over 100 spans" in told(reading)


@only("tempo")
def test_traces_whose_root_is_not_in_tempo_are_read(bench):
    traces = [trace[2:] for trace in bench.traffic(300, chain=("browser", "frontend", "checkout"))]
    reading = bench.serve(traces).read()
    assert (values(reading, "trace_id"), reading.gaps) == (ids(traces), [])
    assert set(reading.table.select("span_id", "parent_id").rows()) == {(s.id, s.parent) for t in traces for s in t}


@only("tempo")
def test_an_older_tempo_gives_a_few_of_them_by_id_and_the_rest_are_counted(bench):
    traces = [trace[2:] for trace in bench.traffic(300, chain=("browser", "frontend", "checkout"))]
    reading = bench.script(TempoDouble(traces, v2=False)).read()
    assert set(reading.table.select("span_id", "parent_id").rows()) == {
        (s.id, s.parent) for t in traces[-2:] for s in t
    }
    assert "a part of 7 traces, left out: their root" in told(reading)


@only("tempo")
def test_tempo_3_is_not_asked_for_the_last_half_minute(bench):
    bench.end = int(time.time())
    traces = bench.traffic(20, since=-305, until=-40)
    reading = bench.serve(traces).read()
    assert (values(reading, "trace_id"), reading.gaps) == (ids(traces), [])
    assert max(int(seen.params["end"]) for seen in bench.server.requests if "q" in seen.params) <= time.time() - 30


@only("jaeger-2", "tempo", "skywalking")
def test_a_trace_that_the_backend_cut_is_left_out_and_counted(bench):
    services = 201 if bench.source_type is SkyWalking else 5
    whole, cut = request(bench.end - 100), request(bench.end - 101, ("frontend",) * services)
    double = bench.double([whole, cut])
    double.max_trace_size, cut[4].stored_apart = 8, True
    reading = bench.script(double).read()
    assert values(reading, "trace_id") == ids([whole])
    assert "gave only a part of 1 trace, left out" in told(reading)
    if bench.source_type is not Tempo:  # whose fetch joins the pieces
        reading = bench.read(trace_id=cut[0].trace)
        assert values(reading, "trace_id") == ids([whole, cut])
        assert [f"a part of trace {cut[0].trace}" in gap.detail for gap in reading.gaps] == [True]


@only("tempo")
def test_an_older_tempo_gives_a_trace_at_its_first_address(bench):
    trace = request(bench.end - 100, ("billing",))
    reading = bench.script(TempoDouble([trace], v2=False)).read(trace_id=trace[0].trace.lstrip("0").upper())
    assert (len(reading.table), values(reading, "trace_id")) == (2, ids([trace]))


@only("tempo")
def test_tempos_links_lead_to_grafana(bench):
    reading = bench.serve(bench.traffic(900), link_url="https://grafana.example", datasource="traces").read()
    evidence = Finding(signal="traces", subject="postgresql", peer="payments", symptom="wait", name="x")
    query, link = reading.cite(evidence)
    pane = json.loads(unquote(link.replace("+", " ")).partition("panes=")[2])["a"]
    assert link.startswith("https://grafana.example/explore?")
    assert pane["queries"][0]["query"] == query == '{ resource.service.name = "payments" }'
    assert pane["datasource"] == "traces"


@only("skywalking")
def test_skywalkings_own_error_is_passed_on(bench):
    bench.script(reply({"data": None, "errors": [{"message": "storage is down"}]}))
    with pytest.raises(SourceError, match="skywalking: storage is down"):
        bench.read()


@only("jaeger-2")
def test_a_window_too_short_to_sample_is_empty(bench):
    assert bench.serve(bench.traffic(900)).read(start=bench.at(0) - timedelta(seconds=5)).table.is_empty()


def test_the_link_on_a_reports_page_leads_to_a_trace_that_shows_the_fault(bench, redis_url):
    faulty = bench.traffic(5, since=-200, failing="payments")
    bench.serve(bench.traffic(20, until=-200) + faulty)
    with Investigations(**{bench.source.name: {"url": bench.url}}) as investigate:
        report = investigate(
            posted({"alertname": "Errors", "service": "frontend"}, at=bench.at(0)), received=bench.at(0)
        )
    link = evidence_links(redis_url, report)[0]
    page, _, trace_id = link.removeprefix(bench.url).rpartition("/")
    assert page == {"jaeger": "/trace", "tempo": "/api/traces", "skywalking": "/traces"}[bench.source.name]
    assert trace_id in ids(faulty)
    if bench.jaeger:  # the stand-ins have no pages
        assert httpx2.get(link, trust_env=False).status_code == 200
        assert "payments" in httpx2.get(f"{bench.url}/api/traces/{trace_id}", trust_env=False).text
