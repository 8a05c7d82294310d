"""A second look at a few services: their series for each replica, with its version, its node and its zone."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from worker.domain import promql
from worker.domain.resolve import MESSENGER, NODE_LABELS, POD_LABELS, RELAY, first_label, first_value, workload_of
from worker.domain.rows import Samples
from worker.settings.sources import MetricSignal, PrometheusSettings
from worker.sources.prometheus import queries, versions
from worker.sources.prometheus.api import Api, Grid, Series
from worker.sources.prometheus.owners import Owner, Owners
from worker.sources.prometheus.table import Answer, signal_samples

KINDS = ("latency", "errors", "traffic", "cpu", "cpu_throttling", "memory")
# What a collector passes on has the collector's `pod` and `instance`, so the sender's own come first.
SENDERS = ("exported_pod", "k8s_pod_name", "exported_instance", "service_instance_id")
NAME_LABELS = tuple(label for label in dict.fromkeys((*SENDERS, *POD_LABELS, "instance")) if "." not in label)
NODES = ("exported_node", *(label for label in NODE_LABELS if "." not in label))
ZONES = ("zone", "availability_zone", "topology_kubernetes_io_zone", "label_topology_kubernetes_io_zone")
PLACES, NODE_ZONES = "kube_pod_info", "kube_node_labels"
NAMES_A_QUERY = 100  # VictoriaMetrics takes queries of 16 KB
MAX_REPLICAS = 300  # of one service, with those that have gone: of more, the mean is all that is read

Labels = Mapping[str, str]


class Replicas:
    def __init__(
        self,
        answers: Sequence[Answer],
        owners: Owners,
        metrics: set[str],
        fence: Sequence[str],
        settings: PrometheusSettings,
    ) -> None:
        """`answers` are those of the first reading, and `metrics` those that exist."""
        self._answers = [a for a in answers if a.signal.kind in KINDS and not a.signal.peer_labels]
        self._owners, self._metrics, self._fence, self._settings = owners, metrics, fence, settings

    def rows(self, api: Api, services: Collection[str]) -> list[Samples]:
        """Of those services that have had several replicas. Raises BackendError."""
        found = self._series(api, services)
        labels: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        own_versions = []
        for _, series, per in found:
            for owner, one in (*series, *per):
                labels[owner.service, owner.peer or ""] |= one.labels
                own_versions.append((owner.service, owner.peer or "", one))
        counts = Counter(service for service, _ in labels)
        if not (labels := {key: own for key, own in labels.items() if 1 < counts[key[0]] <= MAX_REPLICAS}):
            return []
        grid = min((answer.timing.grid for answer, *_ in found), key=lambda grid: grid.step)
        told, places = self._identities(api, labels, grid)
        # A label of which one process has two values at once is the version of an API, or of a client.
        present = {(*key, versions.version_in(one.labels)) for *key, one in own_versions if one.times[-1] >= grid.end}
        mixed = {service for (service, _), count in Counter(key[:2] for key in present if key[2]).items() if count > 1}
        told += (entry for entry in own_versions if entry[:2] in labels and entry[0] not in mixed)
        seen = defaultdict(list)
        for sighting in versions.sightings(told):
            seen[sighting.service, sighting.instance].append(sighting)
        # The replica stands in the peer's place, by which `signal_samples` keeps series apart.
        return [
            part
            for each in found
            for one in signal_samples(*each)
            if (key := (one.service, one.peer or "")) in places
            for part in versions.by_version(one._replace(peer=None, instance=one.peer, **places[key]), seen[key])
        ]

    def _series(
        self, api: Api, services: Collection[str]
    ) -> list[tuple[Answer, list[tuple[Owner, Series]], list[tuple[Owner, Series]]]]:
        asked, by_grid = [], defaultdict[Grid, dict[str, str]](dict)
        for answer in self._answers:
            signal, window, matchers = answer.signal, answer.timing.window, self._matchers(answer, services)
            parts = [
                [self._grouped(query, signal, window, own) for own in matchers] if query else []
                for query in (signal.query, signal.per)
            ]
            by_grid[answer.timing.grid] |= {query: query for own in parts for query in own}
            asked.append((answer, parts))
        found = {grid: api.union(parts, grid) for grid, parts in by_grid.items()}

        def owned(answer: Answer, parts: list[str]) -> list[tuple[Owner, Series]]:
            series = {frozenset(s.labels.items()): s for query in parts for s in found[answer.timing.grid][query]}
            return [
                (owner._replace(peer=name), one)
                for one in series.values()
                if (owner := self._owners.of(answer.signal, one.labels)) and owner.service in services
                if (name := _replica_in(one.labels, answer.signal, owner.service))
            ]

        return [(answer, owned(answer, parts[0]), owned(answer, parts[1])) for answer, parts in asked if parts[0]]

    def _matchers(self, answer: Answer, services: Collection[str]) -> list[list[str]]:
        """For the series of these services, by the labels that named them."""
        alike = defaultdict(list)
        for series in answer.per or answer.series:
            if (owner := self._owners.of(answer.signal, series.labels)) and owner.service in services:
                alike[owner.labels].append(series.labels)
        return [[*self._fence, *queries.matching(members, labels)] for labels, members in alike.items()]

    def _grouped(self, query: str, signal: MetricSignal, window: int, matchers: Sequence[str]) -> str:
        more = (*NAME_LABELS, *versions.VERSION_LABELS, *NODES, *ZONES)
        return queries.grouped(queries.filled(query, window, matchers), signal, self._settings, more=more)

    def _identities(
        self, api: Api, replicas: Mapping[tuple[str, str], Labels], grid: Grid
    ) -> tuple[list[tuple[str, str, Series]], dict[tuple[str, str], dict[str, Any]]]:
        """The series that tell the replicas' versions, and their places."""
        wanted = {name for name in self._metrics if versions.OF_VERSIONS.fullmatch(name) or name == PLACES}
        by_label = defaultdict[str, dict[str, list[str]]](lambda: defaultdict(list))
        for (service, name), labels in replicas.items():
            label = next(label for label in NAME_LABELS if labels.get(label) == name)
            for own in {label, "pod", "exported_pod"} if label in POD_LABELS else {label}:
                by_label[own][name].append(service)
        asked = {}  # each query with the label that it goes by
        for label, names in by_label.items() if wanted else ():
            kept, ordered = ", ".join((label, "namespace", *versions.LABELS, *NODES)), sorted(names)
            for first in range(0, len(ordered), NAMES_A_QUERY):
                matchers = [*self._fence, promql.one_of(label, ordered[first : first + NAMES_A_QUERY])]
                asked[f"max by ({kept}) ({versions.selector(wanted, matchers)})"] = label
        told, nodes = [], {key: first_value(labels, NODES) for key, labels in replicas.items()}
        for query, found in api.union({query: query for query in asked}, grid).items():
            for one in found:
                label, namespace = asked[query], one.labels.get("namespace")
                keys = ((service, one.labels[label]) for service in by_label[label][one.labels[label]])
                # The pods of StatefulSets have namesakes in other namespaces.
                for key in (k for k in keys if label != "pod" or replicas[k].get("namespace", namespace) == namespace):
                    told.append((*key, one))
                    if one.labels[versions.METRIC] == PLACES:
                        nodes[key] = first_value(one.labels, NODES)
        zones = self._zones(api, set(nodes.values()) - {""}, grid.end)
        return told, {
            key: {"node": node or None, "zone": first_value(replicas[key], ZONES) or zones.get(node)}
            for key, node in nodes.items()
        }

    def _zones(self, api: Api, nodes: set[str], end: int) -> dict[str, str]:
        if len(nodes) < 2 or NODE_ZONES not in self._metrics:
            return {}
        query = promql.narrow(NODE_ZONES, [*self._fence, promql.one_of("node", sorted(nodes))])
        found = api.query_range(f"max by (node, {', '.join(ZONES)}) ({query})", Grid.at(end))
        return {one.labels["node"]: zone for one in found if (zone := first_value(one.labels, ZONES))}


def _replica_in(labels: Labels, signal: MetricSignal, service: str) -> str:
    """Nothing where the labels name a collector or a proxy that has measured the service."""
    if not (label := first_label(labels, NAME_LABELS)) or RELAY.search(name := labels[label]) or MESSENGER.search(name):
        return ""
    by_another = signal.service_labels and label in ("pod", "instance") and label not in signal.service_labels
    return "" if by_another and not workload_of(name).startswith(service.rpartition("/")[2]) else name
