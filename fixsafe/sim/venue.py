"""The simulated venue. Pure: bytes and the time go in, and `take` gives what comes out."""

from collections import deque
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.sim.book import NO_ORDER_ID
from fixsafe.sim.faults import Fault, FaultKind
from fixsafe.sim.narration import describe_reply
from fixsafe.sim.outputs import Booked
from fixsafe.sim.peers import Client, Link
from fixsafe.sim.records import (
    Answer,
    Event,
    Fill,
    Order,
    OrdRejReason,
    Reply,
    Report,
    Request,
    State,
)
from fixsafe.sim.requests import Objection
from fixsafe.sim.rest_book import RestBook
from fixsafe.sim.rules import Rules
from fixsafe.sim.switchboard import Switchboard
from fixsafe.wire import tags
from fixsafe.wire.message import Message

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestVenue

NEWS_INTERVAL = 10

Number = Decimal | int | str


class Venue(Switchboard):
    """Its controls take an order as an `Order` of any age, an OrderID or a ClOrdID."""

    def __init__(self, rules: Rules | None = None, *, record: bool = True) -> None:
        super().__init__(rules or Rules(), record)
        self.refusals: list[Order] = []  # new orders that were refused; duplicates are not here
        self._orders: dict[str, Order] = {}
        self._refuse_with: deque[str] = deque()
        if self.rules.venue:  # its one account is there before anyone logs on
            comp_id = self.rules.credentials["sender_comp_id"]
            self._orders = self._client(comp_id, self._dialect.begin_strings[0]).book.orders

    @property
    def orders(self) -> list[Order]:
        """Every order ever made, as it now stands, oldest first."""
        return list(self._orders.values())

    def order(self, which: Order | str) -> Order:
        name = which.order_id if isinstance(which, Order) else which
        for client in self._clients.values():
            if order := client.book.find(name, name):
                return order
        raise LookupError(f"the venue has no order {name}")

    def rest(
        self, name: str | None = None, credentials: Mapping[str, str] | None = None
    ) -> "RestVenue":
        """The venue's HTTP API, over the same book. What is done there is not reported over FIX."""
        from fixsafe.sim.rest import RestVenue  # it is slow to import

        venue = self.rules.venue
        if venue is None or not self._dialect.has_rest or name not in (None, venue):
            raise ValueError("only kraken-spot and binance-spot have an HTTP API, each its own")
        book = self._clients[self.rules.credentials["sender_comp_id"]].book
        assert isinstance(book, RestBook)
        return RestVenue(venue, book=book, credentials=credentials, record=self._record)

    # The controls.

    def fill(
        self,
        now: Instant,
        which: Order | str,
        qty: Number | None = None,
        price: Number | None = None,
        *,
        late: bool = False,
    ) -> None:
        """By default all that is open, at the order's limit or else the reference price.

        A `late` fill shows only in the CumQty of a restatement.
        """
        if late:
            self._require(Event.RESTATED)
        order = self.order(which)
        client = self._clients[order.client]
        qty = order.leaves_qty if qty is None else Decimal(qty)
        price = None if price is None else Decimal(price)
        [report] = client.book.fill(now.utc, order, qty, price)
        self._publish(
            now, client, [replace(report, event=Event.RESTATED, fill=None) if late else report]
        )

    def bust(self, now: Instant, which: Order | str, fill: int = -1) -> None:
        """`fill` is an index into the order's fills."""
        self._require(Event.BUST)
        client, order, busted = self._find_fill(which, fill)
        self._publish(now, client, client.book.bust(now.utc, order, busted))

    def correct(
        self, now: Instant, which: Order | str, qty: Number, price: Number, fill: int = -1
    ) -> None:
        self._require(Event.CORRECTION)
        client, order, wrong = self._find_fill(which, fill)
        replies = client.book.correct(now.utc, order, wrong, Decimal(qty), Decimal(price))
        self._publish(now, client, replies)

    def cancel(self, now: Instant, which: Order | str, text: str = "Canceled by the venue") -> None:
        order = self.order(which)
        client = self._clients[order.client]
        self._publish(now, client, client.book.cancel(now.utc, order, text))

    def done_for_day(self, now: Instant, which: Order | str) -> None:
        """A GTC or GTD order gets the report and lives on; any other ends."""
        self._require(Event.DONE_FOR_DAY)
        order = self.order(which)
        client = self._clients[order.client]
        self._publish(now, client, client.book.done_for_day(now.utc, order))

    def refuse_next(self, text: str = "Insufficient funds") -> None:
        self._refuse_with.append(text)

    def drop(self, now: Instant, client: str | None = None) -> None:
        """Cut a client's connection, or everyone's."""
        for link in list(self._links.values()):
            if client is None or (link.client and link.client.comp_id == client):
                self._hang_up(now, link, "dropped by the venue")

    def restart(self, now: Instant, *, keep_numbers: bool = True, uncount: int = 0) -> None:
        """Cut every connection. The book stays; lost numbers take undelivered reports with them.

        With `uncount`, it forgets that it read that many messages, as QuickFIX can in a crash.
        """
        self.drop(now)
        for client in self._clients.values():
            client.numbers.next_in = max(1, client.numbers.next_in - uncount)
            if not keep_numbers:
                client.forget_numbers()

    def announce_maintenance(self, now: Instant, seconds: float = 600) -> None:
        """Log out after `seconds` whoever is connected now. Binance warns of it until then."""
        for link in list(self._links.values()):
            self._count_down(now, link, seconds)

    def can_report(self, event: Event | str) -> bool:
        """Whether the venue has this ExecType. A control raises ValueError if it needs another."""
        return Event(event) not in self._dialect.lacks

    def _require(self, event: Event) -> None:
        if not self.can_report(event):
            raise ValueError(f"{self.rules.venue} has no report with 150={event}")

    def _count_down(self, now: Instant, link: Link, seconds: float) -> None:
        if link.mute or link.client is None:
            return
        if seconds <= 0:
            self._log_out(now, link, {tags.TEXT: "Maintenance"})
            return
        step = min(seconds, NEWS_INTERVAL)
        if headline := self._dialect.maintenance_news(seconds, last=step == seconds):
            self._send(now, link.client, ("B", {tags.HEADLINE: headline}))
            self._pump(now, link)
        self._after(now, step, lambda later: self._count_down(later, link, seconds - step))

    def _find_fill(self, which: Order | str, index: int) -> tuple[Client, Order, Fill]:
        order = self.order(which)
        return self._clients[order.client], order, order.fills[index]

    # Requests.

    def _deliver(self, now: Instant, link: Link, client: Client, message: Message) -> None:
        if message.type in ("3", "j"):  # never answer a reject with a reject
            self._note(client, f"rejects our message {message.get(tags.REF_SEQ_NUM)}")
            return
        fault = link.struck.pop(message.values[tags.MSG_SEQ_NUM], None)
        kind = fault.kind if fault else None
        if fault and (kind is FaultKind.REPLY_LOST or (kind is FaultKind.LATE and fault.drop)):
            self._hang_up(now, link, "dropped by the fault")
        answer = kind is not FaultKind.NO_REPLY
        try:
            request = self._dialect.read(message, now.utc, link.id)
        except Objection as objection:
            self._object(now, link, message, objection, answer)
            return
        if refusal := self._dialect.admit(now.utc, client.book, request):
            self._report(now, client, [refusal], answer)
            return
        if fault and kind is FaultKind.UNKNOWN_OUTCOME:
            self._report(now, client, [self._dialect.time_out(request)])
            answer = self._dialect.reports_after_time_out
            if not fault.acted:
                return
        self._forward(now, link, client, request, fault, answer)

    def _forward(
        self,
        now: Instant,
        link: Link,
        client: Client,
        request: Request,
        fault: Fault | None,
        answer: bool,
    ) -> None:
        """Act now, unless the request is late, or must not overtake one that is."""

        def act(later: Instant) -> None:
            link.late -= 1
            self._act(later, client, request, answer)

        delay = fault.delay if fault and fault.kind is FaultKind.LATE else None
        in_line = link.late and request.msg_type != "H" and self._dialect.keeps_order(link)
        if delay is None and not in_line:
            self._act(now, client, request, answer)
            return
        due = max(now.steady + (delay or 0), link.late_until if in_line else 0)
        link.late, link.late_until = link.late + 1, max(due, link.late_until)
        self._at(due, act)

    def _act(self, now: Instant, client: Client, request: Request, answer: bool) -> None:
        if now.utc > request.expires_at:
            self._report(now, client, [self._dialect.too_late(request)], answer)
            return
        refuse = request.msg_type in ("D", "XCN") and self._refuse_with
        refusal = self._refuse_with.popleft() if refuse else None
        replies = self._dialect.act(now.utc, client.book, request, refusal)
        for reply in replies:
            if isinstance(reply, Report) and reply.order and reply.event is Event.NEW:
                self._fill_on(now, client, reply.order.order_id)
        self._report(now, client, replies, answer)

    def _left(self, now: Instant, link: Link, client: Client) -> None:
        for order in self._dialect.leave(now.utc, link, client):
            self._report(now, client, client.book.cancel(now.utc, order, "Canceled on disconnect"))

    def _fill_on(self, now: Instant, client: Client, order_id: str) -> None:
        """Where orders fill in parts, set the timer for this order's next."""

        def fill_part(later: Instant) -> None:
            if (order := self._orders[order_id]).is_open:
                self._report(later, client, client.book.fill_part(later.utc, order))
                self._fill_on(later, client, order_id)

        if self.rules.fills == "parts":
            self._after(now, self.rules.part_interval, fill_part)

    def _publish(self, now: Instant, client: Client, replies: Sequence[Reply]) -> None:
        """Report what a control did."""
        self._report(now, client, replies)
        self._pump_all(now)

    def _report(
        self, now: Instant, client: Client, replies: Sequence[Reply | Answer], answer: bool = True
    ) -> None:
        for reply in replies:
            if isinstance(reply, Report):
                if reply.event in self._dialect.lacks:
                    continue
                self._keep(reply)
            elif isinstance(reply, Answer):
                self._keep_answer(now, client, reply)
            self._note(client, describe_reply(reply))
            if answer:
                outgoing = self._dialect.write(reply, client.begin_string, now.utc)
                for hearer in self._hearers(client, reply):
                    self._send(now, hearer, outgoing)

    def _hearers(self, client: Client, reply: Reply | Answer) -> list[Client]:
        """All who share a book hear what happens in it."""
        if self.rules.venue and isinstance(reply, Report) and reply.event is not Event.REFUSED:
            return list(self._clients.values())
        return [client]

    def _keep_answer(self, now: Instant, client: Client, answer: Answer) -> None:
        request, text = answer.request, answer.fields.get(tags.TEXT)
        if answer.violation:
            self._violate(request.message, str(text))
        if answer.refuses and request.msg_type == "D" and request.terms:
            chain, at = (request.cl_ord_id,), request.arrived_at
            order = Order(client.comp_id, NO_ORDER_ID, chain, request.terms, at, now.utc)
            self.refusals.append(replace(order, state=State.REFUSED, reason=text))

    def _keep(self, report: Report) -> None:
        order = report.order
        if order is None or report.event is Event.STATUS or report.reason is OrdRejReason.DUPLICATE:
            return
        if order.state is State.REFUSED:
            self.refusals.append(order)
        else:
            self._orders[order.order_id] = order
            self._outputs.append(Booked(order))
