"""Requests that hold one file, and what that file adds to an estimate."""

import base64
from typing import NamedTuple

import tokguard


class Cost(NamedTuple):
    tokens: int
    upper: int
    unknown: tuple


def encoded(file):
    return base64.b64encode(file).decode()


def gemini(*parts):
    return {"contents": [{"role": "user", "parts": list(parts)}]}


def estimate_part(part, model):
    found = tokguard.estimate(gemini(part), model=model, api="gemini")
    return Cost(found.breakdown["media"], found.upper, found.unknown)


def cost(file, model, mime="application/octet-stream", *, detail=None, clip=None):
    """Gemini's shape can say the most about a file. The rules follow the model, not the shape."""
    part = {
        "inlineData": {"mimeType": mime, "data": file if isinstance(file, str) else encoded(file)}
    }
    if detail:
        part["mediaResolution"] = {"level": detail}
    if clip:
        part["videoMetadata"] = clip
    return estimate_part(part, model)


def measured(file, model, *args, **options):
    """The tokens in a file that must not have needed an allowance."""
    found = cost(file, model, *args, **options)
    assert not found.unknown
    assert found.upper >= found.tokens
    return found.tokens
