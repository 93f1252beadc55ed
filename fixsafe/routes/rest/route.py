"""The REST route, without its I/O: replies and time in, calls out."""

from math import inf

from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.routes.rest.line import Line
from fixsafe.routes.rest.plan import RestPlan
from fixsafe.routes.route import Output, Route
from fixsafe.store.entries import SessionRecord
from fixsafe.venues.rest.calls import Call, Reply


class RestRoute(Route):
    """Nothing is pulled while a write is on its way, so no lookup can overtake it."""

    plan: RestPlan

    def __init__(self, plan: RestPlan, record: SessionRecord, book: Book, now: Instant) -> None:
        super().__init__(plan, record, book, now)
        self._line: Line | None = None

    def replied(self, call: Call, reply: Reply, now: Instant) -> None:
        if not (line := self._line):
            return
        self._tell(line.hear(call, reply, now), now)
        if line.failure:
            self._retry(line.failure, now, least=line.paused_until - now.steady)
        elif line.is_open and self.state == "connecting":
            self._failures = 0
            self._enter("ready", None, now)
            self._book.handle(seam.Link("ready"), now)

    def take(self) -> Output:
        self._collect()
        return super().take()

    def _collect(self) -> None:
        if self._line:
            entries, calls = self._line.take()
            self._output.entries += entries
            self._output.calls += calls

    def _work(self, now: Instant, has_room: bool) -> None:
        if self._parting and not (self._line and self._line.is_writing):
            self.disconnected("its last request has ended", now)
        if not self.is_linked:
            return
        line = self._line = self._line or Line(self.plan)
        while (room := line.room_for(now)) is not None and (command := self._book.pull(now, room)):
            if isinstance(command, seam.Query):
                self._tell(line.ask(command), now)
            else:
                self._tell(line.write(command, now), now)
        line.advance(now)

    @property
    def _work_deadline(self) -> float:
        return self._line.deadline if self._line else inf

    def _say_goodbye(self, now: Instant) -> bool:
        return bool(self._line and self._line.is_writing)

    def _forget_link(self) -> bool:
        self._collect()
        line, self._line = self._line, None
        return bool(line and line.is_open)
