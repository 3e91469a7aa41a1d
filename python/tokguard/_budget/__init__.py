"""Budgets: reserve before a call, settle after it."""

from .accounts import Holder
from .budget import Budget, Status
from .group import BudgetGroup
from .hold import Hold, Standing
from .units import Need, dollars

__all__ = [
    "Budget",
    "BudgetGroup",
    "Hold",
    "Holder",
    "Need",
    "Standing",
    "Status",
    "dollars",
]
