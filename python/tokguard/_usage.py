"""What a provider says a call used, read from its response."""

from __future__ import annotations

import dataclasses
import json
import operator
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from ._core import UsageScanner

# The format of `to_dict()` and of pickles. Version 1 had these fields alone, and its pickles held
# `server_work` as `_server_loop`. Version 2 adds the other fields, where they are set, and
# version 3 adds those in `_THIRD_FIELDS`. A pickle that has none of those is still version 2, so
# that an older release can open it during a rolling upgrade.
_FORMAT_VERSION = 3
_FIRST_FIELDS = ("input_tokens", "output_tokens", "cached_tokens", "reasoning_tokens", "estimated")
_THIRD_FIELDS = (
    "free_input_tokens",
    "free_output_tokens",
    "audio_seconds",
    "pages",
    "search_units",
    "image_tool",
)


@dataclasses.dataclass(frozen=True, repr=False)
class Usage:
    """What one call used, with the same meaning for every provider.

    The counts are of everything that was billed, passes on the server included.
    """

    input_tokens: int
    """Cache reads and writes included."""
    output_tokens: int = 0
    """Reasoning included."""
    cached_tokens: int = 0
    """The input that was read from the cache."""
    reasoning_tokens: int = 0
    estimated: bool = False
    """True when the provider did not report the whole figure."""
    _: dataclasses.KW_ONLY
    cache_write_tokens: int = 0
    """The input that was written to the cache."""
    long_cache_write_tokens: int = 0
    """Those of the cache writes that last an hour or more."""
    input_audio_tokens: int = 0
    input_image_tokens: int = 0
    input_video_tokens: int = 0
    cached_audio_tokens: int = 0
    """Part of both `input_audio_tokens` and `cached_tokens`."""
    cached_image_tokens: int = 0
    output_audio_tokens: int = 0
    output_image_tokens: int = 0
    output_video_tokens: int = 0
    free_input_tokens: int = 0
    """The input that fills the window but is not charged for, such as Cohere's own preamble."""
    free_output_tokens: int = 0
    web_searches: int = 0
    file_searches: int = 0
    audio_seconds: float = 0.0
    """The length of a recording, where a transcription is billed by it."""
    pages: int = 0
    """The pages that OCR read."""
    search_units: int = 0
    """What a reranker bills by."""
    image_tool: Usage | None = None
    """What a hosted image tool used, with its `model`. It is not part of the counts."""
    service_tier: str | None = None
    """`batch`, `flex`, `priority`, `fast` or `ultrafast`; `None` for the standard tier."""
    speed: str | None = None
    """`fast` in Anthropic's fast mode."""
    inference_geo: str | None = None
    """`us` when Anthropic kept the call in the United States."""
    reported_cost: Decimal | None = None
    """US dollars, where the provider reports them."""
    server_work: bool = False
    """True when the counts hold work that the server did by itself: tools, compaction, an advisor
    or a fallback. They are then not the size of any one prompt."""
    passes: tuple[Usage, ...] = ()
    """Each run of a model, where the provider lists them. They sum to the counts."""
    model: str | None = None
    """The model of a pass, where the provider names it."""

    def __post_init__(self) -> None:
        fields = self.__dict__
        for name in _COUNTS:
            count = fields[name]
            if type(count) is not int:
                if isinstance(count, bool) or not hasattr(count, "__index__"):
                    raise TypeError(f"{name} must be an int, not {type(count).__name__}")
                count = fields[name] = operator.index(count)
            if count < 0:
                raise ValueError(f"{name} must not be negative, but is {count}")
        for name in ("service_tier", "speed", "inference_geo", "model"):
            if not (fields[name] is None or isinstance(fields[name], str)):
                raise TypeError(f"{name} must be a str or None, not {type(fields[name]).__name__}")
        if self.reported_cost is not None:
            fields["reported_cost"] = checked_dollars(self.reported_cost, "reported_cost")
        if self.audio_seconds != 0:
            fields["audio_seconds"] = float(_checked_number(self.audio_seconds, "audio_seconds"))
        if self.image_tool is not None:
            fields["image_tool"] = _as_pass(self.image_tool)
        fields["passes"] = tuple(map(_as_pass, self.passes))

    @property
    def total_tokens(self) -> int:
        """Input plus output."""
        return self.input_tokens + self.output_tokens

    def to_dict(self) -> dict[str, Any]:
        """The fields, ready for JSON, such that `Usage(**usage.to_dict()) == usage`.

        A keyword field that has its default is left out.
        """
        fields = self._set_fields()
        if self.reported_cost is not None:
            fields["reported_cost"] = str(self.reported_cost)
        if self.image_tool is not None:
            fields["image_tool"] = self.image_tool.to_dict()
        if self.passes:
            fields["passes"] = [each.to_dict() for each in self.passes]
        return fields

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self._set_fields().items())
        return f"{type(self).__qualname__}({fields})"

    def __getstate__(self) -> dict[str, Any]:
        fields = self._set_fields()
        return {"version": 3 if any(name in fields for name in _THIRD_FIELDS) else 2, **fields}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        if (version := fields.pop("version", 1)) > _FORMAT_VERSION:
            raise ValueError(f"this Usage was stored in format {version}; upgrade tokguard")
        if fields.pop("_server_loop", False):
            fields["server_work"] = True
        self.__dict__.update(fields)

    def _set_fields(self) -> dict[str, Any]:
        return {
            name: value
            for name, default in _DEFAULTS.items()
            if (value := getattr(self, name)) != default or name in _FIRST_FIELDS
        }


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Usage)}
_COUNTS = tuple(field.name for field in dataclasses.fields(Usage) if field.type == "int")


