"""A hook charges what the provider's reply costs, and keeps the call as its framework makes it."""

import asyncio
import json
from contextlib import nullcontext
from decimal import Decimal

import agents
import anthropic
import httpx2
import openai
import pydantic_ai
import pytest
import tokguard
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from tokguard import langchain, openai_agents
from tokguard.pydantic_ai import trim_capability

pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated by its provider")

OPENAI = "https://api.openai.com/v1"


class Exchange:
    """A provider inside the process that gives one reply, and a guard with a budget in dollars."""

    def __init__(self, reply, limit=100, url=OPENAI):
        self.reply, self.model, self.url, self.sent = reply, reply["model"], url, []
        self.budget = tokguard.Budget(limit, unit="usd", per=None)
        self.guard = tokguard.Guard(budget=self.budget, on_shortfall="clamp")
        self.http = httpx2.AsyncClient(transport=httpx2.MockTransport(self.answer))
        self.client = openai.AsyncOpenAI(base_url=url, api_key="none", http_client=self.http)

    def answer(self, request):
        self.sent.append(json.loads(request.content))
        return httpx2.Response(200, json=self.reply)

    @property
    def spent(self):
        return self.budget.status("default").spent


def chat_reply(model="gpt-5", usage=None, **more):
    choice = {
        "index": 0,
        "finish_reason": "stop",
        "message": {"role": "assistant", "content": "Hi"},
    }
    counts = {
        "prompt_tokens": 9000,
        "completion_tokens": 500,
        "total_tokens": 9500,
        **(usage or {}),
    }
    reply = {"id": "r", "object": "chat.completion", "created": 1, "model": model}
    return {**reply, "choices": [choice], "usage": counts, **more}


def responses_reply(*items, **more):
    text = {"type": "output_text", "text": "Hi", "annotations": []}
    said = {"type": "message", "id": "m", "role": "assistant", "content": [text]}
    usage = {"input_tokens": 9000, "output_tokens": 500, "total_tokens": 9500}
    usage["input_tokens_details"] = {"cached_tokens": 1000, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 100}
    reply = {"id": "r", "object": "response", "created_at": 1, "status": "completed"}
    return {**reply, "model": "gpt-5", "output": [*items, said], "usage": usage, **more}


def search(number, **action):
    return {
        "type": "web_search_call",
        "id": f"ws_{number}",
        "status": "completed",
        "action": action,
    }


def in_langchain(exchange, **settings):
    model = ChatOpenAI(
        model=exchange.model,
        base_url=exchange.url,
        api_key="none",
        http_async_client=exchange.http,
        use_responses_api="output" in exchange.reply,
        **settings,
    )
    agent = create_agent(model, middleware=[langchain.trim_middleware(guard=exchange.guard)])
    asyncio.run(agent.ainvoke({"messages": "Hi"}))


def in_pydantic_ai(exchange, model=None, **settings):
    kind = OpenAIResponsesModel if "output" in exchange.reply else OpenAIChatModel
    provider = OpenAIProvider(openai_client=exchange.client)
    model = model or kind(exchange.model, provider=provider)
    agent = pydantic_ai.Agent(model, capabilities=[trim_capability(guard=exchange.guard)])
    asyncio.run(agent.run("Hi", model_settings=settings))


def in_agents(exchange, extra_body=None, guarded=True, tools=(), **extra_args):
    is_chat = "choices" in exchange.reply
    kind = agents.OpenAIChatCompletionsModel if is_chat else agents.OpenAIResponsesModel
    model = kind(exchange.model, exchange.client)
    if guarded:
        model = openai_agents.guarded_model(model, guard=exchange.guard)
    agent = agents.Agent("a", model=model, tools=list(tools))
    if extra_args or extra_body:
        agent.model_settings = agents.ModelSettings(extra_args=extra_args, extra_body=extra_body)
    config = agents.RunConfig(tracing_disabled=True, group_id="one")
    asyncio.run(agents.Runner.run(agent, "Hi", run_config=config))


every_framework = pytest.mark.parametrize("run", [in_langchain, in_pydantic_ai, in_agents])


def cost_of(reply, model=None):
    return tokguard.cost(tokguard.read_usage(reply), model or reply["model"])


@every_framework
@pytest.mark.parametrize("reply", [chat_reply, responses_reply])
@pytest.mark.parametrize(("tier", "factor"), [("priority", 2), ("flex", Decimal("0.5"))])
def test_a_tier_is_charged(run, reply, tier, factor):
    run(exchange := Exchange(reply(service_tier=tier)), service_tier=tier)
    assert exchange.spent == cost_of(reply()) * factor


@every_framework
def test_searches_are_charged(run):
    searches = [search(number, type="search", query="q") for number in range(2)]
    reply = responses_reply(*searches, search(2, type="open_page", url="https://example.com"))
    run(exchange := Exchange(reply))
    assert exchange.spent == cost_of(reply) == cost_of(responses_reply()) + Decimal("0.02")


