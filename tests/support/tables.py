"""Tests write and read every signal as a data frame, while sources give metrics and changes as lists."""

import polars as pl

from worker.checks import run
from worker.domain.rows import ChangeRow, Samples
from worker.domain.tables import CHANGES
from worker.sources.recording_metrics import metrics_table, series_in


def as_read(frame):
    if "value" in frame.columns:
        return series_in(frame)
    return [ChangeRow(*row) for row in frame.iter_rows()] if frame.schema == CHANGES else frame


def as_frame(table, signal="metrics"):
    """`signal` is for an empty list."""
    if isinstance(table, pl.DataFrame):
        return table
    of_metrics = isinstance(table[0], Samples) if table else signal == "metrics"
    return metrics_table(table) if of_metrics else pl.DataFrame(table, CHANGES, orient="row")


def observe(signal, frame, *arguments):
    return run.observe(signal, as_read(frame), *arguments)
