"""Turns an order's next step into a command, and records the attempt."""

from math import inf

from fixsafe.instant import Instant
from fixsafe.orders import verdicts
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.order import Attempt, Request
from fixsafe.orders.seam import Cancel, Command, Place, Query, Replace, Sending
from fixsafe.orders.watch import Step, Watch, name

_COMMANDS: dict[str, type[Place | Replace | Cancel]] = {
    "new": Place,
    "replace": Replace,
    "cancel": Cancel,
}
_WHY_HARMLESS = {
    "day": "the venue refuses a repeated ID all day",
    "idempotent": "the venue answers a repeated ID with the order that has it",
}


def take_step(watch: Watch, ids: ClOrdIds, now: Instant) -> Command:
    order = watch.order
    if watch.step == Step.CANCEL:
        return _send(watch, _next_cancel(watch, now), ids, now)
    if watch.step in (Step.ASK_IN_DOUBT, Step.ASK_WORKING):
        return _ask(watch, ids, now)
    request = order.current
    if request is None:
        raise RuntimeError(f"order {order.key} has nothing to send")
    if request.change and not request.attempts:
        change = request.change
        request.terms = order.terms.amended(change.qty, change.price, change.stop_price)
    watch.inquiry = None  # earlier answers say nothing about this attempt
    return _send(watch, request, ids, now)


def _next_cancel(watch: Watch, now: Instant) -> Request:
    order = watch.order
    if unanswered := order.cancel:
        order.close(unanswered, "dropped", "no answer came, so the cancel was repeated")
    request = Request(len(order.chain), "cancel", now, (), blind=order.unclear)
    order.add(request)
    watch.standing_cancel().sent()
    return request


def _send(watch: Watch, request: Request, ids: ClOrdIds, now: Instant) -> Command:
    order = watch.order
    if request.cl_ord_id is None:
        request.cl_ord_id = ids.assign(watch.venue.facts.ids, order, request, now.utc)
        request.rank = watch.venue.last_rank = ids.last
        request.orig_cl_ord_id = order.cl_ord_id
        request.in_place = watch.venue.facts.keeps_id and request.kind != "new"
        order.cl_ord_id = order.cl_ord_id or request.cl_ord_id
        order.named[request.cl_ord_id] = request
        chained = f", naming {request.orig_cl_ord_id}" if request.orig_cl_ord_id else ""
        what = "the order" if request.kind == "new" else f"a {request.kind}"
        order.note("step", f"sent {what} as {request.cl_ord_id}{chained}", request)
    else:
        why = _WHY_HARMLESS[watch.venue.facts.unique] if request.unsettled else "it is absent"
        attempt_number = len(request.attempts) + 1
        text = f"resent {name(request)} under the same ID (attempt {attempt_number}), as {why}"
        order.note("recovery", text, request)
    attempt = Attempt(now)
    request.attempts += (attempt,)
    request.reason = None
    return _COMMANDS[request.kind](
        Sending(request.cl_ord_id, len(request.attempts) - 1),
        attempt,
        request.terms if request.terms and request.kind == "replace" else order.terms,
        request.orig_cl_ord_id,
        order.order_id,
        request.attempts[0].at.utc,
        None if request.kind == "cancel" else request.asked.plus(order.max_age),
    )


def _ask(watch: Watch, ids: ClOrdIds, now: Instant) -> Query:
    order, inquiry = watch.order, watch.inquiry
    if inquiry is None:
        raise RuntimeError(f"order {order.key} has nothing to ask")
    _, cl_ord_id = inquiry.next_question(verdicts.ids_to_ask(order, watch.venue))
    # Given the OrderID, a venue would find the order whether or not it knows this ClOrdID.
    order_id = order.order_id if cl_ord_id == order.cl_ord_id else None
    query = inquiry.question = Query(cl_ord_id, order_id, order.terms, now.steady, inquiry)
    if watch.venue.goes_by_order_id(order):
        query.own_id = ids.assign(watch.venue.facts.ids, order, order.chain[0], now.utc)
        watch.venue.last_rank = ids.last
    query.since = None if order.known else order.chain[0].attempts[0].at.utc
    query.is_poll, query.standing, watch.poll_at = watch.poll_at <= now.steady, watch.polled, inf
    query.has_failed = order.known and inquiry.silences > 0
    is_news = not (query.is_poll or inquiry.twice(cl_ord_id) or inquiry.silences)
    if watch.step == Step.ASK_IN_DOUBT and is_news:
        order.note("recovery", f"asked the venue about {cl_ord_id}")
    return query
