"""Checks a request exactly for a model that you serve yourself, with its own vocabulary.

pip install tokenizers
python examples/custom_tokenizer.py path/to/tokenizer.json
"""

import argparse

import tokguard
from tokenizers import Tokenizer


def register(name: str, tokenizer_json: str, context_window: int) -> None:
    tokenizer = Tokenizer.from_file(tokenizer_json)
    # A tokenizer.json may ask for either, which would give the wrong count for a text.
    tokenizer.no_truncation()
    tokenizer.no_padding()

    def count(text: str) -> int:
        # tokguard adds the tokens that frame each message.
        return len(tokenizer.encode(text, add_special_tokens=False))

    tokguard.models.register(name, context_window=context_window, tokenizer=count)


def main() -> None:
    parser = argparse.ArgumentParser(description="Count with a tokenizer.json.")
    parser.add_argument("tokenizer_json")
    register("my-model", parser.parse_args().tokenizer_json, context_window=32_768)

    question = "How many tokens is this question?"
    print(tokguard.count(question, "my-model", method="exact"), "tokens in the question")

    request = {"model": "my-model", "messages": [{"role": "user", "content": question}]}
    print(tokguard.check(request, method="exact"))


if __name__ == "__main__":
    main()
