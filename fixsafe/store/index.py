"""The indexes. They follow from the journal with no decision, so they can always be rebuilt.

A turn writes only the journal. The index tables catch up every few thousand entries, in one sorted
pass, and until then every reader indexes the journal's tail for itself.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import blake2b
from pathlib import Path
from zlib import crc32

from msgspec import Struct, msgpack

from fixsafe.orders import events as e
from fixsafe.orders.deadman import Timer
from fixsafe.orders.manager import ManagerState
from fixsafe.orders.model import FINAL, Status
from fixsafe.orders.positions import PositionRecord, Positions
from fixsafe.orders.state import Final
from fixsafe.orders.views import Topic
from fixsafe.session.times import DAY
from fixsafe.store.alerting import LatestAlerts, topic_of
from fixsafe.store.records import (
    IMPORT_KEY,
    ORDERS_PER_ROW_MAX,
    AdjustmentEntry,
    AlertEntry,
    ClientIdsEntry,
    ClusterEntry,
    DeliveryEntry,
    DismissalEntry,
    Entry,
    EventEntry,
    ForeignEntry,
    KeptSchedule,
    Leadership,
    ManagerEntry,
    MessagesEntry,
    OrderEntry,
    ReloadEntry,
    ReportsEntry,
    SentEntry,
    TimerEntry,
    TurnEntry,
    encode,
)
from fixsafe.store.tables import (
    NUMBER_BYTES,
    SUMMARY,
    TOP_BIT_FLIPPED,
    Damaged,
    Row,
    Tables,
    Transaction,
    checksummed,
    journal_row,
    last_number,
    pack,
    verified,
)

ENTRIES_BUILT_AT_ONCE = 50_000
_ORDER_ID_BYTES_MAX = 128
_FORMER_LIMITS_MAX = 1000

Head = tuple[int, str, str]  # the position of an order's latest entry, its status and its session
_decode_head = msgpack.Decoder(Head).decode


class Summary(Struct, array_like=True):
    """The indexes that do not grow with each order. They are stored as one checked value."""

    position: int = 0
    last_event: int = 0
    last_order: int = 0
    manager: ManagerState = ManagerState()
    sessions: dict[str, bytes] = {}  # encoded, as a route goes on changing its record
    live: dict[int, str] = {}  # the orders that stay in memory, with their sessions unless final
    doubts: dict[int, float] = {}  # since when
    positions: list[PositionRecord] = []
    last_filled: dict[str, tuple[int, int]] = {}  # by session: a position, and an order's number
    alerts: int = 0  # ever raised
    dismissed_to: tuple[int, int] = (0, 0)  # all up to this event, and how many those are
    dismissed: set[int] = set()  # later ones
    leader: Leadership | None = None
    raised: set[tuple[Topic, str, int]] = set()  # not yet over; with the session, and an order or 0
    latest: LatestAlerts = LatestAlerts()
    delivered: dict[str, int] = {}  # by sink, of `latest.count`
    days: list[tuple[int, int]] = []  # each UTC day with orders, and the last order before it
    timers: dict[str, Timer] = {}  # by label
    schedules: dict[str, list[KeptSchedule]] = {}  # by session
    digests: tuple[str, ...] = ()  # of the last leader's configuration
    clients: dict[str, bytes] = {}  # as `sessions`
    former_limits: tuple[str, ...] = ()  # digests of the latest that a reload has replaced
    revoked: set[str] = set()  # fingerprints of tokens

    @property
    def undismissed(self) -> int:
        return self.alerts - self.dismissed_to[1] - len(self.dismissed)


class Index:
    def __init__(self, stored: bytes | None = None) -> None:
        data = stored and verified(0, stored, "the indexes' summary")
        self.summary = msgpack.decode(data, type=Summary) if data else Summary()
        self.positions = Positions(self.summary.positions, self.summary.manager.naming)
        self.forget_tail()

    def forget_tail(self) -> None:
        """Call once the tables hold it."""
        self.stored_to, self._stored_orders = self.summary.position, self.summary.last_order
        self.heads: dict[int, Head] = {}
        self.keys: dict[str, int] = {}
        self.cl_ord_ids: dict[str, int] = {}
        self.order_ids: dict[str, tuple[int, ...]] = {}
        self.runs: list[tuple[int, int]] = []  # the last event of each run, and its position
        self.foreign: dict[int, int] = {}  # event number -> position
        self.alerts: dict[int, int] = {}

    def catch_up(self, txn: Transaction, tables: Tables) -> None:
        """Index the journal's tail. A damaged page can hide whole entries, and a key with them."""
        self.add_all(tables.entries(txn, self.summary.position), last_number(txn, tables.kept))

    def add_all(self, entries: Iterable[tuple[int, Entry]], archived_to: int) -> None:
        summary = self.summary
        for position, entry in entries:
            size = len(entry.data) if isinstance(entry, MessagesEntry) else 1
            skips_event = getattr(entry, "event", 0) > summary.last_event + 1
            if skips_event or position - size > max(summary.position, archived_to):
                raise Damaged(f"the journal has a gap after entry {summary.position}")
            self.add(position, entry)

    def add(self, position: int, entry: Entry) -> None:
        summary = self.summary
        summary.position = position
        if isinstance(entry, TurnEntry):
            for name, record in entry.sessions.items():
                summary.sessions[name] = encode(record)
            if entry.clients or entry.schedules:
                summary.clients |= {name: encode(one) for name, one in entry.clients.items()}
                summary.schedules |= entry.schedules
        elif isinstance(entry, OrderEntry):
            self.add_orders(position, [entry])
        elif isinstance(entry, ReportsEntry):
            self.keys[batch_key(entry.client, entry.batch)] = position
        elif isinstance(entry, ClientIdsEntry):
            for used in entry.ids:
                self.keys[client_id_key(entry.client, used.name)] = position
        elif isinstance(entry, ManagerEntry):
            summary.manager = entry.state
            self.positions.rename(entry.state.naming)
        elif isinstance(entry, TimerEntry):
            summary.timers.pop(entry.label, None)
            if entry.timer:
                summary.timers[entry.label] = entry.timer
        elif isinstance(entry, DismissalEntry):
            if entry.count:
                summary.dismissed_to = max(summary.dismissed_to, (entry.alert, entry.count))
            floor = summary.dismissed_to[0]
            summary.dismissed = {one for one in (*summary.dismissed, entry.alert) if one > floor}
        elif isinstance(entry, DeliveryEntry):
            summary.delivered = entry.delivered
        elif isinstance(entry, SentEntry):
            self.keys[message_key(entry.key)] = position
            self.keys[seq_key(entry.session, entry.epoch, entry.seq)] = position
            if entry.request_id:
                self.keys[request_id_key(entry.session, entry.request_id)] = position
        elif not isinstance(entry, MessagesEntry):
            self._add_events(1, entry.event, position)
            if isinstance(entry, ClusterEntry | ReloadEntry):
                self._add_configuration(entry)
            if isinstance(entry, ClusterEntry):
                summary.leader = entry.leadership or summary.leader
            elif isinstance(entry, ForeignEntry):
                self.foreign[entry.event] = position
            elif isinstance(entry, AdjustmentEntry):
                self.keys[adjustment_key(entry.key)] = position
                held = self.positions.add(entry.move, entry.at)
                if entry.key.startswith(IMPORT_KEY):
                    held.imported_at = entry.at
            self._add_alert(position, entry)

    def _add_configuration(self, entry: ClusterEntry | ReloadEntry) -> None:
        summary, limits = self.summary, self.summary.digests[:1]
        summary.digests = entry.digests or summary.digests
        summary.revoked = summary.revoked.union(entry.revoked)
        if isinstance(entry, ReloadEntry):
            summary.revoked.difference_update(entry.restored)
            if limits != summary.digests[:1]:
                summary.former_limits = (*summary.former_limits, *limits)[-_FORMER_LIMITS_MAX:]

    def _add_alert(self, position: int, entry: OrderEntry | EventEntry) -> None:
        summary, (topic, is_over) = self.summary, topic_of(entry)
        if topic is None:
            return
        order = entry.number if isinstance(entry, OrderEntry) else getattr(entry, "order", 0)
        session = getattr(entry, "session", None) or ""
        is_repeat = topic == "cancel" and not is_over and (topic, session, order) in summary.raised
        if not is_repeat:  # a cancel that has waited goes on to fail
            summary.latest = summary.latest.plus(position, bool(order))
        if not is_over:
            self.alerts[entry.event] = position
            summary.alerts += 1
        if session and (isinstance(entry, AlertEntry) or topic in ("doubt", "cancel")):
            (summary.raised.discard if is_over else summary.raised.add)((topic, session, order))

    def add_orders(self, first: int, entries: list[OrderEntry]) -> None:
        """Entries in a row, from this position on."""
        summary, heads = self.summary, self.heads
        live, doubts, day = summary.live, summary.doubts, int(entries[0].at // DAY)
        if not summary.days or day > summary.days[-1][0]:
            summary.days.append((day, summary.last_order))
        for position, entry in enumerate(entries, first):
            number = entry.number
            heads[number] = position, entry.status, entry.session
            if entry.is_live:
                live[number] = "" if entry.status in FINAL else entry.session
            else:
                live.pop(number, None)
            if entry.is_in_doubt:
                doubts.setdefault(number, entry.at)
            elif doubts and number in doubts:
                del doubts[number]
                summary.raised.discard(("doubt", entry.session, number))  # even with no all-clear
            if entry.move:
                self.positions.add(entry.move, entry.at)
            if entry.level == e.ALERT:
                self._add_alert(position, entry)
            for event in entry.events:
                if type(event) is e.Reported:
                    self._add_order_id(event.order_id, number)
                elif type(event) is e.Placed:
                    self.keys[event.key] = number
                    if number > summary.last_order:  # a turn stores them session by session
                        summary.last_order = number
                elif type(event) is e.Sent or type(event) is e.Renamed:
                    self.cl_ord_ids[event.cl_ord_id] = number
                elif type(event) is not e.Relayed:
                    self._add_rare(position, entry, event)
        count = len(entries)
        if entries[0].event and entries[-1].event - entries[0].event == count - 1:  # none is quiet
            self._add_events(count, entries[-1].event, first + count - 1)
            return
        for position, entry in enumerate(entries, first):
            if entry.event:
                self._add_events(1, entry.event, position)

    def _add_events(self, count: int, last: int, position: int) -> None:
        """In a run of events, the numbers and the positions both rise by one."""
        if self.runs and self.runs[-1] == (last - count, position - count):
            self.runs.pop()
        self.runs.append((last, position))
        self.summary.last_event = last

    def _add_rare(self, position: int, entry: OrderEntry, event: e.OrderEvent) -> None:
        number = entry.number
        match event:
            case e.ReplaceRequested(change):
                self.keys[replace_key(number, change.key)] = position
            case e.Adopted(cl_ord_id, order_id):
                self.cl_ord_ids[adopted_key(entry.session, cl_ord_id)] = number
                self._add_order_id(order_id, number)
            case e.Resolved(verdict):
                self._add_order_id(verdict.order_id, number)
            case e.Imported():
                self._add_order_id(event.order_id, number)
                for request in event.requests:
                    if request.cl_ord_id:
                        self.cl_ord_ids[request.cl_ord_id] = number
                    if request.change:
                        self.keys[replace_key(number, request.change.key)] = position
        if isinstance(event, e.Ended | e.Imported) and event.state == _FILLED:
            self.summary.last_filled[entry.session] = position, number

    def _add_order_id(self, order_id: str | None, number: int) -> None:
        if order_id:
            self.order_ids[order_id] = (*self.order_ids.get(order_id, ()), number)

    def write(self, txn: Transaction, tables: Tables) -> None:
        """Move the tail's indexes into the tables."""
        heads, by_status = [], []
        for number, head in self.heads.items():
            name = number.to_bytes(NUMBER_BYTES)
            if number <= self._stored_orders:
                was = read_head(txn, tables, number)
                txn.delete(status_prefix(was[1], was[2]) + name, b"", tables.by_status)
            heads.append((name, checksummed(number, encode(head))))
            by_status.append((status_prefix(head[1], head[2]) + name, b""))
        keys = sorted(
            (key.encode(), value.to_bytes(NUMBER_BYTES)) for key, value in self.keys.items()
        )
        cl_ord_ids = [
            (name := cl_ord_id.encode(), checksummed(crc32(name), number.to_bytes(NUMBER_BYTES)))
            for cl_ord_id, number in self.cl_ord_ids.items()
        ]
        order_ids = [
            (order_id_prefix(order_id) + number.to_bytes(NUMBER_BYTES), b"")
            for order_id, numbers in self.order_ids.items()
            for number in numbers
        ]
        for table, rows in (
            (tables.heads, heads),
            (tables.by_status, by_status),
            (tables.keys, keys),
            (tables.keys_again, [(key.translate(TOP_BIT_FLIPPED), value) for key, value in keys]),
            (tables.cl_ord_ids, cl_ord_ids),
            (tables.order_ids, order_ids),
            (tables.events, _event_rows(self.runs)),
            (tables.foreign, _event_rows(self.foreign.items())),
            (tables.alerts, _event_rows(self.alerts.items())),
        ):
            txn.cursor(table).putmulti(sorted(rows))
        txn.put(SUMMARY, checksummed(0, encode(self.summary)))


_FILLED = Final(Status.FILLED, None, "venue")


def _event_rows(events: Iterable[tuple[int, int]]) -> list[Row]:
    return [(pack(event), checksummed(event, pack(position))) for event, position in events]


def replace_key(number: int, key: str) -> str:
    """No order's key has a blank."""
    return f"{number} {key}"


def adopted_key(session: str, cl_ord_id: str) -> str:
    """A ClOrdID that this store did not give out may be in use at another venue too."""
    return f"{session}\1{cl_ord_id}"


def adjustment_key(key: str) -> str:
    return f"adjustment {key}"


def message_key(key: str) -> str:
    return f"message {key}"


def batch_key(client: str, batch: int) -> str:
    return f"reports {client} {batch}"


def client_id_key(client: str, name: str) -> str:
    return f"id {client} {name}"


def seq_key(session: str, epoch: int, seq: int) -> str:
    """A reject names a caller's message by its MsgSeqNum, or by the ID in it."""
    return f"seq {session} {epoch} {seq}"


def request_id_key(session: str, request_id: str) -> str:
    return f"request {session} {blake2b(request_id.encode(), digest_size=16).hexdigest()}"


@cache
def status_prefix(status: str, session: str) -> bytes:
    return f"{status}\0{session}\0".encode()


def order_id_prefix(order_id: str) -> bytes:
    """Cut to fit an LMDB key, so whoever finds an order by it compares the whole ID."""
    return order_id.encode(errors="replace")[:_ORDER_ID_BYTES_MAX] + b"\0"


def read_head(txn: Transaction, tables: Tables, number: int) -> Head:
    stored = txn.get(pack(number), None, tables.heads)
    return _decode_head(verified(number, stored, f"the index entry of order {number}"))


def build_store(folder: Path, entries: Iterable[tuple[int, Entry, bool]]) -> None:
    """A new store from entries with their positions, and whether each is of the archived part."""
    tables, index = Tables(folder, writable=True), Index()
    rows: dict[bool, list[Row]] = {True: [], False: []}

    def write(txn: Transaction) -> None:
        for table, some in ((tables.kept, rows[True]), (tables.journal, rows[False])):
            if txn.cursor(table).putmulti(some, append=True)[1] != len(some):
                raise Damaged(f"the journal is out of order before entry {index.summary.position}")
        index.write(txn, tables)

    try:
        for position, run, is_archived in _in_rows(entries):
            rows[is_archived].append(journal_row(position, run))
            for at, entry in enumerate(run, position - len(run) + 1):
                index.add(at, entry)
            if position - index.stored_to >= ENTRIES_BUILT_AT_ONCE:
                tables.write(write)
                index.forget_tail()
                rows = {True: [], False: []}
        tables.write(write)
    finally:
        tables.env.close()


def _in_rows(
    entries: Iterable[tuple[int, Entry, bool]],
) -> Iterator[tuple[int, list[Entry], bool]]:
    """As a turn would have grouped them."""
    last, run, was_archived = 0, list[Entry](), False
    for position, entry, is_archived in entries:
        goes_on = type(entry) is OrderEntry and (position, is_archived) == (last + 1, was_archived)
        if run and not (goes_on and type(run[0]) is OrderEntry and len(run) < ORDERS_PER_ROW_MAX):
            yield last, run, was_archived
            run = []
        run.append(entry)
        last, was_archived = position, is_archived
    if run:
        yield last, run, was_archived
