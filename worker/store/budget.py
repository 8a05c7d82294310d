"""How many requests all workers together have open at one backend. It is fewer while the backend is slow."""

from __future__ import annotations

import secrets
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from worker.store import keys
from worker.store.lua import SCRIPTS, ms

if TYPE_CHECKING:
    from worker.store.dispensable import Dispensable

LEAST = 3  # requests at once, however slow it is: readings must still end, and show that it has recovered
POLL_SECONDS = 0.05

Release = Callable[[bool | None], None]  # is told whether the backend struggled, if the request showed that


class Budget:
    def __init__(self, redis: Dispensable, backend: str, most: int) -> None:
        self._redis, self._key, self._most = redis, keys.BUDGET + backend, most
        self._script = redis.client.register_script((SCRIPTS / "budget.lua").read_text())

    def acquire(self, began: float, wait_seconds: float, hold_seconds: float) -> Release | None:
        """None if there was no room in time. The reading that `began` first goes first, so that some end whole."""
        ticket, give_up = secrets.token_hex(8), time.monotonic() + wait_seconds
        while not self._run("ask", ticket, began, ms(hold_seconds)):
            if time.monotonic() + POLL_SECONDS >= give_up:
                self._run("leave", ticket)
                return None
            time.sleep(POLL_SECONDS)

        def release(struggled: bool | None) -> None:
            self._run({None: "leave", True: "slow", False: "quick"}[struggled], ticket)

        return release

    def _run(self, step: str, ticket: str, *values: float) -> bool:
        """Without Redis every request may go, within its worker's own limit."""
        with self._redis.attempt() as client:
            return not client or bool(self._script([self._key], [step, ticket, self._most, LEAST, *values]))
        return True
