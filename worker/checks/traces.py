"""What traces show. Every figure is per trace, so how traces were sampled does not move it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from worker.checks.base import check, quoted
from worker.checks.inputs.traces import CALL, Traces
from worker.checks.requests import FAILING, SLOW, UNLISTED, WAIT
from worker.detect.frames import batches, groups
from worker.detect.omissions import omissions
from worker.detect.shifts import TAIL_FACTOR, Shift, level_shift, share_shift, tail_shift
from worker.domain import polars as pl
from worker.domain.evidence import Effect, Finding
from worker.domain.quantities import format_quantity

WAIT_FLOOR_S = 0.01
OWN_TIME_FLOOR_S = 0.05  # collectors and schedulers make pauses of this size
JITTER = 0.5  # log ratio: how much single requests differ, however alike a few of them look
MIN_BEFORE = 2  # traces that make a baseline; a sample holds few of a rare call
MIN_AFTER_HALF = 0.5  # traces since the onset that count as half a proof: one slow request may be chance
UNEXPORTED = 0.4  # the weight of unanswered calls that succeeded: the callee's spans were probably just lost
ERROR_HANDLER = re.compile("error", re.IGNORECASE)
# The trace that the alert or the user names shows where its own trouble was, but not that anything changed.
GIVEN_STRENGTH = 0.55
MOST_OF_IT = 0.5  # of that request's time
UNUSUAL = 3.0  # times the same span's median in the other traces


@check(*WAIT)
def wait(traces: Traces) -> Iterator[Finding]:
    # The time until a caller gives up on a traced callee says nothing of the network.
    calls = traces.calls.filter(~pl.col("unanswered") | ~pl.col("callee").is_in(traces.traced))
    for (caller, callee), shift, which in _delays(calls, CALL, WAIT_FLOOR_S):
        spent = f"spend outside the spans of {callee}" if callee in traces.traced else "take"
        what = f"The time that calls from {caller} to {callee} {spent}{which}"
        yield traces.shifted(shift, what, "s", **_of_call(calls, caller, callee, shift))


@check(*SLOW)
def slow(traces: Traces) -> Iterator[Finding]:
    """An operation's own time, outside its children."""
    for (step,), shift, which in _delays(traces.work, ["step"], OWN_TIME_FLOOR_S):
        service, operation = traces.steps[int(step)][0], quoted(traces.steps[int(step)][1])
        what = f"The time that {service} itself spends in {operation}{which}"
        example = partial(_example, traces.work, pl.col("step") == step, shift)
        yield traces.shifted(shift, what, "s", subject=service, name=operation, illustrate=example)
    given, others = _given(traces)
    if not given.is_empty() and not given["origin"].any():
        span = given.row(-1, named=True)
        usual = others.filter(step=span["step"]).select(pl.col("own").median()).item()
        if span["own"] >= max(OWN_TIME_FLOOR_S, MOST_OF_IT * float(given["own"].sum()), UNUSUAL * (usual or 0)):
            against = "" if usual is None else f", against {format_quantity(usual, 's')} in others,"
            opening = f"The given trace spends {format_quantity(span['own'], 's')}{against} at"
            yield _of_span(traces, span, opening, before=usual, after=span["own"], unit="s")


@check(
    Effect.UNANSWERED,
    "errors",
    "{subject} not answering",
    "Check that {subject} has ready instances, and that its callers can reach them.",
    UNLISTED,
)
def unanswered(traces: Traces) -> Iterator[Finding]:
    lost = traces.calls.filter("unanswered")
    affected = traces.calls.join(lost, on=CALL, how="semi")
    for (caller, callee), t, hit in groups(_per_trace(affected, CALL, hit=pl.col("unanswered").any()), CALL, "hit"):
        if share := share_shift(t, hit):
            shift = share.of_failures()
            failed = lost.filter(pl.col("t") >= shift.onset, service=caller, callee=callee)["error"].any()
            weight = UNEXPORTED if traces.tree["error"].any() and not failed else 1.0
            what = f"The share of requests in which {caller} calls {callee} and no span of {callee} answers"
            yield traces.shifted(shift, what, "share", weight, **_of_call(lost, caller, callee, shift))


@check(*FAILING)
def failing(traces: Traces) -> Iterator[Finding]:
    """An error belongs to the deepest span that has it, and that of a call to its callee."""
    spans = traces.tree.select("trace", "trace_id", "t", "own", "origin", subject=pl.coalesce("callee", "service"))
    origins = spans.filter("origin")
    through = _per_trace(spans.join(origins, on="subject", how="semi"), ["subject"], hit=pl.col("origin").any())
    for (subject,), t, hit in groups(through, ["subject"], "hit"):
        if share := share_shift(t, hit):
            shift, what = share.of_failures(), f"The share of traces through {subject} with an error that starts there"
            example = partial(_example, origins, pl.col("subject") == subject, shift)
            yield traces.shifted(shift, what, "share", subject=subject, name="span errors", illustrate=example)
    for span in _given(traces)[0].filter("origin").tail(1).iter_rows(named=True):
        yield _of_span(traces, span, "In the given trace, the error starts at")


