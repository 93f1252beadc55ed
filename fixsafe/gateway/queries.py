"""What those who watch a gateway may read. Each call does a bounded amount of work."""

import asyncio
import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice, takewhile

from msgspec import Struct, structs

from fixsafe.errors import InvalidRequest, NotFound
from fixsafe.gateway.driver import Driver
from fixsafe.orders import validation
from fixsafe.orders.model import FINAL, Resolution, Status
from fixsafe.orders.selection import ALL, Selection
from fixsafe.orders.state import OrderRecord
from fixsafe.orders.views import (
    ChainLink,
    Event,
    LoggedMessage,
    OrderSummary,
    Step,
    moment,
    view_link,
    view_summary,
)
from fixsafe.store.index import adjustment_key
from fixsafe.store.reader import Reader, check_limit
from fixsafe.store.records import DismissalEntry
from fixsafe.store.snapshot import Snapshot
from fixsafe.store.store import Store
from fixsafe.store.tables import unpack

SEARCHED_AT_ONCE_MAX = 5000
DOUBTS_SHOWN_MAX = 20
_SLICE = 100  # orders between which a turn may run
_STEPS_SHOWN_MAX = 6
_ENTRIES_BACK_MAX = 200


class OrderRow(OrderSummary, frozen=True):
    number: int  # orders count from 1
    replace: ChainLink | None  # the oldest that has no outcome yet
    resolution: Resolution | None  # a person's verdict, while it stands


class OrderFilter(Struct):
    search: str = ""  # part of a key, symbol, ClOrdID or OrderID
    status: str | None = None
    selection: Selection = ALL
    numbers: list[int] | None = None

    def __post_init__(self) -> None:
        if self.status not in (None, "unfinished", *Status):
            raise InvalidRequest(f"status: use unfinished, or one of {', '.join(Status)}")

    def candidates(self, store: Snapshot, newest: int) -> Sequence[int]:
        """Falling. Unfinished orders are few, and are found without a search through the rest."""
        if not self.numbers and (self.status is None or self.status in FINAL):
            return range(newest, store.older_than(self.selection.since), -1)
        some = self.numbers or store.index.summary.live
        return sorted({number for number in some if 0 < number <= newest}, reverse=True)

    def rows(self, store: Snapshot, numbers: Iterable[int]) -> Iterator[OrderRow]:
        for number in numbers:
            _, status, session = store.head(number)
            is_doubt = self.status == Status.IN_DOUBT and number in store.index.summary.doubts
            has_status = is_doubt or self.status in (None, "unfinished", status)
            may_fit = has_status and self.selection.has_session(session)
            if may_fit and self._fits(order := store.order(number)):
                yield _row(order)

    def _fits(self, order: OrderRecord) -> bool:
        names = order.key, order.params.symbol, order.cl_ord_id, order.order_id
        return (
            not (self.status == "unfinished" and order.is_finished)
            and self.selection.has(order)
            and self.search.lower() in "\0".join(filter(None, names)).lower()
        )


class Blotter(Struct):
    orders: list[OrderRow]
    next: int | None  # pass it as `before`; a page may be short, or empty, and still have one
    total: int | None  # of all orders, matching or not; a confined token is not told


class DoubtView(Struct):
    order: OrderRow
    since: datetime
    evidence: list[Step]


class Doubts(Struct):
    doubts: list[DoubtView]  # the oldest
    total: int


class AlertView(Struct):
    id: int  # of its event
    at: datetime
    session: str | None
    text: str
    order: OrderRow | None  # as it stands now


class AlertPage(Struct):
    alerts: list[AlertView]
    next: int | None  # pass it as `before`
    total: int  # of those that nobody has dismissed


