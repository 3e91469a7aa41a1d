"""The size of the history at each message, worked out once for each model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from math import inf
from typing import Any

from .. import _core
from .._core import Checkpoint
from .._edit import filled
from .._errors import InvalidRequestError
from .._usage import Usage, last_pass
from ._tree import Node, Setup


class Checkpoints:
    """The checkpoints of a tree of nodes, for one model, API and method."""

    def __init__(
        self, nodes: Mapping[Hashable, Node], setup: Setup, model: str, api: str, method: str
    ) -> None:
        self._nodes, self._setup = nodes, setup
        self._model, self._api, self._method = model, api, method
        template, self._messages_key = _core.empty_request(setup.given, api)
        self._empty = filled(template, setup.given)
        self._user_message = _core.user_message(api)
        # The id `None` is the start, before the first message.
        self._checkpoints: dict[Hashable | None, Checkpoint] = {
            None: self._after_all(Checkpoint(), [], 0, None)
        }

    def at(self, id: Hashable | None) -> Checkpoint:
        """The checkpoint after a message. Any that are missing on the way to it are worked out."""
        new, known = [], id
        while known not in self._checkpoints:
            new.append(known)
            known = self._nodes[known].parent
        for each in reversed(new):
            self.keep(each, self.after(self._nodes[each]))
        return self._checkpoints[id]

    def keep(self, id: Hashable, checkpoint: Checkpoint) -> None:
        self._checkpoints[id] = checkpoint

    def forget(self, id: Hashable) -> None:
        self._checkpoints.pop(id, None)

    def after_text(self, text: str, parent: Hashable | None) -> Checkpoint:
        return self._after([filled(self._user_message, text)], parent, None, self._api)

    def after(self, node: Node) -> Checkpoint:
        bill = None if node.usage is None else last_pass(node.usage)
        if api := self._setup.api or node.own_api:
            return self._after(node.items, node.parent, bill, api)
        try:
            return self._after(node.items, node.parent, bill, self._api)
        except InvalidRequestError:
            # Apps mix plain `role` and `content` with the replies that Gemini's SDK gave them.
            return self._after(node.items, node.parent, bill, None)

    def _after(
        self, items: list[Any], parent: Hashable | None, bill: Usage | None, api: str | None
    ) -> Checkpoint:
        before, read = self._checkpoints.get(parent) or self.at(parent), items
        if unsettled := before.unsettled:
            read, api = self._messages(parent, items, unsettled), self._api
        if after := before.after(read, None, bill, self._model, api, self._method):
            return after
        return self._after_all(before, self._messages(parent, items), len(items), bill)

    def request(self, parent: Hashable | None, draft: str | Node) -> dict[str, Any]:
        """The request that sends `draft`, which may be empty, after the message `parent`."""
        if isinstance(draft, Node):
            return self._request(self._messages(parent, draft.items))
        items = [filled(self._user_message, draft)] if draft else []
        return self._request(self._messages(parent, items))

    def _messages(self, parent: Hashable | None, items: list[Any], most: float = inf) -> list[Any]:
        """The last `most` messages of the branch that ends at `parent`, and then `items`."""
        lists = [items]
        while parent is not None and most > 0:
            node = self._nodes[parent]
            lists.append(node.items)
            parent, most = node.parent, most - len(node.items)
        return [item for each in reversed(lists) for item in each]

    def _request(self, messages: list[Any]) -> dict[str, Any]:
        key = self._messages_key
        return {**self._empty, key: [*self._empty.get(key, ()), *messages]}

    def _after_all(
        self, before: Checkpoint, messages: list[Any], new: int, bill: Usage | None
    ) -> Checkpoint:
        """Reads the whole request, whose last `new` messages come after `before`."""
        request = self._request(messages)
        after = before.after(request, new, bill, self._model, self._api, self._method)
        assert after is not None
        return after
