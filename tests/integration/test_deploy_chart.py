"""The Helm chart, the compose file and the image's recipe, checked with the tools that read them."""

import functools
import json
import os
import re
import shlex
import signal
import subprocess
import tomllib

import httpx2
import pytest
import yaml

from tests.support.kubernetes import READ_ONLY_ROLE, cluster  # noqa: F401
from tests.support.payloads import payload
from tests.support.servers import ROOT, RedisServer, program
from tests.support.stack import BIN, Stack
from worker.settings import WorkerSettings, load_settings
from worker.settings import kubernetes as kubernetes_settings

pytestmark = pytest.mark.heavy
CHART = ROOT / "deploy/helm/sre-rca"
COMPOSE = ROOT / "deploy/compose"
SECRET = {"SRE_RCA_REDIS_URL": "redis://127.0.0.1:1/0", "SRE_RCA_PRODUCER__TOKEN": "from-the-secret"}
COMPOSE_SECRETS = {"REDIS_PASSWORD": "pass-0123", "WEBHOOK_TOKEN": "token-4567", "CONSOLE_TOKEN": "operator-token-89"}
EVERYTHING = """
settings:
  redis_sentinel: {addresses: ["a:26379"]}
  queue: {max_backlog: 2000000}
  worker: {stop_seconds: 45.5}
  llm: {base_url: "http://127.0.0.1:1/v1", model: "{{ not a template }}"}
rbac: {namespaces: [default]}
serviceAccount: {annotations: {a: b}}
worker:
  env: [{name: TZ, value: UTC}]
  volumes: [{name: runbooks, configMap: {name: runbooks}}]
  volumeMounts: [{name: runbooks, mountPath: /srv/runbooks}]
  podLabels: {team: sre}
  podAnnotations: {a: b}
  nodeSelector: {pool: system}
  tolerations: [{operator: Exists}]
console: {enabled: true, tokensSecret: operators}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
autoscaling: {enabled: true, prometheusUrl: "http://prometheus:9090"}
"""


def run(*command, given="", **env):
    env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent"} | env
    return subprocess.run(command, input=given, env=env, capture_output=True, text=True, timeout=60)


def helm(*arguments, values=""):
    return run(program("helm"), *arguments, CHART, "--set=image.repository=sre-rca", "--values=-", given=values)


@functools.cache
def render(values="", release="sre-rca", namespace="sre-rca"):
    done = helm("template", release, f"--namespace={namespace}", values=values)
    assert done.returncode == 0, done.stderr
    return [manifest for manifest in yaml.safe_load_all(done.stdout) if manifest]


def one(manifests, kind, suffix=""):
    (found,) = [m for m in manifests if m["kind"] == kind and m["metadata"]["name"].endswith(suffix)]
    return found


def pod(manifests, process):
    return one(manifests, "Deployment", process)["spec"]["template"]["spec"]


def pod_environment(manifests, process, folder, secret):
    """What the kubelet would give the container, with its settings file in `folder`."""
    (container,) = pod(manifests, process)["containers"]
    env = dict(secret) if "envFrom" in container else {}
    for entry in container["env"]:
        if "value" in entry:
            env[entry["name"]] = entry["value"]
        elif (source := entry["valueFrom"]["secretKeyRef"])["key"] in secret or not source.get("optional"):
            env[entry["name"]] = secret[source["key"]]
    ((name, text),) = one(manifests, "ConfigMap", process)["data"].items()
    assert env["SRE_RCA_CONFIG"] == f"{container['volumeMounts'][0]['mountPath']}/{name}"
    (folder / f"{process}.yaml").write_text(text)
    return env | {"SRE_RCA_CONFIG": str(folder / f"{process}.yaml")}


def settings_in(env):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        return load_settings()


@pytest.mark.parametrize("values", ["", EVERYTHING], ids=["defaults", "everything"])
def test_chart_lints(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("values", "release"), [("", "sre-rca"), (EVERYTHING, "x" * 53)], ids=["defaults", "everything"]
)
def test_api_server_accepts_the_chart_under_the_restricted_pod_standard(cluster, values, release):  # noqa: F811
    namespace = cluster.namespace()
    cluster.kubectl(f"label namespace {namespace} pod-security.kubernetes.io/warn=restricted")
    built_in = [m for m in render(values, release, namespace) if not re.search("coreos|keda", m["apiVersion"])]
    command = cluster.kubectl_command("apply", "--dry-run=server", "--validate=strict", "--filename=-")
    done = run(*command, given=yaml.safe_dump_all(built_in))
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("(server dry run)") == len(built_in)


def test_chart_grants_exactly_the_read_only_role():
    shipped = one(yaml.safe_load_all(READ_ONLY_ROLE.read_text()), "ClusterRole")
    assert one(render(), "ClusterRole")["rules"] == shipped["rules"]


