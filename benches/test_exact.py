"""Exact o200k counts beside tiktoken, fastokens, gigatoken and tokenizers.

All but tiktoken remember words between calls, so text is timed both new and seen before.
"""

import itertools
import multiprocessing
import random
import statistics
import string
import subprocess
import sys

import page
import peers_exact
import pytest
import tokguard
import workloads
from timing import assert_near_linear, seconds_each


def exact(text):
    return tokguard.count(text, "gpt-4o", method="exact")


def drawn(symbols, size):
    return "".join(random.Random(0).choices(symbols, k=size))


SIZE = 40_000
ORDINARY = {"prose": workloads.prose, "code": workloads.code, "Chinese": workloads.chinese}
WORST = {
    "spaces": lambda size: " " * size,
    "one letter": lambda size: "a" * size,
    "letters with no break": lambda size: drawn(string.ascii_lowercase, size),
    "mixed white space": lambda size: drawn(" \t\n", size),
    "ruled lines": lambda size: drawn(
        [sign * n for sign in "-=*" for n in range(200)], size // 100
    ),
    "random bytes": lambda size: random.Random(0).randbytes(size).decode("latin-1"),
}


def race_peers(race, title, make_text):
    counters = {"tokguard": exact, **peers_exact.counters()}
    sample = make_text()
    counts = {name: count(sample) for name, count in counters.items()}
    assert len(set(counts.values())) == 1, counts
    return race(title, counters, make_text)


def publish(row, seconds):
    ours = seconds.pop("tokguard")
    page.put("Exact counts", row, "tokguard, µs", page.microseconds(ours))
    for name, theirs in seconds.items():
        page.put("Exact counts", row, name, page.number(theirs / ours))


def time_new_text():
    """Every counter reads the same ten slices of each text, one after another."""
    counters, found = {"tokguard": exact, **peers_exact.counters()}, {}
    for kind, source in ORDINARY.items():
        times = {name: [] for name in counters}
        for start in range(0, 10 * SIZE, SIZE):
            for name, count in counters.items():
                text = source()[start : start + SIZE]
                times[name].append(seconds_each(count, lambda text=text: text, 1))
        found[kind] = {name: statistics.median(each[1:]) for name, each in times.items()}
    return found


def test_new_text(report):
    with multiprocessing.get_context("spawn").Pool(1) as fresh_process:
        found = fresh_process.apply(time_new_text)
    for kind, seconds in found.items():
        report(f"exact, {SIZE:,} characters of new {kind}", seconds)
        publish(f"New {kind}", seconds)


@pytest.mark.parametrize("size", [30, 1000, SIZE])
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_text(race, kind, size):
    seen = ORDINARY[kind]()[: 10 * SIZE]
    for count in (exact, *peers_exact.counters().values()):
        count(seen)
    title = f"exact, {size:,} characters of {kind}, seen before"
    seconds = race_peers(race, title, lambda: workloads.excerpt(lambda: seen, size))
    if size == SIZE:
        publish(f"Seen {kind}", seconds)


@pytest.mark.parametrize("kind", WORST)
def test_worst_text(race, kind):
    text = WORST[kind](SIZE)  # tiktoken panics on a million spaces
    # The whole may be one word, so each call gets a different length of it.
    starts = itertools.count()
    title = f"exact, {SIZE:,} characters of {kind}"
    publish(kind.capitalize(), race_peers(race, title, lambda: text[next(starts) :]))


@pytest.mark.parametrize("kind", WORST)
def test_time_is_near_linear(kind):
    assert_near_linear(kind, exact, WORST[kind])


FIRST_USE = """
import sys, time, tokguard
tokguard.count("warm", sys.argv[1], method="fast")
start = time.process_time()
tokguard.count("first", sys.argv[1], method="exact")
print(time.process_time() - start)
"""

IMPORT = "from time import perf_counter as now; t = now(); import {}; print(now() - t)"


def least_printed(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return min(float(subprocess.check_output(command)) for _ in range(5))


def test_first_use(report):
    models = {"o200k": "gpt-4o", "cl100k": "gpt-4"}
    seconds = {name: least_printed(FIRST_USE, model) for name, model in models.items()}
    report("loading a vocabulary", seconds)
    for name, each in seconds.items():
        page.put("First use", f"Loading {name}", "Milliseconds", page.number(each * 1000))


def test_import(report):
    modules = ("tokguard", "tiktoken")
    seconds = {module: least_printed(IMPORT.format(module)) for module in modules}
    report("import", seconds)
    page.put(
        "First use", "`import tokguard`", "Milliseconds", page.number(seconds["tokguard"] * 1000)
    )
