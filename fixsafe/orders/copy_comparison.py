"""What follows where the session and its drop copy still differ, once each has had time to report.

`drop_copy.py` counts their reports as they come, and `copy_differences.py` compares their fills.
"""

from collections.abc import Iterator
from decimal import Decimal

from fixsafe.instant import Instant
from fixsafe.orders import copy_differences, disputes, lookups
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, Events, OrderEvent
from fixsafe.orders.fees import take_from_copy
from fixsafe.orders.fills import Fills
from fixsafe.orders.model import (
    EXACT,
    IMMEDIATE,
    ZERO,
)
from fixsafe.orders.protocol import WAKE, Due
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Final, OrderRecord, Unconfirmed, Working
from fixsafe.orders.venue import VenueState


def compare(order: OrderRecord, venue: VenueState, now: Instant) -> Iterator[OrderEvent | Due]:
    """A session that was ready all along should have reported each fill too, within `settle`."""
    since, fills, state = order.copied_at, order.fills, order.state
    assert since is not None
    # A copy may show an IOC's fills and not its end.
    seems_open = type(state) is Working or (type(state) is Unconfirmed and not state.has_deadline)
    is_overdue = order.params.tif in IMMEDIATE and seems_open
    other_fees = (
        copy_differences.compare_order_fees(order) if fills.sightings.has_new_fees else None
    )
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
        yield e.Noted(
            ALERT,
            because(Code.ONLY_ON_COPY, copy_differences.describe(alone[-1].qty, alone[-1].price)),
        )
    elif had_time or _has_every_fill(order):
        yield from copy_differences.compare_pieces(fills.sightings)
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
        yield from copy_differences.compare_pieces(order.fills.sightings)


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
    if (would_tell or has_ended) and copy_differences.are_known_pieces(seen):
        return ZERO
    if (
        type(state) is Unconfirmed
        and (more := copy_differences.only_in_pieces(seen)) > seen.uncounted_qty
    ):
        return more  # the session may have lost those
    if venue.ready_at > order.confirmed_at.monotonic or order.open_questions:
        # The session was down or is silent, and a bust may have made room.
        return seen.uncounted_qty
    room = EXACT.subtract(max([order.params.qty, *order.sizes_asked_for]), order.fills.cum_qty)
    return min(seen.uncounted_qty, max(room, ZERO))
