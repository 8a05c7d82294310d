"""The one HTTP client of all backends: signed in, bounded in time and size, and audited."""

from __future__ import annotations

import asyncio
import base64
import json
import os
import re
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlencode

import httpx2
import stamina

from worker.domain.alerts import digest
from worker.domain.deadline import seconds_left
from worker.domain.errors import InputError, SourceError
from worker.domain.evidence import Call
from worker.domain.masking import MASK, masked_start
from worker.settings.sources import HttpSettings
from worker.sources.access import Access
from worker.store.budget import Budget

if TYPE_CHECKING:
    from worker.store.dispensable import Dispensable

Parameters = Mapping[str, str | int | float | Sequence[str]]
Decode = Callable[[bytearray], Any]  # raises ValueError
Mask = Callable[[str, int], str]  # gives so many characters of a request, without its secrets

ATTEMPTS = 3  # of one request
RETRIES_PER_SESSION = 4  # so that a struggling backend does not get every request three times
FIRST_WAIT_SECONDS = 0.1
LONGEST_WAIT_SECONDS = 2.0  # a longer Retry-After is left to the retry of the whole investigation
QUOTED_CHARACTERS = 200  # of a backend's own error message
AUDITED_CHARACTERS = 4000  # of a request, since the audit trail is kept in every checkpoint
PASSING = re.compile(r"HTTP (?:5|408|429)|no (?:full )?answer")  # outcomes that another try may not have
OVERLOADED = ("HTTP 429", "HTTP 503", "HTTP 504")
SLOW = 0.5  # of `timeout_seconds`: a request that takes longer shows a backend that struggles
ECHO = re.compile(
    r'error when executing query=".*" on the time range \([^()]*\): '
)  # VictoriaMetrics's, before the cause
SHORTEST_SECRET = 6  # characters; masking a tenant id such as "1" would garble messages


class BackendError(SourceError):
    """A request failed. `status` is the HTTP status where the backend refused it."""

    def __init__(self, backend: str, cause: str, *, status: int | None = None, retry: bool | float = False) -> None:
        super().__init__(f"{backend}: {cause}")
        self.cause, self.status = cause, status
        self.retry = retry  # whether to, or after how many seconds


class OversizedError(BackendError):
    """The reply was larger than allowed, so a narrower request may work."""


