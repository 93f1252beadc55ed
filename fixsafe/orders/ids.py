"""ClOrdIDs: 18 rising digits with the UTC date first, or the form that a venue demands."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Literal
from uuid import UUID

from msgspec import msgpack, to_builtins

from fixsafe.orders.model import Amendment, OrderParams

Scheme = Literal["digits", "uuid", "time-uuid", "hex", "0x-hex"]

_UNITS_PER_SECOND = 100_000
_SECONDS_PER_DAY = 86_400
_UUID = r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"
_FORMS: dict[Scheme, str] = {
    "digits": r"20[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])[0-9]{10}",
    "uuid": _UUID,
    "time-uuid": _UUID,
    "hex": r"[0-9a-f]{32}",
    "0x-hex": r"0x[0-9a-f]{32}",
}


class ClOrdIds:
    """`YYYYMMDD`, then the time of day in units of 10 µs, or the last ID + 1 if that is more."""

    def __init__(self, last: int = 0) -> None:
        self.last = last
        self._utc = -1.0

    def assign(
        self,
        scheme: Scheme,
        session: str,
        key: str,
        submitted: OrderParams | None,
        link: Amendment | int,
        utc: float,
    ) -> str:
        """`link` is a replace's body, or else the request's index in the order's chain."""
        self.last += 1
        if utc != self._utc:  # within one turn the clock cannot get ahead
            self._utc = utc
            self.last = max(self.last, counter_at(utc))
        if scheme == "digits":  # the default: the date and the time of day, always rising
            return str(self.last)
        if scheme in ("hex", "0x-hex"):
            # From the intent alone, so that even a store that has forgotten it gives the same ID.
            # The bodies' field names are hashed too: they are the API's, and never change.
            digest = _digest((session, key, submitted, link))
            return scheme.removesuffix("hex").rstrip("-") + digest.hex()
        digest = _digest((session, key, str(self.last)))
        if scheme == "time-uuid":
            digest = _unix_units(self.last).to_bytes(6) + digest[6:]
        return str(UUID(bytes=digest, version=4))


def has_form(scheme: Scheme, cl_ord_id: str) -> bool:
    return bool(re.fullmatch(_FORMS[scheme], cl_ord_id))


def counter_at(utc: float) -> int:
    """Noon on 4 March 2030 is 20300304_4320000000."""
    days, seconds = divmod(utc, _SECONDS_PER_DAY)
    return _date_of(days) * 10**10 + int(seconds * _UNITS_PER_SECOND)


@lru_cache(maxsize=2)
def _date_of(days: float) -> int:
    day = datetime.fromtimestamp(days * _SECONDS_PER_DAY, UTC)
    return day.year * 10_000 + day.month * 100 + day.day


def _digest(parts: object) -> bytes:
    """As plain maps: a struct's header would depend on how many fields it could have."""
    plain = to_builtins(parts, builtin_types=[datetime])
    return blake2b(msgpack.encode(plain), digest_size=16).digest()


def _unix_units(counter: int) -> int:
    """The counter as Unix time in units of 10 µs, which 48 bits hold until 2059."""
    date, units = divmod(counter, 10**10)
    day = datetime(date // 10_000, date // 100 % 100, date % 100, tzinfo=UTC)
    return (int(day.timestamp()) * _UNITS_PER_SECOND + units) % 2**48
