"""The hook in a real LiteLLM proxy, before a provider on loopback, with its budget on Redis."""

import hashlib
import json
import os
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection
from importlib.metadata import version
from unittest import mock

import httpx2
import pytest
from provider_replies import CHAT, GEMINI, MESSAGES, RESPONSES, Answer, request
from provider_server import PATIENCE, Provider, serving
from redis_server import HOST, RedisServer, free_port, wait_until
from starlette.responses import JSONResponse
from tokguard import Budget, estimate
from tokguard.redis import RedisStore

LIMIT, BILL, KEY = 20_000, 12 + 30, "sk-test-4f1c9a7be2d04c58a6d3b1e0"
PATHS = {CHAT: "/v1/chat/completions", RESPONSES: "/v1/responses", MESSAGES: "/v1/messages"}
ALIASES = {CHAT: "gpt", RESPONSES: "gpt", MESSAGES: "claude", GEMINI: "gem"}
HOOKS = """
import json, pathlib
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy._types import UserAPIKeyAuth
from tokguard import Budget, Guard, models
from tokguard.litellm import GuardHook
from tokguard.redis import RedisStore

def note(decision):
    with open(pathlib.Path({folder!r}, decision.holder), "a") as lines:
        print(json.dumps(decision.to_dict()), file=lines)

budget = Budget({limit}, per=3600, store=RedisStore({url!r}, timeout=60))
guard = Guard(budget=budget, on_overflow="trim")
by_key = GuardHook(guard)
by_user = GuardHook(guard, holder=lambda auth: auth.user_id, on_decision=note)
models.register("openai/gpt-4o-2024-11-20", like="gpt-4o", prices=dict(input=1, output=1))

async def log_in(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, user_id=request.headers["x-user"])

class Censor(CustomGuardrail):
    async def async_post_call_success_hook(self, data, user_api_key_dict, response):
        raise ValueError("not fit to print")
"""


MEDIA = {
    "generations": {
        "created": 1,
        "data": [{"b64_json": "aGk="}],
        "usage": {"input_tokens": 50, "output_tokens": 4160, "total_tokens": 4210}
        | {"input_tokens_details": {"text_tokens": 50, "image_tokens": 0}},
    },
    "transcriptions": {
        "text": "Hello",
        "usage": {"type": "tokens", "input_tokens": 700, "output_tokens": 5, "total_tokens": 705}
        | {"input_token_details": {"audio_tokens": 700, "text_tokens": 0}},
    },
    "rerank": {"id": "r1", "results": [], "meta": {"billed_units": {"search_units": 3}}},
}


class MediaProvider(Provider):
    async def __call__(self, scope, receive, send):
        reply = MEDIA.get(scope["path"].rpartition("/")[2])
        answer = super().__call__ if reply is None else JSONResponse(reply, self.status)
        await answer(scope, receive, send)


class FullAnswer(Answer):
    """With the fields that LiteLLM insists on."""

    def body(self):
        return super().body() | {"created_at": 1, "stop_reason": "end_turn"}

    def events(self):
        events = super().events()
        if self.api == GEMINI:
            events[-1]["candidates"][0]["finishReason"] = "STOP"
        if self.api == MESSAGES:
            events.append({"type": "message_stop"})
        return events


