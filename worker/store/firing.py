"""The alerts that were lately taken in, for each cluster by their start. Each is evidence for the others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from worker.domain.scope import Scope
from worker.domain.survey import Firing
from worker.store import keys
from worker.store.lua import Script

if TYPE_CHECKING:
    import redis

MAX_KEPT, MAX_READ = 1000, 50  # the newest
KEEP_SECONDS = 86400
_parsed = lru_cache(4 * MAX_READ)(Firing.model_validate_json)  # each alert of a storm reads the same others


class FiringAlerts:
    def __init__(self, client: redis.Redis) -> None:
        self._client = client
        self._during = Script(client, "firing")

    def add(self, cluster: str, alerts: Sequence[Firing]) -> None:
        key = keys.FIRING + cluster
        with self._client.pipeline() as transaction:
            transaction.zadd(key, {alert.model_dump_json(): alert.starts_at.timestamp() for alert in alerts})
            transaction.zremrangebyrank(key, 0, -MAX_KEPT - 1)
            transaction.expire(key, KEEP_SECONDS)
            transaction.execute()

    def during(self, scope: Scope) -> list[Firing]:
        """Those that began in the scope's window, each with its end if it has resolved."""
        window = {"first": str(scope.start.timestamp()), "last": str(scope.end.timestamp())}
        return list(map(_parsed, self._during(cluster=scope.cluster, most=MAX_READ, **window)))
