"""Alerts as a real Prometheus fires them, and their investigation in this process."""

import json
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import urlencode

from tests.support.payloads import notification
from tests.support.prometheus import DIRECT
from tests.support.servers import wait_for
from worker.domain.alerts import CRITICAL_SEVERITIES
from worker.graph.investigator import Investigator, opening
from worker.runtime.offline import offline_services
from worker.runtime.wiring import open_sources
from worker.settings import Settings

AHEAD = 300  # seconds of samples after the start of a test, so that short ranges have data while it runs
KSM = {"job": "kube-state-metrics", "instance": "ksm.test:8443", "service": "mon-kube-state-metrics"}


def posted(labels, expression=None, annotations=None, at=None):
    """An entry of a webhook's `alerts`."""
    link = "http://prometheus.test/graph?" + urlencode({"g0.expr": expression, "g0.tab": 1}) if expression else ""
    starts_at = (at or datetime.now(UTC)).isoformat()
    fields = {"labels": labels, "annotations": annotations or {}, "startsAt": starts_at, "generatorURL": link}
    return {"status": "firing"} | fields


def fired(prometheus):
    """Each rule's alerts by its name, once every rule has been evaluated. Those still pending count too."""

    def evaluated():
        with DIRECT.open(f"{prometheus.url}/api/v1/rules") as reply:
            rules = [rule for group in json.load(reply)["data"]["groups"] for rule in group["rules"]]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    return {
        rule["name"]: [posted(alert["labels"], rule["query"], alert["annotations"]) for alert in rule["alerts"]]
        for rule in wait_for(evaluated, what="the rules to be evaluated")
    }


class Investigations(ExitStack):
    """Called with a thread's alerts, it gives the report. Keywords are the settings of the sources."""

    def __init__(self, checks=(), **sources):
        super().__init__()
        settings = Settings(sources=sources, checks=checks)
        self.sources = open_sources(settings.sources)
        for source in (*self.sources.states, *self.sources.logs, *self.sources.traces):
            self.enter_context(closing(source))
        self.services = replace(offline_services(settings), sources=lambda _: self.sources)
        self.investigator = Investigator()

    def __call__(self, *posted, received=None):
        received = received or datetime.now(UTC)
        alerts = [sent.received(received, CRITICAL_SEVERITIES) for sent in notification(*posted).alerts]
        report = self.investigator.run(opening("thread", alerts), self.services)
        assert report.critique is None or report.critique.passed, report.critique
        assert len(report.audit) <= 60
        return report


def verdict(report):
    top = report.hypotheses[0]
    return top.subject, top.fault, top.confidence


def ramp(start, end, seconds):
    """A value for `History` that moves from `start` to `end` over the `seconds` up to the test's start."""
    return lambda t: start + (end - start) * max(0, (t + AHEAD + seconds) / seconds)


def step(before, after, ago=1200):
    return lambda t: after if t + AHEAD > -ago else before
