"""All that the middleware adds to a 60 KB request, beside parsing that request once."""

import inspect
import json
import random
from contextlib import suppress

import pytest
from provider_replies import CHAT, PATHS, Answer, dumps, request
from tokguard import Budget, Guard
from tokguard.asgi import GuardMiddleware

SIZE = 60_000
WORDS = {
    "prose": inspect.getdoc(random).split() + inspect.getdoc(json).split("\n\n")[1].split(),
    "code": inspect.getsource(json.decoder).splitlines(keepends=True),
}
HEADERS = {
    b"host": b"gateway.example",
    b"accept": b"application/json",
    b"accept-encoding": b"gzip, deflate",
    b"authorization": b"Bearer sk-ada",
    b"content-type": b"application/json",
    b"content-length": b"%d" % SIZE,
    b"user-agent": b"OpenAI/Python",
}
REPLY = dumps(Answer(input=15_000, pieces=["A sentence of the answer. "] * 30).body())


async def app(scope, receive, send):
    await receive()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(REPLY))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": REPLY})


def fresh_body(rng, kind, turns):
    """Text that no memo or recorded bill has seen."""
    each = SIZE // turns - 32
    texts = (" ".join(rng.choices(WORDS[kind], k=each // 4))[:each] for _ in range(turns))
    return dumps(request(CHAT, *texts))


@pytest.mark.parametrize(("kind", "turns"), [("prose", 121), ("code", 41), ("prose", 1)])
def test_a_60_kb_request(race, kind, turns):
    rng, budget = random.Random(0), Budget(10**15)
    guarded = GuardMiddleware(
        app, guard=Guard(budget=budget), holder=lambda s: dict(s["headers"])[b"authorization"]
    )

    async def send(message):
        assert message.get("status", 200) == 200

    def serve(body):
        async def receive():
            return {"type": "http.request", "body": body}

        scope = {"type": "http", "method": "POST", "path": PATHS[CHAT]}
        with suppress(StopIteration):  # nothing here waits, so no event loop is timed
            guarded(scope | {"headers": list(HEADERS.items())}, receive, send).send(None)
            raise AssertionError("the request did not finish")

    race(
        f"middleware on 60 KB of {kind} in {turns} messages (target: half as fast as json.loads)",
        {"tokguard": serve, "json.loads": json.loads},
        lambda: fresh_body(rng, kind, turns),
    )
    assert budget.remaining("Bearer sk-ada") < 10**15
