"""Making a request fit: by a lower output cap, or by trimming."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from .._core import cap_paths
from .._edit import Path, with_values
from .._errors import ContextExceeded, UnknownModelError
from .._json_text import in_form_of, parsed
from .._room import input_room
from .._trim import STEPS, Edit, Note, Trimmed, trim_with

if TYPE_CHECKING:
    from .._core import Assessment, CallCore, Checker, Verdict


# A window so large that it sets no limit.
_ENDLESS = 1 << 50

# What to send, and how it differs from what was given.
Resized = tuple[Any, tuple[Edit, ...]]


def trim(
    checker: Checker,
    request: object,
    window: int | None = None,
    reserve: int | None = None,
    steps: Iterable[str] = STEPS,
    keep: Callable[[Any], object] | None = None,
    summary: str | None = None,
    target: int | None = None,
    note: Note | None = None,
) -> Trimmed:
    """Trim to the holder's learnt limit. If that is a guess and is too tight, try looser ones."""
    options: dict[str, Any] = {"model": checker.model, "api": checker.api, "method": checker.method}
    options |= {"keep": keep, "summary": summary, "target": target, "note": note}
    steps = steps if isinstance(steps, str) else tuple(steps)  # it may be read more than once

    def within(limit: int | None) -> Trimmed:
        def check(candidate: object) -> Verdict:
            return checker.check_under(candidate, limit, window, reserve)

        work = partial(trim_with, request, check=check, steps=steps, **options)
        trimmed: Trimmed = checker.scoped(work)
        return trimmed

    if not checker.has_limits or (limit := checker.estimate(request, "fast").learnt_limit) is None:
        return within(None)

    if limit.undercount > 1 and not (verdict := checker.check(request, window, reserve)):
        # An edited request cannot reuse the provider's count, so its estimate will be as far short
        # as the first one was. The limit is lowered by that share.
        lower = limit.likely - int(input_room(verdict) * (1 - 1 / limit.undercount))
        try:
            trimmed = within(max(lower, 1))
            return replace(trimmed, verdict=checker.check(trimmed.request, window, reserve))
        except ContextExceeded:
            pass
    # The likely limit is a guess, so a request that cannot fit it may still be served.
    if limit.certain != limit.likely:
        halfway = (limit.likely + (limit.certain or 2 * limit.likely)) // 2
        for tokens in (limit.likely, halfway):
            try:
                return within(tokens)
            except ContextExceeded:
                continue
    return within(limit.certain)


def trim_to_send(
    checker: Checker,
    request: object,
    assessment: Assessment,
    target: int | None,
    note: Note | None,
) -> Resized:
    """The request as `on_overflow="trim"` sends it. Raises `ContextExceeded` if it cannot fit."""
    verdict = assessment.verdict
    is_over_target = target is not None and assessment.estimate.upper > target
    trimmed_to = partial(trim, checker, target=target, note=note)
    if verdict is not None and not verdict.fits:
        body, edits = _trimmed_with_lower_cap(checker, request, assessment, trimmed_to)
        return in_form_of(request, body), edits
    # The provider will serve it, though perhaps past a guessed limit or with little room to reply.
    try:
        # `trim` would say the same, but only after parsing a request that came as JSON text.
        if not is_over_target and checker.check(request):
            return request, ()
        trimmed = trimmed_to(request)
    except (ContextExceeded, UnknownModelError):
        if not is_over_target:
            return request, ()
        trimmed = trimmed_to(request, window=_ENDLESS, reserve=0)
    return (in_form_of(request, trimmed.request), trimmed.edits) if trimmed.edits else (request, ())


def _trimmed_with_lower_cap(
    checker: Checker, request: object, assessment: Assessment, trimmed_to: Callable[..., Trimmed]
) -> Resized:
    """Trims the request under its own cap or, if the model or the window forbids that, a lower."""
    asked, least = assessment.output_cap, max(assessment.least_cap, 1)
    body = parsed(request)
    paths = cap_paths(body, checker.model, checker.api)
    if asked is None or not paths:
        try:
            trimmed = trimmed_to(body)
        except ContextExceeded:
            trimmed = trimmed_to(body, reserve=0)
        return trimmed.request, trimmed.edits

    def capped(body: object, cap: int) -> object:
        return with_values(body, [(path, cap) for path in paths])

    largest = min(asked, checker.check_under(body, None, _ENDLESS, 0).max_output or asked)
    if largest < least <= asked:
        raise ContextExceeded(checker.check(body), "a lower cap would be under the thinking budget")
    # If the cap leaves no room, the input and the reply share the window as they do with no cap.
    usual = min(largest, max(least, checker.check(capped(body, -1)).reserve))
    *higher, lowest = dict.fromkeys((largest, usual, min(least, largest)))
    for cap in higher:
        with suppress(ContextExceeded):
            trimmed = trimmed_to(capped(body, cap))
            break
    else:
        trimmed = trimmed_to(capped(body, cap := lowest))
    cap = min(largest, max(cap, trimmed.verdict.max_output or cap))
    lowered = Edit(".".join(map(str, paths[0])), "clamped", asked - cap)
    return capped(trimmed.request, cap), trimmed.edits + (lowered,) * (cap < asked)


def clamp(checker: Checker, request: object, assessment: Assessment) -> Resized:
    """The request with the largest output cap that fits. Raises `ContextExceeded` if none does."""
    verdict, asked = assessment.verdict, assessment.output_cap
    assert verdict is not None
    body, cap = parsed(request), verdict.max_output
    paths = cap_paths(body, checker.model, checker.api)
    if not paths or cap is None or asked is None or not assessment.least_cap <= cap < asked:
        raise ContextExceeded(verdict)
    body = with_values(body, [(path, cap) for path in paths])
    edit = Edit(".".join(map(str, paths[0])), "clamped", asked - cap)
    return in_form_of(request, body), (edit,)


def with_cap(call: CallCore, request: object, cap: int) -> Resized:
    """The request with the output cap that its budgets grant, in place of any that it has."""
    checker, found, body = call.checker(), call.assessment, parsed(request)
    assert found is not None
    # A cap that stands for "no limit", such as -1, is replaced as well.
    changes: dict[Path, object] = dict.fromkeys(cap_paths(body, checker.model, checker.api), cap)
    if (added := call.added_cap(cap)) is not None:
        path, value = added
        changes = {path: value} | changes
        # An SDK merges `extra_body` last, so a null there would take the cap out again.
        merged = body.get("extra_body")
        if len(path) == 1 and isinstance(merged, Mapping) and merged.get(path[0], cap) is None:
            changes["extra_body", path[0]] = value
    name = ".".join(map(str, next(iter(changes))))
    if found.output_cap is None:
        edit = Edit(name, "capped", found.largest_output - cap)
    else:
        edit = Edit(name, "clamped", found.output_cap - cap)
    return in_form_of(request, with_values(body, changes.items())), (edit,)
