"""Trimming and budgets for pydantic-ai's agents."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters, StreamedResponse
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from ._core import is_known_model
from ._frameworks import pydantic_ai as framework
from ._frameworks.hook import Hook, Step
from ._frameworks.settings import RATES, domain_of, request_settings, with_lower_caps
from ._usage import Usage

if TYPE_CHECKING:
    from ._budget import Holder
    from ._guard import Guard

__all__ = ["trim_capability"]


def trim_capability(
    *,
    model: str | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> AbstractCapability[Any]:
    """A capability that trims what each model request sends. The run's history stays whole.

    Args:
        model: The model's name, in place of the agent's own.
        guard: Enforces and charges its budgets, and learns from each bill and too-long error.
            After such an error the request is trimmed further and sent again.
        holder: Who pays, and whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    return _Trim(Hook(framework, model, guard, holder, options), guard is not None)


@dataclass
class _Trim(AbstractCapability[Any]):
    hook: Hook
    has_guard: bool

    @classmethod
    def get_serialization_name(cls) -> None:
        return None  # it cannot be made from an agent's spec

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        context = request_context
        request = _request(
            context.model,
            context.messages,
            context.model_settings,
            context.model_request_parameters,
        )
        return replace(context, messages=self.hook.trimmed(request).request["messages"])

    def get_wrapper_model(self, model: Model) -> Model | None:
        return _GuardedModel(model, self.hook) if self.has_guard else None

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self.hook.should_resend(error, request_context.attempt):
            raise RetryModelRequest from error
        raise error


class _GuardedModel(WrapperModel):
    """Makes each call, which the capability has trimmed, under the guard."""

    def __init__(self, wrapped: Model, hook: Hook) -> None:
        super().__init__(wrapped)
        self._hook = hook

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        parameters = model_request_parameters

        async def send(step: Step) -> ModelResponse:
            return await self.wrapped.request(
                messages, self._capped(model_settings, step), parameters
            )

        step = self._step(messages, model_settings, parameters)
        response = await step.begin(send, blocking=False)
        await _end(step, response)
        return response

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        parameters = model_request_parameters
        step = self._step(messages, model_settings, parameters)
        async with AsyncExitStack() as stack:

            async def send(step: Step) -> StreamedResponse:
                settings = self._capped(model_settings, step)
                opened = self.wrapped.request_stream(messages, settings, parameters, run_context)
                return await stack.enter_async_context(opened)

            stream = await step.begin(send, blocking=False)
            step.streamed = lambda: _text(stream.get())
            try:
                yield stream
            except BaseException as error:
                await step.fail(error, blocking=False)
                raise
            await _end(step, stream.get())

    def _step(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> Step:
        request = _request(self.wrapped, messages, settings, parameters)
        return self._hook.as_it_is(request, domain_of(self.wrapped.base_url))

    def _capped(self, settings: ModelSettings | None, step: Step) -> ModelSettings | None:
        if (cap := step.output_cap) is None:
            return settings
        capped = _merged(self.wrapped, settings)
        capped["max_tokens"] = cap
        if "extra_body" in capped:
            capped["extra_body"] = with_lower_caps(capped["extra_body"], cap)
        return capped


def _merged(model: Model, settings: ModelSettings | None) -> ModelSettings:
    return {**(model.settings or {}), **(settings or {})}


async def _end(step: Step, response: ModelResponse) -> None:
    used, details = response.usage, response.provider_details or {}
    rates: dict[str, Any] = {
        name: details[name] for name in RATES if isinstance(details.get(name), str)
    }
    parts = (part.part_kind for part in response.parts)
    usage = Usage(
        used.input_tokens,
        used.output_tokens,
        cached_tokens=used.cache_read_tokens,
        reasoning_tokens=used.output_reasoning_tokens,
        cache_write_tokens=used.cache_write_tokens,
        long_cache_write_tokens=used.cache_write_1h_tokens,
        input_audio_tokens=used.input_audio_tokens,
        cached_audio_tokens=used.cache_audio_read_tokens,
        output_audio_tokens=used.output_audio_tokens,
        web_searches=getattr(used, "web_searches", 0),  # it is set only if there were any
        server_work="builtin-tool-call" in parts,
        # Unless the provider reported it, `cost` is pydantic-ai's own calculation.
        reported_cost=used.cost if "cost" in details else None,
        **rates,
    )
    await step.end(usage, response.model_name, lambda: _text(response), blocking=False)


def _text(response: ModelResponse) -> str:
    return "".join(str(piece.message) for piece in framework.pieces(response))


def _name_of(model: Model) -> str:
    """The name with its host, which decides the window and the price, if tokguard knows it so."""
    return model.model_id if is_known_model(model.model_id) else model.model_name


def _request(
    model: Model,
    messages: list[ModelMessage],
    model_settings: ModelSettings | None,
    parameters: ModelRequestParameters,
) -> dict[str, Any]:
    settings: dict[str, Any] = dict(_merged(model, model_settings))
    own = {
        name.partition("_")[2]: value
        for name, value in settings.items()
        if name.startswith(("openai_", "anthropic_"))
    }
    extras = (
        settings.get(name) for name in ("bedrock_additional_model_requests_fields", "extra_body")
    )
    request: dict[str, Any] = {
        "model": _name_of(model),
        **request_settings(settings, own, *extras),
        "messages": list(messages),
        "tools": list(parameters.declared_tool_defs.values()),
    }
    if "1h" in own.values():  # a cache that lasts an hour costs more to write
        request["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
    # The latest message has the agent's instructions, and other capabilities may have added more.
    requests = (each for each in reversed(messages) if isinstance(each, ModelRequest))
    carried = next((each.instructions for each in requests if each.instructions), "")
    parts = parameters.instruction_parts or ()
    if added := [part.content for part in parts if part.content not in carried]:
        request["system"] = "\n\n".join(added)
    if parameters.output_object is not None and not parameters.output_tools:
        schema = parameters.output_object.json_schema
        request["response_format"] = {"type": "json_schema", "schema": schema}
    return request
