"""A holder's own limits, in the headers that each provider's clients read."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable

from .._budget import Standing as Standing

Headers = list[tuple[bytes, bytes]]

# A provider's headers that start with these describe the operator's account. LiteLLM repeats them
# under a prefix of its own.
OPERATOR_PREFIXES = (
    b"x-ratelimit-",
    b"anthropic-ratelimit-",
    b"anthropic-priority-",
    b"anthropic-fast-",
    b"llm_provider-x-ratelimit-",
    b"llm_provider-anthropic-ratelimit-",
)

# The names of the headers for a limit, for what remains of it and for its reset.
_Names = tuple[bytes, ...]


def _names(pattern: str) -> _Names:
    return tuple(pattern.format(each).encode() for each in ("limit", "remaining", "reset"))


_TOKENS, _ANTHROPIC_TOKENS = _names("x-ratelimit-{}-tokens"), "anthropic-ratelimit-tokens-{}"
# By a budget's unit. No provider has a header for dollars.
_OPENAI: dict[str, tuple[_Names, ...]] = {
    **dict.fromkeys(("tokens", "input", "uncached_input", "output"), (_TOKENS,)),
    "requests": (_names("x-ratelimit-{}-requests"),),
}
_INPUT = _names(_ANTHROPIC_TOKENS), _names("anthropic-ratelimit-input-tokens-{}")
_ANTHROPIC = {
    "tokens": (_names(_ANTHROPIC_TOKENS),),
    "input": _INPUT,
    "uncached_input": _INPUT,
    "output": (_names(_ANTHROPIC_TOKENS), _names("anthropic-ratelimit-output-tokens-{}")),
    "requests": (_names("anthropic-ratelimit-requests-{}"),),
}


def rate_limit_headers(standings: list[Standing], dialect: str) -> Headers:
    """OpenAI's headers for every client, and Anthropic's as well for its own."""
    headers: Headers = []
    for names, (_, limit, remaining, reset) in _tightest(standings, _OPENAI):
        headers += (names[0], b"%d" % limit), (names[1], b"%d" % remaining)
        if reset is not None:
            headers.append((names[2], b"%ds" % math.ceil(reset)))
    if dialect == "anthropic":
        for names, (_, limit, remaining, reset) in _tightest(standings, _ANTHROPIC):
            headers += (names[0], b"%d" % limit), (names[1], b"%d" % remaining)
            if reset is not None:
                moment = time.gmtime(math.ceil(time.time() + reset))
                headers.append((names[2], time.strftime("%Y-%m-%dT%H:%M:%SZ", moment).encode()))
    return headers


def _tightest(
    standings: list[Standing], by_unit: dict[str, tuple[_Names, ...]]
) -> Iterable[tuple[_Names, Standing]]:
    """For each set of headers, the budget with the least left of those that it can describe."""
    tightest: dict[_Names, Standing] = {}
    for standing in standings:
        for names in by_unit.get(standing[0], ()):
            if names not in tightest or standing[2] < tightest[names][2]:
                tightest[names] = standing
    return tightest.items()
