"""The program that turns Chat requests into prompts. `template.py` starts it and talks to it.

It imports only `prompt.py` and `jinja.py` from tokguard, so that it starts quickly.
"""

from __future__ import annotations

import functools
import json
import signal
import struct
import sys
from typing import IO

from .jinja import Refusal
from .prompt import Json, Lines, NotChat, Prompter

# What an answer begins with.
RENDERED, FAILED, NOT_CHAT = b"rendered", b"failed", b"not chat"
TOO_MUCH_WORK = "the model's chat template took too much time or memory"

# Each limit is a fixed amount, and an amount for each byte of the request.
_STEPS = (20_000_000, 1_000)
_SECONDS = (2, 2e-6)
_MEMORY = (512 << 20, 64)
_PROMPT_BYTES = (1 << 20, 32)

_LENGTHS = struct.Struct("<QQ")


def send(pipe: IO[bytes], first: bytes, second: bytes) -> None:
    pipe.write(_LENGTHS.pack(len(first), len(second)) + first + second)
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[bytes, bytes]:
    def read(length: int) -> bytes:
        if len(data := pipe.read(length)) < length:
            raise EOFError
        return data

    first, second = _LENGTHS.unpack(read(_LENGTHS.size))
    return read(first), read(second)


@functools.lru_cache(16)
def _prompter(template: bytes, has_tools: bool) -> Prompter:
    fields: Json = {"host": None, **json.loads(template)}
    return Prompter(fields, (has_tools and fields["tool_source"]) or fields["source"], _STEPS[0])


def _limit(limit: tuple[float, float], request: bytes) -> float:
    return limit[0] + limit[1] * len(request)


def _answer(template: bytes, body: bytes) -> tuple[bytes, str]:
    """With no request, it only compiles the template."""
    from minijinja import TemplateError

    lines = Lines.of(body or b"\n\n")
    try:
        prompter = _prompter(template, bool(lines.tools))
        if not body:
            _prompter(template, True)
            return RENDERED, ""
    except TemplateError as error:
        return FAILED, f"the chat template is not valid Jinja: {error.message}"
    # No message below may hold prompt text, which a template's own errors can.
    try:
        prompter.engine.steps = int(_limit(_STEPS, body))
        prompter.engine.holder = lines.holder
        prompt = prompter.prompt(lines)
    except Refusal as refusal:
        why = f": {refusal}" if str(refusal) and str(refusal) in prompter.source else ""
        return FAILED, f"the model's chat template refuses this history{why[:300]}"
    except TemplateError as error:
        if error.kind == "OutOfFuel":
            return FAILED, TOO_MUCH_WORK
        return (
            FAILED,
            f"the model's chat template fails on this history ({error.kind}, line {error.line})",
        )
    except json.JSONDecodeError:
        return FAILED, "the model's chat template needs the arguments of each call to be JSON"
    except (NotChat, LookupError, TypeError, AttributeError, ValueError):
        return NOT_CHAT, ""
    return (
        (RENDERED, prompt)
        if len(prompt) <= _limit(_PROMPT_BYTES, body)
        else (FAILED, TOO_MUCH_WORK)
    )


def _confine(body: bytes) -> None:
    """Has the system end this process if the request takes too long or too much memory."""
    if sys.platform != "win32":
        import resource

        signal.setitimer(signal.ITIMER_PROF, _limit(_SECONDS, body))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux":
            most = resource.getrlimit(resource.RLIMIT_AS)[1]
            wanted = int(_limit(_MEMORY, body))
            is_within = most == resource.RLIM_INFINITY or wanted < most
            resource.setrlimit(resource.RLIMIT_AS, (wanted if is_within else most, most))


def _unconfine() -> None:
    """Makes room for the next request, which may be larger."""
    if sys.platform == "linux":
        import resource

        most = resource.getrlimit(resource.RLIMIT_AS)[1]
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


def main() -> None:
    import minijinja  # noqa: F401  (a failure shows now, before the first answer)

    if sys.platform != "win32":  # a process inherits the signals that its parent ignores or blocks
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    send(sys.stdout.buffer, RENDERED, b"")
    while True:  # until the parent closes the pipe
        template, body = receive(sys.stdin.buffer)
        _confine(body)
        outcome, text = _answer(template, body)
        send(sys.stdout.buffer, outcome, text.encode(errors="replace"))
        _unconfine()
