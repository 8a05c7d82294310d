"""Spans, as the calls between services and the work within them."""

from __future__ import annotations

from worker.checks.inputs.base import Telemetry
from worker.detect.callees import address_calls
from worker.detect.frames import timed
from worker.detect.span_tree import span_tree
from worker.domain import polars as pl
from worker.domain.entities import Entity
from worker.domain.quantities import counted
from worker.domain.scope import Scope

CALL = ["service", "callee"]
TIMING = ["trace", "trace_id", "t", "own"]


class Traces(Telemetry):
    """`tree` and `steps` are those of `span_tree`."""

    def __init__(self, table: pl.DataFrame, scope: Scope) -> None:
        super().__init__(table, scope)
        tree, self.steps = span_tree(timed(table, "start", scope))
        self.tree = tree = address_calls(tree)
        self.calls = tree.select(*TIMING, *CALL, "unanswered", "error").drop_nulls("callee")
        self.work = tree.select(*TIMING, "step").filter(tree["callee"].is_null())
        self.traced = {service for service, _ in self.steps}
        links = tree.select("parent_step", "step").drop_nulls().unique().rows()
        edges = {(self.steps[parent][0], self.steps[child][0]) for parent, child in links}
        self.edges = {edge for edge in edges | set(self.calls.select(CALL).unique().rows()) if edge[0] != edge[1]}
        self.entities = {name: Entity(name) for name in self.traced | {callee for _, callee in self.edges}}
        self.checked = f"{counted(tree['trace'].n_unique(), 'trace')} through {counted(len(self.entities), 'service')}"
