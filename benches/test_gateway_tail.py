"""What one 10 MB request does to the small ones that share its event loop."""

import asyncio
import json
import random
import statistics
import time

import pytest
from provider_replies import CHAT, PATHS, Answer, dumps, request
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware

CLIENTS, PAUSE, LARGE_EVERY, SECONDS = 20, 0.01, 0.1, 3
CHUNK = 64 << 10  # as a server hands a body over
WORDS = json.__doc__.split()
REPLY = dumps(Answer().body())


def body_of(size, turns):
    rng, each = random.Random(size), size // turns
    texts = (" ".join(rng.choices(WORDS, k=each // 3))[:each] for _ in range(turns))
    return dumps(request(CHAT, *texts))


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": REPLY})


async def post(served, body):
    starts = iter(range(0, len(body), CHUNK))

    async def receive():
        if start := next(starts):
            await asyncio.sleep(0)
        chunk = body[start : start + CHUNK]
        return {"type": "http.request", "body": chunk, "more_body": start + CHUNK < len(body)}

    async def send(message):
        assert message.get("status", 200) == 200

    await served(
        {"type": "http", "method": "POST", "path": PATHS[CHAT], "headers": []}, receive, send
    )


async def delays(served, small, large):
    """For each small request, the seconds from when it was due to when it was answered."""
    found, end = [], time.perf_counter() + SECONDS

    async def small_client(rng):
        while (due := time.perf_counter() + (pause := rng.uniform(0, 2 * PAUSE))) < end:
            await asyncio.sleep(pause)
            await post(served, small)
            found.append(time.perf_counter() - due)

    async def large_client():
        while time.perf_counter() < end:
            await post(served, large)
            await asyncio.sleep(LARGE_EVERY)

    await asyncio.gather(large_client(), *(small_client(random.Random(i)) for i in range(CLIENTS)))
    return found


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_small_requests_beside_a_10_mb_one(report, method):
    guard = Guard(budget=Budget(10**15), method=method, on_overflow="pass")
    guarded = GuardMiddleware(app, guard=guard)
    small, large = body_of(4000, 9), body_of(10 << 20, 1001)
    asyncio.run(post(guarded, large))  # loads the tables
    contenders = {"tokguard": guarded, "no middleware": app}
    found = {name: asyncio.run(delays(each, small, large)) for name, each in contenders.items()}
    report(
        f"p99 delay of 4 KB requests beside 10 MB ones, {method} (target: a few ms more)",
        {name: statistics.quantiles(each, n=100)[-1] for name, each in found.items()},
    )
    report(f"the longest such delay, {method}", {name: max(each) for name, each in found.items()})
