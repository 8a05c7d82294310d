"""Every built-in signal on a real Prometheus and VictoriaMetrics, and each behind a proxy that fails."""

import subprocess
from contextlib import closing
from datetime import UTC, datetime

import pytest
import yaml

from tests.support.exporters import every_exporter
from tests.support.prometheus import STORES, History, PrometheusServer, cited, evaluate, last_values, read, scope_at
from tests.support.scripted import Scripted, forward, hang, reply
from tests.support.servers import program
from tests.support.tables import as_frame
from worker.checks.run import observe
from worker.domain.errors import SourceError
from worker.domain.tables import METRICS
from worker.settings.sources import PrometheusSettings
from worker.sources.prometheus import Prometheus
from worker.sources.prometheus.catalog import load_catalog
from worker.sources.prometheus.owners import ABOUT_OWNERS

END = 1_660_000_000
SCOPE = scope_at(END, namespace="shop", labels={"cluster": "eu"}, linked=("books/page",))
HISTORY = History(END)
EXPECTED = every_exporter(HISTORY)
SIGNALS = [signal.name for signals in load_catalog().values() for signal in signals if signal.name not in ABOUT_OWNERS]
NO_SERIES = {"status": "success", "data": {"resultType": "matrix", "result": []}}


@pytest.fixture(scope="module", params=STORES)
def url(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("prometheus"), history=HISTORY) as server:
        yield server.url


@pytest.fixture(scope="module")
def reading(url):
    return read(url, SCOPE)


def failing_for(text, fault, url):
    return lambda handler: (fault if text in handler.seen.params.get("query", "") else forward(url))(handler)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_and_its_citation_give_the_expected_value(name, reading, url):
    service, peer, value = EXPECTED[name]
    assert last_values(reading, name) == {(service, peer): pytest.approx(value)}
    assert evaluate(url, cited(reading, name, service, peer).query, END) == [pytest.approx(value)]


def test_every_signal_can_be_kept_to_a_neighbourhood(tmp_path):
    class Copies(History):
        def _add(self, name, labels, samples):
            super()._add(name, labels | {"env": "prod"}, samples)
            super()._add(name, labels | {"env": "staging", "replica": "b"}, samples)

    every_exporter(history := Copies(END, seconds=300))
    with PrometheusServer(tmp_path, history=history) as server, Scripted(forward(server.url)) as proxy:
        whole = read(server.url, SCOPE)
        narrow = read(proxy.url, SCOPE.model_copy(update={"environment": "production", "namespace": None}))
    assert sum('env="prod"' in seen.params.get("query", "") for seen in proxy.requests) >= len(load_catalog())
    assert {name: set(last_values(narrow, name)) for name in SIGNALS} == {
        name: {EXPECTED[name][:2]} for name in SIGNALS
    }
    assert as_frame(narrow.table).height == as_frame(whole.table).height


def test_the_reading_is_whole_and_has_the_call_graph(reading):
    assert as_frame(reading.table).schema == METRICS
    assert reading.gaps == []
    assert reading.edges == sorted({(service, peer) for service, peer, _ in EXPECTED.values() if peer})


def test_steady_series_show_nothing_but_their_restarts_and_the_full_volume(reading):
    evidence = observe("metrics", reading.table, SCOPE).findings
    assert {item.subject for item in evidence if item.symptom == "restarts"} == {"api", "cache", "cart"}
    assert {item.name for item in evidence if item.symptom != "restarts"} <= {"volume_used"}


def test_all_exporters_take_few_requests_and_promtool_accepts_them(url, tmp_path):
    cold, warm = [], []
    with Scripted(forward(url)) as proxy, closing(Prometheus(PrometheusSettings(url=proxy.url))) as source:
        source.metrics(SCOPE, cold)
        source.metrics(SCOPE, warm)
    assert len(load_catalog()) <= len(warm) <= len(cold) - 3 <= len(load_catalog()) + 10
    rules = [{"record": f"q{n}", "expr": seen.params["query"]} for n, seen in enumerate(proxy.requests[1:])]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "sent", "rules": rules}]}))
    checked = subprocess.run([program("promtool"), "check", "rules", tmp_path / "rules.yml"], capture_output=True)
    assert f"SUCCESS: {len(rules)} rules".encode() in checked.stdout


