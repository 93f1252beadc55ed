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
from fixsafe.orders.report import Kind, Report, State
from fixsafe.orders.terms import Terms
from fixsafe.probe.book import ProbeBook, ids_in

FOLLOW_UP_SECONDS = 0.2  # a fill comes close behind its acknowledgement
ASK_PAUSE = 1.0  # between questions about an order that has yet to end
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
    cancel_id: str = ""

    @property
    def is_open(self) -> bool:
        return self.state not in _ENDED


@dataclass(frozen=True)
class Answer:
    result: Result
    words: str


class Trader:
    def __init__(self, driver: Driver, book: ProbeBook, can_ask: bool) -> None:
        self.facts = book.venue.facts
        self.orders: dict[str, VenueOrder] = {}  # by OrderID
        self.unanswered: list[str] = []  # ClOrdIDs of orders that may exist
        self._driver = driver
        self._book = book
        self._can_ask = can_ask
        self._terms: dict[str | None, Terms] = {}  # by ClOrdID
        self._asked: seam.Command | None = None  # the request that awaits its answer
        self._answers: list[Answer] = []
        self._earlier: set[str] = set()  # the OrderIDs from before that request

    def new_id(self, terms: Terms) -> str:
        return self._book.new_id(terms, self._driver.clock.now())

    def under(self, cl_ord_id: str) -> list[VenueOrder]:
        made = (order for order in self.orders.values() if order.state is not State.REJECTED)
        return [order for order in made if order.cl_ord_id == cl_ord_id]

    async def place(self, cl_ord_id: str, terms: Terms, as_resend: bool = False) -> Answer:
        self._terms[cl_ord_id] = terms
        sending = seam.Sending(cl_ord_id, int(as_resend))
        max_age = self._book.venue.policy.max_age

        def command(now: Instant) -> seam.Place:
            self.unanswered.append(cl_ord_id)  # from when it leaves, as we may be interrupted
            return seam.Place(sending, Attempt(now), terms, None, None, now.utc, now.plus(max_age))

        answer = await self._exchange(command)
        if made := [one for one in self.under(cl_ord_id) if one.order_id not in self._earlier]:
            return Answer("new order", f"accepted as {made[-1].order_id}, {made[-1].state}")
        return answer

    async def cancel(self, order: VenueOrder) -> Answer:
        order.cancel_id = self.new_id(order.terms)
        answer = await self._cancel(order.cancel_id, order.cl_ord_id, order.order_id)
        await self.follow(order)
        if answer.result == "found":
            return Answer("found", f"order {order.order_id} is {order.state}")
        return answer

    async def look_up(self, cl_ord_id: str, terms: Terms) -> Answer:
        """By the ClOrdID alone, as after a lost reply."""
        return await self._ask(cl_ord_id, None, terms)

    async def status_of(self, order: VenueOrder) -> Answer:
        return await self._ask(order.cl_ord_id, order.order_id, order.terms)

    async def follow(self, order: VenueOrder) -> None:
        """Wait for an order to end. Some venues tell only when asked."""
        deadline = self._driver.clock.now().steady + self._book.venue.policy.ack_timeout
        pause = 0.0 if self.facts.poll else ASK_PAUSE
        while order.is_open and self._driver.clock.now().steady < deadline:
            await self._until(lambda: not order.is_open, pause)
            if order.is_open:
                await self.status_of(order)
            pause = ASK_PAUSE

    async def cancel_everything(self) -> None:
        """Also the orders that got no answer, which only their ClOrdID can reach."""
        await self._until(lambda: not self.unanswered, ASK_PAUSE)
        await self._look_for_unanswered()
        for order in list(self.orders.values()):
            if order.is_open:
                await self.cancel(order)
        for cl_ord_id in list(self.unanswered):
            await self._cancel(self.new_id(self._terms[cl_ord_id]), cl_ord_id, None)
        await self._look_for_unanswered()

    async def _look_for_unanswered(self) -> None:
        for cl_ord_id in list(self.unanswered):
            await self.look_up(cl_ord_id, self._terms[cl_ord_id])

    async def _cancel(self, cancel_id: str, cl_ord_id: str, order_id: str | None) -> Answer:
        sending, terms = seam.Sending(cancel_id, 0), self._terms[cl_ord_id]
        return await self._exchange(
            lambda now: seam.Cancel(
                sending, Attempt(now), terms, cl_ord_id, order_id, now.utc, None
            )
        )

    async def _ask(self, cl_ord_id: str, order_id: str | None, terms: Terms) -> Answer:
        if not self._can_ask:
            return Answer("cannot ask", "not sent: this profile has no status request")
        own_id = self.new_id(terms) if order_id and self.facts.lookup_by_order_id else None
        return await self._exchange(
            lambda now: seam.Query(cl_ord_id, order_id, terms, now.steady, None, own_id=own_id)
        )

    async def _exchange(self, command: Callable[[Instant], seam.Command]) -> Answer:
        book, driver, policy = self._book, self._driver, self._book.venue.policy

        def send(now: Instant) -> seam.Command:
            self._hear()
            self._answers, self._earlier = [], set(self.orders)
            self._asked = command(now)
            return self._asked

        book.outgoing.append(send)
        driver.submit(lambda _now: None)
        try:
            await self._until(lambda: not book.outgoing, policy.max_age)
            if book.outgoing:
                reason = driver.engine.route(book.session).reason
                raise Unavailable(f"the session is not ready: {reason}")
        finally:
            book.outgoing.clear()
        await self._until(lambda: bool(self._answers), policy.ack_timeout + policy.settle)
        await self._until(lambda: False, FOLLOW_UP_SECONDS)
        refusals = [answer for answer in self._answers if answer.result == "refused"]
        return (refusals or self._answers or [Answer("unknown", "no answer")])[-1]

    async def _until(self, is_so: Callable[[], bool], seconds: float) -> None:
        """By polling, since a request that never leaves ends in no commit."""
        deadline = self._driver.clock.now().steady + seconds
        self._hear()
        while not is_so() and self._driver.clock.now().steady < deadline:
            self._driver.check_running()
            await asyncio.sleep(0.005)
            self._hear()

    def _hear(self) -> None:
        events, self._book.heard = self._book.heard, []
        for event in events:
            self._record(event)
            if self._is_answer(event) and (answer := _read(event)):
                if not self._answers and isinstance(self._asked, seam.Place):
                    self._settle(self._asked.sending.cl_ord_id, answer)
                self._answers.append(answer)

    def _settle(self, cl_ord_id: str, answer: Answer) -> None:
        """An answer that shows no new order. One that does has been settled by `_record`."""
        latest = (self.orders[order_id] for order_id in self.orders.keys() - self._earlier)
        made = any(order.cl_ord_id == cl_ord_id for order in latest)
        if answer.result != "unknown" and not made:
            self.unanswered.remove(cl_ord_id)

    def _is_answer(self, event: seam.Event) -> bool:
        """To the last request, and not news of an earlier one that came late."""
        asked = self._asked
        if isinstance(event, seam.Found | seam.NotFound | seam.Unanswered):
            return event.query is asked
        if asked is None or isinstance(asked, seam.Query):
            return isinstance(event, seam.CannotAsk)
        if {asked.sending.cl_ord_id, asked.orig_cl_ord_id}.isdisjoint(filter(None, ids_in(event))):
            return False
        if not isinstance(event, Report):
            return True
        if event.state is State.PENDING_NEW and not self.facts.poll:
            return False  # a refusal may follow
        return not (event.kind is Kind.FILL and event.order_id in self._earlier)

    def _record(self, event: seam.Event) -> None:
        match event:
            case Report():
                self._record_report(event, None)
            case seam.Found():
                self._record_report(event.report, event.query.cl_ord_id)
            case seam.Fills():
                for report in event.reports:
                    self._record_report(report, None)
            case seam.Refused() if not event.of_amendment:
                # The refusal of a repeat may name the first order, which lives on.
                for order in self.under(event.cl_ord_id):
                    if order.order_id not in self._earlier and not order.filled_qty:
                        order.state = State.REJECTED

    def _record_report(self, report: Report, asked_about: str | None) -> None:
        names = (report.cl_ord_id, report.orig_cl_ord_id, asked_about)
        name = next((name for name in names if name in self._terms), None)
        if report.order_id and name and report.order_id not in self.orders:
            self.orders[report.order_id] = VenueOrder(name, report.order_id, self._terms[name])
            if name in self.unanswered:
                self.unanswered.remove(name)
        if order := self.orders.get(report.order_id or ""):
            order.state = report.state if order.is_open else order.state
            order.filled_qty = max(order.filled_qty, report.cum_qty or ZERO)
            order.price = report.last_price or report.avg_price or order.price


def _read(event: seam.Event) -> Answer | None:
    match event:
        case Report():
            return Answer("found", f"answered with order {event.order_id}")
        case seam.Found():
            return Answer("found", f"order {event.report.order_id} is {event.report.state}")
        case seam.Refused():
            return Answer("refused", f"refused: {event.text}")
        case seam.NotFound():
            return Answer("not found", "not found")
        case seam.CannotAsk():
            return Answer("cannot ask", f"cannot be asked ({event.evidence})")
        case seam.Unanswered() if event.is_malformed:
            return Answer("cannot ask", f"cannot be asked so ({event.reason})")
        case seam.Unanswered():
            return Answer("unknown", f"failed ({event.reason or 'no answer'})")
        case seam.NeverLeft():
            return Answer("not sent", f"not sent: {event.reason}")
        case seam.Unknown():
            return Answer("refused" if event.exists else "unknown", event.reason)
    return None
