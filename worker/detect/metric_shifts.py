"""What counts as a change, for each kind of metric."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from worker.detect.series import COUNTERS, LATENCIES, Series
from worker.detect.shifts import (
    BUCKET_S,
    FAILURE_FLOOR,
    MIN_BEFORE,
    RECENT_S,
    SIZE_HALF,
    Floats,
    Shift,
    g_statistic,
    level_shift,
    mean,
    median,
    ramp,
    step_of,
    sure,
)

# (kind, base unit) -> the value below which changes do not matter
FLOORS = {
    ("latency", "s"): 0.01,
    ("client_latency", "s"): 0.01,
    ("success", "share"): 0.002,
    ("errors", "share"): 0.002,
    ("cpu", "cores"): 0.05,
    ("cpu", "share"): 0.05,
    ("cpu_throttling", "share"): 0.1,
    ("memory", "B"): 32 * 2.0**20,
    ("memory", "share"): 0.1,
}
RELATIVE_FLOOR = 0.1  # of the mean, for all others
SIZE_HALVES = {"memory": 0.35, "traffic": 0.35}  # log ratios: these are steadier, so that 40% more is half large
CLIMBERS = ("memory", "traffic")  # kinds that are also tested for a ramp
MEMORY_STEPS_B = (
    2.0**27,
    2.0**29,
)  # heaps and caches grow in steps: one of the first size counts half, the second fully
IDLE_RATE = 0.5  # requests per second; below this, a few requests more are a multiple
FAILURES_G_HALF = 6.0  # the G statistic of the failed requests that counts as half a proof
LONE_SAMPLE = 0.75  # what a rise counts that only the last sample shows
REQUESTS_PER_SAMPLE = 50  # this many requests support a change as much as one more sample
RESTARTS_HALF = 1.2  # the count that is half sure: one restart happens, and three are a loop
LOOP = 2.5  # restarts
WOBBLE = 0.15  # of a count that was extrapolated
STARTING_S, LOOP_PAUSE_S = 120, 900  # after which one restart, and a loop of them, are over
ROOMY, FULL = 0.6, 0.9  # used shares of a limit: below the first a rise is harmless, from the second it counts in full
NUDGE = 0.1  # the floor of a used share, and the log ratio that counts as half large so near a limit
NOW_S = 30  # the samples of this long say how full it is now
SILENT_STEPS, SILENT_S = 3, 60  # a service is gone once it has missed this many samples, for this long
REGULAR = 0.9  # of the samples before that, it must have had this share


def series_shifts(series: Series, typical: float, rate: Series | None) -> list[Shift]:
    """The rise that fits best and, if that is an old one, a recent one on top of it.

    `typical` is the mean of the neighbours' series of this kind and unit, and `rate` the subject's requests per second.
    """
    if not (shift := _shift(series, typical, rate)):
        return []
    if not is_old(shift, series.t) or shift.growing or series.kind == "restarts":
        return [shift]
    since = series.t >= shift.onset
    recent = _shift(replace(series, t=series.t[since], values=series.values[since]), typical, rate)
    return [shift, recent] if recent and not is_old(recent, series.t) else [shift]


def is_old(shift: Shift, t: Floats) -> bool:
    return shift.onset - step_of(t) / 2 <= -RECENT_S


def _shift(series: Series, typical: float, rate: Series | None) -> Shift | None:
    if series.kind == "restarts":
        return _restarts(series)
    if series.kind == "saturation" and series.unit == "share":
        return _saturation(series)
    values = np.clip(1 - series.values, 0, 1) if series.kind == "success" else series.values
    if values.min() == values.max() or not (shift := _rise(series, values, floor_of(series, typical, rate))):
        return None
    if series.kind in (*LATENCIES, "success", "errors"):
        shift = shift._replace(strength=shift.strength * _support(series, shift.onset, rate))
    elif shift.onset == series.t[-1]:
        shift = shift._replace(strength=shift.strength * LONE_SAMPLE)
    return shift._replace(before=1 - shift.before, after=1 - shift.after) if series.kind == "success" else shift


def growth_until_killed(memory: Series, restarted: float) -> Shift | None:
    """A restart frees what leaked, so the growth shows only up to the peak before it."""
    until = int(memory.t.searchsorted(restarted, "right"))
    if until <= MIN_BEFORE:
        return None
    peak = until - int(memory.values[:until][::-1].argmax())
    return _rise(memory, memory.values[:peak], floor_of(memory, 0, None))


def stoppage(own: Sequence[Series], grid: Floats) -> tuple[Series, Shift] | None:
    """When all of a service's series ended or fell to zero while others went on, with the one that lasted longest."""
    lives = [(s, s.t[s.values > 0]) for s in own if not s.peer and s.kind not in (*COUNTERS, "success", "up")]
    series, alive = max(lives, key=lambda life: life[1][-1] if len(life[1]) else -np.inf, default=(None, grid[:0]))
    if series is None or len(alive) < 2 * MIN_BEFORE:
        return None
    missed, step = grid[grid > alive[-1]], step_of(alive)
    if len(missed) < SILENT_STEPS or missed[-1] - alive[-1] < max(SILENT_S, SILENT_STEPS * step):
        return None
    if len(alive) * step < REGULAR * (alive[-1] - alive[0]):
        return None
    return series, Shift(median(series.values[series.values > 0]), 0.0, float(missed[0]), 1.0)


