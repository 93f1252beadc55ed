"""A log's fees on Calculated (150=B) and Done for day (150=3), shared as the gateway does."""

from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

from fixsafe.books.statement import BookedFill, sum_fees, total
from fixsafe.orders.fees import share_among
from fixsafe.orders.fills import Lot
from fixsafe.orders.model import ExecutionReport, FillDetails
from fixsafe.venues.fills import read_order_fees
from fixsafe.venues.profile import FillRules
from fixsafe.wire.message import Message


class _Stated(NamedTuple):
    details: FillDetails
    cum_qty: Decimal
    fills_before: int  # in the log


class OrderFees:
    def __init__(self) -> None:
        self._stated: dict[tuple[str | None, str | None], list[_Stated]] = defaultdict(list)

    def note(self, message: Message, report: ExecutionReport, rules: FillRules, fills: int) -> None:
        assert report.cum_qty
        if details := read_order_fees(message, report.cum_qty, report.avg_price, rules):
            name = report.order_id or report.cl_ord_id, report.symbol
            self._stated[name].append(_Stated(details, report.cum_qty, fills))

    def share_out(self, fills: list[BookedFill | None]) -> None:
        """None keeps the place of one that is left out."""
        orders: dict[tuple[str | None, str | None], dict[int, BookedFill]] = defaultdict(dict)
        for place, fill in enumerate(fills if self._stated else ()):
            if not (fill and fill.qty):
                continue
            if (name := (fill.order_id or fill.cl_ord_id, fill.symbol)) in self._stated:
                orders[name][place] = fill
        for name, of_order in orders.items():
            _share(of_order, self._stated[name])


def _share(fills: dict[int, BookedFill], statements: list[_Stated]) -> None:
    """Where a CumQty is not that of the fills, as after a bust, their fees are not known."""
    lots = {
        place: Lot(None, fill.qty, fill.price, fill.at, FillDetails(fill.fees))
        for place, fill in fills.items()
    }
    is_known = True
    for stated in statements:
        earlier = {place: lot for place, lot in lots.items() if place < stated.fills_before}
        if is_known := is_known and total(lot.qty for lot in earlier.values()) == stated.cum_qty:
            share_among(earlier, stated.details, None)
            lots |= earlier
    for place, fill in fills.items():
        fill.commission, fill.other_fees = sum_fees(lots[place].fees if is_known else None)
