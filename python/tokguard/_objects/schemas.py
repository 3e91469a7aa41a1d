"""A Python type as the schema that each SDK makes of it.

The SDKs each rewrite a schema in their own way, so they are asked. Where one is not installed, the
type's plain JSON schema is close.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, get_origin

from .._errors import InvalidRequestError, TokguardError

_T = TypeVar("_T")


def schema_maker(make: Callable[..., _T]) -> Callable[..., _T]:
    """Keeps the latest results of `make`, and gives one error for whatever an SDK raises in it."""
    remembered = lru_cache(maxsize=256)(make)

    def made(*arguments: Any) -> _T:
        try:
            return (remembered if _is_hashable(arguments) else make)(*arguments)
        except TokguardError:
            raise
        except Exception as error:
            raise InvalidRequestError("a type or a function has no JSON schema") from error

    return made


def _is_hashable(value: object) -> bool:
    try:
        hash(value)
    except TypeError:  # `Annotated` can hold anything
        return False
    return True


def is_type(value: object) -> bool:
    """True of a class, and of the likes of `list[Recipe]` and `A | B`."""
    return isinstance(value, type) or get_origin(value) is not None


def json_schema(source: Any) -> dict[str, Any]:
    """The schema of a type, or of a function's arguments."""
    try:
        from pydantic import TypeAdapter
    except ImportError:
        raise InvalidRequestError("install pydantic to count a type or a function") from None
    return TypeAdapter(source).json_schema()


@schema_maker
def output_format(name: str, cls: Any, is_chat: bool) -> object:
    """What is sent for `cls` when it is the member `name` of a request."""
    try:
        if name == "output_format":
            from anthropic import transform_schema

            return {"type": "json_schema", "schema": transform_schema(json_schema(cls))}
        is_pydantic = hasattr(cls, "__pydantic_validator__")
        if is_pydantic and (name == "text_format" or (name == "response_format" and is_chat)):
            from openai.lib._parsing import type_to_response_format_param

            return type_to_response_format_param(cls)
    except ImportError:
        pass
    if name in ("output_format", "response_format", "text_format"):
        return {"type": "json_schema", "schema": json_schema(cls)}
    return json_schema(cls) if name == "format" else cls  # `format` is Ollama's


@schema_maker
def gemini_schema(cls: Any) -> object:
    """What google-genai sends for `cls` as a `response_schema`."""
    try:
        from google.genai import _transformers, types
    except ImportError:
        return json_schema(cls)
    # The config turns a `Literal` into an enum.
    accepted = types.GenerateContentConfig(response_schema=cls).response_schema
    schema = _transformers.t_schema(None, accepted)
    return schema and schema.model_dump(mode="json", exclude_none=True)
