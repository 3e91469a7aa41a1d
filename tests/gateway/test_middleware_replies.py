"""What the middleware does with an admitted request's reply."""

import asyncio
import gzip
import zlib

import anyio
import pytest
import tokguard
from asgi_driver import LIMIT, Gateway, replying
from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.testclient import TestClient
from provider_replies import APIS, CHAT, PATHS, Answer, dumps, request
from provider_server import api_key
from redis_server import RedisServer
from tokguard import Budget, BudgetExceeded, Guard, Usage
from tokguard.asgi import GuardMiddleware
from tokguard.redis import RedisStore

REPLY = dumps(Answer().body())


def coded(coding, *chunks):
    return Gateway(replying(*chunks, headers=[(b"Content-Encoding", coding)]))


def input_only():
    return Usage(tokguard.estimate(request()).tokens, estimated=True)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_passes_unchanged_and_is_charged_its_bill(api):
    chunks = Answer(api).chunks()
    gateway = Gateway(replying(*chunks))
    assert gateway.post(request(api), PATHS[api]).chunks == [*chunks, b""]
    [decision] = gateway.decisions
    assert (decision.api, decision.status_code, decision.admitted) == (api, 200, True)
    assert (decision.usage, gateway.spent()) == (Usage(12, 30), 42)


def test_a_client_that_has_its_whole_reply_also_has_its_refund():
    async def app(scope, receive, send):
        async def note(message):
            await send(message)
            balances.append(gateway.spent())

        headers = [(b"content-length", b"%d" % len(REPLY))]
        await replying(REPLY[:9], REPLY[9:], headers=headers)(scope, receive, note)

    gateway, balances = Gateway(app), []
    gateway.post()
    assert [balance == 42 for balance in balances] == [False, False, True, True]


def test_the_rate_limit_headers_replace_those_of_the_provider():
    theirs = [(b"X-RateLimit-Remaining-Tokens", b"999999"), (b"x-request-id", b"r1")]
    gateway = Gateway(replying(REPLY, headers=theirs))
    headers = gateway.post().headers
    assert 3000 < int(headers.pop("x-ratelimit-reset-tokens").removesuffix("s")) <= 3600
    assert headers == {
        "x-request-id": "r1",
        "x-ratelimit-limit-tokens": "1000",
        "x-ratelimit-remaining-tokens": str(LIMIT - gateway.decisions[0].estimate.upper - 100),
    }


@pytest.mark.parametrize(
    ("coding", "pack"), [(b"gzip", gzip.compress), (b"deflate", zlib.compress)]
)
def test_usage_is_read_from_a_compressed_reply_a_byte_at_a_time(coding, pack):
    gateway = coded(coding, *(bytes([byte]) for byte in pack(REPLY)))
    gateway.post()
    assert gateway.spent() == 42


def test_usage_is_read_from_a_long_compressed_stream():
    role, text, *rest = Answer().chunks()
    texts = [text.replace(b"The", b"%d" % i) for i in range(120_000)]
    gateway = coded(b"gzip", gzip.compress(b"".join([role, *texts, *rest]), 1))
    gateway.post()
    assert gateway.spent() == 42


@pytest.mark.parametrize(
    ("accepted", "passed_on"),
    [("br, gzip, zstd", b"gzip"), ("br", b"identity"), ("*", b"identity")],
)
def test_a_caller_cannot_ask_for_a_coding_that_hides_the_bill(accepted, passed_on):
    gateway = Gateway()
    gateway.post(headers={"accept-encoding": accepted})
    assert gateway.reached[0][0]["headers"] == [(b"accept-encoding", passed_on)]


@pytest.mark.parametrize(
    ("coding", "body"),
    [
        (b"br", REPLY),
        (b"gzip", REPLY),
        (b"gzip", gzip.compress(b" " * 2**20) * 10_000 + gzip.compress(REPLY)),
    ],
    ids=["an unknown coding", "corrupt", "inflates to 10 GB"],
)
def test_a_reply_that_cannot_be_read_passes_and_is_charged_its_cap(coding, body):
    gateway = coded(coding, body)
    assert gateway.post().chunks[0] is body
    assert gateway.decisions[0].usage == Usage(input_only().input_tokens, 100, estimated=True)


