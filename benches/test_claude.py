"""Claude's exact count beside tiktoken's o200k, and beside ctok, which gives the same figure.

Every string is new, but excerpts overlap, so most of their words have been seen before.
"""

import random
import string

import ctok
import peers
import pytest
import tokguard
import workloads
from timing import assert_near_linear

MODEL = "claude-opus-4-7"
MESSAGE_TOKENS = 11
# text: how many times quicker than tiktoken it must be
ORDINARY = {workloads.prose: 4, workloads.code: 4, workloads.chinese: 2}
WORST = {
    "spaces": " ",
    "newlines": "\n",
    "one letter": "a",
    "letters with no break": string.ascii_lowercase,
    "ruled lines": "-",
    "combining marks": "\u0301\u0323\u0345",
    "control characters": "a\r\x01",
    "random bytes": bytes(range(256)).decode("latin-1"),
}


def exact(text):
    return tokguard.count(text, MODEL, method="exact")


@pytest.mark.parametrize("source", ORDINARY)
def test_ordinary_text(race, source):
    counters = {"tokguard": exact, "tiktoken": peers.encoding("o200k_base").encode_ordinary}
    title = f"Claude, 100,000 characters of {source.__name__}"
    seconds = race(title, counters, lambda: workloads.excerpt(source, 100_000))
    assert seconds["tiktoken"] / seconds["tokguard"] >= ORDINARY[source]


def test_beside_ctok(race):
    counters = {"tokguard": exact, "ctok": lambda t: ctok.token_count(t, "4.7") - MESSAGE_TOKENS}
    sample = workloads.excerpt(workloads.code, 5_000)
    assert counters["ctok"](sample) == exact(sample)
    race(
        "Claude, 5,000 characters of code",
        counters,
        lambda: workloads.excerpt(workloads.code, 5_000),
    )


@pytest.mark.parametrize("kind", WORST)
def test_time_is_near_linear(kind):
    assert_near_linear(
        kind, exact, lambda size: "".join(random.Random(0).choices(WORST[kind], k=size))
    )
