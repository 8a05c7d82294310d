"""An HTTP server that does as a test says, for faults that a real backend does not show on demand."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx2


class Request(NamedTuple):
    method: str
    path: str
    params: dict  # of the address and of a form
    headers: object
    body: bytes


# An action is a function of the handler, which has the request as `handler.seen`.


def reply(body, status=200, headers=None):
    """Bytes as they are, anything else as JSON."""
    content = body if isinstance(body, bytes) else json.dumps(body).encode()

    def act(handler):
        handler.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(content),
            **(headers or {}),
        }.items():
            handler.send_header(name, value)
        handler.end_headers()
        handler.wfile.write(content)

    return act


def overlapping(most):
    """Answers slowly, and appends to `most` how many requests are then open."""
    running, lock = [], threading.Lock()

    def act(handler):
        with lock:
            running.append(handler)
            most.append(len(running))
        time.sleep(0.1)
        running.remove(handler)
        reply({})(handler)

    return act


def hang(handler):
    handler.server.closing.wait()


def hang_up(handler):
    handler.close_connection = True


def drip(start=b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n"):
    """Sends `start`, then a byte now and then, without end."""

    def act(handler):
        handler.wfile.write(start)
        while not handler.server.closing.wait(0.02):
            handler.wfile.write(b"x")

    return act


def forward(url):
    """Passes the request on to a real server."""

    def act(handler):
        seen = handler.seen
        headers = {"Content-Type": seen.headers.get("Content-Type", "")}
        answer = httpx2.request(
            seen.method, url + handler.path, content=seen.body, headers=headers, trust_env=False, verify=False
        )
        reply(answer.content, answer.status_code)(handler)

    return act


class Scripted:
    """Answers each request with the next action, and from then on with the last. `tls` is an ssl.SSLContext."""

    def __init__(self, *actions, tls=None):
        self.actions, self.requests, lock = list(actions), [], threading.Lock()
        script = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                address = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                form = body.decode() if "form" in self.headers.get("Content-Type", "") else ""
                params = dict(parse_qsl(address.query) + parse_qsl(form))
                self.seen = Request(self.command, address.path, params, self.headers, body)
                with lock:
                    script.requests.append(self.seen)
                    action = script.actions.pop(0) if len(script.actions) > 1 else script.actions[0]
                with contextlib.suppress(OSError):  # the client has given up, as it should
                    action(self)

            do_POST = do_GET  # noqa: N815

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.closing = threading.Event()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()
