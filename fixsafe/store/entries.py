"""The journal's entries. With the core's structs, they are the format on disk."""

from typing import Literal

from msgspec import Raw, Struct, field, msgpack

from fixsafe.instant import Instant
from fixsafe.orders.change import SavedChange
from fixsafe.orders.halt import Halt
from fixsafe.orders.ledger import Execution, Totals
from fixsafe.orders.order import OrderRecord, Request
from fixsafe.orders.report import Report
from fixsafe.orders.views import SessionState
from fixsafe.session import Numbers

FORMAT = 1


class Proof(Struct, array_like=True):
    """The venue said that it had not counted our messages `begin` to `end`."""

    begin: int
    end: int
    text: str


class SessionRecord(Struct, array_like=True):
    """What a session keeps across restarts."""

    identity: str = ""  # FIX version and comp IDs; the numbers mean nothing under another
    numbers: Numbers = field(default_factory=Numbers)
    stopped: str | None = None
    reset_next: bool = False
    evidence_epoch: int = 0  # the epoch that the next two speak of
    answered_to: int = 0  # our highest number that the venue has answered
    proofs: list[Proof] = []
    stop_outlasts_reset: bool = True  # it may mean that this store has forgotten orders
    logged_out: bool = False  # by a person
    host: str = ""  # of the last logon
    numbered_at: float | None = None  # UTC; no scheduled reset up to then is still to be made
    heard_epoch: int = 0  # the epoch in which no reset has yet cost us a report
    heard_to: float | None = None  # UTC; the last link ended then, with every message received
    missed_until: float | None = None  # steady; earlier reports may never reach us


class _Entry(Struct, array_like=True, gc=False):
    at: float  # UTC


class MessageEntry(_Entry, tag=0):
    session: str
    direction: Literal["in", "out"]
    data: bytes  # masked: a FIX message, or a `rest_line`


def rest_line(cl_ord_id: str, text: str) -> bytes:
    return f"REST {cl_ord_id} {text}".rstrip().encode()


def rest_id(data: bytes) -> str | None:
    """The ClOrdID that a REST request or reply is about. None for a FIX message."""
    return data.split(b" ", 2)[1].decode() if data.startswith(b"REST ") else None


class OrderEntry(_Entry, tag=1):
    event: int
    previous: int  # the position of this order's last entry, or 0
    change: SavedChange


class SessionEntry(_Entry, tag=2):
    event: int
    session: str
    state: SessionState
    text: str
    alert: bool


class ForeignEntry(_Entry, tag=3):
    event: int
    session: str
    report: Report


class TurnEntry(_Entry, tag=4):
    """Ends each transaction."""

    steady: float
    uptime: float  # the machine's monotonic clock, which restarts of the gateway do not reset
    last_id: int
    sessions: dict[str, SessionRecord]  # those that changed
    halt: Halt | None = None

    @property
    def instant(self) -> Instant:
        return Instant(self.steady, self.at)


class HaltEntry(_Entry, tag=5):
    event: int
    halt: Halt | None  # None: resumed

    @property
    def text(self) -> str:
        return f"halted: {self.halt.reason}" if self.halt else "resumed"


class _Additions(Struct, array_like=True, gc=False):
    order: Raw
    totals: Totals
    notes: Raw
    requests: list[Request]
    executions: list[Execution]


class OrderTrace(_Entry, tag=1):
    """An `OrderEntry`, read only as far as later entries do not make it obsolete."""

    event: int
    previous: int
    change: _Additions


Entry = MessageEntry | OrderEntry | SessionEntry | ForeignEntry | HaltEntry | TurnEntry

encode = msgpack.Encoder().encode
decode = msgpack.Decoder(Entry).decode
decode_trace = msgpack.Decoder(OrderTrace).decode
decode_order = msgpack.Decoder(OrderRecord).decode
