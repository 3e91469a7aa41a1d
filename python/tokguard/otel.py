"""OpenTelemetry metrics of guarded requests. docs/rollout.md lists the instruments."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import TYPE_CHECKING

from ._errors import BudgetExceeded, UnknownModelError
from ._prices import cost, require_prices
from ._usage import Usage, last_pass

try:
    from opentelemetry import metrics
except ModuleNotFoundError as error:
    raise ImportError("tokguard.otel needs OpenTelemetry: pip install 'tokguard[otel]'") from error

if TYPE_CHECKING:
    from ._http.decision import Decision

__all__ = ["recorder"]

# The operation and the provider that the GenAI conventions name for each API.
_CONVENTIONS = {
    "anthropic-messages": ("chat", "anthropic"),
    "bedrock-converse": ("chat", "aws.bedrock"),
    "gemini": ("generate_content", "gcp.gen_ai"),
    "gemini-interactions": ("generate_content", "gcp.gen_ai"),
    "ollama-chat": ("chat", "ollama"),
    "openai-chat": ("chat", "openai"),
    "openai-completions": ("text_completion", "openai"),
    "openai-embeddings": ("embeddings", "openai"),
    "openai-responses": ("chat", "openai"),
}
_OTHER = "_OTHER"
_TOKEN_BOUNDS = [4**power for power in range(14)]  # as the conventions advise
_WAIT_BOUNDS = [0.01 * 2**power for power in range(14)]
_RATIO_BOUNDS = [0.5, 0.8, 0.9, 0.95, 0.99, 1.01, 1.05, 1.1, 1.25, 1.5, 2, 4]
# Callers choose the model's name, so the names that become labels are bounded. Most of the places
# are kept for names that a provider has served.
_MOST_MODELS, _MOST_UNSERVED_MODELS, _LONGEST_MODEL = 500, 100, 200


def recorder(*, meter_provider: metrics.MeterProvider | None = None) -> Callable[[Decision], None]:
    """An `on_decision` that records tokens, dollars, refusals, waits and the estimate's error.

    `meter_provider` defaults to the global one, which may be set later. No label holds a holder.
    """
    with suppress(ValueError):  # with no prices, only a cost that a provider reports is recorded
        require_prices()  # loading them would hold up the first request
    return _Recorder(metrics.get_meter("tokguard", meter_provider=meter_provider))


class _Recorder:
    def __init__(self, meter: metrics.Meter) -> None:
        self._models: set[str] = set()
        self._requests = meter.create_counter("tokguard.requests", "{request}", "Guarded requests")
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage",
            "{token}",
            "Number of input and output tokens used.",
            explicit_bucket_boundaries_advisory=_TOKEN_BOUNDS,
        )
        self._cost = meter.create_counter("tokguard.cost", "{USD}", "US dollars charged")
        self._refusals = meter.create_counter(
            "tokguard.budget.refusals", "{request}", "Requests that a budget refused"
        )
        self._would_refuse = meter.create_counter(
            "tokguard.budget.would_refuse",
            "{request}",
            "Requests for which a budget had no room, though it did not refuse them",
        )
        self._waits = meter.create_histogram(
            "tokguard.budget.wait",
            "s",
            "How long a request waited for room in a budget",
            explicit_bucket_boundaries_advisory=_WAIT_BOUNDS,
        )
        self._ratios = meter.create_histogram(
            "tokguard.estimate.ratio",
            "1",
            "The input tokens that were billed, over the estimate",
            explicit_bucket_boundaries_advisory=_RATIO_BOUNDS,
        )

    def __call__(self, decision: Decision) -> None:
        labels = self._labels(decision)
        outcome = {"tokguard.outcome": "unchecked" if decision.unchecked else "admitted"}
        if (error := decision.error) is not None:
            kind = getattr(error, "code", type(error).__name__)
            outcome = {"tokguard.outcome": "refused", "error.type": kind}
        self._requests.add(1, labels | outcome)
        # A request is refused by one budget, whatever the others would have done.
        refuser = error.budget if isinstance(error, BudgetExceeded) else None
        for name in decision.exceeded:
            counter = self._refusals if name == refuser else self._would_refuse
            counter.add(1, labels | {"tokguard.budget": name})
        if decision.waited:
            self._waits.record(decision.waited, labels)
        if decision.usage is not None:
            self._record_bill(decision, decision.usage, labels)

    def _record_bill(self, decision: Decision, usage: Usage, labels: dict[str, str]) -> None:
        self._tokens.record(usage.input_tokens, labels | {"gen_ai.token.type": "input"})
        self._tokens.record(usage.output_tokens, labels | {"gen_ai.token.type": "output"})
        if (dollars := _dollars(decision, usage)) is not None:
            self._cost.add(float(dollars), labels)
        # Only the provider's own figure for the request as sent says how good an estimate is.
        prompt = None if usage.estimated or usage.server_work else last_pass(usage)
        if prompt and decision.estimate and decision.estimate.tokens:
            self._ratios.record(prompt.input_tokens / decision.estimate.tokens, labels)

    def _labels(self, decision: Decision) -> dict[str, str]:
        operation, provider = _CONVENTIONS.get(decision.api or "", (_OTHER, _OTHER))
        labels = {"gen_ai.operation.name": operation, "gen_ai.provider.name": provider}
        if model := decision.model:
            most = _MOST_MODELS if decision.status_code == 200 else _MOST_UNSERVED_MODELS
            if len(self._models) < most and len(model) <= _LONGEST_MODEL:
                self._models.add(model)
            labels["gen_ai.request.model"] = model if model in self._models else _OTHER
        return labels


def _dollars(decision: Decision, usage: Usage) -> Decimal | None:
    if decision.cost is not None:
        return decision.cost
    if decision.model is None:
        return usage.reported_cost
    try:
        return cost(usage, decision.model)
    except UnknownModelError:
        return None
