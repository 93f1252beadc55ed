"""How far a report's CumQty (14) can be believed, and what follows if it contradicts the fills."""

from collections.abc import Generator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import amendments, disputes, drop_copy, lookups, renewals
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, STEP, Events, OrderEvent
from fixsafe.orders.fills import Totals
from fixsafe.orders.model import (
    ADJUSTMENTS,
    CUT_SHORT,
    EXACT,
    REVISIONS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrderParams,
    OrdStatus,
    Status,
    plain,
)
from fixsafe.orders.reading import Reading
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    Final,
    OrderRecord,
)
from fixsafe.orders.venue import VenueState


def _may_predate_revision(
    order: OrderRecord, reading: Reading, venue: VenueState, now: Instant
) -> bool:
    """Its totals may be from before a bust or a renewal, although it has no PossResend (97)."""
    report = reading.report
    totals, is_status = order.fills.totals, report.exec_type is ExecType.STATUS
    shown = EXACT.add(report.cum_qty or ZERO, totals.carried_qty)
    has_risen = totals.has_fallen and shown > totals.cum_qty
    if is_status and has_risen and lookups.may_predate_total(order, venue, now):
        return True
    if not (totals.carried and _may_be_late(order, reading)):
        return False
    may_trail_copy = is_status and order.fills.sightings.copy_sends_totals
    return renewals.predates(order, report, may_be_between=may_trail_copy)


def _may_be_late(order: OrderRecord, reading: Reading) -> bool:
    """Or read before, as after `set-seq`. It gives no reason of its own for another 38."""
    report = reading.report
    if report.exec_type is ExecType.REPLACED and (link := order.named(report.cl_ord_id)):
        is_plain = link.index > 0 and link.outcome == "accepted" and not reading.follows_presumed
    else:
        is_plain = report.exec_type in (ExecType.STATUS, ExecType.TRADE, ExecType.UPDATE)
    return bool(is_plain or report.poss_resend or report.sighting)


