"""Plays a recording of the lab into a real Prometheus and the stand-in for Loki, and investigates each run's alert."""

import json
import lzma
import struct
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import httpx2
import polars as pl

from tests.lab.estate import SCRAPE_SECONDS
from tests.lab.record import FAULT_SECONDS
from tests.lab.variants import VARIANTS
from tests.support.everyday import Investigations, posted
from tests.support.loki import LokiDouble
from tests.support.payloads import notification
from tests.support.prometheus import PrometheusServer
from tests.support.tables import as_frame
from worker.domain.alerts import CRITICAL_SEVERITIES
from worker.domain.report import Report
from worker.domain.triage import scope_of
from worker.graph.investigator import opening
from worker.runtime.offline import with_recording
from worker.sources.recording import Recording

RECORDINGS = Path(__file__).parents[1] / "data" / "lab"
PLAIN_SIGNALS = "^(up$|process_|http_|redis_|mysql_(up|traffic|est|failed|conn|restarts))"
PLAIN_KINDS = {"up": "success", "connections": "saturation"}
STALE = struct.pack("<Q", 0x7FF0000000000002)  # what Prometheus writes when a scrape no longer has a series


class Run(NamedTuple):
    name: str
    truth: tuple | None  # culprit and mechanism
    report: Report

    @property
    def verdict(self):
        top = self.report.hypotheses[:1] if self.report.status == "diagnosed" else []
        return next(((cause.subject, cause.fault) for cause in top), None)

    @property
    def confidence(self):
        return self.report.hypotheses[0].confidence if self.verdict else "inconclusive"


class Replay(ExitStack):
    """The product gets the two URLs, and the first alert that each fault fired. It reads nothing after that alert."""

    def __init__(self, path, folder, variants=()):
        super().__init__()
        self._folder = folder
        self.recording = {"scrape_seconds": SCRAPE_SECONDS} | json.loads(lzma.decompress(path.read_bytes()))
        for name in variants:
            VARIANTS[name](self.recording)
        prometheus = PrometheusServer(folder)
        prometheus.command.append("--web.enable-remote-write-receiver")
        self.enter_context(prometheus)
        interval = self.recording["scrape_seconds"]
        body = b"".join(_field(1, _series(*series, interval)) for series in self.recording["series"])
        written = httpx2.post(f"{prometheus.url}/api/v1/write", content=_snappy(body), timeout=120, trust_env=False)
        written.raise_for_status()
        loki = self.enter_context(LokiDouble())
        for at, name, line in self.recording["lines"]:
            loki.add(_time(at), line, dict(zip(("job", "host"), name.split("@"), strict=True)))
        self.urls = {"prometheus": {"url": prometheus.url}, "loki": {"url": loki.url}}
        self.investigations = self.enter_context(Investigations(**self.urls))

    def runs(self, only=(), plain=False):
        for run in (run for run in self.recording["runs"] if not only or run["name"] in only):
            truth = (run["culprit"], run["fault"]) if run["culprit"] else None
            for at, alerts in self.alerts(run):
                received = [sent.received(_time(at), CRITICAL_SEVERITIES) for sent in notification(*alerts).alerts]
                services = self._as_files(scope_of(received)) if plain else self.investigations.services
                yield Run(run["name"], truth, self.investigations.investigator.run(opening("lab", received), services))

    def _as_files(self, scope):
        """Two tables with the commonest signals and kinds: no states or hosts, and nothing of PostgreSQL or a proxy."""
        sources = self.investigations.sources
        metrics = as_frame(sources.metrics[0].metrics(scope, []).table).with_columns(
            pl.col("kind").replace(PLAIN_KINDS)
        )
        metrics.filter(pl.col("metric").str.contains(PLAIN_SIGNALS)).write_parquet(self._folder / "metrics.parquet")
        sources.logs[0].logs(scope, []).table.write_parquet(self._folder / "logs.parquet")
        return with_recording(self.investigations.services, Recording(self._folder))

    def alerts(self, run):
        start, end = run["start"], run["start"] + FAULT_SECONDS
        if run["culprit"]:
            return [(at, sent["alerts"]) for at, sent in self.recording["alerts"] if start < at < end + 30][:1]
        targets = [labels["job"] for labels, *_ in self.recording["series"] if labels["__name__"] == "up"]
        job = max(targets, key=targets.count)  # only the front service has two instances
        false_alarms = {start: "ApiErrors", end - 5: "ApiSlow"}
        return [(at, [posted({"alertname": name, "job": job}, at=_time(at))]) for at, name in false_alarms.items()]


def _time(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def _series(labels, steps, values, interval):
    """A TimeSeries of the remote-write protocol."""
    parts = [_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in sorted(labels.items())]
    for at, value, wait in zip(accumulate(steps), values, [*steps[1:], 3600], strict=True):
        parts.append(_field(2, b"\x09" + struct.pack("<d", float(value)) + b"\x10" + _varint(at * 1000)))
        if wait >= 2 * interval:
            parts.append(_field(2, b"\x09" + STALE + b"\x10" + _varint((at + interval) * 1000)))
    return b"".join(parts)


def _field(number, content):
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


@cache
def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _snappy(data):
    """Valid Snappy that compresses nothing: one literal."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data
