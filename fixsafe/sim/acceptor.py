"""The venue's FIX acceptor: connections, sessions and timers. `Venue` adds the orders."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from fixsafe.instant import Instant
from fixsafe.session import Cause, Close, Delivered, LogonAccepted, Notice, NumbersReset, Transmit
from fixsafe.sim.dialect import SimDialect
from fixsafe.sim.faults import FaultKind, FixFaults
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import Fields, HangUp, Note, Output, Traffic, WriteBytes
from fixsafe.sim.reports import Outgoing, render_body
from fixsafe.sim.requests import OTHER, ForcedLogout, Rejection
from fixsafe.sim.rules import Rules
from fixsafe.sim.text import describe_fault
from fixsafe.sim.venues import DIALECTS
from fixsafe.wire import tags
from fixsafe.wire.message import Message, encode, parse
from fixsafe.wire.timestamps import format_utc

LOGON_TIMEOUT = 10
_AMENDMENTS = {"XAK": "G", "XCN": "G"}  # Binance's forms of 35=G


class Acceptor(ABC):
    def __init__(self, rules: Rules, record: bool) -> None:
        self.rules = rules
        self.faults = FixFaults()
        self.violations: list[str] = []  # what a correct client would never have sent
        self.received: list[Traffic] = []  # these two are filled only with `record`
        self.sent: list[Traffic] = []
        self.on_new_deadline: Callable[[], None] = lambda: None  # for one that another has set
        self._record = record
        self._counter = itertools.count(1)
        self._dialect = (DIALECTS[rules.venue] if rules.venue else SimDialect)(rules, self._counter)
        self._clients: dict[str, Counterparty] = {}
        self._links: dict[int, ClientConnection] = {}
        self._timers: list[tuple[float, int, Callable[[Instant], None]]] = []
        self._outputs: list[Output] = []
        self._break_at = math.inf  # Unix time
        self._break_due = math.inf  # monotonic time

    @abstractmethod
    def _on_application_message(
        self, now: Instant, link: ClientConnection, client: Counterparty, message: Message
    ) -> None:
        """Its MsgSeqNum (34) has been counted."""

    @abstractmethod
    def _on_disconnect(self, now: Instant, link: ClientConnection, client: Counterparty) -> None:
        """A client that had logged on is gone."""

    # The transport's side.

    def connect(self, now: Instant) -> int:
        if not self._dialect.run:
            self._dialect.run = int(now.utc * 1000)
            self._break_at = self._dialect.next_break(now.utc)
        self._run_schedule(now)
        link = ClientConnection(next(self._counter), logon_by=now.monotonic + LOGON_TIMEOUT)
        self._links[link.id] = link
        return link.id

    def receive(self, now: Instant, connection: int, data: bytes) -> None:
        self._run_schedule(now)
        link = self._links.get(connection)
        if link is None or link.is_silent:
            return
        for item in link.framer.feed(data):
            if isinstance(item, Message):
                self._read(now, link, item)
            elif link.session is None:
                self._close(now, link, f"not FIX: {item.reason}")
            else:
                self.violations.append(f"garbled: {item.reason}")
                link.session.garbled(item.reason, now)
            self._drain(now, link)
            if link.is_silent:
                break
        self._drain_all(now)

    def disconnect(self, now: Instant, connection: int) -> None:
        """The client has gone."""
        if link := self._links.pop(connection, None):
            self._note(link.client, "disconnected")
            self._silence(now, link)

    def tick(self, now: Instant) -> None:
        self._run_schedule(now)
        while self._timers and self._timers[0][0] <= now.monotonic:
            heapq.heappop(self._timers)[2](now)
        for link in list(self._links.values()):
            if link.is_silent:
                continue
            if link.session is not None:
                link.session.tick(now)
                self._drain(now, link)
            elif now.monotonic >= link.logon_by:
                self._close(now, link, f"no Logon within {LOGON_TIMEOUT} s")

    @property
    def deadline(self) -> float:
        """The monotonic time at which `tick` is next needed; infinite if never."""
        links = (link for link in self._links.values() if not link.is_silent)
        times = [link.session.deadline if link.session else link.logon_by for link in links]
        return min([*times, self._break_due, self._timers[0][0] if self._timers else math.inf])

    def take(self) -> list[Output]:
        outputs, self._outputs = self._outputs, []
        return outputs

    def drop(self, now: Instant, client: str | None = None) -> None:
        """Cut a client's connection, or everyone's."""
        for link in list(self._links.values()):
            if client is None or (link.client and link.client.comp_id == client):
                self._close(now, link, "dropped by the venue")

    # Messages in.

    def _read(self, now: Instant, link: ClientConnection, message: Message) -> None:
        counts_as = _AMENDMENTS.get(message.type, message.type)
        fault = self.faults.draw(counts_as) if link.session else None
        if self._record:
            self.received.append(Traffic(now.utc, message, fault.kind if fault else None))
        if link.session is None or link.client is None:
            self._on_logon(now, link, message)
            return
        seq = message.values.get(tags.MSG_SEQ_NUM, "")
        if fault is not None:
            self._note(link.client, describe_fault(fault, message))
            if fault.kind is FaultKind.NEVER_ARRIVED:
                self._close(now, link, "dropped by the fault")
                return
            if fault.kind is FaultKind.SILENT:
                self._silence(now, link)
                return
            link.faults[seq] = fault
        try:
            self._dialect.check_message(now.utc, link.client, message)
        except Rejection as rejection:
            if seq == str(link.client.numbers.next_in) and not isinstance(rejection, ForcedLogout):
                link.client.numbers.next_in += 1
            self._reject(now, link, message, rejection)
        else:
            link.session.receive(message, now)

    def _on_logon(self, now: Instant, link: ClientConnection, logon: Message) -> None:
        comp_id = logon.values.get(tags.SENDER_COMP_ID, "")
        known = self._clients.get(comp_id)
        try:
            self._dialect.check_logon(now.utc, logon)
            if known and known.link:
                raise Rejection(OTHER, f"{comp_id} is logged on already", violation=False)
        except Rejection as rejection:
            self._reject_logon(now, link, logon, rejection)
            return
        client = self._client(comp_id, logon.values[tags.BEGIN_STRING])
        link.client, client.link = client, link
        link.session = self._dialect.start_session(now, client, logon)

    def _client(self, comp_id: str, begin_string: str) -> Counterparty:
        if comp_id not in self._clients:
            self._clients[comp_id] = Counterparty(
                comp_id, self._dialect.book_for(comp_id), begin_string
            )
        return self._clients[comp_id]

    def _reject_logon(
        self, now: Instant, link: ClientConnection, logon: Message, rejection: Rejection
    ) -> None:
        if rejection.violation:
            self._record_violation(logon, str(rejection))
        comp_id = logon.values.get(tags.SENDER_COMP_ID, "")
        if refusal := self._dialect.refuse_logon(logon, rejection):
            header: Fields = {
                tags.MSG_TYPE: refusal[0],
                tags.MSG_SEQ_NUM: str(self._dialect.refusal_number(self._clients.get(comp_id))),
                tags.SENDER_COMP_ID: self.rules.comp_id,
                tags.SENDING_TIME: format_utc(now.utc),
                tags.TARGET_COMP_ID: comp_id,
            }
            body = render_body(header | refusal[1])
            self._write(now, link, encode(self._dialect.begin_strings[0], body))
        self._close(now, link, str(rejection))

    def _reject(
        self,
        now: Instant,
        link: ClientConnection,
        message: Message,
        rejection: Rejection,
        answer: bool = True,
    ) -> None:
        assert link.client is not None
        self._note(link.client, f"35={message.type} rejected: {rejection}")
        if rejection.violation:
            self._record_violation(message, str(rejection))
        outgoing = self._dialect.reject(now.utc, message, rejection) if answer else None
        if outgoing and isinstance(rejection, ForcedLogout):
            self._log_out(now, link, outgoing[1])
        elif outgoing and not (link.is_silent and outgoing[0] == "3"):  # a Reject is never replayed
            self._send(now, link.client, outgoing)

    def _record_violation(self, message: Message, text: str) -> None:
        self.violations.append(f"35={message.type} 34={message.get(tags.MSG_SEQ_NUM)}: {text}")

    # Messages out.

    def _send(self, now: Instant, client: Counterparty, outgoing: Outgoing) -> None:
        session = client.link.session if client.link else None
        if session and session.logged_on:
            session.send(outgoing[0], render_body(outgoing[1]), now)
        elif self._dialect.keeps_undelivered:
            client.keep_for_resend(now, outgoing[0], render_body(outgoing[1]))

    def _drain_all(self, now: Instant) -> None:
        for link in list(self._links.values()):
            self._drain(now, link)

    def _drain(self, now: Instant, link: ClientConnection) -> None:
        """Carry out what the link's session asks for, until it asks for nothing."""
        client, session = link.client, link.session
        while client and session and (events := session.take()):
            for event in events:
                match event:
                    case Transmit() if not link.is_silent:
                        self._write(now, link, event.data)
                    case Delivered():  # counted, so acted on even if the link has just dropped
                        self._on_application_message(now, link, client, event.message)
                    case LogonAccepted():
                        client.has_logged_on, link.logon = True, event.message.values
                        self._note(client, f"logged on with {client.begin_string}")
                    case NumbersReset():
                        self._note(client, "sequence numbers start again from 1")
                    case Notice():
                        self._note(client, event.text)
                        if event.text.startswith("rejected"):  # by the session layer itself
                            self.violations.append(event.text)
                    case Close():
                        link.logged_out = event.cause is Cause.LOGOUT
                        self._close(now, link, event.reason)

    def _write(self, now: Instant, link: ClientConnection, data: bytes) -> None:
        data = self._dialect.rewrite(data)
        self._outputs.append(WriteBytes(link.id, data))
        if self._record:
            self.sent.append(Traffic(now.utc, parse(data)))

    # Logouts and disconnects.

    def _run_schedule(self, now: Instant) -> None:
        if now.utc >= self._break_at:
            self._break_at = self._dialect.next_break(now.utc)
            for link in list(self._links.values()):
                self._log_out(now, link, {tags.TEXT: "Scheduled maintenance"})
            for client in self._clients.values():
                self._dialect.after_break(client)
        # A little late, so that rounding cannot bring a tick just before the break.
        self._break_due = now.monotonic + (self._break_at - now.utc) + 0.001

    def _log_out(self, now: Instant, link: ClientConnection, fields: Fields) -> None:
        if link.session and link.session.logged_on and not link.is_silent:
            link.session.send("5", render_body(fields), now)
            self._drain(now, link)
        link.logged_out = True
        self._close(now, link, str(fields[tags.TEXT]))

    def _close(self, now: Instant, link: ClientConnection, reason: str) -> None:
        if self._links.pop(link.id, None):
            self._note(link.client, f"connection closed: {reason}")
            self._silence(now, link)
            self._outputs.append(HangUp(link.id))

    def _silence(self, now: Instant, link: ClientConnection) -> None:
        link.is_silent = True
        if link.client and link.client.link is link:
            link.client.link = None
            if link.logon:
                self._on_disconnect(now, link, link.client)

    def _after(self, now: Instant, delay: float, action: Callable[[Instant], None]) -> None:
        self._at(now.monotonic + delay, action)

    def _at(self, monotonic: float, action: Callable[[Instant], None]) -> None:
        heapq.heappush(self._timers, (monotonic, next(self._counter), action))

    def _note(self, client: Counterparty | None, text: str) -> None:
        self._outputs.append(Note(client.comp_id if client else None, text))
