"""Loads a `Conversation` that was pickled in format version 1.

Such a pickle holds objects of private classes that are gone. Each is loaded as a `_Record`, and
the conversation is then built again from the messages among them.
"""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

_CLASSES = {
    "tokguard._history": ("History", "Mark", "Node", "Size"),
    "tokguard._message": ("Message",),
    "tokguard._preamble": ("Preamble",),
    "tokguard._ruler": ("Place", "Ruler"),
}


class _Record:
    """Keeps the fields of a named tuple as `fields`, and those of an object as its attributes."""

    fields: tuple[Any, ...]

    def __new__(cls, *fields: object) -> _Record:
        record = super().__new__(cls)
        record.fields = fields
        return record


def stand_in_for_old_classes() -> None:
    for name, classes in _CLASSES.items():
        vars(sys.modules.setdefault(name, ModuleType(name))).update(dict.fromkeys(classes, _Record))


def migrated(state: dict[str, Any]) -> dict[str, Any]:
    """The state as version 2 has it."""
    preamble = state["_preamble"]
    nodes = ((id, *node.fields) for id, node in state["_nodes"].items())
    return {
        "model": state["_model"],
        "options": {"system": preamble.system, "tools": preamble.tools, "api": preamble.api},
        "messages": [(id, message.items, parent, usage) for id, message, parent, usage in nodes],
        "active": state["_active"],
    }
