"""Past cases in Redis, with an inverted index whose lists are bounded, so that a look-up's cost is too."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, cast

from pydantic import AwareDatetime, BaseModel

from worker.store import keys
from worker.store.lua import Script

if TYPE_CHECKING:
    import redis

FORMAT = 1  # a part of each key's name: workers of another format keep a memory of their own
MAX_CASES = 10_000  # for each cluster
# Confirmed cases have lists of their own, so that a flapping alert cannot push them out.
MAX_POSTINGS = 20
MAX_CANDIDATES = 20  # of each of the two kinds; recall shows three
# Since a cluster's last new case, so that a retired cluster's memory goes too.
TTL_SECONDS = 400 * 24 * 3600

Term = tuple[str, ...]


class Case(BaseModel):
    """A finished investigation, in about a kilobyte."""

    thread_id: str
    at: AwareDatetime
    alertname: str
    alert_subject: str
    namespace: str
    subject: str  # the cause
    fault: str
    summary: str
    signature: list[tuple[str, str, float]]  # subject, symptom and strength of the evidence, strongest first
    confirmed: bool = False
    note: str = ""


class Cases(Protocol):
    def put(self, cluster: str, case: Case, terms: Sequence[Term]) -> None:
        """Store a case under its terms, in place of its thread's earlier one unless only that is confirmed."""

    def find(self, cluster: str, terms: Sequence[Term]) -> list[Case]:
        """A bounded number of the cases that share the most, and the rarest, of these terms."""


class NoCases:
    """Stays empty, so that one analysis never colours the next."""

    def put(self, cluster: str, case: Case, terms: Sequence[Term]) -> None:
        pass

    def find(self, cluster: str, terms: Sequence[Term]) -> list[Case]:
        return []


class RedisCases:
    def __init__(self, client: redis.Redis, *, max_cases: int = MAX_CASES) -> None:
        self._client = client
        self._max_cases = max_cases
        self._put = Script(client, "case_put")

    def put(self, cluster: str, case: Case, terms: Sequence[Term]) -> None:
        entry = case.model_dump(mode="json") | {"terms": sorted({_field(term, case.confirmed) for term in terms})}
        text = json.dumps(entry, ensure_ascii=False, separators=(",", ":"))
        names = {part: _key(cluster, part) for part in ("entries", "order", "index")}
        self._put(text, id=case.thread_id, most=self._max_cases, postings=MAX_POSTINGS, ttl=TTL_SECONDS, **names)

    def find(self, cluster: str, terms: Sequence[Term]) -> list[Case]:
        if not terms:
            return []
        fields = [_field(term, confirmed) for confirmed in (True, False) for term in terms]
        lists = cast(list[bytes | None], self._client.hmget(_key(cluster, "index"), fields))
        ids = _leaders(lists[: len(terms)]) + _leaders(lists[len(terms) :])
        entries = cast(list[bytes | None], self._client.hmget(_key(cluster, "entries"), ids)) if ids else []
        # One may have been evicted between the two requests.
        return [Case.model_validate_json(entry) for entry in entries if entry]


def _leaders(lists: list[bytes | None]) -> list[str]:
    """The ids on the most lists. A short list tells more than a long one, and ties go to the newer case."""
    votes: dict[str, float] = defaultdict(float)
    for ids in map(json.loads, filter(None, lists)):
        for thread_id in ids:
            votes[thread_id] += 1 + 1 / len(ids)
    return sorted(votes, key=lambda thread_id: -votes[thread_id])[:MAX_CANDIDATES]


def _key(cluster: str, part: str) -> str:
    return keys.cases(cluster, f"{part}-v{FORMAT}")


def _field(term: Term, confirmed: bool) -> str:
    """Hashed, to be short. A collision only adds a candidate, which is then scored on its content."""
    return hashlib.blake2b(json.dumps([confirmed, *term]).encode(), digest_size=6).hexdigest()
