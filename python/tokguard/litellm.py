"""A hook that puts a `Guard` in front of a LiteLLM proxy's paid routes."""

from __future__ import annotations

import json
import math
import re
import secrets
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, final

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.types.utils import all_litellm_params
from pydantic import BaseModel

from . import models
from ._errors import TokguardError, UnknownModelError
from ._guard import Call, Guard
from ._http.options import GivenHolder, as_holder, check_options
from ._http.rate_limits import rate_limit_headers
from ._http.refusal import refuse
from ._usage import Usage, read_usage

__all__ = ["GuardHook"]

_API_OF = {
    "acompletion": "openai-chat",
    "atext_completion": "openai-completions",
    "aembedding": "openai-embeddings",
    "aresponses": "openai-responses",
    "acompact_responses": "openai-responses",
    "anthropic_messages": "anthropic-messages",
    "agenerate_content": "gemini",
    "agenerate_content_stream": "gemini",
    "acreate_interaction": "gemini-interactions",
}
_LITELLMS_OWN = frozenset([*all_litellm_params, "secret_fields"])
_CLIENT_HUNG_UP = 499
# LiteLLM's own limits for a key, such as `x-ratelimit-api_key-limit-tokens`, are the tenant's.
_OPERATORS_LIMIT = re.compile(
    "(llm_provider-)?(x-ratelimit-(limit|remaining|reset)|anthropic-(ratelimit|priority|fast)-)",
    re.IGNORECASE,
)
_STANDINGS, _DIALECT = "tokguard_standings", "tokguard_dialect"


@final  # LiteLLM calls only the hooks that a callback's own class defines
class GuardHook(CustomLogger):
    """Admits each call before the provider is asked, and settles it afterwards.

    Args:
        guard: The `Guard`.
        holder: Who pays: a name, a mapping, or a function from LiteLLM's `UserAPIKeyAuth` to
            either. By default it is the hash of the API key.
    """

    def __init__(
        self,
        guard: Guard,
        *,
        holder: str | Mapping[str, object] | Callable[[UserAPIKeyAuth], GivenHolder] | None = None,
    ) -> None:
        check_options(guard, holder, None)
        super().__init__()
        self._guard = guard
        self._holder = (lambda auth: auth.api_key) if holder is None else holder
        self._open_calls: dict[str, _OpenCall] = {}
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
        deployments = _deployments(data.get("model"), user_api_key_dict.team_id)
        model, max_input = max(deployments, key=_room)
        guard, api = self._guard, _API_OF[call_type]
        try:
            call = Call(
                guard, request, as_holder(holder), model, api, guard._on_overflow, max_input
            )
            # An error from one deployment says nothing of the limit of a different one.
            call._learns_limit = len(deployments) == 1
            await call.__aenter__()
        except TokguardError as error:
            raise _proxy_error(error, api) from error
        if call.edits:
            _apply(data, request, call.request)
        # LiteLLM's own call id will not do, since a client can choose it.
        ticket = data["proxy_server_request"][self.tag] = secrets.token_hex(16)
        self._open_calls[ticket] = _OpenCall(call)
        weakref.finalize(data["litellm_logging_obj"], self._open_calls.pop, ticket, None)
        if call._hold is not None:  # hooks pool their standings, so that the tightest is shown
            data["proxy_server_request"].setdefault(_STANDINGS, []).extend(call._hold.standings())
            data["proxy_server_request"][_DIALECT] = _dialect(api)

    async def async_post_call_response_headers_hook(
        self,
        data: dict[str, Any],
        user_api_key_dict: UserAPIKeyAuth,
        response: object,
        request_headers: dict[str, str] | None = None,
        litellm_call_info: dict[str, object] | None = None,
    ) -> dict[str, str] | None:
        record = data.get("proxy_server_request")
        if response is None or not isinstance(record, dict) or _STANDINGS not in record:
            return None
        _hide_operators_limits(response)  # a stream's headers go out before any other hook
        headers = rate_limit_headers(record[_STANDINGS], record[_DIALECT])
        return {name.decode(): value.decode() for name, value in headers}

    async def async_post_call_success_deployment_hook(
        self, request_data: dict[str, Any], response: object, call_type: object
    ) -> None:
        open_call = self._open_calls.get(self._ticket(request_data))
        if open_call and isinstance(response, (dict, BaseModel)):
            open_call.paid = read_usage(response)

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: object
    ) -> None:
        if open_call := self._open_calls.pop(self._ticket(data), None):
            if open_call.call._hold is not None:
                _hide_operators_limits(response)
            open_call.call.feed(response)
            await open_call.end()

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: UserAPIKeyAuth, response: Any, request_data: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        open_call = self._open_calls.pop(self._ticket(request_data), None)
        if open_call is None:
            async for chunk in response:
                yield chunk
            return
        chunk = failure = None
        try:
            async for chunk in response:
                open_call.call.feed(chunk)
                yield chunk
            # When the client asked for no usage, LiteLLM leaves it here once the stream is over.
            open_call.paid = read_usage(
                {"usage": getattr(chunk, "_hidden_params", {}).get("usage")}
            )
        except Exception as error:
            failure = error
            raise
        finally:
            await open_call.end(failure)

    async def async_post_call_failure_hook(
        self,
        request_data: dict[str, Any],
        original_exception: Exception,
        user_api_key_dict: UserAPIKeyAuth,
        traceback_str: str | None = None,
    ) -> None:
        if open_call := self._open_calls.pop(self._ticket(request_data), None):
            hung_up = getattr(original_exception, "status_code", None) == _CLIENT_HUNG_UP
            await open_call.end(None if hung_up else original_exception)

    def _ticket(self, data: dict[str, Any]) -> str:
        record = data.get("proxy_server_request")
        return str(record.get(self.tag)) if isinstance(record, dict) else ""


