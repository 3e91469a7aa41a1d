"""The calls that an application makes to answer one request, so that each is charged once.

The application's reply may repeat the bill of one of these calls, or their sum, or show no bill.
It may also come from a call that the guard did not see.
"""

from __future__ import annotations

from dataclasses import replace

from .._core import UsageScanner
from .._guard import Call
from .._usage import Usage


class InnerCalls:
    """What the transports and the frameworks' hooks have seen inside one exchange.

    Attributes:
        first: The reply to the first call through a transport, which the exchange pays for.
        further: The replies to the other calls through transports, which have paid for themselves.
        of_hooks: Each call that a hook has charged to the exchange's own holder, with that hook.
    """

    __slots__ = ("first", "further", "of_hooks")

    def __init__(self) -> None:
        self.first: UsageScanner | None = None
        self.further: list[UsageScanner] = []
        self.of_hooks: list[tuple[Call, object]] = []

    def take_replies(self, stacked: InnerCalls) -> None:
        """Take over what transports have shown to a middleware further in."""
        if self.first is None:
            self.first, self.further = stacked.first, stacked.further

    def first_bill(self, shown: Usage | None) -> Usage | None:
        """The first call's bill, if it must be charged in place of the usage that was `shown`."""
        if self.first is None or (bill := self.first.final_usage) is None:
            return None
        if shown is not None and not self.hooks_charged(shown):
            billed = bill.total_tokens + _total([reply.final_usage for reply in self.further])
            with_hooks = billed + _total([call.usage for call, _ in self.of_hooks])
            # A bill that is larger than all the transports' is for a call that passed none.
            is_covered = bool(self.further) and shown.total_tokens <= billed
            if not (is_covered or billed < shown.total_tokens == with_hooks):
                return None
        # As a pass, it is priced by its own model, and is not taken for the request's size.
        passes = bill.passes or (replace(bill, model=self.first.model, image_tool=None),)
        return replace(bill, server_work=True, passes=passes)

    def hooks_charged(self, shown: Usage | None) -> bool:
        """Whether `shown` is the sum of consecutive calls, of one hook or of all the hooks.

        Only an exact match counts. A looser rule would let a small call, such as a guardrail's,
        hide a reply that the application got by another way.
        """
        if shown is None:
            return False
        bills: dict[object, list[Usage]] = {}
        for call, hook in self.of_hooks:
            if (usage := call.usage) is not None:
                bills.setdefault(hook, []).append(usage)
                bills.setdefault("all", []).append(usage)
        return any(_is_sum_of_consecutive(shown, each) for each in bills.values())


def _total(bills: list[Usage | None]) -> int:
    return sum(bill.total_tokens for bill in bills if bill is not None)


def _is_sum_of_consecutive(shown: Usage, bills: list[Usage]) -> bool:
    inputs = outputs = 0
    earlier_totals = set()
    for bill in bills:
        earlier_totals.add((inputs, outputs))
        inputs, outputs = inputs + bill.input_tokens, outputs + bill.output_tokens
        if (inputs - shown.input_tokens, outputs - shown.output_tokens) in earlier_totals:
            return True
    return False
