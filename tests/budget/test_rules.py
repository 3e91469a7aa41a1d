"""Units, accounts, calendar periods, dry runs and corrections, on every store."""

import asyncio
import math
from decimal import Decimal, localcontext
from uuid import UUID

import pytest
from budget_rig import HOUR, Rig, need
from tokguard import Budget, BudgetExceeded, TokguardError, Usage
from tokguard._budget import BudgetGroup, Status
from tokguard._budget.redis_store.scripts import tag_of
from tokguard.redis import RedisStore

DAY = 24 * HOUR
UNITS = ["tokens", "input", "uncached_input", "output", "requests", "usd"]


def used(rig, budgets, holder="ada"):
    return [rig.status(budget, holder).used for budget in budgets]


def test_each_unit_holds_and_charges_its_own_part_of_a_call(rig):
    budgets = [rig.budget(5000, unit=unit) for unit in UNITS]
    hold = rig.admit(budgets, need(1000, 200, cached=300, price=4500))
    assert used(rig, budgets) == [1200, 1000, 700, 200, 1, Decimal("0.0000045")]
    rig.call(hold, "charge", Usage(900, 50, cached_tokens=800), 1201)
    assert used(rig, budgets) == [950, 900, 100, 50, 1, Decimal("0.000001201")]


def test_a_call_that_was_not_billed_is_still_a_request_unless_it_was_never_sent(rig):
    budgets = [rig.budget(5000, unit=unit) for unit in UNITS]
    rig.call(rig.admit(budgets, need(1000, 200, price=4500)), "charge", None)
    rig.release(rig.admit(budgets, need(1000, 200, price=4500)))
    assert used(rig, budgets) == [0, 0, 0, 0, 1, 0]


def test_dollars_are_exact_to_a_millionth_at_any_precision(rig):
    with localcontext(prec=3):
        budget = rig.budget(123_456.7, unit="usd")
        for spend in (0.1, 0.2, Decimal("0.000001"), 100_000):
            hold = rig.reserve(budget, 0.25)
            assert hold.tokens == Decimal("0.25")
            rig.settle(hold, spend)
        status = rig.status(budget)
        with pytest.raises(BudgetExceeded) as caught:
            rig.reserve(budget, Decimal("23456.4"))
    figures = [status.limit, status.used, status.remaining]
    assert figures == list(map(Decimal, ["123456.7", "100000.300001", "23456.399999"]))
    assert {type(figure) for figure in figures} == {Decimal}
    assert (caught.value.needed, caught.value.budget) == (Decimal("23456.4"), "123456.7")
    assert "needs $23,456.40 and $23,456.399999 of $123,456.70 remain" in str(caught.value)


def test_each_budget_charges_the_account_that_its_fields_pick(rig):
    key, team, pair, everyone = budgets = [
        rig.budget(1000, by=by) for by in ("key", "team", ("key", "model"), ())
    ]
    for name, model, tokens in [("a", "x", 1), ("a", "y", 10), ("b", "x", 100)]:
        holder = {"key": name, "team": "a", "model": "what the caller claims"}
        rig.call(rig.admit(budgets, need(500), holder, model), "charge", Usage(tokens))
    assert used(rig, budgets, {"key": "a", "team": "a", "model": "x"}) == [11, 111, 1, 111]
    assert used(rig, [key, team, everyone], "b") == [100, 0, 111]
    assert used(rig, [pair], {"model": "y", "key": "a"}) == [10]


def test_fields_never_run_together(rig):
    budget = rig.budget(1000, by=("a", "b"))
    pairs = [("x:y", "z"), ("x", "y:z"), ("", "xy"), ("xy", ""), ("1:x", "1:y"), ("1:x1", ":y")]
    holders = [{"a": a, "b": b} for a, b in pairs]
    for tokens, holder in enumerate(holders):
        rig.reserve(budget, tokens, holder)
    assert [rig.status(budget, holder).used for holder in holders] == list(range(len(pairs)))


@pytest.mark.parametrize("value", [42, b"sk-ada", UUID(int=7)])
def test_a_field_is_the_same_account_as_its_text(value):
    budget = Budget(1000, by="key")
    budget.reserve({"key": value}, 10)
    text = value.decode() if isinstance(value, bytes) else str(value)
    assert budget.remaining(value) == budget.remaining(text) == 990


@pytest.mark.parametrize("holder", [{"key": "sk-secret"}, {"key": "k", "team": None}, "sk-secret"])
def test_a_missing_field_is_an_error_that_charges_nothing(holder):
    everyone = Budget(1000, by=())
    with pytest.raises(TokguardError, match="no 'team'") as caught:
        BudgetGroup([everyone, Budget(1000, by="team")]).reserve(holder, "x", need(10))
    assert isinstance(caught.value, ValueError)
    assert "secret" not in str(caught.value)
    assert everyone.remaining({}) == 1000


