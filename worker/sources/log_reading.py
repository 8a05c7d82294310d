"""One reading of a log backend: count the lines, plan a sample, fetch it, and make a table of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Protocol, TypeVar

import polars as pl
from pydantic import BaseModel, ValidationError

from worker.domain.errors import SourceError
from worker.domain.evidence import Finding, Gap
from worker.domain.names import Names
from worker.domain.resolve import HOST_LABELS, first_value
from worker.domain.scope import Scope
from worker.domain.tables import LOGS
from worker.domain.text import without_colour
from worker.settings.log_sources import LogSettings
from worker.sources.base import Citation, FrameReading, Reading
from worker.sources.http import BackendError, OversizedError
from worker.sources.log_cleaning import MAX_LINE_CHARS, cleaned
from worker.sources.log_owners import COPIED_FROM, Owner, Pairs, cluster_of, naming_labels, owner_of
from worker.sources.log_sampling import Slice, Span, merged, plan, seconds, shortened, uneven
from worker.sources.sampling import slices

SLICES = 5  # with discovery, a count, its stand-in and a given trace, nine requests
FOCUSED_REQUESTS = 3
REFUSED_OR_TOO_SLOW = (400, 504, None)  # HTTP statuses
# By which `max_lines` is divided while a reply is too large. Loki passes 4 MB between its parts by default.
FEWER_LINES = (1, 4, 16)
IN_FLIGHT = timedelta(seconds=2)  # a trace with a line this near to a cut may go on beyond it
# Valid in RE2 too. The first digit that is not 0 rules out the id of "no trace".
TRACE_IN_LINE = (
    r"(?i)(?:tid|trace[_.-]?id)\W{1,6}(?P<rca_dotted>[0-9a-f]{1,32}\.\d{1,19}\.\d{17})"  # SkyWalking's Java agent
    r"|(?-i:TID): ?(?P<rca_passed>[0-9a-f][0-9a-f-]{31,35})"  # an id that another of its agents has made
    r"|(?:trace[_.-]?id\W{1,6}|traceparent\W{1,6}00-)(?P<rca_trace>0*[1-9a-f][0-9a-f-]{7,}?)"
    r"(?:-[0-9a-f]{16}-|[^0-9a-z-]|$)"
    r"|[\[,](?P<rca_paired>[0-9a-f]{32}|[0-9a-f]{16})[,-][0-9a-f]{16}[\],]"  # Spring writes it before the span id
)
HAS_TRACE = re.compile(TRACE_IN_LINE)

Model = TypeVar("Model", bound=BaseModel)
Census = Mapping[Pairs, Mapping[Span, float]]


class Line(NamedTuple):
    key: Hashable  # the same whichever request brought it
    time: datetime
    message: str
    labels: Mapping[str, str]


class Page(NamedTuple):
    part: Slice
    lines: list[Line]
    full: bool  # whether older lines of the slice were left out

    @property
    def start(self) -> datetime:
        return min(line.time for line in self.lines) if self.full else self.part.span[0]


class Search(Protocol):
    """A backend's queries, each kept to one scope's cluster and focus. They raise BackendError."""

    name: str
    counted_by: Sequence[str]
    problems: list[str]  # with answers that were partial

    def count(self, spans: Sequence[Span]) -> Census: ...

    def lines(self, span: Span, halvings: Mapping[Pairs, int], limit: int) -> list[Line]:
        """The newest, up to `limit`, of one trace in 2**n for each set of labels that was counted."""

    def trace(self, span: Span, trace_id: str) -> list[Line]: ...

    def keeps_whole(self, line: Line) -> bool:
        """Whether thinning went by this line's trace id."""

    def cite(self, span: Span, owners: Sequence[Pairs], phrase: str) -> Citation: ...


def parsed(model: type[Model], reply: Any, backend: str) -> Model:
    try:
        return model.model_validate(reply)
    except ValidationError:
        raise BackendError(backend, "the reply has an unknown shape: is `url` the API's address?") from None


