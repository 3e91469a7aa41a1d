"""What one recorded call was estimated at, and what it was billed."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from ..._core import (
    CacheMiss,
    Route,
    UsageScanner,
    estimate,
    exact_cost,
    find_route,
    host_at,
    is_known_model,
)
from ..._errors import InvalidRequestError, UnknownModelError
from ..._explain import Explanation, explain
from ..._guard import Guard
from ..._overflow import overflow_details
from ..._usage import Usage, stored_usage
from ._traffic import Recorded

NO_MODEL = "(no model)"


class Skipped(Enum):
    """Why an entry is not audited."""

    NOT_A_CALL = "not an LLM call"
    UNMETERED = "a route that has no estimate"
    BAD_REQUEST = "request missing or malformed"
    TOO_LONG = "refused as too long"
    FAILED = "failed"
    NO_USAGE = "no usage in the response"
    NO_RESULT = "in a batch whose output file was not given"
    NO_REQUEST = "in a batch whose input file was not given"


class BilledCall(NamedTuple):
    model: str
    """The model as the request or the response names it."""
    explanation: Explanation
    usage: Usage
    dollars: Decimal | None
    miss: CacheMiss | None
    is_timed: bool


def audited(
    recorded: Recorded, guard: Guard, model: str | None, method: str
) -> BilledCall | Skipped:
    """`guard` follows the prompt cache from call to call. `model` overrides the call's own."""
    route, host = None, None
    if recorded.url is not None:
        route, host = _destination(recorded)
        if route is None:
            return Skipped.NOT_A_CALL
        if route.api is None:
            return Skipped.UNMETERED
    api = route.api if route else None
    scanner = UsageScanner()
    usage = _usage(recorded, scanner)
    try:
        named = estimate(recorded.request, api=api, method="chars").model
    except (InvalidRequestError, TypeError):
        return Skipped.BAD_REQUEST if route or usage else Skipped.NOT_A_CALL
    if usage is None:
        if overflow_details(recorded.response) and (scanner.error or recorded.status != 200):
            return Skipped.TOO_LONG
        return Skipped.FAILED if scanner.error or recorded.status >= 400 else Skipped.NO_USAGE

    if recorded.in_batch:
        usage = replace(usage, service_tier="batch")
    served = scanner.model
    if model is None:
        names = [name for name in (route and route.model, named, served) if name]
        # An Azure deployment's name says nothing, but its response names the model.
        known = (name for name in names if is_known_model(_at(name, host)))
        model = next(known, names[0] if names else None)
    else:
        host = served = None
    hosted = model and _at(model, host)
    try:
        explanation = explain(recorded.request, model=hosted, api=api, method=method)
    except InvalidRequestError:
        return Skipped.BAD_REQUEST
    dollars = None
    with suppress(UnknownModelError):
        dollars = Decimal(exact_cost(usage, hosted or "", served))
    miss, at = None, recorded.time
    if not recorded.in_batch:  # a batch's calls run in any order, so no miss can be told
        # Calls with no time are kept apart, as if all made at once, so that none seems to expire.
        holder = "untimed" if at is None else "timed"
        miss = guard.record(
            recorded.request, usage, holder=holder, model=hosted, api=api, at=at or 0
        )
    is_timed = at is not None or recorded.in_batch
    return BilledCall(model or NO_MODEL, explanation, usage, dollars, miss, is_timed)


def _destination(recorded: Recorded) -> tuple[Route | None, str | None]:
    """The route that a request went to, and the host if it is one that serves models."""
    try:
        url = urlsplit(recorded.url or "")
    except ValueError:
        return None, None
    if recorded.method != "POST":
        return None, None
    path = unquote(url.path, errors="replace").encode(errors="replace").decode()
    route = find_route(path)
    if route is not None and route.needs_body:
        body = recorded.request
        text = body if isinstance(body, (str, bytes)) else json.dumps(body)
        route = find_route(path, text if isinstance(text, bytes) else text.encode(errors="replace"))
    return route, host_at(url.hostname or "")


def _usage(recorded: Recorded, scanner: UsageScanner) -> Usage | None:
    try:
        if (stored := stored_usage(recorded.response)) is not None:
            return stored
        for name, value in recorded.headers:
            if name.isascii() and value.isascii():
                scanner.feed_header(name, value)
        scanner.feed(recorded.response or b"")
    except (TypeError, ValueError):
        return None
    usage = scanner.usage
    return usage if usage is not None and usage.input_tokens else None


def _at(model: str, host: str | None) -> str:
    return model if host is None else f"{host}/{model}"
