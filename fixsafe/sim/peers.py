"""A client's FIX session, which lasts, and its connections, which come and go."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fixsafe.instant import Instant
from fixsafe.session import MessageStore, SeqNums, Session
from fixsafe.session.outbox import SentMessage
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.faults import FixFault
from fixsafe.wire.framing import Framer
from fixsafe.wire.timestamps import format_utc


@dataclass
class Counterparty:
    comp_id: str
    book: ClientOrders
    begin_string: str
    numbers: SeqNums = field(default_factory=SeqNums)
    history: MessageStore = field(default_factory=MessageStore)
    has_logged_on: bool = False  # under these sequence numbers
    link: "ClientConnection | None" = None

    def forget_numbers(self) -> None:
        self.numbers, self.history, self.has_logged_on = SeqNums(), MessageStore(), False

    def keep_for_resend(self, now: Instant, msg_type: str, body: str) -> None:
        """A message that cannot be delivered still takes its number."""
        self.history.record(SentMessage(self.numbers.next_out, msg_type, format_utc(now.utc), body))
        self.numbers.next_out += 1


@dataclass
class ClientConnection:
    id: int
    logon_by: float  # monotonic time
    framer: Framer = field(default_factory=Framer)
    client: Counterparty | None = None
    session: Session | None = None
    is_silent: bool = False  # by a fault, or closed: nothing more is read or written
    faults: dict[str, FixFault] = field(default_factory=dict)  # by 34, until it is in sequence
    logon: Mapping[int, str] = field(default_factory=dict)  # once it has been accepted
    logged_out: bool = False
    late: int = 0  # how many of its requests are still on their way to the book
    late_until: float = 0  # monotonic time
