"""The simulated venue. Pure: bytes and the time go in, and `take` gives what comes out."""

from collections import deque
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.sim.acceptor import Acceptor
from fixsafe.sim.book import NO_ORDER_ID
from fixsafe.sim.drop_copy import DropCopy
from fixsafe.sim.faults import FaultKind, FixFault
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import (
    ExecReport,
    Number,
    OrderChanged,
    OrderRequest,
    OrdRejReason,
    RawReply,
    Reply,
    SimExecType,
    SimOrder,
    State,
)
from fixsafe.sim.requests import Rejection
from fixsafe.sim.rest_book import AccountOrders
from fixsafe.sim.rules import Rules
from fixsafe.sim.text import describe_reply
from fixsafe.wire import tags
from fixsafe.wire.message import Message

if TYPE_CHECKING:
    from fixsafe.sim.rest import RestVenue

NEWS_INTERVAL = 10


class Venue(Acceptor):
    """Its controls take an order as an `Order` of any age, an OrderID or a ClOrdID."""

    def __init__(self, rules: Rules | None = None, *, record: bool = True) -> None:
        super().__init__(rules or Rules(), record)
        self.refusals: list[SimOrder] = []  # new orders that were rejected; duplicates are not here
        self._orders: dict[str, SimOrder] = {}
        self._refuse_with: deque[str] = deque()
        self._drop_copies: list[DropCopy] = []
        if self.rules.venue:  # its one account is there before anyone logs on
            comp_id = self.rules.credentials["sender_comp_id"]
            self._orders = self._client(comp_id, self._dialect.begin_strings[0]).book.orders

    @property
    def orders(self) -> list[SimOrder]:
        """Every order ever made, as it now stands, oldest first."""
        return list(self._orders.values())

    def order(self, which: SimOrder | str) -> SimOrder:
        name = which.order_id if isinstance(which, SimOrder) else which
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
        assert isinstance(book, AccountOrders)
        rest = RestVenue(venue, book=book, credentials=credentials, record=self._record)
        rest.accept_fix_key(self.rules.credentials["username"], self.rules.credentials["password"])
        return rest

    def drop_copy(
        self, *, trade_capture: bool = False, own_exec_ids: bool = False, delay: float = 0
    ) -> DropCopy:
        """A session for a `Server` of its own. With `trade_capture`, its fills are 35=AE."""
        copy = DropCopy(self.rules, self._record, trade_capture, own_exec_ids, delay)
        self._drop_copies.append(copy)
        return copy

    # The controls.

    def fill(
        self,
        now: Instant,
        which: SimOrder | str,
        qty: Number | None = None,
        price: Number | None = None,
        *,
        late: bool = False,
    ) -> None:
        """By default all that is open, at the order's limit or else the reference price.

        A `late` fill shows only in the CumQty of a restatement.
        """
        if late:
            self._require(SimExecType.RESTATED)
        client, order = self._find(which)
        [report] = client.book.fill(now.utc, order, qty, price)
        if late:
            report = replace(report, event=SimExecType.RESTATED, fill=None)
        self._publish(now, client, [report])

    def bust(self, now: Instant, which: SimOrder | str, fill: int = -1) -> None:
        """`fill` is an index into the order's fills."""
        self._require(SimExecType.BUST)
        client, order = self._find(which)
        self._publish(now, client, client.book.bust(now.utc, order, order.fills[fill]))

    def correct(
        self, now: Instant, which: SimOrder | str, qty: Number, price: Number, fill: int = -1
    ) -> None:
        self._require(SimExecType.CORRECTION)
        client, order = self._find(which)
        replies = client.book.correct(
            now.utc, order, order.fills[fill], Decimal(qty), Decimal(price)
        )
        self._publish(now, client, replies)

    def cancel(
        self, now: Instant, which: SimOrder | str, text: str = "Canceled by the venue"
    ) -> None:
        client, order = self._find(which)
        self._publish(now, client, client.book.cancel(now.utc, order, text))

    def done_for_day(self, now: Instant, which: SimOrder | str) -> None:
        """A GTC or GTD order gets the report and lives on; any other ends."""
        self._require(SimExecType.DONE_FOR_DAY)
        client, order = self._find(which)
        self._publish(now, client, client.book.done_for_day(now.utc, order))

    def refuse_next(self, text: str = "Insufficient funds") -> None:
        self._refuse_with.append(text)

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
            self._warn_of_maintenance(now, link, seconds)

    def can_report(self, event: SimExecType | str) -> bool:
        """Whether the venue has this ExecType. A control raises ValueError if it needs another."""
        return SimExecType(event) not in self._dialect.lacks

    def _require(self, event: SimExecType) -> None:
        if not self.can_report(event):
            raise ValueError(f"{self.rules.venue} has no report with 150={event}")

    def _warn_of_maintenance(self, now: Instant, link: ClientConnection, seconds: float) -> None:
        if link.is_silent or link.client is None:
            return
        if seconds <= 0:
            self._log_out(now, link, {tags.TEXT: "Maintenance"})
            return
        step = min(seconds, NEWS_INTERVAL)
        if headline := self._dialect.maintenance_news(seconds, last=step == seconds):
            self._send(now, link.client, ("B", {tags.HEADLINE: headline}))
            self._drain(now, link)
        self._after(now, step, lambda later: self._warn_of_maintenance(later, link, seconds - step))

    def _find(self, which: SimOrder | str) -> tuple[Counterparty, SimOrder]:
        order = self.order(which)
        return self._clients[order.client], order

    # Requests.

    def _on_application_message(
        self, now: Instant, link: ClientConnection, client: Counterparty, message: Message
    ) -> None:
        if message.type in ("3", "j"):  # a Reject or BusinessMessageReject gets no answer
            self._note(client, f"rejects our message {message.get(tags.REF_SEQ_NUM)}")
            return
        fault = link.faults.pop(message.values[tags.MSG_SEQ_NUM], None)
        kind = fault.kind if fault else None
        if fault and (kind is FaultKind.REPLY_LOST or (kind is FaultKind.LATE and fault.drop)):
            self._close(now, link, "dropped by the fault")
        answer = kind is not FaultKind.NO_REPLY
        try:
            request = self._dialect.read(message, now.utc, link.id)
        except Rejection as rejection:
            self._reject(now, link, message, rejection, answer)
            return
        if refusal := self._dialect.admit(now.utc, client.book, request):
            self._report(now, client, [refusal], answer)
            return
        if fault and kind is FaultKind.UNKNOWN_OUTCOME:
            self._report(now, client, [self._dialect.time_out(request)])
            answer = self._dialect.reports_after_time_out
            if not fault.acted:
                return
        self._dispatch(now, link, client, request, fault, answer)

    def _dispatch(
        self,
        now: Instant,
        link: ClientConnection,
        client: Counterparty,
        request: OrderRequest,
        fault: FixFault | None,
        answer: bool,
    ) -> None:
        """Act now, unless the request is late, or must not overtake one that is."""

        def act(later: Instant) -> None:
            link.late -= 1
            self._act(later, client, request, answer)

        delay = fault.delay if fault and fault.kind is FaultKind.LATE else None
        is_queued = link.late and request.msg_type != "H" and self._dialect.keeps_order(link)
        if delay is None and not is_queued:
            self._act(now, client, request, answer)
            return
        due = max(now.monotonic + (delay or 0), link.late_until if is_queued else 0)
        link.late, link.late_until = link.late + 1, max(due, link.late_until)
        self._at(due, act)

    def _act(self, now: Instant, client: Counterparty, request: OrderRequest, answer: bool) -> None:
        if now.utc > request.expires_at:
            self._report(now, client, [self._dialect.too_late(request)], answer)
            return
        refuse = request.msg_type in ("D", "XCN") and self._refuse_with
        refusal = self._refuse_with.popleft() if refuse else None
        replies = self._dialect.act(now.utc, client.book, request, refusal)
        for reply in replies:
            if isinstance(reply, ExecReport) and reply.order and reply.event is SimExecType.NEW:
                self._schedule_fill(now, client, reply.order.order_id)
        self._report(now, client, replies, answer)

    def _on_disconnect(self, now: Instant, link: ClientConnection, client: Counterparty) -> None:
        for order in self._dialect.on_disconnect(now.utc, link):
            self._report(now, client, client.book.cancel(now.utc, order, "Canceled on disconnect"))

    def _schedule_fill(self, now: Instant, client: Counterparty, order_id: str) -> None:
        """Where orders fill in parts, set the timer for this order's next."""

        def fill_part(later: Instant) -> None:
            if (order := self._orders[order_id]).is_open:
                self._report(later, client, client.book.fill_part(later.utc, order))
                self._schedule_fill(later, client, order_id)

        if self.rules.fills == "parts":
            self._after(now, self.rules.part_interval, fill_part)

    def _publish(self, now: Instant, client: Counterparty, replies: Sequence[Reply]) -> None:
        """Report what a control did."""
        self._report(now, client, replies)
        self._drain_all(now)

    def _report(
        self,
        now: Instant,
        client: Counterparty,
        replies: Sequence[Reply],
        answer: bool = True,
    ) -> None:
        for reply in replies:
            if isinstance(reply, ExecReport):
                if reply.event in self._dialect.lacks:
                    continue
                self._keep(reply)
                self._copy(now, reply)
            elif isinstance(reply, RawReply):
                self._keep_answer(now, client, reply)
            self._note(client, describe_reply(reply))
            if answer:
                outgoing = self._dialect.write(reply, client.begin_string, now.utc)
                for recipient in self._recipients(client, reply):
                    self._send(now, recipient, outgoing)

    def _copy(self, now: Instant, report: ExecReport) -> None:
        """A status reply is for the session that asked, and so is a real venue's reject."""
        is_own_reject = self.rules.venue and report.event is SimExecType.REJECTED
        if report.event is not SimExecType.STATUS and not is_own_reject:
            for drop_copy in self._drop_copies:
                drop_copy.copy(now, report)

    def _recipients(self, client: Counterparty, reply: Reply) -> list[Counterparty]:
        """Every session of an account gets its ExecutionReports, but for rejects."""
        is_shared = isinstance(reply, ExecReport) and reply.event is not SimExecType.REJECTED
        return list(self._clients.values()) if self.rules.venue and is_shared else [client]

    def _keep_answer(self, now: Instant, client: Counterparty, answer: RawReply) -> None:
        request, text = answer.request, answer.fields.get(tags.TEXT)
        if answer.violation:
            self._record_violation(request.message, str(text))
        if answer.refuses and request.msg_type == "D" and request.terms:
            chain, at = (request.cl_ord_id,), request.arrived_at
            order = SimOrder(client.comp_id, NO_ORDER_ID, chain, request.terms, at, now.utc)
            self.refusals.append(replace(order, state=State.REFUSED, reason=text))

    def _keep(self, report: ExecReport) -> None:
        order = report.order
        is_news = report.event is not SimExecType.STATUS and report.reason != OrdRejReason.DUPLICATE
        if order is None or not is_news:
            return
        if order.state is State.REFUSED:
            self.refusals.append(order)
        else:
            self._orders[order.order_id] = order
            self._outputs.append(OrderChanged(order))
