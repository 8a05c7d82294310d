"""The signals to look for, in groups that each take one request."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import cache
from typing import Any

from worker.domain import promql
from worker.domain.errors import InputError
from worker.domain.package_data import packaged_yaml
from worker.settings.sources import MetricSignal
from worker.sources.prometheus.owners import HOST_NAMES

Catalog = dict[str, list[MetricSignal]]

OWN = "own signal "
OWN_GROUPS = 4  # for the user's signals: a few, so that a bad one fails alone or nearly so
# Metrics of runtimes and of the monitoring itself, which nobody misses.
PLUMBING = re.compile(r"(go|python|erlang|promhttp|prometheus|alertmanager|scrape|net|telemetry)_|ALERTS|\w*exporter_")


def load_catalog(own: Sequence[MetricSignal] = ()) -> Catalog:
    names = [signal.name for signal in own]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"bad setting: prometheus: two signals are named {twice!r}")
    catalog = {group: [signal for signal in signals if signal.name not in names] for group, signals in _built_in()}
    for n in range(min(OWN_GROUPS, len(own))):
        catalog[OWN + ", ".join(names[n::OWN_GROUPS])] = [_checked(signal) for signal in own[n::OWN_GROUPS]]
    return catalog


@cache
def metrics_of(signal: MetricSignal) -> list[str]:
    return [name for query in (signal.query, signal.per) if query for name in promql.metric_names(query)]


@cache
def family_of(signal: MetricSignal) -> str:
    """Signals whose series have the same owners: those of one exporter that are named by the same labels."""
    first = next(iter(promql.metrics_in(signal.per or signal.query)), signal.name)
    lists = (signal.service_labels, signal.namespace_labels, signal.peer_labels, signal.peer_namespace_labels)
    of_host = signal.name if signal.name == HOST_NAMES else signal.kind.startswith("host_")
    return f"{first.partition('_')[0]}_ {lists} {of_host}"


def present(catalog: Catalog, metrics: Set[str], *, later: bool = False) -> Catalog:
    """The signals that may have data, given the names of the metrics that exist, or that did a while ago (`later`).

    Since then, the first failure may have made a counter of an exporter that was there, or one of the user's own.
    """
    exporters = {name.partition("_")[0] for name in metrics} if later else set()

    def may_be_new(signal: MetricSignal) -> bool:
        counts_failures = signal.kind == "errors" and not signal.per
        return counts_failures and any(name.partition("_")[0] in exporters for name in metrics_of(signal))

    kept = {
        group: [s for s in signals if _exists(s, metrics) or may_be_new(s) or (later and group.startswith(OWN))]
        for group, signals in catalog.items()
    }
    return {group: signals for group, signals in kept.items() if signals}


def unread_families(catalog: Catalog, metrics: Set[str]) -> list[str]:
    def family(name: str) -> str:
        return name.partition("_")[0]

    read = {family(name) for signals in catalog.values() for signal in signals for name in metrics_of(signal)}
    own = (family(name) for name in sorted(metrics) if ":" not in name and not PLUMBING.match(name))
    return [f"{name}_*" for name, _ in Counter(own).most_common() if name not in read]


def _exists(signal: MetricSignal, metrics: Set[str]) -> bool:
    # A counter of errors need not exist before the first error.
    needed = [signal.per] if signal.per and signal.kind == "errors" else [signal.query, signal.per]
    return not any(query and (names := promql.metric_names(query)) and metrics.isdisjoint(names) for query in needed)


def _checked(signal: MetricSignal) -> MetricSignal:
    try:
        query, per = (text and promql.without_comments(text) for text in (signal.query, signal.per))
    except promql.NotPromQLError as error:
        raise InputError(f"bad setting: prometheus: signal {signal.name!r} is not PromQL: {error}") from error
    return signal.model_copy(update={"query": query, "per": per})


@cache
def _built_in() -> list[tuple[str, list[MetricSignal]]]:
    groups = []
    for name, exporter in packaged_yaml(__package__, "catalog.yaml").items():
        signals = [signal for entry in exporter.get("requests", []) for signal in _request_signals(**entry)]
        signals += [MetricSignal(**exporter.get("labels", {}) | entry) for entry in exporter.get("signals", [])]
        groups.append((name, signals))
    return groups


def _request_signals(
    name: str,
    count: str | None = None,
    duration: str | None = None,
    unit: str = "s",
    only: str = "",
    failed: Sequence[str] = (),
    failures: str | None = None,
    stated: Sequence[str] = (),
    **labels: Any,
) -> Iterator[MetricSignal]:
    def rate(metric: str, matchers: str = "") -> str:
        return promql.narrow(f"rate({metric}[$window])", [part for part in (only, matchers) if part])

    count = count or f"{duration}_count"
    errors = rate(failures) if failures else " or ".join(rate(count, matchers) for matchers in failed)
    yield MetricSignal(name=f"{name}_traffic", kind="traffic", unit="1/s", query=rate(count), **labels)
    if errors:
        unstated = ",".join(f'{label}=""' for label in stated)
        per = f"{rate(count)} unless {rate(count, unstated)}" if stated else rate(count)
        yield MetricSignal(name=f"{name}_errors", kind="errors", unit="share", query=errors, per=per, **labels)
    if duration:
        yield MetricSignal(
            name=f"{name}_latency",
            kind="client_latency" if "peer_labels" in labels else "latency",
            unit=unit,
            query=rate(f"{duration}_sum"),
            per=rate(f"{duration}_count"),
            **labels,
        )
