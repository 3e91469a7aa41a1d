"""A hook that puts a `Guard` in front of a LiteLLM proxy's paid routes."""

from __future__ import annotations

import json
import math
import secrets
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, final

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.proxy.hooks.responses_id_security import decrypted_response_id
from litellm.types.llms.openai import ResponsesAPIResponse
from litellm.types.utils import all_litellm_params
from pydantic import BaseModel

from . import models
from ._core import Refusal, Route, find_route, is_known_model, is_operators_limit
from ._errors import TokguardError
from ._guard import Decision, Guard, Listener
from ._http.exchange import Exchange
from ._http.fetch import Fetch
from ._http.loop import LARGE_BODY
from ._http.options import GivenHolder, Options
from ._usage import Usage, read_usage

__all__ = ["Decision", "GuardHook"]

# A route that stands for all those whose replies the hook never sees.
_UNSEEN = "/v1/realtime/sessions"
# For each of LiteLLM's paid calls, a provider's route that is billed in the same way.
_PATH_OF = {
    "completion": "/v1/chat/completions",
    "text_completion": "/v1/completions",
    "embedding": "/v1/embeddings",
    "embeddings": "/v1/embeddings",
    "responses": "/v1/responses",
    "compact_responses": "/v1/responses/compact",
    "anthropic_messages": "/v1/messages",
    "generate_content": "/v1internal:generateContent",
    "generate_content_stream": "/v1internal:streamGenerateContent",
    "create_interaction": "/v1beta/interactions",
    "image_generation": "/v1/images/generations",
    "image_edit": "/v1/images/edits",
    "transcription": "/v1/audio/transcriptions",
    "rerank": "/v1/rerank",
    "ocr": "/v1/ocr",
    "decisions": "/v1/decisions",
    "systemone": "/v1/systemone",
} | dict.fromkeys(
    [
        "_arealtime",
        "_aresponses_websocket",
        "realtime_calls",
        "create_realtime_client_secret",
        "create_realtime_transcription_session",
        "speech",
        "search",
        "vector_store_search",
        "create_batch",
        "create_fine_tuning_job",
        "create_run",
        "create_container",
        "video_generation",
        "video_edit",
        "video_extension",
        "video_remix",
    ],
    _UNSEEN,
)
# These go to a provider at the client's own path, and their replies pass no hook.
_PASS_THROUGH = ("pass_through_endpoint", "allm_passthrough_route")
_LITELLMS_OWN = frozenset([*all_litellm_params, "secret_fields"])
_CLIENT_HUNG_UP = 499
_HEADERS = "tokguard_headers"
# The hooks of one request pool their budgets' standings, so that the tightest is shown.
_STANDINGS: weakref.WeakKeyDictionary[object, list[Any]] = weakref.WeakKeyDictionary()


