"""The wire formula: a quarter of the bytes of compact JSON, which anyone can recompute."""

from ._core import (
    CONTEXT_RESPONSE_RESERVE_TOKENS,
    GUARD_MARGIN_DEN,
    GUARD_MARGIN_NUM,
    compact_json,
    compact_json_len,
    context_guard,
    estimate_deferred_schema_tokens,
    estimate_request_tokens,
    estimate_tokens,
    estimate_view_tokens,
    fmt_approx_tokens,
    utf8_len,
    with_guard_margin,
)

__all__ = [
    "CONTEXT_RESPONSE_RESERVE_TOKENS",
    "GUARD_MARGIN_DEN",
    "GUARD_MARGIN_NUM",
    "compact_json",
    "compact_json_len",
    "context_guard",
    "estimate_deferred_schema_tokens",
    "estimate_request_tokens",
    "estimate_tokens",
    "estimate_view_tokens",
    "fmt_approx_tokens",
    "utf8_len",
    "with_guard_margin",
]
