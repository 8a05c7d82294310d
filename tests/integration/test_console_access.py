"""Who may read and change what in the console."""

import re
import sys

import httpx2
import pytest
from pydantic import ValidationError

from tests.support.console import Console, demo_report
from tests.support.servers import free_port
from tests.support.stack import BIN, Stack
from worker.console import operators
from worker.console.app import create_app
from worker.domain.errors import InputError
from worker.settings import Settings

TOKENS = {"day": "token-of-the-day-shift", "night": "token-of-the-night-shift"}
WEBHOOK_TOKEN = "token-of-the-webhook"
URL = "https://rca.example.com"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def guarded(redis_url):
    with Console(redis_url, console={"tokens": TOKENS, "url": URL}, producer={"token": WEBHOOK_TOKEN}) as console:
        yield console


def test_without_an_operators_token_only_health_and_login_are_open(guarded):
    dead = guarded.bury("SecretAlert")
    routes = [route for route in guarded.routes() if route.path not in ("/login", "/healthz")]
    requests = [(method, route.path.replace("{thread_id}", dead)) for route in routes for method in route.methods]
    requests += [("GET", "/docs"), ("GET", "/healthz/"), ("OPTIONS", "/")]
    assert len(requests) > 20
    for headers in (
        {},
        bearer(WEBHOOK_TOKEN),
        bearer(TOKENS["day"][:-1]),
        {"Authorization": "Bearer"},
        {"Authorization": "Bearer töken".encode()},
        {"X-Forwarded-User": "day", "X-Forwarded-For": "127.0.0.1"},
        {"Cookie": f"{operators.COOKIE}=day:9999999999:{'0' * 64}"},
    ):
        for method, path in requests:
            reply = guarded.http.request(method, path, headers=headers)
            assert (reply.status_code, "SecretAlert" in reply.text) == (401, False), (method, path, headers)
    assert [guarded.http.get(path).status_code for path in ("/healthz", "/login")] == [200, 200]
    assert guarded.http.post("/login", data={"token": WEBHOOK_TOKEN}).status_code == 401

    guarded.http.headers.update(bearer(TOKENS["night"]))
    assert guarded.http.post(f"/api/v1/dead-letters/{dead}/replay").status_code == 202
    assert [write["by"] for write in guarded.http.get("/api/v1/writes").json()] == ["night"]


def test_a_session_leads_back_to_the_page_and_ends_with_time_or_its_token(guarded, redis_url, monkeypatch):
    assert 'name="back" value="/activity?before=1-0"' in guarded.http.get("/activity?before=1-0").text
    reply = guarded.http.post("/login", data={"token": TOKENS["day"], "back": "/activity"}, headers={"Origin": URL})
    cookie = reply.headers["set-cookie"]
    assert reply.headers["location"] == "/activity"
    assert all(flag in cookie for flag in ("HttpOnly", "Secure", "SameSite=lax"))
    assert TOKENS["day"] not in cookie
    session = {"Cookie": cookie.partition(";")[0]}
    assert guarded.http.get("/", headers=session).status_code == 200
    assert guarded.http.get("/", headers={"Cookie": session["Cookie"].replace("day", "night")}).status_code == 401
    with Console(redis_url, console={"tokens": {"day": "another-token-of-the-day"}}) as changed:
        assert changed.http.get("/", headers=session).status_code == 401

    monkeypatch.setattr(operators, "SESSION_SECONDS", -1)
    old = {"Cookie": f"{operators.COOKIE}={guarded.app.state.operators.session('day')}"}
    assert guarded.http.get("/", headers=old).status_code == 401


def test_a_form_that_came_after_its_sign_in_had_expired_is_sent_by_signing_in(guarded):
    path = f"/threads/{guarded.publish(demo_report())}/correct"
    page = guarded.http.post(path, data={"cause": "vault", "note": "Sealed."}).text
    kept = dict(re.findall(r'type="hidden" name="(.*?)" value="(.*?)"', page))
    origin = {"Origin": guarded.url}
    landed = guarded.http.post("/login", data=kept | {"token": TOKENS["day"]}, headers=origin, follow_redirects=True)
    assert "Corrected by day: the cause was vault." in landed.text
    guarded.http.cookies.clear()
    assert guarded.http.post(path, data={"note": "x" * 70_000}).status_code == 413


