"""What `sre-rca doctor` checks, and how to mend each thing that is wrong."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, NamedTuple

import redis

from worker.checkpoints.choice import saver_kind
from worker.domain.alerts import CLOCK_TOLERANCE
from worker.domain.errors import InputError, SourceError
from worker.domain.quantities import counted
from worker.domain.scope import Scope
from worker.llm.probe import probe_model
from worker.runtime.clocks import describe_skew, prometheus_ahead
from worker.runtime.offline import source_settings
from worker.runtime.sight import Sight
from worker.runtime.wiring import BACKENDS
from worker.settings import Settings, SourceSettings
from worker.settings.topology import Part
from worker.sinks.choice import open_sink
from worker.sinks.health import sink_health
from worker.sources.databases import Database
from worker.sources.prometheus import Prometheus
from worker.store import keys
from worker.store.connection import connect, describe_failure
from worker.store.outbox import Outbox
from worker.store.threads import Threads

PROBE_SPAN = timedelta(minutes=15)
NAMES_SHOWN = 5
ENOUGH_SHARED = 0.5  # of the smaller source's names; below it, the two probably name services differently
NEEDED_KINDS = ("latency", "errors")


class Check(NamedTuple):
    status: Literal["ok", "warn", "fail"]
    name: str
    detail: str
    fix: str = ""


def checkup(settings: Settings) -> Iterator[Check]:
    try:
        with connect(settings) as client:
            yield from _redis(client, settings)
    except redis.RedisError as error:
        yield Check("fail", "redis", describe_failure(settings, error), "Start Redis, or correct redis_url.")
    for cluster, sources in source_settings(settings).items():
        if cluster or not settings.clusters or sources != SourceSettings():
            for check in _sources(sources, cluster, settings.topology):
                yield check._replace(name=f"{cluster}: {check.name}") if cluster else check
    if settings.llm:
        yield from (Check(status, "model", detail, fix) for status, detail, fix in probe_model(settings.llm))


def _redis(client: redis.Redis, settings: Settings) -> Iterator[Check]:
    client.ping()
    try:
        yield from _server(client.info())
    except redis.ResponseError:
        yield Check("warn", "redis", "It answers, but INFO is forbidden.", "Allow this user the command +info.")
    try:
        saver = {"official": "LangGraph's RedisSaver", "plain": "our own saver, for Redis without JSON and Search"}
        yield Check("ok", "checkpoints", saver[saver_kind(client)])
    except InputError as error:
        yield Check("fail", "checkpoints", str(error))
    silence = client.time()[0] - int(client.hget(keys.PULSE, "seen") or 0) / 1000
    if silence > 2 * settings.worker.lease_seconds:
        yield Check("warn", "workers", "None is running.", "Start `sre-rca worker`.")
    for name, own in settings.sinks.items():
        try:
            open_sink(name, own, Outbox(client, name))
        except InputError as error:  # a secret may be missing only here, and given to the workers
            yield Check("warn" if own.lacks else "fail", f"sink {name}", str(error), "A worker would not start.")
    for sink in sink_health(client, settings.sinks):
        if sink.error:
            yield Check(
                "fail", f"sink {sink.name}", sink.error, f"Check the address and the token under sinks.{sink.name}."
            )
    if dead := Threads(client).count_dead_letters():
        yield Check("warn", "dead letters", str(dead), "See `sre-rca dlq list`, then replay or drop them.")


def _server(info: dict[str, Any]) -> Iterator[Check]:
    version = str(info["redis_version"])
    if info.get("cluster_enabled"):
        yield Check("fail", "redis", "This is a Redis Cluster.", "Use a single primary.")
    elif int(version.partition(".")[0]) < 7:
        yield Check("fail", "redis", f"version {version}", "Use Redis 7 or newer, or Valkey.")
    else:
        yield Check("ok", "redis", f"version {info.get('valkey_version', version)}")
    if info.get("aof_enabled"):
        yield Check("ok", "persistence", "the append-only file is on")
    else:
        yield Check("warn", "persistence", "A Redis restart loses accepted alerts.", "Set `appendonly yes`.")
    policy = info.get("maxmemory_policy")
    if policy == "noeviction":
        yield Check("ok", "eviction", policy)
    else:
        status: Literal["warn", "fail"] = "fail" if info.get("maxmemory") else "warn"
        yield Check(status, "eviction", f"{policy} may drop our data.", "Set `maxmemory-policy noeviction`.")


def _sources(settings: SourceSettings, cluster: str, topology: Mapping[str, Part]) -> Iterator[Check]:
    now = datetime.now(UTC)
    scope = Scope(start=now - PROBE_SPAN, end=now, alert_at=now, cluster=cluster)
    configured = {name: section for name in BACKENDS if (section := getattr(settings, name))}
    if settings.recording:
        yield Check("ok", "recording", str(settings.recording.path))
    elif not configured:
        yield Check("fail", "sources", "None is configured.", "Set SRE_RCA_SOURCES__PROMETHEUS__URL.")
    services: dict[str, set[str]] = {}
    sight = Sight(settings, topology, services)
    for name, section in configured.items():
        try:
            services[name] = yield from _source(name, BACKENDS[name][1](section), scope, sight)
            if name == "prometheus" and abs(skew := timedelta(seconds=prometheus_ahead(section))) > CLOCK_TOLERANCE:
                yield Check("warn", "clock", f"Prometheus's is {describe_skew(skew)} this host's.", "Run NTP on both.")
        except (SourceError, InputError) as error:
            detail = str(error).removeprefix(f"{name}: ")
            yield Check("fail", name, detail, f"Check the address and the credentials under sources.{name}.")
    yield from _shared_names({name: found for name, found in services.items() if found})
    yield from _databases(settings)
    if any(services.values()):
        yield from (Check(*remark) for remark in sight.remarks())


def _databases(settings: SourceSettings) -> Iterator[Check]:
    for name, section in settings.databases.items():
        try:
            with closing(Database(name, section)) as database:
                yield Check("ok", f"database {name}", counted(len(database.activity([]).sessions), "other session"))
        except (SourceError, InputError) as error:
            fix = f"Check the address and the privileges under sources.databases.{name}."
            yield Check("fail", f"database {name}", str(error).removeprefix(f"{name}: "), fix)


def _source(name: str, source: Any, scope: Scope, sight: Sight) -> Generator[Check, None, set[str]]:
    with closing(source):
        probe = source.probe(scope.cluster) if isinstance(source, Prometheus) else None
        services = set(probe.services if probe else source.probe(scope))
    sight.probe = probe or sight.probe
    if services:
        yield Check("ok", name, f"{counted(len(services), 'service')}: {_some(services)}")
    else:
        fix = f"Check that it gets data, and the label or field that names a service under sources.{name}."
        yield Check("warn", name, "It answers, but shows no service in the last 15 minutes.", fix)
    if probe and probe.signals:
        yield Check("ok", "signals", ", ".join(f"{signal} ({len(seen)})" for signal, seen in probe.signals.items()))
        if not any(signal.endswith(NEEDED_KINDS) for signal in probe.signals):
            fix = "Add your request metrics under sources.prometheus.signals."
            yield Check("warn", "signals", "No latency or error signal was found.", fix)
    for gap in probe.gaps if probe else []:
        yield Check("warn", name, gap.detail)
    return services


def _shared_names(services: dict[str, set[str]]) -> Iterator[Check]:
    """Evidence of two sources adds up only where they call a service by the same name."""
    if not services:
        return
    (first, known), *others = services.items()
    for name, own in others:
        shared = own & known
        detail = f"{len(shared)} of the {len(own)} in {name} are also in {first}"
        if own - known:
            detail += f"; only in {name}: {_some(own - known)}"
        if len(shared) >= ENOUGH_SHARED * min(len(own), len(known)):
            yield Check("ok", "service names", detail)
        else:
            fix = f"Map them with sources.{name}.rename, or choose another label that names a service."
            yield Check("warn", "service names", detail, fix)


def _some(names: set[str]) -> str:
    return ", ".join(sorted(names)[:NAMES_SHOWN]) + ", …" * (len(names) > NAMES_SHOWN)
