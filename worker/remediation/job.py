"""What the remediation graph's nodes are given: one report, its remedy, and the means to look and to act."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from worker.domain.alerts import digest
from worker.domain.errors import SourceError
from worker.domain.remedy import Remedy
from worker.domain.report import ModelCall, Report
from worker.llm.model import Model
from worker.remediation.calls import Command, HttpCall
from worker.remediation.choice import choose
from worker.remediation.deployments import DeploymentChange
from worker.remediation.operation import ActionError, Operation
from worker.remediation.vitals import Examination, Vitals
from worker.settings import Settings
from worker.settings.remediation import Action
from worker.sources.base import Sources
from worker.sources.http import Backend
from worker.store.remedies import Remedies
from worker.store.threads import Threads


@dataclass(frozen=True, kw_only=True)
class Job:
    report: Report
    token: str  # of the lease
    settings: Settings
    remedies: Remedies
    threads: Threads
    sources: Sources
    kubernetes: Backend | None  # of the report's cluster
    model: Model | None
    on_model_call: Callable[[ModelCall], None]

    def remedy(self) -> Remedy:
        return self.remedies.get(self.report.thread_id)

    def save(self, remedy: Remedy, *, announce: bool = False) -> Remedy:
        return self.remedies.save(remedy, self.token, announce=announce)

    def resolved(self) -> bool:
        return self.threads.get(self.report.thread_id).resolved_at is not None

    def models_choice(self, actions: Sequence[Action]) -> str | None:
        return choose(self.model, self.report, actions, self.on_model_call) if self.model and actions[1:] else None

    def targets(self, action: Action, service: str) -> list[str]:
        """By name alone within a cluster, so that two actions on it exclude each other however they name it."""
        names = {service, (action.kubernetes and action.kubernetes.deployment) or service}
        return [digest(self.report.scope.cluster if self.settings.clusters else "", name) for name in sorted(names)]

    def operation(self, action: Action, service: str, parameters: Mapping[str, str]) -> Operation:
        values = {**parameters, "service": service}
        if action.http:
            return HttpCall(action.http, values, action.timeout_seconds)
        if action.command:
            return Command(action.command, values, action.timeout_seconds)
        if not (self.kubernetes and action.kubernetes and action.namespace):
            raise ActionError("sources.kubernetes is not configured for this cluster")
        return DeploymentChange(self.kubernetes, action.kubernetes, action.namespace, values, self.report.thread_id)

    def vitals(self, *, recent: timedelta, quiet: timedelta) -> Vitals:
        return Examination(self.report, self.sources, datetime.now(UTC), recent=recent, quiet=quiet).vitals()

    def changed(self) -> bool:
        """Whether somebody has deployed, rolled back or reconfigured the cause since its diagnosis."""
        scope = self.report.scope.model_copy(update={"end": datetime.now(UTC)})
        cause, since = self.report.hypotheses[0].subject, self.report.scope.end
        for name, read in self.sources.readers("changes").items():
            try:
                later = (row.kind for row in read(scope, []).table if row.service == cause and row.time > since)
                if not {"deploy", "rollback", "config"}.isdisjoint(later):
                    return True
            except SourceError as error:
                # The report shows a source that was already down, so whoever approves knows of it.
                if not any((gap.source, gap.kind) == (name, "failed") for gap in self.report.gaps):
                    raise ActionError(f"it is not known whether the service has been changed: {error}") from None
        return False
