"""Fees that a report states for several fills together, or works out from a fill's value."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import reduce
from itertools import accumulate

from msgspec.structs import replace

from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees, share_of, unit_of
from fixsafe.orders.fills import Lot
from fixsafe.orders.holding import is_contract
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, ExecutionReport, Fee, FillDetails, plain
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.sightings import StatedFees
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
    if fills.known_qty == fills.cum_qty and not lots:
        yield from alert_without_fill(order, report)
        return
    if stated.covers and report.poss_resend and fills.known_qty == fills.cum_qty:
        last = lots[_in_time(lots)[-1]]
        if _ends_day(last) and last.has_copys_fees == stated.has_copys_fees:
            return  # it may be the earlier of two
    lasts_for = days if order.params.lasts else None
    is_daily = lots and stated.covers != "order"
    earlier = _of_earlier_days(lots, _in_time(lots), lasts_for) if is_daily else set()
    if report.sighting and _states_any(stated):
        yield _as_event(order, stated, may_be_daily=bool(carried or earlier))
    if fills.known_qty != fills.cum_qty:  # `Totals.unlisted` has the rest
        has_lasted = days.day_may_end(order.created_at) < fills.totals.moved_at
        if stated.covers in ("day", "either") and order.params.lasts and has_lasted:
            for fee in add_fees((), stated.fees or ()):
                yield e.Noted(e.ALERT, _unclear(fee, fee.amount))
    elif _put_session_first(lots, lots.keys() - earlier, stated):
        for why in share_among(lots, stated, lasts_for):
            yield e.Noted(e.ALERT, replace(why, evidence=report.evidence))
        yield from _restate(order, lots)


def take_from_copy(order: OrderRecord) -> e.Events:
    """Where the session states no fees, and its drop copy has the fills in other pieces."""
    fills, copy = order.fills, order.fills.sightings.copy_fees
    is_whole = copy.qty == fills.cum_qty == fills.known_qty and not copy.may_be_daily
    if not is_whole or fills.sightings.session_fees.of_order:
        return
    lots = {place: lot for place, lot in enumerate(fills.lots) if lot.qty}
    stated = FillDetails(copy.of_order or copy.of_fills, has_copys_fees=True)
    if stated.fees and lots and _put_session_first(lots, set(lots), stated):
        share_among(lots, stated, None)
        yield from _restate(order, lots)


def _restate(order: OrderRecord, lots: Lots) -> e.Events:
    for place, lot in lots.items():
        if lot != (was := order.fills.lots[place]):
            yield e.FillRestated(e.QUIET if lot.fees == was.fees else e.STEP, place, lot)


def _as_event(order: OrderRecord, stated: FillDetails, may_be_daily: bool) -> e.FeesStated:
    is_copy = stated.has_copys_fees
    of_fills = order.fills.sightings.fees_of(is_copy).of_fills
    fees = StatedFees(order.fills.cum_qty, of_fills, stated.fees, may_be_daily)
    return e.FeesStated(is_copy, fees)


def _states_any(stated: FillDetails) -> bool:
    """On a 150=B or 3. Unless it is of the whole order, a 0 may stand for a fee that is unknown."""
    return stated.covers == "order" or bool(stated.covers and add_fees((), stated.fees or ()))


def _put_session_first(lots: Lots, places: set[int], stated: FillDetails) -> bool:
    """Returns whether `stated` counts. Both sides' must not: their kinds of one fee may differ."""
    if stated.has_copys_fees:
        return all(lots[place].has_copys_fees or not lots[place].fees for place in places)
    for place in places if _states_any(stated) else ():
        if (details := lots[place].details) and details.has_copys_fees:
            details = replace(details, fees=None, has_copys_fees=False)
            lots[place] = lots[place]._replace(details=details)
    return True


def alert_without_fill(order: OrderRecord, report: ExecutionReport) -> e.Events:
    """After a renewal, it may only repeat what the fills of earlier days have."""
    stated = report.details or FillDetails()
    earlier = {place: lot for place, lot in enumerate(order.fills.lots) if lot.qty}
    for fee in add_fees((), stated.fees or ()) if stated.covers else ():
        if fee.amount != _sum_like(fee, earlier):
            why = because(Code.FEE_WITHOUT_FILL, fee.kind, _money(fee), evidence=report.evidence)
            yield e.Noted(e.ALERT, why)


def _money(fee: Fee) -> str:
    return f"{plain(fee.amount)} {fee.currency or ''}".rstrip()


def share_among(lots: Lots, stated: FillDetails, days: Calendar | None) -> list[Reason]:
    """It changes `lots`, and returns what deserves an alert. With `days`, they may span several."""
    in_time = _in_time(lots)
    earlier, last = _of_earlier_days(lots, in_time, days), in_time[-1]
    fees, alerts = add_fees((), stated.fees or ()), []
    if stated.covers == "order":  # elsewhere a 0 may stand for a fee that is not known
        zeros = (one for one in stated.fees or () if not any(_is_like(one, fee) for fee in fees))
        fees += tuple({one.kind: replace(one, amount=ZERO) for one in zeros}.values())
    for fee in fees:
        if stated.covers and _has_other_currency(fee, fees, lots):
            alerts.append(because(Code.FEE_CURRENCY, fee.kind, _money(fee)))
            continue
        meant, is_sure = _fills_meant(fee, stated, lots, earlier)
        known = _sum_like(fee, meant)
        is_lower = EXACT.subtract(fee.amount, known) * known < 0
        is_echo = stated.covers != "order" and known != fee.amount == _amount_like(fee, lots[last])
        if stated.covers and (is_lower or is_echo):
            alerts.append(because(Code.FEE_DIFFERS, fee.kind, plain(fee.amount), plain(known)))
        if not (is_echo if stated.covers else is_lower):
            for place, amount in _shares(fee, meant, is_lower):
                lots[place] = _with_fee(lots[place], fee, amount, stated)
        if not is_sure:
            alerts.append(_unclear(fee, _sum_like(fee, lots)))
    if stated.covers:
        details = replace(lots[last].details or FillDetails(), ends_day=True)
        lots[last] = lots[last]._replace(details=details)
    return alerts


