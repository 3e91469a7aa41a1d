"""Renders chat templates in a child process.

A template is a stranger's program. Its engine can count its steps but not its memory, and one line
can double a string until the process dies. So it runs where the system limits both.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .._errors import InvalidRequestError
from . import renderer

# Each render that is under way has a process to itself. Further threads wait their turn.
_MOST_CHILDREN = 4
# The child imports this folder as a package of its own, without the rest of tokguard.
_PROGRAM = "import sys; sys.path += sys.argv[1:]; from _models.renderer import main; main()"


class Template(NamedTuple):
    source: str
    tool_source: str | None
    """The model's other template, if it has one for requests with tools."""
    tokens: Mapping[str, str]
    """The special tokens that the source refers to by name, such as `bos_token`."""
    adds_bos: bool = False
    """The server begins the prompt with the tokenizer's first token if the template does not."""
    keeps_parts: bool = False
    """The server gives the template a list of text parts as it is, and does not join them."""
    takes_effort: bool = False
    """The server gives the template the request's `reasoning_effort`."""
    rounds_fractions: bool = False
    """The server keeps six digits of a number that the template writes as JSON."""

    def to_json(self) -> str:
        return json.dumps(self._asdict())


def is_installed() -> bool:
    return importlib.util.find_spec("minijinja") is not None


def check(template: str) -> None:
    """Raises `ValueError` if the template, as JSON, is not valid Jinja."""
    _engine_folder()
    outcome, text = _exchange(template, b"")
    if outcome != renderer.RENDERED:
        raise ValueError(text.decode())


def render(template: str, request: bytes) -> bytes | None:
    """The prompt for a Chat request. `None` if it holds content that is not for a Chat template."""
    outcome, text = _exchange(template, request)
    if outcome == renderer.FAILED:
        raise InvalidRequestError(text.decode(), "messages")
    return text if outcome == renderer.RENDERED else None


def _engine_folder() -> Path:
    engine = importlib.util.find_spec("minijinja")
    if engine is None or engine.origin is None:
        raise ImportError("a chat template needs pip install '.[templates]' in a clone of tokguard")
    return Path(engine.origin).parents[1]


class _Child:
    def __init__(self) -> None:
        # The child inherits neither the caller's secrets nor its Ctrl-C.
        kept = ("TZ", "SYSTEMROOT", "LD_LIBRARY_PATH")
        folders = (Path(__file__).parents[1], _engine_folder())
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _PROGRAM, *folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in kept if name in os.environ},
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        try:
            renderer.receive(self._output)
        except EOFError:
            self.stop()
            raise RuntimeError(f"{sys.executable} could not start to render templates") from None

    def is_running(self) -> bool:
        return self._process.poll() is None

    def exchange(self, template: str, request: bytes) -> tuple[bytes, bytes]:
        renderer.send(self._input, template.encode(), request)
        return renderer.receive(self._output)

    def was_killed(self) -> bool:
        """Whether another process ended it, and not one of its own limits."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        return sys.platform != "win32" and self._process.returncode in (
            -signal.SIGKILL,
            -signal.SIGTERM,
        )

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.close()

    def close(self) -> None:
        self._output.close()
        with contextlib.suppress(OSError):  # what is left in its buffer has nowhere to go
            self._input.close()


_idle: list[_Child] = []
_turns = threading.Semaphore(_MOST_CHILDREN)


def _exchange(template: str, request: bytes) -> tuple[bytes, bytes]:
    with _turns:
        for _ in range(2):
            child = _take()
            try:
                answer = child.exchange(template, request)
            except (EOFError, OSError):
                was_killed = child.was_killed()
                child.stop()
                if not was_killed:
                    break
            except BaseException:  # after Ctrl-C, its late answer would go to the next request
                child.stop()
                raise
            else:
                _idle.append(child)
                return answer
    return renderer.FAILED, renderer.TOO_MUCH_WORK.encode()


def _take() -> _Child:
    with contextlib.suppress(IndexError):
        while not (child := _idle.pop()).is_running():
            child.close()
        return child
    return _Child()


@atexit.register
def _stop_all() -> None:
    while _idle:
        _idle.pop().stop()


def _leave_to_parent() -> None:
    """After a fork, forgets the renderers, which belong to the parent."""
    global _turns
    _turns = threading.Semaphore(_MOST_CHILDREN)  # the threads that held turns are not here
    while _idle:
        child = _idle.pop()
        # Polling shows `Popen` that the process is not this one's child, so it will not wait.
        child.is_running()
        child.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_leave_to_parent)
