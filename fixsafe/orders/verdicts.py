"""The rules of evidence: when an attempt is absent, and when a request may go again."""

from dataclasses import dataclass
from math import inf

from fixsafe.instant import Instant
from fixsafe.orders.calendar import Calendar, same_venue_day
from fixsafe.orders.facts import Facts, Policy
from fixsafe.orders.inquiry import Finding, Inquiry
from fixsafe.orders.order import Attempt, Order, Request
from fixsafe.orders.seam import LinkState

ATTEMPTS_MAX = 4
CLOCK_ALLOWANCE = 10.0  # for the way there, and a venue's clock that is ahead
TIME_TO_LEAVE = 0.1  # an order that went stale during its commit would cost the connection


@dataclass(slots=True)
class Venue:
    """What is known about a session's venue right now."""

    facts: Facts
    policy: Policy
    calendar: Calendar
    last_rank: int = 0
    link: LinkState = "down"
    can_ask: bool = False  # by ClOrdID
    can_ask_by_order_id: bool = False
    halted: bool = False  # only cancels and questions may leave
    clock_offset: float | None = None  # its UTC time less our steady time, as of the logon
    missed_until: float = -inf  # steady; earlier reports may never reach us
    remembers_from: int = 0  # it may have forgotten the IDs of earlier epochs

    def answers_about(self, order: Order) -> bool:
        return self.can_ask or self.goes_by_order_id(order)

    def goes_by_order_id(self, order: Order) -> bool:
        return self.can_ask_by_order_id and order.order_id is not None

    def same_day(self, attempt: Attempt, now: Instant) -> bool:
        utc = now.utc if self.clock_offset is None else now.steady + self.clock_offset
        return same_venue_day(self.calendar, attempt.at, now, utc, self.policy.settle)

    def remembers(self, attempt: Attempt, now: Instant) -> bool:
        """Its lookup would still see what the attempt made."""
        if self.facts.memory is None:
            return self.same_day(attempt, now)
        return max(now.steady - attempt.at.steady, now.utc - attempt.at.utc) < self.facts.memory


def ids_to_ask(order: Order, venue: Venue) -> list[str]:
    """Every ID that the venue may hold the order under: some rename it on a cancel."""
    if order.cl_ord_id and venue.goes_by_order_id(order):
        return [order.cl_ord_id]
    if not order.known:
        # A refused cancel renamed nothing. Each logon adds one, so only the first few are kept in.
        sent = (link for link in order.chain if link.index < 8 or link.outcome != "rejected")
        return [request.cl_ord_id for request in sent if request.cl_ord_id and not request.in_place]
    if order.cl_ord_id is None:
        return []
    later = [
        link for link in order.chain[order.named[order.cl_ord_id].index + 1 :] if not link.in_place
    ]
    unrefused = [request for request in later if request.outcome in (None, "dropped")]
    replaces = [request.cl_ord_id for request in unrefused if request.kind == "replace"]
    cancels = [request.cl_ord_id for request in unrefused if request.kind == "cancel"]
    return [cl_ord_id for cl_ord_id in (*replaces, order.cl_ord_id, *cancels) if cl_ord_id]


def no_trace(order: Order, request: Request, inquiry: Inquiry, venue: Venue, now: Instant) -> str:
    """How the search for a request came up empty, or "" while there is more to learn."""
    settle = venue.policy.settle
    if not venue.answers_about(order):
        quiet = now.steady >= inquiry.quiet_at
        return f"the venue cannot be asked, and showed no trace for {settle:g} s" if quiet else ""
    if request.kind == "new":
        missing = inquiry.missing(ids_to_ask(order, venue))
    elif request.in_place and inquiry.twice(order.cl_ord_id) is Finding.UNCHANGED:
        return "the order still shows its old terms"
    else:
        missing = inquiry.twice(request.cl_ord_id) is Finding.MISSING
    return f"it was not found twice, {settle:g} s apart" if missing else ""


def absence(
    order: Order, request: Request, attempt: Attempt, inquiry: Inquiry, venue: Venue, now: Instant
) -> str | None:
    """The evidence that an attempt in doubt took no effect, if there is enough."""
    settle = venue.policy.settle
    if why_never_absent(venue.facts):
        return None
    if request.kind == "replace" and inquiry.twice(order.cl_ord_id) is Finding.UNCHANGED:
        return f"two status replies, {settle:g} s apart, show the old terms and nothing pending"
    if request.presumed or not (search := no_trace(order, request, inquiry, venue, now)):
        return None
    if attempt.proof:
        return f"{search}, and {attempt.proof}"
    if venue.can_ask and venue.facts.lookup == "all" and venue.remembers(attempt, now):
        closed = "closed orders" if venue.facts.memory else "the day's closed orders"
        return f"{search}, by a lookup that also sees {closed}"
    return None


def why_never_absent(facts: Facts) -> str | None:
    if not facts.resend:
        return "this venue says that only its support can confirm that"
    if not facts.settles:
        return "a request to this venue has no expiry, so it may still arrive"
    return None


def venue_refuses_repeat(request: Request, venue: Venue, now: Instant) -> bool:
    """True if a resend cannot double the request, because its ID would be refused."""
    if not venue.facts.resend:
        return False
    if venue.facts.unique == "idempotent":
        return request.kind == "new" and venue.remembers(request.unsettled[0], now)
    first = request.unsettled[0]
    if first.ticket and first.ticket[0] < venue.remembers_from:
        return False  # many venues keep their list of IDs with the sequence numbers
    return venue.facts.unique == "day" and venue.same_day(first, now)


def is_stale(order: Order, request: Request, now: Instant) -> bool:
    """Either clock may say so: the steady one stands still while a machine sleeps."""
    asked, max_age = request.asked, order.max_age
    age = max(now.steady - asked.steady, now.utc - asked.utc)
    return age >= max_age - min(TIME_TO_LEAVE, max_age / 10)


def why_not_resend(order: Order, request: Request, venue: Venue, now: Instant) -> str | None:
    if request.presumed:
        return "the venue may have seen it"
    if any(attempt.outcome == "refused" for attempt in request.attempts):
        return "a resend was refused"
    if order.cancel_stands:
        return "a cancel was asked for"
    if order.end:
        return f"the order is {order.end}"
    if not venue.policy.resend:
        return "resend is off"
    if is_stale(order, request, now):
        return f"it is older than max_age ({order.max_age:g} s)"
    if len(request.attempts) >= ATTEMPTS_MAX:
        return f"it was sent {ATTEMPTS_MAX} times"
    if venue.facts.ids_rise and venue.last_rank > request.rank:
        return "IDs must rise at this venue, and a later one has left"
    lifetime = venue.facts.id_lifetime
    if lifetime and now.utc - request.attempts[0].at.utc >= lifetime - CLOCK_ALLOWANCE:
        return f"this venue refuses an ID that is {lifetime:g} s old"
    return None
