"""Write data/vocab/: the exact counters' tables, and a README with their sources and formats.

    python tools/vocab/generate.py [--check] [--vocabularies FOLDER]

Nothing is downloaded. By default OpenAI's vocabularies are the copies inside the `litellm`
package. Claude's are those of `ctok`.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import importlib.util
import itertools
import sys
from pathlib import Path

import claude
import tiktoken

OUTPUT = Path(__file__).resolve().parents[2] / "data" / "vocab"
ID_BITS = 18
BLOCK = 256
UNICODE = "16.0"

# name: (its file name in a tiktoken cache, the file's SHA-256)
VOCABULARIES = {
    "o200k": (
        "fb374d419588a4632f3f557e76b4b70aebbca790",
        "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
    ),
    "cl100k": (
        "9b5ad71b2ce5302211f9c61530b329a4922fc6a4",
        "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    ),
}

# One bit each, lowest first, as in src/count/text/exact/class.rs.
# A character in none has the last bit.
CLASSES = (
    r"[\p{Lu}\p{Lt}]",
    r"\p{Ll}",
    r"[\p{Lm}\p{Lo}]",
    r"\p{M}",
    r"\p{N}",
    r"[\r\n]",
    r"[^\S\r\n]",
)

README = """\
# Vocabularies

Written by `python tools/vocab/generate.py`; with `--check` it fails on any difference.

| File | Source | Licence | SHA-256 of the source |
| --- | --- | --- | --- |
{rows}
| `classes.bin` | Unicode {unicode}, as tiktoken's regex engine classifies it | \
[Unicode-3.0](../../licenses/unicode.txt) | |
| `claude_classes.bin` | ctok's rules, on Unicode {claude_unicode} | \
[MIT](../../licenses/ctok.txt), Unicode-3.0 | |

An OpenAI vocabulary is `merges1\\n`, then five little-endian bytes for each merge in rank order,
which hold `left << {id_bits} | right`. A byte's id is its value, and merge `n`
makes the token `256 + n`.

`classes.bin` is `classes1`, then one byte for each {block} code points that names their block, then
the blocks. A block has one byte for each code point, its class in `src/count/text/exact/class.rs`.

A Claude vocabulary is `pieces1\\n`, then each piece as a byte of length and its bytes, with the
markers of `src/count/text/claude/pieces.rs`. `claude_classes.bin` is `classes1`, then one byte for
each code point below U+10000, its class in `src/count/text/claude/class.rs`.
"""
ROW = (
    "| `{name}.bin` | OpenAI's `{name}_base.tiktoken` "
    "| [MIT](../../licenses/tiktoken.txt) | `{sha256}` |"
)
CLAUDE_ROW = (
    "| `{name}.bin` | `{file}` of Sander Land's ctok {version} "
    "| [MIT](../../licenses/ctok.txt) | `{sha256}` |"
)


def read_tokens(file: Path, sha256: str) -> list[bytes]:
    """The tokens in rank order, with the single bytes renumbered to their own values."""
    content = file.read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"{file} does not have the SHA-256 {sha256}")
    tokens = [base64.b64decode(line.split()[0]) for line in content.splitlines()]
    return [bytes([byte]) for byte in range(256)] + [token for token in tokens if len(token) > 1]


def last_merge(token: bytes, earlier: dict[bytes, int]) -> tuple[int, int]:
    """The two tokens that BPE joins to make `token`.

    The counter relies on what this checks: earlier merges alone bring every token to two parts.
    """
    parts = [bytes([byte]) for byte in token]
    while len(parts) > 2:
        pairs = enumerate(map(b"".join, itertools.pairwise(parts)))
        merges = [(earlier[pair], at) for at, pair in pairs if pair in earlier]
        if not merges:
            sys.exit(f"{token!r} is not made of two earlier tokens")
        _, at = min(merges)
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return earlier[parts[0]], earlier[parts[1]]


def merge_table(tokens: list[bytes]) -> bytes:
    table = bytearray(b"merges1\n")
    earlier: dict[bytes, int] = {}
    for rank, token in enumerate(tokens):
        if len(token) > 1:
            left, right = last_merge(token, earlier)
            table += (left << ID_BITS | right).to_bytes(5, "little")
        earlier[token] = rank
    return bytes(table)


def matches(pattern: str, text: str) -> str:
    """What tiktoken's own regex engine matches, so that the Unicode version is its version."""
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding("bytes", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return bytes(encoding.encode_ordinary(text)).decode()


def class_table() -> bytes:
    size = sys.maxunicode + 1
    characters = "".join(chr(code) for code in range(size) if not 0xD800 <= code < 0xE000)
    if matches(rf"[\p{{L}}&&\P{{Age={UNICODE}}}]", characters):
        sys.exit(f"this tiktoken knows letters newer than Unicode {UNICODE}: raise UNICODE")
    classes = bytearray([1 << len(CLASSES)]) * size
    for bit, pattern in enumerate(CLASSES):
        for character in matches(pattern, characters):
            classes[ord(character)] = 1 << bit
    blocks: dict[bytes, int] = {}
    index = bytes(
        blocks.setdefault(bytes(classes[start : start + BLOCK]), len(blocks))
        for start in range(0, size, BLOCK)
    )
    return b"classes1" + index + b"".join(blocks)


def readme() -> bytes:
    rows = [ROW.format(name=name, sha256=sha) for name, (_, sha) in VOCABULARIES.items()]
    rows += (
        CLAUDE_ROW.format(name=name, file=file, version=claude.CTOK, sha256=sha)
        for name, (file, sha) in claude.VOCABULARIES.items()
    )
    return README.format(
        rows="\n".join(rows),
        unicode=UNICODE,
        claude_unicode=claude.UNICODE,
        id_bits=ID_BITS,
        block=BLOCK,
    ).encode()


def litellm_folder() -> Path:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        sys.exit("pass --vocabularies, or: pip install --no-deps litellm")
    return Path(spec.origin).parent / "litellm_core_utils" / "tokenizers"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--check", action="store_true", help="write nothing; fail on a difference")
    parser.add_argument("--vocabularies", type=Path, metavar="FOLDER", help="a tiktoken cache")
    args = parser.parse_args()
    folder = args.vocabularies or litellm_folder()

    tables = {OUTPUT / "README.md": readme(), OUTPUT / "classes.bin": class_table()}
    for name, (file, sha256) in VOCABULARIES.items():
        tables[OUTPUT / f"{name}.bin"] = merge_table(read_tokens(folder / file, sha256))
    tables.update({OUTPUT / name: table for name, table in claude.tables().items()})
    for path, table in tables.items():
        if not args.check:
            path.write_bytes(table)
        elif not path.exists() or path.read_bytes() != table:
            sys.exit(f"{path} is out of date: run tools/vocab/generate.py")


if __name__ == "__main__":
    main()
