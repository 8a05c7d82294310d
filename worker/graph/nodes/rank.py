from typing import Literal

from langgraph.runtime import Runtime

from worker.diagnose.ranking import diagnose
from worker.domain.entities import Entity
from worker.domain.errors import RetryableError
from worker.domain.evidence import Diagnosis
from worker.domain.report import MAX_NEIGHBOURS, AlertAnswer, SimilarCase
from worker.domain.scope import Scope
from worker.graph.briefing import brief_of
from worker.graph.closer_look import plan
from worker.graph.inquiry import can_inquire
from worker.graph.inspecting import worth_inspecting
from worker.graph.neighbourhood import neighbours_of
from worker.graph.route import route_to
from worker.graph.services import Services
from worker.graph.state import (
    Json,
    RcaState,
    failed_specialists,
    gaps_of,
    inquiry_in,
    observations_in,
    question_in,
    scope_in,
    scopes_in,
)
from worker.graph.widening import widened
from worker.report.case import Case
from worker.report.wording import verdict
from worker.topology.system import System, combine


class SourcesDownError(RetryableError):
    """Every configured source failed, so a report would have nothing to stand on."""

    def __init__(self, message: str, nodes: list[str] | None = None) -> None:
        super().__init__(message)
        self.nodes = nodes or []


def rank(state: RcaState, runtime: Runtime[Services]) -> RcaState:
    """Diagnose each of the thread's alerts, and recall again now that there is evidence to compare."""
    services = runtime.context
    wider = {} if "diagnosis" in state else widened(state, services)
    observations = observations_in(state := state | wider)
    if nodes := failed_specialists(state):
        causes = dict.fromkeys(gap.detail for gap in gaps_of(observations) if gap.kind == "failed")
        raise SourcesDownError(f"every source failed: {'; '.join(causes)}", nodes)
    everything, (lead, *others) = combine(observations, scope_in(state)), scopes_in(state).items()
    if "inquiry" in state and not any(seen.findings for seen in inquiry_in(state).observations):
        return {"need_inquiry": False, "alert_answers": _answers(everything, others, services)}  # the diagnosis stands
    system, scope = everything.for_alert(*lead)
    cases = services.memory.recall(scope, system.findings, exclude=state["thread_id"])
    diagnosis = _diagnose(system, scope, services, cases)
    for cause in diagnosis.causes:
        cause.route = route_to(cause.subject, system, scope)
    looks = plan(scope, observations, diagnosis, services.sources(state["cluster"]))
    research = not state.get("researched") and bool(looks or worth_inspecting(diagnosis, scope, services))
    update: RcaState = {
        **wider,
        "scope": scope.model_dump(mode="json"),
        "diagnosis": diagnosis.model_dump(mode="json"),
        "neighbours": [
            each.model_dump() for each in neighbours_of(system, scope)[: None if services.model else MAX_NEIGHBOURS]
        ],
        "need_research": research,
        "similar_cases": [case.model_dump(mode="json") for case in cases],
    }
    decided = any(cause.confidence == "high" for cause in diagnosis.hypotheses[:1]) and not diagnosis.unexplained_ids
    curious = services.model and not research and "inquiry" not in state and (not decided or question_in(state))
    inquiry = bool(curious) and can_inquire(brief_of(state | update), services)
    answers = [] if research or inquiry else _answers(everything, others, services)
    return update | {"need_inquiry": inquiry, "alert_answers": answers}


def after_ranking(state: RcaState) -> Literal["research", "inquire", "rag"]:
    return "research" if state.get("need_research") else "inquire" if state.get("need_inquiry") else "rag"


def _diagnose(system: System, scope: Scope, services: Services, cases: list[SimilarCase]) -> Diagnosis:
    diagnosis = diagnose(system, scope, cases)
    case = Case(scope, diagnosis.hypotheses, [*system.findings, *diagnosis.findings])
    for hypothesis in diagnosis.hypotheses:
        hypothesis.title = services.playbooks.title(case.own(hypothesis)[0])
    return diagnosis


def _answers(system: System, alerts: list[tuple[str, Scope]], services: Services) -> list[Json]:
    return [_answer(system, *alert, services).model_dump(mode="json") for alert in alerts]


def _answer(system: System, fingerprint: str, scope: Scope, services: Services) -> AlertAnswer:
    """For one of the thread's other alerts, from what was read for the leading one."""
    answer = AlertAnswer(fingerprint=fingerprint, alertname=scope.alertname, subject=scope.subject)
    if not system.names.is_here(Entity("", environment=scope.environment)):
        answer.summary = f"It is in {scope.environment}, which this investigation did not read."
        return answer
    system, scope = system.for_alert(fingerprint, scope)
    diagnosis = _diagnose(system, scope, services, [])
    case = Case(scope, diagnosis.hypotheses, [*system.findings, *diagnosis.findings])
    answer.summary = verdict(case)
    if cause := case.cause:
        answer.cause, answer.fault, answer.confidence = cause.subject, cause.fault, cause.confidence
    return answer