def settings(upstream):
    served = [
        ("gpt", "openai/gpt-4o", "/v1"),
        ("claude", "anthropic/claude-haiku-4-5", ""),
        ("gem", "gemini/gemini-2.5-flash", "/v1beta"),
        ("small", "openai/gpt-4", "/v1"),
        ("mixed", "openai/gpt-4", "/v1"),
        ("mixed", "openai/gpt-4o", "/v1"),
        ("gpt-4", "openai/in-house-model", "/v1"),
        ("capped-gpt", "openai/gpt-4o", "/v1"),
        ("capped-claude", "anthropic/claude-haiku-4-5", ""),
        ("enlarged", "openai/gpt-4", "/v1"),
        ("falling-back", "openai/gpt-4", "/v1"),
        ("discounted", "openai/gpt-4o-2024-11-20", "/v1"),
        ("painter", "openai/gpt-image-1", "/v1"),
        ("scribe", "openai/gpt-4o-transcribe", "/v1"),
        ("ranker", "cohere/rerank-v3.5", "/v2/rerank"),
    ]
    limits = {"capped-gpt": 5000, "capped-claude": 5000, "enlarged": 32_000}
    censor = {"guardrail": "hooks.Censor", "mode": "post_call"}
    return {
        "model_list": [
            {
                "model_name": alias,
                "litellm_params": {"model": model, "api_base": upstream + path, "api_key": "none"},
                "model_info": {"max_input_tokens": limits[alias]} if alias in limits else {},
            }
            for alias, model, path in served
        ],
        "guardrails": [{"guardrail_name": "censor", "litellm_params": censor}],
        "litellm_settings": {"callbacks": ["hooks.by_key", "hooks.by_user"], "telemetry": False}
        | {"cache": True, "cache_params": {"type": "local", "mode": "default_off"}},
        "router_settings": {"num_retries": 0, "disable_cooldowns": True}
        | {"context_window_fallbacks": [{"falling-back": ["gpt"]}]},
        "general_settings": {
            "master_key": KEY,
            "custom_auth": "hooks.log_in",
            "cancel_on_disconnect": True,
        },
    }


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    # To get the newest `tokenizers`, pip will go back to a proxy that has no hooks on some routes.
    release = tuple(map(int, version("litellm").split(".")[:2]))
    assert release >= (1, 108), "these tests need: pip install 'litellm[proxy]>=1.108'"
    folder, provider, port = tmp_path_factory.mktemp("litellm"), MediaProvider(), free_port()
    answers = mock.patch("provider_server.Answer", FullAnswer)
    with answers, RedisServer() as redis, serving(provider) as upstream:
        (folder / "hooks.py").write_text(
            HOOKS.format(limit=LIMIT, url=redis.url, folder=str(folder))
        )
        (folder / "config.yaml").write_text(json.dumps(settings(upstream)))
        command = [sys.executable, "-m", "uvicorn", "litellm.proxy.proxy_server:app"]
        command += ["--host", HOST, "--port", str(port)]
        offline = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "AUTOROUTER_PRESETS"]
        env = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in offline}
        env["CONFIG_FILE_PATH"] = str(folder / "config.yaml")
        client = httpx2.Client(base_url=f"http://{HOST}:{port}", timeout=PATIENCE, trust_env=False)
        with client, subprocess.Popen(command, env=env) as process:
            try:
                wait_until(lambda: is_up(process, client), "the proxy starts", timeout=300)
                store = RedisStore(redis.url, timeout=PATIENCE)
                yield client, provider, Budget(LIMIT, per=3600, store=store), folder
            finally:
                process.kill()


def is_up(process, client):
    assert process.poll() is None, "the proxy exited"
    try:
        return client.get("/health/liveliness").is_success
    except httpx2.ConnectError:
        return False


class Caller:
    def __init__(self, client, provider, budget, folder):
        self.client, self.provider, self.budget, self.folder = client, provider, budget, folder
        self.key, self.user = f"sk-{uuid.uuid4()}", str(uuid.uuid4())
        provider.reset()

    def build(self, api=CHAT, text="Hello there", stream=False, cap=100, **extra):
        body, path = request(api, text, cap=cap), PATHS.get(api)
        if api == GEMINI:
            verb = "streamGenerateContent?alt=sse" if stream else "generateContent"
            path = f"/v1beta/models/gem:{verb}"
        else:
            body |= {"model": ALIASES[api], "stream": stream}
        return self.client.build_request("POST", path, json=body | extra, headers=self.headers())

    def headers(self):
        call = {"x-litellm-call-id": "the-same-for-every-call"}
        return {"authorization": f"Bearer {self.key}", "x-user": self.user, **call}

    def send(self, *arguments, **options):
        return self.client.send(self.build(*arguments, **options))

    def spent(self):
        """By the key, which LiteLLM knows by its hash."""
        return LIMIT - self.budget.remaining(hashlib.sha256(self.key.encode()).hexdigest())

    def decisions(self, count=1):
        def lines():
            return log.read_text().splitlines() if log.exists() else []

        log = self.folder / self.user
        wait_until(lambda: len(lines()) == count, "each call is reported")
        return [json.loads(line) for line in lines()]

    def ends_up_spending(self, least, most=None):
        with suppress(AssertionError):
            wait_until(lambda: least <= self.spent() <= (most or least), "the call is settled")
        assert least <= self.spent() <= (most or least)


@pytest.fixture
def caller(proxy):
    caller = Caller(*proxy)
    yield caller
    caller.provider.reset()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ALIASES)
