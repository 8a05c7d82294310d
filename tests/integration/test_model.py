"""The model path against a scripted server, on the demo's incident: a bad deploy of payments."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import polars as pl
import pytest
import redis
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.model import (
    FINE,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    ScriptedModel,
    answering,
    completion,
    evidence_in,
    faithful,
    plans,
    refusal,
    says,
    writes,
)
from tests.support.payloads import T0
from tests.support.scripted import Scripted, drip, hang, hang_up, reply
from tests.support.servers import free_port
from tests.support.tables import as_frame, as_read
from worker.cli.demo_incident import write_incident
from worker.domain.errors import SourceError
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.knowledge.recall import Memory
from worker.llm.model import Model
from worker.llm.probe import probe_model
from worker.runtime.offline import offline_services
from worker.settings import Settings
from worker.settings.llm import LlmSettings
from worker.sources.base import Sources
from worker.sources.recording import Recording
from worker.store import keys
from worker.store.cases import RedisCases
from worker.store.tokens import HourlyTokens

WRITTEN = "The trouble began at payments."
LIE = {"entity": "payments", "evidence_id": "m3", "value": "77.7%"}
QUESTION = "Is catalog healthy?"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incident")
    write_incident(folder, T0)
    return folder


@pytest.fixture(scope="module")
def services(folder):
    """Metrics and changes alone, which is quick."""
    sources = Sources(metrics=[Recording(folder)], changes=[Recording(folder)])
    return replace(offline_services(Settings(runbooks={"path": folder / "runbooks"})), sources=lambda _: sources)


@pytest.fixture(scope="module")
def computed(folder, services):
    return Investigator().run(start(folder), services)


def start(folder, question=None):
    alerts = saved_alerts(Recording(folder).notification())
    alerts[0].annotations |= {"user_question": question} if question else {}
    return opening("t", alerts)


@pytest.fixture
def run(folder, services):
    def run(server, *, question=None, hourly=None, deadline=120, given=None, **settings):
        with server, closing(Model(LlmSettings(**server.settings | settings), hourly, deadline)) as model:
            return Investigator().run(start(folder, question), replace(services, model=model, **given or {}))

    return run


def written(report):
    return WRITTEN in report.summary_for_human


def fell_back(report, computed):
    """The gap that says why, once it is sure that the report is the computed one."""
    fields = {"status", "summary_for_human", "hypotheses", "claims", "recommended_actions", "possible_causes"}
    assert report.model_dump(include=fields) == computed.model_dump(include=fields)
    assert not (report.model and report.model.wrote)
    return " ".join(gap.detail for gap in report.gaps if gap.source in ("model", "critic"))


class Live:
    """The recording as a live source, with `shows` between it and the reader."""

    name = "live"

    def __init__(self, folder, shows=lambda _method, _scope, table: table):
        self.recording, self.shows, self.asked = Recording(folder), shows, []
        self.given = {"sources": lambda _cluster: Sources([self], [self], [self], [self])}

    def __getattr__(self, method):
        def read(scope, audit):
            self.asked.append((method, scope))
            reading = getattr(self.recording, method)(scope, audit)
            reading.table = as_read(self.shows(method, scope, as_frame(reading.table, method)))
            return reading

        return read


@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
def test_a_conclusion_that_passes_both_layers_is_published_and_marked(run, computed, method):
    report = run(server := ScriptedModel(), structured_output=method, language="Chinese", api_key="the-key")
    assert (written(report), report.hypotheses) == (True, computed.hypotheses)
    assert report.summary_for_human == f"{WRITTEN} {computed.summary_for_human}"
    assert report.recommended_actions == [*computed.recommended_actions, "Ask the owners of payments to look."]
    added = f"recommended_actions[{len(computed.recommended_actions)}]"
    assert report.model.wrote == ["summary_for_human", "claims", added]
    assert (report.model.input_tokens, report.model.output_tokens) == (2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert [call.request.split(":")[0] for call in report.audit if call.source == "model"] == ["write", "review"]
    request = server.requests[0]
    assert (request.path, request.headers["Authorization"]) == ("/v1/chat/completions", "Bearer the-key")
    sent = json.loads(request.body).get("response_format", {"type": "function_calling"})["type"]
    assert sent == method.replace("json_mode", "json_object")
    assert all(text in server.prompts("write")[0] for text in ("in Chinese", "Runbook:"))


def test_the_critics_feedback_goes_back_and_the_retry_passes(run, computed):
    doubt = says({"supported": False, "problems": ["It is too vague."]})
    server = ScriptedModel(write=[writes(claims=[LIE]), writes()], review=[doubt, says(FINE)])
    report = run(server)
    assert server.purposes == ["write", "write", "review", "write", "review"]
    _, second, third = server.prompts("write")
    assert ("77.7" in second, "too vague" in third) == (True, True)
    assert (written(report), report.critique.retries, report.gaps) == (True, 2, computed.gaps)
    assert "77.7" not in report.model_dump_json()


@pytest.mark.parametrize(
    "script",
    [
        {"write": [writes(reason="At payments, zebra-db broke.")]},
        {"write": [writes(subject="zebra")]},
        {"write": [writes(possible_causes=[{"entity": "zebra-db", "evidence_id": "c1"}])]},
        {"review": [says({"supported": False, "problems": ["zebra"]})]},
    ],
)
def test_what_was_rejected_is_neither_shown_nor_remembered(run, computed, redis_url, script):
    with redis.Redis.from_url(redis_url) as client:
        memory = Memory(RedisCases(client))
        report = run(server := ScriptedModel(**script), given={"memory": memory})
        assert memory.recall(report.scope) == []
    assert "rejected" in fell_back(report, computed)
    assert server.purposes.count("write") == 3
    assert ("zebra" in report.model_dump_json(), WRITTEN in report.model_dump_json()) == (False, False)


def test_a_runner_up_cannot_be_made_the_cause(run, computed):
    claim = {"entity": "checkout", "evidence_id": "m2"}
    other = writes(subject="checkout", confidence="low", reason="Look at checkout.", claims=[claim])
    assert "rejected" in fell_back(run(ScriptedModel(write=[other])), computed)


def test_another_idea_is_shown_as_a_possible_cause_with_its_evidence(run):
    shown = answering(lambda p: faithful(p, possible_causes=[c for c in evidence_in(p) if c["evidence_id"] == "c1"]))
    report = run(ScriptedModel(write=[shown]))
    assert [claim.evidence_ids for claim in report.possible_causes] == [["c1"]]
    assert "c1" in [item.id for item in report.evidence]


@pytest.mark.parametrize(
    ("action", "requests", "why"),
    [
        (hang, 1, "no full answer within"),
        (drip(), 1, "no full answer within"),
        (drip(b"HTTP/1.1 200 OK\r\nX-Slow: "), 1, "no full answer within"),
        (refusal(429, "slow down", {"Retry-After": "0"}), 3, "HTTP 429"),
        (refusal(429, "slow down", {"Retry-After": "60"}), 1, "HTTP 429"),
        (refusal(401, "zebra"), 1, "HTTP 401"),
        (refusal(400, "zebra"), 4, "HTTP 400"),
        (refusal(400, "the request exceeds the available context size"), 2, "too long"),
        (reply({"error": "zebra"}), 1, "not a chat completion"),
        (reply(b"<html>zebra"), 1, "not JSON"),
        (reply(b" " * 1_100_000), 1, "over 1 MB"),
        (completion('{"subject": "payments", "claims": [], "reason": "zebra', "length"), 3, "cut off"),
        (completion("It was a zebra."), 3, "not the JSON"),
        (completion(None, refusal="zebra"), 3, "rejected"),
        (completion({"subject": "payments", "confidence": 95, "reason": "zebra"}), 3, "does not fit the schema"),
        (completion(["zebra"]), 3, "does not fit the schema"),
    ],
)
def test_a_failing_model_leaves_the_computed_report_and_a_gap(run, computed, action, requests, why):
    server = ScriptedModel(write=[action])
    report = run(server, timeout_seconds=0.5 if "within" in why else 30)
    assert why in fell_back(report, computed)
    assert (len(server.requests), report.model.calls) == (requests, requests)
    assert "zebra" not in report.model_dump_json()


def test_a_model_that_is_down_costs_no_tokens(run, computed):
    report = run(ScriptedModel(), base_url=f"http://127.0.0.1:{free_port()}/v1")
    assert "Connection refused" in fell_back(report, computed)
    assert report.model.input_tokens == 0


@pytest.mark.parametrize("first", [refusal(429, "busy", {"Retry-After": "0"}), hang_up, completion("{", "length")])
def test_a_passing_fault_is_retried(run, first):
    assert written(run(ScriptedModel(write=[first, writes()])))


def test_thoughts_and_fences_around_the_json_are_ignored_and_missing_counts_estimated(run):
    def wordy(handler):
        answer = json.dumps(faithful(server.prompts("write")[-1]))
        completion(f"<think>{{hm}}</think>\n```json\n{answer}\n```", usage=False)(handler)

    report = run(server := ScriptedModel(write=[wordy]))
    assert (written(report), report.model.estimated) == (True, True)
    assert report.model.input_tokens > INPUT_TOKENS + 500


def test_a_prompt_that_overflows_is_shrunk_once(run):
    server = ScriptedModel(write=[refusal(400, "This model's maximum context length is 512 tokens."), writes()])
    assert written(run(server))
    first, second = server.prompts("write")
    assert len(second) < 0.7 * len(first)


def anthropic(body):
    form = json.dumps(body.get("response_format"))
    return any(word in form for word in ("maxItems", "maxLength", "json_object")) and "This schema is not supported."


@pytest.mark.parametrize(
    ("objection", "requests", "sent"),
    [
        (anthropic, 3, "json_schema"),
        (lambda body: "response_format" in body and "response_format is not supported", 4, "tool_choice"),
        (lambda body: "json_object" not in str(body) and "This type is unavailable now", 5, "json_object"),
        (lambda body: "max_completion_tokens" in body and "Extra inputs are not permitted", 2, '"max_tokens": 1500'),
        (
            lambda body: "max_tokens" in body and "Use 'max_completion_tokens' instead.",
            3,
            '"max_completion_tokens": 1500',
        ),
    ],
    ids=["anthropic", "tools only", "json mode only", "mistral and ollama", "openai reasoning"],
)
def test_a_server_that_refuses_is_asked_in_its_own_dialect_from_then_on(run, objection, requests, sent):
    def strict(handler):
        words = objection(json.loads(handler.seen.body))
        (refusal(400, words) if words else writes())(handler)

    server = ScriptedModel(write=[strict])
    assert written(run(server, extra_body={"reasoning_effort": "none"}))
    review = json.loads(server.requests[-1].body)
    assert (len(server.requests), objection(review), review["reasoning_effort"]) == (requests, False, "none")
    assert sent in json.dumps(review)


@pytest.mark.parametrize("review", [refusal(404, "gone"), completion("Looks fine!")])
def test_a_conclusion_that_cannot_be_reviewed_is_not_published(run, computed, review):
    assert "could not be reviewed" in fell_back(run(ScriptedModel(review=[review])), computed)


@pytest.mark.parametrize("limit", [{"budget_seconds": 0.6}, {"deadline": 1}])
def test_all_calls_share_the_time_that_is_left(run, computed, limit):
    server = ScriptedModel(plan=[drip()], write=[drip()])
    report = run(server, question=QUESTION, timeout_seconds=1000, **limit)
    assert "wrote no conclusion" in fell_back(report, computed)


def test_no_call_may_pass_the_investigations_cap_even_after_a_resume(folder, services, computed):
    def crash():
        if server.requests:
            raise InterruptedError

    def costly(handler):
        choice = {"message": {"content": "No."}}
        reply({"choices": [choice], "usage": {"prompt_tokens": 23_000, "completion_tokens": 5}})(handler)

    investigator = Investigator(InMemorySaver())
    with ScriptedModel(write=[costly]) as server, closing(Model(LlmSettings(**server.settings))) as model:
        with pytest.raises(InterruptedError):
            investigator.run(start(folder), replace(services, model=model), crash)
        report = investigator.run(start(folder), replace(services, model=model))
    assert "max_tokens_per_investigation" in fell_back(report, computed)
    assert (len(server.requests), report.model.input_tokens) == (1, 23_000)


def test_the_hourly_cap_is_shared_and_counts_what_was_spent(run, computed, redis_url):
    with redis.Redis.from_url(redis_url) as client:
        assert written(run(ScriptedModel(), hourly=HourlyTokens(client, 4000)))
        assert sum(map(int, client.hvals(keys.TOKENS))) == 2 * (INPUT_TOKENS + OUTPUT_TOKENS)
        report = run(server := ScriptedModel(), hourly=HourlyTokens(client, 4000))
    assert "max_tokens_per_hour" in fell_back(report, computed)
    assert not server.requests


def test_concurrent_reservations_stop_at_the_cap_and_old_ones_lapse(redis_url):
    with redis.Redis.from_url(redis_url) as client, ThreadPoolExecutor(8) as pool:
        client.hset(keys.TOKENS, str(client.time()[0] // 60 - 62), 1000)
        receipts = list(pool.map(HourlyTokens(client, 1000).reserve, [100] * 30))
        assert (len(list(filter(None, receipts))), client.ttl(keys.TOKENS) > 0) == (10, True)


def test_nothing_in_the_environment_redirects_a_request_or_adds_to_it(run, monkeypatch):
    with Scripted(reply({})) as elsewhere:
        for name in "OPENAI_BASE_URL OPENAI_API_BASE OPENAI_PROXY HTTP_PROXY ALL_PROXY LANGSMITH_ENDPOINT".split():  # noqa: SIM905
            monkeypatch.setenv(name, elsewhere.url)
        for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "LANGSMITH_API_KEY"):
            monkeypatch.setenv(name, "ambient")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("LANGSMITH_TRACING", "true")
        report = run(server := ScriptedModel())
    assert (written(report), elsewhere.requests) == (True, [])
    assert not any("ambient" in str(request.headers) for request in server.requests)


def answers_with_levels(prompt):
    return faithful(prompt, answer=[claim for claim in evidence_in(prompt) if claim["evidence_id"][0] == "r"][:8])


def test_a_question_is_answered_with_levels_that_leave_the_ranking_alone(run, computed):
    plan = plans(("metrics", "payments"), ("changes", "payments"), ("metrics", "catalog"))
    report = run(ScriptedModel(plan=[plan], write=[answering(answers_with_levels)]), question=QUESTION)
    assert (report.question, report.hypotheses, report.gaps) == (QUESTION, computed.hypotheses, computed.gaps)
    assert "The memory use of catalog (memory) stayed at 180 MiB." in [claim.text for claim in report.answer]
    assert {item.strength for item in report.evidence if item.id.startswith("r")} == {0}
    assert not any("error rate of payments" in claim.text for claim in report.answer)


def test_a_question_is_answered_when_nothing_is_wrong(run, folder):
    def calm(method, _scope, table):
        return table.filter(pl.col("service") == "inventory")

    steps = [plans(("logs", "inventory"), ("traces", "inventory")), plans(("changes", "inventory"))]
    server = ScriptedModel(plan=steps, write=[answering(answers_with_levels)])
    report = run(server, question="How is inventory?", given=Live(folder, calm).given, max_tool_calls=4)
    signals = {item.id: item.signal for item in report.evidence}
    assert report.status == "inconclusive"
    assert {signals[claim.evidence_ids[0]] for claim in report.answer} == {"metrics", "logs", "traces", "changes"}


def test_without_a_model_the_report_says_that_a_question_needs_one(folder, services):
    report = Investigator().run(start(folder, QUESTION), services)
    assert (report.answer, report.model) == ([], None)
    assert "needs a language model" in report.gaps[-1].detail


def test_what_a_tool_finds_is_ranked_like_any_other_evidence(run, folder):
    def shows(method, scope, table):
        first = table.filter(pl.col("service").is_in(["storefront", "inventory"]) & (method == "metrics"))
        if "payments" in scope.focus:
            return table
        return table.filter(pl.col("service") == "inventory") if method == "logs" else first

    live = Live(folder, shows)
    known = Live(folder, lambda _m, _s, table: table.filter(pl.col("service") == "payments").head(1))
    known.name = "known"
    live.given["sources"] = lambda _cluster: Sources([live], [known], [live])
    report = run(ScriptedModel(plan=[plans(("logs", "payments"), ("runbooks", "bad release"))]), given=live.given)
    payments = next(hypothesis for hypothesis in report.hypotheses if hypothesis.subject == "payments")
    assert all(id_.startswith("r") for id_ in payments.evidence_ids)
    assert len({item.id for item in report.evidence}) == len(report.evidence)
    assert len({passage.text for passage in report.runbooks}) == len(report.runbooks)


def test_only_calls_within_the_policy_are_made_and_all_are_audited(run, folder):
    planned = {
        ("shell", "echo hello"): "no such tool",
        ("traces", "catalog"): "not allowed",
        ("logs", "vault"): "not a part of this investigation",
        ("logs", 'catalog"} or {job=~".+'): "not a part of this investigation",
        ("logs", "catalog"): "ok",
        ("logs", " catalog"): "repeats",
        ("metrics", "catalog"): "ok",
        ("metrics", "checkout"): "budget is spent",
    }
    extra = {"tool": "logs", "target": "checkout", "cluster": "other", "end": "2099-01-01T00:00:00Z"}
    live, server = Live(folder), ScriptedModel(plan=[plans(*planned, extra, "logs")])
    report = run(server, question=QUESTION, given=live.given, tools=["logs", "metrics"], max_tool_calls=2)
    audited = {call.request: call.outcome for call in report.audit if call.source == "tools"}
    for (tool, target), outcome in planned.items():
        assert outcome in audited.pop(json.dumps({"tool": tool, "target": target}))
    assert list(audited.values()) == ["refused: its arguments do not fit the tool"] * 2
    assert sorted(method for method, _ in live.asked[4:]) == ["logs", "metrics"]
    assert all(scope == report.scope.model_copy(update={"focus": ("catalog",)}) for _, scope in live.asked[4:])


@pytest.mark.parametrize(("seconds", "gap"), [(0.2, "The logs tool gave no result within 0.2 s."), (60, "it broke")])
def test_a_slow_or_failing_tool_is_a_gap(run, folder, seconds, gap):
    def shows(_method, scope, table):
        if scope.focus:
            released.wait(None if "no result" in gap else 0)
            raise SourceError("it broke")
        return table

    released, server = threading.Event(), ScriptedModel(plan=[plans(("logs", "catalog"))])
    with ExitStack() as stack:
        stack.callback(released.set)
        given = Live(folder, shows).given
        report = run(server, question=QUESTION, given=given, tools=["logs"], tool_timeout_seconds=seconds)
    assert (report.gaps[0].detail, written(report)) == (gap, True)


@pytest.mark.parametrize(
    ("review", "statuses", "words"),
    [
        ([says(FINE)], ["ok"], "scripted answered"),
        ([*[refusal(400, "no schemas here")] * 2, says(FINE)], ["ok", "warn"], "refuses json_schema"),
        ([refusal(404, "no such model, key the-key-123")], ["fail"], "no such model"),
        ([completion("Hello!")], ["fail"], "answers, but"),
    ],
)
def test_the_doctor_says_what_is_wrong_with_the_model(review, statuses, words):
    with ScriptedModel(review=review) as server:
        found = list(probe_model(LlmSettings(**server.settings, api_key="the-key-123")))
    assert [status for status, _, _ in found] == statuses
    assert (words in str(found), "the-key-123" in str(found)) == (True, False)
