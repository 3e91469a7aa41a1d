"""An agent that answers a guarded route is charged once for each call that it makes."""

import asyncio
import json

import httpx2
import pydantic_ai
import pytest
from asgi_driver import Gateway, replying
from langchain_openai import ChatOpenAI
from provider_replies import dumps, request
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.requests import Request
from starlette.responses import JSONResponse
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware
from tokguard.langchain import guarded_model
from tokguard.pydantic_ai import trim_capability
from tokguard.transport import AsyncGuardTransport

BILLS = [(100, 10), (200, 20), (400, 40)]
BILLED = 770


def completion(bill, text="Done."):
    message = {"role": "assistant", "content": text}
    reply = {"id": "r", "object": "chat.completion", "model": "gpt-4o", "created": 1}
    reply["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
    if bill is not None:
        reply["usage"] = {"prompt_tokens": bill[0], "completion_tokens": bill[1]}
        reply["usage"]["total_tokens"] = sum(bill)
    return reply


class Provider:
    """Gives each of `BILLS` in turn."""

    def reset(self):
        self.bills, self.delay, self.calls = iter(BILLS), 0, 0

    async def __call__(self, scope, receive, send):
        await Request(scope, receive).body()
        self.calls += 1
        bill = next(self.bills)
        await asyncio.sleep(self.delay)
        await JSONResponse(completion(bill))(scope, receive, send)


def chat_model(url, guard, holder="default", **more):
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none", max_retries=0, **more)
    return guarded_model(model, guard=guard, holder=holder)


async def ask_langchain(url, guard, holder="default"):
    await chat_model(url, guard, holder).ainvoke("Hi")


async def ask_in_a_thread(url, guard):
    await asyncio.to_thread(chat_model(url, guard).invoke, "Hi")


async def ask_pydantic_ai(url, guard):
    model = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(base_url=url, api_key="none"))
    await pydantic_ai.Agent(model, capabilities=[trim_capability(guard=guard)]).run("Hi")


async def ask_over_a_transport(url, guard):
    async with httpx2.AsyncClient(transport=AsyncGuardTransport(guard)) as http:
        await chat_model(url, guard, http_async_client=http).ainvoke("Hi")


@pytest.fixture
def budget():
    return Budget(10**6, per=3600)


@pytest.fixture
def guard(budget):
    return Guard(budget=budget)


def agent_app(provider, guard, answer, ask=ask_langchain):
    """An application that makes a call for each of `BILLS`, and then runs `answer`."""

    async def app(scope, receive, send):
        for _ in BILLS:
            await ask(provider.url, guard)
        await answer(scope, receive, send)

    return app


@pytest.mark.parametrize(
    "ask", [ask_langchain, ask_in_a_thread, ask_pydantic_ai, ask_over_a_transport]
)
@pytest.mark.parametrize(
    "shown",
    [(400, 40), (100, 10), (600, 60), (700, 70), None],
    ids=["the last", "the first", "a sub-agent's", "the run's", "no usage"],
)
def test_a_reply_that_repeats_the_hooks_calls_adds_nothing(provider, budget, ask, shown):
    decisions = []
    guard = Guard(budget=budget, on_decision=decisions.append)
    app = agent_app(provider, guard, replying(dumps(completion(shown))), ask)
    assert Gateway(app, guard=guard).post().status == 200
    assert (budget.status("default").spent, budget.status("default").held) == (BILLED, 0)
    assert sum(each.usage.total_tokens for each in decisions) == BILLED


def test_an_error_after_the_hooks_calls_adds_nothing(provider, budget, guard):
    app = agent_app(provider, guard, replying(b"No.", status=400), ask_over_a_transport)
    (gateway := Gateway(app, guard=guard)).post()
    assert budget.status("default").used == BILLED
    assert gateway.decisions[0].usage is None


@pytest.mark.parametrize("shown", [(30, 3), (100, 11), (5000, 500)])
def test_a_bill_from_elsewhere_is_charged_as_well(provider, budget, guard, shown):
    Gateway(agent_app(provider, guard, replying(dumps(completion(shown)))), guard=guard).post()
    assert budget.status("default").used == BILLED + sum(shown)


def test_more_text_than_the_hooks_calls_wrote_is_charged(provider, budget, guard):
    reply = replying(dumps(completion(None, "And then some more. " * 100)))
    body = request() | {"max_tokens": 2000}
    Gateway(agent_app(provider, guard, reply), guard=guard).post(body)
    assert budget.status("default").used > BILLED + 400


@pytest.mark.parametrize("include_usage", [True, False])
def test_a_stream_with_no_usage_is_a_repeat_only_if_usage_was_asked_for(
    provider, budget, guard, include_usage
):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Done."}, "finish_reason": "stop"}]}
    events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
    reply = replying(events, headers=[(b"content-type", b"text/event-stream")])
    gateway = Gateway(agent_app(provider, guard, reply), guard=guard, include_usage=include_usage)
    gateway.post(request() | {"stream": True})
    assert (budget.status("default").used == BILLED) == include_usage


def test_another_holder_pays_for_the_reply(provider, budget, guard):
    app = agent_app(provider, guard, replying(dumps(completion(BILLS[-1]))))
    Gateway(app, guard=guard, holder="ada").post()
    assert [budget.status(name).used for name in ("default", "ada")] == [BILLED, 440]


def test_another_guard_charges_the_reply(provider, budget, guard):
    gateway = Gateway(agent_app(provider, guard, replying(dumps(completion(BILLS[-1])))))
    gateway.post()
    assert (budget.status("default").used, gateway.spent()) == (BILLED, 440)


def test_stacked_middlewares_add_nothing(provider, budget, guard):
    app = agent_app(provider, guard, replying(dumps(completion((700, 70)))))
    gateway = Gateway(guard=guard)
    gateway.middleware.app = GuardMiddleware(app, guard=guard)
    gateway.post()
    assert budget.status("default").used == BILLED


@pytest.mark.parametrize("shown", [(100, 10), (200, 20), (300, 30), None])
def test_a_call_through_a_transport_beside_a_hooks_is_charged_once(provider, budget, guard, shown):
    async def app(scope, receive, send):
        await ask_langchain(provider.url, guard)
        async with httpx2.AsyncClient(transport=AsyncGuardTransport(guard)) as http:
            await http.post(f"{provider.url}/chat/completions", json=request())
        await replying(dumps(completion(shown)))(scope, receive, send)

    Gateway(app, guard=guard).post()
    assert budget.status("default").used == 330


@pytest.mark.parametrize("during_the_call", [True, False])
def test_a_request_that_is_cut_short_is_charged_once(provider, budget, during_the_call):
    async def app(scope, receive, send):
        asking = asyncio.ensure_future(ask_langchain(provider.url, guard))
        while during_the_call and not provider.calls:
            await asyncio.sleep(0.005)
        if during_the_call:
            asking.cancel()
        await asyncio.wait([asking])
        raise TimeoutError

    provider.delay, decisions = 0.5 * during_the_call, []
    guard = Guard(budget=budget, on_decision=decisions.append)
    with pytest.raises(TimeoutError):
        Gateway(app, guard=guard).post()
    of_hook, of_middleware = (each.usage.total_tokens for each in decisions)
    assert of_hook > 0
    assert (of_middleware == 0) == during_the_call
    assert budget.status("default").used == of_hook + of_middleware
