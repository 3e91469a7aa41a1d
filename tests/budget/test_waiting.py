"""Calls that wait for room. `PATIENCE` is far longer than any wait that should end by itself."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from budget_rig import HOUR, need
from redis_server import wait_until
from tokguard import Budget, Usage
from tokguard._budget import BudgetGroup, admission, waiting
from tokguard.redis import RedisStore

PATIENCE = 100


@pytest.fixture(autouse=True)
def every_waiter_leaves():
    yield
    assert not waiting.queues


def queued():
    return len({waiter for queue in list(waiting.queues.values()) for waiter in queue})


async def until_queued(count):
    await asyncio.to_thread(wait_until, lambda: queued() == count, f"{count} are waiting")


def once_queued(action):
    def run():
        wait_until(queued, "the call is waiting")
        action()

    threading.Thread(target=run).start()


@pytest.mark.parametrize("cause", ["refund", "credit", "reset"])
def test_a_waiter_is_woken_without_polling(rig, monkeypatch, cause):
    monkeypatch.setattr(admission, "_POLL_SECONDS", PATIENCE)
    budget = rig.budget(1000)
    hold = rig.reserve(budget, 1000)
    actions = {
        "refund": lambda: hold.settle(400),
        "credit": lambda: budget.credit("ada", 600),
        "reset": lambda: budget.reset("ada"),
    }
    once_queued(actions[cause])
    assert 0 < rig.admit([budget], need(600), wait=PATIENCE).waited < PATIENCE / 2


def test_a_refund_in_another_process_is_noticed(server, loop):
    mine, theirs = (Budget(1000, per=HOUR, store=RedisStore(server.url, timeout=30)) for _ in "ab")
    once_queued(theirs.reserve("ada", 1000).release)  # another store wakes no waiter of this one
    arguments, group = ("ada", None, need(600), PATIENCE), BudgetGroup([mine])
    hold = (
        loop.run_until_complete(group.areserve(*arguments)) if loop else group.reserve(*arguments)
    )
    assert 0 < hold.waited < PATIENCE / 2


def test_a_waiter_gets_the_room_that_ages_out(rig):
    budget, started = rig.budget(1, unit="requests", per=0.2), time.monotonic()
    for _ in range(3):
        rig.call(rig.admit([budget], need(), wait=PATIENCE), "charge", None)
    assert time.monotonic() - started >= 0.4


def test_a_call_that_waiting_cannot_help_is_refused_at_once(rig):
    spent, requests = rig.budget(1000), rig.budget(1, unit="requests")
    rig.settle(rig.reserve(spent, 700), 700)
    rig.admit([spent, requests], need(10, 190))  # even its release would leave only 300
    for budget, tokens in [(spent, 301), (spent, 1001), (requests, 1)]:
        assert rig.refusal(budget, tokens, wait=PATIENCE).waited == 0


def test_a_waiter_is_refused_when_the_refund_falls_short_or_time_is_up(rig):
    budget = rig.budget(1000)
    hold = rig.reserve(budget, 1000)
    assert rig.refusal(budget, 600, wait=0.2).waited >= 0.2
    once_queued(lambda: hold.settle(900))
    assert rig.refusal(budget, 600, wait=PATIENCE).waited < PATIENCE / 2


@pytest.mark.parametrize("loop", ["async"], indirect=True)
def test_waiters_are_served_in_order_and_keep_no_other_account_waiting(rig):
    budgets = [rig.budget(1000, by="key"), rig.budget(10_000, by="team")]
    group, served = BudgetGroup(budgets), []

    async def call(key, tokens):
        hold = await group.areserve({"key": key, "team": "red"}, None, need(tokens), PATIENCE)
        served.append(tokens)
        await hold.arelease()

    async def scenario():
        first, tasks = await budgets[0].areserve("ada", 900), []
        for tokens in (1000, 1, 500, 999, 2):  # the small ones would fit now
            tasks.append(asyncio.create_task(call("ada", tokens)))
            await until_queued(len(tasks))
        tasks.pop(2).cancel()
        await call("bob", 7)
        await first.arelease()
        await asyncio.gather(*tasks)

    rig.loop.run_until_complete(scenario())
    assert served == [7, 1000, 1, 999, 2]


def test_a_burst_of_calls_that_cost_little_all_pass(rig):
    budget = rig.budget(10_000)
    group, arguments = BudgetGroup([budget]), ("ada", None, need(20, 2000), PATIENCE)

    def call(_):
        hold = group.reserve(*arguments)
        time.sleep(0.01)
        hold.charge(Usage(20, 8))

    async def acall():
        hold = await group.areserve(*arguments)
        await asyncio.sleep(0.01)
        await hold.acharge(Usage(20, 8))

    async def burst():
        await asyncio.gather(*(acall() for _ in range(60)))

    if rig.loop:
        rig.loop.run_until_complete(burst())
    else:
        with ThreadPoolExecutor(60) as pool:
            list(pool.map(call, range(60)))
    assert rig.status(budget).used == 60 * 28


@pytest.mark.parametrize("rig", ["server", "cluster"], indirect=True)
def test_the_holds_of_a_dead_process_stop_being_waited_for(rig):
    rig.set_date("2026-06-30T22:00+00:00")
    budget = rig.budget(1000, per="month")
    rig.admit([budget], need(0, 900))
    for _ in range(2):
        rig.skip(600)
        rig.call(rig.admit([budget], need(0, 10)), "charge", Usage(0, 10))
    refusal = rig.refusal(budget, 500, wait=PATIENCE)
    assert (refusal.waited, refusal.remaining) == (0, 80)
    assert refusal.retry_after == pytest.approx(2 * HOUR, abs=1)
