"""Requests that are past a limit, or that expand far beyond their size."""

import dataclasses
import json

import tokguard
from core_shapes import chat

_SHUFFLED = [n * 617 % 1000 for n in range(1000)]


def outcome(request):
    try:
        return type(tokguard.check(request)).__name__
    except tokguard.TokguardError as error:
        return type(error).__name__


@dataclasses.dataclass
class _Pair:
    left: object
    right: object


def _cycle():
    request = chat("hi")
    request["messages"].append(request)
    return request


def _doubling(pair):
    value = 1
    for _ in range(100):
        value = pair(value, value)
    return chat("hi", metadata=value)


def _with_schema(definitions, model):
    schema = {"type": "object", "properties": {"a": {"$ref": "#/$defs/0"}}, "$defs": definitions}
    return chat(
        "hi", model, tools=[{"type": "function", "function": {"name": "f", "parameters": schema}}]
    )


def _referring(count, width, target):
    def definition(index):
        properties = {f"p{n}": {"$ref": f"#/$defs/{target(index)}"} for n in range(width)}
        return {"type": "object", "properties": properties}

    return {
        **{str(index): definition(index) for index in range(count)},
        str(count): {"type": "string"},
    }


def _repeating(body, members):
    return '{"model":"gpt-4o",' + body.replace("@", ",".join([members] * 200_000)) + "}"


def _nested(value, wrap):
    for _ in range(95):
        value = wrap(value)
    return value


REFUSED = {
    "257 MiB of JSON": lambda: bytes(257 << 20),
    "257 MiB in a string": lambda: chat("a" * (257 << 20)),
    "257 MiB once encoded": lambda: chat("語" * (86 << 20)),
    "257 MiB once escaped": lambda: chat("\x01" * (43 << 20)),
    "a million levels": lambda: "[" * 1_000_000,
    "cycle": _cycle,
    "doubling lists": lambda: _doubling(lambda *both: list(both)),
    "doubling dataclasses": lambda: _doubling(_Pair),
    "one long string many times": lambda: chat(["a" * 1_000_000] * 1_000_000),
    "one message many times": lambda: chat("hi")["messages"] * 10_000_000,
}
BOUNDED = {
    f"{name}, {model}": lambda shape=shape, model=model: _with_schema(_referring(*shape), model)
    for name, shape in {
        "$ref loop": (3, 2, lambda index: (index + 1) % 3),
        "$ref fan-out": (60, 10, lambda index: index + 1),
        "$ref chain": (20_000, 1, lambda index: index + 1),
    }.items()
    for model in ("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash")
}
# A few megabytes each, which one careless look-up in a loop would make quadratic.
LINEAR = {
    "repeated call ids": lambda: _repeating(
        '"messages":[{"role":"assistant","tool_calls":[{@}]}]', '"id":"a","function":{}'
    ),
    "repeated thought marks": lambda: _repeating(
        '"contents":[{"parts":[{@}]}]', '"thought":true,"text":"a"'
    ),
    "repeated video settings": lambda: _repeating(
        '"contents":[{"parts":[{@}]}]', '"videoMetadata":{},"mediaResolution":{},"fileData":{}'
    ),
    "long keys that differ at the end": lambda: json.dumps(
        chat("hi", response_format={"properties": {"é" * 10**4 + str(n): {} for n in _SHUFFLED}})
    ),
    "nested output formats": lambda: chat(
        "hi",
        response_format=_nested(
            {"enum": ["ab"] * 5_000_000}, lambda inner: {"properties": {}, "json_schema": inner}
        ),
    ),
    "many unknown blocks, deep down": lambda: chat(
        _nested([{"type": "z"}] * 1_000_000, lambda inner: [{"type": "file", "content": inner}])
    ),
}
