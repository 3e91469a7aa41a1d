"""Every paid route is metered or can be refused, and every reply is charged for its output."""

import asyncio
import gzip
import json

import httpx2
import pytest
from asgi_driver import LIMIT, Gateway, replying
from provider_replies import CHAT, PATHS, RESPONSES, Answer, dumps, request, sse
from tokguard import Budget, Guard, Usage
from tokguard.asgi import GuardMiddleware
from tokguard.transport import GuardTransport

HI = [{"role": "user", "content": "Hi"}]
EMBED = {"content": {"parts": [{"text": "Hi"}]}}
PAID = {
    "/v1beta/interactions": {"model": "gemini-2.5-flash", "input": "Hi"},
    "/v1/responses/compact": {"model": "gpt-5", "input": HI},
    "/v1/responses": {"prompt": {"id": "pmpt_1"}},
    "/ours/responses": {"prompt": {"id": "pmpt_1"}},
    "/model/us.amazon.nova-lite-v1:0/invoke": {
        "messages": [{"role": "user", "content": [{"text": "Hi"}]}]
    },
    "/model/openai.gpt-oss-120b-1:0/invoke-with-response-stream": {"messages": HI},
    "/v1/embeddings": {"model": "text-embedding-3-small", "input": "Hi"},
    "/openai/deployments/ours/embeddings": {"input": ["Hi"]},
    "/v1beta/models/gemini-embedding-001:embedContent": EMBED,
    "/v1beta/models/gemini-embedding-001:batchEmbedContents": {"requests": [EMBED]},
    "/v1/completions": {"model": "gpt-3.5-turbo-instruct", "prompt": "Hi"},
    "/api/chat": {"model": "llama3.2", "messages": HI},
    "/v1internal:generateContent": {
        "model": "gemini-2.5-flash",
        "project": "p",
        "request": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
    },
}
LIVE = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
UNMETERED = [
    "/v1/batches",
    "/v1/messages/batches",
    "/v1/realtime/sessions",
    "/v1/threads/t1/runs",
    "/v1/images/generations",
    "/v1/audio/speech",
    "/v1/videos",
    "/v1beta/models/imagen-4.0-generate-001:predict",
]


@pytest.mark.parametrize(("path", "body"), PAID.items(), ids=PAID)
def test_a_paid_route_is_charged_and_does_not_pass_a_spent_budget(path, body):
    limit = 5000  # a stored prompt is held for at its allowance
    gateway = Gateway(limit=limit, unmetered="refuse")
    assert gateway.post(body, path).status == 200
    assert gateway.spent() == 42
    gateway.budget.reserve("default", limit - 42)
    assert gateway.post(body, path).status == 429

    inner = httpx2.MockTransport(lambda _: httpx2.Response(200))
    transport = GuardTransport(Guard(budget=gateway.budget), transport=inner)
    with httpx2.Client(transport=transport, base_url="http://127.0.0.1") as client:
        assert client.post(path, json=body).status_code == 429


@pytest.mark.parametrize("path", UNMETERED)
def test_a_route_that_cannot_be_metered_passes_or_is_refused(path):
    passing = Gateway(replying(b"{}", headers=[(b"x-ratelimit-limit-requests", b"5000")]))
    reply = passing.post(b"{}", path)
    assert (reply.status, reply.headers, passing.decisions) == (200, {}, [])

    refusing = Gateway(unmetered="refuse")
    reply = refusing.post(b"{}", path)
    assert (reply.status, reply.headers["x-should-retry"], refusing.reached) == (403, "false", [])
    assert [decision.admitted for decision in refusing.decisions] == [False]
    assert refusing.post(b"", path, method="GET").status == 200


@pytest.mark.parametrize("path", ["/v1/messages/count_tokens", "/v1/files", "/login"])
def test_a_free_route_is_not_refused(path):
    assert Gateway(unmetered="refuse").post(b"{}", path).status == 200


@pytest.mark.parametrize(
    ("path", "refused"),
    [
        ("/v1/realtime", True),
        ("/realtime", False),
        (LIVE, True),
        ("/v1/responses", True),
        ("/chat", False),
    ],
)
def test_a_websocket_to_a_paid_route_is_refused(path, refused):
    events = []

    async def app(scope, receive, send):
        await send({"type": "websocket.accept"})

    async def send(message):
        events.append(message["type"])

    guarded = GuardMiddleware(app, guard=Guard(), unmetered="refuse")
    asyncio.run(guarded({"type": "websocket", "path": path, "headers": []}, None, send))
    assert events == ["websocket.close" if refused else "websocket.accept"]


