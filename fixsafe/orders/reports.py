"""What an ExecutionReport does to an order.

An ordinary one needs little more than `on_report`; the rest is for late or odd ones.
Each event is applied before the generator resumes, so `order` has changed after every `yield`.
"""

from collections.abc import Generator
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import (
    amendments,
    cum_qty,
    disputes,
    drop_copy,
    fees,
    lookups,
    presumed,
    recovery,
    renewals,
)
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, Events, OrderEvent
from fixsafe.orders.fills import EXECUTIONS, Leg, Lot, Totals
from fixsafe.orders.model import (
    ADJUSTMENTS,
    CUT_SHORT,
    IMMEDIATE,
    LIVE,
    RESTATEMENTS,
    REVISIONS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
    plain,
)
from fixsafe.orders.reading import Reading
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

_FILLS_LISTED_WITHIN = 300.0  # seconds; as long as a REST lookup may lag by default
_UPDATE, _UNKNOWN = ExecType.UPDATE, OrdStatus.UNKNOWN
_KEEP_TERMS = (ExecType.UPDATE, ExecType.TRADE)  # such as 150=0 and F; unless of a replace


class _Before(NamedTuple):
    """The order as it was before a report."""

    state: OrderState
    filled: Decimal
    verdict: tuple[Status, Decimal] | None  # that the report has set aside


def on_report(
    order: OrderRecord, report: ExecutionReport, is_our_id: bool, venue: VenueState, now: Instant
) -> Generator[OrderEvent, None, bool]:
    """Returns whether it says where the order stands now. `is_our_id` is about its tag 11."""
    if order.fills.has_seen(report):  # its ExecID (17)
        is_another_fill = yield from cum_qty.on_known_exec_id(order, report, now)
        if not is_another_fill:
            return False  # a repeat: nothing is booked
        report = replace(report, exec_id=None)  # a new fill under an old ExecID
    if order.resolution and _may_predate_verdict(order, report, venue, now):  # rare
        yield from lookups.plan(order, order.confirmed_at.monotonic + venue.lag(order))
        return False
    state, filled, totals = order.state, order.filled_qty, order.fills.totals
    verdict, reading, confirmed = None, Reading(report, totals), order.confirmed_at.utc
    may_fill_or_end = _may_fill_or_end(order, report)  # an acknowledgement does neither

    if order.resolution or type(state) is Final:  # rare: it comes after the end
        verdict = yield from _set_verdict_aside(order, report, now)
    if order.presumed:  # rare: no report has named its last replace
        yield from presumed.on_report(order, report, venue, now)
    if not is_our_id or report.cl_ord_id != order.cl_ord_id:  # of a replace or a cancel
        yield from _read_cl_ord_id(order, reading, is_our_id)
    if may_fill_or_end:
        cum_qty.read_fills(order, reading, venue, now)  # puts its fill and CumQty in `reading`
    held = order.params.qty
    if reading.report.exec_type not in _KEEP_TERMS or len(order.chain) > 1:  # new terms, perhaps
        yield from _read_terms(order, reading, venue, now)
    if reading.report.qty != held or reading.replaced_to:  # rare: another OrderQty (38)
        yield from renewals.check_qty(order, reading, held, venue, now)

    yield (reported := _as_event(order, reading, totals))  # `Reported`, which is applied at once
    if may_fill_or_end or type(order.state) is Final:
        yield from _draw_status(order, reading, totals, filled, venue, now)  # 39=2 yields `Ended`
    if verdict or not reported.is_current or _may_matter_more(order, state, venue):  # rare
        before = _Before(state, filled, verdict)
        yield from _follow_up(order, reading, before, reported.is_current, venue, now)
    if confirmed <= venue.day_began or now.utc >= venue.day_ends:  # rare: the first of a new day
        yield from _mind_day_end(order, report, confirmed, venue, now)
    return reported.is_current


def _may_fill_or_end(order: OrderRecord, report: ExecutionReport) -> bool:
    if report.exec_type in EXECUTIONS or report.ord_status not in LIVE or report.details:
        return True
    totals = order.fills.totals
    may_end_dispute = order.dispute and report.exec_type is ExecType.STATUS  # even with 14=0
    return bool(report.cum_qty or totals.cum_qty or totals.carried or may_end_dispute)


