"""Quantities and prices: exact, bounded, and never written with an exponent."""

import re
from decimal import Context, Decimal
from functools import lru_cache

DIGITS_MAX = 18  # on each side of the decimal point, in a caller's number
ZERO = Decimal(0)

# The thread's own context would round at 28 digits, and a host program may have changed it.
EXACT = Context(prec=200)
AVERAGE = Context(prec=20)

_NUMBER = re.compile(r"-?(?:[0-9]{1,64}(?:\.[0-9]{0,64})?|\.[0-9]{1,64})(?:[eE][-+]?[0-9]{1,2})?")


@lru_cache(maxsize=1024)
def read_number(text: str) -> Decimal | None:
    """Stricter than `Decimal`, which also takes NaN, `1_000`, blanks and any exponent."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def plain(number: Decimal) -> str:
    return format(number, "f")
