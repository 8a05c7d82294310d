"""Telling causes from victims: a symptom that another one accounts for counts for little."""

import math
from collections.abc import Callable

from worker.diagnose.clues import BREAKS, DELAYS, NOTEWORTHY, OUTAGES, SHORTAGES, STATES, TOGETHER_S, Clue, between
from worker.domain.evidence import Effect
from worker.topology.graph import UNPLACED, Link, Topology

EXPLAINS = 0.5  # a neighbour explains a rise in full if it shows this part of it
TIMEOUT_S = 1.0  # a callee this much slower explains its callers' errors
WEAKER_CAUSE = 1.5  # a cause may be this many times weaker than what it explains in full
GUESSED_CALL = 0.6  # how far a call that is only plausible explains
GUESSED_OUTAGE = 0.9  # the same for an outage, which is too rare to coincide by chance
ALIKE = 1.5  # usual latencies within this factor do not tell caller from callee, so the rises have to
MAX_GROWTH = 10.0  # the factor that a rise from nothing counts as
MEMORY_SLOWS = 0.5  # how far a callee's growth explains slowness: memory costs no time until it runs out
SHORTAGE_BREAKS = 0.5  # how far a callee's shortage explains errors: it more often just slows
CLOCK_ERROR_S = 60
OF_LOAD = (Effect.CPU, Effect.MEMORY, Effect.IO)

Rule = Callable[[Clue, Clue, Topology], float]


def explain(clues: list[Clue], topology: Topology) -> None:
    clues = [clue for clue in clues if clue.effect != Effect.CHANGE and clue.strength]
    # Callers first: what they bring about must not go on to excuse them.
    _discount(clues, _by_caller, topology)
    _discount(clues, _by_dependency, topology)


def is_in_proportion(load: Clue, use: Clue) -> bool:
    """Use grows with the load, or with its square as queues build up. Twice the traffic is not 80 times the CPU."""
    return use.factor <= 2 * load.factor**2


def _discount(clues: list[Clue], rule: Rule, topology: Topology) -> None:
    """Lower each clue by the best explanation that `rule` finds. Weak evidence explains little."""
    causes = [(cause, cause.counted) for cause in clues]
    for clue in clues:
        parts = [
            (part * min(1.0, WEAKER_CAUSE * weight / clue.strength), weight, cause)
            for cause, weight in causes
            if (part := rule(cause, clue, topology))
        ]
        if not parts:
            continue
        at_once = [(part * _together(cause, clue), cause) for part, _, cause in parts]
        for part, cause in at_once:
            cause.harm = max(cause.harm, part * clue.strength)
        part, _, cause = max(parts, key=lambda entry: entry[:2])
        clue.explain(part, cause, max((part for part, _ in at_once), default=0.0))


def _together(cause: Clue, clue: Clue) -> float:
    """A victim's trouble begins when its cause's does, unless that creeps in."""
    if cause.finding.growing or cause.old or cause.signal == "state" or clue.signal == "state":
        return 1.0
    return between(abs(cause.onset - clue.onset) - max(cause.step, clue.step), TOGETHER_S, CLOCK_ERROR_S)


def _covers(cause: Clue, clue: Clue) -> float:
    return min(1.0, max(cause.rise, 0) / (EXPLAINS * clue.rise)) if clue.rise > 0 else 1.0


def _growth(clue: Clue) -> float:
    return math.log(min(max(clue.factor, 1.01), MAX_GROWTH))


