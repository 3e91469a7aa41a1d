"""What a call is charged when the provider's figures are missing or incomplete."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from .._usage import Usage

if TYPE_CHECKING:
    from .._core import UsageScanner


def is_final(reported: Usage | None, scanner: UsageScanner) -> bool:
    """Whether the provider's figures cover the whole call."""
    return bool(
        reported is not None
        and reported.input_tokens
        and scanner.unbilled_output is None
        and not scanner.unreadable
        and (reported.output_tokens or not scanner.background)
    )


def estimated_charge(
    reported: Usage | None,
    scanner: UsageScanner,
    *,
    input_tokens: int,
    output_allowance: int,
    failed: bool,
    unreadable: bool,
    complete: bool,
) -> Usage | None:
    """The usage to charge when the figures are not final, or `None` when the provider did no work.

    Args:
        reported: What the provider reported, if anything.
        scanner: What read the response.
        input_tokens: The request's estimate.
        output_allowance: The most output that the request allowed.
        failed: Whether the call ended in an error, and not by the caller hanging up.
        unreadable: Whether part of the response could not be read.
        complete: Whether a successful response is known to have been read to its end.
    """
    output = scanner.unbilled_output
    if reported is None and not failed and (other := scanner.unknown_output):
        output = max(output or 0, other)
    awaited = scanner.background and not (reported and reported.output_tokens)
    hidden = complete and reported is None and not (output or scanner.error)
    # Output that cannot be seen must not be free, so it is taken to fill its cap.
    charged_output = max(output or 0, output_allowance if unreadable or awaited or hidden else 0)

    reported = reported or Usage(0)
    idle = not (unreadable or output or reported.total_tokens)
    if idle and (scanner.error or (failed and not scanner.started)):
        return None
    return replace(
        reported,
        input_tokens=reported.input_tokens or input_tokens,
        output_tokens=max(reported.output_tokens, charged_output),
        estimated=True,
    )
