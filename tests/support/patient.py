"""A diagnosed report and a metric source that a test steers, for the remediation graph."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from tests.support.payloads import alert, notification
from tests.support.tables import as_read
from worker.checkpoints.choice import open_saver
from worker.domain import tables
from worker.domain.errors import SourceError
from worker.domain.evidence import Finding, Hypothesis
from worker.domain.report import Claim, Report
from worker.domain.roles import Actor, Role
from worker.domain.rows import ChangeRow
from worker.domain.triage import saved_scope
from worker.operations import Operations
from worker.runtime.offline import offline_services
from worker.runtime.remediator import Remediator
from worker.settings import Settings
from worker.sources.base import Citation, Reading, Sources
from worker.store.admission import Admission
from worker.store.queue import Queue
from worker.store.remedies import Remedies

ONSET = saved_scope(notification()).end - timedelta(minutes=2)
ONCALL = Actor("oncall", Role.APPROVER)


def action(**fields):
    return {"name": "fix", "services": ["payments"], "faults": ["errors"], "risk": "medium"} | fields


def diagnose(client, settings, *, cause="payments", fault="errors", confidence="high", group="g", **labels):
    """Publishes a report as a worker would, which queues its remediation."""
    sent, queue = notification(alert(**labels), group=group), Queue(client, settings)
    Admission(client, settings).admit(sent, datetime.now(UTC))
    claim = queue.claim()
    report = Report(
        thread_id=claim.thread_id,
        status="diagnosed",
        summary_for_human="",
        scope=saved_scope(sent),
        hypotheses=[Hypothesis(subject=cause, fault=fault, confidence=confidence, evidence_ids=["m1"])],
        evidence=[
            Finding(
                id="m1",
                signal="metrics",
                subject=cause,
                symptom="failing",
                name="errors",
                before=0,
                after=0.4,
                onset=ONSET,
                details={"step_s": 60},
            )
        ],
        claims=[Claim(text="It fails.", evidence_ids=["m1"])],
        edges=[("frontend", "checkout"), ("checkout", cause), ("frontend", "catalog")],
    )
    assert queue.finish(claim, report)
    return claim.thread_id


class Patient:
    """`now` is the present error share of every service, or None for no data."""

    name = "patient"

    def __init__(self):
        self.now, self.deploys, self.changes_down = 0.4, [], False

    def metrics(self, scope, audit):
        samples = [(ONSET + timedelta(minutes=n), 0.4 * (n >= 0)) for n in range(-5, 3)] + [(scope.end, self.now)]
        rows = [
            (at, service, "errors", "errors", "share", None, value)
            for at, value in samples
            for service in ("payments", "cart")
            if value is not None
        ]
        return Reading(as_read(pl.DataFrame(rows, schema=tables.METRICS, orient="row")), lambda _: Citation(""))

    def changes(self, scope, audit):
        if self.changes_down:
            raise SourceError("patient: no answer")
        return Reading([ChangeRow(at, "payments", "deploy") for at in self.deploys], lambda _: Citation(""))


class Ward:
    """The real queue, store, saver and graph, stepped by hand."""

    def __init__(self, client, *actions, sources=None, llm=None, **limits):
        remediation = {"actions": actions, "settle_seconds": 0.05} | limits
        self.settings = Settings(remediation=remediation, sources=sources or {}, llm=llm, worker={"lease_seconds": 0.2})
        self.client, self.patient, self.path, self.fault = client, Patient(), [], "errors"
        self.queue, self.remedies = Queue(client, self.settings), Remedies(client, self.settings)
        self.ops = Operations(self.settings, client)
        watched = Sources(metrics=[self.patient], changes=[self.patient])
        self.services = replace(offline_services(self.settings), sources=lambda _: watched)
        self.remediator = Remediator(self.settings, client, open_saver(client), self.services)

    def diagnose(self, **fields):
        self.thread_id = diagnose(self.client, self.settings, **{"fault": self.fault} | fields)
        return self.run()

    def run(self):
        """Until the remedy waits for a person or has ended."""
        while (remedy := self.remedies.get(self.thread_id)).status != "pending" or self.queue.tick().claimable:
            if remedy.closed:
                break
            if self.queue.tick().claimable and (claim := self.queue.claim()):
                self.remediator.run(claim)
        return remedy

    def decide(self, approve=True, **parameters):
        """Other parameters get their dry run first."""
        if not approve:
            return self.ops.reject(self.thread_id, ONCALL)
        if parameters:
            self.ops.dry_run(self.thread_id, ONCALL, parameters)
            self.run()
        proposal = self.remedies.get(self.thread_id).proposal
        return self.ops.approve(self.thread_id, ONCALL, (proposal.parameters if proposal else {}) | parameters)

    def die_while_applying(self):
        """Makes a dead letter of a remediation that has recorded its intent, and gives its report's id."""
        self.diagnose()
        approved, claim = self.decide(), self.queue.claim()
        self.remedies.record_intent(approved.then("applying", "It starts."), claim.token, ["target"], 1)
        self.queue.bury(claim, "3 workers died or froze while running this thread", "remediation")
        return self.thread_id

    def approve(self, **parameters):
        self.decide(**parameters)
        return self.run()