@pytest.mark.parametrize("status", [307, 400, 401, 429, 500, 502])
def test_an_error_status_is_released(status):
    gateway = Gateway(replying(b"Sorry.", status=status))
    assert gateway.post().status == status
    assert (gateway.spent(), gateway.decisions[0].usage) == (0, None)


async def crash(*_):
    raise KeyError


@pytest.mark.parametrize("app", [crash, replying(then=KeyError)], ids=["at once", "after a 200"])
def test_a_crash_before_any_output_is_released(app):
    gateway = Gateway(app)
    with pytest.raises(KeyError):
        gateway.post()
    assert (gateway.spent(), len(gateway.decisions)) == (0, 1)


def test_a_crash_after_output_is_charged():
    gateway = Gateway(replying(*Answer().chunks()[:-1], then=KeyError))
    with pytest.raises(KeyError):
        gateway.post()
    assert gateway.spent() > input_only().input_tokens


@pytest.mark.parametrize(("status", "charged"), [(None, True), (499, True), (401, False)])
def test_a_client_that_hangs_up_pays_unless_it_was_turned_away(status, charged):
    async def app(scope, receive, send):
        assert await receive() == {"type": "http.disconnect"}
        if status:
            await replying(status=status)(scope, receive, send)

    gateway = Gateway(app)
    gateway.post()
    assert gateway.decisions[0].usage == (input_only() if charged else None)


def test_a_server_that_cancels_the_application_charges_the_input():
    gateway = Gateway(replying(then=asyncio.CancelledError))
    with pytest.raises(asyncio.CancelledError):
        gateway.post()
    assert gateway.spent() == input_only().input_tokens


async def looked_up(scope):
    return api_key(scope)


def test_a_request_that_is_cancelled_at_every_await_is_still_reported():
    async def app(scope, receive, send):
        cancellation.cancel()
        await anyio.sleep_forever()

    async def cancelling(scope, receive, send):
        nonlocal cancellation
        with anyio.CancelScope() as cancellation:
            await guarded(scope, receive, send)

    with RedisServer() as redis:
        budget = Budget(LIMIT, store=RedisStore(redis.url, timeout=60))
        gateway, cancellation = Gateway(app, guard=Guard(budget=budget)), None
        guarded, gateway.middleware = gateway.middleware, cancelling
        gateway.post()
        assert [decision.usage for decision in gateway.decisions] == [input_only()]
        assert budget.remaining("default") == LIMIT - input_only().total_tokens


@pytest.mark.parametrize("holder", [api_key, looked_up])
def test_each_key_has_its_own_budget_and_stays_out_of_the_logs(holder):
    gateway = Gateway(holder=holder)
    gateway.post(headers={"x-api-key": "sk-secret"})
    gateway.post(request(cap=LIMIT), headers={"x-api-key": "sk-secret"})
    gateway.post()
    assert (gateway.spent("sk-secret"), gateway.spent("default")) == (42, 42)
    refusal = gateway.decisions[1]
    assert (refusal.holder, type(refusal.error)) == ("sk-secret", BudgetExceeded)
    assert refusal.error.needed == refusal.estimate.upper + LIMIT
    assert "sk-secret" not in repr(gateway.decisions)


@pytest.mark.parametrize("listener", [crash, lambda _: 1 / 0], ids=["async", "sync"])
def test_a_faulty_callback_is_logged_and_costs_no_reply(listener, caplog):
    assert Gateway(on_decision=listener).post().json() == Answer().body()
    assert caplog.messages == ["on_decision raised"]


def test_in_a_mounted_fastapi_application_among_other_middleware():
    budget, api, app = Budget(LIMIT), FastAPI(), FastAPI()

    @api.post(PATHS[CHAT])
    async def complete(request: Request):
        return Answer(pieces=(await request.json())["model"] * 200).body()

    async def sign_in(request, call_next):
        request.state.user = "ada"
        return await call_next(request)

    api.add_middleware(GZipMiddleware)
    api.add_middleware(
        GuardMiddleware, guard=Guard(budget=budget), holder=lambda s: s["state"]["user"]
    )
    api.middleware("http")(sign_in)
    app.mount("/llm", api)
    with TestClient(app) as client:
        for path in (PATHS[CHAT], PATHS[CHAT] + "/"):
            assert client.post("/llm" + path, json=request()).headers["content-encoding"] == "gzip"
    assert budget.remaining("ada") == LIMIT - 2 * 42
