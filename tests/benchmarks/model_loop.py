"""The research loop on replayed clusters, with each check that finds the cause switched off.

python -m tests.benchmarks.model_loop CLUSTERS [EVERY [scripted|llama]]

CLUSTERS holds `cases` and `kube_replay.py`. Each right answer is also corrupted, to try the critic's code.
"""

import json
import random
import runpy
import sys
import tempfile
import threading
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tests.support.corruptions import corrupted, objections_to
from tests.support.investigator import conclude, investigator
from tests.support.llama import Llama
from tests.support.model import prompt_of
from worker.checks.base import built_in
from worker.domain.alerts import parse_notification
from worker.domain.triage import saved_alerts
from worker.graph.builder import build_graph
from worker.graph.investigator import Investigator, opening
from worker.llm.model import Model
from worker.runtime.offline import offline_services
from worker.runtime.wiring import open_sources
from worker.settings import Settings
from worker.settings.llm import LlmSettings


@contextmanager
def replayed(clusters, case):
    replay = runpy.run_path(str(clusters / "kube_replay.py"))
    with replay["Replay"](0, replay["Case"](case)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = Settings(sources={"kubernetes": {"url": f"http://127.0.0.1:{server.server_port}"}})
        sources = open_sources(settings.sources)
        alerts = saved_alerts(parse_notification(json.dumps(server.case.read("alert.json")).encode()))
        with closing(sources.objects):
            yield opening("t", alerts), replace(offline_services(settings), sources=lambda _: sources)
        server.shutdown()


def switch_off(start, services, culprit):
    """Takes checks away until none points at the culprit, and gives the report that is left."""
    while True:
        report = Investigator().run(start, services)
        ids = [id_ for each in report.hypotheses if each.subject == culprit for id_ in each.evidence_ids]
        if not (deciding := {item.check for item in report.evidence if item.id in ids} & built_in().keys()):
            return report
        for check in deciding:
            del built_in()[check]


def first(report):
    return report.hypotheses[0].subject if report.status == "diagnosed" else None


def main(clusters, every="10", kind="scripted"):
    counts, tokens, dice = Counter(), [], random.Random(1)
    with tempfile.TemporaryDirectory() as folder, Llama(Path(folder), context=4096) as llama:
        for case in sorted((Path(clusters) / "cases").iterdir())[:: int(every)]:
            truth = json.loads((case / "truth.json").read_text())
            if not truth["decidable"] or truth["kind"] not in ("Deployment", "Service"):
                continue
            with ExitStack() as stack, replayed(Path(clusters), case) as (start, services), patch.dict(built_in()):
                server = llama if kind == "llama" else stack.enter_context(investigator())
                plain = switch_off(start, services, truth["name"])
                limits = {"timeout_seconds": 250, "budget_seconds": 750, "max_steps": 2 if kind == "llama" else 4}
                model = stack.enter_context(closing(Model(LlmSettings(**server.settings, **limits))))
                report = Investigator().run(start, services := replace(services, model=model))
                right = first(report) == truth["name"]
                counts.update(cases=1, right=right, wrong=not right and first(report) != first(plain))
                counts.update(worse=not right and report.hypotheses[:1] != plain.hypotheses[:1])
                print(
                    case.name, truth["fault"], truth["name"], "->", first(report), report.critique.problems, flush=True
                )
                if kind == "scripted":
                    tokens.append(sum(llama.count(prompt_of(request)) for request in server.requests))
                written = server.prompts("write") if kind == "scripted" else []
                if written and (answer := conclude(written[0]))["subject"] == truth["name"]:
                    state = build_graph().invoke(start, context=services)
                    counts.update(right_rejected=bool(objections_to(answer, state)))
                    for what, false, changed in corrupted(answer, state, dice):
                        counts.update({"corrupted": 1, f"passed: {what}": not objections_to(false, changed)})
    print(dict(counts), f"median input tokens {median(tokens):.0f}, most {max(tokens)}" if tokens else "")


if __name__ == "__main__":
    main(*sys.argv[1:])
