"""Changes a request by copying along a path, so that all else stays the caller's own objects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._objects import each_member, member, with_members

Path = tuple[str | int, ...]


def value_at(request: object, path: Path) -> Any:
    """The caller's own object at a path of keys and indices."""
    for step in path:
        request = member(request, step)
    return request


def with_value(request: object, path: Path, value: object) -> Any:
    """A copy of `request` that has `value` at `path`. The last key may be a new one."""
    return with_values(request, [(path, value)])


def with_values(request: object, changes: Iterable[tuple[Path, object]]) -> Any:
    """A copy of `request` with all the changes. Each container on their way is copied once."""
    new: dict[str | int, object] = {}
    inside: dict[str | int, list[tuple[Path, object]]] = {}
    for path, value in changes:
        if not path:
            return value
        if len(path) == 1:
            new[path[0]] = value
        else:
            inside.setdefault(path[0], []).append((path[1:], value))
    if inside:
        for (step, deeper), own in zip(inside.items(), each_member(request, inside), strict=True):
            new[step] = with_values(own, deeper)
    return with_members(request, new) if new else request


def filled(template: object, request: object) -> Any:
    """A value that the core wrote, with the request's own object in place of each path in it."""
    if isinstance(template, tuple):
        return value_at(request, template)
    if isinstance(template, list):
        return [filled(item, request) for item in template]
    if isinstance(template, dict):
        return {key: filled(value, request) for key, value in template.items()}
    return template
