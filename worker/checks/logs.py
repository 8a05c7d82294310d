"""What log lines show. Every figure is a share, so how many lines were fetched when does not move it."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from worker.checks.base import MAX_SAMPLE_CHARS, check, quoted
from worker.checks.inputs.logs import MIN_REPEATS, Logs
from worker.checks.requests import FAILING, UNLISTED
from worker.detect.frames import batches
from worker.detect.omissions import PAIR, omissions
from worker.detect.shifts import MIN_EVENTS, Floats, ShareShift, Shift, compare_shares, share_shift, with_end
from worker.detect.spells import ceased
from worker.domain import polars as pl
from worker.domain.evidence import Effect, Finding

# Weights. A service's mix of ordinary lines moves with the mix of its requests, so it never decides alone.
WARNING_LINE, ORDINARY_LINE = 0.6, 0.2
SURGE = 4  # times its former share
FAINT = 0.02  # a weaker omission is not worth the masking of its names


@check(*FAILING)
def failing(logs: Logs) -> Iterator[Finding]:
    """More requests log an error, or one error is new or has surged."""
    errors = logs.lines.filter("error").partition_by("service", as_dict=True)
    for service, (t, failed) in logs.requests.items():
        if share := share_shift(t, failed):
            # It is named after the line that gained most, which need not be the most frequent one.
            since = int((t >= share.onset).sum())
            gain = pl.when(pl.col("t") >= share.onset).then(1 / since).otherwise(-1 / max(len(t) - since, 1))
            gains = errors[service,].group_by("line").agg(gain=gain.sum().round(9))
            what = f"The share of the logged requests of {service} that report an error"
            yield _finding(logs, gains.sort(-pl.col("gain"), "line")["line"][0], share.of_failures(), what)
    yield from _surges(logs, logs.errors, 1.0)


@check(Effect.NEW_LINE, "errors", "failures at {subject}", "Find out why {subject} has begun to log {name}.", UNLISTED)
def new_line(logs: Logs) -> Iterator[Finding]:
    yield from _surges(logs, logs.warnings - logs.errors, WARNING_LINE)
    yield from _surges(logs, logs.uses.keys() - logs.warnings - logs.errors, ORDINARY_LINE)


@check(
    Effect.SILENT,
    "errors",
    "failures at {subject}",
    "Read the code of {subject} just before the log line that it no longer reaches ({name}).",
    UNLISTED,
)
def silent(logs: Logs) -> Iterator[Finding]:
    for line in sorted(logs.uses.keys() - logs.errors - logs.warnings - logs.traced):
        requests, uses = logs.requests[logs.templates.service(line)][0], logs.uses[line]
        if len(uses) >= MIN_EVENTS and (k := int(requests.searchsorted(uses[-1], "right"))) < len(requests):
            shift = Shift(*compare_shares(len(uses), k, 0, len(requests) - k, float(requests[k])))
            yield _finding(logs, line, shift, _share_with(logs, line), ORDINARY_LINE)
    for leader, missing, shift in _omitted(logs.lines):
        if shift.strength >= FAINT:
            service, name, after = (
                logs.templates.service(missing),
                logs.templates.name(missing),
                logs.templates.name(leader),
            )
            yield _finding(
                logs, missing, shift, f'The share of requests in which {service} logs "{name}" after "{after}"'
            )


def _surges(logs: Logs, lines: Collection[int], weight: float) -> Iterator[Finding]:
    everyones = np.sort(np.concatenate([np.empty(0), *(t for t, _ in logs.requests.values())]))
    for line in sorted(logs.uses.keys() & lines):
        service, uses = logs.templates.service(line), logs.uses[line]
        own = logs.requests[service][0]
        # A service that logs nothing but its errors has no baseline of its own.
        terse = line in logs.errors and own.searchsorted(uses[0]) < MIN_EVENTS <= everyones.searchsorted(uses[0])
        if share := _surge(everyones if terse else own, uses):
            yield _finding(logs, line, share.of_failures(), _share_with(logs, line, among_all=terse), weight)


def _surge(everything: Floats, uses: Floats) -> ShareShift | None:
    """As `share_shift`, but it tries only the times of use: the cost must not grow with templates times lines."""
    total, before, earlier = len(everything), everything.searchsorted(uses), uses.searchsorted(uses)
    gain = (before * len(uses) / total - earlier) / np.sqrt(np.maximum(before, 1) * (total - before))
    best = int(gain.argmax())
    k, hits = int(before[best]), int(earlier[best])
    if k < MIN_EVENTS or len(uses) - hits < MIN_REPEATS:
        return None
    share = compare_shares(hits, k, len(uses) - hits, total - k, float(uses[best]))
    return with_end(share, everything, uses) if share.after > SURGE * share.before else None


def _omitted(lines: pl.DataFrame) -> Iterator[tuple[int, int, Shift]]:
    """Lines that used to follow another within a trace."""
    traced = lines.select("trace", "t", "error", "traced", leader="line").filter("traced")
    parts = [part.sort("trace", "t", "leader", "error") for (part,) in batches(traced)]
    # An error that stops is a recovery.
    adjacent = (pl.col("trace") == pl.col("trace").shift(-1)) & ~pl.col("error").shift(-1)
    follower = pl.when(adjacent).then(pl.col("leader").shift(-1))
    pairs = pl.concat(part.select("trace", "leader", follower=follower).drop_nulls().unique() for part in parts)
    usual = pairs.group_by(PAIR).len().filter(pl.col("len") >= MIN_EVENTS, pl.col("leader") != pl.col("follower"))
    # A line that merely changed places is still there: ask whether the trace has it at all.
    together = pl.concat(
        seen.join(usual.select(PAIR), on="leader").join(
            seen.rename({"leader": "follower"}), on=["trace", "follower"], how="semi"
        )
        for seen in (part.select("trace", "leader").unique() for part in parts)
    )
    return omissions(traced, together)


def _share_with(logs: Logs, line: int, *, among_all: bool = False) -> str:
    service = logs.templates.service(line)
    among = f"all logged requests in which {service} logs" if among_all else f"the logged requests of {service} with"
    return f'The share of {among} the line "{logs.templates.name(line)}"'


def _finding(logs: Logs, line: int, shift: Shift, what: str, weight: float = 1.0) -> Finding:
    def newest_instance(finding: Finding) -> None:
        instances = logs.lines.select("line", "t", "message", "trace_id").filter(pl.col("line") == line)
        newest = instances.filter(pl.col("t") == pl.col("t").max()).select("message", "trace_id")
        message, trace_id = min(newest.rows(), key=str)
        finding.sample, finding.trace_id = quoted(message, MAX_SAMPLE_CHARS), quoted(trace_id or "") or None

    if line in logs.errors and line in logs.uses and shift.until is None:  # a share stays while nothing is logged
        shift = shift._replace(until=ceased(logs.uses[line]))
    subject, name = logs.templates.service(line), logs.templates.name(line)
    return logs.shifted(shift, what, "share", weight, subject=subject, name=name, illustrate=newest_instance)
