"""The console's list of incidents. It follows the index of threads at its own pace, so it costs workers nothing."""

import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Literal, cast

import redis
from pydantic import AwareDatetime, BaseModel, Field

from worker.domain.alerts import ASK, digest
from worker.domain.report import Report
from worker.settings import Settings
from worker.store import keys
from worker.store.connection import TIMEOUT_SECONDS
from worker.store.lua import Script, ms
from worker.store.threads import DEAD_SECONDS, Thread, Threads

Status = Literal["diagnosed", "inconclusive", "unfinished", "dead", "skipped"]
Texts = Callable[[Report, Thread], tuple[Iterable[str | None], Iterable[str | None]]]

BATCH = 20  # threads a script: Redis serves nobody else meanwhile
ROUND_ROWS = 1000  # read by one script, in a few milliseconds
SEARCH_ROWS = 100_000  # read for one page
MAX_SUMMARY_CHARS = 240
WORD = re.compile(r"\w+(?:[.:/@-]+\w+)*")  # an address, a version or a path is one word


class Search(BaseModel, str_strip_whitespace=True):
    service: str = Field("", max_length=4096, description="The whole name of an alert's subject or of a cause.")
    status: Status | Literal[""] = ""
    state: Literal["firing", "resolved", "approval", ""] = Field("", description="approval: an action waits for one.")
    q: str = Field("", max_length=200, description="Words that must all occur, in any case.")
    cursor: str = Field("", pattern=r"^(\d{1,15}-\S+)?$", max_length=116, description="The `next` of the page before.")
    limit: int = Field(30, ge=1, le=200)


class Row(BaseModel):
    """An incident, or a thread that belongs to none."""

    thread: Thread = Field(description="The most recently active one.")
    thread_count: int
    active_at: AwareDatetime
    summary: str
    firing: bool | None = Field(description="Whether any of its alerts has not resolved; null for a question.")
    waits_for_approval: str | None = Field(description="The thread whose action does.")
    match: str | None = Field(description="The thread in which `q` was found.")


class Page(BaseModel):
    incidents: list[Row]
    searched: int = Field(description=f"How many rows were read: at most {SEARCH_ROWS}.")
    next: str | None = Field(description="Set while older rows are left, even if this page is short or empty.")
    catching_up: bool = Field(False, description="The newest threads are not listed yet.")


def status_of(thread: Thread) -> str:
    return thread.status or ("dead" if thread.state == "dead" else "unfinished")


