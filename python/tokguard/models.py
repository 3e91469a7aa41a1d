"""What each model accepts: look one up, register your own, or load a list."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from decimal import Decimal

from . import _core
from ._models.fields import ModelDocumentError
from ._models.tokenizer import Tokenizer, TokenizerLike, as_tokenizer

__all__ = ["Model", "ModelDocumentError", "get", "load", "register"]


@dataclass(frozen=True, slots=True)
class Model:
    """A model's limits, in tokens. One that it lacks, or that is not on record, is `None`."""

    id: str
    """The id as its host lists it, or as it was registered."""
    provider: str | None
    """The host that the name gives or implies."""
    context_window: int | None
    """The tokens that input and output share."""
    max_input_tokens: int | None
    max_output_tokens: int | None
    family: str
    """The models that it shares a tokenizer and framing with."""

    def to_dict(self) -> dict[str, str | int | None]:
        """The fields, ready for JSON."""
        return asdict(self)


def get(name: str) -> Model:
    """The model that `name` means, however it is written. Raises `UnknownModelError`."""
    return Model(*_core.get_model(name))


def register(
    name: str,
    *,
    like: str | None = None,
    context_window: int | None = None,
    max_input_tokens: int | None = None,
    max_output_tokens: int | None = None,
    tokenizer: TokenizerLike | None = None,
    chat_template: str | None = None,
    prices: Mapping[str, float | Decimal] | None = None,
) -> Model:
    """Make `name` known to this process, in place of any earlier registration of it.

    Args:
        name: The name that requests will use. It may be 512 bytes.
        like: A known model to copy whatever is not given from. By default that is the loaded
            or bundled row for `name`, if it has one.
        context_window: The tokens that input and output share.
        max_input_tokens: A limit on input alone.
        max_output_tokens: The largest output.
        tokenizer: What the methods `auto` and `exact` then count with: a model's folder as Hugging
            Face saves it, which also gives the chat template; the path of a `tokenizer.json`; a
            `tokenizers.Tokenizer`; or a function from a string to its number of tokens.
        chat_template: Jinja source, in place of the folder's or a loaded one. With a tokenizer and
            a template, the count of a Chat request is that of the rendered prompt.
        prices: US dollars a million tokens, in place of any published ones: `input`, `output`
            and, where they differ from `input`, `cache_read` and `cache_write`. A rate that is
            left out keeps its ratio from `like`, or from the model's own row.
    """
    from ._prices import checked_prices

    own = None if prices is None else checked_prices(prices)
    counter = None if tokenizer is None else as_tokenizer(tokenizer)
    fields = _core.register_model(
        name,
        like=like,
        context_window=context_window,
        max_input_tokens=max_input_tokens,
        max_output_tokens=max_output_tokens,
        tokenizer=counter,
        template=_checked_template(chat_template, counter, like),
    )
    _core.register_prices(name, own, like)
    return Model(*fields)


def load(document: object, *, name: str | None = None) -> tuple[Model, ...]:
    """Take limits, prices and chat templates from a document, and return the models in it.

    Its rows win over the bundled table and over earlier loads, and registrations win over them.
    Other threads may check requests meanwhile: they see all of the document or none of it.

    Args:
        document: LiteLLM's table, that of models.dev, `/v1/models` from OpenRouter or vLLM,
            llama.cpp's `/props` or Ollama's `/api/show`. Pass it parsed, as the object that an SDK
            returned, as bytes, or as the path of a file.
        name: The name that requests will use, for the last two kinds, which describe one model.

    Raises `ModelDocumentError`, and changes nothing, if the document is bad.
    """
    from ._models import documents, template

    if not (name is None or isinstance(name, str)):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    rows = documents.rows_in(document, name)
    for row in rows.values():
        # Without minijinja the template is kept unchecked, so that the limits can still be loaded.
        if row.template and template.is_installed():
            try:
                template.check(row.template)
            except ValueError as error:
                raise ModelDocumentError(str(error)) from None
    loaded = _core.load_models([(place.key, row) for place, row in rows.items()])
    return tuple(Model(*fields) for fields in dict.fromkeys(loaded))


def _checked_template(source: object, tokenizer: Tokenizer | None, like: str | None) -> str | None:
    """Checks `chat_template`, and returns it as the core keeps it. If none is given, it checks the
    template that was saved with the tokenizer."""
    if source is None and not (tokenizer and tokenizer.template):
        return None
    from ._models.template import Template, check

    if source is None:
        assert tokenizer and tokenizer.template
        check(tokenizer.template)
        return None
    if not isinstance(source, str):
        raise TypeError(f"chat_template must be Jinja source in a str, not {type(source).__name__}")
    if "{{" not in source and "{%" not in source:
        raise ValueError("chat_template must be Jinja source; if this is a path, read the file")
    if tokenizer is None and not (like and _core.has_tokenizer(like)):
        raise ValueError("chat_template needs a tokenizer to count the prompt with")
    check(template := Template(source, None, {}).to_json())
    return template
