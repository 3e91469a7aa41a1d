"""Admission: check a request and hold its tokens before the call, settle them after it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from ._budget import Budget, BudgetGroup, Hold, Need, token_count
from ._core import Bills
from ._errors import ContextExceeded
from ._usage import Usage, read_usage, reported_usage, scan

if TYPE_CHECKING:
    from ._core import Admission, Estimate, Verdict

_METHODS = ("auto", "fast", "exact", "wire", "chars")


class Guard:
    """Admits calls against the model's window and a budget, and learns from their bills.

    `budget` is a `Budget`, a list of them, or `None` to check the window alone. `default_output` is
    held for a request that sets no output cap. One guard may serve any number of threads and tasks.
    """

    def __init__(
        self,
        *,
        budget: Budget | Iterable[Budget] | None = None,
        method: str = "auto",
        check_window: bool = True,
        default_output: int = 1024,
    ) -> None:
        if budget is None:
            budget = ()
        budgets = tuple(budget) if isinstance(budget, Iterable) else (budget,)
        for each in budgets:
            if not isinstance(each, Budget):
                raise TypeError(f"budget must be one Budget or several, not {type(each).__name__}")
        if not isinstance(method, str):
            raise TypeError(f"method must be a str, not {type(method).__name__}")
        if method not in _METHODS:
            raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
        self._method = method
        self._check_window = bool(check_window)
        self._default_output = token_count(default_output, "default_output")
        self._budgets = BudgetGroup(budgets) if budgets else None
        self._bills = Bills()

    def admit(
        self,
        request: object,
        *,
        holder: str = "default",
        model: str | None = None,
        api: str | None = None,
    ) -> Call:
        """A context manager, sync or async, to put around one call to the provider.

        Entering raises `ContextExceeded` or `BudgetExceeded`, or holds the call's tokens. Leaving
        settles them against whatever was passed to `feed`.
        """
        if not isinstance(holder, str):
            raise TypeError(f"holder must be a str, not {type(holder).__name__}")
        admission = self._bills.admit(
            request, model=model, api=api, method=self._method, check_window=self._check_window
        )
        return Call(self, admission, holder)

    def record(
        self, request: object, usage: object, *, model: str | None = None, api: str | None = None
    ) -> None:
        """Remember a request's bill, so that a request which extends it is estimated from there.

        `usage` is a `Usage` or the response that holds it. Only a provider's own figure for this
        very request is kept; `None`, an estimate or the sum of a server-side tool loop is not.
        """
        bill = None if usage is None else read_usage(usage)
        if bill is not None and _bills_the_request(bill):
            self._bills.record(request, bill.input_tokens, model=model, api=api)

    def estimate(
        self,
        request: object,
        *,
        model: str | None = None,
        api: str | None = None,
        method: str | None = None,
    ) -> Estimate:
        """`tokguard.estimate`, starting from a recorded bill where there is one."""
        method = self._method if method is None else method
        return self._bills.estimate(request, model=model, api=api, method=method)

    def check(
        self,
        request: object,
        *,
        model: str | None = None,
        api: str | None = None,
        method: str | None = None,
        window: int | None = None,
        reserve: int | None = None,
    ) -> Verdict:
        """`tokguard.check`, starting from a recorded bill where there is one."""
        method = self._method if method is None else method
        return self._bills.check(
            request, model=model, api=api, method=method, window=window, reserve=reserve
        )


class Call:
    """One call to a provider, from admission to settlement.

    `verdict` is `None` when the window was not checked.
    """

    def __init__(self, guard: Guard, admission: Admission, holder: str) -> None:
        self.estimate: Estimate = admission.estimate
        self.verdict: Verdict | None = admission.verdict
        self._guard = guard
        self._admission = admission
        self._holder = holder
        self._hold: Hold | None = None
        self._scanner = admission.scanner()
        self._usage: Usage | None = None
        self._entered = self._ended = False
        self._unreadable = False  # whether part of the response could not be fed

    def feed(self, response: object) -> None:
        """Take the response, its next chunk or event, or a `Usage` that was read elsewhere."""
        if self._ended or not self._entered:
            raise RuntimeError("feed the response inside the `with` block, which settles the call")
        if isinstance(response, Usage):
            self._usage = response
        else:
            scan(self._scanner, response)

    @property
    def usage(self) -> Usage | None:
        """What was reported so far; after the block, what was charged, or `None` if nothing."""
        return self._usage if self._ended else (self._usage or reported_usage(self._scanner))

    def __enter__(self) -> Call:
        need = self._start()
        if (budgets := self._guard._budgets) is not None:
            self._hold = budgets.reserve(self._holder, None, need)
        return self

    async def __aenter__(self) -> Call:
        if (budgets := self._guard._budgets) is None or not budgets.suspends:
            return self.__enter__()
        self._hold = await budgets.areserve(self._holder, None, self._start())
        return self

    # Cancellation, Ctrl-C and a closed generator are not `Exception`s. They are the caller hanging
    # up, and the provider bills such a call all the same.
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._finish(failed=isinstance(error, Exception))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        await self._afinish(failed=isinstance(error, Exception))

    def _start(self) -> Need:
        """The tokens that the call needs, and those to hold as well if the budget has them."""
        if self._entered:
            raise RuntimeError("a call is entered once; use `admit` again for a retry")
        self._entered = True
        if self.verdict is not None and not self.verdict:
            raise ContextExceeded(self.verdict)
        if self._admission.output_cap is None:
            return self.estimate.upper, 0, 0, self._output_allowance(), 0, 0
        return self.estimate.upper, 0, self._output_allowance(), 0, 0, 0

    def _output_allowance(self) -> int:
        cap = self._admission.output_cap
        each = self._guard._default_output if cap is None else cap
        return each * self._admission.choices

    def _finish(self, *, failed: bool) -> None:
        if self._ended:
            return
        spent = self._close(failed)
        if self._hold is not None:
            self._hold.charge(spent)

    async def _afinish(self, *, failed: bool) -> None:
        if self._ended:
            return
        spent = self._close(failed)
        if self._hold is not None:
            await self._hold.acharge(spent)

    def _close(self, failed: bool) -> Usage | None:
        """Decide the charge, and remember the bill."""
        self._ended = True
        usage = self._usage or reported_usage(self._scanner)
        if usage is not None and _bills_the_request(usage):
            self._guard._bills.settle(self._admission, usage.input_tokens)
        usage = self._usage = self._usage or self._charge(usage, failed)
        return usage

    def _charge(self, reported: Usage | None, failed: bool) -> Usage | None:
        scanner = self._scanner
        unbilled = scanner.unbilled_output
        # Output that cannot be seen must not be free, so it is taken to fill its cap.
        if self._unreadable or (scanner.background and not (reported and reported.output_tokens)):
            unbilled = max(unbilled or 0, self._output_allowance())
        if reported is not None and reported.input_tokens and unbilled is None:
            return reported
        reported = reported or Usage(0)
        idle = not (self._unreadable or scanner.unbilled_output or reported.total_tokens)
        if idle and (scanner.error or (failed and not scanner.started)):
            return None
        return replace(
            reported,
            input_tokens=reported.input_tokens or self.estimate.tokens,
            output_tokens=max(reported.output_tokens, unbilled or 0),
            estimated=True,
        )


def _bills_the_request(usage: Usage) -> bool:
    # No request is free: a zero is a server that does not count.
    return usage.input_tokens > 0 and not (usage.estimated or usage.server_work)
