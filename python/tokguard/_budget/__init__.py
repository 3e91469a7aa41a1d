"""Budgets: reserve before a call, settle after it. The rules are in `src/gateway/ledger`."""

from .accounts import Holder
from .admission import Hold
from .blocking import run_blocking
from .budget import Budget, Change, Status
from .group import Budgets, Claims
from .store import Alert
from .units import dollars

__all__ = [
    "Alert",
    "Budget",
    "Budgets",
    "Change",
    "Claims",
    "Hold",
    "Holder",
    "Status",
    "dollars",
    "run_blocking",
]
