"""Metric series by entity. A series is read by its `kind` and `unit`, never by its name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from worker.checks.base import Draft, shifted
from worker.checks.inputs.base import ByReplica, Telemetry
from worker.detect.metric_shifts import is_old, series_shifts
from worker.detect.replicas import Fleet, fleets_of
from worker.detect.series import LATENCIES, Series, read_series, start_counters_at_zero
from worker.detect.shifts import Floats, Shift, mean, median, step_of
from worker.detect.spells import spell_above
from worker.domain.entities import Entity, Kind
from worker.domain.evidence import Effect, Finding
from worker.domain.products import product_of_signal
from worker.domain.quantities import counted
from worker.domain.rows import Samples
from worker.domain.scope import Scope

NOUNS = {
    **dict.fromkeys(LATENCIES, "latency"),
    "success": "success rate",
    "up": "share of instances that are up",
    "errors": "error rate",
    **dict.fromkeys(("cpu", "host_cpu"), "CPU use"),
    "cpu_throttling": "CPU throttling",
    **dict.fromkeys(("memory", "host_memory"), "memory use"),
    "io": "I/O",
    "traffic": "request rate",
    "restarts": "restart count",
    "saturation": "saturation",
    "in_flight": "number of open connections or threads",
    "host_network": "network figure",
}
NOISE = 0.005  # a strength that most series reach by chance
MOVED = 0.03  # the strength from which a mean may hide a bad replica
FAILS = 0.3  # and from which the callees are compared too
MAX_COMPARED = 6  # services
OF_REPLICAS = (Effect.SLOW, Effect.FAILING, Effect.CPU, Effect.MEMORY)
FAR = 2  # of `Topology.distances`


class Metrics(Telemetry):
    def __init__(self, table: Iterable[Samples], scope: Scope) -> None:
        super().__init__(table, scope)
        read = read_series(table, scope)
        self._fleets, self._series = fleets_of(read), [series for series in read if not series.replica]
        self._services: dict[str, ServiceMetrics] = {}
        whole = {(series.service, series.metric, series.peer) for series in self._series}
        pooled = (series for fleet in self._fleets.values() for series in fleet.pooled())
        self._series += [series for series in pooled if (series.service, series.metric, series.peer) not in whole]
        start_counters_at_zero(self._series)
        for series in sorted(self._series, key=lambda series: not series.kind.startswith("host_")):
            kind: Kind = "node" if series.kind.startswith("host_") else "service"
            self.entities |= {name: Entity(name, kind=kind) for name in series.edge or [series.service]}
        self.products = {s.service: product for s in self._series if (product := product_of_signal(s.metric))}
        self.edges = {series.edge for series in self._series if series.edge}
        self.partial_edges = {
            s.edge for s in self._series if s.edge and (s.service in self.products or s.metric.startswith("db_client"))
        }
        self.checked = f"{counted(len(self._series), 'series')} of {counted(len(self.entities), 'service')}"

    def inputs(self, distances: Mapping[str, int]) -> Iterator[object]:
        """What is far from the alert sets no scale for what is near, nor does it count as a witness of it."""
        for far in (False, True):
            part = [s for s in self._series if (distances[s.subject] == FAR) == far]
            part = [s for s in part if far or not s.edge or distances[s.edge[0]] < FAR]
            by_subject, means = defaultdict(list), defaultdict(list)
            for series in part:
                by_subject[series.subject].append(series)
                means[series.kind, series.unit].append(mean(series.values))
            typical = {key: fmean(values) for key, values in means.items()}
            grid = max((series.t for series in part), key=len, default=None)
            for name, own in by_subject.items() if grid is not None else ():
                # A host's series under a service's name says nothing about that service.
                own = [series for series in own if not series.kind.startswith("host_")] or own
                self._services[name] = ServiceMetrics(name, own, self.scope, typical, grid)  # type: ignore[arg-type]
        yield from self._services.values()
        yield from self._replicas(self._fleets)

    def closer(self, found: Sequence[Finding], distances: Mapping[str, int], read: ByReplica) -> Iterable[object]:
        """The replicas of the alert's subject, and of the linked services whose means have moved most."""
        moved = [
            finding.subject
            for finding in sorted(found, key=lambda f: (f.subject != self.scope.subject, -f.strength, f.subject))
            if finding.effect in OF_REPLICAS and finding.strength >= MOVED and not finding.until
            if distances.get(finding.subject, FAR) < FAR and finding.subject not in self._fleets
            if self.entities[finding.subject].kind != "node"
        ]
        # A callee that answers wrongly looks well.
        failing = {
            f.subject for f in found if f.effect == Effect.FAILING and f.strength >= FAILS and f.subject in moved
        }
        moved += sorted(callee for caller, callee in self.edges if caller in failing and callee not in self._fleets)
        if not (names := list(dict.fromkeys(moved))[:MAX_COMPARED]) or not (rows := read(names)):
            return []
        return self._replicas(fleets_of(read_series(rows, self.scope)))

    def _replicas(self, fleets: Mapping[str, Fleet]) -> list["Replicas"]:
        return [Replicas(self._services[name], fleet) for name, fleet in fleets.items() if name in self._services]


