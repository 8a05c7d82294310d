"""Metric series, cleaned and converted to base units."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from worker.detect.shifts import MIN_BEFORE, Floats
from worker.detect.thinning import thinned
from worker.domain.evidence import Edge
from worker.domain.quantities import base_unit
from worker.domain.rows import Samples
from worker.domain.scope import Scope

LATENCIES = ("latency", "client_latency")
SHARES = ("success", "up", "saturation", "cpu_throttling")
COUNTERS = ("errors", "restarts")  # a backend creates these series at the first event
MAX_VALUE = 1e30  # above this a value is a marker for "none", and would overflow


class Replica(NamedTuple):
    """One process. What is not known of it is empty."""

    name: str
    version: str = ""
    node: str = ""
    zone: str = ""


@dataclass
class Series:
    service: str
    metric: str
    kind: str
    unit: str | None
    peer: str | None
    t: Floats
    values: Floats
    replica: Replica | None = None  # None if it is of the whole service

    @property
    def edge(self) -> Edge | None:
        """The call that a per-edge series measures. `latency` is as served, so there the peer is the caller."""
        if not self.peer or self.peer == self.service:
            return None
        return (self.peer, self.service) if self.kind == "latency" else (self.service, self.peer)

    @property
    def subject(self) -> str:
        """Whose health it tells of: a call that is slow or fails speaks of its callee."""
        return edge[1] if (edge := self.edge) else self.service

    def points(self, end: float, onset: float) -> list[tuple[float, float]]:
        """For a chart, in epoch seconds."""
        return [(at, float(f"{value:.6g}")) for at, value in thinned(end + self.t, self.values, end + onset)]


def read_series(given: Iterable[Samples], scope: Scope) -> list[Series]:
    """Up to the scope's end, to which their times are relative."""
    if not (ordered := _each_once(given)):
        return []
    # All at once: on short series, each of numpy's steps costs more than its arithmetic.
    times, numbers = np.concatenate([one.times for one in ordered]), np.concatenate([one.values for one in ordered])
    times = np.rint((times - scope.end.timestamp()) * 1e6) / 1e6  # epoch seconds in a float end at microseconds
    lengths = np.array([len(one.times) for one in ordered])
    idle = np.repeat([one.kind in LATENCIES for one in ordered], lengths) & (numbers == 0)  # it had no requests
    usable = (numbers >= 0) & (numbers <= MAX_VALUE) & (times <= 0) & ~idle
    times, numbers, ends = times[usable], numbers[usable], usable.cumsum()[lengths.cumsum() - 1].tolist()
    found = []
    for samples, start, end in zip(ordered, [0, *ends], ends, strict=False):
        if start == end or not (kind := samples.kind):
            continue
        t, values = times[start:end], numbers[start:end]
        name, metric = samples.instance or samples.version, samples.metric
        replica = Replica(name, samples.version or "", samples.node or "", samples.zone or "") if name else None
        base, factor = base_unit(samples.unit)
        if kind == "success" and (metric or "").endswith("_up"):  # as recordings may have an exporter's word
            kind = "up"
        if kind in LATENCIES and base is None:
            base = "s"
        elif kind in SHARES and base is None:
            base, factor = "share", 0.01 if kind != "cpu_throttling" and values.max() > 1.5 else 1.0
        values = values if factor == 1 else values * factor
        found.append(Series(samples.service, metric or kind, kind, base, samples.peer, t, values, replica))
    return found


def _each_once(given: Iterable[Samples]) -> list[Samples]:
    """Two sources may each have a part of one series. The order is fixed, however they have answered."""
    found: dict[tuple[str, ...], Samples] = {}
    for one in (one for one in given if len(one.times)):
        if (known := found.setdefault(one.key, one)) is not one:
            times, firsts = np.unique(np.concatenate((known.times, one.times)), return_index=True)
            found[one.key] = one._replace(times=times, values=np.concatenate((known.values, one.values))[firsts])
    return [found[key] for key in sorted(found)]


def start_counters_at_zero(found: list[Series]) -> None:
    """Before its first sample a counter was 0, for as long as anything else was recorded."""
    longest = max((series.t for series in found), key=len, default=np.empty(0))
    for series in found:
        if series.kind in COUNTERS and len(earlier := longest[longest < series.t[0]]) >= MIN_BEFORE:
            series.t = np.concatenate((earlier, series.t))
            series.values = np.concatenate((np.zeros(len(earlier)), series.values))
