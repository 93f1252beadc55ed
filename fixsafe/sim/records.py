"""What the venue keeps and what it answers, free of any FIX version. All of it is immutable."""

import math
from decimal import Context, Decimal
from enum import IntEnum, StrEnum

from msgspec import Struct

from fixsafe.sim.faults import FaultKind
from fixsafe.wire.message import Message

ZERO = Decimal(0)
_FIX_FLOAT = Context(prec=15)  # the significant digits that every FIX engine must take
_NO_MESSAGE = Message(b"", {}, None)  # of a request that came by HTTP

Fields = dict[int, str | None]  # a field without a value is left out
Number = Decimal | int | str


class Side(StrEnum):
    BUY = "buy"
    SELL = "sell"
    BUY_MINUS = "buy_minus"
    SELL_PLUS = "sell_plus"
    SELL_SHORT = "sell_short"
    SELL_SHORT_EXEMPT = "sell_short_exempt"


class State(StrEnum):
    OPEN = "open"
    PARTIALLY_FILLED = "partially_filled"
    FILLED = "filled"
    CANCELED = "canceled"
    DONE_FOR_DAY = "done_for_day"
    REFUSED = "refused"


class Terms(Struct, frozen=True):
    symbol: str
    side: Side
    qty: Decimal
    type: str  # as `requests.TYPES` and `TIFS` name them
    tif: str
    price: Decimal | None = None
    stop_price: Decimal | None = None
    account: str | None = None
    exec_inst: str | None = None  # of a pegged order
    reduce_only: bool = False

    @property
    def sign(self) -> int:
        return 1 if self.side in (Side.BUY, Side.BUY_MINUS) else -1

    def triggers(self, market: Decimal) -> bool:
        return self.stop_price is None or self.sign * (market - self.stop_price) >= 0

    def crosses(self, market: Decimal) -> bool:
        is_within = self.price is None or self.sign * (self.price - market) >= 0
        return is_within and self.triggers(market)


class SimFill(Struct, frozen=True):
    exec_id: str  # of the fill, or of its latest correction
    qty: Decimal
    price: Decimal
    is_maker: bool = False


class SimOrder(Struct, frozen=True):
    """An order at one moment. Times are Unix times."""

    client: str
    order_id: str
    chain: tuple[str, ...]  # every accepted ClOrdID, oldest first
    terms: Terms
    arrived_at: float
    changed_at: float
    state: State = State.OPEN
    filled_qty: Decimal = ZERO
    fills: tuple[SimFill, ...] = ()
    reason: str | None = None  # why it was rejected

    @property
    def cl_ord_id(self) -> str:
        return self.chain[-1]

    @property
    def is_open(self) -> bool:
        return self.state in (State.OPEN, State.PARTIALLY_FILLED)

    @property
    def leaves_qty(self) -> Decimal:
        return self.terms.qty - self.filled_qty if self.is_open else ZERO

    @property
    def filled_value(self) -> Decimal:
        return sum((fill.qty * fill.price for fill in self.fills), ZERO)

    @property
    def avg_price(self) -> Decimal:
        return _FIX_FLOAT.divide(self.filled_value, self.filled_qty) if self.fills else ZERO


class OrderRequest(Struct, frozen=True):
    """A client's D, F, G or H, or a request of a venue's own. An ID or symbol can be empty."""

    msg_type: str
    cl_ord_id: str
    symbol: str
    side: Side | None
    arrived_at: float
    terms: Terms | None  # D and G
    orig_cl_ord_id: str | None = None
    order_id: str | None = None
    status_req_id: str | None = None
    poss_resend: bool = False
    message: Message = _NO_MESSAGE
    connection: int = 0
    post_only: bool = False
    expires_at: float = math.inf


class SimExecType(StrEnum):
    """Why a report is sent. The values are ExecType (150) in FIX 4.4."""

    PENDING_NEW = "A"
    NEW = "0"
    FILL = "F"
    CORRECTION = "G"
    BUST = "H"
    PENDING_CANCEL = "6"
    CANCELED = "4"
    PENDING_REPLACE = "E"
    REPLACED = "5"
    DONE_FOR_DAY = "3"
    REJECTED = "8"
    RESTATED = "D"
    STATUS = "I"


class OrdRejReason(IntEnum):
    BROKER_OPTION = 0
    UNKNOWN_SYMBOL = 1
    UNKNOWN_ORDER = 5
    DUPLICATE = 6
    INCORRECT_QUANTITY = 13
    WOULD_CROSS = 99


class CxlRejReason(IntEnum):
    TOO_LATE = 0
    UNKNOWN_ORDER = 1
    BROKER_OPTION = 2
    DUPLICATE = 6
    OTHER = 99


class ExecReport(Struct, frozen=True):
    """35=8. `order` is None if the venue knows of none; `request` is None if unsolicited."""

    event: SimExecType
    exec_id: str
    order: SimOrder | None
    request: OrderRequest | None = None
    fill: SimFill | None = None
    exec_ref_id: str | None = None
    reason: OrdRejReason | None = None
    text: str | None = None


class OrderCancelReject(Struct, frozen=True):
    """35=9."""

    request: OrderRequest
    order: SimOrder | None
    reason: CxlRejReason
    text: str


class RawReply(Struct, frozen=True):
    """A reply that is in the venue's own words already, and changes no order."""

    request: OrderRequest
    msg_type: str
    fields: Fields
    refuses: bool = False  # as `Venue.refusals` counts: not a duplicate, not a time-out
    violation: bool = False  # a correct client would never have sent the request


Reply = ExecReport | OrderCancelReject | RawReply


# What the venue hands to whoever runs it.


class WriteBytes(Struct, frozen=True):
    connection: int
    data: bytes


class HangUp(Struct, frozen=True):
    """Close the connection once what was written has left."""

    connection: int


class Note(Struct, frozen=True):
    """A line for a person. It can hold a client's text, so escape it for where it is shown."""

    client: str | None
    text: str


class OrderChanged(Struct, frozen=True):
    """An order was made or has changed."""

    order: SimOrder


Output = WriteBytes | HangUp | Note | OrderChanged


class Traffic(Struct, frozen=True):
    """A message that came in or went out, at a Unix time, and the fault that struck it."""

    at: float
    message: Message
    fault: FaultKind | None = None
