"""The journal's entries. With the events in `orders/events.py`, they are the format on disk.

A turn is its messages, the orders that changed, any other entries, and last a `TurnEntry`.
Each message and each other entry has a position, counted from 1 without gaps. A row of the journal
holds one entry, or several orders' from one turn, and is stored under its last position.
"""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Literal

from lz4 import block
from msgspec import Raw, Struct, field, msgpack

from fixsafe.instant import Instant
from fixsafe.orders.deadman import Firing, Timer
from fixsafe.orders.events import OrderEvent
from fixsafe.orders.manager import Halt, ManagerState
from fixsafe.orders.model import AdjustmentParams, ExecutionReport, Status
from fixsafe.orders.positions import Move
from fixsafe.orders.views import Reload, SessionState, Topic
from fixsafe.session.schedule import ScheduleTable
from fixsafe.session.seqnums import Renumbering, Sequence

FORMAT = 2
MESSAGES_PER_ENTRY_MAX, ORDERS_PER_ROW_MAX = 512, 32
_COMPRESSED, _COMPRESSED_FROM = b"z", 1024  # an LZ4 block follows; no row begins so

Direction = Literal["in", "out"]
IMPORT_KEY = "import-"  # so begin the keys of the adjustments that a holdings file makes
DROP_COPY_OF = "drop copy of "  # and a session's name: what a drop copy records as its `host`


class SessionRecord(Struct, array_like=True):
    """What a session keeps across restarts."""

    identity: str = ""  # FIX version and comp IDs; the numbers mean nothing under another
    host: str = ""  # with the identity, it shows that a session was only renamed
    sequence: Sequence = field(default_factory=Sequence)
    stopped: str | None = None
    stop_outlasts_reset: bool = True  # it may mean that this store has forgotten orders
    logged_out: bool = False  # by a person
    verified_lookup: str = ""  # the credentials under which the lookup has found an order of ours
    banned_until: float = 0.0  # UTC; a REST venue has told us to make no call before then


class ClientRecord(Struct, array_like=True):
    """What a FIX client keeps across restarts. Its reports are counted in batches, from 1."""

    version: str = ""
    identity: str = ""  # the comp IDs
    sequence: Sequence = field(default_factory=Sequence)
    logged_out: bool = False  # by a person
    last_batch: int = 0
    sent_to: int = 0  # up to this batch, each has its MsgSeqNums
    read_to: int = 0  # a TestRequest has made the round trip behind this one
    epoch: int = 0  # of the last numbers that it is known to have gone by
    first_sent: int = 1
    reset_after: int = 0  # up to this batch, each goes with PossResend (97)
    behind_until: float = 0.0  # UTC; of what it sent before then, the store may know nothing

    def renumber(self, change: Renumbering, utc: float) -> str:
        """Numbers that are set before its first report go on from a session with the venue."""
        if not (change.reset or self.last_batch):
            self.behind_until = utc
        return self.sequence.renumber(change, utc)


class ClientId(Struct, array_like=True, gc=False):
    """A ClOrdID that a FIX client has used."""

    name: str  # as it stands in a key
    msg_type: str
    at: float  # UTC
    key: str | None  # of the order that it made or was about
    terms: int = 0  # a digest, unless it made that order
    refusal: str | None = None
    use: int = 1  # with `ids_restart`, the same name comes again
    previous: int = 0  # the position of the entry with its last use
    may_be_forgotten: bool = False  # it may name an order at the venue that this store lacks
    reason: str = ""  # the CxlRejReason (102) that went with `refusal`


class KeptSchedule(Struct, frozen=True, array_like=True):
    since: float  # UTC
    default: ScheduleTable  # the profile's
    own: ScheduleTable


class Membership(Struct, frozen=True, array_like=True):
    """The store is a prefix of a cluster's journal. It is kept beside the journal, not in it."""

    cluster: str  # a random ID
    name: str
    checksum: bytes  # of the journal, as far as this store has it
    has_left: bool = False


