"""Runs a chat template in minijinja, with the habits of the engines that servers use."""

from __future__ import annotations

import functools
import json
import math
import re
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from minijinja import Environment

_T = TypeVar("_T")

_MOST_BYTES_REMEMBERED = 8 << 20
_BYTES_OF_AN_ENTRY = 200
_CHANGES_A_VALUE = re.compile(
    r"\b(append|clear|extend|insert|pop|popitem|remove|reverse|setdefault|sort|update)\W{0,3}\("
)


class Refusal(Exception):
    """The template called `raise_exception`."""


class _Memo:
    """The parsed messages and written JSON of recent requests. It is emptied when it is full."""

    def __init__(self) -> None:
        self.entries: dict[Hashable, Any] = {}
        self._size = 0

    def add(self, key: Hashable, value: object, size: int) -> None:
        if self._size > _MOST_BYTES_REMEMBERED:
            self.entries.clear()
            self._size = 0
        self.entries[key] = value
        self._size += size + _BYTES_OF_AN_ENTRY


_memo = _Memo()


class Engine:
    def __init__(self, template: Mapping[str, Any], source: str, steps: int) -> None:
        """`template` has the fields of a `template.Template`, and the model's `host`."""
        self._is_llama_cpp = template["host"] != "vllm"
        self._source, self._tokens = _rewritten(source, self._is_llama_cpp), template["tokens"]
        self._rounds_fractions = template["rounds_fractions"]
        # A template that changes its values in place would spoil those kept for the next request.
        self._remembers = not _CHANGES_A_VALUE.search(re.sub(r"\|\s*(sort|reverse)\b", "", source))
        self._environment = self._compiled()
        self.steps = steps
        """The most that one render may take."""
        self.holder = b""
        """Part of each key of the memo, so that the time of a render does not show what another
        holder has sent."""

    def render(self, variables: Mapping[str, object], *, has_odd_values: bool = False) -> str:
        """`has_odd_values` says that the template may print a null or a fraction."""
        environment = self._careful if has_odd_values and self._is_llama_cpp else self._environment
        environment.fuel = self.steps
        return str(environment.render_template("chat", **variables))

    @functools.cached_property
    def _careful(self) -> Environment:
        """Prints nulls and fractions as llama.cpp does. It is slower: each print calls Python."""
        environment = self._compiled()
        environment.finalizer = _as_llama_cpp_prints
        return environment

    def _compiled(self) -> Environment:
        from minijinja import Environment

        # With no loader, `include` and `import` find nothing.
        environment = Environment(
            trim_blocks=True,
            lstrip_blocks=True,
            debug=False,
            filters={
                "tojson": self._to_json,
                "from_json": json.loads,
                "llama_cpp_string": _as_llama_cpp_writes,
            },
            undefined_behavior="chainable" if self._is_llama_cpp else "lenient",
            globals={
                **self._tokens,
                "raise_exception": _refuse,
                "strftime_now": time.strftime,
                "new_list": lambda: [],
            },
        )
        environment.add_template("chat", self._source)
        return environment

    def free_variables(self) -> list[str]:
        return sorted(self._environment.undeclared_variables_in_template("chat"))

    def remembered(self, make: Callable[[bytes], _T], line: bytes) -> _T:
        """`make(line)`. Without the memo, reading 100 messages takes 0.6 ms each time."""
        found: _T | None = _memo.entries.get((self.holder, make, line))
        if found is None:
            found = make(line)
            if self._remembers:
                _memo.add((self.holder, make, line), found, len(line))
        return found

    def _to_json(self, value: object, *positional: Any, **options: Any) -> str:
        """Unlike Jinja's own filter, it escapes neither HTML nor text outside ASCII."""
        # The memo holds the value, so no other gets its id. With this and `remembered`, Llama's
        # template takes 0.6 ms on a history of 100 messages instead of 1.9.
        style = repr((positional, options, self._rounds_fractions))
        key = (self.holder, value if isinstance(value, str) else id(value), style)
        if found := _memo.entries.get(key):
            return str(found[0])
        written = _with_six_digits(value) if self._rounds_fractions else value
        ensure_ascii = bool(positional and positional[0])
        text = json.dumps(written, **{"ensure_ascii": ensure_ascii, **options})
        if self._remembers:
            _memo.add(key, (text, value), 2 * len(text))
        return text


def _rewritten(source: str, is_llama_cpp: bool) -> str:
    # This tag only marks the model's own words, for training.
    source = re.sub(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})", r"\1if true\2", source)
    source = re.sub(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})", r"\1endif\2", source)
    # minijinja's own lists cannot be appended to, so the template is given Python's.
    if ".append(" in source:
        new_list = r"(\{%[-+]?\s*set\s[^%'\"]{1,200}?(?<![=!])=\s*)\[\]"
        source = re.sub(new_list, r"\1new_list()", source)
    # minijinja says that `none` is iterable, and the servers' engines do not.
    iterable = r"(?<=if |or |nd )([\w.]{1,100}) is iterable\b"
    source = re.sub(iterable, r"(\1 is not none and \1 is iterable)", source)
    if is_llama_cpp:
        # A Python filter gets `None` for both `none` and undefined, so `default` first turns an
        # undefined value into the empty string.
        string = r"\|\s*string(?=\s*(?:-?[}%]\}|[)~]|(?:if|else) |\|\s*(?:safe|trim)))"
        source = re.sub(string, "|default|llama_cpp_string", source)
        # A loop over the members of something undefined is empty.
        source = re.sub(r"\.items\(\)(?=\s*[-+]?%\})", "|default({})|items", source)
    return source


def _refuse(message: object = "") -> None:
    raise Refusal(str(message))


def _with_six_digits(value: object) -> object:
    """2.0 becomes 2, and 0.1234567 becomes 0.123457."""
    if isinstance(value, dict):
        return {key: _with_six_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_six_digits(item) for item in value]
    return json.loads(f"{value:g}") if isinstance(value, float) and math.isfinite(value) else value


def _as_llama_cpp_prints(value: object) -> object:
    """For `{{ value }}`."""
    if isinstance(value, float):
        return _as_llama_cpp_writes(value)
    return "" if value is None else NotImplemented


def _as_llama_cpp_writes(value: object) -> str:
    """For `value | string`. A string in a list or an object is escaped only if it has a `'`."""

    def inner(item: object) -> str:
        if not isinstance(item, str):
            return _as_llama_cpp_writes(item)
        return json.dumps(item, ensure_ascii=False) if "'" in item else f"'{item}'"

    if isinstance(value, float):
        return re.sub(r"(?<=\d)0+$", "", f"{value:f}")
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{inner(key)}: {inner(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(inner, value))}]" if isinstance(value, list) else str(value)
