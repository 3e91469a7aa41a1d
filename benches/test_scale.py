"""Ten times the input, hostile input, and two threads."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import hostile
import page
import pytest
import tokguard
import workloads
from workloads import SCALES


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
    page.put(
        "Scale",
        name,
        f"ms, {method}",
        ", ".join(page.number(each * 1000) for each in times.values()),
    )


MEMORY = """
import sys, tokguard, workloads
def high_water():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
request = workloads.SCALES[sys.argv[1]](int(sys.argv[2]))
tokguard.check(workloads.request())
open("/proc/self/clear_refs", "w").write("5")
before = high_water()
tokguard.check(request, method="fast")
print(high_water() - before)
"""


@pytest.mark.parametrize("name", SCALES)
def test_memory_for_ten_times_the_input(name):
    def megabytes(times):  # in a new process, which has no freed memory to reuse
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-c", MEMORY, name, str(times)]
        return float(subprocess.check_output(command, env=environment))

    once, tenfold = megabytes(1), megabytes(10)
    page.put("Scale", name, "MB added", f"{once:.1f}, {tenfold:.1f}")
    assert tenfold < 20 * max(once, 1)  # quadratic growth would give 100


def test_hostile_requests(report):
    cases = hostile.REFUSED | hostile.BOUNDED | hostile.LINEAR
    times = {name: seconds(hostile.outcome, make()) for name, make in cases.items()}
    report("hostile requests", times)
    page.put(
        "Scale", "the slowest hostile request", "ms, fast", page.number(max(times.values()) * 1000)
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
