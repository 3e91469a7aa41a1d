"""Trimming and budgets for the OpenAI Agents SDK."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    Handoff,
    Model,
    ModelProvider,
    ModelResponse,
    ModelSettings,
    MultiProvider,
    RunContextWrapper,
    Tool,
)
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData

from ._frameworks import Json
from ._frameworks import openai_agents as framework
from ._frameworks.hook import Hook, Step
from ._frameworks.settings import caps_in, domain_of, request_settings, with_lower_caps
from ._usage import read_usage

if TYPE_CHECKING:
    from ._budget import Holder
    from ._guard import Guard

__all__ = ["guarded_model", "guarded_provider", "trim_filter"]


def trim_filter(
    *,
    model: str | None = None,
    guard: Guard | None = None,
    holder: Holder = "default",
    **options: Any,
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """A `call_model_input_filter` that trims what each model call sends. The run's items stay.

    The filter sees the agent but not the `RunConfig`. If that sets the model or `max_tokens`, pass
    them as `model` and `reserve`. It never sees a reply, so it raises `ValueError` for a guard that
    has budgets and no transport. Use `guarded_model` or `guarded_provider` for those.

    Args:
        model: The model's name, in place of the agent's own.
        guard: Trims by the bills and limits that it has learnt elsewhere, as in a transport.
        holder: Whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    hook = Hook(framework, model, guard, holder, options)
    hook.refuse_budgets("trim_filter", "tokguard.openai_agents.guarded_model or guarded_provider")

    async def trim_input(data: CallModelData[Any]) -> ModelInputData:
        agent, given = data.agent, data.model_data
        mcp_tools = await agent.get_mcp_tools(RunContextWrapper(data.context))
        # A function that decides whether a tool is enabled is not run twice, so its tool counts.
        offered = (*mcp_tools, *agent.tools, *agent.handoffs)
        tools = [each for each in offered if getattr(each, "is_enabled", True)]
        output = agent.output_type or str
        schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
        name = _name_of(agent.model or get_default_model())
        request = _request(
            name, given.instructions, given.input, agent.model_settings, tools, schema
        )
        return replace(given, input=hook.trimmed(request).request["input"])

    return trim_input


def guarded_model(
    wrapped: Model | str,
    *,
    guard: Guard,
    model: str | None = None,
    holder: Holder = "default",
    **options: Any,
) -> Model:
    """A model that trims each request, and enforces and charges the guard's budgets.

    Args:
        wrapped: The model that is called, or its name as an `Agent` takes it.
        guard: Also learns from each bill and too-long error. After such an error the request is
            trimmed further and sent again.
        model: The model's name, in place of its own.
        holder: Who pays, and whose bills and limits the guard uses.
        **options: The other options of `trim`, such as `target` and `note`.
    """
    if isinstance(wrapped, str):
        wrapped = MultiProvider().get_model(wrapped)
    return _GuardedModel(wrapped, Hook(framework, model, guard, holder, options))


def guarded_provider(
    wrapped: ModelProvider | None = None,
    *,
    guard: Guard,
    holder: Holder = "default",
    **options: Any,
) -> ModelProvider:
    """A `model_provider` that makes a `guarded_model` for each agent that names its model.

    Args:
        wrapped: The provider that finds the models; by default the SDK's own.
        guard: As in `guarded_model`.
        holder: As in `guarded_model`.
        **options: As in `guarded_model`.
    """
    return _GuardedProvider(
        wrapped or MultiProvider(), Hook(framework, None, guard, holder, options)
    )


class _GuardedProvider(ModelProvider):
    def __init__(self, wrapped: ModelProvider, hook: Hook) -> None:
        self._wrapped, self._hook = wrapped, hook

    def get_model(self, model_name: str | None) -> Model:
        return _GuardedModel(self._wrapped.get_model(model_name), self._hook)

    async def aclose(self) -> None:
        await self._wrapped.aclose()


