"""Logs from Loki."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, FiniteFloat

from worker.domain.evidence import Call, Gap
from worker.domain.resolve import ANY_POD_SUFFIX, HOST_LABELS, JOB_LABELS, first_value, is_pod, workload_of
from worker.domain.scope import Scope
from worker.domain.tables import LOGS
from worker.settings.log_sources import LokiSettings
from worker.sources.base import Citation, FrameReading, Reading
from worker.sources.http import Backend, HttpSource, Session
from worker.sources.log_owners import COPIED_FROM, Pairs, cluster_of, counted_by, fenced_by, naming_labels, spellings
from worker.sources.log_reading import HAS_TRACE, TRACE_IN_LINE, Census, Line, LogReading, parsed
from worker.sources.log_sampling import Span

NAME = "loki"
QUERY_RANGE = "/loki/api/v1/query_range"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STEP_SECONDS = 30  # of the count
# A selector needs a label that every stream has. Loki 3 adds the first by itself.
ON_EVERY_STREAM = ("service_name", "job", "namespace")
# A millisecond, scrambled so that no rhythm of logging falls in step with it.
SCRAMBLED = '(printf "%04x" (mod (mul {} 40503) 65537))'
# What a line is thinned by. SkyWalking's ids end in a millisecond and a counter of four digits, which is no hash.
KEY = (
    f'(and (contains "." .rca_id) {SCRAMBLED.format("(trunc 13 (trunc -17 .rca_id))")}) '
    f".rca_id {SCRAMBLED.format('(unixEpochMillis __timestamp__)')}"
)


class _Labels(BaseModel):
    status: Literal["success"]
    data: list[str] | None = None


class _Stream(BaseModel):
    stream: dict[str, str]
    values: list[tuple[Annotated[int, Field(ge=0, lt=2**63)], str]]


class _Series(BaseModel):
    metric: dict[str, str]
    values: list[tuple[FiniteFloat, Annotated[FiniteFloat, Field(ge=0, lt=2**63)]]]


class _Streams(BaseModel):
    result: list[_Stream]


class _Matrix(BaseModel):
    result: list[_Series]


class _Reply(BaseModel):
    status: Literal["success"]
    data: dict[str, Any]
    warnings: list[str] | None = None


class Loki(HttpSource):
    name = NAME

    def __init__(self, settings: LokiSettings) -> None:
        self._settings = settings
        self._backend = Backend(NAME, settings)
        self._labels: frozenset[str] = frozenset()  # as last seen, which saves a closer look a request
        self._filed_under: dict[str, set[str]] = {}  # each service's values of `service_name`, as last seen

    def logs(self, scope: Scope, audit: list[Call]) -> FrameReading:
        with self._in_turn():
            if reading := self._reading(scope, audit):
                read = reading.read()
                self._filed_under = self._filed_under if scope.focus else _filed_under(reading)
                return read
        gap = Gap(source=NAME, kind="empty", detail="no stream of this time has a label of `service_labels`")
        return Reading(LOGS.to_frame(), lambda evidence: Citation(evidence.name), gaps=[gap])

    def probe(self, scope: Scope) -> set[str]:
        """The services that an investigation would see. Raises SourceError."""
        reading = self._reading(scope, [])
        return reading.services() if reading else set()

    def _reading(self, scope: Scope, audit: list[Call]) -> LogReading | None:
        session, labels = self._backend.session(audit), self._labels
        if discover := not (scope.focus and labels):
            reply = session.get("/loki/api/v1/labels", _times((scope.start, scope.end)))
            self._labels = labels = frozenset(parsed(_Labels, reply, NAME).data or ())
        if not (labels & {*self._settings.service_labels, *ON_EVERY_STREAM} or self._settings.selector):
            return None
        search = _Search(self._backend, session, labels, scope, self._settings, self._filed_under)
        return LogReading(search, scope, self._settings, spent=int(discover))


class _Search:
    name = NAME

    def __init__(
        self,
        backend: Backend,
        session: Session,
        labels: frozenset[str],
        scope: Scope,
        settings: LokiSettings,
        filed_under: Mapping[str, set[str]],
    ) -> None:
        self._backend, self._session, self._settings, self._labels = backend, session, settings, labels
        self.counted_by: Sequence[str] = [label for label in counted_by(labels, settings) if _is_name(label)]
        self.problems: list[str] = []
        self._wanted = {*naming_labels(settings), *COPIED_FROM, *settings.level_labels, *settings.trace_labels}
        self._wanted.update(HOST_LABELS)
        self._fence = [f"{label}={_quoted(value)}" for label, value in settings.selector.items()]
        if cluster := cluster_of(scope, settings):
            # A backend for one cluster does not label its streams with it.
            present = [label for label in settings.cluster_labels if label in self.counted_by]
            self._fence += [f"{label}=~{_quoted(_any_of([cluster, '']))}" for label in present]
        self._anchor = []
        if not any(settings.selector.values()):
            candidates = (*ON_EVERY_STREAM, *settings.service_labels)
            self._anchor = [f'{next((label for label in candidates if label in labels), "job")}=~".+"']
        # A stream without the label may be anybody's.
        near = [f"{label}=~{_quoted(_any_of([*scope.namespaces, '']))}" for label in fenced_by(labels, scope, settings)]
        usual = self._selector([*self._anchor, *near])
        self._streams = self._focused(scope.focus, filed_under) if scope.focus else usual

    def count(self, spans: Sequence[Span]) -> Census:
        query = f"sum by ({', '.join(self.counted_by)}) (count_over_time({self._streams} [{STEP_SECONDS}s]))"
        start, end = min(span[0] for span in spans), max(span[1] for span in spans)
        step = timedelta(seconds=STEP_SECONDS)  # a point counts the step before it, and Loki may align the points
        data = self._ask(query, (start, end + step), step=STEP_SECONDS)
        bounds = {span: (span[0].timestamp(), span[1].timestamp()) for span in spans}
        return {
            tuple((label, series.metric.get(label, "")) for label in self.counted_by): {
                span: sum(lines * max(0, min(at, last) - max(at - STEP_SECONDS, first)) for at, lines in series.values)
                / STEP_SECONDS
                for span, (first, last) in bounds.items()
            }
            for series in parsed(_Matrix, data, NAME).result
        }

    def lines(self, span: Span, halvings: Mapping[Pairs, int], limit: int) -> list[Line]:
        return self._lines(self._streams + (self._thinning(halvings) if any(halvings.values()) else ""), span, limit)

    def trace(self, span: Span, trace_id: str) -> list[Line]:
        # The id may be in the line or in structured metadata, and a line filter cannot be joined to a label filter.
        anywhere = "".join(f"{{{{.{label}}}}} " for label in self._settings.trace_labels) + "{{__line__}}"
        holds = _whole(f"(?s).*{_any_of([trace_id])}.*")
        query = f"{self._streams} | label_format rca_text={_quoted(anywhere)} | rca_text=~{holds}"
        return self._lines(query, span, self._settings.max_lines)

    def keeps_whole(self, line: Line) -> bool:
        """Loki finds no id behind a colour code."""
        stated = first_value(line.labels, self._settings.trace_labels).strip("0-")
        return bool(stated or HAS_TRACE.search(line.message))

    def cite(self, span: Span, owners: Sequence[Pairs], phrase: str) -> Citation:
        query = self._of_owners(owners)
        query += f" |= {_quoted(phrase)}" * bool(phrase)
        if not self._settings.link_url:
            return Citation(query, self._backend.link(QUERY_RANGE, {"query": query, **_times(span)}))
        start, end = (str(int(at.timestamp() * 1000)) for at in span)
        pane = {
            "datasource": self._settings.datasource,
            "queries": [{"refId": "A", "expr": query}],
            "range": {"from": start, "to": end},
        }
        return Citation(query, self._backend.link("/explore", {"left": json.dumps(pane)}))

    def _of_owners(self, owners: Sequence[Pairs]) -> str:
        namers = sorted({owner[0][0] for owner in owners})
        values = {label: {dict(owner).get(label, "") for owner in owners} for owner in owners for label, _ in owner}
        # Where either of two labels names the service, neither can stand in the selector.
        either = namers if len(namers) > 1 else []
        indexed = [label for label in values if label in self._labels and label not in either]
        anchor = [] if set(namers) & set(indexed) else self._anchor
        stages = [self._selector([*anchor, *(_matcher(label, values[label]) for label in indexed)])]
        stages += [_matcher(label, values[label]) for label in values if label not in (*indexed, *either)]
        stages += [" or ".join(_matcher(label, values[label] - {""}) for label in either)]
        return " | ".join(filter(None, stages))

    def _selector(self, matchers: Iterable[str]) -> str:
        return "{" + ", ".join(dict.fromkeys([*matchers, *self._fence])) + "}"

    def _focused(self, services: Sequence[str], filed_under: Mapping[str, set[str]]) -> str:
        names, labels = _any_of(spellings(services, self._settings)), self._settings.service_labels
        filters = [
            f"{label}=~{_whole('(?:.*/)?' * (label in JOB_LABELS) + names + '(?:-.*)?' * is_pod(label))}"
            for label in labels
        ]
        # Only the selector spares Loki from reading other streams. A `service_name` that it made up has to be known.
        seen = [filed_under.get(service.rpartition("/")[2], set()) for service in services]
        known = all(seen) or self._labels.isdisjoint(COPIED_FROM)
        narrow = labels[0] == "service_name" and labels[0] in self._labels and known
        values = _any_of(sorted({*spellings(services, self._settings), *chain(*seen)} - {""}))
        anchor = [f"service_name=~{_quoted(values + '|unknown_service.*')}"] if narrow else self._anchor
        return f"{self._selector(anchor)} | {' or '.join(filters)}"

    def _thinning(self, halvings: Mapping[Pairs, int]) -> str:
        unit = "/".join(f"{{{{.{label}}}}}" for label in self.counted_by)
        ids = "".join(f'(and (trimAll "0-" .{label}) .{label}) ' for label in self._settings.trace_labels)
        found = f"{{{{or {ids}{' '.join(f'.{name}' for name in HAS_TRACE.groupindex)}}}}}"
        stages = [f"regexp {_quoted(TRACE_IN_LINE)}", f"label_format rca_unit={_quoted(unit)}, rca_id={_quoted(found)}"]
        stages += [f"label_format rca_key={_quoted('{{or ' + KEY + '}}')}"]
        for n in sorted(set(halvings.values()) - {0}):
            units = sorted("/".join(value for _, value in pairs) for pairs, own in halvings.items() if own == n)
            # The key's last n bits are 0.
            digit = ("", "[02468ace]", "[048c]", "[08]")[n % 4]
            stages.append(f"rca_unit!~{_whole(_any_of(units))} or rca_key=~{_whole('(?i).*' + digit + '0' * (n // 4))}")
        return "".join(f" | {stage}" for stage in stages)

    def _lines(self, query: str, span: Span, limit: int) -> list[Line]:
        data = self._ask(query, span, limit=limit, direction="backward")
        lines = []
        for stream in parsed(_Streams, data, NAME).result:
            # Structured metadata, such as a trace id, makes a stream of each line. Only what is read is kept of it.
            key = hash(frozenset(pair for pair in stream.stream.items() if not pair[0].startswith("rca_")))
            labels = {sys.intern(label): value for label, value in stream.stream.items() if label in self._wanted}
            for at, text in stream.values:
                lines.append(Line(hash((key, at, text)), EPOCH + timedelta(microseconds=at // 1000), text, labels))
        return sorted(lines, key=lambda line: line.time)[-limit:]

    def _ask(self, query: str, span: Span, **options: str | int) -> dict[str, Any]:
        reply = parsed(_Reply, self._session.post(QUERY_RANGE, form={"query": query, **_times(span), **options}), NAME)
        if reply.warnings and "limit" in options:
            self.problems.append("Loki warned that an answer is partial")
        return reply.data


def _filed_under(reading: LogReading) -> dict[str, set[str]]:
    values = defaultdict(set)
    for labels, (owner, _) in reading.owners.items():
        values[owner.entity.name].add(dict(labels).get("service_name", ""))
    return dict(values)


def _times(span: Span) -> dict[str, str | int]:
    start, end = ((at - EPOCH) // timedelta(microseconds=1) * 1000 for at in span)
    return {"start": start, "end": end}


def _is_name(label: str) -> bool:
    return label.isascii() and label.isidentifier()


def _quoted(text: str) -> str:
    """JSON's escapes are among Go's."""
    return json.dumps(text, ensure_ascii=False)


def _whole(pattern: str) -> str:
    """For label filters, where some versions take a pattern such as `.*0` to mean "contains 0"."""
    return _quoted(f"^(?:{pattern})$")


def _matcher(label: str, values: set[str]) -> str:
    if is_pod(label):
        return f"{label}=~{_whole(_any_of(sorted(set(map(workload_of, values)))) + ANY_POD_SUFFIX)}"
    return f"{label}={_quoted(*values)}" if len(values) == 1 else f"{label}=~{_whole(_any_of(sorted(values)))}"


def _escaped(text: str) -> str:
    """Not `re.escape`, some of whose escapes RE2 refuses."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def _any_of(values: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(_escaped, values))})"
