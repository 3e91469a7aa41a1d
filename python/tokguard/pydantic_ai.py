"""Trimming for pydantic-ai's agents."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import ModelRequestContext

from ._frameworks.hook import Hook

if TYPE_CHECKING:
    from ._budget import Holder
    from ._guard import Guard

__all__ = ["trim_capability"]


def trim_capability(
    *,
    model: str | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> AbstractCapability[Any]:
    """A capability that trims what each model request sends. The run's history stays whole.

    Args:
        model: The model's name, in place of the agent's own.
        guard: Learns from each bill and too-long error. After such an error the request is
            trimmed further and sent again.
        holder: Whose bills and limits the guard uses.
        **options: `window`, `reserve`, `method`, `steps`, `keep` and `summary`, as for `trim`.
    """
    return _Trim(Hook(model, guard, holder, options))


@dataclass
class _Trim(AbstractCapability[Any]):
    hook: Hook

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # it cannot be made from an agent's spec

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        sent = self.hook.trimmed(_request(request_context))
        return replace(request_context, messages=sent["messages"])

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        self.hook.record(_request(request_context), response.usage.input_tokens)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self.hook.should_resend(_request(request_context), error, request_context.attempt):
            raise RetryModelRequest from error
        raise error


def _request(context: ModelRequestContext) -> dict[str, Any]:
    parameters = context.model_request_parameters
    settings = {**(context.model.settings or {}), **(context.model_settings or {})}
    request: dict[str, Any] = {
        "model": context.model.model_name,
        "max_tokens": settings.get("max_tokens"),
        "messages": list(context.messages),
        "tools": list(parameters.declared_tool_defs.values()),
    }
    # The latest message has the agent's instructions, and other capabilities may have added more.
    requests = (each for each in reversed(context.messages) if isinstance(each, ModelRequest))
    carried = next((each.instructions for each in requests if each.instructions), "")
    parts = parameters.instruction_parts or ()
    if added := [part.content for part in parts if part.content not in carried]:
        request["system"] = "\n\n".join(added)
    if parameters.output_object is not None and not parameters.output_tools:
        schema = parameters.output_object.json_schema
        request["response_format"] = {"type": "json_schema", "schema": schema}
    return request