class _GuardedModel(Model):
    def __init__(self, wrapped: Model, hook: Hook) -> None:
        self._wrapped, self._hook = wrapped, hook
        self.model = _name_of(wrapped)  # where the SDK looks for a model's name
        self._domain = domain_of(getattr(getattr(wrapped, "_client", None), "base_url", None))

    def get_default_model_settings(self) -> ModelSettings | None:
        return self._wrapped.get_default_model_settings()

    def get_live_input_mode(self) -> Any:
        return self._wrapped.get_live_input_mode()

    def get_retry_advice(self, request: Any) -> Any:
        return self._wrapped.get_retry_advice(request)

    # The runner calls these three too, though their names are private.

    def _get_request_settings(self, settings: ModelSettings, **options: Any) -> ModelSettings:
        return self._wrapped._get_request_settings(settings, **options)  # noqa: SLF001

    def _supports_default_prompt_cache_key(self) -> bool:
        return bool(getattr(self._wrapped, "_supports_default_prompt_cache_key", bool)())

    async def _cleanup_on_run_end(self, owner: object) -> None:
        await self._wrapped._cleanup_on_run_end(owner)  # noqa: SLF001

    async def close(self) -> None:
        await self._wrapped.close()

    async def get_response(self, *arguments: Any, **named: Any) -> ModelResponse:
        given = _by_name(arguments, named)

        async def send(step: Step) -> ModelResponse:
            return await self._wrapped.get_response(**_edited(given, step))

        step, response = await self._hook.call(
            self._request(given), self._domain, send, blocking=False
        )
        await _end(step, response)
        return response

    async def stream_response(self, *arguments: Any, **named: Any) -> AsyncIterator[Any]:
        given = _by_name(arguments, named)

        async def send(step: Step) -> Any:
            events = self._wrapped.stream_response(**_edited(given, step))
            return events, await anext(events, None)  # the request is sent for the first event

        step, (events, event) = await self._hook.call(
            self._request(given), self._domain, send, blocking=False
        )
        response = None
        deltas: list[str] = []
        step.streamed = lambda: "".join(deltas)
        try:
            while event is not None:
                if _is_written(event):
                    deltas.append(event.delta)
                response = getattr(event, "response", response)
                if getattr(response, "usage", None) is not None:
                    # The runner may stop reading at the event that has the usage.
                    await _end(step, response)
                yield event
                event = await anext(events, None)
        except BaseException as error:
            await step.fail(error, blocking=False)
            await events.aclose()
            raise
        await _end(step, response)

    def _request(self, given: Json) -> Json:
        request = _request(
            self.model,
            given["system_instructions"],
            given["input"],
            given["model_settings"],
            [*given["tools"], *given["handoffs"]],
            given["output_schema"],
        )
        stored = {"previous_response_id": "previous_response_id", "conversation": "conversation_id"}
        return request | {key: given.get(name) for key, name in stored.items()}


def _is_written(event: Any) -> bool:
    """Whether a stream's event holds a piece of text, reasoning or arguments."""
    is_sound = getattr(event, "type", None) == "response.audio.delta"
    return isinstance(getattr(event, "delta", None), str) and not is_sound


def _by_name(arguments: tuple[Any, ...], named: Json) -> Json:
    """The arguments of a call to a model, by name. The runner may give some by position."""
    names = (
        "system_instructions",
        "input",
        "model_settings",
        "tools",
        "output_schema",
        "handoffs",
        "tracing",
    )
    return dict(zip(names, arguments, strict=False)) | named


def _edited(given: Json, step: Step) -> Json:
    settings = given["model_settings"]
    if (cap := step.output_cap) is not None:
        # The SDK refuses a cap that is both in `max_tokens` and in `extra_args`.
        is_elsewhere = settings.max_tokens is None and caps_in(settings.extra_args)
        settings = replace(
            settings,
            max_tokens=None if is_elsewhere else cap,
            extra_args=with_lower_caps(settings.extra_args, cap),
            extra_body=with_lower_caps(settings.extra_body, cap),
        )
    return given | {"input": step.request["input"], "model_settings": settings}


async def _end(step: Step, response: Any) -> None:
    """`response` is the SDK's own or, from a stream, OpenAI's. They agree on what is read here."""
    usage, output = None, [] if response is None else response.output
    if response is not None and response.usage is not None:
        names = ("input_tokens", "output_tokens", "input_tokens_details", "output_tokens_details")
        counts = {name: getattr(response.usage, name) for name in names}
        rates = step.asked_rates
        tier = getattr(response, "service_tier", None) or rates["service_tier"]
        # The output shows the searches that the provider ran, which are billed too.
        reply = {"object": "response", "output": output}
        usage = read_usage({**reply, "usage": {**counts, **rates, "service_tier": tier}})
    served = getattr(response, "model", None)  # only a stream's response has it
    await step.end(
        usage, served, lambda: "".join(each.to_json(indent=None) for each in output), False
    )


def _name_of(model: Model | str) -> str | None:
    name = getattr(model, "model", model)
    return name if isinstance(name, str) else None


def _request(
    model: str | None,
    instructions: str | None,
    input: object,
    settings: ModelSettings,
    tools: Iterable[Tool | Handoff[Any, Any] | Agent[Any]],
    schema: AgentOutputSchemaBase | None,
) -> Json:
    own = {"max_tokens": settings.max_tokens, "store": settings.store}
    layers = (own, settings.extra_args, settings.extra_body)
    request = {
        "model": model,
        **request_settings(*layers, cap_name="max_output_tokens"),
        "instructions": instructions,
        "input": input,
        "tools": list(tools),
    }
    if schema is not None and not schema.is_plain_text():
        output = {"type": "json_schema", "name": "final_output", "schema": schema.json_schema()}
        request["text"] = {"format": output}
    return request
