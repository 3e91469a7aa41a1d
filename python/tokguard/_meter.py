"""The figures behind a context meter."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Meter:
    """How full a conversation is for one model, in raw numbers. `tokguard.badge` presents them."""

    prompt_tokens: int
    """The input of the next request: history plus draft."""
    history_tokens: int
    """The system prompt, the tools and the messages up to the anchor."""
    draft_tokens: int
    """What sending the draft would add. Always an estimate."""
    history_exact: bool
    """Whether no part of the history was estimated."""
    context_window: int | None
    """The model's window, else its input limit, else `None`."""
    max_output_tokens: int | None
    tokenizer: str
    """The tokenizer family that the estimates are for."""
    model: str
    max_input_tokens: int | None = None
    """The model's limit on input alone, if it has one. It may be nearer than the window."""
    breakdown: dict[str, int] = field(default_factory=dict, hash=False)
    """The shares of `system`, `messages`, `tools`, `media` and `framing` in `prompt_tokens`."""
    headroom: int | None = None
    """How many more tokens `check` would pass, after the margin and the reserve for the reply.

    It is negative when the draft cannot be sent, also if that is for too many images or bytes.
    It is `None` when no limit is on record.
    """

    def to_dict(self) -> dict[str, object]:
        """The fields as JSON-ready data. `Meter(**fields)` is the way back."""
        return asdict(self)

    def __setstate__(self, state: list[Any] | dict[str, Any]) -> None:
        # Format version 1 pickled a list of the first eight fields.
        vars(self).update(vars(Meter(*state)) if isinstance(state, list) else state)
