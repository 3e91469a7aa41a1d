"""One reservation and its settlement, beside a plain rate limiter and bare round trips."""

import asyncio

import limits
import pytest
import redis.asyncio
from redis_server import HOST, RedisServer
from tokguard import Budget
from tokguard.redis import RedisStore

LIMIT = 10**12
BATCH = 50  # async calls for each entry into the event loop


@pytest.fixture(scope="module")
def server():
    with RedisServer() as server:
        yield server


def test_in_process(race):
    budget = Budget(LIMIT)
    limiter = limits.strategies.SlidingWindowCounterRateLimiter(limits.storage.MemoryStorage())
    rate = limits.RateLimitItemPerMinute(LIMIT)
    race(
        "reserve and settle in process (target: as fast as one hit)",
        {
            "tokguard": lambda: budget.reserve("ada", 1000).settle(700),
            "limits, one sliding-window hit": lambda: limiter.hit(rate, "ada", cost=1000),
        },
    )


def test_on_redis(race, server):
    budget, client = Budget(LIMIT, per=1, store=RedisStore(server.url)), server.client()
    race(
        "reserve and settle on Redis (target: half as fast as two round trips)",
        {
            "tokguard": lambda: budget.reserve("ada", 1000).settle(700),
            "redis-py, two PINGs": lambda: (client.ping(), client.ping()),
        },
    )


def test_on_redis_async(race, server):
    budget = Budget(LIMIT, per=1, store=RedisStore(server.url))
    client, loop = redis.asyncio.Redis(host=HOST, port=server.port), asyncio.new_event_loop()

    async def spend():
        for _ in range(BATCH):
            await (await budget.areserve("ada", 1000)).asettle(700)

    async def ping():
        for _ in range(2 * BATCH):
            await client.ping()

    race(
        f"the same, async, {BATCH} at a time",
        {
            "tokguard": lambda: loop.run_until_complete(spend()),
            "redis-py, two PINGs": lambda: loop.run_until_complete(ping()),
        },
    )
    loop.run_until_complete(client.aclose())
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()
