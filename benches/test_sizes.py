"""Latency from 100 bytes to 10 MB beside peers. `--update-docs` takes it in full, and plots it."""

import os
import time

import matplotlib.pyplot as plt
import orjson
import page
import peers_exact
import tokguard
import workloads
from timing import seconds_each

SIZES = {
    "100 B": 100,
    "1 KB": 10**3,
    "10 KB": 10**4,
    "100 KB": 10**5,
    "1 MB": 10**6,
    "10 MB": 10**7,
}
# A p99 needs a hundred calls; a contender that cannot make them in this time gets none.
MOST_CALLS, FEWEST_CALLS, SECONDS = 2000, 3, 2
PLOT = page.PATH.parent / "img" / "speed.png"


def contenders():
    """For each: how it takes the request, and the call."""
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    from langchain_core.messages import convert_to_messages
    from langchain_core.messages.utils import count_tokens_approximately
    from litellm import token_counter

    def each_message(count):
        return dict, lambda request: sum(count(each["content"]) for each in request["messages"])

    return {
        "tokguard, fast": (dict, tokguard.check),
        "tokguard, fast, raw JSON": (orjson.dumps, tokguard.check),
        "tokguard, exact": (dict, lambda request: tokguard.check(request, method="exact")),
        **{name: each_message(count) for name, count in peers_exact.counters().items()},
        "LiteLLM": (
            dict,
            lambda request: token_counter(request["model"], messages=request["messages"]),
        ),
        "LangChain": (
            lambda request: convert_to_messages(request["messages"]),
            count_tokens_approximately,
        ),
        "memory scan": (orjson.dumps, lambda body: body.find(0)),
    }


def latencies(prepare, call, size, seconds):
    call(prepare(workloads.of_size(size)))
    times, deadline = [], time.monotonic() + seconds
    while len(times) < FEWEST_CALLS or (len(times) < MOST_CALLS and time.monotonic() < deadline):
        request = prepare(workloads.of_size(size))
        times.append(seconds_each(call, lambda request=request: request, 1))
    return sorted(times)


def median(times):
    return times[len(times) // 2]


def cell(times):
    p99 = f" ({page.microseconds(times[len(times) * 99 // 100])})" if len(times) >= 100 else ""
    return page.microseconds(median(times)) + p99


def plot(times, path):
    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    for name, by_size in times.items():
        style = {"lw": 2.6, "marker": "o"} if "tokguard" in name else {"lw": 1.3, "ls": "--"}
        medians = [median(each) * 1e6 for each in by_size.values()]
        axes.loglog([SIZES[size] for size in by_size], medians, label=name, **style)
    axes.set_xticks(list(SIZES.values()), list(SIZES))
    axes.set(xlabel="text in the request", ylabel="median microseconds a call")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


def test_sizes(pytestconfig, tmp_path):
    in_full = pytestconfig.getoption("--update-docs")
    sizes, seconds = (list(SIZES), SECONDS) if in_full else (list(SIZES)[:-1], 0)
    times = {
        name: {size: latencies(prepare, call, SIZES[size], seconds) for size in sizes}
        for name, (prepare, call) in contenders().items()
    }
    scan = median(times["memory scan"]["1 MB"])
    for name, by_size in times.items():
        for size, each in by_size.items():
            page.put("Latency by size", name, size, cell(each))
        page.put("Latency by size", name, "Scans", page.number(median(by_size["1 MB"]) / scan))
    plot(times, PLOT if in_full else tmp_path / PLOT.name)
