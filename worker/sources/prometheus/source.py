"""Metrics from Prometheus, or from a server with its API."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from worker.domain import promql
from worker.domain.errors import SourceError
from worker.domain.evidence import Call, Gap
from worker.domain.masking import mask_pairs
from worker.domain.resolve import EXPORTER, SCRAPED, without_port
from worker.domain.rows import Samples
from worker.domain.scope import Scope
from worker.domain.survey import Survey
from worker.settings.sources import MetricSignal, PrometheusSettings
from worker.sources.base import ChangeReading, MetricReading, Reading, no_changes
from worker.sources.http import Backend, BackendError, HttpSource
from worker.sources.prometheus import queries, rule
from worker.sources.prometheus.alert_series import read_series
from worker.sources.prometheus.api import NAME, Api, Grid, Series
from worker.sources.prometheus.catalog import family_of, load_catalog, unread_families
from worker.sources.prometheus.changes import read_changes, tells_of_changes
from worker.sources.prometheus.citations import Citations, graph_link
from worker.sources.prometheus.fetch import Fetch
from worker.sources.prometheus.inventory import TARGETS
from worker.sources.prometheus.kube_state import KubeState
from worker.sources.prometheus.owners import Owners
from worker.sources.prometheus.planner import Plan, Planner
from worker.sources.prometheus.replicas import Replicas
from worker.sources.prometheus.rule_book import RuleBook
from worker.sources.prometheus.selection import Selection
from worker.sources.prometheus.table import Owned, signal_samples
from worker.store.cache import Cache
from worker.store.dispensable import Dispensable

PROBE_SPAN = timedelta(minutes=15)
PROGRAMS = MetricSignal(  # as process-exporter has them
    name="programs", kind="other", query="namedprocess_namegroup_num_procs", service_labels=("groupname", "instance")
)


@dataclass(frozen=True)
class Probe:
    signals: dict[str, list[str]]  # each signal that has data, and the services that have it
    reading: MetricReading
    unknown: list[str]  # the prefixes of metrics that no signal reads, the largest family first

    @property
    def gaps(self) -> list[Gap]:
        return self.reading.gaps

    @property
    def services(self) -> list[str]:
        return sorted({service for services in self.signals.values() for service in services})


class Prometheus(HttpSource):
    name = NAME

    def __init__(self, settings: PrometheusSettings) -> None:
        self._settings = settings
        self._catalog = load_catalog(settings.signals)
        self._backend = Backend(NAME, settings)
        self._rules, self._link = RuleBook(), partial(graph_link, self._backend)
        self._planner = Planner(self._catalog, settings)

    def share(self, redis: Dispensable) -> None:
        super().share(redis)
        self._planner.inventories.cache = Cache(redis)

    def refresh(self, cluster: str) -> None:
        now = datetime.now(UTC)
        usual = queries.fence(Scope(start=now, end=now, alert_at=now, cluster=cluster), self._settings)
        self._planner.inventories.refresh(lambda: self._api([]), tuple(usual))

    def namespaces(self, scope: Scope) -> tuple[str, ...]:
        return self._planner.namespaces(scope)

    def lacking(self, scope: Scope, names: Sequence[str], covered: Sequence[str], audit: list[Call]) -> list[str]:
        return self._planner.lacking(self._api(audit), scope, names, set(covered))

    def metrics(self, scope: Scope, audit: list[Call]) -> MetricReading:
        api = self._api(audit)
        return self._read(api, scope, self._planner.plan(api, scope))

    def changes(self, scope: Scope, audit: list[Call]) -> ChangeReading:
        api, fence = self._api(audit), tuple(queries.fence(scope, self._settings))
        inventory = self._planner.inventories.get(api, scope, fence)
        if not any(map(tells_of_changes, inventory.metrics)):
            return no_changes("changes")
        near = self._planner.near(inventory, scope)
        return read_changes(api, scope, self._settings, inventory.metrics, inventory.estate, near, self._link)

    def _read(self, api: Api, scope: Scope, plan: Plan) -> MetricReading:
        selection = plan.selection
        fetch = Fetch(api, scope, selection)
        answers, of_rule = fetch.everything(plan.catalog, plan.pace)
        everything = ((answer.signal, series.labels) for answer in answers for series in answer.per or answer.series)
        owners = Owners(everything, scope, self._settings)
        if owners.names.in_several_clusters:
            api.miss("the alert names no cluster and the series are from several: set `selector`")

        fence = queries.fence(scope, self._settings)
        citations = Citations(self._backend, fence)
        replicas = Replicas(answers, owners, selection.inventory.metrics, fence, self._settings)
        table = list[Samples]()
        for answer in answers:
            series, per = _owned(answer.signal, answer.series, owners), _owned(answer.signal, answer.per, owners)
            table += signal_samples(answer, series, per)
            citations.add_signal(answer.signal, answer.timing, per or series)
        if of_rule:
            subject = owners.aliases.get(scope.subject or "", scope.subject) or scope.cluster or "cluster"
            kind, unit = of_rule.rule.meaning(of_rule.series, scope)
            table.append(Samples(subject, rule.METRIC, kind, unit, None, of_rule.series.times, of_rule.series.values))
            citations.add_query(rule.METRIC, of_rule.query, of_rule.timing)

        accounted_for = {one.metric for one in table} | fetch.failed_signals
        elsewhere = selection.inventory.members if selection.left_out else {}
        own = [signal.name for signal in self._settings.signals if family_of(signal) not in elsewhere]
        if silent := [name for name in own if name not in accounted_for]:
            api.miss(f"no series with a service label for own signal {', '.join(silent)}")
        edges = {(one.service, one.peer) for one in table if one.peer and one.peer != one.service}
        placed = not scope.namespace and SCRAPED in accounted_for
        gaps = {gap.detail: gap for gap in api.gaps}
        return Reading(
            table,
            citations,
            sorted(edges.union(plan.calls_from_outside(owners.names))),
            [gaps[detail] for detail in sorted(gaps)],
            owners.names.entities,
            owners.aliases,
            self._addresses(api, scope, owners, selection) if placed else {},
            by_replica=lambda services, audit: replicas.rows(self._api(audit), services),
            covered=plan.covered(owners.entities),
            passed_over=selection.passed_over,
        )

    def _addresses(self, api: Api, scope: Scope, owners: Owners, selection: Selection) -> dict[str, list[str]]:
        """The hosts that each service is scraped on. Pods are placed by the survey."""
        end, found = int(scope.end.timestamp()), defaultdict[str, set[str]](set)
        has_programs = any(name.startswith("namedprocess_") for name in selection.inventory.metrics)
        signals = [TARGETS, PROGRAMS] if has_programs else [TARGETS]
        fence = queries.fence(scope, self._settings)
        parts = {part: signal for signal in signals for part in selection.narrowed(signal.query, signal, fence)}
        grouped = {part: queries.grouped(part, signal, self._settings, True) for part, signal in parts.items()}
        with suppress(BackendError):  # then peers are known by name and port alone
            answers = api.union(grouped, Grid.at(end))
            for signal, series in ((parts[part], series) for part, many in answers.items() for series in many):
                if (owner := owners.of(signal, series.labels)) and (instance := series.labels.get("instance")):
                    host = without_port(instance)
                    server = exporter[1] if (exporter := EXPORTER.fullmatch(owner.service)) else owner.service
                    for name in {owner.service, server}:
                        found[name] |= {host, owners.aliases.get(host, host)}
        return {name: sorted(hosts) for name, hosts in found.items()}

    def rule(self, scope: Scope, audit: list[Call]) -> tuple[str, timedelta] | None:
        return self._rules.find(self._api(audit), scope)

    def series(self, scope: Scope, audit: list[Call]) -> Survey:
        near = partial(
            rule.own_matchers, scope=scope, settings=self._settings, of_subject=self._planner.is_crowded(scope)
        )
        fence = queries.fence(scope, self._settings)
        return Survey(series=read_series(self._api(audit), scope, fence, near, self._link))

    def present(self, scope: Scope, query: str) -> list[dict[str, str]]:
        api, end = self._api([]), int(scope.end.timestamp())
        fenced = promql.narrow(promql.without_comments(query), queries.fence(scope, self._settings))
        found = api.query_range(fenced, Grid.at(end))
        if api.gaps:
            raise SourceError(f"{NAME}: {api.gaps[0].detail}")
        return [mask_pairs(series.labels) for series in found]

    def survey(self, scope: Scope, audit: list[Call]) -> Survey:
        return KubeState(self._api(audit), scope, self._settings, self._link).survey()

    def probe(self, cluster: str = "", at: datetime | None = None) -> Probe:
        """What investigations would find now, in the whole estate. Raises SourceError."""
        end = at or datetime.now(UTC)
        api, scope = self._api([]), Scope(start=end - PROBE_SPAN, end=end, alert_at=end, cluster=cluster)
        reading = self._read(api, scope, self._planner.plan(api, scope, whole=True))
        signals = defaultdict(list)
        for metric, service in sorted({(one.metric or "", one.service) for one in reading.table}):
            signals[metric].append(service)
        names = self._api([]).metric_names(int((end - PROBE_SPAN).timestamp()), int(end.timestamp()))
        return Probe(dict(signals), reading, unread_families(self._catalog, names))

    def _api(self, audit: list[Call]) -> Api:
        return Api(self._backend.session(audit), self._settings.timeout_seconds)


def _owned(signal: MetricSignal, found: list[Series], owners: Owners) -> Owned:
    return [(owner, series) for series in found if (owner := owners.of(signal, series.labels))]
