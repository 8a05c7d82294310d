"""A worker's background threads: one hands Celery a task for each slot that has work, and one keeps the leases."""

import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

import redis
import structlog
from kombu.exceptions import OperationalError
from langgraph.checkpoint.base import BaseCheckpointSaver

from worker.checkpoints.choice import open_saver, saver_kind
from worker.graph.investigator import Investigator
from worker.runtime.attempts import Attempts
from worker.runtime.clocks import Clocks
from worker.runtime.metrics import WorkerMetrics
from worker.runtime.offline import source_settings
from worker.runtime.recovery import Recovery
from worker.runtime.remediator import Remediator
from worker.runtime.slots import Slots
from worker.runtime.wiring import live_services
from worker.settings import Settings
from worker.sinks.courier import Courier
from worker.sinks.health import SinkGauges
from worker.store import keys
from worker.store.connection import OUTAGES, connect, describe_failure, is_misconfigured, is_outage
from worker.store.queue import Queue
from worker.store.threads import Threads

POLL_SECONDS = 0.1
RENEWALS_PER_LEASE = 5
STUCK_AFTER = 1.5  # deadlines: an attempt that was timed out and has still not returned never will
DEAF_SECONDS = 60  # twice Celery's longest wait between two tries to reconnect
TIDY_SECONDS = 60
REFRESH_SECONDS = 15  # between looks at whether a map is due, or another worker has a newer one
COLLECT_AFTER = 20_000  # new objects; at Python's 700, an attempt's own are searched again and again while it runs
SWITCH_SECONDS = 0.002  # between threads; at Python's 5 ms, a renewal waits too long behind a hundred that compute
EXIT_BROKEN = 70

log = structlog.get_logger()


