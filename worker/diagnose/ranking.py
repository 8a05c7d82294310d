"""The one ranker: from all findings to the causes of an alert."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from worker.detect.shifts import RECENT_S
from worker.diagnose.changes.blame import Blame
from worker.diagnose.changes.rollout import excuse_restarts
from worker.diagnose.changes.unannounced import unannounced
from worker.diagnose.changes.verdicts import verdicts_of
from worker.diagnose.clues import CLEAR, NOTEWORTHY, SHORTAGES, STATES, Clue, clues_of
from worker.diagnose.confidence import CERTAIN, HIGH_LEAD, MEDIUM, doubt, is_cause, is_further_cause, may_be_chance
from worker.diagnose.explanations import explain
from worker.diagnose.fit import lower_misfits
from worker.diagnose.mechanisms import settle
from worker.diagnose.neighbours import weigh_neighbours
from worker.diagnose.places import common_places
from worker.diagnose.question import Question, question_of
from worker.diagnose.relevance import sift
from worker.diagnose.suspects import Suspect
from worker.diagnose.triggers import weigh_triggers
from worker.domain.alerts import ASK
from worker.domain.evidence import Diagnosis, Effect, Finding, Hypothesis
from worker.domain.report import SimilarCase
from worker.domain.scope import Scope
from worker.topology.graph import UNPLACED, Link, Topology
from worker.topology.system import System

MAX_HYPOTHESES, MAX_CAUSES, MAX_ASIDES = 5, 3, 3
ALERT_REPEAT = 0.75  # what the alert's own symptom counts: it is there whatever the cause
# What a clue counts beside a fault that is nearer: a linked one, or that of the object which the alert is about.
BESIDE_A_FAULT = 0.4


def diagnose(system: System, scope: Scope, cases: Sequence[SimilarCase] = ()) -> Diagnosis:
    if scope.alertname == ASK and (near := _near_names(system, scope)) is not None:
        return Diagnosis(meant=near)
    topology = Topology(system.entities, system.relations, scope)
    releases = unannounced(system.findings, scope)
    everything = clues_of([*system.findings, *releases], topology, scope)
    question = question_of(everything, scope)
    clues, unrelated, ended, old = settle(sift(everything, question), question)  # linked and timely
    lower_misfits(clues, question, topology)
    excuse_restarts(clues)
    explain(clues, topology)  # the deepest, in proportion
    inferred = common_places(clues, scope)
    weigh_triggers(clues, topology)
    Blame(clues, system, topology, scope).weigh()
    inferred += weigh_neighbours(clues, topology, scope)
    suspects = _suspects(clues, system.findings, question, topology)
    precedent = _break_tie(suspects, cases)

    causes: list[Suspect] = []
    unplaced = system.passed_over + sum(topology.link(name) in UNPLACED for name in system.measured)
    for suspect in suspects:
        fits = (
            is_further_cause(suspect, causes, question)
            if causes
            else is_cause(suspect, question, topology, system.measured) or _explains_an_alert(suspect, clues)
        )
        if fits and len(causes) < MAX_CAUSES and not may_be_chance(suspect, question, unplaced):
            causes.append(suspect)
    listed = [*causes, *(suspect for suspect in suspects if suspect not in causes)][:MAX_HYPOTHESES]
    hypotheses = [_hypothesis(suspect, clues, topology, scope) for suspect in listed]
    for cause, hypothesis in zip(causes, hypotheses, strict=False):
        hypothesis.doubt = doubt(
            cause, [other for other in suspects if other is not cause], question, topology, system.measured
        )
        hypothesis.confidence = "medium" if hypothesis.doubt else "high"
        hypothesis.evidence_ids += [item.id for item in precedent if item.subject == cause.name]

    named = {cause.name for cause in causes}
    loose = [
        c for c in clues if causes and c.counted >= CLEAR and not c.explained_by and not question.is_restated_by(c)
    ]
    troubled = {clue.subject for clue in everything if clue.strength >= NOTEWORTHY} | {s.name for s in listed}
    return Diagnosis(
        hypotheses=hypotheses,
        unexplained_ids=_asides((clue for clue in loose if clue.link is not Link.CALLER), named),
        unrelated_ids=_asides(unrelated, named | {scope.subject or ""}),
        ended_ids=_asides(ended),
        old_ids=_asides(old, named),
        changes=verdicts_of(everything, clues, causes),
        look_back=_needs_history(question, causes),
        healthy=sorted(set(topology.callees.get(scope.subject or "", ())) & system.measured - troubled),
        findings=[*system.renamed, *releases, *inferred, *precedent],
    )


def _near_names(system: System, scope: Scope) -> list[str] | None:
    """None unless the subject is a name that nothing has, while the sources do know others."""
    known = {*system.known, *(end for relation in system.relations for end in relation[:2])}
    if not scope.subject or scope.subject in known or not system.measured:
        return None
    typed = scope.subject.lower()
    parts = sorted(name for name in known if typed in name.lower() or name.lower() in typed)
    near = dict.fromkeys([*get_close_matches(typed, known), *parts])
    return list(near or sorted(system.measured))[:MAX_HYPOTHESES]


def _suspects(clues: list[Clue], findings: Sequence[Finding], question: Question, topology: Topology) -> list[Suspect]:
    """Best first."""
    faults = [c for c in clues if c.effect in (*STATES, *SHORTAGES) and c.counted >= CLEAR and not c.explained_by]
    linked = any(clue.link in (Link.SUBJECT, Link.DEPENDENCY) and not question.is_restated_by(clue) for clue in faults)
    broken = question.about_state and any(clue.link is Link.SUBJECT and clue.effect in CERTAIN for clue in faults)
    for clue in clues:
        outweighed = (broken and clue.link is not Link.SUBJECT) or (linked and clue.link in UNPLACED)
        outweighed |= not question.seen and topology.is_out_of_reach(clue.subject)  # not even the time ties it
        if outweighed and clue.effect == Effect.CHANGE and any(fault.subject == clue.subject for fault in faults):
            clue.counted *= BESIDE_A_FAULT  # what brought that fault is no further sign that it matters
        clue.counted *= ALERT_REPEAT if question.is_restated_by(clue) else BESIDE_A_FAULT if outweighed else 1
    # A caller can harm what it calls only by what it asks of it.
    clues = [clue for clue in clues if clue.link is not Link.CALLER or clue.effect == Effect.TRAFFIC or clue.loads]
    by_subject = defaultdict(list)
    # A change that no harm followed is listed only when there is nothing else to look at.
    for clue in [clue for clue in clues if clue.counted] or clues:
        by_subject[clue.subject].append(clue)
    parts = [finding for finding in findings if finding.part_of]
    suspects = [Suspect(own, parts) for own in by_subject.values()]
    return sorted(suspects, key=lambda s: (-s.score, s.link is not Link.SUBJECT, s.symptom.onset, s.name))


def _explains_an_alert(suspect: Suspect, clues: Sequence[Clue]) -> bool:
    """Even the alert's own symptom is news, if it is why another service's alert fires."""
    alerts = (clue for clue in clues if clue.effect == Effect.ALERTING and clue.link is Link.CALLER)
    return suspect.score >= MEDIUM and any(suspect.name in alert.causes() for alert in alerts)


def _needs_history(question: Question, causes: Sequence[Suspect]) -> bool:
    """Trouble that goes on worsening seems to begin early in any window, and steady trouble not at all."""
    if question.forecast or question.about_platform:
        return False
    if question.off_topic:
        return True
    return question.first < -RECENT_S if question.seen else all(cause.symptom.old for cause in causes)


def _break_tie(suspects: list[Suspect], cases: Sequence[SimilarCase]) -> list[Finding]:
    """Puts first what a person named in the case most like today's, if today's evidence makes it a close rival."""
    confirmed = [case for case in cases if case.confirmed and case.resemblance]
    case = max(confirmed, key=lambda case: (round(case.resemblance, 1), case.at), default=None)  # or the newest word
    close = [s for s in suspects if s.score >= MEDIUM and HIGH_LEAD * s.score > suspects[0].score]
    if not case or not (named := next((s for s in close if s.name.lower() == case.subject.lower()), None)):
        return []
    suspects.insert(0, suspects.pop(suspects.index(named)))
    summary = f"A person named {named.name} as the cause of an earlier incident with evidence like today's."
    told = {
        "summary": summary,
        "sample": case.note or None,
        "source": "memory",
        "query": f"sre-rca show {case.thread_id}",
    }
    identity = {"id": "p1", "signal": "cases", "subject": named.name, "symptom": "precedent", "name": case.thread_id}
    return [Finding.model_validate(identity | told | {"strength": case.resemblance})]


def _hypothesis(suspect: Suspect, clues: Sequence[Clue], topology: Topology, scope: Scope) -> Hypothesis:
    name, entity, lead = suspect.name, topology.entity(suspect.name), suspect.lead.finding
    # Beside a state, only the change that is tied to it is evidence.
    own = [c.finding for c in suspect.clues if c.effect != Effect.CHANGE or not (c.cleared or lead.signal == "state")]
    few = (suspect.lead.proof or suspect.lead).finding
    kind = scope.subject_kind if suspect.link is Link.SUBJECT else suspect.symptom.finding.subject_kind
    shared = kind == "node" or entity.kind == "database" or "." in name  # outside of all namespaces
    return Hypothesis(
        subject=name,
        subject_kind=kind,
        namespace=entity.namespace or ("" if shared else scope.namespace or ""),
        environment=scope.environment or entity.environment,
        fault=suspect.fault,
        confidence="low",
        score=suspect.score,
        onset=suspect.symptom.finding.onset,
        instances=few.replicas.names if few.replicas else [],
        evidence_ids=_ids([lead, few, *filter(None, [suspect.change]), *suspect.parts, *own]),
        against_ids=_ids(
            c.explained_by.finding for c in suspect.clues if c.explained_by and c.explained_by.subject != name
        ),
        explains_ids=_ids(clue.finding for clue in clues if clue.subject != name and name in clue.causes()),
        call_path=[] if kind in ("node", "cluster") and name != scope.subject else topology.path(name),
    )


def _ids(findings: Iterable[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.id for finding in findings))


def _asides(clues: Iterable[Clue], leaving_out: set[str] | None = None) -> list[str]:
    """The strongest clue of each of a few entities."""
    best: dict[str, str] = {}
    for clue in clues:
        if (
            clue.finding.strength >= CLEAR
            and clue.effect not in (Effect.CHANGE, Effect.TRAFFIC)
            and clue.subject not in (leaving_out or ())
        ):
            best.setdefault(clue.subject, clue.finding.id)
    return list(best.values())[:MAX_ASIDES]
