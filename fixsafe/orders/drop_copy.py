"""A drop copy is a second witness: it may bring news first, late, or under other ExecIDs.

Its silence proves nothing. So its reports count only where they say more than we know.
"""

from collections.abc import Generator, Iterator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import copy_differences, disputes, lookups, renewals, twins
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, OrderEvent
from fixsafe.orders.fills import Fills, fuller
from fixsafe.orders.model import (
    ADJUSTMENTS,
    EXACT,
    LIVE,
    REVISIONS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Sighting,
    Status,
)
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.sightings import ALIAS, COPY, is_copied
from fixsafe.orders.state import Final, OrderRecord, Unacknowledged, Unconfirmed, Working
from fixsafe.orders.venue import VenueState

_OF_FILLS = (ExecType.TRADE, ExecType.RENEWED, *REVISIONS)


def on_report(
    order: OrderRecord, report: ExecutionReport, is_copy: bool, venue: VenueState, now: Instant
) -> Generator[OrderEvent, None, ExecutionReport | None]:
    """Holds a report of either side against the other's. Returns what is left of it to count."""
    if is_copy and order.state == Unacknowledged() and order.chain[0].doubt:
        # The session owes us this order's reports, and may have lost more than the copy will show.
        yield e.StateChanged(QUIET, Unacknowledged(gap=because(Code.ONLY_COPY_HAS_ORDER)))
    report = _sighted(order, report, is_copy, venue.copy_up_since)
    if is_copy and not _is_news(order, report):
        yield from _check_copy_size(order, report, venue, now)
        return None
    if _calls_for_question(order, report, is_copy):
        yield from lookups.plan(order, now.monotonic + venue.lag(order))
    known = order.fills.known_qty
    if (yield from twins.pair(order, report)):
        if is_copy:
            yield from _check_copy_size(order, report, venue, now)
            return None
        yield from _check_session_total(order, report, known, now)
        return _without_fill(order, report)
    if is_copy and report.is_repeat:
        yield from _check_revision(order, report)
    elif report.is_repeat:
        yield from _take_corrected_fees(order, report)
    elif is_copy and report.exec_type is ExecType.TRADE and report.last_qty:
        report = _fit_in(order, report, now)
        seen = report.sighting
        if seen and (seen.uncounted or (seen.is_set_aside and seen.follows_gap)):
            yield from lookups.plan(order, now.monotonic)
        if seen and seen.is_set_aside:
            yield e.FillPaired(None, report.exec_id or COPY, report.evidence, seen)
            report = _without_fill(order, report)
            return report if _is_news(order, report) else None
    return report


def _calls_for_question(order: OrderRecord, report: ExecutionReport, is_copy: bool) -> bool:
    """Once fills can go as well as come, only a fresh CumQty shows which side was ahead."""
    assert report.sighting
    is_revised = order.fills.sightings.is_revised or report.sighting.follows_revision
    adds_to_end = order.end and (report.cum_qty or ZERO) > order.fills.cum_qty  # or predates a bust
    return report.exec_type in REVISIONS or (is_copy and bool(is_revised or adds_to_end))


def _follows_revision(order: OrderRecord, fill: ExecutionReport) -> bool:
    """It starts from less than the copy's last CumQty, and no renewal has shrunk its OrderQty."""
    reached = order.fills.sightings.copy_reached
    if fill.exec_type is not ExecType.TRADE or fill.cum_qty is None or reached is None:
        return False
    start = EXACT.subtract(fill.cum_qty, fill.last_qty or ZERO)
    return start < reached and fill.qty in (None, order.params.qty)


