"""The in-process store's memory does not grow with traffic or with holders that have gone."""

import tracemalloc
from types import SimpleNamespace

import pytest
from tokguard import Budget
from tokguard._budget import memory


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    clock.monotonic_ns = lambda: int(clock.seconds * 1e9)
    monkeypatch.setattr(memory, "time", clock)
    tracemalloc.start()
    yield clock
    tracemalloc.stop()


def allocated():
    return tracemalloc.get_traced_memory()[0]


def test_a_busy_holder_takes_a_fixed_amount(clock):
    budget, before = Budget(10**9, per=60), allocated()
    for _ in range(10_000):
        clock.seconds += 0.02
        budget.reserve("ada", 100).settle(50)
        budget.reserve("ada", 100)
    assert allocated() - before < 30_000


def test_idle_holders_are_forgotten_and_active_ones_are_not(clock):
    budget, before = Budget(1000, per=60), allocated()
    for holder in range(5000):
        budget.reserve(str(holder), 1)
    crowded = allocated() - before
    for clock.seconds in (59, 61, 118):
        budget.reserve("ada", 100)
    clock.seconds = 177
    assert budget.remaining("ada") == 900
    assert allocated() - before < crowded / 20


def test_a_hold_settles_after_its_holder_was_forgotten(clock):
    budget = Budget(1000, per=60)
    hold = budget.reserve("ada", 500)
    clock.seconds = 1000
    assert budget.remaining("bob") == 1000
    hold.settle(200)
    assert budget.remaining("ada") == 800
