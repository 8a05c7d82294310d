"""The report, as a pure function of the state at any of the graph's exits."""

from collections.abc import Sequence

from worker.domain.alerts import Alert
from worker.domain.evidence import Call, Finding, Gap, Hypothesis
from worker.domain.report import MAX_NEIGHBOURS, Claim, Conclusion, Critique, ModelCall, ModelUse, Report
from worker.domain.triage import describe_span, reason_to_skip
from worker.graph.state import (
    RcaState,
    case_in,
    coverage_in,
    diagnosis_in,
    evidence_in,
    gaps_of,
    hypotheses_in,
    inquiry_in,
    model_calls_in,
    neighbours_in,
    question_in,
    runbooks_in,
    scope_in,
)
from worker.report import discovery, notices
from worker.report.conclusion import asides, compose

UNCITED_EVIDENCE = 5  # kept beside what the report cites, strongest first
WRITTEN_LISTS = ("claims", "possible_causes", "answer")


def computed_conclusion(state: RcaState) -> Conclusion:
    observations = coverage_in(state)
    return compose(
        scope_in(state),
        hypotheses_in(state),
        evidence_in(state),
        gaps=gaps_of(observations),
        checked=[seen.checked for seen in observations if seen.checked],
        runbooks=runbooks_in(state),
        steps=state.get("playbook_steps", []),
        meant=diagnosis_in(state).meant,
    )


def standing_advice(state: RcaState, computed: Conclusion | None = None) -> list[str]:
    lead = Alert.model_validate(state["alerts"][0])
    steps = (computed or computed_conclusion(state)).recommended_actions
    linked = [] if state.get("runbooks") else notices.runbook_link(lead)
    return list(dict.fromkeys([*notices.advice(lead), *steps, *linked]))


def build_report(state: RcaState) -> Report:
    scope = scope_in(state)
    facts = {name: state.get(name) for name in ("thread_id", "alerts", "alert_count", "follows", "path")}
    facts["scope"] = scope
    lead = Alert.model_validate(state["alerts"][0])
    if summary := reason_to_skip(lead):
        return Report.model_validate(facts | {"status": "skipped", "summary_for_human": summary})
    if not state.get("need_full_dag", False):
        told = {"summary_for_human": " ".join(notices.meaning(lead)), "recommended_actions": notices.advice(lead)}
        return Report.model_validate(facts | told | {"status": "inconclusive"})

    observations, neighbours, passed = coverage_in(state), neighbours_in(state), state.get("critique_passed", False)
    conclusion = Conclusion.model_validate(state["conclusion"]) if passed else computed_conclusion(state)
    gaps = [*gaps_of(observations), *_writing_gaps(state, conclusion)]
    notes, case = _notes(lead), case_in(state)
    hypotheses = discovery.with_discovery(conclusion, case, neighbours)
    aside = asides(case, diagnosis_in(state))
    cited = [*conclusion.statements, *(claim for claims in aside.values() for claim in claims)]
    return Report.model_validate(
        facts
        | aside
        | {
            "status": "diagnosed" if case.cause or conclusion.discovered else "inconclusive",
            "summary_for_human": " ".join([*notices.meaning(lead), conclusion.summary, *notes]),
            "hypotheses": hypotheses,
            "claims": conclusion.claims,
            "changes": diagnosis_in(state).changes,
            "alert_answers": state.get("alert_answers", []),
            "possible_causes": conclusion.possible_causes,
            "question": question_in(state) or None,
            "answer": conclusion.answer,
            "model": _model_use(state, conclusion),
            "recommended_actions": [*discovery.next_step(conclusion, case), *_actions(state, conclusion)],
            "evidence": _shown(list(case.evidence.values()), hypotheses, cited),
            "gaps": gaps,
            "checked": [seen.checked for seen in observations if seen.checked],
            "notes": notes,
            "runbooks": state.get("runbooks", []),
            "similar_cases": state.get("similar_cases", []),
            "critique": Critique(
                passed=passed,
                retries=state["retry_count"] - (not passed),
                problems=_problems(state),
            ),
            "neighbours": neighbours[:MAX_NEIGHBOURS],
            "edges": sorted({r[:2] for seen in observations for r in seen.relations if r.kind == "calls"}),
            "audit": [call for seen in observations for call in seen.calls]
            + [*inquiry_in(state).calls, *model_audit(model_calls_in(state))],
        }
    )


