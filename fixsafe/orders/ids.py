"""ClOrdIDs: 18 rising digits with the UTC date first, or the form that a venue demands."""

from datetime import UTC, datetime
from hashlib import blake2b
from typing import Literal
from uuid import UUID

from msgspec import msgpack

from fixsafe.orders.order import Order, Request

Scheme = Literal["digits", "uuid", "time-uuid", "hex", "0x-hex"]

_UNITS_PER_SECOND = 100_000
_SECONDS_PER_DAY = 86_400


class ClOrdIds:
    """`YYYYMMDD`, then the time of day in units of 10 µs, or the last ID + 1 if that is more."""

    def __init__(self, last: int = 0) -> None:
        self.last = last
        self._utc = -1.0

    def assign(self, scheme: Scheme, order: Order, request: Request, utc: float) -> str:
        digits = self.next(utc)
        if scheme == "digits":
            return digits
        if scheme in ("hex", "0x-hex"):
            # From the intent alone, so that even a store that has forgotten it gives the same ID.
            link = request.change or request.index
            digest = _digest((order.session, order.key, order.chain[0].terms, link))
            return scheme.removesuffix("hex").rstrip("-") + digest.hex()
        digest = _digest((order.session, order.key, digits))
        if scheme == "time-uuid":
            digest = _unix_units(self.last).to_bytes(6) + digest[6:]
        return str(UUID(bytes=digest, version=4))

    def next(self, utc: float) -> str:
        self.last += 1
        if utc != self._utc:  # within one turn the clock cannot get ahead
            self._utc = utc
            self.last = max(self.last, _from_clock(utc))
        return str(self.last)


def _digest(parts: object) -> bytes:
    return blake2b(msgpack.encode(parts), digest_size=16).digest()


def _unix_units(counter: int) -> int:
    """The counter as Unix time in units of 10 µs, which 48 bits hold until 2059."""
    date, units = divmod(counter, 10**10)
    day = datetime(date // 10_000, date // 100 % 100, date % 100, tzinfo=UTC)
    return (int(day.timestamp()) * _UNITS_PER_SECOND + units) % 2**48


def _from_clock(utc: float) -> int:
    days, seconds = divmod(utc, _SECONDS_PER_DAY)
    day = datetime.fromtimestamp(days * _SECONDS_PER_DAY, UTC)
    date = day.year * 10_000 + day.month * 100 + day.day
    return date * 10**10 + int(seconds * _UNITS_PER_SECOND)
