"""Runs the queue's scripts, each behind the prelude that they share."""

from __future__ import annotations

import json
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from worker.store import keys

if TYPE_CHECKING:
    import redis

SCRIPTS = files("worker.store") / "scripts"
KEY_NAMES = ", ".join(f"{name} = '{value}'" for name, value in vars(keys).items() if name.isupper())


class Script:
    def __init__(self, client: redis.Redis, name: str) -> None:
        sources = [(SCRIPTS / f"{part}.lua").read_text() for part in ("prelude", name)]
        self._script = client.register_script("\n".join([f"local KEY = {{ {KEY_NAMES} }}", *sources]))

    def __call__(self, *values: str | bytes, **named: object) -> Any:
        return self.on(None, *values, **named)

    def on(self, client: redis.Redis | None, /, *values: str | bytes, **named: object) -> Any:
        return self._script(args=[json.dumps(named), *values], client=client)


def ms(seconds: float) -> int:
    return round(seconds * 1000)
