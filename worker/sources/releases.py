"""Releases that show only as a new version in the series, and releases of which several sources tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from worker.detect.shifts import Floats, step_of
from worker.domain.rows import ChangeRow

ALL_ALONG_S = 90  # scrapes are spread out: what appears this soon after the first was there already
AWAY_S = 300  # a version that comes back after this long is put back, and not just scraped late
ROLLOUT = timedelta(minutes=15)  # from a release's first replica to the word that it is out
SAME_TIME = timedelta(minutes=3)  # within this, sources that name it differently, by tag and by commit, mean the same
MAX_OPEN = 8  # of a service's latest changes: only these are looked at for a twin


class Sighting(NamedTuple):
    """The times at which a service, or one of its replicas, ran a version."""

    service: str
    version: str
    times: Floats
    instance: str = ""


def times_by_version(sightings: Iterable[Sighting]) -> dict[str, Floats]:
    parts = defaultdict(list)
    for sighting in sightings:
        parts[sighting.version].append(sighting.times)
    return {version: np.unique(np.concatenate(times)) for version, times in parts.items()}


def releases_in(sightings: Iterable[Sighting]) -> list[ChangeRow]:
    """The first version that a service shows is no release."""
    by_service = defaultdict(list)
    for sighting in sightings:
        by_service[sighting.service].append(sighting)
    found = (release for name, own in by_service.items() for release in _releases(name, times_by_version(own)))
    return sorted(found, key=lambda release: release.order)


def _releases(service: str, versions: dict[str, Floats]) -> Iterator[ChangeRow]:
    if len(versions) < 2:
        return
    ever = np.unique(np.concatenate(list(versions.values())))
    starts, pause = [], max(AWAY_S, 3 * step_of(ever))
    for version, times in versions.items():
        # A hole in all of a service's series is no rollback: another version must have run in it.
        is_back = (np.diff(times) > pause) & (np.diff(ever.searchsorted(times)) > 1)
        starts += [(times[0], version, "deploy"), *((at, version, "rollback") for at in times[1:][is_back])]
    starts.sort()
    for (_, previous, _), (at, version, kind) in pairwise(starts):
        if at > ever[0] + ALL_ALONG_S:
            yield ChangeRow(datetime.fromtimestamp(at, UTC), service, kind, version, f"It follows version {previous}.")


def each_once(sources: Sequence[Sequence[ChangeRow]]) -> list[ChangeRow]:
    """A pipeline, the cluster and the metrics may all tell of one release. It began when the first of them says."""
    told = [(change, source) for source, changes in enumerate(sources) for change in changes]
    kept: dict[str, list[tuple[ChangeRow, set[int]]]] = defaultdict(list)
    for change, source in sorted(told, key=lambda each: each[0].order):
        earlier = kept[change.service]
        for at in reversed(range(len(earlier))[-MAX_OPEN:]):
            first, tellers = earlier[at]
            if source not in tellers and _is_same(first, change):
                earlier[at] = _merged(first, change), tellers | {source}
                break
        else:
            earlier.append((change, {source}))
    return [change for own in kept.values() for change, _ in own]


def _is_same(first: ChangeRow, later: ChangeRow) -> bool:
    kinds = {first.kind or "deploy", later.kind or "deploy"}
    if not (kinds <= {"deploy", "rollback"} or kinds == {"config"}):
        return False
    one, other = first.version or "", later.version or ""
    alike = one and other and (one in other or other in one)
    return later.time - first.time <= (ROLLOUT if alike else SAME_TIME)


def _merged(first: ChangeRow, later: ChangeRow) -> ChangeRow:
    return first._replace(
        kind="rollback" if later.kind == "rollback" else first.kind,
        version=first.version or later.version,
        description=first.description or later.description,
        link=first.link or later.link,
    )