@every_framework
def test_a_call_is_priced_at_its_clients_host(run):
    reply = chat_reply("openai/gpt-oss-120b")
    run(exchange := Exchange(reply, url="https://api.groq.com/openai/v1"))
    assert exchange.spent == cost_of(reply, "groq/openai/gpt-oss-120b")


@pytest.mark.parametrize("run", [in_langchain, in_pydantic_ai])
def test_a_call_is_priced_as_the_model_that_served_it(run):
    exchange = Exchange(chat_reply("gpt-5"))
    exchange.model = "gpt-5-nano"
    run(exchange)
    assert exchange.spent == cost_of(chat_reply("gpt-5"))


@every_framework
@pytest.mark.parametrize("limit", [None, 100, 0])
def test_the_guards_listener_hears_of_each_call_once(run, limit):
    exchange, decisions = Exchange(chat_reply()), []
    budget = None if limit is None else tokguard.Budget(limit, unit="usd", per=None)
    exchange.guard = tokguard.Guard(budget=budget, on_decision=decisions.append)
    with pytest.raises(tokguard.BudgetExceeded) if limit == 0 else nullcontext():
        run(exchange)
    [decision] = decisions
    assert (decision.error is None) == (limit != 0)
    assert limit == 0 or decision.cost == cost_of(exchange.reply)


def test_a_cost_that_the_provider_reports_is_charged():
    reply = chat_reply("openai/gpt-5", {"cost": 0.75}, provider="OpenAI")
    in_langchain(exchange := Exchange(reply, url="https://openrouter.ai/api/v1"))
    provider = OpenRouterProvider(openai_client=exchange.client)
    in_pydantic_ai(exchange, OpenRouterModel("openai/gpt-5", provider=provider))
    assert exchange.spent == 2 * Decimal("0.75")


def test_claudes_surcharges_are_charged():
    usage = {"input_tokens": 100, "output_tokens": 50, "cache_creation_input_tokens": 9000}
    usage["cache_creation"] = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 9000}
    usage["server_tool_use"] = {"web_search_requests": 2, "web_fetch_requests": 0}
    usage |= {"speed": "fast", "inference_geo": "us"}
    reply = {"id": "r", "type": "message", "role": "assistant", "model": "claude-opus-4-8"}
    reply |= {
        "content": [{"type": "text", "text": "Hi"}],
        "stop_reason": "end_turn",
        "usage": usage,
    }
    exchange = Exchange(reply)

    client = anthropic.AsyncAnthropic(api_key="none", http_client=exchange.http)
    model = AnthropicModel(reply["model"], provider=AnthropicProvider(anthropic_client=client))
    in_pydantic_ai(exchange, model, max_tokens=100, anthropic_inference_geo="us")
    assert exchange.spent == cost_of(reply)

    # This is what LangChain's integration makes of that reply.
    counts = {"input_tokens": 9100, "output_tokens": 50, "total_tokens": 9150}
    message = AIMessage("Hi", response_metadata={"usage": usage}, usage_metadata=counts)
    model = GenericFakeChatModel(messages=iter([message]))
    langchain.guarded_model(model, guard=exchange.guard, model=reply["model"]).invoke("Hi")
    assert exchange.spent == 2 * cost_of(reply)


@pytest.mark.parametrize(
    ("run", "settings"),
    [
        (in_langchain, {"extra_body": {"max_completion_tokens": 100_000}}),
        (in_pydantic_ai, {"extra_body": {"max_completion_tokens": 100_000}}),
        (in_agents, {"extra_body": {"max_completion_tokens": 100_000}}),
        (in_agents, {"max_completion_tokens": 100_000}),
        (in_agents, {"max_tokens": 100_000}),
        *((run, {"service_tier": "priority"}) for run in (in_langchain, in_pydantic_ai, in_agents)),
    ],
)
def test_the_cap_that_is_sent_is_one_that_the_quota_can_pay(run, settings):
    run(exchange := Exchange(chat_reply(), limit=Decimal("0.1")), **settings)
    [sent] = exchange.sent
    cap = max(sent.get(name, 0) for name in ("max_tokens", "max_completion_tokens"))
    worst = tokguard.cost(tokguard.Usage(8, cap, service_tier=sent.get("service_tier")), "gpt-5")
    assert 0.04 < worst <= (0.05 if "service_tier" in settings else 0.1)


@pytest.mark.parametrize("reply", [chat_reply("gpt-6-sol"), responses_reply()])
def test_the_agents_sdk_sends_the_same_request_through_a_guarded_model(reply):
    @agents.function_tool
    def work() -> str:
        """Do the next piece of work."""

    exchange = Exchange(reply)
    exchange.guard = tokguard.Guard()
    in_agents(exchange, tools=[work], guarded=False)
    in_agents(exchange, tools=[work])
    assert exchange.sent[1] == exchange.sent[0]
    assert "prompt_cache_key" in exchange.sent[1]
