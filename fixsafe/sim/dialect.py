"""How the textbook venue speaks. Each real venue overrides the parts in which it differs."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import ClassVar

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.instant import Instant
from fixsafe.session import Role, Session, Settings
from fixsafe.sim.book import Book
from fixsafe.sim.peers import Client, Link
from fixsafe.sim.records import Answer, Event, Fields, Order, Reply, Request
from fixsafe.sim.reports import Outgoing, write_reply
from fixsafe.sim.requests import (
    BAD_COMP_ID,
    OTHER,
    UNSUPPORTED_TYPE,
    Expelled,
    Malformed,
    NotServed,
    Objection,
    read_request,
    required,
)
from fixsafe.sim.rules import Rules
from fixsafe.wire import tags
from fixsafe.wire.message import Field, Message, encode, parse, render

DICTIONARIES = {"FIX.4.2": "fix42", "FIX.4.4": "fix44", "FIXT.1.1": "fix50sp2"}
_FIX50SP2 = "9"  # DefaultApplVerID

Replies = Sequence[Reply | Answer]


class Dialect:
    """One for each venue. Unless it is an `Instant`, `now` is a Unix time."""

    begin_strings: ClassVar[tuple[str, ...]] = tuple(DICTIONARIES)
    clock_margin: ClassVar[float] = 120
    lacks: ClassVar[Set[Event]] = frozenset()  # the reports that it never makes
    has_rest: ClassVar[bool] = False
    keeps_undelivered = True  # reports for a client that is away take a number, and are replayed
    reports_after_time_out = False

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        self.rules = rules
        self.counter = counter
        # IDs carry the time of the first connection, in ms, so that a later venue repeats none of
        # them to a client that has kept its records.
        self.run = 0

    def new_id(self, prefix: str) -> str:
        """An OrderID for "O", an ExecID for "E"."""
        return f"{prefix}{self.run:X}-{next(self.counter)}"

    def book_for(self, comp_id: str) -> Book:
        return Book(comp_id, self.rules, self.new_id)

    # Sessions.

    def check_logon(self, now: float, logon: Message) -> None:
        """Raises an Objection if no session can be started for a connection's first message."""
        if logon.type != "A":
            raise Objection(OTHER, "its first message is not a Logon")
        if logon.get(tags.BEGIN_STRING) not in self.begin_strings:
            raise Objection(OTHER, f"its BeginString is not one of {', '.join(self.begin_strings)}")
        if not logon.get(tags.SENDER_COMP_ID):
            raise Objection(BAD_COMP_ID, "its Logon has no SenderCompID")
        if (target := logon.get(tags.TARGET_COMP_ID)) != self.rules.comp_id:
            raise Objection(BAD_COMP_ID, f"its TargetCompID is {target}, not {self.rules.comp_id}")

    def refuse_logon(self, logon: Message, objection: Objection) -> Outgoing | None:
        """What is said before the connection closes."""
        return None

    def refusal_number(self, client: Client | None) -> int:
        """The MsgSeqNum with which that is said."""
        return 1

    def start_session(self, now: Instant, client: Client, logon: Message) -> Session:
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
        stranger = not client.met and logon.get(tags.MSG_SEQ_NUM) != "1"
        if self.rules.numbers == "reset" or (self.rules.numbers == "kept" and stranger):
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

    def screen(self, now: float, client: Client, message: Message) -> None:
        """Sees each message before the session does, and raises an Objection to keep it away."""

    def restyle(self, data: bytes) -> bytes:
        """Sees each message after the session has framed it."""
        return data

    def leave(self, now: float, link: Link, client: Client) -> list[Order]:
        """The orders that are cancelled because this connection has ended."""
        return []

    def next_break(self, now: float) -> float:
        """When everyone is next logged out."""
        return math.inf

    def after_break(self, client: Client) -> None:
        """What a break does to a client's numbers."""

    def maintenance_news(self, seconds: float, last: bool) -> str | None:
        return None

    # Requests.

    def read(self, message: Message, now: float, connection: int) -> Request:
        """Raises Malformed or NotServed."""
        if message.type not in ("D", "F", "G", "H"):
            raise NotServed(UNSUPPORTED_TYPE, "Unsupported message type")
        if message.type == "H" and self.rules.lookup == "none":
            raise NotServed(UNSUPPORTED_TYPE, "Status requests are not supported", violation=False)
        for tag in (tags.SYMBOL, tags.SIDE, tags.CL_ORD_ID):
            required(message.values, tag)
        if message.type in "FG":
            required(message.values, tags.ORIG_CL_ORD_ID)
        return read_request(message, now, message.values, has_terms=message.type in "DG")

    def admit(self, now: float, book: Book, request: Request) -> Answer | None:
        """A refusal at the front door, which a late request has passed before it is held."""
        return None

    def keeps_order(self, link: Link) -> bool:
        """Whether this connection's requests reach the book in the order in which they came."""
        return False

    def act(self, now: float, book: Book, request: Request, refusal: str | None) -> Replies:
        return book.handle(now, request, refusal)

    # Replies.

    def write(self, reply: Reply | Answer, begin_string: str, now: float) -> Outgoing:
        if isinstance(reply, Answer):
            return reply.msg_type, reply.fields
        return write_reply(reply, begin_string, now)

    def reject(self, now: float, message: Message, objection: Objection) -> Outgoing | None:
        if isinstance(objection, Expelled):
            return "5", {tags.TEXT: str(objection)}
        if not isinstance(objection, Malformed):
            return "j", self.business_reject(message, objection.reason, str(objection))
        return "3", session_reject(message, objection)

    def business_reject(self, message: Message, reason: int, text: str) -> Fields:
        return {
            tags.REF_SEQ_NUM: message.get(tags.MSG_SEQ_NUM),
            tags.REF_MSG_TYPE: message.type,
            tags.BUSINESS_REJECT_REF_ID: message.get(tags.CL_ORD_ID),
            tags.BUSINESS_REJECT_REASON: str(reason),
            tags.TEXT: text,
        }

    def time_out(self, request: Request) -> Answer:
        """The reply that leaves the outcome unknown."""
        return Answer(request, "j", self.business_reject(request.message, 0, "Timeout"))

    def too_late(self, request: Request) -> Answer:
        """The reply to a request whose deadline has passed."""
        fields = self.business_reject(request.message, 0, "EService:Deadline elapsed")
        return Answer(request, "j", fields, refuses=True)


def session_reject(message: Message, objection: Objection) -> Fields:
    return {
        tags.REF_SEQ_NUM: message.get(tags.MSG_SEQ_NUM),
        tags.REF_TAG_ID: None if objection.tag is None else str(objection.tag),
        tags.REF_MSG_TYPE: message.type,
        tags.SESSION_REJECT_REASON: str(objection.reason),
        tags.TEXT: str(objection),
    }


def altered(message: Message, changes: Mapping[int, str | None]) -> Message:
    """The message with fields changed, added, or, for None, left out."""
    fields = [(tag, changes.get(tag, value)) for tag, value in message.fields[2:-1]]
    fields += [(tag, value) for tag, value in changes.items() if tag not in message.values]
    body = render([(tag, value) for tag, value in fields if value is not None])
    return parse(encode(message.values[tags.BEGIN_STRING], body))
