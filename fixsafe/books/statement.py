"""What either side has booked, in one form."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from functools import lru_cache, reduce

from msgspec import Struct

from fixsafe.orders.model import EXACT, ExecutionReport, Fee

FOR_EVER = 1e11  # seconds: the span of a fill whose time is not stated


class BookedFill(Struct, gc=False):
    """One of our fills, a row of the file, or the sum of several."""

    symbol: str | None
    side: str | None  # buy or sell
    qty: Decimal
    price: Decimal | None
    at: float = 0.0
    span: float = FOR_EVER  # it took place within this many seconds from `at`
    exec_id: str | None = None
    cl_ord_id: str | None = None
    order_id: str | None = None
    account: str | None = None
    session: str | None = None
    commission: Decimal | None = None
    other_fees: Decimal | None = None
    key: str | None = None  # of our order
    row: int | None = None  # or a log's line
    leeway: Decimal | None = None  # of an average or inferred price: how far off it may be
    trade_date: str | None = None  # as the venue named it
    ends_order: bool = False  # our order is filled, so no further fill can be due
    is_in_period: bool = True
    is_paired: bool = False
    may_hold_commission: bool = False  # `other_fees` are from a column such as Total Fees
    fees: tuple[Fee, ...] | None = None  # in a log, of which the two sums above were made
    witness: str | None = None  # in a log: the MsgType and the CompIDs that it came under


@dataclass
class Statement:
    """All that a file says."""

    fills: list[BookedFill] = field(default_factory=list)
    period: tuple[float, float] | None = None
    lacks_zone: bool = False  # its times were read as UTC for want of one
    notes: list[str] = field(default_factory=list)
    # Only a log has these. Both are by ClOrdID, or else by OrderID.
    cum_qty: dict[str, Decimal] = field(default_factory=dict)
    last_reports: dict[str, ExecutionReport] = field(default_factory=dict)  # on orders in doubt


@lru_cache(maxsize=1 << 16)
def shared(text: str) -> str | None:
    """One object for a text that a million rows repeat."""
    return text or None


@lru_cache(maxsize=1 << 16)
def shared_number(number: Decimal) -> Decimal:
    return number


@lru_cache(maxsize=1 << 16)
def shared_fees(fees: tuple[Fee, ...] | None) -> tuple[Fee, ...] | None:
    return fees


def total(numbers: Iterable[Decimal | None]) -> Decimal | None:
    """Of those that are known, if any is."""
    known = [number for number in numbers if number is not None]
    return reduce(EXACT.add, known) if known else None


@lru_cache(maxsize=1 << 12)
def sum_fees(fees: tuple[Fee, ...] | None) -> tuple[Decimal | None, Decimal | None]:
    """Commission, and the rest. Fees in several currencies have no sum."""
    if not fees or len({fee.currency for fee in fees} - {None}) > 1:
        return None, None
    return (
        total(fee.amount for fee in fees if fee.kind == "commission"),
        total(fee.amount for fee in fees if fee.kind != "commission"),
    )
