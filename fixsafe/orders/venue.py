"""What recovery knows of a venue: its facts, its calendar, and the connection as it is now."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Literal, Protocol

from msgspec import Meta, Struct

from fixsafe.instant import Instant
from fixsafe.orders.ids import Scheme
from fixsafe.orders.state import Attempt, OrderRecord

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Rates = tuple[tuple[Annotated[int, Meta(ge=1)], Seconds], ...]  # messages, seconds
Costs = tuple[tuple[Seconds, Annotated[int, Meta(ge=0)]], ...]  # under this age, this much
LinkState = Literal["down", "recovering", "ready"]


class RecoveryPolicy(Struct, frozen=True, forbid_unknown_fields=True):
    """A session's `recovery` table."""

    ack_timeout: Seconds = 5.0
    settle: Seconds = 10.0
    max_age: Seconds = 30.0
    resend: bool = True


class VenueFacts(Struct, frozen=True, forbid_unknown_fields=True):
    """A profile's `venue` table, which a session may override."""

    lookup: Literal["none", "open", "all"] = "open"
    lag: Annotated[float, Meta(ge=0, le=86_400)] | None = None  # by which the lookup may trail
    memory: Seconds | None = None  # how long the lookup surely sees an order; else the venue day
    purges_unfilled: bool | None = None  # past that, it may drop an order that ended with no fill
    lookup_by_order_id: bool = False  # a 35=H needs the OrderID, and a ClOrdID of its own
    unique: Literal["open", "day", "idempotent"] = "open"  # the last: a repeat returns the order
    sequence_proof: bool = False
    poss_resend: bool = True  # it accepts 97=Y
    resend: bool = True  # if not, a request in doubt is neither resent nor ever called absent
    request_expiry: Seconds | None = None  # orders carry a deadline this far ahead
    settles: bool = True  # it acts on a request within `settle` after any expiry, or never
    ids: Scheme = "digits"
    ids_rise: bool = False  # it refuses an ID below one that it has seen
    id_lifetime: Seconds | None = None  # it refuses an ID that is older
    concurrent_logons: bool = False  # a new Logon does not end the old connection
    shares_ids: bool = False  # two open orders may have one ID, and a cancel then reach only one
    keeps_id: bool = False  # an order keeps its first ClOrdID through replaces and cancels
    replace_only_reduces: bool = False
    signed_prices: bool = False  # prices of 0 or less are real, as for spreads
    trades_through_resets: bool = False  # so any reset of the numbers may lose reports
    cancels_on_disconnect: bool = False
    reports_other_sessions: bool = False  # it sends us reports on all of the account's orders
    poll: Seconds | None = None  # it reports nothing unasked, so ask this often
    rate_limits: Rates = ()
    order_limits: Rates = ()  # for new orders and replaces, on top of `rate_limits`
    read_limits: Rates = ()  # for REST lookups, likewise
    counter_max: Annotated[int, Meta(ge=0)] = 0  # the ceiling of its `RateCounter`, if it has one
    counter_decay: Annotated[float, Meta(gt=0)] = 1.0  # a second
    cancel_costs: Costs = ()
    replace_costs: Costs = ()  # on top of the 1 that an order costs


class Calendar(Protocol):
    """All times are UTC. Each method but the first two gives the next such time, or infinity."""

    def why_closed(self, utc: float) -> str | None: ...

    def last_roll(self, utc: float) -> int:
        """When the venue day began."""

    def next_forgetting(self, utc: float) -> float:
        """When the venue may forget its IDs and its closed orders."""

    def day_may_end(self, utc: float) -> float:
        """When it is worth asking about a day order."""

    def day_has_ended(self, utc: float) -> float:
        """When the configuration says that a day order is over."""


@dataclass(slots=True)
class VenueState:
    """What decisions may read beside the order. A restart loses only what ends with the link."""

    facts: VenueFacts
    policy: RecoveryPolicy
    calendar: Calendar
    last_rank: int = 0  # of the last ID that left
    is_halted: bool = False  # only cancels and status requests may leave
    is_behind: bool = False  # the store is an old copy, so it may have forgotten any question
    behind_until: float = 0.0  # UTC; likewise, about the orders from before then
    day_began: float = inf  # UTC; an order last confirmed by then may be from an earlier day
    day_ends: float = -inf  # UTC; no order's day ends before

    link: LinkState = "down"
    ready_at: float = inf
    epoch: int = 0  # of the sequence numbers
    endpoints: frozenset[int] = frozenset()  # whose attempts its answers can speak for
    asks_over_fix: bool = False  # by ClOrdID, rather than by a REST call
    can_ask: bool = False  # by ClOrdID
    can_ask_by_order_id: bool = False
    clock_offset: float | None = None  # its UTC time less our monotonic time, as of the logon
    copy_up_since: float = inf  # its drop copy has had no gap since
    silent_since: float = inf  # no status request asked since then has had an answer
    cancel_answered: tuple[float, int] = (-inf, 0)  # the latest: when, and the cancel's rank

    def answers_about(self, order: OrderRecord) -> bool:
        return self.can_ask or self.goes_by_order_id(order)

    def goes_by_order_id(self, order: OrderRecord) -> bool:
        return self.can_ask_by_order_id and order.order_id is not None

    def is_asked_over_fix(self, order: OrderRecord) -> bool:
        return self.asks_over_fix or self.goes_by_order_id(order)

    def lag(self, order: OrderRecord) -> float:
        is_of_other_lookup = self.goes_by_order_id(order) and not self.asks_over_fix
        return 0.0 if is_of_other_lookup else self.facts.lag or 0.0

    def speaks_for(self, attempt: Attempt) -> bool:
        return attempt.envelope.endpoint in self.endpoints

    def lead(self, now: Instant) -> float:
        """How far its clock is ahead of ours."""
        return 0.0 if self.clock_offset is None else now.monotonic + self.clock_offset - now.utc

    def is_same_day(self, then: Instant, now: Instant) -> bool:
        """It forgets nothing within `settle` of that span, by our clock or its own."""
        elapsed, margin = now.monotonic - then.monotonic, self.policy.settle
        its_utc = now.utc + self.lead(now)
        readings = now.utc, then.utc + elapsed, its_utc  # they differ if a clock is off or was set
        # Only the wall clock has counted the time of a reboot.
        earliest = min(min(readings) - elapsed, its_utc - now.since(then))
        return self.calendar.next_forgetting(earliest - margin) > max(readings) + margin

    def remembers(self, then: Instant, now: Instant) -> bool:
        """Its lookup would still see an order that ended then."""
        memory = self.facts.memory
        return self.is_same_day(then, now) if memory is None else now.since(then) < memory
