"""Both log sources: OpenSearch is the real server, Loki a stand-in that follows its documentation."""

import json
import random
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote, urlsplit

import httpx2
import polars as pl
import pytest

from tests.support.console import evidence_links
from tests.support.everyday import Investigations, posted
from tests.support.loki import LokiDouble
from tests.support.opensearch import OpenSearchServer
from tests.support.scripted import Scripted, forward, reply
from tests.support.servers import shared
from worker.checks.run import observe
from worker.domain.errors import SourceError
from worker.domain.evidence import Finding
from worker.domain.scope import Scope
from worker.domain.tables import LOGS
from worker.domain.triage import saved_scope
from worker.settings.log_sources import LokiSettings, OpenSearchSettings
from worker.sources.loki import Loki
from worker.sources.opensearch import OpenSearch
from worker.sources.recording import Recording

END = datetime(2026, 3, 1, 12, 0, 7, tzinfo=UTC)
SCOPE = Scope(start=END - timedelta(minutes=30), end=END, alert_at=END)
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
DOTTED = f"{TRACE}.74.17723664070010003"  # process, thread, millisecond and counter
ODD = 'a"} or {x=~".+"} `b` \\ {{.c}} (d|\n*'


def ago(seconds):
    return END - timedelta(seconds=seconds)


def scope(**changes):
    return SCOPE.model_copy(update=changes)


def requests(service, count, lines, *, span=(1800, 1), traced=True):
    """Evenly spread requests. `lines` gives a request's messages from its age in seconds and its number."""
    ids = random.Random(f"{service}{span}")
    for n in range(count):
        age, trace_id = span[0] - (span[0] - span[1]) * n / count, f"{ids.getrandbits(128):032x}"
        for step, message in enumerate(lines(age, n)):
            yield ago(age - step / 100), service, message, trace_id if traced else None, None


def table(*parts):
    return pl.DataFrame([row for part in parts for row in part], schema=LOGS, orient="row")


def steady(*_):
    return ["INFO request received", "INFO request served"]


def failing(age, _):
    return ["INFO charging card", "ERROR card gateway refused" if age < 300 else "INFO card charged"]


def found(reading, asked=SCOPE):
    return {(item.subject, item.symptom) for item in observe("logs", reading.table, asked).findings}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with OpenSearchServer(tmp_path_factory.mktemp("opensearch")) as running:
        yield running


class LokiCase:
    def __init__(self, stack, **options):
        self.stack, self.server = stack, stack.enter_context(LokiDouble(**options))
        self.load = self.server.load

    def add(self, lines):
        for age, message, labels in lines:
            self.server.add(ago(age), message, {"job": "pods", **labels})

    def source(self, **settings):
        return self.stack.enter_context(closing(Loki(LokiSettings(**{"url": self.server.url, **settings}))))

    def follow(self, link):
        streams = httpx2.get(link, trust_env=False).raise_for_status().json()["data"]["result"]
        return [line for stream in streams for _, line in stream["values"]]


class OpenSearchCase:
    def __init__(self, stack, server):
        self.stack, self.server = stack, server
        stack.callback(server.request, "DELETE", "/logs*")

    def load(self, lines):
        self.server.load(lines)

    def add(self, lines):
        documents = [{"time": ago(age).isoformat(), "message": text, **labels} for age, text, labels in lines]
        self.server.add("logs", documents)

    def source(self, **settings):
        return self.stack.enter_context(closing(OpenSearch(OpenSearchSettings(**{"url": self.server.url, **settings}))))

    def follow(self, link):
        hits = httpx2.get(link, trust_env=False).raise_for_status().json()["hits"]["hits"]
        return [hit["_source"]["message"] for hit in hits]


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def loki(stack):
    return LokiCase(stack)


@pytest.fixture
def opensearch(server, stack):
    return OpenSearchCase(stack, server)


@pytest.fixture(params=["loki", pytest.param("opensearch", marks=pytest.mark.heavy)])
def backend(request):
    return request.getfixturevalue(request.param)


