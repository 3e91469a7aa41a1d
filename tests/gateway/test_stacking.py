"""A request that passes the same guard twice is charged once."""

import httpx2
import pytest
from asgi_driver import Gateway, replying
from provider_replies import CHAT, PATHS, Answer, dumps, request
from tokguard import Budget, Guard, cost
from tokguard.asgi import GuardMiddleware
from tokguard.transport import AsyncGuardTransport, GuardTransport

BILL = 42
EMBEDDING = "/v1/embeddings", {"model": "text-embedding-3-small", "input": "Hi"}
COMPLETION = PATHS[CHAT], request()


@pytest.fixture
def budget():
    return Budget(10_000)


@pytest.mark.parametrize(
    ("outer", "inner", "spent"),
    [("ada", "ada", [BILL, 0]), ("ada", "default", [BILL, 0]), ("ada", "red", [BILL, BILL])],
    ids=["one holder", "no holder inside", "two accounts on purpose"],
)
def test_stacked_middlewares(budget, outer, inner, spent):
    guard, app = Guard(budget=budget), replying(dumps(Answer().body()))
    between = Guard(budget=(its_own := Budget(10_000)))
    gateway = Gateway(guard=guard, holder=outer)
    inside = GuardMiddleware(app, guard=guard, holder=inner, on_decision=gateway.decisions.append)
    gateway.middleware.app = GuardMiddleware(inside, guard=between)
    assert gateway.post().status == 200
    assert [budget.status(name).used for name in ("ada", "red")] == spent
    assert (budget.status("default").used, its_own.status("default").used) == (0, BILL)
    assert sum(each.usage.total_tokens for each in gateway.decisions) == sum(spent)


@pytest.mark.parametrize(
    ("calls", "statuses", "charges"),
    [
        ([COMPLETION], [200], 1),
        ([COMPLETION] * 2, [500, 200], 1),
        ([COMPLETION] * 3, [200] * 3, 3),
        ([EMBEDDING, COMPLETION], [200] * 2, 2),
    ],
    ids=["one call", "a retry", "an agent's loop", "a search first"],
)
def test_a_middleware_over_a_transport_charges_each_call_to_the_provider_once(
    budget, calls, statuses, charges
):
    async def app(scope, receive, send):
        transport = AsyncGuardTransport(guard, transport=httpx2.MockTransport(answer))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            for path, body in calls:
                reply = await client.post(path, json=body)
        await replying(reply.content)(scope, receive, send)

    def answer(_):
        return httpx2.Response(next(left), json=Answer().body())

    guard, left = Guard(budget=budget), iter(statuses)
    Gateway(app, guard=guard).post()
    assert budget.status("default").used == charges * BILL


def calling(guard, *provider_replies, then):
    """An application that makes one call for each reply, and `then` answers its own client."""

    async def app(scope, receive, send):
        transport = AsyncGuardTransport(guard, transport=httpx2.MockTransport(answer))
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            for reply in provider_replies:
                await client.post(PATHS[CHAT], json=request() | {"model": reply["model"]})
        await then(scope, receive, send)

    def answer(_):
        return httpx2.Response(200, json=next(left))

    left = iter(provider_replies)
    return app


def test_each_of_an_applications_calls_is_charged_its_own_bill():
    screening = Answer(input=100, output=1).body() | {"model": "gpt-4o-mini"}
    answer, budget = Answer(input=5000, output=90).body(), Budget(1, unit="usd", per=None)
    guard = Guard(budget=budget)
    Gateway(calling(guard, screening, answer, then=replying(dumps(answer))), guard=guard).post()
    assert budget.status("default").used == cost(screening, "gpt-4o-mini") + cost(answer, "gpt-4o")


@pytest.mark.parametrize("status", [200, 400], ids=["rewritten", "blocked"])
def test_a_bill_that_the_application_leaves_out_is_still_charged(budget, status):
    guard, own = Guard(budget=budget), replying(b'{"text": "No."}', status=status)
    gateway = Gateway(calling(guard, Answer().body(), then=own), guard=guard)
    gateway.post()
    assert budget.status("default").used == gateway.decisions[0].usage.total_tokens == BILL


def test_a_screening_call_has_its_own_price_and_is_not_taken_for_the_requests_size():
    screening = Answer(input=1000, output=10).body() | {"model": "gpt-4o-mini"}
    budget, body = Budget(1, unit="usd", per=None), request(CHAT, " word" * 1500)
    guard, blocked = Guard(budget=budget), replying(b"No.", status=400)
    Gateway(calling(guard, screening, then=blocked), guard=guard).post(body)
    assert budget.status("default").used == cost(screening, "gpt-4o-mini")
    assert guard.estimate(body).tokens > 1500


def test_a_blocked_reply_is_charged_for_its_image_tool():
    image = {"input_tokens": 100, "output_tokens": 1000}
    painted = Answer().body() | {"tool_usage": {"image_gen": image}}
    guard = Guard(budget=(budget := Budget(1, unit="usd", per=None)))
    Gateway(calling(guard, painted, then=replying(b"No.", status=400)), guard=guard).post()
    assert budget.status("default").used == cost(painted, "gpt-4o") > 0.03


def test_a_reply_that_came_through_no_transport_is_charged_after_side_calls(budget):
    guard, side = Guard(budget=budget), Answer().body()
    main = replying(dumps(Answer(input=4900, output=100).body()))
    Gateway(calling(guard, side, side, then=main), guard=guard).post()
    assert budget.status("default").used == 5000 + BILL


@pytest.mark.parametrize("inner", ["ada", "red"], ids=["one holder", "two holders"])
@pytest.mark.parametrize("further", [0, 1000], ids=["blocked", "two calls"])
def test_each_of_two_middlewares_gets_the_bill_that_a_transport_saw(budget, inner, further):
    guard, last = Guard(budget=budget), Answer(input=900, output=100).body()
    app = calling(guard, Answer().body(), then=replying(b"No.", status=400))
    if further:
        app = calling(guard, Answer().body(), last, then=replying(dumps(last)))
    gateway = Gateway(guard=guard, holder="ada")
    gateway.middleware.app = GuardMiddleware(app, guard=guard, holder=inner)
    gateway.post()
    spent = [budget.status(name).used for name in ("ada", inner, "default")]
    assert spent == [BILL, BILL, further]


def test_stacked_transports(budget):
    guard, inner = (
        Guard(budget=budget),
        httpx2.MockTransport(lambda _: httpx2.Response(200, json=Answer().body())),
    )
    with httpx2.Client(
        transport=GuardTransport(guard, transport=GuardTransport(guard, transport=inner))
    ) as client:
        for _ in range(2):
            client.post("http://127.0.0.1" + PATHS[CHAT], json=request())
    assert budget.status("default").used == 2 * BILL
