"""When an ExecutionReport changes an order's terms, and when it confirms a replace."""

from collections.abc import Generator, Iterator
from decimal import Decimal

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import lookups, renewals
from fixsafe.orders.events import ALERT, QUIET, Events, OrderEvent
from fixsafe.orders.model import (
    CUT_SHORT,
    EXACT,
    LIVE,
    PENDING,
    RESTATEMENTS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrderParams,
    OrdStatus,
)
from fixsafe.orders.reading import Reading
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    OrderRecord,
    Request,
    Unconfirmed,
)
from fixsafe.orders.terms import as_reported, is_fill, is_overnight, qty_of, shows, shows_newer
from fixsafe.orders.venue import VenueState


def may_lag(order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant) -> bool:
    """A status reply from a lookup that lags can be older than a fill or a replace that we know."""
    if report.exec_type is not ExecType.STATUS or not venue.lag(order):
        return False
    is_lower = report.cum_qty is not None and report.cum_qty < order.fills.cum_qty
    if is_lower and lookups.may_predate_total(order, venue, now):
        return True
    *earlier, latest = accepted_links(order)
    if not may_predate(latest, order, venue, now):
        return False
    # A replace back to earlier terms looks the same, so such a report leaves it only presumed.
    is_old = any(shows(report, link.params) for link in earlier)
    is_old |= bool(earlier) and not venue.facts.poll  # restated ones; a FIX report gave the new
    return report.ord_status in LIVE and is_old and not shows_newer(order, report, latest)


def may_predate(request: Request, order: OrderRecord, venue: VenueState, now: Instant) -> bool:
    """The lookup may still show the order as it was before this request."""
    return bool(request.attempts) and now.since(request.attempts[-1].at) < venue.lag(order)


def accepted_links(order: OrderRecord) -> list[Request]:
    return [link for link in order.chain if link.outcome == "accepted" or link.kind == "new"]


def take_terms(
    order: OrderRecord, reading: Reading, venue: VenueState, now: Instant
) -> Generator[OrderEvent, None, OrderParams | None]:
    """Adopt the terms that the report confirms. If it confirms our replace, returns its terms."""
    report, is_renamed = reading.report, reading.is_renamed
    request = order.named(report.cl_ord_id)
    if not request or request.kind != "replace" or request.outcome == "accepted":
        request = order.current
    wanted = request.params if request and request.kind == "replace" else None
    if request and wanted and not is_renamed and _confirms(order, request, reading, venue, now):
        yield from _accept(order, request, report, venue, now)
        return wanted
    if reading.is_outdated or not _brings_terms(order, reading) or shows(report, order.params):
        return None
    held = order.params
    yield _amended(order.cl_ord_id, held, report)
    if request and wanted and request.outcome is None:
        yield from _lose_track_of(request, report, _keeps_an_old_value(report, held, wanted))
    return None


def _accept(
    order: OrderRecord, request: Request, report: ExecutionReport, venue: VenueState, now: Instant
) -> Events:
    wanted = request.params or order.params
    if request.outcome in ("not_placed", "rejected"):
        yield e.Noted(ALERT, because(Code.REPLACED_AFTER_ALL, request.cl_ord_id or ""))
    is_sure = _is_proof(order, request, report)
    yield from settle_earlier(order, request, report.orig_cl_ord_id)
    if order.presumed or not is_sure:
        yield e.ReplacePresumed(None if is_sure else request.index)
    yield e.Settled(QUIET, request.index, "accepted")
    if (later := order.current) and later.attempts and not shows(report, wanted):
        yield e.TermsCannotTell(later.index, because(Code.OTHER_TERMS))  # they may be its own
    if is_fill(report):  # some venues write other prices in a fill
        if report.ord_status in LIVE and not shows(replace(report, qty=None), wanted):
            yield from lookups.plan(order, now.monotonic + venue.policy.settle)
        report = replace(report, price=None, stop_price=None)
    yield _amended(order.cl_ord_id if request.in_place else request.cl_ord_id, wanted, report)


