"""An order's next action as events, and then as the command that a route sends."""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.orders import amendments, lookups, recovery
from fixsafe.orders import events as e
from fixsafe.orders import protocol as p
from fixsafe.orders.events import ALERT, QUIET, RECOVERY, OrderEvent
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.model import EXACT, Status
from fixsafe.orders.reasons import Code, Reason, because
from fixsafe.orders.state import CancelStands, Envelope, Finding, OrderRecord, Request
from fixsafe.orders.venue import VenueState

CANCELS_BEFORE_ALERT = 5
_WHY_HARMLESS = {"day": Code.REPEAT_IS_REJECTED, "idempotent": Code.REPEAT_IS_IDEMPOTENT}


def decide_to_send(
    order: OrderRecord,
    action: int,
    envelope: Envelope,
    control: int,
    ids: ClOrdIds,
    venue: VenueState,
    now: Instant,
) -> list[OrderEvent]:
    """Ordinarily one `Sent`, with a new ClOrdID.

    `control` is the session's last filled order. In a doubt, a 35=H for it tests the lookup.
    """
    facts, request = venue.facts, None if action == p.CANCEL else order.current
    if request and action == p.RESEND:  # under the ClOrdID that it has
        return [e.Resent(request.index, envelope, control, _why_resent(order, request, venue))]
    if request:  # a new order, or a replace
        index, change, target = request.index, request.change, None
    else:
        index, change = order.chain[-1].index + 1, None
        target = recovery.other_cancel_target(order, venue)
    submitted = order.chain[0].params
    cl_ord_id = ids.assign(facts.ids, order.session, order.key, submitted, change or index, now.utc)
    in_place = facts.keeps_id and index > 0
    sent = e.Sent(index, cl_ord_id, ids.last, envelope, control, in_place, target)
    return [sent] if request else [*_close_earlier_cancels(order, venue), sent]


def _why_resent(order: OrderRecord, request: Request, venue: VenueState) -> Reason:
    if not request.unsettled:
        return because(Code.ABSENT)
    if amendments.cannot_be_shown(order, request):
        return because(Code.REPEAT_CHANGES_NOTHING)
    return because(_WHY_HARMLESS[venue.facts.unique])


def _close_earlier_cancels(order: OrderRecord, venue: VenueState) -> e.Events:
    if type(order.cancel) is CancelStands and order.cancel.times_sent == CANCELS_BEFORE_ALERT:
        last = order.chain[-1].why or because(Code.ACK_TIMEOUT, venue.policy.ack_timeout)
        yield e.Noted(ALERT, because(Code.CANCELS_FAIL, CANCELS_BEFORE_ALERT, last))
    if unanswered := order.open_cancel:
        yield e.Settled(QUIET, unanswered.index, "dropped", because(Code.CANCEL_REPEATED))


def command_for(
    order: OrderRecord, action: int, now: Instant
) -> p.NewOrder | p.ReplaceRequest | p.CancelRequest:
    """Once the events of `decide_to_send` are applied."""
    request = order.chain[-1] if action == p.CANCEL else order.outstanding[0]
    if request.kind == "cancel" and action != p.CANCEL:
        request = order.outstanding[1]
    params = request.params if request.params and request.change else order.params
    if carried := order.fills.totals.carried:
        params = replace(params, qty=EXACT.subtract(params.qty, carried.qty))
    return _COMMANDS[request.kind](
        request.cl_ord_id or "",
        len(request.attempts) - 1,
        params,
        request.orig_cl_ord_id,
        order.order_id,
        request.attempts[0].at.utc,
        now,
        None if action == p.CANCEL else request.requested_at.plus(order.params.max_age or 0.0),
    )


_COMMANDS: dict[str, type[p.NewOrder | p.ReplaceRequest | p.CancelRequest]] = {
    "new": p.NewOrder,
    "replace": p.ReplaceRequest,
    "cancel": p.CancelRequest,
}


def ask(order: OrderRecord, action: int, venue: VenueState) -> e.StatusRequested:
    cl_ord_id, check = lookups.next_question(order, venue)[1], order.check
    trail = check.trails.get(cl_ord_id) if check else None
    is_news = action == p.ASK_IN_DOUBT and not (
        (check and check.silences) or (trail and trail.repeats)
    )
    level = RECOVERY if is_news else QUIET
    return e.StatusRequested(level, cl_ord_id, False, venue.is_asked_over_fix(order))


def status_request(
    order: OrderRecord, cl_ord_id: str, ids: ClOrdIds, venue: VenueState, now: Instant
) -> p.StatusRequest:
    # Given the OrderID, a venue would find the order whether or not it knows this ClOrdID.
    order_id = order.order_id if cl_ord_id == order.cl_ord_id else None
    trail = order.check.trails.get(cl_ord_id) if order.check else None
    if trail and trail.finding is Finding.REJECTED:
        order_id = None  # a reject of the question itself may echo it
    names = cl_ord_id, order_id
    request = p.StatusRequest(*names, order.params, now.monotonic, order.number, order.questions)
    if venue.goes_by_order_id(order):
        request.own_id = ids.assign(venue.facts.ids, order.session, order.key, None, 0, now.utc)
    if not order.is_acknowledged and order.chain[0].attempts:
        request.since = order.chain[0].attempts[0].at.utc
        request.may_predate = order.chain[0].may_exist
    return request


def can_be_control(control: OrderRecord, order: OrderRecord) -> bool:
    """A bust may have reopened it."""
    is_filled = control.end is Status.FILLED and control.order_id is not None
    return is_filled or _is_witness(control, order)


def _is_witness(control: OrderRecord, order: OrderRecord) -> bool:
    return order.check is not None and control.number == order.check.witness


def _confirmed_id(control: OrderRecord) -> str:
    """The venue may never have taken that of a presumed replace."""
    return (control.presumed[0].former_id if control.presumed else control.cl_ord_id) or ""


def ask_control(order: OrderRecord, control: OrderRecord) -> e.StatusRequested:
    is_repeat = order.check and (order.check.control or order.check.silences)
    is_news = not (is_repeat or _is_witness(control, order))
    return e.StatusRequested(RECOVERY if is_news else QUIET, _confirmed_id(control), True, False)


def control_request(order: OrderRecord, control: OrderRecord, now: Instant) -> p.StatusRequest:
    """Exactly as the attempt was asked about: by ClOrdID, and without the OrderID.

    A later order need only show again, and a cancel may have renamed it.
    """
    return p.StatusRequest(
        _confirmed_id(control),
        control.order_id if _is_witness(control, order) else None,
        control.params,
        now.monotonic,
        order.number,
        order.questions,
        control=control.number,
        control_order_id=control.order_id,
        since=control.created_at,
        may_predate=True,
    )
