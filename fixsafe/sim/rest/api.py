"""What the venues' APIs have in common. A subclass adds one venue's paths, shapes and codes."""

import hmac
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import ROUND_DOWN, Decimal
from typing import Any, ClassVar, Literal, TypeVar

import msgspec
from msgspec.structs import replace

from fixsafe.sim.records import ZERO, Side, SimOrder, State, Terms
from fixsafe.sim.rest.messages import CallKind, MockReply, MockRequest, Received
from fixsafe.sim.rest_book import AccountOrders, SimTrade

DAY = 86400

Json = dict[str, Any]
Item = TypeVar("Item")
Unique = Literal["never", "open", "remembered"]
# The errors that all venues have. "not_open": a cancel's or an amend's order is unknown, or over.
Cause = (
    Literal["bad_key", "bad_request", "bad_id", "expired", "duplicate", "no_funds", "would_cross"]
    | Literal["not_found", "not_open", "not_reducing", "rate_limit", "outcome_unknown"]
)
Error = tuple[int, int | str, str]  # HTTP status, the venue's code, its text


class ApiError(Exception):
    def __init__(self, why: Cause | Error = "bad_request") -> None:
        self.why = why


@dataclass(frozen=True)
class ApiCall:
    """A request at the Unix time when it is acted on."""

    now: float
    request: Received
    horizon: float = math.inf  # a read misses the orders and fills that came after this

    @property
    def args(self) -> Mapping[str, Any]:
        return self.request.args

    def span(self, start: str, end: str) -> tuple[float, float]:
        """The Unix times between two arguments, in ISO 8601, milliseconds or seconds."""
        return _unix(self.args.get(start, 0)), _unix(self.args.get(end, math.inf)) + 0.001

    def page(self, rows: list[Item], size: str, default: int, most: int) -> tuple[list[Item], str]:
        """The rows from the argument `cursor` or `ofs` on, and the cursor of the rest."""
        start = int(self.args.get("cursor") or self.args.get("ofs", 0))
        end = start + min(int(self.args.get(size, default)), most)
        return rows[start:end], str(end) if end < len(rows) else ""

    def forgets(self, order: SimOrder, kept: float) -> bool:
        """Whether it ended without a fill more than `kept` seconds ago."""
        return not (order.is_open or order.fills) and self.now > order.changed_at + kept


# By a pattern for `RestApi.address`: what goes out as JSON, or a function that gives it or a reply.
Endpoints = dict[str, tuple[CallKind, Callable[[ApiCall], object] | Json | list[Any] | str]]


