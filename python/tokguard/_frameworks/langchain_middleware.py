"""The middleware for `create_agent`. It needs the `langchain` package, and not only its core."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy, ProviderStrategy, ToolStrategy
from langchain_core.messages import AIMessage

from . import Json
from .hook import Hook
from .langchain import model_settings


class TrimMiddleware(AgentMiddleware[Any, Any]):
    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        attempts = count(1)
        while True:
            sent, trimmed = self._trimmed(request)
            try:
                response = handler(trimmed)
            except Exception as error:
                if not self._hook.should_resend(sent, error, next(attempts)):
                    raise
            else:
                return self._recorded(sent, response)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        attempts = count(1)
        while True:
            sent, trimmed = self._trimmed(request)
            try:
                response = await handler(trimmed)
            except Exception as error:
                if not self._hook.should_resend(sent, error, next(attempts)):
                    raise
            else:
                return self._recorded(sent, response)

    def _trimmed(self, request: ModelRequest[Any]) -> tuple[Json, ModelRequest[Any]]:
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
        sent = self._hook.trimmed(body)
        return sent, request.override(messages=sent["messages"][len(system) :])

    def _recorded(self, sent: Json, response: ModelResponse[Any]) -> ModelResponse[Any]:
        reply = response.result[0] if response.result else None
        if isinstance(reply, AIMessage) and reply.usage_metadata:
            self._hook.record(sent, reply.usage_metadata["input_tokens"])
        return response
