"""An alert in a large estate: what is read for it, what is not, and that the cause is found all the same."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.everyday import AHEAD, Investigations, step
from tests.support.loki import LokiDouble
from tests.support.prometheus import STORES, History, scope_at
from tests.support.scenes import WELL, alert, causes, fails, serve
from tests.support.scripted import Scripted, forward, reply
from tests.support.servers import free_port, wait_for
from tests.support.stack import Stack
from tests.support.tables import as_frame
from worker.settings import PrometheusSettings, Settings
from worker.settings.topology import Part
from worker.sources.prometheus import Prometheus
from worker.store import keys
from worker.store.dispensable import Dispensable

NOW = int(time.time())
SLOW, BUSY = step(0.02, 0.77, 300), step(0.2, 2, 300)
CROWD, NODES = 130, 12


def idle(history, name, **labels):
    history.counter("process_cpu_seconds_total", lambda t: 0.2 + t % 7 / 1000, {"job": name, **labels})


def teams(history):
    serve(history, "shop", "web", latency=SLOW, calls={"auth.platform.svc": (0, SLOW)})
    serve(history, "platform", "auth", latency=SLOW, calls={"users": (0, SLOW)})
    serve(history, "platform", "users", latency=SLOW, cpu=BUSY)
    serve(history, "platform", "mail", cpu=step(0.2, 9, 300))
    serve(history, "edge", "gateway", calls={"web.shop": WELL, "blog.press": WELL})
    serve(history, "press", "blog", errors=fails(0.9))
    # It has called the ledger for five minutes only, and the quotes are as young.
    for namespace, callee in (("moved", "ledger.books"), ("grown", "quotes.young")):
        serve(history, namespace, "web", latency=SLOW)
        calls = {"job": "web", "namespace": namespace, "server_address": callee}
        history.counter("http_client_request_duration_seconds_count", step(None, 20, 300), calls)
        history.counter("http_client_request_duration_seconds_sum", step(None, 15, 300), calls)
    serve(history, "books", "ledger", latency=SLOW, cpu=BUSY)
    history.counter("process_cpu_seconds_total", step(None, 1, 300), {"job": "quotes", "namespace": "young"})
    history.counter("grpc_server_handled_total", step(None, 9, 300), {"job": "rates", "namespace": "young"})
    serve(history, "lines", "web", errors=fails())
    history.gauge("pg_up", step(1, 0, 300), {"job": "postgres-exporter", "namespace": "data"})
    serve(history, "declared", "front", latency=SLOW)


def nodes(history):
    serve(history, "tenant", "web", latency=SLOW)
    history.gauge("kube_pod_info", 1, {"namespace": "tenant", "pod": "web-7d9f8c6b5-x2k4p", "node": "node-3"})
    history.gauge("kube_pod_info", 1, {"namespace": "press", "pod": "blog-7d9f8c6b5-x2k4p", "node": "node-4"})
    for n in range(NODES):
        host = {"job": "node", "instance": f"10.0.0.{n}:9100"}
        history.gauge("node_uname_info", 1, host | {"nodename": f"node-{n}"})
        history.counter("node_cpu_seconds_total", step(0.8, 0.01 if n == 3 else 0.8, 300), host | {"mode": "idle"})


def crowds(history):
    """One namespace, in which some services are on the map. And plain hosts, with no map."""
    serve(history, "huge", "web", latency=SLOW, calls={"cart": (0, SLOW)})
    serve(history, "huge", "cart", latency=SLOW, cpu=BUSY)
    serve(history, "flat", "web", latency=SLOW)
    serve(history, "flat", "store", latency=SLOW, cpu=BUSY)
    serve(history, "calm", "web")
    serve(history, "calm", "batch", cpu=BUSY)
    for name, cpu in (("api", 0.2), ("index", BUSY)):
        serve(history, "", name, latency=SLOW, cpu=cpu, env="prod", cluster="metal")
    serve(history, "", "batch", cpu=step(0.2, 9, 300), env="staging", cluster="metal")
    for n in range(CROWD):
        idle(history, f"app-{n}", namespace="huge")
        idle(history, f"job-{n}", namespace="flat")
        idle(history, f"job-{n}", namespace="calm")
        idle(history, f"daemon-{n}", env="prod", cluster="metal")


@pytest.fixture(scope="module", params=STORES)
def url(request, tmp_path_factory):
    history = History(NOW + AHEAD, seconds=3300, interval=30)
    for scene in (teams, nodes, crowds):
        scene(history)
    with request.param(tmp_path_factory.mktemp("estate"), history=history) as server:
        yield server.url


def in_cluster(url):
    return {"url": url, "selector": {"cluster": ""}}


@pytest.fixture
def investigate(url):
    with Investigations(prometheus=in_cluster(url)) as investigate:
        yield investigate


def source(url, redis_url=None):
    opened = Prometheus(PrometheusSettings(**in_cluster(url)))
    if redis_url:
        opened.share(Dispensable(Settings(redis_url=redis_url)))
    return closing(opened)


def read_for(opened, subject, namespace, ago=0):
    return opened.metrics(scope_at(NOW - ago, subject=subject, namespace=namespace), [])


def services(reading):
    return set(as_frame(reading.table)["service"])


def warm(investigate, ago=400):
    """Its map is from before the faults."""
    read_for(investigate.sources.estate, "blog", "press", ago)


def test_dependencies_and_callers_are_read_in_any_namespace_and_nothing_else(url):
    with source(url) as opened:
        reading = read_for(opened, "web", "shop")
    assert {name for name in services(reading) if not name.startswith("node-")} == {"web", "auth", "users", "gateway"}
    assert reading.edges == [("auth", "users"), ("gateway", "web"), ("web", "auth")]


def test_of_many_nodes_only_those_under_the_neighbourhood_are_read(url, investigate):
    assert services(read_for(investigate.sources.estate, "web", "tenant")) == {"web", "node-3"}
    assert causes(investigate(alert("HighLatency", "tenant")))[:1] == [("node-3", "cpu")]


@pytest.mark.parametrize(
    ("namespace", "cause"), [("shop", "users"), ("moved", "ledger"), ("huge", "cart"), ("flat", "store")]
)
@pytest.mark.parametrize("cache", ["cold", "older than the fault"])
def test_the_cause_is_found_by_reading_few_services(investigate, namespace, cause, cache):
    if cache != "cold":
        warm(investigate)
    report = investigate(alert("HighLatency", namespace))
    assert causes(report)[:1] == [(cause, "cpu")]
    assert not [gap for gap in report.gaps if gap.source == "prometheus"]
    assert int(report.checked[0].split()[0]) < 60, report.checked


def test_the_busiest_of_a_crowd_is_not_blamed_for_standing_out(investigate):
    report = investigate(alert("Complaints", "calm"))
    assert (report.status, report.hypotheses[0].subject) == ("inconclusive", "batch")


def test_many_plain_hosts_without_a_map_are_searched_within_the_environment(url):
    sent = alert("HighLatency", "", "api")
    sent["labels"] = {"alertname": "HighLatency", "job": "api", "env": "prod", "cluster": "metal"}
    with Investigations(prometheus={"url": url, "selector": {"cluster": "metal"}}) as investigate:
        report = investigate(sent)
    assert causes(report)[:1] == [("index", "cpu")]
    assert int(report.checked[0].split()[0]) < 60, report.checked


def test_a_service_and_an_exporter_that_are_newer_than_the_map_are_read(investigate):
    warm(investigate)
    reading = read_for(investigate.sources.estate, "rates", "young")
    assert "grpc_server_traffic" in as_frame(reading.table).filter(service="rates")["metric"]


def test_a_callee_that_is_newer_than_the_map_is_read(investigate):
    warm(investigate)
    report = investigate(alert("HighLatency", "grown"))
    assert "quotes.young" in report.scope.linked
    assert any('rate(process_cpu_seconds_total{cluster="",job="quotes"' in call.request for call in report.audit)


def test_a_name_that_has_no_series_costs_no_new_map(investigate):
    warm(investigate)
    audit = []
    investigate.sources.estate.metrics(scope_at(NOW, subject="nightly-export", namespace="shop"), audit)
    assert not any("idelta" in call.request for call in audit)


def test_a_declared_call_is_followed(investigate):
    investigate.services = replace(investigate.services, topology={"front": Part(calls=["ledger"])})
    assert causes(investigate(alert("HighLatency", "declared", "front")))[:1] == [("ledger", "cpu")]


@pytest.mark.parametrize("host", ["10.8.0.7", "pg-main.data.svc.cluster.local"])
def test_a_shared_database_that_only_an_error_line_names_is_found_and_other_logs_are_not_read(url, host):
    now, line = (
        datetime.fromtimestamp(NOW, UTC),
        f'ERROR connection to server at "{host}", port 5432 failed: Connection refused',
    )
    with LokiDouble() as loki, Investigations(prometheus=in_cluster(url), loki={"url": loki.url}) as investigate:
        for ago in range(0, 2700, 5):
            at = now - timedelta(seconds=ago)
            loki.add(at, line if ago < 300 else "INFO served", {"service_name": "web", "namespace": "lines"})
            loki.add(at, "INFO checkpoint", {"service_name": "postgres", "namespace": "data"})
            loki.add(at, "INFO posted", {"service_name": "blog", "namespace": "press"})
        warm(investigate)
        report = investigate(alert("HighErrorRate", "lines"))
    assert causes(report)[:1] == [("postgres", "unavailable")]
    assert "pg_up" in {item.name for item in report.evidence}
    assert next(text for text in report.checked if "log line" in text).endswith("of 2 services")


def test_one_worker_takes_the_inventory_for_all(url, redis_url):
    with Scripted(forward(url)) as proxy, source(proxy.url, redis_url) as first, source(proxy.url, redis_url) as second:
        first.refresh("")
        taken = len(proxy.requests)
        first.refresh("")
        second.refresh("")
        assert len(proxy.requests) == taken > 0
        with source(proxy.url, redis_url) as third:
            assert "users" in services(read_for(third, "web", "shop"))
    assert not any("idelta" in seen.params.get("query", "idelta") for seen in proxy.requests[taken:])


def test_a_worker_takes_the_inventory_before_any_alert(url, tmp_path):
    with Stack(tmp_path) as stack:
        stack.worker(sources__prometheus__url=url)
        wait_for(lambda: stack.client.keys(f"{keys.CACHE}*[^m]"), what="the inventory")


def test_a_reading_needs_no_redis(url):
    with source(url, f"redis://127.0.0.1:{free_port()}") as opened:
        opened.refresh("")
        assert "users" in services(read_for(opened, "web", "shop"))


def test_without_the_map_everything_is_read(url):
    def refuse_the_map(handler):
        (reply({"error": "too many samples"}, 422) if handler.seen.params.get("step") == "900" else forward(url))(
            handler
        )

    with Scripted(refuse_the_map) as proxy, source(proxy.url) as opened:
        assert {"users", "blog"} <= services(read_for(opened, "web", "shop"))
