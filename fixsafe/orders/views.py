"""What callers get back, over HTTP and in process alike."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from itertools import repeat
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace
from simplefix import FixMessage

from fixsafe.messages import to_pairs
from fixsafe.orders import text
from fixsafe.orders.booked import add_fees
from fixsafe.orders.fills import Lot
from fixsafe.orders.model import (
    FINAL,
    Amendment,
    Fee,
    FillDetails,
    Instrument,
    Status,
    Tags,
    plain,
)
from fixsafe.orders.sightings import shown_id
from fixsafe.orders.state import OrderRecord, Request, RequestKind

Level = Literal["step", "recovery", "alert"]
Until = Literal["ack", "done"]
LinkStatus = Literal["queued", "sent", "in_doubt", "accepted", "rejected", "not_placed", "dropped"]
SessionState = Literal["disconnected", "connecting", "recovering", "ready", "closed", "stopped"]
Topic = Literal[  # of an alert. Those on the first line have an all-clear.
    "session", "logon", "stopped", "lookup", "cancel", "doubt", "halt", "standby", "postgres",
    "fills", "order", "foreign", "venue", "client", "cluster", "deadman", "reload",
]  # fmt: skip

BRIEF_CHAIN = 5

_SENT, _NO_TERMS = Status.SENT, Amendment("")
_NO_DETAILS = FillDetails()
_ANSWERED = FINAL | {Status.OPEN, Status.PARTIALLY_FILLED}

to_json = msgspec.json.Encoder(enc_hook=to_pairs, decimal_format=plain).encode


class _View(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Fill(_View, frozen=True):
    exec_id: str | None
    qty: Decimal
    price: Decimal | None
    at: datetime
    inferred: bool
    fees: tuple[Fee, ...] | None  # None, here and below: the venue did not say
    market: str | None
    liquidity: Literal["maker", "taker"] | None
    trade_date: str | None
    settle_date: str | None
    tags: Tags  # the report's other fields


class LegFill(Fill, frozen=True):
    """Of one leg of a spread. It counts toward no total and no position."""

    symbol: str | None
    side: str | None


class ChainLink(_View, frozen=True):
    kind: RequestKind
    key: str | None
    cl_ord_id: str | None
    orig_cl_ord_id: str | None
    status: LinkStatus
    reason: str | None
    attempts: int
    qty: Decimal | None
    price: Decimal | None
    stop_price: Decimal | None
    display_qty: Decimal | None = None
    tags: Tags = ()


class StandardNames(_View, frozen=True):
    """What an order is, if it was placed under names of its profile's own."""

    side: str
    type: str | None
    tif: str | None


class OrderSummary(_View, frozen=True):
    key: str
    session: str
    symbol: str
    side: str
    type: str | None
    qty: Decimal
    price: Decimal | None
    stop_price: Decimal | None
    tif: str | None
    expire_time: datetime | None
    account: str | None
    post_only: bool
    display_qty: Decimal | None
    instrument: Instrument | None
    max_age: float | None
    tags: Tags
    created_at: datetime
    status: Status
    pending: Literal["cancel", "replace"] | None
    cl_ord_id: str | None
    order_id: str | None
    filled_qty: Decimal
    avg_price: Decimal | None
    reason: str | None
    reason_code: str | None
    reduce_only: bool
    like: StandardNames | None
    label: str | None

    def reached(self, until: Until) -> bool:
        return reached(self, until)


class Order(OrderSummary, frozen=True):
    fills: list[Fill]
    chain: list[ChainLink]  # the first link and the latest; `Gateway.chain` has them all
    created: bool = False  # this very call made the order
    legs: tuple[LegFill, ...] = ()


class OrderPage(_View, frozen=True):
    orders: list[Order]
    next: str | None


class Step(_View, frozen=True):
    """One line of an order's story."""

    at: datetime
    level: Level
    text: str
    code: str
    evidence: int | None  # the journal position of the message that it rests on
    who: str | None = None  # asked for it


