"""Turns settings into the services that need no Redis."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from worker.checks.thresholds import as_check
from worker.domain.errors import InputError
from worker.graph.services import Services
from worker.knowledge.playbooks import Playbooks
from worker.knowledge.recall import Memory
from worker.llm.model import Model
from worker.settings import Settings, SourceSettings
from worker.sources.base import Sources
from worker.sources.embeddings import Embeddings

if TYPE_CHECKING:
    from worker.knowledge.runbooks import Runbooks
    from worker.sources.recording import Recording


def offline_services(settings: Settings) -> Services:
    """Without Redis, and without sources until `with_recording` adds one."""
    return Services(
        sources=lambda _cluster: Sources(),
        memory=Memory.empty(),
        runbooks=open_runbooks(settings),
        playbooks=open_playbooks(settings),
        topology=settings.topology,
        model=Model(settings.llm) if settings.llm else None,
    )


def with_recording(services: Services, recording: "Recording") -> Services:
    found: dict[str, Any] = {signal: [recording] for signal in recording.signals}
    sources = Sources(**found, states=[recording] * recording.has_facts)
    return replace(services, sources=lambda _cluster: sources)


def open_playbooks(settings: Settings) -> Playbooks:
    if servers := [s.prometheus for s in source_settings(settings).values() if s.prometheus and not s.recording]:
        from worker.sources.prometheus.catalog import load_catalog

        catalogs = [load_catalog(server.signals) for server in servers]
        known = {signal.name for catalog in catalogs for signals in catalog.values() for signal in signals}
        if stray := next((check for check in settings.checks if check.signal not in known), None):
            raise InputError(f"bad setting: checks: {stray.name} is on {stray.signal!r}, which is not a signal")
    return Playbooks(settings.playbooks, [as_check(rule) for rule in settings.checks])


def open_runbooks(settings: Settings) -> "Runbooks | None":
    folder, embeddings = settings.runbooks.path, settings.runbooks.embeddings
    if not folder:
        return None
    from worker.knowledge.runbooks import Runbooks  # with a Markdown parser and stemmers

    return Runbooks(folder, Embeddings(embeddings) if embeddings else None)


def source_settings(settings: Settings) -> dict[str, SourceSettings]:
    """By cluster; those under "" serve alerts that name none, or all alerts if no cluster is configured."""
    return {"": settings.sources} | {name: cluster.sources for name, cluster in settings.clusters.items()}
