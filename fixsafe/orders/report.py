"""What a venue says about an order, in words that every route shares."""

from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class Kind(StrEnum):
    """Why a report was sent."""

    UPDATE = "update"  # accepted, pending, canceled, expired: the state says it all
    STATUS = "status"  # a reply to a question
    FILL = "fill"
    BUST = "bust"
    CORRECTION = "correction"
    REPLACED = "replaced"
    RESTATED = "restated"
    REFUSAL = "refusal"


# Only these may move CumQty back.
ADJUSTMENTS = frozenset({Kind.BUST, Kind.CORRECTION, Kind.RESTATED})


class State(StrEnum):
    """Where the venue says that the order stands."""

    WORKING = "working"
    PENDING_NEW = "pending new"
    PENDING_CANCEL = "pending cancel"
    PENDING_REPLACE = "pending replace"
    DONE_FOR_DAY = "done for the day"
    FILLED = "filled"
    CANCELED = "canceled"
    EXPIRED = "expired"
    REJECTED = "rejected"


class Report(Struct, omit_defaults=True, gc=False):
    kind: Kind
    state: State
    evidence: str  # names the message, for the order's story
    cl_ord_id: str | None = None
    orig_cl_ord_id: str | None = None
    order_id: str | None = None
    exec_id: str | None = None
    ref_exec_id: str | None = None
    symbol: str | None = None
    side: str | None = None
    qty: Decimal | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    cum_qty: Decimal | None = None
    leaves_qty: Decimal | None = None
    avg_price: Decimal | None = None
    last_qty: Decimal | None = None
    last_price: Decimal | None = None
    at: float | None = None
    text: str | None = None
    repeat: bool = False  # the venue may have said this before, so it may be out of date

    @property
    def standing(self) -> "Standing":
        return Standing(self.state, self.cum_qty, self.qty, self.price, self.order_id)


class Standing(NamedTuple):
    """All in which one answer to a poll can differ from the last."""

    state: State
    cum_qty: Decimal | None
    qty: Decimal | None
    price: Decimal | None
    order_id: str | None