def test_a_call_is_charged_what_the_provider_reports(caller, api, stream):
    reply = caller.send(api, stream=stream)
    assert reply.status_code == 200
    assert "at nine." in reply.text
    caller.ends_up_spending(BILL)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("api", "model"), [(CHAT, "claude"), (CHAT, "gem"), (MESSAGES, "gem")])
def test_a_translated_call_is_charged_the_same(caller, api, model, stream):
    assert caller.send(api, stream=stream, model=model).status_code == 200
    caller.ends_up_spending(BILL)


@pytest.mark.parametrize(
    ("path", "sent", "billed"),
    [
        (
            "images/generations",
            {"json": {"model": "painter", "prompt": "A"}},
            {"output_tokens": 4160},
        ),
        (
            "audio/transcriptions",
            {"data": {"model": "scribe"}, "files": {"file": ("a.wav", b"RIFF")}},
            {"input_tokens": 700},
        ),
        (
            "rerank",
            {"json": {"model": "ranker", "query": "A", "documents": ["B"]}},
            {"search_units": 3},
        ),
    ],
    ids=["image", "transcript", "ranking"],
)
def test_a_route_with_no_request_to_count_is_charged_from_its_reply(caller, path, sent, billed):
    for caller.provider.status in (200, 400):
        reply = caller.client.post(f"/v1/{path}", headers=caller.headers(), **sent)
        assert reply.status_code == caller.provider.status
    served, failed = caller.decisions(2)
    assert served["usage"].items() >= (billed | {"estimated": False}).items()
    assert failed["usage"] is None


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_a_reply_from_litellms_cache_is_free(caller, api, stream):
    def is_cached():
        assert "nine." in caller.send(api, caller.user, stream, cache={"use-cache": True}).text
        sent.append(None)
        return len(sent) > len(caller.provider.seen)

    sent = []
    wait_until(is_cached, "LiteLLM has stored the reply")
    assert caller.decisions(len(sent))[-1]["usage"] is None
    caller.ends_up_spending(len(caller.provider.seen) * BILL)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [CHAT, RESPONSES])
def test_a_registered_price_wins_over_litellms(caller, api, stream):
    assert caller.send(api, stream=stream, model="discounted").status_code == 200
    assert float(caller.decisions()[0]["cost"]) == BILL / 1e6


def test_a_request_to_several_models_is_charged_each_bill(caller):
    assert len(caller.send(model="gpt,claude,gpt").json()) == 3
    caller.ends_up_spending(3 * BILL)


def test_a_background_response_is_charged_its_bill_once_it_is_fetched(caller):
    done = FullAnswer(RESPONSES).body() | {"id": f"resp_{caller.user}", "background": True}
    queued = done | {"status": "queued", "output": [], "usage": None}
    with mock.patch.object(FullAnswer, "body", side_effect=[queued, done, done]):
        created = caller.send(RESPONSES, cap=5000, background=True).json()
        caller.ends_up_spending(5000, 5020)
        for _ in range(2):
            fetched = caller.client.get(f"/v1/responses/{created['id']}", headers=caller.headers())
            assert (fetched.status_code, caller.spent()) == (200, BILL)


@pytest.mark.parametrize("api", ALIASES)
def test_a_request_that_can_never_fit_does_not_reach_the_provider(caller, api):
    reply = caller.send(api, "明天早上的火车从二号站台出发。" * 1000, cap=10_000)
    assert reply.status_code == 429
    assert "can never fit" in reply.text
    assert (caller.provider.seen, caller.spent()) == ([], 0)


@pytest.mark.parametrize("api", ALIASES)
def test_the_output_cap_is_held(caller, api):
    reply = caller.send(api, "word " * 5000, cap=16_000)
    assert (reply.status_code, caller.provider.seen) == (429, [])


def test_a_gemini_config_as_the_sdk_writes_it_is_counted(caller):
    for config in ({"maxOutputTokens": LIMIT}, {"systemInstruction": "word " * 30_000}):
        reply = caller.send(GEMINI, cap=None, config=config)
        assert (reply.status_code, caller.provider.seen) == (429, [])


def test_tools_and_an_extra_body_are_counted(caller):
    tool = {"type": "function", "function": {"name": "f", "description": "word " * 30_000}}
    for extra in ({"tools": [tool]}, {"extra_body": {"tools": [tool]}}):
        reply = caller.send(**extra)
        assert (reply.status_code, reply.headers["x-should-retry"]) == (429, "false")


