"""From entities to the matchers that select their series."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from worker.domain import promql
from worker.domain.environments import is_same
from worker.settings.sources import MetricSignal, PrometheusSettings
from worker.sources.prometheus import queries
from worker.sources.prometheus.api import MAX_QUERY_BYTES
from worker.sources.prometheus.catalog import family_of
from worker.sources.prometheus.inventory import Inventory, Member
from worker.topology.estate import Key

Matchers = list[str]
EVERYTHING: list[Matchers] = [[]]
ROUNDING_BYTES = 500  # so that queries of about one size share their matchers
WRAPPING_BYTES = 2000  # of a query, for its grouping and its tag


@dataclass
class Selection:
    inventory: Inventory
    settings: PrometheusSettings
    followed: set[Key]  # with all their calls
    around: set[Key] = field(default_factory=set)  # with their calls to the others
    namespace: str = ""  # all that is in it too
    environment: str = ""
    whole: bool = False  # no query is narrowed
    left_out: bool = False  # whether any query was narrowed
    passed_over: int = 0  # entities that no map rules out, and that did not stand out of their crowd
    _known: dict[tuple[str, int], list[Matchers]] = field(default_factory=dict)

    def narrowed(self, query: str, signal: MetricSignal, fence: Sequence[str]) -> list[str]:
        """Queries that together give the selection's part of what `query` gives. They may overlap."""
        family, selectors = family_of(signal), max(1, len(promql.selectors(query)))
        room = (MAX_QUERY_BYTES - WRAPPING_BYTES - len(query)) // selectors - len(",".join(fence))
        key = (family, room // ROUNDING_BYTES)
        if key not in self._known:
            self._known[key] = self._alternatives(signal, max(1, room // ROUNDING_BYTES) * ROUNDING_BYTES)
        alternatives = self._known[key]
        if signal in self.settings.signals:  # it may join or relabel series, which a matcher would then lose
            kept = promql.kept_labels(f"({signal.query}) / ({signal.per or 1})")
            alternatives = [[m for m in matchers if kept(promql.label_in(m))] for matchers in alternatives]
        self.left_out |= alternatives != EVERYTHING
        return list(dict.fromkeys(promql.narrow(query, [*fence, *matchers]) for matchers in alternatives))

    @property
    def keys(self) -> set[Key]:
        return self.followed | self.around

    def add(self, keys: set[Key]) -> None:
        self.around = self.around | keys
        self._known.clear()

    def members(self, signal: MetricSignal) -> list[Member]:
        family, names = family_of(signal), {key.name for key in self.keys}
        return [
            member
            for key in sorted(self.keys)
            for member in self.inventory.owned.get(key, {}).get(family, ())
            if key in self.followed or not member.peer or member.peer.name.partition(".")[0] in names
            if not (self.environment and member.entity.environment)
            or is_same(member.entity.environment, self.environment)
        ]

    def _alternatives(self, signal: MetricSignal, room: int) -> list[Matchers]:
        family, members = family_of(signal), [] if self.whole else self.members(signal)
        if self.whole or len(members) == len(self.inventory.members.get(family, ())):
            return EVERYTHING
        used = self.inventory.labels[family]
        of_names = [name for name in signal.service_labels or self.settings.service_labels if name in used]
        of_places = [name for name in signal.namespace_labels or self.settings.namespace_labels if name in used]
        found = [
            [*_absent(of_places, name), promql.one_of(name, [self.namespace])] for name in of_places if self.namespace
        ]
        of_peers, shapes = {*signal.peer_labels, *signal.peer_namespace_labels}, defaultdict(list)
        for entity, _, labels in members:
            if not (found and entity.namespace == self.namespace and any(map(labels.get, of_places))):
                is_open = Key(*entity[:2]) in self.followed
                own = (name for at, name in enumerate(labels) if not (at and is_open and name in of_peers))
                shapes[tuple(own)].append(labels)
        for shape, alike in shapes.items():
            # A job may be that of every pod, and name only those that have no better label.
            found += _in_parts(alike, shape, _absent(of_names, shape[0]), room)
        return found


def _absent(labels: Sequence[str], before: str) -> Matchers:
    return [promql.one_of(name, [""]) for name in labels[: labels.index(before) if before in labels else None]]


def _in_parts(
    members: list[dict[str, str]], shape: Sequence[str], more: Iterable[str], room: int
) -> Iterator[Matchers]:
    matchers = [*more, *queries.matching(members, shape)]
    if len(members) > 1 and len(",".join(matchers).encode()) > room:
        for half in (members[: len(members) // 2], members[len(members) // 2 :]):
            yield from _in_parts(half, shape, more, room)
    else:
        yield matchers
