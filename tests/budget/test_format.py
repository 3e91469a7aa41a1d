"""Version 1 of the stored format, written out by hand. Deployed gateways depend on every byte."""

import hashlib
import struct
from types import SimpleNamespace

import pytest
from budget_rig import need
from redis_server import wait_until
from tokguard import Budget, BudgetExceeded, Usage
from tokguard._budget import BudgetGroup, periods
from tokguard._budget.units import UNITS
from tokguard.redis import RedisStore

TAG = b"tokguard:v1:{ba7816bf8f01cfea414140de5dae2223}"  # the holder "abc"
WINDOW = TAG + b":window:3600000000:1000"
MINUTE = 60_000_000


def doubles(*numbers):
    return struct.pack(f">{len(numbers)}d", *numbers)


def numbers(value):
    return [number for (number,) in struct.iter_unpack(">d", value)]


def now(client):
    seconds, microseconds = client.time()
    return seconds * 1_000_000 + microseconds


@pytest.fixture
def store(server):
    return RedisStore(server.url, timeout=30)


def test_a_window_written_by_hand_is_read(server, store):
    client = server.client()
    gone, old, new = (now(client) - minutes * MINUTE for minutes in (61, 40, 10))
    client.set(WINDOW, doubles(950, gone, gone, 250, old - 5, old, 300, new, new, 400))
    budget = Budget(1000, per=3600, store=store)
    assert budget.remaining("abc") == 300
    with pytest.raises(BudgetExceeded) as caught:
        budget.reserve("abc", 500)
    assert caught.value.retry_after == pytest.approx(20 * 60, abs=60)
    budget.reserve("abc", 100).settle(100)
    assert numbers(client.get(WINDOW))[:7] == [800, old - 5, old, 300, new, new, 400]


def test_what_is_written(server, store):
    client = server.client()
    before = now(client)
    hold = Budget(1000, per=3600, store=store).reserve("abc", 300)
    (lane,) = client.keys(TAG + b":lane:" + b"?" * 16)
    assert set(client.keys()) == {WINDOW, lane}
    opened = numbers(client.get(WINDOW))[7]
    assert before <= opened <= now(client)
    assert client.get(WINDOW) == doubles(300, 300, -opened, 0, 0, -opened, 0, opened, opened, 300)
    assert client.get(lane) == doubles(2, opened, 300, 0, opened, 300)
    assert 3500 < client.ttl(WINDOW) <= 3600 < client.ttl(lane) <= 3690
    hold.settle(120)
    assert client.get(WINDOW) == doubles(120, opened, opened, 120)
    assert client.get(lane) == doubles(3)
    assert 3500 < client.ttl(WINDOW) <= 3600
    assert 0 < client.ttl(lane) <= 330


def test_a_clock_that_went_back_loses_nothing(server, store):
    client = server.client()
    future = now(client) + 10 * MINUTE
    client.set(WINDOW, doubles(400, future, future, 400))
    Budget(1000, per=3600, store=store).reserve("abc", 300).settle(100)
    assert client.get(WINDOW) == doubles(500, future, future, 500)


def test_which_budgets_are_one(server, store):
    def plan(holder):
        return 1000

    for limit, options in [
        (1000, {}),
        (1000, {"per": 60.0}),
        (2000, {}),
        (1000, {"per": 90.5}),
        (plan, {}),
        (lambda holder: 1000, {}),
        (1000, {"name": "{chat}"}),
        (2000, {"name": "{chat}"}),
    ]:
        Budget(limit, store=store, **options).reserve("abc", 1)
    client = server.client()
    assert {key[len(TAG) :]: numbers(client.get(key))[0] for key in client.keys("*window*")} == {
        b":window:60000000:1000": 2,
        b":window:60000000:2000": 1,
        b":window:90500000:1000": 1,
        b":window:60000000:plan": 1,
        b":window:60000000:<lambda>": 1,
        b":window:60000000:{chat}": 2,
    }


