"""Decides what one reading asks for: which entities, which signals, and at what pace."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from worker.domain import promql
from worker.domain.alerts import digest
from worker.domain.entities import Entity
from worker.domain.names import Names
from worker.domain.resolve import ANY_POD_SUFFIX, JOB_LABELS, POD_LABELS, callee_of
from worker.domain.scope import Scope
from worker.settings.sources import NamingSettings, PrometheusSettings
from worker.sources.http import BackendError
from worker.sources.prometheus import queries
from worker.sources.prometheus.api import Api
from worker.sources.prometheus.catalog import Catalog, metrics_of, present
from worker.sources.prometheus.inventories import Inventories
from worker.sources.prometheus.inventory import Inventory, take
from worker.sources.prometheus.pace import Pace
from worker.sources.prometheus.screening import most_changed, nodes_under
from worker.sources.prometheus.selection import Selection
from worker.topology.estate import MAX_NODES, Key, Neighbourhood, key_of

FORMAT = 1  # of an inventory
MAX_SOUGHT = 8  # names, in one request
MAX_NAME_CHARACTERS = 63
ABSENT_SECONDS = 30  # for which a name without series is not sought again, as by each alert of a storm
STRANGE_SECONDS = 3600  # for which a name that a new inventory did not know either calls for no other


class Plan(NamedTuple):
    selection: Selection
    catalog: Catalog
    pace: Pace

    def covered(self, read: Iterable[Entity]) -> list[str] | None:
        keys = self.selection.keys.union(map(key_of, read))
        return sorted(map(_written, keys)) if self.selection.left_out else None

    def calls_from_outside(self, names: Names) -> Iterator[tuple[str, str]]:
        known = {key_of(entity): name for name, entity in names.entities.items()}
        for caller, callee in self.selection.inventory.estate.calls_from_outside(self.selection.keys):
            if self.selection.left_out and callee in known and caller not in known:
                yield _written(caller) if caller.name in names.entities else caller.name, known[callee]


class Planner:
    def __init__(self, catalog: Catalog, settings: PrometheusSettings) -> None:
        self._catalog, self._settings = catalog, settings
        self._metrics = {name for signals in catalog.values() for signal in signals for name in metrics_of(signal)}
        told = settings.model_dump(mode="json", include={*NamingSettings.model_fields, "url"})
        tenants = [value.get_secret_value() for value in (*settings.headers.values(), settings.token) if value]
        signals = [signal.model_dump() for signals in catalog.values() for signal in signals]
        name = digest(FORMAT, told, settings.username, str(settings.token_file), tenants, signals)
        self.inventories = Inventories(name, lambda api, fence, end: take(api, catalog, settings, fence, end))
        self._present = lru_cache(8)(partial(present, catalog))
        self._strange: dict[str, float] = {}  # by name: until when

    def plan(self, api: Api, scope: Scope, *, whole: bool = False) -> Plan:
        """Raises BackendError."""
        fence, asked_at = self._fence(scope), time.time()
        inventory = self.inventories.get(api, scope, fence)
        if inventory.taken < asked_at:
            new = (
                [scope.subject]
                if scope.subject and not inventory.estate.has(scope.subject, scope.namespace or "")
                else []
            )
            exported = [
                name for name in promql.metrics_in(scope.expression) if name in self._metrics - inventory.metrics
            ]
            inventory = self._renewed(api, scope, inventory, new, exported)
        start, end = int(scope.start.timestamp()), int(scope.end.timestamp())
        pace = Pace(start, end, inventory.intervals, max(1, end - max(start, inventory.first or 0)))
        near = inventory.estate.neighbourhood(scope)
        home = near.home if near.whole_home else ""
        selection = Selection(inventory, self._settings, near.followed, near.around, home, scope.environment, whole)
        catalog = self._present(frozenset(inventory.metrics), later=inventory.taken < asked_at)
        try:
            if not whole:
                self._complete(api, scope, Plan(selection, catalog, pace), near)
        except BackendError as error:
            api.miss(f"only what the map links to the alert was read, as the search of the rest failed: {error.cause}")
        return Plan(selection, catalog, pace)

    def namespaces(self, scope: Scope) -> tuple[str, ...]:
        """A given trace may pass through any."""
        if scope.trace_id or not (inventory := self.inventories.at_hand(scope, self._fence(scope))):
            return ()
        near = inventory.estate.neighbourhood(scope)
        if not near.home or inventory.estate.entities.keys() <= near.keys:
            return ()
        stated = (name.split("/")[-2] for name in scope.linked if "/" in name)
        return tuple(sorted({near.home, *stated, *(key.namespace for key in near.keys)} - {""}))

    def near(self, inventory: Inventory, scope: Scope) -> list[list[str]]:
        """Matchers, by name, for series that are in no family of the catalog. Together they cover the neighbourhood."""
        fence, estate = self._fence(scope), inventory.estate
        if not estate.is_crowded(""):
            return [[*fence]]
        near = estate.neighbourhood(scope)
        names = sorted({key.name for key in near.keys - estate.nodes} | {scope.subject or ""})
        used = {"job", "pod", *(label for labels in inventory.labels.values() for label in labels)}
        return [[*fence, matcher] for matcher in self._matchers(names) if promql.label_in(matcher) in used]

    def is_crowded(self, scope: Scope) -> bool:
        """Whether the alert's namespace, or the estate for an alert without one, is too large to be read whole."""
        if not (inventory := self.inventories.at_hand(scope, self._fence(scope))):
            return False
        return inventory.estate.is_crowded(scope.namespace or "")

    def lacking(self, api: Api, scope: Scope, names: Sequence[str], covered: set[str]) -> list[str]:
        if not (inventory := self.inventories.at_hand(scope, self._fence(scope))):
            return []
        home = scope.namespace or ""
        new = [name for name in names if not inventory.estate.find(name, home)]
        estate = self._renewed(
            api, scope, inventory, [name for name in new if name.rpartition("/")[2] != scope.subject]
        ).estate
        near = estate.neighbourhood(scope)

        def unread(keys: set[Key]) -> bool:
            return any(key in estate.entities and _written(key) not in covered for key in keys - near.beyond)

        # In a storm the reading may have been another alert's.
        own = [scope.subject] if scope.subject and unread(near.keys) else []
        return [*own, *(name for name in names if unread(estate.find(name, near.home)))]

    def _complete(self, api: Api, scope: Scope, plan: Plan, near: Neighbourhood) -> None:
        selection, fence = plan.selection, self._fence(scope)
        if len(nodes := selection.inventory.estate.nodes) > MAX_NODES:
            selection.add(under := nodes_under(api, selection, scope, fence))
            near.crowds["any"] |= set() if under else nodes
        crowds = {why: keys - selection.keys for why, keys in near.crowds.items()}
        if any(crowds.values()):
            selection.add(most_changed(api, selection, crowds, plan.catalog, plan.pace, fence))
            selection.passed_over = len(set().union(*crowds.values()) - near.beyond - selection.keys)

    def _renewed(
        self, api: Api, scope: Scope, inventory: Inventory, services: list[str], metrics: Sequence[str] = ()
    ) -> Inventory:
        """A new inventory, if the server has series of any of these services or metrics, which this one lacks."""
        now, fence = time.time(), self._fence(scope)
        self._strange = {name: until for name, until in self._strange.items() if until > now}
        services = [name for name in services if name not in self._strange][:MAX_SOUGHT]
        metrics = [name for name in metrics if name not in self._strange]
        named = (f"{{{matcher}}}" for matcher in self._matchers(services))
        selectors = [promql.narrow(selector, fence) for selector in (*metrics, *named)]
        start, end = int(scope.start.timestamp()), int(scope.end.timestamp())
        with suppress(BackendError):  # the reading will say so if the server is down
            if exist := bool(selectors and self._metrics & api.metric_names(start, end, selectors)):
                inventory = self.inventories.get(api, scope, fence, instead_of=inventory)
            self._strange |= dict.fromkeys([*services, *metrics], now + (STRANGE_SECONDS if exist else ABSENT_SECONDS))
        return inventory

    def _matchers(self, services: Sequence[str]) -> Iterator[str]:
        hosts = (name.rpartition("/")[2] for name in services)
        own = {callee.name for host in hosts if (callee := callee_of(host)) and len(callee.name) <= MAX_NAME_CHARACTERS}
        own |= {name.partition(".")[0] for name in own if name.count(".") == 1}  # NAME.NAMESPACE
        own |= {theirs for theirs, ours in self._settings.rename.items() if ours in own}
        names = f"({'|'.join(map(promql.literal, sorted(own)))})"
        signals = (signal for signals in self._catalog.values() for signal in signals)
        firsts = (signal.service_labels[0] for signal in signals if signal.service_labels)
        for label in dict.fromkeys([*self._settings.service_labels, *firsts]) if own else ():
            pattern = (
                names + ANY_POD_SUFFIX
                if label in POD_LABELS
                else f"(.*/)?{names}([-_]exporter)?"
                if label in JOB_LABELS
                else names
            )
            yield f"{promql.label(label)}=~{promql.quote(pattern)}"

    def _fence(self, scope: Scope) -> tuple[str, ...]:
        return tuple(queries.fence(scope, self._settings))


def _written(key: Key) -> str:
    return f"{key.namespace}/{key.name}"
