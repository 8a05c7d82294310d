"""Releases that nobody posts, and bad replicas, as a real Prometheus shows them. Each case has its own namespace."""

import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.everyday import Investigations, posted, verdict
from tests.support.payloads import notification
from tests.support.prometheus import History, PrometheusServer
from tests.support.stack import Stack, command, lines
from worker.settings import Settings
from worker.store.admission import Admission

END = int(time.time()) // 60 * 60 - 600
RELEASED, HARMLESS = -300, -420


def lifetime(value, since=-9999, until=1):
    return lambda t: (value(t) if callable(value) else value) if since <= t < until else None


def after(before, then, at=RELEASED):
    return lambda t: then if t >= at else before


def serve(history, labels, seconds, **life):
    history.gauge("up", lifetime(1, **life), labels)
    history.counter("http_request_duration_seconds_count", lifetime(10, **life), labels | {"code": "200"})
    spent = (lambda t: 10 * seconds(t)) if callable(seconds) else 10 * seconds
    history.counter("http_request_duration_seconds_sum", lifetime(spent, **life), labels | {"code": "200"})


def calls(history, namespace, *edges):
    for client, server in edges:
        labels = {"client": client, "server": server, "namespace": namespace}
        history.counter("traces_service_graph_request_total", 10, labels)


def pod(history, namespace, service, name, seconds, image="1.0", node="node-0", **life):
    own = {"namespace": namespace, "pod": f"{service}-{name}"}
    serve(history, own | {"job": "pods", "instance": f"{namespace}.{service}.{name}:80"}, seconds, **life)
    state = own | {"job": "kube-state-metrics", "instance": "ksm:8080", "service": "kube-state-metrics"}
    history.gauge("kube_pod_info", lifetime(1, **life), state | {"node": node})
    for container, tag in ((service, image), ("istio-proxy", f"1.24.{image[0]}")):
        told = {"container": container, "image": f"registry.test:5000/{container}:{tag}"}
        history.gauge("kube_pod_container_info", lifetime(1, **life), state | told)


def old(number):
    return f"5d8f7c9b6d-bcdf{'ghjklm'[number]}"


def canaries(history):
    """A new pod with a new image. That of `web` is harmless."""
    calls(history, "canary", ("web", "api"))
    for service, usual, new, at in (("web", after(0.1, 0.25), None, HARMLESS), ("api", 0.05, 0.8, RELEASED)):
        for number in range(5):
            pod(history, "canary", service, old(number), usual, until=1 if number else at)
        pod(history, "canary", service, "7c6b5d4f9-zzzzz", new or usual, "2.0", since=at)


def upgrade_in_place(history):
    calls(history, "hosts", ("front", "orders"))
    for number in range(5):
        serve(history, {"namespace": "hosts", "job": "front", "instance": f"front-{number}:80"}, after(0.1, 0.25))
        labels = {"namespace": "hosts", "job": "orders", "instance": f"orders-{number}:80"}
        serve(history, labels, 0.05 if number else after(0.05, 0.8))
        history.gauge("go_build_info", 1, labels | {"version": "(devel)"})
        history.gauge("orders_build_info", lifetime(1, until=1 if number else RELEASED), labels | {"version": "3.1.0"})
        history.gauge(
            "orders_build_info", lifetime(1, RELEASED, 1 if not number else -9999), labels | {"version": "3.2.0"}
        )


def places(history):
    for number in range(6):
        zone = {"label_topology_kubernetes_io_zone": f"zone-{number % 3}"}
        history.gauge("kube_node_labels", 1, {"node": f"node-{number}", "job": "kube-state-metrics"} | zone)
    for namespace, ill in (
        ("replica", {("cart", 2)}),
        ("zone", {("cart", 1), ("cart", 4), ("stock", 1), ("stock", 4)}),
    ):
        calls(history, namespace, ("shop", "cart"), ("shop", "stock"))
        for service in ("shop", "cart", "stock"):
            for number in range(6):
                seconds = (
                    after(0.1, 0.3) if service == "shop" else after(0.05, 0.9 if (service, number) in ill else 0.05)
                )
                pod(history, namespace, service, old(number), seconds, node=f"node-{number}")


