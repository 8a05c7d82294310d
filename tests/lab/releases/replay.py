"""Plays each case of the release lab into a real Prometheus of its own, and investigates its alert."""

import json
import lzma
import tempfile
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import httpx2

from tests.lab.record import _steps
from tests.lab.releases.record import SCRAPE_SECONDS
from tests.lab.replay import _field, _series, _snappy, _time
from tests.support.everyday import Investigations, posted
from tests.support.prometheus import PrometheusServer
from worker.domain.changes import Change
from worker.domain.report import Report
from worker.sources.posted_changes import PostedChanges
from worker.store.changes import Changes

RECORDING = Path(__file__).parents[2] / "data" / "releases" / "lab.json.xz"


class Run(NamedTuple):
    case: dict
    report: Report

    @property
    def causes(self):
        return [each for each in self.report.hypotheses if each.confidence != "low"]

    @property
    def is_right(self):
        if self.case["kind"] == "innocent":
            return all(cause.fault != "deploy" for cause in self.causes)
        if not self.causes or (first := self.causes[0]).subject != self.case["culprit"]:
            return False
        if self.case["kind"] == "canary":
            return first.fault == "deploy"
        return first.fault != "deploy" and first.instances == self.case["instances"]

    @property
    def is_wrong_at_high(self):
        """Another service or replica is blamed, or an innocent release. An answer that only lacks a detail is not."""
        kind, ill = self.case["kind"], set(self.case["instances"])
        return any(
            cause.subject != self.case["culprit"]
            or (kind != "canary" and (cause.fault == "deploy" or not ill.issuperset(cause.instances)))
            for cause in self.causes
            if cause.confidence == "high"
        )


def load(path=RECORDING):
    return json.loads(lzma.decompress(path.read_bytes()))


def replay(case, client, interval=SCRAPE_SECONDS):
    """The product gets Prometheus's URL, the alert, and the releases that were announced. `client` is emptied."""
    client.flushdb()
    for change in case["changes"]:
        Changes(client).add(Change(**change))
    with tempfile.TemporaryDirectory() as folder:
        prometheus = PrometheusServer(Path(folder))
        prometheus.command.append("--web.enable-remote-write-receiver")
        with prometheus, Investigations(prometheus={"url": prometheus.url}) as investigate:
            body = b"".join(_field(1, _series(*series, interval)) for series in _scraped(case, interval))
            httpx2.post(
                f"{prometheus.url}/api/v1/write", content=_snappy(body), timeout=120, trust_env=False
            ).raise_for_status()
            changes = [*investigate.sources.changes, PostedChanges(Changes(client), one_cluster=True)]
            investigate.sources = replace(investigate.sources, changes=changes)
            alert, at = case["alert"], _time(case["alert"]["at"])
            return Run(case, investigate(posted(alert["labels"], alert["expression"], at=at), received=at))


def _scraped(case, interval):
    """What a Prometheus with this interval would have. It spreads its targets' scrapes over the interval."""
    every = interval // SCRAPE_SECONDS
    for number, target in enumerate(case["targets"]):
        scrapes = list(accumulate(target["scrapes"]))
        kept = set(scrapes[number % every :: every])
        for labels, differences in target["series"]:
            times = [at for at, step in zip(scrapes, differences, strict=True) if step is not None]
            values = accumulate(step for step in differences if step is not None)
            if samples := {at: value / 1000 for at, value in zip(times, values, strict=True) if at in kept}:
                yield labels, _steps(samples), list(samples.values())
