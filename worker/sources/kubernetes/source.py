"""From a Kubernetes API server: what changed, and what is wrong now."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from worker.domain.errors import SourceError
from worker.domain.evidence import Call, Finding, Gap
from worker.domain.masking import mask_text
from worker.domain.objects import Event, Ref
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope
from worker.domain.survey import LogOf, Survey
from worker.settings.kubernetes import KubernetesSettings
from worker.sources.base import ChangeReading, Citation, Reading
from worker.sources.http import BackendError, HttpSource
from worker.sources.kubernetes import history, rollouts, scaling
from worker.sources.kubernetes.api import DEPLOYMENTS, EVENTS, JOBS, NAME, PODS, REPLICA_SETS, Api, connect
from worker.sources.kubernetes.change import Change
from worker.sources.kubernetes.describe import Describer
from worker.sources.kubernetes.history import Histories
from worker.sources.kubernetes.revisions import Deployment, Revision
from worker.sources.kubernetes.survey import read_objects
from worker.sources.kubernetes.warning_events import warnings_of
from worker.sources.kubernetes.workloads import Workloads

# Field selectors have no "or", so warnings and scaling come in one list by leaving out the commonest of the rest.
ROUTINE = ("Scheduled", "Pulling", "Pulled", "Created", "Started", "Completed", "SawCompletedJob", "LeaderElection")
NOT_ROUTINE = ",".join(f"reason!={reason}" for reason in ROUTINE)
EVENTS_LAST = timedelta(hours=1)  # the API server's default --event-ttl
MAX_DESCRIPTION_CHARACTERS = 1000
LOG_TAIL = {"tailLines": 150, "limitBytes": 500_000}  # enough lines to reach the head of most stack traces
JAVA_FRAME = re.compile(r"^[ \t]+(at \S.*|\.\.\. \d+ (more|common frames omitted))\n?", re.MULTILINE)
MAX_LOG_CHARACTERS = 6000
RECENT_LOG_SECONDS = 900


class Kubernetes(HttpSource):
    name = NAME

    def __init__(self, settings: KubernetesSettings) -> None:
        self._settings = settings
        self._backend = connect(settings)

    def changes(self, scope: Scope, audit: list[Call]) -> ChangeReading:
        api = Api(self._backend.session(audit), scope.namespace, self._settings.max_reply_mb)
        deployments = api.objects(DEPLOYMENTS, Deployment)
        events = api.objects(EVENTS, Event, fieldSelector=NOT_ROUTINE)
        controllers = history.controller_revisions(api)
        if not api.answered:
            raise SourceError(f"{NAME}: {api.failure}")
        workloads = self._workloads(deployments, controllers, scope)

        def wanted(workload: Ref) -> bool:
            return not scope.focus or workloads.service(workload) in scope.focus

        def importance(item: Deployment) -> tuple[bool, timedelta]:
            return workloads.service(item.ref) != scope.subject, abs(item.touched - scope.alert_at)

        touched = [item for item in deployments if item.touched >= scope.start and item.created <= scope.end]
        touched = sorted((item for item in touched if wanted(item.ref)), key=importance)
        replica_sets = history.replica_sets(api, touched, deployments)

        by_object = defaultdict(list)
        for event in events:
            by_object[event.about].append(event)
        found = [
            *_of_deployments(deployments, replica_sets, by_object, scope),
            *_of_controllers(controllers, by_object),
            *warnings_of(events, workloads, scope),
        ]
        found = [change for change in found if scope.start <= change.time <= scope.end and wanted(change.workload)]

        if datetime.now(UTC) - scope.alert_at > EVENTS_LAST:
            api.miss("events are kept for an hour by default, so warnings and scaling of that time may be gone")
        failed = [Gap(source=NAME, kind="failed", detail=f"{NAME}: {api.failure}")] * bool(api.failure)
        return _reading(found, workloads, failed + api.gaps)

    def survey(self, scope: Scope, audit: list[Call]) -> Survey:
        api = Api(self._backend.session(audit), scope.namespace, self._settings.max_reply_mb)
        objects = read_objects(api, scope, self._settings)
        if api.failure:
            api.miss(api.failure)
        return Survey(objects=[objects] * api.answered, gaps=api.gaps)

    def last_lines(self, log: LogOf, audit: list[Call]) -> str:
        """Masked, and without the frames that would crowd out the rest."""
        path = f"/api/v1/namespaces/{quote(log.namespace, safe='')}/pods/{quote(log.pod, safe='')}/log"
        wanted = {"container": log.container, "previous": str(log.previous).lower()}
        wanted |= {"sinceSeconds": str(RECENT_LOG_SECONDS)} if log.recent else {}
        try:
            text = self._backend.session(audit).text(path, {**wanted, **LOG_TAIL}, {"Accept": "*/*"})
        except BackendError as error:
            cause = "HTTP 403 Forbidden: grant `get` on pods/log" if error.status == 403 else error.cause
            raise SourceError(f"{NAME}: cannot read the log of pod {log.pod}: {cause}") from error
        if text.startswith("unable to retrieve container logs"):  # the kubelet says so with status 200
            return ""
        return mask_text(JAVA_FRAME.sub("", text))[-MAX_LOG_CHARACTERS:]

    def describer(self, scope: Scope, audit: list[Call]) -> Describer:
        api = Api(self._backend.session(audit), scope.namespace, self._settings.max_reply_mb)
        return Describer(api, scope, lambda log: self.last_lines(log, audit))

    def probe(self, scope: Scope) -> set[str]:
        """The services that the workloads stand for. Raises SourceError if any list that a reading needs fails."""
        api = Api(self._backend.session([]), scope.namespace, self._settings.max_reply_mb)
        deployments, controllers = api.objects(DEPLOYMENTS, Deployment), history.controller_revisions(api)
        api.objects(REPLICA_SETS, Revision, fieldSelector="metadata.name=none")
        # Not nodes, which a role for one namespace cannot grant.
        for resource in (EVENTS, PODS, JOBS):
            api.listed(resource, fieldSelector="metadata.name=none")
        if api.failure:
            raise SourceError(f"{NAME}: {api.failure}")
        return self._workloads(deployments, controllers, scope).services

    def _workloads(self, deployments: list[Deployment], controllers: Histories, scope: Scope) -> Workloads:
        newest: dict[Ref, Deployment | Revision] = {item.ref: item for item in deployments}
        newest |= {ref: max(revisions, key=lambda item: item.number) for ref, revisions in controllers.items()}
        labels = {ref: item.labels | item.template.labels | item.template.annotations for ref, item in newest.items()}
        return Workloads(labels, scope, self._settings)


def _of_deployments(
    deployments: list[Deployment], replica_sets: Histories, events: dict[Ref, list[Event]], scope: Scope
) -> Iterator[Change]:
    for deployment in deployments:
        ref = deployment.ref
        if deployment.touched >= scope.start and ref not in replica_sets:
            continue  # the steps of its rollout would read as scaling
        steps = scaling.steps_of(events.get(ref, []))
        started = [(step.time, step.replica_set) for step in steps if step.before == 0]
        timeline = rollouts.of_deployment(deployment, replica_sets.get(ref, []), started)
        yield from (rollouts.as_change(ref, rollout) for rollout in timeline)
        yield from scaling.of_deployment(ref, steps, timeline)


def _of_controllers(controllers: Histories, events: dict[Ref, list[Event]]) -> Iterator[Change]:
    for ref, revisions in controllers.items():
        timeline = rollouts.of_controller(revisions)
        yield from (rollouts.as_change(ref, rollout) for rollout in timeline)
        if ref.kind == "StatefulSet":
            yield from scaling.of_stateful_set(ref, events, timeline)


def _reading(changes: list[Change], workloads: Workloads, gaps: list[Gap]) -> ChangeReading:
    rows = []
    commands: dict[tuple[str, str, datetime | None], list[str]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: change[:4]):
        service, namespace = workloads.service(change.workload), change.workload.namespace
        description = mask_text(change.description)[:MAX_DESCRIPTION_CHARACTERS]
        rows.append(ChangeRow(change.time.astimezone(UTC), service, change.kind, change.version, description))
        command = shlex.join(["kubectl", *change.shown_by, f"--namespace={namespace or 'default'}"])
        if command not in (same := commands[service, change.kind, change.time]):
            same.append(command)

    def cite(evidence: Finding) -> Citation:
        return Citation("; ".join(commands.get((evidence.subject, evidence.name, evidence.onset), [])))

    return Reading(rows, cite, gaps=gaps, entities=workloads.names.entities)
