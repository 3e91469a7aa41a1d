"""Makes a request fit its model's window. The core plans the edits, and this applies them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from . import _core
from ._edit import filled, value_at, with_value, with_values
from ._errors import ContextExceeded
from ._explain import Part
from ._frameworks.history import History, history_of
from ._json_text import parsed
from ._objects import plain
from ._objects.request import translated_history
from ._room import input_room, reserve_takes_room

if TYPE_CHECKING:
    from ._core import Verdict, _Plan

Note = Callable[[Part], "str | None"]

STEPS = ("shorten", "clear", "drop")
# A plan goes by the estimate, so it can fail a check that has a bill or an exact count. Each
# further plan then aims at the next of these shares of the room. The shares are fixed so that the
# edits, and with them the provider's cache, stay the same for many turns.
_SMALLER_ROOMS = (0.96, 0.9, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2)


class Edit(NamedTuple):
    """One thing that `trim` did."""

    path: str
    """The message or block in the caller's request, such as `messages[7].content[1]`."""
    action: str
    """`shortened`, `cleared` or `dropped`; `noted`, for a result that now says which arguments left
    its call; or, for an output cap, `clamped` if a guard lowered it and `capped` if it added it."""
    tokens: int
    """About how many that saved."""

    def to_dict(self) -> dict[str, str | int]:
        """The fields, ready for JSON."""
        return self._asdict()


@dataclass(frozen=True)
class Trimmed:
    """A request that fits, and what was done to make it fit."""

    # Prompt text stays out of `repr`, and so out of logs.
    request: Any = field(repr=False)
    """A new dict or list. What was not edited in it is the caller's own object."""
    verdict: Verdict
    """The check that `request` passes."""
    edits: tuple[Edit, ...] = ()
    dropped: tuple[Any, ...] = field(default=(), repr=False)
    """The caller's messages that were removed, in order."""

    def to_dict(self) -> dict[str, Any]:
        """The verdict and the edits, ready for JSON. It holds no prompt text."""
        return {"verdict": self.verdict.to_dict(), "edits": [edit.to_dict() for edit in self.edits]}


def trim(
    request: object,
    *,
    model: str | None = None,
    api: str | None = None,
    method: str = "auto",
    window: int | None = None,
    reserve: int | None = None,
    steps: Iterable[str] = STEPS,
    keep: Callable[[Any], object] | None = None,
    summary: str | None = None,
    target: int | None = None,
    note: Note | None = None,
) -> Trimmed:
    """Make `request` fit, losing as little as can be. The caller's objects are never changed.

    `model`, `api`, `method`, `window` and `reserve` are as for `check`. `steps` says what may be
    done: `shorten` large tool results, `clear` old reasoning, results, arguments and media, and
    `drop` the oldest turns. A message for which `keep` is true stays. `summary` is text that stands
    where the dropped turns were. `target` is a soft limit on the input's tokens, which is never a
    reason to raise. `note` writes the text for a cleared `Part`, or gives `None` for the usual.

    Raises `ContextExceeded` when what must stay cannot fit.
    """
    check = partial(
        _core.check, model=model, api=api, method=method, window=window, reserve=reserve
    )
    return trim_with(
        request,
        check=check,
        model=model,
        api=api,
        method=method,
        steps=steps,
        keep=keep,
        summary=summary,
        target=target,
        note=note,
    )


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
) -> Any:
    """A new request that `check` passes, made only by dropping the oldest turns.

    `request`, `model`, `api`, `method`, `window` and `reserve` are as for `check`. It is
    `trim(request, steps=["drop"]).request`, and raises `ContextExceeded` as that does.
    """
    return trim(
        request, model=model, api=api, method=method, window=window, reserve=reserve, steps=["drop"]
    ).request


def trim_with(
    request: object,
    *,
    check: Callable[[object], Verdict],
    model: str | None,
    api: str | None,
    method: str,
    steps: Iterable[str] = STEPS,
    keep: Callable[[Any], object] | None = None,
    summary: str | None = None,
    target: int | None = None,
    note: Note | None = None,
) -> Trimmed:
    """`trim`, until the result passes `check`, whose verdicts also give the room."""
    chosen = _chosen(steps)
    for name, function, of in (("keep", keep, "message"), ("note", note, "Part")):
        if not (function is None or callable(function)):
            raise TypeError(f"{name} must be a function of a {of}, not {type(function).__name__}")
    if not (summary is None or isinstance(summary, str)):
        raise TypeError(f"summary must be a str, not {type(summary).__name__}")
    target = checked_target(target)

    def is_enough(verdict: Verdict) -> bool:
        return verdict.fits and (target is None or verdict.projected <= target)

    verdict = check(request)
    history = history_of(request)
    request = _copied(request if history is None else history.holding(history.messages))
    if is_enough(verdict):
        return Trimmed(request, verdict)
    if verdict.exceeded == "output":
        raise ContextExceeded(verdict, "no trimming can help with that")

    api, limit = api or verdict.estimate.api, max(input_room(verdict), 0)
    if history is None:
        kept = [] if keep is None else _kept(request, keep, model, api)
        applied = partial(_applied, request=request, check=check)
    else:
        kept = history.kept(keep)
        request, api = translated_history(history), history.framework.API
        applied = partial(_restored, request=request, check=check, history=history)
    room = limit if target is None else min(limit, target)
    summary = summary if summary and not summary.isspace() else None
    order = _Order(model, api, method, room, limit, chosen, kept, summary, False, {})
    if note is not None:
        order = order._replace(notes=_notes(request, order, note, history))

    first = applied(_core.plan_trim(request, order))
    if is_enough(first.verdict):
        return first
    # The smallest request shows whether further plans can succeed. If the first plan fits and only
    # misses the target, the limit stays as it is, so that the newest round is cut no further.
    is_soft = first.verdict.fits
    plan = _core.plan_trim(request, order._replace(room=0, limit=limit if is_soft else 0))
    least = applied(plan)
    if not least.verdict and not is_soft:
        raise ContextExceeded(least.verdict, _largest_part(least.verdict, plan, history))
    if not is_enough(least.verdict):
        if is_soft:
            return first
        target = None
    tries = (applied(_core.plan_trim(request, each)) for each in _tighter(order, is_soft))
    return next((trimmed for trimmed in tries if is_enough(trimmed.verdict)), least)


