"""Sends one request at a time, and keeps count of the orders that the venue has made."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal
from uuid import uuid4

from msgspec.structs import replace

from fixsafe.errors import Unavailable
from fixsafe.gateway.driver import Driver
from fixsafe.instant import Instant
from fixsafe.orders import protocol as p
from fixsafe.orders.account import Account
from fixsafe.orders.model import ZERO, ExecType, ExecutionReport, OrderParams, OrdStatus
from fixsafe.orders.state import Envelope
from fixsafe.orders.text import cite, explain

FOLLOW_UP_SECONDS = 0.2  # a fill comes close behind its acknowledgement
ASK_PAUSE = 1.0  # between questions about an order that has yet to end, or to show
LAG_SECONDS_MAX = 10.0  # after which a lookup is taken not to see an order
_ENDED = (OrdStatus.FILLED, OrdStatus.CANCELED, OrdStatus.EXPIRED, OrdStatus.REJECTED)

Result = Literal["new order", "found", "rejected", "not found", "cannot ask", "unknown", "not sent"]


@dataclass
class ProbeOrder:
    cl_ord_id: str
    order_id: str
    params: OrderParams
    state: OrdStatus = OrdStatus.WORKING
    filled_qty: Decimal = ZERO
    price: Decimal | None = None
    cancel_id: str = ""

    @property
    def is_open(self) -> bool:
        return self.state not in _ENDED


@dataclass(frozen=True)
class Outcome:
    result: Result
    words: str
    report: ExecutionReport | None = None  # of a status reply

    def shows_end_of(self, order: ProbeOrder) -> bool:
        report = self.report
        return bool(report and report.order_id == order.order_id and report.ord_status in _ENDED)


class ProbeAccount(Account):
    """It has no recovery for the probe's orders, so that an ID can be repeated on purpose."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.outgoing: deque[Callable[[Instant], p.Command]] = deque()
        self.inputs: list[p.Input] = []
        self._own_ids: set[str | None] = set()

    def new_id(self, params: OrderParams, now: Instant) -> str:
        key = f"probe-{uuid4()}"
        cl_ord_id = self.ids.assign(self.venue.facts.ids, self.name, key, params, 0, now.utc)
        self._own_ids.add(cl_ord_id)
        return cl_ord_id

    def pull(
        self, envelope: Envelope, now: Instant, least_urgent: int = p.ASK_WORKING
    ) -> p.Command | None:
        if not self.outgoing or self.venue.link != "ready" or least_urgent < p.PLACE:
            return super().pull(envelope, now, least_urgent)
        if not self._scheduler.has_room(now.monotonic, is_order=True):
            return None
        self._scheduler.spend(now.monotonic, is_order=True)
        return self.outgoing.popleft()(now)

    def still_asks(self, request: p.StatusRequest) -> bool:
        return request.cl_ord_id in self._own_ids or super().still_asks(request)

    def handle(self, news: p.Input, now: Instant) -> None:
        if isinstance(news, p.CannotAsk) or not self._own_ids.isdisjoint(_ids_in(news)):
            self.inputs.append(news)
        else:
            super().handle(news, now)


def _ids_in(news: p.Input) -> list[str | None]:
    match news:
        case ExecutionReport():
            return [news.cl_ord_id, news.orig_cl_ord_id]
        case p.StatusReply() | p.OrderNotFound() | p.StatusFailed():
            return [news.request.cl_ord_id]
        case p.Reject() | p.AmbiguousReject() | p.OutcomeUnknown() | p.NeverLeft():
            return [news.cl_ord_id]
        case p.ListedFills():
            return [report.cl_ord_id for report in news.reports]
    return []


