"""One attempt at a claimed thread, and every way in which it can end."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import redis
import structlog

from worker.domain.alerts import Alert
from worker.domain.errors import RetryableError
from worker.domain.masking import mask_text
from worker.domain.report import Report
from worker.graph.investigator import Investigator, opening
from worker.graph.nodes.rank import SourcesDownError
from worker.graph.services import Services
from worker.runtime.clocks import Clocks
from worker.runtime.metrics import WorkerMetrics
from worker.runtime.recovery import Recovery
from worker.runtime.remediator import Remediator
from worker.runtime.slots import Lease, LeaseLostError
from worker.settings import WorkerSettings
from worker.store.connection import is_outage
from worker.store.queue import Claim, Fate, Queue

OUTAGE_PAUSE_SECONDS = 0.5

T = TypeVar("T")
log = structlog.get_logger()


@dataclass
class Attempts:
    _queue: Queue
    _investigator: Investigator
    _remediator: Remediator
    _services: Services
    _recovery: Recovery
    _clocks: Clocks
    _metrics: WorkerMetrics
    _settings: WorkerSettings

    def run(self, lease: Lease) -> None:
        claim = lease.claim
        try:
            if claim.last_chance:  # a neighbour that kills the worker must not make this thread a dead letter
                while not lease.alone():
                    lease.wait()
                self._queue.runs_alone(claim)
            if claim.thread.lost_leases >= self._settings.max_lost_leases:
                reason = f"{claim.thread.lost_leases} workers died or froze while running this thread"
                self._count(claim, self._queue.bury(claim, reason, self._node(claim)), reason)
            elif claim.thread.remedies:
                self._remediate(lease)
            else:
                self._publish(lease, self._investigate(lease))
        except LeaseLostError:
            self._count(claim, "stale")
        except BaseException as error:  # noqa: BLE001 - whatever went wrong, the thread lives; a panic of polars too
            with suppress(LeaseLostError):
                self._recover(lease, error)

    def time_out(self, lease: Lease) -> None:
        """Fails an attempt from outside. Its Python thread runs on, but can no longer publish."""
        reason = f"no report within the deadline of {self._settings.deadline_seconds:g} s"
        self._count(lease.claim, self._queue.fail(lease.claim, reason, self._node(lease.claim)), reason)
        lease.lost = True

    def _investigate(self, lease: Lease) -> Report:
        claim = lease.claim
        alerts, notes = self._clocks.align(claim.thread, [Alert.model_validate_json(alert) for alert in claim.alerts])
        if claim.fresh or (notes and claim.thread.failures):  # the failed attempt may not have known of the clock
            self._investigator.forget(claim.thread_id)
            self._queue.started_afresh(claim)
        state = opening(claim.thread_id, alerts, claim.thread.cluster, claim.thread.follows)
        report = self._investigator.run(state, self._services, lease.check)
        self._metrics.skewed.inc(bool(notes))
        return report.model_copy(update={"gaps": [*notes, *report.gaps]})

    def _remediate(self, lease: Lease) -> None:
        remedy = self._remediator.run(lease.claim)
        lease.lost = True
        if remedy.closed:
            self._metrics.remediations.labels(remedy.status).inc()
        log.info("remediation", thread_id=remedy.thread_id, status=remedy.status, detail=remedy.outcome)

    def _publish(self, lease: Lease, report: Report) -> None:
        claim = lease.claim
        awaits = self._recovery.awaited(claim.thread.cluster, report)
        if not _through_outages(lease, lambda: self._queue.finish(claim, report, awaits)):
            raise LeaseLostError
        lease.lost = True
        self._metrics.attempts.labels("done").inc()
        self._metrics.reports.labels(report.status).inc()
        self._metrics.latency.observe(max(0.0, time.time() - claim.thread.admitted_at.timestamp()))
        log.info("report published", thread_id=claim.thread_id, status=report.status, seconds=round(lease.age, 2))
        self._investigator.forget(claim.thread_id)

    def _recover(self, lease: Lease, error: BaseException) -> None:
        claim = lease.claim
        lease.check()
        if is_outage(error):
            log.warning("Redis failed; the thread is handed back", thread_id=claim.thread_id, error=str(error))
            lease.wait(OUTAGE_PAUSE_SECONDS)  # a full Redis lets us claim again at once
            _through_outages(lease, lambda: self._queue.release(claim))
            self._metrics.attempts.labels("released").inc()
            return
        reason = str(error)
        if not isinstance(error, RetryableError):
            log.error("attempt crashed", thread_id=claim.thread_id, exc_info=error)
            reason = f"{type(error).__name__}: {error}"
        node = ",".join(error.nodes) if isinstance(error, SourcesDownError) else self._node(claim)
        awaits = self._recovery.awaited(claim.thread.cluster) if isinstance(error, SourcesDownError) else None
        fate = _through_outages(lease, lambda: self._queue.fail(claim, mask_text(reason), node, awaits))
        self._count(claim, fate, reason)

    def _node(self, claim: Claim) -> str:
        if claim.thread.remedies:
            return "remediation"
        try:
            return ",".join(self._investigator.position(claim.thread_id).next)
        except Exception:  # noqa: BLE001 - an unreadable checkpoint may be the very failure that is being recorded
            return ""

    def _count(self, claim: Claim, fate: Fate, reason: str = "another attempt holds the lease") -> None:
        self._metrics.attempts.labels("retry" if fate == "waiting" else fate).inc()
        event = {"waiting": "attempt failed", "dead": "dead letter", "stale": "attempt abandoned"}[fate]
        log.warning(event, thread_id=claim.thread_id, reason=reason)


def _through_outages(lease: Lease, call: Callable[[], T]) -> T:
    """Repeats a fenced call until Redis answers. Walking away instead would count as a lost lease."""
    while True:
        try:
            return call()
        except redis.RedisError as error:
            if not is_outage(error):
                raise
            lease.wait(OUTAGE_PAUSE_SECONDS)