def test_a_probe_lists_signals_and_services(url):
    with closing(Prometheus(PrometheusSettings(url=url))) as source:
        probe = source.probe(at=datetime.fromtimestamp(END, UTC))
    assert probe.signals == {name: [service] for name, (service, _, _) in EXPECTED.items()}
    assert "cart" in probe.services


def test_errors_count_under_any_usual_label_and_without_one_there_is_no_share(tmp_path):
    history = History(END)
    for labels in ({"job": "a", "http_status": 500}, {"job": "a", "http_status": 200}, {"job": "a"}, {"job": "b"}):
        history.counter("http_requests_total", 1, labels)
    with PrometheusServer(tmp_path, history=history) as server:
        audit = []
        assert last_values(read(server.url, SCOPE, audit), "http_requests_errors") == {("a", None): 0.5}
    assert len(audit) == 4  # the names, the map, the interval and the one exporter that is there


def test_a_time_without_data_is_an_empty_table(url):
    reading = read(url, scope_at(END - 86_400))
    assert (as_frame(reading.table).schema, as_frame(reading.table).height, reading.gaps) == (METRICS, 0, [])


@pytest.mark.parametrize(
    ("fault", "detail"),
    [
        (reply({"error": "too many samples"}, 422), "too many samples"),
        (reply(b"", 500), "HTTP 500"),
        (reply({"status": "success", "data": {"result": [{"values": [[1, "x"]]}]}}), "not that of a Prometheus API"),
        (reply(NO_SERIES | {"warnings": ["store eu-2 is away"]}), "store eu-2 is away"),
        (reply(NO_SERIES | {"isPartial": True}), "partial data"),
    ],
)
def test_one_failed_query_is_a_gap(fault, detail, url):
    with Scripted(failing_for("(redis_up", fault, url)) as proxy:
        reading = read(proxy.url, SCOPE)
    assert [(gap.source, gap.kind) for gap in reading.gaps] == [("prometheus", "partial")]
    assert detail in reading.gaps[0].detail
    assert set(as_frame(reading.table)["metric"]) == {name for name in SIGNALS if not name.startswith("redis_")}


def test_without_the_scrape_interval_the_default_serves(url):
    with Scripted(failing_for("idelta(", reply(b"", 422), url)) as proxy:
        reading = read(proxy.url, SCOPE)
    assert "the scrape interval" in reading.gaps[0].detail
    assert last_values(reading, "process_cpu") == {("api", None): pytest.approx(0.5)}


def test_an_oversized_reply_is_read_again_more_coarsely(url):
    def too_much_at_15_s(handler):
        (reply(b" " * 2_000_000) if handler.seen.params["step"] == "15" else forward(url))(handler)

    with Scripted(failing_for("(redis_up", too_much_at_15_s, url)) as proxy:
        reading = read(proxy.url, SCOPE, max_reply_mb=1)
    assert "redis_exporter was read at a step of 60 s only" in reading.gaps[0].detail
    assert last_values(reading, "redis_cpu") == {("cache", None): pytest.approx(0.3)}


@pytest.mark.parametrize(
    ("fault", "cause"), [(reply(b"", 401), "401"), (reply(b"", 429), "429"), (reply([]), "not that of a Prometheus")]
)
@pytest.mark.parametrize("from_the_start", [True, False])
def test_every_query_failing_is_an_error(fault, cause, from_the_start, url):
    with Scripted(fault if from_the_start else forward(url), fault) as proxy, pytest.raises(SourceError, match=cause):
        read(proxy.url, SCOPE)


def test_a_server_that_hangs_costs_one_budget_and_not_a_time_out_for_each_query(url):
    audit = []
    with Scripted(forward(url), hang) as proxy, pytest.raises(SourceError, match="prometheus: "):
        read(proxy.url, SCOPE, audit, budget_seconds=1)
    assert len(audit) <= 2
