"""How well a Conversation foretells the next bill, on the multi-turn runs of a request corpus."""

import argparse
import json
import lzma
import statistics
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import tokguard
from tokguard._message import Message
from tokguard._objects import Json

MESSAGE_KEYS = ("messages", "input", "contents")


def messages(row: Json) -> list[Json]:
    said: object = next((row["request"][key] for key in MESSAGE_KEYS if key in row["request"]), [])
    return said if isinstance(said, list) else [{"role": "user", "content": said}]


def setup(row: Json) -> dict[str, Any]:
    return {key: value for key, value in row["request"].items() if key not in MESSAGE_KEYS}


def follow_ups(corpus: Path) -> Iterator[tuple[Json, Json]]:
    """Pairs of calls in which the second only adds messages to the first."""
    with lzma.open(corpus / "requests.jsonl.xz") as lines:
        rows = [json.loads(line) for line in lines]
    for first, second in pairwise(rows):
        alike = all(first[key] == second[key] for key in ("source", "path", "api", "model"))
        if alike and setup(first) == setup(second) and "hidden" not in second["tags"]:
            said = messages(first)
            if messages(second)[: len(said)] == said:
                yield first, second


def error(first: Json, second: Json) -> float | None:
    """The meter's relative error on the second bill, given the first."""
    said = messages(first)
    new = messages(second)[len(said) :]
    reply = list(takewhile(lambda item: Message([item]).is_reply, new))
    usage = tokguard.read_usage({"usage": first["usage"]})
    if not (reply and usage and usage.output_tokens and first["model"]):
        return None
    model = f"vertex/{first['model']}" if first["provider"] == "vertex" else first["model"]
    try:
        chat = tokguard.Conversation(model, api=first["api"])
    except tokguard.UnknownModelError:
        return None
    for message in said:
        chat.add(message)
    chat.add(reply, usage=usage)
    for message in new[len(reply) :]:
        chat.add(message)
    bill: int = second["prompt_tokens"]
    return abs(chat.estimate().prompt_tokens - bill) / bill


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds requests.jsonl.xz")
    errors = defaultdict(list)
    for first, second in follow_ups(parser.parse_args().corpus):
        if (found := error(first, second)) is not None:
            errors[f"`{first['api']}`"].append(found)
    print("| API | Follow-ups | Median error | 90th percentile |\n| --- | --- | --- | --- |")
    for api, found_all in sorted(errors.items()):
        deciles = statistics.quantiles(found_all, n=10)
        print(f"| {api} | {len(found_all)} | {deciles[4]:.1%} | {deciles[8]:.1%} |")


if __name__ == "__main__":
    main()
