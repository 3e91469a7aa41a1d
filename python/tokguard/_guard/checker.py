"""The core's estimates and checks, made with what a guard knows of one holder."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .._budget import BudgetGroup
    from .._core import Assessment, Verdict
    from .limits import Ceilings
    from .memory import Memory


class Checker:
    """Assesses a request, and the edited versions of it, under the same options.

    Given `budgets`, it waits for their store to size a stored response that it has not seen.
    """

    __slots__ = ("_budgets", "api", "max_input", "memory", "method", "model")

    def __init__(
        self,
        memory: Memory,
        model: str | None,
        api: str | None,
        method: str,
        max_input: int | None = None,
        budgets: BudgetGroup | None = None,
    ) -> None:
        self.memory = memory
        self._budgets = budgets
        self.model = model
        self.api = api
        self.method = method
        # A deployment's own limit on the input, which replaces the model's window.
        self.max_input = max_input

    def estimate(self, request: object, method: str | None = None) -> Assessment:
        """An assessment with no verdict."""
        arguments = request, self.model, self.api, method or self.method
        found = self.memory.bills.estimate(*arguments)
        return self.memory.bills.estimate(*arguments) if self._load_size(found) else found

    def check(
        self, request: object, ceilings: Ceilings, window: int | None, reserve: int | None
    ) -> Verdict:
        """The verdict with room for the whole reply."""
        options = self.model, self.api, self.method, self.max_input, ceilings, window, reserve
        found = self.memory.bills.check(request, *options)
        if self._load_size(found):
            found = self.memory.bills.check(request, *options)
        assert found.verdict is not None
        return found.verdict

    def admit(self, request: object, ceilings: Ceilings) -> Assessment:
        """An assessment by what the provider insists on."""
        return self.memory.bills.admit(
            request, self.model, self.api, self.method, self.max_input, ceilings
        )

    def _load_size(self, assessment: Assessment) -> bool:
        """The store is asked once, however many versions of the request are assessed."""
        budgets, self._budgets = self._budgets, None
        return self.memory.load_size(assessment, budgets)
