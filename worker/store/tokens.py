"""The model tokens that all workers have spent in the last hour."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from worker.store import keys
from worker.store.lua import SCRIPTS

if TYPE_CHECKING:
    import redis


class HourlyTokens:
    """A call reserves the most that it can cost, so that concurrent calls cannot pass the cap together."""

    def __init__(self, client: redis.Redis, cap: int) -> None:
        self._script = client.register_script((SCRIPTS / "tokens.lua").read_text())
        self._cap = cap

    def reserve(self, tokens: int) -> int | None:
        """A receipt for `settle`, or None if the hour has no room."""
        return cast("int | None", self._script([keys.TOKENS], [self._cap, tokens]))

    def settle(self, receipt: int, reserved: int, spent: int) -> None:
        self._script([keys.TOKENS], [self._cap, spent - reserved, receipt])
