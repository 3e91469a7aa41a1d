"""Turns a list's entries into rows. `load` and the bundled table share these rules."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from .._core import host_named

# OpenAI's windows that have an input cap, by that cap. The lists give either figure. The input cap
# is the window less the largest output (https://github.com/BerriAI/litellm/pull/19056).
_OPENAI = re.compile(r"gpt-|chat-latest|daybreak")
_WINDOW_OF_INPUT_CAP = {111_616: 128_000, 272_000: 400_000, 922_000: 1_050_000}
_INPUT_CAP_OF_WINDOW = {400_000: 272_000, 1_050_000: 922_000}

# LiteLLM gives one of these as the largest output of many a model whose real one is greater. A cap
# above the largest output is refused, so they are believed only for the models that do have them.
_PLACEHOLDER_OUTPUTS = {2_048, 4_000, 4_096, 8_000, 8_191, 8_192}
_SMALL_OUTPUT_MODELS = re.compile(r"gpt-[34]|claude|gemini|command-|aya-|computer-use")
_SMALL_OUTPUT_HOSTS = {"cohere", "deepseek", "gemini"}

# On these hosts the window is the operator's setting, so a published one says nothing.
_SELF_HOSTED = {"llama-cpp", "lm-studio", "ollama", "vllm"}
_LEFT_OUT = re.compile(
    r"^ft:|:batch$"  # the same limits as the base model
    r"|rerank|ocr|realtime|orpheus|^gpt-.*transcribe"  # for APIs that are not read
    r"|^together-ai-|^openrouter/"  # price bands and routers
)
_BEDROCK_REGION = re.compile(r"^(global|us|us-gov|ca|eu|apac|au|in|jp)\.")
_SNAPSHOT = re.compile(r"(-v\d(?=@))?([-@]20\d\d-?\d\d-?\d\d(-v\d:\d)?|-v\d:\d)$")
_PUNCTUATION = str.maketrans("._:@ ", "-----")


class Price(NamedTuple):
    """One rate of a model."""

    rate: str
    """A name that the `prices` of `register` take."""
    dollars: str
    """Decimal text, in the unit that `prices` has for the rate."""
    tier: str | None = None
    above_tokens: int = 0
    """The price holds for prompts of more tokens than this."""


class Listing(NamedTuple):
    """A model as a published list has it."""

    provider: str
    id: str
    tokens: int | None
    """A shared window or a cap on input: the lists do not say which."""
    output: int | None = None
    input: int | None = None
    """A cap on input, where the list gives one beside the window."""
    alias_of: str | None = None
    is_embedding: bool = False
    needs_host: bool = False
    """The model is found only under a name that includes its host."""
    prices: tuple[Price, ...] = ()


class Row(NamedTuple):
    """A model as the core takes it."""

    host: str
    id: str
    window: int | None
    input: int | None = None
    output: int | None = None
    output_is_doubtful: bool = False
    is_embedding: bool = False
    needs_host: bool = False
    prices: tuple[Price, ...] = ()
    template: str | None = None
    base_model: str | None = None
    """The real name of the model that a server offers under the alias `id`."""
    trained_window: int | None = None
    """The largest window that a request can set for itself."""


class Place(NamedTuple):
    """Where a row is found. A row may have several places."""

    key: str
    host: str


def key(model: str) -> str:
    """The last part of an id, with the punctuation that `key` in src/models/table.rs gives it."""
    return model.rpartition("/")[2].translate(_PUNCTUATION)


def table_of(listings: Iterable[Listing]) -> dict[Place, Row]:
    table: dict[Place, Row] = {}
    # A row for one region has a longer name than the general row, which should win.
    for listing in sorted(listings, key=lambda listing: len(listing.id)):
        host = host_named(listing.provider) or listing.provider
        name = _own_id(listing, host, listing.id)
        if host not in _SELF_HOSTED and not _LEFT_OUT.search(name):
            row = _row(listing, host)._replace(needs_host=listing.needs_host, prices=listing.prices)
            table.setdefault(Place(key(name), host), row)
    # Where a host lists only snapshots of a model, the bare id means the newest.
    for row in sorted(table.values(), key=lambda row: row.id, reverse=True):
        table.setdefault(Place(key(_SNAPSHOT.sub("", row.id)), row.host), row)
    return table


def regional_rows(listings: Iterable[Listing]) -> dict[Place, Row]:
    """Bedrock's ids that begin with a region, since each region has its own prices."""
    return {
        Place(key(each.id.lower()), "bedrock"): _row(each, "bedrock")._replace(prices=each.prices)
        for each in listings
        if _BEDROCK_REGION.match(each.id) and host_named(each.provider) == "bedrock"
    }


def _own_id(listing: Listing, host: str, name: str) -> str:
    """The id that the host itself takes, without LiteLLM's routing prefixes."""
    name = name.lower()
    if host in ("azure", "bedrock", "fireworks"):
        return _BEDROCK_REGION.sub("", name.rpartition("/")[2])
    if host == "openrouter" and name.count("/") < 2:  # its own models are `openrouter/...`
        return name
    return name.removeprefix(f"{listing.provider}/")


def _row(listing: Listing, host: str) -> Row:
    """Tells the two meanings of a listed limit apart: a shared window, or a cap on input."""
    model = _own_id(listing, host, listing.alias_of or listing.id)
    tokens, output = listing.tokens, listing.output
    if listing.is_embedding or tokens is None:
        return Row(host, model, None, tokens, is_embedding=listing.is_embedding)
    doubtful = _is_doubtful(host, model, output)
    if listing.input and listing.input < tokens:
        return Row(host, model, tokens, listing.input, output, doubtful)
    if "gemini-" in model or host == "gemini" or listing.provider == "github_copilot":
        # Gemini takes a cap of 65,536 wherever its default is listed as 65,535.
        return Row(host, model, None, tokens, 65_536 if output == 65_535 else output, doubtful)
    if _OPENAI.search(model) and output and not doubtful and tokens in _WINDOW_OF_INPUT_CAP:
        return Row(host, model, _WINDOW_OF_INPUT_CAP[tokens], tokens, output)
    if _OPENAI.search(model) and output == 128_000 and tokens in _INPUT_CAP_OF_WINDOW:
        return Row(host, model, tokens, _INPUT_CAP_OF_WINDOW[tokens], output)
    is_less_output = output and not doubtful and tokens % 1000 and (tokens + output) % 100_000 == 0
    if host == "bedrock" and output and is_less_output:
        tokens += output  # it was listed as the window less the largest output
    return Row(host, model, tokens, None, output and min(output, tokens), doubtful)


def _is_doubtful(host: str, model: str, output: int | None) -> bool:
    """Whether the host may well take a greater cap than the listed largest output."""
    if host == "openrouter":  # it routes to whichever of a model's hosts takes the cap
        return True
    is_small = host in _SMALL_OUTPUT_HOSTS or _SMALL_OUTPUT_MODELS.search(model)
    return output in _PLACEHOLDER_OUTPUTS and not is_small
