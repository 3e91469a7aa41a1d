"""The fitted table beside tiktoken, on strings that neither has seen."""

import peers
import pytest
import tokguard
import workloads


@pytest.mark.parametrize("size", [30, 4500, 50_000])
@pytest.mark.parametrize("source", [workloads.prose, workloads.code, workloads.chinese])
def test_count(race, source, size):
    encode = peers.encoding("o200k_base").encode_ordinary
    counters = {
        "tokguard": lambda text: tokguard.count(text, "gpt-4o", method="fast"),
        "tiktoken": lambda text: len(encode(text)),
    }
    title = f"fast, {size:,} characters of {source.__name__}"
    race(title, counters, lambda: workloads.excerpt(source, size))
