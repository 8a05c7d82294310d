"""Whether the symptoms behind a diagnosis are still there, judged on the evidence's own signals."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from worker.detect.metric_shifts import ROOMY
from worker.detect.series import COUNTERS, Series, read_series
from worker.domain.errors import SourceError
from worker.domain.evidence import ALERTS, Effect, Finding
from worker.domain.promql import longest_range
from worker.domain.report import Report
from worker.domain.survey import Shape
from worker.remediation import states
from worker.sources.base import Sources
from worker.sources.prometheus.api import NAME as PROMETHEUS
from worker.sources.prometheus.rule import METRIC as ALERT_EXPRESSION

MAX_SERIES = 5
WORTH_WATCHING = 0.5  # of the strength of a subject's strongest series
RECOVERED = 0.25  # the part of the way from normal to broken that may remain
DESERTED = 0.1  # of the usual requests: with fewer, a service has no errors and no load, and is not well
ONE_RESTART = 0.5  # an extrapolated increase wobbles a little

Verdict = Literal["gone", "present", "unknown"]
WORDING: dict[Verdict, str] = {"present": "Still abnormal", "unknown": "No recent data", "gone": "Back to normal"}


class Vitals(NamedTuple):
    verdict: Verdict
    detail: str
    lagging: bool = False  # all that is still abnormal looks some minutes back, and may yet follow


def watched(report: Report) -> list[Finding]:
    """What shows the fault at the cause, and at the alert's subject: both must recover."""
    top, by_id = report.hypotheses[0], {item.id: item for item in report.evidence}
    cited = [by_id[id_] for id_ in (*top.evidence_ids, *top.explains_ids) if id_ in by_id]
    facts = [item for item in cited[:1] if item.signal == "state" and item.source != ALERTS]
    series = [item for item in cited if item.signal == "metrics" and item.step_seconds]
    felt = [item for item in series if item.symptom in (Effect.SLOW, Effect.WAIT, Effect.FAILING)]
    # A disk need not be as empty as it once was, and more replicas take neither the requests nor their work away.
    if facts or (felt and top.fault in ("traffic", "cpu")):
        series = felt
    chosen = list(facts)
    for subject in dict.fromkeys((top.subject, report.scope.subject)):
        own = sorted((item for item in series if item.subject == subject), key=lambda item: -item.strength)
        chosen += [item for item in own if item.strength >= WORTH_WATCHING * own[0].strength][:MAX_SERIES]
    return chosen or [item for item in cited if _is_expression(item)]


def _is_expression(item: Finding) -> bool:
    return item.signal == "state" and item.symptom in get_args(Shape)


class Examination:
    """Series are judged by their samples of the last `recent`, and nothing may have restarted within `quiet`."""

    def __init__(self, report: Report, sources: Sources, now: datetime, *, recent: timedelta, quiet: timedelta) -> None:
        self._report, self._sources, self._recent, self._quiet = report, sources, recent, quiet
        self._scope = report.scope.model_copy(update={"end": now})

    def vitals(self) -> Vitals:
        verdicts = [(item, self._judge(item)) for item in watched(self._report)]
        lagging = all(own == "present" and self._lags(item) for item, own in verdicts if own != "gone")
        for verdict, words in WORDING.items():  # in this order: missing data is not recovery
            if names := dict.fromkeys(f"{item.name} of {item.subject}" for item, own in verdicts if own == verdict):
                return Vitals(verdict, f"{words}: {', '.join(names)}.", lagging and verdict == "present")
        return Vitals("unknown", "The diagnosis rests on nothing that could be measured again.")

    def _lags(self, item: Finding) -> bool:
        if _is_expression(item) or item.name == ALERT_EXPRESSION:
            return bool(longest_range(self._scope.expression))
        return item.signal == "state" and item.source == PROMETHEUS  # it keeps a crash loop in sight for a back-off

    def _judge(self, item: Finding) -> Verdict:
        try:
            if _is_expression(item):
                over = states.expression_is_over(item, self._sources, self._scope)
            elif item.signal == "state":
                over = states.state_is_over(item, self._sources, self._scope, self._report.gaps, self._quiet)
            else:
                over = self._shift_is_over(item)
        except SourceError:
            over = None
        return "unknown" if over is None else "gone" if over else "present"

    @cached_property
    def _series(self) -> list[Series]:
        found, subjects = [], tuple(dict.fromkeys(item.subject for item in watched(self._report)))
        scope = self._scope.model_copy(update={"focus": subjects})  # once well, they no longer stand out of a crowd
        for read in self._sources.readers("metrics").values():
            try:
                found += read(scope, []).table
            except SourceError:  # it then counts as no data
                continue
        return read_series(found, self._scope)

    def _shift_is_over(self, item: Finding) -> bool | None:
        own = [series for series in self._series if series.subject == item.subject]
        series = next((series for series in own if _stands_for(item, series)), None)
        normal, broken = ROOMY if item.symptom == Effect.FULL else item.before, item.after
        if series is None or normal is None or broken is None:
            return None
        rates = [one for one in own if one.kind == "traffic" and one.unit == "1/s" and one.values.any()]
        usual = sum(float(np.median(one.values[: len(one.values) // 3 + 1])) for one in rates)
        served = sum(self._level(one) or 0 for one in rates)
        now = self._level(series)
        if item.symptom == Effect.ABSENT:
            return bool(now)
        if now is None and served and series.kind in COUNTERS:
            now = 0.0  # a new process has no such series until its first error
        if now is None or normal == broken or (item.symptom != Effect.TRAFFIC and served < DESERTED * usual):
            return None
        if series.kind == "restarts" and series.unit != "1/s":  # a count falls slowly, or never
            rises = np.diff(series.values).clip(0)[series.t[1:] >= -self._quiet.total_seconds()]
            return bool(rises.sum() < ONE_RESTART)
        return (now - normal) / (broken - normal) <= RECOVERED

    def _level(self, series: Series) -> float | None:
        values = series.values[series.t >= -self._recent.total_seconds()]
        return float(np.median(values)) if len(values) else None


def _stands_for(item: Finding, series: Series) -> bool:
    caller = series.edge[0] if series.edge else None
    return (series.metric, series.peer, caller) == (item.name, item.peer, item.caller)
