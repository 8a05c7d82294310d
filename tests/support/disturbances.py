"""What can be added to an incident, or done to it, without changing its cause."""

import hashlib
from dataclasses import replace
from datetime import timedelta

import polars as pl

from tests.support.simulation_telemetry import SIGNALS, Incident, simulate
from tests.support.tables import as_frame
from worker.cli.scoring import read_truth
from worker.domain.entities import Entity
from worker.domain.triage import saved_scope
from worker.sources.recording import Recording


def load(path):
    recording, truth = Recording(path), read_truth(path)
    scope = saved_scope(recording.notification())
    readers = (recording.metrics, recording.spans, recording.logs, recording.changes)
    readings = {signal: read(scope, []) for signal, read in zip(SIGNALS, readers, strict=True)}
    tables = {signal: as_frame(reading.table, signal) for signal, reading in readings.items()}
    return Incident(tables, readings["metrics"].edges, scope, truth.root_cause, truth.fault)


def first(incident):
    return next(((top.subject, top.fault) for top in incident.rank()), None)


def names_in(incident):
    columns = [rows[name] for rows in incident.tables.values() for name in ("service", "peer") if name in rows]
    return {*pl.concat(columns).drop_nulls().unique(), *(name for edge in incident.edges for name in edge)}


def renamed(incident, rename):
    """A peer's port stays."""
    names = {name: rename(name.removesuffix(":8080")) + ":8080" * name.endswith(":8080") for name in names_in(incident)}
    return replace(
        incident,
        tables={s: rows.with_columns(pl.col("^(service|peer)$").replace(names)) for s, rows in incident.tables.items()},
        edges=[(names[caller], names[callee]) for caller, callee in incident.edges],
        scope=incident.scope.model_copy(update={"subject": rename(incident.scope.subject)}),
    )


def scrambled(name):
    return hashlib.sha256(name.encode()).hexdigest()[:10]


def with_louder_incident(incident, seed, elsewhere=False):
    """Another system's outage, with a deploy behind it, at the same time.

    It is an unconnected part of the map or, `elsewhere`, has no map at all and is in the namespace "staging".
    """
    loud = {"age": 240, "delay": 8, "failure_share": 0.9, "size": 12, "rate": 1, "window": 1200, "traces": 150}
    other = renamed(simulate("bad_deploy", seed, second="cpu", **loud), lambda name: f"other-{name}")
    shift, tables = incident.scope.alert_at - other.scope.alert_at, dict(incident.tables)
    for signal, rows in other.tables.items():
        if signal != "traces" or not elsewhere:
            rows = rows.with_columns(pl.col(pl.Datetime) + shift, pl.col("^trace_id$") + "-other")
            tables[signal] = pl.concat([tables[signal], rows])
    if elsewhere:
        return replace(incident, tables=tables, entities={name: Entity(name, "staging") for name in names_in(other)})
    return replace(incident, tables=tables, edges=[*incident.edges, *other.edges])


def with_trouble_that_ended(incident, service, seconds_before):
    """Errors, CPU and a restart in `service` for five minutes, which end this long before the alert."""
    end, rows = incident.scope.alert_at, []
    for ago in range(seconds_before + 1500, -1, -15):
        ill = seconds_before < ago <= seconds_before + 300
        values = {"errors": ("ratio", 0.9 * ill), "cpu": ("cores", 0.1 + 4 * ill)}
        values["restarts"] = ("count", float(ago <= seconds_before + 300))
        when = end - timedelta(seconds=ago)
        rows += [(when, service, f"past_{kind}", kind, unit, None, value) for kind, (unit, value) in values.items()]
    metrics = incident.tables["metrics"]
    past = pl.DataFrame(rows, schema=metrics.schema, orient="row")
    edges = [*incident.edges, (incident.scope.subject, service)]
    return replace(incident, tables=incident.tables | {"metrics": pl.concat([metrics, past])}, edges=edges)


def broken_promises(incident, seed):
    """The disturbances that change the first hypothesis."""
    subject, fault = expected = first(incident)
    outcomes = {
        "unconnected": first(with_louder_incident(incident, seed)) == expected,
        "staging": first(with_louder_incident(incident, seed, elsewhere=True)) == expected,
        "renamed": first(renamed(incident, scrambled)) == (scrambled(subject), fault),
        "ended": all(h.subject != "past" for h in with_trouble_that_ended(incident, "past", 720).diagnose().causes),
    }
    return [name for name, held in outcomes.items() if not held]
