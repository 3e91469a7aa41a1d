"""Stops asking a server that keeps callers waiting, and probes it until it is back."""

from __future__ import annotations

import time

_FAILURES_TO_STOP = 3
_PAUSE_SECONDS = 1.0


class Breaker:
    """Counts each node's slow failures in a row.

    A quick failure, such as a refused connection, costs a caller nothing, so it is no reason to
    stop asking. A race between threads can only let an extra call through, so there is no lock.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        # For each node that is failing: the count, and when to ask it again.
        self.failing: dict[str, tuple[int, float]] = {}

    def allows(self, node: str) -> bool:
        """Whether to ask `node`. After each pause one caller may, as a probe."""
        failures, ask_at = self.failing.get(node, (0, 0.0))
        if failures < _FAILURES_TO_STOP:
            return True
        if (now := time.monotonic()) < ask_at:
            return False
        self.failing[node] = failures, now + self._timeout + _PAUSE_SECONDS
        return True

    def answered(self, node: str) -> None:
        self.failing.pop(node, None)

    def failed(self, node: str, seconds: float) -> None:
        if seconds < self._timeout / 2:
            self.failing.pop(node, None)
        else:
            failures, _ = self.failing.get(node, (0, 0.0))
            self.failing[node] = failures + 1, time.monotonic() + _PAUSE_SECONDS
