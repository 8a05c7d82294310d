"""What a tool shows of raw logs, spans and sessions, for the fault that no check knows."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from datetime import timedelta

from worker.checks.base import quoted
from worker.detect.log_lines import read_lines
from worker.domain import polars as pl
from worker.domain.evidence import Finding
from worker.domain.moments import when
from worker.domain.quantities import counted, format_quantity
from worker.domain.scope import Scope
from worker.domain.sessions import Activity, Session
from worker.report.claims import nothing

MAX_KINDS_OF_LINE, MAX_LINE_CHARS, MAX_SPANS, MAX_SESSIONS = 4, 300, 10, 6
BOOKKEEPING = re.compile(r"(?:^|[._@])(?:id|time|timestamp|ts)$|[a-z]I[dD]$")


def search_logs(table: pl.DataFrame, entity: str, words: str, scope: Scope) -> Iterator[Finding]:
    """The kinds of line that have any of the words; with none given, errors and warnings, or else the last lines."""
    own = table.filter(pl.col("service") == entity, pl.col("time").is_null() | (pl.col("time") <= scope.end))
    lines = read_lines(own.with_row_index())
    if terms := words.replace("|", " ").split():
        lines = lines.filter(pl.col("message").str.contains_any(terms, ascii_case_insensitive=True))
    elif not (notable := lines.filter(pl.col("error") | pl.col("warning"))).is_empty():
        lines = notable
    kinds = lines.group_by("template").agg(pl.len(), pl.min("time"), pl.last("message"), pl.max("error", "index"))
    kinds = kinds.sort("error", "time", "index", descending=True).head(MAX_KINDS_OF_LINE)
    for kind in kinds.iter_rows(named=True):
        yield Finding(
            signal="logs",
            subject=entity,
            symptom="line",
            name="log lines",
            summary=f"{entity} logs this in {kind['len']:,} of the {counted(len(own), 'line')} that were read.",
            sample=quoted(_readable(kind["message"]), MAX_LINE_CHARS),
            onset=kind["time"],
        )
    if kinds.is_empty():
        yield nothing(entity, f"None of the {counted(len(own), 'log line')} of {entity} that were read match.", "logs")


def _readable(line: str) -> str:
    """A line of JSON loses its ids and its escapes, which would fill the sample before the message came."""
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        fields = None
    if isinstance(fields, dict):
        line = " ".join(f"{key}={value}" for key, value in fields.items() if not BOOKKEEPING.search(key))
    return " ".join(line.split())


def as_log_table(entity: str, text: str) -> pl.DataFrame:
    """Of a container's last lines, which have no times."""
    from worker.domain.tables import LOGS  # with polars

    return pl.DataFrame(
        [(None, entity, line, None, None) for line in text.splitlines() if line.strip()], schema=LOGS, orient="row"
    )


def one_trace(table: pl.DataFrame, entity: str, trace_id: str, scope: Scope) -> Iterator[Finding]:
    """The given one, or else the entity's worst of the last minutes: its failed and its longest spans, in order."""
    wanted = pl.col("trace_id").str.to_lowercase().str.strip_chars_start("0") == trace_id.lower().lstrip("0")
    recent = pl.col("start").is_between(scope.alert_at - timedelta(minutes=10), scope.end)
    worst = ["error", "duration_us"]
    own = table.filter(pl.col("service") == entity, wanted if trace_id else recent)
    for found in own.sort(worst, descending=True, nulls_last=True).head(1).iter_rows(named=True):
        spans = table.filter(pl.col("trace_id") == found["trace_id"])
        shown = spans.sort(worst, descending=True, nulls_last=True).head(MAX_SPANS).sort("start")
        steps = (
            f"{span['service']} {quoted(span['operation'] or '', 60)} "
            f"{format_quantity((span['duration_us'] or 0) / 1e6, 's')}{' failed' * bool(span['error'])}"
            for span in shown.iter_rows(named=True)
        )
        yield Finding(
            signal="traces",
            subject=entity,
            symptom="trace",
            name="one trace",
            summary=f"Trace {quoted(found['trace_id'], 32)} passes through {entity}, in {counted(len(spans), 'span')}.",
            sample="; ".join(steps),
            trace_id=quoted(found["trace_id"], 32),
        )


def sessions_of(activity: Activity, scope: Scope) -> Finding:
    """It dates from when the first session that it shows got busy."""
    blockers = {id_ for session in activity.sessions for id_ in session.blocked_by}
    every = [*activity.sessions, *activity.finished]
    shown = sorted(every, key=lambda each: (each.id in blockers, _busy(each)), reverse=True)[:MAX_SESSIONS]
    return Finding(
        subject=activity.database,
        symptom="sessions",
        name="sessions",
        summary=f"At {when(activity.at, scope)}, {activity.database} had {counted(len(activity.sessions), 'session')}, "
        f"of at most {activity.max_connections}.",
        sample="; ".join(map(_session, shown)) or None,
        onset=activity.at - timedelta(seconds=_busy(shown[0])) if shown and _busy(shown[0]) else None,
        source=activity.database,
        query=activity.query,
    )


def _busy(session: Session) -> float:
    return max(session.running, session.in_transaction)


def _session(session: Session) -> str:
    facts = {
        "running for": session.running and format_quantity(session.running, "s"),
        "in a transaction for": session.in_transaction and format_quantity(session.in_transaction, "s"),
        "blocked by": ", ".join(map(str, session.blocked_by[:3])),
        "statement": quoted(session.statement),
    }
    told = (f"{name} {value}" for name, value in facts.items() if value)
    return ", ".join([f"session {session.id} of {quoted(session.client, 60)}", *told])
