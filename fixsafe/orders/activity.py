"""A position's recent fills: their turnover by venue day, and the latest prices.

It is kept whether or not a limit needs it, as one may be set at any time.
"""

from decimal import Decimal

from msgspec import Struct

from fixsafe.orders.model import EXACT, ZERO

_DAYS_KEPT = 3  # under a new `day_rolls`, one day overlaps two of the old
_ORDERS_KEPT = 8  # at the least, whose last fill can stand in for one that is busted

LastFill = tuple[float, Decimal]  # its time and price
Turnover = tuple[Decimal, Decimal]  # quantity times price; and the quantity that has no price
NO_TURNOVER = (ZERO, ZERO)


class Traded(Struct, frozen=True, array_like=True, gc=False):
    """What a change to an order's fills means to the limits."""

    day: int  # UTC; when the venue day began
    turnover: Turnover  # what it adds
    order: int
    last_fill: LastFill | None  # that order's, as it now stands


class TradingDay(Struct, array_like=True, gc=False):
    last_at: float  # UTC
    turnover: dict[str, Turnover] = {}  # by label, or under "" for none

    def add(self, label: str, more: Turnover, at: float) -> None:
        value, unpriced = self.turnover.get(label, NO_TURNOVER)
        unpriced = EXACT.add(unpriced, more[1]) if more[1] else unpriced
        self.turnover[label] = EXACT.add(value, more[0]), unpriced
        if at > self.last_at:
            self.last_at = at


class Activity(Struct, array_like=True, gc=False):
    days: dict[int, TradingDay] = {}
    last_fills: dict[int, LastFill] = {}  # by order, as they were reported

    def add(self, traded: Traded, label: str | None, at: float) -> None:
        if (day := self.days.get(traded.day)) is None:
            self.days = dict(sorted(self.days.items())[1 - _DAYS_KEPT :])
            day = self.days[traded.day] = TradingDay(at)
        day.add(label or "", traded.turnover, at)
        fills = self.last_fills
        fills.pop(traded.order, None)
        if traded.last_fill:
            fills[traded.order] = traded.last_fill
        if len(fills) > 2 * _ORDERS_KEPT:
            self.last_fills = dict(sorted(fills.items(), key=lambda one: one[1][0])[-_ORDERS_KEPT:])

    def take_over(self, other: "Activity") -> None:
        for began, day in other.days.items():
            for label, turnover in day.turnover.items():
                self.days.setdefault(began, TradingDay(0)).add(label, turnover, day.last_at)
        self.last_fills = other.last_fills | self.last_fills

    def turnover_since(self, utc: float) -> list[tuple[str, Turnover]]:
        """By label. A day that another schedule drew counts whole, if any of it is that late."""
        days = (day for day in self.days.values() if day.last_at >= utc)
        return [item for day in days for item in day.turnover.items()]
