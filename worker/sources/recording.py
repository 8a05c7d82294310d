"""A recorded incident: a folder of Parquet and JSON files that stands in for every backend."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import polars as pl
from pydantic import AfterValidator, BaseModel, ValidationError

from worker.domain.alerts import Notification, parse_notification
from worker.domain.changes import safe_link
from worker.domain.entities import Entity
from worker.domain.errors import InputError, SourceError, describe_invalid
from worker.domain.evidence import Call, Finding, Gap, Signal
from worker.domain.rows import ChangeRow
from worker.domain.scope import Scope
from worker.domain.survey import Survey
from worker.domain.tables import CHANGES, LOGS, METRICS, REPLICA_COLUMNS, SPANS, TIME
from worker.sources.base import ChangeReading, Citation, FrameReading, MetricReading, Reading
from worker.sources.log_cleaning import cleaned
from worker.sources.recording_metrics import series_in, sightings_in
from worker.sources.recording_sample import read_sample
from worker.sources.releases import each_once, releases_in


class Layout(NamedTuple):
    file: str
    schema: pl.Schema
    clock: str  # the column that says when
    optional: frozenset[str] = frozenset()


LAYOUTS: dict[Signal, Layout] = {
    "metrics": Layout("metrics.parquet", METRICS, "time", frozenset({"unit", "peer"})),
    "traces": Layout("spans.parquet", SPANS, "start", frozenset({"error", "peer"})),
    "logs": Layout("logs.parquet", LOGS, "time", frozenset({"trace_id", "level"})),
    "changes": Layout("changes.json", CHANGES, "time"),
}
FACTS = "facts.json"
NULL_WHEN_EMPTY = {"unit", "peer", "parent_id", "trace_id", "level", *REPLICA_COLUMNS}

Model = TypeVar("Model", bound=BaseModel)


class _Change(BaseModel, coerce_numbers_to_str=True):
    time: Annotated[datetime, AfterValidator(lambda at: at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))]
    service: str
    kind: str | None = "deploy"
    version: str | None = None
    description: str | None = None
    link: Annotated[str, AfterValidator(safe_link)] | None = None


class _Changes(BaseModel):
    changes: list[_Change]


class _Edge(BaseModel, coerce_numbers_to_str=True):
    caller: str
    callee: str


class _Topology(BaseModel):
    edges: list[_Edge]
    entities: dict[str, Entity] = {}
    hosts: dict[str, list[str]] = {}


class Recording:
    """A source for all four signals. docs/reference/recordings.md describes the files."""

    name = "recording"

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        if not self.path.is_dir():
            raise InputError(f"{self.path} is not a folder: a recording is a folder with an alert.json")
        self.signals: set[Signal] = {
            signal for signal, layout in LAYOUTS.items() if (self.path / layout.file).is_file()
        }
        self._has_versions = False
        with suppress(OSError, pl.exceptions.PolarsError):  # the signal of the metrics says what is wrong with them
            self._has_versions = (
                "version" in pl.scan_parquet(self.path / LAYOUTS["metrics"].file, glob=False).collect_schema()
            )
            self.signals |= {"changes"} if self._has_versions else set()
        self.has_facts = (self.path / FACTS).is_file()

    def notification(self) -> Notification:
        file = self.path / "alert.json"
        try:
            return parse_notification(file.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from error
        except InputError as error:
            raise InputError(f"{file}: {error}") from error

    def metrics(self, scope: Scope, audit: list[Call]) -> MetricReading:
        reading = self._read("metrics", scope, audit)
        reading.table = series_in(reading.table)
        return reading

    def spans(self, scope: Scope, audit: list[Call]) -> FrameReading:
        return self._read("traces", scope, audit)

    def logs(self, scope: Scope, audit: list[Call]) -> FrameReading:
        return self._read("logs", scope, audit)

    def changes(self, scope: Scope, audit: list[Call]) -> ChangeReading:
        layout = LAYOUTS["changes"]
        with _audited(layout, audit):
            given = self._parse(layout.file, _Changes, "changes").changes if (self.path / layout.file).is_file() else []
            series = series_in(self._load(LAYOUTS["metrics"], scope, [])) if self._has_versions else []
            rows = each_once([[ChangeRow(**dict(change)) for change in given], releases_in(sightings_in(series))])
            return self._reading([row for row in rows if row.time <= scope.end], layout, [])

    def survey(self, scope: Scope, audit: list[Call]) -> Survey:
        return self._parse(FACTS, Survey, "troubles")

    def _read(self, signal: Signal, scope: Scope, audit: list[Call]) -> Reading[Any]:
        layout, gaps = LAYOUTS[signal], list[Gap]()
        with _audited(layout, audit):
            table = self._load(layout, scope, gaps) if (self.path / layout.file).is_file() else layout.schema.to_frame()
            reading = self._reading(table.filter(pl.col(layout.clock) <= scope.end.astimezone(UTC)), layout, gaps)
        first, last = table.select(first=pl.min(layout.clock), last=pl.max(layout.clock)).row(0)
        if first and (last < scope.start or first > scope.end):
            detail = f"{layout.file} covers {first!s:.19} to {last!s:.19} UTC, which is not the time of this alert"
            reading.table = table.clear()
            reading.gaps.append(Gap(source=self.name, kind="empty", detail=detail))
        return reading

    def _reading(self, table: object, layout: Layout, gaps: list[Gap]) -> Reading[Any]:
        topology = self._topology()
        edges = [(edge.caller, edge.callee) for edge in topology.edges]
        return Reading(table, _citer(layout), edges, gaps, topology.entities, addresses=topology.hosts)

    def _load(self, layout: Layout, scope: Scope, gaps: list[Gap]) -> pl.DataFrame:
        try:
            rows = pl.scan_parquet(self.path / layout.file, glob=False)
            columns = rows.collect_schema()
            if missing := [name for name in layout.schema if name not in {*columns, *layout.optional}]:
                raise SourceError(f"{layout.file} has no column {', '.join(missing)}")
            table, left_out = (
                (rows.collect(), 0) if layout.schema is METRICS else read_sample(rows, layout.schema, scope)
            )
            if left_out:
                detail = f"{layout.file} is large, so {len(table):,} of its {len(table) + left_out:,} rows were sampled"
                gaps.append(Gap(source=self.name, kind="partial", detail=detail))
            more = [name for name in REPLICA_COLUMNS if name in table.columns and layout.schema is METRICS]
            table = pl.DataFrame([_conform(table, name, layout) for name in (*layout.schema, *more)])
            return cleaned(table) if layout.schema is LOGS else table
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise SourceError(f"cannot read {layout.file}: {str(error).splitlines()[0]}") from error

    def _topology(self) -> _Topology:
        given = (self.path / "topology.json").is_file()
        return self._parse("topology.json", _Topology, "edges") if given else _Topology(edges=[])

    def _parse(self, file: str, model: type[Model], field: str) -> Model:
        try:
            content = json.loads((self.path / file).read_bytes())
            return model.model_validate({field: content} if isinstance(content, list) else content)
        except ValidationError as error:
            raise SourceError(f"{file}: {describe_invalid(error)}") from error
        except (OSError, ValueError, RecursionError) as error:
            raise SourceError(f"cannot read {file}: {error}") from error


@contextmanager
def _audited(layout: Layout, audit: list[Call]) -> Iterator[None]:
    started, outcome = time.monotonic(), "ok"
    try:
        yield
    except SourceError as error:
        outcome = str(error)
        raise
    finally:
        seconds = time.monotonic() - started
        audit.append(Call(source=Recording.name, request=f"read {layout.file}", seconds=seconds, outcome=outcome))


def _conform(table: pl.DataFrame, name: str, layout: Layout) -> pl.Series:
    """A column in the schema's type, whichever type its writer chose."""
    wanted = layout.schema.get(name, pl.String())
    if name not in table.columns or table[name].null_count() == len(table):
        return pl.repeat(None, len(table), dtype=wanted, eager=True).alias(name)
    column = table[name]
    if wanted == TIME and column.dtype.is_numeric():  # seconds, milliseconds or nanoseconds: there is no telling
        raise SourceError(f"{layout.file}: column {name} holds numbers, not timestamps")
    if wanted == TIME and column.dtype == pl.String:
        return column.str.to_datetime(time_unit="us", time_zone="UTC")
    if wanted == pl.Boolean and column.dtype == pl.String:
        return column.str.to_lowercase().is_in(["true", "1"])
    if column.dtype.is_float() and wanted != pl.Float64:  # pandas makes floats of integers that have gaps
        column = column.fill_nan(None).cast(pl.Int64)
    column = column.cast(wanted)
    return column.replace("", None) if name in NULL_WHEN_EMPTY else column


def _citer(layout: Layout) -> Callable[[Finding], Citation]:
    return lambda evidence: Citation(f"{layout.file}: {evidence.name} ({evidence.subject})")
