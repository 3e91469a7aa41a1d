"""Where a conversation may be cut, and in what order to try the cuts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from .._roles import Item, Kind

# A step drops this share of the room for messages, and more until it spans so many turns. The kept
# prefix then lasts for about as many. It stops short of that to leave room for one turn like those
# that it drops, or, where turns are few and long, for the same share.
_LEAST_STEP = 1 / 4
_TURNS_A_STEP = 6


class Plan(NamedTuple):
    """Keep the pinned messages, those in `also`, and all from `cut` on."""

    cut: int
    also: Sequence[int] = ()


class _Cut(NamedTuple):
    at: int
    turn: int
    """How many turns come before it."""
    leans: bool = False
    """What follows has no reasoning of its own, and goes on from some earlier in its turn."""
    calls: bool = False


class History:
    """A conversation as its messages' parts, and the running total of tokens before each."""

    def __init__(self, api: str, items: list[Item], totals: list[int], limit: int) -> None:
        self._api, self._items, self._totals, self._limit = api, items, totals, limit
        self._free = _free_of_calls(items)
        users = [i for i, item in enumerate(items) if item.kind is Kind.USER]
        self._latest = max((i for i in users if self._free[i]), default=-1)
        self._head = users[0] + 1 if users else 0
        self._pinned = sorted({*_pinned(items), *users[:1]})

    def kept(self, plan: Plan) -> list[int]:
        """The indices of the messages that a plan keeps."""
        pinned = self._pinned[: bisect_left(self._pinned, plan.cut)]
        return [*sorted({*pinned, *plan.also}), *range(plan.cut, len(self._items))]

    def stages(self) -> Iterator[list[Plan]]:
        """Runs of ever smaller plans. Each run is for when none of the one before fits."""
        cuts = list(self._cuts())
        opening = self._opening()
        room = self._limit - self._totals[self._head]

        # What is kept resumes with a reply, so that roles still alternate after the first message.
        older = [cut for cut in cuts if cut.at < opening]
        if self._api == "openai-responses":  # it wants the reasoning of old calls too
            older = [cut for cut in older if not (cut.leans and cut.calls)]
        yield [Plan(index) for index in self._steps(older, room)]

        asked = [_Cut(index, index) for index in range(opening, self._latest + 1)]
        yield [Plan(index) for index in self._steps(asked, room)]

        rounds = [cut for cut in cuts if cut.at > self._latest]
        if rounds:
            end = rounds[0].at
            least = max(self._latest, 0)
            starts = [*(cut.at for cut in older[-1:]), opening]
            cheap = (i for i in starts if self._cost(i, end) <= room * _LEAST_STEP)
            for start in dict.fromkeys([next(cheap, least), least]):
                yield from self._loop_stages(rounds, range(start, end), room)

    def _loop_stages(self, rounds: list[_Cut], lead: range, room: int) -> Iterator[list[Plan]]:
        """Plans that drop tool rounds of the latest turn, keeping the `lead` that opens it."""
        rounds = [cut._replace(turn=turn) for turn, cut in enumerate(rounds)]
        room -= self._cost(max(lead.start, self._head), max(lead.stop, self._head))
        alone = [cut for cut in rounds if not cut.leans]
        yield [Plan(index, lead) for index in self._steps(alone, room)]

        # A model that reasons once, at the start of its turn, must be shown that round again.
        if alone and (leaning := rounds[alone[-1].turn + 1 :]):
            reasoned = range(alone[-1].at, leaning[0].at)
            room -= self._cost(reasoned.start, reasoned.stop)
            also = [*lead, *reasoned]
            yield [Plan(index, also) for index in self._steps(leaning, room)]

    def _steps(self, cuts: list[_Cut], room: int) -> Iterator[int]:
        """A few of the cuts, and the last. Counted from the start, they stay put as more come."""
        if not cuts:
            return
        last = cuts[0]
        yield last.at
        for cut, following in pairwise(cuts[1:]):
            enough = self._cost(last.at, cut.at) >= room * _LEAST_STEP
            lasting = cut.turn - last.turn >= _TURNS_A_STEP
            left = min(_LEAST_STEP, 1 / (following.turn - last.turn + 1))
            full = self._cost(last.at, following.at) > room * (1 - left)
            if (enough and lasting) or full:
                last = cut
                yield cut.at
        if len(cuts) > 1:
            yield cuts[-1].at

    def _cost(self, start: int, end: int) -> int:
        return self._totals[end] - self._totals[start]

    def _opening(self) -> int:
        """Where the user messages that open the latest turn begin."""
        index = self._latest
        while index > 0 and self._items[index - 1].kind is Kind.USER:
            index -= 1
        return max(index, 0)

    def _cuts(self) -> Iterator[_Cut]:
        """Every place where a reply begins, or where one user message follows another."""
        spoken = [(i, item.kind) for i, item in enumerate(self._items) if item.kind != Kind.PINNED]
        starts = []
        for (_, before), (index, kind) in pairwise([(0, Kind.PINNED), *spoken]):
            begins = kind is (Kind.USER if kind is before else Kind.REPLY)
            if begins and self._free[index]:
                starts.append(index)
        turn, reasoned = 0, False
        for start, end in pairwise([*starts, len(self._items)]):
            kinds = [item.kind for item in self._items[start:end]]
            reasons = any(item.reasons for item in self._items[start:end])
            cut = _Cut(start, turn, leans=reasoned and not reasons, calls=Kind.RESULT in kinds)
            yield cut
            # A text-only agent adds reply after reply. Gemini's SDK keeps one reply's chunks so.
            if not (reasons or cut.calls or self._api == "gemini"):
                replies = (i for i in range(start + 1, end) if self._items[i].kind is Kind.REPLY)
                yield from (cut._replace(at=index) for index in replies if self._free[index])
            turn += kinds.count(Kind.USER)
            reasoned = (reasoned or reasons) and Kind.USER not in kinds


def _pinned(items: list[Item]) -> Iterator[int]:
    replied = False
    for index, item in enumerate(items):
        replied |= item.kind is Kind.REPLY
        # A result ahead of every reply answers a call that the server has stored.
        if item.kind is Kind.PINNED or (item.kind is Kind.RESULT and not replied):
            yield index


def _free_of_calls(items: list[Item]) -> list[bool]:
    """For each message, whether nothing from it on answers a call made before it."""
    open_calls: dict[str, int] = {}
    earliest = list(range(len(items)))
    for index, item in enumerate(items):
        for call_id in item.call_ids:
            if call_id in open_calls:
                earliest[index] = min(earliest[index], open_calls.pop(call_id))
            elif item.kind is Kind.REPLY:
                open_calls[call_id] = index
    reach = reversed(list(accumulate(reversed(earliest), min)))
    return [first == index for index, first in enumerate(reach)]
