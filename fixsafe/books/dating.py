"""Whether a date without a time can be that of our fill."""

from collections import Counter
from datetime import UTC, datetime, timedelta, tzinfo

from fixsafe.books.cells import DAY
from fixsafe.books.comparing import CLOCKS_APART, ZONE_STEP
from fixsafe.books.statement import BookedFill

_OFFSETS = range(-10 * 3600, 14 * 3600 + 1, ZONE_STEP)  # from Hawaii eastward
_EVENING_HOUR = 16
_EVENING_HOUR_UTC = 21  # 17:00 in New York, where the day ends for futures and currencies
_FRIDAY = 4


class TradeDates:
    """A file has one zone. Unless it is given, it is the one that explains the most dates."""

    def __init__(self, zone: tzinfo | None) -> None:
        self._zone = zone
        self._steps: Counter[float] = Counter()  # from the start of a row's date to our fill

    def witness(self, ours: BookedFill, theirs: BookedFill) -> None:
        self._steps[(ours.at - theirs.at) // ZONE_STEP * ZONE_STEP] += 1

    def is_booked_for(self, ours: BookedFill, theirs: BookedFill) -> bool:
        """The venue named that date, or it is the business day after an evening or a weekend."""
        zone = self._zone or UTC
        at, day = (datetime.fromtimestamp(one.at, zone) for one in (ours, theirs))
        if ours.trade_date == day.date().isoformat():
            return True
        evening = _EVENING_HOUR if self._zone else _EVENING_HOUR_UTC
        following = at.date() + timedelta(1 if at.weekday() < _FRIDAY else 7 - at.weekday())
        return day.date() == following and (at.hour >= evening or at.weekday() > _FRIDAY)

    def likeliest_offset(self) -> int:
        def explained(offset: int) -> int:
            return sum(count for step, count in self._steps.items() if 0 <= step + offset < DAY)

        return 0 if self._zone else max(sorted(_OFFSETS, key=abs), key=explained)

    def is_on_day(self, ours: BookedFill, theirs: BookedFill, offset: int) -> bool:
        zone = self._zone or UTC
        earliest, day, latest = (
            datetime.fromtimestamp(at, zone).date()
            for at in (ours.at + offset - CLOCKS_APART, theirs.at, ours.at + offset + CLOCKS_APART)
        )
        return earliest <= day <= latest
