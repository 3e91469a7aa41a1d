"""Trimming for the OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agents import Agent, AgentOutputSchema, AgentOutputSchemaBase, RunContextWrapper
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData

from ._frameworks.hook import Hook

if TYPE_CHECKING:
    from ._budget import Holder
    from ._guard import Guard

__all__ = ["trim_filter"]


def trim_filter(
    *,
    model: str | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """A `call_model_input_filter` that trims what each model call sends. The run's items stay.

    The filter is shown the agent but not the `RunConfig`. If that sets the model or `max_tokens`,
    pass them as `model` and `reserve`.

    Args:
        model: The model's name, in place of the agent's own.
        guard: Trims by the bills and limits that it has learnt elsewhere, as in a transport.
        holder: Whose bills and limits the guard uses.
        **options: `window`, `reserve`, `method`, `steps`, `keep` and `summary`, as for `trim`.
    """
    hook = Hook(model, guard, holder, options)

    async def trim_input(data: CallModelData[Any]) -> ModelInputData:
        agent = data.agent
        mcp_tools = await agent.get_mcp_tools(RunContextWrapper(data.context))
        # A function that decides whether a tool is enabled is not run twice, so its tool counts.
        offered = (*mcp_tools, *agent.tools, *agent.handoffs)
        request = {
            "model": _model_name(agent),
            "max_output_tokens": agent.model_settings.max_tokens,
            "instructions": data.model_data.instructions,
            "input": data.model_data.input,
            "tools": [each for each in offered if getattr(each, "is_enabled", True)],
            "text": _output_format(agent),
        }
        return replace(data.model_data, input=hook.trimmed(request)["input"])

    return trim_input


def _model_name(agent: Agent[Any]) -> str | None:
    name = getattr(agent.model, "model", agent.model or get_default_model())
    return name if isinstance(name, str) else None


def _output_format(agent: Agent[Any]) -> dict[str, Any] | None:
    output = agent.output_type or str
    schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
    if schema.is_plain_text():
        return None
    return {
        "format": {"type": "json_schema", "name": "final_output", "schema": schema.json_schema()}
    }