WORDS = " word" * 800


@pytest.mark.parametrize(
    ("body", "output"),
    [
        (WORDS.encode(), 800),
        (dumps({"answer": WORDS}), 800),
        (dumps({"message": WORDS}), 800),
        (dumps({"choices": [{"message": {"content": ""}, "finish_reason": "length"}]}), 100),
    ],
    ids=["text", "its own JSON", "a bare message", "nothing visible, so its cap"],
)
def test_a_reply_with_no_usage_is_not_charged_for_its_input_alone(body, output):
    gateway = Gateway(replying(body))
    gateway.post()
    usage = gateway.decisions[0].usage
    assert (usage.estimated, usage.output_tokens) == (True, pytest.approx(output, rel=0.2))


def test_usage_in_bedrocks_headers_is_charged():
    counts = {
        b"X-Amzn-Bedrock-Input-Token-Count": b"12",
        b"X-Amzn-Bedrock-Output-Token-Count": b"30",
    }
    gateway = Gateway(replying(b'{"outputs": [{"text": "Hello"}]}', headers=counts.items()))
    gateway.post({"prompt": "Hi"}, "/model/mistral.mistral-7b-instruct-v0:2/invoke")
    assert gateway.decisions[0].usage == Usage(12, 30)


STREAM = request() | {"stream": True}
*VISIBLE, USAGE = Answer(output=800, reasoning=790).events()
FILTERED = {"choices": [], "prompt_filter_results": []}
FOR_CLIENT = b"".join(map(sse, [FILTERED, *VISIBLE])) + b"data: [DONE]\n\n"
FROM_PROVIDER = b"".join(map(sse, [FILTERED, *VISIBLE, USAGE])) + b"data: [DONE]\n\n"


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@pytest.mark.parametrize("size", [1, 7, 10_000])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_obfuscation": False}}])
def test_include_usage_charges_the_bill_and_hides_its_chunk(size, line_end, options):
    chunks = pieces(FROM_PROVIDER.replace(b"\n", line_end), size)
    gateway = Gateway(replying(*chunks), include_usage=True)
    reply = gateway.post(STREAM | options)
    asked = options.get("stream_options", {}) | {"include_usage": True}
    assert json.loads(gateway.reached[0][1]) == STREAM | {"stream_options": asked}
    assert b"".join(reply.chunks) == FOR_CLIENT.replace(b"\n", line_end)
    assert gateway.spent() == 812


def test_include_usage_hides_the_chunk_of_a_compressed_stream():
    packed = gzip.compress(FROM_PROVIDER)
    headers = [(b"content-encoding", b"gzip"), (b"content-length", b"%d" % len(packed))]
    reply = Gateway(replying(packed, headers=headers), include_usage=True).post(STREAM)
    assert b"".join(reply.chunks) == FOR_CLIENT
    assert not {"content-encoding", "content-length"} & set(reply.headers)


@pytest.mark.parametrize(
    ("api", "extra"),
    [
        (CHAT, {"stream": True, "stream_options": {"include_usage": True}}),
        (CHAT, {"stream": False}),
        (RESPONSES, {"stream": True}),
    ],
)
def test_include_usage_leaves_other_requests_alone(api, extra):
    gateway, body = Gateway(replying(FROM_PROVIDER), include_usage=True), request(api) | extra
    assert b"".join(gateway.post(body, PATHS[api]).chunks) == FROM_PROVIDER
    assert gateway.reached[0][1] == dumps(body)


@pytest.mark.parametrize("content", [lambda data: data, lambda data: iter(pieces(data, 7))])
def test_include_usage_in_a_transport(content):
    def answer(sent):
        assert json.loads(sent.content)["stream_options"] == {"include_usage": True}
        return httpx2.Response(200, content=content(FROM_PROVIDER))

    budget, inner = Budget(LIMIT), httpx2.MockTransport(answer)
    transport = GuardTransport(Guard(budget=budget), transport=inner, include_usage=True)
    with httpx2.Client(transport=transport, base_url="http://127.0.0.1") as client:
        assert client.post(PATHS[CHAT], json=STREAM).content == FOR_CLIENT
    assert budget.remaining("default") == LIMIT - 812
