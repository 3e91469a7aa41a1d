"""Paid routes whose requests cannot be counted are charged from their replies, or refused."""

import re
from pathlib import Path

import anthropic
import botocore.session
import httpx2
import openai
import pytest
from asgi_driver import Gateway, replying
from provider_replies import dumps, request
from provider_server import serving
from tokguard import Budget, Guard, cost, models
from tokguard.asgi import GuardMiddleware
from tokguard.transport import GuardTransport

IMAGE = {
    "data": [{"b64_json": "aGk="}],
    "usage": {
        "input_tokens": 50,
        "input_tokens_details": {"text_tokens": 50, "image_tokens": 0},
        "output_tokens": 4160,
        "output_tokens_details": {"image_tokens": 4160, "text_tokens": 0},
    },
}
COHERE_META = {"meta": {"billed_units": {"input_tokens": 5, "output_tokens": 26}}}
FROM_REPLY = {
    "/v1/images/generations": ({"model": "gpt-image-1", "prompt": "A train"}, IMAGE),
    "/v2/rerank": (
        {"model": "our-reranker", "query": "q", "documents": ["d"]},
        {"results": [], "meta": {"billed_units": {"search_units": 3}}},
    ),
    "/v1/ocr": (
        {"model": "mistral-ocr-latest", "document": {}},
        {"pages": [], "usage_info": {"pages_processed": 40}},
    ),
    "/v1/chat": ({"model": "command-r-plus", "message": "Hi"}, {"text": "Hello"} | COHERE_META),
    "/v1/conversations": (
        {"model": "mistral-large-latest", "inputs": "Hi"},
        {"outputs": [], "usage": {"prompt_tokens": 12, "completion_tokens": 30}},
    ),
}
UNSEEN = {
    "/v1/batches": {"input_file_id": "f"},
    "/v1/messages/batches": {},
    "/v1/batch/jobs": {},
    "/v1/realtime/sessions": {},
    "/v1/threads/t1/runs": {},
    "/v1/audio/speech": {},
    "/v1/videos": {"prompt": "A train"},
    "/v1/sessions": {"agent": "a"},
    "/v1/images/generations": {"model": "dall-e-3", "prompt": "A train"},
    "/search": {"query": "trains", "search_mode": "web"},
    "/v1beta/models/imagen-4.0-generate-001:predict": {},
}


@pytest.fixture(scope="module", autouse=True)
def priced_reranker():
    models.register("our-reranker", prices={"input": 0, "output": 0, "search_unit": 0.002})


def quota(limit=5, **options):
    return Budget(limit, unit="usd", per=None, **options)


@pytest.mark.parametrize("path", FROM_REPLY)
def test_a_reply_with_usage_is_charged_until_the_account_has_no_room(path):
    (body, reply), budget = FROM_REPLY[path], quota()
    gateway = Gateway(replying(dumps(reply)), guard=Guard(budget=budget))
    assert gateway.post(body, path).status == 200
    assert (
        budget.status("default").used == gateway.decisions[0].cost == cost(reply, body["model"]) > 0
    )
    budget.charge("default", 5)
    assert gateway.post(body, path).status == 429
    assert (len(gateway.reached), gateway.decisions[1].admitted) == (1, False)


@pytest.mark.parametrize(
    ("path", "model", "reply", "bill"),
    [
        ("/v1/images/generations", "gpt-image-1", {"data": [{"b64_json": "aGk=" * 9999}]}, 0.042),
        ("/v1/audio/transcriptions", "whisper-1", {"text": "We met at the station. " * 300}, 0.06),
        ("/v1/audio/transcriptions", "gpt-4o-transcribe", {"text": "We met there. " * 300}, 0.012),
        ("/v2/rerank", "our-reranker", {"results": []}, 0.002),
    ],
    ids=["a medium image", "ten minutes of speech", "text by the token", "one search"],
)
def test_a_reply_with_no_usage_is_not_free(path, model, reply, bill):
    gateway = Gateway(replying(dumps(reply)), guard=Guard(budget=(budget := quota())))
    gateway.post({"model": model}, path)
    assert gateway.decisions[0].usage.estimated
    assert float(budget.status("default").spent) == pytest.approx(bill, rel=0.25)
    failing = Gateway(replying(b"{}", status=500), guard=Guard(budget=budget))
    failing.post({"model": model}, path)
    assert failing.decisions[0].usage is None


@pytest.mark.parametrize(
    "body",
    [
        {"model": "gpt-image-1", "n": 4},
        {"model": "gpt-image-1", "n": "4"},
        httpx2.Request("POST", "/", data={"model": "gpt-image-1", "n": 4}, files={"a": b""}).read(),
    ],
    ids=["a number", "text", "a form"],
)
def test_a_quota_holds_an_allowance_for_each_picture(body):
    async def app(scope, receive, send):
        held.append(budget.status("default").held)
        await replying(b"{}", status=500)(scope, receive, send)

    held, budget = [], Budget(10**7, unit="output", per=None)
    gateway = Gateway(app, guard=Guard(budget=budget))
    for each in ({"model": "gpt-image-1"}, body):
        gateway.post(each, "/v1/images/edits")
    assert held[1] == 4 * held[0] > 0


