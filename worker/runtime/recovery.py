"""Replays what a source's outage left undone, once the source answers again."""

import time
from contextlib import closing
from datetime import UTC, datetime

import structlog

from worker.domain.report import Report
from worker.domain.scope import Scope
from worker.runtime.checkup import PROBE_SPAN
from worker.runtime.clocks import prometheus_ahead
from worker.runtime.offline import source_settings
from worker.runtime.wiring import BACKENDS
from worker.settings import Settings
from worker.store import keys
from worker.store.queue import Queue

PROBE_SECONDS = 10
ANY = "any"

log = structlog.get_logger()


class Recovery:
    def __init__(self, settings: Settings, queue: Queue) -> None:
        self._queue = queue
        self._one_cluster = not settings.clusters
        self._sources = {
            cluster: {name: section for name in BACKENDS if (section := getattr(sources, name))}
            for cluster, sources in source_settings(settings).items()
        }

    def awaited(self, cluster: str, report: Report | None = None) -> str | None:
        """The key under which a thread waits: for any source if all failed, or for one that its report lacked."""
        cluster = "" if self._one_cluster else cluster
        for name in self._sources.get(cluster, ()):
            if report is None:
                return keys.stranded(cluster, ANY)
            if report.status == "inconclusive" and any(
                (gap.source, gap.kind) == (name, "failed") for gap in report.gaps
            ):
                return keys.stranded(cluster, name)
        return None

    def step(self) -> None:
        """A source is asked only while a thread waits for it."""
        time.sleep(PROBE_SECONDS)
        for cluster, sources in self._sources.items():
            for awaited, names in {ANY: list(sources), **{name: [name] for name in sources}}.items():
                key = keys.stranded(cluster, awaited)
                if self._queue.has_stranded(key) and any(self._answers(cluster, name) for name in names):
                    log.info("a source answers; replaying", cluster=cluster, threads=self._queue.revive(key))

    def _answers(self, cluster: str, name: str) -> bool:
        section, now = self._sources[cluster][name], datetime.now(UTC)
        try:
            if name == "prometheus":  # its own probe reads every signal, which is much for a server that just came up
                prometheus_ahead(section)
            else:
                with closing(BACKENDS[name][1](section)) as source:
                    source.probe(Scope(start=now - PROBE_SPAN, end=now, alert_at=now, cluster=cluster))
        except Exception as error:  # noqa: BLE001 - an odd reply to a probe must not end the worker
            log.debug("a source does not answer", source=name, error=str(error))
            return False
        return True