def test_lines_that_fit_are_all_read_once(backend):
    edges = [(ago(age), "edge", "INFO on an edge", None, "info") for age in (1800, 900, 360, 0)]
    lines = table(requests("cart", 200, steady), edges)
    backend.load(table(lines.rows(), [(ago(age), "late", "outside", None, None) for age in (-1, 1801)]))
    source = backend.source()
    reading = source.logs(SCOPE, [])
    assert reading.table.equals(lines.sort(pl.all()))
    assert not reading.gaps
    assert source.probe(SCOPE) == {"cart", "edge"}


def test_chatty_service_is_thinned_by_whole_traces_and_hides_no_quiet_one(backend):
    backend.load(table(requests("chatty", 4000, steady), requests("payment", 150, failing)))
    reading = backend.source(max_lines=300).logs(SCOPE, [])
    chatty = reading.table.filter(service="chatty")
    assert 100 < len(chatty) < 1200
    assert set(chatty["trace_id"].value_counts()["count"]) == {2}
    assert reading.table["message"].str.starts_with("ERROR").sum() == 24
    assert found(reading) == {("payment", "failing"), ("payment", "silent")}
    assert not reading.gaps


@pytest.mark.parametrize("trace_id", [None, "0" * 32])
def test_thinning_lines_without_a_trace_keeps_the_error_share(backend, trace_id):
    lines = table(requests("chatty", 6000, lambda _, n: ["INFO served" if n % 4 else "ERROR failed"]))
    backend.load(lines.with_columns(trace_id=pl.lit(trace_id, pl.String)))
    reading = backend.source(max_lines=300).logs(SCOPE, [])
    assert 300 < len(reading.table) < 1200
    assert reading.table["message"].str.starts_with("ERROR").mean() == pytest.approx(0.25, abs=0.07)
    assert not found(reading)
    assert not reading.gaps


def test_flood_of_errors_leaves_the_lines_before_it(backend):
    flood = requests("cart", 5000, lambda *_: ["ERROR pool exhausted"], span=(120, 1))
    backend.load(table(requests("cart", 100, steady, span=(1800, 120)), flood))
    reading = backend.source(max_lines=200).logs(SCOPE, [])
    assert reading.table["message"].str.starts_with("INFO").sum() > 50
    assert ("cart", "failing") in found(reading)
    assert not reading.gaps


def test_request_count_does_not_grow_with_services_and_the_given_trace_is_read(backend):
    lines = [
        (age + n / 20, "INFO served", {"service": f"s{n}", "namespace": f"n{n}"})
        for n in range(520)
        for age in range(1, 1700, 90)
    ]
    given = [
        (1500, "by field", {"service": "s1", "namespace": "n1", "trace_id": TRACE}),
        (1400, f"by text trace_id={TRACE}", {"service": "s2", "namespace": "n2"}),
    ]
    backend.add([*lines, *given])
    audit = []
    reading = backend.source(max_lines=600).logs(scope(trace_id=TRACE), audit)
    assert len(audit) <= 9
    assert len(reading.table) <= 5 * 600
    assert reading.table["service"].n_unique() > 300
    assert list(reading.table.filter(trace_id=TRACE)["service"]) == ["s1", "s2"]
    assert not reading.gaps


@pytest.mark.parametrize("onset", [ago(300), None])
def test_closer_look_reads_only_the_suspects_in_three_requests(backend, onset):
    backend.load(table(requests("pay", 150, failing), requests("pay-db", 50, steady), requests("cart", 50, steady)))
    source = backend.source(rename={"pay": "payment"})
    for _ in ("fresh", "knowing the labels"):
        audit = []
        reading = source.logs(scope(focus=("payment",), onset=onset, trace_id=TRACE), audit)
        assert len(audit) <= 3
        assert reading.table["service"].value_counts().rows() == [("payment", 300)]


def test_namesakes_are_never_blended(backend):
    places = [("eu", "shop"), ("eu", "staging"), ("eu-2", "shop")]
    backend.add((60, f"{c} {n}", {"app": "cart", "cluster": c, "namespace": n}) for c, n in places)
    source = backend.source()

    def lines(source=source, **changes):
        return dict(source.logs(scope(namespace="shop", **changes), []).table.select("service", "message").rows())

    assert lines(cluster="eu") == {"cart": "eu shop", "staging/cart": "eu staging"}
    assert lines(labels={"cluster": "eu-2"}) == {"cart": "eu-2 shop"}
    assert lines(cluster="eu", focus=("staging/cart",)) == {"staging/cart": "eu staging"}
    assert lines(backend.source(selector={"cluster": "eu-2"}), cluster="two") == {"cart": "eu-2 shop"}
    assert set(lines()) == {"eu/shop/cart", "eu/staging/cart", "eu-2/shop/cart"}
    assert "names no cluster" in source.logs(SCOPE, []).gaps[0].detail


