"""Fees that a report states for the whole order, or works out from a fill's value."""

from collections.abc import Iterator
from decimal import Decimal
from functools import reduce
from itertools import accumulate

from msgspec.structs import replace

from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees
from fixsafe.orders.fills import Lot, fuller
from fixsafe.orders.holding import is_contract
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, ExecutionReport, Fee, FillDetails
from fixsafe.orders.state import OrderRecord


def without_guesses(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """A percentage of quantity times price is wrong for a contract, which only the order shows."""
    if report.details and report.details.lacks_multiplier and is_contract(order.params):
        return replace(report, details=replace(report.details, fees=None))
    return report


def share_out(order: OrderRecord, report: ExecutionReport, stated: FillDetails) -> e.Events:
    """The fills get, by their size, what they lack of the fees that it states for all of them."""
    fills, carried = order.fills, order.fills.totals.carried
    if not report.cum_qty == fills.cum_qty == fills.known_qty:
        return
    first = carried.lots if carried else 0  # like its 14, it leaves out those before a renewal
    lots = {place: lot for place, lot in enumerate(fills.lots) if lot.qty and place >= first}
    for fee in add_fees((), stated.fees or ()):
        for place, amount in _shares(fee, lots):
            lot, more = lots[place], (replace(fee, amount=amount),)
            details = fuller(FillDetails(add_fees(lot.fees, more), base=stated.base), lot.details)
            lots[place] = lot._replace(details=details)
    for place, lot in lots.items():
        if lot != fills.lots[place]:
            yield e.FillRestated(e.STEP, place, lot)


def _shares(fee: Fee, lots: dict[int, Lot]) -> Iterator[tuple[int, Decimal]]:
    known = {place: _amount_like(fee, lot) for place, lot in lots.items()}
    lacking = [place for place, amount in known.items() if not amount]
    rest = reduce(EXACT.subtract, known.values(), fee.amount)
    if lacking and rest * fee.amount < 0:
        rest = fee.amount  # less than the other fills have, so it is only that of the day
    if rest * fee.amount <= 0:
        return
    places, given = lacking or list(lots), ZERO
    sums = list(accumulate((lots[place].qty for place in places), EXACT.add))
    unit = Decimal(1).scaleb(min(int(rest.as_tuple().exponent), -2))
    for place, qty in zip(places, sums, strict=True):  # rounded so that they add up
        due = EXACT.quantize(AVERAGE.divide(EXACT.multiply(rest, qty), sums[-1]), unit)
        yield place, EXACT.subtract(due, given)
        given = due


def _amount_like(fee: Fee, lot: Lot) -> Decimal:
    """A fee that names no currency may be in any."""
    alike = (
        one.amount
        for one in lot.fees
        if one.kind == fee.kind and len({one.currency, fee.currency} - {None}) < 2
    )
    return reduce(EXACT.add, alike, ZERO)