def _as_event(order: OrderRecord, reading: Reading, before: Totals) -> e.Reported:
    report = reading.report
    is_current = not (reading.is_outdated or report.is_resent or report.ord_status is _UNKNOWN)
    if report.sighting and drop_copy.may_trail_gap(order, report):
        is_current = False
    if report.ord_status is OrdStatus.PENDING_CANCEL and _leaves_gap_open(order.state, report):
        is_current = False
    has_new_order_id = report.order_id != order.order_id and (is_current or not order.order_id)
    return e.Reported(
        report.evidence,
        report.exec_type,
        report.ord_status,
        is_current,
        report.order_id if has_new_order_id else None,
        report.text,
        reading.execution,
        None if reading.totals is before or reading.totals == before else reading.totals,
    )


def _leaves_gap_open(before: OrderState, report: ExecutionReport) -> bool:
    """Of a report on a cancel or an end, where some venues always write 14=0."""
    has_gap = before.may_have_traded if type(before) is Unconfirmed else _gap_of(before)
    is_bare = report.exec_type is _UPDATE and not (report.cum_qty or report.evidence.source)
    return bool(has_gap) and is_bare


def _gap_of(state: OrderState) -> Reason | None:
    """In the reports, since the order was sent."""
    return state.gap if type(state) is Unacknowledged else None


def _may_matter_more(order: OrderRecord, before: OrderState, venue: VenueState) -> bool:
    """To a doubt, or to a request that waits. `Reported` has closed that of a new order."""
    was_unsure = before.gap if type(before) is Unacknowledged else type(before) is not Working
    return bool(was_unsure or order.outstanding or order.cancel or venue.facts.lag)


def _follow_up(
    order: OrderRecord,
    reading: Reading,
    before: _Before,
    is_current: bool,
    venue: VenueState,
    now: Instant,
) -> Events:
    """What else a report means for a doubt, a verdict or a waiting request."""
    report, (state, filled, verdict) = reading.report, before
    gap = _gap_of(state)
    if type(state) is Final and order.state is state and is_current:
        yield from _mind_life_after_end(order, report, filled, venue, now)
    elif reading.is_old_id and order.end is Status.CANCELED and type(state) is not Final:
        yield from lookups.plan(order, now.monotonic)  # it may have ended only under that ID
    if verdict and order.dispute:
        yield e.FillsDisputed(ALERT, order.dispute)  # no verdict covers it now
    elif verdict and verdict != (order.end or Status.OPEN, order.filled_qty):
        yield e.Noted(ALERT, because(Code.VERDICT_OVERTURNED, verdict[0].value))
    if report.ord_status in CUT_SHORT and (verdict or _leaves_gap_open(state, report)):
        yield from _seek_last_total(order, report, before, now)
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
    if was_unconfirmed and not (order.end or amendments.shows(report, order.params)):
        yield from lookups.plan(order, now.monotonic)  # the gap may have held new terms
    if order.outstanding or order.cancel or was_unconfirmed:
        was_pending = type(state) is Unacknowledged or state == Working(is_pending_new=True)
        yield from _mind_requests(order, report, was_pending or reading.is_replaced, now)
    if venue.facts.lag:
        is_after_day_end = now.utc < venue.day_began + venue.facts.lag and order.params.tif == "day"
        if was_unconfirmed or is_after_day_end:
            yield from _ask_again_after_lag(order, report, venue, now)


def _read_cl_ord_id(order: OrderRecord, reading: Reading, is_our_id: bool) -> Events:
    if is_our_id:
        reading.is_old_id = reading.is_outdated = amendments.names_old_id(order, reading.report)
    elif amendments.names_new_id(order, reading.report):
        reading.is_renamed = True
        yield from amendments.take_new_id(order, reading.report)


def _read_terms(order: OrderRecord, reading: Reading, venue: VenueState, now: Instant) -> Events:
    report, params = reading.report, order.params
    if amendments.may_lag(order, report, venue, now):
        reading.is_outdated = True
    elif not reading.is_old_id:
        known = reading.is_outdated, reading.is_renamed
        if reading.trails_copy and not reading.may_predate:  # so only its 14 is old
            report, known = replace(report, is_resent=False), (False, reading.is_renamed)
        reading.replaced_to = yield from amendments.take_terms(order, report, *known, venue, now)
        if order.params != params and not reading.is_replaced:
            yield from _ask_again_after_lag(order, report, venue, now)


