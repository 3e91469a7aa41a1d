"""Admission: check a request and hold its cost before the call, settle and learn after it."""

from .._core import Outcome
from .call import COVERING, Call, covering
from .decision import Decision, Listener, Loggable, Secret, report
from .guard import Guard

__all__ = [
    "COVERING",
    "Call",
    "Decision",
    "Guard",
    "Listener",
    "Loggable",
    "Outcome",
    "Secret",
    "covering",
    "report",
]
