"""Admission: check a request and hold its cost before the call, settle and learn after it."""

from .call import Call
from .guard import Guard

__all__ = ["Call", "Guard"]