def _by_caller(cause: Clue, clue: Clue, topology: Topology) -> float:
    """How far (0 to 1) something that a service's callers do accounts for its symptom."""
    if clue.effect == Effect.WAIT and cause.subject == clue.finding.caller:  # it delays all the calls that it makes
        return _covers(cause, clue) if cause.effect == Effect.WAIT else float(cause.effect == Effect.CPU)
    if clue.effect in (Effect.SKIPS, Effect.SILENT) and cause.effect == Effect.SKIPS:  # it is no longer called
        return float(cause.finding.peer == clue.subject != cause.subject)
    if clue.effect in (Effect.ABSENT, Effect.SILENT) and cause.effect in OUTAGES:  # nothing is left to call it
        return float(topology.depends(cause.subject, clue.subject))
    if clue.finding.fault in ("consumers", "backlog") and cause.effect in (Effect.DOWN, Effect.CRASH, Effect.BROKEN):
        consumer = cause.subject != clue.subject and topology.entity(cause.subject).kind in ("service", "workload")
        return consumer * between(abs(clue.onset - cause.onset) - cause.step, TOGETHER_S, CLOCK_ERROR_S)
    if clue.effect in OF_LOAD and cause.effect == Effect.TRAFFIC and cause.subject == clue.subject:
        together = between(abs(cause.onset - clue.onset) - clue.step, 3 * TOGETHER_S, TOGETHER_S)
        return together * min(1.0, _growth(cause) / _growth(clue)) if is_in_proportion(cause, clue) else 0.0
    return 0.0


def _by_dependency(cause: Clue, clue: Clue, topology: Topology) -> float:
    """How far (0 to 1) trouble at a callee or a node, direct or not, accounts for a symptom."""
    if cause.link is Link.CALLER and clue.link is not Link.CALLER:
        return 0.0
    if not (reach := _reach(clue, cause, topology)) or not _fits_the_replicas(cause, clue):
        return 0.0
    if cause.signal == "state" and cause.finding.subject_kind == "node" and cause.subject in clue.finding.nodes:
        return _on_node(cause, clue)
    reach *= between(cause.onset - cause.step - clue.onset, 3 * TOGETHER_S, TOGETHER_S)  # a cause comes first
    if clue.effect in STATES:
        return reach * _stops(cause, clue)
    if cause.effect in STATES and cause.finding.subject_kind == "node":  # the pods that are left take all the load
        return reach
    if cause.effect == Effect.ALERTING:
        return reach * GUESSED_CALL * (clue.effect in (Effect.SLOW, Effect.RESTATES, Effect.ALERTING, *BREAKS))
    if clue.signal == "traces" and clue.effect in (Effect.SLOW, Effect.FAILING):
        # These are the service's own, unless a callee's spans are missing. Then the two began at the same moment.
        apart = abs(cause.onset - clue.onset) - cause.step
        reach *= 0.0 if cause.effect in SHORTAGES else between(apart, TOGETHER_S, CLOCK_ERROR_S)
    if clue.effect == Effect.SLOW:
        return reach * _slows(cause, clue)
    if clue.effect == Effect.SATURATION and cause.effect in (
        *DELAYS,
        Effect.STALLED,
    ):  # pools fill with requests that wait
        return reach
    if clue.effect in (Effect.RESTATES, Effect.ALERTING):
        return reach * (cause.effect in (*DELAYS, *BREAKS, *SHORTAGES, *OUTAGES))
    return reach * _breaks(cause, clue) if clue.effect in BREAKS else 0.0


def _fits_the_replicas(cause: Clue, clue: Clue) -> bool:
    theirs, own = cause.finding.replicas, clue.finding.replicas
    if theirs and cause.effect in SHORTAGES and cause.finding.usual_latency is not None:
        return False  # their requests are measured, and tell whether anyone feels it
    if not own or theirs:
        return True
    # What all replicas depend on would harm them all.
    return cause.finding.subject_kind == "node" and own.node in ("", cause.subject) and not own.are_a_release


def _on_node(node: Clue, state: Clue) -> float:
    """A lost node accounts for anything about its own pods; pressure for those that do not say what they lack."""
    if node.effect in STATES:
        return float(state.effect == Effect.DOWN or state.finding.nodes == [node.subject])
    return float(state.effect == Effect.DOWN or state.finding.fault in ("probe", "eviction"))


def _stops(cause: Clue, state: Clue) -> float:
    """A process may end, or fail its probes, because what it needs went away before."""
    if cause.effect not in STATES:  # a pool runs out when what it connects to is slow
        return float(cause.effect in DELAYS and (state.effect, state.finding.fault) == (Effect.STALLED, "connections"))
    if cause.finding.subject_kind == "node":  # the pods that replace its own
        return float(state.effect == Effect.DOWN or state.finding.nodes == [""])
    return float(state.effect != Effect.BROKEN and cause.onset - cause.step <= state.onset + CLOCK_ERROR_S)


