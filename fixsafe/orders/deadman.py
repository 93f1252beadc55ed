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
    session: str | None = None  # None: on all


def timer_name(label: str, session: str | None) -> str:
    """A caller who has only some sessions gets a timer for each. No label has a blank."""
    return f"{label} {session}" if session else label


class DeadmanTimers:
    def __init__(self, stored: dict[str, Timer]) -> None:
        self._timers = dict(stored)
        self.changed: dict[str, Timer | None] = {}  # in this turn
        self._next = _LONG_AGO  # on either clock, no timer is due before

    @property
    def deadline(self) -> float:
        return self._next.monotonic

    def arm(self, name: str, seconds: float, now: Instant) -> bool:
        """0 seconds disarm it. Returns whether it has fired since the last call."""
        was = self._timers.get(name)
        if seconds and not was and len(self._timers) >= TIMERS_MAX:
            if not (fired := [other for other, one in self._timers.items() if not one.since]):
                raise OverLimit(f"{TIMERS_MAX} timers are running; disarm one, with 0 seconds")
            self._put(fired[0], None)
        if seconds or was:
            self._put(name, Timer(seconds, now) if seconds else None)
        return bool(was and was.has_fired)

    def names_of(self, label: str) -> list[str]:
        return [name for name in self._timers if name.partition(" ")[0] == label]

    def mind_order(self, label: str, session: str, now: Instant) -> None:
        """A strategy that had only stalled, or whose last order came late, is still guarded."""
        for name in (label, timer_name(label, session)) if self._timers else ():
            if (timer := self._timers.get(name)) and not timer.since:
                self._put(name, replace(timer, since=now))

    def run_out(self) -> None:
        """For a start after which nothing tells how long the gateway was down."""
        for name, timer in self._timers.items():
            self._timers[name] = replace(timer, since=timer.since and _LONG_AGO)

    def may_be_due(self, now: Instant) -> bool:
        return now.monotonic >= self._next.monotonic or now.utc >= self._next.utc

    def fire(self, now: Instant) -> dict[str, float]:
        """The names of those whose time is up, with their seconds."""
        left = {
            name: one.seconds - now.since(one.since)
            for name, one in self._timers.items()
            if one.since
        }
        due = {name: self._timers[name].seconds for name in left if left[name] <= _SLACK}
        for name, seconds in due.items():
            self._put(name, Timer(seconds, None, has_fired=True))
        self._next = now.plus(min((left[name] for name in left.keys() - due), default=inf))
        return due

    def _put(self, name: str, timer: Timer | None) -> None:
        self._timers.pop(name, None)  # so that those that fired first come first
        self.changed[name] = timer
        if timer:
            self._timers[name] = timer
        if timer and timer.since:
            due = timer.since.plus(timer.seconds)
            self._next = Instant(min(due.monotonic, self.deadline), min(due.utc, self._next.utc))
