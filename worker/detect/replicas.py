"""A service's replicas on one clock: when each lived, which came together, and their series pooled into one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from worker.detect.series import LATENCIES, Series
from worker.detect.shifts import (
    BUCKET_S,
    Floats,
    step_of,
)

Mask = NDArray[np.bool_]

WARM_UP_S = 45  # a new process is slow and busy for this long at least, whatever its version
NEAR = 0.75  # of a step: a replica has a value at a moment if it has a sample this near
MAX_POINTS = 2000
MAX_RELEASES = 4  # of one service that are compared, the newest first
WAVE_S = 45  # replicas that start within this time of each other came together
SUMMED = ("traffic", "restarts")
FAILURES = ("success", "errors")
BY_REQUEST = (*LATENCIES, *FAILURES)


class Release(NamedTuple):
    """The replicas of one version or, where no versions differ, those that are younger than the others."""

    members: Mask
    version: str
    started: float | None  # None if they are older than what was read


class Fleet:
    """Each metric is a matrix with a row for each replica and a column for each moment. NaN stands for no sample."""

    def __init__(self, members: Sequence[Series]) -> None:
        self.replicas = sorted({series.replica for series in members if series.replica})
        row = {replica: number for number, replica in enumerate(self.replicas)}
        start, end = min(s.t[0] for s in members), max(s.t[-1] for s in members)
        self.step = max(step_of(max((s.t for s in members), key=len)), BUCKET_S, (end - start) / MAX_POINTS)
        self.t = end - self.step * np.arange(round((end - start) / self.step), -1, -1)
        self._values: dict[tuple[str, str, str | None], tuple[Series, Floats]] = {}
        for series in members:
            if (key := (series.metric, series.kind, series.peer)) not in self._values:
                self._values[key] = series, np.full((len(row), len(self.t)), np.nan)
            self._values[key][1][row[series.replica]] = self._on_the_clock(series)  # type: ignore[index]
        self._drop_idle()
        self.alive: Mask = np.any([np.isfinite(values) for _, values in self._values.values()], axis=0)
        first, last = self.alive.argmax(axis=1), len(self.t) - 1 - self.alive[:, ::-1].argmax(axis=1)
        self.born = np.where(first > 1, self.t[first], -np.inf)
        # The first sample of a process and its last cover only a part of their interval.
        gone = np.where(last < len(self.t) - 2, self.t[last], np.inf)
        self._staying = self.t < gone[:, None]
        self._whole = self._staying & (self.t > self.born[:, None])
        self._warm = self._whole & (self.t >= self.born[:, None] + WARM_UP_S)

    def _on_the_clock(self, series: Series) -> Floats:
        if series.t.tobytes() == self.t.tobytes():  # as from one range query
            return series.values
        after = series.t.searchsorted(self.t).clip(max=len(series.t) - 1)
        nearest = np.minimum(abs(series.t[after] - self.t), abs(series.t[(after - 1).clip(0)] - self.t))
        reach = NEAR * max(self.step, step_of(series.t))
        return np.where(nearest <= reach, np.interp(self.t, series.t, series.values), np.nan)

    def _drop_idle(self) -> None:
        """Exporters write 0 for a process that is gone, and for the success of one that had no requests.

        Where all replicas are so, that is the service's own state, and stays.
        """
        own = [(series.kind, values) for series, values in self._values.values() if not series.peer]
        signs = [values > 0 for kind, values in own if kind in ("latency", "traffic")]
        serving = np.any(signs, axis=0) if signs else np.ones((1, 1), bool)
        idle = ~serving & serving.any(axis=0)
        for kind, values in own:
            if kind in FAILURES:
                values[idle & ((values == 0) | (values == 1))] = np.nan
            elif kind in ("cpu", "memory"):
                values[(values == 0) & (values > 0).any(axis=0)] = np.nan

    def of(self, *kinds: str) -> list[tuple[Series, Floats]]:
        """For each metric as served: any one of its series, and its values. Warm-up excuses all but failures."""
        own = (entry for entry in self._values.values() if entry[0].kind in kinds and not entry[0].peer)
        return [(s, np.where(self._staying if s.kind in FAILURES else self._warm, v, np.nan)) for s, v in own]

    @cached_property
    def requests(self) -> Floats | None:
        rates = [values for series, values in self._values.values() if series.kind == "traffic" and not series.peer]
        return max(rates, key=np.nansum, default=None)

    def pooled(self) -> Iterator[Series]:
        """As the whole service: requests add up, each counts once in latency and shares, and use is the mean."""
        for series, values in self._values.values():
            adds_up = series.kind in SUMMED or (series.kind == "errors" and series.unit != "share")
            known = np.isfinite(values)
            if not adds_up:
                known &= self._whole | ~(known & self._whole).any(axis=0)
            weights = known.astype(float)
            if self.requests is not None and series.kind in BY_REQUEST and not adds_up:
                weights *= np.nan_to_num(self.requests) + 1e-9
            if not (at := known.any(axis=0)).any():
                continue
            sums = (np.nan_to_num(values) * weights).sum(axis=0)[at]
            yield replace(series, t=self.t[at], values=sums / (1 if adds_up else weights.sum(axis=0)[at]), replica=None)

    @cached_property
    def releases(self) -> list[Release]:
        versions = np.array([replica.version for replica in self.replicas])
        if len(named := set(versions.tolist()) - {""}) > 1:
            groups = [(versions == version, version) for version in sorted(named)]
        else:  # a label that is the same on all may be one that no release changes
            births = np.unique(self.born)
            waves = births[1:][np.diff(births) > max(WAVE_S, self.step)]
            # Of a rollout in many waves, it is the first that tells the new from the old.
            groups = [(self.born >= at, "") for at in {*waves[: MAX_RELEASES // 2], *waves[-MAX_RELEASES // 2 :]}]
        found = [Release(members, version, self.started(members)) for members, version in groups]
        return sorted(found, key=lambda release: -(release.started or -np.inf))[:MAX_RELEASES]

    def started(self, members: Mask) -> float | None:
        return float(first) if np.isfinite(first := self.born[members].min()) else None


def fleets_of(series: Iterable[Series]) -> dict[str, Fleet]:
    by_service = defaultdict(list)
    for one in (one for one in series if one.replica):
        by_service[one.service].append(one)
    return {name: Fleet(members) for name, members in by_service.items()}