def reloads(history):
    """The first was reloaded, the second restarted, and the third follows its endpoints."""
    for job, loaded, started in (
        ("edge", after(END - 9000, END + RELEASED - 7), END - 9000),
        ("restarted", after(END - 9000, END - 2400, -2400), after(END - 9000, END - 2400, -2400)),
        ("ingress", lambda t: END + t // 120 * 120, END - 9000),
    ):
        labels = {"namespace": "reloads", "job": job, "instance": f"{job}:80"}
        serve(history, labels, after(0.05, 0.8) if job == "edge" else 0.05)
        history.gauge("caddy_config_last_reload_success_timestamp_seconds", loaded, labels)
        history.gauge("caddy_config_last_reload_successful", 1, labels)
        history.gauge("process_start_time_seconds", started, labels)
    exporter = {"namespace": "reloads", "job": "postgres", "instance": "postgres:9187"}
    for version, life in (("0.15", {"until": RELEASED}), ("0.16", {"since": RELEASED})):
        history.gauge("postgres_exporter_build_info", lifetime(1, **life), exporter | {"version": version})
    for version, life in (("1", {"until": -2000}), ("2", {"since": -2000})):
        told = {"job": "reloads/mailer", "namespace": "reloads", "instance": version, "service_version": version}
        history.gauge("target_info", lifetime(1, **life), told)


@pytest.fixture(scope="module")
def investigate(tmp_path_factory):
    history = History(END, seconds=3000, interval=30)
    for write in (canaries, upgrade_in_place, places, reloads):
        write(history)
    with (
        PrometheusServer(tmp_path_factory.mktemp("releases"), history=history) as server,
        Investigations(prometheus={"url": server.url}) as investigations,
    ):
        at = datetime.fromtimestamp(END, UTC)

        def investigate(namespace, service):
            labels = {"alertname": "HighLatency", "namespace": namespace, "service": service}
            return investigations(posted(labels, at=at), received=at)

        investigate.url, investigate.prometheus = server.url, investigations.sources.rules
        yield investigate


@pytest.fixture
def stack(investigate, tmp_path):
    with Stack(tmp_path, sources__prometheus__url=investigate.url) as stack:
        stack.process, at = stack.worker(), datetime.fromtimestamp(END, UTC)
        group = notification(posted({"alertname": "HighLatency", "namespace": "hosts", "service": "front"}, at=at))
        stack.report = stack.result(Admission(stack.client, Settings()).admit(group, at).thread_id)
        yield stack


def test_a_worker_that_reads_metrics_and_changes_alone_does_without_polars(stack):
    mapped = Path(f"/proc/{stack.process.child.pid}/maps").read_text()
    assert (stack.report["hypotheses"][0]["fault"], "numpy" in mapped, "polars" in mapped) == ("deploy", True, False)


def test_a_capture_keeps_the_replicas_and_their_versions(stack, tmp_path):
    lines(stack.run("capture", stack.report["thread_id"], tmp_path / "case", "--json"))
    (offline,) = lines(command("analyze", tmp_path / "case", "--json"))
    for report in (stack.report, offline):
        assert (report["hypotheses"][0]["instances"], [c["version"] for c in report["changes"] if c["linked"]]) == (
            ["orders-0:80"],
            ["3.2.0"],
        )


def told(report):
    return {(c.subject, c.kind, c.version, c.verdict) for c in report.changes if c.linked}


def test_a_bad_canary_is_known_by_its_image_and_its_callers_is_cleared(investigate):
    report = investigate("canary", "web")
    assert (verdict(report), report.hypotheses[0].instances) == (("api", "deploy", "high"), ["api-7c6b5d4f9-zzzzz"])
    assert told(report) == {("api", "deploy", "2.0", "blamed"), ("web", "deploy", "2.0", "cleared")}
    assert (
        "is 800 ms at 1 of the 5 replicas of api (version 2.0), against 50 ms at the older" in report.summary_for_human
    )


def test_the_queries_behind_a_canary_show_its_version_and_each_replica(investigate):
    report = investigate("canary", "web")
    change, replicas = (
        next(e for e in report.evidence if e.id == id_) for id_ in report.hypotheses[0].evidence_ids[:2]
    )
    images = {labels["image"] for labels in investigate.prometheus.present(report.scope, change.query)}
    assert {"registry.test:5000/api:1.0", "registry.test:5000/api:2.0"} <= images
    assert "api-7c6b5d4f9-zzzzz" in {
        labels["pod"] for labels in investigate.prometheus.present(report.scope, replicas.query)
    }


def test_an_upgrade_in_place_is_known_by_its_build_info(investigate):
    report = investigate("hosts", "front")
    assert (verdict(report), report.hypotheses[0].instances) == (("orders", "deploy", "high"), ["orders-0:80"])
    assert told(report) == {("orders", "deploy", "3.2.0", "blamed")}


def test_one_slow_pod_is_named_with_no_rollback(investigate):
    report = investigate("replica", "shop")
    assert (verdict(report), report.hypotheses[0].instances) == (("cart", "latency", "high"), [f"cart-{old(2)}"])
    assert report.recommended_actions[0].startswith(f"Take cart-{old(2)} out of rotation")


def test_slow_pods_on_several_nodes_of_one_zone_name_the_zone(investigate):
    report = investigate("zone", "shop")
    assert verdict(report)[:2] == ("zone-1", "zone")


def test_a_reload_is_a_change_and_a_restart_a_routine_or_an_exporters_upgrade_is_none(investigate):
    report = investigate("reloads", "edge")
    assert verdict(report)[:2] == ("edge", "deploy")
    listed = {(c.subject, c.kind, c.at.timestamp() - END) for c in report.changes if c.linked}
    assert listed == {("edge", "config", RELEASED - 7), ("mailer", "deploy", -1980)}
