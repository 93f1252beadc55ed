"""What the venues' APIs have in common. A subclass adds one venue's paths, shapes and codes."""

import hmac
import math
import re
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal
from enum import Enum, auto
from typing import Any, ClassVar, Literal

import msgspec

from fixsafe.sim.records import ZERO, Order, Side, State, Terms
from fixsafe.sim.rest.messages import Kind, Received, Reply, Request
from fixsafe.sim.rest_book import RestBook, Trade

HOUR, DAY = 3600, 86400
AMOUNT_STEP = Decimal("0.001")
CASH, COINS = Decimal(1_000_000), Decimal(1000)  # what an account starts with
KEY = "sim-key"
SECRET = "c2ltLXNlY3JldC0x"  # base64 for Kraken; unpadded, or ccxt would sign a JWT for Coinbase

Json = dict[str, Any]
Unique = Literal["never", "open", "remembered"]


class Why(Enum):
    BAD_KEY = auto()
    BAD_REQUEST = auto()
    BAD_ID = auto()
    EXPIRED = auto()
    DUPLICATE = auto()
    NO_FUNDS = auto()
    WOULD_CROSS = auto()
    NOT_FOUND = auto()  # by a lookup
    NOT_OPEN = auto()  # for a cancel or an amend: unknown, or finished
    RATE_LIMIT = auto()
    OUTCOME_UNKNOWN = auto()


Error = tuple[int, int | str, str]  # HTTP status, the venue's code, its text


class Refusal(Exception):
    """One of the errors that all venues have, or one that is a venue's own."""

    def __init__(self, why: Why | Error) -> None:
        self.why = why


@dataclass(frozen=True)
class Call:
    """A request at the Unix time when it is acted on."""

    now: float
    request: Received
    horizon: float = math.inf  # a lookup misses orders that arrived after this

    @property
    def args(self) -> Mapping[str, Any]:
        return self.request.args


Handler = Callable[[Call], object]  # returns what goes out as JSON, or a Reply
Endpoints = dict[str, tuple[Kind, Handler]]  # by a pattern for `Dialect.address`


