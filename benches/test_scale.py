"""Ten times the input, hostile input, and two threads."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import hostile
import pytest
import tokguard
import workloads

SCALES = {
    "a million tokens": lambda times: workloads.of_size(4_400_000 * times),
    "10,000 messages": lambda times: workloads.request(5000 * times, size=100),
    "500 tools": lambda times: workloads.request(tools=500 * times),
}


def seconds(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


@pytest.mark.parametrize("method", ["fast", "exact"])
@pytest.mark.parametrize("name", SCALES)
def test_ten_times_the_input(report, name, method):
    def check(request):
        tokguard.check(request, method=method)

    times = {n: min(seconds(check, SCALES[name](n)) for _ in range(3)) for n in (1, 10)}
    report(f"{name}, {method}", {"as it is": times[1], "ten times that": times[10]})


def test_hostile_requests(report):
    cases = hostile.REFUSED | hostile.BOUNDED | hostile.LINEAR
    report(
        "hostile requests", {name: seconds(hostile.outcome, make()) for name, make in cases.items()}
    )


@pytest.mark.parametrize("method", ["fast", "exact"])
@pytest.mark.parametrize("form", [dict, json.dumps])
def test_two_threads(report, form, method):
    def work(threads):
        requests = [form(workloads.of_size(4_000_000)) for _ in range(6)]
        with ThreadPoolExecutor(threads) as pool:
            return seconds(
                lambda: list(pool.map(lambda r: tokguard.check(r, method=method), requests))
            )

    times = {threads: min(work(threads) for _ in range(3)) for threads in (2, 1)}
    title = f"six requests of 4 MB, {'dict' if form is dict else 'JSON'}, {method}"
    report(title, {"two threads": times[2], "one thread": times[1]})
