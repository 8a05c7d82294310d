"""What the Kubernetes checks look at: the objects, the states that metrics report, and the logs that were read."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from worker.checks.base import MAX_SAMPLE_CHARS, Draft, quoted
from worker.checks.inputs.states import exit_of, of_log, of_rollout, who
from worker.detect.last_words import complaint
from worker.domain.entities import Entity, Kind, Relation
from worker.domain.moments import since, when
from worker.domain.names import Names
from worker.domain.objects import Event, Node, Object, Objects, Placement, Pod, Ref, Workload
from worker.domain.quantities import counted
from worker.domain.resolve import EXPORTER, pod_of
from worker.domain.scope import Scope
from worker.domain.survey import OF_NODES, LogOf, ObjectState, StateKind, Survey
from worker.topology.wiring import Wiring

SOURCE = "kubernetes"
LATE = timedelta(minutes=10)  # a state seen this long after the window may not be the alert's
UNRELATED = timedelta(hours=1)  # a state that began this long after the window is another incident
LEFT_OVER = timedelta(hours=1)  # pods that were evicted, or shut down with their node, stay listed long after
OTHER_POD = 0.8  # what ails the alert's own pod goes before what ails its fellows
REVISED = ("Deployment", "StatefulSet", "DaemonSet")
KINDS: dict[str, Kind] = {
    "ResourceQuota": "quota",
    "PersistentVolumeClaim": "volume",
    "Node": "node",
    **dict.fromkeys(("Ingress", "HTTPRoute", "GRPCRoute"), "route"),
}

Group = list[ObjectState]  # one kind of trouble in one workload or node; the first speaks for it
Found = dict[str, Any]  # fields of an ObjectState


class StateFinding(Draft):
    states: Sequence[ObjectState] = ()


class Cluster:
    def __init__(self, survey: Survey, scope: Scope) -> None:
        self.scope, self._pod = scope, pod_of(scope.labels, scope.subject)
        self.objects = objects = survey.objects[0] if survey.objects else Objects.model_construct(seen_at=scope.end)
        self.wiring, self._logs = Wiring(objects), dict(survey.logs)
        self.wanted_logs: dict[LogOf, tuple[str, datetime]] = {}  # with whose each is, and since when it ails
        self._events: dict[Ref, list[Event]] = defaultdict(list)
        for event in objects.events:
            self._events[event.about].append(event)
        self._pods = {(pod.namespace, pod.name): pod for pod in objects.pods}
        # Containers often exit badly when they are told to stop.
        self.pods = [pod for pod in objects.pods if not pod.deleted and not self._is_left_over(pod)]
        self._reported = survey.states
        self._served = {ref for refs in self.wiring.selected.values() for ref in refs}
        self._served |= {item.ref for one in objects.services if (item := self.wiring.behind(one))}
        places = [*survey.pods, *survey.states, *(pod.place for pod in objects.pods)]
        places += [item.place for item in objects.workloads]
        self._places = {place.owner: place for place in places}
        self._names = Names(map(self._entity, places), scope)
        self.entities, self.aliases = self._names.entities, dict[str, str]()
        placed = {(name, place.node) for place in places if (name := self.name(place)) and place.pod and place.node}
        self.entities |= {node: Entity(node, kind="node") for _, node in placed}
        self.relations = {Relation(name, node, "runs_on", "object") for name, node in placed}
        for source, kind, target in self.wiring.links():
            origin: Any = "inferred" if kind == "calls" else "object"
            self.relations.add(Relation(self.name(source), self.name(target), kind, origin))
        addresses = [(s.node, one) for s in survey.states if s.kind in OF_NODES for one in s.addresses]
        addresses += [(node.name, entry.get("address", "")) for node in objects.nodes for entry in node.addresses]
        self.aliases |= {address: node for node, address in addresses if address not in ("", node)}

    def events(self, item: Object, *reasons: str) -> list[Event]:
        """Newest first."""
        return [event for event in self._events.get(item.ref, ()) if not reasons or event.reason in reasons]

    def pod(self, place: Placement) -> Pod | None:
        return self._pods.get((place.namespace, place.pod))

    def log(self, pod: Pod, container: str = "", previous: bool = False) -> str:
        """Its last lines. Asking for a log gets it read, if there is room, and the checks run again."""
        key = LogOf(
            pod.namespace, pod.name, container or pod.spec.containers[0].name, previous, pod.ready and not previous
        )
        if key not in self._logs:
            self.wanted_logs[key] = self.name(pod.place), pod.unready_since
        return self._logs.get(key, "")

    def last_words(self, pod: Pod, container: str, restarted: bool) -> str:
        """Of the run that ended. The kubelet may have dropped that log, or begun the next since the pod was read."""
        log = self.log(pod, container, restarted)
        if LogOf(pod.namespace, pod.name, container, restarted) in self._logs and not complaint(log) and not pod.ready:
            restarts = any(s.restart_count for s in (*pod.init_statuses, *pod.statuses) if s.name == container)
            if restarts and complaint(other := self.log(pod, container, not restarted)):
                return other
        return log

    def name(self, item: Placement | Object | Ref) -> str:
        """Of the entity. The alert's subject is known by its pod too, since a pod's name only hints at its owner."""
        if isinstance(item, Object) and not isinstance(item, Workload | Pod):
            # Everything depends on a quota, so it must not pass for a namesake.
            taken = item.kind == "ResourceQuota" and (item.name in self.wiring.services or self.wiring.named(item.name))
            return (
                self._names.of(
                    Entity(item.name + "-quota" * bool(taken), item.namespace, kind=KINDS.get(item.kind, "service"))
                )
                or ""
            )
        place = self._places[item] if isinstance(item, Ref) else item if isinstance(item, Placement) else item.place
        name = self._names.of(self._entity(place)) or ""
        if self.scope.subject and name != self.scope.subject and self._is_own(place):
            self.aliases[self.scope.subject] = name
        return name

    def state(self, item: Pod | Workload | Node, kind: StateKind = "other", **found: Any) -> ObjectState:
        """What a check has found wrong with an object."""
        known: Found = {"kind": kind, "source": SOURCE, "query": _describe(item), "seen_at": self.objects.seen_at}
        if isinstance(item, Node):
            return ObjectState(node=item.name, **known | found)
        workload = self.wiring.workloads.get(item.place.owner)
        serving = [pod for pod in self.wiring.pods.get(item.place.owner, ()) if pod.ready]
        ready = workload.ready_replicas if workload and "Pod" not in self.objects.whole else len(serving)
        known |= {"serving": bool(serving or ready), "short": bool(workload and ready < workload.replicas)}
        if isinstance(item, Pod):
            found.setdefault("since", item.unready_since)
        if workload and isinstance(item, Pod):
            if workload.rollout and workload.rollout.revision.endswith(item.revision):
                older = bool(serving) and all(pod.revision != item.revision for pod in serving)
                known["rollout"] = workload.rollout.model_copy(update={"older_pods_ready": older})
            # A new pod of what has long been down is no new trouble.
            down = None if known["serving"] else workload.condition("Available", "False")
            if down and down.last_transition_time and down.last_transition_time < found["since"] - UNRELATED:
                found["since"] = down.last_transition_time
        return ObjectState(**item.place.model_dump(), **known | found)

    def ailing(self, look: Callable[["Cluster", Pod], Found | None], kind: StateKind = "other") -> list[Group]:
        """The pods in which `look` finds something, together with those that metrics report in this state."""
        found = ((pod, look(self, pod)) for pod in self.pods)
        return self.groups(kind, [self.state(pod, kind, **f) for pod, f in found if f])

    def groups(self, kind: StateKind, found: Iterable[ObjectState] = ()) -> list[Group]:
        groups: dict[tuple[str, ...], Group] = defaultdict(list)
        for state in sorted((*found, *self._reported_as(kind)), key=self._precedence):
            if (not state.since or state.since - self.scope.end <= UNRELATED) and self.name(state):
                groups[state.environment, state.namespace, state.workload or state.node].append(state)
        return list(groups.values())

    def finding(self, group: Group, phrase: str, strength: float, impact: float = 1.0, *notes: str) -> StateFinding:
        """`phrase` says what is wrong, as in "has been crashing"; `notes` go into the brackets after it."""
        lead, scope = group[0], self.scope
        reasons = dict.fromkeys(s.reason for s in group if s.source == lead.source and s.reason != "Error")
        restarts = counted(lead.restarts, "restart") if lead.restarts else ""
        noted = ", ".join(filter(None, [*reasons, exit_of(lead), restarts, *notes]))
        summary = f"{who(lead)} {phrase} {since(lead.since, scope.start, scope)}" + (f" ({noted})." if noted else ".")
        fellows = {(s.pod, *s.addresses) for s in group if s.pod or s.kind == "target_down"}
        if len(fellows) > 1 and (lead.pod or lead.kind == "target_down"):
            summary += f" So it is with {counted(len(fellows) - 1, 'more target' if lead.addresses else 'more pod')}."
        late = all(s.seen_at and s.seen_at - scope.end > LATE for s in group)
        if late and lead.seen_at:
            summary += (
                f" This is the state at {when(lead.seen_at, scope)}: Kubernetes does not show that of the alert's time."
            )
        if lead.rollout and lead.rollout.older_pods_ready:
            summary += " The pods of the previous revision are still ready."
        names = lead.model_dump(
            include={"namespace", "workload", "cron_job", "pod", "container", "node", "image", "memory_limit"}
        )
        names |= {"kind": lead.workload_kind.lower(), "address": next(iter(lead.addresses), "")}
        names |= {"previous": str(lead.restarted).lower()} if lead.container else {}
        of_fellow = self._pod and lead.pod != self._pod and self._is_own(lead)
        draft = StateFinding(
            states=group,
            subject=self.name(lead),
            subject_kind="workload" if lead.workload_kind else "service" if lead.workload else "node",
            name=lead.reason or lead.kind.replace("_", " "),
            summary=summary,
            onset=lead.since,
            seen_late=late,
            strength=strength * (OTHER_POD if of_fellow else 1),
            impact=impact,
            nodes=sorted({s.node for s in group}) if lead.pod else [],
            rollout_known=bool(lead.seen_at) and lead.workload_kind in REVISED,
            sample=quoted(lead.message, MAX_SAMPLE_CHARS) or None,
            details={name: value for name, value in names.items() if value},
            **lead.model_dump(include={"source", "query", "link"}),
        )
        draft.parts = [*of_rollout(lead, lead.rollout, draft), *of_log(lead, draft)]
        return draft

    def fault(
        self,
        item: Object,
        summary: str,
        since: datetime,
        strength: float,
        *,
        of: Workload | None = None,
        names: Mapping[str, str] = {},
        logged: ObjectState | None = None,
        **fields: Any,
    ) -> StateFinding:
        """A fault in any object, told in a sentence of the check's own. `of` is the workload that it is counted to.

        Steps can use `names`, the workload's names, and `{object}`, as in `kubectl edit {object}`. `logged` is a
        container whose log bears it out.
        """
        place = of.place if of else Placement(namespace=item.namespace, workload=item.name, workload_kind=item.kind)
        subject = self.name(of or item)
        known = {"object": f"{item.kind.lower()}/{item.name}", "kind": place.workload_kind.lower()}
        told: dict[str, Any] = {
            "states": [ObjectState(**place.model_dump(), since=since)],
            "subject": subject,
            "subject_kind": self.entities[subject].subject_kind if subject else "service",
            "name": item.name,
            "summary": quoted(summary, MAX_SAMPLE_CHARS),
            "onset": since,
            "rollout_known": not isinstance(item, Workload),  # no rollout edits another object
            "seen_late": self.objects.seen_at - self.scope.end > LATE,
            "strength": strength if subject and since - self.scope.end <= UNRELATED else 0.0,
            "details": {**known, "namespace": item.namespace, "workload": place.workload, **names},
            "source": SOURCE,
            "query": _describe(item),
        }
        finding = StateFinding(**told | fields)
        finding.parts = [*of_log(logged, finding)] if logged else []
        return finding

    def affects(self, cause: str, victims: Iterable[Placement | Object]) -> None:
        """Notes a dependency that only a fault brings to light."""
        self.relations |= {Relation(self.name(victim), cause, "limited_by", "inferred") for victim in victims}

    def _reported_as(self, kind: StateKind) -> Iterator[ObjectState]:
        """Where the API server looked in time, its word on a pod stands: metrics know less, and lag."""
        timely = self.objects.seen_at - self.scope.end <= LATE
        for state in self._reported:
            pod = self.pod(state) if timely and kind != "target_down" else None
            told = pod and (not pod.ready or any(status.last_exit for status in pod.statuses))
            if state.kind == kind and not told:
                yield state

    def _is_left_over(self, pod: Pod) -> bool:
        replaced = pod.phase == "Failed" and pod.owner is not None and pod.owner.kind != "Job"
        return replaced and pod.unready_since < self.scope.end - LEFT_OVER

    def _entity(self, place: Placement) -> Entity:
        if not place.workload and not place.service:
            return Entity(place.node, environment=place.environment, kind="node")
        # An alert may know a workload by another of its names than the one that its telemetry has.
        subject, here = self.scope.subject, self.scope.namespace in (None, place.namespace)
        named = here and subject in (place.workload, place.cron_job)
        name = subject if named and subject else place.service.rpartition("/")[2] or place.workload
        kind: Kind = "workload" if self.objects.services and place.owner not in self._served else "service"
        return Entity(name, place.namespace, "", place.environment, "exporter" if EXPORTER.fullmatch(name) else kind)

    def _is_own(self, place: Placement) -> bool:
        scope = self.scope
        if scope.subject_kind not in ("service", "workload") or (
            scope.namespace and place.namespace not in ("", scope.namespace)
        ):
            return False
        return place.pod == self._pod or self._names.of(self._entity(place)) == scope.subject

    def _precedence(self, state: ObjectState) -> tuple[object, ...]:
        return (
            state.pod != self._pod,
            state.recovered,
            not state.seen_at,
            not state.container,
            state.since or self.scope.start,
            state.pod,
        )


def _describe(item: Object) -> str:
    within = [f"--namespace={item.namespace}"] if item.namespace else []
    return shlex.join(["kubectl", "describe", item.kind.lower(), item.name, *within])
