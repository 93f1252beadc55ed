"""Sends one request at a time, and keeps count of the orders that the venue has made."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from fixsafe.errors import Unavailable
from fixsafe.gateway.driver import Driver
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.numbers import ZERO
from fixsafe.orders.order import Attempt
from fixsafe.orders.report import Report, State
from fixsafe.orders.terms import Terms
from fixsafe.probe.book import ProbeBook

FOLLOW_UP_SECONDS = 0.2  # a fill comes close behind its acknowledgement
_ENDED = (State.FILLED, State.CANCELED, State.EXPIRED, State.REJECTED)

Result = Literal["new order", "found", "refused", "not found", "cannot ask", "unknown", "not sent"]


@dataclass
class VenueOrder:
    cl_ord_id: str
    order_id: str
    terms: Terms
    state: State = State.WORKING
    filled_qty: Decimal = ZERO
    price: Decimal | None = None

    @property
    def is_open(self) -> bool:
        return self.state not in _ENDED


@dataclass(frozen=True)
class Answer:
    result: Result
    words: str


class Trader:
    def __init__(self, driver: Driver, book: ProbeBook) -> None:
        self._driver = driver
        self._book = book
        self._terms: dict[str | None, Terms] = {}  # by ClOrdID
        self.orders: dict[str, VenueOrder] = {}  # by OrderID
        self.unanswered: list[str] = []  # ClOrdIDs of orders that may exist

    def new_id(self, terms: Terms) -> str:
        return self._book.new_id(terms, self._driver.clock.now())

    def under(self, cl_ord_id: str) -> list[VenueOrder]:
        return [order for order in self.orders.values() if order.cl_ord_id == cl_ord_id]

    async def place(self, cl_ord_id: str, terms: Terms, as_resend: bool = False) -> Answer:
        self._terms[cl_ord_id] = terms
        sending = seam.Sending(cl_ord_id, int(as_resend))
        max_age = self._book.venue.policy.max_age
        answer = await self._exchange(
            lambda now: seam.Place(
                sending, Attempt(now), terms, None, None, now.utc, now.plus(max_age)
            )
        )
        if answer.result == "unknown":
            self.unanswered.append(cl_ord_id)
        return answer

    async def cancel(self, order: VenueOrder) -> Answer:
        sending, terms = seam.Sending(self.new_id(order.terms), 0), order.terms
        names = (order.cl_ord_id, order.order_id)
        answer = await self._exchange(
            lambda now: seam.Cancel(sending, Attempt(now), terms, *names, now.utc, None)
        )
        await self.follow(order)
        return answer

    async def look_up(self, cl_ord_id: str, terms: Terms, order_id: str | None = None) -> Answer:
        return await self._exchange(
            lambda now: seam.Query(cl_ord_id, order_id, terms, now.steady, None)
        )

    async def follow(self, order: VenueOrder) -> None:
        """Wait for an order to end. Some venues tell only when asked."""
        deadline = self._driver.clock.now().steady + self._book.venue.policy.ack_timeout
        while order.is_open and self._driver.clock.now().steady < deadline:
            await self.look_up(order.cl_ord_id, order.terms, order.order_id)

    async def _exchange(self, command: Callable[[Instant], seam.Command]) -> Answer:
        book, driver = self._book, self._driver
        policy, known = book.venue.policy, len(self.orders)
        self._take_heard()
        book.outgoing.append(command)
        driver.submit(lambda _now: None)
        await self._until(lambda: not book.outgoing, policy.max_age)
        if book.outgoing:
            book.outgoing.clear()
            raise Unavailable(
                f"the session is not ready: {driver.engine.route(book.session).reason}"
            )
        await self._until(lambda: bool(book.heard), policy.ack_timeout + policy.settle)
        await asyncio.sleep(FOLLOW_UP_SECONDS)
        answers = self._take_heard()
        if len(self.orders) > known:
            newest = list(self.orders.values())[-1]
            return Answer("new order", f"accepted as {newest.order_id}, {newest.state}")
        refusals = [answer for answer in answers if answer.result == "refused"]
        return (refusals or answers or [Answer("unknown", "no answer")])[-1]

    async def _until(self, is_so: Callable[[], bool], seconds: float) -> None:
        """By polling, since a request that never leaves ends in no commit."""
        deadline = self._driver.clock.now().steady + seconds
        while not is_so() and self._driver.clock.now().steady < deadline:
            self._driver.check_running()
            await asyncio.sleep(0.005)

    def _take_heard(self) -> list[Answer]:
        events, self._book.heard = self._book.heard, []
        return [answer for event in events if (answer := self._read(event))]

    def _read(self, event: seam.Event) -> Answer | None:
        match event:
            case Report():
                return self._record(event, None)
            case seam.Found():
                return self._record(event.report, event.query.cl_ord_id)
            case seam.Refused():
                self._record_refusal(event)
                return Answer("refused", f"refused: {event.text}")
            case seam.NotFound():
                return Answer("not found", "not found")
            case seam.CannotAsk():
                return Answer("cannot ask", f"cannot be asked ({event.evidence})")
            case seam.NeverLeft():
                return Answer("not sent", f"not sent: {event.reason}")
            case seam.Unknown():
                return Answer("refused" if event.exists else "unknown", event.reason)
        return None

    def _record_refusal(self, refusal: seam.Refused) -> None:
        order = self.orders.get(refusal.report.order_id or "") if refusal.report else None
        if order and not (refusal.duplicate or refusal.of_amendment):
            order.state = State.REJECTED

    def _record(self, report: Report, asked_about: str | None) -> Answer:
        name = next(
            (n for n in (report.cl_ord_id, report.orig_cl_ord_id, asked_about) if n in self._terms),
            None,
        )
        if report.order_id and name and report.order_id not in self.orders:
            self.orders[report.order_id] = VenueOrder(name, report.order_id, self._terms[name])
        if order := self.orders.get(report.order_id or ""):
            order.state = report.state if order.is_open else order.state
            order.filled_qty = max(order.filled_qty, report.cum_qty or ZERO)
            order.price = report.last_price or report.avg_price or order.price
        return Answer("found", f"order {report.order_id} is {report.state}")
