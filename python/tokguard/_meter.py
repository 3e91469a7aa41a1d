"""The figures behind a context meter."""

from __future__ import annotations

from dataclasses import asdict, dataclass


@dataclass(frozen=True, slots=True)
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

    def to_dict(self) -> dict[str, object]:
        """The fields as JSON-ready data. `Meter(**fields)` is the way back."""
        return asdict(self)
