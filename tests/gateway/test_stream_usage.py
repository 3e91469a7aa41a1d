"""A Chat stream is charged its bill, though its client never asked for the usage."""

import asyncio
import gzip
import json
import threading
import time

import httpx2
import openai
import pytest
from asgi_driver import Gateway, replying
from provider_replies import CHAT, MESSAGES, PATHS, RESPONSES, Answer, dumps, request, sse
from provider_server import PATIENCE, forwarder, serving
from redis_server import wait_until
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware
from tokguard.transport import AsyncGuardTransport, GuardTransport

STREAM, BILL = request() | {"stream": True}, 812
*VISIBLE, USAGE = Answer(output=800, reasoning=790).events()
FILTERED = {"choices": [], "prompt_filter_results": []}
FOR_CLIENT = b"".join(map(sse, [FILTERED, *VISIBLE])) + b"data: [DONE]\n\n"
FROM_PROVIDER = b"".join(map(sse, [FILTERED, *VISIBLE, USAGE])) + b"data: [DONE]\n\n"
REJECTION = b'{"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]}'


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_obfuscation": False}}])
def test_the_bill_is_charged_and_its_chunk_is_hidden(size, line_end, options):
    gateway = Gateway(replying(*pieces(FROM_PROVIDER.replace(b"\n", line_end), size)))
    reply = gateway.post(STREAM | options)
    asked = options.get("stream_options", {}) | {"include_usage": True}
    assert json.loads(gateway.reached[0][1]) == STREAM | {"stream_options": asked}
    assert b"".join(reply.chunks) == FOR_CLIENT.replace(b"\n", line_end)
    assert gateway.spent() == BILL
    assert "x-tokguard-edited" not in reply.headers


@pytest.mark.parametrize("spelling", [1, "true", "True", "yes"])
def test_a_stream_is_one_however_a_lenient_server_may_be_told(spelling):
    gateway = Gateway(replying(FROM_PROVIDER))
    gateway.post(STREAM | {"stream": spelling})
    assert json.loads(gateway.reached[0][1])["stream_options"] == {"include_usage": True}


def test_the_chunk_of_a_compressed_stream_is_hidden():
    packed = gzip.compress(FROM_PROVIDER)
    headers = {b"content-encoding": b"gzip", b"content-length": b"%d" % len(packed)}
    headers[b"content-digest"] = b"sha-256=:abc:"
    reply = Gateway(replying(packed, headers=headers.items())).post(STREAM)
    assert b"".join(reply.chunks) == FOR_CLIENT
    assert not {name.decode() for name in headers} & set(reply.headers)


@pytest.mark.parametrize(
    ("path", "body", "headers", "options"),
    [
        (PATHS[CHAT], STREAM | {"stream_options": {"include_usage": True}}, {}, {}),
        (PATHS[CHAT], STREAM | {"stream": False}, {}, {}),
        (PATHS[RESPONSES], request(RESPONSES) | {"stream": True}, {}, {}),
        ("/v2/chat", STREAM, {}, {}),
        (PATHS[CHAT], STREAM, {"authorization": "AWS4-HMAC-SHA256 Credential=id"}, {}),
        (PATHS[CHAT], STREAM, {"signature-input": 'a=("@method" "content-digest")'}, {}),
        (PATHS[CHAT], STREAM, {}, {"include_usage": False}),
        (PATHS[CHAT], STREAM, {}, {"guard": Guard(), "on_decision": None}),
    ],
    ids=["asked", "no stream", "Responses", "Cohere", "AWS", "signed", "off", "nothing uses it"],
)
def test_other_requests_are_left_alone(path, body, headers, options):
    gateway = Gateway(replying(FROM_PROVIDER), **options)
    assert b"".join(gateway.post(body, path, headers).chunks) == FROM_PROVIDER
    assert gateway.reached[0][1] == dumps(body)


