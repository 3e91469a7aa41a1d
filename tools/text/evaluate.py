"""Prints the installed tokguard's error on chosen sources, for fits that left them out."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import tokguard

from tools import corpus
from tools.text import claude, sources
from tools.text.vocabularies import MODELS, vocabulary

SHORTEST = 200
EVERY_MODEL = {**MODELS, "gemma3": "gemini-2.5-flash", **claude.MODELS}


def kind(doc: sources.Doc) -> str:
    group, _, name = doc.domain.partition("/")
    if name in ("zh", "zh-hant", "ja", "ko"):
        return "Chinese, Japanese, Korean"
    if name == "en" or group in ("text", "prose"):
        return "English"
    return {"lang": "languages", "json": "data", "html": "code"}.get(group, group)


def true_count(doc: sources.Doc, tokenizer: str) -> int | None:
    if tokenizer in claude.MODELS:
        return tokguard.count(doc.text, claude.MODELS[tokenizer], method="exact")
    return doc.gemma3 if tokenizer == "gemma3" else vocabulary(tokenizer).count(doc.text)


def errors(docs: list[sources.Doc], tokenizer: str) -> list[float]:
    """In percent of the true count, or of 100 tokens if that is more."""
    found = []
    for doc in docs:
        if truth := true_count(doc, tokenizer):
            model = EVERY_MODEL[tokenizer]
            estimate = tokguard.count(doc.text, model, method="fast")
            found.append(100 * abs(estimate - truth) / max(truth, 100))
    return found


def main() -> None:
    parser = corpus.arguments(__doc__)
    parser.add_argument("cache", type=Path)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--tokenizers", nargs="+", choices=EVERY_MODEL, default=list(EVERY_MODEL))
    args = parser.parse_args()
    packaged = sources.debian(args.cache, args.sources)
    every = [*sources.texts(args.corpus), *sources.prompts(args.corpus), *packaged]
    every += [*sources.agent_traffic(args.corpus), *sources.declarations(args.corpus)]
    docs = [d for d in every if d.source in args.sources and len(d.text.encode()) >= SHORTEST]
    groups = {name: [d for d in docs if kind(d) == name] for name in sorted(set(map(kind, docs)))}
    tokenizers = args.tokenizers
    print("| Text | Samples |", " | ".join(tokenizers), "|")
    print("| --- " * (2 + len(tokenizers)) + "|")
    for name, group in {**groups, "all": docs}.items():
        found = [errors(group, tokenizer) for tokenizer in tokenizers]
        cells = ["{:.1f} / {:.1f}".format(*np.percentile(e, [50, 95])) if e else "" for e in found]
        print(f"| {name} | {len(group)} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
