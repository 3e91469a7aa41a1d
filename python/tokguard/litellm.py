"""A hook that puts a `Guard` in front of a LiteLLM proxy's generation routes."""

from __future__ import annotations

import json
import math
import secrets
import weakref
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any, final

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.types.utils import all_litellm_params
from pydantic import BaseModel

from . import models
from ._errors import TokguardError, UnknownModelError
from ._guard import Call, Guard
from ._http.options import Holder, check_options, holder_name
from ._http.refusal import refuse
from ._usage import Usage, read_usage

__all__ = ["GuardHook"]

_API_OF = {
    "acompletion": "openai-chat",
    "aresponses": "openai-responses",
    "anthropic_messages": "anthropic-messages",
    "agenerate_content": "gemini",
    "agenerate_content_stream": "gemini",
}
_LITELLMS_OWN = frozenset([*all_litellm_params, "secret_fields"])
_CLIENT_HUNG_UP = 499


@final  # LiteLLM calls only the hooks that a callback's own class defines
class GuardHook(CustomLogger):
    """Admits each call before the provider is asked, and settles it afterwards.

    `holder` is a name, or a function of LiteLLM's `UserAPIKeyAuth`. By default it is the API key.
    """

    def __init__(
        self, guard: Guard, *, holder: str | Callable[[UserAPIKeyAuth], Holder] | None = None
    ) -> None:
        check_options(guard, holder, None)
        super().__init__()
        self._guard = guard
        self._holder = (lambda auth: auth.api_key) if holder is None else holder
        self._flights: dict[str, _Flight] = {}
        # LiteLLM takes callbacks of one class for duplicates unless a public attribute differs.
        self.tag = f"tokguard_{id(self):x}"

    async def async_pre_call_hook(
        self, user_api_key_dict: UserAPIKeyAuth, cache: object, data: dict[str, Any], call_type: str
    ) -> None:
        if call_type not in _API_OF:
            return
        holder = self._holder(user_api_key_dict) if callable(self._holder) else self._holder
        request = {name: value for name, value in data.items() if name not in _LITELLMS_OWN}
        if isinstance(data.get("extra_body"), dict):
            request |= data["extra_body"]  # as LiteLLM will, on the way out
        model = _model_behind(data.get("model"), user_api_key_dict.team_id)
        try:
            call = await self._guard.admit(
                request, holder=holder_name(holder), model=model, api=_API_OF[call_type]
            ).__aenter__()
        except TokguardError as error:
            raise _proxy_error(error) from error
        # LiteLLM's own call id will not do, since a client can choose it.
        ticket = data["proxy_server_request"][self.tag] = secrets.token_hex(16)
        self._flights[ticket] = _Flight(call)
        weakref.finalize(data["litellm_logging_obj"], self._flights.pop, ticket, None)

    async def async_post_call_success_deployment_hook(
        self, request_data: dict[str, Any], response: object, call_type: object
    ) -> None:
        flight = self._flights.get(self._ticket(request_data))
        if flight and isinstance(response, (dict, BaseModel)):
            flight.paid = read_usage(response)

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: object
    ) -> None:
        if flight := self._flights.pop(self._ticket(data), None):
            flight.call.feed(response)
            await flight.end()

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: UserAPIKeyAuth, response: Any, request_data: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        flight = self._flights.pop(self._ticket(request_data), None)
        if flight is None:
            async for chunk in response:
                yield chunk
            return
        chunk = failure = None
        try:
            async for chunk in response:
                flight.call.feed(chunk)
                yield chunk
            # When the client asked for no usage, LiteLLM leaves it here once the stream is over.
            flight.paid = read_usage({"usage": getattr(chunk, "_hidden_params", {}).get("usage")})
        except Exception as error:
            failure = error
            raise
        finally:
            await flight.end(failure)

    async def async_post_call_failure_hook(
        self,
        request_data: dict[str, Any],
        original_exception: Exception,
        user_api_key_dict: UserAPIKeyAuth,
        traceback_str: str | None = None,
    ) -> None:
        if flight := self._flights.pop(self._ticket(request_data), None):
            hung_up = getattr(original_exception, "status_code", None) == _CLIENT_HUNG_UP
            await flight.end(None if hung_up else original_exception)

    def _ticket(self, data: dict[str, Any]) -> str:
        record = data.get("proxy_server_request")
        return str(record.get(self.tag)) if isinstance(record, dict) else ""


@dataclass
class _Flight:
    call: Call
    paid: Usage | None = None  # a bill that the client's reply lacks, as when a guardrail blocks it

    async def end(self, failure: Exception | None = None) -> None:
        if self.paid and self.paid.total_tokens and self.call.usage is None:
            self.call.feed(self.paid)
        await self.call.__aexit__(None, failure, None)


def _model_behind(name: object, team: str | None) -> str | None:
    """Of the models that the proxy serves under this name, the one with the most room."""
    from litellm.proxy.proxy_server import llm_router  # replaced when the proxy is reconfigured

    if not isinstance(name, str):
        return None
    deployments = llm_router.get_model_list(name, team) if llm_router else None
    served: list[str] = [
        each.get("model_info", {}).get("base_model") or each["litellm_params"]["model"]
        for each in deployments or ()
    ]
    return max(served, key=_room, default=name)


def _room(name: str) -> float:
    try:
        model = models.get(name)
    except UnknownModelError:
        return math.inf
    return model.max_input_tokens or model.context_window or math.inf


def _proxy_error(error: TokguardError) -> ProxyException:
    status, headers, body = refuse(error, "openai")
    fields = json.loads(body)["error"]
    kept = {name.decode(): value.decode() for name, value in headers if b"content-" not in name}
    refusal = ProxyException(fields["message"], fields["code"], None, status, kept)
    vars(refusal)["status_code"] = status  # older proxies answer 500 without it
    return refusal
