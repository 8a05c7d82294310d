"""Prometheus stamps its samples by its own clock, so a window has to be in that clock's time."""

import time
from contextlib import closing
from datetime import timedelta

import redis
import structlog

from worker.domain.alerts import CLOCK_TOLERANCE, Alert
from worker.domain.errors import SourceError
from worker.domain.evidence import Gap
from worker.domain.triage import describe_span, importance
from worker.runtime.offline import source_settings
from worker.settings import PrometheusSettings, Settings
from worker.sources.http import Backend, BackendError
from worker.store.connection import redis_ahead
from worker.store.threads import Thread

KEEP_SECONDS = 60  # a measurement
TIMEOUT_SECONDS = 3
NOT_OFFERED = (400, 404, 405, 422)  # a gateway may pass range queries only

log = structlog.get_logger()


def prometheus_ahead(settings: PrometheusSettings) -> float:
    """Seconds by which its clock is ahead of this host's, or 0 if it does not say. Raises SourceError."""
    with closing(Backend("prometheus", settings.model_copy(update={"budget_seconds": TIMEOUT_SECONDS}))) as backend:
        try:
            result = backend.session([]).post("/api/v1/query", form={"query": "time()"})["data"]["result"]
            # VictoriaMetrics answers with a vector.
            return float((result[0]["value"] if isinstance(result[0], dict) else result)[0]) - time.time()
        except (LookupError, TypeError, ValueError):
            return 0
        except BackendError as error:
            if error.status not in NOT_OFFERED:
                raise
            return 0


def describe_skew(skew: timedelta) -> str:
    return f"{describe_span(abs(skew) + timedelta(seconds=30))} {'ahead of' if skew > timedelta() else 'behind'}"


class Clocks:
    """The producer and the worker may be on different hosts, so each compares its clock with that of Redis."""

    def __init__(self, settings: Settings, client: redis.Redis) -> None:
        self._client = client
        self._one_cluster = not settings.clusters
        self._servers = {cluster: sources.prometheus for cluster, sources in source_settings(settings).items()}
        self._measured: dict[str, tuple[float, float]] = {}  # by cluster: when, and seconds ahead of Redis

    def align(self, thread: Thread, alerts: list[Alert]) -> tuple[list[Alert], list[Gap]]:
        """The alerts as if the producer had Prometheus's clock, and what their report must say about clocks."""
        notes, skew = [], self._skew(thread)
        if abs(skew) > CLOCK_TOLERANCE:
            alerts = [alert.received_later(skew) for alert in alerts]
            notes.append(
                f"Prometheus's clock is {describe_skew(skew)} that of sre-rca's producer. Times here are Prometheus's."
            )
        lead = min(alerts, key=importance)
        if lead.future_start and (early := lead.future_start - lead.received_at) > CLOCK_TOLERANCE:
            notes.append(
                f"The alert's start is {describe_skew(early)} its receipt, so a clock is off. The window ends at the "
                "receipt, and may miss the fault."
            )
        for note in notes:
            log.warning("a clock is off", thread_id=thread.thread_id, detail=note)
        return alerts, [Gap(source="clock", kind="partial", detail=note) for note in notes]

    def _skew(self, thread: Thread) -> timedelta:
        cluster = "" if self._one_cluster else thread.cluster
        if thread.clock_ms is None or not (server := self._servers.get(cluster)):
            return timedelta()
        at, ahead = self._measured.get(cluster, (0, 0))
        if not at or time.monotonic() - at > KEEP_SECONDS:
            try:
                ahead = prometheus_ahead(server) - redis_ahead(self._client)
            except SourceError:  # the specialists will say so
                return timedelta()
            self._measured[cluster] = time.monotonic(), ahead
        return timedelta(seconds=ahead, milliseconds=thread.clock_ms)
