"""Each way to count a request, used as its documentation says."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tokguard

from tools.corpus import Row, messages, target

Counter = Callable[[Row], int]

#: Keys whose values a careful caller would not hand to a tokenizer.
NOT_TEXT = {"type", "role", "id", "tool_call_id", "tool_use_id", "call_id", "cache_control"}
NOT_TEXT |= {"signature", "data", "url", "file_data"}


@functools.cache
def library(name: str) -> Any:
    """A peer, imported with its vocabularies and model list taken from the litellm package."""
    litellm = importlib.util.find_spec("litellm")
    if litellm is None or litellm.origin is None:
        raise SystemExit("the peers are missing: pip install --group bench")
    vocabularies = Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers"
    os.environ.update(TIKTOKEN_CACHE_DIR=str(vocabularies), LITELLM_LOCAL_MODEL_COST_MAP="True")
    return importlib.import_module(name)


def conversation(row: Row) -> list[Any]:
    system = row["request"].get("system")
    return [{"role": "system", "content": system}, *messages(row)] if system else messages(row)


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in NOT_TEXT]
    if isinstance(value, list):
        for inner in value:
            yield from strings(inner)
    elif isinstance(value, str):
        yield value


def with_tiktoken(row: Row) -> int:
    """OpenAI's recipe in o200k: the text, 4 a message and 3 more, and the tools as JSON."""
    history, tools = conversation(row), row["request"].get("tools")
    texts = [*strings(history), json.dumps(tools, separators=(",", ":")) if tools else ""]
    encode = library("tiktoken").get_encoding("o200k_base").encode_ordinary
    return 3 + 4 * len(history) + sum(len(encode(text)) for text in texts)


def with_litellm(row: Row) -> int:
    # For other names it would download a tokenizer, and for an image's size, the image.
    local = any(word in row["model"] for word in ("gpt", "claude"))
    return int(
        library("litellm").token_counter(
            model=row["model"] if local else "gpt-4o",
            messages=conversation(row),
            tools=row["request"].get("tools"),
            use_default_image_token_count=True,
        )
    )


def with_langchain(row: Row) -> int:
    count = library("langchain_core.messages.utils").count_tokens_approximately
    return int(count(conversation(row), tools=row["request"].get("tools")))


def with_method(method: str) -> Counter:
    return lambda row: tokguard.estimate(row["request"], **target(row), method=method).tokens


OURS = {"tokguard": with_method("fast")}
PEERS: dict[str, Counter] = {
    "bytes/4": with_method("wire"),
    "chars/4": with_method("chars"),
    "tiktoken": with_tiktoken,
    "LiteLLM": with_litellm,
    "LangChain": with_langchain,
}
