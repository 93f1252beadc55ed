"""The words that callers, venues and the core share: numbers, order parameters and reports."""

import re
from datetime import datetime
from decimal import Context, Decimal
from enum import StrEnum
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.orders.reasons import Evidence

DIGITS_MAX = 18  # on each side of the decimal point, in a caller's number
ZERO = Decimal(0)
# The thread's own context would round at 28 digits, and a host program may have changed it.
EXACT = Context(prec=200)
AVERAGE = Context(prec=20)

_NUMBER = re.compile(r"-?(?:[0-9]{1,64}(?:\.[0-9]{0,64})?|\.[0-9]{1,64})(?:[eE][-+]?[0-9]{1,2})?")


@lru_cache(maxsize=1024)
def read_number(text: str) -> Decimal | None:
    """Stricter than `Decimal`, which also takes NaN, `1_000`, blanks and any exponent."""
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def plain(number: Decimal) -> str:
    return format(number, "f")


# What callers ask for

Side = Literal["buy", "sell", "sell_short"]
OrderType = Literal["market", "limit", "stop", "stop_limit"]
TimeInForce = Literal["day", "gtc", "ioc", "fok", "gtd", "opg", "cls"]
IMMEDIATE = ("ioc", "fok")
Tags = tuple[tuple[int, str], ...]


