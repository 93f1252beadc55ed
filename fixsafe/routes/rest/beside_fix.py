"""A FIX session whose venue cannot be asked by ClOrdID over FIX, and so is asked over REST."""

from collections import deque
from dataclasses import dataclass
from math import inf

from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.inquiry import back_off
from fixsafe.routes.fix import FixRoute
from fixsafe.routes.plan import FixPlan
from fixsafe.routes.rest.carrier import RestCarrier
from fixsafe.routes.rest.line import Line
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.route import Carrier, Output
from fixsafe.routes.session_layer import OpenSession
from fixsafe.store.entries import SessionEntry, SessionRecord
from fixsafe.venues.rest.calls import Call, Reply

FIRST_PAUSE = 1.0
PAUSE_MAX = 60.0


@dataclass(frozen=True)
class LookupPlan(FixPlan):
    lookup: RestPlan


class LookupRoute(FixRoute):
    """Orders never depend on the lookup: while it is down, its questions go unanswered."""

    plan: LookupPlan

    def __init__(
        self,
        plan: LookupPlan,
        record: SessionRecord,
        book: Book,
        now: Instant,
        open_session: OpenSession,
    ) -> None:
        super().__init__(plan, record, book, now, open_session)
        self._line: Line | None = None
        self._open_at = now.steady
        self._line_failures = 0
        self._trouble = ""
        self._waiting: deque[seam.Query] = deque()
        self._asking: seam.Query | None = None

    def replied(self, call: Call, reply: Reply, now: Instant) -> None:
        if not (line := self._line):
            return
        was_open = line.is_open
        self._answer(line.hear(call, reply, now), now)
        if line.failure:
            self._lose_line(line.failure, now)
        elif line.is_open and not was_open:
            self._line_failures = 0
            markets = self.plan.lookup.rules.markets
            markets |= {market.id: market for market in markets.values() if market.kind == "spot"}
            self._record_event("the REST lookup is ready", now)

    def take(self) -> Output:
        self._collect()
        return super().take()

    def _asks_elsewhere(self, query: seam.Query, now: Instant) -> bool:
        if query.own_id:
            return False
        # Its fills have other IDs than over FIX, so only the totals may count.
        query.will_be_answered, query.wants_fills = True, False
        if self._line is None:
            self._tell([seam.Unanswered(query, self._trouble)], now)
        elif query.since is None:
            self._waiting.append(query)
        else:
            self._waiting.appendleft(query)  # an order in doubt goes before the working ones
        return True

    def _work(self, now: Instant, has_room: bool) -> None:
        if self._line is None and now.steady >= self._open_at:
            self._line, self._open_at = Line(self.plan.lookup), inf
        super()._work(now, has_room)
        if not (line := self._line):
            return
        while line.is_open and self._waiting and not self._asking:
            if self._book.still_asks(query := self._waiting.popleft()):
                self._asking = query
                self._answer(line.ask(query), now)
        line.advance(now)

    @property
    def _work_deadline(self) -> float:
        return min(super()._work_deadline, self._line.deadline if self._line else self._open_at)

    def _answer(self, events: list[seam.Event], now: Instant) -> None:
        """An answer that a report has overtaken may be out of date."""
        if events and (query := self._asking):
            self._asking = None
            if self._book.still_asks(query):
                self._tell(events, now)

    def _lose_line(self, failure: str, now: Instant) -> None:
        self._collect()
        self._trouble = f"the REST lookup is down: {failure}"
        self._open_at = now.steady + back_off(FIRST_PAUSE, self._line_failures, PAUSE_MAX)
        is_news, self._line_failures = not self._line_failures, self._line_failures + 1
        entry = SessionEntry(now.utc, 0, self._name, self.state, self._trouble, alert=is_news)
        self._output.entries.append(entry)
        queries = [query for query in (self._asking, *self._waiting) if query]
        self._line, self._asking, self._waiting = None, None, deque()
        self._tell((seam.Unanswered(query, self._trouble) for query in queries), now)

    def _collect(self) -> None:
        if self._line:
            entries, calls = self._line.take()
            self._output.entries += entries
            self._output.calls += calls


@dataclass
class BothCarriers:
    """The lookup outlasts each FIX connection."""

    fix: Carrier
    rest: RestCarrier

    @property
    def has_room(self) -> bool:
        return self.fix.has_room

    def carry_out(self, output: Output) -> None:
        self.fix.carry_out(output)
        for call in output.calls:
            self.rest.call(call)

    def hang_up(self) -> None:
        self.fix.hang_up()
        self.rest.hang_up()
