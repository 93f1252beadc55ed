"""What a FIX client has been told of its order, so that `acceptor/` can tell it the rest.

The core only keeps it with the order. No rule reads it.
"""

import re
from decimal import Decimal
from hashlib import blake2b

from msgspec import Struct

from fixsafe.orders.model import ZERO, Fee

_PLAIN = re.compile(r"[A-Za-z0-9._-]{1,56}")
_OTHER_CHARACTERS = re.compile(r"[^A-Za-z0-9._-]")


def name_of(cl_ord_id: str) -> str:
    """As it stands in a key. A plain one has no colon, so no two share a name."""
    if _PLAIN.fullmatch(cl_ord_id):
        return cl_ord_id
    digest = blake2b(cl_ord_id.encode("latin-1"), digest_size=12).hexdigest()
    return f"{_OTHER_CHARACTERS.sub('_', cl_ord_id[:30])}:x{digest}"


class OpenRequest(Struct, frozen=True, array_like=True, gc=False):
    """A client's replace or cancel that has had no answer yet."""

    cl_ord_id: str
    orig_cl_ord_id: str
    index: int | None  # in the order's chain; None for a cancel


class RelayedTrade(Struct, frozen=True, array_like=True, gc=False):
    """It is kept under its place in `Fills.lots`, or if it was inferred, under -1, -2 and so on."""

    exec_id: str  # of its latest report, which the next correction names
    qty: Decimal
    price: Decimal


class Relay(Struct, array_like=True, gc=False):
    """Only a copy is ever changed."""

    client: str
    cl_ord_id: str  # the client's own, as its replaces have changed it
    order_id: str
    echo: str  # the fields that each report repeats, as the client wrote them
    ord_status: str
    qty: Decimal
    price: Decimal | None
    stop_price: Decimal | None
    doubt: str | None = None  # as the last Pending New or Restated has given it in Text (58)
    requests: tuple[OpenRequest, ...] = ()
    cum_qty: Decimal = ZERO  # of its trades, as are the rest
    value: Decimal = ZERO
    lots: int = 0  # of `Fills.lots`, so many have been looked at
    revisions: int = 0  # as `Fills.revisions` was then
    inferred: int = 0
    fees: tuple[Fee, ...] = ()  # of the whole order
