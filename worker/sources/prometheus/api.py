"""The calls of Prometheus's HTTP API that we make."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from worker.domain import promql
from worker.domain.evidence import Gap
from worker.domain.masking import masked_start
from worker.sources.http import QUOTED_CHARACTERS, BackendError, OversizedError, Parameters, Session

NAME = "prometheus"
TAG = "rca_part"
MAX_QUERY_BYTES = 16_000  # VictoriaMetrics refuses more than 16,384
TAGGING_BYTES = 50  # that a query grows by in a union
_NUMBERS = msgspec.json.Decoder(list[float])
UNPARSED = re.compile(r"unparsed data|unknown func|cannot parse")


class Grid(NamedTuple):
    """The times at which a query is evaluated, in epoch seconds. They are counted back from the end."""

    earliest: int
    end: int
    step: int

    @classmethod
    def at(cls, time: int) -> "Grid":
        """One point. At a step under a minute, VictoriaMetrics has no value for one in the last 30 seconds."""
        return cls(time, time, 60)

    @property
    def start(self) -> int:
        return self.end - (self.end - self.earliest) // self.step * self.step


class Series(NamedTuple):
    labels: dict[str, str]
    times: NDArray[np.float64]
    values: NDArray[np.float64]  # all finite


class _Samples(msgspec.Struct, gc=False):
    metric: dict[str, str]
    values: msgspec.Raw = msgspec.Raw(b"")  # native histograms have none


class _Matrix(msgspec.Struct):
    result: list[_Samples] | None


class _RangeReply(TypedDict, total=False):
    status: Any
    data: _Matrix | None
    error: Any
    warnings: Any
    isPartial: Any


class AlertingRule(BaseModel):
    name: str
    query: str
    duration: float = Field(0, ge=0, le=1e9)  # `for`, in seconds
    labels: dict[str, str] | None = None


class Api:
    """Serves one reading, and collects what that reading missed."""

    def __init__(self, session: Session, timeout_seconds: float) -> None:
        self._session = session
        self._timeout = f"{round(timeout_seconds * 1000)}ms"  # so that the server gives up when we do
        self.gaps: list[Gap] = []

    @property
    def seconds_left(self) -> float:
        return self._session.seconds_left

    def miss(self, detail: str) -> None:
        self.gaps.append(Gap(source=NAME, kind="partial", detail=detail))

    def metric_names(self, start: int, end: int, selectors: Sequence[str] = ()) -> set[str]:
        """With `selectors`, those of the series that match any."""
        wanted: Parameters = {"start": start, "end": end, **({"match[]": selectors} if selectors else {})}
        names = self._data(self._session.get("/api/v1/label/__name__/values", wanted))
        if not isinstance(names, list | None):
            raise _foreign_reply()
        return set(map(str, names or ()))

    def alerting_rules(self) -> list[AlertingRule]:
        data = self._data(self._session.get("/api/v1/rules", {"type": "alert", "exclude_alerts": "true"}))
        try:
            rules = [rule for group in data["groups"] or () for rule in group["rules"] or ()]
            return [AlertingRule.model_validate(rule) for rule in rules if rule.get("type") != "recording"]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _foreign_reply() from None

    def union(self, parts: Mapping[str, str], grid: Grid) -> dict[str, list[Series]]:
        """Several queries in as few requests as any store takes. The series come by the name of their query."""
        found = {name: list[Series]() for name in parts}
        for batch in _batches(parts):
            names = {str(n): name for n, name in enumerate(batch)}
            for series in self.query_range(promql.union([parts[name] for name in batch], TAG), grid):
                series.labels.pop("__name__", None)
                if name := names.get(series.labels.pop(TAG, "")):
                    found[name].append(series)
        return found

    def query_range(self, query: str, grid: Grid) -> list[Series]:
        # Without `nocache`, VictoriaMetrics moves the points onto multiples of the step, and the newest is lost.
        times = {"start": grid.start, "end": grid.end, "step": grid.step, "nocache": 1}
        form: Parameters = {**times, "timeout": self._timeout, "query": query}
        data = self._data(
            self._session.post("/api/v1/query_range", form=form, decode=_range_reply, mask=promql.masked_start)
        )
        try:
            found = [_series(item, grid.end) for item in data.result or ()]
        except (LookupError, TypeError, ValueError, AttributeError):
            raise _foreign_reply() from None
        return [series for series in found if len(series.times)]

    def _data(self, reply: Any) -> Any:
        if not isinstance(reply, dict) or "status" not in reply:
            raise _foreign_reply()
        if reply["status"] != "success":
            raise BackendError(NAME, f"the query failed: {_quoted(reply.get('error'))}")
        if warnings := reply.get("warnings"):
            self.miss(f"the server warned: {_quoted(warnings[0] if isinstance(warnings, list) else warnings)}")
        if reply.get("isPartial"):  # VictoriaMetrics
            self.miss("the server answered with partial data")
        return reply.get("data")


def is_passing(error: BackendError) -> bool:
    """Whether another try may fare better."""
    return error.status not in (400, 422) and not isinstance(error, OversizedError)


def is_unparsed(error: BackendError) -> bool:
    """Prometheus has 400 for such a query, and 422 for one that it could not run. VictoriaMetrics has 422 for both."""
    return error.status == 400 or (error.status == 422 and bool(UNPARSED.search(error.cause)))


def _batches(parts: Mapping[str, str]) -> Iterator[list[str]]:
    batch, size = list[str](), 0
    for name, query in parts.items():
        own = len(query.encode()) + TAGGING_BYTES
        if batch and size + own > MAX_QUERY_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(name)
        size += own
    if batch:
        yield batch


def _range_reply(body: bytearray) -> _RangeReply | None:
    try:
        return msgspec.json.decode(body, type=_RangeReply)
    except msgspec.ValidationError:
        return None


def _series(item: _Samples, end: int) -> Series:
    """Straight from the reply's text: a list and a string for each sample took most of a reading's time and memory."""
    text = bytes(item.values).translate(None, b'[]" \n').removeprefix(b"null")
    try:
        numbers = _NUMBERS.decode(b"[%b]" % text)
        pairs = np.fromiter(numbers, np.float64, len(numbers)).reshape(-1, 2)
    except ValueError:  # NaN and Inf are not JSON
        pairs = np.array(text.split(b","), np.float64).reshape(-1, 2)
        pairs = pairs[np.isfinite(pairs[:, 1])]
    if np.count_nonzero(pairs[1:, 0] <= pairs[:-1, 0]):  # as from a proxy that joins the answers of several stores
        pairs = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
    if len(pairs) and not (pairs[0, 0] > 0 and pairs[-1, 0] <= end):
        pairs = pairs[(pairs[:, 0] > 0) & (pairs[:, 0] <= end)]
    # VictoriaMetrics leaves a label empty where Prometheus leaves it out.
    return Series({name: value for name, value in item.metric.items() if value}, pairs[:, 0], pairs[:, 1])


def _quoted(text: object) -> str:
    return " ".join(masked_start(str(text), QUOTED_CHARACTERS).split())


def _foreign_reply() -> BackendError:
    return BackendError(NAME, "the reply is not that of a Prometheus API")
