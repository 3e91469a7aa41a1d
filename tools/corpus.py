"""Reads the corpus, which docs/maintainers/fitting.md describes."""

from __future__ import annotations

import argparse
import functools
import hashlib
import json
import lzma
from pathlib import Path
from typing import Any

Row = dict[str, Any]

HISTORY_KEYS = ("messages", "input", "contents")
MEDIA_TAGS = frozenset({"image", "image_url", "pdf", "document", "audio", "video"})


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser for a tool whose first argument is the corpus."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path, help="the folder that holds requests.jsonl.xz")
    return parser


@functools.cache
def read(corpus: Path, name: str) -> list[Row]:
    """The rows of one file, such as `requests`, `runs` or `text`. Callers share the list."""
    with lzma.open(corpus / f"{name}.jsonl.xz") as lines:
        return [json.loads(line) for line in lines]


def digest(corpus: Path, name: str) -> str:
    """The file's SHA-256, for the header of a table that was fitted to it."""
    return hashlib.sha256((corpus / f"{name}.jsonl.xz").read_bytes()).hexdigest()


def visible_requests(corpus: Path, name: str = "requests") -> list[Row]:
    """The requests whose bill follows from their body, in the order of recording."""
    return [row for row in read(corpus, name) if "hidden" not in row["tags"]]


def self_hosted_requests(corpus: Path) -> list[Row]:
    """The requests that a real llama.cpp counted, with the fields that recorded requests have."""
    same = {"source": "llama.cpp", "provider": "llama-cpp", "api": "openai-chat", "tags": []}
    return [
        {**row, **same, "path": row["template"], "id": f"{row['template']} {row['case']}"}
        for row in read(corpus, "llama-cpp")
    ]


def has_media(row: Row) -> bool:
    return not MEDIA_TAGS.isdisjoint(row["tags"])


def target(row: Row) -> dict[str, Any]:
    """The keyword arguments that say where a request went."""
    return {"model": f"{row['provider']}/{row['model']}", "api": row["api"]}


def messages(row: Row) -> list[Any]:
    body = row["request"]
    history: Any = next((body[key] for key in HISTORY_KEYS if key in body), [])
    return history if isinstance(history, list) else [{"role": "user", "content": history}]


def request_at(run: Row, count: int) -> Row:
    """A run's request, cut to its first `count` messages."""
    key = next(key for key in HISTORY_KEYS if key in run["request"])
    return {**run["request"], key: run["request"][key][:count]}


def growth(before: Row, step: Row) -> int | None:
    """The billed tokens that a step of a run adds, if its transcript holds all that it adds."""
    if "gap" in step:
        return None
    return int(step["prompt_tokens"] - before["prompt_tokens"] - step.get("withheld", 0))
