"""The calls that an application makes to answer a request, and what they leave its adapter to pay.

An application's reply may repeat the bill of any of these calls, or their sum, or show none. It may
also come from a call that the guard did not see. Each call must be charged once.
"""

from __future__ import annotations

from dataclasses import replace

from .._core import Outcome, UsageScanner
from .._guard import Call
from .._usage import Usage

# A reply's text is only estimated, so it may come out this much above the output that was billed.
_TEXT_SHARE, _TEXT_TOKENS = 1.25, 16


class InnerCalls:
    """What the transports and the frameworks' hooks have seen inside one exchange.

    Attributes:
        first: The reply to the first call through a transport, which the exchange pays for.
        further: The replies to the other calls through transports, which have paid for themselves.
        of_hooks: The calls that hooks have charged to the exchange's own holder.
    """

    __slots__ = ("first", "further", "of_hooks")

    def __init__(self) -> None:
        self.first: UsageScanner | None = None
        self.further: list[UsageScanner] = []
        self.of_hooks: list[Call] = []

    def take_replies(self, stacked: InnerCalls) -> None:
        """Take over what transports have shown to a middleware further in."""
        if self.first is None:
            self.first, self.further = stacked.first, stacked.further

    def usage_to_charge(self, outer: Call, outcome: Outcome, bill_was_due: bool) -> Usage | None:
        """What to charge the exchange's call in place of what its reply shows, if anything.

        `bill_was_due` says that a provider's reply would have shown its usage by now.
        """
        if self.first is not None:
            return self._first_bill(self.first, outer.scanner.final_usage)
        is_free = outcome == Outcome.FAILED and not outer.scanner.has_output
        if self.of_hooks and not is_free and self._repeats_hooks(outer.scanner, bill_was_due):
            return Usage(0, 0)
        return None

    def _first_bill(self, first: UsageScanner, shown: Usage | None) -> Usage | None:
        """The first call's bill, if the application's reply shows none, or other calls'."""
        if (bill := first.final_usage) is None:
            return None
        if shown is not None:
            others = [*self.further, *(call.scanner for call in self.of_hooks)]
            billed = sum(usage.total_tokens for it in others if (usage := it.final_usage))
            # A bill that is larger than all of these is for a call that passed no transport.
            if not others or shown.total_tokens > bill.total_tokens + billed:
                return None
        # As a pass, it is priced by its own model, and is not taken for the request's size.
        passes = bill.passes or (replace(bill, model=first.model, image_tool=None),)
        return replace(bill, server_work=True, passes=passes)

    def _repeats_hooks(self, reply: UsageScanner, bill_was_due: bool) -> bool:
        """Whether the reply's own figures show that it came from the hooks' calls."""
        bills = [usage for call in self.of_hooks if (usage := call.usage) is not None]
        if (shown := reply.final_usage) is not None:
            return _is_sum_of_neighbours(shown, bills)
        if not bill_was_due:
            last = self.of_hooks[-1]  # it was writing the reply if it was cut short too
            return not last.ended or (last.usage is not None and last.usage.estimated)
        text = max(reply.unbilled_output or 0, reply.unknown_output)
        written = sum(bill.output_tokens for bill in bills)
        return bool(bills) and text <= written * _TEXT_SHARE + _TEXT_TOKENS


def _is_sum_of_neighbours(shown: Usage, bills: list[Usage]) -> bool:
    """Applications report one call's bill, a sub-agent's total or the whole run's."""
    inputs = outputs = 0
    earlier_totals = set()
    for bill in bills:
        earlier_totals.add((inputs, outputs))
        inputs, outputs = inputs + bill.input_tokens, outputs + bill.output_tokens
        if (inputs - shown.input_tokens, outputs - shown.output_tokens) in earlier_totals:
            return True
    return False