def _keeps_an_old_value(report: ExecutionReport, held: OrderParams, wanted: OrderParams) -> bool:
    names = "qty", "price", "stop_price"
    return any(getattr(report, one) == getattr(held, one) != getattr(wanted, one) for one in names)


def _lose_track_of(request: Request, report: ExecutionReport, looks_unmade: bool) -> Events:
    """The report has changed the terms without confirming this replace, which it may follow."""
    why = because(Code.OTHER_TERMS)
    if request.in_place and request.doubt:
        yield e.TermsCannotTell(request.index, why)  # for any that have left since
        yield e.Settled(e.RECOVERY, request.index, "dropped", why)
        return
    may_be_rounded = report.exec_type is ExecType.STATUS and report.cl_ord_id != request.cl_ord_id
    if not (may_be_rounded and looks_unmade):
        yield e.TermsCannotTell(request.index, why)
    if not (may_be_rounded or request.no_resend):
        yield e.ResendBarred(request.index, why)


def settle_earlier(order: OrderRecord, made: Request, named: str | None) -> Iterator[OrderEvent]:
    """Those that were taken back after this replace had left. Its report's 41 has `named` one."""
    for request in order.outstanding:
        if request.kind == "replace" and request.index < made.index:
            if request.cl_ord_id == named:
                yield e.Settled(QUIET, request.index, "accepted")
            else:
                yield e.Settled(e.RECOVERY, request.index, "dropped", because(Code.LATER_ONE_MADE))


def _is_proof(order: OrderRecord, request: Request, report: ExecutionReport) -> bool:
    """Of the replace that it confirms. An echo of the ID, or the new terms alone, may deceive."""
    is_of_change = report.exec_type is ExecType.REPLACED or not shows(report, order.params)
    return report.cl_ord_id == request.cl_ord_id and is_of_change


def _brings_terms(order: OrderRecord, reading: Reading) -> bool:
    report, is_renamed = reading.report, reading.is_renamed
    if report.exec_type in RESTATEMENTS:
        return True
    if is_renamed and order.named(report.orig_cl_ord_id) and report.exec_type is ExecType.REPLACED:
        return True  # even if it is resent: it follows the ClOrdID that we knew
    is_status = report.exec_type is ExecType.STATUS and _reply_has_terms(order, report)
    is_of_terms = is_status or is_renamed or report.exec_type is ExecType.REPLACED
    return is_of_terms and not report.poss_resend


def _reply_has_terms(order: OrderRecord, reply: ExecutionReport) -> bool:
    """By its OrdStatus (39). While a replace is pending, it may show either side's."""
    match reply.ord_status:
        case OrdStatus.WORKING:
            return True
        case OrdStatus.PENDING_REPLACE | OrdStatus.UNKNOWN | OrdStatus.REJECTED:
            return False
    if (request := order.current) and request.kind == "replace" and request.attempts:
        return False
    if reply.ord_status in PENDING:
        return True
    if type(order.state) is not Unconfirmed:
        return False
    # Of an order that has stopped, some venues write what had filled in 38, or what was left.
    qty = reply.qty or order.params.qty
    return qty > order.params.qty or (qty == order.params.qty and is_overnight(order, reply))


def keeps_terms(order: OrderRecord, request: Request) -> bool:
    """It is a replace of neither quantity nor price, so a report's terms say nothing of it."""
    held, wanted = order.params, request.params
    if request.kind != "replace" or wanted is None:
        return False
    return (wanted.qty, wanted.price, wanted.stop_price) == (held.qty, held.price, held.stop_price)


def cannot_be_shown(order: OrderRecord, request: Request) -> bool:
    """The terms in a report are no evidence against this replace."""
    return request.terms_cannot_tell is not None or keeps_terms(order, request)


