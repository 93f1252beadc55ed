"""The store at one moment: a read transaction, with the index of the journal's tail on top."""

import heapq
import re
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import reduce
from itertools import chain, islice, takewhile
from zlib import crc32

from msgspec import DecodeError, msgpack

from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders.apply import apply, create
from fixsafe.orders.model import EXACT, ZERO, Amendment
from fixsafe.orders.positions import Positions
from fixsafe.orders.relay import name_of
from fixsafe.orders.selection import Selection
from fixsafe.orders.state import OrderRecord
from fixsafe.session.times import DAY
from fixsafe.store.index import (
    Head,
    Index,
    adjustment_key,
    adopted_key,
    client_id_key,
    order_id_prefix,
    read_head,
    replace_key,
    status_prefix,
)
from fixsafe.store.records import (
    AdjustmentEntry,
    ClientIdsEntry,
    ClientRecord,
    Entry,
    MessagesEntry,
    OrderEntry,
    SentEntry,
    SessionRecord,
    encode,
)
from fixsafe.store.tables import (
    SIGNS,
    TOP_BIT_FLIPPED,
    Damaged,
    Tables,
    Transaction,
    numbers_under,
    pack,
    unpack,
    verified,
)

# Raise it whenever `OrderRecord` changes. A checkpoint of another version is passed over.
CHECKPOINT_VERSION = b"\x1b"
_SAME_ORDER_ID_MAX = 20
_KEY_BYTES_MAX = 256
_RELAYED_ORDER_ID = re.compile(r"[0-9]+-([1-9][0-9]{0,14})")  # its time, and its number

_decode_order = msgpack.Decoder(OrderRecord).decode


def make_checkpoint(order: OrderRecord) -> bytes:
    return CHECKPOINT_VERSION + encode(order)


def _read_checkpoint(data: bytes) -> OrderRecord | None:
    with suppress(DecodeError):
        if data.startswith(CHECKPOINT_VERSION):
            order = _decode_order(data[1:])
            order.outstanding = tuple(request for request in order.chain if request.outcome is None)
            return order
    return None


def replay(
    order: OrderRecord | None,
    position: int,
    entry: OrderEntry,
    carry_out: Callable[[OrderRecord, e.OrderEvent, Instant], None] = apply,
) -> OrderRecord:
    """Apply an entry to the order, which is None at its first. `carry_out` must call `apply`."""
    now, first = entry.instant, entry.events[0]
    if type(first) is e.Placed:
        order = create(entry.number, first, now)
    if order is None:
        raise Damaged(f"journal entry {position} belongs to no order")
    for event in entry.events:
        carry_out(order, event, now)
    order.saved_at, order.entries = position, 0 if entry.checkpoint else order.entries + 1
    return order


