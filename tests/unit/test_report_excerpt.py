import pytest

from tests.support.payloads import notification
from worker.domain.evidence import Finding, Hypothesis
from worker.domain.report import Claim, Report
from worker.domain.triage import saved_scope
from worker.graph.excerpt import abridged


def test_a_long_report_keeps_what_its_claims_and_suspects_stand_on():
    def item(id_, strength, signal="metrics"):
        return Finding(id=id_, signal=signal, subject=id_, symptom="", name="", strength=strength, points=[(0, 1)])

    victims = [item(f"victim{number}", 0.5 + number / 1000) for number in range(60)]
    cause = {"subject": "db", "evidence_ids": ["cause"], "explains_ids": [victim.id for victim in victims]}
    rival = {"subject": "web", "evidence_ids": ["rival"], "against_ids": ["cause"]}
    report = abridged(
        Report(
            thread_id="t",
            status="diagnosed",
            summary_for_human="",
            scope=saved_scope(notification()),
            claims=[Claim(text="", evidence_ids=["victim0"])],
            hypotheses=[Hypothesis(fault="cpu", confidence="low", **suspect) for suspect in (cause, rival)],
            evidence=[*victims, item("cause", 0.2), item("rival", 0.1), item("deploy", 0, "changes")],
        )
    )
    kept = {item.id for item in report.evidence}
    charts = {item.id for item in report.evidence if item.points}
    assert (len(kept), len(charts)) == (20, 8)
    assert {"victim0", "cause", "rival", "deploy", "victim59"} <= charts
    assert set(report.hypotheses[0].explains_ids) == kept - {"cause", "rival", "deploy"}


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([0.012345678, 1.23456789], [0.01235, 1.235]),
        ([0.999912343, 0.999987654], [0.99991234, 0.99998765]),
        ([1798888814.0, 1798888814.0], [1798888814, 1798888814]),
    ],
)
def test_a_chart_keeps_the_digits_in_which_its_values_differ(values, shown):
    item = Finding(id="m1", subject="a", name="n", after=1 / 3, points=list(enumerate(values)))
    scope = saved_scope(notification())
    report = abridged(Report(thread_id="t", status="inconclusive", summary_for_human="", scope=scope, evidence=[item]))
    (stored,) = Report.model_validate_json(report.compact_json()).evidence
    assert (stored.after, stored.points) == (0.3333333, list(enumerate(shown)))
