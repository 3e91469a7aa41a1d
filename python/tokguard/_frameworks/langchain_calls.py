"""A call to a LangChain chat model: its settings, its usage, and a model that guards it."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig

from .._budget import run_blocking
from .._usage import Usage, read_usage
from . import Json
from .hook import Hook, Step
from .settings import OUTPUT_CAPS, SETTINGS, domain_of, request_settings, with_lower_caps

# Each integration has its own name for the model.
_MODEL_NAMES = ("model_name", "model", "model_id", "deployment_name")
# The dicts whose members an integration adds to its request. The later ones override the earlier.
_EXTRAS = ("model_kwargs", "additional_model_request_fields", "extra_body")
# The outer model reports to the run's callbacks, which must not hear of the call twice.
_UNHEARD: RunnableConfig = {"callbacks": []}


def model_settings(model: Any, overrides: Mapping[str, Any]) -> Json:
    """A chat model's name, settings and bound tools, as the members of a request."""
    model, settings = _unbound(model, overrides)
    if isinstance(model, GuardedChatModel):
        return model_settings(model.wrapped, settings)
    own = {name: getattr(model, name, None) for name in (*_MODEL_NAMES, *OUTPUT_CAPS, *SETTINGS)}
    names = (layer.get(name) for layer in (settings, own) for name in _MODEL_NAMES)
    keywords, *bodies = (settings.get(name, getattr(model, name, None)) for name in _EXTRAS)
    return {
        "model": next((name for name in names if isinstance(name, str)), None),
        "tools": settings.get("tools"),
        **request_settings(own, keywords, settings, *bodies),
    }


def model_domain(model: Any) -> str | None:
    """The domain of a model that uses OpenAI's client, which many other hosts serve too."""
    model, _ = _unbound(model, {})
    if isinstance(model, GuardedChatModel):
        return model_domain(model.wrapped)
    return domain_of(getattr(getattr(model, "root_client", None), "base_url", None))


def with_output_cap(model: Any, settings: Mapping[str, Any], cap: int | None) -> tuple[Any, Json]:
    """The model and the settings of a call, with `cap` wherever either has a place for one."""
    if cap is None:
        return model, dict(settings)
    model, settings = _unbound(model, settings)
    if isinstance(model, GuardedChatModel):
        wrapped, settings = with_output_cap(model.wrapped, settings, cap)
        return model.model_copy(update={"wrapped": wrapped}), settings
    fields = [name for name in OUTPUT_CAPS if name in type(model).model_fields]
    own = [name for name in fields if getattr(model, name) is not None] or fields[:1]
    given = [name for name in OUTPUT_CAPS if name in settings]
    update: Json = dict.fromkeys(own, cap)
    settings |= dict.fromkeys(given if given or own else ["max_tokens"], cap)
    for name in _EXTRAS:
        if name in settings:
            settings[name] = with_lower_caps(settings[name], cap)
        if name in type(model).model_fields:
            update[name] = with_lower_caps(getattr(model, name), cap)
    return model.model_copy(update=update), settings


async def end(step: Step, reply: BaseMessage | None, blocking: bool) -> None:
    """End a step with the model's whole reply."""
    if isinstance(reply, AIMessage):
        served = reply.response_metadata.get("model_name")
        await step.end(_usage(reply, step), served, lambda: _text(reply), blocking)
    else:
        await step.end(None, None, str, blocking)


def streamed_text(chunks: list[AIMessageChunk]) -> str | None:
    """What a stream's chunks hold, or `None` if none has come."""
    return _text(add_ai_message_chunks(*chunks)) if chunks else None


def _text(reply: AIMessage) -> str:
    return f"{reply.content}{reply.tool_calls or ''}"


def _unbound(model: Any, overrides: Mapping[str, Any]) -> tuple[Any, Json]:
    """A model without what `bind` or `bind_tools` put around it, and all its settings."""
    if isinstance(model, RunnableBinding):
        return _unbound(model.bound, {**model.kwargs, **overrides})
    return model, dict(overrides)


def _usage(reply: AIMessage, step: Step) -> Usage | None:
    if not (usage := reply.usage_metadata):
        return None
    metadata, rates = reply.response_metadata, step.asked_rates
    if isinstance(tier := metadata.get("service_tier"), str):
        rates["service_tier"] = tier
    # Some integrations keep the provider's own usage, which also has its searches and its cost.
    if isinstance(raw := metadata.get("token_usage") or metadata.get("usage"), dict):
        found = read_usage({"usage": raw, "service_tier": rates["service_tier"]})
        if found is not None and found.input_tokens >= usage["input_tokens"]:
            return found

    def total(details: str, ending: str) -> int:
        # OpenAI's integration puts the service tier in front of these names.
        figures: Any = usage.get(details) or {}
        return sum(count or 0 for name, count in figures.items() if name.endswith(ending))

    long_writes = total("input_token_details", "ephemeral_1h_input_tokens")
    by_lifetime = long_writes + total("input_token_details", "ephemeral_5m_input_tokens")
    tools = _server_tools(reply)
    return Usage(
        usage["input_tokens"],
        usage["output_tokens"],
        cached_tokens=total("input_token_details", "cache_read"),
        reasoning_tokens=total("output_token_details", "reasoning"),
        cache_write_tokens=max(by_lifetime, total("input_token_details", "cache_creation")),
        long_cache_write_tokens=long_writes,
        input_audio_tokens=total("input_token_details", "audio"),
        output_audio_tokens=total("output_token_details", "audio"),
        web_searches=tools["web_search"],
        file_searches=tools["file_search"],
        server_work=bool(tools),
        **rates,
    )


