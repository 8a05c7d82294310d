"""One request to an OpenAI-compatible server."""

import json
import re
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar

import httpx2
import openai
from langchain_core.exceptions import LangChainException
from langchain_openai import ChatOpenAI
from pydantic import SecretStr, ValidationError

from worker.domain.errors import describe_invalid
from worker.llm.dialect import Dialect
from worker.llm.errors import BadOutputError, ModelError, PromptTooLongError, RefusedRequestError
from worker.llm.prompts import Prompt
from worker.llm.replies import Reply
from worker.llm.tokens import Bill
from worker.settings.llm import LlmSettings
from worker.sources.http import Backend, BackendError

R = TypeVar("R", bound=Reply)

# Servers share no code for it: llama.cpp, vLLM, OpenAI and others each have their own sentence.
OVERFLOW = re.compile(r"(?i)context[ _](?:size|length|window)|too (?:many tokens|long|large)|maximum.{0,30}tokens")
# The libraries parse whatever came, and have no one error for a wrong shape.
UNREADABLE = (LangChainException, openai.OpenAIError, ValueError, TypeError, LookupError, AttributeError, RuntimeError)
THOUGHTS = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class _Call(NamedTuple):
    extra: dict[str, Any]  # fields of the request
    seconds: float
    bill: Bill


_call = ContextVar[_Call]("call")  # the libraries pass nothing of ours down to their transport


class Client:
    def __init__(self, settings: LlmSettings) -> None:
        self._settings = settings
        self._backend = Backend("model", settings.http)
        self._chat = self._chat_over(httpx2.Client(transport=_Relay(self._backend), trust_env=False))
        self._structured = cache(
            lambda kind, dialect: self._chat.with_structured_output(
                dialect.schema(kind.wire), method=dialect.method, strict=dialect.method == "json_schema" or None
            )
        )

    def close(self) -> None:
        self._backend.close()

    def complete(self, prompt: Prompt, kind: type[R], dialect: Dialect, seconds: float, bill: Bill) -> R:
        extra = {dialect.tokens_field: self._settings.max_output_tokens, **self._settings.extra_body}
        chat = self._structured(kind, dialect)
        _call.set(_Call(extra, seconds, bill))
        try:
            return kind.model_validate(chat.invoke([("system", prompt.system), ("user", prompt.user)]))
        except openai.APIConnectionError as error:  # the library's wrapping of what the relay raised
            raise _unwrapped(error) from None
        except ValidationError as error:
            raise BadOutputError("the answer does not fit the schema", describe_invalid(error)) from None
        except UNREADABLE:
            raise BadOutputError("the answer is not the JSON that was asked for") from None

    def _chat_over(self, http: httpx2.Client) -> ChatOpenAI:
        return ChatOpenAI(
            model=self._settings.model,
            temperature=self._settings.temperature,
            base_url=self._backend.address,
            api_key=SecretStr("unused"),
            openai_proxy=None,
            http_client=http,
            async_client=object(),  # or it builds one, with a connection pool
            max_retries=0,
            use_responses_api=False,
            disable_streaming=True,
            cache=False,
        )


class _Relay(httpx2.BaseTransport):
    """Takes only the body of the library's request, and sends it as we send to any backend.

    So the deadline and the size limit are hard, and nothing that the libraries read from the environment (addresses,
    proxies, keys, headers) has any effect.
    """

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        extra, seconds, bill = _call.get()
        body = extra | json.loads(request.read())
        try:
            reply = self._backend.send("POST", "/chat/completions", seconds, params={}, json=body)
        except BackendError as error:
            bill.chargeable = not (error.status or error.retry)  # it may go on working after our time-out
            raise _failure(error) from None
        try:
            choice = reply["choices"][0]
            message = choice["message"]
            content = message.get("content")
        except (TypeError, LookupError, AttributeError):
            raise ModelError("the reply is not a chat completion") from None
        bill.input_tokens = _count(reply, "prompt_tokens")
        bill.output_tokens = _count(reply, "completion_tokens")
        bill.output = json.dumps(message, ensure_ascii=False)
        if choice.get("finish_reason") == "length":
            raise BadOutputError("the answer was cut off (llm.max_output_tokens)", "Write much less.")
        if isinstance(content, str):
            message["content"] = THOUGHTS.sub("", content)
        completion = {"choices": [choice | {"message": message | {"role": "assistant"}}]}
        return httpx2.Response(200, content=json.dumps(completion), headers={"Content-Type": "application/json"})


def _count(reply: dict[str, Any], name: str) -> int | None:
    count = usage.get(name) if isinstance(usage := reply.get("usage"), dict) else None
    return count if isinstance(count, int) and 0 < count < 2**31 else None


def _failure(error: BackendError) -> ModelError:
    if not error.status:
        return ModelError(error.cause, retry=error.retry)
    # A server's own words may quote the prompt or an unchecked answer, so they stay out of reports.
    status, _, words = error.cause.partition(": ")
    if error.status == 413 or (error.status != 429 and OVERFLOW.search(words)):
        return PromptTooLongError(f"{status}: the prompt is too long for the model (llm.max_prompt_tokens)", words)
    if error.status in (400, 422, 501):
        return RefusedRequestError(status, words)
    return ModelError(status, words, retry=error.retry)


def _unwrapped(error: BaseException) -> ModelError:
    if isinstance(error, ModelError):
        return error
    return _unwrapped(error.__cause__) if error.__cause__ else ModelError("the request could not be sent")
