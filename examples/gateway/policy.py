"""The gateway's seven rules. A holder is `{"key": ..., "team": ...}`; the guard adds `model`."""

from __future__ import annotations

from functools import partial

import tokguard


def requests_a_minute(key: str) -> int:
    return 5 if key.startswith("trial") else 600


def dollars_a_month(team: str) -> int | None:
    return {"search": 500, "on-call": None}.get(team, 5)  # `None` is no limit


def dollars_a_day(key: str) -> float:
    return 0.001 if key.startswith("trial") else 25


def budgets(store: tokguard.redis.RedisStore | None) -> list[tokguard.Budget]:
    rule = partial(tokguard.Budget, store=store)
    return [
        rule(requests_a_minute, unit="requests", by="key", name="key-requests"),
        rule(200_000, unit="uncached_input", by="key", name="key-input"),
        rule(40_000, unit="output", by="key", name="key-output"),
        rule(800_000, unit="uncached_input", by=("team", "model"), name="team-model-input"),
        rule(5_000, unit="requests", by="model", name="model-requests"),
        rule(dollars_a_month, unit="usd", per="month", by="team", name="team-month"),
        # A dry run: the log says "over key-day" wherever this rule would have refused.
        rule(dollars_a_day, unit="usd", per="day", by="key", name="key-day", enforce=False),
    ]


def guard(rules: list[tokguard.Budget]) -> tokguard.Guard:
    return tokguard.Guard(budget=rules, wait=5, max_output_hold=4096)
