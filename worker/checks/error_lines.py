"""Errors that name a fault and, often, a peer. `inputs/error_lines.yaml` has their words.

One fault brings others: a lock makes statements slow, and those use up the connections. So the deeper is the stronger.
"""

from __future__ import annotations

from collections.abc import Iterator
from datetime import timedelta

from worker.checks import faults
from worker.checks.base import check
from worker.checks.inputs.error_lines import ErrorLines, excerpt
from worker.domain import polars as pl
from worker.domain.evidence import Effect, Finding
from worker.domain.moments import when

FAREWELL = (
    r"database system is shut down|(?:mysqld|mariadbd): Shutdown complete|is now ready to exit, bye bye"
    r"|LOG got SIG(?:TERM|INT)|Successfully stopped RabbitMQ|SIGTERM received - shutting down"
)
LAST_WORDS_S, GONE_S = 15, 30  # a server logs for this long after its farewell; silent for this long, it is gone


@check(*faults.DISK)
def disk_full(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("disk_full", 1.0)


@check(*faults.MEMORY)
def out_of_memory(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("out_of_memory", 0.95)


@check(*faults.DEADLOCK)
def deadlock(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("deadlock", 1.0)


@check(*faults.LOCKS)
def lock_wait(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("lock_wait", 0.9)


@check(*faults.CONNECTIONS)
def too_many_connections(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("too_many_connections", 0.85)


@check(
    Effect.BROKEN,
    "credentials",
    "logins that {subject} refuses",
    "Find out whether a password or an access rule of {subject} changed at {time} UTC, and update its clients.",
)
def login_refused(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("login_refused", 0.9)


@check(
    Effect.BROKEN,
    "permissions",
    "a missing privilege at {subject}",
    "Grant again what the quoted line says is denied, and find out who revoked it at {time} UTC.",
)
def not_permitted(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("not_permitted", 0.9)


@check(
    Effect.BROKEN,
    "schema",
    "a schema at {subject} that lacks what its clients use",
    "Find the migration that ran on {subject} at {time} UTC, and undo it or release the code that fits it.",
)
def schema_mismatch(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("schema_mismatch", 0.9)


@check(*faults.READ_ONLY)
def read_only(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("read_only", 0.9)


@check(*faults.REPLICATION)
def replica_behind(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("replica_behind", 0.75)


@check(*faults.CERTIFICATE)
def bad_certificate(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("bad_certificate", 0.9)


@check(
    Effect.BROKEN,
    "dns",
    "a host name that does not resolve, for {subject}",
    "Where {client} runs, try `getent hosts {called}`; then check that name's record and the resolver.",
)
def name_not_resolved(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("name_not_resolved", 0.9)


@check(
    Effect.BROKEN,
    "rate_limit",
    "a rate limit at {subject}",
    "See whether the limit of {subject} was lowered at {time} UTC, or whether a client has been sending more.",
)
def rate_limited(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("rate_limited", 0.75)


@check(*faults.POOL)
def pool_exhausted(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("pool_exhausted", 0.7)


@check(*faults.SLOW_QUERY)
def slow_statement(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("slow_statement", 0.7)


@check(
    Effect.STALLED,
    "saturation",
    "{subject} blocking its publishers",
    "See whether {subject} is short of memory or of disk: `rabbitmq-diagnostics alarms`.",
)
def publishers_blocked(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("publishers_blocked", 0.7)


@check(Effect.DOWN, "unavailable", "{subject} being down or out of reach", "Check that {subject} runs and listens.")
def unreachable(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("unreachable", 0.8)


@check(Effect.CRASH, "crash", "crashes of {subject}", "Read the stack trace that follows the quoted line.")
def panic(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("panic", 0.8)


@check(
    Effect.FAILING,
    "errors",
    "{subject} failing the calls to it",
    "See what {subject} reports for {time} UTC: its log or, if it is a provider, its status page.",
)
def call_failed(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("call_failed", 0.75)


@check(
    Effect.BROKEN,
    "provider",
    "a provider that fails or throttles the calls of {subject}",
    "See the status page and the quotas of the provider that the quoted line names, for {time} UTC.",
)
def provider_failed(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("provider_failed", 0.75)


@check(Effect.FAILING, "latency", "{subject} not answering in time", "Look at what {subject} is waiting for.")
def timed_out(lines: ErrorLines) -> Iterator[Finding]:
    yield from lines.bursts("timed_out", 0.55)


@check(Effect.DOWN, "unavailable", "{subject} having been shut down", "Start {subject}, and find out who stopped it.")
def shut_down(lines: ErrorLines) -> Iterator[Finding]:
    t = pl.col("t")
    farewells = lines.lines.with_columns(last=t.max().over("service")).filter(
        t >= pl.col("last") - LAST_WORDS_S, t < -GONE_S
    )
    found = farewells.filter(pl.col("message").str.contains(FAREWELL)).sort("t", "message")
    for service, at, line, _ in found.unique("service", keep="last", maintain_order=True).iter_rows():
        onset = lines.scope.end + timedelta(seconds=at)
        summary = f"{service} logged its shutdown at {when(onset, lines.scope)}, and nothing since."
        yield Finding(
            subject=service, name="shutdown", summary=summary, sample=excerpt(line, ""), onset=onset, strength=0.6
        )