class UsageReader:
    """Reads the usage of one response as it arrives, in bounded memory."""

    __slots__ = ("_scanner",)

    def __init__(self) -> None:
        self._scanner = UsageScanner()

    def feed(self, chunk: object) -> None:
        """Take the next `chunk`: bytes or text split anywhere, or one event as a dict or object."""
        self._scanner.feed(chunk)

    @property
    def usage(self) -> Usage | None:
        """The latest figures reported, or `None` when there were none."""
        return self._scanner.usage


def read_usage(response: object) -> Usage | None:
    """The usage that a response reports, or `None` when it reports none.

    `response` is a JSON body, a whole stream or a count-tokens reply, as bytes, a str, a dict, an
    SDK object, an HTTP response or a list of a stream's events. It may also be a `Usage`, or its
    `to_dict()` as a dict or as JSON.
    """
    if (usage := stored_usage(response)) is not None:
        return usage
    scanner = UsageScanner()
    scanner.feed(response)
    return scanner.usage


def last_pass(usage: Usage) -> Usage | None:
    """The last prompt that the model read and what it then wrote, which is the size of the context.

    `None` when the figures are the size of no context.
    """
    last = usage.passes[-1] if usage.passes else usage
    # No request is free: a zero comes from a server that does not count.
    return last if last.input_tokens and not last.server_work else None


def stored_usage(value: object) -> Usage | None:
    """`value` as a `Usage`, if it is one or is what `to_dict()` gave."""
    if isinstance(value, (str, bytes)):
        if not (b'"estimated"' in value if isinstance(value, bytes) else '"estimated"' in value):
            return None
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return None
    if isinstance(value, (dict, Mapping)) and "estimated" in value and "input_tokens" in value:
        # A stored row may have the application's own columns too.
        return Usage(**{name: value[name] for name in _DEFAULTS if name in value})
    return value if isinstance(value, Usage) else None


def checked_dollars(amount: object, name: str) -> Decimal:
    """`amount` as a `Decimal`. A float means the digits that it prints as."""
    return _checked_number(amount, name, "a number of dollars")


def _checked_number(amount: object, name: str, kind: str = "a number") -> Decimal:
    if isinstance(amount, bool) or not isinstance(amount, (int, float, str, Decimal)):
        raise TypeError(f"{name} must be a number, not {type(amount).__name__}")
    try:
        number = Decimal(str(amount))
    except InvalidOperation:
        number = Decimal("NaN")
    if not number.is_finite() or not 0 <= number < 10**12:
        raise ValueError(f"{name} must be {kind}, 0 or more, not {amount!r:.40}")
    return number


def _as_pass(value: object) -> Usage:
    for name in ("passes", "image_tool"):
        if value.get(name) if isinstance(value, Mapping) else getattr(value, name, None):
            raise ValueError(f"a pass has no {name} of its own")
    usage = Usage(**value) if isinstance(value, Mapping) else value
    if not isinstance(usage, Usage):
        raise TypeError(f"a pass must be a Usage or its to_dict(), not {type(value).__name__}")
    return usage
