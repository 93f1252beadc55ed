"""Keeps reads that grow with the store from holding up orders and cancels."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fixsafe.api.listener import holding


class ReadQueue:
    """One read runs at a time, and then the loop is left alone for as long as it took."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._free_at = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        with holding("reading"):
            async with self._lock:
                await asyncio.sleep(self._free_at - time.monotonic())
                began = time.thread_time()
                try:
                    yield
                finally:
                    self._free_at = time.monotonic() + time.thread_time() - began
