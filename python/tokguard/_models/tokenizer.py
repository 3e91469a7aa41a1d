"""Turns what `register(tokenizer=...)` is given into the object that the core counts with."""

from __future__ import annotations

import functools
import importlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from .cuts import Cut, cuts_for


@runtime_checkable
class HuggingFaceTokenizer(Protocol):
    """A `tokenizers.Tokenizer`, described without importing that package."""

    def to_str(self) -> str: ...


TokenizerLike = Callable[[str], int] | HuggingFaceTokenizer | str | os.PathLike[str]


class Prompt(NamedTuple):
    text: bytes
    cuts: list[Cut]


class _Prepared(NamedTuple):
    """A template, joined to a tokenizer."""

    template: str
    """The template as JSON, with the tokenizer's special tokens."""
    cuts: list[Cut]
    bos: bytes
    """What the server puts first, unless the template did."""


class Tokenizer:
    """The core reads `count`, `render` and `template`."""

    def __init__(
        self,
        count: Callable[[str], int],
        *,
        added: Sequence[str] = (),
        tokens: Mapping[str, str] | None = None,
        adds_bos: bool = False,
    ) -> None:
        self.count = count
        self.template: str | None = None
        self._added, self._tokens, self._adds_bos = added, tokens or {}, adds_bos
        self._prepared = functools.lru_cache(4)(self._prepare)

    def render(self, template: str, host: str | None, request: bytes) -> Prompt | None:
        """`None` if the request holds content that is not for a Chat template."""
        from .template import render

        prepared = self._prepared(template, host)
        if (prompt := render(prepared.template, request)) is None:
            return None
        if not prompt.startswith(prepared.bos):
            prompt = prepared.bos + prompt
        return Prompt(prompt, prepared.cuts)

    def _prepare(self, template: str, host: str | None) -> _Prepared:
        fields = {**json.loads(template), "host": host}
        tokens = fields["tokens"] = {**self._tokens, **fields["tokens"]}
        written = "\n".join([fields["source"], fields["tool_source"] or "", *tokens.values()])
        cuts = cuts_for(written, self._added, functools.cache(self.count))
        bos = tokens.get("bos_token", "") if self._adds_bos and fields["adds_bos"] else ""
        return _Prepared(json.dumps(fields), cuts, bos.encode())


def as_tokenizer(given: TokenizerLike) -> Tokenizer:
    if isinstance(given, str | os.PathLike):
        return _from_path(Path(given))
    if isinstance(given, HuggingFaceTokenizer):
        return _from_json(given.to_str(), "the tokenizer", {})
    if callable(given):
        return Tokenizer(given)
    raise TypeError(
        "tokenizer must be a model's folder, the path of a tokenizer.json, a tokenizers.Tokenizer "
        f"or a str -> int callable, not {type(given).__name__}"
    )


def _from_path(path: Path) -> Tokenizer:
    file = path / "tokenizer.json" if path.is_dir() else path
    content, folder = file.read_text("utf-8-sig"), file.parent
    config = _settings(folder / "special_tokens_map.json") | _settings(
        folder / "tokenizer_config.json"
    )
    tokenizer = _from_json(content, os.fspath(file), config)
    if path.is_dir():
        tokenizer.template = _saved_template(folder, config)
    return tokenizer


def _settings(file: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return {**json.loads(file.read_bytes())} if file.exists() else {}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{file} is not a JSON object: {error}") from None


def _saved_template(folder: Path, config: Mapping[str, Any]) -> str | None:
    """Hugging Face has kept templates in three places. The newest wins."""
    from .template import Template

    saved = _settings(folder / "chat_template.json").get("chat_template") or config.get(
        "chat_template"
    )
    try:
        listed = saved if isinstance(saved, list) else [{"name": "default", "template": saved}]
        sources = {each["name"]: each["template"] for each in listed}
    except (KeyError, TypeError):
        raise ValueError(f"each chat_template in {folder} needs a name and a template") from None
    files = {
        "default": "chat_template.jinja",
        "tool_use": "additional_chat_templates/tool_use.jinja",
    }
    for name, file in files.items():
        if (folder / file).exists():
            sources[name] = (folder / file).read_text("utf-8-sig")
    source, tool_source = sources.get("default"), sources.get("tool_use")
    if not isinstance(source, str | None) or not isinstance(tool_source, str | None):
        raise ValueError(f"the chat_template in {folder} must be a string")
    return Template(source, tool_source, {}).to_json() if source else None


def _from_json(content: str, origin: str, config: Mapping[str, Any]) -> Tokenizer:
    """Builds a tokenizer of its own, so that the caller's is neither changed nor followed."""
    try:
        tokenizers = importlib.import_module("tokenizers")
    except ImportError as error:
        message = "a tokenizer.json needs pip install '.[tokenizers]' in a clone of tokguard"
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
    added = settings.get("added_tokens") or []
    return Tokenizer(
        # The tokens around each message are counted as framing, or are in the template.
        lambda text: len(tokenizer.encode(text, add_special_tokens=False)),
        added=[token["content"] for token in added],
        tokens=_named_tokens(config, added),
        adds_bos=bool(config.get("add_bos_token", len(tokenizer.encode("")) > 0)),
    )


def _named_tokens(config: Mapping[str, Any], added: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """`bos_token`, `eos_token` and their like."""
    if not config:
        # With no settings their text is unknown. Any special token costs one, so the first will do.
        special = [token["content"] for token in added if token.get("special")]
        return dict.fromkeys(("bos_token", "eos_token"), special[0]) if special else {}
    named = ((key, value) for key, value in config.items() if key.endswith("_token"))
    found = {key: it.get("content") if isinstance(it, dict) else it for key, it in named}
    return {key: token for key, token in found.items() if isinstance(token, str)}
