"""Which version a series says that its process runs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from worker.domain import promql
from worker.domain.resolve import first_value
from worker.domain.rows import Samples
from worker.sources.prometheus.api import Series
from worker.sources.releases import Sighting, times_by_version

IMAGES = "kube_pod_container_info"
# An exporter's own version says nothing of the server that it stands for.
OF_VERSIONS = re.compile(rf"(?!\w*exporter_)\w*build_info|target_info|{IMAGES}")
METRIC = "rca_metric"
VERSION_LABELS = ("version", "service_version", "app_version", "app_kubernetes_io_version", "destination_version")
COMMIT_LABELS = ("revision", "commit", "git_commit", "git_sha")
LABELS = (METRIC, *VERSION_LABELS, *COMMIT_LABELS, "container", "image", "image_id")
UNTOLD = ("", "latest", "main", "master", "dev", "(devel)")  # these stay the same through releases
SIDECAR = re.compile(r"proxy|envoy|sidecar|agent|exporter|daprd|fluent|otel|reloader")
SHORT = 12  # characters of a commit or a digest


def selector(metrics: Iterable[str], matchers: Iterable[str]) -> str:
    """Of any of these metrics, each series with its metric's name as a label."""
    own = ",".join([promql.one_of("__name__", sorted(metrics)), *matchers])
    return f'label_replace({{{own}}}, "{METRIC}", "$1", "__name__", "(.+)")'


def version_in(labels: Mapping[str, str]) -> str:
    if labels.get(METRIC) == IMAGES:
        name, _, digest = labels.get("image", "").partition("@")
        told, exact = (
            name.rpartition("/")[2].partition(":")[2],
            (digest or labels.get("image_id", "")).rpartition(":")[2],
        )
        # A tag such as `stable` is moved from image to image. A pod that has pulled none yet has no version.
        return told if any(map(str.isdigit, told)) else exact[:SHORT]
    told = first_value(labels, VERSION_LABELS)
    return first_value(labels, COMMIT_LABELS)[:SHORT] or told if told in UNTOLD else told


def sightings(found: Iterable[tuple[str, str, Series]]) -> list[Sighting]:
    """From each series with its service and its replica. The metric that tells most of its versions counts."""
    told = defaultdict[str, dict[tuple[int, str, str], list[Sighting]]](lambda: defaultdict(list))
    for service, instance, series in found:
        if version := version_in(series.labels):
            metric = series.labels.get(METRIC, "")
            # At a tie: the program's own word, then its image, then a label that is kept by hand, then a sidecar.
            container = series.labels.get("container", "") if metric == IMAGES else ""
            rank = 3 if SIDECAR.search(container) else 2 if not metric else int(metric == IMAGES)
            told[service][rank, metric, container].append(Sighting(service, version, series.times, instance))
    return [
        sighting
        for own in told.values()
        for sighting in max((own[by] for by in sorted(own)), key=lambda many: len({one.version for one in many}))
    ]


def by_version(samples: Samples, seen: Sequence[Sighting]) -> list[Samples]:
    """A replica's series, in a part for each version that it has run. `seen` are the sightings of that replica."""
    if len(versions := {sighting.version for sighting in seen}) < 2:
        return [samples._replace(version=min(versions, default=None))]
    ran = sorted(times_by_version(seen).items(), key=lambda entry: (entry[1][0], entry[0]), reverse=True)
    # While the series of two versions overlap, the process runs the one that came later.
    nearest = np.argmin([abs(samples.times[:, None] - times).min(axis=1) for _, times in ran], axis=0)
    parts = ((version, nearest == number) for number, (version, _) in enumerate(ran))
    return [
        samples._replace(times=samples.times[own], values=samples.values[own], version=version)
        for version, own in parts
        if own.any()
    ]
