"""The alert rules, the routes and the dashboard, checked with Prometheus's and Alertmanager's own tools."""

import json
import re
import subprocess

import httpx2
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.payloads import payload
from tests.support.prometheus import AlertmanagerServer
from tests.support.servers import ROOT, free_port, program, wait_for
from tests.support.stack import Stack

pytestmark = pytest.mark.heavy
CHART = ROOT / "deploy/helm/sre-rca"
RULES = CHART / "files/alerts.yml"
ALERTS = {rule["alert"]: rule for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]}
INHIBITOR = "SreRcaDeliveryInhibitor"

# A sample a minute, for an hour.
PRODUCER, WORKER = 'up{job="sre-rca-producer",instance="a"}', 'up{job="sre-rca-worker",instance="a"}'
HEALTHY = {
    PRODUCER: "1x60",
    WORKER: "1x60",
    "sre_rca_redis_up": "1x60",
    "sre_rca_dead_letters": "7x60",
    'sre_rca_alerts_total{outcome="queued"}': "0+2x60",
    'sre_rca_attempts_total{outcome="done"}': "0+2x60",
    'sre_rca_model_calls_total{outcome="ok"}': "0+2x60",
}
AGE = "sre_rca_backlog_oldest_age_seconds"
# Series that differ from the healthy ones, and what fires at minute 40.
SITUATIONS = {
    "all is well": ({}, []),
    "one of two workers is down": ({'up{job="sre-rca-worker",instance="b"}': "0x60"}, []),
    "the workers are gone": ({WORKER: "1x20 stale"}, ["SreRcaWorkersDown"]),
    "the producer is down": ({PRODUCER: "1x30 0x30"}, ["SreRcaProducerDown", INHIBITOR]),
    "the producer has just gone": ({PRODUCER: "1x38 0x20"}, [INHIBITOR]),
    "the producer has been back for 17 minutes": ({PRODUCER: "0x22 1x40"}, [INHIBITOR]),
    "the producer has been back for 25 minutes": ({PRODUCER: "0x14 1x50"}, []),
    "Redis is away": ({"sre_rca_redis_up": "1x30 0x30"}, ["SreRcaRedisDown"]),
    "Redis restarts": ({"sre_rca_redis_up": "1x38 0 0 1x20"}, []),
    "the last 503 was 17 minutes ago": ({'sre_rca_alerts_total{outcome="redis_down"}': "0x22 9x40"}, [INHIBITOR]),
    "the backlog stays full": (
        {'sre_rca_alerts_total{outcome="overloaded"}': "0+5x60"},
        ["SreRcaOverloaded", INHIBITOR],
    ),
    "the replica stays away": (
        {'sre_rca_alerts_total{outcome="unreplicated"}': "0+5x60"},
        ["SreRcaReplicaAway", INHIBITOR],
    ),
    "a clock is off": ({"sre_rca_clock_skews_total": "0+1x60"}, ["SreRcaClockOff"]),
    "a wrong token mutes nothing": (
        {'sre_rca_alerts_total{outcome="unauthorized"}': "0+1x60"},
        ["SreRcaRejectingAlerts"],
    ),
    "a critical alert waits": ({AGE + '{priority="critical"}': "400x60"}, ["SreRcaBacklogOld"]),
    "a normal alert waits as long": ({AGE + '{priority="normal"}': "400x60"}, []),
    "a normal alert waits far longer": ({AGE + '{priority="normal"}': "1000x60"}, ["SreRcaBacklogOld"]),
    "a new dead letter": ({"sre_rca_dead_letters": "7x30 8x30"}, ["SreRcaDeadLetters"]),
    "dead letters are replayed": ({"sre_rca_dead_letters": "7x30 2x30"}, []),
    "a source always fails": ({'sre_rca_source_errors_total{source="loki"}': "0+2x60"}, ["SreRcaSourceFailing"]),
    "a source seldom fails": ({'sre_rca_source_errors_total{source="loki"}': "0+0.2x60"}, []),
    "a sink refuses": ({'sre_rca_sink_up{sink="chat"}': "1x20 0x40"}, ["SreRcaSinkFailing"]),
    "a sink is down for 5 minutes": ({'sre_rca_sink_up{sink="chat"}': "1x35 0x5 1x20"}, []),
    "a sink falls behind": ({'sre_rca_sink_lag_seconds{sink="chat"}': "0+60x60"}, ["SreRcaSinkFailing"]),
    "the model mostly fails": ({'sre_rca_model_calls_total{outcome="failed"}': "0+5x60"}, ["SreRcaModelFailing"]),
    "the model seldom fails": ({'sre_rca_model_calls_total{outcome="failed"}': "0+0.2x60"}, []),
}


