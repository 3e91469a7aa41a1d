"""The items of a LangChain message's content, as blocks that the core reads.

Most are a provider's own blocks, or are spelt closely enough, and stay as they are.
"""

from __future__ import annotations

from typing import Any

from langchain_core.messages import HumanMessage

from . import Json


def translated_block(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    kind, extras = item.get("type"), item.get("extras") or {}
    if kind is None:  # Bedrock's blocks have no type
        standard = HumanMessage([item]).content_blocks
        is_known = len(standard) == 1 and standard[0]["type"] != "non_standard"
        return translated_block(standard[0]) if is_known else item
    if kind == "non_standard":
        return translated_block(item.get("value", {}))
    if kind == "reasoning":
        return _thinking({**extras, **item})
    if kind == "reasoning_content" and isinstance(item.get(kind), dict):  # Bedrock's
        return _thinking(item[kind])
    if kind == "text-plain" or item.get("source_type") == "text":
        document = {**extras, **item, "type": "document"}
        if "text" in item:
            document |= {"source_type": "text", "data": document.pop("text")}
        return document
    if kind == "media":  # Gemini's
        return {**item, "type": "file", "url": item.get("file_uri")}
    if kind in ("image", "audio", "video", "file") and extras:
        return {**extras, **item}
    return item


def _thinking(item: Json) -> Json:
    lists = (item.get("summary") or (), item.get("content") or ())
    texts = [item.get("reasoning"), item.get("text")]
    texts += [each.get("text") for blocks in lists for each in blocks if isinstance(each, dict)]
    return {
        "type": "thinking",
        "thinking": "\n".join(filter(None, texts)),
        "signature": item.get("encrypted_content") or item.get("signature"),
    }


def edited_item(item: Any, old: Any, new: Any) -> Any:
    """`item` with the edit that turned its block `old` into `new`."""
    if old is item or old.get("type") != new.get("type"):
        return new
    texts = {was: new[key] for key, was in old.items() if isinstance(was, str)}
    edited = {
        key: texts.get(was, was) if isinstance(was, str) else was for key, was in item.items()
    }
    return new if edited == item else edited