class _Order(NamedTuple):
    """What the core is asked to plan. `Wishes` in `src/trim/mod.rs` describes the fields."""

    model: str | None
    api: str
    method: str
    room: int
    limit: int
    steps: tuple[bool, bool, bool]
    keep: list[int]
    summary: str | None
    makes_room_for_summary: bool
    notes: dict[int, str]


def _tighter(order: _Order, is_soft: bool) -> Iterator[_Order]:
    """The orders to try when the first plan does not pass its check.

    The first makes no room for a summary, so that it drops just what a trim without one did.
    """
    order = order._replace(makes_room_for_summary=True)
    if order.summary is not None:
        yield order
    for share in _SMALLER_ROOMS:
        limit = order.limit if is_soft else int(order.limit * share)
        yield order._replace(room=int(order.room * share), limit=limit)


def checked_target(target: int | None) -> int | None:
    """`target`, if it is a number of tokens or `None`."""
    if isinstance(target, bool) or not (target is None or hasattr(target, "__index__")):
        raise TypeError(f"target must be a whole number of tokens, not {type(target).__name__}")
    if target is not None and target < 1:
        raise ValueError(f"target must be at least 1 token, not {target}")
    return target


def _notes(request: object, order: _Order, note: Note, history: History | None) -> dict[int, str]:
    """The caller's note for each part that may be cleared. A plan needs their sizes beforehand."""
    notes = {}
    for key, (path, *rest) in _core.clearable_parts(request, order).items():
        text = note(Part._make((path if history is None else history.own_path(path), *rest)))
        if not (text is None or isinstance(text, str)):
            raise TypeError(f"note must return a str or None, not {type(text).__name__}")
        if text and not text.isspace():  # providers refuse a blank block
            notes[key] = text
    return notes


def _chosen(steps: Iterable[str]) -> tuple[bool, bool, bool]:
    names = [steps] if isinstance(steps, str) else list(steps)
    for name in names:
        if name not in STEPS:
            raise ValueError(f"each step must be one of {', '.join(STEPS)}, not {name!r}")
    return "shorten" in names, "clear" in names, "drop" in names


def _copied(request: object) -> Any:
    """The request as a new dict or list, to whose lists the caller may add."""
    body = plain(parsed(request))
    if not isinstance(body, dict):
        return list(body)
    return {key: value.copy() if type(value) is list else value for key, value in body.items()}


def _kept(request: object, keep: Callable[[Any], object], model: str | None, api: str) -> list[int]:
    path = _core.messages_path(request, model, api)
    messages = () if path is None else value_at(request, path)
    return [index for index, message in enumerate(messages) if keep(message)]


def _edited(plan: _Plan, request: object) -> Any:
    """The request with the changes inside its messages, all of which are still there."""
    for changes in (plan["changes"], plan["repairs"]):
        request = with_values(request, [(path, filled(value, request)) for path, value in changes])
    return request


def _applied(plan: _Plan, request: object, check: Callable[[object], Verdict]) -> Trimmed:
    edited = _edited(plan, request)
    dropped: tuple[Any, ...] = ()
    if (path := plan["list_path"]) is not None and plan["messages"] is not None:
        own, messages = list(value_at(request, path)), list(value_at(edited, path))
        dropped = tuple(own[index] for index in plan["dropped"])
        entries = [messages[each] if isinstance(each, int) else each for each in plan["messages"]]
        edited = with_value(edited, path, entries)
    return Trimmed(edited, check(edited), tuple(map(Edit._make, plan["edits"])), dropped)


def _restored(
    plan: _Plan, request: object, check: Callable[[object], Verdict], history: History
) -> Trimmed:
    """`_applied` for a framework's messages, of which `request` is the translation."""
    pieces = value_at(_edited(plan, request), plan["list_path"] or ()) if history.pieces else []
    messages, gone = history.restored(pieces, plan["messages"] or range(len(pieces)))
    edited = _copied(history.holding(messages))
    edits = tuple(map(Edit._make, history.own_edits(plan["edits"], gone)))
    verdict = check(history.with_messages(messages))
    return Trimmed(edited, verdict, edits, history.dropped(plan["dropped"], gone))


def _largest_part(verdict: Verdict, plan: _Plan, history: History | None) -> str:
    if verdict.exceeded != "window":
        return "nothing more can be cleared or dropped"
    if reserve_takes_room(verdict) and verdict.reserve > verdict.projected:
        return "nothing more can be dropped, and the largest part is the reserve for the reply"
    breakdown = verdict.estimate.breakdown
    if plan["largest"] is None:
        sizes = {"the messages": breakdown["messages"] + breakdown["media"]}
    else:
        path, tokens = plan["largest"]
        sizes = {f"the message at {path if history is None else history.own_path(path)}": tokens}
    sizes |= {"the system prompt": breakdown["system"], "the tools": breakdown["tools"]}
    name = max(sizes, key=sizes.__getitem__)
    return f"nothing more can be dropped, and the largest part is {name}, ~{sizes[name]:,} tok"