def _sighted(
    order: OrderRecord, report: ExecutionReport, is_copy: bool, copy_up_since: float
) -> ExecutionReport:
    """Any report in an account with a drop copy, ready to be matched with the other side's."""
    fills, is_early = order.fills, renewals.predates(order, report, may_be_between=True)
    trade = report.last_qty, report.last_price, report.cum_qty
    fees = report.details.fees if report.details and not report.details.is_cumulative else None
    sighting = Sighting(*trade, report.aliases, predates_renewal=is_early, fees=fees or ())
    if is_copy:
        follows_gap = order.chain[0].requested_at.monotonic < copy_up_since
        sighting = replace(sighting, follows_gap=follows_gap)
        sighting = replace(sighting, follows_revision=_follows_revision(order, report))
        copied = fills.sightings.copied_qty
        if not (sighting.follows_gap or copied is None or report.cum_qty is not None):
            sighting = replace(sighting, running_qty=EXACT.add(copied, report.last_qty or ZERO))
        exec_id, ref = report.exec_id and COPY + report.exec_id, _revised_name(fills, report)
        is_old = report.poss_resend or report.cum_qty is None  # so not of the order as a whole
        is_old |= order.end is Status.REJECTED and report.ord_status in LIVE  # it may trail that
        report = replace(report, exec_id=exec_id, ref_exec_id=ref, poss_resend=is_old)
        if report.details and report.details.fees:
            report = replace(report, details=replace(report.details, has_copys_fees=True))
    elif report.exec_type in REVISIONS and fills.place_of(report) is None:
        report = replace(report, ref_exec_id=_copied_name(fills, report) or report.ref_exec_id)
    elif report.exec_type is ExecType.RENEWED and _has_shown_renewal(order, report):
        report = replace(report, poss_resend=True)
    if not is_copy and report.exec_type in _OF_FILLS and is_early:
        report = _without_totals(report)  # it trails the copy
    if report.exec_type in REVISIONS:
        place = fills.place_of(report)
        fits_none = is_copy and not _may_revise(fills, place)
        is_repeat = fits_none or _repeats_revision(fills, report, is_copy)
        sighting = replace(sighting, is_repeat=is_repeat, is_set_aside=fits_none)
        if is_copy and is_repeat:  # it may be far behind, so only its ExecID is of use
            report = replace(report, poss_resend=True, cum_qty=None, avg_price=None)
            report = replace(report, ord_status=OrdStatus.WORKING)
    return replace(report, sighting=sighting)


def _has_shown_renewal(order: OrderRecord, renewal: ExecutionReport) -> bool:
    """The copy has brought this one of the session's already, and fills since."""
    fills, qty = order.fills, order.params.qty
    since = EXACT.subtract(fills.cum_qty, fills.totals.carried_qty)
    if not (fills.totals.carried and since > 0):
        return False
    if _takes_off(order, renewal, fills.totals.carried_qty):
        return True
    # Our quantity may be wrong, but the session has reported no fill that could be carried.
    return since <= fills.sightings.ahead_by and renewal.qty != EXACT.subtract(qty, fills.cum_qty)


def _takes_off(order: OrderRecord, renewal: ExecutionReport, filled: Decimal) -> bool:
    """Its 38 is the order's size less so much, whether or not presumed replaces were made."""
    sizes = order.params.qty, *order.former_sizes
    return renewal.qty is not None and EXACT.add(renewal.qty, filled) in sizes


def _may_revise(fills: Fills, place: int | None) -> bool:
    """Whether the copy's bust or correction of this fill can be applied."""
    if place is None:
        return False
    seen, carried = fills.sightings.only_copied.get(place), fills.totals.carried
    # What was carried may have the session's own report of it in it, and no later 14 would tell.
    may_be_carried = carried and place < carried.lots and fills.sightings.copy_lag > 0
    return not (seen and (seen.is_set_aside or may_be_carried))


def may_trail_gap(order: OrderRecord, report: ExecutionReport) -> bool:
    """A report on the copy may be from before what the session has lost."""
    state = order.state
    has_gap = type(state) is Unconfirmed or (type(state) is Unacknowledged and state.gap)
    return bool(has_gap and report.evidence.source) and report.ord_status in LIVE


def is_only_ahead(order: OrderRecord, report: ExecutionReport, venue: VenueState) -> bool:
    """A fill on the copy that the session has `settle` to report. Then `compare` asks about it."""
    is_fill = report.evidence.source and report.exec_type is ExecType.TRADE
    return bool(is_fill and venue.link == "ready" and type(order.state) is Working)


def _revised_name(fills: Fills, report: ExecutionReport) -> str | None:
    """The copy's own name for the fill, or else the session's."""
    names = [*filter(None, [report.ref_exec_id]), *report.aliases]
    known = (prefix + name for prefix in (COPY, ALIAS, "") for name in names)
    return next((name for name in known if name in fills.places), None)


