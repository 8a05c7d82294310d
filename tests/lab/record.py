"""Runs the lab and records it: `python -m tests.lab.record FILE FAULT...`, as root. The fault `quiet` does nothing."""

import json
import lzma
import os
import sys
import tempfile
import threading
import time
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path

import httpx2

import tests.lab.ticket_faults  # noqa: F401
from tests.lab.estate import Estate
from tests.lab.faults import FAULTS

BASELINE_SECONDS, FAULT_SECONDS, APART_SECONDS = 200, 110, 300
# No network but loopback, mounts that nobody else sees, and no process outlives the first.
ISOLATED = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Recorder(HTTPServer):
    """Takes Alertmanager's notifications, and follows the logs as a shipper would."""

    def __init__(self, lab):
        super().__init__(("127.0.0.1", 9999), Webhook)
        self.alerts, self.lines, self.runs, self.started = [], [], [], time.time()
        self.scrape_seconds = lab.scrape_seconds
        names = [name for name in lab.programs if not any(part in name for part in lab.unlogged)]
        self._logs = {name: (lab.folder / f"{name}.log").open(errors="replace") for name in names}
        for log in self._logs.values():
            log.read()
        threading.Thread(target=self.serve_forever, args=[0.25], daemon=True).start()

    def service_actions(self):
        for name, log in self._logs.items():
            self.lines += [(round(time.time(), 2), name, line.rstrip()) for line in log if line.strip()]

    def save(self, path):
        query = {"query": f'{{job!="",__name__!~"ALERTS.*"}}[{int(time.time() - self.started)}s]'}
        found = httpx2.get("http://127.0.0.1:9090/api/v1/query", params=query, timeout=120, trust_env=False).json()
        series = [
            (each["metric"], _steps([round(at) for at, _ in each["values"]]), [value for _, value in each["values"]])
            for each in found["data"]["result"]
        ]
        whole = {"runs": self.runs, "alerts": self.alerts, "lines": self.lines, "series": series}
        whole["scrape_seconds"] = self.scrape_seconds
        path.write_bytes(lzma.compress(json.dumps(whole).encode(), preset=1))


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.alerts.append((time.time(), json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
        self.send_response_only(200)
        self.end_headers()


def _steps(numbers):
    return [after - before for before, after in pairwise([0, *numbers])]


def record(path, names):
    with tempfile.TemporaryDirectory(prefix="lab-") as folder:
        (estate,) = {FAULTS[name][3] for name in names if name in FAULTS} or {Estate}
        lab = estate(Path(folder))
        lab.build()
        time.sleep(15)  # the first requests are slow
        recorder = Recorder(lab)
        for number, name in enumerate(names):
            time.sleep(max(0, recorder.started + BASELINE_SECONDS + number * APART_SECONDS - time.time()))
            do, culprit, mechanism, _ = FAULTS.get(name, (nullcontext, None, None, None))
            start = time.time()
            with do(lab):
                time.sleep(FAULT_SECONDS)
            recorder.runs.append({"name": name, "culprit": culprit, "fault": mechanism, "start": start})
            recorder.save(path)
            print(name, [each["groupLabels"]["alertname"] for at, each in recorder.alerts if at > start], flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 3 or set(sys.argv[2:]) - {*FAULTS, "quiet"}:
        sys.exit(f"{__doc__}\nThe faults: {' '.join(FAULTS)}")
    if os.getpid() != 1:
        os.execvp("unshare", [*ISOLATED, sys.executable, "-m", "tests.lab.record", *sys.argv[1:]])
    record(Path(sys.argv[1]), sys.argv[2:])
