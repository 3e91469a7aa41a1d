"""Repairs where dropping turns has brought together messages that an API wants apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from .._objects import fields
from .._roles import Item, Kind


def join(api: str, messages: Sequence[Any], items: list[Item], kept: list[int]) -> list[Any]:
    """The messages at the indices `kept`, as a list that `api` accepts."""
    if api in ("anthropic-messages", "bedrock-converse"):
        kept = _system_before_replies(items, kept)
    joined = [messages[index] for index in kept[:1]]
    for before, index in pairwise(kept):
        message = messages[index]
        asked_twice = before + 1 != index and items[before].kind is items[index].kind is Kind.USER
        if asked_twice and api == "bedrock-converse":
            # Most models behind Converse insist that roles alternate.
            first = fields(joined.pop())
            message = {**first, "content": [*_blocks(first), *_blocks(fields(message))]}
        joined.append(message)
    return joined


def _blocks(message: dict[str, Any]) -> Sequence[Any]:
    content = message.get("content") or ()
    return [{"text": content}] if isinstance(content, str) else content


def _system_before_replies(items: list[Item], kept: list[int]) -> list[int]:
    """A system message within a Claude conversation must be last, or come just before a reply."""
    ordered: list[int] = []
    waiting: list[int] = []
    begun = False
    for index in kept:
        kind = items[index].kind
        begun |= kind is not Kind.PINNED
        if kind is Kind.REPLY:
            ordered += waiting
            waiting.clear()
        (waiting if begun and kind is Kind.PINNED else ordered).append(index)
    return ordered + waiting
