"""Names, clusters, paces and faults on a real Prometheus and VictoriaMetrics. Each scene has a day of its own."""

import random
from collections import Counter
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.prometheus import STORES, History, cited, evaluate, last_values, read, scope_at
from tests.support.scripted import Scripted, forward, reply
from tests.support.simulation_telemetry import rank
from tests.support.tables import as_frame
from worker.checks.run import observe
from worker.domain.errors import InputError, SourceError
from worker.domain.resolve import subject_of
from worker.settings.sources import PrometheusSettings
from worker.sources.http import Backend
from worker.sources.prometheus import Prometheus
from worker.sources.prometheus.api import Api, Grid

CPU = "process_cpu_seconds_total"
AWKWARD = ['a"} or up{b="', "a\\", "a\nb", "a.*|(", "{$window}", "支付 服务"]
FAULTS = ("errors", "latency", "cpu", "down", None)
PACES = {"young": (70, 1, -30), "usual": (2700, 15, -180), "slow": (2700, 60, -300)}  # history, interval, onset
SCENES = [
    "clusters",
    "names",
    "awkward",
    "paces",
    "rules",
    "few",
    "many",
    "scraped",
    "troubles",
    *((f, p) for f in FAULTS for p in PACES),
]
END = {scene: 1_660_000_000 + 86_400 * day for day, scene in enumerate(SCENES)}


def clusters(history):
    for cluster, cores in (("eu", 1), ("us", 2)):
        history.counter(CPU, cores, {"job": "cart", "cluster": cluster, "region": f"{cluster}-1"})


def names(history):
    for namespace, service, cores in (
        ("shop", "cart", 1),
        ("staging", "cart", 2),
        ("data", "db", 3),
        ("staging", "web", 4),
    ):
        labels = {"namespace": namespace, "service": service, "pod": f"{service}-server-7d9f8c6b5-x2k4p"}
        history.gauge("up", 1, labels)
        history.counter(CPU, cores, labels)
        history.counter("container_cpu_usage_seconds_total", cores, labels | {"service": "kubelet", "image": "i"})
        history.counter("http_client_request_duration_seconds_count", cores, labels | {"server_address": "cart:80"})
    collector = {"namespace": "tracing", "service": "otel-collector", "pod": "otel-collector-0"}
    history.counter("http_server_request_duration_seconds_count", 5, collector | {"job": "demo/db"})
    for job, rate in (("blue/mail", 6), ("green/mail", 7)):
        history.counter("http_server_request_duration_seconds_count", rate, collector | {"exported_job": job})
    history.gauge("queue_wait_seconds", 8, {"job": "queues", "team": "billing"})


def awkward(history):
    for n, text in enumerate(AWKWARD, 1):
        history.counter(CPU, n, {"service": text, "cluster": text, "namespace": text})


def paces(history):
    history.counter(CPU, 1, {"job": "fast"}, interval=5)
    history.counter(CPU, 2, {"job": "slow"}, interval=120)
    history.counter(CPU, lambda t: 3 if t < -280 else None, {"job": "dead"}, interval=5)
    history.counter("http_requests_total", lambda t: 4 if t > -200 else None, {"job": "new", "code": 200}, interval=5)


def rules(history):
    for job, size in (("web", 1), ("other", 3)):
        history.gauge("jobs_waiting", lambda t, size=size: size * (100 if t > -200 else 5), {"job": job})
        history.gauge("up", 1, {"job": job})
        history.counter("api_calls_total", 8, {"job": job, "code": 200})
        history.counter("api_calls_total", 2 * size, {"job": job, "code": 500})
        history.counter("api_latency_seconds_bucket", 10, {"job": job, "le": "1"})
        history.counter("api_latency_seconds_bucket", 10, {"job": job, "le": "+Inf"})


def scraped(history):
    pod = {"namespace": "shop", "pod": "cart-7d9f8c6b5-x2k4p"}
    history.gauge("up", 1, pod | {"service": "cart-metrics", "job": "cart-metrics"})
    history.counter(CPU, 1, pod | {"service": "cart-metrics", "job": "cart-metrics"})
    history.counter("container_cpu_usage_seconds_total", 1, pod | {"service": "kubelet", "image": "i"})


