"""Trimming, budgets and counting for LangChain and LangGraph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from langchain_core.messages import (
    BaseMessage,
    MessageLikeRepresentation,
    SystemMessage,
    convert_to_messages,
)
from langchain_core.runnables import Runnable

from . import estimate
from ._frameworks import langchain as framework
from ._frameworks.hook import Hook
from ._frameworks.langchain import tool
from ._frameworks.langchain_calls import GuardedChatModel, model_settings

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.language_models import BaseChatModel, LanguageModelLike

    from ._budget import Holder
    from ._guard import Guard

__all__ = ["guarded_model", "token_counter", "trim_hook", "trim_middleware"]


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
        guard: Enforces and charges its budgets, and learns from each bill and too-long error.
            After such an error the call is trimmed further and sent again.
        holder: Who pays, and whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    from ._frameworks.langchain_middleware import TrimMiddleware

    return TrimMiddleware(Hook(framework, model, guard, holder, options))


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

    The hook sees only the state, so you must give it the rest of what the agent sends. It never
    sees a reply, so it raises `ValueError` for a guard that has budgets and no transport. Use
    `guarded_model` for those.

    Args:
        model: The agent's chat model, or its name.
        tools: The agent's tools.
        prompt: The agent's system prompt.
        guard: Trims by the bills and limits that it has learnt elsewhere, as in a transport.
        holder: Whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    hook = Hook(framework, None, guard, holder, options)
    if not isinstance(getattr(model, "bound", model), GuardedChatModel):
        hook.refuse_budgets("trim_hook", "tokguard.langchain.guarded_model")
    body: dict[str, Any] = {"model": model} if isinstance(model, str) else model_settings(model, {})
    body["tools"] = [tool(each) for each in tools] or body.get("tools")
    system = [SystemMessage(prompt) if isinstance(prompt, str) else prompt] if prompt else []

    def trim_state(state: Any) -> dict[str, Any]:
        messages = state["messages"] if isinstance(state, Mapping) else state.messages
        sent = hook.trimmed({**body, "messages": [*system, *messages]}).request
        return {"llm_input_messages": sent["messages"][len(system) :]}

    return trim_state


def guarded_model(
    wrapped: LanguageModelLike,
    *,
    guard: Guard,
    model: str | None = None,
    holder: Holder = "default",
    **options: Any,
) -> BaseChatModel:
    """A chat model that trims each request, and enforces and charges the guard's budgets.

    It stands wherever a chat model does, such as in `create_react_agent` or a node of a graph.

    Args:
        wrapped: The chat model that is called.
        guard: Also learns from each bill and too-long error. After such an error the request is
            trimmed further and sent again.
        model: The model's name, in place of its own.
        holder: Who pays, and whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    if not isinstance(wrapped, Runnable):
        raise TypeError(f"wrapped must be a chat model, not {type(wrapped).__name__}")
    return GuardedChatModel(wrapped=wrapped, hook=Hook(framework, model, guard, holder, options))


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
