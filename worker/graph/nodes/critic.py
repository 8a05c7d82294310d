from typing import Literal

from langgraph.runtime import Runtime

from worker.domain.evidence import Gap
from worker.domain.report import Conclusion
from worker.graph.briefing import brief_of, consult, spent
from worker.graph.services import Services
from worker.graph.state import RcaState, case_in
from worker.llm.errors import ModelError
from worker.llm.prompts import reviewing
from worker.llm.replies import Review
from worker.llm.vetting import judge
from worker.report.critic import check

MAX_RETRIES = 2


def critic(state: RcaState, runtime: Runtime[Services]) -> RcaState:
    """Check each claim against the evidence that it cites; then have the model review what a model wrote."""
    ruling = _rule(state, runtime.context)
    passed = not ruling["critique_problems"]
    runtime.context.meter.critic_ruled(_route(passed, state["retry_count"] + (not passed)), ruling["critique_problems"])
    return ruling | {"critique_passed": passed, "retry_count": int(not passed)}


def verdict(state: RcaState) -> Literal["pass", "retry", "cap"]:
    return _route(state.get("critique_passed", False), state["retry_count"])


def _route(passed: bool, rejections: int) -> Literal["pass", "retry", "cap"]:
    return "pass" if passed else "retry" if rejections <= MAX_RETRIES else "cap"


def _rule(state: RcaState, services: Services) -> RcaState:
    if fault := state.get("draft_fault"):
        return _found([". ".join(filter(None, fault))], fault[0])
    conclusion = Conclusion.model_validate(state["conclusion"])
    if conclusion.author == "template" or not (consultation := consult(state, services)):
        return _by_code(conclusion, state)
    if (ruling := _by_code(conclusion, state))["critique_problems"]:
        return ruling
    try:
        review = consultation.ask("review", lambda _tokens: reviewing(brief_of(state), conclusion), Review)
    except ModelError as error:
        return spent(consultation, _unreviewed(error)) | _computed(state, services)
    return spent(consultation) | _found(review.objections, "the reviewing model found it unsupported")


def _by_code(conclusion: Conclusion, state: RcaState) -> RcaState:
    problems = judge(conclusion, brief_of(state)) if conclusion.author == "model" else check(conclusion, case_in(state))
    return _found(problems, "it failed the checks against the evidence")


def _computed(state: RcaState, services: Services) -> RcaState:
    conclusion = services.conclude(state)
    return {**_by_code(conclusion, state), "conclusion": conclusion.model_dump(mode="json")}


def _unreviewed(error: ModelError) -> Gap:
    detail = f"The model's conclusion could not be reviewed: {error}. This report carries the computed one."
    return Gap(source="model", kind="failed", detail=detail)


def _found(problems: list[str], reason: str) -> RcaState:
    return {"critique_problems": problems, "critique_reason": reason if problems else ""}