class Listing:
    def __init__(self, client: redis.Redis, settings: Settings, texts: Texts) -> None:
        """`texts` gives what a search looks in: a report's own text, and what people have added."""
        self._client, self._texts = client, texts
        self._threads = Threads(client)
        self._keep_seconds = max(settings.retention.reports_days * 86400, DEAD_SECONDS)
        self._put = Script(client, "listing_put")
        self._page = Script(client, "listing_page")
        self._advancing = threading.Lock()

    def advance(self) -> bool:
        """Takes in the next batch of new and of changed threads, and tells whether that was the last."""
        # One at a time, or each open page would read the same batch. Behind a frozen Redis, no line forms.
        if not self._advancing.acquire(timeout=TIMEOUT_SECONDS):
            return False
        try:
            return self._advance()
        finally:
            self._advancing.release()

    def _advance(self) -> bool:
        seconds, micros = self._client.time()
        cursor = int(self._client.get(keys.LISTING + "cursor") or 0)
        edge: Any = self._client.zrangebyscore(keys.THREADS, f"({cursor}", "+inf", BATCH, 1, withscores=True)
        # By time and not by count, so that no batch ends among the threads of one millisecond.
        times = self._scores(keys.THREADS, f"({cursor}", edge[0][1] if edge else "+inf")
        touched = self._scores(keys.TOUCHED, "-inf", "+inf", BATCH)
        if times or touched:
            now = seconds * 1000 + micros // 1000 - 1  # more may come in this millisecond
            cursor = min(max(times.values(), default=cursor), now)
            scores = self._client.zmscore(keys.THREADS, list(touched)) if touched else []
            times = {id_: int(at) for id_, at in zip(touched, scores, strict=True) if at} | times
            entries = [self._entry(thread, times[thread.thread_id]) for thread in self._threads.each(list(times))]
            self._put(entries=entries, touched=touched, cursor=cursor, ask=ASK, keep_ms=ms(self._keep_seconds))
        return not edge and len(touched) < BATCH

    def page(self, search: Search) -> Page:
        index = f"state:{search.state}" if search.state else f"status:{search.status}" if search.status else "all"
        facts, searched, cursor = dict[str, Any](), 0, search.cursor
        while len(facts) < search.limit and searched < SEARCH_ROWS:
            before, _, after = cursor.partition("-")
            found, read, last = self._page(
                index=f"service:{_service(search.service)}" if search.service else index,
                status=search.status,
                state=search.state,
                words=_words([search.q]) or search.q.split(),
                before=before,
                after=after,
                limit=search.limit - len(facts),
                budget=min(ROUND_ROWS, SEARCH_ROWS - searched),
            )
            facts |= {thread_id.decode(): rest for thread_id, *rest in found}
            searched, cursor = searched + read, last.decode()
            if not cursor:
                break
        rows = [_row(thread, *facts[thread.thread_id]) for thread in self._threads.each(list(facts))]
        return Page(incidents=rows, searched=searched, next=cursor or None)

    def count_approvals(self) -> int:
        return self._client.zcard(keys.LISTING + "state:approval")

    def dead_letters(self, offset: int, limit: int) -> list[Thread]:
        return self._newest(keys.DEAD, offset, limit)

    def threads_of(self, incident_id: str, limit: int) -> list[Thread]:
        """The latest alert's first."""
        return self._newest(keys.INCIDENT + incident_id, 0, limit)

    def _newest(self, index: str, offset: int, limit: int) -> list[Thread]:
        members = cast("list[bytes]", self._client.zrevrange(index, offset, offset + limit - 1))
        return list(self._threads.each([member.decode() for member in members]))

    def _scores(self, index: str, least: str, most: float | str, limit: int = -1) -> dict[str, int]:
        scored: Any = self._client.zrangebyscore(index, least, most, 0, limit, withscores=True)
        return {member.decode(): int(score) for member, score in scored}

    def _entry(self, thread: Thread, at: int) -> dict[str, object]:
        report, texts, remarks = None, list[str | None](), list[str | None]()
        with suppress(ValueError, LookupError, ArithmeticError):  # one unreadable report must not stop the list
            if report := self._threads.report(thread.thread_id):
                texts, remarks = map(list, self._texts(report, thread))
        services = [thread.subject, thread.feedback and thread.feedback.subject]
        if report and report.status == "diagnosed":
            services += [cause.subject for cause in report.hypotheses if cause.confidence != "low"]
        texts += [thread.alertname, thread.subject, thread.cause, thread.cluster, thread.failed_node, thread.error]
        summary = report.summary_for_human if report else ""
        return {
            "thread_id": thread.thread_id,
            "incident_id": thread.incident_id or "",
            "at": at,
            "ended": thread.state in ("done", "dead"),
            "status": status_of(thread),
            "services": [_service(name) for name in set(services) if name],
            "summary": summary[:MAX_SUMMARY_CHARS] + "…" * (len(summary) > MAX_SUMMARY_CHARS),
            "words": _words(texts),
            "remarks": _words(remarks),
        }


def _row(thread: Thread, at: bytes, summary: bytes, size: int, firing: bytes, approval: bytes, match: bytes) -> Row:
    return Row(
        thread=thread,
        thread_count=max(size, 1),
        active_at=at.decode(),
        summary=summary.decode(),
        firing=int(firing) > 0 if firing else None,
        waits_for_approval=approval.decode() or None,
        match=match.decode() or None,
    )


def _service(name: str) -> str:
    return digest(name.casefold())


def _words(texts: Iterable[str | None]) -> list[str]:
    """Each once. Text and query are split alike, so any piece of a text finds it."""
    return list(dict.fromkeys(WORD.findall(" ".join(filter(None, texts)).casefold())))
