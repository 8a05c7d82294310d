"""What the faults are done to: Redis, a producer and workers under a supervisor, a sender and a sink."""

import itertools
import json
import queue
import random
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx2

from tests.support.payloads import alert, payload
from tests.support.scripted import Scripted, hang_up, reply
from tests.support.sentinel import SentinelGroup
from tests.support.servers import free_port, wait_for
from tests.support.stack import BIN, Stack
from worker.settings import Settings
from worker.sinks.health import sink_health
from worker.store.connection import connect
from worker.store.threads import PRIORITIES, Threads

SLOTS = 8
PATIENCE_SECONDS = 600  # for any one step, on a machine that is busy with other things
# Shorter than the defaults, so that a poison alert runs its course within the run.
TIMES = {"worker__backoff_seconds": 1, "worker__deadline_seconds": 20, "worker__stop_seconds": 5}


class Rig(ExitStack):
    def __init__(self, folder, seed, *, saver, workers=3, sentinel=False, **settings):
        super().__init__()
        self.folder, self.dice, self.saver = folder, random.Random(seed), saver
        self.stack = self.enter_context(Stack(folder, modules=saver == "official", **TIMES | settings))
        self.redis = self.stack.redis
        self.sink_down, self.announced = False, Counter()  # the threads whose reports the sink has taken
        self._sink = self.enter_context(Scripted(self._receive))
        webhook = {"url": self._sink.url, "secret": "s3cret", "everything": True}
        self.stack.settings["sinks"] = json.dumps({"all": {"webhook": webhook}})
        through = None
        if sentinel:
            self.group = self.enter_context(SentinelGroup(folder, self.redis, modules=saver == "official"))
            self.replica, through = self.group.replica, self.group.settings
            self.stack.settings["redis_sentinel"] = json.dumps(through)
        self.client = self.enter_context(connect(Settings(redis_url=self.redis.url, redis_sentinel=through)))
        self.threads = Threads(self.client)

        self.receipts = {}  # the subject of every 202, by thread id
        self.poisons = set()  # subjects
        self.failovers = 0
        self.refusals = 0  # 503s
        self.stale_attempts = 0  # that were made to go on while their thread was another worker's
        self.every_worker = []  # dead ones too
        self._numbers, self._outbox = itertools.count(), queue.Queue()
        self._port, self._closing = free_port(), threading.Event()
        self.producer = self._producer()
        self.workers = [self._worker() for _ in range(workers)]
        self.callback(self._stop_processes)
        self._beside(self._supervise)
        self._beside(self._deliver)

    def send(self, subject, namespace=None, **labels):
        """Each subject is a group, and a namespace, of its own."""
        body = payload(alert(service=subject, namespace=namespace or subject, **labels), group=subject)
        self._outbox.put((subject, body))

    def subject(self, kind):
        return f"{kind}-{next(self._numbers)}"

    def feed(self, count):
        """A third are of one storm, a tenth are critical, and a tenth are sent twice."""
        for _ in range(count):
            subject, severity = self.subject("service"), "critical" if self.dice.random() < 0.1 else "warning"
            namespace = "storm" if self.dice.random() < 1 / 3 else None
            for _ in range(1 + (self.dice.random() < 0.1)):
                self.send(subject, namespace, severity=severity)

    def hold(self):
        """Sends an alert whose investigation waits until the returned file is deleted."""
        gate = self.folder / self.subject("held")
        gate.touch()
        self.send(gate.name, severity="critical")
        return gate

    def holders(self, gate):
        return [worker for worker in self.workers if gate.with_suffix(f".{worker.child.pid}").exists()]

    def thread_of(self, subject):
        return next((id_ for id_, own in self.receipts.copy().items() if own == subject), None)

    def backlog(self):
        return self._outbox.unfinished_tasks + sum(self.threads.backlog(name).size for name in PRIORITIES)

    def wait(self, check, what):
        return wait_for(check, PATIENCE_SECONDS, what)

    def ready_workers(self):
        return [worker for worker in self.workers if worker.alive and "worker started" in worker.output]

    def sink_lag(self):
        return sink_health(self.client, ["all"])[0].lag_seconds

    def _receive(self, handler):
        self._sink.requests.clear()
        if self.sink_down:
            hang_up(handler)
            return
        if (message := json.loads(handler.seen.body))["type"] == "report":
            self.announced[message["thread_id"]] += 1
        reply({})(handler)

    def _producer(self):
        process = self.stack.spawn([BIN / "sre-rca-producer", "serve"], "producer", {"producer__port": self._port})
        process.port = None  # a fault may end it before it listens
        return process.start()

    def _worker(self):
        settings = {"worker__metrics_port": 0, "worker__concurrency": SLOTS}
        name = f"worker-{len(self.every_worker)}"
        process = self.stack.spawn([sys.executable, "-m", "tests.chaos.worker", "worker"], name, settings)
        process.port = None
        self.every_worker.append(process.start())
        return process

    def _stop_processes(self):
        for process in (self.producer, *self.workers):
            process.stop()

    def _beside(self, step):
        def repeat():
            while not self._closing.is_set():
                step()

        thread = threading.Thread(target=repeat)
        thread.start()
        self.callback(thread.join)
        self.callback(self._closing.set)

    def _supervise(self):
        self.workers = [worker if worker.alive else self._worker() for worker in self.workers]
        self.producer = self.producer if self.producer.alive else self._producer()
        time.sleep(0.2)

    def _deliver(self):
        """As Alertmanager does: again and again, until the answer is 202. One group does not hold up another."""
        try:
            subject, body = self._outbox.get(timeout=0.1)
        except queue.Empty:
            return
        answer = None
        with suppress(httpx2.TransportError):
            answer = self.stack.http.post(f"http://127.0.0.1:{self._port}/v1/alerts", json=body)
            self.refusals += answer.status_code == 503
        if answer and answer.status_code == 202:
            self.receipts.setdefault(answer.json()["thread_id"], subject)
        else:
            self._outbox.put((subject, body))
            time.sleep(0.02)
        self._outbox.task_done()
