"""A Redis, a producer and a worker as child processes on loopback, for the demos."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import redis

from worker.domain.errors import InputError
from worker.domain.report import Report, Step
from worker.store.threads import Threads

PATIENCE_SECONDS = 120


def find_redis() -> str:
    if found := shutil.which("redis-server") or shutil.which("valkey-server"):
        return found
    raise InputError(
        "the demo needs redis-server on PATH. Install it with `apt-get install redis-server`, `brew install redis` or "
        "`conda install -c conda-forge redis-server`. `sre-rca analyze` needs no server."
    )


def free_port() -> int:
    """A port left in TIME_WAIT: for a minute the system gives it to nobody else, but a server can ask for it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class PrivateStack:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._env: dict[str, str] = {}
        self._redis_port, self._producer_port = free_port(), free_port()
        self.redis_url = f"redis://127.0.0.1:{self._redis_port}/0"
        self.producer_url = f"http://127.0.0.1:{self._producer_port}"
        self.webhook = f"{self.producer_url}/v1/alerts"
        self._client = redis.Redis.from_url(self.redis_url, protocol=2)
        self.threads = Threads(self._client)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()
        for child in reversed(self._children.values()):
            child.kill()  # nothing of theirs is kept
            child.wait()

    def start(self, redis_server: str, **settings: object) -> None:
        """`settings` are named as in the environment, less SRE_RCA_. The user's own settings do not apply."""
        metrics_port = free_port()
        settings |= {
            "REDIS_URL": self.redis_url,
            "PRODUCER__PORT": self._producer_port,
            "WORKER__METRICS_PORT": metrics_port,
        }
        env = {name: value for name, value in os.environ.items() if not name.upper().startswith("SRE_RCA_")}
        env |= {f"SRE_RCA_{name}": str(value) for name, value in settings.items()}
        self._env = env
        self.spawn("redis", [redis_server, "--bind", "127.0.0.1", "--port", str(self._redis_port), "--save", ""], env)
        self.wait(lambda: is_listening(self._redis_port))
        self.spawn("worker", [sys.executable, "-m", "worker.cli", "worker"], env)
        self.spawn("producer", [sys.executable, "-m", "producers", "serve"], env)
        self.wait(lambda: is_listening(self._producer_port) and is_listening(metrics_port))

    def start_console(self) -> str:
        """Returns its address once it answers."""
        port = free_port()
        env = self._env | {"SRE_RCA_CONSOLE__PORT": str(port)}
        self.spawn("console", [sys.executable, "-m", "worker.cli", "console"], env)
        self.wait(lambda: is_listening(port))
        return f"http://127.0.0.1:{port}"

    def post(self, payload: bytes) -> str:
        import httpx2

        reply = httpx2.post(self.webhook, content=payload, trust_env=False, timeout=PATIENCE_SECONDS)
        return str(reply.raise_for_status().json()["thread_id"])

    def follow(self, thread_id: str) -> Iterator[Step]:
        """The thread's nodes as they finish, read from its checkpoints."""
        from worker.checkpoints.choice import open_saver
        from worker.graph.investigator import Investigator

        investigator = Investigator(open_saver(self._client))
        shown: list[Step] = []
        for _ in self._polls():
            report = self.report(thread_id)
            for step in report.path if report else investigator.position(thread_id).path:
                if step not in shown:
                    shown.append(step)
                    yield step
            if report:
                return
            if error := self.threads.get(thread_id).error:
                raise InputError(f"the demo's investigation failed: {error}")

    def report(self, thread_id: str) -> Report | None:
        return self.threads.report(thread_id)

    def spawn(self, name: str, command: list[str], env: dict[str, str]) -> None:
        """Starts a child that is watched and stopped with the others."""
        with (self._folder / f"{name}.log").open("wb") as log:
            self._children[name] = subprocess.Popen(
                command, cwd=self._folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait(self, ready: Callable[[], bool]) -> None:
        next(True for _ in self._polls() if ready())

    def expect_all_alive(self) -> None:
        for name, child in self._children.items():
            if child.poll() is not None:
                lines = (self._folder / f"{name}.log").read_text(errors="replace").splitlines()
                raise InputError(f"the demo's {name} stopped: {' '.join(lines[-2:])}")

    def _polls(self) -> Iterator[None]:
        """Ticks for as long as every child lives and patience lasts."""
        give_up = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < give_up:
            self.expect_all_alive()
            yield
            time.sleep(0.02)
        raise InputError(f"the demo gave up after {PATIENCE_SECONDS} s")
