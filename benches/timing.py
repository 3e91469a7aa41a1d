"""Timing that is fair on a noisy machine: contenders take turns, and medians are compared."""

import gc
import statistics
import time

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
