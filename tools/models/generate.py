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
}
RENAMED = {
    "azure_ai": "azure",
    "bedrock_converse": "bedrock",
    "bedrock_mantle": "bedrock",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "github_copilot": "github-copilot",
    "moonshotai": "moonshot",
    "together_ai": "together",
    "vercel_ai_gateway": "vercel",
    "vertex_ai": "vertex",
    "x-ai": "xai",
}
# For these OpenAI models the lists give the input cap; the window is that plus the output cap.
OPENAI = re.compile(r"gpt-|chat-latest|daybreak")
WINDOW_OF_INPUT_CAP = {111_616: 128_000, 272_000: 400_000, 922_000: 1_050_000}

LEFT_OUT = re.compile(
    r"^ft:|:batch$"  # the same limits as the base model
    r"|embed|bge-|rerank|ocr|transcribe|realtime|orpheus|lyria|turbo-instruct"  # not for chat
    r"|^together-ai-|^openrouter/"  # price bands and routers
)
BEDROCK_REGION = re.compile(r"^(global|us|us-gov|ca|eu|apac|au|in|jp)\.")
SNAPSHOT = re.compile(r"(-v\d(?=@))?([-@]20\d\d-?\d\d-?\d\d(-v\d:\d)?|-v\d:\d)$")


@dataclass(frozen=True)
class Row:
    host: str
    id: str
    window: int | None
    input: int | None
    output: int | None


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
    if "gemini-" in model or host == "gemini" or listing.provider == "github_copilot":
        return Row(host, model, None, tokens, output)
    if OPENAI.search(model) and output and tokens in WINDOW_OF_INPUT_CAP:
        return Row(host, model, WINDOW_OF_INPUT_CAP[tokens], tokens, output)
    if host == "bedrock" and output and tokens % 1000 and (tokens + output) % 100_000 == 0:
        tokens += output  # listed as the window less the largest output
    return Row(host, model, tokens, None, output and min(output, tokens))


def published(listings: Iterable[Listing]) -> Table:
    table: Table = {}
    # A row for one region has a longer name than the general row, which should win.
    for listing in sorted(listings, key=lambda listing: len(listing.id)):
        host = RENAMED.get(listing.provider, listing.provider)
        name = own_id(listing, host, listing.id)
        if host in HOSTS and not LEFT_OUT.search(name):
            table.setdefault((key(name), host), to_row(listing, host))
    # Where a host lists only snapshots of a model, the bare id means the newest.
    for row in sorted(table.values(), key=lambda row: row.id, reverse=True):
        table.setdefault((key(SNAPSHOT.sub("", row.id)), row.host), row)
    return table


def corrections() -> Iterator[Row]:
    with CORRECTIONS.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            if not row["source"]:
                raise SystemExit(f"{CORRECTIONS.name}: {row['id']} gives no source")
            limits = (None if row[n] == "-" else int(row[n]) for n in ("window", "input", "output"))
            yield Row(row["host"], row["id"], *limits)


def correct(table: Table) -> None:
    """Adds each correction, and applies it to every name that means the same row."""
    rows = {(row.host, row.id): row for row in corrections()}
    table |= {place: rows.get((row.host, row.id), row) for place, row in table.items()}
    table |= {(key(row.id), row.host): row for row in rows.values()}


def inherit_caps(table: Table) -> None:
    """A reseller that lists the maker's whole window has the maker's caps within it."""
    for (name, host), row in table.items():
        bare = name.removeprefix("openai-").removeprefix("databricks-")
        made = (table.get((bare, maker)) for maker in ("openai", "anthropic", "gemini"))
        maker = next(filter(None, made), None)
        if maker and (maker.window or maker.input) == (row.window or row.input):
            output = row.output or maker.output
            table[name, host] = replace(row, input=row.input or maker.input, output=output)


def render(table: Table) -> str:
    lines = ["# Format 1. Written by tools/models/generate.py from models-corrections.tsv and:"]
    lines += (f"# {s.package} {s.version} (MIT), {s.member}, SHA-256 {s.sha256}" for s in SOURCES)
    lines.append("# key, host, id, shared window, input cap, output cap")
    for (name, host), row in sorted(table.items()):
        limits = (str(limit or "-") for limit in (row.window, row.input, row.output))
        lines.append("\t".join([name, host, row.id, *limits]))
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

    text = render(table).encode()
    if not args.check:
        TABLE.write_bytes(text)
    elif TABLE.read_bytes() != text:
        sys.exit(f"{TABLE.name} is out of date; run tools/models/generate.py")


if __name__ == "__main__":
    main()
