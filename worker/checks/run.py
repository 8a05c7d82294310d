"""Runs the checks on what was read, and keeps a short list of what they find."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from worker.checks.base import Check, Draft, built_in
from worker.checks.inputs.base import ByReplica, Telemetry
from worker.checks.inputs.changes import Changes
from worker.checks.inputs.logs import Logs
from worker.checks.inputs.metrics import Metrics
from worker.checks.inputs.traces import Traces
from worker.domain.entities import Entity, Relation
from worker.domain.evidence import Edge, Effect, Finding, Observation, Signal
from worker.domain.scope import Scope
from worker.topology.graph import Topology

READERS: dict[Signal, type[Telemetry]] = {"metrics": Metrics, "traces": Traces, "logs": Logs, "changes": Changes}
# Findings kept of a signal, by `Topology.distances`, so that a larger incident elsewhere crowds out nothing near.
MAX_FINDINGS = (40, 40, 20)
MORE_CHANGES = 5  # times as many: a report accounts for each
MAX_OWN = 10  # of the alert's subject, besides: the rest is read against these
MIN_STRENGTH = 0.02


def observe(
    signal: Signal,
    table: Any,
    scope: Scope,
    entities: Mapping[str, Entity] | None = None,
    edges: Iterable[Edge] = (),
    own_checks: Sequence[Check] = (),
    by_replica: ByReplica | None = None,
) -> Observation:
    """`table` is as a `Reading` has it. `entities` and `edges` are what the sources know beside the table."""
    read = READERS[signal](table, scope)
    relations = {Relation(*edge, origin="partial" if edge in read.partial_edges else "observed") for edge in read.edges}
    relations |= {Relation(*edge, origin="declared") for edge in set(edges) - read.edges}
    known = {name: (entities or {}).get(name) or entity for name, entity in sorted(read.entities.items())}
    topology = Topology(known, relations, scope)
    distances = topology.distances()
    found = list(run_checks(read.inputs(distances), own_checks))
    found += run_checks(read.closer(found, distances, by_replica) if by_replica else ())
    findings = shortlist(found, signal[0], topology, {"signal": signal})
    return Observation(
        signal=signal,
        findings=findings,
        entities=known,
        relations=sorted(relations),
        products=read.products,
        checked=read.checked,
    )


def run_checks(inputs: Iterable[object], own_checks: Sequence[Check] = ()) -> Iterator[Finding]:
    checks = (*built_in().values(), *own_checks)
    checks_of: Callable[[type], list[Check]] = cache(
        lambda kind: [check for check in checks if issubclass(kind, check.needs)]
    )
    for given in inputs:
        for check in checks_of(type(given)):
            for finding in check.find(given):
                finding.check, finding.symptom, finding.fault = check.id, check.symptom, finding.fault or check.fault
                finding.effect = check.effect if finding.effect == Effect.NONE else finding.effect
                finding.strength = round(finding.strength, 6)
                yield finding


def shortlist(
    found: Iterable[Finding], initial: str, topology: Topology, stamp: Mapping[str, str] = {}
) -> list[Finding]:
    """Strongest first, with their ids."""
    distances, kept, seen, counts = topology.distances(), list[Finding](), set[object](), Counter[int]()
    for finding in sorted(found, key=lambda f: (-f.strength, f.onset.timestamp() if f.onset else 0, f.summary)):
        if finding.strength < MIN_STRENGTH:
            break
        draft = finding if isinstance(finding, Draft) else Draft.model_validate(vars(finding))
        key = (draft.subject, draft.symptom, draft.peer, draft.caller, draft.variant)
        own = draft.subject == topology.subject and counts[-1] < MAX_OWN
        distance = -1 if own else distances.get(draft.subject, 1)
        if key in seen or counts[distance] >= MAX_FINDINGS[max(distance, 0)] * (
            MORE_CHANGES if draft.effect == Effect.CHANGE else 1
        ):
            continue
        seen.update([key] if draft.variant is not None else [])
        counts[distance] += 1
        fields = vars(draft) | dict(stamp)
        if draft.subject_kind == "service":
            fields["subject_kind"] = topology.entity(draft.subject).subject_kind
        kept.append(whole := Finding.model_validate(fields | {"id": f"{initial}{len(kept) + 1}"}))
        if draft.illustrate:
            draft.illustrate(whole)
        for part in draft.parts:
            kept.append(part.model_copy(update={"id": f"{initial}{len(kept) + 1}", "part_of": whole.id}))
    return kept
