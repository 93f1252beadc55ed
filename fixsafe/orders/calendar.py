"""A venue's hours and days, as far as orders need them."""

from math import inf
from typing import Protocol

from fixsafe.instant import Instant

SLACK = 0.001  # so that a timer for a time of day never rings a rounding error early


class Calendar(Protocol):
    """All times are UTC. Each method but the first gives the next such time, or infinity."""

    def why_closed(self, utc: float) -> str | None: ...

    def next_forgetting(self, utc: float) -> float:
        """When the venue may forget its IDs and its closed orders."""

    def day_may_end(self, utc: float) -> float:
        """When it is worth asking about a day order."""

    def day_has_ended(self, utc: float) -> float:
        """When the configuration says that a day order is over."""


class NoCalendar:
    """For the orders of a session that is no longer in the configuration."""

    def why_closed(self, utc: float) -> str | None:
        return None

    def next_forgetting(self, utc: float) -> float:
        return utc

    def day_may_end(self, utc: float) -> float:
        return inf

    def day_has_ended(self, utc: float) -> float:
        return inf


def steady_time(utc: float, now: Instant) -> float:
    """When the wall clock will show this, unless it steps."""
    return now.steady + utc - now.utc + SLACK


def same_venue_day(
    calendar: Calendar, then: Instant, now: Instant, venue_utc: float, margin: float
) -> bool:
    """True if the venue forgets nothing within `margin` of the span, by our clock or its own."""
    elapsed = now.steady - then.steady
    readings = (now.utc, then.utc + elapsed, venue_utc)  # they differ if a clock is off or was set
    earliest, latest = min(readings) - elapsed - margin, max(readings) + margin
    return calendar.next_forgetting(earliest) > latest
