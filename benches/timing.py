"""Timing that is fair on a noisy machine: contenders take turns, and medians are compared."""

import gc
import statistics
import time

from workloads import fresh

ROUNDS = 9
BATCH_SECONDS = 0.004
LARGEST_BATCH = 200


def seconds_each(call, make_input, batch):
    inputs = [(make_input(),) if make_input else () for _ in range(batch)]
    gc.disable()
    try:
        start = time.perf_counter()
        for arguments in inputs:
            call(*arguments)
        return (time.perf_counter() - start) / batch
    finally:
        gc.enable()


def interleaved(contenders, make_input=None):
    """The median seconds of one call of each contender."""
    batches = {}
    for name, call in contenders.items():
        seconds_each(call, make_input, 1)  # loads whatever loads on first use
        once = seconds_each(call, make_input, 1)
        batches[name] = max(1, min(LARGEST_BATCH, int(BATCH_SECONDS / once)))
    rounds = [
        {name: seconds_each(call, make_input, batches[name]) for name, call in contenders.items()}
        for _ in range(ROUNDS)
    ]
    return {name: statistics.median(times[name] for times in rounds) for name in contenders}


def assert_near_linear(kind, count, make_text):
    """`count` takes about as long a character on ten times the text."""

    def seconds_a_character(size):
        text, times = make_text(size), []
        for _ in range(3):
            unseen, start = fresh(text), time.process_time()
            count(unseen)
            times.append(time.process_time() - start)
        return min(times) / len(text)

    small, large = seconds_a_character(200_000), seconds_a_character(2_000_000)
    print(f"\n{kind}: {small * 1e9:.1f} ns a character in 200,000, {large * 1e9:.1f} in 2,000,000")
    assert large < 4 * small  # quadratic time would give 10