class Backend:
    """One server, shared by all of a worker's threads.

    Requests run on an event loop of its own, because only there can one be cancelled at a deadline. A blocking
    client bounds each read, so a server that drips its headers could hold it for hours.
    """

    def __init__(self, name: str, settings: HttpSettings) -> None:
        self.name, self.settings = name, settings
        self.address = _bare(str(settings.url))  # safe to show
        self._for_browsers = _bare(str(settings.link_url or settings.url))
        try:
            self._access = Access(name, settings)
        except InputError as error:
            raise InputError(f"bad setting: {name}: {error}") from None
        self._client = httpx2.AsyncClient(
            verify=self._access.tls,
            proxy=self._access.proxy(),
            timeout=None,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
            trust_env=False,  # a proxy from the environment is not a configured address
        )
        self.slots = threading.Semaphore(settings.max_concurrent_requests)
        self.readings = threading.Semaphore(settings.max_concurrent_requests)
        self.budget: Budget | None = None
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name=f"http-{name}", daemon=True)
        self._thread.start()

    def session(self, audit: list[Call]) -> Session:
        return Session(self, audit)

    def link(self, path: str, parameters: Parameters) -> str:
        """An address for a person's browser."""
        return f"{self._for_browsers}{path}?{urlencode(parameters)}"

    def close(self) -> None:
        if self._loop.is_closed():
            return
        asyncio.run_coroutine_threadsafe(self._drain(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def send(
        self,
        method: str,
        path: str,
        seconds: float,
        *,
        params: Parameters,
        as_text: bool = False,
        decode: Decode = json.loads,
        **content: Any,
    ) -> Any:
        """One attempt at one request. Every request to a backend passes through here."""
        if self._loop.is_closed():
            raise BackendError(self.name, "the client is closed")
        headers = self._headers()
        headers.update(content.pop("headers", {}))
        query = httpx2.QueryParams(self.settings.url.query).merge(dict(params))
        request = httpx2.Request(method, self.address + path, params=query, headers=headers, **content)
        try:
            self._access.sign(request)
            response, body = asyncio.run_coroutine_threadsafe(self._exchange(request, seconds), self._loop).result()
        except InputError as error:  # credentials that are being rotated may be right again soon
            raise BackendError(self.name, str(error)) from None
        if not response.is_success:
            raise self._refusal(response, body, request.headers)
        if as_text:
            return body.decode(errors="replace")
        try:
            return decode(body) if body else None
        except (ValueError, RecursionError):
            raise BackendError(self.name, f"the reply is not JSON: is {self.address} the API's address?") from None

    async def _exchange(self, request: httpx2.Request, seconds: float) -> tuple[httpx2.Response, bytearray]:
        self._access.renew_certificate()
        try:
            async with asyncio.timeout(seconds):
                response = await self._client.send(request, stream=True)
                try:
                    return response, await self._read(response)
                finally:
                    await response.aclose()
        except TimeoutError:
            raise BackendError(self.name, f"no full answer within {seconds:.3g} s") from None
        except zlib.error:
            raise BackendError(self.name, "the reply is not valid gzip") from None
        except (httpx2.TransportError, OSError) as error:
            way = self.address + " through proxy_url" * bool(self.settings.proxy_url)
            raise BackendError(self.name, f"no answer from {way}: {_reason(error)}", retry=True) from None

    async def _read(self, response: httpx2.Response) -> bytearray:
        """Unpacks by itself, as httpx2 would inflate a whole chunk before its size could be checked."""
        limit = int(self.settings.max_reply_mb * 1e6)
        gzip = zlib.decompressobj(wbits=31) if response.headers.get("Content-Encoding") == "gzip" else None
        body, received = bytearray(), 0
        async for chunk in response.aiter_raw():
            received += len(chunk)
            body += gzip.decompress(chunk, limit + 1 - len(body)) if gzip else chunk
            if max(len(body), received) > limit:
                body.clear()  # the error's traceback keeps it until a collection
                raise OversizedError(self.name, f"the reply is over {self.settings.max_reply_mb:g} MB (max_reply_mb)")
        return body

    async def _drain(self) -> None:
        await self._client.aclose()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
        await self._loop.shutdown_asyncgens()

    def _headers(self) -> httpx2.Headers:
        headers = httpx2.Headers({"Accept": "application/json", "User-Agent": "sre-rca"})
        user, password = self._login()
        if token := self._token():
            headers["Authorization"] = f"Bearer {token}"
        elif user or password:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        headers.update({name: value.get_secret_value() for name, value in self.settings.headers.items()})
        headers["Accept-Encoding"] = "gzip"
        return headers

    def _login(self) -> tuple[str, str]:
        settings = self.settings
        if settings.username:
            return settings.username, settings.password.get_secret_value() if settings.password else ""
        return unquote(settings.url.username or ""), unquote(settings.url.password or "")

    def _token(self) -> str:
        path = self.settings.token_file
        if not path:
            return self.settings.token.get_secret_value() if self.settings.token else ""
        try:
            token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise BackendError(self.name, f"cannot read {path}: {error.strerror}") from None
        if not (token and token.isascii() and token.isprintable()):
            raise BackendError(self.name, f"{path} must hold a token as one line of ASCII")
        return token

    def _refusal(self, response: httpx2.Response, body: bytearray, sent: httpx2.Headers) -> BackendError:
        status = response.status_code
        if status in (401, 403):
            detail = "check the credentials and the tenant header"
        elif status < 400:
            detail = "redirects are not followed: set `url` to the final address"
        else:
            said = masked_start(self._without_secrets(_message(response, body), sent), 10 * QUOTED_CHARACTERS)
            detail = " ".join(said.split())[:QUOTED_CHARACTERS]
        retry: bool | float = status == 429 or status >= 500
        if retry and (wait := response.headers.get("Retry-After", "")).isdecimal():
            retry = max(float(wait), FIRST_WAIT_SECONDS) if float(wait) <= LONGEST_WAIT_SECONDS else False
        cause = f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip() + f": {detail}" * bool(detail)
        return BackendError(self.name, cause, status=status, retry=retry)

    def _without_secrets(self, text: str, sent: httpx2.Headers) -> str:
        """Some servers echo the request in their errors."""
        names = ("Authorization", "X-Amz-Security-Token", *self.settings.headers)
        values = [sent.get(name, "").rpartition(" ")[2] for name in names]
        values += [value for _, value in self.settings.url.query_params()]
        for secret in [*(value for value in values if len(value) >= SHORTEST_SECRET), self._login()[1]]:
            text = text.replace(secret, MASK) if secret else text
        return text


class HttpSource:
    """A source with one backend."""

    _backend: Backend

    def share(self, redis: Dispensable) -> None:
        """Has it work with its like in the other workers."""
        backend, settings = self._backend, self._backend.settings
        backend.budget = Budget(redis, digest(backend.name, backend.address), settings.max_shared_requests)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """For a reading that holds many replies. More of them than requests would only wait, and take memory."""
        backend = self._backend
        if not backend.readings.acquire(timeout=max(0, min(backend.settings.budget_seconds, seconds_left()))):
            raise BackendError(backend.name, "not asked, as other readings kept it busy (max_concurrent_requests)")
        try:
            yield
        finally:
            backend.readings.release()

    def close(self) -> None:
        self._backend.close()


class Session:
    """The requests of one reading. They share a deadline, a few retries and an audit trail, also across threads."""

    def __init__(self, backend: Backend, audit: list[Call]) -> None:
        self._backend, self._audit = backend, audit
        self._seconds = min(backend.settings.budget_seconds, seconds_left())
        self._deadline = time.monotonic() + self._seconds
        self._retries = threading.Semaphore(RETRIES_PER_SESSION)
        self._began = time.time()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def get(self, path: str, params: Parameters | None = None) -> Any:
        """The reply's JSON, or None for an empty body. Raises BackendError."""
        return self._request("GET", path, params or {})

    def text(self, path: str, params: Parameters, headers: Mapping[str, str]) -> str:
        """The same for a reply that is not JSON. `headers` replace the backend's own."""
        return str(self._request("GET", path, params, as_text=True, headers=headers))

    def post(
        self,
        path: str,
        *,
        form: Parameters | None = None,
        body: Any = None,
        decode: Decode = json.loads,
        mask: Mask = masked_start,
    ) -> Any:
        """The same for a form or a JSON body. Only for requests that read, since it may be sent again."""
        return self._request("POST", path, {}, form, body, mask, decode=decode)

    def _request(
        self,
        method: str,
        path: str,
        params: Parameters,
        form: Parameters | None = None,
        body: Any = None,
        mask: Mask = masked_start,
        **options: Any,
    ) -> Any:
        parts = [method, path, *(f"{name}={value}" for name, value in {**params, **(form or {})}.items())]
        text = " ".join(parts if body is None else [*parts, json.dumps(body, ensure_ascii=False)])
        text = mask(text, AUDITED_CHARACTERS) + "…" * (len(text) > AUDITED_CHARACTERS)
        for attempt in stamina.retry_context(
            on=self._should_retry,
            attempts=ATTEMPTS,
            timeout=None,
            wait_initial=FIRST_WAIT_SECONDS,
            wait_jitter=FIRST_WAIT_SECONDS,
            wait_max=LONGEST_WAIT_SECONDS,
        ):
            with attempt:
                reply = self._attempt(text, method, path, params=params, data=form, json=body, **options)
        return reply

    def _should_retry(self, error: BaseException) -> bool | float:
        if not isinstance(error, BackendError) or not error.retry:
            return False
        in_time = time.monotonic() + float(error.retry) < self._deadline
        return in_time and self._retries.acquire(blocking=False) and error.retry

    def _attempt(self, text: str, method: str, path: str, **content: Any) -> Any:
        name, timeout = self._backend.name, self._backend.settings.timeout_seconds
        with self._turn() as calls:
            started, outcome = time.monotonic(), "ok"
            try:
                return self._backend.send(method, path, min(timeout, self.seconds_left), **content)
            except BackendError as error:
                outcome = error.cause
                raise
            finally:
                seconds = round(time.monotonic() - started, 3)
                calls.append(Call(source=name, request=text, seconds=seconds, outcome=outcome))
                self._audit.extend(calls)

    @contextmanager
    def _turn(self) -> Iterator[list[Call]]:
        """Waits for room in this worker, then among all workers. The budget learns from the call that is added."""
        name, settings, budget = self._backend.name, self._backend.settings, self._backend.budget
        if (left := self.seconds_left) <= 0 or not self._backend.slots.acquire(timeout=left):
            if self._seconds < settings.budget_seconds:
                raise BackendError(name, "not asked, as the time for reading was spent (worker.deadline_seconds)")
            raise BackendError(name, f"not asked, as earlier requests took {self._seconds:g} s (budget_seconds)")
        release, calls = None, list[Call]()
        try:
            if budget and not (release := budget.acquire(self._began, self.seconds_left, settings.timeout_seconds)):
                raise BackendError(name, "not asked, as it is busy with other investigations (max_shared_requests)")
            yield calls
        finally:
            self._backend.slots.release()
            if release:
                release(_struggled(calls[0], settings) if calls else None)


def _struggled(call: Call, settings: HttpSettings) -> bool | None:
    """None where the call does not tell, as when it was refused, or was cut short by the end of its reading."""
    if call.seconds > SLOW * settings.timeout_seconds or call.outcome.startswith(OVERLOADED):
        return True
    return False if call.outcome == "ok" else None


def expect_answers(calls: list[Call]) -> None:
    """Raises if three in four of a reading's requests were lost. What is left of it would only mislead."""
    outcomes = {call.request: call.outcome for call in calls}.values()  # of the last try
    lost = [outcome for outcome in outcomes if PASSING.match(outcome)]
    if lost and len(lost) >= 0.75 * len(outcomes):
        raise BackendError(calls[0].source, f"{len(lost)} of {len(outcomes)} requests failed: {lost[0]}")


def _bare(url: str) -> str:
    return str(httpx2.URL(url).copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")


def _reason(error: BaseException) -> str:
    """The innermost cause, since httpx2's own text is often empty or "All connection attempts failed"."""
    if isinstance(error, httpx2.ProtocolError):  # its text may quote what the server sent
        return "the connection was cut, or the reply is not HTTP"
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message} (ca_file)"
    if isinstance(error, ssl.SSLError) and re.search("ALERT.*(?:CERTIFICATE|UNKNOWN_CA)", error.reason or ""):
        return "it asks for a client certificate that it trusts (cert_file)"
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    inner = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
    return _reason(inner) if inner and not isinstance(error, ssl.SSLError) else str(error) or type(error).__name__


def _message(response: httpx2.Response, body: bytearray) -> str:
    if "html" in response.headers.get("Content-Type", ""):
        return ""
    try:
        return ECHO.sub("", str(json.loads(body)["error"]), count=1)
    except (ValueError, LookupError, TypeError, RecursionError):
        return body.decode(errors="replace")
