"""Changes that nobody has to post: new versions, and reloads of a configuration."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from worker.domain import promql
from worker.domain.entities import Entity
from worker.domain.evidence import Finding
from worker.domain.names import Names
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope
from worker.settings.sources import MetricSignal, PrometheusSettings
from worker.sources.base import ChangeReading, Citation, Reading
from worker.sources.prometheus import queries, versions
from worker.sources.prometheus.api import Api, Grid, Series
from worker.sources.prometheus.owners import Owners
from worker.sources.releases import releases_in
from worker.topology.estate import Estate

# Prometheus, Alertmanager, Caddy, Traefik and ingress-nginx give the time. Their `…_successful` is a yes or a no.
OF_RELOADS = re.compile(r"(?!\w*exporter_)\w+_last_reload_(success(ful)?_timestamp_seconds|success)")
STEP_SECONDS, MAX_POINTS = 30, 400
STARTING_SECONDS = 60  # a process that starts loads its configuration too; replicas reload within this of each other
ROUTINE = 6  # reloads: a proxy that has more follows its endpoints, and nobody has changed it

OF_TARGETS = MetricSignal(name="versions", kind="other", query="build_info", combine="max")
OF_PODS = OF_TARGETS.model_copy(
    update={"name": "images", "query": versions.IMAGES, "service_labels": ("exported_pod", "pod")}
)


def read_changes(
    api: Api,
    scope: Scope,
    settings: PrometheusSettings,
    metrics: set[str],
    estate: Estate,
    near: Sequence[Sequence[str]],
    link: Callable[[str, Grid], str],
) -> ChangeReading:
    """`metrics` are those that exist, and each of `near` has the matchers of some of the neighbourhood's series."""
    start, end = int(scope.start.timestamp()), int(scope.end.timestamp())
    grid = Grid(start, end, max(STEP_SECONDS, (end - start) // MAX_POINTS))
    asked = {
        queries.grouped(query, signal, settings, more=versions.LABELS): signal
        for matchers in near
        for query, signal in _queries(metrics, matchers)
    }
    found = [(asked[query], one) for query, many in api.union({q: q for q in asked}, grid).items() for one in many]
    owners = Owners(((signal, series.labels) for signal, series in found), None, settings)
    owned = [(_known(said.entity, estate), one) for signal, one in found if (said := owners.ends(signal, one.labels))]
    names = Names([], scope, (entity for entity, _ in owned))
    named = [(name, series) for entity, series in owned if (name := names.of(entity))]
    reloads = [(name, series) for name, series in named if OF_RELOADS.fullmatch(series.labels[versions.METRIC])]
    seen = versions.sightings(
        (name, "", one) for name, one in named if versions.OF_VERSIONS.fullmatch(one.labels[versions.METRIC])
    )
    table = [*releases_in(seen), *_reloads(reloads, start)]

    def cite(change: Finding) -> Citation:
        own = (one for name, one in (reloads if change.name == "config" else named) if name == change.subject)
        labels = next(
            one.labels for one in own if change.name == "config" or versions.version_in(one.labels) == change.version
        )
        signal = OF_PODS if labels[versions.METRIC] == versions.IMAGES else OF_TARGETS
        said = owners.ends(signal, labels)
        query = promql.narrow(labels[versions.METRIC], queries.matching([labels], said.labels if said else ()))
        return Citation(query, link(query, grid))

    changed = {row.service for row in table}
    return Reading(table, cite, gaps=api.gaps, entities={n: e for n, e in names.entities.items() if n in changed})


def tells_of_changes(metric: str) -> bool:
    return bool(versions.OF_VERSIONS.fullmatch(metric) or OF_RELOADS.fullmatch(metric))


def _queries(metrics: set[str], matchers: Sequence[str]) -> Iterator[tuple[str, MetricSignal]]:
    if own := {name for name in metrics if versions.OF_VERSIONS.fullmatch(name)} - {versions.IMAGES}:
        yield versions.selector(own, matchers), OF_TARGETS
    if versions.IMAGES in metrics:
        yield versions.selector([versions.IMAGES], matchers), OF_PODS
    if own := set(filter(OF_RELOADS.fullmatch, metrics)):
        started = f"max by (job, instance) ({promql.narrow('process_start_time_seconds', matchers)})"
        later = f"> on (job, instance) group_left () ({started} + {STARTING_SECONDS})"
        yield f"({versions.selector(own, matchers)} {later})", OF_TARGETS


def _known(entity: Entity, estate: Estate) -> Entity:
    """A pod knows only its workload, and the map knows the service that it runs."""
    keys = [key for key in estate.find(entity.name, entity.namespace) if key.namespace == entity.namespace]
    return entity._replace(name=keys[0].name) if len(keys) == 1 else entity


def _reloads(found: Sequence[tuple[str, Series]], start: int) -> Iterator[ChangeRow]:
    times = defaultdict(set)
    for name, series in found:
        times[name].update(series.values[(series.values >= start) & (series.values <= series.times + 1)].tolist())
    for name, own in sorted(times.items()):
        ordered = np.sort(list(own))
        firsts = ordered[np.diff(ordered, prepend=-np.inf) > STARTING_SECONDS]
        for at in firsts if len(firsts) <= ROUTINE else ():
            yield ChangeRow(datetime.fromtimestamp(at, UTC), name, "config", None, "It reloaded its configuration.")
