"""All sessions' orders under their keys. One key is one order, for ever."""

from collections import defaultdict

from fixsafe.errors import (
    Halted,
    InvalidRequest,
    KeyConflict,
    NotFound,
    Overloaded,
    SessionClosed,
    WrongState,
)
from fixsafe.instant import Instant
from fixsafe.orders import intents
from fixsafe.orders.book import Archive, Book
from fixsafe.orders.calendar import Calendar, NoCalendar
from fixsafe.orders.change import Change
from fixsafe.orders.facts import Facts, Policy
from fixsafe.orders.halt import Halt
from fixsafe.orders.ids import ClOrdIds
from fixsafe.orders.limits import Limits
from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.order import Order, Request, Status
from fixsafe.orders.seam import Forgotten, Rules
from fixsafe.orders.terms import Amendment, Resolution, Terms

QUEUED_MAX = 20_000  # per session


class Desk:
    def __init__(
        self, archive: Archive, last_id: int, last_number: int, book_type: type[Book] = Book
    ) -> None:
        self.ids = ClOrdIds(last_id)
        self.books: dict[str, Book] = {}
        self.unfinished: dict[str, Order] = {}  # by key
        self.halted: Halt | None = None
        self._archive = archive
        self._book_type = book_type
        self._rules: dict[str, Rules] = {}
        self._last_number = last_number
        self._queued: defaultdict[str, int] = defaultdict(int)

    def add_session(
        self,
        name: str,
        facts: Facts,
        policy: Policy,
        limits: Limits,
        calendar: Calendar,
        rules: Rules,
    ) -> None:
        self._rules[name] = rules
        self.books[name] = self._book_type(
            name, facts, policy, limits, calendar, self.ids, self._archive
        )

    def inherit(self, orders: list[Order], now: Instant) -> None:
        """Take over the orders that the last run left unfinished."""
        for order in orders:
            self.unfinished[order.key] = order
            self._queued[order.session] += order.status is Status.QUEUED
            self._book(order.session).inherit(order, now)
        for name, book in self.books.items():
            if name not in self._rules:
                book.handle(Forgotten(f"session {name} is no longer in the configuration"), now)

    def find(self, key: str) -> Order:
        if order := self.unfinished.get(key) or self._archive.by_key(key):
            return order
        raise NotFound(f"no order has the key {key}")

    def place(self, key: str, body: Terms, asked: Instant, now: Instant) -> tuple[Order, bool]:
        """The order under this key, and whether this call created it."""
        if order := self.unfinished.get(key) or self._archive.by_key(key):
            submitted = order.chain[0].terms
            if submitted and submitted.same_as(body):
                return order, False
            raise KeyConflict(
                f"key {key} names an order with other terms; a new order needs a new key"
            )
        self._refuse_if_halted()
        book = self._choose_book(body.session)
        _refuse_if_closed(book, now)
        terms = self._rules[book.session].complete(body)
        if terms.expire_time and terms.expire_time.timestamp() <= now.utc:
            raise InvalidRequest("expire_time: give a time in the future")
        if book.guard:
            book.guard.check_new(terms)
        if self._queued[book.session] >= QUEUED_MAX:
            raise Overloaded(f"{QUEUED_MAX} orders already wait for {book.session}; try later")

        self._last_number += 1
        self._queued[book.session] += 1
        order = Order(self._last_number, key, book.session, terms, now.utc)
        order.add(Request(0, "new", asked, (), body))
        order.note("step", "stored")
        self.unfinished[key] = order
        book.review(book.watch(order), now)
        return order, True

    def replace(self, key: str, change: Amendment, asked: Instant, now: Instant) -> Order:
        order = self._take(key)
        if intents.is_repeat(order, change):
            return order
        self._refuse_if_halted()
        if order.session not in self._rules:
            raise WrongState(f"session {order.session} is no longer in the configuration")
        intents.check_replace(order, change, self._rules[order.session])
        if self.books[order.session].venue.facts.replace_only_reduces:
            intents.check_reduces(order, change)
        _refuse_if_closed(self.books[order.session], now)
        if guard := self.books[order.session].guard:
            guard.check_replace(order, change)
        intents.ask_replace(order, change, asked)
        return self._review(order, now)

    def cancel(self, key: str, now: Instant) -> Order:
        order = self._take(key)
        intents.ask_cancel(order)
        return self._review(order, now)

    def cancel_all(self, session: str | None, symbol: str | None, now: Instant) -> list[str]:
        """The keys of the orders that it asks to cancel."""
        if session is not None and session not in self.books:
            raise InvalidRequest(f"session: use one of {', '.join(self.books)}")
        orders = [
            watch.order
            for book in self.books.values()
            if session in (None, book.session)
            for watch in book.watches.values()
            if symbol in (None, watch.order.terms.symbol)
            and not watch.order.finished
            and (watch.order.cl_ord_id or not watch.order.chain[0].attempts)  # else it has no name
        ]
        for order in orders:
            intents.ask_cancel(order)
            self._review(order, now)
        return [order.key for order in orders]

    def halt(self, reason: str, now: Instant) -> None:
        self.set_halt(self.halted or Halt(now.utc, reason), now)

    def set_halt(self, halt: Halt | None, now: Instant) -> None:
        self.halted = halt
        for book in self.books.values():
            book.set_halted(halt is not None, now)

    def resolve(self, key: str, verdict: Resolution, now: Instant) -> Order:
        order = self._take(key)
        intents.resolve(order, verdict)
        self._book(order.session).watch(order).stop_asking()
        return self._review(order, now)

    def take_changes(self) -> list[Change]:
        """End a turn."""
        changes = []
        for book in self.books.values():
            for order in book.take_touched():
                if order.notes:
                    changes.append(self._sum_up(order))
                if order.finished:
                    self.unfinished.pop(order.key, None)
                else:
                    self.unfinished[order.key] = order
        return changes

    def _sum_up(self, order: Order) -> Change:
        was_queued, filled = order.status == "queued", order.filled_qty
        order.summarize()
        if was_queued != (order.status == "queued"):
            self._queued[order.session] += -1 if was_queued else 1
        moved = ZERO
        if order.filled_qty != filled:
            moved = EXACT.subtract(order.filled_qty, filled)
            moved = moved if order.terms.side == "buy" else moved.copy_negate()
        return Change(order, *order.take_changes(), moved)

    def _refuse_if_halted(self) -> None:
        if self.halted:
            raise Halted(f"the gateway is halted: {self.halted.reason}. `fixsafe resume` ends that")

    def _take(self, key: str) -> Order:
        """The one copy of an order that this turn may change."""
        order = self.find(key)
        return self._book(order.session).watch(order).order

    def _review(self, order: Order, now: Instant) -> Order:
        book = self._book(order.session)
        book.review(book.watch(order), now)
        return order

    def _book(self, session: str) -> Book:
        """Orders outlive their session's configuration, in a book that never gets a link."""
        if session not in self.books:
            self.books[session] = Book(
                session, Facts(), Policy(), Limits(), NoCalendar(), self.ids, self._archive
            )
        return self.books[session]

    def _choose_book(self, session: str | None) -> Book:
        if session is None and len(self._rules) == 1:
            (session,) = self._rules
        if session not in self._rules:
            raise InvalidRequest(f"session: use one of {', '.join(self._rules)}")
        return self.books[session]


def _refuse_if_closed(book: Book, now: Instant) -> None:
    if reason := book.why_closed(now):
        raise SessionClosed(f"session {book.session} is {reason}")