class Trade(_View, frozen=True):
    """A fill, or a change to one. `qty` is signed, so an order's trades add up to its fills."""

    kind: str  # fill, bust, correction or inferred
    exec_id: str | None
    ref_exec_id: str | None
    qty: Decimal
    price: Decimal | None
    at: datetime
    fees: tuple[Fee, ...] | None  # signed as `qty` is
    market: str | None
    liquidity: Literal["maker", "taker"] | None
    trade_date: str | None
    settle_date: str | None
    tags: Tags  # the report's other fields


class ForeignReport(_View, frozen=True):
    """On an order that this store did not send."""

    cl_ord_id: str | None
    order_id: str | None
    symbol: str | None
    side: str | None
    qty: Decimal | None
    price: Decimal | None
    account: str | None
    status: str
    filled_qty: Decimal | None
    avg_price: Decimal | None
    trade: Trade | None
    forgotten: bool  # an earlier life of this store sent it


class Adjustment(_View, frozen=True):
    key: str
    at: datetime
    session: str
    account: str | None
    symbol: str
    instrument: Instrument | None
    suffix: str | None
    qty: Decimal  # what it added
    net_qty: Decimal  # the position after it
    price: Decimal | None
    note: str
    created: bool = False
    label: str | None = None  # if so, `net_qty` is its part


class Reload(_View, frozen=True):
    changed: dict[str, tuple[str | None, str | None]]  # by key: before and after; None is unset
    needs_restart: list[str]  # the keys that differ too, and were not applied


class Event(_View, frozen=True):
    id: int
    at: datetime
    type: Literal[
        "order", "session", "foreign", "halt", "cluster", "adjustment", "message", "deadman",
        "reload",
    ]  # fmt: skip
    session: str | None
    text: str
    alert: bool
    key: str | None = None
    order: OrderSummary | None = None
    trades: list[Trade] | None = None
    state: SessionState | None = None
    halted: bool | None = None
    report: ForeignReport | None = None
    adjustment: Adjustment | None = None
    message: FixMessage | None = None
    topic: Topic | None = None  # on an alert and on its all-clear, as is `over`
    over: bool | None = None
    label: str | None = None
    reload: Reload | None = None
    who: str | None = None


class HaltState(_View, frozen=True):
    halted: bool
    since: datetime | None
    reason: str | None
    session: str | None = None  # if the fields above are about that one
    sessions: "tuple[HaltState, ...]" = ()  # those with a halt of their own


class Deadman(_View, frozen=True):
    label: str
    seconds: float
    fires_at: datetime | None
    has_fired: bool  # since the call before, so the label's orders were canceled


class SessionInfo(_View, frozen=True):
    name: str
    state: SessionState
    next_out: int
    next_in: int
    reason: str | None
    drop_copy_of: str | None = None  # if so, it takes no orders
    halted: bool = False  # by its own halt or the gateway's
    session: str | None = None  # of a FIX client: where its orders go


class ClusterInfo(_View, frozen=True):
    role: Literal["leader", "standby"]
    term: int
    leader: str | None  # its URL
    behind: int  # journal entries that this node has yet to copy


class Heartbeat(_View, frozen=True):
    """A venue's answer to a TestRequest."""

    test_id: str
    seconds: float


class Position(_View, frozen=True):
    """Quantities are signed: sells count down. Buys and sells in doubt are also given apart."""

    session: str
    account: str | None
    symbol: str
    instrument: Instrument | None
    suffix: str | None
    net_qty: Decimal
    in_doubt_qty: Decimal
    in_doubt_buy_qty: Decimal
    in_doubt_sell_qty: Decimal
    avg_cost: Decimal | None  # without fees; None if flat, or if part of it has no known price
    fees: tuple[Fee, ...]  # ever paid
    label: str | None = None  # only if that label's part was asked for


class LoggedMessage(_View, frozen=True):
    position: int  # in the journal
    at: datetime
    session: str
    direction: Literal["in", "out"]
    data: bytes  # masked


def reached(order: OrderSummary | OrderRecord, until: Until) -> bool:
    """`ack`: the venue has answered all that was asked. `done`: the order is final."""
    return order.status in (_ANSWERED if until == "ack" else FINAL) and not order.pending


@lru_cache(maxsize=64)  # a turn's orders share their time
def moment(utc: float) -> datetime:
    return datetime.fromtimestamp(utc, UTC)