class Queries:
    def __init__(self, store: Store, driver: Driver) -> None:
        self._store, self._driver = store, driver
        self.metrics = driver.metrics

    @property
    def reader(self) -> Reader:
        self._driver.check_running()
        return self._store.reader

    @property
    def last_event(self) -> int:
        return self._store.view.index.summary.last_event

    def find(self, key: str) -> OrderRecord:
        if order := self.reader.by_key(validation.check_key(key)):
            return order
        raise NotFound(f"no order has the key {key}")

    def unfinished(self) -> dict[str, int]:
        """How many orders, by session."""
        with self.reader.snapshot() as store:
            summary = store.index.summary
            counts = Counter(summary.live.values())
            return {name: counts[name] for name in summary.sessions}

    async def undismissed(self, before: int | None = None, limit: int = 100) -> AlertPage:
        """Newest first."""
        check_limit(limit)
        newest = self.last_event if before is None else min(before - 1, self.last_event)
        numbers, alerts = await self._alert_numbers(newest, limit + 1), []
        total = await self.alert_count()
        for number in numbers[:limit]:
            (event,) = self.reader.events(number - 1, 1)
            order = self.reader.by_key(event.key) if event.key else None
            row = _row(order) if order else None
            alerts.append(AlertView(number, event.at, event.session, event.text, row))
            await asyncio.sleep(0)
        return AlertPage(alerts, alerts[-1].id if len(numbers) > limit else None, total)

    async def alert_count(self) -> int:
        return self.reader.summary.undismissed

    async def _alert_numbers(self, newest: int, count: int) -> list[int]:
        with self.reader.snapshot() as store:
            return list(islice(store.undismissed(newest), count))

    async def dismiss(self, alert: int, and_older: bool = False) -> int:
        """For everyone, and for good. Returns how many are left."""
        if type(alert) is not int or type(and_older) is not bool:
            raise InvalidRequest("give an alert's `id`, and `and_older` only as true or false")
        if not (0 < alert <= self.last_event and self.reader.events(alert - 1, 1)[0].alert):
            raise NotFound("id: no alert has it; /v1/alerts lists them")
        with self.reader.snapshot() as store:
            summary, count = store.index.summary, 0
            # The oldest takes the older ones along, so that the index need not list them.
            if and_older or not any(store.undismissed(alert - 1)):
                newer = takewhile(lambda one: one > alert, store.undismissed(summary.last_event))
                count = summary.alerts - len([*newer, *(n for n in summary.dismissed if n > alert)])
            is_news = alert > summary.dismissed_to[0]
        if is_news:
            note = self._driver.engine.notes.append
            await self._driver.call(lambda now: note(DismissalEntry(now.utc, alert, count)), bool)
        return self.reader.summary.undismissed

    def doubts(self) -> Doubts:
        with self.reader.snapshot() as store:
            since, oldest = self._doubts_since(store), []
            for number in heapq.nsmallest(DOUBTS_SHOWN_MAX, since, key=since.__getitem__):
                order = store.order(number)
                latest = list(islice(store.entries_back_from(order.saved_at), _ENTRIES_BACK_MAX))
                steps = self.reader.steps_of(latest[::-1])[-_STEPS_SHOWN_MAX:]
                oldest.append(DoubtView(_row(order), moment(since[number]), steps))
        return Doubts(oldest, len(since))

    def _doubts_since(self, store: Snapshot) -> Mapping[int, float]:
        return store.index.summary.doubts

    def latest_foreign(self, limit: int = 100) -> list[Event]:
        """Newest first."""
        check_limit(limit)
        with self.reader.snapshot() as store:
            return [self.reader.event_at(store, at) for at in islice(store.latest_foreign(), limit)]

    async def latest_adjustments(self, limit: int = 100) -> list[Event]:
        """Newest first. They are indexed only by key, so it goes through all their keys."""
        check_limit(limit)
        prefix = adjustment_key("")
        with self.reader.snapshot() as store:
            newest = [at for name, at in store.index.keys.items() if name.startswith(prefix)]
        start = stem = prefix.encode()
        while start:
            with self.reader.snapshot() as store:
                cursor = store.txn.cursor(store.tables.keys)
                stored = islice(cursor if cursor.set_range(start) else (), SEARCHED_AT_ONCE_MAX)
                some = list(takewhile(lambda item: item[0].startswith(stem), stored))
            newest = heapq.nlargest(limit, {*newest, *(unpack(at) for _, at in some)})
            start = some[-1][0] + b"\0" if some else b""
            await asyncio.sleep(0)
        with self.reader.snapshot() as store:
            return [self.reader.event_at(store, at) for at in newest]

    async def blotter(self, wanted: OrderFilter, before: int | None, limit: int) -> Blotter:
        """Newest first. An order's exact key or ID finds it alone, however old it is."""
        check_limit(limit)
        total, renamed = self.reader.summary.last_order, self.reader.summary.manager.naming.renamed
        wanted = structs.replace(wanted, selection=wanted.selection.under_all_names(renamed))
        named = self.reader.named(wanted.search) if wanted.search and before is None else []
        with self.reader.snapshot() as store:
            exact = structs.replace(wanted, search="")
            if found := list(exact.rows(store, [order.number for order in named])):
                return Blotter(found[:limit], None, total)
            candidates = wanted.candidates(
                store, total if before is None else min(before - 1, total)
            )
        numbers = candidates[:SEARCHED_AT_ONCE_MAX]
        for start in range(0, len(numbers), _SLICE):
            with self.reader.snapshot() as store:
                found += islice(wanted.rows(store, numbers[start : start + _SLICE]), limit + 1)
            if len(found) > limit:
                return Blotter(found[:limit], found[limit - 1].number, total)
            await asyncio.sleep(0)
        return Blotter(found, numbers[-1] if len(candidates) > len(numbers) else None, total)

    async def messages(self, key: str) -> list[LoggedMessage]:
        messages: list[LoggedMessage] = []
        for some in self.reader.messages_near_changes(validation.check_key(key)):
            messages += some
            await asyncio.sleep(0)
            self._driver.check_running()
        return messages


def _row(order: OrderRecord) -> OrderRow:
    current = order.current
    replace = view_link(order, current) if current and current.kind == "replace" else None
    summary = structs.astuple(view_summary(order))
    return OrderRow(*summary, order.number, replace, order.resolution)  # type: ignore[call-arg]