@pytest.mark.parametrize("by_transport", [False, True], ids=["gateway", "transport"])
def test_an_upload_is_priced_by_the_model_in_its_form_and_may_be_of_any_size(by_transport):
    async def provider(scope, receive, send):
        size, more = 0, True
        while more:
            message = await receive()
            size, more = size + len(message["body"]), message["more_body"]
        assert size > len(audio)
        await replying(dumps(reply), headers=[(b"content-type", b"application/json")])(
            scope, receive, send
        )

    audio, reply = bytes(500_000), {"text": "Hi", "usage": {"type": "duration", "seconds": 600}}
    guard = Guard(budget=(budget := quota()))
    app = provider if by_transport else GuardMiddleware(provider, guard=guard, max_body_bytes=1000)
    with serving(app) as url:
        http = httpx2.Client(
            transport=GuardTransport(guard) if by_transport else None, trust_env=False
        )
        client = openai.OpenAI(base_url=url + "/v1", api_key="k", http_client=http, max_retries=0)
        client.audio.transcriptions.create(model="whisper-1", file=audio)
        assert float(budget.status("default").used) == 0.06
        with pytest.raises(openai.PermissionDeniedError):  # plain text has no place for the usage
            client.audio.transcriptions.create(model="whisper-1", file=b"", response_format="text")


@pytest.mark.parametrize("path", UNSEEN)
@pytest.mark.parametrize(
    ("budget", "unmetered", "status"),
    [
        (quota, None, 403),
        (quota, "pass", 200),
        (lambda: quota(enforce=False), None, 200),
        (lambda: Budget(1000), None, 200),
        (lambda: Budget(1000), "refuse", 403),
    ],
    ids=["a quota", "told to pass", "a dry run", "a rate", "told to refuse"],
)
def test_a_cost_that_cannot_be_seen_is_refused_under_a_quota(path, budget, unmetered, status):
    app = replying(b"{}", headers=[(b"x-ratelimit-limit-requests", b"5000")])
    gateway = Gateway(app, guard=Guard(budget=budget()), unmetered=unmetered)
    reply = gateway.post(UNSEEN[path], path)
    assert (reply.status, len(gateway.reached)) == (status, status == 200)
    assert "x-ratelimit-limit-requests" not in reply.headers
    [decision] = gateway.decisions
    assert (decision.status_code, decision.admitted, decision.usage) == (
        status,
        status == 200,
        None,
    )
    assert gateway.post(b"", path, method="GET").status == 200


def test_so_it_is_in_a_transport():
    decisions, inner = [], httpx2.MockTransport(lambda _: httpx2.Response(200))
    transport = GuardTransport(Guard(budget=quota()), transport=inner, on_decision=decisions.append)
    with httpx2.Client(transport=transport) as client:
        assert client.post("http://127.0.0.1/v1/audio/speech", json={}).status_code == 403
        assert (
            client.post("https://api.perplexity.ai/search", json={"query": "q"}).status_code == 403
        )
        assert client.post("http://127.0.0.1/search", json={"query": "q"}).status_code == 200
    assert [each.admitted for each in decisions] == [False, False]


@pytest.mark.parametrize(
    ("path", "body", "may_be_a_providers"),
    [
        ("/api/v1/sessions", {"user": "ada", "password": "x"}, True),
        ("/v1/chat", {"message": "Hi"}, True),
        ("/search", {"query": "trains"}, True),
        ("/sessions", {"user": "ada"}, False),
        ("/videos", {"title": "Trains"}, False),
        ("/v1/conversations", {"metadata": {"topic": "trains"}}, False),
        ("/v1/files", {}, False),
        ("/login", {}, False),
    ],
)
def test_a_quota_does_not_close_the_applications_own_routes(path, body, may_be_a_providers):
    gateway = Gateway(guard=Guard(budget=quota(0)))
    assert (gateway.post(body, path).status, gateway.decisions) == (200, [])
    assert gateway.reached[0][1] == dumps(body)
    assert Gateway(unmetered="refuse").post(body, path).status == (
        403 if may_be_a_providers else 200
    )


def test_a_job_that_wraps_a_chat_request_is_admitted_and_charged_its_cap():
    gateway = Gateway(replying(b'{"id": "j1", "status": "CREATED"}'))
    assert gateway.post({"request": request()}, "/async/chat/completions").status == 200
    assert gateway.decisions[0].usage.output_tokens == 100


def test_a_prompt_that_the_server_will_cut_is_admitted():
    body = request("openai-chat", " word" * 200_000) | {"prompt_truncate_len": 1000}
    assert Gateway(limit=10**6).post(body).status == 200