def on_leg(order: OrderRecord, report: ExecutionReport, now: Instant) -> Events:
    """A leg's fill is kept, and counts toward no total."""
    name = report.exec_id if report.exec_type is ExecType.TRADE else report.ref_exec_id
    known = next(
        (one for one in order.legs if (one.lot.exec_id, one.symbol) == (name, report.symbol)), None
    )
    if report.exec_type is ExecType.TRADE and report.last_qty and not (known and name):
        lot = Lot(
            name or f"{len(order.legs)}",
            report.last_qty,
            report.last_price,
            report.at or now.utc,
            report.details,
        )
        yield e.LegFilled(Leg(report.symbol, report.side, lot), report.evidence)
    elif known and report.exec_type in REVISIONS:
        qty = ZERO if report.exec_type is ExecType.BUST else report.last_qty or known.lot.qty
        lot = known.lot._replace(qty=qty, price=report.last_price or known.lot.price)
        yield e.LegFilled(replace(known, lot=lot), report.evidence)
        if lot != known.lot:
            sizes = plain(known.lot.qty), plain(qty)
            yield e.Noted(ALERT, because(Code.LEG_REVISED, report.exec_type.value, *sizes))


def _seek_current(order: OrderRecord, doubt: Reason | None, now: Instant) -> Events:
    """The report may be out of date, so ask for one that is not."""
    if doubt:
        yield from recovery.suspect(order, doubt, now)
    elif not order.is_finished and not order.check:
        yield from lookups.plan(order, now.monotonic)


def _seek_last_total(
    order: OrderRecord, end: ExecutionReport, before: _Before, now: Instant
) -> Events:
    """It was canceled or has expired, after a gap or a verdict. A 14 of 0 may hide fills."""
    if end.cum_qty or end.exec_type is not _UPDATE or order.dispute or not order.end:
        return
    state, filled, verdict = before
    is_loss_unlikely = type(state) is Unconfirmed and not state.has_deadline
    is_unsure = filled != order.filled_qty if verdict else not is_loss_unlikely
    if filled and is_unsure:  # so either that 0 is wrong, or what we took as filled is
        yield from disputes.on_missing_total(order, now)
    else:
        yield from lookups.plan(order, now.monotonic)


def _mind_other_total(
    order: OrderRecord, reading: Reading, shown: Decimal, venue: VenueState, now: Instant
) -> Events:
    """Of a status reply that may be old. It may also be right."""
    if shown > order.fills.cum_qty:
        yield from recovery.mind_unseen_fills(order, because(Code.OLD_REPORT), now)
    elif shown < order.fills.cum_qty and (lag := venue.lag(order)):
        is_planned = any(at > now.monotonic for at in order.ask_at)
        if order.end and not (is_planned or reading.is_old_id or reading.report.is_resent):
            yield from lookups.plan(order, now.monotonic + lag + venue.policy.settle)