@final  # LiteLLM calls only the hooks that a callback's own class defines
class GuardHook(CustomLogger):
    """Admits each call before the provider is asked, and settles it afterwards.

    Args:
        guard: The `Guard`.
        holder: Who pays: a name, a mapping, or a function (sync or async) from LiteLLM's
            `UserAPIKeyAuth` to either. By default it is the hash of the API key.
        on_decision: A function (sync or async) that gets a `Decision` when each call is over.
        unmetered: `"pass"` or `"refuse"`, for a paid call whose cost the hook cannot see. With
            `None` it is refused under an enforced quota, and otherwise passes.
    """

    def __init__(
        self,
        guard: Guard,
        *,
        holder: str | Mapping[str, object] | Callable[[UserAPIKeyAuth], GivenHolder] | None = None,
        on_decision: Listener | None = None,
        unmetered: str | None = None,
    ) -> None:
        holder = (lambda auth: auth.api_key) if holder is None else holder
        # LiteLLM asks for a stream's usage itself.
        self._options = Options(guard, holder, on_decision, False, unmetered)
        self._options.trims = False  # LiteLLM does the sending, so nothing is kept back to resend
        super().__init__()
        self._open_calls: dict[str, _OpenCall] = {}
        # LiteLLM takes callbacks of one class for duplicates unless a public attribute differs.
        self.tag = f"tokguard_{id(self):x}"

    async def async_pre_call_hook(
        self, user_api_key_dict: UserAPIKeyAuth, cache: object, data: dict[str, Any], call_type: str
    ) -> None:
        if (exchange := await self._exchange(user_api_key_dict, data, call_type)) is None:
            return
        try:
            await exchange.admit()
        except TokguardError as error:
            refusal = exchange.refuse(error)
            await exchange.report()
            raise _proxy_error(refusal) from error
        if (call := exchange.call) is not None and call.edits:
            _apply(data, exchange.request, call.request)

        record, lifetime = data.get("proxy_server_request"), data.get("litellm_logging_obj")
        if call is None or not isinstance(record, dict) or lifetime is None:
            # No later hook will tell of this call, as of one for LiteLLM's own semantic search.
            await exchange.end(hung_up=True)
            return await exchange.report()
        # LiteLLM's own call id will not do, since a client can choose it.
        ticket = record[self.tag] = secrets.token_hex(16)
        self._open_calls[ticket] = _OpenCall(exchange)
        weakref.finalize(lifetime, self._open_calls.pop, ticket, None)
        if self._options.guard.has_budgets:
            exchange.standings = _STANDINGS.setdefault(lifetime, [])
        # LiteLLM copies and logs `record`, so it gets only text. Later hooks overwrite it.
        record[_HEADERS] = {
            name.decode(): value.decode() for name, value in exchange.head(()).headers
        }
        exchange.mark_sending()

    async def _exchange(
        self, auth: UserAPIKeyAuth, data: dict[str, Any], call_type: str
    ) -> Exchange | None:
        """The exchange for one of LiteLLM's calls, or `None` if it is free."""
        deployments = _deployments(data.get("model"), auth.team_id)
        served = max(deployments, key=_room)
        if (route := _route(call_type, data, served.model, auth.request_route)) is None:
            return None
        request = {name: value for name, value in data.items() if name not in _LITELLMS_OWN}
        if isinstance(data.get("extra_body"), dict):
            request |= data["extra_body"]  # as LiteLLM will, on the way out
        exchange = Exchange(self._options, route, request, await self._options.holder_of(auth))
        exchange.model, exchange.max_input = served.model, served.max_input_tokens
        # An error from one deployment says nothing of the limit of a different one.
        exchange.learns_limit = len(deployments) == 1
        exchange.large = _is_large(data)
        return exchange

    async def async_post_call_response_headers_hook(
        self,
        data: dict[str, Any],
        user_api_key_dict: UserAPIKeyAuth,
        response: object,
        request_headers: dict[str, str] | None = None,
        litellm_call_info: dict[str, object] | None = None,
    ) -> dict[str, str] | None:
        record = data.get("proxy_server_request")
        if response is None or not isinstance(record, dict) or self.tag not in record:
            return None
        if self._options.guard.has_budgets:
            _hide_operators_limits(response)  # a stream's headers go out before any other hook
        return dict(record[_HEADERS])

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
            if self._options.guard.has_budgets:
                _hide_operators_limits(response)
            open_call.feed(response)
            await open_call.end(complete=True)
        elif self._options.guard.has_budgets and isinstance(response, ResponsesAPIResponse):
            fetch = Fetch(self._options, user_api_key_dict)
            fetch.start(200, ())
            fetch.reply.feed(_with_stable_id(response))
            await fetch.end(complete=True)

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: UserAPIKeyAuth, response: Any, request_data: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        open_call = self._open_calls.pop(self._ticket(request_data), None)
        if open_call is None:
            async for chunk in response:
                yield chunk
            return
        chunks, failure, complete = aiter(response), None, False
        try:
            async for chunk in chunks:
                open_call.feed(chunk)
                # The model's last word waits for the bill, lest the client stop before that.
                if open_call.exchange.bill_is_next:
                    last = [chunk, *[open_call.feed(rest) async for rest in chunks]]
                    complete = True
                    for rest in last:
                        yield rest
                else:
                    yield chunk
            complete = True
        except Exception as error:
            failure = error
            raise
        finally:
            await open_call.end(complete=complete, error=failure)

    async def async_post_call_failure_hook(
        self,
        request_data: dict[str, Any],
        original_exception: Exception,
        user_api_key_dict: UserAPIKeyAuth,
        traceback_str: str | None = None,
    ) -> None:
        if open_call := self._open_calls.pop(self._ticket(request_data), None):
            hung_up = getattr(original_exception, "status_code", None) == _CLIENT_HUNG_UP
            await open_call.end(error=None if hung_up else original_exception)

    def _ticket(self, data: dict[str, Any]) -> str:
        record = data.get("proxy_server_request")
        return str(record.get(self.tag)) if isinstance(record, dict) else ""


