"""A run in each framework, through its real client, stops at a budget's cap."""

import asyncio
import json
from decimal import Decimal

import agents
import httpx2
import openai
import pydantic_ai
import pytest
import tokguard
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from tokguard import langchain, openai_agents
from tokguard.pydantic_ai import trim_capability
from tokguard.transport import GuardTransport

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent")

MODEL, LIMIT, CAP, TASK = "gpt-4o", Decimal("0.20"), 6000, "Make the tests pass."


def work() -> str:
    """Do the next piece of work."""
    return "Not done yet."


class Provider:
    """Calls a tool for ever. Each reply takes its whole cap, and half of each prompt is cached."""

    def reset(self):
        self.spent, self.calls, self.reports_usage = Decimal(0), 0, True

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).json()
        size = tokguard.estimate(body, method="exact").tokens
        output = min(body.get("max_completion_tokens") or body.get("max_tokens") or 10**6, 16_384)
        self.spent += tokguard.cost(tokguard.Usage(size, output, size // 2), MODEL)
        self.calls += 1
        usage = {"prompt_tokens": size, "completion_tokens": output, "total_tokens": size + output}
        usage["prompt_tokens_details"] = {"cached_tokens": size // 2}
        function = {"name": body["tools"][0]["function"]["name"], "arguments": "{}"}
        call = {"index": 0, "id": f"c{self.calls}", "type": "function", "function": function}
        message = {"role": "assistant", "tool_calls": [call]}
        choice = {"index": 0, "finish_reason": "tool_calls"}
        reply = {"id": f"r{self.calls}", "model": MODEL, "created": 1}
        reply |= {"usage": usage} if self.reports_usage else {}
        if body.get("stream"):
            reply |= {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
            events = f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n"
            response = Response(events, media_type="text/event-stream")
        else:
            reply |= {"object": "chat.completion", "choices": [choice | {"message": message}]}
            response = JSONResponse(reply)
        await response(scope, receive, send)


def chat_model(url, cap, **more):
    return ChatOpenAI(
        model=MODEL, base_url=url, api_key="none", max_tokens=cap, max_retries=0, **more
    )


def in_langchain(url, guard, cap, tool=work, **more):
    middleware = [langchain.trim_middleware(guard=guard)]
    create_agent(chat_model(url, cap, **more), [tool], middleware=middleware).invoke(
        {"messages": TASK}
    )


def graph(url, guard, cap):
    return create_react_agent(langchain.guarded_model(chat_model(url, cap), guard=guard), [work])


def in_langgraph(url, guard, cap):
    graph(url, guard, cap).invoke({"messages": TASK})


def in_langgraph_streaming(url, guard, cap):
    list(graph(url, guard, cap).stream({"messages": TASK}, stream_mode="messages"))


def in_langgraph_async_streaming(url, guard, cap):
    async def run():
        async for _ in graph(url, guard, cap).astream({"messages": TASK}, stream_mode="messages"):
            pass

    asyncio.run(run())


def in_pydantic_ai(url, guard, cap, **more):
    agent = pydantic_ai.Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="none")),
        tools=[work],
        model_settings={"max_tokens": cap} if cap else None,
        capabilities=[trim_capability(guard=guard)],
    )
    asyncio.run(agent.run(TASK, **more))


def in_pydantic_ai_streaming(url, guard, cap):
    async def read(_, events):
        async for _ in events:
            pass

    in_pydantic_ai(url, guard, cap, event_stream_handler=read)


def agents_run(url, guard, cap):
    client = openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
    models = agents.OpenAIProvider(openai_client=client, use_responses=False)
    models = openai_agents.guarded_provider(models, guard=guard)
    settings = agents.ModelSettings(max_tokens=cap)
    agent = agents.Agent(
        "a", model=MODEL, tools=[agents.function_tool(work)], model_settings=settings
    )
    config = agents.RunConfig(model_provider=models, tracing_disabled=True)
    return {"starting_agent": agent, "input": TASK, "run_config": config, "max_turns": 100}


def in_agents(url, guard, cap):
    asyncio.run(agents.Runner.run(**agents_run(url, guard, cap)))


def in_agents_streaming(url, guard, cap):
    async def run():
        async for _ in agents.Runner.run_streamed(**agents_run(url, guard, cap)).stream_events():
            pass

    asyncio.run(run())


def with_a_sub_agent(url, guard, cap):
    def delegate() -> str:
        """Hand the work to another agent."""
        in_pydantic_ai(url, guard, cap)

    in_langchain(url, guard, cap, tool=delegate)


def over_a_transport(url, guard, cap):
    with httpx2.Client(transport=GuardTransport(guard)) as http:
        in_langchain(url, guard, cap, http_client=http)


RUNS = [
    in_langchain,
    in_langgraph,
    in_langgraph_streaming,
    in_langgraph_async_streaming,
    in_pydantic_ai,
    in_pydantic_ai_streaming,
    in_agents,
    in_agents_streaming,
    with_a_sub_agent,
    over_a_transport,
]


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(
    ("cap", "on_shortfall", "least"),
    [(CAP, "clamp", 0.95), (None, "clamp", 0.95), (CAP, "refuse", 0.6)],
)
def test_a_run_stops_at_its_cap(provider, run, cap, on_shortfall, least):
    budget = tokguard.Budget(LIMIT, unit="usd", per=None)
    with pytest.raises(tokguard.BudgetExceeded):
        run(provider.url, tokguard.Guard(budget=budget, on_shortfall=on_shortfall), cap)
    assert least < provider.spent / LIMIT <= 1
    status = budget.status("default")
    assert (status.spent, status.held) == (provider.spent, 0)


@pytest.mark.parametrize("run", [in_langchain, in_pydantic_ai, in_agents])
def test_a_reply_with_no_usage_is_charged_an_estimate(provider, run):
    provider.reports_usage = False
    calls, tokens = tokguard.Budget(3, unit="requests", per=None), tokguard.Budget(10**6, per=None)
    with pytest.raises(tokguard.BudgetExceeded):
        run(provider.url, tokguard.Guard(budget=[calls, tokens]), CAP)
    assert provider.calls == 3
    assert 150 < tokens.status("default").spent < 1000


def test_a_hook_that_cannot_charge_refuses_a_guard_with_budgets():
    guard = tokguard.Guard(budget=tokguard.Budget(2, unit="usd", per=None))
    with pytest.raises(ValueError, match="guarded_model"):
        langchain.trim_hook(MODEL, guard=guard)
    with pytest.raises(ValueError, match="guarded_model"):
        openai_agents.trim_filter(guard=guard)


def test_a_hook_that_only_trims_may_leave_the_budgets_to_a_transport(provider):
    budget = tokguard.Budget(LIMIT, unit="usd", per=None)
    guard = tokguard.Guard(budget=budget)
    with httpx2.Client(transport=GuardTransport(guard)) as http:
        model = chat_model(provider.url, CAP, http_client=http)
        with pytest.warns(UserWarning, match="only trims"):
            hook = langchain.trim_hook(model, guard=guard)
        with pytest.raises(openai.RateLimitError):
            create_react_agent(model, [work], pre_model_hook=hook).invoke({"messages": TASK})
    assert 0 < budget.status("default").spent == provider.spent <= LIMIT


def test_pydantic_ai_names_a_model_with_its_host(provider):
    client = openai.AsyncOpenAI(base_url=provider.url, api_key="none")
    model = OpenRouterModel("qwen/qwen3-coder", provider=OpenRouterProvider(openai_client=client))
    agent = pydantic_ai.Agent(model, capabilities=[trim_capability()])
    window = tokguard.models.get("openrouter:qwen/qwen3-coder")
    with pytest.raises(tokguard.ContextExceeded) as caught:  # raised before anything is sent
        asyncio.run(agent.run("word " * 2_000_000))
    assert caught.value.verdict.estimate.model == "openrouter:qwen/qwen3-coder"
    assert caught.value.verdict.window in (window.context_window, window.max_input_tokens)