def test_only_workers_get_the_role_and_only_where_it_is_asked_for():
    (subject,) = one(render(), "ClusterRoleBinding")["subjects"]
    assert pod(render(), "worker")["serviceAccountName"] == subject["name"]
    assert [pod(render(), name)["automountServiceAccountToken"] for name in ("producer", "worker")] == [False, True]

    bindings = [m for m in render(EVERYTHING) if m["kind"].endswith("Binding")]
    assert [(m["kind"], m["metadata"]["namespace"]) for m in bindings] == [("RoleBinding", "default")]

    without = render("settings: {sources: {kubernetes: null}}")
    assert not [m for m in without if "Role" in m["kind"]]
    assert not pod(without, "worker")["automountServiceAccountToken"]


@pytest.mark.parametrize("process", ["producer", "worker"])
def test_pods_have_a_read_only_root_and_no_service_links(process):
    spec = pod(render(), process)
    assert spec["containers"][0]["securityContext"]["readOnlyRootFilesystem"] is True
    assert spec["enableServiceLinks"] is False


def test_workers_get_longer_to_stop_than_their_attempts():
    assert pod(render(), "worker")["terminationGracePeriodSeconds"] == WorkerSettings().stop_seconds + 10
    assert pod(render(EVERYTHING), "worker")["terminationGracePeriodSeconds"] == 56


