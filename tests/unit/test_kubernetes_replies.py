"""The Kubernetes source with replies that a real API server does not give on demand."""

import contextlib
import copy
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from tests.support.kubernetes import workload
from tests.support.scripted import Scripted, hang, reply
from tests.support.tables import as_frame
from worker.domain.errors import SourceError
from worker.domain.scope import Scope
from worker.settings.kubernetes import KubernetesSettings
from worker.sources.kubernetes.source import Kubernetes

NOW = datetime.now(UTC).replace(microsecond=0)


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def table(objects=(), cells=()):
    rows = [{"object": item} for item in objects] + [{"cells": row} for row in cells]
    return {"columnDefinitions": [{"name": name} for name in ("Name", "Desired", "Age")], "rows": rows}


def metadata(name, minutes, **more):
    return {"name": name, "namespace": "shop", "creationTimestamp": ago(minutes).isoformat(), **more}


def deployment(name, minutes=5):
    return workload(name) | {"metadata": metadata(name, minutes)}


def replica_set(owner, minutes=5):
    annotations = {"deployment.kubernetes.io/revision": "3", "deployment.kubernetes.io/revision-history": "1"}
    owners = [{"kind": "Deployment", "name": owner}]
    return workload(owner) | {
        "metadata": metadata(f"{owner}-b4", minutes, annotations=annotations, ownerReferences=owners)
    }


def event(message, first=5, last=None, **fields):
    return {
        "metadata": metadata("event", first),
        "involvedObject": {"kind": "Deployment", "name": "cart", "namespace": "shop"},
        "firstTimestamp": ago(first).isoformat(),
        "lastTimestamp": ago(first if last is None else last).isoformat(),
        "type": "Normal",
        "reason": "ScalingReplicaSet",
        "message": message,
        **fields,
    }


@pytest.fixture(scope="module")
def server():
    with Scripted(hang) as scripted:
        yield scripted


@pytest.fixture(scope="module")
def read(server):
    """Replies come in this order: deployments, events, controller revisions, ReplicaSet rows, ReplicaSets."""
    with contextlib.closing(Kubernetes(KubernetesSettings(url=server.url))) as source:

        def read(*replies, **scope):
            server.requests.clear()
            server.actions[:] = [item if callable(item) else reply(item) for item in (*replies, table())]
            usual = {"start": ago(45), "end": NOW, "alert_at": NOW, "namespace": "shop"}
            return source.changes(Scope(**usual | scope), [])

        yield read


@pytest.mark.parametrize("namespace", ["../secrets", "a/b", "a?watch=1", "a%2Fb", "shop\n", "..", 'a"{}\\', "a" * 64])
def test_namespace_that_kubernetes_would_not_allow_is_never_sent(read, server, namespace):
    with pytest.raises(SourceError, match="namespace is not a name"):
        read(namespace=namespace)
    assert server.requests == []


def test_only_plain_hashes_reach_the_selector(read, server):
    rows = table(cells=[["cart-b4", 1, "5m"], ["cart-x),a in (b", 1, "5m"]])
    read(table([deployment("cart")]), table(), table(), rows, subject="a),b", labels={"app": "a),b"})
    assert server.requests[-1].params["labelSelector"] == "pod-template-hash in (b4)"


@pytest.mark.parametrize("body", [b"", b"<html>", [], {}, {"items": []}, {"columnDefinitions": [], "rows": 7}])
def test_other_server_than_kubernetes_is_an_error(read, body):
    with pytest.raises(SourceError, match="address"):
        read(body, body, body)


def test_hung_server_is_an_error():
    with Scripted(hang) as hung:
        source = Kubernetes(KubernetesSettings(url=hung.url, timeout_seconds=0.05))
        with contextlib.closing(source), pytest.raises(SourceError, match="no full answer"):
            source.changes(Scope(start=ago(45), end=NOW, alert_at=NOW), [])


def spoiled(value):
    """Copies of a JSON value, each with one part replaced by something of another type."""
    yield from (None, [{}], "x") if value != "x" else ()
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in spoiled(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


def test_wrong_shape_costs_only_the_object(read):
    warning = event("it broke", type="Warning", reason="Failed")
    reading = read(
        table([*spoiled(deployment("odd")), deployment("cart")]),
        table([*spoiled(event("Scaled up replica set cart-b4 from 0 to 1")), warning]),
        table(spoiled(replica_set("cart"))),
        table(cells=[[], [None], ["cart-b4", "x", 3], ["cart-b4", 1, "<unknown>"]]),
        table([*spoiled(replica_set("odd")), replica_set("cart")]),
    )
    assert {"deploy", "event"} <= set(as_frame(reading.table).filter(service="cart")["kind"])
    assert ["unknown shape" in gap.detail for gap in reading.gaps] == [True] * 5


def test_mass_rollout_reads_the_subject_first_and_says_what_is_left(read, server):
    names = [f"app{number}" for number in range(500)]
    rows = [[f"{name}-{number:05}{old:05}", 0, "3d"] for number, name in enumerate(names) for old in range(11)]
    reading = read(table(map(deployment, names)), table(), table(), table(cells=rows), subject="app499")
    assert len(server.requests) == 5
    assert "0049900000" in server.requests[-1].params["labelSelector"]
    assert [gap.detail for gap in reading.gaps] == [
        "kubernetes: the rollouts of only 45 of 500 changed deployments were read"
    ]


@pytest.mark.parametrize("counts", ["from 2 to 5", "to 5 from 2"])
def test_scaling_is_read_in_old_and_new_wording(read, counts):
    reading = read(table([deployment("cart", 600)]), table([event(f"Scaled up replica set cart-b4 {counts}")]))
    assert as_frame(reading.table)["description"].to_list() == ["Deployment cart: from 2 to 5 replicas"]


def test_warning_from_before_the_window_does_not_read_as_new(read):
    reading = read(table(), table([event("again", first=600, last=1, type="Warning", reason="BackOff")]))
    assert f"since {ago(600):%Y-%m-%d %H:%M} UTC" in as_frame(reading.table)["description"].item()


def test_late_reading_says_that_events_may_be_gone(read):
    assert "kept for an hour" in read(start=ago(200), end=ago(150), alert_at=ago(150)).gaps[0].detail


def test_pod_is_not_used_unless_asked_for(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    with pytest.raises(ValidationError, match="url"):
        KubernetesSettings()
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST")
    with pytest.raises(ValidationError, match="only in a pod"):
        KubernetesSettings(in_cluster=True)
