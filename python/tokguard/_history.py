"""The size of the history at each node of a conversation, worked out once for each model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from ._message import Message
from ._ruler import Cost, Place, Ruler, place_after
from ._usage import Usage

# These report reasoning apart from other output, so there a zero means that there was none.
_REPORTS_REASONING = ("gemini", "openai-responses")
# Reasoning that a model does not read may still cost this many tokens of framing.
_REASONING_FRAME = 2


class Node(NamedTuple):
    """It names its parent and does not hold it, so that no copy or pickle has to recurse."""

    message: Message
    parent: Hashable | None
    bill: Usage | None


class Size(NamedTuple):
    """The tokens of a history."""

    tokens: int
    exact: bool = False
    passing: int = 0
    """The part that is reasoning, and leaves the context at the user's next turn."""
    passing_exact: bool = True

    def plus(self, cost: Cost) -> Size:
        passing_exact = self.passing_exact and not cost.passing
        return Size(self.tokens + sum(cost), False, self.passing + cost.passing, passing_exact)

    def next_turn(self) -> Size:
        return Size(max(self.tokens - self.passing, 0), self.exact and self.passing_exact)


class Mark(NamedTuple):
    """Where a history stands after one node."""

    estimated: Size
    billed: Size | None
    """From the latest bill on the path, if there is one."""
    place: Place | None

    def next_turn(self) -> Mark:
        return Mark(self.estimated.next_turn(), self.billed and self.billed.next_turn(), self.place)


class History:
    """The marks of a tree of nodes for one model. The id `None` is the empty history."""

    def __init__(self, nodes: Mapping[Hashable, Node], ruler: Ruler) -> None:
        self._nodes = nodes
        self._ruler = ruler
        start = Size(ruler.opening, exact=not ruler.opening)
        self._marks: dict[Hashable | None, Mark] = {None: Mark(start, None, None)}
        self._draft_framing: dict[Hashable | None, int] = {}

    def at(self, id: Hashable | None) -> Mark:
        unmarked, known = [], id
        while known not in self._marks:
            unmarked.append(known)
            known = self._nodes[known].parent
        for each in reversed(unmarked):
            self.mark(each, self._nodes[each])
        return self._marks[id]

    def mark(self, id: Hashable, node: Node) -> None:
        message = node.message
        api = self._ruler.api_of(message.items)
        before = self.at(node.parent)
        if message.opens_turn:
            before = before.next_turn()
        cost = self._ruler.cost(message, api, before.place)
        billed = before.billed and before.billed.plus(cost)
        if node.bill is not None:
            billed = self._from_bill(node, node.bill, cost, api) or billed
        place = place_after(message, api, before.place)
        self._marks[id] = Mark(before.estimated.plus(cost), billed, place)

    def draft(self, text: str, anchor: Hashable | None) -> int:
        """The tokens that `text` adds as the user's message after `anchor`."""
        place = self.at(anchor).place
        api = self._ruler.usual_api if place is None else place.api
        if anchor not in self._draft_framing:
            self._draft_framing[anchor] = self._ruler.draft_framing(api, place)
        return max(self._ruler.draft(text, api) + self._draft_framing[anchor], 1)

    def _from_bill(self, node: Node, bill: Usage, cost: Cost, api: str) -> Size | None:
        """The history after a billed reply, or `None` if the bill is not its size."""
        messages, start = [node.message], node.parent
        # A Responses reply is several items, which may each have been added as a node.
        while api == "openai-responses" and start is not None:
            earlier = self._nodes[start]
            if earlier.bill is not None or not earlier.message.is_reply:
                break
            messages.append(earlier.message)
            start = earlier.parent
        before = self._marks[start]
        reply = node.message
        if len(messages) > 1:
            reply = Message([item for message in reversed(messages) for item in message.items])
            cost = self._ruler.cost(reply, api, before.place)
        if reply.ran_tools:
            return None
        return _after_reply(before.billed or before.estimated, bill, reply, cost, api)


def _after_reply(before: Size, bill: Usage, reply: Message, cost: Cost, api: str) -> Size:
    thought = min(bill.reasoning_tokens, bill.output_tokens)
    size = Size(bill.total_tokens, not bill.estimated, before.passing, before.passing_exact)
    # Of Gemini's models only some read a signature's thoughts again, and the core knows which.
    unread = api == "gemini" and max(cost.kept, cost.passing) <= _REASONING_FRAME
    if unread or not reply.reasons:
        return size._replace(tokens=size.tokens - thought)
    if api == "gemini" and cost.kept > _REASONING_FRAME:  # its summary, not all that was billed
        return size._replace(tokens=size.tokens - thought).plus(cost._replace(bare=0))
    if cost.kept > cost.passing:
        return size
    if not thought and api not in _REPORTS_REASONING:
        # The reasoning in a message may be only a summary, so it is the rest that is estimated.
        thought = max(bill.output_tokens - cost.bare, 0)
        size = size._replace(passing_exact=False)
    return size._replace(passing=size.passing + thought)
