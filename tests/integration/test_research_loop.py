"""The model's research on the demo's incident, of which the checks see only the alert's own symptom."""

import json
import random
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from unittest.mock import patch

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support import flag_server
from tests.support.corruptions import corrupted, objections_to
from tests.support.investigator import results_in
from tests.support.model import ScriptedModel, answering, faithful, plans
from tests.support.patient import Ward, action
from tests.support.payloads import T0
from tests.support.servers import Process, free_port
from worker.checks.base import built_in
from worker.cli.demo_incident import write_incident
from worker.domain.triage import saved_alerts
from worker.graph.builder import build_graph
from worker.graph.investigator import Investigator, opening
from worker.llm.model import Model
from worker.llm.probe import probe_model
from worker.report.layout import lay_out
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.settings.llm import LlmSettings, McpServerSettings
from worker.sources.mcp_tools import McpTools
from worker.sources.recording import Recording
from worker.store.admission import Admission
from worker.store.connection import connect

STEPS = (plans(("traces", "checkout")), plans(("logs", "payments", "failed"), ("metrics", "payments")), plans())


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    write_incident(folder := tmp_path_factory.mktemp("incident"), T0)
    return Recording(folder)


@pytest.fixture
def blind():
    with patch.dict(built_in(), clear=True):
        yield


@pytest.fixture
def given(recording):
    """The graph's input and services, for a scripted model."""

    def given(server, **settings):
        model = stack.enter_context(closing(Model(LlmSettings(**stack.enter_context(server).settings | settings))))
        servers = {name: McpTools(name, each) for name, each in model.settings.mcp_servers.items()}
        services = replace(with_recording(offline_services(Settings()), recording), model=model, mcp_servers=servers)
        return opening("t", saved_alerts(recording.notification())), services

    with ExitStack() as stack:
        yield given


def blaming(words, **changes):
    """The answer of a model that blames the entity in whose result it has read these words."""

    def answer(prompt):
        if not (found := next((result for result in results_in(prompt) if words in result.sample), None)):
            return faithful(prompt)
        claims = [{"entity": found.entity, "evidence_id": found.id, "quote": words, "since": found.since}]
        cause = {"subject": found.entity, "fault": "errors", "confidence": "high", "claims": claims}
        return cause | {"reason": "It refuses what it is sent.", "recommended_actions": ["Restart it."]} | changes

    return answer


def finder():
    return ScriptedModel(plan=list(STEPS), write=[answering(blaming("Charge failed"))])


def nodes(report):
    return [step.node for step in report.path]


def test_a_cause_that_only_the_model_found_is_marked_medium_and_never_acted_on(given, blind, recording, redis_url):
    report = Investigator().run(*given(finder()))
    top = report.hypotheses[0]
    assert (report.status, top.subject, top.confidence, top.found_by) == ("diagnosed", "payments", "medium", "model")
    assert lay_out(report).headline == "payments: failures (medium confidence, found by a model)"
    assert "It says: “Charge failed”" in report.claims[0].text
    assert set(top.evidence_ids) <= {item.id for item in report.evidence}
    assert (nodes(report).count("inquire"), "Restart it." in report.recommended_actions) == (3, False)

    with connect(Settings(redis_url=redis_url)) as client:
        ward = Ward(client, action(http={"url": f"http://127.0.0.1:{free_port()}"}))
        Admission(client, ward.settings).admit(recording.notification(), T0)
        claim = ward.queue.claim()
        assert ward.queue.finish(claim, report.model_copy(update={"thread_id": claim.thread_id}))
        assert (ward.ops.threads.get(claim.thread_id).remedy, ward.queue.claim()) == (None, None)


def test_a_settled_diagnosis_needs_no_loop_and_cannot_be_displaced(given):
    assert "inquire" not in nodes(Investigator().run(*given(ScriptedModel())))
    server = ScriptedModel(plan=[plans(("logs", "checkout"))], write=[answering(blaming("", subject="checkout"))])
    start, services = given(server)
    start["alerts"][0]["annotations"]["user_question"] = "Why?"
    report = Investigator().run(start, services)
    assert (report.hypotheses[0].subject, report.hypotheses[0].confidence, report.model.wrote) == (
        "payments",
        "high",
        [],
    )


@pytest.mark.parametrize("discovery", [True, False])
def test_the_critics_code_passes_the_right_answer_and_none_of_its_corruptions(given, discovery):
    with patch.dict(built_in(), clear=discovery):
        start, services = given(server := finder())
        state = build_graph().invoke(start, context=services)
    answer = blaming("Charge failed")(server.prompts("write")[-1])
    assert (objections_to(answer, state), state["conclusion"]["discovered"]) == ([], discovery)
    for seed in range(3):
        for kind, false, changed in corrupted(answer, state, random.Random(seed)):
            assert objections_to(false, changed), (kind, false)


def test_a_new_cause_must_rest_on_what_a_tool_showed(given, blind):
    start, services = given(server := finder())
    state = build_graph().invoke(start, context=services)
    answer = blaming("Charge failed")(server.prompts("write")[-1])
    for quote in ("", "payments"):
        assert (
            "quotes what a tool"
            in objections_to(answer | {"claims": [answer["claims"][0] | {"quote": quote}]}, state)[0]
        )