def _writing_gaps(state: RcaState, conclusion: Conclusion) -> list[Gap]:
    gaps = [*inquiry_in(state).gaps, *map(Gap.model_validate, state.get("model_gaps", []))]
    if not state.get("critique_passed", False):
        reason = f" ({reason})" if (reason := state.get("critique_reason")) else ""
        detail = f"The critic rejected the written conclusion{reason}; this report carries the computed one."
        gaps.append(Gap(source="critic", kind="rejected", detail=detail))
    if question_in(state) and not conclusion.answer:
        why = "the model gave no answer that the evidence bears out"
        why = why if state.get("has_model") else "that needs a language model, and none is configured (llm)"
        gaps.append(Gap(source="model", kind="empty", detail=f"The question is not answered: {why}."))
    return gaps


def _problems(state: RcaState) -> list[str]:
    """The critic's feedback to a model quotes what it rejected, so only its reason is published."""
    problems = state.get("critique_problems", [])
    return [state["critique_reason"]] if problems and state.get("model_calls") else problems


def _model_use(state: RcaState, conclusion: Conclusion) -> ModelUse | None:
    if not (calls := model_calls_in(state)):
        return None
    wrote = ["summary_for_human", *(name for name in WRITTEN_LISTS if getattr(conclusion, name))]
    added = range(len(standing_advice(state)), len(_actions(state, conclusion)))
    wrote += [f"recommended_actions[{index}]" for index in added]
    return model_use(calls, wrote if conclusion.author == "model" else [])


def model_use(calls: Sequence[ModelCall], wrote: list[str]) -> ModelUse:
    return ModelUse(
        name=calls[-1].model,
        calls=len(calls),
        input_tokens=sum(call.input_tokens for call in calls),
        output_tokens=sum(call.output_tokens for call in calls),
        estimated=any(call.estimated for call in calls),
        seconds=round(sum(call.seconds for call in calls), 3),
        wrote=wrote,
    )


def model_audit(calls: Sequence[ModelCall]) -> list[Call]:
    return [
        Call(
            source="model",
            request=f"{call.purpose}: {call.model}, {call.input_tokens} tokens in, {call.output_tokens} out",
            seconds=call.seconds,
            outcome=call.outcome,
        )
        for call in calls
    ]


def _actions(state: RcaState, conclusion: Conclusion) -> list[str]:
    """A model adds to the computed advice, and cannot take any of it away."""
    if conclusion.author == "template":
        return standing_advice(state, conclusion)
    if conclusion.discovered and not case_in(state).cause:  # so the weak leads are not where to start
        return standing_advice(state | {"diagnosis": {}})
    return list(dict.fromkeys([*standing_advice(state), *conclusion.recommended_actions]))


def _notes(lead: Alert) -> list[str]:
    if not lead.stale:
        return []
    age = describe_span(lead.received_at - lead.starts_at)
    return [f"The alert has fired for {age}; this report looks at the present, not at its start."]


def _shown(evidence: list[Finding], hypotheses: list[Hypothesis], claims: list[Claim]) -> list[Finding]:
    cited = {id_ for claim in claims for id_ in claim.evidence_ids}
    cited |= {id_ for h in hypotheses for id_ in (*h.evidence_ids, *h.against_ids, *h.explains_ids)}
    ranked = sorted(evidence, key=lambda item: -item.strength)
    others = [item for item in ranked if item.id not in cited and not item.is_comparison]
    return [item for item in ranked if item.id in cited] + others[:UNCITED_EVIDENCE]
