"""The hook, called in process as a LiteLLM proxy calls it."""

import asyncio
import threading

import httpx2
import pytest
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from provider_replies import CHAT, MESSAGES, PATHS, Answer, request
from tokguard import Budget, Guard
from tokguard.litellm import GuardHook
from tokguard.transport import AsyncGuardTransport

AUTH = UserAPIKeyAuth(api_key="k")


class Logging:
    """Stands for the object that LiteLLM keeps for as long as a request lasts."""


def proxied(body, length=100):
    record = {"headers": {"content-length": str(length)}}
    return body | {"proxy_server_request": record, "litellm_logging_obj": Logging()}


def hooked(budget, **options):
    decisions = []
    hook = GuardHook(Guard(budget=budget), holder="ada", on_decision=decisions.append, **options)
    return hook, decisions


async def call(hook, data, call_type="acompletion", reply=None, auth=AUTH):
    await hook.async_pre_call_hook(auth, None, data, call_type)
    await hook.async_post_call_success_hook(data, auth, reply or Answer().body())


def test_each_call_has_a_decision():
    hook, decisions = hooked(Budget(1000))
    asyncio.run(call(hook, proxied(request())))
    with pytest.raises(ProxyException) as refusal:
        asyncio.run(call(hook, proxied(request(cap=1000))))
    assert "over the budget" in refusal.value.message or "your budget" in refusal.value.message
    assert [(each.status_code, each.admitted) for each in decisions] == [(200, True), (429, False)]
    assert decisions[0].usage.total_tokens == 42


@pytest.mark.parametrize("call_type", ["embedding", "aembedding", "embeddings"])
def test_litellms_own_call_is_served_and_leaves_no_hold(call_type):
    hook, decisions = hooked(budget := Budget(1000))
    data = {"model": "text-embedding-3-small", "input": ["Find a tool"], "metadata": {}}
    asyncio.run(hook.async_pre_call_hook(AUTH, None, data, call_type))
    status = budget.status("ada")
    assert (status.held, status.spent) == (0, decisions[0].estimate.tokens)


@pytest.mark.parametrize(
    ("call_type", "path"),
    [
        ("_aresponses_websocket", None),
        ("_arealtime", None),
        ("aspeech", None),
        ("acreate_batch", None),
        ("pass_through_endpoint", "/anthropic/v1/messages"),
    ],
)
def test_a_quota_refuses_what_the_hook_cannot_meter(call_type, path):
    quota, auth = Budget(1000, per=None), UserAPIKeyAuth(api_key="k", request_route=path)
    with pytest.raises(ProxyException) as refusal:
        asyncio.run(call(hooked(quota)[0], proxied(request()), call_type, auth=auth))
    assert (refusal.value.code, refusal.value.type) == ("403", "unmetered_route")
    hook, decisions = hooked(quota, unmetered="pass")
    asyncio.run(call(hook, proxied(request()), call_type, auth=auth))
    assert [(each.admitted, each.usage) for each in decisions] == [(True, None)]


def test_a_quota_refuses_a_request_to_several_models():
    with pytest.raises(ProxyException) as refusal:
        asyncio.run(call(hooked(Budget(1000, per=None))[0], proxied(request() | {"model": "a,b"})))
    assert refusal.value.type == "unmetered_route"


def test_an_image_whose_request_ends_unseen_frees_its_slot():
    async def proxy():
        data = {"model": "gpt-image-1", "prompt": "A train", "proxy_server_request": {}}
        await asyncio.create_task(serve(data))
        while not decisions:
            await asyncio.sleep(0)

    async def serve(data):
        await hook.async_pre_call_hook(AUTH, None, data, "image_generation")
        assert slots.status("ada").used == 1

    hook, decisions = hooked(slots := Budget(1, unit="concurrent"))
    asyncio.run(asyncio.wait_for(proxy(), 60))
    assert (slots.status("ada").used, decisions[0].usage.estimated) == (0, True)


@pytest.mark.parametrize(
    "key",
    ["sk-1234", "x7Kq9mZ2pL4vN8rT1wY6bC3d", "open-sesame", "2fc3e701-c6c7-4910-8aac-ba0246491bf4"],
)
def test_the_log_has_litellms_hash_of_a_key_and_never_the_key(key):
    decisions, auth = [], UserAPIKeyAuth(api_key=key)
    hook = GuardHook(Guard(), on_decision=decisions.append)
    asyncio.run(call(hook, proxied(request()), auth=auth))
    logged = decisions[0].to_dict()["holder"]
    assert key not in logged
    assert (logged == auth.api_key) == key.startswith("sk-")