def test_a_host_that_always_sends_the_usage_with_its_cost_keeps_that_chunk():
    last = sse(USAGE | {"usage": USAGE["usage"] | {"cost": 0.001}})
    assert b"".join(Gateway(replying(last)).post(STREAM).chunks) == last


def test_an_edited_body_loses_the_headers_that_described_the_old_one():
    gateway, stale = Gateway(replying(FROM_PROVIDER)), ["content-digest", "digest", "content-md5"]
    gateway.post(STREAM, headers=dict.fromkeys([*stale, "x-request-id"], "abc"))
    assert [name for name, _ in gateway.reached[0][0]["headers"]] == [
        b"x-request-id",
        b"content-length",
    ]


@pytest.mark.parametrize("content", [lambda data: data, lambda data: iter(pieces(data, 7))])
def test_in_a_transport(content):
    def answer(sent):
        assert json.loads(sent.content)["stream_options"] == {"include_usage": True}
        return httpx2.Response(200, content=content(FROM_PROVIDER))

    budget, inner = Budget(1000), httpx2.MockTransport(answer)
    transport = GuardTransport(Guard(budget=budget), transport=inner)
    with httpx2.Client(transport=transport, base_url="http://127.0.0.1") as client:
        assert client.post(PATHS[CHAT], json=STREAM).content == FOR_CLIENT
    assert budget.status("default").used == BILL


class Host:
    """Rejects the usage option if `rejects`. Otherwise it sends the usage once `billing` is set."""

    def __init__(self, rejects=None):
        self.rejects, self.asked, self.billing = rejects, [], threading.Event()

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).json()
        self.asked.append("stream_options" in body)
        response = StreamingResponse(self._events(self.asked[-1]), media_type="text/event-stream")
        if self.rejects and self.asked[-1]:
            response = Response(REJECTION, self.rejects)
        await response(scope, receive, send)

    async def _events(self, with_usage):
        for event in VISIBLE:
            yield sse(event)
        while with_usage and not self.billing.is_set():
            await asyncio.sleep(0.01)
        yield sse(USAGE) * with_usage + b"data: [DONE]\n\n"


@pytest.fixture(params=["gateway", "sync", "async"])
def way(request):
    return request.param


def stream_through(way, host, bodies, stop=lambda chunk: False, then=lambda: None):
    """The decisions on these streams, each read through OpenAI's SDK until `stop`."""
    decisions, budget = [], Budget(10, unit="requests")
    options = {"guard": Guard(budget=[budget, Budget(10**6)]), "on_decision": decisions.append}

    def client(url, sdk, http, transport):
        http = http(transport=transport, timeout=PATIENCE, trust_env=False)
        return sdk(base_url=url, api_key="k", http_client=http, max_retries=0).chat.completions

    def read(url, transport=None):
        routes = client(url, openai.OpenAI, httpx2.Client, transport)
        for body in bodies:
            with routes.create(**body) as chunks:
                assert any(stop(chunk) or chunk.usage for chunk in chunks) == stop(None)
                then()
        wait_until(lambda: len(decisions) == len(bodies), "each call is reported")

    async def read_async(url):
        routes = client(url, openai.AsyncOpenAI, httpx2.AsyncClient, AsyncGuardTransport(**options))
        for body in bodies:
            async with await routes.create(**body) as chunks:
                async for chunk in chunks:
                    if stop(chunk):
                        break
                then()

    with serving(host) as url:
        if way == "gateway":
            with serving(GuardMiddleware(forwarder(url), **options)) as front:
                read(front)
        elif way == "sync":
            read(url, GuardTransport(**options))
        else:
            asyncio.run(read_async(url))
    assert budget.status("default").used == len(bodies)
    return decisions


@pytest.mark.parametrize("status", [400, 422])
def test_a_host_that_rejects_the_option_gets_the_clients_body_and_is_remembered(way, status):
    host = Host(rejects=status)
    decisions = stream_through(way, host, [STREAM, STREAM, STREAM | {"model": "gpt-4.1"}])
    assert host.asked == [True, False, False, True, False]
    assert [(each.status_code, each.usage.estimated) for each in decisions] == [(200, True)] * 3


