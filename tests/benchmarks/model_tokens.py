"""Input tokens of an investigation, by llama.cpp's tokenizer and chat template, for models good and bad.

python -m tests.benchmarks.model_tokens INCIDENTS [RUNBOOKS]
"""

import json
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median

import httpx2

from tests.support.llama import Llama
from tests.support.model import ScriptedModel, answering, prompt_of, says, writes
from worker.domain.triage import saved_alerts
from worker.graph.investigator import Investigator, opening
from worker.llm.model import Model
from worker.llm.tokens import estimate
from worker.runtime.offline import offline_services, with_recording
from worker.settings import Settings
from worker.settings.llm import LlmSettings
from worker.sources.recording import Recording

OBJECTION = "The claims show that two things happened at about the same time, but not that one caused the other."


def reads_three(prompt):
    """Never content: it reads each signal in turn, for as long as it is allowed to."""
    tools = re.findall(r"(?m)^(metrics|logs|traces|changes): ", prompt)
    names = list(dict.fromkeys(re.findall(r"(?m)^\[\w+\] \((.*?)\) ", prompt)))
    calls = ({"tool": tool, "target": name} for name in names for tool in tools)
    keep = re.findall(r"(?m)^\[(r\d+)\]", prompt)[:4]
    return {"keep": keep, "calls": [call for call in calls if json.dumps(call) not in prompt][:3]}


def ranking(report):
    """Without the evidence ids, of which a long report keeps those that its conclusion cites."""
    return [(h.subject, h.fault, h.confidence, h.score) for h in report.hypotheses]


MODELS = {
    "faithful": {},
    "always rejected in code": {"write": [writes(subject="nobody", reason="It was nobody-db, by 99 s.")]},
    "always rejected in review": {"review": [says({"supported": False, "problems": [OBJECTION] * 3})]},
}


def main(incidents, runbooks=None):
    base, investigator = offline_services(Settings(runbooks={"path": runbooks})), Investigator()
    rows, ratios = defaultdict(list), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Llama(Path(folder)) as llama,
        httpx2.Client(base_url=llama.url) as http,
    ):
        count = cache(llama.count)
        for file in sorted(Path(incidents).rglob("alert.json")):
            recording = Recording(file.parent)
            start, services = opening("t", saved_alerts(recording.notification())), with_recording(base, recording)
            plain = investigator.run(start, services)
            for name, script in MODELS.items():
                with (
                    ScriptedModel(plan=[answering(reads_three)], **script) as server,
                    closing(Model(LlmSettings(**server.settings))) as model,
                ):
                    report = investigator.run(start, replace(services, model=model))
                messages = schemas = 0
                for request in server.requests:
                    body = json.loads(request.body)
                    size = count(http.post("/apply-template", json={"messages": body["messages"]}).json()["prompt"])
                    ratios.append(estimate(prompt_of(request)) / size)
                    messages += size
                    schemas += count(json.dumps(body["response_format"]["json_schema"]["schema"], separators=",:"))
                wrote = bool(report.model and report.model.wrote)
                rows[f"{name}, {'with' if 'plan' in server.purposes else 'without'} the loop"].append(
                    (messages, messages + schemas, wrote, ranking(report) == ranking(plain))
                )
    for name, found in sorted(rows.items()):
        messages, with_schemas, wrote, same = zip(*found, strict=True)
        print(
            f"{name}: median {median(messages):.0f} (with schemas {median(with_schemas):.0f}), most {max(messages)}; "
            f"published {sum(wrote)}, same hypotheses {sum(same)}, of {len(found)}"
        )
    print(f"estimate / count: {min(ratios):.2f} to {max(ratios):.2f}, median {median(ratios):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
