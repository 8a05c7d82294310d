"""The detectors that all signals share: a level, a slope, a share or a slow tail that rose.

Times are seconds relative to the end of the data, in ascending order.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RECENT_S = 1320  # most faults fire their alert within a `for` of 15 minutes, a window of 5, and 2 of waiting
MIN_AFTER_S = 20  # a change must have lasted this long to be seen at all
BUCKET_S = 5  # means over this long turn spiky fine-grained data into a level
PAUSE_S = 180  # trouble that returns after this long is new trouble
OVER_S, OVER_SAMPLES = 60, 3  # trouble is over once things have been normal for this long
OVER_HITS = 6  # or once this many hits that were to be expected did not come
MIN_BEFORE = 4  # samples that make a baseline
MIN_EVENTS = 8  # a pattern seen in fewer traces or lines is no pattern
MIN_NOISE = 0.05  # log ratio: no baseline is taken to be steadier than 5%
MIN_RAMP = 5  # samples that tell a slope from a step
Z_HALF = 6.0  # the robust z that counts as half sure
G_HALF = 20.0  # the G statistic of a changed share that counts as half sure
SIZE_HALF = 0.7  # the log ratio that counts as half large: a doubling
FAILURE_FLOOR = 0.02  # a share of failures in sampled requests that is small enough to be everyday noise
FLAT = 0.02  # of the whole growth: up to here a series has not yet begun to grow
MIN_TREND_POINTS = 4
TAIL_FACTOR = 2.0  # times the usual 90th percentile: a value above this is in the slow tail
TAIL_SHARE_HALF = 0.03  # the share of values in the slow tail that counts as half large


class Shift(NamedTuple):
    before: float
    after: float
    onset: float
    strength: float  # how sure times how large, 0 to 1
    until: float | None = None  # None while it lasts
    growing: bool = False


class ShareShift(NamedTuple):
    before: float
    after: float
    onset: float
    sureness: float
    until: float | None = None

    def of_all(self) -> Shift:
        """Sized by the part of all events that changed. Shares that move with the mix of requests need this."""
        return Shift(*self[:3], self.sureness * (self.after - self.before) / (1 - self.before), self.until)

    def of_failures(self) -> Shift:
        """Sized also by the factor, because failures that go from none to a tenth are an incident."""
        factor = large(math.log((self.after + FAILURE_FLOOR) / (self.before + FAILURE_FLOOR)))
        return Shift(*self[:3], max(self.of_all().strength, self.sureness * factor), self.until)


def quantile(ordered: Floats, q: float) -> float:
    """Of sorted values. On short series numpy's own spends ten times as long on its arguments."""
    index, part = divmod(q * (len(ordered) - 1), 1)
    low = float(ordered[int(index)])
    return low + part * (float(ordered[int(index) + 1]) - low) if part else low


def median(values: Floats) -> float:
    (ordered := values.copy()).sort()
    return quantile(ordered, 0.5)


def mean(values: Floats) -> float:
    return float(np.add.reduce(values)) / len(values)


def step_of(t: Floats) -> float:
    return median(t[1:] - t[:-1]) if len(t) > 1 else 0.0


def sure(statistic: float, half: float) -> float:
    return statistic**2 / (statistic**2 + half**2)


def large(log_ratio: float, half: float = SIZE_HALF) -> float:
    return log_ratio / (log_ratio + half) if log_ratio > 0 else 0.0


def change_point(t: Floats, x: Floats, min_before: int, min_after: int) -> int | None:
    """The index of the first sample after the upward step that fits best."""
    n = len(x)
    if (last := min(n - min_after, int(t.searchsorted(-MIN_AFTER_S, "right")))) < min_before:
        return None
    k, sums = np.arange(min_before, last + 1, dtype=float), x.cumsum()
    head, rest = sums[min_before - 1 : last], n - k
    gain = ((sums[-1] - head) / rest - head / k) * np.sqrt(k * rest)
    gain[t[min_before : last + 1] <= t[min_before - 1 : last]] = 0  # events of one instant have no order
    best = int(gain.argmax())
    return min_before + best if gain[best] > 1e-9 else None