def _may_have_old_average(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> bool:
    """A lookup that lags may show the same total as now, from before a bust or a correction."""
    is_same = report.cum_qty == order.fills.totals.stated_qty
    is_status = report.exec_type is ExecType.STATUS
    differs = report.avg_price and report.avg_price != order.fills.avg_price
    return bool(is_status and is_same and differs) and lookups.may_predate_total(order, venue, now)


def on_known_exec_id(
    order: OrderRecord, report: ExecutionReport, now: Instant
) -> Generator[OrderEvent, None, bool]:
    """Returns whether it is another fill all the same."""
    if order.fills.reuses_exec_id(report):
        why = because(Code.EXEC_ID_REUSED, report.exec_id or "", evidence=report.evidence)
        yield e.Noted(ALERT, why)
        return True
    names = report.exec_type.value, report.exec_id or ""
    yield e.Noted(STEP, because(Code.REPORT_REPEATED, *names, evidence=report.evidence))
    totals = order.fills.totals
    shown = EXACT.add(report.cum_qty or ZERO, totals.carried_qty)
    if shown > totals.cum_qty and not (report.poss_resend or order.check or order.is_finished):
        yield from lookups.plan(order, now.monotonic)  # it may be another fill under that ExecID
    return False


def read_fills(order: OrderRecord, reading: Reading, venue: VenueState, now: Instant) -> None:
    """Gives `reading` the fill and the new totals. Ordinarily `Fills.preview` does it all."""
    is_resent_fill = reading.report.poss_resend and reading.report.exec_type is ExecType.TRADE
    fills, report = order.fills, _mark_if_old(order, reading, venue, now)
    if fills.revisions and _may_have_old_average(order, report, venue, now):
        report, reading.doubts_average = replace(report, avg_price=None), True
    params = _terms_of(order, report)
    reading.report, reading.execution, reading.totals = fills.preview(report, now.utc, params)
    is_renewed = reading.totals.carried is not fills.totals.carried
    if is_renewed and _doubts_renewal(order, report, venue, now):
        report = replace(report, poss_resend=True)
        previewed = fills.preview(report, now.utc, params)
        reading.report, reading.execution, reading.totals = previewed
    if report.exec_type in REVISIONS:
        _limit_revision(order, reading, report)
    elif is_resent_fill and _may_be_in_total(order, reading):
        reading.totals = fills.totals  # so the fills exceed it, which is a dispute
    report, reading.excess_before = reading.report, fills.excess
    reading.is_first_end = report.ord_status in CUT_SHORT and not (order.end or reading.is_old_id)
    if report.poss_resend and report.cum_qty not in (None, reading.totals.cum_qty):
        reading.is_outdated = True


def _terms_of(order: OrderRecord, report: ExecutionReport) -> OrderParams:
    """Those that its 38 goes by: the new ones, if it confirms a replace."""
    named = order.named(report.cl_ord_id) if report.exec_type is ExecType.REPLACED else None
    return named.params if named and named.params and named.outcome is None else order.params


def _mark_if_old(
    order: OrderRecord, reading: Reading, venue: VenueState, now: Instant
) -> ExecutionReport:
    """A report whose totals may be out of date counts as one with PossResend (97)."""
    report = reading.report
    reading.trails_copy = drop_copy.session_may_trail(order, report)
    reading.trails_copy |= drop_copy.has_overtaken_terms(order, report)
    reading.is_overtaken = drop_copy.may_have_overtaken(order, report)
    is_of_old_id = reading.is_old_id and report.exec_type is ExecType.STATUS
    is_renewed_since = is_of_old_id and order.fills.totals.carried is not None
    reading.may_predate = is_renewed_since or _may_predate_revision(order, reading, venue, now)
    may_be_old = reading.trails_copy or reading.may_predate
    return replace(report, poss_resend=True) if may_be_old else report


def _may_be_in_total(order: OrderRecord, reading: Reading) -> bool:
    """Of a resent fill that is older than the total: it may be a known one under a new ExecID."""
    shown = reading.report.cum_qty
    if shown is None or order.fills.excess or reading.report.sighting:
        return False
    return reading.may_predate or shown < reading.totals.cum_qty


def _limit_revision(order: OrderRecord, reading: Reading, report: ExecutionReport) -> None:
    """A bust or a correction lowers the total by no more than its own fill."""
    fills, in_full, execution = order.fills, reading.report, reading.execution
    # Beside a drop copy either side may trail, so there only the session's resends are checked.
    is_checked = not report.sighting or (_is_session_resend(report) and fills.excess < 0)
    shown = reading.totals.cum_qty if in_full.cum_qty is None else in_full.cum_qty
    least = fills.least_after(execution, shown) if is_checked and execution else ZERO
    # The total may have had it in it: by an inferred fill, or by a lost one that it makes room for.
    makes_room = is_checked and least < fills.cum_qty
    may_be_in_total = fills.excess < 0 or (fills.excess == 0 and makes_room)
    is_behind_copy = drop_copy.is_first_to_revise(order, report) and shows_working(order, report)
    if is_behind_copy or (is_checked and _predates_end(order, report)):
        least = fills.cum_qty  # the 14 of the end may have it in it, and later fills too
    if shown < least:
        reading.takes_too_much = not report.poss_resend or may_be_in_total
        reading.totals = replace(reading.totals, cum_qty=least, avg_price=None)
        reading.report = replace(in_full, poss_resend=True)  # it may be older than later fills


def _doubts_renewal(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> bool:
    """Its 14 and 38 fit a GTC renewal, but would also fit a report from around a replace."""
    if report.exec_type is ExecType.RENEWED or report.exec_type in ADJUSTMENTS:
        return False
    if order.dispute and report.exec_type is ExecType.STATUS:
        latest = amendments.accepted_links(order)[-1]
        if latest.index > 0 and amendments.may_predate(latest, order, venue, now):
            return True  # the lookup lags, and a replace after the renewal has changed the size
    sizes = report.qty, EXACT.add(report.qty or ZERO, order.fills.totals.carried_qty)
    asked_for = (link.params.qty for link in order.chain if link.params)
    return any(size in sizes for size in (*asked_for, *order.former_sizes))


def check_totals(
    order: OrderRecord, report: ExecutionReport, totals_before: Totals, before: Decimal
) -> Events:
    """Alerts for a revision, an inferred renewal or an overfill."""
    total, carried, exec_type = order.fills.cum_qty, order.fills.totals.carried, report.exec_type
    if report.is_repeat and total == before:
        return
    if exec_type in ADJUSTMENTS:
        why = because(Code.FILLS_REVISED, exec_type.value, plain(before), plain(total))
        yield e.Noted(ALERT, why)
    elif carried and carried != totals_before.carried and exec_type is not ExecType.RENEWED:
        yield e.Noted(ALERT, because(Code.RENEWAL_INFERRED, plain(carried.qty)))
    elif total > max(before, _most_allowed(order, report)):
        yield e.Noted(ALERT, because(Code.OVERFILLED, plain(order.params.qty)))


def mind_dispute(order: OrderRecord, reading: Reading, before: Totals, now: Instant) -> Events:
    """Opens or ends a dispute. It yields nothing while the fills add up to each 14."""
    report, fills, shown = reading.report, order.fills, reading.report.cum_qty
    is_fill = report.exec_type is ExecType.TRADE and not report.is_repeat
    if is_fill and fills.known_qty != fills.cum_qty:
        yield from disputes.on_trade(order, report, reading.excess_before, now)
    if shown is None:
        if order.dispute and report.exec_type in REVISIONS and not report.is_repeat:
            yield from disputes.on_revision(order, order.dispute)
        return
    if fills.cum_qty > before.cum_qty and _predates_end(order, report):  # a bust was lost
        yield from disputes.on_lower_total(order, report, before.cum_qty, before.avg_price, now)
    elif reading.trails_copy and shown > fills.cum_qty:
        yield from disputes.on_higher_total(order, shown, now)
    elif reading.is_first_end and shown > fills.cum_qty and not report.sighting:  # it is resent
        yield from disputes.on_other_total(order, shown, now)
    elif shown < fills.cum_qty and reading.is_overtaken:
        yield from lookups.plan(order, now.monotonic)
    elif shown < fills.cum_qty:
        may_be_old = report.poss_resend or reading.is_outdated or report.is_repeat
        if reading.takes_too_much or (not may_be_old and disputes.states_total(order, report)):
            yield from disputes.on_lower_total(order, report, shown, report.avg_price, now)
        elif report.ord_status is OrdStatus.CANCELED and _may_follow_bust(order, report):
            yield from lookups.plan(order, now.monotonic)
    if not order.dispute or shows_working(order, report):  # one from before the end settles nothing
        return
    if order.dispute.why.code in disputes.UNCONFIRMED:
        yield from disputes.on_report_while_unconfirmed(order, order.dispute, report, now)
    elif not report.poss_resend:
        is_revised = report.exec_type in ADJUSTMENTS or fills.totals.carried != before.carried
        yield from disputes.on_total(order, order.dispute, report, is_revised)
        if order.dispute and is_fill and fills.sightings.only_copied:  # those may yet give way
            yield from lookups.plan(order, now.monotonic)


def _may_follow_bust(order: OrderRecord, cancel: ExecutionReport) -> bool:
    """Unseen: a filled order cannot be canceled, and some venues tell only the drop copy."""
    return order.end is Status.FILLED or cancel.sighting is not None


def _predates_end(order: OrderRecord, report: ExecutionReport) -> bool:
    """A resent report that shows the order working, which the venue has ended since."""
    return _is_session_resend(report) and shows_working(order, replace(report, poss_resend=False))


def _is_session_resend(report: ExecutionReport) -> bool:
    return report.poss_resend and not report.evidence.source


def _most_allowed(order: OrderRecord, report: ExecutionReport) -> Decimal:
    """A drop copy may show a fill before the session has confirmed the replace."""
    return max([order.params.qty, *(order.sizes_asked_for if report.evidence.source else ())])


def shows_working(order: OrderRecord, report: ExecutionReport) -> bool:
    """Although the venue has said that the order was canceled, expired or rejected."""
    state = order.state
    has_ended = type(state) is Final and state.by == "venue" and state.status is not Status.FILLED
    is_working = report.ord_status is OrdStatus.WORKING and bool(report.leaves_qty)
    return has_ended and is_working and not report.poss_resend
