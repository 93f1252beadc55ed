"""Reading the store, inside the gateway or beside it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from functools import reduce
from itertools import islice
from pathlib import Path

from fixsafe.errors import InvalidRequest, NotFound, StoreError
from fixsafe.orders import views
from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.order import FINAL, Order, Status
from fixsafe.store import tables
from fixsafe.store.damage import SIGNS, Damaged
from fixsafe.store.entries import (
    Entry,
    MessageEntry,
    OrderEntry,
    SessionRecord,
    TurnEntry,
    decode,
)
from fixsafe.store.events import view_event
from fixsafe.store.positions import view_positions
from fixsafe.store.recent import Recent
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.tables import Tables, Transaction, unpack
from fixsafe.store.threads import Thread

PAGE_MAX = 1000
_CHUNK = 1000  # entries read in one transaction


@contextmanager
def open_reader(folder: Path) -> Iterator["Reader"]:
    if not (folder / tables.DATA_FILE).exists():
        raise StoreError(f"there is no store in {folder} yet; `fixsafe run` creates it")
    opened = Tables(folder, writable=False)
    try:
        yield Reader(opened)
    except SIGNS as sign:
        raise Damaged(sign) from None
    finally:
        opened.env.close()


class Reader:
    def __init__(self, opened: Tables) -> None:
        self._tables = opened
        self.recent = Recent(after=0)
        self.is_told = False  # the writer keeps `recent` current, so there is no need to look

    def snapshot(self) -> Snapshot:
        txn = self._tables.reading()
        if not self.is_told:
            try:
                self._catch_up(txn)
            except SIGNS as sign:
                raise Damaged(sign) from None
        return Snapshot(self._tables, txn, self.recent)

    def by_key(self, key: str) -> Order | None:
        with self.snapshot() as store:
            number = store.number_of_key(key)
            return store.order(number) if number else None

    def by_cl_ord_id(self, cl_ord_id: str) -> Order | None:
        with self.snapshot() as store:
            number = store.number_of_cl_ord_id(cl_ord_id)
            return store.order(number) if number else None

    def by_order_id(self, order_id: str) -> list[Order]:
        """Newest first: venues reuse OrderIDs."""
        with self.snapshot() as store:
            found = [store.order(number) for number in store.numbers_of_order_id(order_id)]
        return [order for order in found if order.order_id == order_id]

    def find(self, name: str) -> list[views.Order]:
        order = self.by_key(name) or self.by_cl_ord_id(name)
        return [views.view_order(one) for one in ([order] if order else self.by_order_id(name))]

    def unfinished(self) -> list[Order]:
        shelves = [*(status for status in Status if status not in FINAL), tables.REOPENING]
        with self.snapshot() as store:
            return [store.order(n) for n in store.shelved(shelves, store.session_records(), 0)]

    def page(
        self,
        *,
        status: str | None = None,
        session: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> views.OrderPage:
        if after is not None and not (after.isascii() and after.isdigit() and len(after) < 19):
            raise InvalidRequest("after: pass on the `next` of the page before")
        _check_limit(limit)
        with self.snapshot() as store:
            shelved = _matching(store, status, session, int(after or 0))
            numbers = list(islice(shelved, limit + 1))
            orders = [views.view_order(store.order(number)) for number in numbers[:limit]]
        return views.OrderPage(orders, str(numbers[limit - 1]) if len(numbers) > limit else None)

    def before_last(self, count: int, status: str | None, session: str | None) -> str | None:
        """The `after` that leaves only the last `count` of these orders, if there are more."""
        with self.snapshot() as store:
            number = next(islice(_matching(store, status, session, None), count, None), None)
        return None if number is None else str(number)

    def story(self, key: str) -> list[views.Step]:
        return [
            views.Step(views.moment(entry.at), note.level, note.text)
            for _, entry in self._history_of(key)
            for note in entry.change.notes
        ]

    def events(self, after: int, limit: int = _CHUNK) -> list[views.Event]:
        return self._events(after, limit, foreign=False)

    def foreign(self, after: int = 0, limit: int = 100) -> list[views.Event]:
        return self._events(after, limit, foreign=True)

    def holdings(self) -> list[tables.Holding]:
        with self.snapshot() as store:
            return list(store.holdings().values())

    def net_qty(self, session: str, symbol: str) -> Decimal:
        held = (one for one in self.holdings() if (one.session, one.symbol) == (session, symbol))
        return reduce(EXACT.add, (one.net_qty for one in held), ZERO)

    def positions(self) -> list[views.Position]:
        with self.snapshot() as store:
            numbers = store.shelved([Status.IN_DOUBT], store.session_records(), 0)
            return view_positions(store.holdings(), [store.order(number) for number in numbers])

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
        while after < end:
            with self._as_stored() as store:
                rows = list(islice(self._tables.rows(store.txn, after), min(_CHUNK, end - after)))
            after = rows[-1][0] if rows else end
            yield from ((position, decode(data)) for position, data in rows if position <= end)

    def position(self) -> int:
        with self._as_stored() as store:
            return tables.last_number(store.txn, self._tables.journal)

    def archived_until(self) -> datetime | None:
        """The time up to which `store archive` has taken the messages out."""
        with self._as_stored() as store:
            position = tables.last_number(store.txn, self._tables.kept)
            return views.moment(store.entry(position).at) if position else None

    def last_order_number(self) -> int:
        with self.snapshot() as store:
            return store.last_order_number()

    def last_turn(self) -> TurnEntry | None:
        position = self.position()
        last = [entry for _, entry in self.entries(max(position - 1, 0), position)]
        return last[0] if last and isinstance(last[0], TurnEntry) else None

    def session_records(self) -> dict[str, SessionRecord]:
        with self.snapshot() as store:
            return store.session_records()

    def _as_stored(self) -> Snapshot:
        """For the journal alone, which needs no index of its tail."""
        return Snapshot(self._tables, self._tables.reading(), self.recent)

    def _catch_up(self, txn: Transaction) -> None:
        if (indexed_to := unpack(txn.get(tables.INDEXED_TO, b""))) != self.recent.after:
            self.recent = Recent(after=indexed_to)
        for position, data in self._tables.rows(txn, self.recent.upto):
            self.recent.add(position, decode(data))

    def _events(self, after: int, limit: int, foreign: bool) -> list[views.Event]:
        _check_limit(limit)
        if not 0 <= after < 1 << 62:
            raise InvalidRequest("after: give the id of the last event that you saw, or 0")
        with self.snapshot() as store:
            return [
                view_event(store.entry(at)) for at in store.event_positions(after, limit, foreign)
            ]

    def _history_of(self, key: str) -> list[tuple[int, OrderEntry]]:
        with self.snapshot() as store:
            if not (number := store.number_of_key(key)):
                raise NotFound(f"no order has the key {key}")
            entries = [(at, store.entry(at)) for at, _ in store.trace(number)]
        return [(at, entry) for at, entry in entries if isinstance(entry, OrderEntry)]


def _matching(
    store: Snapshot, status: str | None, session: str | None, after: int | None
) -> Iterator[int]:
    if status is not None and status not in list(Status):
        raise InvalidRequest(f"status: use one of {', '.join(Status)}")
    shelves: set[str] = {status} if status else set(Status)
    if Status.FILLED in shelves:
        shelves.add(tables.REOPENING)
    sessions = store.session_records()
    if session is not None and session not in sessions:
        raise InvalidRequest(f"session: use one of {', '.join(sessions)}")
    return store.shelved(shelves, [session] if session else sessions, after)


def _check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_MAX:
        raise InvalidRequest(f"limit: give a number from 1 to {PAGE_MAX}")
