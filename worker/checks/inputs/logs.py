"""Log lines, by their template and by the request that they belong to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from worker.checks.inputs.base import Telemetry
from worker.checks.inputs.error_lines import ErrorLines
from worker.detect.frames import batches, groups, numbered, timed
from worker.detect.log_lines import Templates, read_lines
from worker.domain import polars as pl
from worker.domain.entities import Entity
from worker.domain.products import PRODUCTS
from worker.domain.quantities import counted
from worker.domain.scope import Scope

MIN_REPEATS = 3
RECOGNISED_BY = 20  # the newest lines of a service


class Logs(Telemetry):
    def __init__(self, table: pl.DataFrame, scope: Scope) -> None:
        super().__init__(table, scope)
        table = timed(table, "time", scope)
        lines, keys = numbered(read_lines(table), ["service", "template"], "line")
        self._error_lines = ErrorLines(table, lines.select("service", "t").filter(lines["error"]), scope)
        self.products = _products(table)
        traced = (pl.col("trace_id") != "").fill_null(False)
        # Without a trace id each line counts as a request of its own.
        trace = pl.when(traced).then(pl.col("trace_id").hash()).otherwise(pl.int_range(pl.len(), dtype=pl.UInt64))
        self.lines = lines = lines.drop("template").with_columns(traced=traced, trace=trace)
        self.templates = Templates(lines, keys)
        requests, uses = [], []
        for (batch,) in batches(lines.select("service", "trace", "line", "t", "error")):
            starts = batch.group_by("service", "trace").agg(pl.col("t").min(), pl.col("error").any())
            requests.append(starts.drop("trace"))
            used = batch.select("service", "trace", "line").unique()
            uses.append(used.join(starts, on=["service", "trace"]).select("line", "t"))
        # For each service, when its requests began and whether they logged an error.
        self.requests = {key[0]: (t, failed) for key, t, failed in groups(pl.concat(requests), ["service"], "error")}
        # For each template, when the requests began that logged it.
        self.uses = {
            k[0]: t for k, t, _ in groups(pl.concat(uses).filter(pl.len().over("line") >= MIN_REPEATS), ["line"])
        }
        traits = lines.group_by("line").agg(pl.col("error", "warning", "traced").any())
        self.errors, self.warnings, self.traced = (set(traits.filter(name)["line"]) for name in traits.columns[1:])
        self.entities = {service: Entity(service) for service, _ in keys}
        self.checked = f"{counted(len(lines), 'log line')} of {counted(len(self.entities), 'service')}"

    def inputs(self, distances: Mapping[str, int]) -> Iterable[object]:
        return [self, self._error_lines]


def _products(table: pl.DataFrame) -> dict[str, str]:
    """A server is known by the shape of its lines, whatever it is called."""
    newest = table.group_by("service").agg(pl.col("message").top_k_by(["t", "message"], RECOGNISED_BY))
    lines = newest.explode("message", empty_as_null=False)
    return {
        service: name
        for name, product in PRODUCTS.items()
        if product.log
        for service in lines.filter(pl.col("message").str.contains(product.log))["service"]
    }
