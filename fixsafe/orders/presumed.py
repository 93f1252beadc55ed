"""A replace that no report has confirmed by name: a person, or a report's terms, showed it.

Either can be wrong, and the order would then be held under a ClOrdID that the venue never took.
So what speaks against it puts the replace back in doubt.
"""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import amendments, lookups
from fixsafe.orders import events as e
from fixsafe.orders.events import ALERT, RECOVERY, Events
from fixsafe.orders.model import ExecType, ExecutionReport, OrdStatus
from fixsafe.orders.protocol import Reject
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import CancelStands, OrderRecord, Request
from fixsafe.orders.venue import VenueState


def on_report(
    order: OrderRecord, report: ExecutionReport, venue: VenueState, now: Instant
) -> Events:
    if not (order.presumed and (request := _accepted(order))):
        return
    is_status = report.exec_type is ExecType.STATUS  # which may only echo the ID in the question
    if report.cl_ord_id == request.cl_ord_id:
        if not (is_status or report.ord_status is OrdStatus.PENDING_REPLACE):
            yield e.ReplacePresumed(None)
        return
    if report.is_resent or report.sighting or amendments.may_lag(order, report, venue, now):
        return
    shows_former = amendments.shows(report, order.presumed.former)
    if shows_former and not amendments.shows(report, order.params) and (is_status or request.why):
        why = because(Code.SHOWS_OLD_TERMS, evidence=report.evidence)
        yield from _reopen(order, request, why, now)


def on_reject(order: OrderRecord, reject: Reject, now: Instant) -> Events:
    """Of that replace, or of a later request whose OrigClOrdID (41) the venue does not know."""
    if not (request := _accepted(order)):
        return
    later = [one for one in order.outstanding if one.orig_cl_ord_id]
    if reject.cl_ord_id == request.cl_ord_id and len(request.attempts) == 1:
        # Some venues reject a cancel under the order's own ClOrdID.
        target = reject.orig_cl_ord_id
        is_its_own = target == request.orig_cl_ord_id if target else not later
    else:
        is_its_own = False
    is_id_unknown = reject.order_is_gone and not (reject.shows_order or request.in_place)
    if (is_its_own and not reject.is_duplicate) or (later and is_id_unknown):
        held, is_as_reported = order.params, request.why is None
        yield from _reopen(order, request, because(Code.VENUE_SAID, reject.why), now)
        if is_as_reported:  # the terms were the venue's, whatever had changed them
            yield e.Amended(order.cl_ord_id, held.qty, held.price, held.stop_price)


def may_be_larger(order: OrderRecord) -> bool:
    return bool(order.presumed and order.presumed.former.qty > order.params.qty)


def _accepted(order: OrderRecord) -> Request | None:
    request = order.request(order.presumed.request) if order.presumed and not order.end else None
    return request if request and request.outcome == "accepted" else None


def _reopen(order: OrderRecord, request: Request, why: Reason, now: Instant) -> Events:
    for later in order.outstanding:
        if later.kind == "replace" and later.attempts:  # only the first in line can be resent
            yield e.ResendBarred(later.index, why)
    yield e.ReplaceReopened(ALERT if request.why else RECOVERY, request.index, why)
    if type(order.cancel) is CancelStands:
        yield e.CancelChanged(replace(order.cancel, seen_open=True))  # so it tries the old ID
    yield from lookups.plan(order, now.monotonic)
