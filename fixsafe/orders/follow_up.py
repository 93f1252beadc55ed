"""What a recorded report leaves to do: a question to ask, a doubt to raise, a cancel to resume."""

from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import (
    cum_qty,
    disputes,
    drop_copy,
    lookups,
    recovery,
    terms,
)
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, Events
from fixsafe.orders.model import (
    CUT_SHORT,
    LIVE,
    PENDING,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
)
from fixsafe.orders.reading import Before, Reading
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import (
    CancelFailed,
    CancelStands,
    Final,
    OrderRecord,
    OrderState,
    Unacknowledged,
    Unconfirmed,
    Working,
)
from fixsafe.orders.venue import VenueState


def is_needed(order: OrderRecord, before: OrderState, venue: VenueState) -> bool:
    """To a doubt, or to a request that waits. `Reported` has closed that of a new order."""
    if type(before) is Unacknowledged:
        was_unsure = bool(before.gap or (type(order.state) is Final and order.chain[0].doubt))
    else:
        was_unsure = type(before) is not Working
    return bool(was_unsure or order.outstanding or order.cancel or venue.facts.lag)


def on_report(
    order: OrderRecord,
    reading: Reading,
    before: Before,
    is_current: bool,
    venue: VenueState,
    now: Instant,
) -> Events:
    """What else a report means for a doubt, a verdict or a waiting request."""
    report, state, verdict = reading.report, before.state, before.verdict
    gap = _gap_of(state)
    if type(state) is Final and order.state is state and is_current:
        yield from _mind_life_after_end(order, report, before.filled_qty, venue, now)
    elif reading.is_old_id and order.end is Status.CANCELED and type(state) is not Final:
        yield from lookups.plan(order, now.monotonic)  # it may have ended only under that ID
    if verdict and order.dispute:
        yield e.FillsDisputed(ALERT, order.dispute)  # no verdict covers it now
    elif verdict and verdict != (order.end or Status.OPEN, order.filled_qty):
        yield e.Noted(ALERT, because(Code.VERDICT_OVERTURNED, verdict[0].value))
    if report.ord_status in CUT_SHORT and (verdict or leaves_gap_open(order, state, report)):
        yield from _seek_last_total(order, report, before, venue, now)
    if reading.doubts_average:
        yield from lookups.plan(order, now.monotonic + venue.lag(order) + venue.policy.settle)
    if reading.has_other_terms:
        yield from _doubt_terms(order, report)
        yield from _mind_requests(order, report, reading.is_replaced, now)
    if not is_current:
        doubt = gap or (verdict and because(Code.OLD_REPORT))
        if doubt or not drop_copy.is_only_ahead(order, report, venue):
            yield from _seek_current(order, doubt, now)
        if report.exec_type is ExecType.CORRECTION and order.is_finished and not report.sighting:
            yield from lookups.plan(order, now.monotonic)  # a later one may have come first
        if report.exec_type is ExecType.STATUS and report.cum_qty is not None:
            yield from _mind_other_total(order, reading, report.cum_qty, venue, now)
        return
    was_unconfirmed = gap or type(state) is Unconfirmed
    if was_unconfirmed and not order.end:
        yield from _mind_terms_after_gap(order, report, state, now)
    if order.outstanding or order.cancel or was_unconfirmed:
        was_pending = type(state) is Unacknowledged or state == Working(is_pending_new=True)
        yield from _mind_requests(order, report, was_pending or reading.is_replaced, now)
    if venue.facts.lag:
        is_after_day_end = now.utc < venue.day_began + venue.facts.lag and order.params.tif == "day"
        if was_unconfirmed or verdict or is_after_day_end:
            yield from ask_again_after_lag(order, report, venue, now)


def leaves_gap_open(order: OrderRecord, before: OrderState, report: ExecutionReport) -> bool:
    """Of a report on a cancel or an end, where some venues always write 14=0."""
    may_have_traded = before.may_have_traded if type(before) is Unconfirmed else _gap_of(before)
    lacks_ack = type(before) is Unacknowledged and order.chain[0].doubt is not None
    is_update = report.exec_type is ExecType.UPDATE and not report.evidence.source
    is_low = order.fills.shows_zero(report) or (report.cum_qty or 0) < order.fills.cum_qty
    return bool(may_have_traded or lacks_ack) and is_update and is_low


def _gap_of(state: OrderState) -> Reason | None:
    """In the reports, since the order was sent."""
    return state.gap if type(state) is Unacknowledged else None


def leaves_terms_open(order: OrderRecord, reading: Reading) -> bool:
    """The gap may have held new terms. A fill's are not taken: some venues write others there."""
    state, report = order.state, reading.report
    if type(state) is not Unconfirmed or reading.is_outdated or report.poss_resend:
        return False
    is_overnight = terms.is_overnight(order, report)
    if report.exec_type is ExecType.STATUS:
        could_confirm = report.ord_status in PENDING or is_overnight
    else:
        could_confirm = state.has_deadline and (report.ord_status in LIVE or is_overnight)
    return could_confirm and terms.shows_unknown_terms(order, report)


def _doubt_terms(order: OrderRecord, report: ExecutionReport) -> Events:
    if type(state := order.state) is Unconfirmed and state.why.code is not Code.OTHER_TERMS_SHOWN:
        why = because(Code.OTHER_TERMS_SHOWN, evidence=report.evidence)
        doubt = state.doubt and because(Code.UNCONFIRMED, why)
        yield e.StateChanged(QUIET, replace(state, why=why, doubt=doubt))


