"""From the series of a signal to one for each service and peer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from worker.detect.shifts import Floats
from worker.domain.rows import Samples
from worker.settings.sources import MetricSignal
from worker.sources.prometheus.api import Series
from worker.sources.prometheus.owners import Owner
from worker.sources.prometheus.pace import Timing

Owned = Sequence[tuple[Owner, Series]]
Ends = tuple[str, str | None]  # a service and its peer
Points = tuple[Floats, Floats]  # times and values
NONE: Points = (np.empty(0), np.empty(0))
REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "avg": np.add, "max": np.maximum, "min": np.minimum}


@dataclass
class Answer:
    """What the server has for one signal."""

    signal: MetricSignal
    timing: Timing
    series: list[Series]
    per: list[Series]


def signal_samples(answer: Answer, series: Owned, per: Owned) -> list[Samples]:
    signal = answer.signal
    if not signal.per and "$window" in signal.query:
        series = [(owner, _settled(one, answer.timing)) for owner, one in series]
    values = _combined(series, signal.combine)
    if signal.per:
        totals = _combined(per, "sum").items()
        values = {ends: _ratio(values.get(ends, NONE), total, signal.kind == "errors") for ends, total in totals}
    if signal.unit == "share":  # extrapolated rates overshoot a little
        most = 1 if signal.kind != "saturation" else np.inf
        values = {ends: (times, np.minimum(np.maximum(own, 0), most)) for ends, (times, own) in values.items()}
    return [
        Samples(service, signal.name, signal.kind, signal.unit, peer, times, own)
        for (service, peer), (times, own) in values.items()
        if len(times)
    ]


def _settled(series: Series, timing: Timing) -> Series:
    """A new series' rate is too low until its samples fill the window, which would read as a rise."""
    if series.times[0] <= timing.grid.start:
        return series
    full = series.times >= series.times[0] + timing.window - timing.interval
    return Series(series.labels, series.times[full], series.values[full])


def _combined(owned: Owned, how: str) -> dict[Ends, Points]:
    by_ends = defaultdict(list)
    for owner, series in owned:
        by_ends[owner.service, owner.peer].append((series.times, series.values))
    return {ends: _merged(many, how) if many[1:] else many[0] for ends, many in by_ends.items()}


def _merged(many: list[Points], how: str) -> Points:
    times, values = (np.concatenate(part) for part in zip(*many, strict=True))
    order = times.argsort(kind="stable")
    times, firsts, counts = np.unique(times[order], return_index=True, return_counts=True)
    values = REDUCTIONS[how].reduceat(values[order], firsts)
    return times, values / counts if how == "avg" else values


def _ratio(part: Points, total: Points, absent_is_zero: bool) -> Points:
    """No series of errors yet means no errors so far."""
    times, totals = total
    if times.tobytes() == part[0].tobytes() and np.count_nonzero(totals > 0) == len(totals):  # as nearly all are
        return times, part[1] / totals
    values = np.full(len(times), 0.0 if absent_is_zero else np.nan)
    if len(part[0]):
        at = part[0][:-1].searchsorted(times)
        values = np.where(part[0][at] == times, part[1][at], values)
    known = (totals > 0) & ~np.isnan(values)
    return times[known], values[known] / totals[known]