class Snapshot:
    """It is the core's `History`. While one is open the map cannot grow, nor pages be reused."""

    def __init__(self, tables: Tables, txn: Transaction, index: Index) -> None:
        self.tables, self.txn, self.index = tables, txn, index

    # Finding orders

    def number_of_key(self, key: str) -> int | None:
        if number := self.index.keys.get(key):
            return number
        name, get = key.encode(errors="replace")[:_KEY_BYTES_MAX] or b" ", self.txn.get
        try:
            found = get(name, None, self.tables.keys)
            again = get(name.translate(TOP_BIT_FLIPPED), None, self.tables.keys_again)
        except SIGNS as sign:
            raise Damaged(sign) from None
        if found != again:
            raise Damaged(f"its two indexes of keys differ at {key}")
        return unpack(found) if found else None

    def number_of_cl_ord_id(self, cl_ord_id: str) -> int | None:
        if number := self.index.cl_ord_ids.get(cl_ord_id):
            return number
        # LMDB refuses an empty or long key. Neither is ever stored, so neither needs to match.
        name = cl_ord_id.encode(errors="replace")[:_KEY_BYTES_MAX] or b" "
        found = self.txn.get(name, None, self.tables.cl_ord_ids)
        return (
            unpack(verified(crc32(name), found, "an index entry of a ClOrdID")) if found else None
        )

    def numbers_adopted_as(self, cl_ord_id: str, sessions: Collection[str]) -> list[int]:
        numbers = (self.number_of_cl_ord_id(adopted_key(one, cl_ord_id)) for one in sessions)
        return list(filter(None, numbers))

    def numbers_of_order_id(self, order_id: str) -> list[int]:
        """Newest first, and perhaps with some whose OrderID has changed or only begins the same."""
        stored = numbers_under(self.txn, self.tables.order_ids, order_id_prefix(order_id), None)
        recent = self.index.order_ids.get(order_id, ())[-_SAME_ORDER_ID_MAX:]
        return heapq.nlargest(_SAME_ORDER_ID_MAX, {*recent, *islice(stored, _SAME_ORDER_ID_MAX)})

    def known_to_clients_as(self, name: str) -> list[OrderRecord]:
        """By the OrderID that a FIX client was given, or by the latest use of its ClOrdID."""
        summary, found = self.index.summary, _RELAYED_ORDER_ID.fullmatch(name)
        if found and int(found[1]) <= summary.last_order:
            order = self.order(int(found[1]))
            if order.relay and order.relay.order_id == name:
                return [order]
        name, keys = name_of(name.encode(errors="replace").decode("latin-1")), list[str]()
        for client in summary.clients:
            position = self.number_of_key(client_id_key(client, name))
            if position and isinstance(entry := self.entry(position), ClientIdsEntry):
                keys += (used.key for used in entry.ids if used.name == name and used.key)
        return [self.order(number) for key in keys if (number := self.number_of_key(key))]

    def replace_of_key(self, number: int, key: str) -> Amendment | None:
        position = self.number_of_key(replace_key(number, key))
        changes: list[Amendment | None] = []
        for event in self.order_entry(position).events if position else ():
            if type(event) is e.ReplaceRequested:
                changes.append(event.change)
            elif type(event) is e.Imported:
                changes += (request.change for request in event.requests)
        return next((change for change in changes if change and change.key == key), None)

    def adjustment(self, key: str) -> AdjustmentEntry | None:
        position = self.number_of_key(adjustment_key(key))
        entry = self.entry(position) if position else None
        return entry if isinstance(entry, AdjustmentEntry) else None

    def sent_message(self, index_key: str) -> SentEntry | None:
        position = self.number_of_key(index_key)
        entry = self.entry(position) if position else None
        return entry if isinstance(entry, SentEntry) else None

    @property
    def positions(self) -> Positions:
        return self.index.positions

    def resolved(self, selection: Selection) -> Selection:
        """With its sessions' other names. A name that the store does not know is refused."""
        summary = self.index.summary
        if selection.sessions:
            adjusted = (one.holding.session for one in summary.positions)  # before its first start
            selection.check_sessions(sorted({*summary.sessions, *adjusted}))
        return selection.under_all_names(summary.manager.naming.renamed)

    def older_than(self, since: datetime | None) -> int:
        """A number up to which all orders are older, even if the clock was ever set back."""
        if since is None:
            return 0
        days = self.index.summary.days
        place = bisect_left(days, ((since.timestamp() - 1) // DAY,))  # a shown time is rounded
        return days[place][1] if place < len(days) else self.index.summary.last_order

    def with_status(
        self, statuses: Collection[str], sessions: Collection[str], after: int | None
    ) -> Iterator[int]:
        """The numbers of those orders: rising, or from the newest if `after` is None."""
        heads, falling = self.index.heads, after is None
        recent = [
            number
            for number, (_, status, session) in heads.items()
            if number > (after or 0) and status in statuses and session in sessions
        ]
        runs = [
            numbers_under(self.txn, self.tables.by_status, status_prefix(status, session), after)
            for status in statuses
            for session in sessions
        ]
        stored = (number for number in heapq.merge(*runs, reverse=falling) if number not in heads)
        return heapq.merge(stored, sorted(recent, reverse=falling), reverse=falling)

    def net_qty(self, sessions: frozenset[str], symbol: str) -> Decimal:
        own = (
            one.balance.net
            for one in self.positions.records
            if one.holding.session in sessions and one.holding.symbol == symbol
        )
        return reduce(EXACT.add, own, ZERO)

    def last_filled(self, sessions: frozenset[str]) -> int:
        latest = self.index.summary.last_filled
        return max([latest.get(name, (0, 0)) for name in sessions])[1] if latest else 0

    def session_records(self) -> dict[str, SessionRecord]:
        stored = self.index.summary.sessions.items()
        return {name: msgpack.decode(record, type=SessionRecord) for name, record in stored}

    def client_records(self) -> dict[str, ClientRecord]:
        stored = self.index.summary.clients.items()
        return {name: msgpack.decode(record, type=ClientRecord) for name, record in stored}

    def message(self, position: int) -> bytes | None:
        """None once it is archived."""
        last, run = next(self.tables.entries(self.txn, position - 1), (0, None))
        if isinstance(run, MessagesEntry) and last - position < len(run.data):
            return run.data[position - last - 1]
        return None

    # Loading them

    def entry(self, position: int) -> Entry:
        try:
            return self.tables.entry(self.txn, position)
        except SIGNS as sign:
            raise Damaged(sign) from None

    def order_entry(self, position: int) -> OrderEntry:
        if not isinstance(entry := self.entry(position), OrderEntry):
            raise Damaged(f"journal entry {position} is not an order's")
        return entry

    def head(self, number: int) -> Head:
        return self.index.heads.get(number) or read_head(self.txn, self.tables, number)

    def entries_back_from(self, position: int) -> Iterator[tuple[int, OrderEntry]]:
        """One order's entries, newest first."""
        while position:
            entry = self.order_entry(position)
            yield position, entry
            position = entry.previous

    def order(self, number: int) -> OrderRecord:
        order = self.order_at(self.head(number)[0])
        assert order is not None
        return order

    def order_at(self, position: int) -> OrderRecord | None:
        """As this entry left it. Only its own entries since its last checkpoint are read."""
        order, later = None, []
        for at, entry in self.entries_back_from(position):
            if entry.checkpoint and (order := _read_checkpoint(entry.checkpoint)):
                break
            later.append((at, entry))
        for at, entry in reversed(later):
            order = replay(order, at, entry)
        return order

    # Events

    def event_positions(self, after: int, limit: int) -> list[int]:
        """Events come in runs of consecutive positions, and the index has the last of each."""
        recent = self.index.runs[bisect_left(self.index.runs, (after + 1,)) :]
        positions: list[int] = []
        for last, position in chain(self._stored_events("events", after), recent):
            first = position - (last - after - len(positions)) + 1
            positions += range(first, position + 1)[: limit - len(positions)]
            if len(positions) == limit:
                break
        return positions

    def foreign_positions(self, after: int, limit: int) -> list[int]:
        recent = (item for item in self.index.foreign.items() if item[0] > after)
        return [at for _, at in islice(chain(self._stored_events("foreign", after), recent), limit)]

    def latest_foreign(self) -> Iterator[int]:
        """Their positions, newest first."""
        yield from reversed(self.index.foreign.values())
        cursor = self.txn.cursor(self.tables.foreign)
        for key, value in cursor.iterprev() if cursor.last() else ():
            yield unpack(verified(unpack(key), value, "an index entry of an event"))

    def undismissed(self, newest: int) -> Iterator[int]:
        """The event numbers of those alerts, falling from this one."""
        summary, cursor = self.index.summary, self.txn.cursor(self.tables.alerts)
        has_any = cursor.prev() if cursor.set_range(pack(newest + 1)) else cursor.last()
        stored = map(unpack, cursor.iterprev(values=False) if has_any else ())
        alerts = chain(reversed(self.index.alerts), stored)
        later = takewhile(lambda one: one > summary.dismissed_to[0], alerts)
        return (one for one in later if one <= newest and one not in summary.dismissed)

    def _stored_events(self, table: str, after: int) -> Iterator[tuple[int, int]]:
        cursor = self.txn.cursor(getattr(self.tables, table))
        for key, value in cursor if cursor.set_range(pack(after + 1)) else ():
            yield unpack(key), unpack(verified(unpack(key), value, "an index entry of an event"))
