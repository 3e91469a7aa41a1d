"""Trims a request to its model's window."""

from __future__ import annotations

from bisect import bisect_left
from functools import partial
from typing import Any, overload

from .. import _core
from .._errors import ContextExceeded
from .._objects import fields
from .._roles import classify
from ._body import Body, Request
from ._plans import History, Plan
from ._seams import join


@overload
def fit(  # type: ignore[overload-overlap]
    request: list[Any] | tuple[Any, ...],
    *,
    model: str | None = None,
    api: str | None = None,
    method: str = "auto",
    window: int | None = None,
    reserve: int | None = None,
) -> list[Any]: ...


@overload
def fit(
    request: object,
    *,
    model: str | None = None,
    api: str | None = None,
    method: str = "auto",
    window: int | None = None,
    reserve: int | None = None,
) -> dict[str, Any]: ...


def fit(
    request: object,
    *,
    model: str | None = None,
    api: str | None = None,
    method: str = "auto",
    window: int | None = None,
    reserve: int | None = None,
) -> Request:
    """A new request that `check` passes, made by dropping the oldest turns.

    The system prompt, the first user message and the latest turn stay, and a tool call goes
    with its results and its reasoning. A bare list of messages gives a list. The messages that
    are kept are the caller's own objects, not copies. Raises `ContextExceeded` when even the
    least request does not fit.
    """
    check = partial(
        _core.check, model=model, api=api, method=method, window=window, reserve=reserve
    )
    verdict = check(request)
    shape = verdict.estimate.api
    body = Body(request, shape)
    if verdict:
        return body.having(body.messages)
    if not body.messages:
        raise ContextExceeded(verdict, _largest_part(verdict, {}))

    totals = _core.running_totals(body.request, model=model, api=shape, method=method)
    items = [classify(message) for message in body.messages]
    limit = verdict.projected + verdict.headroom
    history = History(shape, items, [upper for _, upper in totals], limit)

    def trimmed(plan: Plan) -> Request:
        return body.having(join(shape, body.messages, items, history.kept(plan)))

    least = Plan(0)
    for plans in history.stages():
        # Each probe that fails is half the size of the one before, so the search is linear.
        first = bisect_left(plans, True, key=lambda plan: check(trimmed(plan)).fits)
        if first < len(plans):
            return trimmed(plans[first])
        least = plans[-1] if plans else least

    verdict = check(trimmed(least))
    sizes = {
        f"the message at {body.field}[{index}]": totals[index + 1][0] - totals[index][0]
        for index in history.kept(least)
        if fields(body.messages[index]).get("role") not in ("system", "developer")
    }
    raise ContextExceeded(verdict, _largest_part(verdict, sizes))


def _largest_part(verdict: _core.Verdict, messages: dict[str, int]) -> str:
    breakdown = verdict.estimate.breakdown
    sizes = {
        **(messages or {"the messages": breakdown["messages"] + breakdown["media"]}),
        "the system prompt": breakdown["system"],
        "the tools": breakdown["tools"],
    }
    takes_from_input = verdict.projected + verdict.headroom + verdict.reserve == verdict.window
    if takes_from_input and verdict.reserve > verdict.projected:
        return "nothing more can be dropped, and the largest part is the reserve for the reply"
    name = max(sizes, key=sizes.__getitem__)
    return f"nothing more can be dropped, and the largest part is {name}, ~{sizes[name]:,} tok"
