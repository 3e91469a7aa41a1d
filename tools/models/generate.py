"""Writes data/models.tsv from the published model lists and data/models-corrections.tsv."""

import argparse
import csv
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sources import SOURCES, Listing

ROOT = Path(__file__).resolve().parents[2]
TABLE = ROOT / "data/models.tsv"
CORRECTIONS = ROOT / "data/models-corrections.tsv"

# Hosts whose window is the operator's choice (Ollama, vLLM) or the router's (Hugging Face) have
# no rows. A source's provider that is neither here nor in RENAMED is left out.
HOSTS = {
    *("anthropic", "azure", "baseten", "bedrock", "cerebras", "cohere", "crusoe", "dashscope"),
    *("databricks", "deepinfra", "deepseek", "fireworks", "gemini", "github-copilot", "groq"),
    *("meta", "minimax", "mistral", "moonshot", "nebius", "novita", "openai", "openrouter"),
    *("perplexity", "sambanova", "snowflake", "together", "vercel", "vertex", "xai", "zai"),
    *("chatgpt", "voyage"),
}
RENAMED = {
    "azure_ai": "azure",
    "azure_text": "azure",
    "bedrock_converse": "bedrock",
    "bedrock_mantle": "bedrock",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "fireworks_ai-embedding-models": "fireworks",
    "github_copilot": "github-copilot",
    "moonshotai": "moonshot",
    "text-completion-openai": "openai",
    "together_ai": "together",
    "vercel_ai_gateway": "vercel",
    "vertex_ai": "vertex",
    "x-ai": "xai",
}
# OpenAI's windows that have an input cap, by that cap. The lists give either figure. The input cap
# is the window less the largest output (https://github.com/BerriAI/litellm/pull/19056).
OPENAI = re.compile(r"gpt-|chat-latest|daybreak")
WINDOW_OF_INPUT_CAP = {111_616: 128_000, 272_000: 400_000, 922_000: 1_050_000}
INPUT_CAP_OF_WINDOW = {400_000: 272_000, 1_050_000: 922_000}

# LiteLLM gives one of these as the largest output of many a model whose real one is greater. A cap
# above the largest output is refused, so they are kept only for the models that do have them.
PLACEHOLDER_OUTPUTS = {2_048, 4_000, 4_096, 8_000, 8_191, 8_192}
SMALL_OUTPUT_MODELS = re.compile(r"gpt-[34]|claude|gemini|command-|aya-|computer-use")
SMALL_OUTPUT_HOSTS = {"cohere", "deepseek", "gemini"}
CLOSED_MAKERS = ("openai", "anthropic", "gemini")
OPEN_WEIGHTS = re.compile(r"gemma|gpt-oss")

LEFT_OUT = re.compile(
    r"^ft:|:batch$"  # the same limits as the base model
    r"|rerank|ocr|realtime|orpheus|^gpt-.*transcribe"  # for APIs that are not read
    r"|^together-ai-|^openrouter/"  # price bands and routers
)
BEDROCK_REGION = re.compile(r"^(global|us|us-gov|ca|eu|apac|au|in|jp)\.")
# What a reseller adds to the key of a maker's model.
RESOLD = re.compile(r"^(openai|databricks|anthropic)-|-default$|(?<=\d)-v1(-0)?$")
SNAPSHOT = re.compile(r"(-v\d(?=@))?([-@]20\d\d-?\d\d-?\d\d(-v\d:\d)?|-v\d:\d)$")


@dataclass(frozen=True)
class Row:
    host: str
    id: str
    window: int | None
    input: int | None
    output: int | None
    kind: str = "text"
    needs_host: bool = False


# The limits of a ChatGPT subscription. LiteLLM lists the API's for it instead.
SUBSCRIPTION = Row("chatgpt", "", 400_000, 272_000, 128_000, needs_host=True)

Table = dict[tuple[str, str], Row]  # by key and host


def key(model: str) -> str:
    """As `key` in src/models/table.rs, of the id's last part."""
    return re.sub(r"[._:@ ]", "-", model.rpartition("/")[2])


def own_id(listing: Listing, host: str, name: str) -> str:
    """The id that the host itself takes, without LiteLLM's routing prefixes."""
    name = name.lower()
    if host in ("azure", "bedrock", "fireworks"):
        return BEDROCK_REGION.sub("", name.rpartition("/")[2])
    if host == "openrouter" and name.count("/") < 2:  # its own models are `openrouter/...`
        return name
    return name.removeprefix(f"{listing.provider}/")


