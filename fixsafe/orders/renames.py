"""Under which ClOrdID the venue holds an order, and what a report under another one means."""

from collections.abc import Iterator

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.amendments import accepted_links, may_predate
from fixsafe.orders.events import QUIET, OrderEvent
from fixsafe.orders.model import ExecType, ExecutionReport, OrdStatus
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.terms import shows, shows_newer
from fixsafe.orders.venue import VenueState

ID_LENGTH_MAX = 64  # of an adopted ClOrdID, which becomes a key in the store


def names_new_id(order: OrderRecord, report: ExecutionReport) -> bool:
    """Someone else's replace renamed the order, whose cancel must now name that ID in tag 41."""
    new_id, old_id = report.cl_ord_id, report.orig_cl_ord_id
    if not new_id or len(new_id) > ID_LENGTH_MAX or order.cl_ord_id is None:
        return False
    if order.end and not (report.sighting and old_id == order.cl_ord_id):
        return False  # unless a drop copy may have shown its end ahead of the session
    if report.exec_type is ExecType.REJECTED:
        return False
    if report.exec_type is ExecType.REPLACED:
        is_held_as = old_id == order.cl_ord_id or old_id in order.former_ids
        return is_held_as or order.named(old_id) is None
    is_of_order = report.ord_status in (OrdStatus.WORKING, OrdStatus.FILLED)  # not of a cancel
    return bool(old_id) and is_of_order and not report.poss_resend


def take_new_id(order: OrderRecord, report: ExecutionReport) -> Iterator[OrderEvent]:
    """Its 41 is the last ID that the venue accepted, which may be that of a replace of ours."""
    old_id, request = report.orig_cl_ord_id, order.current
    if request and request.kind == "replace" and (wanted := request.params):
        if old_id == request.cl_ord_id:
            yield e.Settled(QUIET, request.index, "accepted")
            yield e.Amended(old_id, wanted.qty, wanted.price, wanted.stop_price)
        elif request.doubt and old_id and not order.named(old_id):  # ours may lie before it
            yield e.Settled(e.RECOVERY, request.index, "dropped", because(Code.RENAMED_SINCE))
    yield e.Renamed(report.cl_ord_id or "", old_id, report.evidence)


def names_old_id(order: OrderRecord, report: ExecutionReport) -> bool:
    named, held_as = order.named(report.cl_ord_id), order.named(order.cl_ord_id)
    if named is None or held_as is None:
        return True  # so old that the chain has let go of it
    if named.kind == "cancel" or named.outcome is None or named.in_place:
        return False
    is_confirmation = report.exec_type is ExecType.REPLACED and not report.poss_resend
    if is_confirmation and named.index == 0 and (request := order.current) and request.params:
        return not shows(report, request.params)  # some venues confirm each under the first ID
    return named.outcome == "accepted" or (named.index < held_as.index and not is_confirmation)


def may_be_current(order: OrderRecord, report: ExecutionReport) -> bool:
    """Under an old ClOrdID: some venues keep to an order's first, whatever has replaced it."""
    if report.order_id != order.order_id or report.poss_resend:
        return False
    *earlier, latest = accepted_links(order)
    if shows_newer(order, report, latest):
        return True
    is_first_id = report.cl_ord_id == order.chain[0].cl_ord_id
    return is_first_id and not any(shows(report, link.params) for link in earlier)


def answers_as_held(
    order: OrderRecord, reply: ExecutionReport, venue: VenueState, now: Instant
) -> bool:
    """It was asked for under the order's ClOrdID, and shows it as it is now, under an old one."""
    may_lag = may_predate(accepted_links(order)[-1], order, venue, now)
    return names_old_id(order, reply) and may_be_current(order, reply) and not may_lag


def untried_id(order: OrderRecord) -> str | None:
    """Of a replace that was given up unanswered or taken back, unless this cancel has named it."""
    held_as, stands = order.named(order.cl_ord_id), order.cancel
    cancels = order.chain[-stands.times_sent :] if stands and stands.times_sent else ()
    tried = {link.orig_cl_ord_id for link in cancels}
    for link in reversed(order.chain):
        if link is held_as or link.in_place:
            break
        was_taken_back = link.outcome == "not_placed" and link.was_reopened
        is_unsure = link.params and (link.outcome == "dropped" or was_taken_back)
        if is_unsure and link.cl_ord_id not in tried:
            return link.cl_ord_id
    return None
