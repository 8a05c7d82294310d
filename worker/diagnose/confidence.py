"""Confidence is a promise: `high` is linked, timely, proportionate and without a rival."""

from collections.abc import Collection, Sequence

from worker.diagnose.clues import BREAKS, CLEAR, DELAYS, NOTEWORTHY, SHORTAGES, STATES, TOGETHER_S, Clue
from worker.diagnose.question import Question
from worker.diagnose.relevance import USUAL_DELAY_S
from worker.diagnose.suspects import Suspect, score_of
from worker.domain.alerts import ASK
from worker.domain.evidence import Effect
from worker.topology.graph import UNPLACED, Link, Topology

HIGH, MEDIUM = 0.6, 0.5  # scores
FURTHER = 0.65  # the score of a second cause that is seen to harm nobody
STRONG = 0.9  # the score from which two signals and the alert's own time make up for a symptom that was not seen
PILES_UP_S = 15  # slowness that came this much earlier was not brought by the lack of connections
HIGH_LEAD = 1.5  # times any rival's score
AMBIGUOUS = (Effect.SKIPS, Effect.NETWORK, Effect.ALERTING)  # these do not say what broke, or at which end of a call
CROWD = 60  # entities
FELT = (*DELAYS, *BREAKS, Effect.UNANSWERED, Effect.ABSENT)
CERTAIN = (Effect.CRASH, Effect.BROKEN)  # two entities that are both broken are two causes, not two guesses at one


def is_cause(suspect: Suspect, question: Question, topology: Topology, measured: Collection[str]) -> bool:
    """Whether it may be named at all. What only restates the alert may not."""
    if suspect.score < MEDIUM:
        return False
    looks_well = question.scope.alertname == ASK and question.scope.subject in measured and not question.seen
    if looks_well and suspect.link in UNPLACED and suspect.lead.effect not in STATES:  # neither a path nor a time
        return False
    if any(clue.counted >= NOTEWORTHY / 2 and not question.is_restated_by(clue) for clue in suspect.clues):
        return True
    # It is news that the trouble starts here, if what the subject calls was seen to be well.
    of_requests = suspect.lead.effect in (Effect.SLOW, Effect.FAILING) and not question.about_platform
    return of_requests and any(callee in measured for callee in topology.callees.get(suspect.name, ()))


def may_be_chance(suspect: Suspect, question: Question, unplaced: int) -> bool:
    """Of many services that no map ties to the alert, some always restart or get busy.

    One counts if it is out of order, or if its callers can feel its trouble and that began with the alert's symptom.
    """
    if suspect.link not in UNPLACED or unplaced <= CROWD:
        return False
    clues = [clue for clue in suspect.clues if clue.strength >= NOTEWORTHY and clue.effect != Effect.CHANGE]
    measured = any(clue.finding.usual_latency is not None for clue in suspect.clues)  # then its requests tell
    felt = [clue for clue in clues if clue.effect in FELT or not measured]
    if any(clue.effect in STATES and (felt or clue.effect != Effect.CRASH) for clue in clues):
        return False
    first, last = question.first - TOGETHER_S, question.last + TOGETHER_S
    return not (question.seen and any(c.finding.growing or first <= c.onset <= last + c.step for c in felt))


def is_further_cause(suspect: Suspect, causes: Sequence[Suspect], question: Question) -> bool:
    """Beside a first cause it takes a clear fault of its own, which nothing that began with it accounts for."""
    own = {
        (clue.signal, clue.effect): (max(clue.counted, clue.strength * clue.unshared), clue)
        for clue in suspect.clues[::-1]
        if clue.effect not in (Effect.CHANGE, Effect.TRAFFIC, *AMBIGUOUS)
        and not (question.is_restated_by(clue) or _is_late(clue, question) or (clue.ended and not question.over))
    }
    if suspect.link not in (Link.SUBJECT, Link.DEPENDENCY):  # then it may be a victim of a call that nobody knows
        own = {key: (clue.counted, clue) for key, (_, clue) in own.items() if clue.effect not in (*DELAYS, *BREAKS)}
    weights = [weight for weight, _ in own.values()]
    harmful = any(clue.harm >= NOTEWORTHY for _, clue in own.values())
    enough = max(weights, default=0.0) >= CLEAR and score_of(weights) >= (MEDIUM if harmful else FURTHER)
    return enough and not any(suspect.name in cause.lead.causes() for cause in causes)


