"""Reading the store, inside the gateway or beside it."""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import islice
from pathlib import Path

from msgspec import msgpack

from fixsafe.errors import InvalidRequest, NotFound, StoreError
from fixsafe.orders import views
from fixsafe.orders.order import FINAL, Order, Status
from fixsafe.store import tables
from fixsafe.store.entries import (
    Entry,
    MessageEntry,
    OrderEntry,
    OrderTrace,
    SessionRecord,
    TurnEntry,
    decode,
    decode_order,
    decode_trace,
)
from fixsafe.store.events import view_event
from fixsafe.store.positions import view_positions
from fixsafe.store.tables import Tables, Transaction, pack, unpack
from fixsafe.store.threads import Thread

PAGE_MAX = 1000
_CHUNK = 1000  # entries read in one transaction
_SAME_ORDER_ID_MAX = 20


@contextmanager
def open_reader(folder: Path) -> Iterator["Reader"]:
    if not (folder / "data.mdb").exists():
        raise StoreError(f"there is no store in {folder} yet; `fixsafe run` creates it")
    opened = Tables(folder, writable=False)
    try:
        yield Reader(opened)
    finally:
        opened.env.close()


class Reader:
    def __init__(self, opened: Tables) -> None:
        self._tables = opened

    def by_key(self, key: str) -> Order | None:
        with self._tables.reading() as txn:
            number = txn.get(_lookup_key(key), db=self._tables.keys)
            return self._load(txn, unpack(number)) if number else None

    def by_cl_ord_id(self, cl_ord_id: str) -> Order | None:
        with self._tables.reading() as txn:
            number = txn.get(_lookup_key(cl_ord_id), db=self._tables.cl_ord_ids)
            return self._load(txn, unpack(number)) if number else None

    def by_order_id(self, order_id: str) -> list[Order]:
        """Newest first: venues reuse OrderIDs."""
        with self._tables.reading() as txn:
            prefix = tables.order_id_prefix(order_id)
            numbers = tables.numbers_under(txn, self._tables.order_ids, prefix)
            found = [self._load(txn, n) for n in heapq.nlargest(_SAME_ORDER_ID_MAX, numbers)]
        return [order for order in found if order.order_id == order_id]

    def find(self, name: str) -> list[views.Order]:
        order = self.by_key(name) or self.by_cl_ord_id(name)
        return [views.view_order(one) for one in ([order] if order else self.by_order_id(name))]

    def unfinished(self) -> list[Order]:
        shelves = [*(status for status in Status if status not in FINAL), tables.REOPENING]
        with self._tables.reading() as txn:
            return [self._load(txn, number) for number in self._shelved(txn, shelves, None, 0)]

    def page(
        self,
        *,
        status: str | None = None,
        session: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> views.OrderPage:
        if status is not None and status not in list(Status):
            raise InvalidRequest(f"status: use one of {', '.join(Status)}")
        if after is not None and not (after.isascii() and after.isdigit() and len(after) < 19):
            raise InvalidRequest("after: pass on the `next` of the page before")
        _check_limit(limit)
        shelves: list[str] = [status] if status else list(Status)
        if Status.FILLED in shelves:
            shelves.append(tables.REOPENING)
        with self._tables.reading() as txn:
            numbers = list(islice(self._shelved(txn, shelves, session, int(after or 0)), limit + 1))
            orders = [views.view_order(self._load(txn, number)) for number in numbers[:limit]]
        return views.OrderPage(orders, str(numbers[limit - 1]) if len(numbers) > limit else None)

    def story(self, key: str) -> list[views.Step]:
        return [
            views.Step(views.moment(entry.at), note.level, note.text)
            for _, entry in self._history_of(key)
            for note in entry.change.notes
        ]

    def events(self, after: int, limit: int = _CHUNK) -> list[views.Event]:
        return self._events_in(self._tables.events, after, limit)

    def foreign(self, after: int = 0, limit: int = 100) -> list[views.Event]:
        return self._events_in(self._tables.foreign, after, limit)

    def positions(self) -> list[views.Position]:
        with self._tables.reading() as txn:
            rows = txn.cursor(self._tables.holdings)
            holdings = {key: tables.decode_holding(value) for key, value in rows}
            numbers = self._shelved(txn, [Status.IN_DOUBT], None, 0)
            doubtful = [self._load(txn, number) for number in numbers]
        return view_positions(holdings, doubtful)

    def messages(
        self,
        *,
        after: int = 0,
        session: str | None = None,
        key: str | None = None,
        since: datetime | None = None,
    ) -> Iterator[views.LoggedMessage]:
        earliest = since.timestamp() if since else float("-inf")
        end = self.position()
        thread = None
        if key is not None:
            history = self._history_of(key)
            thread = Thread([entry.change for _, entry in history])
            session, after = history[0][1].change.order.session, max(after, history[0][0])
        for position, entry in self.entries(after, end):
            if not isinstance(entry, MessageEntry) or session not in (None, entry.session):
                continue
            if (thread is None or thread.holds(entry)) and entry.at >= earliest:
                at = views.moment(entry.at)
                yield views.LoggedMessage(position, at, entry.session, entry.direction, entry.data)

    def entries(self, after: int, end: int) -> Iterator[tuple[int, Entry]]:
        for start in range(after + 1, end + 1, _CHUNK):
            with self._tables.reading() as txn:
                cursor = txn.cursor(self._tables.journal)
                cursor.set_range(pack(start))
                rows = list(islice(cursor, min(_CHUNK, end + 1 - start)))
            for key, value in rows:
                yield unpack(key), decode(value)

    def position(self) -> int:
        with self._tables.reading() as txn:
            return tables.last_number(txn, self._tables.journal)

    def last_order_number(self) -> int:
        with self._tables.reading() as txn:
            return tables.last_number(txn, self._tables.heads)

    def last_turn(self) -> TurnEntry | None:
        position = self.position()
        last = [entry for _, entry in self.entries(max(position - 1, 0), position)]
        return last[0] if last and isinstance(last[0], TurnEntry) else None

    def session_records(self) -> dict[str, SessionRecord]:
        with self._tables.reading() as txn:
            return {
                name.decode(): msgpack.decode(value, type=SessionRecord)
                for name, value in txn.cursor(self._tables.sessions)
            }

    def _events_in(self, table: tables.Table, after: int, limit: int) -> list[views.Event]:
        _check_limit(limit)
        if not 0 <= after < 1 << 62:
            raise InvalidRequest("after: give the id of the last event that you saw, or 0")
        with self._tables.reading() as txn:
            cursor = txn.cursor(table)
            rows = islice(cursor, limit) if cursor.set_range(pack(after + 1)) else ()
            return [view_event(self._entry(txn, unpack(position))) for _, position in rows]

    def _shelved(
        self, txn: Transaction, shelves: list[str], session: str | None, after: int
    ) -> Iterator[int]:
        names = [name.decode() for name, _ in txn.cursor(self._tables.sessions)]
        if session is not None and session not in names:
            raise InvalidRequest(f"session: use one of {', '.join(names)}")
        prefixes = [
            tables.shelf_prefix(shelf, name)
            for shelf in shelves
            for name in ([session] if session else names)
        ]
        table = self._tables.shelves
        return heapq.merge(
            *(tables.numbers_under(txn, table, prefix, after) for prefix in prefixes)
        )

    def _entry(self, txn: Transaction, position: int) -> Entry:
        entry: Entry = decode(txn.get(pack(position), b"", db=self._tables.journal))
        return entry

    def _history_of(self, key: str) -> list[tuple[int, OrderEntry]]:
        with self._tables.reading() as txn:
            if not (number := txn.get(_lookup_key(key), db=self._tables.keys)):
                raise NotFound(f"no order has the key {key}")
            entries = [(at, self._entry(txn, at)) for at, _ in self._trace(txn, unpack(number))]
        return [(at, entry) for at, entry in entries if isinstance(entry, OrderEntry)]

    def _trace(self, txn: Transaction, number: int) -> list[tuple[int, OrderTrace]]:
        """An order's entries with their positions, oldest first."""
        traces = []
        position = tables.decode_head(txn.get(pack(number), b"", self._tables.heads)).position
        while position:
            trace = decode_trace(txn.get(pack(position), b"", self._tables.journal))
            traces.append((position, trace))
            position = trace.previous
        return traces[::-1]

    def _load(self, txn: Transaction, number: int) -> Order:
        changes = [trace.change for _, trace in self._trace(txn, number)]
        chain = {request.index: request for change in changes for request in change.requests}
        executions = [execution for change in changes for execution in change.executions]
        order = decode_order(changes[-1].order)
        order.restore([chain[index] for index in range(len(chain))], executions)
        return order


def _lookup_key(name: str) -> bytes:
    """LMDB refuses an empty or long key. Neither is ever stored, so neither needs to match."""
    return name.encode(errors="replace")[:256] or b" "


def _check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_MAX:
        raise InvalidRequest(f"limit: give a number from 1 to {PAGE_MAX}")