def _unclear(fee: Fee, booked: Decimal) -> Reason:
    return because(Code.FEE_UNCLEAR, fee.kind, plain(fee.amount), plain(booked))


def _in_time(lots: Lots) -> list[int]:
    """A fill that was lost comes after later ones."""
    return sorted(lots, key=lambda place: lots[place].at)


def _ends_day(lot: Lot) -> bool:
    return bool(lot.details and lot.details.ends_day)


def _of_earlier_days(lots: Lots, in_time: list[int], days: Calendar | None) -> set[int]:
    """The calendar counts too, as the report that ended a day may be lost."""
    *earlier, last = in_time
    while earlier and not _ends_day(lot := lots[earlier[-1]]):
        if days and days.day_may_end(lot.at) < lots[last].at:
            break
        earlier.pop()
    return set(earlier)


def _has_other_currency(fee: Fee, stated: tuple[Fee, ...], lots: Lots) -> bool:
    """The fills have this kind of fee in a currency that the report does not name."""
    of_kind = (one for lot in lots.values() for one in lot.fees if one.kind == fee.kind)
    return any(not any(_is_like(one, other) for other in stated) for one in of_kind)


def _fills_meant(fee: Fee, stated: FillDetails, lots: Lots, places: set[int]) -> tuple[Lots, bool]:
    """All of them, or all but those of earlier days, in `places`; and whether that is sure."""
    earlier = {place: lot for place, lot in lots.items() if place in places}
    of_day = {place: lot for place, lot in lots.items() if place not in places}
    if not (earlier and stated.covers and fee.amount):
        return lots, True
    before, since = _sum_like(fee, earlier), _sum_like(fee, of_day)
    if stated.covers == "day" or (since and fee.amount == since):
        return of_day, True
    if since and (stated.covers == "order" or fee.amount == EXACT.add(before, since)):
        return lots, True
    if not before:
        return lots, stated.covers == "order"
    # The reading by which the day's fills pay nearest to what the earlier ones did.
    usual = list(_at_same_rate(before, earlier, of_day))
    miss_if_day, miss_if_all = (
        min(abs(EXACT.subtract(amount, one)) for one in usual)
        for amount in (fee.amount, EXACT.subtract(fee.amount, before))
    )
    if stated.covers == "order" and abs(fee.amount) >= abs(before):
        return lots, miss_if_day > unit_of(fee.amount)
    is_daily = miss_if_day < miss_if_all or abs(fee.amount) <= abs(before)
    chosen, other = (miss_if_day, miss_if_all) if is_daily else (miss_if_all, miss_if_day)
    may_be_flat = fee.amount == before
    return of_day if is_daily else lots, chosen <= unit_of(fee.amount) < other and not may_be_flat


def _at_same_rate(amount: Decimal, paid_by: Lots, others: Lots) -> Iterator[Decimal]:
    """What the others would pay: by their quantity, and by their value."""
    for size in (lambda lot: lot.qty, lambda lot: EXACT.multiply(lot.qty, lot.price or ZERO)):
        paid, other = (_sum(map(size, some.values())) for some in (paid_by, others))
        if paid:
            yield AVERAGE.divide(EXACT.multiply(amount, other), paid)


def _shares(fee: Fee, lots: Lots, is_lower: bool) -> Iterator[tuple[int, Decimal]]:
    """Each fill's new amount. What they lack goes to those that have none, or else to all."""
    known = {place: ZERO if is_lower else _amount_like(fee, lot) for place, lot in lots.items()}
    if not ((rest := EXACT.subtract(fee.amount, _sum(known.values()))) or is_lower):
        return
    places, given = [place for place, amount in known.items() if not amount] or list(lots), ZERO
    sums = list(accumulate((lots[place].qty for place in places), EXACT.add))
    for place, qty in zip(places, sums, strict=True):  # rounded so that they add up
        due = share_of(rest, qty, sums[-1])
        yield place, EXACT.add(known[place], EXACT.subtract(due, given))
        given = due


def _with_fee(lot: Lot, fee: Fee, amount: Decimal, stated: FillDetails) -> Lot:
    details = lot.details or FillDetails()
    named = (one.currency for one in (fee, *lot.fees) if one.currency and _is_like(fee, one))
    others = tuple(one for one in lot.fees if not _is_like(fee, one))
    fees = add_fees(others, (Fee(amount, next(named, None), fee.kind),))
    details = replace(details, fees=fees or None, has_copys_fees=stated.has_copys_fees)
    return lot._replace(details=replace(details, base=stated.base or details.base))


def _is_like(fee: Fee, other: Fee) -> bool:
    """A fee that names no currency may be in any."""
    return fee.kind == other.kind and len({fee.currency, other.currency} - {None}) < 2


def _amount_like(fee: Fee, lot: Lot) -> Decimal:
    return _sum(one.amount for one in lot.fees if _is_like(fee, one))


def _sum_like(fee: Fee, lots: Lots) -> Decimal:
    return _sum(_amount_like(fee, lot) for lot in lots.values())


def _sum(amounts: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, amounts, ZERO)
