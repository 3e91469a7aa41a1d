"""Hostile sizes. Each case runs in a process with a cap on memory and on processor time, far
above what it needs and far below what an unbounded walk would; `benches/test_scale.py` times them.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import tokguard
from core_shapes import agent_request, chat
from hostile import BOUNDED, LINEAR, REFUSED

CAPPED = """
import resource, sys
sys.path.insert(0, {helpers!r})
# A free-threaded interpreter reserves a gigabyte for itself.
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
import hostile, tokguard
"""
MEMORY_ADDED = """
import json
def high_water():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
request = {make}
tokguard.check({{"model": "gpt-4o", "input": "hi"}})
open("/proc/self/clear_refs", "w").write("5")
before = high_water()
tokguard.check(request)
print(high_water() - before)
"""


def capped(code):
    prelude = CAPPED.format(helpers=str(Path(__file__).parents[1] / "helpers"))
    done = subprocess.run([sys.executable, "-c", prelude + code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("case", REFUSED)
def test_past_a_limit_is_refused(case):
    assert capped(f"print(hostile.outcome(hostile.REFUSED[{case!r}]()))") == "RequestTooLargeError"


@pytest.mark.parametrize("case", BOUNDED)
def test_an_expanding_schema_is_bounded(case):
    assert capped(f"print(hostile.outcome(hostile.BOUNDED[{case!r}]()))") in (
        "Verdict",
        "RequestTooLargeError",
    )


@pytest.mark.parametrize("case", LINEAR)
def test_below_the_limits_the_work_is_linear(case):
    assert capped(f"print(hostile.outcome(hostile.LINEAR[{case!r}]()))") == "Verdict"


def test_a_thousand_unknowns_are_listed_and_the_rest_are_counted():
    thousand, more = (tokguard.estimate(chat([{"type": "z"}] * n)) for n in (1000, 2000))
    assert thousand.unknown[:-1] == more.unknown[:-1]
    assert ["not listed" in each.unknown[999].reason for each in (thousand, more)] == [False, True]
    assert len(more.unknown) == 1000
    assert more.tokens > 1.9 * thousand.tokens


@pytest.mark.parametrize("case", ["cycle", "doubling lists", "one long string many times"])
def test_the_wire_functions_have_the_same_limits(case):
    for function in (tokguard.wire.compact_json, tokguard.wire.compact_json_len):
        with pytest.raises(tokguard.RequestTooLargeError):
            function(REFUSED[case]())


@pytest.mark.parametrize("form", [lambda request: request, json.dumps])
def test_200_levels_are_taken_and_201_are_not(form):
    nested = json.loads("[" * 199 + "]" * 199)
    assert tokguard.check(form(chat("hi", metadata=nested)))
    with pytest.raises(tokguard.RequestTooLargeError, match=r"^metadata\[0\].*200 levels"):
        tokguard.check(form(chat("hi", metadata=[nested])))


def test_the_limit_on_size_is_exact():
    room = (256 << 20) - tokguard.wire.compact_json_len(chat("hi", metadata=""))
    assert tokguard.check(chat("hi", metadata="a" * room))
    with pytest.raises(tokguard.RequestTooLargeError):
        tokguard.check(chat("hi", metadata="a" * (room - 1) + "\n"))


@pytest.mark.parametrize("form", ["{}", "json.dumps({}).encode()"])
@pytest.mark.parametrize(
    ("text", "messages"), [("語 a\n" * 10, 1), ("word\n", 1), ("word\n", 80_000)]
)
def test_ten_megabytes_add_less_than_ten(form, text, messages):
    content = f"{text!r} * {10_000_000 // messages // len(text.encode())}"
    message = f"{{'role': 'user', 'content': {content}}}"
    request = f"{{'model': 'gpt-4o', 'messages': [{message}] * {messages}}}"
    assert int(capped(MEMORY_ADDED.format(make=form.format(request)))) < 10_000_000


@pytest.mark.parametrize("form", ["json.loads({})", "{}"])
@pytest.mark.parametrize(
    ("key", "item"),
    [
        ("messages", {"role": "user", "content": "hi"}),
        ("tools", {"name": "f", "description": "word " * 50, "input_schema": {"type": "object"}}),
    ],
)
def test_ten_megabytes_of_small_items_add_less_than_ten(form, key, item):
    items = f"[{item!r}] * {10_000_000 // len(json.dumps(item))}"
    body = f"json.dumps({{'model': 'gpt-4o', 'messages': [], {key!r}: {items}}}).encode()"
    assert int(capped(MEMORY_ADDED.format(make=form.format(body)))) < 10_000_000


@pytest.mark.parametrize("item", [b"0,", b"[],", b'"",'])
def test_a_body_of_tiny_values_adds_less_than_twice_its_size(item):
    size = 63 << 20 if item == b"0," else 16 << 20
    start = b'{"model": "gpt-4o", "input": "hi", "metadata": ['
    body = f"{start!r} + {item!r} * {size // len(item)} + b'0]}}'"
    assert int(capped(MEMORY_ADDED.format(make=body))) < 2 * size


def test_values_past_the_first_quarter_million_count_as_the_first_do():
    request = agent_request("openai-chat")
    padded = {"metadata": [[0]] * 150_000, **request}
    assert tokguard.estimate(padded) == tokguard.estimate(json.dumps(padded))
    assert tokguard.estimate(padded) == tokguard.estimate(request)


CACHES_FILLED = """
import json, os
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
def fill(conversations):
    for _ in range(conversations):
        messages = [{"role": "user", "content": os.urandom(8).hex()} for _ in range(2000)]
        body = json.dumps({"model": "gpt-4o", "messages": messages})
        tokguard.check(body, method="exact")
        tokguard.check(body, method="wire")
    return resident()
before = fill(50)
print(fill(100) - before)
"""


def test_the_caches_stop_growing():
    assert int(capped(CACHES_FILLED)) < 2_000_000  # the starts alone of 100 bodies would take 9 MB