def troubles(history):
    def since(before, after):
        return lambda t: after if t > -400 else before

    shop = {"namespace": "shop"}
    history.gauge("kube_pod_status_unschedulable", since(None, 1), shop | {"pod": "big-0"})
    history.gauge("up", since(1, 0), shop | {"job": "cart", "instance": "a:80"})
    history.gauge("kube_deployment_spec_replicas", since(2, 0), shop | {"deployment": "mail"})
    history.gauge("kube_node_status_condition", since(1, 0), {"node": "n1", "condition": "Ready", "status": "true"})
    for n in range(120):
        pod = shop | {"pod": f"a-workload-with-a-long-name{n}-7d9f8c6b5-x2k4p"}
        waiting = pod | {"container": "app", "reason": "ImagePullBackOff"}
        history.gauge("kube_pod_container_status_waiting_reason", since(None, 1), waiting)
        history.gauge("kube_pod_info", since(None, 1), pod | {"node": "n2"})


def services(history, count):
    for n in range(count):
        history.counter(CPU, 1, {"job": f"s{n}"})
        history.counter("http_requests_total", 1, {"job": f"s{n}", "code": 200})


def chain(history, fault, onset):
    """web calls cart, which calls pay. Pay has the fault, and its callers suffer."""
    noise = random.Random(0)

    def level(usual, faulty, *faults, jitter=0.05):
        def value(t):
            now = faulty if t > onset and fault in faults else usual
            return now and now * noise.uniform(1 - jitter, 1 + jitter)

        return value

    def requests(metric, labels, latency, failing, alive):
        failed = level(None, 20, *failing)
        good = level(50, 30, *failing)
        history.counter(f"{metric}_count", alive(good), labels | {"http_response_status_code": 200})
        history.counter(f"{metric}_count", alive(failed), labels | {"http_response_status_code": 500})
        history.counter(f"{metric}_sum", alive(level(50 * latency, 50 * (latency + 0.5), "latency", "cpu")), labels)

    for service, callee, latency in (("web", "cart", 0.06), ("cart", "pay", 0.04), ("pay", None, 0.02)):
        dies = service == "pay" and fault == "down"

        def alive(value, dies=dies):
            return lambda t: None if dies and t > onset else value(t)

        labels = {"job": service}
        history.gauge("up", lambda t, dies=dies: int(not (dies and t > onset)), labels)
        history.counter(CPU, alive(level(0.1, 1.5 if service == "pay" else 0.1, "cpu")), labels)
        requests("http_server_request_duration_seconds", labels, latency, ("errors", "down"), alive)
        if callee:
            calls = labels | {"server_address": callee}
            requests("http_client_request_duration_seconds", calls, latency - 0.02, ("errors", "down"), alive)


@pytest.fixture(scope="module", params=STORES)
def url(request, tmp_path_factory):
    history = History(0)
    for scene in (clusters, names, awkward, paces, rules, scraped, troubles):
        history.end = END[scene.__name__]
        scene(history)
    for scene, count in (("few", 50), ("many", 500)):
        history.end, history.seconds = END[scene], 120
        services(history, count)
    for fault in FAULTS:
        for pace, (history.seconds, history.interval, onset) in PACES.items():
            history.end = END[fault, pace]
            chain(history, fault, onset)
    with request.param(tmp_path_factory.mktemp("prometheus"), history=history) as server:
        yield server.url


def by_service(reading, metric="process_cpu"):
    return {service: round(value, 6) for (service, _), value in last_values(reading, metric).items()}


@pytest.mark.parametrize("pace", PACES)
@pytest.mark.parametrize("fault", FAULTS[:-1])
def test_the_faulty_service_is_named_at_any_pace(fault, pace, url):
    scope = scope_at(END[fault, pace], subject="web")
    reading = read(url, scope)
    observation = observe("metrics", reading.table, scope)
    best = rank([observation], scope)[0]
    assert (best.subject, best.fault) == ("pay", "unavailable" if fault == "down" else fault)
    assert best.confidence != "low"
    for evidence in observation.findings:
        assert len(evaluate(url, reading.cite(evidence).query, int(evidence.points[0][0]) + PACES[pace][1])) == 1


@pytest.mark.parametrize("pace", PACES)
def test_quiet_services_are_not_blamed_and_have_an_error_share_of_zero(pace, url):
    scope = scope_at(END[None, pace], subject="web")
    reading = read(url, scope)
    assert by_service(reading, "otel_http_server_errors") == {"web": 0, "cart": 0, "pay": 0}
    assert all(found.confidence == "low" for found in rank([observe("metrics", reading.table, scope)], scope))


def test_a_slow_job_is_not_lost_and_a_new_one_does_not_seem_to_rise(url):
    reading = read(url, scope_at(END["paces"]))
    assert by_service(reading)["slow"] == 2
    new = as_frame(reading.table).filter(metric="http_requests_traffic")["value"].to_list()
    assert len(new) > 10
    assert new == pytest.approx([4] * len(new))


