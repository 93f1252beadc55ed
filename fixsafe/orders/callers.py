"""What a caller's replace, cancel or verdict does to an order. Checks come before any event."""

from msgspec import structs

from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.instant import Instant
from fixsafe.orders import disputes, recovery
from fixsafe.orders import events as e
from fixsafe.orders.events import QUIET, STEP, Events
from fixsafe.orders.model import EXACT, ZERO, Amendment, OrderParams, Resolution, Status, merge_tags
from fixsafe.orders.protocol import OrderRules
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    CancelStands,
    Final,
    OrderRecord,
    Outcome,
    Queued,
    Request,
    Unconfirmed,
    Working,
)
from fixsafe.orders.validation import TAGS_MAX, check_display_qty
from fixsafe.orders.venue import VenueFacts, VenueState

_NEVER_LIVED: dict[str, Outcome] = {"not_placed": "not_placed", "rejected": "rejected"}
_CANCELS_APART = 1.0  # a caller who asks again ends the pause after a reject, but no sooner
_CHANGEABLE = ("qty", "price", "stop_price", "display_qty")


def check_replace(
    order: OrderRecord, change: Amendment, rules: OrderRules, facts: VenueFacts
) -> None:
    params = order.params
    if order.end:
        raise WrongState(f"order {order.key} is {order.end}; place a new order instead")
    if type(order.cancel) is CancelStands:
        raise WrongState(f"order {order.key} is being canceled; place a new order instead")
    for name in ("price", "stop_price"):
        if getattr(change, name) is not None and getattr(params, name) is None:
            raise InvalidRequest(f"{name}: a {params.names[1]} order has none")
    rules.check_replace(params.changed_by(change))
    if change.tags or change.display_qty is not None:
        _check_display_and_tags(order, change, rules)
    if facts.replace_only_reduces:
        qty = min(
            [params.qty, *(r.change.qty for r in order.outstanding if r.change and r.change.qty)]
        )
        is_otherwise_same = params.changed_by(structs.replace(change, qty=None)) == params
        if not (is_otherwise_same and change.qty and change.qty < qty):
            raise InvalidRequest(
                f"this venue's replace can only lower qty, now {qty:f}; for any other change, "
                "cancel the order, wait until it is final, and place a new one"
            )


def _check_display_and_tags(order: OrderRecord, change: Amendment, rules: OrderRules) -> None:
    """The replaces before it may take effect, or not."""
    latest = order.params
    rules.check_change(latest, change)
    for earlier in filter(None, (request.change for request in order.outstanding)):
        rules.check_change(latest := latest.changed_by(earlier), change)
    wanted = latest.changed_by(change)
    if change.display_qty is not None:
        check_display_qty(wanted)
    if len(wanted.tags) > max(TAGS_MAX, len(latest.tags)):
        raise InvalidRequest(f"tags: the order would have over {TAGS_MAX}; add fewer")


def replace(order: OrderRecord, change: Amendment, asked: Instant, who: str | None) -> Events:
    """One that still waits merges into this one, so that the newest terms never queue up."""
    merged = None
    for waiting in order.outstanding:
        if waiting.change and not waiting.attempts:
            values = {name: getattr(waiting.change, name) for name in _CHANGEABLE}
            kept = {n: v for n, v in values.items() if v is not None and getattr(change, n) is None}
            if (tags := merge_tags(waiting.change.tags, change.tags)) != change.tags:
                kept["tags"] = tags
            if kept:  # they must not outlive their own max_age
                merged = structs.replace(change, **kept)
                asked = asked.earliest(waiting.requested_at)
            yield e.Settled(QUIET, waiting.index, "dropped", because(Code.MERGED, change.key))
    yield e.ReplaceRequested(change, asked, merged, who)


def cancel(order: OrderRecord, now: Instant, who: str | None, cancel_id: str | None) -> Events:
    match order.cancel:
        case CancelStands(rejected_at=float(at)) as stands if now.monotonic >= at + _CANCELS_APART:
            yield e.CancelChanged(structs.replace(stands, rejected_at=None, seen_open=True))
    # It is noted on other final orders too, since a bust or a late report can revive them.
    is_canceled = order.end is Status.CANCELED and not order.resolution
    if type(order.cancel) is CancelStands or is_canceled:
        return
    if type(order.state) is Queued:
        if who:
            yield e.CancelRequested(cancel_id, who)
        yield e.Ended(STEP, Final(Status.CANCELED, because(Code.CANCELED_UNSENT), "fixsafe"))
        return
    if order.cl_ord_id is None and not order.end:
        raise WrongState(
            f"order {order.key} has no ClOrdID here; cancel it at the venue, then resolve it"
        )
    yield e.CancelRequested(cancel_id, who)
    for request in order.outstanding:
        if not request.attempts:
            yield e.Settled(QUIET, request.index, "dropped", because(Code.CANCEL_REQUESTED))


