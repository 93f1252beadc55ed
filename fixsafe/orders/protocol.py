"""All that passes between an account and the route that serves it: commands out, inputs in."""

from collections.abc import Iterable
from decimal import Decimal
from math import inf
from typing import Final, NamedTuple, Protocol

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.model import Amendment, Defaults, ExecutionReport, OrderParams, OrdStatus
from fixsafe.orders.reasons import Evidence, Reason
from fixsafe.orders.state import Envelope, OrderRecord
from fixsafe.orders.venue import Calendar

# What an order needs sent next, most urgent first.
CANCEL: Final = 0
RESEND: Final = 1
ASK_IN_DOUBT: Final = 2
REPLACE: Final = 3
PLACE: Final = 4
ASK_WORKING: Final = 5
NOTHING: Final = 6
# What else a review may ask for.
WAKE: Final = 7
HOLD_ORDERS: Final = 8
HOLD_QUESTIONS: Final = 9
ROUND_TRIP: Final = 10


class Due(Struct, gc=False):
    """One of the above, from this monotonic time on; or for a hold, until then."""

    action: int
    at: float = -inf


# Commands


class OrderCommand(Struct, gc=False):
    cl_ord_id: str
    attempt: int
    params: OrderParams
    orig_cl_ord_id: str | None
    order_id: str | None
    first_sent: float  # UTC; a resend has the same body
    sent: Instant
    stale_at: Instant | None  # its bytes must not reach the network after this


class NewOrder(OrderCommand):
    """35=D"""


class ReplaceRequest(OrderCommand):
    """35=G"""


class CancelRequest(OrderCommand):
    """35=F"""


class StatusRequest(Struct, eq=False):
    """35=H"""

    cl_ord_id: str
    order_id: str | None
    params: OrderParams
    asked_at: float
    order: int = 0  # the number of the order that asks
    number: int = 0  # among its questions
    control: int = 0  # the number of the order that is asked about, if it is another
    control_order_id: str | None = None  # which its answer should show; it is never sent
    own_id: str | None = None  # for a question that goes by `order_id` alone
    since: float | None = None  # UTC; when an order that may not exist was first sent
    may_predate: bool = False  # the venue may have had it before that, from an earlier store


Command = NewOrder | ReplaceRequest | CancelRequest | StatusRequest


# Inputs about one order, beside `ExecutionReport`


class Reject(Struct, kw_only=True):
    """It ends one attempt, and cannot be the answer to a status request."""

    cl_ord_id: str
    attempt: int | None = None  # None: the venue named only the ID
    why: Reason
    is_duplicate: bool = False
    is_temporary: bool = False
    order_is_gone: bool = False  # it hints that the order is no longer working
    shows_order: bool = False  # it gives a state for the order, which therefore exists
    ord_status: OrdStatus | None = None  # that state, in a 35=9
    orig_cl_ord_id: str | None = None
    order_id: str | None = None
    report: ExecutionReport | None = None  # if it is one


class OrderReject(Reject, kw_only=True):
    """35=8 with 150=8, 35=j or 35=3."""


class CancelReject(Reject, kw_only=True):
    """35=9 and its like: whatever ID it names, it is about a cancel or a replace."""


class OutcomeUnknown(Struct):
    """The answer to a request leaves its outcome open, could not be read, or will never come."""

    cl_ord_id: str
    why: Reason
    may_exist: bool = False
    attempt: int | None = None  # None: whichever is the latest


class NeverLeft(Struct):
    """Not a byte of this attempt reached the network."""

    cl_ord_id: str
    attempt: int
    why: str
    for_good: bool  # another attempt would fare no better


class Recheck(Struct):
    """A poll did not show the order, so it should be asked about."""

    cl_ord_id: str
    why: Reason | None = None  # if it is in doubt unless an answer confirms it


class ListedFills(Struct):
    """An order's fills as the venue lists them, known ones included."""

    reports: list[ExecutionReport]


class LegReport(Struct):
    """A 35=8 with MultiLegReportingType (442) 2."""

    report: ExecutionReport


class Copied(Struct):
    """It came on a drop copy, the session with this name."""

    inbound: list[ExecutionReport] | OrderReject  # one for each side of a trade
    source: str
    up_since: float  # the monotonic time of its last Logon or other gap


class Adoption(Struct):
    """A working order that this store did not send."""

    params: OrderParams
    cl_ord_id: str
    order_id: str | None
    reports: list[tuple[ExecutionReport, float]]  # the foreign ones, and when each came
    venues_account: str | None  # if only the venue names one, as it may on an order that names none


# Answers to a status request


class StatusReply(Struct):
    request: StatusRequest
    report: ExecutionReport


class StrayFill(NamedTuple):
    """A recent fill, on the side and in the symbol of an order that was not found."""

    order_id: str | None
    text: str


