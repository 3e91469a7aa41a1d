"""What a guard has learnt, kept apart for each holder."""

from __future__ import annotations

import time
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from .._core import Bills
from .._usage import Usage, last_pass
from .limits import Ceilings, LearntLimit, blames_hidden_content, learn_limit, output_in_window

if TYPE_CHECKING:
    from .._budget import BudgetGroup, Holder
    from .._core import Assessment
    from .._overflow import OverflowDetails

_MAX_HOLDERS = 32 << 10
_MAX_MODELS = 32  # for each holder

_Value = TypeVar("_Value")


class Memory:
    """One holder's bills, stored responses and learnt limits. It holds no prompt text."""

    __slots__ = ("_identity", "_largest", "bills", "limits")

    def __init__(self, identity: object) -> None:
        self._identity = identity
        self.bills = Bills()
        # Both are by `Assessment.model_key`. The largest request that was served bounds a guess at
        # a limit from below.
        self.limits: dict[str, LearntLimit] = {}
        self._largest: dict[str, int] = {}

    def live_limits(self) -> dict[str, LearntLimit]:
        """The learnt limits that have not expired."""
        now = time.monotonic()
        for model, limit in self.limits.copy().items():
            if limit.expires <= now:
                self.limits.pop(model, None)
        return self.limits.copy()

    def likely_limits(self) -> Ceilings:
        """The limits under which a request should get through."""
        return {model: limit.ceiling(limit.likely) for model, limit in self.live_limits().items()}

    def certain_limits(self) -> Ceilings:
        """The limits over which a request is known to fail."""
        return {model: limit.certain_ceiling() for model, limit in self.live_limits().items()}

    def load_size(self, assessment: Assessment, budgets: BudgetGroup | None) -> bool:
        """Ask the store for the size of the response that a request continues. True if it knew."""
        if budgets is None or (response_id := assessment.missing_response) is None:
            return False
        return self._keep_size(response_id, budgets.load_size(self.store_key(response_id)))

    async def aload_size(self, assessment: Assessment, budgets: BudgetGroup | None) -> bool:
        """`load_size`, without blocking the event loop."""
        if budgets is None or (response_id := assessment.missing_response) is None:
            return False
        return self._keep_size(response_id, await budgets.aload_size(self.store_key(response_id)))

    def learn_bill(
        self, assessment: Assessment, usage: Usage, response_id: str | None
    ) -> tuple[str, int] | None:
        """Learn from a call that was served. Returns the key and size of its stored response."""
        last = None if usage.estimated else last_pass(usage)
        cached = 0 if last is None else last.cached_tokens + last.cache_write_tokens
        if (
            last
            and not usage.server_work
            and self.bills.record(assessment, last.input_tokens, cached)
        ):
            self._served(assessment, last.input_tokens)
        if response_id is None or not assessment.stores_response:
            return None
        if last is not None:
            size = last.input_tokens + last.output_tokens
        elif assessment.missing_response is None:
            size = assessment.estimate.tokens + usage.output_tokens
        else:
            return None
        # Instructions and tools are not stored: a follow-up sends its own.
        size = max(size - assessment.preamble_tokens, 0)
        self.bills.record_response(response_id, size, cached)
        return self.store_key(response_id), size

    def learn_overflow(self, assessment: Assessment, overflow: OverflowDetails) -> None:
        """Learn a request's size and its model's limit from the provider's too-long error."""
        if blames_hidden_content(assessment, overflow):
            return
        model = assessment.model_key
        earlier = self.live_limits().get(model)
        size, limit = learn_limit(assessment, overflow, self._largest.pop(model, 0), earlier)
        if size is not None:
            self.bills.record(assessment, size, 0)
        _put(self.limits, model, limit)

    def store_key(self, response_id: str) -> str:
        """The name of a stored response's size, the same in every process."""
        return ascii((self._identity, response_id))

    def _keep_size(self, response_id: str, size: int | None) -> bool:
        if size is not None:
            self.bills.record_response(response_id, size, 0)
        return size is not None

    def _served(self, assessment: Assessment, prompt: int) -> None:
        model = assessment.model_key
        total = prompt + output_in_window(assessment)
        if total > self._largest.get(model, 0):
            _put(self._largest, model, total)
        if self.limits and (limit := self.limits.get(model)) and prompt > limit.likely:
            if limit.certain is not None and prompt > limit.certain:
                self.limits.pop(model, None)
            else:
                self.limits[model] = limit._replace(likely=prompt)


class Memories:
    """A `Memory` for each of the holders that were seen most recently.

    A holder's traffic only ever displaces what that holder has learnt. There is no lock, so that a
    guard is safe in a forked child: a race at worst forgets something.
    """

    def __init__(self) -> None:
        self._memories: OrderedDict[object, Memory] = OrderedDict()

    def of(self, holder: Holder) -> Memory:
        identity = holder if type(holder) is str else _identity(holder)
        try:
            self._memories.move_to_end(identity)
            return self._memories[identity]
        except KeyError:
            if len(self._memories) >= _MAX_HOLDERS:
                self._memories.popitem(last=False)
            return self._memories.setdefault(identity, Memory(identity))


def _identity(holder: Holder) -> object:
    """A key that is equal for equal holders, whatever the order of a mapping's fields."""
    if isinstance(holder, str):
        return str.__str__(holder)  # the text of a subclass, such as an enum
    if not isinstance(holder, Mapping):
        raise TypeError(f"holder must be a str or a mapping, not {type(holder).__name__}")
    return tuple(sorted([(str(name), str(value)) for name, value in holder.items()]))


def _put(by_model: dict[str, _Value], model: str, value: _Value) -> None:
    if model not in by_model and len(by_model) >= _MAX_MODELS:
        with suppress(KeyError):  # another thread made room
            del by_model[next(iter(by_model.copy()), model)]
    by_model[model] = value
