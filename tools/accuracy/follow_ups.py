"""The error on the later requests of a recording, once the earlier bills are recorded."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import tokguard

from tools import corpus
from tools.accuracy import meter
from tools.accuracy.runs import FAMILIES
from tools.accuracy.tables import Table, error, percentiles
from tools.framing.bills import Bill

METER = "All, by `Conversation`"


def extends(later: Bill, earlier: Bill) -> bool:
    new, old = corpus.messages(later.row), corpus.messages(earlier.row)
    return len(new) > len(old) and new[: len(old)] == old


def errors(requests: Sequence[Bill]) -> Table:
    recordings = defaultdict(list)
    for bill in requests:
        recordings[bill.row["source"], bill.row["path"], bill.row["model"]].append(bill)
    recorded: dict[str, list[float]] = defaultdict(list)
    fresh: dict[str, list[float]] = defaultdict(list)
    for bills in recordings.values():
        guard = tokguard.Guard()
        for turn, bill in enumerate(bills):
            target, name = corpus.target(bill.row), FAMILIES.get(bill.family, "Other models")
            # A request whose tools or settings changed misses the record, and is scored as well.
            if any(extends(bill, earlier) for earlier in bills[:turn]):
                for found, estimate in ((recorded, guard.estimate), (fresh, tokguard.estimate)):
                    found[name].append(error(estimate(bill.request, **target).tokens, bill.tokens))
            guard.record(bill.request, tokguard.Usage(bill.tokens), **target)
    for with_bill, without in meter.errors([bill.row for bill in requests]):
        recorded[METER].append(with_bill)
        fresh[METER].append(without)
    return Table(
        ["", "Follow-ups", "With the bill: median", "p95", "Without: median", "p95"],
        [
            [
                name,
                str(len(fresh[name])),
                *percentiles(recorded[name], 0.5, 0.95),
                *percentiles(fresh[name], 0.5, 0.95),
            ]
            for name in ("GPT", "Claude", "Gemini", "Other models", METER)
        ],
    )
