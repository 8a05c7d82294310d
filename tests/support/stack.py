"""The product's own processes, started as a user starts them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx2
import redis
from prometheus_client.parser import text_string_to_metric_families

from tests.support.key_bounds import expect_bounded_if_up
from tests.support.servers import ROOT, Process, RedisServer, free_port, wait_for
from worker.store import keys
from worker.store.threads import Threads

BIN = Path(sys.executable).parent


def environment(**settings):
    return os.environ | {f"SRE_RCA_{name.upper()}": str(value) for name, value in settings.items()}


def command(*arguments, program="sre-rca", **settings):
    return subprocess.run(
        [BIN / program, *map(str, arguments)],
        env=environment(**settings),
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
        check=False,
    )


def lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def scrape(port):
    """Samples by name and label values, as in {("sre_rca_backlog", "normal"): 3}."""
    families = text_string_to_metric_families(httpx2.get(f"http://127.0.0.1:{port}/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


class Stack(ExitStack):
    """A Redis of its own, and the producers and workers that a test starts on it.

    At the end, a key that would stay for ever fails the test.
    """

    def __init__(self, folder, *redis_arguments, modules=False, **settings):
        super().__init__()
        self.folder = folder
        self.redis = self.enter_context(RedisServer(folder, *redis_arguments, modules=modules))
        self.push(lambda failure, *_: None if failure else expect_bounded_if_up(self.redis.url))
        self.client = self.enter_context(redis.Redis.from_url(self.redis.url, protocol=2))
        self.http = self.enter_context(httpx2.Client(timeout=30))
        self.threads = Threads(self.client)
        self.settings = {"redis_url": self.redis.url} | settings

    def spawn(self, arguments, port, settings):
        env = environment(**self.settings | settings) | {"PYTHONPATH": str(ROOT)}
        return Process(arguments, self.folder / f"{port}.log", env=env, port=port, cwd=self.folder)

    def producer(self, **settings):
        port = free_port()
        self.webhook = f"http://127.0.0.1:{port}/v1/alerts"
        process = self.spawn([BIN / "sre-rca-producer", "serve"], port, {"producer__port": port} | settings)
        return self.enter_context(process)

    def worker(self, arguments=(BIN / "sre-rca", "worker"), **settings):
        port = free_port()
        return self.enter_context(self.spawn(arguments, port, {"worker__metrics_port": port} | settings))

    def puppet_worker(self, **settings):
        """A real worker whose sources the test steers: see `tests.support.puppet`."""
        return self.worker([sys.executable, "-m", "tests.support.puppet", "worker"], **settings)

    def run(self, *arguments, **options):
        return command(*arguments, **self.settings | options)

    def post(self, payload):
        reply = self.http.post(self.webhook, json=payload)
        assert reply.status_code == 202, reply.text
        return reply.json()

    def results(self, thread_id=None):
        entries = [fields for _, fields in self.client.xrange(keys.RESULTS)]
        return [json.loads(e[b"report"]) for e in entries if thread_id in (None, e[b"thread_id"].decode())]

    def result(self, thread_id, seconds=60):
        (report,) = wait_for(lambda: self.results(thread_id), seconds, f"the report of {thread_id}")
        return report

    def dead_letter(self, thread_id, seconds=60):
        wait_for(lambda: self.threads.get(thread_id).state == "dead", seconds, f"{thread_id} to be dead")
        return self.threads.get(thread_id)
