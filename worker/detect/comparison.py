"""Some of a service's replicas, held against the others at the same moments."""

import numpy as np

from worker.detect.replicas import Fleet, Mask
from worker.detect.shifts import (
    MIN_BEFORE,
    MIN_NOISE,
    Floats,
    Shift,
    change_point,
    g_statistic,
    large,
    mean,
    median,
    quantile,
    sure,
)

RECENT = 3  # samples that tell how a replica is now
MAX_SAMPLES = 6  # neighbouring samples are not independent, so more prove no more
LONE_SAMPLE = 0.35  # what a difference counts that only one sample shows
Z_HALF = 3.0  # twins at one moment differ less by chance than a service does from its own past
CHANCE_Z = 1.5  # what a difference counts that like replicas have shown before
G_HALF = 15.0  # the G statistic of their failed requests that counts as half sure
FAINT = 0.05  # a difference of a lesser size is not looked into: nearly all are
RETURNS = 0.8  # of the widest difference: this much is the same trouble again
VERSIONS_DIFFER = 0.12  # the log ratio by which a new replica usually differs from the others, and harmlessly


def outliers(values: Floats, floor: float) -> Mask | None:
    """Those above the widest gap between the replicas' present values, if they are at most half of them."""
    recent = values[:, -RECENT:]
    present = np.flatnonzero(np.isfinite(recent).any(axis=1))
    if len(present) < 2:
        return None
    levels = np.log(_middle(recent[present].T) + floor)
    order = np.argsort(-levels, kind="stable")
    count = int((-np.diff(levels[order]))[: len(order) // 2].argmax()) + 1
    members = np.zeros(len(values), bool)
    members[present[order[:count]]] = True
    return members


def side_by_side(values: Floats, members: Mask) -> tuple[Floats, Floats]:
    """The middle one of the members, and of the others. Of two, the one that makes them more alike."""
    return _middle(values[members]), _middle(values[~members], upper=True)


def worse(fleet: Fleet, values: Floats, members: Mask, floor: float, half: float, *, of_requests: bool) -> Shift | None:
    """How the members stand above the others. `before` is the others' value, at the same moments.

    `half` is the log ratio that counts as half large. With `of_requests`, the values are shares of the requests.
    """
    ill, well = side_by_side(values, members)
    if not (both := np.isfinite(ill + well)).any():
        return None
    t, logs, started = fleet.t[both], np.log(values + floor), fleet.started(members)
    own = np.log(ill + floor)
    gaps = (own - np.log(well + floor))[both]
    noise, spread = _scatter(logs[~members])
    if started is None:  # what counts is how much further apart they are than they were, by a rise of their own
        if (k := change_point(t, gaps, MIN_BEFORE, 1)) is None:
            return None
        gaps, spread = np.minimum(gaps - max(median(gaps[:k]), 0), own[both] - median(own[both][:k])), 0.0
    else:  # new replicas have no past of their own: they should be as the others are
        lead_in = np.arange(-MIN_BEFORE, 0.0)
        padded = np.concatenate((lead_in * fleet.step + t[0], t)), np.concatenate((0 * lead_in, gaps))
        k = (change_point(*padded, MIN_BEFORE, 1) or MIN_BEFORE) - MIN_BEFORE
        spread = max(spread, VERSIONS_DIFFER)
    last = gaps[k:][-max(2, min((len(gaps) - k) // 2, MAX_SAMPLES)) :]
    rise, usual = min(median(last), median(gaps[-RECENT:])), median(well[both][-len(last) :])
    if len(spell := gaps[k:]) > RECENT:  # trouble that comes and goes may be away just now
        middle = (len(spell) + 1) // 2
        rise = max(rise, min(mean(spell[:middle]), mean(spell[middle:])) * _returns(spell))
    if growing := len(gaps) >= RECENT and np.diff(gaps[-RECENT:]).min() > 2 * noise:
        rise, last = float(gaps[-1]), gaps[-1:]
    if (later := own[np.isfinite(own) & (fleet.t > t[-1])]).size:  # the others are gone: it must have stayed so
        rise = min(rise, quantile(np.sort(later), 0.2) - np.log(usual + floor))
    if started is not None and k < RECENT and len(gaps) < MAX_SAMPLES:  # it may be on its way down still
        rise -= max(0.0, float(gaps[0] - gaps[-1]) - 2 * noise) / 2
    if large(rise, half) < FAINT:
        return None
    samples = min(len(gaps) - k, MAX_SAMPLES)
    by_chance = _widest(logs[:, fleet.t < t[k]], min(samples, RECENT)) / CHANCE_Z
    z = rise / max(float(np.hypot(spread, noise / np.sqrt(len(last)))), by_chance, MIN_NOISE)
    sureness = sure(z, Z_HALF) * (1 if samples > 1 else 0 if later.size else LONE_SAMPLE)
    if of_requests and fleet.requests is not None:
        sureness = _beyond_chance(values, fleet.requests * fleet.step * (both & (fleet.t >= t[k])), members)
    strength = sureness * large(rise, half)
    onset = started if started is not None and t[k] <= t[0] + fleet.step else float(t[k])
    now = median(ill[both][-len(last) :]) if median(last) >= rise else float(ill[both][k:].mean())
    return Shift(usual, now, onset, strength, growing=bool(growing))


def _beyond_chance(shares: Floats, requests: Floats, members: Mask) -> float:
    """A replica gets few requests, so that a single failure is a large share."""
    failures, requests = np.nan_to_num(shares * requests), np.nan_to_num(0 * shares + requests)
    counts = (float(each[rows].sum()) for rows in (~members, members) for each in (failures, requests))
    return sure(g_statistic(*counts), G_HALF)


def _middle(rows: Floats, *, upper: bool = False) -> Floats:
    """Of each column. NaN sorts last."""
    if len(rows) < 2:
        return rows[0].copy() if len(rows) else np.full(rows.shape[1], np.nan)
    counts = np.isfinite(rows).sum(axis=0)
    places = counts // 2 if upper else (counts - 1) // 2  # where all are NaN, any place will do
    middle: Floats = np.sort(rows, axis=0)[places, np.arange(rows.shape[1])]
    return middle


def _returns(gaps: Floats) -> bool:
    """Whether it has been near its worst in the later half too. A warm-up has not."""
    return bool(gaps[len(gaps) // 2 :].max() >= RETURNS * gaps.max())


def _widest(logs: Floats, samples: int) -> float:
    """The most that any replica has risen above the others for so many samples. Real noise has long tails."""
    if logs.shape[1] < samples + MIN_BEFORE:
        return 0.0
    above = logs - _middle(logs)
    above -= _middle(above.T)[:, None]
    held = np.lib.stride_tricks.sliding_window_view(above, samples, axis=1).min(axis=2)
    return float(np.nan_to_num(held).max())


def _scatter(logs: Floats) -> tuple[float, float]:
    """Of like replicas: how much each varies from one moment to the next, and how much they differ for good."""
    steps = np.diff(logs, axis=1)
    steps = np.sort(np.abs(steps[np.isfinite(steps)]))
    offsets = _middle((logs - _middle(logs)).T)
    offsets = offsets[np.isfinite(offsets)]
    # Most samples of an error share are 0, so the median step would say that it never moves.
    return quantile(steps, 0.8) / 1.8 if steps.size else 0.0, float(offsets.std()) if offsets.size else 0.0
