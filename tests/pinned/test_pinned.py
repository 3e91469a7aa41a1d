"""Estimates, trims and meters on a broad set of requests, so that none changes by accident.

After a change that is meant to move them, run with `TOKGUARD_REPIN=1` and read the diff.
"""

import os
from pathlib import Path

import chat_shapes
import core_shapes
import fit_histories
import pytest
import tokguard

MODELS = (
    "gpt-4",
    "gpt-4o",
    "gpt-5",
    "claude-sonnet-4-5",
    "claude-opus-4-7",
    "gemini-2.5-flash",
    "gemini-3-flash-preview",
    "groq/qwen/qwen3-32b",
    "deepseek-chat",
    "mistral-small-latest",
    "xai/grok-4",
    "amazon.nova-pro-v1:0",
)
THINKING = ("never", "always", "first")


def history(api, thinking):
    writer = fit_histories.Writer(seed=1)
    turns = [writer.turn(rounds, thinking=thinking) for rounds in (0, 2, 1, 0, 3, 1, 0, 2)]
    turns.append(writer.turn(8, thinking=thinking, finished=False))
    return fit_histories.request(api, [event for turn in turns for event in turn])


def estimates():
    def figures(request, **options):
        found = tokguard.estimate(request, **options)
        return found.tokens, found.upper, *found.breakdown.values(), len(found.unknown)

    for api in fit_histories.MODELS:
        short = core_shapes.agent_request(api)
        for model in MODELS:
            yield api, model, "short", *figures(short, model=model)
            yield api, model, "long", *figures(history(api, "always"), model=model)
        for method in ("exact", "wire", "chars"):
            yield api, "gpt-4o", method, *figures(short, model="gpt-4o", method=method)


def trims():
    for api, model in fit_histories.MODELS.items():
        for thinking in THINKING:
            request, field = history(api, thinking), fit_histories.FIELDS[api]
            places = {id(message): index for index, message in enumerate(request[field])}
            for window in (1600, 2000, 2400, 3000):
                fitted = tokguard.fit(request, model=model, window=window, reserve=0)
                kept = (places.get(id(message), "new") for message in fitted[field])
                yield api, thinking, window, *kept


def meters():
    for shape in chat_shapes.SHAPES:
        for model in (shape.model, "claude-opus-4-7"):
            for bill in (None, tokguard.Usage(900, 700, reasoning_tokens=650)):
                chat = tokguard.Conversation(model, system=chat_shapes.SYSTEM, tools=shape.tools)
                call = shape.call if len(shape.call) > 1 else shape.call[0]
                question = shape.user(chat_shapes.QUESTION)
                sizes = []
                for message in (question, call, shape.result, shape.answer):
                    chat.add(message, usage=bill if message is call else None)
                    sizes += [chat.estimate(draft).prompt_tokens for draft in ("", "And back?")]
                yield shape.api, model, "billed" if bill else "estimated", *sizes


@pytest.mark.parametrize("rows", [estimates, trims, meters])
def test_the_figures_are_the_pinned_ones(rows):
    path = Path(__file__).with_name(f"{rows.__name__}.txt")
    found = [" ".join(map(str, row)) for row in rows()]
    if os.environ.get("TOKGUARD_REPIN"):
        path.write_text("\n".join(found) + "\n")
    assert found == path.read_text().splitlines()
