"""UTCTimestamp values, to and from Unix time."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_SECOND = re.compile(r"(\d{4})(\d\d)(\d\d)-(\d\d):(\d\d):([0-5]\d|60)", re.ASCII)
_TIMESTAMP = re.compile(r"(.{17})(\.\d{1,12})?", re.ASCII)
_MILLISECONDS = [f".{count:03d}" for count in range(1000)]


@lru_cache(maxsize=64)  # the messages of one turn share their time
def format_utc(seconds: float) -> str:
    """`YYYYMMDD-HH:MM:SS.sss`, rounded down."""
    # The added microsecond keeps a float that lies just under its millisecond from losing it.
    second, millisecond = divmod(int(seconds * 1000 + 0.001), 1000)
    return _format_second(second) + _MILLISECONDS[millisecond]


@lru_cache(maxsize=64)
def parse_utc(text: str) -> float | None:
    """The time of a timestamp of any precision, or None if it is not one."""
    found = _TIMESTAMP.fullmatch(text)
    if found is None or (second := _parse_second(found[1])) is None:
        return None
    return second + float(found[2] or 0)


@lru_cache(maxsize=64)
def _format_second(second: int) -> str:
    return datetime.fromtimestamp(second, UTC).strftime("%Y%m%d-%H:%M:%S")


@lru_cache(maxsize=64)
def _parse_second(text: str) -> float | None:
    found = _SECOND.fullmatch(text)
    if found is None:
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    try:
        # Seconds are added apart, as datetime refuses a leap second.
        return datetime(year, month, day, hour, minute, tzinfo=UTC).timestamp() + second
    except ValueError:
        return None