def test_a_free_call_passes_a_spent_quota():
    hook, decisions = hooked(Budget(0, per=None))
    for call_type in ("aget_responses", "moderation", "pass_through_endpoint"):
        asyncio.run(call(hook, proxied({"input": "Hi"}), call_type))
    assert decisions == []


def test_an_image_is_charged_from_its_reply():
    hook, _ = hooked(budget := Budget(10_000, per=None))
    reply = {"data": [], "usage": {"input_tokens": 50, "output_tokens": 4160}}
    data = proxied({"model": "gpt-image-1", "prompt": "A train"})
    asyncio.run(call(hook, data, "image_generation", reply))
    assert budget.status("ada").used == 4210


def test_a_client_that_stops_at_the_finish_reason_is_charged_the_bill():
    async def provider():
        for event in Answer(output=6000).events():
            yield event

    async def stream():
        await hook.async_pre_call_hook(AUTH, None, data, "acompletion")
        chunks = hook.async_post_call_streaming_iterator_hook(AUTH, provider(), data)
        while not (await anext(chunks))["choices"][0].get("finish_reason"):
            pass
        await chunks.aclose()

    hook, _ = hooked(budget := Budget(10_000))
    data = proxied(request(cap=8000) | {"stream": True})
    asyncio.run(stream())
    assert budget.status("ada").used == 6012


@pytest.mark.parametrize("grace", [0, 60], ids=["the wait is over", "the stream fails"])
def test_events_that_wait_for_the_bill_still_reach_the_client(monkeypatch, grace):
    async def provider():
        for event in events:
            yield event
        seen_before_the_end.extend(seen)
        raise ConnectionError

    async def stream():
        await hook.async_pre_call_hook(AUTH, None, data, "anthropic_messages")
        async for event in hook.async_post_call_streaming_iterator_hook(AUTH, provider(), data):
            seen.append(event)

    monkeypatch.setattr("tokguard.litellm.BILL_GRACE", grace)
    events, seen, seen_before_the_end = [*Answer(MESSAGES).events()[:-1], {"type": "ping"}], [], []
    hook, data = hooked(Budget(10_000))[0], proxied(request(MESSAGES) | {"stream": True})
    with pytest.raises(ConnectionError):
        asyncio.run(stream())
    assert (seen, seen_before_the_end) == (events, events[:-2] if grace else events)


@pytest.mark.parametrize(("length", "on_the_loop"), [(100, True), (10**6, False)])
def test_a_large_body_is_counted_off_the_event_loop(length, on_the_loop):
    class Message:
        def model_dump(self, **_):
            readers.add(threading.current_thread())
            return {"role": "user", "content": "Hi"}

    readers, data = set(), proxied(request() | {"messages": [Message()]}, length)
    asyncio.run(call(hooked(Budget(1000))[0], data))
    assert len(readers) == 1
    assert (threading.current_thread() in readers) == on_the_loop


def test_calls_that_one_task_opens_are_each_held():
    async def open_three():
        for data in calls:
            await hook.async_pre_call_hook(AUTH, None, data, "acompletion")

    hook, _ = hooked(slots := Budget(5, unit="concurrent"))
    calls = [proxied(request()) for _ in range(3)]
    asyncio.run(open_three())
    assert slots.status("ada").used == 3


def test_a_hook_over_a_transport_charges_once():
    async def proxy():
        await hook.async_pre_call_hook(AUTH, None, data, "acompletion")
        async with httpx2.AsyncClient(transport=AsyncGuardTransport(guard, transport=mock)) as http:
            reply = await http.post("http://127.0.0.1" + PATHS[CHAT], json=request())
        await hook.async_post_call_success_hook(data, AUTH, reply.json())

    guard, data = Guard(budget=(budget := Budget(1000))), proxied(request())
    hook = GuardHook(guard, holder="ada")
    mock = httpx2.MockTransport(lambda _: httpx2.Response(200, json=Answer().body()))
    asyncio.run(proxy())
    assert (budget.status("ada").used, budget.status("default").used) == (42, 0)
