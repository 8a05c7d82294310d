"""What a source is: one protocol for each signal, all answering with a `Reading`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from worker.domain.entities import Entity
from worker.domain.evidence import Call, Edge, Finding, Gap, Signal
from worker.domain.rows import ChangeRow, Samples
from worker.domain.scope import Scope
from worker.domain.survey import LogOf, Survey
from worker.sources.databases import Database
from worker.store.firing import FiringAlerts
from worker.store.storms import Storms

if TYPE_CHECKING:
    import polars as pl

    from worker.sources.kubernetes.describe import Describer

POSTED_CHANGES = "posted changes"
RECORDING = "recording"

Table = TypeVar("Table")


class Citation(NamedTuple):
    query: str
    link: str | None = None


@dataclass
class Reading(Generic[Table]):
    """Raw telemetry of one signal. It never enters the graph's state."""

    table: Table  # metrics and changes are lists, and spans and logs have a schema from `worker.domain.tables`
    cite: Callable[[Finding], Citation]  # where a person can see what the analysis found in the table
    edges: list[Edge] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    entities: Mapping[str, Entity] = field(default_factory=dict)  # by the names in the table
    aliases: Mapping[str, str] = field(default_factory=dict)  # what an alert may call them
    addresses: Mapping[str, list[str]] = field(default_factory=dict)  # their hosts
    covered: list[str] | None = None  # as NAMESPACE/NAME, where only a part of the estate was read
    passed_over: int = 0  # entities that no map rules out, and that were not read as others had changed more
    # Where the table has whole services: reads the same for each replica of a few. Raises SourceError.
    by_replica: Callable[[Sequence[str], list[Call]], list[Samples]] | None = None

    @property
    def is_unused(self) -> bool:
        return any(gap.kind == "unconfigured" for gap in self.gaps)


MetricReading = Reading[list[Samples]]
ChangeReading = Reading[list[ChangeRow]]
FrameReading: TypeAlias = "Reading[pl.DataFrame]"


def no_changes(source: str) -> ChangeReading:
    """Of a source that could tell of changes, but is given none."""
    unused = Gap(source=source, kind="unconfigured", detail="No source of changes is configured.")
    return Reading([], lambda _: Citation(""), gaps=[unused])


# A source is shared by all of a worker's threads. It appends each request to `audit`, also one that fails,
# and raises SourceError when it has nothing to show because the backend failed.


class MetricSource(Protocol):
    name: str

    def metrics(self, scope: Scope, audit: list[Call]) -> MetricReading: ...


class TraceSource(Protocol):
    name: str

    def spans(self, scope: Scope, audit: list[Call]) -> FrameReading: ...


class LogSource(Protocol):
    name: str

    def logs(self, scope: Scope, audit: list[Call]) -> FrameReading: ...


class ChangeSource(Protocol):
    name: str

    def changes(self, scope: Scope, audit: list[Call]) -> ChangeReading: ...


class StateSource(Protocol):
    """The answer depends on the scope's namespace, time and kind of subject alone, so that a storm can share it."""

    name: str

    def survey(self, scope: Scope, audit: list[Call]) -> Survey: ...


class RuleSource(Protocol):
    name: str

    def rule(self, scope: Scope, audit: list[Call]) -> tuple[str, timedelta] | None:
        """The expression and the `for` of the alert's rule. A failure is no error: many servers have no rules."""

    def series(self, scope: Scope, audit: list[Call]) -> Survey: ...

    def present(self, scope: Scope, query: str) -> list[dict[str, str]]:
        """The labels of the query's series at the scope's end."""


class EstateSource(Protocol):
    """It keeps a map of all services, and reads only an alert's part of it."""

    def refresh(self, cluster: str) -> None:
        """Renews the map if that is due. No alert waits for this."""

    def namespaces(self, scope: Scope) -> tuple[str, ...]:
        """Those of the neighbourhood, or none if they are not known or are all. It asks no backend."""

    def lacking(self, scope: Scope, names: Sequence[str], covered: Sequence[str], audit: list[Call]) -> list[str]:
        """Those of the names that it has more to say about than a reading with this `covered` has."""


class PodLogSource(Protocol):
    name: str

    def last_lines(self, log: LogOf, audit: list[Call]) -> str: ...


class ObjectSource(Protocol):
    def describer(self, scope: Scope, audit: list[Call]) -> "Describer": ...


@dataclass(frozen=True)
class Sources:
    """One cluster's sources."""

    metrics: Sequence[MetricSource] = ()
    traces: Sequence[TraceSource] = ()
    logs: Sequence[LogSource] = ()
    changes: Sequence[ChangeSource] = ()
    storms: Storms | None = None  # where findings are shared with other workers
    firing: FiringAlerts | None = None
    states: Sequence[StateSource] = ()
    rules: RuleSource | None = None
    estate: EstateSource | None = None
    pod_logs: PodLogSource | None = None
    objects: ObjectSource | None = None
    databases: Mapping[str, Database] = field(default_factory=dict)

    def readers(self, signal: Signal) -> dict[str, Callable[[Scope, list[Call]], Reading[Any]]]:
        """Each source's method for the signal, by the source's name."""
        method = "spans" if signal == "traces" else signal
        return {source.name: getattr(source, method) for source in getattr(self, signal)}

    def has_more(self, signal: Signal) -> bool:
        """Whether another scope could show more. What we hold ourselves, we read whole and at no cost."""
        return bool(self.readers(signal).keys() - {RECORDING, POSTED_CHANGES})