def resolve(
    order: OrderRecord, verdict: Resolution, who: str | None, venue: VenueState, now: Instant
) -> Events:
    """A person's verdict on an order in doubt, or a correction of their last one."""
    request, params = _replace_judged(order, verdict)
    params = request.params if request and request.params and verdict.replaced else params
    if verdict.status == "filled" and verdict.filled_qty is None and not order.dispute:
        verdict = structs.replace(verdict, filled_qty=max(params.qty, order.fills.cum_qty))
    if order.resolution == verdict and not order.is_in_doubt:
        return
    if not (order.is_in_doubt or order.resolution):
        raise WrongState(f"order {order.key} is not in doubt, so there is nothing to resolve")
    _check_verdict(order, verdict, request, params)

    why, is_disputed = because(Code.RESOLVED, verdict.note), order.dispute is not None
    if request and request.outcome:
        yield e.ReplaceReopened(QUIET, request.index, why)
    if order.dispute:
        yield from disputes.on_verdict(order, order.dispute, verdict.filled_qty)
    yield e.Resolved(verdict, who)
    if request and verdict.replaced:
        yield e.ReplacePresumed(request.index)
        cl_ord_id = order.cl_ord_id if request.in_place else request.cl_ord_id
        yield e.Amended(cl_ord_id, params.qty, params.price, params.stop_price)
    if request:
        yield e.Settled(QUIET, request.index, "accepted" if verdict.replaced else "dropped", why)
    if not order.is_acknowledged:
        yield e.Settled(QUIET, 0, _NEVER_LIVED.get(verdict.status, "accepted"))
    if verdict.status == "open":
        yield e.StateChanged(QUIET, Working())
    else:
        yield e.Ended(QUIET, Final(Status(verdict.status), why, "person"))
        may_go_unreported = venue.facts.poll or venue.link != "ready"  # if the verdict is wrong
        if may_go_unreported and not is_disputed:
            yield recovery.late_lookups(venue, now)


def _replace_judged(order: OrderRecord, verdict: Resolution) -> tuple[Request | None, OrderParams]:
    """The one in doubt, or the one that the last verdict settled; and the terms without it."""
    current, presumed = order.current, order.presumed
    if current and current.kind == "replace" and current.doubt:
        return current, order.params
    is_correction = order.resolution and not order.is_in_doubt and verdict.replaced is not None
    last = next((one for one in reversed(order.chain) if one.kind == "replace"), None)
    if not (is_correction and last and last.why and last.why.code is Code.RESOLVED):
        return None, order.params
    if last.outcome == "dropped":
        return last, order.params
    return (last, presumed[-1].former) if presumed else (None, order.params)


def _check_verdict(
    order: OrderRecord, verdict: Resolution, request: Request | None, params: OrderParams
) -> None:
    filled, said, qty = order.fills.cum_qty, verdict.filled_qty, params.qty
    if verdict.status == "not_placed" and order.is_acknowledged:
        raise InvalidRequest("status: the venue acknowledged this order; say how it ended")
    if verdict.status in _NEVER_LIVED and (filled or said):
        raise InvalidRequest(f"status: an order with fills is not {verdict.status}")
    if verdict.status == "open" and order.cl_ord_id is None:
        raise InvalidRequest("status: this order's ID is unknown; end it at the venue first")
    if verdict.replaced and not request:
        raise InvalidRequest("replaced: no replace is in doubt")
    least, most, dispute = filled, max(qty, filled), order.dispute
    if said is None:
        if dispute and verdict.status not in _NEVER_LIVED:
            raise InvalidRequest("filled_qty: the fills are in doubt, so say how much has filled")
        return
    unseen = dispute.under if dispute else ZERO
    if dispute:
        least, most = ZERO, max(EXACT.add(most, unseen), order.fills.known_qty)
    elif said > 0 and _may_hide_bust(order):  # 0 is more likely a slip
        least = min(least, said)
    if not least <= said <= most:
        raise InvalidRequest(f"filled_qty: give a number from {least:f} to {most:f}")
    if verdict.status == "filled" and said < qty:
        raise InvalidRequest(
            f"filled_qty: a filled order has all {qty:f}; for {said:f}, give the status that the "
            "rest has: open, canceled or expired"
        )
    if verdict.status == "open" and said >= EXACT.add(qty, unseen):
        raise InvalidRequest(f"status: an order with all {qty:f} filled is filled, not open")


def _may_hide_bust(order: OrderRecord) -> bool:
    """Reports may have been lost, or the last verdict has said so."""
    state = order.state
    is_after_gap = type(state) is Unconfirmed and state.may_have_traded
    return is_after_gap or order.filled_qty < order.fills.cum_qty