def _slows(cause: Clue, clue: Clue) -> float:
    if cause.effect in DELAYS:
        return _covers(cause, clue)
    if cause.effect == Effect.FAILING and cause.finding.address and cause.finding.caller == clue.subject:
        return GUESSED_CALL  # the calls that it logs as failed were waited for, and tried again
    return (
        MEMORY_SLOWS if cause.effect == Effect.MEMORY else float(cause.effect in (*SHORTAGES, *OUTAGES, Effect.NETWORK))
    )


def _breaks(cause: Clue, clue: Clue) -> float:
    if cause.effect in DELAYS:
        return min(1.0, max(cause.rise, 0) / TIMEOUT_S)
    if cause.effect in SHORTAGES:  # where its requests are measured, they tell whether it fails or times out
        return SHORTAGE_BREAKS if cause.finding.usual_latency is None or cause.effect == Effect.SATURATION else 0.0
    if cause.effect == Effect.NEW_LINE and cause.strength < NOTEWORTHY:  # the mix of its requests changed
        return 0.0
    if cause.effect not in BREAKS:
        return float(cause.effect in OUTAGES)
    if clue.effect == cause.effect == Effect.FAILING and are_comparable(cause, clue):
        return _covers(cause, clue)
    if "metrics" in (cause.signal, clue.signal):  # their onsets are too coarse to compare
        return 1.0
    return between(clue.onset - cause.onset, 2 * TOGETHER_S, TOGETHER_S / 2)


def are_comparable(cause: Clue, clue: Clue) -> bool:
    """A share of log lines says little about a share of requests, and a rate of errors nothing."""
    units = {each.finding.unit if each.finding.rise is None else "share" for each in (cause, clue)}
    return len(units) == 1 and "logs" not in (cause.signal, clue.signal)


def _reach(clue: Clue, cause: Clue, topology: Topology) -> float:
    """How sure (0 to 1) it is that the subject of `clue` depends on that of `cause`."""
    if topology.depends(clue.subject, cause.subject):
        return 1.0
    if cause.subject == clue.subject or cause.link is Link.SUBJECT or topology.depends(cause.subject, clue.subject):
        return 0.0
    on_the_map, unplaced = topology.knows(clue.subject), cause.link in UNPLACED
    if clue.link is Link.SUBJECT and not on_the_map:
        return float(unplaced and not (clue.effect in STATES and topology.has_inferred_calls(clue.subject)))
    if unplaced and cause.effect in STATES and clue.effect not in STATES:
        return GUESSED_OUTAGE
    if on_the_map:
        database = unplaced and topology.entity(cause.subject).kind == "database"
        return GUESSED_CALL if database or _may_front(clue, cause, topology) else 0.0
    # With no map to go by: a caller's latency includes its callee's, so it is the greater one.
    outer, inner = clue.finding.usual_latency, cause.finding.usual_latency
    if outer is None or inner is None or cause.effect not in (Effect.SLOW, Effect.FAILING):
        return GUESSED_CALL * (cause.effect in (*SHORTAGES, *OUTAGES) and clue.effect not in STATES)
    if clue.effect == cause.effect == Effect.SLOW and inner / ALIKE < outer < inner * ALIKE:
        return GUESSED_CALL * (clue.rise > cause.rise)
    return GUESSED_CALL * (outer > inner)


def _may_front(clue: Clue, cause: Clue, topology: Topology) -> bool:
    """A map ends at a load balancer, and has the service behind it as another callee of the same caller."""
    if not clue.finding.from_outside or topology.callees.get(clue.subject) or clue.effect != cause.effect:
        return False
    beside = not set(topology.callers[clue.subject]).isdisjoint(topology.callers.get(cause.subject, ()))
    return beside and bool(topology.callees.get(cause.subject)) and not topology.depends(cause.subject, clue.subject)
