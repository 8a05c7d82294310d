"""One way to read traces, whatever the backend: choose the services, sample them over time, keep whole traces."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from worker.domain.evidence import Call, Finding
from worker.domain.scope import Scope
from worker.domain.triage import LOOKAHEAD
from worker.settings.trace_sources import TraceSettings
from worker.sources.base import Citation, FrameReading, Reading
from worker.sources.http import Backend, HttpSource
from worker.sources.sampling import trace_slices
from worker.sources.span_owners import SpanOwners
from worker.sources.spans import Span, by_trace
from worker.sources.trace_mix import evenly_mixed
from worker.sources.trace_store import Search, Services, TraceStore

MOST_SEARCHES = 8
MOST_SERVICES = 3  # each needs a search before the onset and one after it
MOST_ENTRIES = 2  # where the subject has no traces
ENTRY_NAME = re.compile(r"gateway|ingress|front|edge|proxy|nginx|web|api", re.IGNORECASE)
BACKENDS_OWN = re.compile(r"jaeger(-.+)?|tempo(-.+)?")
SHOWN_CHARACTERS = 80  # of a name or an id from an alert

Target = tuple[str, str]  # a service as reports name it, and as the backend does


class TraceReader(HttpSource, ABC):
    name: str

    def __init__(self, backend: Backend, settings: TraceSettings) -> None:
        self._backend, self._settings = backend, settings
        self._services: Services = {}  # as last listed, which saves a closer look one of its few requests

    @abstractmethod
    def _store(self, scope: Scope, owners: SpanOwners, audit: list[Call]) -> TraceStore: ...

    @abstractmethod
    def _cite(self, scope: Scope, service: str, trace_id: str | None) -> Citation:
        """`service` is a name in the backend."""

    def spans(self, scope: Scope, audit: list[Call]) -> FrameReading:
        with self._in_turn():
            return self._read(scope, audit)

    def _read(self, scope: Scope, audit: list[Call]) -> FrameReading:
        owners = SpanOwners(scope, self._settings)
        store = self._store(scope, owners, audit)
        services = self._services if scope.focus else {}
        if not services:
            services = store.attempt("its list of services", store.services) or {}
            self._services = services or self._services
        given = _given_trace(store) if scope.trace_id and not scope.focus else []
        window = _window(store, given)
        targets = _targets(store, services, given)
        sampled = {trace[0].trace_id: trace for trace in _sample(store, window, targets)}
        if store.errors and not (store.answered or given):
            raise store.errors[0]

        owners.learn(span for trace in sampled.values() for span in trace)
        # A trace that runs past the end goes as a whole: cut short, it would read as a request that skipped steps.
        start, end = _microseconds(window.start), _microseconds(window.end)
        traces = {key: trace for key, trace in sampled.items() if start <= max(span.end_us for span in trace) <= end}
        wanted = [service for service, _ in targets if service]
        own = {key: trace for key, trace in traces.items() if owners.concerns(trace, wanted)}
        if traces and not own:
            store.problems.append(
                f"The traces that {self.name} found are all from other namespaces or clusters than the alert's: "
                "check `namespace_labels` and `cluster_labels`."
            )
        if given:  # it is kept even so, and has its own gap
            store.cut.pop(given[0].trace_id, None)
        table = owners.table((own | by_trace(given)).values())
        table = table.unique(["trace_id", "span_id"], keep="first", maintain_order=True)

        def cite(evidence: Finding) -> Citation:
            # What is only called, such as a database, is found in the traces of its callers.
            names = (evidence.subject, evidence.peer or "", *wanted)
            known = (known for name in names for known in _known_as(name, services, owners))
            return self._cite(window, next(known, evidence.subject), evidence.trace_id)

        return Reading(table, cite, gaps=store.gaps(), entities=owners.entities)

    def probe(self, scope: Scope) -> set[str]:
        """The services that have traces. Raises SourceError."""
        owners = SpanOwners(scope, self._settings)
        services = self._store(scope, owners, []).services()
        return {owners.of(told).name for name, told in services.items() if not BACKENDS_OWN.fullmatch(name)} - {""}


def _given_trace(store: TraceStore) -> list[Span]:
    trace_id = store.scope.trace_id or ""
    what = f"trace {trace_id[:SHOWN_CHARACTERS]}"
    spans = store.attempt(what, lambda: store.trace(trace_id))
    if spans is None:
        return []
    kept = [span for span in spans if span.start_us <= _microseconds(store.scope.end)]
    if not spans:
        store.problems.append(f"{store.name} has no {what}: it may have expired, or not have been sampled.")
    elif why := store.cut.get(spans[0].trace_id):
        store.problems.append(f"{store.name} gave only a part of {what}: {why}.")
    if spans and not kept:
        store.problems.append(f"The {what} began after the time examined, and was left out.")
    return kept


def _window(store: TraceStore, given: Sequence[Span]) -> Scope:
    """A question about nothing but an old trace is a question about its time."""
    scope = store.scope
    if not given or max(span.end_us for span in given) >= _microseconds(scope.start):
        return scope
    at = datetime.fromtimestamp(max(span.end_us for span in given) / 1e6, UTC)
    told = f"Trace {given[0].trace_id} is from {at:%Y-%m-%d %H:%M:%S} UTC, before the time examined"
    if scope.subject:
        store.problems.append(f"{told}. It was read along with the traces of that time.")
        return scope
    store.problems.append(f"{told}. Traces were read around its time; the other signals were not.")
    end = min(at + LOOKAHEAD, scope.end)
    return scope.model_copy(update={"start": end - (scope.end - scope.start), "end": end})


def _targets(store: TraceStore, services: Services, given: Sequence[Span]) -> list[Target]:
    """The first of these that the backend knows: the suspects, the subject, the given trace's entry, any entry."""
    scope, owners = store.scope, store.owners
    subject = [scope.subject] if scope.subject else []
    first = min(given, key=lambda span: (span.parent_id is not None, span.start_us), default=None)
    entry = [owners.of(first.attributes).name] if first else []
    for names in (scope.focus, subject, entry):
        if store.errors and not services:  # with no list, a name may still be right
            old_names = {new: old for old, new in owners.renames.items()}
            found = [[(name, old_names.get(name, name.rpartition("/")[2]))] for name in names]
        else:
            found = [[(name, known) for known in _known_as(name, services, owners)] for name in names]
        # A sidecar may report under a second name, which comes after every service's first.
        if targets := [*(each[0] for each in found if each), *(more for each in found for more in each[1:])]:
            return targets[:MOST_SERVICES]

    lacking = f"{store.name} has no service {scope.subject[:SHOWN_CHARACTERS]}" if scope.subject else ""
    if not store.searches_need_a_service:
        if lacking and services:
            store.problems.append(f"{lacking} (see `rename`), so traces of any service were read.")
        return [("", "")]
    entries = store.entries(services) if len(services) > MOST_ENTRIES and not scope.focus else []
    ranked = sorted(
        (name for name in services if not BACKENDS_OWN.fullmatch(name)),
        key=lambda name: (entries.index(name) if name in entries else len(entries), not ENTRY_NAME.search(name), name),
    )
    if chosen := ranked[:MOST_ENTRIES]:
        why = f"{lacking} (see `rename`)" if lacking else "The alert names no service"
        store.problems.append(f"{why}, so only traces through {' and '.join(chosen)} were read.")
    return [(owners.of(services[name]).name, name) for name in chosen]


def _known_as(service: str, services: Services, owners: SpanOwners) -> list[str]:
    return sorted(name for name, told in services.items() if owners.is_service(owners.of(told), service))


def _sample(store: TraceStore, window: Scope, targets: Sequence[Target]) -> list[list[Span]]:
    allowed = max(2, min(MOST_SEARCHES, store.requests_left))
    targets = targets[: allowed // 2]
    if store.lag:
        window = window.model_copy(update={"end": min(window.end, datetime.now(UTC) - store.lag)})
    searches = []
    for target in targets:
        # Old and new take turns, so that a backend that runs out of time has given some of each.
        stretches = trace_slices(window, allowed // len(targets))
        searches += [Search(*target, *stretches.pop(-1 if n % 2 == 0 else 0)) for n in range(len(stretches))]
    return evenly_mixed(store.sample(searches), newest_first=store.gives_newest_first) if searches else []


def _microseconds(moment: datetime) -> int:
    return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
