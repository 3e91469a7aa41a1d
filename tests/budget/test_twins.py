"""The Lua and the Rust give the same answers to the same random operations."""

import random

import pytest
from budget_rig import DAY, HOUR, Rig, cap_of
from tokguard import BudgetExceeded
from tokguard.redis import RedisStore

WEIGHTS = {"admit": 10, "end": 7, "skip": 3, "mend": 1.5, "reset": 0.5, "midnight": 0.4}


def story(rig, seed):
    """All that can be seen of a seeded run of operations."""
    draw, calls, seen = random.Random(seed), [], []
    budgets = [
        rig.budget(0.4, "day", unit="usd", by="team", alerts=(0.3, 0.9)),
        rig.budget(30_000, HOUR, by="key", alerts=[0.5, 1]),
        rig.budget(50_000, 3 * HOUR, unit="output", by="key", lease=2500, enforce=False),
        rig.budget(200_000, None, by=(), alerts=[0.1]),
        rig.budget(4, unit="concurrent", by="team"),
    ]
    for _ in range(150):
        holder, budget = {"key": draw.choice("ab"), "team": "red"}, draw.choice(budgets[1:4])
        match draw.choices(list(WEIGHTS), WEIGHTS.values())[0]:
            case "admit":
                cap, policy = draw.choice([None, 500, 20_000]), draw.choice(["refuse", "clamp"])
                try:
                    calls.append(call := rig.admit(budgets, cap, holder, on_shortfall=policy))
                    seen.append((cap_of(call), call.decision().exceeded))
                except BudgetExceeded as error:
                    seen.append((error.exceeded, error.alerts))
            case "end" if calls:
                call = calls.pop(draw.randrange(len(calls)))
                seen.append(rig.end(call, 9, draw.randrange(6000)).alerts)
            case "skip":
                # No multiple of this is near a lease or a period, so real time does not matter.
                rig.skip(700)
            case "mend":
                change = draw.choice([budget.charge, budget.credit])
                seen.append(change(holder, draw.randrange(9000)))
            case "reset":
                budget.reset(holder)
            case "midnight":
                rig.wall_time += DAY
        seen.append([rig.balance(budget, holder) for budget in budgets])
    return seen


@pytest.mark.parametrize("seed", range(3))
def test_memory_sqlite_and_redis_tell_one_story(seed, server, tmp_path, monkeypatch):
    rigs = [
        Rig("memory"),
        Rig(tmp_path / "b.db"),
        Rig(RedisStore(server.url, timeout=60), [server]),
    ]
    stories = []
    for rig in rigs:
        with monkeypatch.context() as patch:
            rig.take_clocks(patch)
            stories.append(story(rig, seed))
    assert stories[0] == stories[1] == stories[2]
    assert len({repr(each) for each in stories[0]}) > 60
