"""When a session is open, when its numbers start again, and when its venue's day ends."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import inf
from typing import NamedTuple

from msgspec import Struct

from fixsafe.session.times import DAY, DAY_NAMES, Weekly

_HORIZON = 15 * DAY


class ScheduleTable(Struct, frozen=True, forbid_unknown_fields=True):
    """A `schedule` table as written. A session's keys replace its profile's."""

    zone: str | None = None
    hours: str | tuple[str, ...] | None = None
    breaks: str | tuple[str, ...] | None = None
    reset: str | tuple[str, ...] | None = None
    day_rolls: str | tuple[str, ...] | None = None
    announce_reset: bool | None = None


class Phase(NamedTuple):
    """The session is open or closed from `since` until `until`, at least."""

    is_open: bool
    since: float
    until: float


@dataclass(slots=True)
class Schedule:
    """All times are UTC. With nothing given, it is always open, and its day is the UTC day."""

    hours: Sequence[Weekly] = ()
    breaks: Sequence[Weekly] = ()
    reset: Sequence[Weekly] = ()
    day_rolls: Sequence[Weekly] = ()
    announce_reset: bool = False
    # Those that it has replaced, oldest first, each with its end. The past counts as they agree.
    formers: Sequence[tuple["Schedule", float]] = field(default=(), compare=False)
    _known: Phase = field(default=Phase(True, inf, inf), compare=False)  # asked for on every order
    _day: tuple[int, float] = field(default=(0, 0), compare=False)  # and this on every fill

    def phase(self, utc: float) -> Phase:
        if not self._known.since <= utc < self._known.until:
            self._known = self._find_phase(utc)
        return self._known

    def why_closed(self, utc: float) -> str | None:
        if not (self.hours or self.breaks) or (phase := self.phase(utc)).is_open:
            return None
        zone = (self.hours or self.breaks)[0].zone
        opening = datetime.fromtimestamp(phase.until, zone)
        day = DAY_NAMES[opening.weekday()].title()
        return f"outside its hours; it opens on {day} at {opening.isoformat()} ({zone.key})"

    def stays_closed(self, since: float, until: float) -> bool:
        spans = ((one, min(until, end)) for one, end in self.formers if end > since)
        phases = ((one.phase(since), end) for one, end in (*spans, (self, until)))
        return all(not phase.is_open and end <= phase.until for phase, end in phases)

    def next_reset(self, utc: float) -> float:
        return self._agreed(lambda one, at: _next(one.reset, at), utc)

    def last_reset(self, utc: float) -> float:
        return _last(self.reset, utc)

    # What the orders core asks; see its `Calendar`.

    def last_roll(self, utc: float) -> int:
        if not self._day[0] <= utc < self._day[1]:
            began = _last(self.day_rolls, utc) if self.day_rolls else utc // DAY * DAY
            self._day = int(began), self._next_roll(utc)
        return self._day[0]

    def next_forgetting(self, utc: float) -> float:
        """A change of these times counts too, as nobody can say which of them the venue kept."""
        times = self.reset, self.day_rolls
        changes = (t for one, t in self.formers if t > utc and (one.reset, one.day_rolls) != times)
        return min(self._next_roll(utc), _next(self.reset, utc), *changes)

    def day_may_end(self, utc: float) -> float:
        return self._agreed(lambda one, at: min(one._next_roll(at), one._last_close(at)), utc)

    def day_has_ended(self, utc: float) -> float:
        return self._agreed(Schedule._day_ends, utc)

    def _agreed(self, find_next: Callable[["Schedule", float], float], utc: float) -> float:
        """What had not come when a schedule was replaced comes no earlier than that."""
        for former, end in self.formers:
            if utc < end < find_next(former, utc):
                utc = end
        return find_next(self, utc)

    def _day_ends(self, utc: float) -> float:
        return self._next_roll(utc) if self.day_rolls else self._last_close(utc)

    def _next_roll(self, utc: float) -> float:
        return _next(self.day_rolls, utc) if self.day_rolls else (utc // DAY + 1) * DAY

    def _last_close(self, utc: float) -> float:
        """The end of the last of this day's hours. Hours that run on into the next do not end."""
        spans = [span for weekly in self.hours for span in weekly.near(utc) if span.end > utc]
        if not spans:
            return inf
        day = min(spans).day
        close = max(span.end for span in spans if span.day == day)
        return inf if _covers(self.hours, close) else close

    def _find_phase(self, utc: float) -> Phase:
        is_open = self._is_open(utc)
        spans = (span for weekly in (*self.hours, *self.breaks) for span in weekly.near(utc))
        edges = sorted(edge for span in spans for edge in span[:2] if utc < edge < utc + _HORIZON)
        change = next((edge for edge in edges if self._is_open(edge) != is_open), None)
        return Phase(is_open, utc, change or (utc + _HORIZON if is_open else inf))

    def _is_open(self, utc: float) -> bool:
        return (not self.hours or _covers(self.hours, utc)) and not _covers(self.breaks, utc)


def _covers(spans: Sequence[Weekly], utc: float) -> bool:
    return any(span.start <= utc < span.end for weekly in spans for span in weekly.near(utc))


def _last(moments: Sequence[Weekly], utc: float) -> float:
    starts = (span.start for weekly in moments for span in weekly.near(utc))
    return max((start for start in starts if start <= utc), default=-inf)


def _next(moments: Sequence[Weekly], utc: float) -> float:
    starts = (span.start for weekly in moments for span in weekly.near(utc))
    return min((start for start in starts if start > utc), default=inf)
