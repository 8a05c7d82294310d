"""A recorded fault of a whole service, made into the fault of a canary: real noise and real defects, in five replicas.

Each replica's calm is the service's own period before the fault, started at another point. The culprit's canary has the
fault's last sample for five minutes, with that noise. All replicas of other services feel the canaries' share of what
was recorded of them.
"""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tests.support.simulation_telemetry import Incident
from tests.support.tables import as_frame
from worker.domain.tables import CHANGES
from worker.domain.triage import saved_scope
from worker.sources.recording import Recording

AGE = timedelta(minutes=5)
REPLICAS, KINDS = 5, ["latency", "success", "cpu", "memory"]


def spliced(folder, seed, canaries=1):
    """None for a quiet period."""
    rng, recording = np.random.default_rng(seed), Recording(folder)
    truth, scope = json.loads((folder / "truth.json").read_text()), saved_scope(recording.notification())
    if not (culprit := truth["root_cause"]):
        return None
    recorded, began = datetime.fromisoformat(truth["started_at"]), scope.end - AGE
    reading = recording.metrics(scope, [])
    table = as_frame(reading.table).filter(pl.col("kind").is_in(KINDS), pl.col("peer").is_null()).sort("time")
    others = sorted(set(table["service"]) - {culprit})
    released = {name: began + timedelta(seconds=rng.uniform(-420, 60)) for name in rng.permutation(others)[:6].tolist()}
    released[culprit] = began
    rows = []
    for (service, _, kind), series in table.group_by("service", "metric", "kind", maintain_order=True):
        values, ill = series["value"].to_numpy(), (series["time"] >= began).to_numpy()
        usual = values[(series["time"] < recorded).to_numpy()]
        if not 10 <= len(usual) < len(values):
            continue
        faulty = values[-1] + np.resize(np.roll(usual - np.median(usual), 3), len(values))
        for number in range(REPLICAS):
            calm = np.resize(np.roll(usual, rng.integers(len(values))), len(values))
            felt = float(number < canaries) if service == culprit else canaries / REPLICAS
            is_new = (series["time"] >= released.get(service, scope.end + timedelta(1))).to_numpy() & (
                number < canaries
            )
            rows.append(
                series.with_columns(
                    value=(calm + ill * felt * (faulty - calm)).clip(0, values.max() if kind == "success" else None),
                    instance=np.where(is_new, f"{service}-new-{number}", f"{service}-{number}"),
                    version=np.where(is_new, "2", "1"),
                )
            )
    changes = pl.DataFrame([{"time": at, "service": name, "kind": "deploy"} for name, at in released.items()], CHANGES)
    return Incident({"metrics": pl.concat(rows), "changes": changes}, reading.edges, scope, culprit, "deploy")