def to_row(listing: Listing, host: str) -> Row:
    """Tells the two meanings of a listed limit apart: a shared window, or a cap on input."""
    model = own_id(listing, host, listing.alias_of or listing.id)
    tokens, output = listing.tokens, listing.output
    if listing.is_embedding:
        return Row(host, model, None, tokens, None, "embedding")
    if not is_believed(host, model, output):
        output = None
    if "gemini-" in model or host == "gemini" or listing.provider == "github_copilot":
        # Gemini takes a cap of 65,536 wherever its default is listed as 65,535.
        return Row(host, model, None, tokens, 65_536 if output == 65_535 else output)
    if OPENAI.search(model) and output and tokens in WINDOW_OF_INPUT_CAP:
        return Row(host, model, WINDOW_OF_INPUT_CAP[tokens], tokens, output)
    if OPENAI.search(model) and output == 128_000 and tokens in INPUT_CAP_OF_WINDOW:
        return Row(host, model, tokens, INPUT_CAP_OF_WINDOW[tokens], output)
    if host == "bedrock" and output and tokens % 1000 and (tokens + output) % 100_000 == 0:
        tokens += output  # listed as the window less the largest output
    return Row(host, model, tokens, None, output and min(output, tokens))


def is_believed(host: str, model: str, output: int | None) -> bool:
    """Whether a listed largest output can be enforced."""
    if host == "openrouter":  # it routes to whichever of a model's hosts takes the cap
        return False
    small = host in SMALL_OUTPUT_HOSTS or SMALL_OUTPUT_MODELS.search(model)
    return output not in PLACEHOLDER_OUTPUTS or bool(small)


def published(listings: Iterable[Listing]) -> Table:
    table: Table = {}
    # A row for one region has a longer name than the general row, which should win.
    for listing in sorted(listings, key=lambda listing: len(listing.id)):
        host = RENAMED.get(listing.provider, listing.provider)
        name = own_id(listing, host, listing.id)
        if host in HOSTS and not LEFT_OUT.search(name):
            row = replace(to_row(listing, host), needs_host=listing.needs_host)
            table.setdefault((key(name), host), row)
    # Where a host lists only snapshots of a model, the bare id means the newest.
    for row in sorted(table.values(), key=lambda row: row.id, reverse=True):
        table.setdefault((key(SNAPSHOT.sub("", row.id)), row.host), row)
    return table


def corrections() -> Iterator[Row]:
    with CORRECTIONS.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if not row["source"]:
                raise SystemExit(f"{CORRECTIONS.name}: {row['id']} gives no source")
            cells = (row["window"], row["input"], row["output"])
            window, cap, output = (None if cell == "-" else int(cell) for cell in cells)
            yield Row(row["host"], row["id"], window, cap, output, row["kind"])


def correct(table: Table) -> None:
    """Adds each correction, and applies it to every name that means the same row."""
    rows = {(row.host, row.id): row for row in corrections()}
    table |= {place: rows.get((row.host, row.id), row) for place, row in table.items()}
    table |= {(key(row.id), row.host): row for row in rows.values()}


def inherit_caps(table: Table) -> None:
    """A reseller that lists the maker's whole window has the maker's caps within it."""
    for (name, host), row in table.items():
        bare = RESOLD.sub("", name)
        maker = next(filter(None, (table.get((bare, maker)) for maker in CLOSED_MAKERS)), None)
        if not maker or host == "github-copilot" or OPEN_WEIGHTS.search(name):
            continue
        if (maker.window or maker.input) == (row.window or row.input):
            output = max(row.output or 0, maker.output or 0) or None
            table[name, host] = replace(row, input=row.input or maker.input, output=output)
        elif host == "openrouter" and (row.window or 0) > (maker.output or 0):
            table[name, host] = replace(row, output=maker.output)


def add_subscription(table: Table) -> None:
    """A subscription serves OpenAI's large models, within limits of its own."""
    for (name, host), row in list(table.items()):
        if host == "openai" and (row.input or 0) >= (SUBSCRIPTION.input or 0):
            table[name, "chatgpt"] = replace(SUBSCRIPTION, id=row.id)


def render(table: Table) -> str:
    lines = ["# Format 2. Written by tools/models/generate.py from models-corrections.tsv and:"]
    lines += (f"# {s.package} {s.version} (MIT), {s.member}, SHA-256 {s.sha256}" for s in SOURCES)
    lines.append("# key, host, id, shared window, input cap, largest output, kind, names")
    lines.append("# Names is `hosted` where only a name that gives the host means the row.")
    for (name, host), row in sorted(table.items()):
        limits = (str(limit or "-") for limit in (row.window, row.input, row.output))
        names = "hosted" if row.needs_host else "any"
        lines.append("\t".join([name, host, row.id, *limits, row.kind, names]))
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if the table would change")
    parser.add_argument(
        "--wheels", type=Path, default=ROOT / "target/model-lists", help="where to keep the sources"
    )
    args = parser.parse_args()

    table: Table = {}
    for source in SOURCES:
        table = published(source.listings(args.wheels)) | table
    correct(table)
    inherit_caps(table)
    add_subscription(table)

    text = render(table).encode()
    if not args.check:
        TABLE.write_bytes(text)
    elif TABLE.read_bytes() != text:
        sys.exit(f"{TABLE.name} is out of date; run tools/models/generate.py")


if __name__ == "__main__":
    main()