def run(name, *arguments):
    done = subprocess.run([program(name), *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def write(path, content):
    path.write_text(yaml.safe_dump(content))
    return path


def example(name):
    content = yaml.safe_load((ROOT / "deploy/alertmanager" / name).read_text())
    return content["alertmanager"]["config"] if "alertmanager" in content else content


def receivers(config_file, **labels):
    pairs = [f"{name}={value}" for name, value in labels.items()]
    return run("amtool", "config", "routes", "test", f"--config.file={config_file}", *pairs).strip().split(",")


@pytest.fixture(scope="module")
def queries():
    panels = json.loads((CHART / "files/dashboard.json").read_text())["panels"]
    shown = [target["expr"].replace("$__rate_interval", "5m") for panel in panels for target in panel["targets"]]
    values = "--set=image.repository=x,autoscaling.enabled=true,autoscaling.prometheusUrl=http://prometheus"
    scaler = yaml.safe_load(run("helm", "template", CHART, values, "--show-only=templates/autoscaling.yaml"))
    return [*shown, scaler["spec"]["triggers"][0]["metadata"]["query"], *(rule["expr"] for rule in ALERTS.values())]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        sink = {"sinks__chat__slack__webhook_url": f"http://127.0.0.1:{free_port()}/"}
        worker = stack.puppet_worker(worker__max_attempts=1, **sink)
        stack.ports = [stack.producer(producer__token="token").port, worker.port]
        stack.http.headers["Authorization"] = "Bearer token"
        yield stack


def test_rules_fire_in_trouble_and_only_then(tmp_path):
    def case(name, series, firing):
        check = {
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": "40m",
            "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing],
        }
        given = [{"series": selector, "values": values} for selector, values in (HEALTHY | series).items()]
        return {"name": name, "interval": "1m", "input_series": given, "promql_expr_test": [check]}

    tests = [case(name, *situation) for name, situation in SITUATIONS.items()]
    run("promtool", "test", "rules", write(tmp_path / "tests.yml", {"rule_files": [str(RULES)], "tests": tests}))
    assert {alert for _, firing in SITUATIONS.values() for alert in firing} == set(ALERTS)


def test_compose_prometheus_is_valid_and_has_the_jobs_that_the_queries_name(tmp_path, queries):
    config = yaml.safe_load((ROOT / "deploy/compose/prometheus.yml").read_text())
    (tmp_path / config["rule_files"][0]).write_text(RULES.read_text())
    assert f"{len(ALERTS)} rules found" in run("promtool", "check", "config", write(tmp_path / "config.yml", config))
    assert {job["job_name"] for job in config["scrape_configs"]} == set(re.findall(r'job="(.*?)"', " ".join(queries)))


def test_every_query_parses(tmp_path, queries):
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries)]
    file = write(tmp_path / "rules.yml", {"groups": [{"name": "all", "rules": rules}]})
    assert f"{len(queries)} rules found" in run("promtool", "check", "rules", file)


def test_every_metric_label_and_value_in_a_query_is_in_a_real_scrape(stack, queries):
    stack.result(stack.post(payload(group="works"))["thread_id"])
    (stack.folder / "down").touch()
    stack.dead_letter(stack.post(payload(group="fails"))["thread_id"])
    (stack.folder / "down").unlink()
    pages = [stack.http.get(f"http://127.0.0.1:{port}/metrics").text for port in stack.ports]
    samples = [s for page in pages for family in text_string_to_metric_families(page) for s in family.samples]

    for query in queries:
        selectors = re.findall(r"\b((?:sre_rca|process)_\w+|up)\b(?:{(.*?)})?", query)
        assert selectors, query
        grouped = set(re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query))))
        for name, matchers in selectors:
            if name == "up":  # Prometheus's own
                continue
            found = [sample for sample in samples if sample.name == name]
            assert found, f"{name} is not exported"
            pairs = {pair for sample in found for pair in sample.labels.items()}
            grouped -= {label for label, _ in pairs}
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                if label not in ("job", "namespace"):  # Prometheus adds those
                    assert {(label, value) for value in values.split("|")} <= pairs, query
        assert not grouped, query


