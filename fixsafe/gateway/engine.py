"""The turn: run the core, commit, and only then speak. It has no socket and no clock."""

from collections.abc import Callable
from typing import NamedTuple

from fixsafe.errors import NotFound
from fixsafe.instant import Instant
from fixsafe.orders.book import Book
from fixsafe.orders.change import Change
from fixsafe.orders.desk import Desk
from fixsafe.routes.choice import make_route
from fixsafe.routes.plan import Plan
from fixsafe.routes.route import Output, Route
from fixsafe.store.entries import ForeignEntry, HaltEntry, SessionRecord, TurnEntry
from fixsafe.store.store import RouteEntry, Store


class Committed(NamedTuple):
    """A turn that is on disk, and may now be acted on."""

    changes: list[Change]
    entries: list[RouteEntry]
    outputs: dict[str, Output]


class Engine:
    """Apply a turn's inputs to `desk` and `routes`, then call `end_turn`."""

    def __init__(
        self,
        store: Store,
        plans: list[Plan],
        now: Instant,
        clock_offset: float,
        book_type: type[Book] = Book,
    ) -> None:
        self._store = store
        self._clock_offset = clock_offset
        reader = store.reader
        last = reader.last_turn()
        self.desk = Desk(reader, last.last_id if last else 0, reader.last_order_number(), book_type)
        for plan in plans:
            config = plan.config
            facts, own = config.profile.venue, config.settings
            self.desk.add_session(
                config.name, facts, own.recovery, own.limits, config.schedule, plan.rules
            )
        self._saved_halt = last.halt if last else None
        self.desk.set_halt(self._saved_halt, now)
        for held in reader.holdings():
            if (book := self.desk.books.get(held.session)) and book.guard:
                book.guard.hold(held.symbol, held.account, held.instrument, held.net_qty)
        self.desk.inherit(reader.unfinished(), now)
        records = reader.session_records()
        self.routes: dict[str, Route] = {}
        for plan in plans:
            name = plan.config.name
            record = records.get(name) or SessionRecord()
            self.routes[name] = make_route(plan, record, self.desk.books[name], now)

    def route(self, session: str) -> Route:
        if session not in self.routes:
            raise NotFound(f"there is no such session; use one of {', '.join(self.routes)}")
        return self.routes[session]

    def end_turn(self, now: Instant, has_room: Callable[[str], bool]) -> Committed:
        """Raises `StoreError` if the commit fails. The engine must then be thrown away."""
        entries: list[RouteEntry] = []
        outputs: dict[str, Output] = {}
        records: dict[str, SessionRecord] = {}
        for name, book in self.desk.books.items():
            book.tick(now)
            if route := self.routes.get(name):
                route.advance(now, has_room(name))
                output = outputs[name] = route.take()
                if output.entries:
                    entries += output.entries
                    records[name] = route.record
            if book.foreign:
                entries += [ForeignEntry(now.utc, 0, name, report) for report in book.foreign]
                book.foreign.clear()
        if (halt := self.desk.halted) != self._saved_halt:
            entries.append(HaltEntry(now.utc, 0, halt))
            self._saved_halt = halt
        changes = self.desk.take_changes()
        if changes or entries:
            uptime = now.steady - self._clock_offset
            turn = TurnEntry(now.utc, now.steady, uptime, self.desk.ids.last, records, halt)
            self._store.commit(changes, entries, turn)
        return Committed(changes, entries, outputs)

    @property
    def deadline(self) -> float:
        """The steady time at which a turn is needed even if nothing comes in."""
        routes = self.routes.values()
        if any(route.has_more for route in routes):
            return float("-inf")
        books = self.desk.books.values()
        return min(*(route.deadline for route in routes), *(book.deadline for book in books))
