"""`tokguard.otel.recorder`, behind the middleware, read through the OpenTelemetry SDK."""

import subprocess
import sys

import pytest
import tokguard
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
    }


def test_made_up_models_neither_grow_the_labels_nor_crowd_out_real_ones(metrics):
    for number in range(300):
        metrics.record(Decision("ada", CHAT, 404, None, model=f"made-up-{number}"))
    metrics.record(Decision("ada", CHAT, 200, None, model="gpt-5"))
    points = metrics.points()
    assert len(points) == 102
    assert points["tokguard.requests", "_OTHER", "admitted"] == 200
    assert points["tokguard.requests", "gpt-5", "admitted"] == 1


def test_a_missing_package_names_the_extra():
    code = "import sys; sys.modules['opentelemetry'] = None; import tokguard.otel"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "tokguard[otel]" in result.stderr
