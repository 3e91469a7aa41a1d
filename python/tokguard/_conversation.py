"""A branching chat history that knows how full the model's window is."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable
from math import inf
from types import EllipsisType

from ._errors import InvalidRequestError
from ._history import History, Mark, Node, Size
from ._message import Message
from ._meter import Meter
from ._objects import snapshot
from ._preamble import Preamble
from ._ruler import Ruler
from ._usage import Usage, last_pass, read_usage
from .models import Model
from .models import get as get_model


class Conversation:
    """A tree of messages in memory, which reuses the provider's bills and estimates the rest.

    `system` and `tools` are as a request has them; `system` may always be a str. `api` is told from
    their shape and the messages' when it is left out. A call that raises changes nothing.
    """

    def __init__(
        self, model: str, *, system: object = None, tools: object = None, api: str | None = None
    ) -> None:
        self._model = model
        self._preamble = Preamble(system, tools, api)
        self._nodes: dict[Hashable, Node] = {}
        self._histories: dict[tuple[str, Model], History] = {}
        self._active: Hashable | None = None
        self._history(model, get_model(model))

    @property
    def active(self) -> Hashable | None:
        """The id of the last message of the branch in use, or `None`. Set it to switch branch."""
        return self._active

    @active.setter
    def active(self, id: Hashable | None) -> None:
        self._active = self._known(id, "active")

    def add(
        self,
        message: object,
        *,
        parent: Hashable | EllipsisType | None = ...,
        usage: object = None,
        id: Hashable | None = None,
    ) -> Hashable:
        """Add a copy of a message, make it the active one and return its id.

        `message` is a dict or an SDK object in any API's shape, or the list of items that is one
        Responses reply. `parent` defaults to the active message, and `None` starts a new root.
        `usage` is the `Usage` of the call that wrote an assistant's message, or its response.
        """
        parent = self._active if parent is ... else self._known(parent, "parent")
        if id in self._nodes:
            raise InvalidRequestError(f"a message already has the id {reprlib.repr(id)}", "id")
        copy, bill = _message(message), _bill(usage)
        node = Node(copy, parent, bill if copy.is_reply else None)
        if id is None:
            id = self._new_id()
        self._history(self._model, get_model(self._model)).mark(id, node)
        self._nodes[id] = node
        self._active = id
        return id

    def estimate(
        self,
        text: str = "",
        *,
        anchor: Hashable | None = None,
        models: Iterable[str] | None = None,
    ) -> Meter:
        """The size of the request that would send `text` after `anchor`, the active message.

        Of several `models`, the meter is that of the one with the least room.
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        anchor = self._active if anchor is None else self._known(anchor, "anchor")
        names = [models] if isinstance(models, str) else list(models or ()) or [self._model]
        readings = [self._read(name, text, anchor) for name in names]
        return min(readings, key=lambda reading: reading[0])[1]

    def _read(self, name: str, text: str, anchor: Hashable | None) -> tuple[float, Meter]:
        """The room that is left for input, and the meter."""
        model = get_model(name)
        history = self._history(name, model)
        mark = self._mark(history, anchor, text)
        if mark.billed is None or name == self._model:
            size = mark.billed or mark.estimated
        else:
            size = self._convert(mark, model, anchor, text)
        draft = history.draft(text, anchor) if text else 0
        meter = Meter(
            prompt_tokens=size.tokens + draft,
            history_tokens=size.tokens,
            draft_tokens=draft,
            history_exact=size.exact,
            context_window=model.context_window or model.max_input_tokens,
            max_output_tokens=model.max_output_tokens,
            tokenizer=model.family,
            model=name,
        )
        limit = min(model.context_window or inf, model.max_input_tokens or inf)
        return limit - meter.prompt_tokens, meter

    def _convert(self, mark: Mark, model: Model, anchor: Hashable | None, text: str) -> Size:
        """A billed history in the tokens of a model other than the one that was billed."""
        own_model = get_model(self._model)
        own = self._mark(self._history(self._model, own_model), anchor, text)
        billed = own.billed or own.estimated
        if model.family == own_model.family:
            return billed
        if billed.tokens < own.estimated.tokens:
            return Size(mark.estimated.tokens * billed.tokens // own.estimated.tokens)
        # The excess may be content that the messages do not show, so it is not scaled.
        return Size(mark.estimated.tokens + billed.tokens - own.estimated.tokens)

    def _mark(self, history: History, anchor: Hashable | None, text: str) -> Mark:
        mark = history.at(anchor)
        last = mark.place and mark.place.message
        users_turn = text or (last and last.is_reply and not last.calls_tool)
        return mark.next_turn() if users_turn else mark

    def _history(self, name: str, model: Model) -> History:
        key = name, model  # a name may be registered again as another model
        if key not in self._histories:
            self._histories[key] = History(self._nodes, Ruler(name, self._preamble))
        return self._histories[key]

    def _known(self, id: Hashable | None, argument: str) -> Hashable | None:
        if id is not None and id not in self._nodes:
            raise InvalidRequestError(f"no message has the id {reprlib.repr(id)}", argument)
        return id

    def _new_id(self) -> str:
        number = len(self._nodes) + 1
        while (id := f"node-{number}") in self._nodes:
            number += len(self._nodes)
        return id


def _message(message: object) -> Message:
    copy = snapshot(message)
    items = copy if isinstance(copy, list) else [copy]
    if not all(isinstance(item, dict) for item in items):
        raise TypeError(
            "a message must be a dict, such as {'role': 'user', 'content': 'Hi'}, an SDK object "
            "or a list of those"
        )
    if not items:
        raise InvalidRequestError("the list of items is empty", "message")
    return Message(items)


def _bill(usage: object) -> Usage | None:
    """The usage, if it can be the size of a context."""
    bill = None if usage is None else read_usage(usage)
    return None if bill is None else last_pass(bill)