def _mind_terms_after_gap(
    order: OrderRecord, report: ExecutionReport, before: OrderState, now: Instant
) -> Events:
    """Of an order's first report, or one after a gap fill."""
    is_status = report.exec_type is ExecType.STATUS
    is_unknown = not is_status and terms.shows_unknown_terms(order, report)
    if is_unknown and type(before) is Unacknowledged and report.exec_type is ExecType.TRADE:
        why = because(Code.OTHER_TERMS_SHOWN, evidence=report.evidence)
        yield from recovery.suspect(order, why, now)
    elif is_unknown or not terms.shows(report, order.params):
        yield from lookups.plan(order, now.monotonic)


def _seek_current(order: OrderRecord, doubt: Reason | None, now: Instant) -> Events:
    """The report may be out of date, so ask for one that is not."""
    if doubt:
        yield from recovery.suspect(order, doubt, now)
    elif not order.is_finished and not order.check:
        yield from lookups.plan(order, now.monotonic)


def _seek_last_total(
    order: OrderRecord, end: ExecutionReport, before: Before, venue: VenueState, now: Instant
) -> Events:
    """It was canceled or has expired, after a gap or a verdict. A 14 of 0 may hide fills."""
    is_bare = end.exec_type is ExecType.UPDATE and order.fills.shows_zero(end)
    if not is_bare or order.dispute or not order.end:
        return
    state, filled = before.state, before.filled_qty
    is_loss_unlikely = type(state) is Unconfirmed and not state.has_deadline
    is_unsure = filled != order.filled_qty if before.verdict else not is_loss_unlikely
    had_fills = filled > order.fills.totals.carried_qty
    if had_fills and is_unsure:  # so either that 0 is wrong, or what we took as filled is
        yield from disputes.on_missing_total(order, now)
    elif is_unsure:
        yield e.TotalMissing()
    for delay in sorted({0.0, venue.lag(order)}):
        yield from lookups.plan(order, now.monotonic + delay)


def _mind_other_total(
    order: OrderRecord, reading: Reading, shown: Decimal, venue: VenueState, now: Instant
) -> Events:
    """Of a status reply that may be old. It may also be right."""
    if shown > order.fills.cum_qty:
        yield from recovery.mind_unseen_fills(order, because(Code.OLD_REPORT), now)
    elif shown < order.fills.cum_qty and (lag := venue.lag(order)):
        is_planned = any(at > now.monotonic for at in order.ask_at)
        if order.end and not (is_planned or reading.is_old_id or reading.report.poss_resend):
            yield from lookups.plan(order, now.monotonic + lag + venue.policy.settle)


def ask_again_after_lag(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> Events:
    """A status reply may be from before a gap or the day's end, or show terms of a moment ago."""
    if report.exec_type is ExecType.STATUS and not order.end and (lag := venue.lag(order)):
        yield from lookups.plan(order, now.monotonic + lag)


def predates_day_end(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> bool:
    """It is resent or late, and so does not show that a day order has outlived its day."""
    if not report.sent_at or report.ord_status not in LIVE or order.params.lasts:
        return False
    return report.sent_at < venue.calendar.day_may_end(order.confirmed_at.utc) <= now.utc


def mind_day_end(
    order: OrderRecord, report: ExecutionReport, confirmed: float, venue: VenueState, now: Instant
) -> Events:
    """The report may be from before that, unless it answers the status request for that end."""
    ended, settle = venue.calendar.day_may_end(confirmed), venue.policy.settle
    is_answer = report.exec_type is ExecType.STATUS and now.utc >= ended + settle
    if ended <= order.confirmed_at.utc and not (is_answer or order.params.lasts or order.end):
        yield from lookups.plan(order, now.monotonic + settle)


def _mind_life_after_end(
    order: OrderRecord, report: ExecutionReport, filled: Decimal, venue: VenueState, now: Instant
) -> Events:
    """Reports can come out of order, so only the reply to a later status request reopens it."""
    if not cum_qty.shows_working(order, report):
        return
    is_status = report.exec_type is ExecType.STATUS
    is_news = report.exec_type is ExecType.REPLACED or (order.filled_qty > filled and not is_status)
    may_trail_copy = report.sighting and venue.answers_about(order)  # the answer will show
    if is_news and not (order.ask_at or order.check or may_trail_copy):
        yield e.Noted(ALERT, because(Code.WORKING_AFTER_END, order.status.value))
    if is_news:
        yield from lookups.plan(order, now.monotonic)
    elif is_status and not (venue.lag(order) or order.ask_at):
        # Without a pause, each answer that cannot reopen it would bring the next question.
        yield from lookups.plan(order, now.monotonic + venue.policy.ack_timeout)


def _mind_requests(
    order: OrderRecord, report: ExecutionReport, was_pending: bool, now: Instant
) -> Events:
    """What a current report on a live order means for its cancel, and for a replace in flight."""
    if order.is_finished:
        return
    status = report.ord_status
    match order.cancel:
        case CancelFailed(may_resume=True, times_sent=times) if status is OrdStatus.WORKING:
            yield e.CancelChanged(CancelStands(times, rejected_at=now.monotonic, seen_open=True))
        case CancelStands(rejected_at=float()) if was_pending and status is OrdStatus.WORKING:
            yield e.CancelChanged(CancelStands())  # what kept it from working has ended
        case CancelStands(seen_open=False) as stands if stands.rejected_at is not None:
            if status is not OrdStatus.PENDING_CANCEL:
                yield e.CancelChanged(replace(stands, seen_open=True))
    request = order.current
    is_shown_pending = status is OrdStatus.PENDING_REPLACE and request and request.attempts
    if request and is_shown_pending and not request.may_exist:
        yield e.ResendBarred(request.index, because(Code.REPLACE_PENDING), may_exist=True)
