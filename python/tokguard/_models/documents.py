"""Tells what kind of document `models.load` was given, and reads its rows."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from .._objects import plain
from . import lists, servers
from .fields import Fields, ModelDocumentError
from .rows import Listing, Place, Row, regional_rows, table_of

_LONGEST_NAME = 512


def rows_in(document: object, name: str | None) -> dict[Place, Row]:
    fields = Fields(_parsed(document))
    if "default_generation_settings" in fields:
        return _served([servers.read_llama_cpp(fields, _needed(name, "llama.cpp's /props"))])
    if "model_info" in fields or "modelfile" in fields:
        return _served([servers.read_ollama(fields, _needed(name, "Ollama's /api/show"))])
    rows = _rows_of_list(fields)
    if name is not None:
        raise ModelDocumentError("this document names its own models, so leave out `name`")
    if not rows:
        raise ModelDocumentError("the document gives no model's window or price")
    return rows


def _parsed(document: object) -> object:
    if isinstance(document, str) and document.startswith(("http://", "https://")):
        raise ModelDocumentError("tokguard fetches nothing: fetch the URL, and pass its content")
    is_text = isinstance(document, str) and document.lstrip().startswith(("{", "[", "<"))
    if isinstance(document, str | os.PathLike) and not is_text:
        document = Path(document).read_bytes()
    if isinstance(document := plain(document), Mapping | list):
        return document
    if not isinstance(document, str | bytes | bytearray):
        kind = type(document).__name__
        raise TypeError(f"document must be parsed JSON, an SDK object, bytes or a path, not {kind}")
    try:
        return json.loads(document)
    except (ValueError, RecursionError) as error:
        raise ModelDocumentError(f"the document is not JSON: {error}") from None


def _rows_of_list(fields: Fields) -> dict[Place, Row]:
    def any_has(objects: Iterable[object], member: str) -> bool:
        return any(isinstance(each, Mapping) and member in each for each in objects)

    read: Callable[[Fields], Iterable[Listing]]
    if isinstance(data := fields.members.get("data"), list):
        if any_has(data, "max_model_len"):
            return _served(servers.read_served_models(fields))
        if not (any_has(data, "context_length") and any_has(data, "pricing")):
            raise ModelDocumentError(
                "this list of models gives no windows, as those of OpenRouter and vLLM do; "
                "from llama.cpp load /props, and from Ollama /api/show"
            )
        read = lists.read_openrouter
    elif any_has(fields.members.values(), "litellm_provider"):
        read = lists.read_litellm
    elif any_has(fields.members.values(), "models"):
        read = lists.read_models_dev
    elif "error" in fields:
        raise ModelDocumentError("the document is a server's error, not a list of models")
    else:
        raise ModelDocumentError(
            "the document is not LiteLLM's table, models.dev's, /v1/models from OpenRouter or "
            "vLLM, llama.cpp's /props or Ollama's /api/show"
        )
    listings = [each for each in read(fields) if each.tokens or each.prices]
    for listing in listings:
        _check_name(f"{listing.provider}/{listing.id}")
    return table_of(listings) | regional_rows(listings)


def _served(rows: Iterable[Row]) -> dict[Place, Row]:
    return {Place(_check_name(row.id), row.host): row for row in rows}


def _needed(name: str | None, kind: str) -> str:
    if name is None:
        raise ModelDocumentError(f"{kind} needs `name`: the model that requests will ask for")
    return name.strip()


def _check_name(name: str) -> str:
    encoded = name.encode(errors="ignore")
    if not 0 < len(encoded) <= _LONGEST_NAME or encoded.decode() != name:
        raise ModelDocumentError(f"a model's name must be 1 to {_LONGEST_NAME} bytes of UTF-8")
    return name