@dataclass
class ServiceMetrics:
    """The series of one service, database or node, and of the calls to it."""

    name: str
    series: list[Series]
    scope: Scope
    typical: Mapping[tuple[str, str | None], float]  # the neighbours' mean, by kind and unit
    grid: Floats  # the times at which anything was sampled

    def of(self, *kinds: str) -> list[Series]:
        return [series for series in self.series if series.kind in kinds]

    @cached_property
    def rate(self) -> Series | None:
        """Its requests per second."""
        rates = [series for series in self.of("traffic") if series.unit == "1/s"]
        return max(rates, key=lambda series: (not series.peer, series.values.sum()), default=None)

    @cached_property
    def usual_latency(self) -> float | None:
        served = self.of("latency")
        return fmean(median(series.values[: len(series.t) // 3 + 1]) for series in served) if served else None

    def shifts(self, series: Series) -> list[Shift]:
        found = series_shifts(series, self.typical[series.kind, series.unit], self.rate)
        return [shift for shift in found if shift.strength >= NOISE]

    def rises(self, kind: str, weight: float = 1.0) -> list[Draft]:
        """`weight` is how often a rise of this kind is the fault rather than a side effect."""
        return [self.finding(series, shift, weight) for series in self.of(kind) for shift in self.shifts(series)]

    def above(self, kind: str, limit: float, strength: float, noun: str) -> Iterator[Draft]:
        """For figures that are bad from some level on, and by no factor."""
        for series in self.of(kind):
            if shift := spell_above(series.t, series.values, limit):
                finding = self.finding(series, shift, strength, f"The {noun} at {self.name} ({series.metric})")
                if finding.until:  # it must not take the place of another signal's, which still holds
                    finding.variant = "ended"
                yield finding

    def finding(self, series: Series, shift: Shift, weight: float = 1.0, what: str = "", **fields: Any) -> Draft:
        def chart(finding: Finding) -> None:
            finding.points = series.points(self.scope.end.timestamp(), shift.onset)

        whose = f"calls from {series.edge[0]} to {series.edge[1]}" if series.edge else series.service
        return shifted(
            self.scope,
            shift,
            what or f"The {NOUNS.get(series.kind, 'value')} of {whose} ({series.metric})",
            series.unit,
            weight,
            subject=self.name,
            name=series.metric,
            peer=series.peer,
            caller=series.edge[0] if series.edge else None,
            step_seconds=step_of(series.t),
            usual_latency=self.usual_latency,
            from_outside=not self.of("cpu", "memory"),
            illustrate=chart,
            variant="old" if is_old(shift, series.t) else "",
            **fields,
        )


@dataclass
class Replicas:
    """Those of a service that has series of each."""

    service: ServiceMetrics
    fleet: Fleet
