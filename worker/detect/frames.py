"""From a source's table to the arrays that the detectors read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC
from typing import Any

import numpy as np

from worker.detect.shifts import Floats
from worker.domain import polars as pl
from worker.domain.scope import Scope

BATCH_ROWS = 100_000  # joins of this size stay in the processor's cache; of millions, each row costs twice as much


def timed(table: pl.DataFrame, clock: str, scope: Scope) -> pl.DataFrame:
    """The rows up to the scope's end, with `t` in seconds relative to that end in place of the column `clock`."""
    since_end = (pl.col(clock) - scope.end.astimezone(UTC)).dt.total_microseconds() / 1e6
    return table.with_columns(t=since_end).drop(clock).filter(pl.col("t") <= 0, pl.col("service") != "")


def groups(
    frame: pl.DataFrame, keys: Sequence[str], column: str | None = None
) -> Iterator[tuple[tuple[Any, ...], Floats, Floats]]:
    """Each group's key, times and values, in an order that does not depend on the order of the rows.

    Without a `column` the values are the times again.
    """
    # Sorting numbers within groups is several times cheaper than sorting all rows by their names.
    grouped = frame.group_by(keys).agg("t", values=pl.col(column or "t")).sort(keys)
    if grouped.is_empty():
        return
    times, values = (grouped[name].explode(empty_as_null=False).cast(pl.Float64).to_numpy() for name in ("t", "values"))
    start = 0
    for key, size in zip(grouped.select(keys).iter_rows(), grouped["t"].list.len(), strict=True):
        t, value = times[start : start + size], values[start : start + size]
        if column:
            order = t.argsort()
            if (t[order[1:]] == t[order[:-1]]).any():  # complex numbers sort by both parts
                order = order[(t[order] + 1j * value[order]).argsort(kind="stable")]
            yield key, t[order], value[order]
        else:
            yield key, (ordered := np.sort(t)), ordered
        start += size


def batches(*frames: pl.DataFrame) -> list[tuple[pl.DataFrame, ...]]:
    """The frames cut into parts, with all rows of a `trace` in the same part."""
    count = len(frames[0]) // BATCH_ROWS + 1
    if count == 1:
        return [frames]
    parts = [
        frame.with_columns(batch=pl.col("trace") % count).partition_by("batch", as_dict=True, include_key=False)
        for frame in frames
    ]
    return [tuple(part.get(key, frame.clear()) for part, frame in zip(parts, frames, strict=True)) for key in parts[0]]


def numbered(frame: pl.DataFrame, keys: list[str], name: str) -> tuple[pl.DataFrame, list[tuple[str, ...]]]:
    """Add a number for each combination of `keys`, and list the combinations. Numbers join far faster than text."""
    names = frame.select(keys).unique().sort(keys)
    numbers = frame.lazy().select(keys).join(names.lazy().with_row_index(name), on=keys, maintain_order="left")
    return frame.hstack(numbers.select(name).collect()), names.rows()
