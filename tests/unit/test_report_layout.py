"""The one layout, and that each renderer draws it."""

import io
import re
from datetime import timedelta

from rich.console import Console

from tests.support.console import demo_report, full_report
from tests.support.payloads import T0
from worker.cli.report_view import render
from worker.console.markdown import to_markdown
from worker.domain.entities import Relation
from worker.domain.evidence import Hypothesis
from worker.graph.investigator import Investigator, opening
from worker.graph.route import route_to
from worker.report.layout import lay_out
from worker.runtime.offline import offline_services
from worker.settings import Settings, SourceSettings
from worker.sinks.message import of_report
from worker.store.threads import Thread
from worker.topology.system import combine

THREAD = Thread(thread_id="t", state="done", priority="normal", admitted_at=T0)


def test_terminal_markdown_and_chat_have_its_headline_and_its_sections_in_order():
    report = full_report("ledger")
    layout, message = lay_out(report), of_report(report, [], "")
    Console(file=(terminal := io.StringIO()), width=120).print(render(report))
    for text, wanted in (
        (terminal.getvalue(), [f"\n{section.title}" for section in layout.sections if section.in_terminal]),
        (to_markdown(THREAD, report), [f"\n## {section.title}" for section in layout.sections]),
    ):
        places = [text.index(part) for part in (layout.headline, *wanted)]
        assert places == sorted(places)
    assert (message.title, list(message.sections)) == (
        layout.headline,
        ["Question", "Answer", "Evidence", "Recent changes", "Next steps"],
    )


def test_each_piece_of_evidence_is_drawn_once():
    report = full_report("ledger")
    drawn = [piece.id for section in lay_out(report).sections for item in section.items for piece in item.evidence]
    assert sorted(drawn) == sorted(piece.id for piece in report.evidence)


def test_the_other_alerts_of_a_thread_are_named():
    lead = demo_report().alerts[0]
    other = lead.model_copy(update={"labels": {"alertname": "DiskFull"}})
    report = demo_report().model_copy(update={"alerts": [lead, lead, other], "alert_count": 3})
    assert " and 2 more (DiskFull)" in of_report(report, [], "").footer


def items(report, title):
    return next(section.items for section in lay_out(report).sections if section.title == title)


def test_each_cause_has_its_path_with_the_relations_that_make_it():
    relations = {Relation("storefront", "db", origin="inferred"), Relation("db", "n1", "runs_on", "object")}
    relations |= {Relation("crawler", "storefront", origin="partial"), Relation("crawler", "storefront")}
    report = demo_report().model_copy(deep=True)
    system = combine([], report.scope)._replace(relations=relations)
    report.hypotheses[1:] = [
        Hypothesis(subject=name, fault="cpu", confidence="medium", route=route_to(name, system, report.scope))
        for name in ("n1", "crawler", "stranger")
    ]
    paths = {
        section.title: [(item.text, item.tag, item.onward) for item in section.items]
        for section in lay_out(report).sections
        if section.form == "calls"
    }
    assert paths == {
        "Path to payments": [("storefront", "alert", "calls"), ("checkout", "", "calls"), ("payments", "cause", "")],
        "Path to n1": [
            ("storefront", "alert", "calls, going by its configuration"),
            ("db", "", "runs on"),
            ("n1", "cause", ""),
        ],
        "Path to crawler": [("crawler", "cause", "calls"), ("storefront", "alert", "")],
    }
    assert [item.text.partition(":")[0] for item in items(report, "Causes")] == [h.subject for h in report.hypotheses]


def test_the_timeline_has_changes_onsets_and_each_alert_in_order():
    lead = demo_report().alerts[0]
    other = lead.model_copy(update={"labels": {"alertname": "DiskFull"}, "starts_at": T0 - timedelta(hours=1)})
    texts = [item.text for item in items(demo_report().model_copy(update={"alerts": [lead, other]}), "Timeline")]
    assert re.search(f"^DiskFull fires.*v2.14.0.*payments: errors.*{lead.name} fires.$", " ".join(texts))


def test_a_change_has_its_verdict_in_the_timeline_and_a_cleared_one_says_why():
    report = demo_report().model_copy(deep=True)
    report.changes[1].linked = True
    told = [(item.text, item.tag) for item in items(report, "Timeline") if "deploy" in item.text]
    assert told == [("The deploy of payments v2.14.0.", "blamed"), ("The deploy of catalog v5.3.1.", "cleared")]
    innocent = items(report, "Recent changes")[1]
    assert (innocent.tag, innocent.text.rpartition(". ")[2]) == (
        "cleared",
        "catalog has shown no trouble of its own since.",
    )


def test_a_report_without_sources_names_the_settings_to_add_once():
    report = Investigator().run(opening("t", demo_report().alerts), offline_services(Settings()))
    text = to_markdown(THREAD, report)
    settings = re.findall(r"[^\\]`sources\.(\w+)", text)
    assert sorted(settings) == sorted(SourceSettings.model_fields.keys() - {"recording", "databases"})
