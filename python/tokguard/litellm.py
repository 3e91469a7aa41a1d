"""A hook that puts a `Guard` in front of a LiteLLM proxy's paid routes."""

from __future__ import annotations

import asyncio
import json
import math
import re
import secrets
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, final

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth
from litellm.proxy.hooks.responses_id_security import decrypted_response_id
from litellm.router_utils.fallback_event_handlers import get_fallback_model_group
from litellm.types.llms.openai import ResponsesAPIResponse
from litellm.types.utils import all_litellm_params
from pydantic import BaseModel

from . import models
from ._core import Refusal, Route, find_route, is_known_model, is_operators_limit
from ._errors import ContextExceeded, TokguardError
from ._guard import Decision, Guard, Listener, Loggable, Secret
from ._http.exchange import BILL_GRACE, Exchange
from ._http.fetch import Fetch
from ._http.loop import LARGE_BODY
from ._http.options import GivenHolder, Options
from ._usage import Usage, read_usage

__all__ = ["Decision", "GuardHook"]

# This unmetered route stands for every route whose replies the hook never sees.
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
# The providers that put a cost in their usage. Any other cost in a stream is LiteLLM's own figure.
_REPORTING_COST = ("openrouter/", "perplexity/", "xai/")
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
            `UserAPIKeyAuth` to either. By default it is the API key, as LiteLLM hashed it.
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
        holder = _key_of if holder is None else holder
        # LiteLLM asks for a stream's usage itself.
        self._options = Options(guard, holder, on_decision, False, unmetered)
        self._options.trims = False  # LiteLLM does the sending, so nothing is kept back to resend
        super().__init__()
        self._open_calls: dict[str, _OpenCall] = {}
        self._settling: set[asyncio.Future[None]] = set()  # the event loop holds tasks weakly
        # LiteLLM takes callbacks of one class for duplicates unless a public attribute differs.
        self.tag = f"tokguard_{id(self):x}"

    async def async_pre_call_hook(
        self, user_api_key_dict: UserAPIKeyAuth, cache: object, data: dict[str, Any], call_type: str
    ) -> None:
        if (exchange := await self._exchange(user_api_key_dict, data, call_type)) is None:
            return
        try:
            await _admit(exchange, data.get("model"), user_api_key_dict.team_id)
        except TokguardError as error:
            refusal = exchange.refuse(error)
            await exchange.report()
            raise _proxy_error(refusal) from error
        if (call := exchange.call) is not None and call.edits:
            _apply(data, exchange.request, call.request)

        # LiteLLM's logging object lives as long as the request. The routes for images, transcripts
        # and rankings make theirs only after this hook.
        record, lifetime = data.get("proxy_server_request"), data.get("litellm_logging_obj")
        is_followed = lifetime is not None or exchange.route.billing == "reply"
        if call is None or not isinstance(record, dict) or not is_followed:
            # No later hook will see this call. LiteLLM's own semantic search makes such calls.
            await exchange.end(hung_up=True)
            return await exchange.report()
        # LiteLLM's own call id will not do, since a client can choose it.
        ticket = record[self.tag] = secrets.token_hex(16)
        open_call = self._open_calls[ticket] = _OpenCall(exchange, _names_several_models(data))
        if lifetime is not None:
            weakref.finalize(lifetime, self._open_calls.pop, ticket, None)
        elif (task := asyncio.current_task()) is not None:
            open_call.ends_at_deployment = True
            task.add_done_callback(lambda _: self._settle_if_open(ticket))
        if self._options.guard.has_budgets:
            exchange.standings = [] if lifetime is None else _STANDINGS.setdefault(lifetime, [])
        # LiteLLM copies and logs `record`, so it gets only text. If there are several hooks, the
        # last one's headers stand, and they take in the budgets of the others.
        record[_HEADERS] = {
            name.decode(): value.decode() for name, value in exchange.head(()).headers
        }
        exchange.mark_sending()

    def _settle_if_open(self, ticket: str) -> None:
        """Charge a call as cut short if its request has ended and no hook has seen a reply."""
        if open_call := self._open_calls.pop(ticket, None):
            self._settling.add(task := asyncio.ensure_future(open_call.end()))
            task.add_done_callback(self._settling.discard)

    async def _exchange(
        self, auth: UserAPIKeyAuth, data: dict[str, Any], call_type: str
    ) -> Exchange | None:
        """The exchange for one of LiteLLM's calls, or `None` if it is free."""
        deployments = _deployments(data.get("model"), auth.team_id)
        served = max(deployments, key=_room)
        if (route := _route(call_type, data, served.model, auth.request_route)) is None:
            return None
        if _names_several_models(data) and self._options.refuses_unmetered:
            route = find_route(_UNSEEN) or route  # the hold would cover only one of the calls
        request = {name: value for name, value in data.items() if name not in _LITELLMS_OWN}
        if isinstance(data.get("extra_body"), dict):
            request |= data["extra_body"]  # as LiteLLM will, on the way out
        exchange = Exchange(self._options, route, request, await self._options.holder_of(auth))
        exchange.model, exchange.max_input = served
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
        if (open_call := self._open_calls.get(ticket := self._ticket(request_data))) is None:
            return
        if open_call.ends_at_deployment:
            del self._open_calls[ticket]
            open_call.feed(response)
            await open_call.end(complete=True)
        elif isinstance(response, (dict, BaseModel)) and (bill := read_usage(response)):
            open_call.bills.append(bill)

    async def async_post_call_success_hook(
        self, data: dict[str, Any], user_api_key_dict: UserAPIKeyAuth, response: object
    ) -> None:
        if open_call := await self._take_answered(data):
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
        if (open_call := await self._take_answered(request_data)) is None:
            async for chunk in response:
                yield chunk
            return
        held, deadline, failure, complete = [], None, None, False
        try:
            async for chunk in response:
                open_call.feed(chunk)
                held.append(chunk)
                # What may be the last word waits for the bill, or the client could leave between
                # them. The wait is bounded, since a server tool may run while only pings come.
                if not open_call.exchange.bill_is_next:
                    deadline = None
                elif time.monotonic() < (deadline := deadline or time.monotonic() + BILL_GRACE):
                    continue
                while held:
                    yield held.pop(0)
            complete = True
        except Exception as error:
            failure = error
        finally:
            await open_call.end(complete=complete, error=failure)
        for chunk in held:
            yield chunk
        if failure is not None:
            raise failure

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

    async def _take_answered(self, data: dict[str, Any]) -> _OpenCall | None:
        """The open call that a reply belongs to. A reply from LiteLLM's cache ends it for free."""
        open_call = self._open_calls.pop(self._ticket(data), None)
        cache = getattr(data.get("litellm_logging_obj"), "caching_details", None) or {}
        if open_call is None or not cache.get("cache_hit"):
            return open_call
        await open_call.exchange.end()
        open_call.exchange.status = 200
        await open_call.exchange.report()
        return None

    def _ticket(self, data: dict[str, Any]) -> str:
        record = data.get("proxy_server_request")
        return str(record.get(self.tag)) if isinstance(record, dict) else ""


