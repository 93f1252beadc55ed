"""Fees that a report states for several fills together, or works out from a fill's value."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import reduce
from itertools import accumulate

from msgspec.structs import replace

from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees
from fixsafe.orders.fills import Lot
from fixsafe.orders.holding import is_contract
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, ExecutionReport, Fee, FillDetails, plain
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.venue import Calendar

Lots = dict[int, Lot]  # by place


def without_guesses(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """A percentage of quantity times price is wrong for a contract, which only the order shows."""
    details = report.details
    if not (details and details.guessed):
        return report
    wrong = details.guessed if is_contract(order.params) else ()
    fees = tuple(fee for fee in details.fees or () if fee not in wrong)
    return replace(report, details=replace(details, fees=fees or None, guessed=()))


def share_out(
    order: OrderRecord, report: ExecutionReport, stated: FillDetails, days: Calendar
) -> e.Events:
    """The fills get, by their size, the fees that it states for them together."""
    fills, carried = order.fills, order.fills.totals.carried
    if report.cum_qty != fills.cum_qty:
        return
    first = carried.lots if carried else 0  # like its 14, it leaves out those before a renewal
    lots = {place: lot for place, lot in enumerate(fills.lots) if lot.qty and place >= first}
    if fills.known_qty != fills.cum_qty or not lots:  # `Totals.unlisted` has the rest
        has_lasted = days.day_may_end(order.created_at) < fills.totals.moved_at
        if stated.covers in ("day", "either") and order.params.lasts and has_lasted:
            yield from (_unclear(fee, fee.amount, report) for fee in stated.fees or ())
        return
    begins, last = _first_of_day(lots, days if order.params.lasts else None), max(lots)
    is_restated = _ends_day(lots[last])
    if is_restated and report.is_resent:  # it may be the earlier of two
        return
    for fee in add_fees((), stated.fees or ()):
        meant, is_sure = _fills_meant(fee, stated, lots, begins)
        known = _sum_like(fee, meant)
        is_lower = EXACT.subtract(fee.amount, known) * known < 0
        if is_lower and stated.covers:
            amounts = fee.kind, plain(fee.amount), plain(known)
            yield e.Noted(e.ALERT, because(Code.FEE_LOWER, *amounts, evidence=report.evidence))
        # Done for day may only echo the last fill's fee.
        if not is_lower or stated.covers == "order" or (stated.covers and is_restated):
            for place, amount in _shares(fee, meant, is_lower):
                lots[place] = _with_fee(lots[place], fee, amount, stated.base)
        if not is_sure:
            yield _unclear(fee, _sum_like(fee, lots), report)
    if stated.covers:
        details = replace(lots[last].details or FillDetails(), ends_day=True)
        lots[last] = lots[last]._replace(details=details)
    for place, lot in lots.items():
        if lot != (was := fills.lots[place]):
            yield e.FillRestated(e.QUIET if lot.fees == was.fees else e.STEP, place, lot)


def _unclear(fee: Fee, booked: Decimal, report: ExecutionReport) -> e.Noted:
    amounts = fee.kind, plain(fee.amount), plain(booked)
    return e.Noted(e.ALERT, because(Code.FEE_UNCLEAR, *amounts, evidence=report.evidence))


def _ends_day(lot: Lot) -> bool:
    return bool(lot.details and lot.details.ends_day)


def _first_of_day(lots: Lots, days: Calendar | None) -> int:
    """The place at which the last fill's day begins. The report that ended another may be lost."""
    *earlier, last = lots
    ends = [place for place in earlier if _ends_day(lots[place])]
    if days and not ends:
        ends = [place for place in earlier if days.day_may_end(lots[place].at) < lots[last].at]
    return max(ends, default=-1) + 1


def _fills_meant(fee: Fee, stated: FillDetails, lots: Lots, begins: int) -> tuple[Lots, bool]:
    """All of them, or those of the last day; and whether that is sure."""
    earlier = {place: lot for place, lot in lots.items() if place < begins}
    of_day = {place: lot for place, lot in lots.items() if place >= begins}
    if not (earlier and stated.covers):
        return lots, True
    before, since = _sum_like(fee, earlier), _sum_like(fee, of_day)
    if stated.covers == "day" or (since and fee.amount == since):
        return of_day, True
    has_grown = abs(fee.amount) >= abs(before)
    is_as_known = since and fee.amount == EXACT.add(before, since)
    if is_as_known or (stated.covers == "order" and (has_grown or since)):
        return lots, True
    if not before:
        return lots, False
    # The reading by which the day's fills pay nearest to what the earlier ones did.
    usual = list(_at_same_rate(before, earlier, of_day))
    miss_if_day, miss_if_all = (
        min(abs(EXACT.subtract(amount, one)) for one in usual)
        for amount in (fee.amount, EXACT.subtract(fee.amount, before))
    )
    is_daily = miss_if_day < miss_if_all or abs(fee.amount) <= abs(before)
    is_sure = (miss_if_day if is_daily else miss_if_all) <= _unit(fee.amount)
    return of_day if is_daily else lots, is_sure


def _at_same_rate(amount: Decimal, paid_by: Lots, others: Lots) -> Iterator[Decimal]:
    """What the others would pay: by their quantity, and by their value."""
    for size in (lambda lot: lot.qty, lambda lot: EXACT.multiply(lot.qty, lot.price or ZERO)):
        paid, other = (_sum(map(size, some.values())) for some in (paid_by, others))
        if paid:
            yield AVERAGE.divide(EXACT.multiply(amount, other), paid)


def _shares(fee: Fee, lots: Lots, is_lower: bool) -> Iterator[tuple[int, Decimal]]:
    """Each fill's new amount. What they lack goes to those that have none, or else to all."""
    known = {place: ZERO if is_lower else _amount_like(fee, lot) for place, lot in lots.items()}
    if not (rest := EXACT.subtract(fee.amount, _sum(known.values()))):
        return
    places, given = [place for place, amount in known.items() if not amount] or list(lots), ZERO
    sums = list(accumulate((lots[place].qty for place in places), EXACT.add))
    for place, qty in zip(places, sums, strict=True):  # rounded so that they add up
        due = EXACT.quantize(AVERAGE.divide(EXACT.multiply(rest, qty), sums[-1]), _unit(rest))
        yield place, EXACT.add(known[place], EXACT.subtract(due, given))
        given = due


def _with_fee(lot: Lot, fee: Fee, amount: Decimal, base: str | None) -> Lot:
    details = lot.details or FillDetails()
    named = (one.currency for one in (fee, *lot.fees) if one.currency and _is_like(fee, one))
    others = tuple(one for one in lot.fees if not _is_like(fee, one))
    fees = add_fees(others, (Fee(amount, next(named, None), fee.kind),))
    return lot._replace(details=replace(details, fees=fees or None, base=base or details.base))


def _is_like(fee: Fee, other: Fee) -> bool:
    """A fee that names no currency may be in any."""
    return fee.kind == other.kind and len({fee.currency, other.currency} - {None}) < 2


def _amount_like(fee: Fee, lot: Lot) -> Decimal:
    return _sum(one.amount for one in lot.fees if _is_like(fee, one))


def _sum_like(fee: Fee, lots: Lots) -> Decimal:
    return _sum(_amount_like(fee, lot) for lot in lots.values())


def _sum(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, ZERO)


def _unit(amount: Decimal) -> Decimal:
    """Its last digit, and a cent at most."""
    return Decimal(1).scaleb(min(int(amount.as_tuple().exponent), -2))
