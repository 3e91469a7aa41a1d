"""A guard's `on_decision` hears of each change to a balance, on every store."""

import gc
import json
from decimal import Decimal

import pytest
from asgi_driver import Gateway
from budget_rig import MODEL, request
from tokguard import Budget, BudgetExceeded, Guard

QUEUED = {"id": "r1", "object": "response", "background": True, "output": [], "usage": None}
DONE = QUEUED | {"usage": {"input_tokens": 10, "output_tokens": 500}}


def test_the_log_sums_to_the_balance(rig):
    budget, log, holder = rig.budget(5, "month", unit="usd", by="team"), [], {"team": "t"}
    guard = Guard(budget=budget, on_decision=log.append)

    def assert_logged(count, spent):
        lines = [json.loads(json.dumps(decision.to_dict())) for decision in log]
        assert [line["holder"] for line in lines] == [holder] * count
        assert sum(Decimal(line["cost"]) for line in lines) == Decimal(spent)
        assert rig.balance(budget, holder) == (Decimal(spent), 0)

    rig.end(rig.call(guard.admit(request(1000), holder=holder), "__enter__"), 0, 1000)
    assert_logged(1, "0.01")
    background = {"model": MODEL, "input": "Prove it.", "background": True}
    with guard.admit(background, holder=holder) as call:
        call.feed(QUEUED)
    guard.record(background, DONE, holder=holder)
    assert_logged(3, "0.01501")
    rig.call(budget, "charge", "t", 2)
    assert_logged(4, "2.01501")
    rig.call(budget, "credit", "t", 4)
    assert_logged(5, "0")
    rig.call(budget, "credit", "t", 4)
    rig.call(budget, "charge", "t", 1)
    rig.call(budget, "reset", "t")
    assert_logged(7, "0")


def test_a_charge_names_its_budget_and_reaches_each_listener_once():
    budget, log, other = Budget(100, name="b", alerts=[0.5]), [], []
    guards = [Guard(budget=budget, on_decision=it.append) for it in (log, log, other)]
    budget.charge("ada", 60)
    guards.pop()
    gc.collect()
    budget.credit("ada", 10)
    heard = [(it.budget, it.to_dict()["amount"], it.cost, it.alerts) for it in log]
    assert heard == [("b", 60, None, (("b", 0.5),)), ("b", -10, None, ())]
    assert [it.amount for it in other] == [60]


def test_a_refusal_is_reported_with_its_alerts(rig):
    budget, log = rig.budget(100, "day", name="b", unit="output", alerts=[1]), []
    rig.spend(budget, 90)
    call = Guard(budget=budget, on_decision=log.append).admit(request(20), holder="ada")
    with pytest.raises(BudgetExceeded):
        rig.call(call, "__enter__")
    assert [(it.admitted, it.alerts) for it in log] == [(False, (("b", 1),))]


@pytest.mark.parametrize("second", ["none", "the same", "another"])
def test_a_request_through_the_middleware_reaches_each_listener_once(second):
    log, other = [], []
    listener = {"none": None, "the same": log.append, "another": other.append}[second]
    guard = Guard(budget=Budget(1000), on_decision=log.append)
    assert Gateway(guard=guard, on_decision=listener).post().status == 200
    assert [decision.status_code for decision in log] == [200]
    assert other == (log if second == "another" else [])


def test_a_listener_that_raises_costs_the_caller_nothing(caplog):
    guard = Guard(budget=(budget := Budget(1000)), on_decision=lambda decision: 1 / 0)
    with guard.admit(request(10)):
        budget.charge("default", 5)
    assert caplog.text.count("on_decision raised") == 2


def test_a_listener_must_be_a_plain_function():
    async def later(decision):
        pass

    for listener in later, "log":
        with pytest.raises(TypeError, match="on_decision"):
            Guard(on_decision=listener)
