"""The whole graph against a real llama.cpp server, whose tiny model is wrong more often than not."""

from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.llama import Llama
from tests.support.payloads import T0
from worker.cli.demo_incident import write_incident
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.llm.errors import PromptTooLongError
from worker.llm.model import Consultation, Model
from worker.llm.prompts import REVIEW, Prompt
from worker.llm.replies import Review
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.settings.llm import LlmSettings
from worker.sources.recording import Recording

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with Llama(tmp_path_factory.mktemp("llama"), context=2048) as llama:
        # Time limits out of the way, so that a busy machine changes nothing; tokens bound the test's length.
        limits = {"timeout_seconds": 250, "budget_seconds": 750, "max_prompt_tokens": 800, "max_output_tokens": 150}
        with closing(Model(LlmSettings(**llama.settings, **limits, max_steps=1))) as model:
            yield model


def test_a_tiny_model_runs_the_whole_graph_and_cannot_spoil_the_diagnosis(model, tmp_path):
    write_incident(tmp_path, T0)
    recording = Recording(tmp_path)
    alerts = saved_alerts(recording.notification())
    alerts[0].annotations["user_question"] = "Is catalog healthy?"
    services = with_recording(offline_services(Settings()), recording)
    computed = Investigator().run(opening("t", alerts), services)
    report = Investigator().run(opening("t", alerts), replace(services, model=model))

    assert (report.status, report.hypotheses) == ("diagnosed", computed.hypotheses)
    calls = [call for call in report.audit if call.source == "model"]
    assert [*dict.fromkeys(call.request.split(":")[0] for call in calls)][:2] == ["plan", "write"]
    assert all(call.outcome == "ok" or "cut off" in call.outcome for call in calls)
    assert (report.model.estimated, 500 < report.model.input_tokens <= 11_000) == (False, True)
    assert "payments" in report.summary_for_human
    if not report.model.wrote:
        assert (report.summary_for_human, report.claims) == (computed.summary_for_human, computed.claims)


def test_the_servers_own_overflow_is_recognised(model):
    with pytest.raises(PromptTooLongError):
        Consultation(model).ask("review", lambda _tokens: Prompt(REVIEW, "word " * 3000), Review)
