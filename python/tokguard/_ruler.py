"""What a message adds to a request, found by asking the core about a few messages at a time."""

from __future__ import annotations

from typing import NamedTuple

from ._core import estimate, running_totals
from ._message import Message
from ._objects import Json
from ._preamble import Preamble, text_message

_STAND_IN = "x"


class Cost(NamedTuple):
    """The estimated tokens of one message."""

    bare: int
    """Without its reasoning."""
    kept: int = 0
    """Reasoning that the model goes on reading in later turns."""
    passing: int = 0
    """Reasoning that it reads only until the user's next turn."""


class Place(NamedTuple):
    """Where a message goes: after `message`, which is in the shape of `api`."""

    message: Message
    api: str
    context: list[Json]
    """What its framing can depend on: it may be merged, or be one of several parallel calls."""


def place_after(message: Message, api: str, before: Place | None) -> Place:
    context = message.without_reasoning()
    if before and before.api == api and before.message.is_reply and message.is_reply:
        context = before.context[-1:] + context
    return Place(message, api, context)


class Ruler:
    """Measures for one model. A `Place` of `None` is the start of the conversation."""

    def __init__(self, model: str, preamble: Preamble) -> None:
        self._model = model
        self._preamble = preamble
        self.usual_api = preamble.api or self.api_of([text_message("", _STAND_IN)])
        request = preamble.request(self.usual_api, [text_message(self.usual_api, _STAND_IN)])
        opening = self._totals(request, self.usual_api)[-2]
        self.opening = opening if preamble else 0

    def api_of(self, items: list[Json]) -> str:
        """Raises `InvalidRequestError` for a malformed message."""
        return estimate(items, model=self._model, api=self._preamble.api).api

    def cost(self, message: Message, api: str, after: Place | None) -> Cost:
        whole = self._added(message.items, api, after)
        if not message.reasons:
            return Cost(whole)
        bare_items, turn = message.without_reasoning(), [text_message(api, _STAND_IN)]
        bare = self._added(bare_items, api, after)
        kept = self._added(message.items + turn, api, after)
        kept -= self._added(bare_items + turn, api, after)
        return Cost(bare, kept, max(whole - bare - kept, 0))

    def draft_framing(self, api: str, after: Place | None) -> int:
        """What to add to `draft` for a draft in this place."""
        return self._added([text_message(api, _STAND_IN)], api, after) - self.draft(_STAND_IN, api)

    def draft(self, text: str, api: str) -> int:
        return estimate([text_message(api, text)], model=self._model, api=api).tokens

    def _added(self, items: list[Json], api: str, after: Place | None) -> int:
        if after is None:
            return self._totals(self._preamble.request(api, items), api)[-1] - self.opening
        if after.api == api:
            messages = after.context + items
        else:
            role = "assistant" if after.message.is_reply else "user"
            messages = [text_message(api, _STAND_IN, role), *items]
        # A message can load a deferred tool, and then costs its definition.
        request = self._preamble.request(api, messages) if self._preamble.defers_tools else messages
        totals = self._totals(request, api)
        return totals[-1] - totals[-1 - len(items)]

    def _totals(self, request: object, api: str) -> list[int]:
        totals = running_totals(request, model=self._model, api=api, method="auto")
        return [tokens for tokens, _ in totals]
