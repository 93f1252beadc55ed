"""What follows where the session and its drop copy still differ, once each has had time to report.

`drop_copy.py` counts their reports as they come.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import reduce

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import disputes, lookups
from fixsafe.orders import events as e
from fixsafe.orders.booked import add_fees
from fixsafe.orders.events import ALERT, Events, OrderEvent
from fixsafe.orders.fees import take_from_copy
from fixsafe.orders.fills import Fills
from fixsafe.orders.model import (
    AVERAGE,
    EXACT,
    IMMEDIATE,
    ZERO,
    ExecutionReport,
    Fee,
    Sighting,
    plain,
)
from fixsafe.orders.protocol import WAKE, Due
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.sightings import Sightings, is_copied
from fixsafe.orders.state import Final, OrderRecord, Unconfirmed, Working
from fixsafe.orders.venue import VenueState


def compare(order: OrderRecord, venue: VenueState, now: Instant) -> Iterator[OrderEvent | Due]:
    """A session that was ready all along should have reported each fill too, within `settle`."""
    since, fills, state = order.copied_at, order.fills, order.state
    assert since is not None
    # A copy may show an IOC's fills and not its end.
    seems_open = type(state) is Working or (type(state) is Unconfirmed and not state.has_deadline)
    is_overdue = order.params.tif in IMMEDIATE and seems_open
    other_fees = _compare_order_fees(order) if fills.sightings.has_new_fees else None
    is_open = fills.sightings.only_copied or fills.sightings.is_revised or is_overdue or other_fees
    if is_open and now.monotonic < since + venue.policy.settle:
        yield Due(WAKE, since + venue.policy.settle)
        return
    had_dispute = order.dispute is not None
    yield from _doubt_total(order, since, venue, now)
    if is_overdue:
        state = Unconfirmed(because(Code.REMAINDER_UNCLEAR), now.monotonic, may_have_traded=True)
        yield e.StateChanged(e.STEP, state)
    elif fills.sightings.is_revised and _is_asking(order, venue) and not order.dispute:
        return  # the answer, or the want of one, brings it here again
    alone = [fills.lots[place] for place in fills.sightings.counted]
    had_time = venue.ready_at <= since and (had_dispute or not order.dispute)
    if had_time and alone:
        yield e.Noted(ALERT, because(Code.ONLY_ON_COPY, _describe(alone[-1].qty, alone[-1].price)))
    elif had_time or _has_every_fill(order):
        yield from _compare_pieces(fills.sightings)
    if fills.sightings.only_copied:
        yield from take_from_copy(order)
    if other_fees:
        yield e.Noted(ALERT, other_fees)
    has_given_way = fills.sightings.only_copied and fills.excess < 0 and not order.dispute
    if (alone or has_given_way) and not is_overdue:  # the total rests on the copy's word
        yield from lookups.plan(order, now.monotonic)
    yield e.CopyCompared()


def is_put_off(order: OrderRecord) -> bool:
    """`compare` has run, but fills that were missing could have explained a difference."""
    has_compared = order.copied_at is None and bool(order.fills.sightings.only_copied)
    return has_compared and not _has_every_fill(order)


def catch_up(order: OrderRecord) -> Events:
    """After a report on an order whose comparison was put off."""
    if order.copied_at is None and _has_every_fill(order):
        yield from _compare_pieces(order.fills.sightings)


def _has_every_fill(order: OrderRecord) -> bool:
    return not order.dispute and order.fills.known_qty == order.fills.cum_qty


# The total


def _doubt_total(order: OrderRecord, since: float, venue: VenueState, now: Instant) -> Events:
    """Where the two leave it open, and no status reply has shown it."""
    has_answered = not (order.check or order.ask_at) and order.confirmed_at.monotonic > since
    if not has_answered and (more := _may_add(order, since, venue)):
        yield from disputes.on_uncounted_fills(order, more, venue.lag(order), now)
    elif order.fills.sightings.is_revised and (order.resolution or not order.dispute):
        yield from _doubt_revised_total(order, venue, now)
    elif order.confirmed_at.monotonic >= since and not (
        order.dispute or venue.answers_about(order)
    ):
        shown = _in_full(order.fills.sightings.session_total, order.fills)
        if shown not in (None, order.fills.cum_qty) and order.fills.sightings.only_copied:
            yield from disputes.on_other_total(order, shown, now)  # the session spoke last


def _doubt_revised_total(order: OrderRecord, venue: VenueState, now: Instant) -> Events:
    """Without that reply, it takes both sides' last word."""
    fills, seen = order.fills, order.fills.sightings
    copy, session = _in_full(seen.copy_total, fills), _in_full(seen.session_total, fills)
    is_ahead = seen.copy_leads or seen.counted
    is_counted = is_ahead and not seen.has_unplaced and copy in (None, fills.cum_qty)
    if is_counted and _is_asking(order, venue):
        return  # the copy's word stands while the session may yet be reached
    other = next((one for one in (copy, session) if one not in (None, fills.cum_qty)), None)
    if seen.copy_leads and (other is not None or copy is None):
        yield from disputes.on_unknown_revision(order, copy, now)
    elif other is not None:
        yield from disputes.on_other_total(order, other, now)
    elif seen.only_copied and type(order.state) is Unconfirmed and not venue.answers_about(order):
        yield from disputes.on_other_total(order, fills.cum_qty, now)  # the session skipped some


