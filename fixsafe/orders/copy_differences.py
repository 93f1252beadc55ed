"""Whether the session and its drop copy have the same fills: in size, price and fees."""

from collections.abc import Iterable
from decimal import Decimal
from functools import reduce

from msgspec.structs import replace

from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees
from fixsafe.orders.events import ALERT, Events
from fixsafe.orders.model import (
    AVERAGE,
    EXACT,
    ZERO,
    ExecutionReport,
    Fee,
    Sighting,
    plain,
)
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.sightings import Sightings, is_copied
from fixsafe.orders.state import OrderRecord


def alert_if_different(report: ExecutionReport, other: Sighting) -> Events:
    """`other` is the other side's report of its fill."""
    assert report.sighting
    sides = (report.sighting, other) if is_copied(report.exec_id) else (other, report.sighting)
    if why := _difference(*sides):
        yield e.Noted(ALERT, replace(why, evidence=report.evidence))


def _difference(copy: Sighting, session: Sighting) -> Reason | None:
    if copy.qty != session.qty or not is_same(copy.price, session.price):
        sides = (describe(one.qty, one.price) for one in (copy, session))
    elif _fees_differ(session.fees, copy.fees):
        trade = describe(session.qty, session.price)
        sides = (f"{trade} with {_describe_fees(one.fees)}" for one in (copy, session))
    else:
        return None
    return because(Code.COPY_DIFFERS, *sides)


def compare_order_fees(order: OrderRecord) -> Reason | None:
    """Where either side has stated them on a 150=B or 3."""
    copy, session = order.fills.sightings.copy_fees, order.fills.sightings.session_fees
    if not copy.qty == session.qty == order.fills.cum_qty:
        return None
    if not (copy.of_order and session.of_order) and (copy.may_be_daily or session.may_be_daily):
        return None
    if session.of_fills and not copy.of_order:
        return None  # it may have added to those on the fills, which were compared
    whole = Sighting(order.fills.cum_qty, order.fills.avg_price, None)
    return _difference(
        *(replace(whole, fees=one.of_order or one.of_fills) for one in (copy, session))
    )


def _fees_differ(ours: tuple[Fee, ...], theirs: tuple[Fee, ...]) -> bool:
    """In a fee that both state. One side may state more, or divide the same sum otherwise."""
    for currency in {fee.currency for fee in (*ours, *theirs)}:
        one, other = _by_kind(ours, currency), _by_kind(theirs, currency)
        total, other_total = (reduce(EXACT.add, side.values(), ZERO) for side in (one, other))
        differs = any(not is_same(one[kind], other[kind], 2) for kind in one.keys() & other.keys())
        if differs and not is_same(total, other_total, 2):
            return True
    return False


def _by_kind(fees: tuple[Fee, ...], currency: str | None) -> dict[str, Decimal]:
    """A fee that names no currency may be in this one."""
    sums: dict[str, Decimal] = {}
    for fee in (fee for fee in fees if fee.currency in (None, currency)):
        sums[fee.kind] = EXACT.add(sums.get(fee.kind, ZERO), fee.amount)
    return sums


def is_same(one: Decimal | None, other: Decimal | None, places: int = 4) -> bool:
    """One side may round it, to so many places or more."""
    if one is None or other is None:
        return True
    exponent = max(int(one.as_tuple().exponent), int(other.as_tuple().exponent))
    return EXACT.subtract(one, other).copy_abs() < Decimal(1).scaleb(min(exponent, -places))


def are_known_pieces(seen: Sightings) -> bool:
    """The copy's fills that are set aside add up to a run of the session's."""
    return bool(_prices_of_runs(seen))


def _prices_of_runs(seen: Sightings) -> list[Decimal | None]:
    """The average price of each run of the session's fills that is as large as those set aside."""
    copy_qty, _ = _summed(seen.set_aside_fills)
    qty = value = ZERO
    values = {qty: value}  # of the session's fills, up to each quantity
    for one in seen.unconfirmed.values():
        qty = EXACT.add(qty, one.qty or ZERO)
        values[qty] = value = EXACT.fma(one.qty or ZERO, one.price or ZERO, value)
    ends = ((values.get(EXACT.add(start, copy_qty)), value) for start, value in values.items())
    return [
        _average(copy_qty, EXACT.subtract(end, value)) for end, value in ends if end is not None
    ]


def only_in_pieces(seen: Sightings) -> Decimal:
    """By how much the copy's fills that are set aside exceed all that they may be pieces of."""
    return EXACT.subtract(_summed(seen.set_aside_fills)[0], _summed(seen.unconfirmed.values())[0])


def compare_pieces(seen: Sightings) -> Events:
    pieces = seen.set_aside_fills, list(seen.unconfirmed.values())
    copy, session = map(_as_one, pieces)
    if copy.qty != session.qty and (prices := _prices_of_runs(seen)):  # it has only some of them
        # If it has skipped one in between, they are no run.
        has_our_prices = {one.price for one in pieces[0]} <= {one.price for one in pieces[1]}
        if has_our_prices or any(is_same(copy.price, price) for price in prices):
            return
    if why := _difference(copy, session):
        yield e.Noted(ALERT, why)


def _as_one(pieces: list[Sighting]) -> Sighting:
    has_fees = all(one.fees for one in pieces)
    fees = add_fees((), tuple(fee for one in pieces for fee in one.fees)) if has_fees else ()
    return Sighting(*_summed(pieces), None, fees=fees)


def _summed(sightings: Iterable[Sighting]) -> tuple[Decimal, Decimal | None]:
    """Their quantity, and their average price."""
    qty = value = ZERO
    for one in sightings:
        qty = EXACT.add(qty, one.qty or ZERO)
        value = EXACT.fma(one.qty or ZERO, one.price or ZERO, value)
    return qty, _average(qty, value)


def _average(qty: Decimal, value: Decimal) -> Decimal | None:
    return AVERAGE.divide(value, qty) if qty and value else None


def describe(qty: Decimal | None, price: Decimal | None) -> str:
    return f"{plain(qty)} at {'no price' if price is None else plain(price)}" if qty else "nothing"


def _describe_fees(fees: tuple[Fee, ...]) -> str:
    return " + ".join(" ".join(filter(None, (plain(f.amount), f.currency, f.kind))) for f in fees)
