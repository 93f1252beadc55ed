"""A hole in the inbound numbers, and the messages that wait behind it."""

from heapq import heappop, heappush
from typing import NamedTuple

from fixsafe.wire.message import Message
from fixsafe.wire.validation import Fault

HELD_MESSAGES_MAX = 10_000
HELD_BYTES_MAX = 8 * 1024 * 1024
REQUESTS_MAX = 3  # ResendRequests in a row that bring nothing, before we hang up


class Held(NamedTuple):
    message: Message
    fault: Fault | None  # found on arrival, when its SendingTime was fresh


class Gap:
    def __init__(self, seq: int, deadline: float) -> None:
        self.highest = seq  # the gap is closed once this number is counted
        self.asked_to = seq  # our last request covers at least this much
        self.deadline = deadline  # when to ask again, unless the gap shrinks
        self.requests = 0  # since it last shrank
        self.dropped = 0
        self._held: dict[int, Held | None] = {}
        self._order: list[int] = []  # a heap, as a gap fill may jump any distance
        self._bytes = 0

    def hold(self, seq: int, held: Held | None) -> None:
        """Keep a message for its turn. None was acted on already, and has only to be counted.

        Past the limits the message is dropped. Its number stays in the gap, so it is fetched again.
        """
        self.highest = max(self.highest, seq)
        if seq in self._held:
            return
        size = len(held.message.raw) if held else 0
        if len(self._held) >= HELD_MESSAGES_MAX or self._bytes + size > HELD_BYTES_MAX:
            self.dropped += 1
            return
        self._held[seq] = held
        self._bytes += size
        heappush(self._order, seq)

    def is_due(self, up_to: int) -> bool:
        return bool(self._order) and self._order[0] <= up_to

    def release(self, up_to: int) -> tuple[int, Held | None] | None:
        """The lowest held number and its message, if it is not above `up_to`."""
        if not self.is_due(up_to):
            return None
        seq = heappop(self._order)
        held = self._held.pop(seq)
        self._bytes -= len(held.message.raw) if held else 0
        return seq, held
