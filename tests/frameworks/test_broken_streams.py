"""A hook charges a stream that ends early for the text that it delivered, however fast it came."""

import asyncio
import json

import agents
import httpx2
import openai
import pydantic_ai
import pytest
import tokguard
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from tokguard import langchain, openai_agents
from tokguard.pydantic_ai import trim_capability

MODEL, URL, EVENTS, PIECE = "gpt-4o", "https://api.openai.com/v1", 50, " and so on" * 20
WRITTEN = tokguard.count(PIECE * EVENTS, MODEL, method="exact")


def chat_model(http):
    return ChatOpenAI(model=MODEL, base_url=URL, api_key="none", http_async_client=http)


def client(http):
    return openai.AsyncOpenAI(base_url=URL, api_key="none", http_client=http)


async def in_langchain(http, guard):
    agent = create_agent(chat_model(http), middleware=[langchain.trim_middleware(guard=guard)])
    async for _ in agent.astream({"messages": "Hi"}, stream_mode="messages"):
        pass


async def in_a_guarded_model(http, guard):
    async for _ in langchain.guarded_model(chat_model(http), guard=guard).astream("Hi"):
        pass


async def in_pydantic_ai(http, guard):
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client(http)))
    agent = pydantic_ai.Agent(model, capabilities=[trim_capability(guard=guard)])
    async with agent.run_stream("Hi") as run:
        await run.get_output()


async def in_agents(http, guard):
    model = agents.OpenAIChatCompletionsModel(MODEL, client(http))
    agent = agents.Agent("a", model=openai_agents.guarded_model(model, guard=guard))
    run = agents.Runner.run_streamed(
        agent, "Hi", run_config=agents.RunConfig(tracing_disabled=True)
    )
    async for _ in run.stream_events():
        pass


@pytest.mark.parametrize("run", [in_langchain, in_a_guarded_model, in_pydantic_ai, in_agents])
@pytest.mark.parametrize("ending", ["the connection breaks", "the caller cancels"])
def test_the_text_so_far_is_charged(run, ending):
    async def main():
        async def events():
            choice = {"index": 0, "delta": {"role": "assistant", "content": PIECE}}
            chunk = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": MODEL}
            for _ in range(EVENTS):
                yield f"data: {json.dumps(chunk | {'choices': [choice]})}\n\n".encode()
            if ending == "the connection breaks":
                raise httpx2.ReadError("broken")
            task.cancel()
            await asyncio.Future()

        def answer(_):
            headers = {"content-type": "text/event-stream"}
            return httpx2.Response(200, headers=headers, content=events())

        http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
        task = asyncio.ensure_future(run(http, tokguard.Guard(budget=budget)))
        await asyncio.gather(task, return_exceptions=True)

    budget = tokguard.Budget(10**6, unit="output", per=None)
    asyncio.run(main())
    assert budget.status("default").held == 0
    assert budget.status("default").spent == pytest.approx(WRITTEN, rel=0.1)
