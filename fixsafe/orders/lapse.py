"""Orders whose time is up, although the venue has not said so."""

from math import inf

from fixsafe.instant import Instant
from fixsafe.orders.order import Order, Status
from fixsafe.orders.verdicts import Venue


def last_shown(order: Order, shown: Instant | None) -> Instant:
    """The last time at which we knew where the order stood."""
    new = order.chain[0]
    return shown or (new.attempts[-1].at if new.attempts else new.asked)


def due_at(order: Order, shown: Instant, venue: Venue) -> float:
    """The UTC time from which a working order's absence means that it has expired."""
    terms, calendar, settle = order.terms, venue.calendar, venue.policy.settle
    if terms.tif == "gtc":
        return inf
    if terms.expire_time and shown.utc < (due := terms.expire_time.timestamp() + settle):
        return due
    if venue.answers_about(order):
        return calendar.day_may_end(shown.utc) + settle
    if terms.tif == "opg":  # it may be meant for tomorrow's opening
        return inf
    # Nothing can confirm this one, and an order that close to the end may count as tomorrow's.
    return calendar.day_has_ended(shown.utc + settle) + settle


def describe(order: Order, venue: Venue) -> str:
    ended = "its expire_time has passed" if order.terms.expire_time else "its day has ended"
    if venue.answers_about(order):
        return f"{ended}, and it was not found twice, {venue.policy.settle:g} s apart"
    return f"{ended}, and the venue cannot be asked"


def expire(order: Order, finding: str) -> None:
    reason = f"{finding}; no report on it was missed"
    order.note("recovery", f"the order has expired: {reason}")
    order.finish(Status.EXPIRED, reason)
    order.lapsed = True
