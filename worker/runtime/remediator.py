"""Runs a remediation's thread until it ends or has to wait."""

from contextlib import suppress
from typing import Any

import redis
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from worker.domain.remedy import SUFFIX, Remedy
from worker.graph.services import Services
from worker.remediation.deployments import open_api
from worker.remediation.graph import build_graph
from worker.remediation.job import Job
from worker.runtime.offline import source_settings
from worker.runtime.slots import LeaseLostError
from worker.settings import Settings
from worker.store.queue import Claim
from worker.store.remedies import RefusedError, Remedies
from worker.store.threads import Threads


class Remediator:
    def __init__(
        self,
        settings: Settings,
        client: redis.Redis,
        saver: BaseCheckpointSaver[Any],
        services: Services,
    ) -> None:
        self._settings, self._saver, self._services = settings, saver, services
        self._remedies, self._threads = Remedies(client, settings), Threads(client)
        self._graph = build_graph(saver)
        wanted = any(action.kubernetes for action in settings.remediation.actions)
        sections = source_settings(settings).items() if wanted else ()
        self._apis = {cluster: open_api(section.kubernetes) for cluster, section in sections if section.kubernetes}

    def run(self, claim: Claim) -> Remedy:
        """Ends the claim's lease, unless it raises."""
        investigation = claim.thread_id.removesuffix(SUFFIX)
        if report := self._threads.report(investigation):
            cluster = report.scope.cluster
            job = Job(
                report=report,
                token=claim.token,
                settings=self._settings,
                remedies=self._remedies,
                threads=self._threads,
                sources=self._services.sources(cluster),
                model=self._services.model,
                on_model_call=self._services.meter.model_called,
                kubernetes=self._apis.get(cluster if self._settings.clusters else ""),
            )
            config: RunnableConfig = {"configurable": {"thread_id": claim.thread_id}}
            start: Any = None if self._saver.get_tuple(config) else {"status": "inspecting"}
            with suppress(RefusedError):  # a person decided meanwhile, or the lease is gone: parking sorts that out
                self._graph.invoke(start, config, context=job, durability="sync")
        return self._park(claim, self._remedies.get(investigation), ended=report is None)

    def _park(self, claim: Claim, remedy: Remedy, *, ended: bool) -> Remedy:
        waits = {"pending": remedy.proposal and remedy.proposal.expires_at, "verifying": remedy.verify_at}
        # In any other status, something happened after the graph had looked: it runs again at once.
        until = None if ended or remedy.closed else waits.get(remedy.status) or claim.thread.admitted_at
        if not self._remedies.park(remedy, claim.token, until):
            raise LeaseLostError
        if until is None:
            self._saver.delete_thread(claim.thread_id)
        return remedy

    def close(self) -> None:
        for api in self._apis.values():
            api.close()
