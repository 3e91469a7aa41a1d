"""OpenTelemetry metrics of guarded requests. docs/metrics.md lists the instruments."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ._errors import BudgetExceeded
from ._prices import require_prices
from ._usage import Usage, last_pass

try:
    from opentelemetry import metrics
except ModuleNotFoundError as error:
    raise ImportError(
        "tokguard.otel needs OpenTelemetry: run pip install '.[otel]' in a clone of tokguard"
    ) from error

if TYPE_CHECKING:
    from ._guard import Decision

__all__ = ["recorder"]

# The operation that the GenAI conventions name for each API, and the provider that stands in when
# the host is not known.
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
# The hosts that the conventions spell otherwise.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "moonshot": "moonshot_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
_OTHER = "_OTHER"
_TOKEN_BOUNDS = [4**power for power in range(14)]  # as the conventions advise
_WAIT_BOUNDS = [0.01 * 2**power for power in range(14)]
_RATIO_BOUNDS = [0.5, 0.8, 0.9, 0.95, 0.99, 1.01, 1.05, 1.1, 1.25, 1.5, 2, 4]
# Callers choose the model's name, so the names that become labels are bounded. Most of the places
# are kept for names that a provider has served.
_MOST_MODELS, _MOST_UNSERVED_MODELS, _LONGEST_MODEL = 500, 100, 200


def recorder(*, meter_provider: metrics.MeterProvider | None = None) -> Callable[[Decision], None]:
    """An `on_decision` that records tokens, dollars, cache misses, refusals, waits and alerts.

    `meter_provider` defaults to the global one, which may be set later. No label holds a holder.
    """
    with suppress(ValueError):  # with no prices, only a cost that a provider reports is recorded
        require_prices()  # loading them would hold up the first request
    return _Recorder(metrics.get_meter("tokguard", meter_provider=meter_provider))


class _Recorder:
    def __init__(self, meter: metrics.Meter) -> None:
        self._models: set[str] = set()
        self._tokens = _TokenMetrics(meter)
        self._requests = meter.create_counter("tokguard.requests", "{request}", "Guarded requests")
        self._cost = meter.create_counter("tokguard.cost", "{USD}", "US dollars charged")
        self._refunds = meter.create_counter(
            "tokguard.cost.refunded", "{USD}", "US dollars given back by a late bill or a credit"
        )
        self._misses = meter.create_counter(
            "tokguard.cache.misses", "{request}", "Requests that missed the prompt cache"
        )
        self._lost_tokens = meter.create_counter(
            "tokguard.cache.lost_tokens", "{token}", "Tokens that were paid for again"
        )
        self._lost_cost = meter.create_counter(
            "tokguard.cache.lost_cost", "{USD}", "US dollars that hits would have saved"
        )
        self._refusals = meter.create_counter(
            "tokguard.budget.refusals", "{request}", "Requests that a budget refused"
        )
        self._would_refuse = meter.create_counter(
            "tokguard.budget.would_refuse",
            "{request}",
            "Requests for which a budget had no room, though it did not refuse them",
        )
        self._alerts = meter.create_counter(
            "tokguard.budget.alerts", "{alert}", "Accounts that reached a share of their budget"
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
        if decision.budget is not None:
            labels["tokguard.budget"] = decision.budget
        elif decision.late_bill is None:
            self._record_request(decision, labels)
        self._tokens.record(decision, labels)
        if decision.cost is not None:
            counter = self._refunds if decision.cost < 0 else self._cost
            counter.add(abs(float(decision.cost)), labels)
        for name, share in decision.alerts:
            alert = {"tokguard.budget": name, "tokguard.budget.share": f"{share:g}"}
            self._alerts.add(1, labels | alert)
        if (miss := decision.cache_miss) is not None:
            by_cause = labels | {"tokguard.cache.cause": miss.cause}
            self._misses.add(1, by_cause)
            self._lost_tokens.add(miss.tokens, by_cause)
            if miss.cost is not None:
                self._lost_cost.add(float(miss.cost), by_cause)

    def _record_request(self, decision: Decision, labels: dict[str, str]) -> None:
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
        # Only the provider's own figure for the request as sent says how good an estimate is.
        usage, estimate = decision.usage, decision.estimate
        prompt = None if not usage or usage.estimated or usage.server_work else last_pass(usage)
        if prompt and estimate and estimate.tokens:
            self._ratios.record(prompt.input_tokens / estimate.tokens, labels)

    def _labels(self, decision: Decision) -> dict[str, str]:
        operation, provider = _CONVENTIONS.get(decision.api or "", (_OTHER, _OTHER))
        if host := decision.host:
            provider = _PROVIDERS.get(host, host)
        labels = {"gen_ai.operation.name": operation, "gen_ai.provider.name": provider}
        if model := decision.model:
            most = _MOST_MODELS if decision.status_code == 200 else _MOST_UNSERVED_MODELS
            if len(self._models) < most and len(model) <= _LONGEST_MODEL:
                self._models.add(model)
            labels["gen_ai.request.model"] = model if model in self._models else _OTHER
        return labels


class _TokenMetrics:
    """The instruments of the GenAI conventions, as of their own release 0.1.0."""

    def __init__(self, meter: metrics.Meter) -> None:
        def histogram(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(
                f"gen_ai.client.{name}",
                "{token}",
                description,
                explicit_bucket_boundaries_advisory=_TOKEN_BOUNDS,
            )

        def counter(name: str, description: str) -> metrics.Counter:
            name = f"gen_ai.client.inference.usage.{name}"
            return meter.create_counter(name, "{token}", description)

        # The conventions have replaced this instrument, but existing dashboards still read it.
        self._charged = histogram("token.usage", "Number of input and output tokens used.")
        self._embedded = histogram("embeddings.operation.input_tokens", "Input tokens of a call")
        self._each_input = histogram("inference.operation.input_tokens", "Input tokens of a call")
        self._each_output = histogram("inference.operation.output_tokens", "Output of a call")
        self._input = counter("input_tokens", "Input tokens, cached ones included")
        self._output = counter("output_tokens", "Output tokens, reasoning included")
        self._read = counter("cache_read.input_tokens", "Input tokens read from the cache")
        self._written = counter("cache_write.input_tokens", "Input tokens written to the cache")
        self._reasoning = counter("reasoning.output_tokens", "Output tokens spent on reasoning")

    def record(self, decision: Decision, labels: dict[str, str]) -> None:
        usage, operation = decision.usage, labels["gen_ai.operation.name"]
        bill = decision.late_bill or (None if usage is None or usage.estimated else usage)
        if decision.late_bill is None:
            if usage is not None:
                self._charged.record(usage.input_tokens, labels | {"gen_ai.token.type": "input"})
                self._charged.record(usage.output_tokens, labels | {"gen_ai.token.type": "output"})
            if decision.admitted and operation != _OTHER:
                self._record_call(bill or Usage(0), decision.status_code, labels)
        if bill is not None and operation != "embeddings":
            self._count(bill, labels)

    def _record_call(self, bill: Usage, status: int | None, labels: dict[str, str]) -> None:
        """The conventions want every call that was made, as 0 if it has no bill."""
        if status is not None and status >= 400:
            labels = labels | {"error.type": str(status)}
        if labels["gen_ai.operation.name"] == "embeddings":
            self._embedded.record(bill.input_tokens, labels)
        else:
            self._each_input.record(bill.input_tokens, labels)
            self._each_output.record(bill.output_tokens, labels)

    def _count(self, bill: Usage, labels: dict[str, str]) -> None:
        def add(counter: metrics.Counter, total: int, **media: int) -> None:
            # Most providers do not say how much of the rest is text and how much is images.
            for modality, tokens in {**media, "unknown": total - sum(media.values())}.items():
                if tokens > 0:
                    counter.add(tokens, labels | {"gen_ai.token.modality": modality})

        add(
            self._input,
            bill.input_tokens,
            audio=bill.input_audio_tokens,
            image=bill.input_image_tokens,
        )
        add(
            self._output,
            bill.output_tokens,
            audio=bill.output_audio_tokens,
            image=bill.output_image_tokens,
        )
        add(
            self._read,
            bill.cached_tokens,
            audio=bill.cached_audio_tokens,
            image=bill.cached_image_tokens,
        )
        add(self._written, bill.cache_write_tokens)
        if bill.reasoning_tokens:
            self._reasoning.add(bill.reasoning_tokens, labels)
