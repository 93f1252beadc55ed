"""A venue's HTTP API. Pure: a request and the time go in, and a reply comes out."""

import itertools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import astuple, replace

from fixsafe.instant import Instant
from fixsafe.sim.faults import Countdown
from fixsafe.sim.outputs import Booked, Note, Output
from fixsafe.sim.records import Order, Side
from fixsafe.sim.rest.dialect import Call, Handler, Refusal, Unique, Why, as_json
from fixsafe.sim.rest.dialects import DIALECTS
from fixsafe.sim.rest.faults import Armed, RestFault
from fixsafe.sim.rest.messages import Delivery, Held, Kind, Received, Reply, Request
from fixsafe.sim.rest_book import RestBook
from fixsafe.sim.rules import Rules

Number = Decimal | int | str

_HTML = {"Content-Type": "text/html"}
# What reading a field that is missing, or of the wrong type, can raise.
_MALFORMED = (LookupError, ValueError, TypeError, AttributeError, OverflowError)


class RestVenue:
    """Its controls take an order as an `Order` of any age, the venue's ID or the client's.

    `unique` overrides how long the venue refuses a repeated client ID: "never", while the order is
    "open", or "remembered" for `id_memory` seconds after that. An existing `book` brings its own
    `fills`, `reference_price` and IDs. Kraken and Binance take other `credentials`.
    """

    def __init__(
        self,
        name: str,
        *,
        fills: Literal["cross", "all", "none"] = "cross",
        reference_price: Number = 100,
        unique: Unique | None = None,
        id_memory: float = 60,
        first_id: int = 1001,
        book: RestBook | None = None,
        credentials: Mapping[str, str] | None = None,
        record: bool = True,
    ) -> None:
        if name not in DIALECTS:
            raise ValueError(f"there is no mock of {name!r}: choose from {', '.join(DIALECTS)}")
        ids = itertools.count(first_id)
        rules = Rules(fills=fills, reference_price=Decimal(reference_price))
        self.name = name
        self.book = book or RestBook(name, rules, lambda prefix: str(next(ids)))
        self._dialect = DIALECTS[name](self.book, unique, id_memory)
        self.symbol = self._dialect.symbol
        self.price_tick = self._dialect.price_tick
        self.credentials = {**self._dialect.credentials, **(credentials or {})}
        self._dialect.credentials = self.credentials
        self.requests: list[Received] = []  # these two are filled only with `record`
        self.tags: list[str] = []  # each broker ID, referrer or builder fee that a request held
        self._record = record
        self._endpoints = self._dialect.endpoints()
        self._armed: Countdown[Armed] = Countdown()
        self._notes: list[Note] = []

    @property
    def orders(self) -> list[Order]:
        """Every order ever made, as it now stands, oldest first."""
        return list(self.book.orders.values())

    @property
    def refusals(self) -> list[Order]:
        """New orders that were well-formed and refused. Duplicates are not here."""
        return self.book.refusals

    def order(self, which: Order | str) -> Order:
        name = which.order_id if isinstance(which, Order) else which
        if order := self.book.orders.get(name) or self.book.find(name):
            return order
        raise LookupError(f"the venue has no order {name}")

    # The transport's side.

    def handle(self, now: Instant, request: Request) -> Reply | Held:
        args = _read_args(request)
        kind, handler = self._route(request, args)
        armed = self._armed.draw(kind)
        fault = armed.fault if armed else None
        received = Received(*astuple(request), at=now.utc, kind=kind, args=args, fault=fault)
        if self._record:
            self.requests.append(received)
            self.tags += self._dialect.tags(received)
        if handler is None:
            self._note(received, "no such endpoint")
            return Reply(404, b"The simulator has no such endpoint", _HTML)
        if fault:
            self._note(received, f"fault {fault}")
        if fault is RestFault.NEVER_ARRIVED:
            return Reply(delivery=Delivery.DROPPED)
        if fault is RestFault.RATE_LIMITED:
            return self._dialect.error(Why.RATE_LIMIT, received)
        try:
            if kind is not Kind.MARKETS:
                self._dialect.admit(received)
        except Refusal as refusal:
            return self._refuse(received, refusal)
        except _MALFORMED:
            return self._refuse(received, Refusal(Why.BAD_REQUEST))
        if armed is None:
            return self._act(Call(now.utc, received), handler)
        if fault is RestFault.LATE:
            return Held(received, armed.delay, armed.drop)
        lag = {RestFault.LOOKUP_LAG: armed.delay, RestFault.LOOKUP_BLIND: math.inf}
        horizon = now.utc - lag.get(armed.fault, -math.inf)
        return self._spoil(self._act(Call(now.utc, received, horizon), handler), armed, received)

    def release(self, now: Instant, held: Held) -> Reply:
        """Act on a late request."""
        _, handler = self._route(held.request, held.request.args)
        assert handler is not None
        return self._act(Call(now.utc, held.request), handler)

    def take(self) -> list[Output]:
        """What has happened since the last call."""
        notes, self._notes = self._notes, []
        return [*notes, *map(Booked, self.book.take_changed())]

    # The controls.

    def arm(
        self,
        fault: RestFault | str,
        *,
        on: Kind | str | None = None,
        nth: int | None = None,
        every: int | None = None,
        delay: float = 2,
        drop: bool = False,
    ) -> None:
        """Strike the next request of the kind `on`, or the `nth` from now, or one in `every`.

        `on` is "create", or "lookup" for a lookup's faults. With `drop`, a late request loses its
        connection at once.
        """
        fault = RestFault(fault)
        of_lookup = fault in (RestFault.LOOKUP_LAG, RestFault.LOOKUP_BLIND)
        kind = Kind(on or (Kind.LOOKUP if of_lookup else Kind.CREATE))
        if of_lookup and kind is not Kind.LOOKUP:
            raise ValueError(f"{fault} strikes a lookup, not a {kind}")
        self._armed.add(Armed(fault, delay, drop), kind, nth, every)

    def disarm(self) -> list[RestFault]:
        """Disarm all faults, and say which were still waiting."""
        return [armed.fault for armed in self._armed.empty()]

    def refuse_next(self) -> None:
        """Refuse the next new order for lack of funds, the new half of a replace included."""
        self._dialect.refusals_due.append("Insufficient funds")

    def fill(
        self,
        now: Instant,
        which: Order | str,
        qty: Number | None = None,
        price: Number | None = None,
    ) -> None:
        """By default all that is open, at the order's limit or else the reference price."""
        order = self.order(which)
        qty = order.leaves_qty if qty is None else Decimal(qty)
        self.book.fill(now.utc, order, qty, None if price is None else Decimal(price))

    def cancel(self, now: Instant, which: Order | str) -> None:
        self.book.cancel(now.utc, self.order(which), "Canceled by the venue")

    def foreign_fill(self, now: Instant, side: str, qty: Number, price: Number = 100) -> None:
        """A fill, and so a change of position, whose order no lookup shows."""
        self.book.foreign_fill(now.utc, Side(side), Decimal(qty), Decimal(price))

    def restart(self, now: Instant) -> None:
        """Bybit's realtime list loses its closed orders. The other venues lose nothing."""
        self._dialect.restarted_at = now.utc

    # Requests.

    def _route(self, request: Request, args: Mapping[str, Any]) -> tuple[Kind, Handler | None]:
        address = self._dialect.address(request, args)
        for pattern, endpoint in self._endpoints.items():
            if re.fullmatch(pattern, address):
                return endpoint
        return Kind.OTHER, None

    def _act(self, call: Call, handler: Handler) -> Reply:
        try:
            if call.request.kind is not Kind.MARKETS and self._dialect.has_expired(call):
                raise Refusal(Why.EXPIRED)
            answer = handler(call)
        except Refusal as refusal:
            return self._refuse(call.request, refusal)
        except _MALFORMED:
            return self._refuse(call.request, Refusal(Why.BAD_REQUEST))
        return answer if isinstance(answer, Reply) else as_json(answer)

    def _refuse(self, request: Received, refusal: Refusal) -> Reply:
        reply = self._dialect.error(refusal.why, request)
        self._note(request, f"{reply.status} {reply.body.decode()}")
        return reply

    def _spoil(self, reply: Reply, armed: Armed, request: Received) -> Reply:
        match armed.fault:
            case RestFault.REPLY_LOST:
                return Reply(delivery=Delivery.DROPPED)
            case RestFault.SLOW:
                return replace(reply, delay=armed.delay)
            case RestFault.DRESSED:
                return self._dialect.error(Why.OUTCOME_UNKNOWN, request)
            case RestFault.HTTP_500:
                return Reply(500, b"<html><h1>Internal Server Error</h1></html>", _HTML)
            case RestFault.JUNK:
                return Reply(200, b"<html><h1>One moment, please</h1></html>", _HTML)
            case RestFault.CUT_OFF:
                return replace(reply, delivery=Delivery.CUT_OFF)
            case RestFault.REDIRECT:
                return Reply(307, headers={"Location": request.target})
        return reply

    def _note(self, request: Received, text: str) -> None:
        self._notes.append(Note(self.name, f"{request.method} {request.path}: {text}"))


def _read_args(request: Request) -> dict[str, Any]:
    """A JSON array comes as "batch". What cannot be read is left out, and so found missing."""
    args: dict[str, Any] = dict(parse_qsl(request.query))
    if not request.body.startswith(("{", "[")):
        return args | dict(parse_qsl(request.body))
    try:
        body = msgspec.json.decode(request.body)
    except (msgspec.DecodeError, RecursionError):
        return args
    return args | (body if isinstance(body, dict) else {"batch": body})
