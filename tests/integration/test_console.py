"""The console's list, API and pages, over HTTP on a real Redis."""

import getpass
import json
import os
import pty
import re
import select
import subprocess
import zlib
from datetime import timedelta
from html.parser import HTMLParser

import httpx2
import pytest
from typer.testing import CliRunner

from tests.support.console import HOSTILE, Console, demo_report, full_report, later_report, report_with
from tests.support.payloads import T0
from tests.support.servers import free_port, program, wait_for
from tests.support.stack import BIN
from worker.cli.main import app
from worker.console.charts import chart_of
from worker.domain.evidence import Finding
from worker.store import keys, listing
from worker.store.outbox import Outbox


@pytest.fixture
def console(redis_url):
    with Console(redis_url) as console:
        Outbox(console.client, "chat").open("settings")
        yield console


class Page(HTMLParser):
    def __init__(self, reply):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(reply.text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_linked_threads_are_one_row_and_the_latest_activity_comes_first(console):
    first = console.publish(demo_report())
    other = console.publish(report_with({"payments": "ledger"}))
    queued = console.admit()
    assert console.listed() == [queued, other, first]

    console.finish(demo_report())
    rows = console.incidents()["incidents"]
    assert [(row["thread"]["thread_id"], row["thread_count"]) for row in rows] == [(queued, 2), (other, 1)]
    assert console.listed(status="unfinished") == console.listed(service="frontend") == []
    dossier = console.http.get(f"/api/v1/threads/{queued}").json()
    assert ([thread["thread_id"] for thread in dossier["related"]], dossier["related_count"]) == ([first], 1)


def test_filters_find_by_service_status_and_text(console):
    payments = console.publish(demo_report())
    unknown = console.publish(report_with({"storefront": "Größe-検索"}, status="inconclusive", claims=[]))
    dead = console.bury("DiskFull", "db", "loki answered 503")
    assert console.listed(service="PAYMENTS") == console.listed(service=" storefront ") == [payments]
    assert console.listed(service="pay") == console.listed(service="db", status="diagnosed") == []
    assert console.listed(status="inconclusive") == console.listed(q="GRÖSSE 検索") == [unknown]
    assert console.listed(q="v2.14 currency_code storefront") == [payments]
    assert console.listed(q="Loki 503") == console.listed(status="dead", service="db") == [dead]
    assert console.listed(q="pay.*nts-z") == console.listed(q=".*") == []
    assert console.http.get("/", params={"q": dead}).headers["location"] == f"/threads/{dead}"


def test_pages_neither_skip_nor_repeat_threads_of_one_millisecond(console, monkeypatch):
    monkeypatch.setattr(listing, "BATCH", 4)
    ids = [console.admit() for _ in range(11)]
    at = console.client.zscore(keys.THREADS, ids[-1]) + 1
    console.client.zadd(keys.THREADS, dict.fromkeys(ids[:9], at))
    console.client.delete(keys.LISTING + "cursor")
    wait_for(lambda: not console.incidents()["catching_up"])
    seen, cursor = [], ""
    while cursor is not None:
        page = console.incidents(limit=3, cursor=cursor)
        seen += [row["thread"]["thread_id"] for row in page["incidents"]]
        cursor = page["next"]
    assert sorted(seen) == sorted(ids)


def test_a_search_stops_at_its_limit_says_so_and_goes_on(console, monkeypatch):
    monkeypatch.setattr(listing, "SEARCH_ROWS", 3)
    needle = console.admit("Needle")
    wait_for(lambda: console.client.zscore(keys.THREADS, console.admit()) > console.client.zscore(keys.THREADS, needle))
    for _ in range(3):
        console.admit()
    page = Page(reply := console.http.get("/?q=needle"))
    assert "Searched 3 incidents" in page.text
    while needle not in reply.text:
        reply = console.http.get(re.search(r'rel="next" href="(.*?)"', reply.text)[1].replace("&amp;", "&"))
    assert "Search older" not in reply.text


def test_expired_and_dropped_threads_leave_the_list_and_its_keys_expire(console):
    expired, dropped, kept = console.publish(demo_report()), console.bury(), console.bury()
    assert len(console.listed()) == 3
    console.client.delete(keys.THREAD + expired)
    console.http.delete(f"/api/v1/dead-letters/{dropped}").raise_for_status()
    assert console.listed() == [kept]
    assert console.client.zcard(keys.LISTING + "all") == 1
    assert all(console.client.ttl(key) > 0 for key in console.client.scan_iter(keys.LISTING + "*"))


def test_a_full_redis_can_still_be_read_and_a_dead_letter_dropped(console):
    thread_id = console.publish(demo_report())
    assert console.listed() == [thread_id]
    dead = console.bury()
    console.client.config_set("maxmemory", 1)
    try:
        assert thread_id in console.listed()
        assert console.http.get(f"/threads/{thread_id}").status_code == 200
        assert console.http.post(f"/threads/{thread_id}/confirm").status_code == 503
        assert console.http.delete(f"/api/v1/dead-letters/{dead}").status_code == 200
        assert [write["action"] for write in console.http.get("/api/v1/writes").json()] == ["drop"]
    finally:
        console.client.config_set("maxmemory", 0)


def test_each_write_is_recorded_with_who_made_it_and_a_refused_one_is_not(console):
    done, replayed, dropped = console.publish(demo_report()), console.bury(), console.bury()
    api = console.http
    correction = {"cause": "db", "fault": "locks", "note": "password=hunter2"}
    assert api.post(f"/api/v1/threads/{done}/feedback", json={}).json()["verdict"] == "confirmed"
    assert api.post(f"/api/v1/threads/{done}/feedback", json=correction).json()["verdict"] == "corrected"
    assert api.get("/api/v1/dead-letters").json()["total"] == 2
    assert api.post(f"/api/v1/dead-letters/{replayed}/replay", json={"fresh": True}).status_code == 202
    assert api.delete(f"/api/v1/dead-letters/{dropped}").status_code == 200
    assert console.queue.claim().fresh
    assert (console.listed(status="dead"), console.listed(status="unfinished")) == ([], [replayed])

    assert f"{getpass.getuser()} replayed it at" in api.post(f"/api/v1/dead-letters/{replayed}/replay").json()["error"]
    assert api.delete(f"/api/v1/dead-letters/{dropped}").status_code == 404
    writes = api.get("/api/v1/writes").json()
    expected = [("drop", dropped), ("replay", replayed), ("correct", done), ("confirm", done)]
    assert [(write["action"], write["thread_id"]) for write in writes] == expected
    assert {write["by"] for write in writes} == {getpass.getuser()}
    assert "hunter2" not in json.dumps(writes)
    assert api.get("/api/v1/writes", params={"before": writes[1]["id"]}).json() == writes[2:]


def test_many_dead_letters_are_replayed_or_dropped_and_those_that_came_later_are_left(console):
    first, second, third = (console.bury() for _ in range(3))
    queued = console.http.post("/api/v1/dead-letters/replay", json={"thread_ids": [first, "nope"]}).json()
    assert queued == [{"thread_id": first, "outcome": "queued"}]
    assert len(console.http.post("/api/v1/dead-letters/drop", json={"thread_ids": [first, second]}).json()) == 1
    seen = console.app.state.ops.threads.get(third).ended_at
    for until, left in ((seen - timedelta(milliseconds=1), 1), (seen, 0)):
        console.http.post("/dead-letters/drop", data={"all": until.isoformat()})
        assert console.http.get("/api/v1/dead-letters").json()["total"] == left


def test_the_command_lines_writes_are_in_the_activity_and_its_stop_is_on_every_page(console, redis_url):
    done, dead = console.publish(demo_report()), console.bury("DiskFull")
    for arguments in (["feedback", done, "--confirm"], ["replay", dead], ["remediation", "stop"]):
        assert CliRunner().invoke(app, arguments, env={"SRE_RCA_REDIS_URL": redis_url}).exit_code == 0
    text = " ".join(Page(console.http.get("/activity")).text.split())
    assert re.search("stopped all remediation.* replayed DiskFull on frontend.* confirmed CheckoutErrorRate", text)
    assert done not in text
    for path in ("/", f"/threads/{done}", f"/threads/{dead}", "/dead-letters", "/sinks", "/activity", "/nothing"):
        assert "All remediation is stopped" in console.http.get(path).text, path
    assert console.http.post("/remediation/resume", data={"here": "/sinks"}).headers["location"] == "/sinks"
    assert console.http.get("/api/v1/remediation").json() is None


def test_an_unchanged_page_is_not_sent_again(console):
    known = {"If-None-Match": "W/" + console.http.get("/").headers["etag"]}  # as a proxy that compresses has it
    assert console.http.get("/", headers=known).status_code == 304
    console.admit()
    assert console.http.get("/", headers=known).status_code == 200


@pytest.mark.parametrize(
    ("zone", "written", "shown"),
    [
        ("Europe/Berlin", "23:50 UTC and 01:10:05 UTC", "00:50 CET and 03:10:05 CEST"),  # summer time begins between
        ("America/Lima", "2027-01-01 02:00 UTC, “at 02:00 UTC”", "2026-12-31 21:00 -05, “at 02:00 UTC”"),
        ("Asia/Tokyo", "25:61 UTC, 9999-12-31 23:00 UTC", "25:61 UTC, 9999-12-31 23:00 UTC"),
        ("../Nowhere", "23:50 UTC", "23:50 UTC"),
    ],
)
def test_times_in_sentences_are_given_in_the_chosen_zone(console, zone, written, shown):
    scope = demo_report().scope.model_dump(mode="json") | {"alert_at": "2027-03-28T01:15:00Z"}
    thread_id = console.publish(report_with(summary_for_human=written, scope=scope))
    assert shown in console.http.get(f"/threads/{thread_id}", headers={"Cookie": f"sre_rca_zone={zone}"}).text


def test_bad_requests_get_one_line_that_names_the_cause(console):
    done = console.publish(demo_report())
    feedback = f"/api/v1/threads/{done}/feedback"
    for reply, status, named in [
        (console.http.get("/api/v1/incidents?status=fine"), 400, "status"),
        (console.http.get("/api/v1/incidents?cursor=x"), 400, "cursor"),
        (console.http.get("/api/v1/incidents?limit=9999"), 400, "limit"),
        (console.http.get("/api/v1/threads/nope"), 404, "no thread"),
        (console.http.post(feedback, json={"cuase": "db"}), 400, "cuase"),
        (console.http.post(feedback, content="{", headers={"Content-Type": "application/json"}), 400, "JSON"),
        (console.http.post(feedback, json={"note": "x" * 501}), 400, "note"),
        (console.http.post(feedback, json={"note": "x" * 70_000}), 413, "64 KB"),
    ]:
        assert (reply.status_code, named in reply.json()["error"]) == (status, True), reply.text
    assert console.http.post(f"/threads/{done}/correct", data={"cause": " "}).status_code == 400
    assert console.http.get("/api/v1/writes").json() == []


def test_without_redis_it_starts_and_says_so():
    with Console(f"redis://127.0.0.1:{free_port()}/0") as console:
        assert console.http.get("/healthz").status_code == 200
        reply = console.http.get("/")
        assert (reply.status_code, "Redis is away" in reply.text) == (503, True)


def test_the_description_has_every_route_of_the_api_and_no_page(console):
    description = console.http.get("/api/openapi.json").json()
    assert {path.split("/")[3] for path in description["paths"]} >= {"incidents", "threads", "dead-letters", "writes"}
    assert all(path.startswith("/api/v1/") for path in description["paths"])
    assert "Report" in description["components"]["schemas"]


def test_the_report_page_has_every_part_and_the_cause_first(console):
    console.publish(full_report("ledger"))
    report = full_report("ledger", "https://grafana.example/explore?a=1&b=2")
    thread_id = console.publish(report, "group")
    console.admit("ledger", "storefront", "group", end=60)
    page = Page(console.http.get(f"/threads/{thread_id}"))
    parts = ["The cause is", "Answer", "Evidence", "Not checked", "Next steps", "Path to ledger"]
    parts += ["Timeline", "The alert resolves", "Other suspects", "Other ideas", "Runbook", "Similar cases"]
    parts += ["How it was investigated", "writeback", "Other threads of this incident"]
    assert re.search(".*".join(parts), page.text, re.DOTALL)
    assert page.text.count("written by a model") == len(report.model.wrote)
    assert page.tags.count("figure") == sum(bool(item.points) for item in report.evidence) > 0
    assert ("href", "https://grafana.example/explore?a=1&b=2") in page.attributes
    anchors = [value for name, value in page.attributes if name == "id"]
    assert len(anchors) == len(set(anchors))
    assert {value[1:] for name, value in page.attributes if name == "href" and value[0] == "#"} <= set(anchors)


def test_reports_with_little_in_them_are_shown(console):
    bare = {"id": "m3", "signal": "metrics", "subject": "db", "symptom": "something_new", "name": "n"}
    odd = [bare | {"id": "m1", "points": [[5, 1]], "after": 1}, bare | {"id": "m2", "points": [[5, 0], [9, 0]]}]
    empty = {name: [] for name in ("hypotheses", "claims", "evidence", "alerts", "path", "runbooks", "edges", "audit")}
    for report in (
        report_with(evidence=[bare, *odd]),
        report_with(status="inconclusive"),
        report_with(status="skipped", critique=None, recommended_actions=[], **empty),
    ):
        thread_id = console.publish(report)
        for path in (f"/threads/{thread_id}", f"/threads/{thread_id}/markdown", "/"):
            assert "None" not in console.http.get(path).raise_for_status().text.partition("<script>")[0]


@pytest.mark.parametrize("status", ["diagnosed", "mitigated"])
def test_a_report_of_a_later_release_is_listed_and_opens(console, redis_url, status):
    thread_id = console.publish(demo_report())
    stored = zlib.compress(json.dumps(later_report() | {"status": status}).encode())
    console.client.hset(keys.THREAD + thread_id, mapping={"report": stored, "status": status})
    for path in (f"/threads/{thread_id}", f"/threads/{thread_id}/markdown", f"/api/v1/threads/{thread_id}"):
        assert "certain" in console.http.get(path).raise_for_status().text
    assert thread_id in console.http.get("/").text
    assert "ledger" in CliRunner().invoke(app, ["show", thread_id], env={"SRE_RCA_REDIS_URL": redis_url}).stdout


def test_a_chart_breaks_at_a_hole_and_reaches_an_onset_after_its_last_point():
    points = [(T0.timestamp() + seconds, value) for seconds, value in ((0, 1), (10, 1), (20, 1), (70, 0.9), (80, 0.9))]
    facts = {"signal": "metrics", "subject": "s", "symptom": "absent", "name": "n", "unit": "share"}
    chart = chart_of(Finding(**facts, points=points, before=1, after=0.9, onset=T0 + timedelta(seconds=100)))
    assert (chart.line.count("M"), chart.onset, chart.bottom, chart.top) == (2, 100, "90%", "100%")


def test_a_dead_letter_with_an_unreadable_alert_still_opens(console):
    dead = console.bury()
    console.client.hset(keys.ALERTS + dead, "broken", "{")
    assert "prometheus refused" in console.http.get(f"/threads/{dead}").raise_for_status().text


def test_a_failing_sink_shows_on_every_page(console):
    assert "not reaching" not in console.http.get("/").text
    console.client.hset(keys.SINK + "chat", "error", "channel_is_archived")
    assert all("not reaching" in console.http.get(path).text for path in ("/", "/dead-letters", "/activity"))
    assert "channel_is_archived" in console.http.get("/sinks").text
    assert console.http.get("/api/v1/sinks").json()[0]["error"] == "channel_is_archived"


@pytest.mark.parametrize("link", ["javascript:alert(1)", " JavaScript://https://a/%0aalert(1)", "data:text/html,x"])
def test_hostile_text_stays_text_on_every_page(console, link):
    done, dead = console.publish(full_report(HOSTILE, link)), console.bury(HOSTILE, HOSTILE, HOSTILE)
    feedback = {"cause": HOSTILE[:100], "fault": HOSTILE[100:200], "note": HOSTILE}
    console.http.post(f"/threads/{done}/correct", data=feedback)
    console.client.hset(keys.SINK + "chat", "error", HOSTILE)
    search = str(httpx2.URL("/", params={"q": HOSTILE[:200], "service": HOSTILE}))
    paths = ["/", search, f"/threads/{done}", f"/threads/{dead}", "/dead-letters", "/activity", "/sinks"]
    for path in [*paths, "/threads/<script>alert(1)"]:
        reply = console.http.get(path)
        page = Page(reply)
        assert "&lt;script&gt;alert(1)" in reply.text, path
        assert [tag for tag in page.tags if tag in ("script", "img")] == ["script"]  # our own
        assert not [name for name, _ in page.attributes if name.startswith("on") or name == "style"]
        links = [value for name, value in page.attributes if name in ("href", "action")]
        assert all(re.match(r"/(?!/)|#|data:image/svg|http://127.0.0.1:9/", value) for value in links), links
        assert not re.search("[\x1b\x07\u202e]|<!channel>", reply.text)
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_show_keeps_hostile_text_from_the_terminal_in_each_format(console, redis_url):
    done, dead = console.publish(full_report(HOSTILE)), console.bury(HOSTILE, HOSTILE, HOSTILE)
    for arguments in (["show", done], ["show", done, "--format", "markdown"], ["show", dead], ["list"]):
        shown = CliRunner().invoke(app, arguments, env={"SRE_RCA_REDIS_URL": redis_url})
        assert "x1b" in shown.stdout, shown.stderr
        assert not re.search("[\x1b\x07\u202e]", shown.stdout)
        if "markdown" in arguments:
            assert shown.stdout == console.http.get(f"/threads/{done}/markdown").text


@pytest.mark.heavy
def test_on_a_terminal_the_demo_ends_with_a_console_that_shows_its_report():
    ours, theirs = pty.openpty()
    env = os.environ | {"PATH": program("redis-server", "valkey-server").rpartition("/")[0]}
    with subprocess.Popen([BIN / "sre-rca", "demo"], stdin=theirs, stdout=theirs, stderr=theirs, env=env) as demo:
        try:
            shown = b""
            while b"Press Enter" not in shown:
                assert demo.poll() is None, shown
                shown += os.read(ours, 65536) if select.select([ours], [], [], 1)[0] else b""
            address = re.search(rb"http://127.0.0.1:\d+/threads/\w+", shown)[0].decode()
            assert "The cause is the deploy of payments" in httpx2.get(address, trust_env=False, timeout=60).text
            os.write(ours, b"\n")
            assert demo.wait(60) == 0
        finally:
            demo.terminate()
            os.close(ours)
            os.close(theirs)