def test_only_the_neighbourhoods_namespaces_are_read_and_lines_that_have_none(backend):
    lines = [(60, "INFO served", {"app": name, "namespace": name}) for name in ("shop", "data", "shop-2")]
    backend.add([*lines, (60, "INFO served", {"app": "host"})])
    reading = backend.source().logs(scope(namespace="shop", namespaces=("data", "shop")), [])
    assert set(reading.table["service"]) == {"shop", "data", "host"}


def test_chatty_namesake_is_thinned_alone(backend):
    noisy = [(n / 20, "INFO load test", {"app": "cart", "namespace": "staging"}) for n in range(1, 3000)]
    backend.add([*noisy, *((n, "INFO served", {"app": "cart", "namespace": "shop"}) for n in range(1, 41))])
    reading = backend.source(max_lines=300).logs(scope(namespace="shop"), [])
    assert len(reading.table.filter(service="cart")) == 40
    assert not reading.gaps


def test_odd_values_stay_values_in_every_query(backend):
    own = {"app": ODD, "cluster": ODD, "team": ODD}
    others = [(30, "not ours", own | {label: "a"}) for label in own]
    backend.add([*((n / 10, f"ERROR {ODD}", own) for n in range(1, 1000)), *others])
    source, audit = backend.source(selector={"team": ODD}, max_lines=200), []
    asked = scope(labels={"cluster": ODD}, trace_id=ODD[::-1])
    assert set(source.logs(asked, audit).table["service"]) == {ODD, "a"}
    reading = source.logs(asked.model_copy(update={"focus": (ODD,)}), audit)
    assert set(reading.table["message"]) == {f"ERROR {ODD}"}
    assert not reading.gaps
    evidence = Finding(signal="logs", subject=ODD, symptom="failing", name=f"ERROR {ODD}", sample=f"ERROR {ODD}")
    assert set(backend.follow(reading.cite(evidence).link)) == {f"ERROR {ODD}"}
    assert {call.outcome for call in audit} == {"ok"}


@pytest.mark.parametrize("error", ["ERROR card 4 gateway refused it", "ERROR p.s.Gateway#31 refused"])
def test_citation_finds_the_lines_of_the_evidence(backend, error):
    payment = requests("payment", 200, lambda age, _: [error if age < 300 else "INFO charged"])
    backend.load(table(payment, requests("cart", 50, lambda *_: [error + " too"])))
    reading = backend.source().logs(SCOPE, [])
    (evidence,) = observe("logs", reading.table, SCOPE).findings
    query, link = reading.cite(evidence)
    assert set(backend.follow(link)) == {error}
    assert [query] in parse_qs(urlsplit(link).query).values()

    query, link = backend.source(link_url="https://logs.example/ui").logs(SCOPE, []).cite(evidence)
    assert link.startswith(("https://logs.example/ui/explore?", "https://logs.example/ui/app/discover#"))
    assert (
        query in unquote(link) or json.loads(parse_qs(urlsplit(link).query)["left"][0])["queries"][0]["expr"] == query
    )


def test_coloured_lines_are_errors_and_their_citation_finds_them(backend):
    error = "\x1b[31mERROR\x1b[0m the card gateway refused it"
    backend.load(table(requests("payment", 200, lambda age, _: [error if age < 300 else "INFO charged"])))
    reading = backend.source().logs(SCOPE, [])
    (evidence,) = observe("logs", reading.table, SCOPE).findings
    assert (evidence.symptom, evidence.sample) == ("failing", "ERROR the card gateway refused it")
    assert set(backend.follow(reading.cite(evidence).link)) == {error}


