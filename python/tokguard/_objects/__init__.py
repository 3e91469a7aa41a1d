"""The caller's objects, as the plain values that their SDK would send."""

from .members import member, with_members
from .values import key, plain, snapshot

__all__ = ["key", "member", "plain", "snapshot", "with_members"]
