"""Print the error on the later requests of multi-turn runs, once the earlier bills are recorded."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import tokguard
from corpus import Row, arguments, error, messages, spread, target, visible_rows

FAMILIES = {"o200k": "GPT", "cl100k": "GPT", "claude": "Claude", "gemini": "Gemini"}


def family(row: Row) -> str:
    try:
        return FAMILIES.get(tokguard.models.get(target(row)["model"]).family, "Others")
    except tokguard.UnknownModelError:
        return "Others"


def extends(said: list[Any], earlier: list[Any]) -> bool:
    return len(said) > len(earlier) and said[: len(earlier)] == earlier


def main() -> None:
    runs = defaultdict(list)
    for row in visible_rows(arguments(__doc__).parse_args().corpus):
        runs[row["source"], row["path"], row["model"]].append(row)
    errors = defaultdict(list)
    for run in runs.values():
        guard = tokguard.Guard()
        for turn, row in enumerate(run):
            # A request whose tools or settings changed misses the record, and is scored as well.
            if any(extends(messages(row), messages(earlier)) for earlier in run[:turn]):
                estimates = (guard.estimate, tokguard.estimate)
                found = [estimate(row["request"], **target(row)).tokens for estimate in estimates]
                errors[family(row)].append([error(row, tokens) for tokens in found])
            guard.record(row["request"], tokguard.Usage(row["prompt_tokens"]), **target(row))
    print("| Family | Follow-ups | With the bill: median | p95 | Without: median | p95 |")
    print("| --- " + "| ---: " * 5 + "|")
    for name in ("GPT", "Claude", "Gemini", "Others"):
        recorded, fresh = zip(*errors[name], strict=True)
        print(f"| {name} | {len(fresh)} | {spread(recorded)} | {spread(fresh)} |")


if __name__ == "__main__":
    main()
