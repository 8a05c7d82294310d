"""What monitoring records of a simulated world, and the ranking of it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from tests.support.simulation import SCENARIOS, World
from tests.support.tables import observe
from worker.diagnose.ranking import diagnose
from worker.domain.scope import Scope
from worker.domain.tables import CHANGES, LOGS, METRICS, SPANS
from worker.topology.system import combine

ALERT_AT = datetime(2026, 3, 1, 12, tzinfo=UTC)
SCHEMAS = {"metrics": METRICS, "traces": SPANS, "logs": LOGS, "changes": CHANGES}
SIGNALS = tuple(SCHEMAS)


def scope_for(subject=None, end=ALERT_AT):
    return Scope(start=end - timedelta(minutes=45), end=end, alert_at=end, subject=subject)


def table(signal, columns):
    """A table of the signal's schema from some of its columns. `t` is in seconds relative to the alert."""
    frame, schema = pl.DataFrame(columns, strict=False), SCHEMAS[signal]
    if frame.is_empty():
        return schema.to_frame()
    clock = pl.lit(ALERT_AT) + pl.duration(microseconds=(pl.col("t") * 1e6).cast(pl.Int64))
    frame = frame.with_columns(clock.alias("start" if signal == "traces" else "time"))
    return frame.select((pl.col(n) if n in frame else pl.lit(None)).cast(kind).alias(n) for n, kind in schema.items())


@dataclass
class Incident:
    tables: dict
    edges: list
    scope: Scope
    culprit: str | None = None
    fault: str | None = None
    second: str | None = None  # the culprit of another fault
    entities: dict | None = None

    def observe(self, signals=SIGNALS):
        read = [signal for signal in signals if signal in self.tables]
        return [observe(signal, self.tables[signal], self.scope, self.entities, self.edges) for signal in read]

    def diagnose(self, signals=SIGNALS):
        return diagnose(combine(self.observe(signals), self.scope), self.scope)

    def rank(self, signals=SIGNALS):
        return self.diagnose(signals).hypotheses

    def save(self, folder):
        """As a labelled recording."""
        folder.mkdir(parents=True, exist_ok=True)
        for signal, name in (("metrics", "metrics"), ("traces", "spans"), ("logs", "logs")):
            self.tables[signal].write_parquet(folder / f"{name}.parquet")
        labels = {"alertname": "Degraded", "service": self.scope.subject}
        for name, content in {
            "alert": {"alerts": [{"labels": labels, "startsAt": self.scope.alert_at}]},
            "changes": {"changes": self.tables["changes"].to_dicts()},
            "topology": {"edges": [{"caller": caller, "callee": callee} for caller, callee in self.edges]},
            "truth": {"root_cause": self.culprit, "fault": self.fault},
        }.items():
            (folder / f"{name}.json").write_text(json.dumps(content, default=str))
        return folder


def simulate(scenario, seed, **fixed):
    """`fixed` overrides what the seed would choose: see `World`."""
    world = World(scenario, seed, **fixed)
    spans = _spans(world)
    sampled = spans.filter(pl.col("request").is_in(_sample(world)))
    tables = {
        "metrics": _metrics(world, spans),
        "traces": _traces(world, sampled),
        "logs": _logs(world, sampled),
        "changes": _changes(world),
    }
    edges = [(service.name, callee.name) for service in world.services for callee, _ in service.callees]
    fault = SCENARIOS[scenario]
    culprit, second, *_ = [*(fault.culprit.name for fault in world.faults), None, None]
    return Incident(tables, edges, scope_for(world.entry.name), culprit, fault, second)


def rank(observations, scope):
    return diagnose(combine(observations, scope), scope).hypotheses


def _spans(world):
    frames = [
        pl.DataFrame(
            {"request": span["requests"], "t": span["start"], "seconds": span["seconds"], "failed": span["failed"]}
        ).with_columns(
            place=pl.lit(place),
            parent=pl.lit(span["parent"], pl.Int32),
            service=pl.lit(span["service"]),
            callee=pl.lit(span.get("callee"), pl.String),
        )
        for place, span in enumerate(world.spans)
    ]
    return pl.concat(frames)


def _sample(world):
    """Either evenly, or as a live source does: as many from the last minutes as from all the time before."""
    arrivals, half = world.arrivals, world.traces // 2
    recent = arrivals > -world.pick(300, 600)
    pools = world.pick([recent, ~recent], [arrivals > -world.age - 600] * 2)
    return np.concatenate([world.rng.permutation(np.flatnonzero(pool))[:half] for pool in pools]).tolist()


def _traces(world, spans):
    client = pl.col("callee").is_not_null()
    if not world.client_spans:  # a server span hangs directly under its caller's
        above = {place: span["parent"] for place, span in enumerate(world.spans)}
        spans = spans.filter(~client).with_columns(pl.col("parent").replace_strict(above))
    return table(
        "traces",
        spans.select(
            "t",
            "service",
            trace_id="request",
            span_id="place",
            parent_id="parent",
            operation=pl.when(client).then(pl.lit("HTTP GET")).otherwise(pl.lit("GET /api")),
            duration_us=pl.col("seconds") * 1e6,
            error=pl.when(world.span_errors).then("failed"),
            peer=pl.when(world.span_peers).then(pl.col("callee") + world.pick("", ":8080")),
        ),
    )