def doubt(
    suspect: Suspect, others: Sequence[Suspect], question: Question, topology: Topology, measured: Collection[str]
) -> str:
    """Why the confidence in a cause is not high, or nothing if it is."""
    lead, own, telling = suspect.symptom, suspect.link is Link.SUBJECT, _telling(suspect, question)
    rivals = [other for other in others if HIGH_LEAD * other.score > suspect.score]
    rivals = [other for other in rivals if not (lead.effect in CERTAIN and other.lead.effect in CERTAIN)]
    # Without spans, a service that is slow or fails may only be waiting for one that shows nothing.
    outside = lead.effect in (Effect.SLOW, Effect.FAILING) and all(clue.signal != "traces" for clue in telling)
    gone = {other.name for other in others if any(clue.effect == Effect.ABSENT for clue in other.clues)}
    unseen = [name for name in topology.callees.get(suspect.name, ()) if name in gone or name not in measured]
    untimed = lead.effect == Effect.SLOW and topology.callees.get(suspect.name) and suspect.name not in topology.timed
    if lead.finding.replicas:  # its other replicas depend on the same, and are well
        outside, untimed = False, False
    unmapped = not lead.finding.replicas and lead.effect in (*DELAYS, *BREAKS) and not topology.knows(suspect.name)
    # A change tells what brought a state, and not that the state brought the alert.
    signals = {clue.signal for clue in telling if clue.effect != Effect.CHANGE or lead.signal != "state"}
    borne_out = suspect.score >= STRONG and len(signals) > 1 and lead.onset >= -USUAL_DELAY_S
    suffered = any(c.effect in (*DELAYS, *BREAKS) for each in (suspect, *others) for c in each.clues)
    reasons = {
        lead.finding.doubt: lead.finding.doubt,
        suspect.lead.doubt: suspect.lead.doubt,
        "This is a forecast: what lies behind it is not known.": lead.effect == Effect.FORECAST,
        "Only the time ties it to the alert: no call path to it is known.": suspect.link in UNPLACED,
        "The alert names no namespace, so this may be a namesake.": own
        and lead.finding.nodes
        and not question.scope.namespace,
        "The state was read long after the alert.": lead.finding.seen_late,
        f"The trouble at {rivals and rivals[0].name} could account for the alert too.": rivals,
        "The evidence shows where the trouble is, and little of what it is.": suspect.score < HIGH or not telling,
        f"What {suspect.name} depends on is not known, and the fault may lie there.": unmapped
        and suspect.fault not in ("deploy", "node", "zone"),
        f"It calls {unseen and unseen[0]}, which shows nothing: the fault may lie there.": outside and unseen,
        "Its calls are not timed, so the delay may lie on the way to a callee.": untimed and suspect.lead is lead,
        "The alert's own symptom does not show in the data, so their starts cannot be compared.": not (
            own or question.seen or borne_out
        ),
        f"The alert is about what {question.scope.subject} uses, and only the time ties the two.": (
            question.topic == "use" and not own
        ),
        f"Nothing shows that it has harmed the requests to {question.scope.subject}, or any others.": (
            not own and question.seen and all(clue.effect in SHORTAGES for clue in telling) and not suffered
        ),
        "Requests were slow before the connections ran out: a lock or a slow query may be behind it.": _piled_up(
            suspect, others
        ),
        "It began minutes after the alert's symptom did.": all(_is_late(clue, question) for clue in telling),
        "It has ended, and the symptom has not.": all(clue.ended for clue in telling) and not question.over,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _piled_up(suspect: Suspect, others: Sequence[Suspect]) -> bool:
    if suspect.fault != "connections":
        return False
    short = min(clue.onset - clue.step for clue in suspect.clues if clue.finding.fault == suspect.fault)
    clues = [*suspect.clues, *(clue for other in others if other.link is Link.SUBJECT for clue in other.clues)]
    return any(
        c.effect == Effect.SLOW and c.strength >= CLEAR and c.onset + PILES_UP_S < short < c.until for c in clues
    )


def _telling(suspect: Suspect, question: Question) -> list[Clue]:
    clues = [clue for clue in suspect.clues if clue.counted >= NOTEWORTHY and clue.effect not in AMBIGUOUS]
    return [clue for clue in clues if not clue.inferred and not question.is_restated_by(clue)]


def _is_late(clue: Clue, question: Question) -> bool:
    own_state = clue.link is Link.SUBJECT and clue.signal == "state"
    return question.seen and not own_state and clue.onset - clue.step > question.last + 3 * TOGETHER_S
