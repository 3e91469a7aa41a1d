"""Readers of what the caller's own server says of itself: vLLM, llama.cpp and Ollama."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._core import family_of
from .fields import Fields, ModelDocumentError
from .rows import Row
from .template import Template

# The smallest of the windows that Ollama chooses by itself, by the memory of the machine.
_OLLAMA_LEAST_DEFAULT = 4096


def read_served_models(document: Fields) -> Iterator[Row]:
    """`/v1/models` from vLLM, or from a server that copies it."""
    models = {(model.text("id") or "").strip(): model for model in document.objects("data")}
    for name, model in models.items():
        if not name:
            raise model.wrong("id", "the model's name")
        # A LoRA adapter is served in the window of its parent.
        base = models.get(model.text("parent") or name, model)
        if window := model.tokens("max_model_len") or base.tokens("max_model_len"):
            yield Row("vllm", name, window, base_model=_recognised(base.text("root")))


def read_llama_cpp(document: Fields, name: str) -> Row:
    """`/props`."""
    # The server divides its context among its slots, and this is the share of one.
    window = document.object("default_generation_settings").tokens("n_ctx")
    if window is None:
        raise ModelDocumentError(
            "default_generation_settings.n_ctx gives no window; "
            "from a server of several models, fetch /props?model=NAME"
        )
    template = None
    if source := document.text("chat_template"):
        tokens = {key: document.text(key) for key in ("bos_token", "eos_token")}
        caps = document.object("chat_template_caps").members
        template = Template(
            source=source,
            tool_source=document.text("chat_template_tool_use"),
            tokens={key: token for key, token in tokens.items() if token is not None},
            adds_bos=True,
            keeps_parts=caps.get("supports_typed_content") is True
            or caps.get("supports_string_content") is False,
            takes_effort=caps.get("supports_reasoning_effort") is True,
            # Only builds that are too old to list `supports_reasoning_effort` round fractions.
            rounds_fractions=bool(caps) and "supports_reasoning_effort" not in caps,
        ).to_json()
    return Row(
        "llama-cpp",
        name,
        window,
        input=window - 1,  # it refuses a prompt that leaves no room for one token of reply
        template=template,
        base_model=_recognised(document.text("model_path")),
    )


def read_ollama(document: Fields, name: str) -> Row:
    """`/api/show`. Its template is in Go's language, so it is not used."""
    info = document.object("model_info")
    trained = info.tokens(f"{info.text('general.architecture')}.context_length")
    setting = re.search(r"^num_ctx[ \t]+(\S+)", document.text("parameters") or "", re.MULTILINE)
    served = Fields({"num_ctx": setting and setting[1]}, "parameters").tokens("num_ctx")
    if served is None and trained is None:
        raise ModelDocumentError("neither parameters nor model_info gives a context length")
    # Without `num_ctx` the server uses a default that this reply does not show, so the window is
    # unknown. The exceptions are a model that is trained for no more than any default, and a cloud
    # model, which always gets its whole window.
    is_cloud = "remote_host" in document or name.endswith((":cloud", "-cloud"))
    window = None
    if served or is_cloud or (trained and trained <= _OLLAMA_LEAST_DEFAULT):
        window = min(filter(None, (served, trained)))
    base = None if _recognised(name) else _recognised(info.text("general.basename"))
    return Row("ollama", name, window, base_model=base, trained_window=trained)


def _recognised(path: str | None) -> str | None:
    """The last part of a repository or a file's path that names a family of models, if any does."""
    parts = re.split(r"[/\\]", (path or "").removesuffix(".gguf")[-512:])
    return next((part for part in reversed(parts) if family_of(part) != "generic"), None)
