"""A search finds whatever a report shows, and its filters follow what happens afterwards."""

import html
import json
import re

import pytest

from tests.support.console import Console, demo_report, full_report, report_with
from tests.support.patient import ONCALL, Ward, action
from tests.support.servers import ROOT, shared
from tests.support.snapshot import load
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.report.layout import lay_out
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.sources.recording import Recording
from worker.store import keys, listing


@pytest.fixture
def console(redis_url):
    with Console(redis_url) as console:
        yield console


def matches(console, words):
    """A request takes in one batch of new threads, and says if more are left."""
    while (page := console.incidents(q=words, limit=200))["catching_up"]:
        pass
    return [row["match"] for row in page["incidents"]]


def test_each_log_line_step_and_annotation_on_the_page_finds_its_report(console):
    report = full_report("ledger")
    report.alerts[0].annotations["owner"] = "Ask #团队-billing"
    thread_id, other = console.publish(report), console.bury()
    page = console.http.get(f"/threads/{thread_id}").text
    shown = [html.unescape(text) for text in re.findall(r"<pre>(.*?)</pre>", page, re.DOTALL)]
    assert len(shown) > 10
    for text in (*shown, *report.recommended_actions, "团队-BILL", "blamed"):
        assert matches(console, text[:200]) == [thread_id], text
    assert matches(console, "refused") == [other]


def test_corrections_notes_and_questions_are_found_and_do_not_move_the_report(console):
    first, second = console.publish(demo_report()), console.publish(report_with({"payments": "ledger"}))
    assert console.listed() == [second, first]
    console.app.state.ops.give_feedback(first, ONCALL, cause="vault", fault="sealed", note="Unseal with key-7.")
    console.app.state.ops.follow_up(first, ONCALL, "Why not the zeppelin?")
    assert [matches(console, words) for words in ("vault sealed", "key-7", "zeppelin")] == [[first]] * 3
    assert (console.listed(service="Vault"), console.listed()) == ([first], [second, first])
    assert not console.client.exists(keys.TOUCHED)


def test_a_corrected_fault_is_found_by_the_words_that_the_page_has_for_it(console):
    thread_id = console.publish(demo_report())
    console.app.state.ops.give_feedback(thread_id, ONCALL, cause="vault", fault="cpu")
    assert "vault (CPU pressure)" in console.http.get(f"/threads/{thread_id}").text
    assert matches(console, "vault (CPU pressure)") == [thread_id]


def test_a_word_leads_to_the_thread_of_the_incident_that_shows_it(console):
    threads = [console.publish(report_with({"currency_code": word})) for word in ("alpha_1", "beta_2", "gamma_3")]
    assert console.listed(q="beta_2") == threads[2:]
    assert matches(console, "payments beta_2") == threads[1:2]
    assert f'href="/threads/{threads[1]}"' in console.http.get("/?q=beta_2").text


def test_one_search_goes_on_past_a_scripts_limit(console, monkeypatch):
    monkeypatch.setattr(listing, "ROUND_ROWS", 2)
    needle, *_ = (console.admit(name) for name in ("Needle", *["Hay"] * 6))
    found = console.incidents(q="needle")
    assert ([row["match"] for row in found["incidents"]], found["searched"], found["next"]) == ([needle], 7, None)


def test_an_incident_fires_until_its_last_thread_resolves_and_a_question_does_neither(console):
    scope = demo_report().scope
    *_, latest = (console.publish(demo_report(), group) for group in "ab")
    asked = console.app.state.ops.investigate("cart", ONCALL)
    for group, firing, resolved in ((None, [latest], []), ("b", [latest], []), ("a", [], [latest])):
        if group:
            console.admit(scope.alertname, scope.subject, group, end=60)
        assert (console.listed(state="firing"), console.listed(state="resolved")) == (firing, resolved)
    assert console.listed(state="resolved", service="payments", status="diagnosed", q="currency") == [latest]
    assert (console.listed(state="firing", service="payments"), console.listed()) == ([], [asked, latest])


def test_an_incident_waits_for_approval_whichever_of_its_threads_does(console):
    ward = Ward(console.client, action(command={"argv": ["/bin/true"]}))
    assert console.listed(state="approval") == []
    waiting = ward.diagnose().thread_id
    console.publish(ward.ops.threads.report(waiting))
    (row,) = console.incidents(state="approval")["incidents"]
    assert (row["waits_for_approval"], row["thread_count"]) == (waiting, 2)
    assert "A fix waits for approval" in console.http.get("/").text
    ward.decide(approve=False)
    assert console.listed(state="approval") == []


def test_what_the_last_release_stored_and_listed_opens_and_is_found(console):
    stored = json.loads((ROOT / "tests/data/formats/1.json").read_bytes())
    load(console.client, stored["commands"])
    now = console.client.time()[0] * 1000
    console.client.set(keys.PREFIX + "listing:cursor", now + 1000, ex=60)
    console.client.zadd(keys.THREADS, {stored["report"]: now})
    console.client.delete(keys.LISTING + "cursor")
    assert matches(console, "PlaceOrder upstream") == matches(console, "rolled back") == [stored["report"]]
    page = console.http.get(f"/threads/{stored['report']}").text
    assert all(part in page for part in ("Path to payments", "Timeline", "<figure"))
    assert not re.search(r"\b(own|crossed|step_s): ", page)


@pytest.mark.heavy
def test_over_the_recorded_incidents_each_chart_reaches_its_claim_and_each_sample_finds_its_report(console):
    services, investigator, charts, samples = offline_services(Settings()), Investigator(), 0, 0
    for number, path in enumerate(sorted(shared("incidents").rglob("alert.json"))):
        recording = Recording(path.parent)
        state = opening("t", saved_alerts(recording.notification()), f"cluster-{number}")  # an incident each
        report = investigator.run(state, with_recording(services, recording))
        thread_id, items = console.publish(report), [item for part in lay_out(report).sections for item in part.items]
        assert not re.search(r"\ws's |\b1 cores|\ba unknown", " ".join(item.text for item in items))
        for piece in (piece for item in items for piece in item.evidence):
            values = [value for _, value in piece.points]
            if values and not piece.summary.endswith("has no more samples."):  # which claims no value
                assert min(values) * 0.999 <= piece.after <= max(values) * 1.001, (path, piece.summary)
                charts += 1
            if piece.sample:
                assert thread_id in matches(console, max(piece.sample.split(), key=len)[:200]), (path, piece.sample)
                samples += 1
    print(f"{charts} charts, {samples} samples")
    assert min(charts, samples) > 100
