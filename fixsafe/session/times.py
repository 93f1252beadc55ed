"""Times that recur each week in a time zone, and how they are written: "Mon-Fri 08:00-17:00"."""

import re
from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

DAY = 86_400
DAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_DAYS_AROUND = 16  # a week-long span, and one that a clock change has swallowed
_EPOCH = date(1970, 1, 1)
_POINT = r"(?:([a-z][a-z,-]*) )?([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?"


class Span(NamedTuple):
    """One occurrence, in UTC."""

    start: float
    end: float
    day: date  # the local date of its start


class Weekly(NamedTuple):
    """A moment or a span. Both ends are seconds on the local clock, from the start day's 00:00."""

    zone: ZoneInfo
    days: frozenset[int]  # on which it starts; Monday is 0
    start: int
    end: int

    def near(self, utc: float) -> tuple[Span, ...]:
        """Its occurrences in the weeks before and after, in order."""
        return _occurrences(self, int(utc // DAY))


def read_moment(text: str, zone: ZoneInfo) -> Weekly:
    if not (found := re.fullmatch(_POINT, _tidy(text))):
        raise ValueError('write a time such as "17:00", "Sun 17:00" or "Mon-Fri 08:00:30"')
    seconds = _seconds(*found.groups()[1:])
    return Weekly(zone, _days(found[1]), seconds, seconds)


def read_span(text: str, zone: ZoneInfo) -> Weekly:
    if not (found := re.fullmatch(f"{_POINT}-{_POINT}", _tidy(text))):
        raise ValueError('write "08:00-17:00", "Mon-Fri 18:30-17:30" or "Sun 18:00-Fri 17:00"')
    days, parts = _days(found[1]), found.groups()
    start, end, period = _seconds(*parts[1:4]), _seconds(*parts[5:]), DAY
    if found[5]:
        last_days = _days(found[5])
        if len(days) > 1 or len(last_days) > 1:
            raise ValueError('a span over days has one day at each end: "Sun 18:00-Fri 17:00"')
        end, period = end + (min(last_days) - min(days)) % 7 * DAY, 7 * DAY
    return Weekly(zone, days, start, end if end > start else end + period)


def _tidy(text: str) -> str:
    words = " ".join(text.lower().replace("\N{EN DASH}", "-").split())
    return re.sub(" ?([,-]) ?", r"\1", words)


def _seconds(hours: str, minutes: str, seconds: str | None) -> int:
    total = int(hours) * 3600 + int(minutes) * 60 + int(seconds or 0)
    if int(minutes) > 59 or int(seconds or 0) > 59 or total > DAY:
        raise ValueError("a time lies between 00:00 and 24:00")
    return total


def _days(text: str | None) -> frozenset[int]:
    days: set[int] = set()
    for part in (text or "mon-sun").split(","):
        first_name, dash, last_name = part.partition("-")
        first, last = _day(first_name), _day(last_name if dash else first_name)
        days.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return frozenset(days)


def _day(name: str) -> int:
    for number, full in enumerate(DAY_NAMES):
        if len(name) >= 2 and full.startswith(name):
            return number
    raise ValueError(f"{name!r} is no day; use Mon, Tue, Wed, Thu, Fri, Sat or Sun")


@lru_cache(maxsize=1024)
def _occurrences(weekly: Weekly, utc_day: int) -> tuple[Span, ...]:
    zone = weekly.zone
    days = (_EPOCH + timedelta(utc_day + step) for step in range(-_DAYS_AROUND, _DAYS_AROUND + 1))
    return tuple(
        Span(_first_reaches(zone, day, weekly.start), _first_reaches(zone, day, weekly.end), day)
        for day in days
        if day.weekday() in weekly.days
    )


def _first_reaches(zone: ZoneInfo, day: date, seconds: int) -> float:
    """A time that the clock repeats counts the first time; one that it skips, at the jump."""
    wanted = datetime.combine(day, time(), zone) + timedelta(seconds=seconds)
    before, after = int(wanted.replace(fold=1).timestamp()), int(wanted.timestamp())
    if before >= after:
        return after
    jump = bisect_left(range(before, after), wanted, key=lambda t: datetime.fromtimestamp(t, zone))
    return before + jump
