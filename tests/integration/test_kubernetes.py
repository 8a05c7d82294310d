"""The Kubernetes source against a real API server and its controllers, under the role that is shipped."""

import contextlib
import shlex
import time
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from tests.support.kubernetes import READ_ONLY_ROLE, cluster, path_of, workload  # noqa: F401
from tests.support.servers import Process, free_port, wait_for
from tests.support.tables import as_frame
from worker.checks.run import observe
from worker.domain.errors import SourceError
from worker.domain.scope import Scope
from worker.settings import kubernetes as settings_module
from worker.settings.kubernetes import KubernetesSettings
from worker.sources.kubernetes.source import Kubernetes

pytestmark = pytest.mark.heavy
KINDS = ("Deployment", "StatefulSet", "DaemonSet")


def later(seconds=1):
    """Waits for a new second, since Kubernetes records no finer time."""
    time.sleep(seconds - time.time() % 1 + 0.01)
    return datetime.now(UTC).replace(microsecond=0)


class Shop:
    """A namespace, and the source that reads it."""

    def __init__(self, server):
        self.cluster, self.namespace, self.audit = server, server.namespace(), []
        self.settings = {"url": server.url, "token": server.token(), "ca_file": server.ca_file}

    def apply(self, *manifests):
        self.cluster.apply(*manifests, namespace=self.namespace)

    def kubectl(self, arguments):
        return self.cluster.kubectl(f"-n {self.namespace} {arguments}")

    def items(self, kind, api_version="apps/v1"):
        return self.cluster.items(api_version, kind, self.namespace)

    def settle(self):
        """Plays the kubelet until every rollout is done."""

        def done():
            for pod in self.items("Pod", "v1"):
                if pod["status"]["phase"] == "Pending":
                    self.cluster.set_pod_status(self.namespace, pod["metadata"]["name"])
            return all(
                item["status"].get("observedGeneration") == item["metadata"]["generation"]
                and item["status"].get(count, 0) == item["spec"].get("replicas", 0)
                for kind in KINDS
                for item in self.items(kind)
                for count in ("replicas", "updatedReplicas", "availableReplicas")
            )

        wait_for(done, what="the rollouts")

    def warn(self, kind, name, reason, message, **fields):
        now = datetime.now(UTC).strftime("%FT%TZ")
        event = {
            "metadata": {"generateName": "event-"},
            "involvedObject": {"kind": kind, "name": name, "namespace": self.namespace},
            "type": "Warning",
            "reason": reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        self.cluster.call("POST", path_of("v1", "Event", self.namespace), json=event | fields)

    def scope(self, **fields):
        now = datetime.now(UTC)
        usual = {"start": now - timedelta(minutes=45), "end": now, "alert_at": now, "namespace": self.namespace}
        return Scope(**usual | fields)

    def source(self, **settings):
        return contextlib.closing(Kubernetes(KubernetesSettings(**self.settings | settings)))

    def read(self, settings=None, **scope):
        self.audit.clear()
        with self.source(**settings or {}) as source:
            return source.changes(self.scope(**scope), self.audit)

    def rows(self, *columns, **scope):
        reading = self.read(**scope)
        assert reading.gaps == []
        return as_frame(reading.table, "changes").select(columns).rows()

    def account_without(self, resource):
        """The token of an account that has the shipped role in this namespace, less one resource."""
        rules = next(item for item in yaml.safe_load_all(READ_ONLY_ROLE.read_text()) if "rules" in item)["rules"]
        rules = [rule | {"resources": kept} for rule in rules if (kept := list(set(rule["resources"]) - {resource}))]
        common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": resource}}
        binding = {
            "roleRef": {"kind": "Role", "name": resource},
            "subjects": [{"kind": "ServiceAccount", "name": resource, "namespace": self.namespace}],
        }
        self.apply(common | {"kind": "Role", "rules": rules}, common | {"kind": "RoleBinding", **binding})
        account = f"system:serviceaccount:{self.namespace}:{resource}"
        asked = {"namespace": self.namespace, "verb": "list", "group": "apps", "resource": rules[0]["resources"][0]}
        review = {"spec": {"user": account, "resourceAttributes": asked}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_for(lambda: self.cluster.call("POST", path, json=review)["status"]["allowed"])
        return self.cluster.token(resource, self.namespace)


@pytest.fixture
def shop(cluster):  # noqa: F811
    return Shop(cluster)


def of_each_kind(*arguments, **options):
    return [workload(kind.lower(), *arguments, kind=kind, **options) for kind in KINDS]


def test_rollout_tells_what_changed_and_no_value(shop):
    def version(image, word, memory, config):
        env = [{"name": "GREETING", "value": word}, {"name": "SAME", "value": "1"}]
        resources, refs = {"limits": {"memory": memory}}, [{"configMapRef": {"name": config}}]
        return of_each_kind(image, replicas=2, env=env, args=[word], resources=resources, envFrom=refs)

    shop.apply(*version("registry:5000/app:1.0", "aardvark", "1Gi", "first"))
    shop.settle()
    start = later()
    shop.apply(*version("registry:5000/app:1.1", "zebra", "256Mi", "second"))
    shop.settle()

    what = (
        "image registry:5000/app:1.0 -> registry:5000/app:1.1; memory limit 1Gi -> 256Mi; env GREETING changed; "
        "args changed; reference to ConfigMap second added; reference to ConfigMap first removed"
    )
    assert set(shop.rows("service", "kind", "version", "description", start=start)) == {
        (kind.lower(), "deploy", "1.1", f"{kind} {kind.lower()}: {what}") for kind in KINDS
    }
    assert len(shop.audit) == 5
    assert shop.rows("kind", end=start - timedelta(seconds=0.5)) == [("deploy",)] * 3


def test_rollback_has_its_own_time_and_a_command_that_shows_it(shop):
    for image in ("app:good", "app:bad"):
        shop.apply(*of_each_kind(image))
        shop.settle()
        start = later()
    shop.kubectl("rollout undo deployment/deployment statefulset/statefulset daemonset/daemonset")
    shop.settle()

    assert sorted(shop.rows("service", "kind", "version", start=start)) == [
        (kind.lower(), "rollback", "good") for kind in sorted(KINDS)
    ]
    reading = shop.read()
    assert as_frame(reading.table, "changes").filter(version="bad")["kind"].to_list() == ["deploy"] * 3
    rollbacks = [item for item in observe("changes", reading.table, shop.scope()).findings if item.name == "rollback"]
    assert len(rollbacks) == 3
    for evidence in rollbacks:
        assert "app:good" in shop.cluster.kubectl(reading.cite(evidence).query.removeprefix("kubectl "))

    start = later(2)
    shop.apply(*of_each_kind("app:bad"))
    shop.settle()
    assert shop.rows("kind", "version", start=start) == [("deploy", "bad")] * 3


def test_rollback_of_a_stuck_rollout_is_found_without_events(shop):
    for image in ("app:good", "app:bad"):
        shop.apply(workload("cart", image))
        wait_for(lambda image=image: image in str(shop.items("Pod", "v1")))
        start = later()
    shop.kubectl("rollout undo deployment/cart")
    wait_for(lambda: "revision-history" in str(shop.items("ReplicaSet")))
    shop.cluster.call("DELETE", path_of("v1", "Event", shop.namespace))
    assert shop.rows("kind", "version", start=start) == [("rollback", "good")]


def test_scaling_is_neither_a_rollout_nor_an_old_rollback_again(shop):
    for image in ("app:1", "app:2", "app:1"):
        shop.apply(workload("cart", image), workload("db", kind="StatefulSet", replicas=2))
        shop.settle()
        later()
    start = later(3)
    shop.apply(workload("cart", "app:1", replicas=3))
    shop.kubectl("scale statefulset/db --replicas=1")
    shop.settle()
    wait_for(lambda: len(shop.rows("kind", start=start)) >= 2)
    assert sorted(shop.rows("kind", "description", start=start)) == [
        ("scale", "Deployment cart: from 1 to 3 replicas"),
        ("scale", "StatefulSet db: pod db-1 removed"),
    ]

    start = later()
    shop.kubectl("scale deployment/cart --replicas=0")
    shop.kubectl("scale statefulset/db --replicas=3")
    shop.settle()
    wait_for(lambda: len(shop.rows("kind", start=start)) >= 3)
    assert sorted(shop.rows("description", start=start)) == [
        ("Deployment cart: from 3 to 0 replicas",),
        ("StatefulSet db: pod db-1 added",),
        ("StatefulSet db: pod db-2 added",),
    ]


def test_recreated_stateful_set_that_adopts_its_history_is_no_rollback(shop):
    for image in ("app:1", "app:2"):
        shop.apply(workload("db", image, kind="StatefulSet", replicas=0))
        shop.settle()
        start = later()
    shop.kubectl("delete statefulset/db")
    path = path_of("apps/v1", "ControllerRevision", shop.namespace)
    for revision in shop.items("ControllerRevision"):  # as `kubectl delete --cascade=orphan` does
        shop.cluster.call(
            "PATCH",
            f"{path}/{revision['metadata']['name']}",
            headers={"Content-Type": "application/merge-patch+json"},
            json={"metadata": {"ownerReferences": None}},
        )
    shop.apply(workload("db", "app:2", kind="StatefulSet", replicas=0))
    shop.settle()
    assert shop.rows("version") == [("1",), ("2",)]
    assert shop.rows("kind", start=start) == []


def test_restart_and_change_of_configuration_are_not_deploys(shop):
    recreated = workload("recreated")
    recreated["spec"]["strategy"] = {"type": "Recreate"}
    shop.apply(*of_each_kind(), recreated, workload("tuned"))
    shop.settle()
    start = later()
    shop.kubectl("rollout restart deployment/deployment deployment/recreated statefulset/statefulset ds/daemonset")
    shop.kubectl("set env deployment/tuned POOL=2")
    shop.settle()
    assert sorted(shop.rows("service", "kind", start=start)) == [
        *((name, "restart") for name in ("daemonset", "deployment", "recreated", "statefulset")),
        ("tuned", "config"),
    ]


def test_warnings_go_to_the_service_of_their_pod_and_are_masked(shop):
    long_name = "a-release-with-a-long-name-and-a-chart-with-a-longer-one"
    shop.apply(
        workload("prod-cart", labels={"app.kubernetes.io/name": "cart"}),
        workload("db", kind="StatefulSet", labels={"app": "postgres"}),
        workload(long_name, labels={"app": "search"}),
    )
    shop.settle()
    for pod in shop.items("Pod", "v1"):
        shop.warn("Pod", pod["metadata"]["name"], "Unhealthy", "no answer from postgres://app:hunter2pass@db/shop")
    shop.warn("Pod", "prod-cart-5d8f7c9b4d-x7k2p", "Unhealthy", "of a pod that is gone", count=4)
    shop.warn("Pod", "db-0", "Old", "", firstTimestamp="2020-01-01T00:00:00Z", lastTimestamp="2020-01-01T00:00:00Z")
    shop.warn("Pod", "db-0", "Fine", "", type="Normal")
    shop.warn(
        "Pod",
        "report-29000000-x7k2p",
        "FailedScheduling",
        "0/3 nodes are available",
        firstTimestamp=None,
        lastTimestamp=None,
        eventTime=datetime.now(UTC).strftime("%FT%T.%fZ"),
        reportingComponent="scheduler",
        reportingInstance="one",
        action="Scheduling",
    )

    events = dict(as_frame(shop.read().table, "changes").filter(kind="event").select("service", "description").rows())
    assert events.keys() == {"cart", "postgres", "search", "report"}
    assert events["postgres"] == "Unhealthy (Pod db-0): no answer from postgres://app:[masked]@db/shop"
    assert "5 times" in events["cart"]


def test_workloads_are_named_as_their_services(shop):
    chart = {"app.kubernetes.io/name": "loki"}
    shop.apply(
        workload("reviews-v1", labels={"app": "reviews", "version": "1"}),
        workload("reviews-v2", labels={"app": "reviews", "version": "2"}),
        workload("loki-read", labels=chart | {"app.kubernetes.io/component": "read"}),
        workload("loki-write", kind="StatefulSet", labels=chart | {"app.kubernetes.io/component": "write"}),
        workload("plain", kind="DaemonSet", labels={"tier": "edge"}),
    )
    shop.settle()
    with shop.source(rename={"plain": "edge"}) as source:
        assert source.probe(shop.scope()) == {"reviews", "loki-read", "loki-write", "edge"}
        assert "reviews-v2" in source.probe(shop.scope(subject="reviews-v2"))
    assert shop.rows("service", focus=("reviews",)) == [("reviews",)] * 2


def test_namespaces_are_kept_apart(shop):
    other = Shop(shop.cluster)
    for place, image in ((shop, "app:here"), (other, "app:there")):
        place.apply(workload("twin", image))
        place.settle()
    assert shop.rows("service", "version") == [("twin", "here")]
    everywhere = set(shop.rows("service", "version", namespace=None))
    assert {(f"{shop.namespace}/twin", "here"), (f"{other.namespace}/twin", "there")} <= everywhere


def test_without_the_role_the_missing_permissions_are_named(shop):
    token = shop.cluster.token("nobody", shop.namespace)
    with pytest.raises(SourceError, match=r"cannot list deployments, events, controllerrevisions in .* 403 .*role"):
        shop.read({"token": token})
    with pytest.raises(SourceError, match="401"):
        shop.read({"token": "not-a-token"})


@pytest.mark.parametrize("resource", ["deployments", "replicasets", "controllerrevisions", "events"])
def test_each_permission_of_the_role_is_needed_and_costs_only_a_gap(shop, resource):
    shop.apply(*of_each_kind())
    shop.settle()
    token = shop.account_without(resource)
    reading = shop.read({"token": token})
    assert set(as_frame(reading.table, "changes")["kind"]) == {"deploy"}
    assert [f"cannot list {resource} in" in gap.detail for gap in reading.gaps] == [True]
    with shop.source(token=token) as source, pytest.raises(SourceError, match=f"cannot list {resource} in"):
        source.probe(shop.scope())


def test_role_reads_no_secret_and_writes_nothing(shop):
    headers = {"Authorization": f"Bearer {shop.settings['token']}"}
    for method, api_version, kind in (("GET", "v1", "Secret"), ("DELETE", "apps/v1", "Deployment")):
        response = shop.cluster.admin.request(method, path_of(api_version, kind, shop.namespace), headers=headers)
        assert response.status_code == 403


def test_list_that_is_cut_is_a_gap(shop):
    shop.apply(*(workload(f"app{number}", replicas=0) for number in range(4)))
    shop.settle()
    reading = shop.read({"max_reply_mb": 0.05})
    assert [gap.detail for gap in reading.gaps] == [
        "kubernetes: only the first 2 deployments were read: raise max_reply_mb"
    ]
    assert len(reading.table) == 2


def test_name_in_an_event_stays_one_name_in_the_cited_command(shop):
    shop.warn("Widget", "a,type=Normal'; echo \\", "Odd", "the one meant")
    shop.warn("Widget", "a", "Odd", "another")
    reading = shop.read()
    evidence = next(item for item in observe("changes", reading.table, shop.scope()).findings if item.subject != "a")
    command = reading.cite(evidence).query
    assert len(shlex.split(command)) == 5
    shown = shop.cluster.kubectl(command.removeprefix("kubectl "))
    assert "the one meant" in shown
    assert "another" not in shown


def test_in_cluster_signs_in_as_the_pod(shop, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(shop.settings["token"])
    (tmp_path / "ca.crt").write_bytes(shop.cluster.ca_file.read_bytes())
    monkeypatch.setattr(settings_module, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(shop.cluster.port))
    shop.apply(workload("cart"))
    shop.settings = {"in_cluster": "true"}
    with shop.source() as source:
        assert source.probe(shop.scope()) == {"cart"}


def test_kubectl_proxy_is_a_url(shop, tmp_path):
    shop.apply(workload("cart"))
    shop.settle()
    port = free_port()
    shop.settings = {"url": f"http://127.0.0.1:{port}"}
    command = shop.cluster.kubectl_command("proxy", "--address=127.0.0.1", f"--port={port}")
    with Process(command, tmp_path / "proxy.log", port=port):
        assert shop.rows("service", "kind") == [("cart", "deploy")]
