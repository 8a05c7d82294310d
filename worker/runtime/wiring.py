"""Turns settings into the services that the graph is given."""

from collections.abc import Callable
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import redis

from worker.domain.evidence import Signal
from worker.graph.services import Meter, Services
from worker.knowledge.recall import Memory
from worker.llm.model import Model
from worker.runtime.offline import open_playbooks, open_runbooks, source_settings
from worker.settings import Settings, SourceSettings
from worker.sources.base import Sources
from worker.sources.databases import Database
from worker.sources.mcp_tools import McpTools
from worker.sources.posted_changes import PostedChanges
from worker.store.cases import RedisCases
from worker.store.changes import Changes
from worker.store.dispensable import Dispensable
from worker.store.firing import FiringAlerts
from worker.store.storms import Storms
from worker.store.tokens import HourlyTokens


def _on_use(name: str) -> Callable[..., Any]:
    """A process loads only the backends that it is given."""
    return lambda *arguments: resolve_name(f"worker.sources.{name}")(*arguments)


# By their keys under `sources`.
BACKENDS: dict[str, tuple[Signal, Callable[[Any], Any]]] = {
    "prometheus": ("metrics", _on_use("prometheus:Prometheus")),
    "loki": ("logs", _on_use("loki:Loki")),
    "opensearch": ("logs", _on_use("opensearch:OpenSearch")),
    "jaeger": ("traces", _on_use("jaeger:Jaeger")),
    "tempo": ("traces", _on_use("tempo:Tempo")),
    "skywalking": ("traces", _on_use("skywalking:SkyWalking")),
    "kubernetes": ("changes", _on_use("kubernetes.source:Kubernetes")),
}


def live_services(settings: Settings, client: redis.Redis, meter: Meter) -> Services:
    servers = settings.llm.mcp_servers if settings.llm else {}
    return Services(
        sources=sources_by_cluster(settings, client),
        memory=Memory(RedisCases(client)),
        runbooks=open_runbooks(settings),
        playbooks=open_playbooks(settings),
        topology=settings.topology,
        model=open_model(settings, client),
        mcp_servers={name: McpTools(name, server) for name, server in servers.items()},
        deadline_seconds=settings.worker.deadline_seconds,
        meter=meter,
    )


def open_model(settings: Settings, client: redis.Redis) -> Model | None:
    if not (llm := settings.llm):
        return None
    return Model(llm, HourlyTokens(client, llm.max_tokens_per_hour), settings.worker.deadline_seconds)


def sources_by_cluster(settings: Settings, client: redis.Redis) -> Callable[[str], Sources]:
    posted = PostedChanges(Changes(client), one_cluster=not settings.clusters)
    storms = Storms(client) if settings.worker.share_in_storms else None
    sections, shared = source_settings(settings).items(), Dispensable(settings)
    named = {
        name: replace(open_sources(section, posted, shared), storms=storms, firing=FiringAlerts(client))
        for name, section in sections
    }
    for database in (database for sources in named.values() for database in sources.databases.values()):
        database.stay_connected()
    # Another cluster's sources are never a fallback: they would have services of the same names.
    return lambda cluster: named.get(cluster, Sources()) if settings.clusters else named[""]


def open_sources(
    settings: SourceSettings, posted: PostedChanges | None = None, shared: Dispensable | None = None
) -> Sources:
    found: dict[str, Any] = {"metrics": [], "traces": [], "logs": [], "changes": [posted] if posted else []}
    opened = {}
    for name, (signal, backend) in BACKENDS.items():
        if section := getattr(settings, name):
            opened[name] = backend(section)
            found[signal].append(opened[name])
            if shared:
                opened[name].share(shared)
    states = [opened[name] for name in ("kubernetes", "prometheus") if name in opened]
    if settings.recording:
        recording = _on_use("recording:Recording")(settings.recording.path)
        for signal in recording.signals:
            found[signal].append(recording)
        states += [recording] * recording.has_facts
    found["databases"] = {name: Database(name, section) for name, section in settings.databases.items()}
    cluster, prometheus = opened.get("kubernetes"), opened.get("prometheus")
    found["changes"] += [prometheus] if prometheus else []
    return Sources(**found, states=states, rules=prometheus, estate=prometheus, pod_logs=cluster, objects=cluster)
