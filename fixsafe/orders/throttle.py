"""Spaces messages out, so that no window of time holds more than a venue allows."""

from math import inf

_JITTER = 1.05  # messages that left apart can arrive closer together


class Throttle:
    """A tenth of the allowance may go at once. The rest is paced, so a cancel never waits long."""

    def __init__(self, count: int, seconds: float) -> None:
        burst = max(1, count // 10)
        self._interval = seconds * _JITTER / (count - burst + 1)
        self._credit = (burst - 1) * self._interval
        self._paid_until = -inf

    @property
    def free_at(self) -> float:
        return self._paid_until - self._credit

    def spend(self, now: float) -> None:
        self._paid_until = max(self._paid_until, now) + self._interval