def _copied_name(fills: Fills, revision: ExecutionReport) -> str | None:
    """The session revises a fill that it has not reported. The copy may have."""
    names = [fills.lots[place].exec_id for place in fills.sightings.only_copied]
    if (same := f"{COPY}{revision.ref_exec_id}") in names:
        return same
    lots = (fills.lots[place] for place in fills.sightings.only_copied)
    alike = [
        lot for lot in lots if (lot.qty, lot.price) == (revision.last_qty, revision.last_price)
    ]
    return alike[0].exec_id if len(alike) == 1 and revision.exec_type is ExecType.BUST else None


def _is_news(order: OrderRecord, report: ExecutionReport) -> bool:
    """Of a report on the drop copy. Most only repeat, a little late, what the session has said."""
    if report.exec_type is ExecType.TRADE and report.aliases:  # a 35=AE
        # A copy that sends fills as 35=8 too has no other trades, whatever IDs it gives them here.
        is_sent_twice = order.fills.sightings.copy_sends_totals
        return not is_sent_twice and ALIAS + report.aliases[0] not in order.fills.places
    if report.exec_type is ExecType.TRADE or report.exec_type in REVISIONS:
        return not (order.fills.has_seen(report) or _repeats_trade_capture(order.fills, report))
    if (report.cum_qty or ZERO) > order.fills.cum_qty:
        return not order.fills.sightings.copy_may_trail
    if not order.is_acknowledged:
        return True
    if report.exec_type is ExecType.RENEWED:
        assert report.sighting
        owes_fills = order.fills.sightings.unconfirmed and not report.sighting.follows_gap
        is_behind = owes_fills or order.end
        return not is_behind and _takes_off(order, report, order.fills.cum_qty)
    if type(order.state) is Final:
        denies_filled = order.end is Status.FILLED and report.ord_status is OrdStatus.CANCELED
        has_fees = bool(report.details and report.details.is_cumulative)
        is_venues_word = order.state.by != "venue" and report.ord_status not in LIVE
        return denies_filled or has_fees or is_venues_word
    request, has_ended = order.current, report.ord_status not in LIVE
    if request and request.cl_ord_id == report.cl_ord_id:
        return bool(request.doubt) or report.exec_type is ExecType.REPLACED or has_ended
    is_next = report.exec_type is ExecType.REPLACED and report.orig_cl_ord_id == order.cl_ord_id
    return has_ended or (is_next and not order.named(report.cl_ord_id))  # as by the broker's desk


def _repeats_trade_capture(fills: Fills, report: ExecutionReport) -> bool:
    """A fill as 35=8, from a copy whose 35=AEs have already added up to its 14."""
    seen = fills.sightings
    is_plain = not (seen.copy_sends_totals or seen.is_revised or fills.totals.carried)
    is_fill = report.exec_type is ExecType.TRADE
    return is_plain and is_fill and report.cum_qty is not None and report.cum_qty == seen.copied_qty


def _repeats_revision(fills: Fills, report: ExecutionReport, is_copy: bool) -> bool:
    """The other side has reported this bust or correction already, or a later one."""
    if (place := fills.place_of(report)) is None:
        return False
    lot = fills.lots[place]
    if report.exec_type is ExecType.BUST or not lot.qty:
        return not lot.qty
    lead = _lead(fills, place)
    is_same = (lot.qty, lot.price) == (report.last_qty, report.last_price)
    return lead < 0 if is_copy else lead > 0 and is_same


def _lead(fills: Fills, place: int) -> int:
    """How many more reports on this fill the copy has made than the session."""
    names = (name for name, at in fills.places.items() if at == place and name[:1] != ALIAS)
    return sum(1 if is_copied(name) else -1 for name in names)


def is_first_to_revise(order: OrderRecord, report: ExecutionReport) -> bool:
    """A bust or a correction on the copy, of which the session has given no sign."""
    is_new = report.exec_type in REVISIONS and not (report.is_repeat or order.dispute)
    return is_new and bool(report.evidence.source)


def session_may_trail(order: OrderRecord, report: ExecutionReport) -> bool:
    """Its 14 is higher than its own fill explains, and only the copy has taken fills away."""
    fills = order.fills
    if fills.sightings.copy_lag >= 0 or report.evidence.source or report.poss_resend:
        return False
    if report.exec_type is ExecType.STATUS and _was_asked_since_copy(order):
        return False
    # A twin that had been set aside is among the known fills, and not yet in the total.
    explained = EXACT.add(_total_with(fills, report), max(fills.excess, ZERO))
    is_higher = (report.cum_qty or ZERO) > explained
    return is_higher and fills.totals.has_fallen and report.exec_type not in ADJUSTMENTS


