"""`tokguard.otel.recorder`, behind the middleware, read through the OpenTelemetry SDK."""

import subprocess
import sys
from decimal import Decimal

import pytest
import tokguard
from cache_requests import CLAUDE, PRICES, Agent, bill
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from provider_replies import CHAT, PATHS, Answer, dumps, request
from starlette.responses import Response
from starlette.testclient import TestClient
from tokguard import Budget, Guard, Usage
from tokguard.asgi import Decision, GuardMiddleware

LABELS = {
    "gen_ai.operation.name": "chat",
    "gen_ai.provider.name": "openai",
    "gen_ai.request.model": "gpt-4o",
}
USAGE, EACH = "gen_ai.client.inference.usage.", "gen_ai.client.inference.operation."


class Metrics:
    def __init__(self):
        self._reader = InMemoryMetricReader()
        provider = MeterProvider(metric_readers=[self._reader], shutdown_on_exit=False)
        self.record = tokguard.otel.recorder(meter_provider=provider)

    def points(self):
        """Each instrument's total, by the labels that it has beyond `LABELS`."""
        [scope] = self._reader.get_metrics_data().resource_metrics[0].scope_metrics
        return {
            (metric.name, *(v for k, v in point.attributes.items() if LABELS.get(k) != v)): (
                point.sum if hasattr(point, "sum") else point.value
            )
            for metric in scope.metrics
            for point in metric.data.data_points
        }


@pytest.fixture
def metrics():
    return Metrics()


def test_what_two_calls_and_a_refusal_record(metrics):
    budgets = [
        Budget(2, unit="requests", per=3600, by="key", name="rate"),
        Budget(0, unit="output", by="key", name="trial", enforce=False),
    ]
    app = GuardMiddleware(
        Response(dumps(Answer().body())),
        guard=Guard(budget=budgets),
        holder=lambda scope: {"key": "sk-secret"},
        on_decision=metrics.record,
    )
    client = TestClient(app)
    assert [client.post(PATHS[CHAT], json=request()).status_code for _ in "abc"] == [200, 200, 429]
    points = metrics.points()
    first_ratio = Answer().input / tokguard.estimate(request()).tokens
    assert points == {
        ("tokguard.requests", "admitted"): 2,
        ("tokguard.requests", "refused", "ai_budget_exceeded"): 1,
        ("gen_ai.client.token.usage", "input"): 2 * Answer().input,
        ("gen_ai.client.token.usage", "output"): 2 * Answer().output,
        (f"{USAGE}input_tokens", "unknown"): 2 * Answer().input,
        (f"{USAGE}output_tokens", "unknown"): 2 * Answer().output,
        (f"{EACH}input_tokens",): 2 * Answer().input,
        (f"{EACH}output_tokens",): 2 * Answer().output,
        ("tokguard.cost",): pytest.approx(2 * float(tokguard.cost(Answer().body(), "gpt-4o"))),
        ("tokguard.budget.refusals", "rate"): 1,
        ("tokguard.budget.would_refuse", "trial"): 3,
        ("tokguard.estimate.ratio",): pytest.approx(first_ratio + 1),  # the second has a bill
    }
    assert "secret" not in repr(points)


def test_a_wait_an_outage_and_a_charge_that_is_no_bill(metrics):
    guessed, estimate = Usage(9, 1, estimated=True), tokguard.estimate(request())
    metrics.record(Decision("ada", CHAT, 200, estimate, guessed, unchecked=True, waited=1.5))
    assert metrics.points() == {
        ("tokguard.requests", "unchecked"): 1,
        ("tokguard.budget.wait",): 1.5,
        ("gen_ai.client.token.usage", "input"): 9,
        ("gen_ai.client.token.usage", "output"): 1,
        (f"{EACH}input_tokens",): 0,
        (f"{EACH}output_tokens",): 0,
    }


def test_tokens_by_kind(metrics):
    usage = Usage(900, 50, 600, 20, cache_write_tokens=100, input_audio_tokens=200)
    metrics.record(Decision("ada", CHAT, 200, None, usage))
    metrics.record(Decision("ada", CHAT, 529, None))
    points = metrics.points()
    assert {key: tokens for key, tokens in points.items() if key[0].startswith(USAGE)} == {
        (f"{USAGE}input_tokens", "audio"): 200,
        (f"{USAGE}input_tokens", "unknown"): 700,
        (f"{USAGE}cache_read.input_tokens", "unknown"): 600,
        (f"{USAGE}cache_write.input_tokens", "unknown"): 100,
        (f"{USAGE}output_tokens", "unknown"): 50,
        (f"{USAGE}reasoning.output_tokens",): 20,
    }
    assert points[f"{EACH}input_tokens", "529"] == 0