def _server_tools(reply: AIMessage) -> Counter[str]:
    """How often the provider ran each of its own tools. Opening a page is not a search."""
    blocks: list[Any] = reply.content_blocks if isinstance(reply.content, list) else []
    tools: Counter[str] = Counter()
    for block in blocks:
        if block["type"] in ("server_tool_call", "server_tool_call_chunk"):
            arguments = block.get("args")
            action = arguments.get("type") if isinstance(arguments, dict) else None
            tools[action if action in ("open_page", "find_in_page") else block.get("name")] += 1
    return tools


class GuardedChatModel(BaseChatModel):
    """A chat model that trims each request, and passes it on to another under a guard."""

    wrapped: Any
    hook: Hook

    @property
    def _llm_type(self) -> str:
        return "tokguard"

    def bind_tools(self, tools: Sequence[Any], **options: Any) -> Runnable[Any, AIMessage]:
        # Only the wrapped model knows its provider's form for them.
        return self.bind(**_unbound(self.wrapped.bind_tools(tools, **options), {})[1])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **given: Any
    ) -> ChatResult:
        return run_blocking(self._whole(messages, stop, given, blocking=True))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **given: Any
    ) -> ChatResult:
        return await self._whole(messages, stop, given, blocking=False)

    def _stream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **given: Any
    ) -> Iterator[ChatGenerationChunk]:
        chunks = self._chunks(messages, stop, given, blocking=True)
        try:
            while (chunk := run_blocking(_next(chunks))) is not None:
                yield chunk
        finally:
            run_blocking(chunks.aclose())

    def _astream(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **given: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._chunks(messages, stop, given, blocking=False)

    async def _begin(
        self, messages: list[BaseMessage], given: Json, send: Callable[[Step], Any], blocking: bool
    ) -> tuple[Step, Any]:
        request = {**model_settings(self.wrapped, given), "messages": messages}
        return await self.hook.call(request, model_domain(self.wrapped), send, blocking)

    async def _whole(
        self, messages: list[BaseMessage], stop: Any, given: Json, blocking: bool
    ) -> ChatResult:
        async def send(step: Step) -> Any:
            model, settings = with_output_cap(self.wrapped, given, step.output_cap)
            if blocking:
                return model.invoke(step.request["messages"], _UNHEARD, stop=stop, **settings)
            return await model.ainvoke(step.request["messages"], _UNHEARD, stop=stop, **settings)

        step, reply = await self._begin(messages, given, send, blocking)
        await end(step, reply, blocking)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _chunks(
        self, messages: list[BaseMessage], stop: Any, given: Json, blocking: bool
    ) -> AsyncGenerator[ChatGenerationChunk, None]:
        async def take(stream: Any) -> Any:
            return next(stream, None) if blocking else await anext(stream, None)

        async def send(step: Step) -> Any:
            model, settings = with_output_cap(self.wrapped, given, step.output_cap)
            start = model.stream if blocking else model.astream
            stream = start(step.request["messages"], _UNHEARD, stop=stop, **settings)
            return stream, await take(stream)  # the request is sent for the first chunk

        step, (stream, chunk) = await self._begin(messages, given, send, blocking)
        chunks: list[AIMessageChunk] = []
        step.streamed = lambda: streamed_text(chunks)
        try:
            while chunk is not None:
                chunks.append(_as_chunk(chunk))
                yield ChatGenerationChunk(message=chunks[-1])
                chunk = await take(stream)
        except BaseException as error:
            await step.fail(error, blocking)
            if blocking:
                stream.close()
            else:
                await stream.aclose()
            raise
        await end(step, add_ai_message_chunks(*chunks) if chunks else None, blocking)


async def _next(chunks: AsyncIterator[ChatGenerationChunk]) -> ChatGenerationChunk | None:
    return await anext(chunks, None)


def _as_chunk(message: AIMessage) -> AIMessageChunk:
    """A model that cannot stream gives its whole message."""
    if isinstance(message, AIMessageChunk):
        return message
    return AIMessageChunk(**message.model_dump(exclude={"type"}))
