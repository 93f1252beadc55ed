"""Dead-man timers: unless its strategy calls again in time, a label's orders are canceled."""

from math import inf

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.errors import OverLimit
from fixsafe.instant import Instant

TIMERS_MAX = 1000
_SLACK = 0.001  # so that a timer never rings a rounding error early
_LONG_AGO = Instant(-inf, -inf)


class Timer(Struct, frozen=True, array_like=True, gc=False):
    seconds: float
    since: Instant | None  # None: it has fired, and the label's next order starts it again
    has_fired: bool = False  # since the last call


class Firing(Struct, frozen=True, array_like=True, gc=False):
    label: str
    seconds: float
    canceling: int  # orders


class DeadmanTimers:
    def __init__(self, stored: dict[str, Timer]) -> None:
        self._timers = dict(stored)
        self.changed: dict[str, Timer | None] = {}  # in this turn
        self._next = _LONG_AGO  # on either clock, no timer is due before

    @property
    def deadline(self) -> float:
        return self._next.monotonic

    def arm(self, label: str, seconds: float, now: Instant) -> bool:
        """0 seconds disarm it. Returns whether it has fired since the last call."""
        was = self._timers.get(label)
        if seconds and not was and len(self._timers) >= TIMERS_MAX:
            if not (fired := [name for name, one in self._timers.items() if not one.since]):
                raise OverLimit(f"{TIMERS_MAX} timers are running; disarm one, with 0 seconds")
            self._put(fired[0], None)
        if seconds or was:
            self._put(label, Timer(seconds, now) if seconds else None)
        return bool(was and was.has_fired)

    def mind_order(self, label: str, now: Instant) -> None:
        """A strategy that had only stalled, or whose last order came late, is still guarded."""
        if (timer := self._timers.get(label)) and not timer.since:
            self._put(label, replace(timer, since=now))

    def run_out(self) -> None:
        """For a start after which nothing tells how long the gateway was down."""
        for label, timer in self._timers.items():
            self._timers[label] = replace(timer, since=timer.since and _LONG_AGO)

    def fire(self, now: Instant) -> dict[str, float]:
        """The labels whose time is up, with their seconds."""
        if now.monotonic < self._next.monotonic and now.utc < self._next.utc:
            return {}
        left = {
            label: one.seconds - now.since(one.since)
            for label, one in self._timers.items()
            if one.since
        }
        due = {label: self._timers[label].seconds for label in left if left[label] <= _SLACK}
        for label, seconds in due.items():
            self._put(label, Timer(seconds, None, has_fired=True))
        self._next = now.plus(min((left[label] for label in left.keys() - due), default=inf))
        return due

    def _put(self, label: str, timer: Timer | None) -> None:
        self._timers.pop(label, None)  # so that those that fired first come first
        self.changed[label] = timer
        if timer:
            self._timers[label] = timer
        if timer and timer.since:
            due = timer.since.plus(timer.seconds)
            self._next = Instant(min(due.monotonic, self.deadline), min(due.utc, self._next.utc))
