"""Whose each series is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from worker.domain import promql
from worker.domain.entities import Entity, Kind
from worker.domain.names import Names
from worker.domain.resolve import ANY_POD, POD_LABELS, Naming, callee_of, first_label, first_value, is_address, resolve
from worker.domain.scope import Scope
from worker.settings.sources import MetricSignal, PrometheusSettings
from worker.sources.prometheus.queries import workload_label

HOST_NAMES, SCRAPED_TWICE = "node_name", "scraped_twice"  # signals that say whose the others are
ABOUT_OWNERS = (HOST_NAMES, SCRAPED_TWICE)
WORKLOAD_LABELS = {workload_label(pod): pod for pod in POD_LABELS}
UPSTREAM = re.compile(r"^(be|bk|backend)[-_]|[-_](backends?|back|be|servers|pool|cluster|upstream|service)$")


class Owner(NamedTuple):
    service: str
    peer: str | None
    labels: tuple[str, ...]  # those that decided it, the service's first


class Ends(NamedTuple):
    entity: Entity
    peer: Entity | None
    labels: tuple[str, ...]


class _Said(NamedTuple):
    """What one series says of itself."""

    entity: Entity
    peer: Entity | None
    labels: tuple[str, ...]
    job_prefix: str  # OpenTelemetry's service.namespace


class Owners:
    """Names series in the light of all the others of a reading."""

    def __init__(
        self,
        everything: Iterable[tuple[MetricSignal, Mapping[str, str]]],
        scope: Scope | None,
        settings: PrometheusSettings,
    ) -> None:
        """Without a scope it gives entities, and no names."""
        self._settings, self._families = settings, dict[str, tuple[str, str]]()
        self._services_of: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._prefixes: dict[str, set[str]] = defaultdict(set)
        self._twice: dict[Entity, list[tuple[str, ...]]] = defaultdict(list)
        self._known: dict[object, _Said | None] = {}
        self._owners: dict[object, Owner | None] = {}
        self._aliases = dict(settings.rename)
        said = [(signal, labels, own) for signal, labels in everything if (own := self._said(signal, labels))]
        for signal, labels, own in said:
            self._prefixes[own.entity.name].update(filter(None, [own.job_prefix]))
            if signal.name == "up" and (workload := labels.get(workload_label("pod"))):
                self._services_of[workload, own.entity.namespace].add(own.entity.name)
                if own.labels[0] == "pod" and "service" in labels:
                    self._aliases[labels["service"]] = own.entity.name
            elif signal.name == HOST_NAMES and is_address(own.entity.name) and "nodename" in labels:
                self._aliases[own.entity.name] = labels["nodename"]
            elif signal.name == SCRAPED_TWICE:
                self._twice[own.entity._replace(kind="service")].append(_scrape(labels))
        self._served = {own.entity[:2] for signal, _, own in said if not own.peer}
        distinct = {(own, bool(s.service_labels)): s for s, _, own in said if s.name not in ABOUT_OWNERS}
        self.entities = {self._entity(own.entity, own, signal) for (own, _), signal in distinct.items()}
        self._scope = scope

    @cached_property
    def names(self) -> Names:
        assert self._scope
        return Names(self.entities, self._scope)

    @property
    def aliases(self) -> dict[str, str]:
        names = {entity.name for entity in self.entities}
        return {alias: name for alias, name in self._aliases.items() if alias not in names}

    def ends(self, signal: MetricSignal, labels: Mapping[str, str]) -> Ends | None:
        """Whose it is and whom it calls, in any environment."""
        if not (own := self._said(signal, labels)):
            return None
        peer = own.peer and self._entity(self._upstream(own.peer), own, signal)
        return Ends(self._entity(own.entity, own, signal), peer, own.labels)

    def of(self, signal: MetricSignal, labels: Mapping[str, str]) -> Owner | None:
        """None for a series that says nothing of it, is of another environment, or is the copy of another."""
        if signal.name in ABOUT_OWNERS or not (own := self._said(signal, labels)):
            return None
        if (key := (own, bool(signal.service_labels), _scrape(labels))) not in self._owners:
            self._owners[key] = self._owner(signal, labels, own)
        return self._owners[key]

    def _owner(self, signal: MetricSignal, labels: Mapping[str, str], own: _Said) -> Owner | None:
        entity = self._entity(own.entity, own, signal)
        peer = own.peer and self.names.of_callee(self._entity(self._upstream(own.peer), own, signal), entity)
        copies, deciding = sorted(self._twice.get(own.entity._replace(kind="service"), ())), own.labels
        if copies[1:] and not signal.service_labels and _scrape(labels) in copies:
            if _scrape(labels) != copies[0]:
                return None
            deciding += tuple(name for name in ("job", "service") if name not in deciding)
        return Owner(name, peer or None, deciding) if (name := self.names.of(entity)) else None

    def _upstream(self, peer: Entity) -> Entity:
        """The service behind a proxy's name for it: `be_cart`, `cart@docker` or `shop-cart-80@kubernetes`."""
        name, _, provider = peer.name.partition("@")
        if provider.startswith("kubernetes"):
            known = [(own, space) for own, space in self._served if name.startswith(f"{space}-{own}-")]
            return Entity(*max(known, key=lambda both: len(both[0]), default=(name, peer.namespace)))
        bare = UPSTREAM.sub("", name)
        is_alias = (bare, peer.namespace) in self._served and (name, peer.namespace) not in self._served
        return peer._replace(name=bare if is_alias else name)

    def _entity(self, entity: Entity, own: _Said, signal: MetricSignal) -> Entity:
        # Containers know only their workload. A scrape target also knows the service that the workload runs.
        services = self._services_of.get(entity[:2], set())
        if signal.service_labels and len(services) == 1:
            entity = entity._replace(name=min(services))
        if not entity.namespace and entity == own.entity and len(self._prefixes[entity.name]) > 1:
            entity = entity._replace(namespace=own.job_prefix)
        return entity._replace(name=self._aliases.get(entity.name, entity.name)) if entity.kind == "node" else entity

    def _said(self, signal: MetricSignal, grouped: Mapping[str, str]) -> _Said | None:
        """Most signals of an exporter have the same labels, so each set of them is resolved once."""
        if signal.name not in self._families:
            metric = next(iter(promql.metrics_in(signal.query)), "").partition("_")[0] + "_"
            lists = (signal.service_labels, signal.namespace_labels, signal.peer_labels, signal.peer_namespace_labels)
            of_host = signal.kind.startswith("host_")
            self._families[signal.name] = metric, f"{lists} {signal.name == HOST_NAMES} {of_host}"
        key = (self._families[signal.name], *grouped.items())
        if key not in self._known:
            self._known[key] = self._resolve(signal, grouped)
        return self._known[key]

    def _resolve(self, signal: MetricSignal, grouped: Mapping[str, str]) -> _Said | None:
        settings, of_host = self._settings, signal.kind.startswith("host_") or signal.name == HOST_NAMES
        labels = {
            **grouped,
            **{pod: grouped[name] + ANY_POD for name, pod in WORKLOAD_LABELS.items() if name in grouped},
        }
        service_labels = signal.service_labels or (*settings.service_labels, "instance")
        if signal.name == HOST_NAMES:  # as the other series of that host have it
            service_labels = tuple(label for label in service_labels if label != "nodename")
        namespace_labels = () if of_host else signal.namespace_labels or settings.namespace_labels
        kind: Kind = "node" if of_host else "volume" if service_labels[0] == "persistentvolumeclaim" else "service"
        naming = Naming(service_labels, namespace_labels, settings.cluster_labels, settings.rename)
        entity, deciding = resolve(labels, naming, self._families[signal.name][0], kind)
        peer = callee_of(first_value(labels, signal.peer_labels))
        if not entity.name or (signal.peer_labels and not peer):
            return None
        if peer:
            namespace = peer.namespace or first_value(labels, signal.peer_namespace_labels)
            peer = Entity(settings.rename.get(peer.name, peer.name), namespace)
        prefix, _, job = first_value(labels, ("exported_job", "job")).rpartition("/")
        prefix = prefix if job == entity.name else ""
        more = (signal.peer_labels, signal.peer_namespace_labels, ("exported_job", "job") if prefix else ())
        return _Said(entity, peer, (*deciding, *filter(None, (first_label(labels, names) for names in more))), prefix)


def _scrape(labels: Mapping[str, str]) -> tuple[str, ...]:
    return labels.get("job", ""), labels.get("service", "")
