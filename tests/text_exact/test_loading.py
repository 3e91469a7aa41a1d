"""A vocabulary is built on first use, in little memory, whichever thread comes first."""

import subprocess
import sys

import pytest

PEAK_GROWTH = """
import re, sys, tokguard

def kilobytes(field):
    with open("/proc/self/status") as status:
        return int(re.search(field + r":\\s*(\\d+)", status.read())[1])

tokguard.count("warm", sys.argv[1], method="fast")
before = kilobytes("VmRSS")
tokguard.count("first", sys.argv[1], method="exact")
print(kilobytes("VmHWM") - before)
"""

RACE = """
import tokguard
from concurrent.futures import ThreadPoolExecutor

def count(words):
    return tokguard.count(" word" * words, "gpt-4o", method="exact")

print(*ThreadPoolExecutor(4).map(count, range(500_000, 500_004)))
"""


def run(script, *arguments):
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], timeout=60)
    return [int(number) for number in output.split()]


@pytest.mark.parametrize("model", ["gpt-4o", "gpt-4", "claude-sonnet-4-5"])
def test_first_use_loads_it_in_under_25_mb(model):
    [kilobytes] = run(PEAK_GROWTH, model)
    assert 1_000 < kilobytes < 25_000


@pytest.mark.parametrize("model", ["gpt-4o", "gemini-2.5-pro", "claude-sonnet-4-5"])
def test_the_margin_of_repeated_text_takes_under_5_mb(model):
    repeated = 'tokguard.estimate([{"role": "user", "content": "odd " * 999}], model=sys.argv[1])'
    first_use = 'tokguard.count("first", sys.argv[1], method="exact")'
    assert first_use in PEAK_GROWTH
    [kilobytes] = run(PEAK_GROWTH.replace(first_use, repeated), model)
    assert kilobytes < 5_000


def test_threads_that_race_to_load_it_all_count_right():
    assert run(RACE) == list(range(500_000, 500_004))
