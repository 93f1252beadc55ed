"""The one seam between the orders core and a route: commands out, events in."""

from decimal import Decimal
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.order import Attempt
from fixsafe.orders.report import Report, Standing
from fixsafe.orders.terms import Terms

LinkState = Literal["down", "syncing", "ready"]


class Sending(NamedTuple):
    """Names one attempt."""

    cl_ord_id: str
    attempt: int


class Rules(Protocol):
    """What a venue can express. Both methods raise `InvalidRequest`."""

    def complete(self, terms: Terms) -> Terms:
        """Check a new order, and fill in the session's defaults."""

    def check_replace(self, terms: Terms) -> None: ...


class Send(Struct, gc=False):
    sending: Sending
    attempt: Attempt  # the route sets its ticket
    terms: Terms
    orig_cl_ord_id: str | None
    order_id: str | None
    first_sent: float  # UTC; a resend has the same body
    stale_at: Instant | None  # its bytes must not reach the network after this


class Place(Send):
    pass


class Replace(Send):
    pass


class Cancel(Send):
    pass


class Query(Struct, eq=False):
    cl_ord_id: str
    order_id: str | None
    terms: Terms
    at: float  # steady
    inquiry: object  # answers count only in the inquiry that asked
    since: float | None = None  # UTC; if the order is not found, look for its traces from then on
    own_id: str | None = None  # for a question that goes by `order_id` alone
    wants_fills: bool = True  # beside the totals
    has_failed: bool = False  # so another failure is no news
    is_poll: bool = False
    standing: Standing | None = None  # the last answer, if the same again would be no news
    will_be_answered: bool = False  # set by a route that ends every question, however late


Command = Place | Replace | Cancel | Query


class Link(Struct):
    state: LinkState
    reason: str = ""
    venue_utc: float | None = None  # what its clock shows


class Found(Struct):
    """A report that answers a question."""

    query: Query
    report: Report


class Fills(Struct):
    """An order's fills as the venue lists them, known ones included."""

    reports: list[Report]


class Trace(NamedTuple):
    """A recent fill, on the side and in the symbol of an order that was not found."""

    order_id: str | None
    text: str


class NotFound(Struct):
    query: Query
    evidence: str
    traces: tuple[Trace, ...] = ()
    position: Decimal | None = None  # the venue's, in the order's symbol
    clock_lag: float = 0.0  # how far its clock is behind ours, which delays an expiry


class CannotAsk(Struct):
    evidence: str


class Unanswered(Struct):
    """No answer to this question is coming."""

    query: Query
    reason: str = ""
    is_malformed: bool = False  # the venue takes no question in this form


class Refused(Struct, kw_only=True):
    cl_ord_id: str
    attempt: int | None = None  # None: the venue named only the ID
    text: str
    evidence: str
    of_amendment: bool = False  # whatever ID it names, it is not about the order itself
    by_lookup: bool = False  # a status reply told us
    duplicate: bool = False
    temporary: bool = False
    order_gone: bool = False  # it hints that the order is no longer working
    shows_order: bool = False  # it gives a state for the order, which therefore exists
    report: Report | None = None  # kept if the order is not ours


class Unknown(Struct):
    """The outcome of a request is unknown, or a report on it could not be read."""

    cl_ord_id: str
    reason: str
    exists: bool = False  # the venue says that it has this ID already


class NeverLeft(Struct):
    """Not a byte of this attempt reached the network."""

    sending: Sending
    reason: str
    for_good: bool  # another attempt would fare no better


class NeverRead(Struct):
    """The venue says that it never read these attempts."""

    sendings: list[Sending]
    proof: str


class Disproved(Struct):
    """The venue has answered something that it said it never read."""

    proof: str


class Forgotten(Struct):
    """Things were sent to this venue that the store does not know of."""

    reason: str


class Continuity(Struct):
    """What resets may have cost, on either side."""

    missed_until: float  # steady; earlier reports may never reach us
    remembers_from: int  # the venue may have forgotten the IDs of earlier epochs


Event = (
    Link
    | Report
    | Found
    | Fills
    | NotFound
    | CannotAsk
    | Unanswered
    | Refused
    | Unknown
    | NeverLeft
    | NeverRead
    | Disproved
    | Forgotten
    | Continuity
)
