"""Chooses the samples that a chart shows."""

import numpy as np

from worker.detect.shifts import Floats
from worker.domain.evidence import MAX_POINTS

AROUND_ONSET = 16  # samples in a row: half of them before it


def thinned(times: Floats, values: Floats, onset: float | None) -> list[tuple[float, float]]:
    """Real samples only, as a mean would hide a short fault: both ends, all near the onset, and the rest's extremes."""
    count = len(times)
    kept = list(range(count))
    if count > MAX_POINTS:
        at = count if onset is None else int(times.searchsorted(onset))
        first = min(max(at - AROUND_ONSET // 2, 1), count - 1 - AROUND_ONSET)
        kept = [0, *range(first, first + AROUND_ONSET), count - 1]
        rest, parts = np.delete(np.arange(count), kept), (MAX_POINTS - len(kept)) // 2
        sizes = len(rest) // parts + (np.arange(parts) < len(rest) % parts)
        ranked, ends = rest[np.lexsort((values[rest], np.repeat(np.arange(parts), sizes)))], sizes.cumsum()
        kept += [*ranked[ends - sizes].tolist(), *ranked[ends - 1].tolist()]
        kept.sort()
    return list(zip(times[kept].round(3).tolist(), values[kept].tolist(), strict=True))