class ProbeClient:
    def __init__(self, driver: Driver, account: ProbeAccount, can_ask: bool) -> None:
        self.facts = account.venue.facts
        self.orders: dict[str, ProbeOrder] = {}  # by OrderID
        self.unanswered: list[str] = []  # ClOrdIDs of orders that may exist
        # Seconds from the sending of an order or its cancel, for those that a lookup came to show.
        self.shown_after: list[float] = []
        self.missed_after: list[float] = []
        self._driver = driver
        self._account = account
        self._can_ask = can_ask
        self._params: dict[str | None, OrderParams] = {}  # by ClOrdID
        self._sent: dict[str, Instant] = {}  # the latest order or cancel, by the order's ClOrdID
        self._asked: p.Command | None = None  # the request that awaits its answer
        self._answers: list[Outcome] = []
        self._earlier: set[str] = set()  # the OrderIDs from before that request

    def new_id(self, params: OrderParams) -> str:
        return self._account.new_id(params, self._driver.clock.now())

    def under(self, cl_ord_id: str) -> list[ProbeOrder]:
        made = (order for order in self.orders.values() if order.state is not OrdStatus.REJECTED)
        return [order for order in made if order.cl_ord_id == cl_ord_id]

    async def place(self, cl_ord_id: str, params: OrderParams, as_resend: bool = False) -> Outcome:
        self._params[cl_ord_id] = params
        max_age = self._account.venue.policy.max_age

        def command(now: Instant) -> p.NewOrder:
            self.unanswered.append(cl_ord_id)  # from when it leaves, as we may be interrupted
            return p.NewOrder(
                cl_ord_id, int(as_resend), params, None, None, now.utc, now, now.plus(max_age)
            )

        answer = await self._exchange(command)
        if made := [one for one in self.under(cl_ord_id) if one.order_id not in self._earlier]:
            return Outcome("new order", f"accepted as {made[-1].order_id}, {made[-1].state}")
        return answer

    async def cancel(self, order: ProbeOrder) -> Outcome:
        order.cancel_id = self.new_id(order.params)
        answer = await self._cancel(order.cancel_id, order.cl_ord_id, order.order_id)
        await self.follow(order)
        if answer.result == "found":
            return Outcome("found", f"order {order.order_id} is {order.state}")
        return answer

    async def find(self, order: ProbeOrder) -> Outcome:
        """Look it up until it shows as it stands, in case the lookup lags."""
        clock, sent = self._driver.clock, self._sent[order.cl_ord_id]
        began, misses = clock.now(), []
        while True:
            asked = clock.now()
            answer = await self._find_once(order)
            is_behind = answer.report and not (order.is_open or answer.shows_end_of(order))
            if answer.result != "not found" and not is_behind:
                break
            if asked.since(began) >= LAG_SECONDS_MAX:
                return answer
            misses.append(asked.since(sent))
            await self._until(lambda: False, ASK_PAUSE)
        if answer.result == "found":
            self.shown_after.append(clock.now().since(sent))
            self.missed_after += misses
        return answer

    async def _find_once(self, order: ProbeOrder) -> Outcome:
        """As recovery would: a filled order as a control, a canceled one under both its IDs."""
        is_control = order.state is OrdStatus.FILLED
        answer = await self.look_up(order.cl_ord_id, order.params, is_control=is_control)
        if answer.result == "not found" and order.cancel_id and not self.facts.keeps_id:
            renamed = await self.look_up(order.cancel_id, order.params)
            if renamed.result == "found":
                return Outcome("found", f"{renamed.words}, under its cancel's ID", renamed.report)
        return answer

    async def status_of(self, order: ProbeOrder) -> Outcome:
        return await self.look_up(order.cl_ord_id, order.params, order.order_id)

    async def follow(self, order: ProbeOrder) -> None:
        """Wait for an order to end. Some venues tell only when asked."""
        deadline = self._driver.clock.now().monotonic + self._account.venue.policy.ack_timeout
        pause = 0.0 if self.facts.poll else ASK_PAUSE
        while order.is_open and self._driver.clock.now().monotonic < deadline:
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
            await self._cancel(self.new_id(self._params[cl_ord_id]), cl_ord_id, None)
        await self._look_for_unanswered()

    async def _look_for_unanswered(self) -> None:
        for cl_ord_id in list(self.unanswered):
            await self.look_up(cl_ord_id, self._params[cl_ord_id])

    async def _cancel(self, cancel_id: str, cl_ord_id: str, order_id: str | None) -> Outcome:
        params = self._params[cl_ord_id]
        return await self._exchange(
            lambda now: p.CancelRequest(
                cancel_id, 0, params, cl_ord_id, order_id, now.utc, now, None
            )
        )

    async def look_up(
        self,
        cl_ord_id: str,
        params: OrderParams,
        order_id: str | None = None,
        is_control: bool = False,
    ) -> Outcome:
        """By default by the ClOrdID alone, as after a lost reply."""
        if not self._can_ask:
            return Outcome("cannot ask", "not sent: this profile has no status request")
        own_id = self.new_id(params) if order_id and self.facts.lookup_by_order_id else None
        request = p.StatusRequest(cl_ord_id, order_id, params, 0, own_id=own_id)
        if is_control:
            request.control, request.since = 1, self._sent[cl_ord_id].utc
        return await self._exchange(lambda now: replace(request, asked_at=now.monotonic))

    async def _exchange(self, command: Callable[[Instant], p.Command]) -> Outcome:
        account, driver, policy = self._account, self._driver, self._account.venue.policy

        def send(now: Instant) -> p.Command:
            self._take_answers()
            self._answers, self._earlier = [], set(self.orders)
            self._asked = command(now)
            if isinstance(self._asked, p.OrderCommand):
                self._sent[self._asked.orig_cl_ord_id or self._asked.cl_ord_id] = now
            return self._asked

        account.outgoing.append(send)
        driver.queue_input(lambda _now: None)
        try:
            await self._until(lambda: not account.outgoing, policy.max_age)
            if account.outgoing:
                reason = driver.engine.route(account.name).reason
                raise Unavailable(f"the session is not ready: {reason}")
        finally:
            account.outgoing.clear()
        await self._until(lambda: bool(self._answers), policy.ack_timeout + policy.settle)
        await self._until(lambda: False, FOLLOW_UP_SECONDS)
        rejects = [answer for answer in self._answers if answer.result == "rejected"]
        return (rejects or self._answers or [Outcome("unknown", "no answer")])[-1]

    async def _until(self, is_so: Callable[[], bool], seconds: float) -> None:
        """By polling, since a request that never leaves ends in no commit."""
        deadline = self._driver.clock.now().monotonic + seconds
        self._take_answers()
        while not is_so() and self._driver.clock.now().monotonic < deadline:
            self._driver.check_running()
            await asyncio.sleep(0.005)
            self._take_answers()

    def _take_answers(self) -> None:
        events, self._account.inputs = self._account.inputs, []
        for event in events:
            self._record(event)
            if self._is_answer(event) and (answer := _read(event)):
                if not self._answers and isinstance(self._asked, p.NewOrder):
                    self._settle(self._asked.cl_ord_id, answer)
                self._answers.append(answer)

    def _settle(self, cl_ord_id: str, answer: Outcome) -> None:
        """An answer that shows no new order. One that does has been settled by `_record`."""
        latest = (self.orders[order_id] for order_id in self.orders.keys() - self._earlier)
        made = any(order.cl_ord_id == cl_ord_id for order in latest)
        if answer.result != "unknown" and not made:
            self.unanswered.remove(cl_ord_id)

    def _is_answer(self, event: p.Input) -> bool:
        """To the last request, and not news of an earlier one that came late."""
        asked = self._asked
        if isinstance(event, p.StatusReply | p.OrderNotFound | p.StatusFailed | p.AmbiguousReject):
            return event.request is asked
        if asked is None or isinstance(asked, p.StatusRequest):
            return isinstance(event, p.CannotAsk)
        if {asked.cl_ord_id, asked.orig_cl_ord_id}.isdisjoint(filter(None, _ids_in(event))):
            return False
        if not isinstance(event, ExecutionReport):
            return True
        if event.ord_status is OrdStatus.PENDING_NEW and not self.facts.poll:
            return False  # a reject may follow
        return not (event.exec_type is ExecType.TRADE and event.order_id in self._earlier)

    def _record(self, event: p.Input) -> None:
        match event:
            case ExecutionReport():
                self._record_report(event, None)
            case p.StatusReply():
                self._record_report(event.report, event.request.cl_ord_id)
            case p.ListedFills():
                for report in event.reports:
                    self._record_report(report, None)
            case p.OrderReject():
                # The reject of a repeat may name the first order, which lives on.
                for order in self.under(event.cl_ord_id):
                    if order.order_id not in self._earlier and not order.filled_qty:
                        order.state = OrdStatus.REJECTED

    def _record_report(self, report: ExecutionReport, asked_about: str | None) -> None:
        names = (report.cl_ord_id, report.orig_cl_ord_id, asked_about)
        name = next((name for name in names if name in self._params), None)
        if report.order_id and name and report.order_id not in self.orders:
            self.orders[report.order_id] = ProbeOrder(name, report.order_id, self._params[name])
            if name in self.unanswered:
                self.unanswered.remove(name)
        if order := self.orders.get(report.order_id or ""):
            order.state = report.ord_status if order.is_open else order.state
            order.filled_qty = max(order.filled_qty, report.cum_qty or ZERO)
            order.price = report.last_price or report.avg_price or order.price


def _read(event: p.Input) -> Outcome | None:
    match event:
        case ExecutionReport():
            return Outcome("found", f"answered with order {event.order_id}")
        case p.StatusReply():
            report = event.report
            return Outcome("found", f"order {report.order_id} is {report.ord_status}", report)
        case p.Reject():
            return Outcome("rejected", f"rejected: {explain(event.why)}")
        case p.AmbiguousReject():
            return Outcome(
                "rejected" if event.shows_rejected_order else "unknown", explain(event.why)
            )
        case p.OrderNotFound():
            return Outcome("not found", "not found")
        case p.CannotAsk():
            return Outcome("cannot ask", f"cannot be asked ({cite(event.evidence)})")
        case p.StatusFailed() if event.is_malformed:
            return Outcome("cannot ask", f"cannot be asked so ({event.why})")
        case p.StatusFailed():
            return Outcome("unknown", f"failed ({event.why or 'no answer'})")
        case p.NeverLeft():
            return Outcome("not sent", f"not sent: {event.why}")
        case p.OutcomeUnknown():
            return Outcome("rejected" if event.may_exist else "unknown", explain(event.why))
    return None
