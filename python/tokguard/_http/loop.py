"""Keeping slow work off the event loop, where that loop is asyncio's."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

# A body of this many bytes is read in a thread, since an exact count of it takes milliseconds.
LARGE_BODY = 256 << 10


def on_asyncio() -> bool:
    """False under another library's event loop, such as Trio's."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


async def off_loop(work: Callable[..., _Result], *arguments: object) -> _Result:
    """Run `work` in the event loop's thread pool. The core releases the GIL on a large body."""
    return await asyncio.to_thread(work, *arguments) if on_asyncio() else work(*arguments)