class _Body(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    pass


class Instrument(_Body, frozen=True):
    security_id: str | None = None
    security_id_source: str | None = None
    security_type: str | None = None
    exchange: str | None = None
    currency: str | None = None
    expiry: str | None = None  # YYYYMM or YYYYMMDD
    strike: Decimal | None = None
    put_or_call: Literal["put", "call"] | None = None


class OwnNames(Struct, frozen=True, array_like=True, gc=False):
    """Those of an order's side, type and time in force that only its profile knows."""

    side: str | None
    type: str | None
    tif: str | None
    values: Tags  # by which they go to the venue, whatever becomes of the profile


class OrderParams(_Body, frozen=True):
    """An order's body: as submitted, or with the defaults filled in.

    As submitted, `side`, `type` and `tif` may be a profile's own names. Once it is completed they
    are the standard ones that those are like, so no rule needs to know any other.
    """

    symbol: str
    side: str
    qty: Decimal
    session: str | None = None
    type: str | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    tif: str | None = None
    expire_time: datetime | None = None
    account: str | None = None
    post_only: bool = False
    display_qty: Decimal | None = None
    instrument: Instrument | None = None
    max_age: float | None = None
    tags: Tags = ()
    label: str | None = None  # the strategy; it is never sent
    reduce_only: bool = False
    own: OwnNames | None = None  # no caller gives it

    @property
    def names(self) -> tuple[str, str | None, str | None]:
        """The side, type and time in force, as the caller knows them."""
        own = self.own or _NO_OWN_NAMES
        return own.side or self.side, own.type or self.type, own.tif or self.tif

    @property
    def lasts(self) -> bool:
        """It outlives the day."""
        return self.tif in ("gtc", "gtd")

    def amended(
        self, qty: Decimal | None, price: Decimal | None, stop_price: Decimal | None
    ) -> "OrderParams":
        """With the given values. A price that the order's type lacks stays out."""
        return replace(
            self,
            qty=self.qty if qty is None else qty,
            price=self.price if None in (price, self.price) else price,
            stop_price=self.stop_price if None in (stop_price, self.stop_price) else stop_price,
        )

    def changed_by(self, change: "Amendment") -> "OrderParams":
        params = self.amended(change.qty, change.price, change.stop_price)
        if change.display_qty is not None:
            params = replace(params, display_qty=change.display_qty)
        elif params.display_qty and params.display_qty > params.qty:
            params = replace(params, display_qty=params.qty)
        return replace(params, tags=merge_tags(self.tags, change.tags)) if change.tags else params

    def completed(self, defaults: "Defaults") -> "OrderParams":
        params = replace(
            self,
            session=defaults.session,
            type=defaults.type,
            tif=defaults.tif,
            account=defaults.account,
            max_age=self.max_age or defaults.max_age,
            tags=self.tags if defaults.tags is None else defaults.tags,
        )
        return replace(params, side=defaults.side, own=defaults.own) if defaults.own else params


_NO_OWN_NAMES = OwnNames(None, None, None, ())


class Defaults(Struct, frozen=True, array_like=True, gc=False):
    """What the session adds to an order as submitted."""

    session: str
    type: str | None
    tif: str | None
    max_age: float | None
    account: str | None = None
    tags: Tags | None = None  # the order's own together with the session's, if that has any
    own: OwnNames | None = None
    side: str = ""  # only with `own`


class Amendment(_Body, frozen=True):
    """The body of a replace. `qty` is the new total, fills included."""

    key: str
    qty: Decimal | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    display_qty: Decimal | None = None
    tags: Tags = ()  # the order's others stay


class Resolution(_Body, frozen=True):
    """A person's verdict on an order in doubt."""

    status: Literal["not_placed", "rejected", "open", "filled", "canceled", "expired"]
    note: str
    filled_qty: Decimal | None = None
    avg_price: Decimal | None = None
    order_id: str | None = None
    replaced: bool | None = None  # the replace that is in doubt, or was resolved, took effect


class AdjustmentParams(_Body, frozen=True):
    """A change to a position that no fill explains: `qty` is added, or the position is `set`."""

    symbol: str
    note: str
    qty: Decimal | None = None
    set: Decimal | None = None
    price: Decimal | None = None  # with `set`, the average cost
    session: str | None = None
    account: str | None = None
    instrument: Instrument | None = None
    suffix: str | None = None
    is_default_account: bool = False  # it makes `account` its session's default
    label: str | None = None  # it changes that label's part, and the total by as much


def differences(one: Struct, other: Struct) -> list[str]:
    """The names of the fields in which two bodies differ."""
    names = []
    for name in one.__struct_fields__:
        ours, theirs = getattr(one, name), getattr(other, name)
        if isinstance(ours, Instrument) and theirs:
            names += [f"{name}.{inner}" for inner in differences(ours, theirs)]
        elif ours != theirs and not (name == "tags" and _are_same_tags(ours, theirs)):
            names.append(name)
    return names


def merge_tags(old: Tags, new: Tags) -> Tags:
    """Values change in place. With a tag that is new or repeats, all of `new` comes last."""
    given = dict(new)
    if sorted(tag for tag, _ in old if tag in given) == sorted(given) and len(given) == len(new):
        return tuple((tag, given.get(tag, value)) for tag, value in old)
    return tuple(pair for pair in old if pair[0] not in given) + new


def _are_same_tags(one: Tags, other: Tags) -> bool:
    """Their order matters only once a tag repeats, as in a group."""
    return len(dict(one)) == len(one) and sorted(one) == sorted(other)


# What callers see


class Status(StrEnum):
    QUEUED = "queued"
    SENT = "sent"
    IN_DOUBT = "in_doubt"
    OPEN = "open"
    PARTIALLY_FILLED = "partially_filled"
    FILLED = "filled"
    CANCELED = "canceled"
    REJECTED = "rejected"
    EXPIRED = "expired"
    NOT_PLACED = "not_placed"


FINAL = frozenset(
    {Status.FILLED, Status.CANCELED, Status.REJECTED, Status.EXPIRED, Status.NOT_PLACED}
)


# What venues say


class ExecType(StrEnum):
    """Why a report was sent (150)."""

    UPDATE = "update"  # new, pending, canceled, expired: OrdStatus says it all
    STATUS = "status"  # the reply to a status request
    TRADE = "fill"
    BUST = "bust"
    CORRECTION = "correction"
    REPLACED = "replaced"
    RESTATED = "restated"
    RENEWED = "renewed"  # a GTC order restated for a new day (378=1)
    CORPORATE_ACTION = "corporate action"  # restated for one (378=0)
    REJECTED = "rejected"


class OrdStatus(StrEnum):
    """Where the venue says that the order stands (39)."""

    WORKING = "working"
    PENDING_NEW = "pending new"
    PENDING_CANCEL = "pending cancel"
    PENDING_REPLACE = "pending replace"
    DONE_FOR_DAY = "done for the day"
    FILLED = "filled"
    CANCELED = "canceled"
    EXPIRED = "expired"
    REJECTED = "rejected"
    UNKNOWN = "in a state that is not understood"


PENDING = frozenset({OrdStatus.PENDING_NEW, OrdStatus.PENDING_CANCEL, OrdStatus.PENDING_REPLACE})
LIVE = PENDING | {OrdStatus.WORKING}
CUT_SHORT = frozenset({OrdStatus.CANCELED, OrdStatus.EXPIRED})  # no fill follows them
ENDED_UNFILLED = CUT_SHORT | {OrdStatus.DONE_FOR_DAY}
RESTATEMENTS = frozenset({ExecType.RESTATED, ExecType.RENEWED, ExecType.CORPORATE_ACTION})
REVISIONS = frozenset({ExecType.BUST, ExecType.CORRECTION})  # of one fill
ADJUSTMENTS = REVISIONS | {ExecType.CORPORATE_ACTION}  # only these may take fills away


class Fee(Struct, frozen=True, gc=False):
    amount: Decimal  # a rebate is negative
    currency: str | None
    kind: str  # commission, exchange, tax and so on


class FillDetails(Struct, frozen=True, array_like=True, gc=False):
    """What a venue says of a fill beside its quantity and price. None: it did not say."""

    fees: tuple[Fee, ...] | None = None
    market: str | None = None
    liquidity: Literal["maker", "taker"] | None = None
    trade_date: str | None = None  # YYYY-MM-DD
    settle_date: str | None = None
    tags: Tags = ()
    base: str | None = None  # the coin that was traded; a fee in it comes off the position
    is_cumulative: bool = False  # `fees` are the whole order's so far
    ends_day: bool = False  # a later report has stated the fees of the fills up to this one
    guessed: tuple[Fee, ...] = ()  # those of `fees` that take the value for quantity times price
    covers: Literal["order", "day", "either"] | None = None  # on 150=B or 3: which fills `fees` do
    has_copys_fees: bool = False  # they give way to any that the session states


class Sighting(Struct, frozen=True, array_like=True, gc=False):
    """How a fill was reported, in an account with a drop copy. The other report must fit it."""

    qty: Decimal | None
    price: Decimal | None
    cum_qty: Decimal | None
    aliases: tuple[str, ...] = ()  # by which a revision may name it, beside its ExecID
    follows_gap: bool = False  # the drop copy has had a gap in the order's life
    is_repeat: bool = False  # a bust or a correction that is not to be applied
    is_set_aside: bool = False  # not booked: the session's fills may account for it
    uncounted: Decimal = ZERO  # taken to be in the total already, although no CumQty says so
    running_qty: Decimal | None = None  # for want of a CumQty: the copy's fills up to this one
    follows_revision: bool = False  # by its CumQty, one that the drop copy has missed
    predates_renewal: bool = False  # so its CumQty has what was carried in it
    fees: tuple[Fee, ...] = ()  # its own


class ExecutionReport(Struct, omit_defaults=True, gc=False):
    """A 35=8, or what a REST venue says in its place."""

    exec_type: ExecType
    ord_status: OrdStatus
    evidence: Evidence
    cl_ord_id: str | None = None
    orig_cl_ord_id: str | None = None
    order_id: str | None = None
    symbol: str | None = None
    side: str | None = None
    qty: Decimal | None = None
    price: Decimal | None = None
    stop_price: Decimal | None = None
    cum_qty: Decimal | None = None
    leaves_qty: Decimal | None = None
    avg_price: Decimal | None = None
    text: str | None = None
    poss_resend: bool = False  # 97=Y, or we judge it as old; PossDup (43) alone does not set it
    exec_id: str | None = None
    ref_exec_id: str | None = None
    last_qty: Decimal | None = None
    last_price: Decimal | None = None
    at: float | None = None  # TransactTime (60)
    details: FillDetails | None = None
    sighting: Sighting | None = None
    aliases: tuple[str, ...] = ()  # a 35=AE's other IDs for its trade
    type: str | None = None  # these six are read only for an order that is not ours
    tif: str | None = None
    own_side: str | None = None  # the profile's name, where that is no standard one
    account: str | None = None
    instrument: Instrument | None = None
    suffix: str | None = None
    sent_at: float | None = None  # OrigSendingTime (122), or else a trade's SendingTime (52)

    @property
    def is_repeat(self) -> bool:
        return self.sighting is not None and self.sighting.is_repeat