class Dialect(ABC):
    symbol: ClassVar[str]  # as ccxt names the one market
    market: ClassVar[str]  # as the venue does
    price_tick: ClassVar[Decimal] = Decimal("0.1")
    credentials: Mapping[str, str] = {"apiKey": KEY, "secret": SECRET}
    id_format: ClassVar[str]
    errors: ClassVar[Mapping[Why, Error]]
    unique: Unique

    def __init__(self, book: RestBook, unique: Unique | None, id_memory: float) -> None:
        self.book = book
        self.unique = unique or self.unique
        self.id_memory = id_memory
        self.refusals_due: deque[str] = deque()
        self.restarted_at = -math.inf

    # What each venue says for itself.

    @abstractmethod
    def endpoints(self) -> Endpoints: ...

    @abstractmethod
    def is_authentic(self, request: Received) -> bool: ...

    @abstractmethod
    def error_body(self, code: int | str, text: str, request: Received) -> object: ...

    def address(self, request: Request, args: Mapping[str, Any]) -> str:
        return f"{request.method} {request.path}"

    def admit(self, request: Received) -> None:
        """The checks at the front door, which a late request has passed before it is held."""
        if not self.is_authentic(request):
            raise Refusal(Why.BAD_KEY)

    def has_expired(self, call: Call) -> bool:
        return False

    def tags(self, request: Received) -> list[str]:
        """Whatever in the request names a broker, a referrer or a fee for one."""
        return []

    # What they share.

    def spell(self, why: Why | Error) -> Error:
        return self.errors[why] if isinstance(why, Why) else why

    def error(self, why: Why | Error, request: Received) -> Reply:
        status, code, text = self.spell(why)
        return as_json(self.error_body(code, text, request), status)

    def terms(self, market: str, side: str, qty: object, price: object, tif: str) -> Terms:
        """Without a price, a market order."""
        if market != self.market or tif not in ("day", "gtc", "ioc", "fok"):
            raise Refusal(Why.BAD_REQUEST)
        limit = None if price is None else stepped(price, self.price_tick)
        kind = "market" if limit is None else "limit"
        return Terms(market, Side(side.lower()), stepped(qty, AMOUNT_STEP), kind, tif, limit)

    def qty_for(self, cost: object) -> Decimal:
        """What an order for an amount of the quote currency buys."""
        return (number(cost) / self.book.reference_price).quantize(AMOUNT_STEP, ROUND_DOWN)

    def holder(self, now: float, client_id: str | None) -> Order | None:
        """The order that keeps this ID from being used again."""
        order = self.book.find(client_id)
        if order is None or order.cl_ord_id != client_id or self.unique == "never":
            return None
        remembered = self.unique == "remembered" and now < order.changed_at + self.id_memory
        return order if order.is_open or remembered else None

    def check_id(self, now: float, client_id: str | None) -> None:
        if client_id is not None and not re.fullmatch(self.id_format, client_id):
            raise Refusal(Why.BAD_ID)
        if self.holder(now, client_id):
            raise Refusal(Why.DUPLICATE)

    def place(self, now: float, client_id: str | None, terms: Terms, post_only: bool) -> Order:
        self.check_id(now, client_id)
        why, text = Why.NO_FUNDS, self.refusals_due.popleft() if self.refusals_due else None
        if text is None and post_only and self._is_marketable(terms):
            if Why.WOULD_CROSS not in self.errors:  # the venue accepts it, and cancels it at once
                return self.book.place_canceled(now, client_id or "", terms)
            why, text = Why.WOULD_CROSS, "Post only, and marketable"
        order = self.book.place(now, client_id or "", terms, text)
        if order.state is State.REFUSED:
            raise Refusal(why)
        return order

    def cancel(self, now: float, order: Order) -> Order:
        self.book.cancel(now, order, "Canceled on request")
        return self.book.orders[order.order_id]

    def amend(self, now: float, order: Order, qty: object, price: object) -> Order:
        """What is None stays as it is."""
        total = order.terms.qty if qty is None else stepped(qty, AMOUNT_STEP)
        limit = order.terms.price if price is None else stepped(price, self.price_tick)
        if order.terms.price is None:
            raise Refusal(Why.BAD_REQUEST)
        return self.book.amend(now, order, total, limit)

    def search(self, call: Call, order_id: object = None, client_id: object = None) -> list[Order]:
        """Newest first. The venue's ID wins; with neither ID, all orders."""
        if order_id:
            order = self.book.orders.get(str(order_id))
            orders = [order] if order else []
        else:
            everything = reversed(self.book.orders.values())
            orders = [
                order for order in everything if client_id in (None, self.book.client_id(order))
            ]
        return [order for order in orders if order.arrived_at <= call.horizon]

    def one(self, call: Call, order_id: object, client_id: object = None) -> Order:
        if not (order_id or client_id):
            raise Refusal(Why.BAD_REQUEST)
        if orders := self.search(call, order_id, client_id):
            return orders[0]
        raise Refusal(Why.NOT_FOUND if call.request.kind is Kind.LOOKUP else Why.NOT_OPEN)

    def working(self, call: Call, order_id: object, client_id: object = None) -> Order:
        order = self.one(call, order_id, client_id)
        if not order.is_open:
            raise Refusal(Why.NOT_OPEN)
        return order

    def trades(self, since: float, until: float, order_id: object = None) -> list[Trade]:
        """Newest first."""
        return [
            trade
            for trade in reversed(self.book.trades.values())
            if since <= trade.at < until and order_id in (None, trade.order_id)
        ]

    def balances(self, base: str, quote: str) -> list[tuple[str, Decimal, Decimal]]:
        """For a spot account: each currency, its total, and what open orders hold of it."""
        coins = cash = ZERO
        for order in self.book.orders.values():
            if order.terms.side is Side.BUY:
                cash += order.leaves_qty * (order.terms.price or self.book.reference_price)
            else:
                coins += order.leaves_qty
        return [(base, COINS + self.book.position, coins), (quote, CASH - self.book.spent, cash)]

    def _is_marketable(self, terms: Terms) -> bool:
        sign = 1 if terms.side is Side.BUY else -1
        return terms.price is None or sign * (terms.price - self.book.reference_price) >= 0


def as_json(body: object, status: int = 200) -> Reply:
    return Reply(status, msgspec.json.encode(body), {"Content-Type": "application/json"})


def fixed(body: object, kind: Kind = Kind.MARKETS) -> tuple[Kind, Handler]:
    return kind, lambda call: body


def number(value: object) -> Decimal:
    if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", str(value)):
        raise Refusal(Why.BAD_REQUEST)
    return Decimal(str(value))


def stepped(value: object, step: Decimal) -> Decimal:
    amount = number(value)
    if not amount or amount % step:
        raise Refusal(Why.BAD_REQUEST)
    return amount


def cost(order: Order) -> Decimal:
    return sum((fill.qty * fill.price for fill in order.fills), ZERO)


def is_stale(order: Order, now: float, kept: float) -> bool:
    """Whether it ended without a fill more than `kept` seconds ago."""
    return not (order.is_open or order.fills) and now > order.changed_at + kept


def sign(text: str, secret: str = SECRET) -> bytes:
    return hmac.digest(secret.encode(), text.encode(), "sha256")


def millis(at: float) -> int:
    return int(at * 1000)


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def from_iso(text: str | None, default: float) -> float:
    return datetime.fromisoformat(text).timestamp() if text else default


def window(args: Mapping[str, Any], start: str, end: str) -> tuple[float, float]:
    """The Unix times between two arguments in milliseconds, the last of which is included."""
    return float(args.get(start, 0)) / 1000, (float(args.get(end, math.inf)) + 1) / 1000
