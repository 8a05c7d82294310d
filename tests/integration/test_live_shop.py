"""The example shop, run as `make demo-live` runs it. Each fault has a shop of its own, and all run at once."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

import httpx2
import pytest

from deploy.shop.layout import SCENARIOS
from deploy.shop.servers import PROGRAMS
from tests.support.servers import ROOT, program, wait_for

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(sys.platform != "linux", reason="prometheus-client reads CPU and memory from /proc"),
]

# fault: the alert, the cause and its kind
EXPECTED = {
    "cpu": ("ShopSlow", "checkout", "cpu"),
    "latency": ("ShopSlow", "payments", "latency"),
    "deploy": ("ShopFailing", "payments", "deploy"),
    "memory": ("ShopSlow", "catalog", "memory"),
    "redis": ("ShopSlow", "redis", "latency"),
}


class Demo:
    """In a process group of its own, which shows whether anything outlives it."""

    def __init__(self, folder, *arguments):
        self.temporary, self._out, self._err = folder / "tmp", folder / "out", folder / "err"
        self.temporary.mkdir()
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "deploy.shop.demo", "--json", *arguments],
                cwd=ROOT,
                env=os.environ | {"TMPDIR": str(self.temporary)},
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def said(self):
        return self._err.read_text()

    def url(self, name):
        wait_for(lambda: "Shoppers come" in self.said or self.process.poll() is not None, 150, "the shop to open")
        assert self.process.poll() is None, self.said
        return re.search(rf"{name} +(http://\S+)", self.said)[1]

    def report(self):
        assert self.process.wait() == 0, self.said
        return json.loads(self._out.read_text())

    def assert_nothing_is_left(self):
        with pytest.raises(ProcessLookupError):
            os.killpg(self.process.pid, 0)
        assert not list(self.temporary.iterdir())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    for server in ("redis", "prometheus", "alertmanager", "jaeger"):
        program(*PROGRAMS[server])
    with ExitStack() as running:
        yield {name: running.enter_context(Demo(tmp_path_factory.mktemp(name), "--fault", name)) for name in EXPECTED}


def test_a_rollback_ends_a_bad_deploy_and_ctrl_c_leaves_nothing(demos, tmp_path):
    """It comes first, and so runs while the other shops build their baselines."""
    demos["cpu"].url("Fault switch")  # starting up is what takes the CPU
    with Demo(tmp_path, "--baseline", "1800") as demo, httpx2.Client(trust_env=False, timeout=60) as http:
        switch, prometheus = demo.url("Fault switch"), demo.url("Prometheus")

        def rate(status):
            matchers = f'service="frontend",http_response_status_code="{status}"'
            series = f"http_server_request_duration_seconds_count{{{matchers}}}"
            reply = http.get(f"{prometheus}/api/v1/query", params={"query": f"sum(rate({series}[6s]))"})
            return next((float(found["value"][1]) for found in reply.json()["data"]["result"]), None)

        assert http.post(f"{switch}/services/payments/rollback").json() == {"error": "payments has no earlier version"}
        assert http.post(f"{switch}/faults/cpu/nobody").status_code == 400
        assert http.post(f"{switch}/faults/flood").status_code == 404
        assert http.post(f"{switch}/faults/cpu", headers={"Origin": "null"}).status_code == 403
        assert http.get(switch).json()["faults"] == {}

        assert http.post(f"{switch}/faults/deploy").json()["versions"]["payments"] == "1.1.0"
        assert http.post(f"{switch}/services/payments/restart").json()["faults"] == {"payments": "deploy"}
        wait_for(lambda: rate(502), what="failed requests")
        assert http.post(f"{switch}/services/payments/rollback").json()["versions"]["payments"] == "1.0.0"
        wait_for(lambda: rate(502) == 0 and rate(200), what="the failures to end")

        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(30) == 128 + signal.SIGINT
        assert "Traceback" not in demo.said
        demo.assert_nothing_is_left()


@pytest.mark.parametrize("fault", EXPECTED)
def test_the_report_names_the_cause_and_not_the_harmless_deploy(demos, fault):
    report = demos[fault].report()
    told = "\n".join([report["summary_for_human"], *map(str, report["hypotheses"])])
    told += "".join(f"\n{item['id']} {item['strength']:.2f} {item['summary']}" for item in report["evidence"])
    assert report["hypotheses"], told
    first = report["hypotheses"][0]

    assert (report["scope"]["subject"], report["status"]) == ("frontend", "diagnosed"), told
    assert (report["scope"]["alertname"], first["subject"], first["fault"]) == EXPECTED[fault], told
    assert {"prometheus", "jaeger"} <= {item["source"] for item in report["evidence"]}, told

    bystander = SCENARIOS[fault].bystander
    (harmless,) = [item for item in report["evidence"] if (item["signal"], item["subject"]) == ("changes", bystander)]
    assert harmless["id"] not in first["evidence_ids"], told
    assert not [step for step in report["recommended_actions"] if bystander in step and "roll" in step.lower()]
    demos[fault].assert_nothing_is_left()