class RestApi(ABC):
    symbol: ClassVar[str]  # as ccxt names the one market
    market: ClassVar[str]  # as the venue does
    amount_step, price_tick = Decimal("0.001"), Decimal("0.1")
    cash, coins = Decimal(1_000_000), Decimal(1000)  # what an account starts with
    # The secret is base64 for Kraken; and unpadded, or ccxt would sign a JWT for Coinbase.
    credentials: Mapping[str, str] = {"apiKey": "sim-key", "secret": "c2ltLXNlY3JldC0x"}
    id_format: ClassVar[str]
    id_fields: ClassVar[tuple[str, str]]  # the arguments with the venue's ID and the client's
    unique: Unique = "open"
    id_memory = 60.0
    charges_what_is_bought = False  # else each fee is in the quote currency
    unfilled_kept = math.inf  # seconds for which `look_up` finds an order that ended with no fill
    errors: ClassVar[Mapping[Cause, Error]]
    statuses: ClassVar[tuple[str, str, str, str]]  # open, partly filled, filled, canceled
    tag: ClassVar[str]  # finds a broker, a referrer or a fee in the headers' and arguments' repr

    def __init__(self, book: AccountOrders) -> None:
        self.book = book
        self.rejects_due = 0
        self.restarted_at = -math.inf
        self.fix_keys: dict[str, str] = {}  # the secrets of those that the FIX gateway accepts
        self.nonces: list[int] = []  # the highest, in rising order

    # What each venue says for itself.

    @abstractmethod
    def endpoints(self) -> Endpoints: ...

    @abstractmethod
    def is_authentic(self, request: Received) -> bool: ...

    @abstractmethod
    def error_body(self, code: int | str, text: str, request: Received) -> object: ...

    @abstractmethod
    def show(self, order: SimOrder) -> Json: ...

    def address(self, request: MockRequest, args: Mapping[str, Any]) -> str:
        return f"{request.method} {request.path}"

    def admit(self, request: Received) -> None:
        """The checks at the front door, which a late request has passed before it is held."""
        if not self.is_authentic(request):
            raise ApiError("bad_key")

    def has_expired(self, call: ApiCall) -> bool:
        return False

    def named(self, call: ApiCall) -> tuple[object, object]:
        """The venue's ID and the client's, as far as the request gives them."""
        return call.args.get(self.id_fields[0]), call.args.get(self.id_fields[1])

    # What they share.

    def error(self, why: Cause | Error, request: Received) -> MockReply:
        status, code, text = self.errors[why] if isinstance(why, str) else why
        return as_json(self.error_body(code, text, request), status)

    def sign(self, text: str) -> bytes:
        return hmac.digest(self.credentials["secret"].encode(), text.encode(), "sha256")

    def status(self, order: SimOrder) -> str:
        states = (State.OPEN, State.PARTIALLY_FILLED, State.FILLED)
        return dict(zip(states, self.statuses, strict=False)).get(order.state, self.statuses[-1])

    def terms(self, market: str, side: str, qty: object, price: object, tif: str) -> Terms:
        """Without a price, a market order."""
        if market != self.market or tif not in ("day", "gtc", "ioc", "fok"):
            raise ApiError
        limit = None if price is None else stepped(price, self.price_tick)
        kind = "market" if limit is None else "limit"
        return Terms(market, Side(side.lower()), stepped(qty, self.amount_step), kind, tif, limit)

    def of_perpetual(self, terms: Terms, reduce_only: object, stop_price: object = None) -> Terms:
        stop = None if stop_price is None else stepped(stop_price, self.price_tick)
        return replace(terms, stop_price=stop, reduce_only=reduce_only in (True, "true"))

    def qty_for(self, cost: object) -> Decimal:
        """What an order for an amount of the quote currency buys."""
        qty = stepped(cost, Decimal("1e-12")) / self.book.reference_price
        return qty.quantize(self.amount_step, ROUND_DOWN)

    def holder(self, now: float, client_id: str | None) -> SimOrder | None:
        """The order that keeps this ID from being used again."""
        order = self.book.find(client_id)
        if order is None or order.cl_ord_id != client_id or self.unique == "never":
            return None
        remembered = self.unique == "remembered" and now < order.changed_at + self.id_memory
        return order if order.is_open or remembered else None

    def check_id(self, now: float, client_id: str | None) -> None:
        if client_id is not None and not re.fullmatch(self.id_format, client_id):
            raise ApiError("bad_id")
        if self.holder(now, client_id):
            raise ApiError("duplicate")

    def place(self, now: float, client_id: str | None, terms: Terms, post_only: bool) -> SimOrder:
        self.check_id(now, client_id)
        if terms.reduce_only and terms.stop_price is None and not self.book.closable(terms):
            raise ApiError("not_reducing")
        lacks_funds, self.rejects_due = self.rejects_due > 0, max(0, self.rejects_due - 1)
        crosses = post_only and terms.crosses(self.book.reference_price)
        if crosses and not lacks_funds and "would_cross" not in self.errors:
            return self.book.place_canceled(now, client_id or "", terms)
        text = "Insufficient funds" if lacks_funds else "Post only" if crosses else None
        order = self.book.place(now, client_id or "", terms, text)
        if order.state is State.REFUSED:
            raise ApiError("no_funds" if lacks_funds else "would_cross")
        return order

    def cancel(self, call: ApiCall, order: SimOrder | None = None) -> SimOrder:
        order = order or self.working(call)
        self.book.cancel(call.now, order, "Canceled on request")
        return self.book.orders[order.order_id]

    def amend(
        self, call: ApiCall, qty: str, price: str, order: SimOrder | None = None, stop: str = ""
    ) -> SimOrder:
        """By the arguments with these names. What is not given stays as it is."""
        order = order or self.working(call)
        total = stepped(call.args.get(qty, order.terms.qty), self.amount_step)
        prices = {}
        for name, argument in (("price", price), ("stop_price", stop)):
            if argument in call.args:
                if getattr(order.terms, name) is None:
                    raise ApiError
                prices[name] = stepped(call.args[argument], self.price_tick)
        return self.book.amend(call.now, order, total, **prices)

    def search(
        self, call: ApiCall, order_id: object = None, client_id: object = None
    ) -> list[SimOrder]:
        """Newest first. The venue's ID wins; with neither ID, all orders."""
        book, known = self.book, self.book.orders
        if order_id:
            orders = [known[str(order_id)]] if str(order_id) in known else []
        else:
            orders = [one for one in known.values() if client_id in (None, book.client_id(one))]
        return [order for order in reversed(orders) if order.arrived_at <= call.horizon]

    def look_up(self, call: ApiCall) -> Json:
        order = self.one(call)
        if call.forgets(order, self.unfilled_kept):
            raise ApiError("not_found")
        return self.show(order)

    def open_orders(self, call: ApiCall) -> list[Json]:
        return [self.show(order) for order in self.search(call) if order.is_open]

    def one(self, call: ApiCall, names: tuple[object, object] | None = None) -> SimOrder:
        if not any(names := names or self.named(call)):
            raise ApiError
        if orders := self.search(call, *names):
            return orders[0]
        raise ApiError("not_found" if call.request.kind == "lookup" else "not_open")

    def working(self, call: ApiCall, names: tuple[object, object] | None = None) -> SimOrder:
        if not (order := self.one(call, names)).is_open:
            raise ApiError("not_open")
        return order

    def trades(self, call: ApiCall, since: float, until: float) -> list[SimTrade]:
        """Newest first; and only those of one order, if the request gives the venue's ID."""
        order_id = call.args.get(self.id_fields[0])
        return [
            trade
            for trade in reversed(self.book.trades.values())
            if since <= trade.at < min(until, call.horizon) and order_id in (None, trade.order_id)
        ]

    def fee(self, trade: SimTrade) -> tuple[Decimal, bool]:
        """And whether it is in the base currency."""
        is_in_base = self.charges_what_is_bought and trade.side is Side.BUY
        size = trade.qty if is_in_base else trade.qty * trade.price
        return size * self.book.rate_for(trade.is_maker), is_in_base

    def order_fee(self, order: SimOrder) -> Decimal:
        return sum((self.fee(self.book.trades[fill.exec_id])[0] for fill in order.fills), ZERO)

    def balances(self, base: str, quote: str) -> list[tuple[str, Decimal, Decimal]]:
        """For a spot account: each currency, its total, and what open orders hold of it."""
        book, coins, cash = self.book, ZERO, ZERO
        for order in book.orders.values():
            if order.terms.side is Side.BUY:
                cash += order.leaves_qty * (order.terms.price or book.reference_price)
            else:
                coins += order.leaves_qty
        totals = {True: self.coins + book.position, False: self.cash - book.spent}
        for fee, is_in_base in map(self.fee, book.trades.values()):
            totals[is_in_base] -= fee
        return [(base, totals[True], coins), (quote, totals[False], cash)]


def as_json(body: object, status: int = 200) -> MockReply:
    return MockReply(status, msgspec.json.encode(body), {"Content-Type": "application/json"})


def stepped(value: object, step: Decimal) -> Decimal:
    is_number = re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", str(value))
    if not (is_number and (amount := Decimal(str(value)))) or amount % step:
        raise ApiError
    return amount


def millis(at: float) -> int:
    return int(at * 1000)


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _unix(time: Any) -> float:
    if "T" in str(time):
        return datetime.fromisoformat(time).timestamp()
    return float(time) / (1000 if float(time) > 1e11 else 1)
