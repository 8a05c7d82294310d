"""A console on loopback, and the threads that it shows, put there through the real queue."""

import html
import json
import re
import secrets
import threading
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import uvicorn
from fastapi.routing import iter_route_contexts

from tests.support.payloads import T0, alert, notification
from tests.support.servers import free_port, wait_for
from worker.cli.demo_incident import write_incident
from worker.console.app import create_app
from worker.domain.alerts import parse_notification
from worker.domain.report import Report
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.sources.recording import Recording
from worker.store.admission import Admission
from worker.store.connection import connect
from worker.store.queue import Queue

HOSTILE = (
    '<script>alert(1)</script><img src=x onerror=alert(1)>"\' onfocus="alert(1) <!channel> @here '
    "[x](javascript:alert(1)) "
    "![i](http://127.0.0.1:9/i.png) www.example.com **bold** _it_ `a``` \x1b[31m\x1b]0;t\x07\u202e &amp; {{ 7*7 }}\n"
    "```\n# heading\n</pre></title></svg>\\"
)


@cache
def demo_report():
    """What the real graph makes of the demo's incident."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_incident(folder, T0)
        services = with_recording(offline_services(Settings(runbooks={"path": folder / "runbooks"})), Recording(folder))
        alerts = saved_alerts(parse_notification((folder / "alert.json").read_bytes()))
        return Investigator().run(opening("demo", alerts), services)


def report_with(replacements=(), **fields):
    """The demo's report with some of its words, and some of its fields, replaced."""
    text = demo_report().model_dump_json()
    for old, new in dict(replacements).items():
        text = text.replace(old, json.dumps(new)[1:-1])
    return Report.model_validate(json.loads(text) | fields)


def full_report(text, link=None):
    """A report with every optional part, and `text` wherever outside text can stand."""
    claims = [{"text": text, "evidence_ids": ["m3"]}]
    wrote = ["summary_for_human", "claims", "answer", "possible_causes", "recommended_actions[1]"]
    case = dict.fromkeys(("thread_id", "alertname", "subject", "fault", "summary", "note"), text)
    report = report_with(
        dict.fromkeys(("payments", "CheckoutErrorRateHigh", "catalog", "recording", "v2.14.0"), text),
        question=text,
        answer=claims,
        possible_causes=claims,
        notes=[text + "."],
        recommended_actions=[text, text],
        model={"name": text, "calls": 2, "input_tokens": 2400, "output_tokens": 310, "seconds": 3, "wrote": wrote},
        gaps=[{"source": text, "kind": "failed", "detail": text}],
        runbooks=[dict.fromkeys(("page", "title", "heading", "text"), text) | {"matched_by": "text"}],
        similar_cases=[case | {"at": T0, "similarity": 0.9, "confirmed": True}],
    )
    report.hypotheses[0].fault = text
    report.alerts[0].annotations[text] = text
    report.alerts[0].generator_url = link or ""
    for item in report.evidence:
        item.sample, item.link = item.sample and text, link
    return report


def later_report():
    """As a later release may write it: with values and fields that this one does not know."""
    report = json.loads(full_report("ledger").model_dump_json()) | {"also_new": [1]}
    report["scope"]["subject_kind"] = "queue"
    report["gaps"][0]["kind"] = report["runbooks"][0]["matched_by"] = "novel"
    for hypothesis in report["hypotheses"]:
        hypothesis |= {"subject_kind": "queue", "confidence": "certain", "also_new": {}}
    for item in report["evidence"]:
        item |= {"subject_kind": "queue", "signal": "profiles"}
    return report


def evidence_links(redis_url, report):
    """As its page has them, in order."""
    with Console(redis_url) as console:
        page = console.http.get(f"/threads/{console.publish(report)}").text
    return [html.unescape(link) for link in re.findall(r'<a href="([^"]*)" rel="noreferrer">Open in ', page)]


class Console(ExitStack):
    def __init__(self, redis_url, **settings):
        super().__init__()
        self.settings = Settings(redis_url=redis_url, **settings)
        self.client = self.enter_context(connect(self.settings))
        self.admission, self.queue = Admission(self.client, self.settings), Queue(self.client, self.settings)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.app = create_app(self.settings, self.client)
        config = uvicorn.Config(self.app, port=port, log_config=None, proxy_headers=False, ws="none")
        server = uvicorn.Server(config)
        serving = threading.Thread(target=server.run)
        serving.start()
        self.callback(serving.join)
        self.callback(setattr, server, "should_exit", True)
        wait_for(lambda: server.started, what="the console")
        self.http = self.enter_context(httpx2.Client(base_url=self.url, trust_env=False, verify=False, timeout=60))

    def routes(self):
        """All of the app's, whichever router they came from."""
        return list(iter_route_contexts(self.app.routes))

    def admit(self, name="HighLatency", service="frontend", group=None, cluster=None, **times):
        posted = alert(name, service=service, **times) | {"fingerprint": "f"}
        posted = notification(posted, group=group or secrets.token_hex())
        return self.admission.admit(posted, datetime.now(UTC), cluster).thread_id

    def publish(self, report, group=None):
        self.admit(report.scope.alertname, report.scope.subject, group)
        return self.finish(report)

    def finish(self, report):
        claim = self.queue.claim()
        assert self.queue.finish(claim, report.model_copy(update={"thread_id": claim.thread_id}))
        return claim.thread_id

    def bury(self, name="HighLatency", service="frontend", error="prometheus refused the connection", cluster=None):
        self.admit(name, service, cluster=cluster)
        claim = self.queue.claim()
        self.queue.bury(claim, error, "metric_sp")
        return claim.thread_id

    def incidents(self, **search):
        return self.http.get("/api/v1/incidents", params=search).raise_for_status().json()

    def listed(self, **search):
        return [row["thread"]["thread_id"] for row in self.incidents(**search)["incidents"]]
