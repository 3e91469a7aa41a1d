"""Latency from 100 bytes to 10 MB beside peers: prints a table and draws docs/img/speed.png.

PYTHONPATH=tests python benches/sizes.py
"""

import gc
import os
import time
from pathlib import Path

import matplotlib.pyplot as plt
import orjson
import peers_exact
import tokguard
import workloads

SIZES = {
    "100 B": 100,
    "1 KB": 10**3,
    "10 KB": 10**4,
    "100 KB": 10**5,
    "1 MB": 10**6,
    "10 MB": 10**7,
}
# A p99 needs a hundred calls; a contender that cannot make them in this time gets none.
MOST_CALLS, FEWEST_CALLS, SECONDS = 2000, 5, 8
PLOT = Path(__file__).parents[1] / "docs" / "img" / "speed.png"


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


def latencies(prepare, call, size):
    call(prepare(workloads.of_size(size)))
    times, deadline = [], time.monotonic() + SECONDS
    while len(times) < FEWEST_CALLS or (len(times) < MOST_CALLS and time.monotonic() < deadline):
        request = prepare(workloads.of_size(size))
        start = time.perf_counter()
        call(request)
        times.append(time.perf_counter() - start)
    return sorted(times)


def microseconds(seconds):
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def cell(times):
    p99 = f" ({microseconds(times[len(times) * 99 // 100])})" if len(times) >= 100 else ""
    return microseconds(times[len(times) // 2]) + p99


def main():
    peers = contenders()
    gc.disable()
    figure, axes = plt.subplots(figsize=(8, 4.6), layout="constrained")
    print("| |", " | ".join(SIZES), "| MB/s at 1 MB |\n|", "--- |", "---: | " * (len(SIZES) + 1))
    for name, (prepare, call) in peers.items():
        times = {size: latencies(prepare, call, size) for size in SIZES.values()}
        medians = {size: each[len(each) // 2] for size, each in times.items()}
        print(
            "|", name, "|", " | ".join(map(cell, times.values())), f"| {1 / medians[10**6]:,.0f} |"
        )
        style = {"lw": 2.6, "marker": "o"} if "tokguard" in name else {"lw": 1.3, "ls": "--"}
        axes.loglog(list(medians), [each * 1e6 for each in medians.values()], label=name, **style)
    axes.set_xticks(list(SIZES.values()), list(SIZES))
    axes.set(xlabel="text in the request", ylabel="median microseconds a call")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(PLOT, dpi=110)


if __name__ == "__main__":
    main()
