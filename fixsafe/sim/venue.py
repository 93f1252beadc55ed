"""The simulated venue. Pure: bytes and the time go in, and `take` gives what comes out."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable
from decimal import Decimal

from fixsafe.instant import Instant
from fixsafe.session import Close, Delivered, LoggedOn, Notice, NumbersReset, Transmit
from fixsafe.sim.book import Book
from fixsafe.sim.faults import FaultKind, Faults
from fixsafe.sim.narration import describe_fault, describe_reply
from fixsafe.sim.outputs import Booked, HangUp, Note, Output, Traffic, Write
from fixsafe.sim.peers import Client, Link, objection_to_logon
from fixsafe.sim.records import Event, Fill, Order, OrdRejReason, Reply, Report, Request, State
from fixsafe.sim.reports import write_business_reject, write_reply
from fixsafe.sim.requests import UNSUPPORTED_TYPE, Malformed, NotServed, read_request
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.message import Message, parse

LOGON_TIMEOUT = 10

Number = Decimal | int | str


class Venue:
    """Its controls take an order as an `Order` of any age, an OrderID or a ClOrdID."""

    def __init__(self, rules: Rules | None = None, *, record: bool = True) -> None:
        self.rules = rules or Rules()
        self.faults = Faults()
        self.refusals: list[Order] = []  # new orders that were refused; duplicates are not here
        self.received: list[Traffic] = []  # these two are filled only with `record`
        self.sent: list[Traffic] = []
        self._record = record
        self._orders: dict[str, Order] = {}
        self._clients: dict[str, Client] = {}
        self._links: dict[int, Link] = {}
        self._timers: list[tuple[float, int, Callable[[Instant], None]]] = []
        self._refuse_with: deque[str] = deque()
        self._outputs: list[Output] = []
        self._counter = itertools.count(1)
        self._run = ""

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

    # The transport's side.

    def connect(self, now: Instant) -> int:
        # IDs carry the time of the first connection, so that a later venue repeats none of them
        # to a client that has kept its records.
        self._run = self._run or f"{int(now.utc * 1000):X}"
        link = Link(next(self._counter), logon_by=now.steady + LOGON_TIMEOUT)
        self._links[link.id] = link
        return link.id

    def receive(self, now: Instant, connection: int, data: bytes) -> None:
        link = self._links.get(connection)
        if link is None or link.mute:
            return
        for item in link.framer.feed(data):
            if isinstance(item, Message):
                self._read(now, link, item)
            elif link.session is None:
                self._hang_up(link, f"not FIX: {item.reason}")
            else:
                link.session.garbled(item.reason, now)
            self._pump(now, link)
            if link.mute:
                return

    def disconnect(self, now: Instant, connection: int) -> None:
        """The client has gone."""
        if link := self._links.pop(connection, None):
            self._note(link.client, "disconnected")
            self._mute(link)

    def tick(self, now: Instant) -> None:
        while self._timers and self._timers[0][0] <= now.steady:
            heapq.heappop(self._timers)[2](now)
        for link in list(self._links.values()):
            if link.mute:
                continue
            if link.session is not None:
                link.session.tick(now)
                self._pump(now, link)
            elif now.steady >= link.logon_by:
                self._hang_up(link, f"no Logon within {LOGON_TIMEOUT} s")

    @property
    def deadline(self) -> float:
        """The steady time at which `tick` is next needed; infinite if never."""
        links = (link for link in self._links.values() if not link.mute)
        times = [link.session.deadline if link.session else link.logon_by for link in links]
        return min([*times, self._timers[0][0] if self._timers else math.inf])

    def take(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        return outputs

    # The controls.

    def fill(
        self,
        now: Instant,
        which: Order | str,
        qty: Number | None = None,
        price: Number | None = None,
    ) -> None:
        """By default all that is open, at the order's limit or else the reference price."""
        order = self.order(which)
        client = self._clients[order.client]
        qty = order.leaves_qty if qty is None else Decimal(qty)
        price = None if price is None else Decimal(price)
        self._publish(now, client, client.book.fill(now.utc, order, qty, price))

    def bust(self, now: Instant, which: Order | str, fill: int = -1) -> None:
        """`fill` is an index into the order's fills."""
        client, order, busted = self._find_fill(which, fill)
        self._publish(now, client, client.book.bust(now.utc, order, busted))

    def correct(
        self, now: Instant, which: Order | str, qty: Number, price: Number, fill: int = -1
    ) -> None:
        client, order, wrong = self._find_fill(which, fill)
        replies = client.book.correct(now.utc, order, wrong, Decimal(qty), Decimal(price))
        self._publish(now, client, replies)

    def cancel(self, now: Instant, which: Order | str, text: str = "Canceled by the venue") -> None:
        order = self.order(which)
        client = self._clients[order.client]
        self._publish(now, client, client.book.cancel(now.utc, order, text))

    def done_for_day(self, now: Instant, which: Order | str) -> None:
        """A GTC or GTD order gets the report and lives on; any other ends."""
        order = self.order(which)
        client = self._clients[order.client]
        self._publish(now, client, client.book.done_for_day(now.utc, order))

    def refuse_next(self, text: str = "Insufficient funds") -> None:
        self._refuse_with.append(text)

    def drop(self, now: Instant, client: str | None = None) -> None:
        """Cut a client's connection, or everyone's."""
        for link in list(self._links.values()):
            if client is None or (link.client and link.client.comp_id == client):
                self._hang_up(link, "dropped by the venue")

    def restart(self, now: Instant, *, keep_numbers: bool = True, uncount: int = 0) -> None:
        """Cut every connection. The book stays; lost numbers take undelivered reports with them.

        With `uncount`, it forgets that it read that many messages, as QuickFIX can in a crash.
        """
        self.drop(now)
        for client in self._clients.values():
            client.numbers.next_in = max(1, client.numbers.next_in - uncount)
            if not keep_numbers:
                client.forget_numbers()

    def _find_fill(self, which: Order | str, index: int) -> tuple[Client, Order, Fill]:
        order = self.order(which)
        return self._clients[order.client], order, order.fills[index]

    # Connections.

    def _read(self, now: Instant, link: Link, message: Message) -> None:
        fault = self.faults.draw(message.type) if link.session else None
        if self._record:
            self.received.append(Traffic(now.utc, message, fault.kind if fault else None))
        if link.session is None:
            self._greet(now, link, message)
            return
        if fault is not None:
            self._note(link.client, describe_fault(fault, message))
            if fault.kind is FaultKind.NEVER_ARRIVED:
                self._hang_up(link, "dropped by the fault")
                return
            if fault.kind is FaultKind.SILENT:
                self._mute(link)
                return
            link.struck[message.values.get(tags.MSG_SEQ_NUM, "")] = fault
        link.session.receive(message, now)

    def _greet(self, now: Instant, link: Link, logon: Message) -> None:
        if objection := objection_to_logon(logon, self.rules):
            self._hang_up(link, objection)
            return
        comp_id = logon.values[tags.SENDER_COMP_ID]
        if comp_id not in self._clients:
            book = Book(comp_id, self.rules, self._new_id)
            self._clients[comp_id] = Client(comp_id, book, logon.values[tags.BEGIN_STRING])
        client = self._clients[comp_id]
        if client.link is not None:
            self._hang_up(link, f"{comp_id} is logged on already")
            return
        link.client, client.link = client, link
        link.session = client.start_session(now, logon, self.rules)

    def _pump(self, now: Instant, link: Link) -> None:
        """Carry out what the link's session asks for, until it asks for nothing."""
        client, session = link.client, link.session
        while client and session and (events := session.take()):
            for event in events:
                match event:
                    case Transmit() if not link.mute:
                        self._outputs.append(Write(link.id, event.data))
                        if self._record:
                            self.sent.append(Traffic(now.utc, parse(event.data)))
                    case Delivered():  # counted, so acted on even if the link has just dropped
                        self._deliver(now, link, client, event.message)
                    case LoggedOn():
                        client.met = True
                        self._note(client, f"logged on with {client.begin_string}")
                    case NumbersReset():
                        self._note(client, "sequence numbers start again from 1")
                    case Notice():
                        self._note(client, event.text)
                    case Close():
                        self._hang_up(link, event.reason)

    def _hang_up(self, link: Link, reason: str) -> None:
        if self._links.pop(link.id, None):
            self._note(link.client, f"connection closed: {reason}")
            self._mute(link)
            self._outputs.append(HangUp(link.id))

    def _mute(self, link: Link) -> None:
        link.mute = True
        if link.client and link.client.link is link:
            link.client.link = None

    def _send(self, now: Instant, client: Client, msg_type: str, body: str) -> None:
        session = client.link.session if client.link else None
        if session and session.logged_on:
            session.send(msg_type, body, now)
        else:
            client.keep_for_resend(now, msg_type, body)

    # Requests.

    def _deliver(self, now: Instant, link: Link, client: Client, message: Message) -> None:
        assert link.session is not None
        if message.type in ("3", "j"):  # never answer a reject with a reject
            self._note(client, f"rejects our message {message.get(tags.REF_SEQ_NUM)}")
            return
        fault = link.struck.pop(message.values[tags.MSG_SEQ_NUM], None)
        kind = fault.kind if fault else None
        if fault and (kind is FaultKind.REPLY_LOST or (kind is FaultKind.LATE and fault.drop)):
            self._hang_up(link, "dropped by the fault")
        try:
            if message.type == "H" and self.rules.lookup == "none":
                raise NotServed(UNSUPPORTED_TYPE, "Status requests are not supported")
            request = read_request(message, now.utc)
        except (Malformed, NotServed) as error:
            self._note(client, f"35={message.type} rejected: {error}")
            if kind is FaultKind.NO_REPLY:
                return
            if isinstance(error, NotServed):
                self._send(now, client, "j", write_business_reject(message, error))
            elif not link.mute:
                link.session.reject(message, error.reason, error.tag, str(error), now)
            return
        if fault and kind is FaultKind.LATE:
            self._after(now, fault.delay, lambda later: self._act(later, client, request))
        else:
            self._act(now, client, request, answer=kind is not FaultKind.NO_REPLY)

    def _act(self, now: Instant, client: Client, request: Request, answer: bool = True) -> None:
        refuse = request.msg_type == "D" and self._refuse_with
        refusal = self._refuse_with.popleft() if refuse else None
        replies = client.book.handle(now.utc, request, refusal)
        for reply in replies:
            if isinstance(reply, Report) and reply.order and reply.event is Event.NEW:
                self._fill_on(now, client, reply.order.order_id)
        self._report(now, client, replies, answer)

    def _fill_on(self, now: Instant, client: Client, order_id: str) -> None:
        """Where orders fill in parts, set the timer for this order's next."""

        def fill_part(later: Instant) -> None:
            if (order := self._orders[order_id]).is_open:
                self._report(later, client, client.book.fill_part(later.utc, order))
                self._fill_on(later, client, order_id)

        if self.rules.fills == "parts":
            self._after(now, self.rules.part_interval, fill_part)

    def _publish(self, now: Instant, client: Client, replies: list[Reply]) -> None:
        """Report what a control did."""
        self._report(now, client, replies)
        if client.link:
            self._pump(now, client.link)

    def _report(
        self, now: Instant, client: Client, replies: list[Reply], answer: bool = True
    ) -> None:
        for reply in replies:
            self._note(client, describe_reply(reply))
            if isinstance(reply, Report):
                self._keep(reply)
            if answer:
                self._send(now, client, *write_reply(reply, client.begin_string, now.utc))

    def _keep(self, report: Report) -> None:
        order = report.order
        if order is None or report.event is Event.STATUS or report.reason is OrdRejReason.DUPLICATE:
            return
        if order.state is State.REFUSED:
            self.refusals.append(order)
        else:
            self._orders[order.order_id] = order
            self._outputs.append(Booked(order))

    def _after(self, now: Instant, delay: float, action: Callable[[Instant], None]) -> None:
        heapq.heappush(self._timers, (now.steady + delay, next(self._counter), action))

    def _new_id(self, prefix: str) -> str:
        return f"{prefix}{self._run}-{next(self._counter)}"

    def _note(self, client: Client | None, text: str) -> None:
        self._outputs.append(Note(client.comp_id if client else None, text))