def _logs(world, spans):
    served = spans.filter(pl.col("callee").is_null()).with_columns(
        trace_id=pl.when(world.log_trace_ids).then("request")
    )
    good, bad = world.pick(
        ("INFO request {} served", "ERROR request {} failed\n\tat app.Handler.run(Handler.java:41)"),
        ('{{"level":"info","msg":"served","id":{}}}', '{{"level":"error","msg":"request failed","id":{}}}'),
        ("信息 请求{}处理完成", "错误 请求{}处理失败"),
    )
    outcome = [(bad if failed else good).format(n) for n, failed in served.select("request", "failed").iter_rows()]
    began = served.with_columns(message=pl.format("accepted connection {}", "request"))
    ended = served.with_columns(message=pl.Series(outcome, dtype=pl.String), t=pl.col("t") + pl.col("seconds"))
    return table("logs", pl.concat([began, ended]))


def _changes(world):
    others = [service for service in world.services if service is not world.culprit]
    deployed = [world.culprit] * (world.scenario == "bad_deploy") + [world.pick(*others)] * world.harmless_deploy
    rows = [
        {"t": -world.age - world.rng.uniform(5, 240), "service": service.name, "kind": "deploy", "version": "2.4.1"}
        for service in deployed
    ]
    return table("changes", rows)


def _metrics(world, spans):
    grid = np.arange(1 - world.window // world.step, 1, dtype=float) * world.step
    served = (
        spans.filter(pl.col("callee").is_null())
        .group_by("service", t=(pl.col("t") / world.step).ceil() * world.step)
        .agg(
            p50=pl.col("seconds").median(),
            p95=pl.col("seconds").quantile(0.95),
            failures=pl.col("failed").mean(),
            rate=pl.len() / world.step,
        )
    )
    style = {
        "smoothing": world.pick(1, 1, 2, 4),  # samples in a rate's window
        "errors": world.pick("success", "share", "rate"),
        "cumulative": world.pick(False, False, True),
        "vanishes": world.pick(True, False),  # a service that is down has no series, rather than idle ones
    }
    frames = []
    for service in world.services:
        own = pl.DataFrame({"t": grid}).join(
            served.filter(service=service.name), on="t", how="left", maintain_order="left"
        )
        own = own.with_columns(pl.col("rate").fill_null(0)).with_columns(
            pl.col("p50", "p95", "failures", "rate").rolling_mean(style["smoothing"], min_samples=1)
        )
        scraped = ~(world.down(service, grid) & style["vanishes"])
        for metric, kind, unit, values in _series(world, service, own, style):
            kept = (scraped | (kind == "restarts")) & ~np.isnan(values) & (world.rng.random(len(grid)) > 0.01)
            columns = {"service": service.name, "metric": metric, "kind": kind, "unit": unit}
            frames.append(pl.DataFrame({"t": grid, "value": values, **columns}).filter(kept))
    return table("metrics", pl.concat(frames))


def _series(world, service, own, style):
    rng, t = world.rng, own["t"].to_numpy()
    rate, failures = own["rate"].to_numpy(), own["failures"].to_numpy()

    def hit(effect):
        return world.hit(service, effect, t)

    def jitter(part):
        return rng.lognormal(0, world.noise * part, len(t))

    yield "latency_p50", "latency", "s", own["p50"].to_numpy()
    yield "latency_p95", "latency", "s", own["p95"].to_numpy()
    yield "requests", "traffic", "1/s", rate
    if style["errors"] == "success":
        yield "availability", "success", "ratio", 1 - failures
    else:  # the counter is born at the first error
        errors = np.where(np.nancumsum(failures) > 0, failures, np.nan)
        yield (
            ("errors", "errors", "ratio", errors)
            if style["errors"] == "share"
            else ("errors", "errors", "1/s", errors * rate)
        )

    load = rate / max(np.median(rate[: len(t) // 3]), 0.01)
    cores = rng.uniform(0.03, 0.5) * (0.3 + 0.7 * load) * jitter(0.4)
    yield "cpu", "cpu", "cores", cores * (1 + 0.6 * hit("memory") ** 2) + hit("cpu") * rng.uniform(0.6, 2)

    collected = 1 + world.pick(0, 0.05, 0.2) * (t / rng.uniform(60, 400) % 1)
    drift = 1 + rng.uniform(-0.03, 0.08) * (1 + t / world.window)
    crashes = np.where(hit("restarts") > 0, (t + world.age_at(service)) // world.crash_period + 1, 0)
    warm = np.where(crashes > 0, 0.5 + 0.5 * ((t + world.age_at(service)) / world.crash_period % 1), 1)
    grown = (1 + (world.factor - 1) * hit("memory")) * (1 + 0.2 * hit("traffic"))
    yield "memory", "memory", "B", rng.uniform(5e7, 2e9) * collected * drift * warm * grown * jitter(0.03)

    behind = max(1, 300 // world.step)
    recent = crashes - np.concatenate((np.zeros(behind), crashes))[: len(t)]
    yield "restarts", "restarts", "count", crashes + world.pick(0, 0, 3) if style["cumulative"] else recent

    used = rng.uniform(0.1, 0.6) * (0.8 + 0.2 * load) * jitter(0.2)
    yield "pool_used", "saturation", "ratio", np.clip(used + (1.02 - used) * hit("saturation"), 0, 1)
