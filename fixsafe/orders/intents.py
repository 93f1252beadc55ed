"""Records on an order what its owner asks: a replace, a cancel or a verdict."""

from msgspec import structs

from fixsafe.errors import InvalidRequest, KeyConflict, Overloaded, WrongState
from fixsafe.instant import Instant
from fixsafe.orders.order import Order, Outcome, Request, Status
from fixsafe.orders.seam import Rules
from fixsafe.orders.terms import Amendment, Resolution

REPLACES_MAX = 5000  # every answer holds the whole chain
REPLACES_WAITING_MAX = 100

_NEVER_LIVED: dict[str, Outcome] = {"not_placed": "not_placed", "rejected": "rejected"}


def is_repeat(order: Order, change: Amendment) -> bool:
    earlier = order.amendments.get(change.key)
    if earlier and earlier != change:
        raise KeyConflict(f"replace key {change.key} was used with other terms; use a new key")
    return earlier is not None


def check_replace(order: Order, change: Amendment, rules: Rules) -> None:
    if order.end:
        raise WrongState(f"order {order.key} is {order.end}; place a new order instead")
    if order.cancel_stands:
        raise WrongState(f"order {order.key} is being canceled; place a new order instead")
    for name in ("price", "stop_price"):
        if getattr(change, name) is not None and getattr(order.terms, name) is None:
            raise InvalidRequest(f"{name}: a {order.terms.type} order has none")
    rules.check_replace(order.terms.amended(change.qty, change.price, change.stop_price))
    if len(order.amendments) >= REPLACES_MAX:
        raise WrongState(f"an order takes {REPLACES_MAX} replaces; cancel it, and place a new one")
    if len(order.open) > REPLACES_WAITING_MAX:
        raise Overloaded(f"{REPLACES_WAITING_MAX} replaces already wait on this order; slow down")


def check_reduces(order: Order, change: Amendment) -> None:
    """For a venue whose replace can only make an order smaller."""
    asked = [link.change.qty for link in order.open if link.change and link.change.qty]
    qty, terms = min([order.terms.qty, *asked]), order.terms
    same_prices = terms.amended(None, change.price, change.stop_price) == terms
    if not (same_prices and change.qty and change.qty < qty):
        raise InvalidRequest(
            f"this venue's replace can only lower qty, now {qty:f}; for any other change, cancel "
            "the order, wait until it is final, and place a new one"
        )


def ask_replace(order: Order, change: Amendment, asked: Instant) -> None:
    order.add(Request(len(order.chain), "replace", asked, (), change=change))
    given = {"qty": change.qty, "price": change.price, "stop price": change.stop_price}
    words = ", ".join(f"{name} {value:f}" for name, value in given.items() if value is not None)
    order.note("step", f"replace {change.key} was asked for: {words}")


def ask_cancel(order: Order) -> None:
    # It is noted on other final orders too, since a bust or a late report can revive them.
    if order.cancel_stands or order.end is Status.CANCELED:
        return
    if not order.chain[0].attempts and not order.end:
        order.note("step", "canceled before it left")
        order.finish(Status.CANCELED, "canceled before it left")
        return
    if order.cl_ord_id is None and not order.end:
        raise WrongState(
            f"order {order.key} has no ClOrdID here; cancel it at the venue, then resolve it"
        )
    order.cancel_stands = True
    order.remark = order.remark if order.end else None
    order.note("step", "a cancel was asked for")
    for request in order.open:
        if not request.attempts:
            order.close(request, "dropped", "a cancel was asked for before it left")


def resolve(order: Order, verdict: Resolution) -> None:
    if order.resolution == _completed(order, verdict) and not order.lost:
        return
    current = order.current
    if not (order.lost or (current and current.doubt)):
        raise WrongState(f"order {order.key} is not in doubt, so there is nothing to resolve")
    replace = current if current and current.kind == "replace" and current.doubt else None
    _check_verdict(order, verdict, replace)

    order.note("recovery", f"resolved by a person as {verdict.status}: {verdict.note}")
    if replace and replace.terms and verdict.replaced:
        order.terms = replace.terms
        order.cl_ord_id = order.cl_ord_id if replace.in_place else replace.cl_ord_id
    if replace:
        order.close(replace, "accepted" if verdict.replaced else "dropped", "resolved by a person")
    order.resolution = _completed(order, verdict)
    order.order_id = order.order_id or verdict.order_id
    order.lost = order.end = None
    if order.chain[0].outcome is None:
        order.known = verdict.status not in _NEVER_LIVED
        order.close(order.chain[0], _NEVER_LIVED.get(verdict.status, "accepted"))
    if verdict.status != "open":
        order.finish(Status(verdict.status), f"resolved by a person: {verdict.note}")


def _completed(order: Order, verdict: Resolution) -> Resolution:
    if verdict.status == "filled" and verdict.filled_qty is None:
        return structs.replace(verdict, filled_qty=max(order.terms.qty, order.ledger.cum_qty))
    return verdict


def _check_verdict(order: Order, verdict: Resolution, replace: Request | None) -> None:
    filled = order.ledger.cum_qty
    if verdict.status == "not_placed" and order.known:
        raise InvalidRequest("status: the venue acknowledged this order; say how it ended")
    if verdict.status in _NEVER_LIVED and (filled or verdict.filled_qty):
        raise InvalidRequest(f"status: an order with fills is not {verdict.status}")
    if verdict.status == "open" and order.cl_ord_id is None:
        raise InvalidRequest("status: this order's ID is unknown; end it at the venue first")
    if verdict.replaced and not replace:
        raise InvalidRequest("replaced: no replace is in doubt")
    ordered = (
        replace.terms.qty if replace and replace.terms and verdict.replaced else order.terms.qty
    )
    if verdict.filled_qty is not None and not filled <= verdict.filled_qty <= max(ordered, filled):
        raise InvalidRequest(f"filled_qty: give a number from {filled:f} to {ordered:f}")