@pytest.mark.parametrize("name", ["alertmanager.yml", "kube-prometheus-stack.yaml"])
def test_routes_copy_alerts_to_sre_rca_but_never_its_own(tmp_path, name):
    file = write(tmp_path / "config.yml", example(name))
    run("amtool", "check-config", file)
    assert receivers(file, alertname="HighLatency", namespace="shop") == ["sre-rca", "on-call"]
    assert receivers(file, alertname="NodeDown") == ["sre-rca", "on-call"]
    assert "sre-rca" not in receivers(file, alertname="Watchdog")
    for alert, rule in ALERTS.items():
        assert receivers(file, alertname=alert, **rule["labels"]) == ["null" if alert == INHIBITOR else "daytime"]
    assert receivers(file, alertname="KubePodCrashLooping", namespace="sre-rca") == ["on-call"]
    assert receivers(file, alertname="TargetDown", job="sre-rca-worker") == ["on-call"]
    for alert in ("AlertmanagerFailedToSendAlerts", "AlertmanagerClusterFailedToSendAlerts"):
        assert receivers(file, alertname=alert, integration="webhook") == ["on-call"]


def test_alertmanager_config_object_covers_its_own_namespace(tmp_path):
    """The route is put together here as the operator documents it: first, with `continue` and a namespace matcher."""
    manifest = example("alertmanager-config.yaml")
    matchers = [f'{m["name"]}{m["matchType"]}"{m["value"]}"' for m in manifest["spec"]["route"]["matchers"]]
    matchers.append(f'namespace="{manifest["metadata"]["namespace"]}"')
    routes = [{"receiver": "sre-rca", "continue": True, "matchers": matchers}, {"receiver": "on-call"}]
    config = {
        "route": {"receiver": "on-call", "routes": routes},
        "receivers": [{"name": r["receiver"]} for r in routes],
    }
    file = write(tmp_path / "config.yml", config)
    assert receivers(file, alertname="HighLatency", namespace="shop") == ["sre-rca", "on-call"]
    assert receivers(file, alertname="HighLatency", namespace="other") == ["on-call"]
    assert receivers(file, alertname="SreRcaRedisDown", namespace="shop") == ["on-call"]


@pytest.mark.parametrize("name", ["alertmanager.yml", "kube-prometheus-stack.yaml"])
def test_real_alertmanager_delivers_and_mutes_only_failures_that_are_ours(stack, tmp_path, name):
    config = example(name)
    config["route"]["group_wait"] = "0s"
    (hook,) = config["receivers"][-1]["webhook_configs"]
    (tmp_path / "token").write_text("token\n")
    hook["url"], hook["http_config"]["authorization"]["credentials_file"] = stack.webhook, str(tmp_path / "token")
    server = AlertmanagerServer(tmp_path, stack.webhook)
    write(tmp_path / "alertmanager.yml", config)

    def fire(*alerts):
        httpx2.post(f"{server.url}/api/v2/alerts", json=[{"labels": labels} for labels in alerts]).raise_for_status()

    def muted():
        alerts = httpx2.get(f"{server.url}/api/v2/alerts").json()
        return {(a["labels"]["alertname"], a["labels"]["integration"]) for a in alerts if a["status"]["inhibitedBy"]}

    stock = ("AlertmanagerFailedToSendAlerts", "AlertmanagerClusterFailedToSendAlerts")
    with server:
        fire(*({"alertname": alert, "integration": kind} for alert in stock for kind in ("webhook", "pagerduty")))
        assert muted() == set()
        fire({"alertname": INHIBITOR}, {"alertname": "HighLatency", "service": name})
        assert wait_for(muted) == {(alert, "webhook") for alert in stock}
        wait_for(lambda: name in json.dumps(stack.results()), what="the report")
