"""What an ExecutionReport does to an order.

An ordinary one needs little more than `on_report`; the rest is for late or odd ones.
Each event is applied before the generator resumes, so `order` has changed after every `yield`.
"""

from collections.abc import Generator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import (
    amendments,
    cum_qty,
    drop_copy,
    follow_up,
    lookups,
    ord_status,
    presumed,
    recovery,
    renames,
    renewals,
    terms,
)
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, Events, OrderEvent
from fixsafe.orders.fills import EXECUTIONS, Leg, Lot, Totals
from fixsafe.orders.model import (
    LIVE,
    REVISIONS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
    plain,
)
from fixsafe.orders.protocol import StatusRequest
from fixsafe.orders.reading import Before, Reading
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    Final,
    OrderRecord,
    Unconfirmed,
    Working,
)
from fixsafe.orders.venue import VenueState

_UNKNOWN, _PENDING_CANCEL = OrdStatus.UNKNOWN, OrdStatus.PENDING_CANCEL
_KEEP_TERMS = (ExecType.UPDATE, ExecType.TRADE)  # such as 150=0 and F; unless of a replace


def on_report(
    order: OrderRecord,
    report: ExecutionReport,
    is_our_id: bool,
    venue: VenueState,
    now: Instant,
    question: StatusRequest | None = None,  # that it answers
) -> Generator[OrderEvent, None, bool]:
    """Returns whether it says where the order stands now. `is_our_id` is about its tag 11.

    An acknowledgement only yields `Reported`. A fill also runs the two steps marked so.
    """
    if order.fills.has_seen(report):  # its ExecID (17)
        is_another_fill = yield from cum_qty.on_known_exec_id(order, report, now)
        if not is_another_fill:
            return False  # a repeat: nothing is booked
        report = replace(report, exec_id=None)  # a new fill under an old ExecID
    if report.qty != order.params.qty or len(order.chain) > 1:
        report = terms.with_true_qty(order, report)
    if order.resolution and _may_predate_verdict(order, report, venue, now):  # rare
        yield from lookups.plan(order, order.confirmed_at.monotonic + venue.lag(order))
        return False
    state, totals = order.state, order.fills.totals
    before = Before(state, totals, order.filled_qty, order.confirmed_at)
    reading = Reading(report, totals, question)
    may_fill_or_end = _may_fill_or_end(order, report)  # an acknowledgement does neither

    # Work out what it says.
    if order.resolution or type(state) is Final:  # rare: it comes after the end
        before.verdict = yield from _set_verdict_aside(order, report, now)
    if order.presumed:  # rare: no report has named its last replace
        reading.follows_presumed = True
        yield from presumed.on_report(order, report, venue, now)
    if not is_our_id or report.cl_ord_id != order.cl_ord_id:  # of a replace or a cancel
        yield from _read_cl_ord_id(order, reading, is_our_id, venue, now)
    if may_fill_or_end:
        cum_qty.read_fills(order, reading, venue, now)  # a fill: puts it and its 14 in `reading`
    qty_before = order.params.qty
    if reading.report.exec_type not in _KEEP_TERMS or len(order.chain) > 1:  # new terms, perhaps
        yield from _read_terms(order, reading, venue, now)
    if reading.report.qty != qty_before or reading.replaced_to:  # rare: another OrderQty (38)
        yield from renewals.check_qty(order, reading, qty_before, venue, now)
    if type(state) is Unconfirmed:  # rare: it comes after a gap
        reading.has_other_terms = follow_up.leaves_terms_open(order, reading)
    if is_new_day := before.confirmed_at.utc <= venue.day_began or now.utc >= venue.day_ends:
        reading.is_of_past_day = follow_up.predates_day_end(order, report, venue, now)

    # Record it.
    yield (reported := _as_event(order, reading, totals))  # `Reported`, which is applied at once

    # Draw what follows.
    if may_fill_or_end or type(order.state) is Final:
        yield from ord_status.on_report(order, reading, before, venue, now)  # a fill: the end
    if before.verdict or not reported.is_current or follow_up.is_needed(order, state, venue):
        yield from follow_up.on_report(order, reading, before, reported.is_current, venue, now)
    if is_new_day:
        yield from follow_up.mind_day_end(order, report, before.confirmed_at.utc, venue, now)
    return reported.is_current


def _may_fill_or_end(order: OrderRecord, report: ExecutionReport) -> bool:
    if report.exec_type in EXECUTIONS or report.ord_status not in LIVE or report.details:
        return True
    totals = order.fills.totals
    may_end_dispute = order.dispute and report.exec_type is ExecType.STATUS  # even with 14=0
    return bool(report.cum_qty or totals.cum_qty or totals.carried or may_end_dispute)


def _as_event(order: OrderRecord, reading: Reading, before: Totals) -> e.Reported:
    report = reading.report
    is_current = not (reading.is_outdated or report.poss_resend or report.ord_status is _UNKNOWN)
    if report.sighting and drop_copy.may_trail_gap(order, report):
        is_current = False
    if report.ord_status is _PENDING_CANCEL:
        is_current &= not follow_up.leaves_gap_open(order, order.state, report)
    may_bring_id = is_current or not order.order_id or reading.replaced_to is not None
    if reading.has_other_terms or reading.is_of_past_day:  # its OrderID counts all the same
        is_current = False
    has_new_order_id = may_bring_id and report.order_id != order.order_id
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


def _read_cl_ord_id(
    order: OrderRecord, reading: Reading, is_our_id: bool, venue: VenueState, now: Instant
) -> Events:
    is_answer = is_our_id and reading.question and reading.question.cl_ord_id == order.cl_ord_id
    if is_answer and renames.answers_as_held(order, reading.report, venue, now):
        reading.report = replace(reading.report, cl_ord_id=order.cl_ord_id)
    elif is_our_id:
        reading.is_old_id = reading.is_outdated = renames.names_old_id(order, reading.report)
    elif renames.names_new_id(order, reading.report) and not venue.facts.keeps_id:
        reading.is_renamed = True
        yield from renames.take_new_id(order, reading.report)


def _read_terms(order: OrderRecord, reading: Reading, venue: VenueState, now: Instant) -> Events:
    report, params = reading.report, order.params
    if amendments.may_lag(order, report, venue, now):
        reading.is_outdated = True
    elif not reading.is_old_id:
        is_outdated = reading.is_outdated
        if terms.is_fill(report):
            report = terms.without_first_terms(order, report)
        if reading.may_predate and (report.exec_type is ExecType.RESTATED or reading.is_renamed):
            report = replace(report, qty=None)  # it may have the carried fills in it already
        if reading.trails_copy and not reading.may_predate:  # so only its 14 is old
            report, is_outdated = replace(report, poss_resend=False), False
        of_terms = replace(reading, report=report, is_outdated=is_outdated)
        reading.replaced_to = yield from amendments.take_terms(order, of_terms, venue, now)
        if order.params != params and not reading.is_replaced:
            yield from follow_up.ask_again_after_lag(order, report, venue, now)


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
