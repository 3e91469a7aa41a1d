"""A branching chat history that knows how full the model's window is."""

from __future__ import annotations

import reprlib
from collections.abc import Hashable, Iterable
from math import inf
from types import EllipsisType
from typing import Any

from .._errors import InvalidRequestError
from .._meter import Meter
from .._objects import plain
from .._usage import read_usage
from ._meters import Draft, Meters
from ._tree import DetectedApi, Node, node_of, setup_of
from ._version1 import migrated, stand_in_for_old_classes

stand_in_for_old_classes()


class Conversation:
    """A tree of messages in memory, which reuses the provider's bills and estimates the rest.

    `model` is the one that the bills are from. `system` and `tools` are as a request has them;
    `system` may always be a str. If `api` is left out, it is worked out from those and from the
    messages. `method` is as for `estimate`. A call that raises changes nothing.
    """

    def __init__(
        self,
        model: str,
        *,
        system: object = None,
        tools: object = None,
        api: str | None = None,
        method: str = "auto",
    ) -> None:
        self._model, self._method = model, method
        self._setup, self._first_shape = setup_of(system, tools, api, model)
        self._nodes: dict[Hashable, Node] = {}
        self._meters = Meters(self._nodes, self._setup, method)
        self._active: Hashable | None = None
        self._added = 0
        self._meters.checkpoints(model, self._first_shape.api)  # checks the arguments now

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
        `id` is any hashable value of yours; by default one is made up.
        """
        parent = self._active if parent is ... else self._known(parent, "parent")
        if id in self._nodes:
            raise InvalidRequestError(f"a message already has the id {reprlib.repr(id)}", "id")
        billed = None if usage is None else read_usage(usage)
        node = node_of(message, parent, billed, self._shape(parent), self._setup)
        checkpoints = self._meters.checkpoints(self._model, node.shape.api)
        checkpoint = checkpoints.after(node)
        self._added += 1
        if id is None:
            id = self._new_id()
        checkpoints.keep(id, checkpoint)
        self._nodes[id] = node
        self._active = id
        return id

    def remove(self, node: Hashable) -> None:
        """Delete the message whose id is `node`, and all that follows it on any branch.

        If the active message is among them, the parent of `node` becomes active.
        """
        parent = self._node(node, "node").parent
        gone = {node}
        for id, each in self._nodes.items():  # a parent comes before its children
            if each.parent in gone:
                gone.add(id)
        for id in gone:
            del self._nodes[id]
        self._meters.forget(gone)
        if self._active in gone:
            self._active = parent

    def estimate(
        self,
        text: object = "",
        *,
        anchor: Hashable | None = None,
        models: Iterable[str] | None = None,
        replacing: Hashable | None = None,
    ) -> Meter:
        """The size of the request that would send a draft.

        `text` is the draft: what the user has typed, or a whole message with its attachments. It
        comes after `anchor`, by default the active message. For an edit, it takes the place of
        the message `replacing` and of all after that. Of several `models`, the meter is that of
        the one with the least room.
        """
        if replacing is None:
            anchor = self._active if anchor is None else self._known(anchor, "anchor")
        elif anchor is None:
            anchor = self._node(replacing, "replacing").parent
        else:
            raise ValueError("pass anchor or replacing, not both")
        shape = self._shape(anchor)
        if isinstance(text, str):
            draft = Draft(text, anchor, shape.api)
        elif isinstance(plain(text), (dict, list, tuple)):
            node = node_of(text, anchor, None, shape, self._setup)
            draft = Draft(node, anchor, node.shape.api)
        else:
            raise TypeError(f"text must be a str or a message, not {type(text).__name__}")
        names = [models] if isinstance(models, str) else list(models or ()) or [self._model]
        meters = (self._meters.meter(name, draft) for name in names)
        return min(meters, key=lambda meter: inf if meter.headroom is None else meter.headroom)

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": 2,
            "model": self._model,
            "options": {**self._setup.given, "api": self._setup.api, "method": self._method},
            "messages": [(id, n.items, n.parent, n.usage) for id, n in self._nodes.items()],
            "active": self._active,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = state if "version" in state else migrated(state)
        Conversation.__init__(self, state["model"], **state["options"])
        for id, items, parent, usage in state["messages"]:
            self.add(items, parent=parent, usage=usage, id=id)
        self._active = state["active"]

    def _shape(self, id: Hashable | None) -> DetectedApi:
        return self._first_shape if id is None else self._nodes[id].shape

    def _node(self, id: Hashable, argument: str) -> Node:
        if id not in self._nodes:
            raise InvalidRequestError(f"no message has the id {reprlib.repr(id)}", argument)
        return self._nodes[id]

    def _known(self, id: Hashable | None, argument: str) -> Hashable | None:
        if id is not None:
            self._node(id, argument)
        return id

    def _new_id(self) -> str:
        while (id := f"node-{self._added}") in self._nodes:
            self._added += 1
        return id
