"""The caller's objects, as the plain values that their SDK would send."""

from .members import each_member, member, with_members
from .values import key, plain, snapshot

__all__ = ["each_member", "key", "member", "plain", "snapshot", "with_members"]