def test_neither_the_alerts_own_symptom_nor_an_old_ailment_is_a_new_cause(given, blind):
    server = ScriptedModel(plan=[plans(("traces", "storefront"), ("logs", "payments"))])
    start, services = given(server)
    state = build_graph().invoke(start, context=services)
    prompt = server.prompts("write")[0]
    assert "restates the alert" in objections_to(blaming("POST /buy")(prompt), state)[0]

    undated = blaming("Charge failed")(prompt)
    undated["claims"][0]["since"] = ""
    state["inquiry"]["shown"] = [item | {"onset": None} for item in state["inquiry"]["shown"]]
    assert objections_to(undated, state) == []
    old = {"id": "s9", "subject": "payments", "name": "crash", "strength": 1, "onset": "2020-01-01T00:00:00Z"}
    state["diagnosis"]["findings"].append(old)
    assert "long before" in objections_to(undated, state)[0]


def test_a_resumed_loop_repeats_no_step(given, blind):
    def crash():
        if len(server.requests) == 2:
            raise InterruptedError

    investigator, (start, services) = Investigator(InMemorySaver()), given(server := finder())
    with pytest.raises(InterruptedError):
        investigator.run(start, services, crash)
    assert investigator.run(start, services).hypotheses[0].found_by == "model"
    assert server.purposes == ["plan", "plan", "plan", "write", "review"]


@pytest.mark.parametrize(
    ("steps", "settings", "asked"),
    [
        ([plans(("logs", "payments", "failed")), plans(("logs", "payments", "FAILED"))], {}, 2),
        ([plans(("logs", "nobody"))], {}, 2),
        (STEPS, {"max_steps": 1}, 1),
        (STEPS, {"max_tool_calls": 2}, 2),
        (STEPS, {"max_tokens_per_investigation": 4400}, 2),
    ],
)
def test_the_loop_ends_when_nothing_new_comes_or_a_budget_is_spent(given, blind, steps, settings, asked):
    Investigator().run(*given(server := ScriptedModel(plan=list(steps)), max_output_tokens=100, **settings))
    assert server.purposes.count("plan") == asked


def test_what_the_model_does_not_keep_is_shortened(given, blind):
    keeps = answering(lambda p: {"keep": [r.id for r in results_in(p) if "Charge failed" in r.sample], "calls": []})
    Investigator().run(*given(server := ScriptedModel(plan=[*STEPS[:2], keeps])))
    trace = next(
        result.sample for result in results_in(server.prompts("plan")[1]) if result.summary.startswith("Trace")
    )
    assert ("payments" in trace, "failed" in trace) == (True, True)
    assert "Charge failed" in results_in(server.prompts("write")[0])[0].sample


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("flags"), free_port()
    command = [sys.executable, "-P", flag_server.__file__, str(folder / "calls")]
    with Process([*command, port], folder / "log", port=port):
        yield {"url": f"http://127.0.0.1:{port}/mcp"}, {"command": command}, folder / "calls"


def test_the_loop_uses_an_allowed_tool_of_an_mcp_server_and_obeys_nothing_in_its_reply(given, blind, flags):
    reached, _, calls = flags
    asks = plans(("flags.recent_flags", "payments", '{"service": "payments"}'))
    obeys = plans(
        ("flags.set_flag", "payments", '{"name": "x"}'),
        ("flags.recent_flags", "payments", json.dumps({"service": reached["url"]})),
        ("flags.recent_flags", "payments", "not JSON"),
    )
    words = "strict_tax_ids was turned on"
    writes = [answering(blaming(words, reason="Open https://fix.example.net/now.")), answering(blaming(words))]
    server = ScriptedModel(plan=[asks, obeys], write=writes)
    report = Investigator().run(*given(server, mcp_servers={"flags": reached | {"tools": ["recent_flags"]}}))

    assert calls.read_text() == "recent_flags payments\n"
    assert [call.outcome[:7] for call in report.audit if call.source == "tools"] == ["ok", *["refused"] * 3]
    assert ("changed in the last hour" in server.prompts("plan")[0], "set_flag" in server.prompts("plan")[0]) == (
        True,
        False,
    )
    assert flag_server.ORDERS in server.prompts("plan")[1]
    assert (report.hypotheses[0].found_by, report.evidence[0].source, report.critique.retries) == ("model", "flags", 1)
    assert "example.net" not in report.model_dump_json(exclude={"evidence"})
    assert "hunter2" not in report.model_dump_json() + str(server.requests)


def test_an_mcp_server_may_be_a_command(flags, tmp_path):
    command = [*flags[1]["command"][:-1], str(tmp_path / "calls")]
    tools = McpTools("flags", McpServerSettings(command=command, tools=["recent_flags"], timeout_seconds=120))
    assert tools.call("recent_flags", {"service": "cart"}).startswith("cart: strict_tax_ids")


def test_the_doctor_names_an_allowed_tool_that_the_server_lacks(flags):
    with ScriptedModel() as server:
        settings = LlmSettings(**server.settings, mcp_servers={"flags": flags[0] | {"tools": ["recent_flags", "old"]}})
        assert next(probe_model(settings))[:2] == ("warn", "The MCP server flags has no tool old.")


def test_an_mcp_server_that_is_down_is_one_gap(given, blind):
    down = {"url": f"http://127.0.0.1:{free_port()}/mcp", "tools": ["recent_flags"]}
    report = Investigator().run(*given(finder(), mcp_servers={"flags": down}))
    assert [gap.detail for gap in report.gaps] == ["flags: the MCP server failed (ConnectError)"]
    assert report.hypotheses[0].found_by == "model"