def is_hidden(order: OrderRecord, request: Request) -> bool:
    """It is a replace of `display_qty` or `tags` alone."""
    return keeps_terms(order, request) and request.params != order.params


def _amended(cl_ord_id: str | None, params: OrderParams, report: ExecutionReport) -> e.Amended:
    shown = as_reported(params, report)
    return e.Amended(cl_ord_id, shown.qty, shown.price, shown.stop_price)


def _confirms(
    order: OrderRecord, request: Request, reading: Reading, venue: VenueState, now: Instant
) -> bool:
    """Whether the report shows the replace made. The first row that fits decides."""
    report, wanted = reading.report, request.params or order.params
    by_name = report.cl_ord_id == request.cl_ord_id
    is_replaced = report.exec_type is ExecType.REPLACED
    may_be_of_reject = request.reject and not request.may_exist  # a lookup may know that ClOrdID
    is_name_telling = by_name and not (reading.may_be_echo or may_be_of_reject)
    is_named_unasked = reading.is_unasked_id and not (request.is_awaited or request.in_place)
    has_other_cause = report.exec_type in RESTATEMENTS or request.terms_cannot_tell

    if by_name and is_replaced:
        return True
    if request.outcome == "rejected" or (report.ord_status in PENDING and not is_replaced):
        return False
    if is_name_telling and (request.terms_cannot_tell or is_named_unasked):
        return True
    if request.in_place and wanted == order.params:
        return True  # no answer could show more of a replace that changes nothing
    if report.poss_resend and not (by_name or report.ord_status in CUT_SHORT):
        return False  # its terms may be of any earlier time
    if is_replaced and is_hidden(order, request):  # by its 41, it is no late word on an earlier one
        return report.orig_cl_ord_id in (None, order.cl_ord_id) and shows(report, wanted)
    if not (is_name_telling or is_replaced) and _may_show_former(order, report, wanted):
        return False
    if has_other_cause and not (by_name or request.in_place or is_replaced):
        return shows(report, wanted) and not shows(report, order.params)  # near is not enough

    # Some venues echo the ID that they were asked about, and some keep the old one: terms decide.
    qty = qty_of(report)
    may_be_renewed = renewals.may_be_lost(order, report, order.params.qty, venue, now)
    if may_be_renewed and not by_name and qty != wanted.qty:
        qty = None
    has_moved = _moves(report, qty, order.params, wanted)
    if by_name and has_moved:
        return any(has_moved)
    if by_name:
        # A fill may name a replace that is still pending, unless its answer may have been lost.
        is_pending = request.is_awaited and type(order.state) is not Unconfirmed
        return is_name_telling and not (report.exec_type is ExecType.TRADE and is_pending)
    return any(has_moved) if request.in_place else bool(has_moved) and all(has_moved)


def _may_show_former(order: OrderRecord, report: ExecutionReport, wanted: OrderParams) -> bool:
    """It fits the order as it was before a replace that only a person or a 35=9 has shown made."""
    unseen = (one for one in order.presumed if order.request(one.request).why)
    return any(not any(_moves(report, qty_of(report), one.former, wanted)) for one in unseen)


def _moves(
    report: ExecutionReport, qty: Decimal | None, held: OrderParams, wanted: OrderParams
) -> list[bool]:
    """For each term that the replace changes and the report shows: is it nearer to the new one?

    Nearer is enough, as the venue may have rounded it. `qty` stands for the report's 38.
    """
    is_below_filled = wanted.qty < (report.cum_qty or ZERO) < held.qty
    return [
        abs(EXACT.subtract(shown, new)) < abs(EXACT.subtract(shown, old))
        for shown, new, old in (
            (qty, report.cum_qty if is_below_filled else wanted.qty, held.qty),
            (report.price, wanted.price, held.price),
            (report.stop_price, wanted.stop_price, held.stop_price),
        )
        if shown and new is not None and old is not None and new != old
    ]