class Leadership(Struct, frozen=True, array_like=True):
    """Who writes a cluster's journal, and on which PostgreSQL server."""

    cluster: str
    term: int
    node: str
    url: str
    system: str
    timeline: str
    is_synchronous: bool
    nodes: tuple[str, ...] = ()  # all that are known to have a store, and so could lead next
    halt_request: str = ""  # the last that was carried out

    @property
    def server(self) -> tuple[str, str]:
        return self.system, self.timeline


class _Entry(Struct, array_like=True, gc=False):
    at: float  # UTC


class MessagesEntry(_Entry, tag=0):
    """A run of one session's messages. Its position is that of the last."""

    session: str
    directions: list[Direction]
    data: list[bytes]  # masked: FIX messages, or `rest_line`s


class OrderEntry(_Entry, tag=1):
    """All that one turn did to one order. Beside the events, it has what the indexes need."""

    monotonic: float
    event: int  # its number in the stream of events; 0 if it is quiet
    number: int  # the order's
    session: str
    previous: int  # the position of the order's last entry, or 0
    place: int  # how many positions of this turn come before it
    level: int
    status: Status
    is_live: bool
    is_in_doubt: bool
    events: list[OrderEvent]
    move: Move | None = None
    checkpoint: bytes | None = None  # the order after this entry; only ever a short cut

    @property
    def instant(self) -> Instant:
        return Instant(self.monotonic, self.at)


class SessionEntry(_Entry, tag=2):
    event: int
    session: str
    state: SessionState
    text: str
    alert: bool
    topic: Topic = "venue"  # of its alert; or "client", if `session` is a FIX client's name


class ForeignEntry(_Entry, tag=3):
    event: int
    session: str
    report: ExecutionReport
    is_forgotten: bool = False  # the order is ours, from a later copy of this store
    alert: bool = False


class HaltEntry(_Entry, tag=4):
    event: int
    halt: Halt | None  # None: resumed
    session: str | None = None  # if it is that one's own
    who: str | None = None


class ManagerEntry(_Entry, tag=5):
    state: ManagerState


class TurnEntry(_Entry, tag=6):
    """Ends each transaction."""

    monotonic: float
    boot: int  # a digest of the machine's boot ID
    uptime: float  # its monotonic clock, which means something only within that boot
    last_id: int
    sessions: dict[str, SessionRecord]  # those that changed
    schedules: dict[str, list[KeptSchedule]] = {}  # likewise; a session's present one is last
    clients: dict[str, ClientRecord] = {}  # likewise


class DismissalEntry(_Entry, tag=7):
    """A person has seen an alert."""

    alert: int  # its number in the stream of events
    count: int  # 0, or else the older ones go too, and it is the store's count-th alert


class ClusterEntry(_Entry, tag=8):
    event: int
    text: str
    alert: bool
    leadership: Leadership | None = None  # if it has changed
    digests: tuple[str, ...] = ()  # of a new leader's configuration
    revoked: tuple[str, ...] = ()  # fingerprints of tokens


class AdjustmentEntry(_Entry, tag=9):
    event: int
    key: str
    params: AdjustmentParams
    move: Move
    net: Decimal  # the position after it
    who: str | None = None


class AlertEntry(_Entry, tag=10):
    """A trouble that lasts has begun, or is over."""

    event: int
    topic: Topic
    over: bool
    headline: str  # it holds nothing that a venue wrote
    text: str
    session: str | None = None  # None: it is about the cluster
    state: SessionState | None = None
    order: int = 0  # its number


class DeliveryEntry(_Entry, tag=11):
    delivered: dict[str, int]  # by sink: how many of the store's alerts and all-clears it is past


class ReceivedEntry(_Entry, tag=12):
    """A venue's message that callers get. Unlike a `MessagesEntry`, it outlasts an archive."""

    event: int
    session: str
    fields: list[tuple[int, bytes]]  # masked; text is UTF-8
    key: str | None  # of the caller's message that it rejects


