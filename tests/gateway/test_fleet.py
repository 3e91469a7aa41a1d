"""Gateways in several processes, on one real Redis."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx2
import provider_server
import pytest
import tokguard
from provider_replies import CHAT, PATHS, Answer, request
from provider_server import PATIENCE, forwarder, listener, serving
from redis_server import RedisServer, wait_until
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware
from tokguard.redis import RedisStore

LIMIT, HOUR = 10_000, 3600
BODY = request(cap=250)
BILL = Answer().input + Answer().output


@contextmanager
def worker(provider, redis, per):
    sock, url = listener()
    arguments = map(str, [sock.fileno(), provider.url, redis.url, LIMIT, per])
    with sock:
        command = [sys.executable, provider_server.__file__, *arguments]
        process = subprocess.Popen(command, pass_fds=[sock.fileno()])
    try:
        yield process, url + PATHS[CHAT]
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def redis():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="module")
def fleet(running_provider, redis):
    with ExitStack() as stack:
        yield [stack.enter_context(worker(running_provider, redis, HOUR))[1] for _ in range(3)]


def spent(redis, key, per=HOUR):
    store = RedisStore(redis.url, timeout=PATIENCE)
    return LIMIT - Budget(LIMIT, per=per, store=store).remaining(key)


def post(url, key="default"):
    headers = {"x-api-key": key}
    return httpx2.post(url, json=BODY, headers=headers, timeout=PATIENCE, trust_env=False)


def burst(fleet, key, replies):
    """Sends 200 requests at once, each with its own bill, and lists the replies as they come."""

    async def send_all():
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx2.AsyncClient(timeout=PATIENCE, limits=limits, trust_env=False) as client:

            async def send(i):
                headers = {"x-api-key": key, "x-output": str(1 + i)}
                replies.append(await client.post(fleet[i % len(fleet)], json=BODY, headers=headers))

            await asyncio.gather(*map(send, range(200)))

    asyncio.run(send_all())


def billed(replies):
    return sum(reply.json()["usage"]["total_tokens"] for reply in replies if reply.is_success)


def test_200_concurrent_requests_never_hold_more_than_the_limit(provider, redis, fleet):
    each = tokguard.estimate(BODY).upper + BODY["max_tokens"]
    room, replies = LIMIT // each, []
    provider.paused = True
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(burst, fleet, "together", replies)
        try:
            wait_until(lambda: len(replies) + len(provider.seen) == 200, "all are decided")
            assert len(provider.seen) == room
            assert spent(redis, "together") == room * each
        finally:
            provider.paused = False
        sending.result()
    assert sorted(reply.status_code for reply in replies) == [200] * room + [429] * (200 - room)
    assert len(provider.seen) == room
    assert spent(redis, "together") == billed(replies)
    assert spent(redis, "someone else") == 0


def test_the_balance_is_the_sum_of_the_bills_when_settling_races_admission(provider, redis, fleet):
    replies = []
    burst(fleet, "racing", replies)
    assert {reply.status_code for reply in replies} == {200, 429}
    assert len(provider.seen) == sum(reply.is_success for reply in replies)
    assert spent(redis, "racing") == billed(replies) < LIMIT


def test_a_killed_workers_hold_ages_out(provider, redis):
    per = 2
    with worker(provider, redis, per) as (process, url), ThreadPoolExecutor() as pool:
        assert post(url, "warm-up").is_success
        provider.paused, sent = True, time.monotonic()
        call = pool.submit(post, url, "killed")
        wait_until(lambda: len(provider.seen) == 2, "the provider has the request")
        process.kill()
        with pytest.raises(httpx2.TransportError):
            call.result()
    wait_until(lambda: spent(redis, "killed", per) == 0, "the hold ages out")
    assert time.monotonic() - sent >= per


@pytest.mark.parametrize("keep_data", [True, False])
def test_a_redis_restart_is_survived(provider, redis, fleet, keep_data):
    key = f"restart, {keep_data}"
    assert all(post(url, key).is_success for url in fleet)
    redis.restart(keep_data)
    assert all(post(url, key).is_success for url in fleet)
    assert spent(redis, key) == BILL * len(fleet) * (2 if keep_data else 1)


@contextmanager
def gateway_on_own_redis(provider, **options):
    with RedisServer() as redis:
        budget = Budget(LIMIT, per=HOUR, store=RedisStore(redis.url, timeout=PATIENCE, **options))
        with serving(GuardMiddleware(forwarder(provider.url), guard=Guard(budget=budget))) as url:
            yield redis, url + PATHS[CHAT]


def test_an_outage_loses_no_reply_refuses_new_calls_and_ends_by_itself(provider):
    with gateway_on_own_redis(provider) as (redis, url), ThreadPoolExecutor() as pool:
        provider.paused = True
        call = pool.submit(post, url)
        wait_until(lambda: provider.seen, "the provider has the request")
        redis.stop()
        provider.paused = False
        assert call.result().json() == Answer().body()

        refusal = post(url)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (503, "1")
        assert refusal.json()["error"]["code"] == "ai_budget_unavailable"
        assert str(redis.port) not in refusal.text
        assert len(provider.seen) == 1

        redis.start()
        wait_until(lambda: post(url).is_success, "the gateway recovers")


def test_fail_open_lets_calls_through_an_outage(provider):
    with gateway_on_own_redis(provider, fail_open=True) as (redis, url):
        redis.stop()
        reply = post(url)
    assert reply.json() == Answer().body()
    assert "x-ratelimit-remaining-tokens" not in reply.headers


def test_a_client_that_hangs_up_mid_stream_is_settled_on_redis(provider, redis, fleet):
    provider.paused = True
    options = {"json": BODY | {"stream": True}, "headers": {"x-api-key": "gone"}}
    with httpx2.stream("POST", fleet[0], **options, timeout=PATIENCE, trust_env=False) as reply:
        assert any("at nine." in line for line in reply.iter_lines())
    wait_until(lambda: spent(redis, "gone") < BODY["max_tokens"], "the hold is settled")
    assert spent(redis, "gone") > tokguard.estimate(BODY).tokens
