"""The middleware for `create_agent`. It needs the `langchain` package, and not only its core."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.tracers.context import register_configure_hook

from .._budget import run_blocking
from . import Json
from .hook import Hook, Step
from .langchain_calls import end, model_domain, model_settings, streamed_text, with_output_cap


class _ChunkKeeper(BaseCallbackHandler):
    """Keeps the chunks of a streamed call, which an agent shows only to callbacks."""

    run_inline = True  # or an async run would hand each chunk to a thread

    def __init__(self) -> None:
        self.chunks: list[AIMessageChunk] = []

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **others: Any) -> None:
        if isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
            self.chunks.append(message)


# LangChain adds this variable's handler to the callbacks of each run that begins while it is set.
_KEEPER: ContextVar[_ChunkKeeper | None] = ContextVar("tokguard_chunk_keeper", default=None)
register_configure_hook(_KEEPER, inheritable=True)


class TrimMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        return run_blocking(self._call(request, handler, blocking=True))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await self._call(request, handler, blocking=False)

    async def _call(
        self, request: ModelRequest[Any], handler: Callable[..., Any], blocking: bool
    ) -> ModelResponse[Any]:
        async def send(step: Step) -> ModelResponse[Any]:
            model, settings = with_output_cap(
                request.model, request.model_settings, step.output_cap
            )
            messages = step.request["messages"][request.system_message is not None :]
            keeper = _ChunkKeeper()
            step.streamed = lambda: streamed_text(keeper.chunks)
            token = _KEEPER.set(keeper if step.is_charged else _KEEPER.get())
            try:
                sent = handler(
                    request.override(messages=messages, model=model, model_settings=settings)
                )
                response: ModelResponse[Any] = sent if blocking else await sent
            finally:
                _KEEPER.reset(token)
            return response

        domain = model_domain(request.model)
        step, response = await self._hook.call(_body(request), domain, send, blocking)
        await end(step, response.result[0] if response.result else None, blocking)
        return response


def _body(request: ModelRequest[Any]) -> Json:
    system = [] if request.system_message is None else [request.system_message]
    body = model_settings(request.model, request.model_settings)
    body |= {"messages": [*system, *request.messages], "tools": list(request.tools)}
    output = request.response_format
    if isinstance(output, AutoStrategy):
        output = ToolStrategy(output.schema)
    if isinstance(output, ProviderStrategy):
        body |= output.to_model_kwargs()
    elif isinstance(output, ToolStrategy):
        body["tools"] += [
            {"name": spec.name, "description": spec.description, "parameters": spec.json_schema}
            for spec in output.schema_specs
        ]
    return body
