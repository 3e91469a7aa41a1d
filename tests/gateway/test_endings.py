"""Calls that end oddly: a client that leaves, an upstream timeout, a file, and a shutdown."""

import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import httpx2
import pytest
from asgi_driver import LIMIT, Gateway, replying
from fastapi import FastAPI
from provider_replies import CHAT, PATHS, Answer, dumps, request
from provider_server import PATIENCE, forwarder, listener, serving
from redis_server import HOST, wait_until
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware


def test_a_client_that_hangs_up_while_it_waits_for_room_is_not_sent(provider):
    budget, decisions = Budget(1, unit="concurrent"), []
    guard, body = Guard(budget=budget, wait=PATIENCE), dumps(request())
    app = GuardMiddleware(forwarder(provider.url), guard=guard, on_decision=decisions.append)
    with serving(app) as url:
        with guard.admit(request()):
            with socket.create_connection((HOST, httpx2.URL(url).port)) as client:
                head = (
                    f"POST {PATHS[CHAT]} HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n\r\n"
                )
                client.sendall(head.encode() + body)
            wait_until(lambda: decisions, "the request is given up")
        assert httpx2.post(
            url + PATHS[CHAT], content=body, timeout=PATIENCE, trust_env=False
        ).is_success
    assert (decisions[0].status_code, decisions[0].admitted, decisions[0].usage) == (
        499,
        False,
        None,
    )
    assert (len(provider.seen), budget.status("default").used) == (1, 0)


@pytest.mark.parametrize(
    "app",
    [replying(b"Timed out.", status=504), replying(then=httpx2.ReadTimeout("timed out"))],
    ids=["a 504", "an exception"],
)
def test_an_upstream_timeout_is_not_free(app):
    gateway = Gateway(app)
    with suppress(httpx2.ReadTimeout):
        gateway.post()
    [decision] = gateway.decisions
    assert decision.usage.estimated
    assert gateway.spent() >= decision.estimate.tokens


def test_a_reply_that_the_server_sends_from_a_file_is_charged_its_cap():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": []})
        await send({"type": "http.response.pathsend", "path": "reply.json"})

    gateway = Gateway(app)
    gateway.post()
    assert gateway.decisions[0].usage.output_tokens == 100


def test_a_413_is_answered_by_a_shorter_request():
    async def app(scope, receive, send):
        too_large = len(gateway.reached[-1][1]) > 30_000
        answer = (
            replying(b"Too large", status=413) if too_large else replying(dumps(Answer().body()))
        )
        await answer(scope, receive, send)

    gateway = Gateway(app, guard=Guard(on_overflow="trim"))
    reply = gateway.post(request(CHAT, *[" word" * 200] * 41))
    assert (reply.status, len(gateway.reached)) == (200, 2)
    assert "dropped" in reply.headers["x-tokguard-edited"]


def framework(events):
    @asynccontextmanager
    async def lifespan(app):
        yield
        events.append("the application stops")

    return FastAPI(lifespan=lifespan)


async def no_lifespan(scope, receive, send):
    raise ValueError("only HTTP is served")


@pytest.mark.parametrize("has_lifespan", [True, False])
@pytest.mark.parametrize(
    "cancelled", [True, False], ids=["cancelled by the server", "left running"]
)
def test_a_call_in_flight_is_settled_before_the_server_stops(has_lifespan, cancelled):
    async def app(scope, receive, send):
        if scope["type"] == "lifespan":
            return await (framework(events) if has_lifespan else no_lifespan)(scope, receive, send)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": Answer().chunks()[1], "more_body": True})
        streaming.set()
        await asyncio.Future()

    async def note(message):
        events.append(message["type"])

    async def server():
        signals, body = asyncio.Queue(), asyncio.Queue()
        signals.put_nowait({"type": "lifespan.startup"})
        body.put_nowait({"type": "http.request", "body": dumps(request(cap=LIMIT - 50))})
        lifespan = asyncio.create_task(guarded({"type": "lifespan"}, signals.get, note))
        scope = {"type": "http", "method": "POST", "path": PATHS[CHAT], "headers": []}
        call = asyncio.create_task(guarded(scope, body.get, note))
        await streaming.wait()
        signals.put_nowait({"type": "lifespan.shutdown"})
        if cancelled:
            call.cancel()
        await lifespan
        return budget.status("default")

    events, budget, streaming = [], Budget(LIMIT), asyncio.Event()
    guarded = GuardMiddleware(app, guard=Guard(budget=budget), on_decision=events.append)
    status = asyncio.run(server())
    *_, decision = (each for each in events if not isinstance(each, str))
    assert (status.held, status.spent) == (0, decision.usage.total_tokens)
    stopping = ["the application stops"] * has_lifespan + ["lifespan.shutdown.complete"]
    assert events[events.index(decision) + 1 :] == stopping


MOUNTED = """
import asyncio, contextlib, fastapi, tokguard
from tokguard.asgi import GuardMiddleware

guard = tokguard.Guard(budget=tokguard.Budget(10_000, per=None, name="all", store="budgets.db"))

async def endless():
    yield b'data: {"choices": [{"delta": {"content": "Hello"}}]}\\n\\n'
    await asyncio.Future()

@contextlib.asynccontextmanager
async def lifespan(app):
    yield
    await guard.aclose()

api, app = fastapi.FastAPI(), fastapi.FastAPI(lifespan=lifespan)
api.post("/chat/completions")(lambda: fastapi.responses.StreamingResponse(endless()))
api.add_middleware(GuardMiddleware, guard=guard)
app.mount("/v1", api)
"""


def test_closing_the_guard_settles_a_mounted_applications_calls_before_sigterm_strikes(tmp_path):
    (tmp_path / "mounted.py").write_text(MOUNTED)
    sock, url = listener()
    command = [sys.executable, "-m", "uvicorn", "mounted:app", "--fd", str(sock.fileno())]
    command += ["--timeout-graceful-shutdown", "1", "--log-level", "critical"]
    body, options = request(cap=9000) | {"stream": True}, {"timeout": PATIENCE, "trust_env": False}
    with sock, subprocess.Popen(command, cwd=tmp_path, pass_fds=[sock.fileno()]) as server:
        try:
            with httpx2.stream("POST", url + PATHS[CHAT], json=body, **options) as reply:
                chunks = reply.iter_bytes()  # dropping it would hang up
                assert b"Hello" in next(chunks)
                server.terminate()
                server.wait(PATIENCE)
        finally:
            server.kill()
    status = Budget(10_000, per=None, name="all", store=tmp_path / "budgets.db").status("default")
    assert status.held == 0 < status.spent
