"""What a report's OrdStatus (39) and quantities say of whether the order has ended."""

from decimal import Decimal

from fixsafe.instant import Instant
from fixsafe.orders import (
    amendments,
    cum_qty,
    fees,
    lookups,
    recovery,
    renames,
    terms,
)
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, QUIET, Events
from fixsafe.orders.model import (
    ADJUSTMENTS,
    CUT_SHORT,
    IMMEDIATE,
    LIVE,
    RESTATEMENTS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
    plain,
)
from fixsafe.orders.reading import Before, Reading
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    CancelStands,
    Final,
    OrderRecord,
    Working,
)
from fixsafe.orders.venue import VenueState

_FILLS_LISTED_WITHIN = 300.0  # seconds; as long as a REST lookup may lag by default
_UPDATE, _UNKNOWN = ExecType.UPDATE, OrdStatus.UNKNOWN
_FILLED = Final(Status.FILLED, None, "venue")


def on_report(
    order: OrderRecord, reading: Reading, before: Before, venue: VenueState, now: Instant
) -> Events:
    """Yields `Ended` if 39 or the quantities say so. Ordinarily only `_take_status` acts."""
    report, totals = reading.report, before.totals
    if report.is_repeat and report.evidence.source:
        return  # a drop copy that is behind
    if reading.is_old_id and _ends_old_leg(order, report):
        yield from recovery.suspect(order, because(Code.OLD_LEG_ENDED), now, False)
    elif not (reading.is_old_id and report.exec_type is ExecType.STATUS):
        was_working = not order.end
        yield from _take_status(order, reading, venue, now)
        if reading.is_old_id and was_working and order.end in (Status.CANCELED, Status.EXPIRED):
            reading.is_outdated = False  # whoever believes its end must believe its CumQty (14)
    if reading.is_old_id and _may_fill_present_size(order, report):
        yield from recovery.suspect(order, because(Code.OLD_REPORT), now)
    elif reading.is_old_id and _may_restate(order, report):
        yield from recovery.suspect(order, because(Code.OLD_REPORT), now, may_have_traded=False)
    # Ordinarily the rest yields nothing.
    if report.details and report.details.is_cumulative and report.exec_type is _UPDATE:
        yield from fees.share_out(order, report, report.details, venue.calendar)
    yield from cum_qty.check_totals(order, report, totals, before.filled_qty)
    yield from cum_qty.mind_dispute(order, reading, totals, now)
    if reading.totals.carried != totals.carried and (sent := order.current) and sent.attempts:
        yield e.ResendBarred(sent.index, because(Code.RENEWED_SINCE))


def _ends_old_leg(order: OrderRecord, report: ExecutionReport) -> bool:
    """Some venues carry out a replace as a cancel and a new order, with a new OrderID."""
    is_cancel = report.exec_type is _UPDATE and report.ord_status is OrdStatus.CANCELED
    return is_cancel and report.order_id not in (None, order.order_id)


def _may_fill_present_size(order: OrderRecord, report: ExecutionReport) -> bool:
    """It says filled under an old ClOrdID, and no confirmed replace has surely overtaken it."""
    if report.ord_status is not OrdStatus.FILLED or report.poss_resend or report.cum_qty is None:
        return False
    sizes = (link.params.qty for link in order.chain if link.params)
    return bool(order.presumed) or report.cum_qty not in sizes


def _may_restate(order: OrderRecord, report: ExecutionReport) -> bool:
    """It has other terms under the first ClOrdID, and may be either late or the latest."""
    is_restated = report.exec_type is ExecType.RESTATED and not report.evidence.source
    has_other_terms = is_restated and not terms.shows(report, order.params)
    return has_other_terms and renames.may_be_current(order, report)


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
        elif filled and not (ended or is_outdated or report.poss_resend):  # so the rest is gone
            yield e.Ended(QUIET, Final(Status.CANCELED, None, "venue"))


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


def _end(order: OrderRecord, report: ExecutionReport, end: Status, now: Instant) -> Events:
    """Yields `Ended`, at level QUIET, as `order show` prints the report itself."""
    filled, qty = order.fills.cum_qty, order.params.qty
    if end is Status.CANCELED:
        named = order.named(report.cl_ord_id)
        if cancel := named if named and named.kind == "cancel" else order.open_cancel:
            yield e.Settled(QUIET, cancel.index, "accepted")
    is_short = end is Status.FILLED and filled < qty and order.end is not Status.FILLED
    may_be_cut = is_short and order.params.reduce_only  # down to the position that it closed
    is_resized = is_short and report.qty == filled and (filled or may_be_cut)
    if is_resized:
        yield e.Amended(order.cl_ord_id, filled, None, None)
    if is_resized and (sent := order.current) and sent.params:
        yield e.TermsCannotTell(sent.index, because(Code.OTHER_TERMS))
    if is_short and not (may_be_cut and is_resized):
        yield e.Noted(ALERT, because(Code.UNDERFILLED, plain(filled), plain(qty)))
    is_done = report.ord_status is OrdStatus.DONE_FOR_DAY
    text = report.text or (report.ord_status.value if is_done else None)
    why = because(Code.TEXT, text) if text else None
    yield e.Ended(QUIET, _FILLED if end is Status.FILLED else Final(end, why, "venue"))
    if may_be_cut and report.qty != filled:
        yield from lookups.plan(order, now.monotonic + _FILLS_LISTED_WITHIN)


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
    is_canceled_unasked = order.end is Status.CANCELED and type(order.cancel) is not CancelStands
    if has_more and _may_reopen(order, report, is_replaced):
        yield e.StateChanged(QUIET, Working())
        if report.leaves_qty == 0 or order.params.tif in IMMEDIATE:
            yield from recovery.suspect(order, because(Code.REMAINDER_UNCLEAR), now)
        elif not terms.shows(terms.without_first_terms(order, report), order.params):
            yield from lookups.plan(order, now.monotonic)
            if len(amendments.accepted_links(order)) > 1:  # or the venue may only have rounded it
                yield from recovery.suspect(order, because(Code.OTHER_TERMS_SHOWN), now, False)
    elif is_replaced and is_canceled_unasked and report.leaves_qty:
        yield e.StateChanged(QUIET, Working())
        yield from recovery.suspect(order, because(Code.OLD_LEG_ENDED), now, False)


def reopen_if_working(order: OrderRecord, reply: ExecutionReport) -> Events:
    if cum_qty.shows_working(order, reply) and reply.order_id in (None, order.order_id):
        yield e.Noted(ALERT, because(Code.VERDICT_OVERTURNED, order.status.value))
        yield e.StateChanged(QUIET, Working(), acknowledges=True)
