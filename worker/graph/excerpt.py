"""Bounds a report's evidence: in a large system a fault has dozens of symptoms, which nobody reads."""

import math

from worker.domain.evidence import Finding
from worker.domain.report import Report

MAX_EVIDENCE = 20  # but all that a claim cites
MAX_CHARTS = 8  # a chart's points are two thirds of its evidence's size
OF_THE_CAUSE = 5
FIGURES = ("before", "after")
FOR_RANKING = {"rise": None, "usual_latency": None}  # no reader is shown these
DIGITS = 4  # of a chart's values, and more where they differ only in later ones


def abridged(report: Report) -> Report:
    """Hypotheses then list only the evidence that is left."""
    claimed = [id_ for claim in (*report.claims, *report.possible_causes, *report.answer) for id_ in claim.evidence_ids]
    aside = [id_ for claim in (*report.unexplained, *report.ruled_out, *report.also_seen) for id_ in claim.evidence_ids]
    order = [
        *claimed,
        *aside,
        *(id_ for top in report.hypotheses[:1] for id_ in top.evidence_ids[:OF_THE_CAUSE]),
        *(id_ for suspect in report.hypotheses for id_ in (*suspect.evidence_ids[:1], *suspect.against_ids[:1])),
        *[item.id for item in report.evidence if item.subject == report.scope.subject][:2],
        *(item.id for item in sorted(report.evidence, key=lambda item: (item.signal != "changes", -item.strength))),
    ]
    kept = list(dict.fromkeys(order))[: max(MAX_EVIDENCE, len({*claimed, *aside}))]
    drawable = {item.id for item in report.evidence if item.points}
    charts = {*claimed, *[id_ for id_ in kept if id_ in drawable and id_ not in aside][:MAX_CHARTS]}
    evidence = [_rounded(item, item.points if item.id in charts else []) for item in report.evidence if item.id in kept]
    lists = ("evidence_ids", "against_ids", "explains_ids")
    hypotheses = [
        suspect.model_copy(update={name: [id_ for id_ in getattr(suspect, name) if id_ in kept] for name in lists})
        for suspect in report.hypotheses
    ]
    return report.model_copy(update={"evidence": evidence, "hypotheses": hypotheses})


def _rounded(item: Finding, points: list[tuple[float, float]]) -> Finding:
    """Digits that no measurement has would only take room in Redis."""
    values = [value for _, value in points]
    size, spread = max(map(abs, values), default=0), max(values, default=0) - min(values, default=0)
    digits = DIGITS + max(0, round(math.log10(size) - math.log10(spread))) if 0 < spread < math.inf else 17
    # Epoch seconds and counts of bytes keep all their digits.
    figures = {name: float(f"{x:.7g}") if abs(x) < 1e6 else x for name in FIGURES if (x := getattr(item, name))}
    return item.model_copy(
        update=figures | FOR_RANKING | {"points": [(at, float(f"{value:.{digits}g}")) for at, value in points]}
    )