class LogReading:
    def __init__(self, search: Search, scope: Scope, settings: LogSettings, *, spent: int) -> None:
        """`spent` is the number of requests that discovery took."""
        self._search, self._scope, self._settings = search, scope, settings
        self._window = scope.start, scope.end + timedelta(milliseconds=1)  # a scope includes its end
        most = FOCUSED_REQUESTS - 1 - spent if scope.focus else SLICES  # one request counts
        self._spans = merged(slices(scope), most) or [self._window]
        self._units: dict[str, list[Pairs]] = defaultdict(list)  # what was counted, by service
        self.owners: dict[Pairs, tuple[Owner, str]] = {}  # of the lines read: whose they are, and sampled as whose
        self._failures: list[BackendError] = []
        self._problems = search.problems

    def read(self) -> FrameReading:
        pages = self._fetch(self._plan())
        given = self._given_trace()
        if not pages and not given:
            raise self._failures[-1]
        broken = self._cut_traces(pages)
        sampled = [line for page in pages for line in page.lines]
        whole = [line for line in sampled if self._trace_id(line) not in broken] if broken else sampled
        # Where a page holds a mere moment, most traces are cut. Their lines still tell something one by one.
        traced = 2 * len(whole) >= len(sampled)
        lines = {line.key: line for line in (*(whole if traced else sampled), *given)}
        return self._reading(list(lines.values()), [page.part for page in pages], traced=traced)

    def services(self) -> set[str]:
        """A sample of lines, rather than the count, since it shows what an investigation would see."""
        reading = self.read()
        if reading.table.is_empty() and reading.gaps:
            raise SourceError(f"{self._search.name}: {reading.gaps[0].detail}")
        return set(reading.table["service"])

    def _plan(self) -> list[Slice]:
        spans, limit = self._to_the_end(self._spans), self._settings.max_lines
        short = spans if self._scope.focus else self._to_the_end([shortened(span) for span in self._spans])
        counts: dict[str, dict[Span, float]] = defaultdict(lambda: defaultdict(float))
        for unit, count in self._count(list(dict.fromkeys([*spans, *short]))).items():
            service = self._sampled_as(dict(unit))
            self._units[service].append(unit)
            for span, lines in count.items():
                counts[service][span] += lines
        whole = plan(counts, spans, limit)
        return plan(counts, short, limit) if any(part.halvings for part in whole) else whole

    def _to_the_end(self, spans: list[Span]) -> list[Span]:
        return [*spans[:-1], (spans[-1][0], self._window[1])]

    def _sampled_as(self, labels: Mapping[str, str]) -> str:
        return repr(owner_of(dict(self._unit(labels)), self._settings)[:3])

    def _unit(self, labels: Mapping[str, str]) -> Pairs:
        return tuple((label, labels.get(label, "")) for label in self._search.counted_by)

    def _count(self, spans: list[Span]) -> Census:
        try:
            return self._search.count(spans)
        except BackendError as error:
            if error.status in (401, 403):
                raise
        if self._scope.focus:
            return {}
        # Loki counts at most 500 series, and a large backend may take too long. The newest lines show who is chatty.
        newest = self._newest(Slice(self._window, {}))
        covered = max(seconds((newest.start, self._window[1])), 0.001)
        units = Counter(self._unit(line.labels) for line in newest.lines)
        return {unit: {span: lines * seconds(span) / covered for span in spans} for unit, lines in units.items()}

    def _fetch(self, parts: list[Slice]) -> list[Page]:
        """The oldest slice goes first, to learn whether the backend can thin."""
        first, rest = self._page(parts[0]), parts[1:]
        if first is None and parts[0].halvings and self._failures[-1].status in REFUSED_OR_TOO_SLOW:
            self._problems.append("the backend did not sample lines, so chatty services may hide quiet ones")
            rest = [Slice(part.span, {}) for part in rest]
        with ThreadPoolExecutor(SLICES) as pool:
            return [page for page in (first, *pool.map(self._page, rest)) if page]

    def _newest(self, part: Slice, fewer: Sequence[int] = FEWER_LINES) -> Page:
        halvings = {unit: part.halvings.get(service, 0) for service, units in self._units.items() for unit in units}
        limit = self._settings.max_lines // fewer[0]
        try:
            lines = self._search.lines(part.span, halvings, limit)
        except BackendError as error:
            if fewer[1:] and (isinstance(error, OversizedError) or error.status == 413 or "than max" in error.cause):
                return self._newest(part, fewer[1:])
            raise
        return Page(part, lines, full=len(lines) >= limit)

    def _page(self, part: Slice) -> Page | None:
        try:
            return self._newest(part)
        except BackendError as error:
            self._failed(f"no lines from {part.span[0]:%H:%M:%S} to {part.span[1]:%H:%M:%S %Z}", error)
            return None

    def _given_trace(self) -> list[Line]:
        if self._scope.focus or not self._scope.trace_id:
            return []
        try:
            return self._search.trace(self._window, self._scope.trace_id)
        except BackendError as error:
            self._failed("no lines of the alert's trace", error)
            return []

    def _failed(self, what: str, error: BackendError) -> None:
        self._failures.append(error)
        self._problems.append(f"{what}: {error.cause}")

    def _cut_traces(self, pages: list[Page]) -> set[str | None]:
        """Those that may reach into time that was not read, where their lines would seem to be missing."""
        if any(page.full for page in pages):
            self._problems.append(
                "some stretches had more lines than `max_lines`, or than fit in a reply: only their newest were read"
            )
        cuts = ({page.start for page in pages} ^ {page.part.span[1] for page in pages}) - set(self._window)
        near = (line for page in pages for line in page.lines if any(abs(line.time - cut) <= IN_FLIGHT for cut in cuts))
        return {self._trace_id(line) for line in near} - {None}

    def _trace_id(self, line: Line) -> str | None:
        if (stated := first_value(line.labels, self._settings.trace_labels)).strip("0-"):
            return stated
        match = HAS_TRACE.search(without_colour(line.message[:MAX_LINE_CHARS]))
        return match[match.lastindex or 0] if match else None

    def _reading(self, lines: list[Line], parts: list[Slice], *, traced: bool) -> FrameReading:
        scope, settings, cluster = self._scope, self._settings, cluster_of(self._scope, self._settings)
        owned = self._owned(lines)
        if lines and not any(owner.entity.name for _, owner, _ in owned):
            self._problems.append("no line says which service wrote it: set `service_labels`")
        owners = {owner for _, owner, _ in owned if not cluster or owner.entity.cluster in (cluster, "")}
        naming = Names((owner.entity for owner in owners), scope)
        if naming.in_several_clusters:
            self._problems.append("the alert names no cluster and the lines are from several: set `selector`")
        names = {o: name for o in owners if (name := naming.of(o.entity)) and (not scope.focus or name in scope.focus)}

        thinned, unevenly = {service for part in parts for service in part.halvings}, uneven(parts)
        rows, members, hosts = [], defaultdict(set), defaultdict(set)
        for line, owner, sampled_as in owned:
            if owner not in names or line.time > scope.end:
                continue
            trace_id = self._trace_id(line)
            # Without its id a line counts as a request of its own, and none is missed from a trace.
            torn = sampled_as in unevenly or (sampled_as in thinned and not self._search.keeps_whole(line))
            if (torn or not traced) and trace_id != scope.trace_id:
                trace_id = None
            level = first_value(line.labels, settings.level_labels) or None
            rows.append((line.time, names[owner], line.message, trace_id, level))
            members[names[owner]].add(owner.labels)
            if not owner.entity.namespace and (host := first_value(line.labels, HOST_LABELS)):
                hosts[names[owner]].add(host)

        def cite(evidence: Finding) -> Citation:
            own = table.with_columns(written=written["message"]).filter(service=evidence.subject)
            phrase = phrase_of(evidence)
            # The backend searches the line as it was written, where colour may split the phrase.
            for line in own.filter(pl.col("message").str.contains(phrase, literal=True))["written"].tail(1):
                phrase = phrase_of(evidence, line)
            return self._search.cite(self._window, sorted(members[evidence.subject]), phrase)

        written = pl.DataFrame(rows, schema=LOGS, orient="row").sort(pl.all())
        table = cleaned(written)
        gaps = [Gap(source=self._search.name, kind="partial", detail=text) for text in sorted(set(self._problems))]
        addresses = {name: sorted(own) for name, own in hosts.items()}
        return Reading(table, cite, gaps=gaps, entities=naming.entities, addresses=addresses)

    def _owned(self, lines: list[Line]) -> list[tuple[Line, Owner, str]]:
        settings = self._settings
        naming, known = {*naming_labels(settings), *COPIED_FROM}, self.owners
        owned = []
        for line in lines:
            labels = tuple(pair for pair in line.labels.items() if pair[0] in naming)
            if labels not in known:
                known[labels] = owner_of(line.labels, settings), self._sampled_as(line.labels)
            owned.append((line, *known[labels]))
        return owned


def phrase_of(evidence: Finding, written: str | None = None) -> str:
    """The longest run of the template's words that stands in the sample as it is, widened to whole tokens."""
    words, sample = evidence.name.split(), evidence.sample or ""
    runs = (" ".join(words[start:end]) for end in range(len(words) + 1) for start in range(end))
    run = max((run for run in runs if run in sample and run in (written or sample)), key=len, default="")
    match = re.search(rf"(?:[A-Za-z]\w*\.)*{re.escape(run)}", sample, re.ASCII) if run else None
    return match[0] if match else ""