@dataclass
class _OpenCall:
    exchange: Exchange
    # Whether LiteLLM sends the request to several models, each of which bills it.
    fans_out: bool
    # Whether the deployment's reply ends the call, since its route runs no later hook.
    ends_at_deployment: bool = False
    # What the deployments billed. The client's reply may lack it, as when a guardrail blocks that.
    bills: list[Usage] = field(default_factory=list)
    _last: object = None

    def feed(self, piece: Any) -> None:
        """Show the exchange a whole response or a chunk of one."""
        if self.exchange.status is None:
            self.exchange.start(200, ())
        self.exchange.reply.feed(_with_stable_id(piece))
        self._last = piece

    async def end(self, complete: bool = False, error: Exception | None = None) -> None:
        exchange, call = self.exchange, self.exchange.call
        assert call is not None
        if (bill := self._better_bill(call.scanner.final_usage, call.streams)) is not None:
            call.feed(bill)
        try:
            await exchange.end(complete=complete, hung_up=not (complete or error), error=error)
        finally:
            status = getattr(error, "status_code", None)
            if exchange.status is None and isinstance(status, int):
                exchange.status = status
            await exchange.report()

    def _better_bill(self, shown: Usage | None, streams: bool) -> Usage | None:
        """What to charge in place of the usage that the client's reply has `shown`, if anything."""
        if self.fans_out and len(self.bills) > 1:
            counts = [(it.input_tokens, it.output_tokens, it.cached_tokens) for it in self.bills]
            sent, written, cached = map(sum, zip(*counts, strict=True))
            return Usage(sent, written, cached, server_work=True)
        # When the client asked for no usage, LiteLLM leaves it here once the stream is over.
        if hidden := getattr(self._last, "_hidden_params", {}).get("usage"):
            self.bills += filter(None, [read_usage({"usage": hidden})])
        bill = shown or next((it for it in reversed(self.bills) if it.total_tokens), None)
        is_own_cost = (self.exchange.model or "").startswith(_REPORTING_COST)
        if bill and bill.reported_cost is not None and streams and not is_own_cost:
            return replace(bill, reported_cost=None)
        return None if shown else bill


def _key_of(auth: UserAPIKeyAuth) -> str | None:
    """LiteLLM's hash of a key may be logged. It leaves a key of `custom_auth` unhashed."""
    key: str | None = auth.api_key
    return key and (Loggable if re.fullmatch("(hashed-jwt-)?[0-9a-f]{64}", key) else Secret)(key)


async def _admit(exchange: Exchange, name: object, team: str | None) -> None:
    """Admit a call. One that is too long for its model is admitted for the proxy's fallback."""
    try:
        await exchange.admit()
    except ContextExceeded:
        if not (fallbacks := [it for each in _fallbacks(name) for it in _deployments(each, team)]):
            raise
        exchange.model, exchange.max_input = max(fallbacks, key=_room)
        exchange.call, exchange.learns_limit = None, False
        await exchange.admit()


def _names_several_models(data: dict[str, Any]) -> bool:
    """LiteLLM sends a request for the model `a,b` to both."""
    return isinstance(name := data.get("model"), str) and "," in name


def _with_stable_id(piece: Any) -> Any:
    """`piece` with the provider's response id. LiteLLM encrypts that differently in each reply."""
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
    """A body with what `find_route` looks at: the call's fields, its short texts and its `n`."""
    fields = {name: value[:64] if isinstance(value, str) else True for name, value in data.items()}
    if isinstance(data.get("n"), (int, float)):
        fields["n"] = str(data["n"])
    return json.dumps(fields | {"model": model if isinstance(model, str) else None}).encode()


def _is_large(data: dict[str, Any]) -> bool:
    """Whether the client's body is large, or has no declared length."""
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


def _fallbacks(name: object) -> list[object]:
    """The names that the proxy is configured to try when a request is too long for this one."""
    from litellm.proxy.proxy_server import llm_router

    rules = llm_router and (llm_router.context_window_fallbacks or llm_router.fallbacks)
    if not rules or not isinstance(name, str):
        return []
    return [
        each for each in get_fallback_model_group(rules, name)[0] or () if isinstance(each, str)
    ]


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
