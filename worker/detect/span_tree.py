"""Spans in their place in the trace: who called whom, and whose time and errors are whose."""

from __future__ import annotations

from worker.detect.frames import batches, numbered
from worker.domain import polars as pl

ID_IN_PATH = r"(?-u)/(?:[0-9a-fA-F-]{16,}|\d+)\b"


def span_tree(spans: pl.DataFrame) -> tuple[pl.DataFrame, list[tuple[str, ...]]]:
    """A row for each span, and the (service, operation) that each `step` number stands for.

    `own` is a span's time outside its children, `origin` an error that none of them has, and `callee` the service
    that answered a call. Only parents and their direct children are joined, so missing parents and cycles do no harm.
    """
    trace, parent_id = pl.col("trace_id").hash(), pl.col("parent_id")
    spans = spans.filter(
        pl.col("trace_id").is_not_null(), pl.col("span_id").is_not_null(), pl.col("duration_us") >= 0
    ).select(
        "trace_id",
        "service",
        "peer",
        "t",
        pl.col("operation").fill_null(""),
        pl.col("error").fill_null(False),
        seconds=pl.col("duration_us") / 1e6,
        trace=trace,
        span=trace ^ pl.col("span_id").hash(1),
        parent=pl.when(parent_id != pl.col("span_id")).then(trace ^ parent_id.hash(1)),
    )
    spans, steps = numbered(_without_ids(spans), ["service", "operation"], "step")
    tree = pl.concat(_related(batch) for (batch,) in batches(spans.drop("operation")))

    services = pl.lit(pl.Series([service for service, _ in steps], dtype=pl.String))
    caller, child = services.gather(pl.col("parent_step")), services.gather(pl.col("child_step"))
    # The span that a request arrives with is no call, even where a callee's span is its only child.
    root_call = caller.is_null() & (pl.col("children").max().over("step") == 1)
    is_call = caller.eq_missing(pl.col("service")) | root_call | pl.col("peer").is_not_null()
    tree = tree.with_columns(peer=pl.when(pl.col("peer").ne_missing(caller)).then("peer"))
    return tree.with_columns(
        callee=pl.when(is_call, pl.col("children") == 1, child != pl.col("service")).then(child)
    ), steps


def _without_ids(spans: pl.DataFrame) -> pl.DataFrame:
    """Spans that are named after a whole URL would each be an operation of their own."""
    names = spans["operation"].unique()
    names = names.filter(names.str.contains(ID_IN_PATH))
    return spans.with_columns(pl.col("operation").replace(names, names.str.replace_all(ID_IN_PATH, "/{id}")))


def _related(spans: pl.DataFrame) -> pl.DataFrame:
    if spans["span"].n_unique() < len(spans):  # delivered twice, or fetched by two queries
        spans = spans.sort("t", "step", "seconds", "parent", "error").unique("span", keep="first")
    t, seconds = pl.col("t"), pl.col("seconds")
    children = (
        spans.with_columns(end=t + seconds)
        .group_by(span="parent")
        .agg(
            total=seconds.sum(),
            first=t.min(),
            last=pl.col("end").max(),
            children=pl.len(),
            child_step=pl.col("step").min(),
            child_failed=pl.col("error").any(),
        )
    )
    busy = pl.min_horizontal("total", pl.col("last") - pl.col("first")).fill_null(0)  # children may overlap
    return (
        spans.join(children, on="span", how="left")
        .join(spans.select(parent="span", parent_step="step"), on="parent", how="left")
        .with_columns(
            pl.col("children").fill_null(0),
            own=(seconds - busy).clip(0).round(6),
            origin=pl.col("error") & ~pl.col("child_failed").fill_null(False),
        )
        .drop("total", "first", "last", "child_failed", "seconds")
    )
