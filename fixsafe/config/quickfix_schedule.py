"""QuickFIX's session times as a `schedule` table."""

import os
from pathlib import Path

from fixsafe.config.quickfix_file import Section
from fixsafe.errors import ConfigError

_KEYS = ("StartTime", "EndTime", "StartDay", "EndDay", "Weekdays", "TimeZone", "UseLocalTime")


def convert_schedule(section: Section) -> dict[str, str] | None:
    """QuickFIX resets its numbers at the start of each period, and does not announce that."""
    if section.flag("NonStopSession") or not section.peek("StartTime", "EndTime"):
        for key in _KEYS:
            section.take(key)
        return None
    zones: set[str] = set()

    def clock(key: str, otherwise: str | None = None) -> str:
        text = section.text(key) or otherwise or section.required(key)
        time, _, zone = text.partition(" ")  # QuickFIX/J allows "08:00:00 US/Eastern"
        zones.update(zone.split())
        return time

    start, end = clock("StartTime"), clock("EndTime")
    logon, logout = clock("LogonTime", start), clock("LogoutTime", end)
    if section.peek("StartDay", "EndDay"):
        first, last = section.required("StartDay"), section.required("EndDay")
        logon_day, logout_day = section.text("LogonDay") or first, section.text("LogoutDay") or last
        hours, reset = f"{logon_day} {logon}-{logout_day} {logout}", f"{first} {start}"
    else:
        days = section.text("Weekdays") or ""
        hours, reset = f"{days} {logon}-{logout}".strip(), f"{days} {start}".strip()
    return {"zone": _zone(section, zones), "hours": hours, "reset": reset}


def _zone(section: Section, beside_times: set[str]) -> str:
    named, is_local = section.text("TimeZone"), section.flag("UseLocalTime")
    zones = beside_times | ({named} if named else set())
    if len(zones) > 1:
        raise ConfigError(f"line {section.line}: this [SESSION] mixes time zones; give it one")
    if zones:
        zone = zones.pop()
        return "UTC" if zone == "GMT" else zone
    if not is_local:
        return "UTC"
    local = os.environ.get("TZ", "").lstrip(":") or str(Path("/etc/localtime").resolve())
    local = local.rpartition("zoneinfo/")[2]
    if local.startswith("/"):
        raise ConfigError(
            f"line {section.line}: this [SESSION] has UseLocalTime, and this machine's zone has "
            "no name; add a line such as TimeZone=America/New_York"
        )
    return local
