"""Claude's vocabularies and character classes, as the `ctok` package measured them."""

from __future__ import annotations

import hashlib
import json
import sys
import unicodedata
from importlib import import_module
from importlib.resources import files

from ctok import constants, notation

# The package has a function of the same name, which hides the module.
normalize = import_module("ctok.normalize")

CTOK = "1.3.0"
# ctok classifies characters with the interpreter's own Unicode data. This is Python 3.11's.
UNICODE = "14.0.0"
# name: (its file in ctok, the file's SHA-256)
VOCABULARIES = {
    "claude_old": (
        "pieces_v3.json",
        "4c6db216062ef01e70ba033ff52ad3b97f886e79877235f2c7bbbd40d09ffb9b",
    ),
    "claude_new": (
        "pieces_v4_7.json",
        "a785fc240010c855f3d9a498fbd422ee389752dd151f1d5eef57ca8c85c19993",
    ),
}
# As in src/count/text/claude/pieces.rs.
MARKERS = str.maketrans(
    {constants.BOW_G: 1, constants.EOW_G: 2, constants.SHIFT_G: 3, constants.CAPS_G: 4}
)
# As in src/count/text/claude/class.rs. A kind is stored as its place here.
KINDS = ["wordy", "space", "digit", "punct", "hard punct", "hard number", "hard letter", "end"]
UPPER, PREVENTS_ALL_CAPS, SIGN, DECIMAL, UNSTABLE = (1 << bit for bit in range(3, 8))
BASIC_PLANE = [chr(code) for code in range(1 << 16)]


def piece_table(file: str, sha256: str) -> bytes:
    content = files("ctok").joinpath(f"data/{file}").read_bytes()
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(f"{file} does not have the SHA-256 {sha256}: install ctok {CTOK}")
    groups = json.loads(content)["tokens"]
    pieces = {bytes([byte]) for byte in range(256)}
    pieces.update(map(bytes.fromhex, groups.pop("bytes_fallback")))
    marked = [notation.parse_marked(piece) for group in groups.values() for piece in group]
    marked += [contraction + constants.EOW_G for contraction in groups["contractions"]]
    pieces.update(piece.translate(MARKERS).encode() for piece in marked)
    return b"pieces1\n" + b"".join(bytes([len(piece)]) + piece for piece in sorted(pieces))


def kind(char: str) -> int:
    name = "end" if char == "\0" else normalize.classify(char)
    return KINDS.index(f"hard {normalize._hard_kind(char)}" if name == "hard" else name)


def second_halves() -> set[str]:
    """The characters that normalising may join to the one before."""
    decomposed = (unicodedata.normalize("NFD", char) for char in BASIC_PLANE)
    return {part for parts in decomposed for part in parts[1:]}


def flags(char: str, joining: set[str]) -> int:
    category, upper = unicodedata.category(char), normalize._is_upper(char)
    changes = normalize.nfc(char) != char or char == "\N{THAI CHARACTER NIKHAHIT}"
    tests = {
        UPPER: upper,
        PREVENTS_ALL_CAPS: normalize._is_lower(char) or (category[0] in "LM" and not upper),
        SIGN: normalize._hard_bow(char) or normalize._digit_border(char),
        DECIMAL: category == "Nd",
        UNSTABLE: changes or char in joining or unicodedata.combining(char),
    }
    return sum(flag for flag, holds in tests.items() if holds)


def class_table() -> bytes:
    if unicodedata.unidata_version != UNICODE:
        sys.exit(f"Claude's classes need a Python with Unicode {UNICODE}, such as 3.11")
    joining = second_halves()
    return b"classes1" + bytes(kind(char) | flags(char, joining) for char in BASIC_PLANE)


def tables() -> dict[str, bytes]:
    pieces = {f"{name}.bin": piece_table(*source) for name, source in VOCABULARIES.items()}
    return {**pieces, "claude_classes.bin": class_table()}
