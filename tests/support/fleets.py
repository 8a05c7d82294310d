"""Generated releases: services of five replicas each, harmless rollouts all around, and at most one real fault.

A seed fixes the call graph, the noise, each replica's own speed and share of the load, the warm-up of new replicas, the
times and the pace of the rollouts, and the place, kind and size of the fault. Times are seconds relative to the alert.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tests.support.simulation_telemetry import Incident, scope_for, table
from tests.support.tables import as_frame, as_read
from worker.sources.recording_metrics import sightings_in
from worker.sources.releases import each_once, releases_in

REPLICAS, WINDOW = 5, 2700
DEFECTS = ("slow", "failing", "cpu", "leak")
# canary: one replica has the bad release. rollout: it has gone on to others. replica: one is slow, with no release.
# innocent: a service that was not changed fails or slows on all replicas. overtaken: so does one in mid-rollout.
SCENARIOS = ("canary", "rollout", "replica", "innocent", "overtaken")


@dataclass
class Pod:
    name: str
    version: str
    slot: int
    born: float = -np.inf
    gone: float = np.inf
    bad: bool = False


class Fleets:
    def __init__(self, scenario, seed, *, step=None, age=None, columns=("instance", "version"), posted=True):
        rng = self.rng = np.random.default_rng([seed, SCENARIOS.index(scenario)])
        self.scenario, self.columns, self.posted = scenario, columns, posted
        self.step = step or self.pick(15, 30, 60)
        self.t = np.arange(-WINDOW, 1, self.step, dtype=float)
        self.names = [f"svc-{letter}" for letter in rng.permutation(list("abcdefghijklmnop"))[: rng.integers(7, 12)]]
        self.edges = sorted(
            {
                (self.names[rng.integers(n)], name)
                for n, name in enumerate(self.names)
                if n
                for _ in range(self.pick(1, 2))
            }
        )
        self.noise, self.failures = rng.uniform(0.04, 0.2), self.pick(0, 0, 0.001, 0.003)
        self.culprit = self.pick(*self.names)
        self.defect = self.pick(*DEFECTS) if scenario in ("canary", "rollout") else self.pick("slow", "failing")
        self.defect = "slow" if scenario == "replica" else self.defect
        self.age = age or rng.uniform(*((600, 1500) if scenario == "rollout" else (200, 300)))
        self.factor, self.share = rng.uniform(2, 10), rng.uniform(0.08, 0.7)
        self.pods = {name: [Pod(f"{name}-{n}a", "1.0", n) for n in range(REPLICAS)] for name in self.names}
        self.changes, self.replica = [], None
        self._happen()

    def pick(self, *options):
        return options[int(self.rng.integers(len(options)))]

    def _happen(self):
        rng, others = self.rng, [name for name in self.names if name != self.culprit]
        for name in rng.permutation(others)[: rng.integers(3, 7)]:
            self._release(name, -self.age + rng.uniform(-420, 120), self.pick(20, 60, 300, 600, np.inf))
        if self.scenario in ("canary", "rollout"):
            pace = np.inf if self.scenario == "canary" else self.pick(60, 180, 300)
            self._release(self.culprit, -self.age, pace, bad=True)
        elif self.scenario == "overtaken":
            self._release(self.culprit, -self.age - rng.uniform(0, 400), np.inf)
        elif self.scenario == "replica":
            if rng.random() < 0.3:
                self._release(self.culprit, -self.age - rng.uniform(200, 900), self.pick(20, 40))
            self.replica = self.pick(*(pod for pod in self.pods[self.culprit] if pod.gone > 0))

    def _release(self, name, at, pace, bad=False):
        """One replica is replaced at once, and another every `pace` seconds."""
        self.changes.append({"t": at, "service": name, "kind": "deploy", "version": "1.1"})
        for old in list(self.pods[name]):
            if (born := at + self.rng.uniform(5, 30) + (old.slot and old.slot * pace)) < 0:
                old.gone = born + 10
                self.pods[name].append(Pod(f"{name}-{old.slot}b", "1.1", old.slot, born, bad=bad))

    def _ill(self, name, pod):
        if self.scenario in ("innocent", "overtaken"):
            return (name == self.culprit) & (self.t >= -self.age)
        return (self.t >= -self.age) & (pod.bad or pod is self.replica)

    def _rows(self):
        rng, t, served = self.rng, self.t, {}

        def noisy(scale=1.0):
            return rng.lognormal(0, self.noise * scale, len(t))

        for name in self.names[::-1]:
            work, cores, bytes_ = np.exp(rng.uniform(-5, -2.5)), rng.uniform(0.03, 0.4), rng.uniform(40, 500)
            rate, warm_up, settles = rng.uniform(3, 40), rng.uniform(0.2, 2.5), rng.uniform(15, 70)
            callees = [(served[callee], self.pick(1, 1, 0.6)) for caller, callee in self.edges if caller == name]
            waits = sum(part * seconds for (seconds, _), part in callees)
            spared = np.prod([1 - part * failed for (_, failed), part in callees], axis=0)
            newer, totals = rng.lognormal(0, 0.08), np.zeros((3, len(t)))
            for pod in self.pods[name]:
                up, lived = (t > pod.born) & (t < pod.gone), (t - max(pod.born, -1e6)).clip(0)
                ill = {defect: self._ill(name, pod) * (defect == self.defect) for defect in DEFECTS}
                cold, own = 1 + warm_up * np.exp(-lived / settles), rng.lognormal(0, 0.1) * newer ** (pod.born > -1e6)
                leaked = ill["leak"] * lived / 100
                delay = (self.factor - 1) * (ill["slow"] + ill["cpu"] / 3 + (leaked / 6).clip(0, 1))
                seconds = (work * own * cold + delay * max(work + np.median(waits), 0.02) + waits) * noisy()
                load = rate * rng.lognormal(0, 0.15) * noisy(0.5)
                chance = 1 - spared * (1 - self.failures) * (1 - self.share * ill["failing"])
                requests = (load * self.step).astype(int) + 1
                failed = rng.binomial(requests, chance) / requests
                totals += up * load * np.array([np.ones(len(t)), seconds, failed])
                figures = {
                    ("latency", "s"): seconds,
                    ("success", "ratio"): 1 - failed,
                    ("cpu", "cores"): (cores * own * cold * load / rate + ill["cpu"] * self.factor / 8) * noisy(),
                    ("memory", "MiB"): bytes_ * own * (1 - 0.4 * np.exp(-lived / 400) + leaked / 2) * noisy(0.1),
                }
                for (kind, unit), values in figures.items():
                    told = {"service": name, "metric": kind, "kind": kind, "unit": unit}
                    named = {"instance": pod.name, "version": pod.version}
                    rows = table("metrics", {"t": t[up], "value": values[up], **told})
                    yield rows.with_columns(**{column: pl.lit(named[column]) for column in self.columns})
            served[name] = totals[1:] / totals[0]

    def incident(self):
        metrics = pl.concat(rows for rows in self._rows() if not rows.is_empty())
        changes = [as_read(table("changes", [c for c in self.changes if self.posted]))]
        changes += [releases_in(sightings_in(as_read(metrics)))]
        if not self.columns:  # as a recording of whole services has them
            metrics = metrics.group_by(pl.exclude("value")).agg(pl.mean("value"))
        fault = (
            "deploy"
            if self.scenario in ("canary", "rollout")
            else {"slow": "latency", "failing": "errors"}[self.defect]
        )
        tables = {"metrics": metrics, "changes": as_frame(each_once(changes), "changes")}
        return Incident(tables, self.edges, scope_for(self.names[0]), self.culprit, fault)