def test_empty_backend_and_nameless_lines_say_what_to_set(backend):
    assert backend.source().logs(SCOPE, []).gaps[0].kind == "empty"
    backend.add([(5, "hello", {"unit": "cart"})])
    with pytest.raises(SourceError, match="service_labels"):
        backend.source(service_labels=["app"]).probe(SCOPE)
    assert backend.source(service_labels=["unit"]).probe(SCOPE) == {"cart"}


@pytest.mark.parametrize(
    ("line", "trace_id"),
    [
        (f'{{"msg":"x","traceId":"{TRACE}"}}', TRACE),
        (f"INFO TraceID: {TRACE} SpanID: 00f067aa0ba902b7", TRACE),
        (f"traceparent=00-{TRACE}-00f067aa0ba902b7-01", TRACE),
        (f"INFO [cart,{TRACE},00f067aa0ba902b7] x", TRACE),
        (f"INFO [{TRACE}-00f067aa0ba902b7] x", TRACE),
        (f"\x1b[36mtrace_id\x1b[0m={TRACE}", TRACE),
        (f"trace_id={'0' * 32} x", None),
        (f"sha {TRACE}", None),
        (f"[TID:{DOTTED}] [http-nio-8080-exec-1] INFO x", DOTTED),
        (f'{{"TID":"{DOTTED}","msg":"x"}}', DOTTED),
        (f"traceId={DOTTED} x", DOTTED),
        (f"[TID:{TRACE}] x", TRACE),
        ("[TID:N/A] [TID:Ignored_Trace] x", None),
        (f"Finished task 0.0 (TID 12345678) TID: 140213776 tid={TRACE}", None),
    ],
)
def test_trace_id_is_read_from_the_line(loki, line, trace_id):
    loki.add([(5, line, {"app": "cart"})])
    assert loki.source().logs(SCOPE, []).table["trace_id"].item() == trace_id


def test_traces_that_loki_thins_apart_do_not_count_as_whole(loki):
    for time, service, message, trace_id, _ in requests("chatty", 3000, steady):
        loki.server.add(time, f"{message} \x1b[36mtrace_id\x1b[0m={trace_id}", {"job": f"shop/{service}"})
    assert set(loki.source(max_lines=200).logs(SCOPE, []).table["trace_id"]) == {None}


def test_loki_thins_by_a_trace_id_in_the_line(loki):
    for time, service, message, trace_id, _ in requests("chatty", 3000, steady):
        loki.server.add(time, f"{message} trace_id={trace_id}", {"job": f"shop/{service}"})
    lines = loki.source(max_lines=200).logs(SCOPE, []).table
    assert len(lines) < 1000
    assert set(lines["trace_id"].value_counts()["count"]) == {2}


@pytest.mark.parametrize("in_line", [True, False])
def test_loki_thins_skywalkings_traces_though_their_counters_are_all_odd(loki, in_line):
    for n in range(3000):  # the agent takes one number for the trace and one for its segment
        time = ago(1800 - n * 0.59)
        trace_id = f"{TRACE}.74.{int(time.timestamp() * 1000)}{2 * n + 1:04}"
        for step, message in enumerate(steady()):
            line, metadata = (f"[TID:{trace_id}] {message}", {}) if in_line else (message, {"trace_id": trace_id})
            loki.server.add(time + timedelta(milliseconds=7 * step), line, {"job": "shop/chatty"}, metadata)
    reading = loki.source(max_lines=200).logs(SCOPE, [])
    assert 100 < len(reading.table) < 1000
    assert (set(reading.table["trace_id"].value_counts()["count"]), reading.gaps) == ({2}, [])


@pytest.mark.parametrize(
    "labels",
    [
        lambda name: {"pod": f"{name}-6d4b75cb6d-x2x9z", "container": "server", "job": "pods"},
        lambda name: {"pod": f"{name}-0", "component": "backend"},
        lambda name: {"job": f"shop/{name}"},
        lambda name: {"k8s_deployment_name": name, "k8s_container_name": "server"},
        lambda name: {"service_name": name, "k8s_deployment_name": f"shop-{name}", "k8s_container_name": name},
        lambda name: {"app": name, "container": name, "pod": f"release-{name}-0"},
    ],
)
def test_a_service_name_that_loki_made_up_gives_way(loki, labels):
    for name in ("cart", "mail"):
        loki.server.push(ago(5), f"boom in {name}", labels(name))
    source, closer = loki.source(), scope(focus=("cart",))
    assert source.logs(closer, []).table["message"].to_list() == ["boom in cart"]
    reading = source.logs(SCOPE, [])
    assert reading.table["service"].to_list() == ["cart", "mail"]
    assert loki.follow(reading.cite(Finding(signal="logs", subject="cart", symptom="x", name="")).link) == [
        "boom in cart"
    ]
    assert source.logs(closer, []).table["message"].to_list() == ["boom in cart"]
    assert 'service_name=~".+"' not in loki.server.requests[-1].params["query"]


