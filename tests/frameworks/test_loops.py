"""Each framework's own agent loop, before a provider on loopback whose window is small."""

import asyncio
import json

import agents
import openai
import pydantic
import pydantic_ai
import pytest
import tokguard
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from starlette.requests import Request
from starlette.responses import JSONResponse
from tokguard.langchain import trim_hook, trim_middleware
from tokguard.openai_agents import trim_filter
from tokguard.pydantic_ai import trim_capability

MODEL, WINDOW, CAP, STEPS = "small-agent-model", 4000, 200, 14
# The instructions and the tool are each large enough to overflow the window if they go uncounted.
INSTRUCTIONS, TASK, DONE = "Be careful. " * 300, "Make the tests pass.", "They pass."


def read(step: int) -> str:
    return f"{step}: " + "one more line of the log. " * (2000 if step == 5 else 60)


read.__doc__ = "Read a log. " * 200


class Provider:
    """Asks for `read` `STEPS` times. It bills the exact count, and `hidden` tokens on top."""

    def reset(self, limit=WINDOW, hidden=0):
        self.limit, self.hidden = limit, hidden
        self.served, self.refused = [], 0

    async def __call__(self, scope, receive, send):
        body = await Request(scope, receive).json()
        size = tokguard.estimate(body, method="exact").tokens + self.hidden
        if size + CAP > self.limit:
            self.refused += 1
            error = {"message": "Your input exceeds the context window of this model."}
            response = JSONResponse({"error": error | {"code": "context_length_exceeded"}}, 400)
        else:
            self.served.append(body)
            step = len(self.served)
            call = {"name": "read", "arguments": json.dumps({"step": step})}
            reply = responses_reply if "input" in body else chat_reply
            answer = reply(f"call_{step}", call if step <= STEPS else None, size)
            response = JSONResponse({"id": f"reply_{step}", "model": MODEL, **answer})
        await response(scope, receive, send)

    def assert_served_valid_requests(self):
        assert len(self.served) == STEPS + 1
        for step, body in enumerate(self.served):
            assert TASK in json.dumps(body)
            assert INSTRUCTIONS.strip() in json.dumps(body)
            calls, results = [], []
            for item in body.get("messages") or body["input"]:
                calls += [call["id"] for call in item.get("tool_calls") or ()]
                results += [item["tool_call_id"]] if "tool_call_id" in item else []
                if "call_id" in item:
                    (results if "output" in item else calls).append(item["call_id"])
            assert calls == results
            assert step == 0 or calls[-1] == f"call_{step}"


def chat_reply(id, call, size):
    calls = call and [{"id": id, "type": "function", "function": call}]
    message = {"role": "assistant", "content": None if call else DONE, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
    usage = {"prompt_tokens": size, "completion_tokens": 9, "total_tokens": size + 9}
    return {"object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}


def responses_reply(id, call, size):
    text = {"type": "output_text", "text": DONE, "annotations": []}
    item = {"type": "message", "id": id, "role": "assistant", "content": [text]}
    item = {"type": "function_call", "call_id": id, **call} if call else item
    usage = {"input_tokens": size, "output_tokens": 9, "total_tokens": size + 9}
    usage["input_tokens_details"] = {"cached_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    return {"object": "response", "status": "completed", "output": [item], "usage": usage}


@pytest.fixture(scope="module", autouse=True)
def small_model():
    tokguard.models.register(MODEL, like="gpt-4o", context_window=WINDOW, max_output_tokens=CAP)


def chat_model(url):
    return ChatOpenAI(model=MODEL, base_url=url, api_key="none", max_tokens=CAP, max_retries=0)


def results_in(state):
    assert state["messages"][-1].content == DONE
    return [message.content for message in state["messages"] if message.type == "tool"]


def langchain_agent(url, **options):
    middleware = [trim_middleware(**options)]
    return create_agent(chat_model(url), [read], system_prompt=INSTRUCTIONS, middleware=middleware)


def run_langchain(url, **options):
    return results_in(langchain_agent(url, **options).invoke({"messages": TASK}))


def run_langchain_async(url, **options):
    return results_in(asyncio.run(langchain_agent(url, **options).ainvoke({"messages": TASK})))


def run_langgraph(url, **options):
    model = chat_model(url)
    hook = trim_hook(model, tools=[read], prompt=INSTRUCTIONS, **options)
    with pytest.warns(DeprecationWarning, match="create_react_agent"):
        agent = create_react_agent(model, [read], prompt=INSTRUCTIONS, pre_model_hook=hook)
    return results_in(agent.invoke({"messages": TASK}, {"recursion_limit": 100}))


def run_pydantic_ai(url, **options):
    agent = pydantic_ai.Agent(
        OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key="none")),
        instructions=INSTRUCTIONS,
        tools=[read],
        model_settings={"max_tokens": CAP},
        capabilities=[trim_capability(**options)],
    )
    result = asyncio.run(agent.run(TASK))
    assert result.output == DONE
    parts = [part for message in result.all_messages() for part in message.parts]
    return [part.content for part in parts if part.part_kind == "tool-return"]


def run_agents(url, api=agents.OpenAIResponsesModel, **options):
    agent = agents.Agent(
        name="fixer",
        model=api(MODEL, openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)),
        instructions=INSTRUCTIONS,
        tools=[
            agents.function_tool(read),
            agents.function_tool(read, name_override="off", is_enabled=False),
        ],
        handoffs=[agents.Agent(name="reviewer")],
        model_settings=agents.ModelSettings(max_tokens=CAP),
    )
    config = agents.RunConfig(call_model_input_filter=trim_filter(**options), tracing_disabled=True)
    result = asyncio.run(agents.Runner.run(agent, TASK, run_config=config, max_turns=100))
    assert result.final_output == DONE
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


