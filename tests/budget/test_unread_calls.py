"""Calls whose cost only the reply shows, such as an image's, on every store."""

from decimal import Decimal

import pytest
from budget_rig import HOUR, MODEL
from redis_server import wait_until
from tokguard import Budget, BudgetExceeded, Guard

ALLOWANCE = 16_384


def enter(rig, budgets, model=MODEL, **options):
    return rig.call(Guard(budget=budgets).unread_call("ada", model=model, **options), "__enter__")


def test_a_quota_holds_an_allowance_for_each_choice_and_a_rate_next_to_nothing(rig):
    quota, rate = (rig.budget(10**6, per, unit="output") for per in ("day", HOUR))
    call = enter(rig, [quota, rate], choices=3)
    assert (rig.balance(quota), rig.balance(rate)) == ((0, 3 * ALLOWANCE), (0, 1))
    rig.end(call, 10, 4000)
    assert rig.balance(quota) == rig.balance(rate) == (4000, 0)


def test_however_many_calls_come_at_once_only_the_last_leaves_a_debt(rig):
    quota, in_flight, most_at_once = rig.budget(2, "day", unit="usd"), [], 0
    while True:
        try:
            in_flight.append(enter(rig, quota))
            most_at_once = max(most_at_once, len(in_flight))
        except BudgetExceeded as refusal:
            assert refusal.needed == Decimal(11 * ALLOWANCE) / 10**6
            if not in_flight:
                break
            assert refusal.retry_after < 60
            rig.end(in_flight.pop(0), 0, 15_000)
    assert most_at_once == 11
    assert rig.balance(quota) == (Decimal("2.10"), 0)


def test_a_quota_that_is_smaller_than_the_allowance_serves_one_call_at_a_time(rig):
    quota = rig.budget(1000, "day")
    call = enter(rig, quota)
    with pytest.raises(BudgetExceeded):
        enter(rig, quota)
    rig.end(call, 10, 20)
    enter(rig, quota)
    assert rig.balance(quota) == (30, 970)


def test_feeding_a_call_keeps_its_allowance(store):
    quota = Budget(10**6, unit="output", per=None, name="n", store=store, lease=0.2)

    def held():
        return quota.status("ada").held

    with Guard(budget=quota).unread_call("ada", model=MODEL) as call:
        wait_until(lambda: not held(), "the lease is over")
        wait_until(lambda: call.feed(b"\n") or held() == ALLOWANCE, "it is held again")


@pytest.mark.parametrize("unit", ["usd", "tokens", "output"])
def test_the_responses_of_sessions_are_admitted_together_until_the_account_is_full(rig, unit):
    limit = Decimal("0.01") if unit == "usd" else 1000
    quota = rig.budget(limit, "day", unit=unit)
    for call in [enter(rig, quota, in_session=True) for _ in range(20)]:
        rig.end(call, 0, 50)
    with pytest.raises(BudgetExceeded):
        enter(rig, quota, in_session=True)
