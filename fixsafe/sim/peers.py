"""Who is at the other end: a client, which lasts, and its links, which come and go."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fixsafe.instant import Instant
from fixsafe.session import History, Numbers, Session
from fixsafe.session.history import Sent
from fixsafe.sim.book import Book
from fixsafe.sim.faults import Fault
from fixsafe.wire.framing import Framer
from fixsafe.wire.timestamps import format_utc


@dataclass
class Client:
    comp_id: str
    book: Book
    begin_string: str
    numbers: Numbers = field(default_factory=Numbers)
    history: History = field(default_factory=History)
    met: bool = False  # whether it has logged on under these numbers
    link: "Link | None" = None

    def forget_numbers(self) -> None:
        self.numbers, self.history, self.met = Numbers(), History(), False

    def keep_for_resend(self, now: Instant, msg_type: str, body: str) -> None:
        """A message that cannot be delivered still takes its number."""
        self.history.record(Sent(self.numbers.next_out, msg_type, format_utc(now.utc), body))
        self.numbers.next_out += 1


@dataclass
class Link:
    """One connection."""

    id: int
    logon_by: float  # steady time
    framer: Framer = field(default_factory=Framer)
    client: Client | None = None
    session: Session | None = None
    mute: bool = False  # silent or closed: nothing more is read or written
    struck: dict[str, Fault] = field(default_factory=dict)  # by 34, until the message's turn
    logon: Mapping[int, str] = field(default_factory=dict)  # once it has been accepted
    logged_out: bool = False
    late: int = 0  # how many of its requests are still on their way to the book
    late_until: float = 0  # steady time
