"""The venue's book as a JSON Lines file, for tests in other processes."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from fixsafe.sim.records import Order

# A book up to this size is rewritten before its replies leave, so a client that has an answer
# finds its order in the file. A larger one waits, so that the cost per order stays flat.
PROMPT_ORDERS_MAX = 1000
WAIT_PER_ORDER = 0.0001


class BookFile:
    """One line for each order, as it now stands. A reader never sees half a file."""

    def __init__(self, path: Path, on_error: Callable[[OSError], None]) -> None:
        self._path = path.resolve()
        self._on_error = on_error
        self._lines: dict[str, bytes] = {}
        self._waiting = False

    def update(self, orders: Sequence[Order]) -> None:
        for order in orders:
            self._lines[order.order_id] = msgspec.json.encode(order) + b"\n"
        if len(self._lines) <= PROMPT_ORDERS_MAX:
            self.write()
        elif not self._waiting:
            self._waiting = True
            asyncio.get_running_loop().call_later(len(self._lines) * WAIT_PER_ORDER, self.write)

    def write(self) -> None:
        self._waiting = False
        draft = self._path.with_name(f".{self._path.name}.draft")
        try:
            draft.write_bytes(b"".join(self._lines.values()))
            draft.replace(self._path)
        except OSError as error:
            self._on_error(error)
