"""Functions, classes and tool objects as the definitions that would be sent."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

from .._frameworks import Framework, framework_of
from .schemas import json_schema, schema_maker
from .values import plain


def definitions(tools: object, framework: Framework | None, is_gemini: bool) -> object:
    """The definition of each of a request's `tools`. `framework` is that of its messages."""
    if not isinstance(tools, (list, tuple)):
        return tools
    define = _gemini_tool if is_gemini else partial(_tool, framework=framework)
    return [tool if type(tool) is dict else define(tool) for tool in tools]


def _tool(tool: Any, framework: Framework | None) -> Any:
    if (maker := framework_of(tool)) is not None:
        return maker.tool(tool)
    if inspect.isroutine(tool) or isinstance(tool, type):
        return _declaration(tool) if framework is None else framework.tool(tool)
    # Anthropic's `@beta_tool` and its built-in tools.
    return tool.to_dict() if hasattr(tool, "to_dict") and plain(tool) is tool else tool


def _gemini_tool(tool: Any) -> object:
    if inspect.isroutine(tool):
        return {"functionDeclarations": [_gemini_declaration(tool)]}
    if hasattr(tool, "inputSchema") or hasattr(tool, "input_schema"):  # an MCP server's
        schema = getattr(tool, "input_schema", None) or tool.inputSchema
        declared = {"name": tool.name, "description": tool.description, "parameters": schema}
        return {"functionDeclarations": [declared]}
    definition = _tool(tool, None)
    if definition is tool:
        return tool
    return {"functionDeclarations": [definition.get("function", definition)]}


@schema_maker
def _declaration(source: Any) -> dict[str, Any]:
    return {
        "name": source.__name__,
        "description": inspect.cleandoc(source.__doc__ or ""),
        "parameters": json_schema(source),
    }


@schema_maker
def _gemini_declaration(function: Any) -> object:
    try:
        from google.genai.types import FunctionDeclaration
    except ImportError:
        return _declaration(function)
    declare = FunctionDeclaration.from_callable_with_api_option
    if "use_json_schema" not in inspect.signature(declare).parameters:  # an older release
        return plain(declare(callable=function))
    return plain(declare(callable=function, use_json_schema=True))