def view_summary(order: OrderRecord) -> OrderSummary:
    fields = astuple(view_order(order, with_details=False))
    return OrderSummary(*fields[: len(OrderSummary.__struct_fields__)])


def view_order(
    order: OrderRecord, created: bool = False, is_brief: bool = False, with_details: bool = True
) -> Order:
    """A brief one has only the first link and the latest few, for callers who quote all day."""
    params, links = order.params, order.chain
    if is_brief and len(links) > BRIEF_CHAIN:
        links = (links[0], *links[1 - BRIEF_CHAIN :])
    code, reason = text.reason_of(order) or (None, None)
    view = Order(  # with over 30 arguments, Python would first build a list of them
        order.key,
        order.session,
        params.symbol,
        params.side,
        params.type,
        params.qty,
        params.price,
        params.stop_price,
        params.tif,
        params.expire_time,
        params.account,
        params.post_only,
        params.display_qty,
        params.instrument,
        params.max_age,
        params.tags,
        moment(order.created_at),
        order.status,
        order.pending,
        order.cl_ord_id,
        order.order_id,
        order.filled_qty,
        order.avg_price if order.filled_qty else None,
        reason,
        code and code.value,
        params.reduce_only,
        None,
        params.label,
        _view_fills(order) if (order.filled_qty or order.fills.lots) and with_details else [],
        list(map(view_link, repeat(order), links)) if with_details else [],
    )
    if created or order.legs:
        view = replace(view, created=created, legs=_view_legs(order) if order.legs else ())
    if params.own:
        side, kind, tif = params.names
        like = StandardNames(params.side, params.type, params.tif)
        return replace(view, side=side, type=kind, tif=tif, like=like)
    return view


def view_link(order: OrderRecord, request: Request) -> ChainLink:
    asked, attempts, reason = request.params or request.change or _NO_TERMS, request.attempts, None
    status: LinkStatus
    if request.outcome:
        status, reason = request.outcome, text.explain(request.why) if request.why else None
    elif order.status is _SENT and request.index == 0:
        status = "sent"
    elif doubt := text.doubt_of(order, request):
        status, reason = "in_doubt", doubt[1]
    else:
        status = "sent" if request.is_awaited else "queued"
    return ChainLink(
        request.kind,
        order.key if request.index == 0 else request.change.key if request.change else None,
        request.cl_ord_id,
        request.orig_cl_ord_id,
        status,
        reason,
        len(attempts),
        asked.qty,
        asked.price,
        asked.stop_price,
        asked.display_qty,
        asked.tags,
    )


def inferred_fill(order: OrderRecord) -> Lot | None:
    return order.fills.inferred(order.filled_qty, order.avg_price)


def _view_fills(order: OrderRecord) -> list[Fill]:
    lots = (*order.fills.lots, inferred_fill(order))
    return [Fill(*_fill_fields(lot, order)) for lot in lots if lot and lot.qty]


def _view_legs(order: OrderRecord) -> tuple[LegFill, ...]:
    legs = (leg for leg in order.legs if leg.lot.qty)
    return tuple(LegFill(*_fill_fields(leg.lot, order), leg.symbol, leg.side) for leg in legs)  # type: ignore[call-arg]


def _fill_fields(lot: Lot, order: OrderRecord) -> tuple[Any, ...]:
    at = moment(lot.at or order.created_at)
    return shown_id(lot.exec_id), lot.qty, lot.price, at, not lot.exec_id, *_shown(lot.details)


def view_trade(kind: str, lot: Lot, ref_exec_id: str | None = None) -> Trade:
    """One that takes a fill back also takes back its fees."""
    fees, *rest = _shown(lot.details)
    if fees and lot.qty < 0:
        fees = add_fees((), fees, -1)
    ids = shown_id(lot.exec_id), shown_id(ref_exec_id)
    return Trade(kind, *ids, lot.qty, lot.price, moment(lot.at), fees, *rest)


def _shown(details: FillDetails | None) -> tuple[Any, ...]:
    one = details or _NO_DETAILS
    return one.fees, one.market, one.liquidity, one.trade_date, one.settle_date, one.tags