class SentEntry(_Entry, tag=13):
    """A caller's message, which leaves after this commit and never again."""

    session: str
    key: str
    fields: list[tuple[int, bytes]]
    epoch: int
    seq: int
    request_id: str | None


class TimerEntry(_Entry, tag=14):
    """A label's dead-man timer, as it now stands."""

    label: str
    timer: Timer | None


class FiringEntry(_Entry, tag=15):
    event: int
    firing: Firing


class ReloadEntry(_Entry, tag=16):
    event: int
    who: str | None
    reload: Reload
    digests: tuple[str, ...]  # in a cluster, of the configuration that it leads to
    revoked: tuple[str, ...] = ()  # in a cluster, fingerprints of tokens
    restored: tuple[str, ...] = ()


class ClientIdsEntry(_Entry, tag=17):
    client: str
    ids: list[ClientId]


class ReportsEntry(_Entry, tag=18):
    """A batch of reports for a FIX client. It is journaled again if it gets its numbers later."""

    client: str
    batch: int
    seq: int  # the MsgSeqNum of the first, or 0
    reports: list[tuple[str, str]]  # each one's MsgType and body


EventEntry = (
    SessionEntry
    | ForeignEntry
    | HaltEntry
    | ClusterEntry
    | AdjustmentEntry
    | ReceivedEntry
    | AlertEntry
    | FiringEntry
    | ReloadEntry
)
OtherEntry = (
    EventEntry
    | ManagerEntry
    | DismissalEntry
    | DeliveryEntry
    | SentEntry
    | TimerEntry
    | ClientIdsEntry
    | ReportsEntry
)
Entry = MessagesEntry | OrderEntry | OtherEntry | TurnEntry

encode = msgpack.Encoder().encode
_decode_all = msgpack.Decoder(list[Entry]).decode
_split, _decode_one = msgpack.Decoder(list[Raw]).decode, msgpack.Decoder(Entry).decode


def encode_row(entries: Iterable[Entry]) -> bytes:
    """FIX messages repeat each other, and so do orders, so many shrink to a fraction."""
    data = encode(list(entries))
    return _COMPRESSED + block.compress(data) if len(data) >= _COMPRESSED_FROM else data


def decode_row(last: int, row: bytes) -> Iterator[tuple[int, Entry]]:
    entries = _decode_all(_expanded(row))
    return enumerate(entries, last - len(entries) + 1)


def decode_entry(last: int, row: bytes, position: int) -> Entry | None:
    entries = _split(_expanded(row))
    return _decode_one(entries[position - last - 1]) if last - position < len(entries) else None


def _expanded(row: bytes) -> bytes:
    return block.decompress(row[1:]) if row.startswith(_COMPRESSED) else row


class MessageLog:
    """The messages of the turn in progress."""

    def __init__(self, position: int) -> None:
        self.start(position)

    def start(self, position: int) -> None:
        self.position = position  # of the last message so far
        self.entries: list[MessagesEntry] = []
        self._run_ends = position  # so the next message begins a run

    def find(self, position: int) -> bytes | None:
        back = self.position - position
        for run in reversed(self.entries):
            if back < len(run.data):
                return run.data[-1 - back]
            back -= len(run.data)
        return None

    def add(self, session: str, direction: Direction, data: bytes, utc: float) -> int:
        """Returns the message's position."""
        position = self.position = self.position + 1
        if position > self._run_ends or (run := self.entries[-1]).session != session:
            run = MessagesEntry(utc, session, [], [])
            self._run_ends = position - 1 + MESSAGES_PER_ENTRY_MAX
            self.entries.append(run)
        run.directions.append(direction)
        run.data.append(data)
        return position


def rest_line(cl_ord_id: str, text: str) -> bytes:
    return f"REST {cl_ord_id} {text}".rstrip().encode()


def rest_id(data: bytes) -> str | None:
    """The ClOrdID that a REST request or reply is about. None for a FIX message."""
    return data.split(b" ", 2)[1].decode() if data.startswith(b"REST ") else None