@pytest.mark.parametrize(
    ("scope", "settings", "cores"),
    [
        ({"labels": {"cluster": "eu"}}, {}, {"cart": 1}),
        ({"cluster": "us"}, {}, {"cart": 2}),
        ({"cluster": "asia"}, {}, {}),
        ({"cluster": "America"}, {"selector": {"region": "us-1"}}, {"cart": 2}),
        ({"labels": {"cluster": "eu"}}, {"selector": {"cluster": "us"}}, {"cart": 2}),
        ({"labels": {"region": "us-1"}}, {"cluster_labels": ["region"]}, {"cart": 2}),
    ],
)
def test_a_cluster_sees_only_its_own_series(scope, settings, cores, url):
    reading = read(
        url, scope_at(END["clusters"], subject="cart", expression=f"sum(rate({CPU}[1m])) > 0", **scope), **settings
    )
    assert by_service(reading) == by_service(reading, "alert_expression") == cores


def test_clusters_stay_apart_when_the_alert_names_none(url):
    reading = read(url, scope_at(END["clusters"]))
    assert by_service(reading) == {"eu/cart": 1, "us/cart": 2}
    assert "several" in reading.gaps[0].detail


def test_namesakes_stay_apart(url):
    reading = read(url, scope_at(END["names"], subject="web", namespace="shop", linked=("db", "staging/web")))
    cores = {"cart": 1, "staging/cart": 2, "db": 3, "staging/web": 4}
    assert by_service(reading) == by_service(reading, "container_cpu") == cores
    assert reading.edges == [("db", "cart"), ("staging/web", "staging/cart")]
    for metric in ("process_cpu", "container_cpu"):
        assert evaluate(url, cited(reading, metric, "staging/cart").query, END["names"]) == [pytest.approx(2)]


def test_series_from_a_collector_belong_to_their_senders(url):
    reading = read(url, scope_at(END["names"], namespace="shop", linked=("db", "blue/mail", "green/mail")))
    assert by_service(reading, "otel_http_server_traffic") == {"db": 5, "blue/mail": 6, "green/mail": 7}


def test_settings_add_signals_and_change_names(url):
    wait = {"name": "wait", "kind": "latency", "unit": "s", "query": "queue_wait_seconds # of all queues"}
    doubled = {"name": "process_cpu", "kind": "cpu", "query": f"2 * rate({CPU}[$window])"}
    broken = {"name": "broken", "kind": "cpu", "query": "no_such_function(up)"}
    reading = read(
        url,
        scope_at(END["names"], namespace="shop", linked=("postgres",)),
        signals=[wait, doubled, broken],
        service_labels=["team", "service"],
        rename={"db": "postgres"},
    )
    assert by_service(reading, "wait") == {"billing": 8}
    assert by_service(reading)["postgres"] == 6
    assert [gap.detail.split(":")[0] for gap in reading.gaps] == ["could not read own signal broken"]


def test_a_signal_that_finds_nothing_is_a_gap_and_one_that_is_not_promql_an_error(url):
    signal = {"name": "typo", "kind": "cpu", "query": "no_such_metric"}
    assert "typo" in read(url, scope_at(END["names"]), signals=[signal]).gaps[0].detail
    with pytest.raises(InputError, match="'typo' is not PromQL"):
        read(url, scope_at(END["names"]), signals=[signal | {"query": "sum(up"}])


@pytest.mark.parametrize("text", AWKWARD)
def test_label_values_stay_text(text, url):
    scope = scope_at(END["awkward"], subject=text, namespace=text, labels={"cluster": text, text: text})
    cores = AWKWARD.index(text) + 1
    for reading in (read(url, scope), read(url, scope_at(END["awkward"]), selector={"service": text})):
        assert by_service(reading) == {text: cores}
        citation = cited(reading, "process_cpu", text)
        assert evaluate(url, citation.query, END["awkward"]) == [pytest.approx(cores)]
        assert parse_qs(urlsplit(citation.link).query)["g0.expr"] == [citation.query]


def test_a_link_opens_the_graph_at_the_time_of_the_alert(url):
    link = cited(read(url, scope_at(END["clusters"], cluster="eu")), "process_cpu", "cart").link
    assert link.startswith(f"{url}/graph?")
    assert parse_qs(urlsplit(link).query)["g0.end_input"] == ["2022-08-08 23:06:40"]


SHARE = 'sum by (job) (rate(api_calls_total{code=~"5.."}[1m])) / sum by (job) (rate(api_calls_total[1m]))'
MEDIAN = "histogram_quantile(0.5, rate(api_latency_seconds_bucket[1m]))"


