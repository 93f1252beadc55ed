"""What recovery may assume about a venue, and how patient it is."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from fixsafe.orders.ids import Scheme

Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """A session's `recovery` table."""

    ack_timeout: Seconds = 5.0
    settle: Seconds = 10.0
    max_age: Seconds = 30.0
    resend: bool = True


class Facts(Struct, frozen=True, forbid_unknown_fields=True):
    """A profile's `venue` table, which a session may override."""

    lookup: Literal["none", "open", "all"] = "open"
    unique: Literal["open", "day"] = "open"
    sequence_proof: bool = False
    poss_resend: bool = True  # it accepts the mark on a resend
    ids: Scheme = "digits"
    ids_rise: bool = False  # it refuses an ID below one that it has seen
    request_expiry: Seconds | None = None  # orders carry a deadline this far ahead
    rate_limits: tuple[tuple[Annotated[int, Meta(ge=1)], Seconds], ...] = ()  # messages, seconds
    signed_prices: bool = False  # prices of 0 or less are real, as for spreads