@pytest.mark.parametrize(
    ("path", "body", "provider", "instrument"),
    [
        (
            "/v1beta/models/gemini-embedding-001:embedContent",
            {"content": {"parts": [{"text": "Hi"}]}},
            ("embeddings", "gcp.gemini"),
            "gen_ai.client.embeddings.operation.input_tokens",
        ),
        (
            "/model/amazon.titan-embed-text-v2:0/invoke",
            {"inputText": "Hi"},
            ("embeddings", "aws.bedrock"),
            "gen_ai.client.embeddings.operation.input_tokens",
        ),
        (
            "/model/us.anthropic.claude-sonnet-4-5-20250929-v1:0/invoke",
            {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 9, **request(cap=None)},
            ("aws.bedrock",),
            f"{EACH}input_tokens",
        ),
    ],
    ids=["Gemini", "Titan", "Claude on Bedrock"],
)
def test_the_provider_is_the_host(metrics, path, body, provider, instrument):
    reply = Response(dumps({"usage": {"input_tokens": 7, "output_tokens": 0}}))
    app = GuardMiddleware(reply, guard=Guard(), holder=lambda _: "ada", on_decision=metrics.record)
    body = {key: value for key, value in body.items() if key != "model"}
    assert TestClient(app).post(path, json=body).status_code == 200
    assert [
        value for key, value in metrics.points().items() if key[:-1] == (instrument, *provider)
    ] == [7]


def test_a_cache_miss_and_an_alert(metrics):
    tokguard.models.register("metered-claude", like="claude-sonnet-4-5", prices=PRICES)
    guard = Guard(budget=Budget(4, unit="requests", per=None, name="trial", alerts=(0.5,)))
    body = Agent(CLAUDE, model="metered-claude").request()
    for sent in (body, body | {"system": "Other"}):
        with guard.admit(sent) as call:
            call.feed(bill(sent))
        metrics.record(call.decision(200))
    miss, labels = call.cache_miss, ("anthropic", "metered-claude")
    points = metrics.points()
    assert points[("tokguard.cache.misses", *labels, "changed")] == 1
    assert points[("tokguard.cache.lost_tokens", *labels, "changed")] == miss.tokens
    assert points[("tokguard.cache.lost_cost", *labels, "changed")] == float(miss.cost) > 0
    assert points[("tokguard.budget.alerts", *labels, "trial", "0.5")] == 1


def test_a_late_bill_is_no_request_and_its_refund_is_counted_apart(metrics):
    metrics.record(Decision("ada", CHAT, 200, None, Usage(9, 900, estimated=True), cost=Decimal(3)))
    metrics.record(Decision("ada", CHAT, 200, None, cost=Decimal(-2), late_bill=Usage(9, 300)))
    points = metrics.points()
    assert points["tokguard.requests", "admitted"] == 1
    assert (points["tokguard.cost",], points["tokguard.cost.refunded",]) == (3, 2)
    assert points[f"{USAGE}output_tokens", "unknown"] == 300


def test_made_up_models_neither_grow_the_labels_nor_crowd_out_real_ones(metrics):
    for number in range(300):
        metrics.record(Decision("ada", CHAT, 404, None, model=f"made-up-{number}"))
    metrics.record(Decision("ada", CHAT, 200, None, model="gpt-5"))
    points = metrics.points()
    assert sum(name == "tokguard.requests" for name, *_ in points) == 102
    assert points["tokguard.requests", "_OTHER", "admitted"] == 200
    assert points["tokguard.requests", "gpt-5", "admitted"] == 1


def test_a_missing_package_names_the_extra():
    code = "import sys; sys.modules['opentelemetry'] = None; import tokguard.otel"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '.[otel]'" in result.stderr


def test_a_charge_and_a_credit_count_as_dollars_of_their_budget_and_as_no_request(metrics):
    budget = Budget(5, unit="usd", per=None, name="monthly")
    guard = Guard(budget=budget, on_decision=metrics.record)
    guard.budgets[0].charge("ada", 2)
    guard.budgets[0].credit("ada", 0.5)
    assert metrics.points() == {
        ("tokguard.cost", "_OTHER", "_OTHER", "monthly"): 2,
        ("tokguard.cost.refunded", "_OTHER", "_OTHER", "monthly"): 0.5,
    }