def bucketed(t: Floats, values: Floats) -> tuple[Floats, Floats]:
    bucket = np.ceil(t / BUCKET_S)
    opens = bucket[1:] != bucket[:-1]
    if np.count_nonzero(opens) == len(opens):
        return t, values
    first = np.flatnonzero(np.concatenate(([True], opens)))
    return t[first], np.add.reduceat(values, first) / np.diff(first, append=len(t))


def level_shift(
    t: Floats, values: Floats, floor: float, *, half: float = SIZE_HALF, min_before: int = MIN_BEFORE, jitter: float = 0
) -> Shift | None:
    """A lasting rise of non-negative values. `floor` is added first, so that 1 ms to 3 ms is no tripling.

    `jitter` is the noise to expect of single values: a short baseline may look steady by chance.
    """
    if len(t) <= min_before:
        return None
    t, values = bucketed(t, values)
    x = np.log(values + floor)
    if (k := change_point(t, x, min_before, 1)) is None:
        return None
    halfway = k
    if t[k] < -RECENT_S / 2:
        k = _foot(x, k, min_before)
    before, after = np.sort(x[:k]), x[k:]
    usual = quantile(before, 0.5)
    # A spike that has passed is no shift: the last third has to bear it out. Of a long climb, that is the height.
    latest = median(after[-max(1, len(after) // 3) :]) - usual
    rise = latest if halfway - k > len(after) / 10 else min(median(x[halfway:]) - usual, 2 * latest)
    if rise <= 0:
        return None
    noise = max((quantile(before, 0.9) - usual) / 1.28, MIN_NOISE, jitter / math.sqrt(min(k, len(after))))
    z = rise / noise * math.sqrt(min(len(after), 4))  # neighbouring samples are not independent
    strength = sure(z, Z_HALF) * large(rise, half)
    first, until = last_spell(t[halfway:], x[halfway:] > usual + rise / 3)
    return Shift(
        median(values[:k]),
        median(values[halfway + first :]),
        float(t[halfway + first if first else k]),
        strength,
        until,
    )


def _foot(x: Floats, k: int, min_before: int) -> int:
    """Where a rise left the baseline. The best step through one that goes on worsening lies halfway up."""
    early = np.sort(x[: max(min_before, k // 3)])
    normal = np.flatnonzero(x[:k] <= quantile(early, 0.9) + MIN_NOISE)
    return max(int(normal[-1]) + 1, min_before)


def last_spell(t: Floats, ill: NDArray[np.bool_]) -> tuple[int, float | None]:
    """The index at which the last spell of trouble began, and the time at which it ended, if it has."""
    if not len(at := ill.nonzero()[0]):
        return 0, None
    pauses = (at[1:] - at[:-1] > OVER_SAMPLES).nonzero()[0]
    lengths = t[at[pauses + 1]] - t[at[pauses] + 1]
    long = pauses[lengths >= PAUSE_S]
    quiet = t[at[-1] + 1 :]
    # What comes and goes is over only once it has stayed away for longer than it used to.
    over = len(quiet) >= OVER_SAMPLES and quiet[-1] - quiet[0] >= max([OVER_S, *(2 * lengths[lengths < PAUSE_S])])
    return int(at[long[-1] + 1]) if len(long) else 0, float(quiet[0]) if over else None


def ramp(t: Floats, values: Floats, floor: float, *, half: float = SIZE_HALF) -> Shift | None:
    """A climb that lasts to the end, where a bend fits the values better than any step. It may be of any age."""
    t, values = bucketed(t, values)
    n = len(t)
    if n < MIN_BEFORE + MIN_RAMP or (latest := median(values[-3:])) <= mean(values[: n // 2]) * (1 + MIN_NOISE):
        return None

    def from_each(terms: Floats) -> Floats:
        return terms[::-1].cumsum()[::-1][: n - MIN_RAMP]

    # Least squares of the values on max(0, t - bend), for every bend at once.
    centred, bends, count = values - mean(values), t[: n - MIN_RAMP], from_each(np.ones(n))
    total = from_each(t) - count * bends
    variance = from_each(t * t) - 2 * bends * from_each(t) + count * bends**2 - total**2 / n
    covariance = from_each(t * centred) - bends * from_each(centred)
    fit = covariance / np.sqrt(variance)
    splits = np.arange(1, n)
    k = int(fit.argmax())
    if fit[k] <= (-centred.cumsum()[:-1] * np.sqrt(n / (splits * (n - splits)))).max():
        return None
    usual = median(values[: max(k + 1, 3)])
    if (rise := math.log((latest + floor) / (usual + floor))) <= 0:
        return None
    residuals = values - covariance[k] / variance[k] * np.maximum(t - t[k], 0)
    noise = max(1.48 * median(np.abs(residuals - median(residuals))) / (usual + floor), MIN_NOISE)
    return Shift(usual, latest, float(t[k + 1]), sure(2 * rise / noise, Z_HALF) * large(rise, half), growing=True)


def g_statistic(hits_before: float, before: float, hits_after: float, after: float) -> float:
    """The likelihood-ratio test of whether two shares differ."""

    def fit(hits: float, trials: float) -> float:
        return sum(count * math.log(count / trials) for count in (hits, trials - hits) if count > 0)

    return 2 * (fit(hits_before, before) + fit(hits_after, after) - fit(hits_before + hits_after, before + after))


def share_shift(t: Floats, hit: Floats) -> ShareShift | None:
    """A lasting rise in the share of events that are hits. How many events were sampled when does not move it."""
    if not hit.any() or (k := change_point(t, hit, MIN_EVENTS, 3)) is None:
        return None
    share = compare_shares(float(hit[:k].sum()), k, float(hit[k:].sum()), len(hit) - k, float(t[k]))
    return with_end(share, t, t[hit > 0])


def with_end(share: ShareShift, t: Floats, hits: Floats) -> ShareShift:
    """A share that had fallen back to where it was has ended. `t` are the times of all events."""
    k = int(t.searchsorted(share.onset))
    hits = hits[hits >= share.onset]
    ends = t.searchsorted(hits, "right")
    # The spell ends with the hit up to which hits are furthest ahead of half their rise.
    last = int((np.arange(1, len(hits) + 1) - (ends - k) * (share.before + share.after) / 2).argmax())
    quiet, during = t[ends[last] :], (last + 1) / (ends[last] - k)
    since = len(hits) - last - 1
    over = len(quiet) * during >= max(OVER_HITS, 5 * since) and quiet[-1] - quiet[0] >= OVER_S
    return share._replace(until=float(quiet[0])) if over else share


def compare_shares(hits_before: float, before: int, hits_after: float, after: int, onset: float) -> ShareShift:
    sureness = sure(g_statistic(hits_before, before, hits_after, after), G_HALF)
    return ShareShift(hits_before / before, hits_after / after, onset, sureness)


def tail_shift(t: Floats, values: Floats, floor: float) -> Shift | None:
    """A rise in the share of values far above the usual ones, which leaves the median where it was.

    The shift's values are those of the quantile that lies in the middle of the slow part.
    """
    if len(t) < 2 * MIN_EVENTS:
        return None
    far = TAIL_FACTOR * (quantile(np.sort(values[: len(t) // 3]), 0.9) + floor)
    if not (share := share_shift(t, (values > far).astype(float))):
        return None
    k, middle = int(t.searchsorted(share.onset)), 1 - share.after / 2
    if k < MIN_EVENTS or values[k + (len(t) - k) // 2 :].max() <= far:  # a burst that has passed
        return None
    before, after = quantile(np.sort(values[:k]), middle), quantile(np.sort(values[k:]), middle)
    size = large(math.log((after + floor) / (before + floor))) * large(share.after - share.before, TAIL_SHARE_HALF)
    return Shift(before, after, share.onset, share.sureness * size, share.until)


def trend(times: Floats, used: Floats) -> tuple[int, float | None]:
    """The point at which the growth began, 0 if before the first; and its present rate."""
    if len(times) < MIN_TREND_POINTS:
        return 0, None
    growth = used[-1] - used.min()
    if growth <= 0:
        return 0, 0.0
    onset = int(np.flatnonzero(used <= used.min() + FLAT * growth)[-1])
    if onset <= 2 * FLAT * len(times):
        onset = 0
    # The later half, as growth may have sped up or stopped. A median of slopes is not moved by one jump.
    start = min((onset + len(times)) // 2, len(times) - MIN_TREND_POINTS)
    t, y = times[start:], used[start:]
    apart = len(t) // 2
    return onset, float(np.median((y[apart:] - y[:-apart]) / (t[apart:] - t[:-apart])))
