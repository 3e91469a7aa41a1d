"""Print the error and the coverage of `upper` on bills whose source was left out of the fit."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

import model
import numpy as np
from bills import Bill, itemise, visible_rows

MEDIA = {"image", "pdf", "document", "audio", "video"}
MAIN = {"GPT": "gpt-4o", "Claude": "claude-4.5", "Gemini": "gemini-2.5"}


def has_media(bill: Bill) -> bool:
    return not (MEDIA | {"image_url"}).isdisjoint(bill.row["tags"])


def plain(families: Callable[[str], bool]) -> Callable[[Bill], bool]:
    return lambda bill: families(bill.family) and not has_media(bill)


GROUPS: dict[str, Callable[[Bill], bool]] = {
    **{f"{name}, no media": plain(root.__eq__) for name, root in MAIN.items()},
    "Other models, no media": plain(lambda family: family not in MAIN.values()),
    "Inline media": lambda bill: has_media(bill) and "image_url" not in bill.row["tags"],
    "All": lambda bill: True,
}


def held_out(bills: list[Bill]) -> list[tuple[Bill, float, float]]:
    """Each bill with the `tokens` and `upper` that the other sources give for it."""
    folds, scored = model.left_out(bills), []
    for source, weights in folds.items():
        knobs = model.calibrate([bill for bill in bills if bill.row["source"] != source], folds)
        for bill in (bill for bill in bills if bill.row["source"] == source):
            own = weights[bill.profile]
            margins = model.margin(bill.profile, own, *knobs[bill.family])
            scored.append((bill, model.predict(bill, own), model.upper(bill, own, margins)))
    return scored


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds requests.jsonl.xz")
    scored = held_out([itemise(row) for row in visible_rows(parser.parse_args().corpus)])
    print("| Requests | Bills | Median error | p95 | `upper` covers | Median `upper` / bill |")
    print("| --- " + "| ---: " * 5 + "|")
    for name, belongs in GROUPS.items():
        group = [(bill.tokens, *found) for bill, *found in scored if belongs(bill)]
        if not group:
            continue
        billed, tokens, upper = np.array(group).T
        median, p95 = np.quantile(abs(tokens - billed) / np.maximum(billed, 100), [0.5, 0.95])
        covered = np.mean(np.ceil(upper) >= billed)
        width = np.median((upper / billed)[billed >= 200])
        shares = " | ".join(f"{share:.1%}" for share in (median, p95, covered))
        print(f"| {name} | {len(billed):,} | {shares} | {width:.2f} |")


if __name__ == "__main__":
    main()