@pytest.mark.parametrize("tight", ["key", "team", "region"])
def test_a_refusal_on_one_account_leaves_the_others_untouched(rig, tight):
    holder = {"key": "sk-ada", "team": "red", "region": "north"}
    budgets = [rig.budget(100 if by == tight else 1000, by=by, name=by) for by in holder]
    rig.call(rig.admit(budgets, need(80), holder), "charge", Usage(70))
    refusal = rig.refusal(budgets, 31, holder=holder)
    assert (refusal.budget, refusal.remaining, refusal.exceeded) == (tight, 30, (tight,))
    assert used(rig, budgets, holder) == [70, 70, 70]


def test_a_dry_run_is_charged_and_reported_and_never_refuses(rig):
    trial, real = rig.budget(100, name="trial", enforce=False), rig.budget(500, name="real")
    holds = [rig.admit([trial, real], need(tokens)) for tokens in (100, 1, 300)]
    assert [hold.exceeded for hold in holds] == [(), ("trial",), ("trial",)]
    assert holds[-1].standings() == [("tokens", 500, 99, HOUR)]
    refusal = rig.refusal([trial, real], 200)
    assert (refusal.budget, refusal.exceeded) == ("real", ("trial", "real"))
    assert refusal.retry_after is not None
    rig.settle(rig.reserve(trial, 5000), 9)
    assert (rig.status(trial).used, rig.remaining(trial)) == (410, 0)


@pytest.mark.parametrize("no_limit", [None, math.inf])
def test_a_holder_with_no_limit_is_still_counted(rig, no_limit):
    budget = rig.budget({"staff": no_limit, "trial": 10}.get, by="plan")
    hold = rig.admit([budget], need(10**12, optional=5), {"plan": "staff"})
    assert (hold.standings(), hold.exceeded) == ([], ())
    assert rig.status(budget, "staff") == Status(None, 10**12 + 5, None, pytest.approx(HOUR, 0.1))
    assert rig.refusal(budget, 11, holder={"plan": "trial"}).limit == 10


def test_what_a_limit_function_is_given():
    seen = []
    budgets = [Budget(seen.append, by=by) for by in ("team", ("team", "model"), ())]
    BudgetGroup(budgets).reserve({"team": 7, "plan": "pro"}, "x", need(1))
    Budget(seen.append).reserve("ada", 1)
    fields = {"team": 7, "plan": "pro", "model": "x"}
    assert seen == [7, fields, fields, "ada"]


def test_an_async_limit_function_serves_async_calls_only(rig):
    async def plan(holder):
        await asyncio.sleep(0)
        return 100

    budget = rig.budget(plan)
    if rig.loop is None:
        with pytest.raises(TypeError, match="'plan' is async"):
            rig.reserve(budget, 60)
    else:
        rig.reserve(budget, 60)
        assert rig.refusal(budget, 41).limit == 100
        assert rig.remaining(budget) == 40


# A period's first and last moments, and its length in hours.
PERIODS = [
    ("month", "America/New_York", "2026-03-01T00:00-05:00", "2026-03-31T23:59:59-04:00", 743),
    ("month", "Europe/Paris", "2026-10-01T00:00+02:00", "2026-10-31T23:59:59+01:00", 745),
    ("month", None, "2028-02-01T00:00+00:00", "2028-02-29T23:59:59+00:00", 696),
    ("month", "Asia/Kolkata", "2026-12-01T00:00+05:30", "2026-12-31T23:59:59+05:30", 744),
    ("week", "Europe/London", "2026-03-23T00:00+00:00", "2026-03-29T23:59:59+01:00", 167),
    ("day", "America/Los_Angeles", "2026-11-01T00:00-07:00", "2026-11-01T23:59:59-08:00", 25),
    ("day", "America/Havana", "2024-03-10T01:00-04:00", "2024-03-10T23:59:59-04:00", 23),
]


def test_a_period_turns_over_at_midnight_in_its_zone(rig):
    for per, tz, first, last, hours in PERIODS:
        budget = rig.budget(1000, per=per, tz=tz)
        rig.set_date(first)
        rig.wall_time -= 1
        rig.settle(rig.reserve(budget, 1000), 1000)
        rig.wall_time += 1
        assert rig.status(budget) == Status(1000, 0, 1000, hours * HOUR)
        rig.settle(rig.reserve(budget, 900), 600)
        rig.skip(hours * HOUR)
        rig.set_date(last)
        assert rig.status(budget) == Status(1000, 600, 400, 1)
        assert rig.refusal(budget, 401).retry_after == 1
        rig.wall_time += 1
        assert rig.remaining(budget) == 1000


