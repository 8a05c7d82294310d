"""Lets the investigations of a storm share what they find, across workers."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from worker.domain.alerts import digest
from worker.domain.deadline import seconds_left
from worker.domain.evidence import Observation
from worker.domain.scope import Scope
from worker.domain.survey import Survey
from worker.store import keys
from worker.store.lua import Script, ms

if TYPE_CHECKING:
    import redis

STORM_THREADS = 5  # in one cluster and namespace, with windows that end within the tolerance of each other
TOLERANCE_SECONDS = 60  # how far a shared window may end from a thread's own
KEEP_SECONDS = 600  # long enough for a backlog to drain
KEEP_FAILURE_SECONDS = 3  # spares a struggling backend the storm, and is gone by the first retry
WAIT_SECONDS = 35  # for another worker's reading, which has a budget of 30
LASTING = ("ok", "HTTP 403")  # outcomes that another try would only repeat
POLL_SECONDS = 0.05

Found = TypeVar("Found", Observation, Survey)


class Storms:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._storm = Script(client, "storm")

    def shared_scope(self, scope: Scope) -> Scope | None:
        """In a storm, the scope of the thread that leads this minute of it, without what is that alert's alone."""
        if scope.trace_id:
            return None
        neutral = {"expression": None, "linked": (), "focus": (), "onset": None}
        reply = self._storm(
            storm=digest(
                scope.cluster, scope.environment, scope.namespace, (scope.alert_at - scope.start).total_seconds()
            ),
            member=_identity(scope),
            at=ms(scope.end.timestamp()),
            scope=scope.model_copy(update=neutral).model_dump_json(),
            threads=STORM_THREADS,
            tolerance_ms=ms(TOLERANCE_SECONDS),
            keep_ms=ms(KEEP_SECONDS),
        )
        return Scope.model_validate_json(reply) if reply else None

    def once(self, name: str, own: Scope, find: Callable[[], Found], shape: type[Found]) -> tuple[Found, bool]:
        """The finding of this name, and whether it was this thread that asked the backends.

        Findings are shared rather than replies: they are small, masked, and already analysed.
        """
        key, me = keys.FINDING + name, _identity(own).encode()
        give_up = time.monotonic() + min(WAIT_SECONDS, seconds_left())
        while time.monotonic() < give_up:
            stored = cast("bytes | None", self._client.set(key, me, nx=True, get=True, ex=WAIT_SECONDS))
            if stored in (None, me):  # our own mark is left when our previous worker died
                break
            if len(stored) > len(me):
                return shape.model_validate_json(zlib.decompress(stored)), False
            time.sleep(POLL_SECONDS)
        try:
            finding = find()
        except BaseException:
            self._client.delete(key)
            raise
        troubled = seconds_left() <= 0 or any(not call.outcome.startswith(LASTING) for call in finding.calls)
        failed = any(troubled or gap.kind == "failed" for gap in finding.gaps)
        text = zlib.compress(finding.model_dump_json().encode())
        self._client.set(key, text, ex=KEEP_FAILURE_SECONDS if failed else KEEP_SECONDS)
        return finding, True


def _identity(scope: Scope) -> str:
    return digest(scope.labels, scope.alert_at.isoformat())[:16]
