"""The graph's state. It holds JSON values only: on resume, the Redis saver turns anything else into something else."""

import operator
import threading
from itertools import chain
from typing import Annotated, Any, Literal, Self, TypedDict, cast, get_args

from pydantic import BaseModel, TypeAdapter

from worker.domain.alerts import ASK, ORDINARY, Alert
from worker.domain.entities import Entity
from worker.domain.evidence import CURRENT, Call, Diagnosis, Finding, Gap, Hypothesis, Observation
from worker.domain.notices import notice_of
from worker.domain.report import ModelCall, Neighbour, Passage
from worker.domain.resolve import subject_of
from worker.domain.scope import Scope
from worker.domain.survey import Firing
from worker.domain.triage import reason_to_skip, scope_of
from worker.llm.policy import ToolCall
from worker.report.case import Case

Json = dict[str, Any]
FindingField = Literal["metric_finding", "trace_finding", "log_finding", "deploy_finding"]

# Raise it when a checkpoint of the previous graph cannot be resumed: such threads then start afresh.
GRAPH_VERSION = 4
SPECIALISTS: dict[str, FindingField] = {
    "metric_sp": "metric_finding",
    "trace_sp": "trace_finding",
    "log_sp": "log_finding",
    "deploy_sp": "deploy_finding",
}
FINDINGS, ENTITIES = TypeAdapter(list[Finding]), TypeAdapter(dict[str, Entity])
_last = threading.local()  # the findings that this thread has read last


class Results(BaseModel):
    observations: list[Observation] = []  # what the checks found on this reading and not before: it is ranked
    shown: list[Finding] = []  # the rest: it may be cited, and is never ranked
    passages: list[Passage] = []
    calls: list[Call] = []
    gaps: list[Gap] = []

    @property
    def evidence(self) -> list[Finding]:
        return [*(item for seen in self.observations for item in seen.findings), *self.shown]

    def add(self, other: "Results") -> Self:
        for name in Results.model_fields:
            getattr(self, name).extend(getattr(other, name))
        return self


class Inquiry(Results):
    """Where the research loop stands."""

    steps: int = 0
    done: bool = False
    made: list[ToolCall] = []
    open: list[str] = []  # the evidence that the model is shown in full: the newest, and what it asked to keep


class RcaState(TypedDict, total=False):
    """A field is absent until it has a value that is not empty, false or zero."""

    graph_version: int
    thread_id: str
    cluster: str
    alerts: list[Json]  # the most important few
    alert_count: int
    follows: str | None

    alert_type: str
    need_full_dag: bool
    has_model: bool
    scope: Json
    triage_calls: list[Json]
    similar_cases: list[Json]

    metric_finding: Json
    trace_finding: Json
    log_finding: Json
    deploy_finding: Json
    research_finding: list[Json]
    researched: bool
    inquiry: Json  # the model's research
    model_calls: Annotated[list[Json], operator.add]  # the budgets count from these, so a resume renews none
    model_gaps: Annotated[list[Json], operator.add]

    diagnosis: Json
    alert_answers: list[Json]
    neighbours: list[Json]
    need_research: bool
    need_inquiry: bool
    playbook_steps: list[str]
    runbooks: list[Json]
    conclusion: Json
    critique_passed: bool
    draft_fault: list[str]  # if the model's answer was unreadable: why, in our words, and the details
    critique_problems: list[str]  # these may quote what was rejected
    critique_reason: str  # this never does
    retry_count: Annotated[int, operator.add]  # conclusions that the critic has rejected
    path: Annotated[list[Json], operator.add]


SUMMED = {name for name, kind in RcaState.__annotations__.items() if operator.add in get_args(kind)}


def news(update: RcaState, state: RcaState) -> RcaState:
    """The part of a node's result that changes anything. A saver stores each field that is written by itself."""
    kept = {
        name: value
        for name, value in update.items()
        if (value if name in SUMMED or name not in state else value != state.get(name))
    }
    return cast("RcaState", kept)


def as_json(seen: Observation) -> Json:
    """Its findings and entities go as text, since a saver walks through every value at each later checkpoint."""
    bulk = {
        "findings": FINDINGS.dump_json(seen.findings, exclude_defaults=True).decode(),
        "entities": ENTITIES.dump_json(seen.entities).decode(),
    }
    return seen.model_dump(mode="json", exclude=set(bulk)) | bulk


def scope_in(state: RcaState) -> Scope:
    return Scope.model_validate(state["scope"])