def test_a_call_that_ends_after_midnight_is_charged_to_the_new_period(rig):
    budget = rig.budget(1000, per="day")
    hold = rig.reserve(budget, 800)
    rig.wall_time += DAY
    rig.reserve(budget, 500)
    rig.settle(hold, 200)
    assert rig.remaining(budget) == 300


def test_status_shows_debt_and_when_the_last_charge_leaves(rig):
    budget = rig.budget(1000)
    assert rig.status(budget) == Status(1000, 0, 1000, 0)
    rig.settle(rig.reserve(budget, 300), 1500)
    rig.skip(600)
    assert rig.status(budget) == Status(1000, 1500, 0, pytest.approx(3000, abs=60))


@pytest.mark.parametrize("per", [HOUR, "month"])
def test_a_credit_takes_off_what_was_used_and_no_more(rig, per):
    budget = rig.budget(1000, per=per)
    rig.call(budget, "credit", "ada", 50)
    for holder in ("ada", "ada", "bob"):
        rig.settle(rig.reserve(budget, 400, holder), 400)
        rig.skip(600)
    rig.call(budget, "credit", "ada", 500)
    assert rig.remaining(budget) == 700
    rig.call(budget, "credit", "ada", 10**30)
    rig.reserve(budget, 1)
    assert (rig.remaining(budget), rig.remaining(budget, "bob")) == (999, 600)


def test_a_credit_and_a_refund_both_count_in_full(rig):
    budget = rig.budget(2000)
    rig.settle(rig.reserve(budget, 800), 800)
    rig.skip(600)
    hold = rig.reserve(budget, 500)
    rig.call(budget, "credit", "ada", 300)
    rig.settle(hold, 100)
    assert rig.status(budget).used == 600


@pytest.mark.parametrize("per", [HOUR, "month"])
def test_a_reset_forgets_debt_and_a_call_in_flight_is_charged_after_it(rig, per):
    budget = rig.budget(1000, per=per)
    in_flight = rig.reserve(budget, 500)
    rig.settle(rig.reserve(budget, 100), 5000)
    rig.reserve(budget, 10, "bob")
    rig.call(budget, "reset", "ada")
    rig.reserve(budget, 700)
    rig.settle(in_flight, 200)
    assert (rig.remaining(budget), rig.remaining(budget, "bob")) == (100, 990)


def test_retry_after_allows_for_the_output_that_calls_in_flight_hold(rig):
    budget = rig.budget(1000)
    holds = [rig.admit([budget], need(100, 400)) for _ in range(2)]
    assert 1 <= rig.refusal(budget, 800).retry_after < 60
    assert rig.refusal(budget, 801).retry_after == pytest.approx(HOUR, abs=60)
    rig.skip(300)  # calls that have run for long are not expected to end at once
    assert rig.refusal(budget, 800).retry_after == pytest.approx(300, abs=60)
    for hold in holds:
        rig.call(hold, "charge", Usage(100, 400))
    assert rig.refusal(budget, 1).retry_after == pytest.approx(HOUR - 300, abs=60)


def test_a_stored_size_reaches_other_processes(rig):
    budgets = [Budget(1000, by="key"), rig.budget(1000, by="key"), rig.budget(1000, by="team")]
    hold = rig.admit(budgets, need(100), {"key": "sk-ada", "team": "red"})
    rig.call(hold, "charge", Usage(70), 0, ("first", 70))
    BudgetGroup(budgets).save_size("second", 5)
    sizes = [
        rig.call(BudgetGroup(budgets), "load_size", key) for key in ("first", "second", "third")
    ]
    assert sizes == ([70, 5, None] if rig.store else [None] * 3)
    assert used(rig, budgets, {"key": "sk-ada", "team": "red"}) == [70, 70, 70]


def test_on_a_cluster_a_spent_account_is_asked_first(cluster):
    rig = Rig(RedisStore(cluster.url, timeout=30), cluster.nodes, None)
    team, key = budgets = [rig.budget(1000, by="team"), rig.budget(10, by="key")]
    rig.refusal(budgets, 11, holder={"key": "sk-ada", "team": "red"})
    rig.refusal(budgets, 11, holder={"key": "sk-ada", "team": "blue"})
    assert not any(node.client().keys(tag_of("blue") + b"*") for node in cluster.nodes)
    assert (team.remaining("red"), key.remaining("sk-ada")) == (1000, 10)
