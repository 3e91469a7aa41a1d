"""The transports under a bare client of either library."""

import asyncio
import gzip
import os
import socket
import subprocess

import httpx
import httpx2
import pytest
import tokguard
from provider_replies import CHAT, PATHS, Answer, dumps, request
from provider_server import PATIENCE, Provider, serving
from redis_server import HOST, wait_until
from tokguard import Budget, Guard, Usage
from tokguard.transport import AsyncGuardTransport, GuardTransport, guard_client

LIMIT, PATH = 1000, PATHS[CHAT]

pytestmark = pytest.mark.parametrize("library", [httpx, httpx2])


@pytest.fixture
def budget():
    return Budget(LIMIT, per=3600)


@pytest.fixture
def connect(library, provider, budget):
    def connect(sync=True, **options):
        transport = (GuardTransport if sync else AsyncGuardTransport)(
            Guard(budget=budget), **options
        )
        client = library.Client if sync else library.AsyncClient
        return client(base_url=provider.url, transport=transport, timeout=PATIENCE)

    return connect


def test_each_holder_is_charged_and_reported(connect, budget):
    decisions = []
    with connect(holder=lambda r: r.headers.get("x-user"), on_decision=decisions.append) as client:
        client.post(PATH, json=request(), headers={"x-user": "ada"})
        client.post(PATH, json=request())
        client.post(PATH, json=request(cap=LIMIT), headers={"x-user": "bo"})
        client.post(PATH, content=b"{", headers={"x-user": "cy"})
    assert [budget.remaining(name) for name in ("ada", "default", "bo")] == [958, 958, LIMIT]
    assert [(d.holder, d.status_code, d.admitted, d.usage) for d in decisions] == [
        ("ada", 200, True, Usage(12, 30)),
        ("default", 200, True, Usage(12, 30)),
        ("bo", 429, False, None),
        ("cy", 400, False, None),
    ]


def test_other_routes_pass_uncounted(connect, budget, provider):
    with connect() as client:
        assert client.get("/v1/models").is_success
        assert client.post("/v1/messages/count_tokens", json=request()).is_success
        assert client.post("/v1/threads/t/messages", json={"content": "Hi"}).is_success
    assert (len(provider.seen), budget.remaining("default")) == (3, LIMIT)


def test_a_compressed_and_streamed_body_is_counted(connect):
    body, headers = (
        gzip.compress(dumps(request(CHAT, "word " * 2 * LIMIT))),
        {"content-encoding": "gzip"},
    )
    with connect() as client:
        reply = client.post(PATH, content=iter([body[:9], body[9:]]), headers=headers)
    assert reply.status_code == 429


def test_only_readable_codings_are_asked_for(connect, provider):
    with connect() as client:
        client.post(PATH, json=request(), headers={"accept-encoding": "br, gzip;q=0.5, zstd"})
    assert provider.seen[0].headers["accept-encoding"] == "gzip;q=0.5"


def test_a_call_that_never_connects_is_released(library, connect, budget):
    with socket.socket() as deaf, connect() as client:
        deaf.bind((HOST, 0))
        with pytest.raises(library.ConnectError):
            client.post(f"http://{HOST}:{deaf.getsockname()[1]}{PATH}", json=request())
    assert budget.remaining("default") == LIMIT


def test_a_client_that_stops_waiting_pays_for_its_input(library, connect, budget, provider):
    provider.paused = True
    with connect() as client, pytest.raises(library.ReadTimeout):
        client.post(PATH, json=request(), timeout=library.Timeout(PATIENCE, read=0.1))
    wait_until(lambda: provider.seen, "the provider has the request")
    assert budget.remaining("default") == LIMIT - tokguard.estimate(request()).tokens


def test_so_does_a_cancelled_task(connect, provider):
    decisions = []

    async def note(decision):
        await asyncio.sleep(0)
        decisions.append(decision)

    async def cancel():
        async with connect(sync=False, on_decision=note) as client:
            task = asyncio.create_task(client.post(PATH, json=request()))
            while not provider.seen:
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])

    provider.paused = True
    asyncio.run(cancel())
    [decision] = decisions
    assert decision.usage == Usage(decision.estimate.tokens, estimated=True)


