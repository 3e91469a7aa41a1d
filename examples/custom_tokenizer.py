"""Checks a request exactly for a model that you serve yourself, with its own vocabulary.

pip install tokenizers
python examples/custom_tokenizer.py path/to/tokenizer.json
"""

import argparse
import json
from pathlib import Path
from typing import Any

import tokguard
from tokenizers import Tokenizer


def register(name: str, tokenizer_json: Path, context_window: int) -> None:
    # A tokenizer.json may ask for truncation or padding, which would give the wrong count.
    settings = json.loads(tokenizer_json.read_bytes()) | {"truncation": None, "padding": None}
    tokenizer: Any = Tokenizer.from_str(json.dumps(settings))
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer = tokenizer.compile()

    def count(text: str) -> int:
        # tokguard adds the tokens that frame each message.
        return len(tokenizer.encode(text, add_special_tokens=False))

    tokguard.models.register(name, context_window=context_window, tokenizer=count)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count with a tokenizer.json.")
    parser.add_argument("tokenizer_json", type=Path)
    register("my-model", parser.parse_args().tokenizer_json, context_window=32_768)

    question = "How many tokens is this question?"
    print(tokguard.count(question, "my-model", method="exact"), "tokens in the question")

    request = {"model": "my-model", "messages": [{"role": "user", "content": question}]}
    print(tokguard.check(request, method="exact"))


if __name__ == "__main__":
    main()