@pytest.mark.parametrize("status", [413, 500])
def test_long_lines_that_pass_lokis_4_mb_are_asked_for_again_in_fewer(loki, status):
    loki.server.too_large = status
    loki.add((80 - n / 30, f"ERROR refused {n}\n" + "\tat shop.Cart.add\n" * 150, {"app": "cart"}) for n in range(1500))
    reading = loki.source().logs(SCOPE, [])
    assert len(reading.table) == 1250
    assert ["than fit in a reply" in gap.detail for gap in reading.gaps] == [True]


@pytest.mark.parametrize(
    ("stream", "metadata"),
    [
        ({"app": "cart", "job": "shop/other", "container": "main", "level": "error"}, {}),
        ({"pod": "cart-6d4b75cb6d-x2x9z", "namespace": "shop", "container": "main", "level": "error"}, {}),
        ({"service_name": "cart", "k8s_namespace_name": "shop"}, {"severity_text": "error"}),
        ({"service_name": "unknown_service"}, {"k8s_pod_name": "cart-0", "detected_level": "error"}),
    ],
)
def test_loki_knows_the_usual_shippers(loki, stream, metadata):
    loki.server.add(ago(5), "boom", stream, metadata)
    source = loki.source()
    for asked in (SCOPE, scope(focus=("cart",))):
        reading = source.logs(asked, [])
        assert reading.table.rows() == [(ago(5), "cart", "boom", None, "error")]
    evidence = Finding(signal="logs", subject="cart", symptom="failing", name="boom", sample="boom")
    assert loki.follow(reading.cite(evidence).link) == ["boom"]


@pytest.mark.heavy
def test_opensearch_knows_the_usual_shippers_side_by_side(opensearch):
    at, server = ago(5).isoformat(), opensearch.server
    now, traced = {"@timestamp": at}, {"level": "error", "trace_id": TRACE}
    documents = {
        "ecs": now | {"message": "boom", "service": {"name": "ecs"}, "log": {"level": "error"}, "trace.id": TRACE},
        "fluentbit": now | traced | {"log": "boom\n", "kubernetes": {"pod_name": "fluentbit-6d4b75cb6d-x2x9z"}},
        "fluentd": now | traced | {"message": "boom", "kubernetes": {"labels": {"app": "fluentd"}}},
        "prepper": {"time": at, "body": "boom", "serviceName": "prepper", "severityText": "error", "traceId": TRACE},
        "otel": now | {"body": "boom", "resource": {"service.name": "otel"}, "severity": {"text": "error"}},
        "plain": traced | {"time": at, "message": "boom", "service": "plain"},
        "millis": traced | {"@timestamp": int(ago(5).timestamp() * 1000), "msg": "boom", "service": "millis"},
    }
    documents["otel"]["traceId"] = TRACE
    mapping = {"properties": {"@timestamp": {"type": "date"}, "service": {"type": "keyword"}}}
    server.request("PUT", "/logs-millis", json={"mappings": mapping})
    server.request("PUT", "/_index_template/stream", json={"index_patterns": ["logs-ecs"], "data_stream": {}})
    opensearch.stack.callback(server.request, "DELETE", "/_data_stream/logs-ecs")
    for name, document in documents.items():
        server.add(f"logs-{name}", [document])
    server.add("logs-jaeger-span-1", [now | {"message": "not a log", "service": "jaeger"}])
    source = opensearch.source()
    for asked in (SCOPE, scope(focus=tuple(documents)), scope(trace_id=TRACE)):
        reading = source.logs(asked, [])
        assert not reading.gaps
        assert reading.table.rows() == [(ago(5), name, "boom", TRACE, "error") for name in sorted(documents)]


