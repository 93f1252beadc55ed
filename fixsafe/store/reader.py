"""Reading the store, inside the gateway or beside it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from decimal import Decimal
from itertools import chain, groupby, islice, takewhile
from operator import attrgetter
from pathlib import Path

from fixsafe.errors import InvalidRequest, NotFound, StoreError
from fixsafe.instant import Instant
from fixsafe.orders import events as e
from fixsafe.orders import views
from fixsafe.orders.apply import apply
from fixsafe.orders.holding import Holding, holding_of
from fixsafe.orders.model import EXACT, ZERO, Status
from fixsafe.orders.positions import Balance
from fixsafe.orders.selection import ALL, Selection
from fixsafe.orders.state import OrderRecord, Request
from fixsafe.store.files import explained, scratch
from fixsafe.store.index import Index, Summary
from fixsafe.store.migration import migrate
from fixsafe.store.narration import order_alert, order_event, other_event, tell_entry
from fixsafe.store.order_messages import OrderMessages
from fixsafe.store.records import (
    AlertEntry,
    Entry,
    EventEntry,
    MessagesEntry,
    OrderEntry,
    SessionRecord,
    TurnEntry,
)
from fixsafe.store.snapshot import Snapshot, replay
from fixsafe.store.tables import (
    DATA_FILE,
    LOCK_FILE,
    SIGNS,
    SUMMARY,
    Damaged,
    OtherFormat,
    Tables,
    last_number,
)

PAGE_MAX = 1000
_CHUNK = 1000  # positions read in one transaction
_CACHED_MAX = 4096
_CHANGES_AT_EACH_END, _MESSAGES_AT_ONCE = 50, 100
_SEARCHED_FOR_CLIENT = 5000  # positions beyond the turns that changed an order, in all
_FIELDS_AT_ONCE_MAX = 5000  # of `message` events; more would hold up orders


@contextmanager
def open_reader(folder: Path) -> Iterator["Reader"]:
    """Reading changes nothing, so a store of an older format is migrated in a copy."""
    if not (folder / DATA_FILE).exists():
        raise StoreError(f"there is no store in {folder} yet; `fixsafe run` creates it")
    with ExitStack() as held:
        try:
            tables = Tables(folder, writable=False)
        except OtherFormat as other:
            if not other.is_older:
                raise
            with explained("read a store of an older format in TMPDIR"):
                migrate(folder, copy := held.enter_context(scratch()))
            tables = Tables(copy, writable=False)
        try:
            yield held.enter_context(closing(Reader(tables)))
        except SIGNS as sign:
            raise Damaged(sign) from None


class Reader:
    def __init__(self, tables: Tables, pinned: Snapshot | None = None) -> None:
        """The writer keeps its `pinned` snapshot as of the last turn that it released."""
        self._tables, self._pinned = tables, pinned
        self._index, self._stored_summary = Index(), b""
        self._lock_file = _inode(tables.folder / LOCK_FILE)
        # Readers of events mostly want the same ones, and each order's in turn.
        self._events: dict[int, views.Event] = {}  # by position
        self._orders: dict[int, OrderRecord] = {}  # as of the entry at this position

    def close(self) -> None:
        self._tables.env.close()

    def clear_cache(self) -> None:
        self._events.clear()
        self._orders.clear()

    def reopen(self) -> None:
        self.close()
        self._tables = Tables(self._tables.folder, writable=False)
        self._lock_file = _inode(self._tables.folder / LOCK_FILE)

    @contextmanager
    def snapshot(self, with_indexes: bool = True) -> Iterator[Snapshot]:
        try:
            if self._pinned:
                yield self._pinned
                return
            if _inode(self._tables.folder / LOCK_FILE) not in (self._lock_file, None):
                self.reopen()  # a gateway has started with a new one, which knows nothing of us
            with self._tables.reading() as txn:
                if with_indexes:
                    if (stored := txn.get(SUMMARY, b"")) != self._stored_summary:
                        self._index, self._stored_summary = Index(stored), stored
                    self._index.catch_up(txn, self._tables)
                yield Snapshot(self._tables, txn, self._index)
        except SIGNS as sign:
            raise Damaged(sign) from None

    @property
    def summary(self) -> Summary:
        with self.snapshot() as store:
            return store.index.summary

    # Orders

    def by_key(self, key: str) -> OrderRecord | None:
        with self.snapshot() as store:
            number = None if " " in key else store.number_of_key(key)
            return store.order(number) if number else None

    def named(self, name: str) -> list[OrderRecord]:
        """By its key, or a ClOrdID or OrderID. Venues and FIX clients may share those two."""
        if order := self.by_key(name):
            return [order]
        with self.snapshot() as store:
            adopted = store.numbers_adopted_as(name, store.index.summary.sessions)
            if numbers := [*filter(None, [store.number_of_cl_ord_id(name)]), *adopted]:
                orders = list(map(store.order, numbers))
            else:
                found = map(store.order, store.numbers_of_order_id(name))
                orders = [order for order in found if order.order_id == name]
            return orders + [one for one in store.known_to_clients_as(name) if one not in orders]

    def find(self, name: str) -> list[views.Order]:
        return [views.view_order(order) for order in self.named(name)]

    def live_orders(self) -> list[OrderRecord]:
        with self.snapshot() as store:
            return [store.order(number) for number in sorted(store.index.summary.live)]

    def page(
        self,
        selection: Selection = ALL,
        *,
        status: str | None = None,
        limit: int = 100,
        after: str | None = None,
    ) -> views.OrderPage:
        """It looks at no more than PAGE_MAX orders, so even an empty one may have a `next`."""
        if after is not None and not (after.isascii() and after.isdigit() and len(after) < 15):
            raise InvalidRequest("after: pass on the `next` of the page before")
        check_limit(limit)
        with self.snapshot() as store:
            selection, orders = store.resolved(selection), []
            last = max(int(after or 0), store.older_than(selection.since))
            numbers = _with_status(store, status, selection, last)
            for last in islice(numbers, PAGE_MAX):
                if selection.has(order := store.order(last)):
                    orders.append(views.view_order(order))
                if len(orders) == limit:
                    break
            return views.OrderPage(orders, str(last) if any(numbers) else None)

    def pages(
        self, selection: Selection = ALL, status: str | None = None, after: str | None = None
    ) -> Iterator[list[views.Order]]:
        """No transaction stays open in between, so a slow reader costs the gateway nothing."""
        while True:
            page = self.page(selection, status=status, limit=PAGE_MAX, after=after)
            yield page.orders
            if (after := page.next) is None:
                return

    def newest(
        self, count: int | None, selection: Selection = ALL, status: str | None = None
    ) -> list[views.Order]:
        """So many, or all, oldest first."""
        after = 0
        if count and selection == Selection(selection.sessions):  # so the index can count them
            with self.snapshot() as store:
                falling = _with_status(store, status, store.resolved(selection), None)
                after = next(islice(falling, count, None), 0)
        return list(deque(chain.from_iterable(self.pages(selection, status, str(after))), count))

    def positions(self, selection: Selection = ALL) -> list[views.Position]:
        """What has filled, beside what may have. If it selects labels, their parts alone."""
        if selection.since or selection.until:
            raise InvalidRequest("positions are as of now, so they take no since or until")
        labels: list[str | None] = [None] if selection.labels is None else [*selection.labels]
        with self.snapshot() as store:
            selection = store.resolved(selection)
            doubtful = _in_doubt(store, selection)
            held = {
                (one.holding, label): one.part(label)
                for one in store.positions.records
                for label in labels
                if label is None or label in one.labels
            }
        for holding, label, _ in doubtful:
            held.setdefault((holding, label), Balance())
        rows = (
            views.Position(
                one.session,
                one.account,
                one.symbol,
                one.instrument,
                one.suffix,
                balance.net,
                EXACT.subtract(doubtful[one, label, True], doubtful[one, label, False]),
                in_doubt_buy_qty=doubtful[one, label, True],
                in_doubt_sell_qty=doubtful[one, label, False],
                avg_cost=balance.avg_cost,
                fees=balance.fees,
                label=label,
            )
            for (one, label), balance in held.items()
            if selection.has_holding(one.session, one.account, one.symbol)
        )
        return sorted(
            rows, key=lambda one: (one.session, one.account or "", one.symbol, one.label or "")
        )

    def session_records(self) -> dict[str, SessionRecord]:
        with self.snapshot() as store:
            return store.session_records()

    # One order's history

    def history(self, key: str) -> list[tuple[int, OrderEntry]]:
        with self.snapshot() as store:
            if " " in key or not (number := store.number_of_key(key)):
                raise NotFound(f"no order has the key {key}")
            return list(store.entries_back_from(store.head(number)[0]))[::-1]

    def story(self, key: str) -> list[views.Step]:
        return self.steps_of(self.history(key))

    def steps_of(self, entries: list[tuple[int, OrderEntry]]) -> list[views.Step]:
        """For consecutive entries of one order."""
        with self.snapshot(with_indexes=False) as store:
            order, steps = store.order_at(entries[0][1].previous), []
        for position, entry in entries:
            order, told, _ = tell_entry(order, position, entry)
            steps += told
        return steps

    def chain(self, key: str) -> list[views.ChainLink]:
        """All of it, where an order itself keeps only the latest links."""
        order: OrderRecord | None = None
        requests: dict[int, Request] = {}

        def collect(order: OrderRecord, event: e.OrderEvent, now: Instant) -> None:
            apply(order, event, now)
            requests.update((request.index, request) for request in order.chain)

        for position, entry in self.history(key):
            order = replay(order, position, entry, collect)
        assert order is not None
        return [views.view_link(order, requests[index]) for index in sorted(requests)]

    # Events

    def events(self, after: int, limit: int = _CHUNK) -> list[views.Event]:
        _check_cursor(after, limit)
        with self.snapshot() as store:
            events, fields = [], 0
            for position in store.event_positions(after, limit):
                events.append(event := self.event_at(store, position))
                fields += event.message.count() if event.message else 0
                if fields > _FIELDS_AT_ONCE_MAX:
                    break
            return events

    def foreign(self, after: int = 0, limit: int = 100) -> list[views.Event]:
        _check_cursor(after, limit)
        with self.snapshot() as store:
            return [self.event_at(store, at) for at in store.foreign_positions(after, limit)]

    def event_at(self, store: Snapshot, position: int) -> views.Event:
        if event := self._events.get(position):
            return event
        entry = store.entry(position)
        if isinstance(entry, OrderEntry):
            before = self._orders.pop(entry.previous, None) or store.order_at(entry.previous)
            told = tell_entry(before, position, entry)
            event = order_event(entry, told)
            if entry.is_live:
                self._orders[position] = told.order
        elif isinstance(entry, AlertEntry) and entry.order:
            entries = store.entries_back_from(store.head(entry.order)[0])
            order = store.order_at(next(at for at, _ in entries if at < position))
            assert order is not None
            event = order_alert(entry, order)
        elif isinstance(entry, EventEntry):
            event = other_event(entry)
        else:
            raise Damaged(f"journal entry {position} is no event")
        if event.message is None:  # it may be large, and its reader may change it
            self._events[position] = event
        for cache in (self._events, self._orders):
            if len(cache) > _CACHED_MAX:
                cache.clear()
        return event

    # The journal

    def messages(
        self,
        *,
        after: int = 0,
        session: str | None = None,
        key: str | None = None,
        since: datetime | None = None,
    ) -> Iterator[views.LoggedMessage]:
        end = self.position()
        if key is None:
            found = self.messages_between(after, end, session)
        else:
            history = self.history(key)
            own, (first, entry) = OrderMessages(history, self.summary.clients), history[0]
            later = self.messages_between(max(after, first - entry.place - 1), end, session)
            found = (one for _, turn in groupby(later, attrgetter("at")) for one in own.pick(turn))
        yield from (message for message in found if since is None or message.at >= since)

    def messages_near_changes(self, key: str) -> Iterator[list[views.LoggedMessage]]:
        """An order's, for a bounded amount of work, and a little of that for each list.

        They are those of the turns that changed it; of a long life, the first and last. Its FIX
        client's are also looked for after each, as a status request or a resend changes nothing.
        """
        entries, end = self.history(key), self.position()
        if len(entries) > 2 * _CHANGES_AT_EACH_END:
            entries = entries[:_CHANGES_AT_EACH_END] + entries[-_CHANGES_AT_EACH_END:]
        own = OrderMessages(entries, self.summary.clients)
        starts = [position - entry.place - 1 for position, entry in entries]
        for (position, _), start, limit in zip(entries, starts, [*starts[1:], end], strict=True):
            found = self.messages_between(start, position, None)
            if own.client:
                stop = min(limit, position + _SEARCHED_FOR_CLIENT // len(entries))
                found = chain(found, self.messages_between(position, stop, own.client.name))
            while some := list(islice(found, _MESSAGES_AT_ONCE)):
                yield own.pick(some)

    def messages_between(
        self, after: int, end: int, session: str | None
    ) -> Iterator[views.LoggedMessage]:
        for last, run in self.entries(after, end):
            if isinstance(run, MessagesEntry) and session in (None, run.session):
                at, first = views.moment(run.at), last - len(run.data) + 1
                for position, direction, data in zip(
                    range(first, last + 1), run.directions, run.data, strict=True
                ):
                    if position > after:
                        yield views.LoggedMessage(position, at, run.session, direction, data)

    def entries(self, after: int, end: int) -> Iterator[tuple[int, Entry]]:
        while after < end:
            stop = min(end, after + _CHUNK)
            with self.snapshot(with_indexes=False) as store:
                later = store.tables.entries(store.txn, after)
                some = list(takewhile(lambda item: item[0] <= stop, later))  # noqa: B023
            yield from some
            after = stop

    def position(self) -> int:
        with self.snapshot(with_indexes=False) as store:
            return last_number(store.txn, store.tables.journal) or last_number(
                store.txn, store.tables.kept
            )

    def archived_until(self) -> datetime | None:
        """The time up to which `store archive` has taken the messages out."""
        with self.snapshot(with_indexes=False) as store:
            position = last_number(store.txn, store.tables.kept)
            return views.moment(store.entry(position).at) if position else None

    def last_turn(self) -> TurnEntry | None:
        position = self.position()
        last = [entry for _, entry in self.entries(max(position - 1, 0), position)]
        return last[0] if last and isinstance(last[0], TurnEntry) else None


def _inode(file: Path) -> int | None:
    return file.stat().st_ino if file.exists() else None


def _with_status(
    store: Snapshot, status: str | None, selection: Selection, after: int | None
) -> Iterator[int]:
    if status is not None and status not in list(Status):
        raise InvalidRequest(f"status: use one of {', '.join(Status)}")
    sessions = list(filter(selection.has_session, store.index.summary.sessions))
    return store.with_status([status] if status else list(Status), sessions, after)


def _in_doubt(
    store: Snapshot, selection: Selection
) -> dict[tuple[Holding, str | None, bool], Decimal]:
    """What may have filled: by position, by label if some are selected, and by buying or not."""
    doubtful: dict[tuple[Holding, str | None, bool], Decimal] = defaultdict(Decimal)
    for order in map(store.order, store.index.summary.doubts):
        params = order.params
        holding = store.positions.naming.resolved(holding_of(params, order.session))
        if order.status is Status.IN_DOUBT and selection.has_label(params.label):
            if (place := store.positions.place_of(holding)) is not None:
                holding = store.positions.records[place].holding
            qty = max([params.qty, *(one.params.qty for one in order.outstanding if one.params)])
            label, buys = params.label if selection.labels else None, params.side == "buy"
            more = ZERO if order.is_finished else max(ZERO, EXACT.subtract(qty, order.filled_qty))
            less = ZERO
            if order.dispute:  # a fill that may have been busted counts as a trade the other way
                more, less = EXACT.add(more, order.dispute.under), order.dispute.over
            for key, part in (((holding, label, buys), more), ((holding, label, not buys), less)):
                doubtful[key] = EXACT.add(doubtful[key], part)
    return doubtful


def check_limit(limit: int) -> None:
    if not 1 <= limit <= PAGE_MAX:
        raise InvalidRequest(f"limit: give a number from 1 to {PAGE_MAX}")


def _check_cursor(after: int, limit: int) -> None:
    check_limit(limit)
    if not 0 <= after < 1 << 47:
        raise InvalidRequest("after: give the id of the last event that you saw, or 0")
