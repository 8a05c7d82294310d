"""A request that changes something: sent once, and bounded as a whole."""

import asyncio
import ssl
from typing import Any

import httpx2


def send_once(
    request: httpx2.Request, *, trust: ssl.SSLContext, seconds: float, reply_bytes: int = 0, use_proxy: bool = False
) -> tuple[httpx2.Response, bytes]:
    """The response and the start of its body. Raises httpx2.HTTPError.

    A blocking client bounds each read, so a server that drips its answer could hold it for hours.
    """
    # Connecting gives up first, as then it is known that nothing was sent.
    request.extensions["timeout"] = httpx2.Timeout(None, connect=seconds / 2).as_dict()
    options: dict[str, Any] = {"verify": trust, "trust_env": use_proxy}

    async def exchange() -> tuple[httpx2.Response, bytes]:
        async with httpx2.AsyncClient(**options) as client, asyncio.timeout(seconds):
            response, body = await client.send(request, stream=True), b""
            try:
                if reply_bytes:
                    body = await anext(response.aiter_bytes(reply_bytes), b"")
            finally:
                await response.aclose()
            return response, body

    try:
        return asyncio.run(exchange())
    except TimeoutError:
        raise httpx2.ReadTimeout(f"no full answer within {seconds:g} s") from None
    except OSError as error:  # such as a TLS alert, which httpx2 passes on as it is
        raise httpx2.NetworkError(type(error).__name__) from None