@dataclass
class _OpenCall:
    call: Call
    paid: Usage | None = None  # a bill that the client's reply lacks, as when a guardrail blocks it

    async def end(self, failure: Exception | None = None) -> None:
        if self.paid and self.paid.total_tokens and self.call.usage is None:
            self.call.feed(self.paid)
        await self.call.__aexit__(None, failure, None)


class _Deployment(NamedTuple):
    model: str | None
    max_input_tokens: int | None = None  # as the operator configured it


def _deployments(name: object, team: str | None) -> list[_Deployment]:
    """The different models that the proxy serves under this name."""
    from litellm.proxy.proxy_server import llm_router  # replaced when the proxy is reconfigured

    if not isinstance(name, str):
        return [_Deployment(None)]
    found = []
    for each in (llm_router.get_model_list(name, team) if llm_router else None) or ():
        info = each.get("model_info") or {}
        limit = str(info.get("max_input_tokens"))  # a str when it came from the environment
        model = info.get("base_model") or each["litellm_params"]["model"]
        found.append(_Deployment(model, int(limit) or None if limit.isdecimal() else None))
    return list(dict.fromkeys(found)) or [_Deployment(name)]


def _room(deployment: _Deployment) -> float:
    if deployment.max_input_tokens is not None:
        return deployment.max_input_tokens
    try:
        model = models.get(deployment.model or "")
    except UnknownModelError:
        return math.inf
    return model.max_input_tokens or model.context_window or math.inf


def _apply(data: dict[str, Any], given: dict[str, Any], edited: dict[str, Any]) -> None:
    """Put each field that was edited where it came from."""
    for name, value in edited.items():
        if value is not given.get(name):
            extra = data.get("extra_body")
            if isinstance(extra, dict) and name in extra:
                data["extra_body"] = extra | {name: value}
            else:
                data[name] = value


def _hide_operators_limits(response: object) -> None:
    """Remove the provider's rate limits from the headers that LiteLLM will pass on."""
    fields = response if isinstance(response, dict) else {}
    hidden = fields.get("_hidden_params") or getattr(response, "_hidden_params", None)
    headers = hidden.get("additional_headers") if isinstance(hidden, dict) else None
    if isinstance(headers, dict):
        for name in [name for name in headers if _OPERATORS_LIMIT.match(name)]:
            del headers[name]


def _dialect(api: str) -> str:
    return "anthropic" if api == "anthropic-messages" else "openai"


def _proxy_error(error: TokguardError, api: str) -> ProxyException:
    status, headers, body = refuse(error, _dialect(api))
    fields = json.loads(body)["error"]
    kept = {name.decode(): value.decode() for name, value in headers if b"content-" not in name}
    refusal = ProxyException(fields["message"], fields["code"], None, status, kept)
    vars(refusal)["status_code"] = status  # older proxies answer 500 without it
    return refusal
