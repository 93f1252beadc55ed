"""What callers get back, over HTTP and in process alike."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fixsafe.orders import order as core
from fixsafe.orders.halt import Halt
from fixsafe.orders.ledger import Execution
from fixsafe.orders.numbers import plain
from fixsafe.orders.order import FINAL, Level, RequestKind, Status
from fixsafe.orders.terms import Instrument, OrderType, Side, Tags, TimeInForce

Until = Literal["ack", "done"]
SessionState = Literal["disconnected", "connecting", "recovering", "ready", "closed", "stopped"]

_WORKING = frozenset({Status.OPEN, Status.PARTIALLY_FILLED})

to_json = msgspec.json.Encoder(decimal_format=plain).encode


class _View(Struct, frozen=True, omit_defaults=True, gc=False):
    pass


class Fill(_View, frozen=True):
    exec_id: str | None
    qty: Decimal
    price: Decimal | None
    at: datetime
    inferred: bool


class ChainLink(_View, frozen=True):
    kind: RequestKind
    key: str | None
    cl_ord_id: str | None
    orig_cl_ord_id: str | None
    status: Literal["queued", "sent", "in_doubt", "accepted", "rejected", "not_placed", "dropped"]
    reason: str | None
    attempts: int
    qty: Decimal | None
    price: Decimal | None
    stop_price: Decimal | None


class OrderSummary(_View, frozen=True):
    key: str
    session: str
    symbol: str
    side: Side
    type: OrderType | None
    qty: Decimal
    price: Decimal | None
    stop_price: Decimal | None
    tif: TimeInForce | None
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

    def reached(self, until: Until) -> bool:
        return reached(self.status, self.pending, until)


class Order(OrderSummary, frozen=True):
    fills: list[Fill]
    chain: list[ChainLink]
    created: bool = False  # this very call made the order


class OrderPage(_View, frozen=True):
    orders: list[Order]
    next: str | None


class Step(_View, frozen=True):
    """One line of an order's story."""

    at: datetime
    level: Level
    text: str


class Trade(_View, frozen=True):
    """A fill, or a change to one, as the venue reported it."""

    kind: str
    exec_id: str | None
    ref_exec_id: str | None
    qty: Decimal | None
    price: Decimal | None
    at: datetime


class Event(_View, frozen=True):
    id: int
    at: datetime
    type: Literal["order", "session", "foreign", "halt"]
    session: str | None
    text: str
    alert: bool
    key: str | None = None
    order: OrderSummary | None = None
    trades: list[Trade] | None = None
    state: SessionState | None = None
    halted: bool | None = None


class HaltState(_View, frozen=True):
    halted: bool
    since: datetime | None
    reason: str | None


class SessionInfo(_View, frozen=True):
    name: str
    state: SessionState
    next_out: int
    next_in: int
    reason: str | None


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
    net_qty: Decimal
    in_doubt_qty: Decimal
    in_doubt_buy_qty: Decimal
    in_doubt_sell_qty: Decimal


class LoggedMessage(_View, frozen=True):
    position: int  # in the journal
    at: datetime
    session: str
    direction: Literal["in", "out"]
    data: bytes  # masked


def reached(status: Status, pending: str | None, until: Until) -> bool:
    """`ack`: the venue has answered all that was asked. `done`: the order is final."""
    if pending:
        return False
    return status in FINAL or (until == "ack" and status in _WORKING)


@lru_cache(maxsize=64)  # a turn's orders share their time
def moment(utc: float) -> datetime:
    return datetime.fromtimestamp(utc, UTC)


def view_summary(order: core.OrderRecord) -> OrderSummary:
    return OrderSummary(*_summary_fields(order))


def view_order(order: core.Order, created: bool = False) -> Order:
    fills = [
        Fill(lot.exec_id, lot.qty, lot.price, moment(lot.at or order.created_at), not lot.exec_id)
        for lot in order.ledger.lots(order.filled_qty, order.avg_price)
    ]
    chain = [_view_link(order, request) for request in order.chain]
    fields: tuple[Any, ...] = (*_summary_fields(order), fills, chain, created)
    return Order(*fields)


def view_halt(halt: Halt | None) -> HaltState:
    return (
        HaltState(True, moment(halt.since), halt.reason) if halt else HaltState(False, None, None)
    )


def view_trade(done: Execution) -> Trade:
    return Trade(done.kind, done.exec_id, done.ref_exec_id, done.qty, done.price, moment(done.at))


def _summary_fields(order: core.OrderRecord) -> tuple[Any, ...]:
    terms = order.terms
    return (
        order.key,
        order.session,
        terms.symbol,
        terms.side,
        terms.type,
        terms.qty,
        terms.price,
        terms.stop_price,
        terms.tif,
        terms.expire_time,
        terms.account,
        terms.post_only,
        terms.display_qty,
        terms.instrument,
        terms.max_age,
        terms.tags,
        moment(order.created_at),
        order.status,
        order.pending,
        order.cl_ord_id,
        order.order_id,
        order.filled_qty,
        order.avg_price,
        order.reason,
    )


def _view_link(order: core.Order, request: core.Request) -> ChainLink:
    asked = request.terms or request.change
    return ChainLink(
        request.kind,
        request.change.key if request.change else order.key if request.kind == "new" else None,
        request.cl_ord_id,
        request.orig_cl_ord_id,
        request.outcome
        or ("in_doubt" if request.doubt else "sent" if request.awaited else "queued"),
        request.reason or (None if request.outcome else request.doubt),
        len(request.attempts),
        asked.qty if asked else None,
        asked.price if asked else None,
        asked.stop_price if asked else None,
    )