def test_it_wraps_any_transport_even_one_that_answers_from_memory(library, connect, budget):
    mock = library.MockTransport(lambda _: library.Response(200, json=Answer(output=88).body()))
    with connect(transport=mock) as client:
        client.post(PATH, json=request())
    asyncio.run(connect(sync=False, transport=mock).post(PATH, json=request()))
    assert budget.remaining("default") == LIMIT - 200


@pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])
def test_the_environments_proxy_is_used_as_a_plain_client_would(
    connect, budget, provider, monkeypatch, sync
):
    def post(url):
        reply = connect(sync).post(url + PATH, json=request())
        return reply if sync else asyncio.run(reply)

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        behind_the_proxy = f"{HOST}:{deaf.getsockname()[1]}"
        assert post(f"http://{behind_the_proxy}").is_success
        assert provider.seen[0].headers["host"] == behind_the_proxy
        monkeypatch.setenv("HTTP_PROXY", f"http://{behind_the_proxy}")
        monkeypatch.setenv("NO_PROXY", HOST)
        assert post(provider.url).is_success
    assert budget.remaining("default") == LIMIT - 2 * 42


@pytest.mark.parametrize("sync", [True, False], ids=["sync", "async"])
@pytest.mark.parametrize("way", ["direct", "proxy", "environment", "mount", "exempt"])
def test_a_guarded_client_is_charged_whichever_way_it_sends(
    library, budget, provider, monkeypatch, sync, way
):
    async def post_async():
        async with client:
            return [await client.post(url + PATH, json=body) for body in bodies]

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    transport = library.HTTPTransport if sync else library.AsyncHTTPTransport
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        closed = f"http://{HOST}:{deaf.getsockname()[1]}"
        url, options = {
            "direct": (provider.url, {}),
            "proxy": (closed, {"proxy": provider.url}),
            "environment": (closed, {}),
            "mount": (closed, {"mounts": {"http://": transport(proxy=provider.url)}}),
            "exempt": (provider.url, {"proxy": closed, "mounts": {provider.url: None}}),
        }[way]
        if way == "environment":
            monkeypatch.setenv("HTTP_PROXY", provider.url)
        client = (library.Client if sync else library.AsyncClient)(timeout=PATIENCE, **options)
        assert guard_client(client, Guard(budget=budget), holder="ada") is client
        bodies = request(), request(cap=LIMIT)
        if sync:
            with client:
                replies = [client.post(url + PATH, json=body) for body in bodies]
        else:
            replies = asyncio.run(post_async())
    assert [reply.status_code for reply in replies] == [200, 429]
    assert (len(provider.seen), budget.remaining("ada")) == (1, LIMIT - 42)


def test_a_shared_client_is_not_guarded_again_for_each_holder(library, budget):
    guard, other = Guard(budget=budget), Guard()
    with guard_client(library.Client(), guard, holder="ada") as client:
        guard_client(client, other)
        with pytest.raises(ValueError, match="holder a function"):
            guard_client(client, guard, holder="bob")


def test_only_a_client_can_be_guarded(library):
    with pytest.raises(TypeError, match="not MockTransport"):
        guard_client(library.MockTransport(print), Guard())


def test_the_environments_certificates_are_trusted(library, connect, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", f"subjectAltName=IP:{HOST}", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    monkeypatch.setenv("no_proxy", "*")
    with serving(Provider(), ssl_keyfile=key, ssl_certfile=certificate) as url:
        url = url.replace("http", "https") + PATH
        with connect() as client, pytest.raises(library.ConnectError):
            client.post(url, json=request())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with connect() as client:
            assert client.post(url, json=request()).is_success


def test_the_price_is_that_of_the_host_in_the_url(library):
    model, decisions = "openai/gpt-oss-120b", []
    reply = Answer(input=10_000).body() | {"model": model}
    mock = library.MockTransport(lambda _: library.Response(200, json=reply))
    transport = GuardTransport(Guard(), transport=mock, on_decision=decisions.append)
    with library.Client(transport=transport) as client:
        client.post("https://api.groq.com/openai" + PATH, json=request() | {"model": model})
    assert decisions[0].cost == tokguard.cost(Usage(10_000, 30), "groq/" + model) > 0


def test_a_blocking_transport_refuses_an_async_listener(library):
    with pytest.raises(TypeError, match="AsyncGuardTransport"):
        GuardTransport(Guard(), on_decision=asyncio.sleep)
