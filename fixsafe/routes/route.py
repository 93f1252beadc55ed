"""What every route has, whatever it speaks: a state, a turn's output, and dialing with back-off."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.inquiry import back_off
from fixsafe.orders.views import SessionInfo, SessionState
from fixsafe.routes import numbering
from fixsafe.routes.plan import Plan
from fixsafe.store.entries import MessageEntry, SessionEntry, SessionRecord

RECONNECT_PAUSE_MAX = 30.0

Input = Callable[[Instant], None]  # something that happened, for the next turn to apply


@dataclass(slots=True)
class Output:
    """What a route did in one turn. The entries are committed; only then the rest is done."""

    entries: list[MessageEntry | SessionEntry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    data: list[bytes] = field(default_factory=list)
    stale_at: Instant | None = None  # when the first order in `data` passes its max_age
    hang_up: bool = False
    said_goodbye: bool = False  # `data` ends with a Logout, which the venue should get
    dial: bool = False


class Carrier(Protocol):
    """Does a route's I/O, and submits what happens as an `Input`."""

    @property
    def has_room(self) -> bool: ...

    def carry_out(self, output: Output) -> None: ...

    def hang_up(self) -> None: ...


class Route(ABC):
    """One session's way to its venue. It does no I/O: a `Carrier` acts on what `take` returns."""

    def __init__(self, plan: Plan, record: SessionRecord, book: Book, now: Instant) -> None:
        self.plan = plan
        self.record = record
        self.state: SessionState = "disconnected"
        self.reason: str | None = None
        self.has_more = False  # commands were left for the next turn
        self._book = book
        self._name = plan.config.name
        self._output = Output()
        self._dial_at = now.steady
        self._failures = 0
        self._leaving = False
        if forgotten := numbering.adopt(record, plan):
            book.handle(seam.Forgotten(forgotten), now)
        if record.stopped:
            self._stop(record.stopped, now)

    @abstractmethod
    def _work(self, now: Instant, has_room: bool) -> None:
        """Run the link's timers, then pull commands while there is room to send them."""

    @property
    @abstractmethod
    def _work_deadline(self) -> float:
        """The steady time at which `_work` is next needed."""

    @abstractmethod
    def _say_goodbye(self, now: Instant) -> bool:
        """Begin an orderly end of the link. False if there is none to be had."""

    @abstractmethod
    def _forget_link(self) -> bool:
        """Let go of the link, if there is one. True if the book had been told of it."""

    def advance(self, now: Instant, has_room: bool) -> None:
        self.has_more = False
        if now.steady >= self._dial_at:
            self._dial_at, self._output.dial = inf, True
            own = self.plan.config.settings
            self._enter("connecting", f"to {own.host}:{own.port}", now)
        self._work(now, has_room)

    @property
    def deadline(self) -> float:
        return min(self._dial_at, self._work_deadline)

    def take(self) -> Output:
        output, self._output = self._output, Output()
        return output

    def info(self) -> SessionInfo:
        numbers = self.record.numbers
        return SessionInfo(self._name, self.state, numbers.next_out, numbers.next_in, self.reason)

    def disconnected(self, reason: str, now: Instant) -> None:
        """The link was lost, or could not be made."""
        if self.state in ("disconnected", "stopped"):
            return
        self._drop(reason, now)
        if self._leaving:
            self._enter("disconnected", reason, now)
            return
        first = self.plan.config.settings.reconnect
        pause = back_off(first, self._failures, RECONNECT_PAUSE_MAX)
        self._failures += 1
        self._dial_at = now.steady + pause
        self._enter("disconnected", f"{reason}; trying again in {pause:g} s", now)

    def renumber(self, change: numbering.Renumbering, now: Instant) -> None:
        self._drop("a person changed the sequence numbers", now)
        self._failures, self._dial_at = 0, now.steady
        self._enter("disconnected", change.apply(self.record), now)

    def leave(self, now: Instant) -> None:
        """Log out, and do not come back."""
        self._leaving, self._dial_at = True, inf
        if not self._say_goodbye(now):
            self.disconnected("the gateway is stopping", now)

    def _drop(self, reason: str, now: Instant) -> None:
        self._output.hang_up = True
        if self._forget_link():
            self._book.handle(
                seam.Link("down", f"no answer came before the link ended: {reason}"), now
            )

    def _stop(self, reason: str, now: Instant) -> None:
        self.record.stopped, self._dial_at = reason, inf
        self._enter("stopped", reason, now)

    def _enter(self, state: SessionState, reason: str | None, now: Instant) -> None:
        self.state, self.reason = state, reason
        text = f"{state}: {reason}" if reason else state
        entry = SessionEntry(now.utc, 0, self._name, state, text, alert=state == "stopped")
        self._output.entries.append(entry)

    def _tell(self, events: Iterable[seam.Event], now: Instant) -> None:
        for event in events:
            self._book.handle(event, now)
