"""A signal's table, made ready for the checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from worker.checks.base import Draft, shifted
from worker.detect.shifts import Shift
from worker.domain.entities import Entity
from worker.domain.evidence import Edge, Finding
from worker.domain.rows import Samples
from worker.domain.scope import Scope

ByReplica = Callable[[Sequence[str]], list[Samples]]  # reads the metrics of these services for each replica

MIN_FAULT_S = 60  # a change in spans or logs counts in full once it has lasted this long


class Telemetry:
    def __init__(self, table: Any, scope: Scope) -> None:
        self.scope = scope
        self.entities: dict[str, Entity] = {}
        self.edges: set[Edge] = set()
        self.partial_edges: set[Edge] = set()  # those that leave open what else their ends call
        self.products: dict[str, str] = {}
        self.checked = ""

    def inputs(self, distances: Mapping[str, int]) -> Iterable[object]:
        """What the checks are called with."""
        return [self]

    def closer(self, found: Sequence[Finding], distances: Mapping[str, int], read: ByReplica) -> Iterable[object]:
        """Further inputs, which are worth reading only for what the first have shown."""
        return []

    def shifted(self, shift: Shift, what: str, unit: str, weight: float = 1.0, **fields: Any) -> Draft:
        return shifted(self.scope, shift, what, unit, weight * min(1.0, -shift.onset / MIN_FAULT_S), **fields)
