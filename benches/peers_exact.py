"""Other tokenizers as `str -> int` counters of o200k. None downloads."""

import base64
import json
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import fastokens
import gigatoken
import peers
import tokenizers

# The printable characters that stand for bytes in a `tokenizer.json`.
_KEPT = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_STAND_INS = {byte: 256 + n for n, byte in enumerate(sorted({*range(256)} - {*_KEPT}))}


def _ranks():
    return peers.encoding("o200k_base")._mergeable_ranks


def tiktoken_counter():
    encode = peers.encoding("o200k_base").encode_ordinary
    return lambda text: len(encode(text))


@contextmanager
def _ranks_file():
    lines = (b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in _ranks().items())
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "o200k_base.tiktoken")
        file.write_bytes(b"".join(lines))
        yield str(file)


def fastokens_counter():
    with _ranks_file() as file:
        encode = fastokens.Tokenizer.from_tiktoken(file, encoding="o200k_base").encode_ordinary
    return lambda text: len(encode(text))


def gigatoken_counter():
    with _ranks_file() as file:
        encode = gigatoken.Tokenizer.from_tiktoken(file, "o200k").backend.encode
    return lambda text: len(encode(text))


def tokenizers_counter():
    vocab = {token.decode("latin-1").translate(_STAND_INS): n for token, n in _ranks().items()}
    merges = [
        (token[:at], token[at:])
        for token in vocab
        for at in range(1, len(token))
        if token[:at] in vocab and token[at:] in vocab
    ]
    pattern = {"Regex": peers.encoding("o200k_base")._pat_str}
    steps = [
        {"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False},
    ]
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "ignore_merges": True},
    }
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(definition))
    # From version 1 on, a tokenizer is compiled before it encodes.
    encode = (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode
    return lambda text: len(encode(text, add_special_tokens=False))


@cache
def counters():
    """Every peer, by name."""
    return {
        "tiktoken": tiktoken_counter(),
        "fastokens": fastokens_counter(),
        "gigatoken": gigatoken_counter(),
        "tokenizers": tokenizers_counter(),
    }
