"""`sre-rca capture`: a thread's incident, saved as a recording."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from worker.cli.operate import ThreadId
from worker.cli.terminal import JsonFlag, err, out, plain, print_json
from worker.domain.alerts import Alert
from worker.domain.errors import InputError
from worker.domain.masking import mask_text
from worker.domain.scope import Scope
from worker.domain.triage import importance, scope_of
from worker.settings import load_settings
from worker.settings.topology import Part
from worker.store.connection import connect
from worker.store.threads import Threads

if TYPE_CHECKING:
    import polars as pl

    from worker.graph.examination import Harvest

FREE_TEXT = ("message", "operation", "description")


def capture(
    thread_id: ThreadId,
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Read a thread's window from its sources again, and save it as a recording."""
    import polars as pl

    from worker.domain.tables import CHANGES
    from worker.graph.examination import harvest
    from worker.graph.surveying import read_survey
    from worker.runtime.wiring import sources_by_cluster
    from worker.sources.recording import FACTS, LAYOUTS
    from worker.sources.recording_metrics import metrics_table

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder")
    settings = load_settings()
    with connect(settings) as client:
        scope, lead, compared = _incident(Threads(client), thread_id)
        sources = sources_by_cluster(settings, client)(scope.cluster)
        found = {signal: harvest(signal, sources, scope) for signal in LAYOUTS}
        replicas = found["metrics"].by_replica(compared) if compared else []
        facts = read_survey(replace(sources, storms=None), scope, set())
    gaps = [gap for harvested in found.values() for gap in harvested.gaps if gap.kind != "unconfigured"]
    gaps += facts.gaps
    as_table: dict[str, Callable[[Any], pl.DataFrame]] = {
        "metrics": lambda series: metrics_table([*series, *replicas]),
        "changes": lambda changes: pl.DataFrame(changes, CHANGES, orient="row"),
    }
    tables = {
        LAYOUTS[signal].file: as_table.get(signal, pl.DataFrame)(table)
        for signal, one in found.items()
        if (table := one.table) is not None
    }
    if not tables and not facts.found:
        causes = "; ".join(gap.detail for gap in gaps) or "no source is configured"
        raise InputError(f"there is nothing to save for thread {thread_id}: {causes}")

    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            _write_table(folder / name, _masked(table))
        if facts.found:
            _write_json(
                folder / FACTS, facts.model_dump(exclude={"gaps", "calls"}, exclude_defaults=True, by_alias=True)
            )
        _write_json(folder / "topology.json", _topology(list(found.values()), settings.topology))
        _write_json(folder / "alert.json", _payload(thread_id, scope, lead))  # last, as it marks a whole recording
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror or error}") from error

    rows = {name: len(table) for name, table in tables.items()}
    objects = sum(len(read.pods) + len(read.nodes) for read in facts.objects)
    rows |= {FACTS: len(facts.states) + len(facts.series) + objects} if facts.found else {}
    if as_json:
        print_json({"folder": str(folder), "rows": rows, "gaps": [gap.model_dump() for gap in gaps]})
        return
    for gap in gaps:
        err.print(plain(f"gap: {gap.detail}", "yellow"))
    out.print(plain(f"Saved {', '.join(f'{name} ({count:,} rows)' for name, count in rows.items())} in {folder}."))


def _incident(threads: Threads, thread_id: str) -> tuple[Scope, Alert, list[str]]:
    """Also the services whose replicas its report compares."""
    cluster, alerts = threads.get(thread_id).cluster, threads.alerts(thread_id)
    if report := threads.report(thread_id):
        return report.scope, report.alerts[0], sorted({item.subject for item in report.evidence if item.replicas})
    return scope_of(alerts, cluster), min(alerts, key=importance), []


def _topology(found: Sequence["Harvest"], declared: Mapping[str, Part]) -> object:
    edges = {edge for one in found for edge in one.edges}
    edges |= {(name, callee) for name, part in declared.items() for callee in part.calls}
    hosts = defaultdict(set, {name: set(part.addresses) for name, part in declared.items()})
    for name, own in (entry for one in found for entry in one.addresses.items()):
        hosts[name].update(own)
    return {
        "edges": [{"caller": caller, "callee": callee} for caller, callee in sorted(edges)],
        "entities": {name: entity._asdict() for one in found for name, entity in sorted(one.entities.items())},
        "hosts": {name: sorted(own) for name, own in sorted(hosts.items()) if own},
    }


def _payload(thread_id: str, scope: Scope, lead: Alert) -> object:
    alert = {
        "status": "firing",
        "labels": lead.labels,
        "annotations": lead.annotations,
        "startsAt": scope.end,  # a recording ends where its alert starts
        "generatorURL": lead.generator_url,
        "fingerprint": lead.fingerprint,
    }
    return {"version": "4", "receiver": "capture", "status": "firing", "groupKey": thread_id, "alerts": [alert]}


def _masked(table: "pl.DataFrame") -> "pl.DataFrame":
    """Recordings get shared."""
    for name in set(FREE_TEXT) & set(table.columns):
        texts = table[name].drop_nulls().unique()
        table = table.with_columns(table[name].replace(texts, [mask_text(text) for text in texts]))
    return table


def _write_table(path: Path, table: "pl.DataFrame") -> None:
    if path.suffix == ".json":
        _write_json(path, {path.stem: table.to_dicts()})
    else:
        table.write_parquet(path)


def _write_json(path: Path, content: object) -> None:
    path.write_text(json.dumps(content, indent=1, default=lambda moment: moment.isoformat()) + "\n")
