"""Turns what `register(tokenizer=...)` is given into a function that counts tokens."""

from __future__ import annotations

import importlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class HuggingFaceTokenizer(Protocol):
    """A `tokenizers.Tokenizer`, described without importing that package."""

    def to_str(self) -> str: ...


TokenizerLike = Callable[[str], int] | HuggingFaceTokenizer | str | os.PathLike[str]


def as_counter(tokenizer: TokenizerLike) -> Callable[[str], int]:
    if isinstance(tokenizer, str | os.PathLike):
        return _from_json(Path(tokenizer).read_text("utf-8-sig"), os.fspath(tokenizer))
    if isinstance(tokenizer, HuggingFaceTokenizer):
        return _from_json(tokenizer.to_str(), "the tokenizer")
    if callable(tokenizer):
        return tokenizer
    raise TypeError(
        "tokenizer must be a str -> int callable, a tokenizers.Tokenizer or the path of a "
        f"tokenizer.json, not {type(tokenizer).__name__}"
    )


def _from_json(content: str, origin: str) -> Callable[[str], int]:
    """Builds a tokenizer of its own, so that the caller's is neither changed nor followed."""
    try:
        tokenizers = importlib.import_module("tokenizers")
    except ImportError as error:
        message = "a tokenizer.json needs: pip install 'tokguard[tokenizers]'"
        raise ImportError(message) from error
    try:
        # Truncation and padding would hide the real length, and dropout would make it random.
        settings = json.loads(content) | {"truncation": None, "padding": None}
        if "dropout" in settings["model"]:
            settings["model"]["dropout"] = None
        tokenizer: Any = tokenizers.Tokenizer.from_str(json.dumps(settings))
        if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
            tokenizer = tokenizer.compile()
    except Exception as error:  # tokenizers raises plain Exception
        raise ValueError(f"{origin} is not a valid tokenizer.json: {error}") from error
    # The tokens around each message are counted as framing.
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))
