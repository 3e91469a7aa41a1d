"""Each share of a limit is announced once in a period, on every store."""

import pytest
from budget_rig import DAY, HOUR


def budget_of(rig, per="day", limit=1000, **options):
    return rig.budget(limit, per, name="b", alerts=(1, 0.5, 0.8), **options)


def shares(alerts):
    assert all(name == "b" for name, _ in alerts)
    return [share for _, share in alerts]


@pytest.mark.parametrize("per", [HOUR, "day", None])
def test_holds_announce_nothing_and_each_share_goes_to_the_call_that_reaches_it(rig, per, caplog):
    budget = budget_of(rig, per, unit="output")
    rig.reserve(budget, 0, "sk-secret")
    heard = [
        shares(rig.end(rig.admit(budget, cap, "sk-secret"), 5, output).alerts)
        for cap, output in [(1000, 3), (900, 496), (1, 1), (1, 1), (1, 5000)]
    ]
    assert heard == [[], [], [0.5], [], [0.8, 1]]
    assert [record.getMessage() for record in caplog.records] == [
        f"an account has reached {share} of the budget 'b'" for share in ("50%", "80%", "100%")
    ]


def test_a_share_of_dollars_is_reached_exactly(rig):
    budget = rig.budget(0.7, "day", name="b", unit="usd", alerts=[0.1, 0.7])
    heard = [shares(rig.spend(budget, amount)) for amount in (0.069999, 0.000001, 0.42)]
    assert heard == [[], [0.1], [0.7]]


def test_each_account_has_its_own_and_a_charge_and_a_dry_run_have_them_too(rig):
    budget = budget_of(rig, enforce=False)
    assert [shares(rig.call(budget, "charge", it, 600)) for it in "aba"] == [[0.5], [0.5], [0.8, 1]]


def test_a_credit_does_not_repeat_an_alert_and_a_reset_does(rig):
    budget = budget_of(rig)
    rig.spend(budget, 600)
    rig.call(budget, "credit", "ada", 600)
    assert rig.spend(budget, 600) == ()
    rig.call(budget, "reset", "ada")
    assert shares(rig.spend(budget, 600)) == [0.5]


@pytest.mark.parametrize("per", [HOUR, "day"])
def test_a_new_period_announces_afresh(rig, per):
    budget = budget_of(rig, per)
    for _ in range(2):
        assert shares(rig.spend(budget, 600)) == [0.5]
        rig.skip(DAY)
        rig.wall_time += DAY


def test_a_changed_limit_has_shares_of_its_own(rig):
    limits = {"ada": 1000}
    budget = budget_of(rig, limit=limits.get)
    assert shares(rig.spend(budget, 900)) == [0.5, 0.8]
    limits["ada"] = 1500
    assert [shares(rig.spend(budget, amount)) for amount in (1, 299)] == [[], [0.8]]
    limits["ada"] = 100
    assert shares(rig.call(budget, "charge", "ada", 1)) == [1]
    limits["ada"] = None
    assert rig.spend(budget, 10**6) == ()


def test_a_share_that_a_dead_workers_input_reached_goes_to_the_next_call(rig):
    budget = budget_of(rig)
    rig.reserve(budget, 600)
    rig.skip(HOUR)
    assert shares(rig.spend(budget, 1)) == [0.5]


def test_of_budgets_that_are_one_the_alerts_are_heard_once(rig):
    budgets = [budget_of(rig), rig.budget(5000, "day", name="b")]
    heard = [shares(rig.end(rig.admit(budgets, 10), tokens).alerts) for tokens in (600, 1)]
    assert heard == [[0.5], []]


@pytest.mark.parametrize("per", [HOUR, "day", None])
def test_the_first_refusal_of_an_account_that_has_run_out_announces_the_rest(rig, per):
    budget = budget_of(rig, per, unit="output")
    assert shares(rig.spend(budget, 900)) == [0.5, 0.8]
    assert [shares(rig.refused_call(budget, 200).alerts) for _ in range(2)] == [[1], []]
    assert rig.balance(budget) == (900, 0)
    assert rig.spend(budget, 100) == ()


def test_an_account_runs_out_again_under_a_higher_limit(rig):
    limits = {"ada": 1000}
    budget = budget_of(rig, limit=limits.get)
    rig.spend(budget, 900)
    assert shares(rig.refusal(budget, 200).alerts) == [1]
    limits["ada"] = 1100
    rig.spend(budget, 150)
    assert shares(rig.refusal(budget, 200).alerts) == [1]


def test_a_refusal_for_holds_or_for_a_huge_call_announces_nothing(rig):
    budget = budget_of(rig)
    rig.spend(budget, 300)
    assert rig.refusal(budget, 800).alerts == ()
    rig.reserve(budget, 700)
    assert rig.refusal(budget, 100).alerts == ()
