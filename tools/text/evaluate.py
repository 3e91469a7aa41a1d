"""Prints the installed tokguard's error on chosen sources, for fits that left them out."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import sources
import tokguard
from vocabularies import MODELS, vocabulary

SHORTEST = 200


def kind(doc: sources.Doc) -> str:
    group, _, name = doc.domain.partition("/")
    if name in ("zh", "zh-hant", "ja", "ko"):
        return "Chinese, Japanese, Korean"
    if name == "en" or group in ("text", "prose"):
        return "English"
    return {"lang": "languages", "json": "data", "html": "code"}.get(group, group)


def errors(docs: list[sources.Doc], tokenizer: str) -> list[float]:
    """In percent of the true count, or of 100 tokens if that is more."""
    found = []
    for doc in docs:
        truth = doc.gemma3 if tokenizer == "gemma3" else vocabulary(tokenizer).count(doc.text)
        if truth:
            model = MODELS.get(tokenizer, "gemini-2.5-flash")
            estimate = tokguard.count(doc.text, model, method="fast")
            found.append(100 * abs(estimate - truth) / max(truth, 100))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("sources", nargs="+")
    args = parser.parse_args()
    packaged = sources.debian(args.cache, args.sources)
    every = [*sources.texts(args.corpus), *sources.prompts(args.corpus), *packaged]
    docs = [d for d in every if d.source in args.sources and len(d.text.encode()) >= SHORTEST]
    groups = {name: [d for d in docs if kind(d) == name] for name in sorted(set(map(kind, docs)))}
    tokenizers = [*MODELS, "gemma3"]
    print("| Text | Samples |", " | ".join(tokenizers), "|")
    print("| --- " * (2 + len(tokenizers)) + "|")
    for name, group in {**groups, "all": docs}.items():
        found = [errors(group, tokenizer) for tokenizer in tokenizers]
        cells = ["{:.1f} / {:.1f}".format(*np.percentile(e, [50, 95])) if e else "" for e in found]
        print(f"| {name} | {len(group)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
