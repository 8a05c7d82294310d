"""Deploys and other changes, up to the end of the window."""

from collections.abc import Iterable

from worker.checks.inputs.base import Telemetry
from worker.domain.entities import Entity
from worker.domain.quantities import counted
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope


class Changes(Telemetry):
    def __init__(self, table: Iterable[ChangeRow], scope: Scope) -> None:
        super().__init__(table, scope)
        self.rows = [row for row in set(table) if row.service and row.time <= scope.end]
        self.entities = {row.service: Entity(row.service) for row in self.rows}
        self.checked = f"{counted(len(self.rows), 'change')} before the alert"
