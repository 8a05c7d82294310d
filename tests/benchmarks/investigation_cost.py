"""CPU and memory of a worker that investigates with a scripted model, beside those of another checkout.

git worktree add ../released ce932de --detach
python -m tests.benchmarks.investigation_cost ../released [ALERTS [SEED]]

Both run in this environment, take turns, and read the same backends. Each talks to its own tests' model.
"""

import json
import random
import re
import runpy
import sys
import tempfile
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.benchmarks.queue_rig import NUMBERS, cpu_seconds, drain, newest_report, stack_in, until
from tests.benchmarks.queue_storm import SERVICES, outage_metrics, outage_spans
from tests.support.everyday import posted
from tests.support.jaeger import JaegerServer
from tests.support.payloads import T0, alert, notification
from tests.support.prometheus import PrometheusServer
from tests.support.servers import ROOT, SHARED, Process, free_port
from tests.support.stack import environment
from worker.settings import Settings
from worker.store.admission import Admission

MODEL = """
import json, signal
from tests.support.model import ScriptedModel
with ScriptedModel() as model:
    print(json.dumps(model.settings | {"max_tokens_per_hour": 10**9}), flush=True)
    signal.pause()
"""
WORKER = "from worker.cli.main import main; main()"
AT_ONCE = 4
ESTATE = SHARED / "estate" / "estate.py"


class Side(ExitStack):
    """A checkout's worker, with a Redis and a model of its own."""

    def __init__(self, checkout, folder, sources, modules=False):
        super().__init__()
        self.stack = self.enter_context(stack_in(folder, modules=modules))
        model = self.enter_context(Process([sys.executable, "-c", MODEL], self.stack.folder / "model", cwd=checkout))
        port, llm = free_port(), json.loads(until(lambda: model.output))
        told = {"llm": json.dumps(llm), "worker__metrics_port": port, "worker__share_in_storms": False, **sources}
        env = environment(**self.stack.settings | told)
        command = [sys.executable, "-c", WORKER, "worker", "--concurrency", AT_ONCE]
        self.worker = self.enter_context(Process(command, self.stack.folder / "log", env=env, port=port, cwd=checkout))

    def investigate(self, *cases):
        """The CPU seconds that it took. A case is an alert and its culprit."""
        before = cpu_seconds(self.worker)
        for sent, _ in cases:
            number = str(next(NUMBERS))
            group = notification(sent | {"labels": sent["labels"] | {"n": number}, "fingerprint": number}, group=number)
            Admission(self.stack.client, Settings()).admit(group, group.alerts[0].starts_at + timedelta(seconds=30))
        drain(self.stack)
        report = newest_report(self.stack)
        assert report["hypotheses"][0]["subject"] in [culprit for _, culprit in cases], report["summary_for_human"]
        assert report["model"]["wrote"], report["gaps"]
        return cpu_seconds(self.worker) - before

    @property
    def peak_mib(self):
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.worker.child.pid}/status").read_text())[1]) / 1024


def compare(name, other, folder, sources, cases, modules=False):
    with Side(ROOT, folder, sources, modules) as ours, Side(other, folder, sources, modules) as theirs:
        first, *rest = [[side.investigate(case) for side in (ours, theirs)] for case in cases]
        for side in (ours, theirs):
            side.investigate(*cases[:AT_ONCE])
        cpu, peak = [sum(own) / len(rest) for own in zip(*rest, strict=True)], [ours.peak_mib, theirs.peak_mib]
    print(
        f"{name}: {1000 * cpu[0]:.0f} ms against {1000 * cpu[1]:.0f}, {cpu[0] / cpu[1]:.2f} times (at most 0.5); "
        f"peak {peak[0]:.0f} MiB against {peak[1]:.0f}, {peak[0] / peak[1]:.2f} times (at most 0.7); "
        f"the first alert {1000 * first[0]:.0f} ms against {1000 * first[1]:.0f}",
        flush=True,
    )


def storm(other, folder, count, seed):
    """Fifty services with no namespace and no map in their metrics, all of them slow: every one has to be read."""
    dice = random.Random(seed)
    cases = [(alert(service=service, start=120), "db") for service in dice.choices(SERVICES, k=count)]
    with PrometheusServer(folder, history=outage_metrics(dice)) as prometheus, JaegerServer(folder) as jaeger:
        jaeger.load(outage_spans(dice))
        metrics = {"sources__prometheus__url": prometheus.url}
        compare("50 services, no map", other, folder, metrics, cases)
        compare("the same, with traces", other, folder, metrics | {"sources__jaeger__url": jaeger.url}, cases)


def estate(other, folder, count, seed, size):
    """The generated estate's fault inside the first team."""
    made, start = runpy.run_path(str(ESTATE)), int(T0.timestamp()) - 1800
    services, cases = made["lay_out"](size, seed)
    name, alerted, minute, culprit = cases["inside"]
    folder.mkdir()
    made["backfill"](folder, made["series"](services, seed), start)
    (folder / "tsdb").rename(folder / "prometheus")
    labels = {"alertname": name, "namespace": alerted.namespace, "service": alerted.name}
    sent = posted(labels, made["RULES"][name], at=datetime.fromtimestamp(start + 60 * minute, UTC))
    with PrometheusServer(folder) as prometheus:
        sources = {"sources__prometheus__url": prometheus.url}
        compare(f"an estate of {size}", other, folder, sources, [(sent, culprit.name)] * count)
        compare("the same, with the official saver", other, folder, sources, [(sent, culprit.name)] * count, True)


def main(other, alerts="20", seed="1"):
    with tempfile.TemporaryDirectory() as folder:
        given = int(alerts) + 1, int(seed)
        for size in (20, 200) if ESTATE.exists() else ():
            estate(Path(other).resolve(), Path(folder) / f"estate-{size}", *given, size)
        storm(Path(other).resolve(), Path(folder), *given)


if __name__ == "__main__":
    main(*sys.argv[1:])
