"""Drives a budget store through its blocking calls or its async ones, on clocks that tests set."""

import struct
from datetime import datetime

import pytest
from tokguard import Budget, BudgetExceeded
from tokguard._budget import BudgetGroup

HOUR = 3600


def need(sent=0, output=0, *, cached=0, optional=0, price=0, optional_price=0):
    return sent, cached, output, optional, price, optional_price


class Rig:
    """A store, one style of calling it, and a way to make its contents older."""

    def __init__(self, store, servers, loop):
        self.store, self._servers, self.loop = store, servers, loop
        self.skipped = 0
        self.set_date("2026-06-10T12:00+00:00")

    def budget(self, limit, per=HOUR, **options):
        return Budget(limit, per=per, store=self.store, **options)

    def call(self, target, method, *arguments):
        """`target.method(*arguments)`, or its async twin."""
        if self.loop is None:
            return getattr(target, method)(*arguments)
        return self.loop.run_until_complete(getattr(target, "a" + method)(*arguments))

    def reserve(self, budget, tokens, holder="ada"):
        return self.call(budget, "reserve", holder, tokens)

    def admit(self, budgets, need, holder="ada", model=None, wait=0):
        return self.call(BudgetGroup(budgets), "reserve", holder, model, need, wait)

    def reserve_all(self, budgets, tokens, optional=0):
        return self.admit(budgets, need(tokens, optional=optional))

    def remaining(self, budget, holder="ada"):
        return self.call(budget, "remaining", holder)

    def status(self, budget, holder="ada"):
        return self.call(budget, "status", holder)

    def settle(self, hold, tokens):
        self.call(hold, "settle", tokens)

    def release(self, hold):
        self.call(hold, "release")

    def refusal(self, budgets, asked, **options):
        """`asked` is a `need`, or a number of input tokens."""
        budgets = budgets if isinstance(budgets, list) else [budgets]
        with pytest.raises(BudgetExceeded) as caught:
            self.admit(budgets, asked if isinstance(asked, tuple) else need(asked), **options)
        return caught.value

    def set_date(self, moment):
        """Sets the clock of calendar periods, which stands still."""
        self.wall_time = datetime.fromisoformat(moment).timestamp()

    def skip(self, seconds):
        """A server's clock cannot be set, so the times that it has stored are moved back."""
        self.skipped += int(seconds * 1e9)
        shift = int(seconds * 1e6)

        def moved(number):  # no amount in a test is as large as a time, or only far larger
            return number - shift * (1 if number > 0 else -1) if is_time(number) else number

        def is_time(number):
            return 1.5e15 < abs(number) < 4e15

        for client in (server.client() for server in self._servers):
            for key in client.keys("*"):
                numbers = [moved(number) for (number,) in struct.iter_unpack(">d", client.get(key))]
                client.set(key, struct.pack(f">{len(numbers)}d", *numbers), keepttl=True)