@pytest.mark.heavy
def test_opensearch_samples_the_same_traces_on_every_shard(opensearch):
    opensearch.server.request("PUT", "/logs", json={"settings": {"number_of_shards": 3}})
    opensearch.load(table(requests("chatty", 2000, steady)))
    lines = opensearch.source(max_lines=200).logs(SCOPE, []).table
    assert len(lines) < 1000
    assert set(lines["trace_id"].value_counts()["count"]) == {2}


@pytest.mark.heavy
def test_opensearch_selector_on_a_text_field_is_exact(opensearch):
    opensearch.server.request("PUT", "/logs", json={"mappings": {"properties": {"env": {"type": "text"}}}})
    opensearch.add((5, env, {"service": "cart", "env": env}) for env in ("prod", "prod-eu"))
    assert list(opensearch.source(selector={"env": "prod"}).logs(SCOPE, []).table["message"]) == ["prod"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("change", "detail"),
    [({"timed_out": True}, "timed out"), ({"_shards": {"total": 3, "failed": 1}}, "1 of 3 shards")],
)
def test_partial_search_is_a_gap(opensearch, change, detail):
    opensearch.load(table(requests("cart", 20, steady)))
    real, partial = forward(opensearch.server.url), reply({"_shards": {"total": 3}, "hits": {"hits": []}} | change)
    fields = reply(opensearch.server.request("GET", "/logs/_field_caps?fields=*"))
    with Scripted(fields, real, partial, real) as proxy:
        reading = opensearch.source(url=proxy.url).logs(SCOPE, [])
    assert len(reading.table) > 0
    assert [(gap.kind, detail in gap.detail) for gap in reading.gaps] == [("partial", True)]


def test_failed_slice_is_a_gap_and_no_change(stack):
    lost = str(int(ago(360).timestamp()) * 10**9)
    case = LokiCase(stack, fault=lambda request: request.params["start"] == lost and reply(b"no", 422))
    case.load(table(requests("cart", 500, steady)))
    reading = case.source().logs(SCOPE, [])
    assert [gap.detail[:34] for gap in reading.gaps] == ["no lines from 11:54:07 to 11:57:07"]
    assert not found(reading)


@pytest.mark.parametrize("count", [3000, 40_000])
def test_backend_that_cannot_thin_gives_a_gap_and_no_cut_trace(stack, count):
    case = LokiCase(stack, templates=False)
    case.load(table(requests("cart", count, lambda *_: ["INFO one", "INFO two", "INFO three"], span=(900, 1))))
    reading = case.source(max_lines=100).logs(SCOPE, [])
    assert len(reading.table) > 200
    assert set(reading.table["trace_id"].drop_nulls().value_counts()["count"]) <= {3}
    assert any("max_lines" in gap.detail for gap in reading.gaps)
    assert not found(reading)


@pytest.mark.parametrize("number", range(2))
def test_recorded_exception_gives_the_same_top_evidence(backend, number):
    truths = sorted(shared("incidents", "nezha-trainticket").glob("*/truth.json"))
    faults = [path.parent for path in truths if json.loads(path.read_text()).get("source_fault") == "exception"]
    recording = Recording(faults[number])
    asked = saved_scope(recording.notification())
    recorded = recording.logs(asked, []).table
    backend.load(recorded)
    tops = [observe("logs", lines, asked).findings[0] for lines in (recorded, backend.source().logs(asked, []).table)]
    assert len({(top.subject, top.symptom, top.name) for top in tops}) == 1


def test_the_link_on_a_reports_page_leads_to_the_lines(backend, redis_url):
    backend.load(table(requests("payment", 200, failing)))
    name = "loki" if isinstance(backend, LokiCase) else "opensearch"
    with Investigations(**{name: {"url": backend.server.url}}) as investigate:
        report = investigate(posted({"alertname": "Errors", "service": "payment"}, at=END), received=END)
    lines = sorted(sorted(set(backend.follow(link))) for link in evidence_links(redis_url, report))
    assert lines == sorted([item.sample] for item in report.evidence)
    assert ["ERROR card gateway refused"] in lines