def has_overtaken_terms(order: OrderRecord, report: ExecutionReport) -> bool:
    """The session brings new terms, and its 14 lacks only fills that the copy alone has shown.

    A smaller 38 beside that 14 would look like a renewal.
    """
    fills = order.fills
    is_of_terms = report.exec_type in (ExecType.RESTATED, ExecType.REPLACED)
    if not is_of_terms or report.evidence.source or report.cum_qty is None:
        return False
    return 0 < EXACT.subtract(fills.totals.stated_qty, report.cum_qty) <= fills.sightings.ahead_by


def may_have_overtaken(order: OrderRecord, report: ExecutionReport) -> bool:
    """Since this status reply was asked for, the copy has brought fills of its own."""
    is_later = order.copied_at is not None and not _was_asked_since_copy(order)
    return is_later and report.exec_type is ExecType.STATUS and bool(order.fills.sightings.counted)


def _was_asked_since_copy(order: OrderRecord) -> bool:
    """The open status request left after the copy's last news."""
    asked_at = order.check.asked_at if order.check else None
    return asked_at is not None and asked_at >= (order.copied_at or 0)


def _total_with(fills: Fills, report: ExecutionReport) -> Decimal:
    """The 14 that it has if nothing but its own fill is new."""
    own = report.last_qty if report.exec_type is ExecType.TRADE and report.last_qty else ZERO
    return EXACT.add(fills.totals.stated_qty, own)


def _check_revision(order: OrderRecord, report: ExecutionReport) -> Iterator[OrderEvent]:
    """Of a bust or a correction on the copy that is not applied."""
    fills, place = order.fills, order.fills.place_of(report)
    if place is None or (report.sighting and report.sighting.is_set_aside):
        if fills.sightings.copy_lag <= 0:  # or else the session has likely reported it
            kind, evidence = report.exec_type.value, report.evidence
            yield e.Noted(ALERT, because(Code.COPY_REVISES_UNKNOWN, kind, evidence=evidence))
    elif (lot := fills.lots[place]).qty and _lead(fills, place) == -1:
        ours = Sighting(lot.qty, lot.price, None, fees=lot.fees)
        yield from copy_differences.alert_if_different(report, ours)


def _take_corrected_fees(order: OrderRecord, report: ExecutionReport) -> Iterator[OrderEvent]:
    """The copy has brought this correction first, but the session's fees stand."""
    place, said = order.fills.place_of(report), report.sighting
    if place is None or not (said and said.fees and (lot := order.fills.lots[place]).qty):
        return
    if lot.has_copys_fees:
        copys = Sighting(lot.qty, lot.price, None, fees=lot.fees)
        yield from copy_differences.alert_if_different(report, copys)
    level = QUIET if lot.fees == said.fees else e.STEP
    yield e.FillRestated(level, place, lot._replace(details=fuller(report.details, lot.details)))


def _check_session_total(
    order: OrderRecord, fill: ExecutionReport, known_before: Decimal, now: Instant
) -> Iterator[OrderEvent]:
    """The session may trail the copy, but its 14 must cover the fills that it has reported."""
    fills = order.fills
    if not fill.cum_qty or fill.poss_resend or fills.sightings.copy_lag < 0:
        return
    shown = EXACT.add(fill.cum_qty, fills.totals.carried_qty)
    is_smaller = fills.known_qty < known_before  # than on the copy, whose word made the total
    least = fills.cum_qty if is_smaller else min(fills.known_qty, fills.cum_qty)
    if EXACT.add(shown, fills.sightings.counted_qty) < least:
        yield from disputes.on_lower_total(order, fill, shown, None, now)


