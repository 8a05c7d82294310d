"""What a tool says of a service in which the analysis found no fault: its levels, as evidence of no strength."""

from collections.abc import Collection, Iterator
from datetime import timedelta
from typing import Any

import numpy as np

from worker.checks.base import quoted
from worker.checks.inputs.metrics import NOUNS
from worker.detect.frames import timed
from worker.detect.series import Series, read_series
from worker.detect.shifts import Floats
from worker.domain.evidence import Finding, Signal
from worker.domain.quantities import format_quantity
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope
from worker.report.claims import STEADY

LATE_S = 300  # the end of the window, whose level is compared with that of the rest
SAME = 0.2  # relative: two levels this close are called one
MAX_LEVELS = 6  # of one service and signal


def levels(
    signal: Signal, table: Any, service: str, scope: Scope, symptoms: Collection[str], words: str = ""
) -> list[Finding]:
    """`symptoms` are the names of what this signal has shown of the service: nothing here may contradict them."""
    if signal == "changes":
        return [] if symptoms else list(_no_change(table or [], service, scope))
    if table is None:
        return []
    if signal == "metrics":
        series = read_series((one for one in table if service in (one.service, one.peer)), scope)
        return _of_metrics(series, service, symptoms, words)[:MAX_LEVELS]
    if symptoms or signal == "logs" or (own := timed(table, "start", scope).filter(service=service)).is_empty():
        return []
    t, seconds = own["t"].to_numpy(), (own["duration_us"].fill_null(0) / 1e6).to_numpy()
    return list(_level(signal, service, "spans", f"The median span duration of {service}", "s", t, seconds))


def _of_metrics(own: list[Series], service: str, symptoms: Collection[str], words: str) -> list[Finding]:
    """What has moved most, then one series of each usual kind; or those with any of the words in their names."""
    found, kinds, terms = list[Finding](), set[str](), words.lower().split()
    for series in sorted(own, key=lambda series: (bool(series.edge), -len(series.t))):
        named = not terms or any(term in f"{series.metric} {series.kind}".lower() for term in terms)
        if series.subject == service and series.metric not in symptoms and named:
            whose = f"calls from {series.edge[0]} to {service}" if series.edge else service
            what = f"The {NOUNS.get(series.kind, 'series')} of {whose} ({quoted(series.metric)})"
            for item in _level("metrics", service, series.metric, what, series.unit, series.t, series.values):
                found += [item] if terms or item.symptom != STEADY or series.kind not in kinds else []
                kinds.add(series.kind)
    return sorted(found, key=lambda item: -_moved(item.before or 0, item.after or 0))


def _moved(before: float, after: float) -> float:
    moved = abs(after - before) / (max(abs(before), abs(after)) or 1)
    return moved if moved > SAME else 0


def _level(
    signal: Signal, service: str, name: str, what: str, unit: str | None, t: Floats, values: Floats
) -> Iterator[Finding]:
    late = t > -min(LATE_S, -t.min() / 3)
    if late.all() or not late.any():
        return
    before, after = float(np.median(values[~late])), float(np.median(values[late]))
    was, now = format_quantity(before, unit), format_quantity(after, unit)
    if not _moved(before, after):
        course = f"stayed at {now}" if was == now else f"stayed near its level: {was} before, {now} now"
    else:
        course = f"{'rose' if after > before else 'fell'} from {was} to {now}, which no check took for a fault"
    yield Finding(
        signal=signal,
        subject=service,
        symptom="moved" if _moved(before, after) else STEADY,
        name=quoted(name),
        summary=f"{what} {course}.",
        before=before,
        after=after,
        unit=unit,
    )


def _no_change(changes: list[ChangeRow], service: str, scope: Scope) -> Iterator[Finding]:
    if not any(row.service == service and scope.start <= row.time <= scope.end for row in changes):
        minutes = (scope.end - scope.start) // timedelta(minutes=1)
        summary = f"No deploy or other change of {service} is recorded in the last {minutes} minutes."
        yield Finding(signal="changes", subject=service, symptom=STEADY, name="no change", summary=summary)
