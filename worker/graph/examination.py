"""A specialist's routine: read every source of one signal, analyse, and say what could not be read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import chain
from typing import Any, Literal

from worker.checks.run import observe
from worker.domain import polars as pl
from worker.domain.deadline import seconds_left, within
from worker.domain.entities import Entity, Relation
from worker.domain.errors import SourceError
from worker.domain.evidence import Call, Finding, Gap, Observation, Signal
from worker.domain.masking import mask_text
from worker.domain.rows import Samples
from worker.domain.scope import Scope
from worker.graph.services import Services
from worker.graph.sharing import share
from worker.sources.base import POSTED_CHANGES, Reading, Sources
from worker.sources.http import expect_answers
from worker.sources.releases import each_once

CHANGES_BACK = timedelta(hours=2)  # a leak may take an hour to fill the memory, and more to fire an alert


@dataclass
class Harvest:
    """What the sources of one signal gave."""

    signal: Signal
    readings: dict[str, Reading[Any]] = field(default_factory=dict)  # by source
    failed: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    @property
    def table(self) -> Any:
        """That of all readings, or None if it would be empty."""
        if not (tables := [reading.table for reading in self.readings.values() if len(reading.table)]):
            return None
        if self.signal == "changes":
            return each_once(tables)
        return list(chain(*tables)) if self.signal == "metrics" else pl.concat(tables, how="diagonal")

    def by_replica(self, services: Sequence[str]) -> list[Samples]:
        """Without them the means still tell which service it is."""
        found = []
        for name, reading in self.readings.items():
            try:
                found += reading.by_replica(services, self.calls) if reading.by_replica else []
            except SourceError as error:
                self.gaps.append(
                    Gap(source=name, kind="partial", detail=f"Replicas were not compared: {mask_text(str(error))}")
                )
        return found

    @property
    def edges(self) -> set[tuple[str, str]]:
        return {edge for reading in self.readings.values() for edge in reading.edges}

    @property
    def entities(self) -> dict[str, Entity]:
        return {name: entity for reading in self.readings.values() for name, entity in reading.entities.items()}

    @property
    def addresses(self) -> dict[str, list[str]]:
        return {name: hosts for reading in self.readings.values() for name, hosts in reading.addresses.items()}

    @property
    def status(self) -> Literal["ok", "empty", "failed", "unconfigured"]:
        """How the backends fared. Our own store always answers, which must not hide that they are all down."""
        if any(name != POSTED_CHANGES and not reading.is_unused for name, reading in self.readings.items()):
            return "ok" if any(len(reading.table) for reading in self.readings.values()) else "empty"
        return "failed" if self.failed else "unconfigured"


def harvest(signal: Signal, sources: Sources, scope: Scope) -> Harvest:
    found, readers = Harvest(signal), sources.readers(signal)
    if signal == "changes":
        scope = scope.model_copy(update={"start": min(scope.start, scope.alert_at - CHANGES_BACK)})
    if signal == "logs" and readers and sources.estate and not scope.focus:
        scope = scope.model_copy(update={"namespaces": sources.estate.namespaces(scope)})
    for number, (name, read) in enumerate(readers.items()):
        try:
            with within(seconds_left() / (len(readers) - number)):  # a slow source leaves the next ones their share
                reading = read(scope, found.calls)
            expect_answers([call for call in found.calls if call.source == name])
            found.readings[name] = reading
        except SourceError as error:
            found.failed.append(name)
            found.gaps.append(Gap(source=name, kind="failed", detail=mask_text(str(error))))
            continue
        found.gaps += [gap for gap in reading.gaps if gap.kind != "unconfigured"]
        # Changes are rare, so finding none is an answer. Finding no telemetry is not.
        if not len(reading.table) and not reading.gaps and signal != "changes":
            found.gaps.append(Gap(source=name, kind="empty", detail=f"{name} has no {signal} for this time and scope."))
    if not found.failed and all(reading.is_unused for reading in found.readings.values()):
        found.gaps += next((reading.gaps for reading in found.readings.values()), [])
    if not readers:
        where = f" for the cluster {scope.cluster}" if scope.cluster else ""
        found.gaps.append(
            Gap(source=signal, kind="unconfigured", detail=f"No source of {signal} is configured{where}.")
        )
    return found


def examine(signal: Signal, sources: Sources, scope: Scope, services: Services) -> Observation:
    def find(wanted: Scope) -> Observation:
        return analyse(signal, harvest(signal, sources, wanted), wanted, services)

    return share(signal, scope, sources.storms, find) if sources.storms and sources.has_more(signal) else find(scope)


def analyse(signal: Signal, found: Harvest, scope: Scope, services: Services) -> Observation:
    for name in found.failed:
        services.meter.source_failed(name)
    edges = found.edges | {(name, callee) for name, part in services.topology.items() for callee in part.calls}
    if (table := found.table) is not None:
        seen = observe(signal, table, scope, found.entities, edges, services.playbooks.checks, found.by_replica)
    else:
        relations = [Relation(*edge, origin="declared") for edge in sorted(edges)]
        checked = "changes (there were none)" if signal == "changes" and not found.gaps else ""
        seen = Observation(signal=signal, relations=relations, checked=checked)
    seen.findings = [cited(item, found.readings) for item in seen.findings]
    seen.aliases = {alias: name for reading in found.readings.values() for alias, name in reading.aliases.items()}
    seen.addresses = found.addresses
    for name, part in services.topology.items():
        seen.addresses[name] = [*part.addresses, *seen.addresses.get(name, ())]
    seen.covered = next((one.covered for one in found.readings.values() if one.covered is not None), None)
    seen.passed_over = sum(one.passed_over for one in found.readings.values())
    seen.status, seen.gaps, seen.calls = found.status, found.gaps, found.calls
    return seen


def cited(item: Finding, readings: dict[str, Reading[Any]]) -> Finding:
    def holds(table: Any) -> bool:
        if item.signal == "metrics":
            return any((one.service, one.metric) == (item.subject, item.name) for one in table)
        if item.signal == "changes":
            return any((row.service, row.time) == (item.subject, item.onset) for row in table)
        return item.subject in table["service"]

    *others, last = [name for name, reading in readings.items() if len(reading.table)] or list(readings)
    name = next((name for name in others if holds(readings[name].table)), last)
    query, link = readings[name].cite(item)
    return item.model_copy(update={"source": name, "query": query, "link": item.commit or link})
