"""Print how well a Conversation foretells the next bill, for docs/conversations.md.

python -m tools.accuracy.meter CORPUS
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

import tokguard

from tools import corpus
from tools.accuracy.tables import Table, percentiles
from tools.corpus import Row, messages


def setup(row: Row) -> Row:
    return {key: value for key, value in row["request"].items() if key not in corpus.HISTORY_KEYS}


def follow_ups(rows: Sequence[Row]) -> Iterator[tuple[Row, Row]]:
    """Pairs of calls in which the second only adds messages to the first."""
    for first, second in pairwise(rows):
        alike = all(first[key] == second[key] for key in ("source", "path", "api", "model"))
        if alike and setup(first) == setup(second) and "hidden" not in second["tags"]:
            history = messages(first)
            if messages(second)[: len(history)] == history:
                yield first, second


def is_reply(message: Row) -> bool:
    kind = message.get("type") or ""
    from_model = message.get("role") in ("assistant", "model")
    return from_model or kind == "reasoning" or kind.endswith("_call")


def error(first: Row, second: Row) -> float | None:
    """The meter's relative error on the second bill, given the first."""
    history = messages(first)
    new = messages(second)[len(history) :]
    reply = list(takewhile(is_reply, new))
    usage = tokguard.read_usage({"usage": first["usage"]})
    if not (reply and usage and usage.output_tokens and first["model"]):
        return None
    model = f"vertex/{first['model']}" if first["provider"] == "vertex" else first["model"]
    try:
        chat = tokguard.Conversation(model, api=first["api"])
    except tokguard.UnknownModelError:
        return None
    for message in history:
        chat.add(message)
    chat.add(reply, usage=usage)
    for message in new[len(reply) :]:
        chat.add(message)
    bill: int = second["prompt_tokens"]
    return abs(chat.estimate().prompt_tokens - bill) / bill


def main() -> None:
    errors = defaultdict(list)
    rows = corpus.read(corpus.arguments(__doc__).parse_args().corpus, "requests")
    for first, second in follow_ups(rows):
        if (found := error(first, second)) is not None:
            errors[f"`{first['api']}`"].append(found)
    cells = [[api, str(len(each)), *percentiles(each, 0.5, 0.9)] for api, each in errors.items()]
    print(Table(["API", "Follow-ups", "Median error", "90th percentile"], sorted(cells)))


if __name__ == "__main__":
    main()
