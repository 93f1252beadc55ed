"""A venue that follows the FIX standard. Each real venue overrides where it differs."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import ClassVar

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.instant import Instant
from fixsafe.session import Role, Session, Settings
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import (
    ExecReport,
    Fields,
    OrderRequest,
    RawReply,
    Reply,
    SimExecType,
    SimOrder,
)
from fixsafe.sim.reports import FIX42, Outgoing, commission_fields, write_reply
from fixsafe.sim.requests import (
    BAD_COMP_ID,
    OTHER,
    UNSUPPORTED_TYPE,
    BusinessReject,
    ForcedLogout,
    Rejection,
    SessionReject,
    read_request,
    required,
)
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.message import Field, Message, encode, parse, render

DICTIONARIES = {"FIX.4.2": "fix42", "FIX.4.4": "fix44", "FIXT.1.1": "fix50sp2"}
_FIX50SP2 = "9"  # DefaultApplVerID


class SimDialect:
    """One for each venue. Unless it is an `Instant`, `now` is a Unix time."""

    begin_strings: ClassVar[tuple[str, ...]] = tuple(DICTIONARIES)
    clock_margin: ClassVar[float] = 120
    lacks: ClassVar[Set[SimExecType]] = frozenset()  # the reports that it never makes
    has_rest: ClassVar[bool] = False
    keeps_undelivered = True  # reports for a client that is away take a number, and are replayed
    reports_after_time_out = False
    is_drop_copy = False

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        self.rules = rules
        self.counter = counter
        # IDs carry the time of the first connection, in ms, so that a later venue repeats none of
        # them to a client that has kept its records.
        self.run = 0

    def new_id(self, prefix: str) -> str:
        """An OrderID for "O", an ExecID for "E"."""
        return f"{prefix}{self.run:X}-{next(self.counter)}"

    def book_for(self, comp_id: str) -> ClientOrders:
        return ClientOrders(comp_id, self.rules, self.new_id)

    # Sessions.

    def check_logon(self, now: float, logon: Message) -> None:
        """Raises a Rejection if no session can be started for a connection's first message."""
        if logon.type != "A":
            raise Rejection(OTHER, "its first message is not a Logon")
        if logon.get(tags.BEGIN_STRING) not in self.begin_strings:
            raise Rejection(OTHER, f"its BeginString is not one of {', '.join(self.begin_strings)}")
        if not logon.get(tags.SENDER_COMP_ID):
            raise Rejection(BAD_COMP_ID, "its Logon has no SenderCompID")
        if (target := logon.get(tags.TARGET_COMP_ID)) != self.rules.comp_id:
            raise Rejection(BAD_COMP_ID, f"its TargetCompID is {target}, not {self.rules.comp_id}")

    def refuse_logon(self, logon: Message, rejection: Rejection) -> Outgoing | None:
        """The Logout or Reject that is sent before the connection closes."""
        return None

    def refusal_number(self, client: Counterparty | None) -> int:
        """The MsgSeqNum (34) of that message."""
        return 1

    def start_session(self, now: Instant, client: Counterparty, logon: Message) -> Session:
        """A session that has been given the client's Logon."""
        if logon.values[tags.BEGIN_STRING] != client.begin_string:
            client.begin_string = logon.values[tags.BEGIN_STRING]
            client.forget_numbers()  # reports of one version cannot be replayed in another
        dictionary = DICTIONARIES[client.begin_string]
        settings = Settings(
            role=Role.ACCEPTOR,
            begin_string=client.begin_string,
            sender_comp_id=self.rules.comp_id,
            target_comp_id=client.comp_id,
            appl_ver_id=_FIX50SP2 if client.begin_string == "FIXT.1.1" else None,
            next_expected=tags.NEXT_EXPECTED_MSG_SEQ_NUM in logon.values,
            clock_margin=self.clock_margin,
            logon_fields=lambda seq, sending_time: self.logon_fields(),
            strict=load_dictionary(dictionary) if self.rules.strict else None,
        )
        is_unknown = not client.has_logged_on and logon.get(tags.MSG_SEQ_NUM) != "1"
        if self.rules.numbers == "reset" or (self.rules.numbers == "kept" and is_unknown):
            # As if the client had asked for the reset that the venue imposes.
            changes: Fields = {tags.MSG_SEQ_NUM: "1", tags.RESET_SEQ_NUM_FLAG: "Y"}
            if settings.next_expected:
                changes[tags.NEXT_EXPECTED_MSG_SEQ_NUM] = "1"
            logon = altered(logon, changes)
        session = Session(settings, client.numbers, now, history=client.history)
        session.receive(logon, now)
        return session

    def logon_fields(self) -> Sequence[Field]:
        return ()

    def check_message(self, now: float, client: Counterparty, message: Message) -> None:
        """Sees each message before the session does, and raises a Rejection to keep it away."""

    def rewrite(self, data: bytes) -> bytes:
        """Sees each message after the session has framed it."""
        return data

    def on_disconnect(self, now: float, link: ClientConnection) -> list[SimOrder]:
        """The orders that are canceled because this connection has ended."""
        return []

    def next_break(self, now: float) -> float:
        """When everyone is next logged out."""
        return math.inf

    def after_break(self, client: Counterparty) -> None:
        """What a break does to a client's numbers."""

    def maintenance_news(self, seconds: float, last: bool) -> str | None:
        return None

    # Requests.

    def read(self, message: Message, now: float, connection: int) -> OrderRequest:
        """Raises SessionReject or BusinessReject."""
        if message.type not in ("D", "F", "G", "H"):
            raise BusinessReject(UNSUPPORTED_TYPE, "Unsupported message type")
        if message.type == "H" and self.rules.lookup == "none":
            raise BusinessReject(
                UNSUPPORTED_TYPE, "Status requests are not supported", violation=False
            )
        for tag in (tags.SYMBOL, tags.SIDE, tags.CL_ORD_ID):
            required(message.values, tag)
        if message.type in "FG":
            required(message.values, tags.ORIG_CL_ORD_ID)
        return read_request(message, now, message.values, has_terms=message.type in "DG")

    def admit(self, now: float, book: ClientOrders, request: OrderRequest) -> RawReply | None:
        """A reject on arrival, such as for a rate limit. A late request is held only after it."""
        return None

    def keeps_order(self, link: ClientConnection) -> bool:
        """Whether this connection's requests reach the book in the order in which they came."""
        return False

    def act(
        self, now: float, book: ClientOrders, request: OrderRequest, refusal: str | None
    ) -> list[Reply]:
        return book.handle(now, request, refusal)

    # Replies.

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        msg_type, fields = write_reply(reply, begin_string, now)
        if self.rules.fee_rate and isinstance(reply, ExecReport) and reply.fill:
            fields |= commission_fields(reply.fill, self.rules, "USD")
            if begin_string == FIX42:  # it has neither tag
                fields |= {479: None, 851: None}
        return msg_type, fields

    def reject(self, now: float, message: Message, rejection: Rejection) -> Outgoing | None:
        if isinstance(rejection, ForcedLogout):
            return "5", {tags.TEXT: str(rejection)}
        if not isinstance(rejection, SessionReject):
            return "j", self.business_reject(message, rejection.reason, str(rejection))
        return "3", session_reject(message, rejection)

    def business_reject(self, message: Message, reason: int, text: str) -> Fields:
        return {
            tags.REF_SEQ_NUM: message.get(tags.MSG_SEQ_NUM),
            tags.REF_MSG_TYPE: message.type,
            tags.BUSINESS_REJECT_REF_ID: message.get(tags.CL_ORD_ID),
            tags.BUSINESS_REJECT_REASON: str(reason),
            tags.TEXT: text,
        }

    def time_out(self, request: OrderRequest) -> RawReply:
        """The reply that leaves the outcome unknown."""
        return RawReply(request, "j", self.business_reject(request.message, 0, "Timeout"))

    def too_late(self, request: OrderRequest) -> RawReply:
        """The reply to a request whose deadline has passed."""
        fields = self.business_reject(request.message, 0, "EService:Deadline elapsed")
        return RawReply(request, "j", fields, refuses=True)


def session_reject(message: Message, rejection: Rejection) -> Fields:
    return {
        tags.REF_SEQ_NUM: message.get(tags.MSG_SEQ_NUM),
        tags.REF_TAG_ID: None if rejection.tag is None else str(rejection.tag),
        tags.REF_MSG_TYPE: message.type,
        tags.SESSION_REJECT_REASON: str(rejection.reason),
        tags.TEXT: str(rejection),
    }


def altered(message: Message, changes: Mapping[int, str | None]) -> Message:
    """The message with fields changed, added, or, for None, left out."""
    fields = [(tag, changes.get(tag, value)) for tag, value in message.fields[2:-1]]
    fields += [(tag, value) for tag, value in changes.items() if tag not in message.values]
    body = render([(tag, value) for tag, value in fields if value is not None])
    return parse(encode(message.values[tags.BEGIN_STRING], body))
