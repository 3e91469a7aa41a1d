"""An agent that answers a guarded route is charged once for each call that it makes."""

import asyncio

import httpx2
import pydantic_ai
import pytest
from asgi_driver import Gateway, replying
from langchain_openai import ChatOpenAI
from provider_replies import Answer, dumps, request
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


def completion(bill):
    if bill is None:
        return {key: value for key, value in Answer().body().items() if key != "usage"}
    return Answer(input=bill[0], output=bill[1]).body()


class Provider:
    """Gives each of `BILLS` in turn."""

    def reset(self):
        self.bills = iter(BILLS)

    async def __call__(self, scope, receive, send):
        await Request(scope, receive).body()
        await JSONResponse(completion(next(self.bills)))(scope, receive, send)


def chat_model(url, guard, **more):
    model = ChatOpenAI(model="gpt-4o", base_url=url, api_key="none", max_retries=0, **more)
    return guarded_model(model, guard=guard)


async def ask_langchain(url, guard):
    await chat_model(url, guard).ainvoke("Hi")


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
    [(400, 40), (100, 10), (600, 60), (700, 70)],
    ids=["the last", "the first", "a sub-agent's", "the run's"],
)
def test_a_reply_that_repeats_the_hooks_calls_adds_nothing(provider, budget, ask, shown):
    decisions = []
    guard = Guard(budget=budget, on_decision=decisions.append)
    app = agent_app(provider, guard, replying(dumps(completion(shown))), ask)
    assert Gateway(app, guard=guard).post().status == 200
    assert (budget.status("default").spent, budget.status("default").held) == (BILLED, 0)
    assert sum(each.usage.total_tokens for each in decisions if each.usage) == BILLED


def test_an_error_after_the_hooks_calls_adds_nothing(provider, budget, guard):
    app = agent_app(provider, guard, replying(b"No.", status=400), ask_over_a_transport)
    (gateway := Gateway(app, guard=guard)).post()
    assert budget.status("default").used == BILLED
    assert gateway.decisions[0].usage is None


@pytest.mark.parametrize("shown", [(30, 3), (100, 11), (5000, 500)])
def test_a_bill_from_elsewhere_is_charged_as_well(provider, budget, guard, shown):
    Gateway(agent_app(provider, guard, replying(dumps(completion(shown)))), guard=guard).post()
    assert budget.status("default").used == BILLED + sum(shown)


def test_a_reply_with_no_usage_is_charged_as_well(provider, budget, guard):
    reply = replying(dumps(completion(None)))
    (gateway := Gateway(agent_app(provider, guard, reply), guard=guard)).post()
    [decision] = gateway.decisions
    assert budget.status("default").used == BILLED + decision.usage.total_tokens > BILLED


def test_an_agents_total_may_leave_out_a_sub_agents_call(provider, budget, guard):
    async def app(scope, receive, send):
        agent = chat_model(provider.url, guard)
        await agent.ainvoke("Hi")
        await ask_pydantic_ai(provider.url, guard)
        await agent.ainvoke("Hi")
        await replying(dumps(completion((500, 50))))(scope, receive, send)

    Gateway(app, guard=guard).post()
    assert budget.status("default").used == BILLED


def test_a_stored_response_keeps_its_size_and_is_not_charged_when_fetched(provider, budget, guard):
    stored = {"id": "resp_1", "object": "response", "status": "completed", "output": []}
    stored["usage"] = {"input_tokens": 400, "output_tokens": 40}
    gateway = Gateway(agent_app(provider, guard, replying(dumps(stored))), guard=guard)
    body = {"model": "gpt-4o", "input": "word " * 390}
    gateway.post(body, "/v1/responses")
    gateway.app = replying(dumps(stored))
    assert gateway.post(b"", "/v1/responses/resp_1", method="GET").status == 200
    assert budget.status("default").used == BILLED
    follow_up = {"model": "gpt-4o", "input": "And?", "previous_response_id": "resp_1"}
    assert 440 < guard.estimate(follow_up).tokens < 460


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


@pytest.mark.parametrize(
    ("shown", "spent"),
    [((100, 10), 330), ((200, 20), 330), ((300, 30), 330), (None, 330), ((250, 25), 385)],
)
def test_a_call_through_a_transport_beside_a_hooks(provider, budget, guard, shown, spent):
    async def app(scope, receive, send):
        await ask_langchain(provider.url, guard)
        async with httpx2.AsyncClient(transport=AsyncGuardTransport(guard)) as http:
            await http.post(f"{provider.url}/chat/completions", json=request())
        await replying(dumps(completion(shown)))(scope, receive, send)

    Gateway(app, guard=guard).post()
    assert budget.status("default").used == spent
