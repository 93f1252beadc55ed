"""From a profile's and a session's `schedule` tables to one schedule."""

import difflib
from math import inf
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from fixsafe.errors import ConfigError
from fixsafe.session.schedule import Schedule, ScheduleTable
from fixsafe.session.times import Weekly, read_moment, read_span

TIMES_MAX = 50  # under one key

_READERS = {
    "hours": read_span,
    "breaks": read_span,
    "reset": read_moment,
    "day_rolls": read_moment,
}
_SOME_DAY = 1_900_000_000.0


def make_schedule(default: ScheduleTable, own: ScheduleTable, session_key: str) -> Schedule:
    """Each table's times stay in its own zone."""
    key = f"{session_key}.schedule"
    times = _read(default, f"{session_key}.profile: schedule") | _read(own, key)
    announces = default.announce_reset if own.announce_reset is None else own.announce_reset
    schedule = Schedule(
        times.get("hours", []),
        times.get("breaks", []),
        times.get("reset", []),
        times.get("day_rolls", []),
        bool(announces),
    )
    if schedule.phase(_SOME_DAY).until == inf:
        raise ConfigError(f"{key}.breaks: they leave no time open; shorten them")
    return schedule


def _read(table: ScheduleTable, key: str) -> dict[str, list[Weekly]]:
    zone = None if table.zone is None else _zone(table.zone, f"{key}.zone")
    times: dict[str, list[Weekly]] = {}
    for name, read in _READERS.items():
        if (given := getattr(table, name)) is None:
            continue
        texts = [given] if isinstance(given, str) else given
        if len(texts) > TIMES_MAX:
            raise ConfigError(f"{key}.{name}: give at most {TIMES_MAX}")
        times[name] = []
        for text in texts:
            if zone is None:
                raise ConfigError(f'{key}.zone is missing; add one, such as "America/New_York"')
            try:
                times[name].append(read(text, zone))
            except ValueError as problem:
                raise ConfigError(f"{key}.{name}: cannot read {text[:80]!r}: {problem}") from None
    return times


def _zone(name: str, key: str) -> ZoneInfo:
    # "EST" is a zone too, but one without summer time: an hour off for most of the year.
    if "/" not in name and name != "UTC":
        raise ConfigError(f'{key}: name a place, such as "America/New_York", or "UTC"')
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        close = difflib.get_close_matches(name[:80], available_timezones(), n=1)
        advice = f"did you mean {close[0]}?" if close else 'use one such as "America/New_York"'
        raise ConfigError(f"{key}: there is no time zone {name[:80]!r}; {advice}") from None
