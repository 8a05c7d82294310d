"""A consumer that fails on one message, again and again, and gets no further."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta

from worker.checks.base import check, quoted
from worker.checks.inputs.error_lines import ErrorLines, excerpt
from worker.detect.shifts import MIN_EVENTS, OVER_S
from worker.detect.spells import ceased
from worker.domain import polars as pl
from worker.domain.evidence import Effect, Finding
from worker.domain.moments import when

# Kafka's place in a partition, and the ids that SQS, Pub/Sub, RabbitMQ and Service Bus keep across redeliveries.
MESSAGE = r"""(?i)(?-u:\b)((?:offset|(?:message|msg|record|event)[_ ]?id)["']?[=: ]+["']?[\w-]*\d[\w-]{2,})"""
FAILED = r"(?i)error|exception|fail|cannot|invalid|malformed|unable"
MOSTLY = 0.5  # of the failed messages meanwhile: where many different ones fail, the fault is not in one of them


@check(
    Effect.BROKEN,
    "poison_message",
    "a message that {subject} cannot get past",
    "Move the message ({name}) to a dead-letter queue or skip it, so that {subject} can go on.",
    "Find out who produced it at {time} UTC, and have {subject} set such messages aside by itself.",
)
def poison_message(lines: ErrorLines) -> Iterator[Finding]:
    message, t = pl.col("message"), pl.col("t")
    failed = lines.lines.filter(message.str.contains(MESSAGE)).filter(message.str.contains(FAILED))
    failed = failed.with_columns(name=message.str.extract(MESSAGE)).sort("t", "message")
    tries = failed.group_by("service", "name").agg(t, message.last()).sort("service", "name")
    for service, name, times, line in tries.filter(t.list.len() >= MIN_EVENTS).iter_rows():
        meanwhile = failed.filter(t.is_between(times[0], times[-1]), service=service).height
        if times[-1] - times[0] < OVER_S or len(times) <= MOSTLY * meanwhile:
            continue
        onset, end = lines.scope.end + timedelta(seconds=times[0]), ceased(pl.Series(times).to_numpy())
        yield Finding(
            subject=service,
            name=quoted(name),
            summary=f"{service} has failed {len(times)} times on the same message since {when(onset, lines.scope)}.",
            sample=excerpt(line, name),
            onset=onset,
            until=None if end is None else lines.scope.end + timedelta(seconds=end),
            strength=0.9,
        )