class Consumer:
    def __init__(self, settings: Settings, concurrency: int, send_task: Callable[[], object]) -> None:
        client = connect(settings)
        self._settings = settings.worker
        self._send_task = send_task
        self._queue = Queue(client, settings)
        self._slots = Slots(self._queue, concurrency)
        self._metrics = WorkerMetrics(Threads(client))
        self._metrics.slots.set(concurrency)
        self._metrics.busy.set_function(lambda: len(self._slots.leases))
        services = live_services(settings, client, self._metrics)
        self._estates = {name: services.sources(name).estate for name in source_settings(settings)}
        self._saver_kind, saver = self._await_redis(settings, client)
        self._investigator = Investigator(saver)
        self._recovery, clocks = Recovery(settings, self._queue), Clocks(settings, client)
        remediator = Remediator(settings, client, saver, services)
        self._attempts = Attempts(
            self._queue,
            self._investigator,
            remediator,
            services,
            self._recovery,
            clocks,
            self._metrics,
            settings.worker,
        )
        self._unheard_since: float | None = None  # since when there is work and room for it, and Celery runs no task
        self._metrics.registry.register(SinkGauges(client, settings.sinks))
        self._couriers = [Courier(name, settings, client, self._metrics.sink_counter(name)) for name in settings.sinks]

    @cached_property
    def _metrics_port(self) -> int:
        return self._metrics.serve(self._settings.metrics_host, self._settings.metrics_port)

    def _await_redis(self, settings: Settings, client: redis.Redis) -> tuple[str, BaseCheckpointSaver[Any]]:
        """Serves metrics meanwhile, so that the worker passes its probes and `sre_rca_redis_up` says what is wrong."""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # until Celery sets its own; PID 1 has no default
        said = ""
        while True:
            try:
                client.set(keys.PULSE + ":start", "", px=1)  # Celery writes as it starts, and a full Redis ends it
                return saver_kind(client), open_saver(client)
            except Exception as error:
                if not is_outage(error) or is_misconfigured(error):
                    raise
                if said != (said := describe_failure(settings, error)):
                    log.warning("waiting for Redis", error=said, metrics_port=self._metrics_port)
                time.sleep(1)

    def start(self) -> None:
        gc.freeze()  # the libraries' objects, which a full collection would search while no lease is renewed
        gc.set_threshold(COLLECT_AFTER, 2, 2)  # at Python's 10 and 10, old garbage would wait for thousands of alerts
        sys.setswitchinterval(SWITCH_SECONDS)
        port = self._metrics_port
        for step in (
            self._dispatch,
            self._keep_leases,
            self._tidy,
            self._refresh,
            self._recovery.step,
            *(courier.step for courier in self._couriers),
        ):
            threading.Thread(target=self._repeat, args=[step], name=step.__name__, daemon=True).start()
        log.info("worker started", slots=self._slots.size, saver=self._saver_kind, metrics_port=port)

    def work(self) -> None:
        """The Celery task. It carries nothing and claims from the stream, so a lost or doubled one is harmless.

        It goes on while threads wait, as a task for each would be a sixth of a small investigation's cost.
        """
        self._unheard_since = None
        with suppress(*OUTAGES):
            while self._attempt_one():
                pass

    def _attempt_one(self) -> bool:
        with self._slots.take() as lease:
            if lease:
                self._attempts.run(lease)
            return lease is not None

    def stop(self) -> None:
        """Claims no more. Celery exits when the running attempts end; those that take too long are handed back."""
        if not self._slots.closed:
            self._slots.closed = True
            threading.Thread(target=self._drain, args=[0], daemon=True).start()

    def _drain(self, exit_code: int) -> None:
        log.info("worker stopping", running=len(self._slots.leases))
        give_up = time.monotonic() + self._settings.stop_seconds
        while time.monotonic() < give_up and not (exit_code and all(lease.lost for lease in self._slots.leases)):
            time.sleep(POLL_SECONDS)
        try:
            for lease in self._slots.leases:
                self._queue.release(lease.claim)
        finally:
            os._exit(exit_code)  # Python threads cannot be killed, and a normal exit would wait for them

    def _give_up(self, reason: str, **facts: object) -> None:
        """Exits with an error, so that the supervisor starts a sound worker."""
        if not self._slots.closed:
            log.error(reason, **facts)
            self._slots.closed = True
            threading.Thread(target=self._drain, args=[EXIT_BROKEN], daemon=True).start()

    def _repeat(self, step: Callable[[], None]) -> None:
        away = False
        while True:
            try:
                step()
                away = False
            except Exception as error:  # noqa: BLE001 - without this thread the worker would look alive and do nothing
                if not (isinstance(error, OperationalError | redis.RedisError) or is_outage(error)):
                    self._give_up("a background thread crashed", exc_info=error)
                elif not away:
                    log.warning("Redis is not answering; waiting for it", error=str(error))
                away = True
                time.sleep(self._settings.lease_seconds / RENEWALS_PER_LEASE)

    def _dispatch(self) -> None:
        time.sleep(POLL_SECONDS)
        try:
            tick = self._queue.tick(replays=self._slots.room_for_replay)
            wanted = min(tick.claimable, self._slots.free)
            for _ in range(wanted - tick.queued_tasks):
                self._send_task()
        except BaseException:
            self._unheard_since = None  # Celery is not to blame for an outage
            raise
        self._expect_tasks(wanted)
        for thread_id in tick.sweeps:
            self._investigator.forget(thread_id)
            self._queue.swept(thread_id)

    def _expect_tasks(self, wanted: int) -> None:
        since = self._unheard_since or time.monotonic()
        self._unheard_since = since if wanted else None
        if wanted and time.monotonic() - since > DEAF_SECONDS:
            self._give_up("Celery has stopped taking tasks")

    def _tidy(self) -> None:
        self._queue.tidy()
        time.sleep(TIDY_SECONDS)

    def _refresh(self) -> None:
        for cluster, estate in self._estates.items():
            try:
                if estate:
                    estate.refresh(cluster)
            except Exception as error:  # noqa: BLE001 - an odd reply must not end the worker, which can do without
                log.warning("the map of services was not refreshed", cluster=cluster, error=repr(error))
        time.sleep(REFRESH_SECONDS)

    def _keep_leases(self) -> None:
        next_renewal = time.monotonic() + self._settings.lease_seconds / RENEWALS_PER_LEASE
        self._slots.renew()
        for lease in self._slots.leases:
            if lease.age > self._settings.deadline_seconds and not lease.lost:
                self._attempts.time_out(lease)
            elif lease.age > STUCK_AFTER * self._settings.deadline_seconds and lease.lost:
                self._give_up("a slot is stuck", thread_id=lease.claim.thread_id)
        time.sleep(max(0.0, next_renewal - time.monotonic()))