@dataclass
class _OpenCall:
    exchange: Exchange
    paid: Usage | None = None  # a bill that the client's reply lacks, as when a guardrail blocks it
    _last: object = None

    def feed(self, piece: Any) -> Any:
        """Show the exchange a whole response or a chunk of one, and return it."""
        if self.exchange.status is None:
            self.exchange.start(200, ())
        self.exchange.reply.feed(_with_stable_id(piece))
        self._last = piece
        return piece

    async def end(self, complete: bool = False, error: Exception | None = None) -> None:
        exchange = self.exchange
        # When the client asked for no usage, LiteLLM leaves it here once the stream is over.
        if hidden := getattr(self._last, "_hidden_params", {}).get("usage"):
            self.paid = read_usage({"usage": hidden})
        call = exchange.call
        if call is not None and call.usage is None and self.paid and self.paid.total_tokens:
            call.feed(self.paid)
        try:
            await exchange.end(complete=complete, hung_up=not (complete or error), error=error)
        finally:
            status = getattr(error, "status_code", None)
            if exchange.status is None and isinstance(status, int):
                exchange.status = status
            await exchange.report()


def _with_stable_id(piece: Any) -> Any:
    """LiteLLM encrypts a response's id afresh for each reply, which would hide that two are one."""
    if isinstance(piece, ResponsesAPIResponse):
        return piece.model_copy(update={"id": decrypted_response_id(piece.id)})
    if isinstance(piece, BaseModel) and (inner := vars(piece).get("response")) is not None:
        return piece.model_copy(update={"response": _with_stable_id(inner)})
    return piece


def _route(
    call_type: str, data: dict[str, Any], model: str | None, path: str | None
) -> Route | None:
    if call_type in _PASS_THROUGH:
        paid = find_route(path or "", _outline(data, data.get("model")))
        return None if paid is None or paid.billing == "doubtful" else find_route(_UNSEEN)
    # LiteLLM names most calls in two ways, with and without an `a` for async.
    path = _PATH_OF.get(call_type) or _PATH_OF.get(call_type.removeprefix("a"))
    route = None if path is None else find_route(path)
    return find_route(path, _outline(data, model)) if path and route and route.needs_body else route


def _outline(data: dict[str, Any], model: object) -> bytes:
    """A body with the call's fields and its short texts, which is enough to tell its route."""
    fields = {name: value[:64] if isinstance(value, str) else True for name, value in data.items()}
    return json.dumps(fields | {"model": model if isinstance(model, str) else None}).encode()


def _is_large(data: dict[str, Any]) -> bool:
    """Whether the client's body may be large, which it may if it declared no length."""
    record = data.get("proxy_server_request")
    length = str((record.get("headers") or {}).get("content-length")) if record else ""
    return not length.isdecimal() or len(length) > 9 or int(length) >= LARGE_BODY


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
    if deployment.model is None or not is_known_model(deployment.model):
        return math.inf
    model = models.get(deployment.model)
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
        for name in [name for name in headers if is_operators_limit(name)]:
            del headers[name]


def _proxy_error(refusal: Refusal) -> ProxyException:
    headers = {name.decode(): value.decode() for name, value in refusal.headers}
    return ProxyException(refusal.message, refusal.code, None, refusal.status, headers)
