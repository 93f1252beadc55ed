"""Orders, fills and positions in a venue's JSON. What cannot be read is no answer at all."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from fixsafe.orders.model import AVERAGE, EXACT, ZERO, ExecType, ExecutionReport, Fee, FillDetails
from fixsafe.venues.rest.calls import Market, Reply, number_at, pick, text_at, valid_id
from fixsafe.venues.rest.profile import (
    FillPaths,
    OrderPaths,
    PositionPaths,
    ReadMethod,
    RestProfile,
)

_SECONDS_MAX = 10**10  # a larger time is in milliseconds


class UnreadableReply(Exception):
    """The reply proves nothing."""


class FillRow(NamedTuple):
    at: float
    id: str
    order_id: str
    market: str
    is_buy: bool
    qty: Decimal
    price: Decimal


def read_rows(profile: RestProfile, read: ReadMethod, reply: Reply) -> list[dict[str, Any]]:
    found = pick(reply.data, read.rows)
    if read.shape == "one":
        found = [found]
    elif read.shape == "by_id":
        is_table = isinstance(found, dict) and all(type(row) is dict for row in found.values())
        found = [row | {"@id": name} for name, row in found.items()] if is_table else None
    is_list = isinstance(found, list) and all(isinstance(row, dict) for row in found)
    if not (is_list and reply.is_ok and reply.fits(profile, profile.answers.success)):
        raise UnreadableReply(reply.trouble(profile))
    return list(found)


def read_order(paths: OrderPaths, row: Any, reply: Reply, cl_ord_id: str) -> ExecutionReport:
    status = text_at(row, paths.status)
    states = (state for state, fit in paths.states.items() if re.fullmatch(fit, status))
    state, qty = next(states, None), number_at(row, paths.qty)
    filled, left = number_at(row, paths.filled), number_at(row, paths.left)
    if qty is not None and left is not None:
        filled = EXACT.subtract(qty, left)
    order_id = valid_id(text_at(row, paths.order_id))
    if state is None or order_id is None or filled is None or filled < 0:
        raise UnreadableReply(
            f"{reply.summary}: the order's status, ID or filled quantity cannot be read"
        )
    average, value = number_at(row, paths.avg_price), number_at(row, paths.value)
    if filled and value and value > 0 and not average:  # Binance has -1 for "not available"
        average = AVERAGE.divide(value, filled)
    return ExecutionReport(
        ExecType.STATUS,
        state,
        reply.evidence,
        cl_ord_id,
        order_id=order_id,
        qty=qty,
        price=number_at(row, paths.price),
        stop_price=number_at(row, paths.stop_price),
        cum_qty=filled,
        avg_price=average or None,
    )


def is_older(paths: OrderPaths, row: Any, utc: float) -> bool:
    """Whether the venue says that it made the order before then."""
    with suppress(UnreadableReply):
        return time_at(row, paths.created) < utc
    return False


def read_fill(paths: FillPaths, row: Any) -> FillRow:
    name, order_id = valid_id(text_at(row, paths.id)), valid_id(text_at(row, paths.order_id))
    qty, price = number_at(row, paths.qty), number_at(row, paths.price)
    market, side = text_at(row, paths.market), text_at(row, paths.side)
    if not (name and order_id and market and side) or qty is None or qty < 0 or price is None:
        raise UnreadableReply("a fill in the venue's list cannot be read")
    is_buy = bool(re.fullmatch(paths.buy, side))
    return FillRow(time_at(row, paths.time), name, order_id, market, is_buy, qty, price)


def read_fill_details(paths: FillPaths, row: Any, market: Market) -> FillDetails:
    fees = None
    if (amount := number_at(row, paths.fee)) is not None:
        amount = EXACT.fma(amount, paths.fee_sign, ZERO)  # which leaves no -0
        currency = valid_id(text_at(row, paths.fee_currency))
        if not currency and paths.fee_in:
            is_buy = bool(re.fullmatch(paths.buy, text_at(row, paths.side)))
            is_in_base = paths.fee_in == "received" and is_buy == (amount >= 0)
            currency = market.base if is_in_base and market.base else market.quote
        fees = (Fee(amount, currency, "exchange"),)
    liquidity = paths.liquidities.get(text_at(row, paths.liquidity))
    return FillDetails(fees, liquidity=liquidity, base=market.base)


def read_position(paths: PositionPaths, rows: list[dict[str, Any]], market: Market) -> Decimal:
    total = ZERO
    for row in rows:
        name, qty = text_at(row, paths.market), number_at(row, paths.qty)
        if not name or qty is None:
            raise UnreadableReply("a position in the venue's list cannot be read")
        if name in market.names:
            is_short = paths.side and re.fullmatch(paths.short, text_at(row, paths.side))
            total = EXACT.add(total, qty.copy_abs().copy_negate() if is_short else qty)
    return total


def time_at(row: Any, path: str | None) -> float:
    if (number := number_at(row, path)) is not None:
        seconds = float(number) / (1000 if number > _SECONDS_MAX else 1)
    else:
        try:
            moment = datetime.fromisoformat(text_at(row, path))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            seconds = 0
    if not 0 < seconds < _SECONDS_MAX:
        raise UnreadableReply("a time in the venue's reply cannot be read")
    return seconds
