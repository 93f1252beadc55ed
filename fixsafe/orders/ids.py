"""ClOrdIDs: 18 digits, the UTC date first, always rising."""

from datetime import UTC, datetime

_UNITS_PER_SECOND = 100_000
_SECONDS_PER_DAY = 86_400


class ClOrdIds:
    """`YYYYMMDD`, then the time of day in units of 10 µs, or the last ID + 1 if that is more."""

    def __init__(self, last: int = 0) -> None:
        self.last = last
        self._utc = -1.0

    def next(self, utc: float) -> str:
        self.last += 1
        if utc != self._utc:  # within one turn the clock cannot get ahead
            self._utc = utc
            self.last = max(self.last, _from_clock(utc))
        return str(self.last)


def _from_clock(utc: float) -> int:
    days, seconds = divmod(utc, _SECONDS_PER_DAY)
    day = datetime.fromtimestamp(days * _SECONDS_PER_DAY, UTC)
    date = day.year * 10_000 + day.month * 100 + day.day
    return date * 10**10 + int(seconds * _UNITS_PER_SECOND)