# Routes that only keep, stop or describe things. A POST that an SDK gains must be put here or in
# the core's table.
FREE = re.compile(
    r"""/(v1/)?(organizations?|projects|webhook_endpoints|vaults|skills|files|uploads|assistants
        |conversations|environments|memory_stores|tunnels|user_profiles|compliance|tags)\b.*
    |.*/(cancel|pause|unpause|archive|stop|hangup|refer|reject|validate|files|resources)(/X)?
    |(/v1)?/agents(/X|/(environments|history_stores|memory_stores).*)?
    |.*/(automations|sessions|deployments|completions|evals|threads|runs)/X
    |/(evals|threads|vector_stores(/X(/file_batches)?)?|threads/X/messages(/X)?|videos/characters)
    |/(moderations|content_provenance_checks|audio/voice_consents(/X)?)
    |.*/(count.tokens|input_tokens)|/sessions/.*|/knowledgebases/X/datasources/.*""",
    re.VERBOSE,
)
# A body with the fields by which any of these routes is known.
FIELDS = ["agent", "events", "input_file_id", "memory_limit", "prompt", "input"]
ANY_BODY = request() | dict.fromkeys(FIELDS, "x")


def posts_of(sdk):
    if isinstance(sdk, str):
        service = botocore.session.get_session().get_service_model(sdk)
        operations = [service.operation_model(name).http for name in service.operation_names]
        paths = [each["requestUri"] for each in operations if each["method"] == "POST"]
    else:
        files = Path(sdk.__file__).with_name("resources").rglob("*.py")
        post = re.compile(r'self\._post\(\s*(?:path_template\(\s*|\(\s*)?f?"([^"?]+)')
        paths = [path for file in files for path in post.findall(file.read_text())]
    return {re.sub(r"\{.*?\}", "X", path) for path in paths}


def status_when_spent(path, body=ANY_BODY):
    guard = Guard(budget=Budget(0, unit="requests"))
    return Gateway(guard=guard, unmetered="refuse", on_decision=None).post(body, path).status


@pytest.mark.parametrize("sdk", [openai, anthropic, "bedrock-runtime", "bedrock-agent-runtime"])
def test_each_post_in_an_sdk_is_metered_unmetered_or_free(sdk):
    paths, root = posts_of(sdk), "/v1" if sdk is openai else ""
    assert len(paths) > 5
    free = set(filter(FREE.fullmatch, paths))
    assert [path for path in free if status_when_spent(root + path, {"limit": 1}) != 200] == []
    assert [path for path in paths - free if status_when_spent(root + path) == 200] == []


# The paid POSTs in the SDKs of Google, Mistral, Cohere, Perplexity, Together, Groq and Ollama.
OTHER_SDKS = """
    /v1beta/models/X:generateContent /v1beta/models/X:streamGenerateContent
    /v1beta/models/X:predict /v1beta/models/X:batchEmbedContents
    /v1beta/models/X:asyncBatchEmbedContent /v1beta/auth_tokens
    /v1beta/models/X:batchGenerateContent /v1beta/models/X:predictLongRunning /v1beta/tunedModels
    /v1beta/cachedContents /v1beta/fileSearchStores/X:importFile /v1beta/interactions
    /v1beta/decisions /upload/v1beta/fileSearchStores/X:uploadToFileSearchStore /v1beta/triggers
    /v1beta/triggers/X/executions /v1beta1/projects/X/locations/X/batchPredictionJobs
    /v1beta1/projects/X/locations/X/tuningJobs /v1/agents/completions /v1/fim/completions
    /v1/audio/sessions /v1/batch/jobs /v1/classifications /v1/chat/classifications
    /v1/conversations /v1/conversations/X /v1/conversations/X/restart /v1/ocr
    /v1/libraries/X/documents /v1/workflows/X/execute /providers/mistral/azure/ocr
    /models/chat/completions /v1/chat /v1/classify /v1/embed /v1/embed-jobs
    /v1/finetuning/finetuned-models /v1/generate /v1/rerank /v1/summarize /v2/audio/transcriptions
    /v2/batches /v2/chat /v2/embed /v2/parse /v2/rerank /async/chat/completions /search
    /v1/browser/sessions /v1/contextualizedembeddings /v1/fine-tunes /v1/evaluation
    /v1/queue/submit /v1/compute/clusters /v1/rl/training-sessions /v2/videos
    /openai/v1/audio/speech /openai/v1/audio/translations /openai/v1/batches /api/chat
    /api/generate /api/embed /api/embeddings /api/web_search /api/web_fetch /v1/systemone
"""


def test_no_paid_post_of_another_sdk_passes_a_spent_budget():
    body = ANY_BODY | {"inputs": "Hi"}
    assert [path for path in OTHER_SDKS.split() if status_when_spent(path, body) == 200] == []
