"""What those who watch a gateway may read. Each call does a bounded amount of work."""

import asyncio
import heapq
from datetime import datetime

from msgspec import Struct

from fixsafe.errors import InvalidRequest
from fixsafe.gateway.driver import Driver
from fixsafe.orders import parsing
from fixsafe.orders.order import FINAL, Status
from fixsafe.orders.views import LoggedMessage, OrderSummary, Position, Step, moment, view_summary
from fixsafe.store import browsing
from fixsafe.store.positions import view_positions
from fixsafe.store.reader import PAGE_MAX, Reader
from fixsafe.store.store import Store
from fixsafe.store.tables import REOPENING

SEARCHED_AT_ONCE_MAX = 5000
DOUBTS_SHOWN_MAX = 20
_NOTES_SHOWN_MAX = 6

_SHELVES: dict[str | None, set[str]] = {
    **{status.value: {status} for status in Status},
    Status.FILLED: {Status.FILLED, REOPENING},
    "unfinished": {*(set(Status) - FINAL), REOPENING},
    None: set(),
}


class Blotter(Struct):
    orders: list[OrderSummary]
    next: int | None  # pass it as `before`; a page may be short, or empty, and still have one
    total: int  # of all orders, matching or not


class DoubtView(Struct):
    order: OrderSummary
    since: datetime
    evidence: list[Step]


class Doubts(Struct):
    doubts: list[DoubtView]  # the oldest
    total: int


class Lookout:
    def __init__(self, store: Store, driver: Driver) -> None:
        self._store, self._driver = store, driver
        self.tally, self.alerts = driver.tally, driver.alerts

    @property
    def last_event(self) -> int:
        return self._store.last_event

    def unfinished(self) -> dict[str, int]:
        """How many orders, by session."""
        return {name: len(book.watches) for name, book in self._driver.engine.desk.books.items()}

    async def take_turn(self) -> None:
        """Returns after the next turn, as a sign of life."""
        await self._driver.call(lambda _: None, lambda _: None)

    def positions(self) -> list[Position]:
        orders = (doubt.order for doubt in self.tally.doubts.values())
        in_doubt = [order for order in orders if order.status is Status.IN_DOUBT]
        with self._reader.snapshot() as store:
            return view_positions(store.holdings(), in_doubt)

    def doubts(self) -> Doubts:
        doubts = self.tally.doubts.values()
        oldest = [
            DoubtView(
                view_summary(doubt.order),
                moment(doubt.since),
                browsing.recent_notes(self._reader, doubt.order, _NOTES_SHOWN_MAX),
            )
            for doubt in heapq.nsmallest(DOUBTS_SHOWN_MAX, doubts, key=lambda doubt: doubt.since)
        ]
        return Doubts(oldest, len(doubts))

    async def blotter(
        self, text: str, status: str | None, before: int | None, limit: int
    ) -> Blotter:
        """Newest first. An order's exact key or ID finds it alone, however old it is."""
        if status not in _SHELVES:
            raise InvalidRequest(f"status: use unfinished, or one of {', '.join(Status)}")
        if not 1 <= limit <= PAGE_MAX:
            raise InvalidRequest(f"limit: give a number from 1 to {PAGE_MAX}")
        search = browsing.Search(text, _SHELVES[status])
        with self._reader.snapshot() as store:
            total = store.last_order_number()
            found = search.by_name(store) if text and before is None else []
        if found:
            return Blotter([view_summary(order) for order in found[:limit]], None, total)
        newest = total if before is None else min(before - 1, total)
        numbers = range(newest, 0, -1)[:SEARCHED_AT_ONCE_MAX]
        for start in range(0, len(numbers), browsing.SLICE):
            with self._reader.snapshot() as store:
                found += search.among(store, numbers[start : start + browsing.SLICE])
            if len(found) >= limit:
                break
            await asyncio.sleep(0)
        reached = found[limit - 1].number if len(found) >= limit else numbers.stop + 1
        orders = [view_summary(order) for order in found[:limit]]
        return Blotter(orders, reached if numbers and reached > 1 else None, total)

    async def messages(self, key: str) -> list[LoggedMessage]:
        reader = self._reader
        order = self._driver.engine.desk.find(parsing.check_key(key))
        messages = []
        for found in browsing.message_slices(reader, order):
            messages += found
            await asyncio.sleep(0)
            self._driver.check_running()
        return messages

    @property
    def _reader(self) -> Reader:
        self._driver.check_running()
        return self._store.reader