def floor_of(series: Series, typical: float, rate: Series | None) -> float:
    if series.kind in ("success", "errors") and series.unit in ("share", "1/s") and rate and rate.values.any():
        # One failed request moves a sample by more than the usual floor, if there are few requests.
        per_second = mean(rate.values)
        one_request = 1 / (per_second * max(step_of(series.t), BUCKET_S))
        share = min(max(FLOORS["errors", "share"], one_request / 3), FAILURE_FLOOR)
        return share if series.unit == "share" else share * per_second
    if series.kind == "traffic" and series.unit == "1/s":
        return max(IDLE_RATE, RELATIVE_FLOOR * typical, RELATIVE_FLOOR * mean(series.values))
    if series.kind == "host_network":  # retransmits and drops: one a second is nothing, nor is what all nodes have
        return max(typical, 1.0)
    scale = max(mean(series.values), 0 if series.kind == "memory" else typical)
    return FLOORS.get((series.kind, series.unit or ""), RELATIVE_FLOOR * scale) or 1.0


def _rise(series: Series, values: Floats, floor: float) -> Shift | None:
    t, half = series.t[: len(values)], SIZE_HALVES.get(series.kind, SIZE_HALF)
    climb = ramp(t, values, floor, half=half) if series.kind in CLIMBERS else None
    step = None if climb else level_shift(t, values, floor, half=half)
    if step and series.kind == "memory":
        grown = step.after - step.before if series.unit == "B" else 0
        step = step._replace(strength=step.strength * float(np.interp(grown, MEMORY_STEPS_B, (0.5, 1))))
    return climb or step


def _support(series: Series, onset: float, rate: Series | None) -> float:
    """How far (0 to 1) the samples and requests since the onset bear out a figure about requests."""
    step = max(step_of(series.t), BUCKET_S)
    samples = float(series.t[-1] - onset) / step + 1
    if rate is None or not len(rates := rate.values[rate.t >= onset]):
        return samples / (samples + 1)
    requests = mean(rates) * samples * step
    proofs = samples + requests / REQUESTS_PER_SAMPLE
    if series.kind in LATENCIES:
        return proofs / (proofs + 1)
    few = (requests + 2.5) / (requests + 10)  # 3 failures of 3 prove little
    return min(few, _beyond_chance(series, onset, rate)) * proofs / (proofs + 1)


def _beyond_chance(series: Series, onset: float, rate: Series) -> float:
    """A service that fails a request now and then shows steps in its error share that mean nothing."""
    if series.unit not in ("share", "1/s"):
        return 1.0
    step = step_of(series.t)
    requests, values = np.interp(series.t, rate.t, rate.values) * step, series.values
    shares = 1 - values if series.kind == "success" else values
    failures = np.clip(shares * (requests if series.unit == "share" else step), 0, requests)
    k = int(series.t.searchsorted(onset))
    statistic = g_statistic(failures[:k].sum(), requests[:k].sum(), failures[k:].sum(), requests[k:].sum())
    return sure(statistic, FAILURES_G_HALF) if requests[:k].any() else 1.0


def _restarts(series: Series) -> Shift | None:
    """Each rise is a restart, whether the series counts recent ones or all."""
    t, values = series.t, series.values
    if series.unit == "1/s":
        return level_shift(t, values, 1 / RECENT_S)
    rises = np.diff(values).clip(0)
    at = np.flatnonzero(rises > WOBBLE) + 1
    if not len(at):
        return None
    first = int(at[np.flatnonzero(np.diff(t[at], prepend=-np.inf) > LOOP_PAUSE_S)[-1]])  # of the last series of them
    if (count := float(rises[first - 1 :].sum())) < 0.5:
        return None
    before = min(median(values[:first]), float(values[first - 1]))
    # A count of recent restarts stands still in a steady loop.
    over = float(t[at[-1]]) + (STARTING_S if count < LOOP else LOOP_PAUSE_S)
    strength = sure(count, RESTARTS_HALF)
    return Shift(before, float(values[first:].max()), float(t[first]), strength, over if over < t[-1] else None)


def _saturation(series: Series) -> Shift | None:
    """A used share matters by how near it comes to the limit, not by the factor."""
    latest = median(series.values[series.t >= series.t[-1] - NOW_S])
    nearness = min((latest - ROOMY) / (FULL - ROOMY), 1.0)
    if nearness <= 0:
        return None
    t, values = series.t, series.values
    shift = ramp(t, values, NUDGE, half=NUDGE) or level_shift(t, values, NUDGE, half=NUDGE)
    return shift and shift._replace(strength=shift.strength * nearness)


def standing_full(series: Series) -> Shift | None:
    """A limit that was all but used up throughout."""
    if series.kind != "saturation" or series.unit != "share":
        return None
    first, last = median(series.values[:3]), median(series.values[-3:])
    return Shift(first, last, float(series.t[0]), 1.0) if first > ROOMY and last >= FULL else None