def _in_full(total: Decimal | None, fills: Fills) -> Decimal | None:
    return None if total is None else EXACT.add(total, fills.totals.carried_qty)


def _is_asking(order: OrderRecord, venue: VenueState) -> bool:
    is_planned = order.ask_at and (venue.link != "ready" or venue.answers_about(order))
    return bool(is_planned or (order.check and order.check.asked_at is not None))


def _may_add(order: OrderRecord, since: float, venue: VenueState) -> Decimal:
    """How much the total may lack. After a gap, a 35=AE may be a known trade or another one."""
    seen, state = order.fills.sightings, order.state
    has_ended = type(state) is Final and state.by == "venue"
    has_missed_nothing = venue.ready_at <= since and type(state) is not Unconfirmed
    would_tell = has_missed_nothing and not venue.answers_about(order)  # and no more can be had
    if (would_tell or has_ended) and _are_known_pieces(seen):
        return ZERO
    if type(state) is Unconfirmed and (more := _only_in_pieces(seen)) > seen.uncounted_qty:
        return more  # the session may have lost those
    if venue.ready_at > order.confirmed_at.monotonic or order.open_questions:
        # The session was down or is silent, and a bust may have made room.
        return seen.uncounted_qty
    room = EXACT.subtract(max([order.params.qty, *order.sizes_asked_for]), order.fills.cum_qty)
    return min(seen.uncounted_qty, max(room, ZERO))


# The fills


def alert_if_different(report: ExecutionReport, other: Sighting) -> Events:
    """`other` is the other side's report of its fill."""
    assert report.sighting
    sides = (report.sighting, other) if is_copied(report.exec_id) else (other, report.sighting)
    if why := _difference(*sides):
        yield e.Noted(ALERT, replace(why, evidence=report.evidence))


def _difference(copy: Sighting, session: Sighting) -> Reason | None:
    if copy.qty != session.qty or not is_same(copy.price, session.price):
        sides = (_describe(one.qty, one.price) for one in (copy, session))
    elif _fees_differ(session.fees, copy.fees):
        trade = _describe(session.qty, session.price)
        sides = (f"{trade} with {_describe_fees(one.fees)}" for one in (copy, session))
    else:
        return None
    return because(Code.COPY_DIFFERS, *sides)


def _compare_order_fees(order: OrderRecord) -> Reason | None:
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


def _are_known_pieces(seen: Sightings) -> bool:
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


def _only_in_pieces(seen: Sightings) -> Decimal:
    """By how much the copy's fills that are set aside exceed all that they may be pieces of."""
    return EXACT.subtract(_summed(seen.set_aside_fills)[0], _summed(seen.unconfirmed.values())[0])


def _compare_pieces(seen: Sightings) -> Events:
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


def _describe(qty: Decimal | None, price: Decimal | None) -> str:
    return f"{plain(qty)} at {'no price' if price is None else plain(price)}" if qty else "nothing"


def _describe_fees(fees: tuple[Fee, ...]) -> str:
    return " + ".join(" ".join(filter(None, (plain(f.amount), f.currency, f.kind))) for f in fees)