def run_agents_on_chat(url, **options):
    return run_agents(url, agents.OpenAIChatCompletionsModel, **options)


SEE_REPLIES = [run_langchain, run_langchain_async, run_pydantic_ai]
LOOPS = [*SEE_REPLIES, run_langgraph, run_agents, run_agents_on_chat]
WHOLE_RESULTS = [read(step) for step in range(1, STEPS + 1)]


@pytest.mark.parametrize("run", LOOPS)
def test_an_agent_stays_in_its_window_and_keeps_its_history(provider, run):
    assert run(provider.url) == WHOLE_RESULTS
    assert provider.refused == 0
    provider.assert_served_valid_requests()


@pytest.mark.parametrize("run", LOOPS)
def test_options_reach_the_guard(provider, run):
    provider.reset(limit=3300)
    assert run(provider.url, guard=tokguard.Guard(), window=3300) == WHOLE_RESULTS
    assert provider.refused == 0


@pytest.mark.parametrize("run", SEE_REPLIES)
def test_a_guard_recovers_from_a_limit_below_the_tables(provider, run):
    provider.reset(limit=3100)
    assert run(provider.url, guard=tokguard.Guard()) == WHOLE_RESULTS
    assert 1 <= provider.refused <= 4
    provider.assert_served_valid_requests()


@pytest.mark.parametrize("run", SEE_REPLIES)
def test_a_guard_is_told_each_bill(provider, run):
    class Watched(tokguard.Guard):
        def record(self, request, usage, **options):
            super().record(request, usage, **options)
            estimates.append((self.estimate(request, **options).tokens, usage.input_tokens))

    estimates = []
    provider.reset(limit=100_000, hidden=300)
    run(provider.url, guard=Watched(), holder="ada", window=100_000)
    assert len(estimates) == STEPS + 1
    assert all(estimate == bill for estimate, bill in estimates)


@pytest.mark.parametrize("run", SEE_REPLIES)
@pytest.mark.parametrize("guarded", [False, True])
def test_an_error_that_trimming_cannot_cure_reaches_the_caller(provider, run, guarded):
    provider.reset(limit=10)
    with pytest.raises(Exception, match="window") as caught:
        run(provider.url, guard=tokguard.Guard() if guarded else None)
    assert 1 <= provider.refused <= (5 if guarded else 1)
    assert guarded or not isinstance(caught.value, tokguard.TokguardError)


def test_the_schema_of_the_output_is_counted(provider):
    Report = pydantic.create_model("Report", text=(str, pydantic.Field(description="word " * 5000)))
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=provider.url, api_key="none"))
    client = openai.AsyncOpenAI(base_url=provider.url, api_key="none")
    config = agents.RunConfig(call_model_input_filter=trim_filter(), tracing_disabled=True)
    in_langchain = create_agent(
        chat_model(provider.url), response_format=Report, middleware=[trim_middleware()]
    )
    in_pydantic_ai = pydantic_ai.Agent(model, output_type=Report, capabilities=[trim_capability()])
    in_agents = agents.Agent(
        name="a", model=agents.OpenAIResponsesModel(MODEL, client), output_type=Report
    )
    for call in (
        in_langchain.ainvoke({"messages": TASK}),
        in_pydantic_ai.run(TASK),
        agents.Runner.run(in_agents, TASK, run_config=config),
    ):
        with pytest.raises(tokguard.ContextExceeded):
            asyncio.run(call)
    assert provider.refused == 0


@pytest.mark.parametrize("make", [trim_middleware, trim_capability, trim_filter])
def test_a_misspelt_option_is_reported_at_once(make):
    with pytest.raises(TypeError, match="widow"):
        make(widow=1000)
