"""What a typed caller writes. `mypy --strict` checks it, and fails on an unused `ignore`."""

import tokguard
from tokguard import wire


def per_send(request: dict[str, object]) -> tuple[bool, int, str | None, list[str]]:
    verdict: tokguard.Verdict = tokguard.check(request, model="gpt-4o", window=8000)
    found: tokguard.Estimate = verdict.estimate
    tokens = found.breakdown["tools"] + tokguard.count("text") + wire.utf8_len("text")
    return verdict.fits, tokens, found.model, [entry.path for entry in found.unknown]


def guarded(request: bytes, response: bytes) -> tokguard.Usage | None:
    guard = tokguard.Guard(budget=tokguard.Budget(1000, per=60))
    with guard.admit(request, holder="key") as call:
        call.feed(response)
    return call.usage


def meter() -> str:
    chat = tokguard.Conversation(tokguard.models.get("gpt-4o").id)
    return tokguard.badge.text(chat.estimate("draft"))


def mistakes(verdict: tokguard.Verdict) -> None:
    tokguard.count(b"bytes")  # type: ignore[arg-type]
    tokguard.chek({})  # type: ignore[attr-defined]
    verdict.fits = True  # type: ignore[misc]
