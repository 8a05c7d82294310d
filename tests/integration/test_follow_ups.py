"""Questions on a finished report: from the command line, the console and an agent."""

import asyncio
from contextlib import closing
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters
from typer.testing import CliRunner

from tests.support.console import HOSTILE, Console, demo_report
from tests.support.investigator import results_in
from tests.support.model import ScriptedModel, answering, plans, says
from tests.support.payloads import T0
from tests.support.stack import BIN, environment
from worker.cli.demo_incident import write_incident
from worker.cli.main import app
from worker.domain.errors import InputError
from worker.domain.report import Neighbour
from worker.domain.roles import Actor, Role
from worker.llm.model import Model
from worker.operations import MAX_FOLLOW_UPS, Operations
from worker.report.follow_ups import why_not
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.sources.recording import Recording

PAT = Actor("pat", Role.OPERATOR)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_incident(folder := tmp_path_factory.mktemp("incident"), T0)
    return folder


@pytest.fixture
def console(redis_url):
    with Console(redis_url) as console:
        console.thread_id = console.publish(demo_report())
        yield console


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Why not payments?", "payments is named as a cause."),
        ("why not Checkout", "checkout shows trouble, but the fault at payments accounts for it."),
        ("Why not inventory?", "The report has no evidence of trouble at inventory."),
        ("Why not the database?", "orders-postgres is not linked to this alert"),
        ("Is it the node?", "This investigation saw no node"),
    ],
)
def test_why_not_is_answered_from_the_diagnosis(question, answer):
    neighbours = [*demo_report().neighbours, Neighbour(name="orders-postgres", link="unrelated")]
    claims = why_not(demo_report().model_copy(update={"neighbours": neighbours}), question)
    assert any(claim.text.startswith(answer) for claim in claims)


def test_a_report_of_the_first_release_can_be_asked_too():
    assert why_not(demo_report().model_copy(update={"neighbours": []}), "why not checkout?")[1].evidence_ids


def test_the_command_line_and_the_console_share_their_questions(console, monkeypatch):
    monkeypatch.setenv("SRE_RCA_REDIS_URL", console.settings.redis_url.get_secret_value())
    said = CliRunner().invoke(app, ["follow-up", console.thread_id, "why not checkout?"]).output
    assert "the fault at payments accounts for it" in said
    path = f"/threads/{console.thread_id}"
    page = console.http.post(f"{path}/follow-ups", data={"question": HOSTILE}, follow_redirects=True).text
    assert ("why not checkout?" in page, "need a language model" in page, "<img src=x" in page) == (True, True, False)
    console.http.post(f"/api/v1{path}/follow-ups", json={"question": "why not catalog? password=hunter2"})
    asked = console.http.get(f"/api/v1{path}").json()["follow_ups"]
    assert (len(asked), "hunter2" in str(asked)) == (3, False)
    assert "why not catalog?" in CliRunner().invoke(app, ["show", console.thread_id]).output


def test_a_question_that_cannot_be_taken_says_why(console):
    ops = console.app.state.ops
    for thread_id, question, why in [(console.admit(), "Why?", "no report yet"), (console.thread_id, " ", "1 to 500")]:
        with pytest.raises(InputError, match=why):
            ops.follow_up(thread_id, PAT, question)
    for _ in range(MAX_FOLLOW_UPS):
        ops.follow_up(console.thread_id, PAT, "Why?")
    with pytest.raises(InputError, match="takes 20 questions"):
        ops.follow_up(console.thread_id, PAT, "Why?")


def test_a_model_researches_a_question_and_remembers_the_earlier_ones(console, folder):
    def memory(prompt):
        found = next(result for result in results_in(prompt) if "memory use of catalog" in result.summary)
        return {"answer": [{"entity": "catalog", "evidence_id": found.id, "value": "180 MiB", "remark": "It is well."}]}

    lie = says({"answer": [{"entity": "catalog", "evidence_id": "m1", "remark": "It has 99 zebras."}]})
    server = ScriptedModel(plan=[plans(("metrics", "catalog")), plans()], answer=[answering(memory)] * 2 + [lie])
    settings = Settings(llm=server.settings)
    with server, closing(Model(settings.llm)) as model:
        services = replace(with_recording(offline_services(Settings()), Recording(folder)), model=model)
        ops = Operations(settings, console.client, lambda: services)
        first = ops.follow_up(console.thread_id, PAT, "Does catalog leak?")
        second = ops.follow_up(console.thread_id, PAT, "Are you sure?")
        third = ops.follow_up(console.thread_id, PAT, "Why not checkout?")
    assert first.answer[0].text == "The memory use of catalog (memory) stayed at 180 MiB. It is well."
    assert (second.answer, second.model.wrote) == (first.answer, ["answer"])
    assert 'Asked before: "Does catalog leak?"' in server.prompts("answer")[1]
    assert ("accounts for it" in third.answer[0].text, "critic rejected" in third.gaps[0].detail) == (True, True)
    assert "zebra" not in third.model_dump_json()


def test_the_sdks_client_lists_and_calls_every_tool(console, folder, redis_url):
    thread = {"thread_id": console.thread_id}
    calls = {
        "list_incidents": ({}, console.thread_id),
        "read_report": (thread, "summary_for_human"),
        "follow_up": (thread | {"question": "why not checkout?"}, "accounts for it"),
        "investigate": ({"service": "catalog", "wait_seconds": 0}, '"queued"'),
        "read_metrics": (thread | {"target": "payments"}, "error rate of payments"),
        "read_logs": (thread | {"target": "payments", "detail": "charge"}, "Charge failed"),
        "read_traces": (thread | {"target": "checkout"}, "passes through checkout"),
        "read_changes": (thread | {"target": "payments"}, "was deployed"),
        "read_runbooks": (thread | {"target": "roll back a release"}, '"page"'),
        "read_cases": (thread | {"target": "payments"}, "No earlier case"),
        "read_database": (thread | {"target": "payments"}, "has no source"),
        "read_events": (thread, "has no source"),
        "read_object": (thread | {"target": "payments"}, "has no source"),
    }
    env = environment(redis_url=redis_url, sources__recording__path=folder, runbooks__path=folder / "runbooks")

    async def use():
        async with Client(StdioServerParameters(command=str(BIN / "sre-rca"), args=["mcp"], env=env)) as client:
            hints = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
            assert hints == {name: name not in ("follow_up", "investigate") for name in calls}
            for name, (arguments, expected) in calls.items():
                result = await client.call_tool(name, arguments)
                assert (expected in result.content[0].text, result.is_error) == (True, "source" in expected), result
            stray = await client.call_tool("read_logs", thread | {"target": "vault"})
            assert "not a part of this investigation" in stray.content[0].text
            assert "no thread" in (await client.call_tool("read_report", {"thread_id": "x"})).content[0].text

    asyncio.run(use())