class OrderNotFound(Struct):
    request: StatusRequest
    evidence: Evidence
    is_verified: bool = True  # the lookup has the orders' credentials, or has found one of them
    recent_fills: tuple[StrayFill, ...] = ()
    position: Decimal | None = None  # the venue's, in the order's symbol
    clock_lag: float = 0.0  # how far its clock is behind ours, which delays an expiry
    as_of: float | None = None  # UTC by its clock, if it states how recent its state is


class AmbiguousReject(Struct):
    """It says "rejected", and may be the answer to a status request. So it ends no order."""

    cl_ord_id: str
    request: StatusRequest | None  # None: the question is from an earlier connection
    why: Reason
    may_be_real: bool  # it could also be the order's own reject
    shows_rejected_order: bool  # it has an OrderID, and a reason that is about an order


class StatusFailed(Struct):
    """This question will tell nothing."""

    request: StatusRequest
    why: str = ""
    is_answered: bool = True  # if not, the venue may yet answer it
    is_malformed: bool = False  # the venue takes no question in this form
    is_silence: bool = True  # if not, asking again at once may help


class LateAnswer(Struct):
    """To a question of an earlier connection. It counts for nothing, but closes that question."""

    cl_ord_id: str
    is_not_found: bool = False  # and is not marked as resent


# Inputs about the connection


class LoggedOn(Struct):
    """Only cancels may leave until `Ready`."""

    endpoints: frozenset[int]  # whose attempts its answers can speak for
    asks_over_fix: bool = False
    epoch: int = 0
    venue_utc: float | None = None  # what its clock shows
    contract_sizes: dict[str, Decimal] = {}  # by symbol, where the venue lists one that is not 1


class Ready(Struct):
    """All that was missed has been fetched."""


class Disconnected(Struct):
    why: Reason


class RoundTrip(Struct):
    """A Heartbeat has answered our TestRequest with this MsgSeqNum."""

    seq: int


class ReportsLost(Struct):
    """Reports may have been lost for good."""

    why: Reason


class GapFilled(Struct):
    """The venue did not resend some messages. Most skip only Heartbeats and the like."""


class GapFillBegan(Struct):
    """It comes ahead of the reports that waited behind a gap fill, and `GapFilled` after them."""


class SequenceProof(Struct):
    """The venue says that it never read our messages `begin` to `end`."""

    begin: int
    end: int
    proof: Reason


class ProofWithdrawn(Struct):
    """The venue has answered something that it said it never read."""

    proof: Reason


class CannotAsk(Struct):
    evidence: Evidence


class SeqNumTooLow(Struct):
    """The venue has seen messages that this store does not know of."""


class OpenOutsideHours(Struct):
    until: float  # UTC


Answer = StatusReply | OrderNotFound | StatusFailed
OrderInput = (
    ExecutionReport
    | Reject
    | OutcomeUnknown
    | NeverLeft
    | Recheck
    | ListedFills
    | Answer
    | AmbiguousReject
    | LateAnswer
    | LegReport
    | Copied
)
LinkInput = (
    LoggedOn
    | Ready
    | Disconnected
    | RoundTrip
    | ReportsLost
    | GapFillBegan
    | GapFilled
    | SequenceProof
    | ProofWithdrawn
    | CannotAsk
    | SeqNumTooLow
    | OpenOutsideHours
)
Input = OrderInput | LinkInput


class OrderFlow(Protocol):
    """An account, as its route sees it."""

    def pull(
        self, envelope: Envelope, now: Instant, least_urgent: int = ASK_WORKING
    ) -> Command | None:
        """The next thing to send, which is then taken to have left in this envelope."""

    def handle(self, inbound: Input, now: Instant) -> None: ...

    def set_calendar(self, calendar: Calendar) -> None: ...

    def why_closed(self, now: Instant) -> str | None: ...

    def has_open_question(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        """Whether a reject that names this could be the answer to a status request."""

    def was_asked_about(self, cl_ord_id: str | None, order_id: str | None = None) -> bool:
        """Whether a status request, answered or not, may have followed its only attempt."""

    def awaits_first_answer(self, cl_ord_id: str | None) -> bool:
        """Whether this is an unacknowledged order that was never asked about."""

    def still_asks(self, request: StatusRequest) -> bool: ...

    def live_orders(self) -> Iterable[OrderRecord]:
        """To read, never to change."""

    @property
    def is_halted(self) -> bool: ...

    @property
    def needs_round_trip(self) -> bool:
        """An attempt in doubt may still be on its way, so a TestRequest should follow it."""


class OrderRules(Protocol):
    """What a venue can express. Each method raises `InvalidRequest`."""

    def defaults_for(self, params: OrderParams) -> Defaults:
        """Check a new order, and say what the session adds to it."""

    def check_replace(self, params: OrderParams) -> None: ...

    def check_change(self, params: OrderParams, change: Amendment) -> None:
        """Whether a replace can give an order on these terms that `display_qty` and `tags`."""
