"""What recovery may assume about a venue, and how patient it is."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fixsafe.orders.ids import Scheme

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Rates = tuple[tuple[Annotated[int, Meta(ge=1)], Seconds], ...]  # messages, seconds
Costs = tuple[tuple[Seconds, Annotated[int, Meta(ge=0)]], ...]  # under this age, this much


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """A session's `recovery` table."""

    ack_timeout: Seconds = 5.0
    settle: Seconds = 10.0
    max_age: Seconds = 30.0
    resend: bool = True


class Facts(Struct, frozen=True, forbid_unknown_fields=True):
    """A profile's `venue` table, which a session may override."""

    lookup: Literal["none", "open", "all"] = "open"
    unique: Literal["open", "day", "idempotent"] = "open"  # the last: a repeat returns the order
    sequence_proof: bool = False
    poss_resend: bool = True  # it accepts the mark on a resend
    shares_ids: bool = False  # two open orders may have one ID, and a cancel then reach only one
    ids: Scheme = "digits"
    ids_rise: bool = False  # it refuses an ID below one that it has seen
    request_expiry: Seconds | None = None  # orders carry a deadline this far ahead
    rate_limits: Rates = ()
    signed_prices: bool = False  # prices of 0 or less are real, as for spreads
    memory: Seconds | None = None  # how long its lookup surely sees an order; else the venue day
    settles: bool = True  # it acts on a request within `settle` after any expiry, or never
    resend: bool = True  # if not, a request in doubt is neither resent nor ever called absent
    keeps_id: bool = False  # an order keeps its first ClOrdID through replaces and cancels
    poll: Seconds | None = None  # it reports nothing unasked, so ask this often
    read_limits: Rates = ()  # for REST lookups, on top of `rate_limits`
    lookup_by_order_id: bool = False  # a question needs the OrderID, and an ID of its own
    id_lifetime: Seconds | None = None  # it refuses an ID that is older
    replace_only_reduces: bool = False
    trades_through_resets: bool = False  # so any reset of the numbers may lose reports
    counter_max: Annotated[int, Meta(ge=0)] = 0  # the ceiling of its `Counter`, if it has one
    counter_decay: Annotated[float, Meta(gt=0)] = 1.0  # a second
    cancel_costs: Costs = ()
    replace_costs: Costs = ()  # on top of the 1 that an order costs
    cancels_on_disconnect: bool = False
