"""Which URLs generate tokens, in which API, and for which model."""

from __future__ import annotations

import json
import posixpath
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from .. import models
from .._core import has_keys
from .._errors import UnknownModelError


class Route(NamedTuple):
    api: str
    # Whose error shape the caller reads: `openai`, `anthropic`, `google` or `aws`.
    dialect: str
    model: str | None = None
    # A key that the body must have, where the path alone leaves doubt: `/surveys/7/responses`.
    telltale: str | None = None

    def covers(self, body: bytes) -> bool:
        """Whether a request to this route is a call to a model."""
        if self.telltale is None:
            return True
        if not (encoding := json.detect_encoding(body)).startswith("utf-8"):
            body = body.decode(encoding, "replace").encode()  # as the application's parser would
        telltale, *prompts = has_keys(body, [self.telltale, *_PROMPTS])
        return telltale and any(prompts)


_PROMPTS = ("messages", "input", "instructions", "prompt", "previous_response_id", "conversation")
_BY_NOUN = {
    "messages": Route("anthropic-messages", "anthropic"),
    "responses": Route("openai-responses", "openai"),
}
_API_ROOT = re.compile(r"v\d\w*|openai")
_PARAMETERS = re.compile(";[^/]*")
_AFTER_MODELS = re.compile(r".*/models?/(.+)", re.IGNORECASE | re.DOTALL)
_AZURE_DEPLOYMENT = re.compile(r"/deployments/([^/]+)/chat$", re.IGNORECASE)


def find_route(method: str, path: str) -> Route | None:
    """The generation route that a percent-decoded path names, under any prefix."""
    if method.upper() != "POST":
        return None
    route = _route_of(path)
    if route and route.api == "openai-chat" and route.model and not _is_known(route.model):
        return route._replace(model=None)  # a deployment's name says less than the body's `model`
    return route


@lru_cache(maxsize=128)
def _route_of(path: str) -> Route | None:
    # An application that pastes the path into an upstream URL has it parsed a second time.
    reparsed = unquote(re.split("[?#]", path, maxsplit=1)[0])
    return _match(path) or _match(reparsed)


def _match(path: str) -> Route | None:
    # Routers variously ignore case, empty and dot segments, `;parameters` and a final newline.
    head, _, last = posixpath.normpath(_PARAMETERS.sub("", path).strip()).rpartition("/")
    action, parent = last.lower(), head.rpartition("/")[2].lower()

    if (parent, action) == ("chat", "completions"):
        deployment = _AZURE_DEPLOYMENT.search(head)
        return Route("openai-chat", "openai", deployment[1] if deployment else None)
    if action in _BY_NOUN:
        return _BY_NOUN[action]._replace(telltale=None if _API_ROOT.fullmatch(parent) else "model")

    if action in ("converse", "converse-stream") and (model := _model_in(head)):
        return Route("bedrock-converse", "aws", model)
    if action in ("invoke", "invoke-with-response-stream") and (model := _model_in(head)):
        return _hosted_claude("aws", model)

    name, _, verb = last.rpartition(":")
    model = _model_in(f"{head}/{name}") or name
    if verb.lower() in ("generatecontent", "streamgeneratecontent") and name:
        return Route("gemini", "google", model)
    # Vertex's route for counting tokens is that of a model named for it.
    if verb.lower() in ("rawpredict", "streamrawpredict") and name not in ("", "count-tokens"):
        return _hosted_claude("anthropic", model)
    return None


def _model_in(path: str) -> str | None:
    """All that follows `/model/` or `/models/`, since an ARN has slashes of its own."""
    match = _AFTER_MODELS.match(path)
    return match[1] if match else None


def _hosted_claude(dialect: str, model: str) -> Route:
    """A route that serves any maker's models, under names that may be opaque."""
    telltale = None if "claude" in model.lower() else "anthropic_version"
    return Route("anthropic-messages", dialect, model, telltale)


def _is_known(model: str) -> bool:
    try:
        models.get(model)
    except UnknownModelError:
        return False
    return True