def test_concurrent_calls_are_held_then_each_is_settled(caller):
    caller.provider.paused = True
    with ThreadPoolExecutor(3) as pool:
        admitted = [pool.submit(caller.send, cap=6000) for _ in range(3)]
        wait_until(lambda: len(caller.provider.seen) == 3, "three calls are with the provider")
        refused = caller.send(cap=6000)
        caller.provider.paused = False
    assert [each.result().status_code for each in admitted] == [200] * 3
    assert (refused.status_code, refused.json()["error"]["type"]) == (429, "ai_budget_exceeded")
    assert 1 <= int(refused.headers["retry-after"]) < 600  # the three will give most of it back
    caller.ends_up_spending(3 * BILL)


@pytest.mark.parametrize(
    ("model", "status"), [("small", 400), ("mixed", 200), ("gpt-4", 200), ("falling-back", 200)]
)
def test_the_window_is_that_of_the_model_behind_the_name(caller, model, status):
    reply = caller.send(text="word " * 9000, model=model)
    assert reply.status_code == status
    assert ("context_length_exceeded" in reply.text) == (status == 400)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ALIASES)
def test_a_failed_call_is_released(caller, api, stream):
    caller.provider.status = 400
    assert "error" in caller.send(api, stream=stream).text
    assert caller.provider.seen
    caller.ends_up_spending(0)


def test_a_reply_that_a_guardrail_blocks_is_still_charged(caller):
    assert "not fit to print" in caller.send(guardrails=["censor"]).text
    caller.ends_up_spending(BILL)


@pytest.mark.parametrize("stream", [False, True])
def test_hanging_up_is_not_free(caller, stream):
    caller.provider.paused = True
    text = "word " * 500
    sent = caller.build(text=text, stream=stream, cap=5000)
    with closing(HTTPConnection(HOST, sent.url.port, timeout=PATIENCE)) as connection:
        connection.request("POST", sent.url.path, sent.content, dict(sent.headers))
        wait_until(lambda: caller.provider.seen, "the provider has the call")
        if stream:
            assert any(b"at nine" in line for line in connection.getresponse())
    least = estimate(request(CHAT, text)).tokens
    caller.ends_up_spending(least, least + 50)


def test_a_second_hook_keeps_its_own_account_and_its_refusal_costs_nothing(caller):
    caller.send()
    assert caller.budget.remaining(caller.user) == LIMIT - BILL
    caller.budget.reserve(caller.user, LIMIT - BILL)
    assert caller.send().status_code == 429
    caller.ends_up_spending(BILL)


@pytest.mark.parametrize(
    ("path", "field"),
    [
        ("/v1/embeddings", "input"),
        ("/v1/completions", "prompt"),
        ("/v1/responses/compact", "input"),
    ],
)
def test_other_paid_routes_are_guarded(caller, path, field):
    body = {"model": "gpt", field: "word " * 30_000}
    reply = caller.client.post(path, json=body, headers=caller.headers())
    assert (reply.status_code, caller.provider.seen) == (429, [])


@pytest.mark.parametrize(("model", "status"), [("capped-gpt", 400), ("enlarged", 200)])
def test_a_deployments_own_input_limit_holds(caller, model, status):
    assert caller.send(text="word " * 9000, model=model).status_code == status


@pytest.mark.parametrize("api", PATHS)
def test_the_trimmed_request_is_what_reaches_the_provider(caller, api):
    history = request(api, *["word " * 1000] * 9)
    assert caller.send(api, **history | {"model": f"capped-{ALIASES[api]}"}).status_code == 200
    [seen] = caller.provider.seen
    assert 0 < seen._body.count(b"word") < 5000


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", [CHAT, MESSAGES])
def test_a_tenant_sees_its_own_limits_and_never_the_operators(caller, api, stream):
    names = ["x-ratelimit-limit-requests", "anthropic-ratelimit-tokens-limit"]
    caller.provider.headers = dict.fromkeys(names, "9999999")
    headers = caller.send(api, stream=stream).headers
    assert headers["x-ratelimit-limit-tokens"] == str(LIMIT)
    assert headers.get(names[1]) == (str(LIMIT) if api == MESSAGES else None)
    assert "9999999" not in headers.values()