def test_rendered_settings_load_in_each_pod(tmp_path, monkeypatch):
    secret = SECRET | {"SRE_RCA_LLM__API_KEY": "key", "SRE_RCA_REDIS_SENTINEL__PASSWORD": "sentinel"}
    secret["SRE_RCA_PRODUCER__SECRETS__FLUX"] = "signs"
    producer = settings_in(pod_environment(render(EVERYTHING), "producer", tmp_path, secret))
    assert (producer.queue.max_backlog, producer.llm) == (2_000_000, None)
    assert producer.redis_sentinel.password.get_secret_value() == "sentinel"
    assert (producer.producer.secrets.flux.get_secret_value(), producer.producer.secrets.github) == ("signs", None)

    monkeypatch.setattr(kubernetes_settings, "SERVICE_ACCOUNT", tmp_path)
    for name in ("token", "ca.crt"):
        (tmp_path / name).touch()
    env = pod_environment(render(EVERYTHING), "worker", tmp_path, secret) | {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
    worker = settings_in(env)
    assert (worker.llm.model, worker.llm.api_key.get_secret_value()) == ("{{ not a template }}", "key")
    assert worker.sources.kubernetes.token_file == tmp_path / "token"


def test_console_is_off_by_default_and_gets_no_secret_but_its_own(tmp_path):
    assert not [m for m in render() if "console" in m["metadata"]["name"]]
    spec = pod(render(EVERYTHING), "console")
    assert spec["containers"][0]["envFrom"] == [{"secretRef": {"name": "operators"}}]
    assert not spec["automountServiceAccountToken"]
    secret = {"SRE_RCA_REDIS_URL": SECRET["SRE_RCA_REDIS_URL"], "SRE_RCA_CONSOLE__TOKENS__DAY": "operator-token-89"}
    settings = settings_in(pod_environment(render(EVERYTHING), "console", tmp_path, secret))
    assert (list(settings.console.tokens), settings.llm) == (["day"], None)
    assert settings.console.port == spec["containers"][0]["ports"][0]["containerPort"]


def test_producer_is_given_every_section_that_it_reads():
    files = [
        *(ROOT / "producers").glob("*.py"),
        ROOT / "worker/store/admission.py",
        ROOT / "worker/store/connection.py",
    ]
    read = {name for file in files for name in re.findall(r"settings\.(\w+)", file.read_text())} - {"redis_url"}
    manifests = render(json.dumps({"settings": {name: {"key": 1} for name in read}}))
    assert set(yaml.safe_load(one(manifests, "ConfigMap", "producer")["data"]["settings.yaml"])) == read


def test_changed_settings_restart_only_the_pods_that_read_them():
    changed = render("settings: {worker: {concurrency: 8}}")
    assert one(changed, "Deployment", "producer") == one(render(), "Deployment", "producer")
    assert one(changed, "Deployment", "worker") != one(render(), "Deployment", "worker")


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("settings: {sources: {loki: {token: hunter2}}}", "move `token` to the Secret"),
        ("settings: {console: {tokens: {day: hunter2}}}", "move `tokens` to the Secret"),
        ("settings: {sinks: {teams: {apprise: {url: hunter2}}}}", "move `apprise.url` to the Secret"),
        ("settings: {producer: {secrets: {github: hunter2}}}", "move `secrets` to the Secret"),
        ("console: {enabled: true}", "console.tokensSecret"),
        ("worker: {replica: 3}", "replica"),
        ("autoscaling: {enabled: true}", "autoscaling.prometheusUrl"),
        ("rbac: {namespaces: ['']}", "namespaces"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    done = helm("template", "sre-rca", values=values)
    assert done.returncode != 0
    assert named in done.stderr
    assert "hunter2" not in done.stderr


def test_optional_objects_fit_the_rest():
    manifests = render(EVERYTHING)
    workers = one(manifests, "Deployment", "worker")
    assert one(manifests, "ScaledObject")["spec"]["scaleTargetRef"]["name"] == workers["metadata"]["name"]
    assert "replicas" not in workers["spec"]
    monitor = one(manifests, "ServiceMonitor")["spec"]
    for service in (one(manifests, "Service", name) for name in ("producer", "worker")):
        assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert one(manifests, "PrometheusRule")["spec"] == yaml.safe_load((CHART / "files/alerts.yml").read_text())
    dashboard = one(manifests, "ConfigMap", "dashboard")["data"]["sre-rca.json"]
    assert json.loads(dashboard) == json.loads((CHART / "files/dashboard.json").read_text())


def test_pods_work_and_stay_ready_through_a_redis_outage(tmp_path):
    manifests = render("settings: {sources: {kubernetes: null}}")

    def start(process, launch):
        env = pod_environment(manifests, process, tmp_path, SECRET | {"SRE_RCA_REDIS_URL": stack.redis.url})
        chosen = {name.removeprefix("SRE_RCA_").lower(): value for name, value in env.items()}
        return launch(**{name: value for name, value in chosen.items() if not name.endswith(("host", "port"))})

    def probe(name):
        return httpx2.get(f"http://127.0.0.1:{producer.port}{container[name]['httpGet']['path']}").status_code

    (container,) = pod(manifests, "producer")["containers"]
    name, *arguments = pod(manifests, "worker")["containers"][0]["command"]
    with Stack(tmp_path) as stack:
        producer = start("producer", stack.producer)
        worker = start("worker", functools.partial(stack.worker, [BIN / name, *arguments]))
        stack.http.headers["Authorization"] = "Bearer from-the-secret"
        assert probe("startupProbe") == 200
        assert stack.result(stack.post(payload())["thread_id"])["status"] == "inconclusive"

        stack.redis.stop()
        assert (probe("readinessProbe"), probe("livenessProbe"), probe("startupProbe")) == (200, 200, 503)
        assert stack.http.post(stack.webhook, json=payload()).status_code == 503
        assert worker.ready()  # as its TCP probe

        stack.redis.start()
        stack.result(stack.post(payload(group="after"))["thread_id"])
        assert worker.stop(signal.SIGTERM) == 0


def compose(**secrets):
    files = [f"--file={COMPOSE / 'compose.yaml'}", f"--env-file={os.devnull}"]
    return run(program("docker-compose"), *files, "config", "--format=json", **secrets)


@pytest.fixture(scope="module")
def services():
    done = compose(**COMPOSE_SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", COMPOSE_SECRETS)
def test_compose_has_no_default_secret(name):
    done = compose(**COMPOSE_SECRETS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr


def test_compose_publishes_on_loopback_only_and_mounts_files_that_exist(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert {(ROOT / mount["source"]).is_file() and mount["read_only"] for mount in mounts} == {True}


@pytest.mark.parametrize("process", ["producer", "worker", "console"])
def test_compose_settings_load(services, process):
    settings = settings_in(services[process]["environment"] | {"SRE_RCA_CONFIG": str(COMPOSE / "settings.yaml")})
    assert settings.redis_url.get_secret_value() == "redis://:pass-0123@redis:6379/0"
    assert settings.sources.prometheus.url.host in services
    assert list(settings.console.tokens) == ["admin"] * (process == "console")


def test_compose_redis_keeps_everything_behind_its_password(services, tmp_path):
    with RedisServer(tmp_path, *services["redis"]["command"][1:]) as server:
        ask = [program("redis-cli", "valkey-cli"), "-p", str(server.port), "config", "get"]
        assert "NOAUTH" in run(*ask, "appendonly").stdout
        for name, value in {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}.items():
            assert run(*ask, name, **services["redis"]["environment"]).stdout.split() == [name, value]


def test_image_is_built_from_the_whole_package_and_runs_as_a_numbered_user():
    recipe = (ROOT / "deploy/Dockerfile").read_text()
    copied = {source for line in re.findall(r"(?m)^COPY (?!--from)(.*)", recipe) for source in shlex.split(line)[:-1]}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert copied == {"pyproject.toml", "requirements.lock", project["project"]["readme"], *packages}
    assert copied == set(re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()))
    assert re.search(r"(?m)^USER [1-9]\d*:", recipe)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["project"]["version"]