def test_keys_do_not_grow_with_traffic(server, store):
    budget = Budget(1000, per=3600, store=store)
    for _ in range(200):
        budget.reserve("abc", 10).settle(1)
        with pytest.raises(BudgetExceeded):
            budget.reserve("abc", 1000)
    assert server.client().dbsize() == 2


def test_every_key_expires(server, store):
    budget = Budget(1000, per=0.1, store=store)
    budget.reserve("abc", 10).settle(20)
    client = server.client()
    assert all(client.pttl(key) != -1 for key in client.keys("*"))
    wait_until(lambda: not client.keys("*window*"), "the window expires")


def test_each_operation_is_one_command_that_does_not_show_the_holder(server, store):
    budget = Budget(1000, store=store)

    def operate():
        budget.reserve("sk-secret", 10).settle(5)
        budget.remaining("sk-secret")

    operate()
    client = server.client()
    client.ping()
    with server.client().monitor() as monitor:
        operate()
        client.echo("end")
        seen = [monitor.next_command()]
        while seen[-1]["command"] != "ECHO end":
            seen.append(monitor.next_command())
    sent = [each["command"].split()[0] for each in seen if each["client_type"] != "lua"]
    assert sent == ["EVALSHA"] * 3 + ["ECHO"]
    assert "secret" not in repr(seen)


def test_a_release_that_knows_nothing_of_open_holds_reads_the_same_total(server, store):
    """Earlier releases skip the buckets that have aged out, and add up the rest."""
    client, budget = server.client(), Budget(1000, per=3600, store=store)
    budget.reserve("abc", 100).settle(50)
    budget.reserve("abc", 300)
    buckets = list(struct.iter_unpack(">ddd", client.get(WINDOW)[8:]))
    aged_out = [charged + 60 * MINUTE <= now(client) for _, charged, _ in buckets]
    assert aged_out == [True, True, False]
    assert buckets[-1][2] == 350


def test_the_keys_of_other_units_accounts_and_periods(server, store, monkeypatch):
    monkeypatch.setattr(periods, "time", SimpleNamespace(time=lambda: 1_781_092_800))  # 10 June
    budgets = [
        Budget(9, store=store, unit="requests", by="key"),
        Budget(9, store=store, by=("model", "key")),
        Budget(2.5, store=store, unit="usd", by=(), per="week", tz="Asia/Tokyo"),
    ]
    hold = BudgetGroup(budgets).reserve({"key": "abc"}, "x", need(5, price=1500))
    hold.charge(Usage(4), 1200, ("abc", 70))
    client = server.client()
    stored = {key: numbers(client.get(key))[0] for key in client.keys("*") if b":lane:" not in key}
    pair, everyone = (
        b"tokguard:v1:{%b}" % hashlib.sha256(account).hexdigest()[:32].encode()
        for account in (b"3:abc1:x", b"")
    )
    assert stored == {
        TAG + b':requests["key"]:60000000:9': 1,
        pair + b':window["key","model"]:60000000:9': 4,
        everyone + b":usd[]:week,Asia/Tokyo,2026-06-08:2.5": 1200,
        TAG + b":size": 70,
    }
    assert all(0 < client.ttl(key) <= 8 * 86_400 for key in client.keys("*"))


def test_seven_budgets_take_two_commands_and_the_documented_permissions(server):
    client, holder = server.client(), {"key": "sk-ada", "team": "red"}
    allowed = ["+eval", "+evalsha", "+time", "+get", "+set"]
    client.execute_command("ACL SETUSER", "gateway", "on", ">pw", "~tokguard:*", *allowed)
    store = RedisStore(server.client(username="gateway", password="pw"), timeout=30)
    budgets = [Budget(100, store=store, unit=unit, by="key") for unit in UNITS]
    group = BudgetGroup([*budgets, Budget(100, store=store, per="month", by=("team", "model"))])
    for _ in range(2):
        client.config_resetstat()
        group.reserve(holder, "x", need(5, 5, price=5)).charge(Usage(4, 1), 3, ("reply", 5))
    assert client.info("commandstats")["cmdstat_evalsha"]["calls"] == 2
    budgets[0].reset("sk-ada")
    assert [budget.status(holder).used for budget in budgets[:2]] == [0, 8]
