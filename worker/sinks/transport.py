"""Posting to a sink, and what its refusals mean."""

import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Literal

import httpx2

from worker.domain.errors import InputError
from worker.domain.masking import mask_text
from worker.sinks.message import DIGEST_CHARACTERS, Message
from worker.sources.one_request import send_once

TIMEOUT_SECONDS = 15  # for a whole request: within a worker's turn at the sink
MAX_REPLY_BYTES = 256 * 1024  # Slack's reply repeats the message
MAX_RETRY_AFTER_SECONDS = 3600

# outage: try again soon. setup: every message would be refused, so keep them all. message: give this one up.
Trouble = Literal["outage", "setup", "message"]
Handle = dict[str, str]


class SinkError(Exception):
    """The text never holds the address, which for an incoming webhook is the secret."""

    def __init__(self, text: str, trouble: Trouble, retry_after: float = 0) -> None:
        super().__init__(text)
        self.trouble, self.retry_after = trouble, retry_after


class Sink(ABC):
    pause_seconds = 0.0  # between two messages
    digest_characters = DIGEST_CHARACTERS
    everything = False  # whether it takes each report and resolution
    pages = False  # whether a message calls somebody, until an update ends it

    @abstractmethod
    def post(self, message: Message, delivery_id: str) -> Handle:
        """Returns what `update` needs, or nothing if a message cannot be changed."""

    def update(self, handle: Handle, message: Message) -> None:
        raise NotImplementedError("only for a sink that gives handles")

    def send_copy(self) -> bool:
        """Tries the outbox's next copy again, and tells whether all have it now."""
        return False


class Poster:
    def __init__(self, ca_file: Path | None) -> None:
        try:
            self._trust = ssl.create_default_context(cafile=ca_file)
        except OSError:
            raise InputError(f"ca_file {ca_file} holds no readable PEM certificate") from None

    def __call__(self, url: object, body: bytes, headers: Mapping[str, str]) -> bytes:
        headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "sre-rca", **headers}
        request = httpx2.Request("POST", str(url), content=body, headers=headers)
        # HTTPS_PROXY applies to https only: chat is usually outside the network, and the proxy sees no content.
        use_proxy = request.url.scheme == "https"
        try:
            response, reply = send_once(
                request, trust=self._trust, seconds=TIMEOUT_SECONDS, reply_bytes=MAX_REPLY_BYTES, use_proxy=use_proxy
            )
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise SinkError("HTTPS_PROXY or ALL_PROXY is not the address of an HTTP proxy", "setup") from None
        except httpx2.HTTPError as error:
            raise SinkError(f"no answer: {type(error).__name__}", "outage") from None
        if not response.is_success:
            raise _refusal(response, reply)
        return reply


def _refusal(response: httpx2.Response, reply: bytes) -> SinkError:
    status, said = response.status_code, reply.decode(errors="replace").strip()
    text = f"HTTP {status}" + (f" {mask_text(said)}" if said.isidentifier() and len(said) < 60 else "")
    trouble = trouble_of(status)
    wait = _seconds_until(response.headers.get("Retry-After", "")) if trouble == "outage" else 0
    return SinkError(text, trouble, min(wait, MAX_RETRY_AFTER_SECONDS))


def trouble_of(status: int) -> Trouble:
    if status in (408, 429) or status >= 500:
        return "outage"
    return "message" if status in (400, 409, 413, 422) else "setup"


def _seconds_until(retry_after: str) -> float:
    if date := parsedate_tz(retry_after):
        return mktime_tz(date) - time.time()
    return float(retry_after) if retry_after.isdecimal() else 0
