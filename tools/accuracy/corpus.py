"""Recorded requests, and the error of an estimate against a bill."""

from __future__ import annotations

import argparse
import json
import lzma
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("corpus", type=Path, help="the folder that holds requests.jsonl.xz")
    return parser


def visible_rows(corpus: Path) -> list[Row]:
    """The requests whose bill follows from their body, in the order of recording."""
    with lzma.open(corpus / "requests.jsonl.xz") as lines:
        return [row for row in map(json.loads, lines) if "hidden" not in row["tags"]]


def target(row: Row) -> dict[str, Any]:
    """The keyword arguments that say where a request went."""
    return {"model": f"{row['provider']}/{row['model']}", "api": row["api"]}


def messages(row: Row) -> list[Any]:
    body = row["request"]
    said: Any = next((body[key] for key in ("messages", "input", "contents") if key in body), [])
    return said if isinstance(said, list) else [{"role": "user", "content": said}]


def error(row: Row, tokens: float) -> float:
    """In percent. A bill under 100 counts as 100: a token or two on a tiny prompt is no fault."""
    return float(100 * abs(tokens - row["prompt_tokens"]) / max(row["prompt_tokens"], 100))


def quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[int(share * len(values))]


def spread(errors: Sequence[float]) -> str:
    """Two cells of a Markdown table: the median and the 95th percentile."""
    return f"{quantile(errors, 0.5):.2f}% | {quantile(errors, 0.95):.1f}%"
