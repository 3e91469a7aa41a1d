"""What a provider's too-long error says about a model's real limit."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .._core import Assessment
    from .._overflow import OverflowDetails

# The most that the shared window and the input may be. `None` leaves the model's own limit.
Ceiling = tuple[int | None, int | None]
# By `Assessment.model_key`.
Ceilings = dict[str, Ceiling]

# A deployment can be enlarged, so a learnt limit is tried again after this many seconds.
_LIFETIME = 30 * 60
# An error with no figures says only that the limit is under the request's size. This share of that
# size gets under a limit that is a third below the table's in one step, with a margin to spare.
_GUESS = 0.6
# A count that is further than this from the estimate comes from content that the body does not
# show, and says nothing about other text.
_MAX_UNDERCOUNT = 2.0
# A body under this share of the model's limit is hardly what made a request too long.
_SMALL_BODY = 0.1


class LearntLimit(NamedTuple):
    """A model's limit for one holder, on the input plus `output_in_window`."""

    # A larger request is known to fail. Only this figure ever causes a refusal.
    certain: int | None
    # A request of this size should get through. It is a guess when the error had no figures.
    likely: int
    # The provider's count over the estimate, at least 1.
    undercount: float
    # Whether the limit may be on input and output together, and whether that is known.
    maybe_shared: bool
    surely_shared: bool
    expires: float

    def ceiling(self, tokens: int | None) -> Ceiling:
        """`tokens` as the lower of the limits that it could be."""
        return (tokens, None) if self.maybe_shared else (None, tokens)

    def certain_ceiling(self) -> Ceiling:
        """`certain` as the more lenient of the limits that it could be."""
        return (self.certain, None) if self.surely_shared else (None, self.certain)


def output_in_window(assessment: Assessment) -> int:
    """The part of a request's size that is its output cap."""
    apart = assessment.context_window is None and assessment.max_input_tokens is not None
    return 0 if apart else assessment.output_cap or 0


def blames_hidden_content(assessment: Assessment, overflow: OverflowDetails) -> bool:
    """Whether an error has no figures, and is most likely about what the body does not show."""
    estimate, listed = assessment.estimate, assessment.max_input_tokens or assessment.context_window
    if overflow.tokens or overflow.limit or not estimate.unknown or listed is None:
        return False
    return estimate.tokens + output_in_window(assessment) < listed * _SMALL_BODY


def learn_limit(
    assessment: Assessment,
    overflow: OverflowDetails,
    largest_served: int,
    earlier: LearntLimit | None,
) -> tuple[int | None, LearntLimit]:
    """The input tokens of a request that was too long, if that is now known, and the limit."""
    estimate, max_input = assessment.estimate, assessment.max_input_tokens
    size, stated = overflow.tokens, overflow.limit
    surely_shared = overflow.shared or max_input is None
    maybe_shared = surely_shared or (assessment.context_window is not None and stated != max_input)
    output = (assessment.output_cap or 0) if maybe_shared else 0
    if size is not None and overflow.includes_output:
        size -= assessment.output_cap or 0
    # vLLM stops counting just past its limit, and reports "at least" that many tokens.
    if size is not None and stated is not None and size <= stated + 1 < estimate.tokens:
        size = None
    size = size if size and size > 0 else None
    total = (size or estimate.upper) + output

    certain: int | None
    if stated and total > stated:
        certain, likely = stated, stated
    else:
        most = min(total, assessment.context_window or max_input or total)
        likely = max(int(most * _GUESS), largest_served if largest_served < total else 0, 1)
        if size is None and estimate.unknown:
            certain = stated  # what the body does not show may be what was too long
        else:
            certain, size = stated or max(total - 1, 1), size or estimate.upper
    undercount = 1.0
    if size and overflow.tokens and not estimate.unknown:
        undercount = min(max(size / max(assessment.unbilled_tokens, 1), 1), _MAX_UNDERCOUNT)
    if earlier is not None and not stated and earlier.certain is not None:
        certain = min(earlier.certain, certain or earlier.certain)
        likely = min(likely, certain)

    expires = time.monotonic() + _LIFETIME
    return size, LearntLimit(certain, likely, undercount, maybe_shared, surely_shared, expires)