def _ask_again_after_lag(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> Events:
    """A status reply may be from before a gap or the day's end, or show terms of a moment ago."""
    if report.exec_type is ExecType.STATUS and not order.end and (lag := venue.lag(order)):
        yield from lookups.plan(order, now.monotonic + lag)


def _mind_day_end(
    order: OrderRecord, report: ExecutionReport, confirmed: float, venue: VenueState, now: Instant
) -> Events:
    """The report may be from before that, unless it answers the status request for that end."""
    ended, settle = venue.calendar.day_may_end(confirmed), venue.policy.settle
    is_answer = report.exec_type is ExecType.STATUS and now.utc >= ended + settle
    if ended <= order.confirmed_at.utc and not (is_answer or order.params.lasts or order.end):
        yield from lookups.plan(order, now.monotonic + settle)


def _may_predate_verdict(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> bool:
    """A lookup that lags shows the order working, as it was before the end that a person gave."""
    has_lived = order.end in (Status.FILLED, Status.CANCELED, Status.EXPIRED)
    is_listed = report.exec_type is ExecType.TRADE and venue.facts.poll
    if not (has_lived and (report.exec_type is ExecType.STATUS or is_listed)):
        return False
    is_earlier = report.ord_status in LIVE and (report.cum_qty or ZERO) <= order.filled_qty
    return is_earlier and now.monotonic < order.confirmed_at.monotonic + venue.lag(order)


def _set_verdict_aside(
    order: OrderRecord, report: ExecutionReport, now: Instant
) -> Generator[OrderEvent, None, tuple[Status, Decimal] | None]:
    """A report beats what fixsafe or a person concluded. Returns that status and quantity."""
    state = order.state
    if type(state) is Final and state.by == "venue":
        is_refuted = not order.is_acknowledged or report.exec_type is ExecType.TRADE
        if not (state.status is Status.REJECTED and is_refuted):
            return None
    verdict = (order.end or Status.OPEN, order.filled_qty)
    if is_persons := order.resolution is not None:
        yield e.Overturned()
    if type(state) is Final:
        yield e.StateChanged(QUIET, Working(), acknowledges=True)
    if is_persons and order.params.lasts:  # so this report may be the first since a lost renewal
        yield from recovery.mind_unseen_fills(order, because(Code.OLD_REPORT), now)
    return verdict


# Status


def _draw_status(
    order: OrderRecord,
    reading: Reading,
    before: Totals,
    filled: Decimal,
    venue: VenueState,
    now: Instant,
) -> Events:
    """Once its fills are recorded. `before` and `filled` are the order's from before that."""
    report = reading.report
    if report.is_repeat and report.evidence.source:
        return  # a drop copy that is behind
    if reading.is_old_id and _ends_old_leg(order, report):
        yield from recovery.suspect(order, because(Code.OLD_LEG_ENDED), now, False)
    elif not (reading.is_old_id and report.exec_type is ExecType.STATUS):
        yield from _take_status(order, reading, venue, now)
    # Ordinarily the rest yields nothing.
    if report.details and report.details.is_cumulative and report.exec_type is _UPDATE:
        yield from fees.share_out(order, report, report.details, venue.calendar)
    yield from cum_qty.check_totals(order, report, before, filled)
    yield from cum_qty.mind_dispute(order, reading, before, now)
    if reading.totals.carried != before.carried and (sent := order.current) and sent.attempts:
        yield e.ResendBarred(sent.index, because(Code.RENEWED_SINCE))


def _ends_old_leg(order: OrderRecord, report: ExecutionReport) -> bool:
    """Some venues carry out a replace as a cancel and a new order, with a new OrderID."""
    is_cancel = report.exec_type is _UPDATE and report.ord_status is OrdStatus.CANCELED
    return is_cancel and report.order_id not in (None, order.order_id)


def _take_status(order: OrderRecord, reading: Reading, venue: VenueState, now: Instant) -> Events:
    report, is_outdated, is_replaced = reading.report, reading.is_outdated, reading.is_replaced
    filled, qty, ended = order.fills.cum_qty, order.params.qty, order.end
    if order.dispute and report.cum_qty is not None:  # our total may be too high
        filled = min(filled, report.cum_qty)
    end = end_shown(report, filled, qty, order.params.lasts, is_outdated)
    is_unclear = report.ord_status is _UNKNOWN or (end is Status.REJECTED and filled)
    if end and not ended and _may_be_larger(order, report, venue):
        if not venue.facts.poll:  # or else the next poll will say
            yield from recovery.suspect(order, because(Code.SIZE_UNCLEAR), now)
    elif end and not (ended or is_unclear):  # the ordinary end
        yield from _end(order, report, end, now)
    elif ended and end is None:
        yield from _reopen(order, report, is_replaced, now)
    elif is_unclear:
        if end is Status.FILLED:
            yield e.Ended(QUIET, _FILLED)
        said = because(Code.VENUE_SAID, report.text or report.ord_status.value)
        yield from recovery.suspect(order, said, now)
    elif end is Status.FILLED or (
        end and ended is Status.FILLED and _may_reopen(order, report, is_replaced)
    ):  # it replaces the end that we knew
        yield from _end(order, report, end, now)
    elif report.leaves_qty == 0 and order.params.tif in IMMEDIATE:
        if report.last_qty:
            yield from recovery.suspect(order, because(Code.REMAINDER_UNCLEAR), now, False)
        elif filled and not (ended or is_outdated or report.is_resent):  # so the rest is gone
            yield e.Ended(QUIET, Final(Status.CANCELED, None, "venue"))


def _may_be_larger(order: OrderRecord, report: ExecutionReport, venue: VenueState) -> bool:
    """Our quantity has filled, but the venue shows the order working, and may hold another."""
    is_whole = report.leaves_qty == 0 or ZERO < (report.qty or ZERO) <= (report.cum_qty or ZERO)
    if report.ord_status not in LIVE or is_whole or not (order.presumed or venue.facts.poll):
        return False
    sent = (link for link in order.chain if link.attempts and link.outcome != "rejected")
    return any(link.params and link.params.qty > order.params.qty for link in sent)


def _may_reopen(order: OrderRecord, report: ExecutionReport, is_replaced: bool) -> bool:
    revises = report.exec_type in RESTATEMENTS or report.exec_type in ADJUSTMENTS
    return is_replaced or (revises and not order.fills.is_stale(report))


def _reopen(order: OrderRecord, report: ExecutionReport, is_replaced: bool, now: Instant) -> Events:
    """The order has ended, and this report shows no end."""
    has_more = order.end is Status.FILLED or (
        report.exec_type in RESTATEMENTS and report.leaves_qty
    )
    if has_more and _may_reopen(order, report, is_replaced):
        yield e.StateChanged(QUIET, Working())
        if report.leaves_qty == 0 or order.params.tif in IMMEDIATE:
            yield from recovery.suspect(order, because(Code.REMAINDER_UNCLEAR), now)
    elif is_replaced and order.end is Status.CANCELED and report.leaves_qty and not order.cancel:
        yield e.StateChanged(QUIET, Working())
        yield from recovery.suspect(order, because(Code.OLD_LEG_ENDED), now, False)


def _end(order: OrderRecord, report: ExecutionReport, end: Status, now: Instant) -> Events:
    """It is quiet, as the story's line for `Reported` says it all."""
    filled, qty = order.fills.cum_qty, order.params.qty
    if end is Status.CANCELED:
        named = order.named(report.cl_ord_id)
        if cancel := named if named and named.kind == "cancel" else order.open_cancel:
            yield e.Settled(QUIET, cancel.index, "accepted")
    is_short = end is Status.FILLED and filled < qty and order.end is not Status.FILLED
    may_be_cut = is_short and order.params.reduce_only  # down to the position that it closed
    if may_be_cut and report.qty == filled:
        yield e.Amended(order.cl_ord_id, filled, None, None)
    elif is_short:
        yield e.Noted(ALERT, because(Code.UNDERFILLED, plain(filled), plain(qty)))
    is_done = report.ord_status is OrdStatus.DONE_FOR_DAY
    text = report.text or (report.ord_status.value if is_done else None)
    why = because(Code.TEXT, text) if text else None
    yield e.Ended(QUIET, _FILLED if end is Status.FILLED else Final(end, why, "venue"))
    if may_be_cut and report.qty != filled:
        yield from lookups.plan(order, now.monotonic + _FILLS_LISTED_WITHIN)


_FILLED = Final(Status.FILLED, None, "venue")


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
    if is_news or (is_status and not venue.lag(order)):
        yield from lookups.plan(order, now.monotonic)


def reopen_if_working(order: OrderRecord, reply: ExecutionReport) -> Events:
    if cum_qty.shows_working(order, reply) and reply.order_id in (None, order.order_id):
        yield e.Noted(ALERT, because(Code.VERDICT_OVERTURNED, order.status.value))
        yield e.StateChanged(QUIET, Working(), acknowledges=True)


def end_shown(
    report: ExecutionReport, filled_qty: Decimal, qty: Decimal | None, lasts: bool, outdated: bool
) -> Status | None:
    """How a report says that an order ended. One that `lasts` outlives the day."""
    status = report.ord_status
    # A pending status outranks "filled" in a report, so the quantities decide too.
    nothing_left = qty is not None and filled_qty >= qty and (outdated or not report.leaves_qty)
    has_grown = status in CUT_SHORT and not outdated and (report.qty or ZERO) > filled_qty
    if (nothing_left and not has_grown) or (status is OrdStatus.FILLED and not outdated):
        return Status.FILLED
    if status is OrdStatus.CANCELED:
        return Status.CANCELED
    if status is OrdStatus.REJECTED:
        return Status.REJECTED
    if status is OrdStatus.EXPIRED or (status is OrdStatus.DONE_FOR_DAY and not lasts):
        return Status.EXPIRED
    return None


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
