"""A venue's HTTP API. Pure: a request and the time go in, and a reply comes out."""

import itertools
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, cast, get_args
from urllib.parse import parse_qsl

import msgspec
from msgspec.structs import astuple, replace

from fixsafe.instant import Instant
from fixsafe.sim.faults import ArmedFault, FaultSchedule
from fixsafe.sim.records import Note, Number, OrderChanged, Output, Side, SimOrder
from fixsafe.sim.rest.api import ApiCall, ApiError, Unique, as_json
from fixsafe.sim.rest.dialects import DIALECTS
from fixsafe.sim.rest.messages import (
    CallKind,
    LateRequest,
    MockReply,
    MockRequest,
    Received,
    RestFault,
)
from fixsafe.sim.rest_book import AccountOrders
from fixsafe.sim.rules import Rules

_HTML = {"Content-Type": "text/html"}
# With what reading a field that is missing, or of the wrong type, can raise.
_ERRORS = (ApiError, LookupError, ValueError, TypeError, AttributeError, OverflowError)


class RestVenue:
    """Its controls take an order as an `Order` of any age, the venue's ID or the client's.

    `unique` overrides how long the venue refuses a repeated client ID: "never", while the order is
    "open", or "remembered" for `id_memory` seconds after that. An existing `book` brings its own
    `fills`, `reference_price`, `fee_rate` and IDs.
    """

    def __init__(
        self,
        name: str,
        *,
        fills: Literal["cross", "all", "none"] = "cross",
        reference_price: Number = 100,
        fee_rate: Number = 0,
        unique: Unique | None = None,
        id_memory: float = 60,
        first_id: int = 1001,
        book: AccountOrders | None = None,
        credentials: Mapping[str, str] | None = None,
        record: bool = True,
    ) -> None:
        if name not in DIALECTS:
            raise ValueError(f"there is no mock of {name!r}: choose from {', '.join(DIALECTS)}")
        ids = itertools.count(first_id)
        rules = Rules(
            fills=fills, reference_price=Decimal(reference_price), fee_rate=Decimal(fee_rate)
        )
        self.name = name
        self.book = book or AccountOrders(name, rules, lambda prefix: str(next(ids)))
        self._dialect = DIALECTS[name](self.book)
        self._dialect.unique, self._dialect.id_memory = unique or self._dialect.unique, id_memory
        self.symbol = self._dialect.symbol
        self.price_tick = self._dialect.price_tick
        self.credentials = {**self._dialect.credentials, **(credentials or {})}
        self._dialect.credentials = self.credentials
        self.requests: list[Received] = []  # these two are filled only with `record`
        self.tags: list[str] = []  # each broker ID, referrer or builder fee that a request held
        self._record = record
        self._endpoints = self._dialect.endpoints()
        self._armed: FaultSchedule[RestFault] = FaultSchedule()
        self._notes: list[Note] = []

    @property
    def orders(self) -> list[SimOrder]:
        """Every order ever made, as it now stands, oldest first."""
        return list(self.book.orders.values())

    @property
    def refusals(self) -> list[SimOrder]:
        """New orders that were well-formed and refused. Duplicates are not here."""
        return self.book.refusals

    def order(self, which: SimOrder | str) -> SimOrder:
        name = which.order_id if isinstance(which, SimOrder) else which
        if order := self.book.orders.get(name) or self.book.find(name):
            return order
        raise LookupError(f"the venue has no order {name}")

    # The transport's side.

    def handle(self, now: Instant, request: MockRequest) -> MockReply | LateRequest:
        args = _read_args(request)
        kind, handler = self._route(request, args)
        armed = self._armed.draw(kind)
        fault, delay, drop = (armed.kind, armed.delay, armed.drop) if armed else (None, 0, False)
        received = Received(*astuple(request), at=now.utc, kind=kind, args=args, fault=fault)
        if self._record:
            self.requests.append(received)
            self.tags += re.findall(self._dialect.tag, f"{request.headers} {args}")
        if handler is None:
            self._note(received, "no such endpoint")
            return MockReply(404, b"The simulator has no such endpoint", _HTML)
        if fault:
            self._note(received, f"fault {fault}")
        if fault == "never-arrived":
            return MockReply(delivery="dropped")
        if fault == "rate-limited":
            return self._dialect.error("rate_limit", received)
        try:
            if kind != "markets":
                self._dialect.admit(received)
        except _ERRORS as error:
            return self._reject(received, error)
        if fault == "late":
            return LateRequest(received, delay, drop)
        lag = {"lookup-lag": delay, "lookup-blind": math.inf}.get(fault or "", -math.inf)
        reply = self._act(ApiCall(now.utc, received, now.utc - lag))
        if fault is None:
            return reply
        spoiled = {
            "reply-lost": MockReply(delivery="dropped"),
            "slow": replace(reply, delay=delay),
            "dressed": self._dialect.error("outcome_unknown", received),
            "http-500": MockReply(500, b"<html><h1>Internal Server Error</h1></html>", _HTML),
            "junk": MockReply(200, b"<html><h1>One moment, please</h1></html>", _HTML),
            "cut-off": replace(reply, delivery="cut-off"),
            "redirect": MockReply(307, headers={"Location": request.target}),
        }
        return spoiled.get(fault, reply)

    def release(self, now: Instant, late: LateRequest) -> MockReply:
        return self._act(ApiCall(now.utc, late.request))

    def take(self) -> list[Output]:
        """What has happened since the last call."""
        notes, self._notes = self._notes, []
        return [*notes, *map(OrderChanged, self.book.take_changed())]

    # The controls.

    def arm(
        self,
        fault: str,
        *,
        on: CallKind | None = None,
        nth: int | None = None,
        every: int | None = None,
        delay: float = 2,
        drop: bool = False,
    ) -> None:
        """Strike the next request of the kind `on`, or the `nth` from now, or one in `every`.

        `on` is "create", or "lookup" for a lookup's faults. With `drop`, a late request loses its
        connection at once.
        """
        of_lookup = fault in ("lookup-lag", "lookup-blind")
        kind = on or ("lookup" if of_lookup else "create")
        kinds = ("lookup", "fills") if of_lookup else get_args(CallKind)
        if fault not in get_args(RestFault) or kind not in kinds:
            raise ValueError(f"there is no fault {fault} for a request of the kind {kind}")
        self._armed.add(ArmedFault(cast(RestFault, fault), kind, nth, every, delay, drop))

    def disarm(self) -> list[RestFault]:
        """Disarm all faults, and say which were still waiting."""
        return self._armed.clear()

    def accept_fix_key(self, key: str, secret: str) -> None:
        self._dialect.fix_keys[key] = secret

    def refuse_next(self) -> None:
        """Refuse the next new order for lack of funds, the new half of a replace included."""
        self._dialect.rejects_due += 1

    def fill(
        self,
        now: Instant,
        which: SimOrder | str,
        qty: Number | None = None,
        price: Number | None = None,
    ) -> None:
        """By default all that is open, at the order's limit or else the reference price."""
        self.book.fill(now.utc, self.order(which), qty, price)

    def move_price(self, now: Instant, price: Number) -> None:
        """Stops trigger, and orders fill, as the new reference price reaches them."""
        self.book.move_price(now.utc, Decimal(price))

    def cancel(self, now: Instant, which: SimOrder | str) -> None:
        self.book.cancel(now.utc, self.order(which), "Canceled by the venue")

    def foreign_fill(self, now: Instant, side: str, qty: Number, price: Number = 100) -> None:
        """A fill, and so a change of position, whose order no lookup shows."""
        self.book.foreign_fill(now.utc, Side(side), Decimal(qty), Decimal(price))

    def restart(self, now: Instant) -> None:
        """Bybit's realtime list loses its closed orders. The other venues lose nothing."""
        self._dialect.restarted_at = now.utc

    # Requests.

    def _route(self, request: MockRequest, args: Mapping[str, Any]) -> tuple[CallKind, object]:
        address = self._dialect.address(request, args)
        fitting = (end for fit, end in self._endpoints.items() if re.fullmatch(fit, address))
        return next(fitting, ("other", None))

    def _act(self, call: ApiCall) -> MockReply:
        kind, handler = self._route(call.request, call.args)
        try:
            if kind != "markets" and self._dialect.has_expired(call):
                raise ApiError("expired")
            answer = handler(call) if callable(handler) else handler
        except _ERRORS as error:
            return self._reject(call.request, error)
        return answer if isinstance(answer, MockReply) else as_json(answer)

    def _reject(self, request: Received, error: Exception) -> MockReply:
        why = error.why if isinstance(error, ApiError) else "bad_request"
        reply = self._dialect.error(why, request)
        self._note(request, f"{reply.status} {reply.body.decode()}")
        return reply

    def _note(self, request: Received, text: str) -> None:
        self._notes.append(Note(self.name, f"{request.method} {request.path}: {text}"))


def _read_args(request: MockRequest) -> dict[str, Any]:
    """A JSON array comes as "batch". What cannot be read is left out, and so found missing."""
    args: dict[str, Any] = dict(parse_qsl(request.query))
    if not request.body.startswith(("{", "[")):
        return args | dict(parse_qsl(request.body))
    try:
        body = msgspec.json.decode(request.body)
    except (msgspec.DecodeError, RecursionError):
        return args
    return args | (body if isinstance(body, dict) else {"batch": body})