def scopes_in(state: RcaState) -> dict[str, Scope]:
    """Of the alerts that are worth an answer, by fingerprint. The leading one is first, and lends all its window."""
    scope, (lead, *others) = scope_in(state), map(Alert.model_validate, state["alerts"])
    window = scope.model_dump(include={"start", "end"})
    own = {alert.fingerprint: scope_of([alert], scope.cluster) for alert in others if not reason_to_skip(alert)}
    return {lead.fingerprint: scope} | {key: other.model_copy(update=window) for key, other in own.items()}


def firing_in(state: RcaState) -> list[Firing]:
    """The thread's alerts that tell of trouble with something."""
    firing = []
    for alert in map(Alert.model_validate, state["alerts"]):
        subject = subject_of(alert.labels, scope_of([alert]).expression)
        if subject.name and alert.rank >= ORDINARY and alert.name != ASK and not notice_of(alert):
            known = alert.model_dump(include={"fingerprint", "starts_at"})
            firing.append(Firing(thread_id=state["thread_id"], name=alert.name, subject=subject, **known))
    return firing


def _observed(state: RcaState) -> list[Json]:
    return [*(state[field] for field in SPECIALISTS.values() if field in state), *state.get("research_finding", [])]


def _findings_in(state: RcaState) -> list[list[Finding]]:
    """Of each of `_observed`. Nodes ask for them a dozen times, so do not change a finding in place."""
    texts, known = [seen["findings"] for seen in _observed(state)], getattr(_last, "findings", {})
    _last.findings = {text: known.get(text) or FINDINGS.validate_json(text, context=CURRENT) for text in texts}
    return [list(_last.findings[text]) for text in texts]


def observations_in(state: RcaState) -> list[Observation]:
    """In a fixed order, whichever specialist finished first."""
    found = coverage_in(state)
    for seen, stored, findings in zip(found, _observed(state), _findings_in(state), strict=False):
        seen.findings, seen.entities = findings, ENTITIES.validate_json(stored["entities"])
    return found


def coverage_in(state: RcaState) -> list[Observation]:
    """The same without the specialists' findings and entities, which take most of the time to read."""
    first = [Observation.model_validate(seen | {"findings": [], "entities": {}}) for seen in _observed(state)]
    return first + inquiry_in(state).observations if "inquiry" in state else first


def evidence_in(state: RcaState) -> list[Finding]:
    """All that a conclusion may cite."""
    inquiry, diagnosis = state.get("inquiry", {}), state.get("diagnosis", {})
    later = [item for part in (*inquiry.get("observations", ()), diagnosis) for item in part.get("findings", ())]
    found = chain(*_findings_in(state), map(Finding.model_validate, (*later, *inquiry.get("shown", ()))))
    return list({item.id: item for item in found}.values())


def inquiry_in(state: RcaState) -> Inquiry:
    return Inquiry.model_validate(state.get("inquiry", {}))


def neighbours_in(state: RcaState) -> list[Neighbour]:
    return [Neighbour.model_validate(each) for each in state.get("neighbours", [])]


def question_in(state: RcaState) -> str:
    return str(state["alerts"][0]["annotations"].get("user_question", "")).strip()


def model_calls_in(state: RcaState) -> list[ModelCall]:
    return [ModelCall.model_validate(call) for call in state.get("model_calls", [])]


def gaps_of(observations: list[Observation]) -> list[Gap]:
    return [gap for seen in observations for gap in seen.gaps]


def diagnosis_in(state: RcaState) -> Diagnosis:
    return Diagnosis.model_validate(state.get("diagnosis", {}))


def hypotheses_in(state: RcaState) -> list[Hypothesis]:
    return diagnosis_in(state).hypotheses


def cause_in(state: RcaState) -> Hypothesis | None:
    return next(iter(diagnosis_in(state).causes), None)


def case_in(state: RcaState) -> Case:
    return Case(scope_in(state), hypotheses_in(state), evidence_in(state), diagnosis_in(state).changes)


def runbooks_in(state: RcaState) -> list[Passage]:
    return [Passage.model_validate(item) for item in state.get("runbooks", [])]


def failed_specialists(state: RcaState) -> list[str]:
    """The specialists that have a source, if every one of them failed."""
    status = {node: state[field]["status"] if field in state else "" for node, field in SPECIALISTS.items()}
    configured = [node for node in status if status[node] != "unconfigured"]
    return configured if all(status[node] == "failed" for node in configured) else []