def test_one_odd_request_does_not_switch_the_option_off_for_everybody():
    host = Host(rejects=400)
    stream_through("sync", host, [STREAM | {"extra_body": {"data_sources": []}}, STREAM])
    assert host.asked == [True, False, True, False]


def test_an_application_whose_sdk_raises_the_rejection_is_called_again():
    async def app(scope, receive, send):
        if b"stream_options" in gateway.reached[-1][1]:
            raise TypeError("complete() got an unexpected keyword argument 'stream_options'")
        await replying(FOR_CLIENT)(scope, receive, send)

    gateway = Gateway(app)
    assert b"".join(gateway.post(STREAM).chunks) == FOR_CLIENT
    assert [each.status_code for each in gateway.decisions] == [200]


@pytest.mark.parametrize(("error", "sends"), [(b'{"error": "no"}', 1), (REJECTION, 2)])
def test_any_other_error_reaches_the_client_and_costs_nothing(error, sends):
    gateway = Gateway(replying(error, status=400))
    reply = gateway.post(STREAM)
    assert (reply.status, b"".join(reply.chunks)) == (400, error)
    assert (len(gateway.reached), gateway.spent()) == (sends, 0)


def at_finish_reason(chunk):
    return chunk is None or bool(chunk.choices[0].finish_reason)


def test_a_client_that_stops_at_the_finish_reason_is_charged_the_bill(way):
    host = Host()
    later = threading.Timer(0.2, host.billing.set)  # by when the client has hung up
    [decision] = stream_through(way, host, [STREAM], at_finish_reason, later.start)
    assert (decision.usage.total_tokens, decision.usage.estimated) == (BILL, False)


@pytest.mark.parametrize(
    ("api", "last_word"), [(RESPONSES, "output_item.done"), (MESSAGES, "content_block_stop")]
)
@pytest.mark.parametrize("way", ["gateway", "transport"])
def test_so_is_one_that_stops_at_the_end_of_the_last_block(provider, api, last_word, way):
    def read(url, transport=None):
        body = request(api) | {"stream": True}
        client = httpx2.Client(transport=transport, timeout=PATIENCE, trust_env=False)
        with client, client.stream("POST", url + PATHS[api], json=body) as reply:
            lines = reply.iter_lines()
            assert any(last_word in line and line.startswith("data") for line in lines)
            threading.Timer(0.2, setattr, [provider, "paused", False]).start()
        wait_until(lambda: decisions, "the call is reported")

    provider.paused, decisions = True, []
    options = {"guard": Guard(), "on_decision": decisions.append}
    if way == "gateway":
        with serving(GuardMiddleware(forwarder(provider.url), **options)) as front:
            read(front)
    else:
        read(provider.url, GuardTransport(**options))
    assert (decisions[0].usage.total_tokens, decisions[0].usage.estimated) == (42, False)


def test_a_bill_that_never_comes_is_not_waited_for_long(way):
    began = time.monotonic()
    [decision] = stream_through(way, Host(), [STREAM], at_finish_reason)
    assert decision.usage.estimated
    assert time.monotonic() - began < PATIENCE / 2


def test_the_bill_is_read_even_if_the_server_raises_on_sending_to_a_lost_client():
    async def server(scope, receive, send):
        async def send_until_the_end(message):
            if seen_the_end:
                raise OSError
            seen_the_end.extend([True] * (b"finish_reason" in message.get("body", b"")))

        await middleware(scope, receive, send_until_the_end)

    gateway, seen_the_end = Gateway(replying(*pieces(FROM_PROVIDER, 20))), []
    middleware, gateway.middleware = gateway.middleware, server
    with pytest.raises(OSError):  # but only once the bill has been read
        gateway.post(STREAM)
    assert gateway.spent() == BILL
