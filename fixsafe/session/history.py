"""Sent application messages, for an owner that replays them. The gateway never does."""

from bisect import bisect_left
from operator import attrgetter
from typing import NamedTuple

_SEQ = attrgetter("seq")


class Sent(NamedTuple):
    seq: int
    msg_type: str
    sending_time: str
    body: str


class History:
    """Outlives connections, and grows until the numbers are reset."""

    def __init__(self) -> None:
        self._sent: list[Sent] = []

    def record(self, sent: Sent) -> None:
        # If the owner has set its numbers back, what was sent under them is void.
        while self._sent and self._sent[-1].seq >= sent.seq:
            self._sent.pop()
        self._sent.append(sent)

    def between(self, begin: int, end: int) -> list[Sent]:
        """Those numbered `begin` to `end`, both included."""
        first = bisect_left(self._sent, begin, key=_SEQ)
        return self._sent[first : bisect_left(self._sent, end + 1, key=_SEQ)]

    def clear(self) -> None:
        self._sent.clear()
