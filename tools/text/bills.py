"""Claude's text-only bills, as the strings in each and the framing around them."""

from __future__ import annotations

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from sources import rows

NEWER = re.compile(r"opus-4-[7-9]|claude-[a-z]+-[5-9]")
PLAIN_TAGS = {"stream", "tools", "tool_calls", "non_latin", "count_tokens", "thinking"}
REQUEST_TOKENS, MESSAGE_TOKENS = 4, 3


class Bill(NamedTuple):
    source: str
    newer: bool
    # The bill, less the framing whose cost is known.
    tokens: int
    text: str
    # How often each piece of framing of unknown cost occurs.
    framing: Counter[str]


def texts(content: Any, framing: Counter[str]) -> list[str]:
    if not isinstance(content, list):
        return [content] if content else []
    found = []
    for block in content:
        if block["type"] == "text":
            found.append(block["text"])
            continue
        framing[block["type"]] += 1
        found += texts(block.get("content"), framing)
        found += [block["name"]] if "name" in block else []
        for name, value in block.get("input", {}).items():
            framing["argument"] += 1
            found += [name, value if isinstance(value, str) else json.dumps(value)]
    return found


def read_bill(row: dict[str, Any]) -> Bill:
    request = row["request"]
    framing: Counter[str] = Counter()
    found = texts(request.get("system"), framing)
    for message in request["messages"]:
        found += texts(message["content"], framing)
    for tool in request.get("tools") or ():
        schema = {"description": tool["description"], "parameters": tool["input_schema"]}
        found.append(json.dumps({**schema, "name": tool["name"]}, sort_keys=True))
        framing["tool"] += 1
    # Each model has its own preamble for tools and thinking, which only differences cancel.
    choice = (request.get("tool_choice") or {"type": "auto"}) if framing["tool"] else {}
    thinking = (request.get("thinking") or {}).get("type", "disabled")
    if choice or thinking != "disabled":
        strict = any(tool.get("strict") for tool in request.get("tools") or ())
        framing[f"{row['response_model'] or row['model']} {choice} {thinking} {strict}"] = 1
    known = REQUEST_TOKENS + MESSAGE_TOKENS * len(request["messages"])
    newer = bool(NEWER.search(row["model"]))
    return Bill(row["source"], newer, row["prompt_tokens"] - known, "\0".join(found), +framing)


def claude_bills(corpus: Path) -> list[Bill]:
    """Distinct bills. A NUL, which every vocabulary keeps apart, stands between their strings."""
    bills = (
        read_bill(row)
        for row in rows(corpus, "requests")
        if row["api"] == "anthropic-messages"
        and re.search(r"claude-(?!2)", row["model"])
        and set(row["tags"]) <= PLAIN_TAGS
        and all("input_schema" in tool for tool in row["request"].get("tools") or ())
    )
    seen = (bill for bill in bills if not {"thinking", "redacted_thinking"} & set(bill.framing))
    return list({(bill.newer, bill.text): bill for bill in seen if bill.text}.values())
