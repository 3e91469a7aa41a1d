"""Trimming and counting for LangChain and LangGraph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from langchain_core.messages import (
    BaseMessage,
    MessageLikeRepresentation,
    SystemMessage,
    convert_to_messages,
)

from . import estimate
from ._frameworks.hook import Hook
from ._frameworks.langchain import model_settings, tool

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.language_models import LanguageModelLike

    from ._budget import Holder
    from ._guard import Guard

__all__ = ["token_counter", "trim_hook", "trim_middleware"]


def trim_middleware(
    *,
    model: str | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> AgentMiddleware[Any, Any]:
    """A middleware for `create_agent` that trims what each model call sends.

    The agent's state keeps the whole history. List it last, so that it sees what others add.

    Args:
        model: The model's name, in place of the chat model's own.
        guard: Learns from each bill and too-long error. After such an error the call is trimmed
            further and sent again.
        holder: Whose bills and limits the guard uses.
        **options: `window`, `reserve`, `method`, `steps`, `keep` and `summary`, as for `trim`.
    """
    from ._frameworks.langchain_middleware import TrimMiddleware

    return TrimMiddleware(Hook(model, guard, holder, options))


def trim_hook(
    model: str | LanguageModelLike,
    *,
    tools: Iterable[object] = (),
    prompt: str | SystemMessage | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> Callable[[Any], dict[str, Any]]:
    """A `pre_model_hook` for LangGraph's `create_react_agent`, which leaves the state whole.

    The hook is shown only the state, so it is told the rest of what the agent sends.

    Args:
        model: The agent's chat model, or its name.
        tools: The agent's tools.
        prompt: The agent's system prompt.
        guard: Trims by the bills and limits that it has learnt elsewhere, as in a transport.
        holder: Whose bills and limits the guard uses.
        **options: `window`, `reserve`, `method`, `steps`, `keep` and `summary`, as for `trim`.
    """
    hook = Hook(None, guard, holder, options)
    body: dict[str, Any] = {"model": model} if isinstance(model, str) else model_settings(model, {})
    body["tools"] = [tool(each) for each in tools] or body.get("tools")
    system = [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []

    def trim_state(state: Any) -> dict[str, Any]:
        messages = state["messages"] if isinstance(state, Mapping) else state.messages
        sent = hook.trimmed({**body, "messages": [*system, *messages]})
        return {"llm_input_messages": sent["messages"][len(system) :]}

    return trim_state


def token_counter(
    model: str | None = None, *, method: str = "auto", tools: Iterable[object] | None = None
) -> Callable[[Iterable[MessageLikeRepresentation]], int]:
    """A function from messages to their estimate's `upper`, the figure that `check` goes by.

    Args:
        model: The model's name.
        method: How text is counted, as in `estimate`.
        tools: Whatever `bind_tools` takes. They are counted with any list that is not empty.
    """
    definitions = [tool(each) for each in tools or ()]
    setup = {"tools": definitions} if definitions else {}

    def count(messages: Iterable[MessageLikeRepresentation]) -> int:
        if isinstance(messages, (str, BaseMessage)):  # either would be iterated in pieces
            messages = [messages]
        if not (messages := convert_to_messages(messages)):
            return 0
        return estimate({**setup, "messages": messages}, model=model, method=method).upper

    count(["?"])  # so that a bad argument is reported here, and not from deep inside a chain
    return count
