"""The changes posted to /v1/changes, as a source."""

from datetime import UTC

from worker.domain.entities import Entity
from worker.domain.environments import environment_of
from worker.domain.evidence import Call
from worker.domain.names import Names
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope
from worker.sources.base import (
    POSTED_CHANGES,
    ChangeReading,
    Citation,
    Reading,
    no_changes,
)
from worker.store.changes import Changes


class PostedChanges:
    name = POSTED_CHANGES

    def __init__(self, store: Changes, *, one_cluster: bool) -> None:
        """With `one_cluster`, a change that names no cluster is in the alert's."""
        self._store = store
        self._unnamed = {""} if one_cluster else set()

    def changes(self, scope: Scope, audit: list[Call]) -> ChangeReading:
        posted = self._store.between({scope.cluster, *self._unnamed}, scope.start, scope.end)
        if posted is None:
            return no_changes(self.name)
        entities = [
            Entity(
                change.service, change.namespace or "", environment=environment_of({"env": change.environment or ""})
            )
            for change in posted
        ]
        names = Names([], scope, entities)
        rows = [
            ChangeRow(change.time.astimezone(UTC), name, change.kind, change.version, change.description, change.link)
            for change, entity in zip(posted, entities, strict=True)
            if (name := names.of(entity))
        ]
        return Reading(rows, lambda _: Citation("POST /v1/changes"), entities=names.entities)