def test_signing_in_never_leads_to_another_site(guarded):
    for back in ("//example.com", "/\\example.com", "https://example.com", "/\t/example.com"):
        assert guarded.http.post("/login", data={"token": TOKENS["day"], "back": back}).headers["location"] == "/"


def test_cross_site_writes_and_foreign_hosts_are_refused_on_loopback_too(redis_url):
    with Console(redis_url, console={"url": URL}) as console:
        confirm = f"/threads/{console.publish(demo_report())}/confirm"
        for headers in (
            {"Origin": "https://example.com"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert console.http.post(confirm, headers=headers).status_code == 403
        for host in ("example.com", "localhost.example.com", "127.0.0.1.example.com", "rca.example.com", "[", ""):
            assert console.http.get("/api/v1/incidents", headers={"Host": host}).status_code == 400
        assert console.http.get("/api/v1/writes").json() == []

        assert console.http.get("/", headers={"Host": "localhost:1234"}).status_code == 200
        assert console.http.get("/", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 401
        assert console.http.get("/", headers=bearer(WEBHOOK_TOKEN)).status_code == 401
        ours = {"Origin": console.url, "Sec-Fetch-Site": "same-origin"}
        assert console.http.post(confirm, headers=ours).status_code == 303


def test_with_tokens_it_answers_to_its_url_and_to_no_other_name(guarded):
    guarded.http.headers.update(bearer(TOKENS["day"]))
    hosts = ("RCA.example.com:443", "example.com")
    assert [guarded.http.get("/", headers={"Host": host}).status_code for host in hosts] == [200, 400]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has 127.0.0.2 without being told")
def test_the_real_command_takes_a_user_header_from_the_proxys_address_only(tmp_path):
    port, settings = free_port(), {"console__proxy__addresses": '["127.0.0.2"]'}
    with Stack(tmp_path) as stack:
        stack.enter_context(stack.spawn([BIN / "sre-rca", "console"], port, settings | {"console__port": port}))
        proxy = stack.enter_context(
            httpx2.Client(transport=httpx2.HTTPTransport(local_address="127.0.0.2"), timeout=60)
        )
        url, user = f"http://127.0.0.1:{port}/", ("X-Forwarded-User", "值班".encode())
        assert "值班" in proxy.get(url, headers=[user, ("X-Forwarded-For", "192.0.2.1")]).raise_for_status().text
        assert proxy.get(url).status_code == 401
        assert proxy.get(url, headers=[("X-Forwarded-User", "admin"), user]).status_code == 401
        assert stack.http.get(url, headers=[user, ("X-Forwarded-For", "127.0.0.2")]).status_code == 401


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"console": {"host": "0.0.0.0"}}, "refusing to listen on 0.0.0.0"),
        ({"console": {"host": "::"}, "producer": {"token": WEBHOOK_TOKEN}}, "refusing to listen"),
        ({"console": {"tokens": {"a": WEBHOOK_TOKEN}}, "producer": {"token": WEBHOOK_TOKEN}}, "the webhook's token"),
        ({"console": {"tokens": {"a": "short"}}}, "16 or more"),
        ({"console": {"tokens": dict.fromkeys("ab", WEBHOOK_TOKEN)}}, "the same token"),
        ({"console": {"proxy": {"addresses": ["0.0.0.0/0"]}}}, "would let anybody"),
        ({"console": {"tokens": TOKENS, "roles": {"Day": "viewer"}}}, "console.roles.Day names no token"),
        ({"console": {"url": URL + "/rca"}}, "no path"),
    ],
)
def test_it_refuses_to_start_with_unsafe_settings(settings, named):
    with pytest.raises((InputError, ValidationError), match=re.escape(named)):
        create_app(Settings(**settings), client=None)
