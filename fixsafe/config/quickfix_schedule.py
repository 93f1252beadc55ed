"""QuickFIX's session times as a `schedule` table."""

import re
from datetime import datetime, time, timedelta
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from tzlocal import get_localzone_name
from tzlocal.windows_tz import win_tz

from fixsafe.config.quickfix_file import Section
from fixsafe.config.tables import read_toml

_DAYS = ("Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat")  # QuickFIX/J takes "S" for the first
# QuickFIX/n needs no seconds, C++ takes a fraction, and QuickFIX/J a zone.
_TIME = re.compile(r"([01]?[0-9]|2[0-4]):([0-5]?[0-9])(?::([0-5]?[0-9])(?:\.[0-9]+)?)?\s*(\D.*)?")

# The tz database names only offsets of whole hours. These places keep their offset all year.
_ODD_OFFSETS = {
    "-9:30": "Pacific/Marquesas",
    "+3:30": "Asia/Tehran",
    "+4:30": "Asia/Kabul",
    "+5:30": "Asia/Kolkata",
    "+5:45": "Asia/Kathmandu",
    "+6:30": "Asia/Yangon",
    "+8:45": "Australia/Eucla",
    "+9:30": "Australia/Darwin",
}


class _Moment(NamedTuple):
    days: str  # empty for every day
    clock: str
    zone: str

    def __str__(self) -> str:
        return f"{self.days} {self.clock}".strip()


def convert_schedule(section: Section) -> dict[str, object]:
    schedule = convert_period(section)
    if section.peek("ResetSeqTime"):
        zone = str(schedule.setdefault("zone", _default_zone(section)))
        reset = str(_moment(section, "ResetSeqTime", "", zone))
        schedule["reset"] = [schedule["reset"], reset] if "reset" in schedule else reset
        schedule["announce_reset"] = True
        section.notes.append("At ResetSeqTime fixsafe logs out and on again; QuickFIX/Go stays on.")
    return schedule


def convert_period(section: Section) -> dict[str, object]:
    """QuickFIX resets its numbers between one period and the next."""
    if section.flag("NonStopSession") or not section.peek("StartTime", "EndTime"):
        return {}
    zone = _default_zone(section)
    if section.peek("StartDay", "EndDay"):
        first, last = _days(section, "StartDay"), _days(section, "EndDay")
    else:
        first, last = _days(section, "Weekdays") if section.peek("Weekdays") else "", ""
    start, end = _moment(section, "StartTime", first, zone), _moment(section, "EndTime", last, zone)
    if end.zone != start.zone:
        end = _move_end(section, end, start.zone)
    if last and start.days == end.days and start.clock < end.clock:
        section.notes.append(
            "With one day at both ends, the period is the whole week, as in QuickFIX C++. "
            f"The other engines open only for {start}-{end.clock}."
        )
        end = start
    elif not first and start.clock == end.clock != "00:00:00":
        section.notes.append(f"With equal times, QuickFIX C++ resets at midnight, not at {start}.")

    def within(edge: _Moment, kind: str) -> _Moment:
        if last and section.peek("LogonDay") and section.peek(f"{kind}Day"):
            edge = edge._replace(days=_days(section, f"{kind}Day"))
        key = f"{kind}Time"
        return _moment(section, key, edge.days, edge.zone) if section.peek(key) else edge

    hours = f"{within(start, 'Logon')}-{within(end, 'Logout')}"
    return {"zone": start.zone, "hours": hours, "reset": str(start)}


def _days(section: Section, key: str) -> str:
    days = []
    for name in map(str.strip, section.required(key).split(",")):
        fitting = [day for day in _DAYS if name.isalpha() and day.startswith(name[:2].title())]
        if not fitting:
            raise section.wrong(key, "name a day, such as Mon; several take commas between them")
        days.append(fitting[0])
    return ",".join(days)


def _moment(section: Section, key: str, days: str, zone: str) -> _Moment:
    if not (found := _TIME.fullmatch(section.required(key))):
        raise section.wrong(key, "write a time such as 17:00:00")
    clock = ":".join((part or "").zfill(2) for part in found.groups()[:3])
    if found[4] and not (zone := _place(section, key, found[4])):
        zone = "UTC"
        section.notes.append(f"{key} is in UTC: QuickFIX/J reads a zone that it does not know so.")
    return _Moment(days, clock, zone)


def _move_end(section: Section, end: _Moment, zone: str) -> _Moment:
    """QuickFIX/J reads each end in its own zone, and a schedule has only one."""
    hours, minutes, seconds = map(int, end.clock.split(":"))
    today = datetime.combine(datetime.now(ZoneInfo(end.zone)), time(), ZoneInfo(end.zone))
    moved = (today + timedelta(0, 3600 * hours + 60 * minutes + seconds)).astimezone(ZoneInfo(zone))
    days = end.days and _DAYS[(_DAYS.index(end.days) + (moved.date() - today.date()).days) % 7]
    own = _Moment(days, f"{moved:%H:%M:%S}", zone)
    section.notes.append(
        f"QuickFIX/J reads EndTime as {end} {end.zone}, but StartTime in {zone}. The close became "
        f"{own} there, which is the same only until the clocks change: ask the venue which it is."
    )
    return own


def _default_zone(section: Section) -> str:
    key, name = "TimeZone", section.text("TimeZone")
    if not name and section.flag("UseLocalTime"):
        key, name = "UseLocalTime", "Local"
    if not (zone := _place(section, key, name or "UTC")):
        raise section.wrong(key, "this zone is not known; write TimeZone=America/New_York or so")
    return zone


def _place(section: Section, key: str, name: str) -> str:
    """The tz database's name for a zone of Windows, Java or Go. Empty if there is none."""
    if name in ("UTC", "GMT"):
        return "UTC"
    if offset := re.fullmatch("GMT([+-])([0-9]{1,2}?):?([0-9]{2})?", name):
        if int(offset[3] or 0):
            if not (place := _ODD_OFFSETS.get(f"{offset[1]}{int(offset[2])}:{offset[3]}", "")):
                raise section.wrong(key, "name the place, such as America/St_Johns, not its offset")
            section.notes.append(f"{name} became {place}, which has that offset all year.")
            return place
        name = f"Etc/GMT{'-' if offset[1] == '+' else '+'}{int(offset[2])}"  # signed as in POSIX
    try:
        place = (get_localzone_name() or "") if name == "Local" else name
        if "/" not in place:
            place = _other_names().get(place, "")
        ZoneInfo(place)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return ""
    if place != name:
        whose = "This machine's zone" if name == "Local" else f"To QuickFIX, {name}"
        section.notes.append(f"{whose} is {place}; check that the venue's hours follow that place.")
    return place


@cache
def _other_names() -> dict[str, str]:
    database = (files("tzdata.zoneinfo") / "tzdata.zi").read_text(encoding="utf-8")
    links = {old: new for new, old in re.findall(r"(?m)^L (\S+) (\S+)$", database)}
    return win_tz | links | read_toml(files("fixsafe.specs") / "zone_names.toml")
