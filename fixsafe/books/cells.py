"""What one cell's text can mean. Where conventions differ, each reading is given."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache

from fixsafe.orders.model import DIGITS_MAX

ANY = "any"  # the key of a reading that depends on no convention
DAY = 86400.0

_SIGNED = re.compile(r"\((?P<a>.*)\)|-(?P<b>.*)|(?P<c>.*)-|\+?(?P<plus>.*)", re.DOTALL)
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥₹]|(?<![A-Z])[A-Z]{3,4}(?![A-Z])")
_NUMBERS = {
    name: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '\u2019][0-9]{{2,3}})*[{group} '\u2019][0-9]{{3}})"
        rf"(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]{{1,2}})?"
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}
_CLOCK = re.compile(
    r"(?:^|(?<=\d)T|[\s,;_-]+)(?:(\d\d?):(\d\d)(?::(\d\d))?|(\d\d)(\d\d)(\d\d))(?:[.,:](\d+))?"
    r"\s*(?:([AP])\.?M\.?)?\s*([A-Z]{1,4})?\s*([-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_DATE_FORMATS = {
    ANY: ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}
_SERIAL = re.compile(r"[3-6][0-9]{4}(?:[.,][0-9]+)?")  # a spreadsheet's count of days
_UNIX = re.compile(r"([12][0-9]{9})(?:\.?([0-9]{3}|[0-9]{6}|[0-9]{9})|\.[0-9]+)?")


@lru_cache(maxsize=1 << 16)  # also lets a million rows share their numbers
def numbers(text: str, is_money: bool) -> dict[str, Decimal]:
    """By decimal mark: `point`, `comma` or ANY. Empty if it is no number."""
    text = " ".join(text.replace("\u2212", "-").split())
    parts = _SIGNED.fullmatch((_CURRENCY.sub("", text, count=1) if is_money else text).strip())
    assert parts and parts.lastgroup
    sign, found = "" if parts.lastgroup == "plus" else "-", {}
    for name, pattern in _NUMBERS.items():
        if (match := pattern.fullmatch(parts[parts.lastgroup].strip())) and (match[1] or match[2]):
            whole = re.sub(r"\D", "", match[1])
            number = Decimal(f"{sign}{whole}.{match[2] or ''}{match[3] or ''}")
            if number.adjusted() < DIGITS_MAX and len(text) < 64:
                found[name] = number
    return {ANY: found["point"]} if len(found) == 2 and len({*found.values()}) == 1 else found


@lru_cache(maxsize=4096)
def dates(text: str) -> dict[str, date]:
    """By order: `dmy`, `mdy` or ANY. Empty if it is no date."""
    words = re.findall(r"[0-9]+|[^\W\d_]+", _WEEKDAY.sub("", text))
    if len(words) == 1 and len(text) == 8:
        words = [text[:4], text[4:6], text[6:]]
    found = {}
    for order, formats in _DATE_FORMATS.items():
        for form in formats:
            with suppress(ValueError):
                day = datetime.strptime(" ".join(words), form).replace(tzinfo=UTC).date()
                if 1971 <= day.year < 2200:
                    found[order] = day
    if "." in text and "dmy" in found:  # nobody puts the month first with dots
        return {ANY: found["dmy"]}
    return {ANY: found["dmy"]} if len(found) == 2 and len({*found.values()}) == 1 else found


def split_time(text: str) -> tuple[str, time | None, float]:
    """The date's text, the time of day, and the seconds that it spans. Raises ValueError."""
    if _SERIAL.fullmatch(text):
        seconds = round(float(text.replace(",", ".")) * DAY)
        text = f"{date(1899, 12, 30) + timedelta(seconds // DAY)} {timedelta(0, seconds % DAY)}"
    elif unix := _UNIX.fullmatch(text):
        text = datetime.fromtimestamp(float(f"{unix[1]}.{unix[2] or 0}"), UTC).isoformat()
    if len(text) > 64 or not (clock := _CLOCK.search(text)):
        return text, None, DAY
    hour, minute, second = clock.group(1, 2, 3) if clock[1] else clock.group(4, 5, 6)
    fraction, half, zone, offset = clock.group(7, 8, 9, 10)
    hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
    # Other abbreviations are left out, as they name several zones each.
    offset = offset or ("Z" if zone and zone.upper() in ("Z", "UTC", "GMT") else "")
    of_day = time.fromisoformat(f"{hours:02}:{minute}:{second or '00'}.{fraction or 0}{offset}")
    return text[: clock.start()], of_day, 1.0 if second else 60.0