@check(
    Effect.SKIPS,
    "errors",
    "failures at {subject}",
    "Find out why {subject} has stopped making a call ({name}).",
    UNLISTED,
)
def skips(traces: Traces) -> Iterator[Finding]:
    # A call goes by what it reaches, because its own name says little.
    follower = pl.when(pl.col("callee").is_not_null() & ~pl.col("unanswered")).then("child_step").otherwise("step")
    pairs = traces.tree.select("trace", leader="parent_step", follower=follower).drop_nulls()
    for leader, followed, shift in omissions(traces.work.select("trace", "t", leader="step"), pairs):
        (service, operation), (callee, call) = traces.steps[leader], traces.steps[followed]
        if not ERROR_HANDLER.search(call):  # an error that stops is a recovery
            operation, call = quoted(operation), quoted(call)
            what = f"The share of the {operation} requests to {service} that reach {call} in {callee}"
            yield traces.shifted(shift, what, "share", subject=service, name=f"{operation} calls {call}", peer=callee)


def _per_trace(spans: pl.DataFrame, keys: list[str], **values: pl.Expr) -> pl.DataFrame:
    read = dict.fromkeys(name for value in values.values() for name in value.meta.root_names())
    parts = batches(spans.select(*keys, "trace", "t", *read))
    return pl.concat(part.group_by(*keys, "trace").agg(pl.col("t").min(), **values) for (part,) in parts)


def _delays(spans: pl.DataFrame, keys: list[str], floor: float) -> Iterator[tuple[tuple[str, ...], Shift, str]]:
    """Rises of own time in each group of spans: in most requests, or else in some."""
    traces = _per_trace(spans, keys, usual=pl.col("own").median(), worst=pl.col("own").max())
    traces = traces.filter(pl.col("worst").max().over(keys) > floor / 4, pl.len().over(keys) > MIN_BEFORE)
    for key, t, usual in groups(traces, keys, "usual"):
        if level := level_shift(t, usual, floor, min_before=MIN_BEFORE, jitter=JITTER):
            since = len(t) - int(t.searchsorted(level.onset))
            yield key, level._replace(strength=level.strength * since / (since + MIN_AFTER_HALF)), ""
    for key, t, worst in groups(traces.filter(pl.col("worst").max().over(keys) > TAIL_FACTOR * floor), keys, "worst"):
        if tail := tail_shift(t, worst, floor):
            yield key, tail, ", in the slowest requests,"


def _of_call(calls: pl.DataFrame, caller: str, callee: str, shift: Shift) -> dict[str, Any]:
    example = partial(_example, calls, (pl.col("service") == caller) & (pl.col("callee") == callee), shift)
    return {"subject": callee, "name": f"{caller} -> {callee}", "peer": caller, "caller": caller, "illustrate": example}


def _example(spans: pl.DataFrame, condition: pl.Expr, shift: Shift, finding: Finding) -> None:
    """The trace since the onset in which such a span took longest."""
    since = spans.lazy().filter(condition, pl.col("t") >= shift.onset).select("own", "t", "trace_id")
    for trace_id in since.top_k(1, by=["own", "t", "trace_id"]).collect()["trace_id"]:
        finding.trace_id = quoted(trace_id)


def _given(traces: Traces) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The spans of the trace that the alert names, the longest last; and all others."""
    if not traces.scope.trace_id:
        return traces.tree.clear(), traces.tree
    # Backends differ in case, dashes and leading zeros.
    plain = pl.col("trace_id").str.to_lowercase().str.replace_all("-", "").str.strip_chars_start("0")
    is_given = plain == traces.scope.trace_id.lower().replace("-", "").lstrip("0")
    return traces.tree.filter(is_given).sort("own", "step"), traces.tree.filter(~is_given)


def _of_span(traces: Traces, span: dict[str, Any], opening: str, **values: Any) -> Finding:
    subject, operation = span["callee"] or span["service"], quoted(traces.steps[span["step"]][1])
    summary, trace_id = f"{opening} {subject} ({operation}).", quoted(span["trace_id"])
    values |= {"onset": traces.scope.alert_at, "strength": GIVEN_STRENGTH}
    return Finding(subject=subject, name=operation, summary=summary, trace_id=trace_id, **values)