def _check_copy_size(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> Iterator[OrderEvent]:
    """It seems to be no news, but its 38 may show a renewal after fills that both links lost."""
    assert report.sighting
    if not report.sighting.follows_gap or venue.answers_about(order) or order.is_in_doubt:
        return
    if report.cum_qty is not None and _hidden_by_renewal(order, report, now):
        taken_off = EXACT.subtract(order.params.qty, report.qty or ZERO)
        if (more := EXACT.subtract(EXACT.add(taken_off, report.cum_qty), order.filled_qty)) > 0:
            yield from disputes.on_uncounted_fills(order, more, 0.0, now)


def _without_fill(order: OrderRecord, report: ExecutionReport) -> ExecutionReport:
    """It still says where the order stands, unless a revision or a renewal has outdated its 14."""
    fills = order.fills
    is_new = fills.known_qty > fills.cum_qty  # its twin had not been booked
    shown = EXACT.add(report.cum_qty or ZERO, fills.totals.carried_qty)
    carried, place = fills.totals.carried, fills.places.get(report.exec_id or "")
    may_be_carried = carried and (report.qty is None or (place or 0) < carried.lots)
    has_moved = fills.totals.has_fallen or bool(may_be_carried)
    is_old = has_moved and shown > fills.cum_qty and not is_new
    report = replace(report, exec_id=None, last_qty=None, last_price=None)
    return replace(report, exec_type=ExecType.UPDATE, poss_resend=report.poss_resend or is_old)


def _fit_in(order: OrderRecord, report: ExecutionReport, now: Instant) -> ExecutionReport:
    """A fill on the copy that has no twin. It is set aside unless the known fills leave room.

    The session may have reported the same trades in other pieces, or at another price.
    """
    fills, qty, sighting = order.fills, report.last_qty or ZERO, report.sighting
    assert sighting
    hidden = _hidden_by_renewal(order, report, now) if sighting.follows_gap else ZERO
    if hidden:
        report = replace(report, cum_qty=None, avg_price=None)
        report = replace(report, ord_status=OrdStatus.WORKING, poss_resend=True)
    total, is_sure = fills.cum_qty, False
    if sighting.predates_renewal:  # so it is among the fills that were carried
        report, is_sure = _without_totals(report), True
    elif report.cum_qty is not None:
        total, is_sure = fills.preview(report, now.utc, order.params)[2].cum_qty, True
    elif fills.sightings.copied_qty is not None:
        copied = EXACT.add(fills.sightings.copied_qty, qty)
        # After a gap, an overfill or a lower 14 on the session more likely means a missed bust.
        is_too_high = order.dispute and order.dispute.why.code is Code.TOTAL_TOO_LOW
        is_overfill = copied > order.params.qty and not order.outstanding
        if not (sighting.follows_gap and (is_overfill or is_too_high)):
            total, is_sure = max(total, copied), not sighting.follows_gap
    if fills.sightings.copy_may_trail:  # its total may be from before a revision
        total, is_sure = fills.known_qty, False
        report = replace(report, cum_qty=None, poss_resend=True)
        if report.ord_status is OrdStatus.FILLED:  # and so may that
            report = replace(report, ord_status=OrdStatus.WORKING)
    if report.cum_qty is None:
        report = replace(report, cum_qty=EXACT.subtract(total, fills.totals.carried_qty))
    # Once a total has fallen, a 35=AE raises it no further than the known fills.
    counted = min(total, fills.preview(report, now.utc, order.params)[2].cum_qty)
    most = total if is_sure else EXACT.add(fills.cum_qty, qty)
    uncounted = max(EXACT.subtract(most, max(counted, fills.cum_qty)), hidden)
    sighting = replace(sighting, uncounted=uncounted)
    has_room = EXACT.add(fills.known_qty, qty) <= total
    return replace(report, sighting=replace(sighting, is_set_aside=not has_room))


def _without_totals(report: ExecutionReport) -> ExecutionReport:
    report = replace(report, qty=None, cum_qty=None, leaves_qty=None, avg_price=None)
    return replace(report, ord_status=OrdStatus.WORKING, poss_resend=True)


def _hidden_by_renewal(order: OrderRecord, fill: ExecutionReport, now: Instant) -> Decimal:
    """By how much its OrderQty (38) has shrunk for fills that we lack, which its 14 leaves out."""
    if not order.params.lasts:
        return ZERO
    qty = order.fills.preview(fill, now.utc, order.params)[0].qty
    if qty is None or qty in order.sizes_asked_for:
        return ZERO
    return max(EXACT.subtract(order.params.qty, qty), ZERO)
