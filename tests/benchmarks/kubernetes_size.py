"""What a reading costs with 500 Deployments of 11 ReplicaSets each, against listing every ReplicaSet.

python -m tests.benchmarks.kubernetes_size
"""

import contextlib
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from tests.support.kubernetes import Cluster, path_of, workload
from tests.support.servers import wait_for
from worker.domain.scope import Scope
from worker.settings.kubernetes import KubernetesSettings
from worker.sources.kubernetes.source import Kubernetes

WORKLOADS, OLD, ROLLED = 500, 10, 5
ENV = [{"name": f"SETTING_NUMBER_{number}", "value": "x" * 40} for number in range(30)]
METADATA_ONLY = "application/json;as=PartialObjectMetadataList;v=v1;g=meta.k8s.io"


def fill(cluster, namespace):
    """The Deployment adopts the old ReplicaSets, which is quicker than ten rollouts."""
    for number in range(WORKLOADS):
        name = f"app{number}"
        for old in range(OLD):
            digest = f"{number:05}{old:05}"
            labels = {"app": name, "pod-template-hash": digest}
            manifest = workload(f"{name}-{digest}", f"app:{old}", kind="ReplicaSet", replicas=0, labels=labels, env=ENV)
            manifest["metadata"] |= {
                "labels": labels,
                "annotations": {"deployment.kubernetes.io/revision": f"{old + 1}"},
            }
            cluster.call("POST", path_of("apps/v1", "ReplicaSet", namespace), json=manifest)
        cluster.apply(workload(name, "app:old", replicas=0, env=ENV), namespace=namespace)


def settle(cluster, namespace):
    def done():
        time.sleep(2)
        items = cluster.items("apps/v1", "Deployment", namespace)
        return all(item["status"].get("observedGeneration") == item["metadata"]["generation"] for item in items)

    wait_for(done, 600)
    time.sleep(2)


def main():
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        namespace = cluster.namespace()
        fill(cluster, namespace)
        settle(cluster, namespace)
        start = datetime.now(UTC).replace(microsecond=0)
        cluster.apply(
            *(workload(f"app{n}", "app:new", replicas=0, env=ENV) for n in range(ROLLED)), namespace=namespace
        )
        settle(cluster, namespace)

        now, audit = datetime.now(UTC), []
        settings = KubernetesSettings(url=cluster.url, token=cluster.token(), ca_file=cluster.ca_file)
        with contextlib.closing(Kubernetes(settings)) as source:
            began = time.monotonic()
            reading = source.changes(Scope(start=start, end=now, alert_at=now, namespace=namespace), audit)
            seconds = time.monotonic() - began
        print(f"reading: {len(reading.table)} changes, {len(audit)} requests, gaps {reading.gaps}, {seconds:.2f} s")
        for what, accept in (("whole", "application/json"), ("metadata only", METADATA_ONLY)):
            began = time.monotonic()
            response = cluster.admin.get(path_of("apps/v1", "ReplicaSet", namespace), headers={"Accept": accept})
            count, ratio = len(response.json()["items"]), (time.monotonic() - began) / seconds
            print(f"all {count} ReplicaSets, {what}: {len(response.content) / 1e6:.1f} MB, {ratio:.1f} times as long")


if __name__ == "__main__":
    main()
