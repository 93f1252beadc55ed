"""What a venue's refusal does to a new order or a replace. It ends one attempt, no more."""

from fixsafe.orders.order import Attempt, Order, Request, Status
from fixsafe.orders.seam import Refused


def apply_refusal(order: Order, request: Request, refusal: Refused) -> None:
    words = f"{refusal.text} ({refusal.evidence})"
    attempt = _attempt_meant(request, refusal)
    is_new = request.kind == "new"
    spares_order = is_new and _spares_order(order, refusal)
    if (
        spares_order
        or attempt.outcome == "refused"
        or (request.outcome == "accepted" and not is_new)
    ):
        order.note("step", f"a refusal changes nothing: {words}")
        return

    attempt.outcome, attempt.refusal = "refused", refusal.text
    if refusal.duplicate and attempt is not request.attempts[0]:
        _presume_earlier_attempt(order, request, words)
    elif request.unsettled:
        order.note("recovery", f"one attempt was refused, but another may stand: {words}", request)
    else:
        what = "the order" if is_new else f"the replace {request.cl_ord_id}"
        order.note("step", f"the venue refused {what}: {words}", request)
        reject(order, request)


def reject(order: Order, request: Request) -> None:
    """End a request whose attempts are all refused or absent."""
    text = next(attempt.refusal for attempt in request.attempts if attempt.refusal)
    by_report = order.known and order.end and not order.resolution
    if request.kind == "replace":
        order.close(request, "rejected", text)
    elif not by_report:
        if order.resolution and order.resolution.status not in ("rejected", "not_placed"):
            order.note("alert", f"this refusal overturns the verdict {order.resolution.status}")
        order.resolution = None
        order.close(request, "rejected", text)
        order.finish(Status.REJECTED, text)


def _spares_order(order: Order, refusal: Refused) -> bool:
    if refusal.shows_order or not order.known:
        return refusal.shows_order
    # A status reply ends an acknowledged order only if it plainly speaks of that order.
    named = refusal.report and refusal.report.order_id == order.order_id
    return refusal.duplicate or (refusal.by_lookup and not (named and not order.ledger.cum_qty))


def _attempt_meant(request: Request, refusal: Refused) -> Attempt:
    if refusal.attempt is not None:
        return request.attempts[refusal.attempt]
    # After a duplicate reject, a lookup describes the attempt that holds the ID.
    if refusal.by_lookup and request.presumed and not refusal.duplicate and request.unsettled:
        return request.unsettled[-1]
    return request.attempts[-1]


def _presume_earlier_attempt(order: Order, request: Request, words: str) -> None:
    request.presumed = True
    earlier = request.unsettled or [request.attempts[0]]
    earlier[-1].outcome = None
    earlier[-1].doubt = "the venue refused the resend as a duplicate, so it may have an earlier one"
    order.note("recovery", f"{earlier[-1].doubt}: {words}", request)
