"""What every budget store does.

An account's window is a short list of buckets. Charges made within `per / BUCKETS` of a bucket's
first one join it, and the bucket leaves the window `per` after its last one. So a charge counts
for at least `per`, which is why no span of that length can admit more than the limit. A calendar
budget has one bucket, and a new window for each period.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

if TYPE_CHECKING:
    from .budget import Budget
    from .hold import Hold
    from .units import Demand

BUCKETS = 60

# A budget that a call draws on, the account, and its limit, which is infinite if there is none.
Claim: TypeAlias = "tuple[Budget, str, float]"


class Balance(NamedTuple):
    """An account at one moment. Times are seconds from then."""

    used: int
    # When each bucket leaves the window, and its amount, oldest first.
    buckets: Sequence[tuple[float, int]]
    # The part of `used` that is in open holds, and the part of that which is likely to come back.
    held: int
    likely_refund: int
    since_last_hold: float

    def time_to_free(self, amount: float) -> float:
        """How long until `amount` has aged out."""
        wait = 0.0
        for leaves_in, charged in self.buckets:
            if amount <= 0:
                break
            wait, amount = leaves_in, amount - charged
        return wait


class NotAtomicError(Exception):
    """The store has just learnt that it cannot take these claims together. Ask `_split` again."""


class Store(ABC):
    """Where accounts are kept. `blocking.py` explains the `blocking` argument."""

    def _split(self, claims: list[Claim]) -> list[list[Claim]]:
        """The claims, in groups that the store can take in one atomic step each."""
        return [claims]

    @abstractmethod
    async def _reserve(
        self, claims: list[Claim], demand: Demand, blocking: bool
    ) -> Hold | list[Balance]:
        """A hold on every account or, if an enforced budget lacks room, all their balances."""

    @abstractmethod
    async def _balances(self, claims: list[Claim], blocking: bool) -> list[Balance]:
        """Each account's balance."""

    @abstractmethod
    async def _credit(self, claim: Claim, amount: int | None, blocking: bool) -> None:
        """Take `amount` off what the account has used, or with `None` forget all its charges."""

    @abstractmethod
    async def _save_size(self, key: str, size: int, blocking: bool) -> None:
        """Tell other processes the size of a response that the provider has stored."""

    @abstractmethod
    async def _load_size(self, key: str, blocking: bool) -> int | None:
        """The size that was saved under `key`. Neither method raises if the store is away."""

    @abstractmethod
    async def _note(self, key: str, blocking: bool) -> bytes | None:
        """The note that is kept under `key`."""

    @abstractmethod
    async def _swap_note(self, key: str, note: bytes, blocking: bool) -> bytes | None:
        """Keep `note` under `key` for some days, and in the same step return what was there."""
