"""Each race must keep two thirds of the ratio that docs/performance.md gives it."""

import gc
import statistics
import time
from itertools import islice

import page
import pytest
from races import RACES

HEATS, WARM_UP_HEATS, TRIES = 9, 2, 3
RATIO = "Times as fast"


def processor_seconds(call):
    gc.disable()
    try:
        start = time.process_time()
        call()
        return time.process_time() - start
    finally:
        gc.enable()


def run(race):
    """The median ratio of the heats, and tokguard's median seconds for one call."""
    # While tiktoken runs, other programs push tokguard's tables out of the processor's shared
    # cache. That varies a ratio threefold, so tiktoken takes its turns after all of tokguard's.
    peer_goes_last = race.peer == "tiktoken"
    heats, ours, theirs = [], [], []
    for heat in islice(race.heats(), WARM_UP_HEATS + HEATS):
        heats.append(heat)
        ours.append(processor_seconds(heat.ours))
        if not peer_goes_last:
            theirs.append(processor_seconds(heat.theirs))
    if peer_goes_last:
        theirs = [processor_seconds(heat.theirs) for heat in heats]
    timed = list(zip(heats, ours, theirs, strict=True))[WARM_UP_HEATS:]
    ratio = statistics.median(peer / own for _, own, peer in timed)
    return ratio, statistics.median(own / heat.calls for heat, own, _ in timed)


@pytest.fixture(scope="module")
def tries():
    """Every race is run before any is run again, so that one busy moment cannot spoil all three."""
    return [{race.name: run(race) for race in RACES} for _ in range(TRIES)]


@pytest.mark.parametrize("race", RACES, ids=lambda race: race.name)
def test_race(race, tries, pytestconfig):
    # The page gets the middle try, so that a lucky one does not become the bar.
    updates = pytestconfig.getoption("--update-docs")
    ratio, seconds = (statistics.median_low if updates else max)(each[race.name] for each in tries)
    page.put(race.table, race.name, "µs", page.microseconds(seconds))
    page.put(race.table, race.name, "Peer", race.peer)
    page.put(race.table, race.name, RATIO, page.number(ratio))
    if not updates:
        assert ratio >= float(page.documented(race.table, race.name, RATIO)) * 2 / 3