@pytest.mark.parametrize(
    ("expression", "kind", "unit", "value"),
    [
        (f"{SHARE} > 0.9", "errors", "share", 0.2),
        (f"100 * {SHARE} > 90 and on (job) up == 1", "errors", "%", 20),
        (f"{SHARE.replace('=~', '!~')} > 0.9", "alert", None, 0.8),
        (f"{MEDIAN} > 2", "latency", "s", 0.5),
        (f"{MEDIAN} * 1000 > 2000", "alert", None, 500),
        ("up == 0", "success", "share", 1),
        ("jobs_waiting > 1000", "alert", None, 100),
        ("jobs_waiting < 1", "alert_low", None, 100),
    ],
)
def test_the_alerts_own_series_is_read_without_its_threshold(expression, kind, unit, value, url):
    reading = read(url, scope_at(END["rules"], subject="web", labels={"job": "web"}, expression=expression))
    last = as_frame(reading.table).filter(metric="alert_expression").select("service", "kind", "unit", "value").row(-1)
    assert last == ("web", kind, unit, pytest.approx(value))
    assert expression.startswith(cited(reading, "alert_expression", "web").query)


@pytest.mark.parametrize(
    "expression",
    ['sum(rate({job="web"} |= "error" [5m])) > 1', 'bytes_rate({job="web"}[5m]) > 1', "vector(1)", "(" * 999],
)
def test_an_expression_that_prometheus_cannot_run_costs_nothing(expression, url):
    reading = read(url, scope_at(END["rules"], subject="web", expression=expression))
    assert (set(as_frame(reading.table)["metric"]), reading.gaps) == ({"up"}, [])


def test_requests_do_not_grow_with_the_services(url):
    few, many = [], []
    assert len(by_service(read(url, scope_at(END["few"]), few))) == 50
    assert 0 < len(by_service(read(url, scope_at(END["many"], subject="s7"), many))) < 50
    assert len(few) <= len(many) <= 10


def test_an_expression_that_the_server_fails_to_run_is_a_gap(url):
    """Prometheus's API: 400 is for a query that is wrong, and 422 for one that "can't be executed"."""
    scope = scope_at(END["rules"], subject="web", expression="jobs_waiting / on () api_calls_total > 1")
    (gap,) = read(url, scope).gaps
    assert gap.detail.startswith("could not read the alert's expression: HTTP 422")
    assert "duplicate" in gap.detail
    with closing(Prometheus(PrometheusSettings(url=url))) as source, pytest.raises(SourceError, match="HTTP 422"):
        source.series(scope, [])


def test_the_name_of_a_service_that_is_only_there_to_be_scraped_renames_nothing(url):
    """The Prometheus operator gives a ServiceMonitor's series the scraped Service's name as `service`."""
    labels = {"namespace": "shop", "service": "cart-metrics", "pod": "cart-7d9f8c6b5-x2k4p"}
    reading = read(url, scope_at(END["scraped"], subject=subject_of(labels).name, namespace="shop"))
    assert subject_of(labels).name == "cart"
    assert by_service(reading) == by_service(reading, "container_cpu") == {"cart": 1}


@pytest.mark.parametrize("seconds_early", [0, 7, 29])
def test_no_trouble_is_lost_to_a_stores_alignment_or_its_longest_query(seconds_early, url):
    """VictoriaMetrics moves 50 points or more onto multiples of the step, and takes queries of up to 16,384 bytes."""

    def cached(handler):
        handler.seen = handler.seen._replace(body=handler.seen.body.replace(b"&nocache=1", b""))
        forward(url)(handler)

    with Scripted(cached) as proxy, closing(Prometheus(PrometheusSettings(url=proxy.url))) as source:
        survey = source.survey(scope_at(END["troubles"] // 30 * 30 - seconds_early, namespace="shop"), [])
    assert survey.gaps == []
    kinds = Counter(state.kind for state in survey.states)
    assert kinds == {"unschedulable": 1, "target_down": 1, "scaled_to_zero": 1, "node_down": 1, "bad_image": 120}
    assert not any(state.intermittent for state in survey.states)
    assert {state.node for state in survey.states if state.kind == "bad_image"} == {"n2"}
    assert all(state.since for state in survey.states)


def test_samples_that_a_proxy_has_joined_out_of_order_are_sorted():
    values = [[90, "3"], [120, "4"], [30, "1"], [60, "NaN"], [90, "3"], [999, "5"]]
    answer = reply({"status": "success", "data": {"result": [{"metric": {}, "values": values}]}})
    with Scripted(answer) as proxy, closing(Backend("prometheus", PrometheusSettings(url=proxy.url))) as backend:
        (series,) = Api(backend.session([]), 5).query_range("up", Grid(30, 120, 30))
    assert (series.times.tolist(), series.values.tolist()) == ([30, 90, 120], [1, 3, 4])
