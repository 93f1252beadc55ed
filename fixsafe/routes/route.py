"""What every route has, whatever it speaks: a state, a turn's output, its hours, and dialing."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from fixsafe.config.settings import Address
from fixsafe.errors import WrongState
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.calendar import steady_time
from fixsafe.orders.inquiry import back_off
from fixsafe.orders.views import SessionInfo, SessionState
from fixsafe.routes import numbering
from fixsafe.routes.plan import Plan
from fixsafe.store.entries import MessageEntry, SessionEntry, SessionRecord
from fixsafe.venues.rest.calls import Call

RECONNECT_PAUSE_MAX = 30.0

_LINKED = frozenset({"connecting", "recovering", "ready"})

Input = Callable[[Instant], None]  # something that happened, for the next turn to apply


@dataclass(slots=True)
class Output:
    """What a route did in one turn. The entries are committed; only then the rest is done."""

    entries: list[MessageEntry | SessionEntry] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    data: list[bytes] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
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
        self._addresses = plan.addresses
        self._host = 0  # its place in this round of attempts
        self._schedule = plan.config.schedule
        self._schedule_due = inf
        self._resting: tuple[SessionState, str] | None = None  # why it does not dial
        self._parting = False  # we are logging out on purpose
        self._leaving = False  # and will not come back
        if forgotten := numbering.adopt(record, plan):
            book.handle(seam.Forgotten(forgotten), now)
        self._reset_at = inf
        self._count_resets_from(now.utc if record.numbered_at is None else record.numbered_at)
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
        self._follow_schedule(now)
        if now.steady >= self._dial_at and now.steady >= self._may_dial_at:
            self._dial_at, self._output.dial = inf, True
            self._enter("connecting", f"to {self.address.host}:{self.address.port}", now)
        self._work(now, has_room)

    @property
    def deadline(self) -> float:
        dial_at = self._dial_at if self._dial_at == inf else max(self._dial_at, self._may_dial_at)
        return min(dial_at, self._schedule_due, self._work_deadline)

    @property
    def _may_dial_at(self) -> float:
        """Some venues limit connection attempts."""
        return -inf

    @property
    def address(self) -> Address:
        return self._addresses[self._host]

    @property
    def is_ready(self) -> bool:
        return self.state == "ready" and not self._parting

    @property
    def is_linked(self) -> bool:
        """It has a link, or is making one."""
        return self.state in _LINKED

    def take(self) -> Output:
        output, self._output = self._output, Output()
        return output

    def info(self) -> SessionInfo:
        numbers = self.record.numbers
        return SessionInfo(self._name, self.state, numbers.next_out, numbers.next_in, self.reason)

    def disconnected(self, reason: str, now: Instant) -> None:
        """The link was lost, or could not be made."""
        self._retry(reason, now)

    def _retry(self, reason: str, now: Instant, least: float = 0, most: float = inf) -> None:
        if not self.is_linked:
            return
        on_purpose = self._parting
        self._drop(reason, now)
        if on_purpose:
            self._start_over(reason, now)
            self._follow_schedule(now)
        elif self.state == "connecting" and self._host + 1 < len(self._addresses):
            self._host, self._dial_at = self._host + 1, now.steady
            self._enter("disconnected", f"{reason}; trying the next host", now)
        else:
            first = self.plan.config.settings.reconnect
            pause = min(max(back_off(first, self._failures, RECONNECT_PAUSE_MAX), least), most)
            self._failures += 1
            self._host, self._dial_at = 0, now.steady + pause
            self._enter("disconnected", f"{reason}; trying again in {pause:g} s", now)

    def renumber(self, change: numbering.Renumbering, now: Instant) -> None:
        self._drop("a person changed the sequence numbers", now)
        self._start_over(change.apply(self.record, now.utc), now)
        self._count_resets_from(now.utc)

    def log_out(self, now: Instant) -> None:
        """Stay down until `log_on`, also across restarts."""
        self.record.logged_out, self._book.open_until = True, -inf
        self._record_event("a person asked for a logout", now)

    def log_on(self, outside_hours: bool, now: Instant) -> None:
        """Dial now, even if stopped. `outside_hours` holds the session open until it opens."""
        if reason := self._book.why_closed(now):
            if not outside_hours:
                raise WrongState(f"session {self._name} is {reason}. Wait, or use --outside-hours")
            self._book.open_until = self._schedule.phase(now.utc).until
        if self.record.stopped:
            self.record.numbers.epoch += 1  # one side has lost count, so old numbers prove nothing
        self.record.logged_out, self.record.stopped = False, None
        if self.is_linked:
            self._record_event("a person asked for a logon", now)
        else:
            self._start_over("a person asked for a logon", now)

    def leave(self, now: Instant) -> None:
        """Log out, and do not come back."""
        self._leaving, self._dial_at = True, inf
        self._part("the gateway is stopping", now)

    def _follow_schedule(self, now: Instant) -> None:
        """Runs in every turn and keeps no timer, so the wall clock may step as it likes."""
        resting = self._why_rest(now)
        if now.utc >= self._reset_at:
            self._part("it is time to reset the sequence numbers", now)
        elif resting:
            self._part(resting[1], now)
        if now.utc >= self._reset_at and not self.is_linked:
            self._reset(now)
        if now.utc < self._reset_at:
            self.record.numbered_at = max(now.utc, self.record.numbered_at or 0)
        if resting != self._resting and not (self.is_linked or self.record.stopped):
            if resting:
                self._resting, self._dial_at = resting, inf
                self._enter(*resting, now)
            else:
                self._start_over("its hours have begun", now)
        change = min(self._schedule.phase(now.utc).until, self._reset_at)
        self._schedule_due = steady_time(change, now) if change > now.utc else inf

    def _why_rest(self, now: Instant) -> tuple[SessionState, str] | None:
        if self.record.logged_out:
            advice = f"`fixsafe session logon {self._name}` brings it back"
            return "disconnected", f"a person logged it out; {advice}"
        reason = self._book.why_closed(now)
        return ("closed", reason) if reason else None

    def _reset(self, now: Instant) -> None:
        due = self._reset_at
        text = numbering.reset_on_schedule(self.record, self.plan, now.utc)
        self._count_resets_from(now.utc)
        if self.record.stopped:
            self.reason = self.record.stopped
        if self.record.stopped or self._resting:
            self._record_event(text, now)
            return
        self._start_over(text, now)
        if self._schedule.phase(due - 1).is_open:  # no break, so let the venue reset first
            wait = steady_time(due + self._book.venue.policy.settle, now)
            self._dial_at = max(self._dial_at, wait)

    def _count_resets_from(self, utc: float) -> None:
        self.record.numbered_at = utc
        self._reset_at = self._schedule.next_reset(utc)

    def _start_over(self, reason: str, now: Instant) -> None:
        self._resting, self._failures, self._host = None, 0, 0
        self._dial_at = inf if self._leaving else now.steady
        self._enter("disconnected", reason, now)

    def _part(self, reason: str, now: Instant) -> None:
        if self.is_linked and not self._parting:
            self._parting = True
            if not self._say_goodbye(now):
                self.disconnected(reason, now)

    def _drop(self, reason: str, now: Instant) -> None:
        self._output.hang_up, self._parting = True, False
        if self._forget_link():
            self._book.handle(
                seam.Link("down", f"no answer came before the link ended: {reason}"), now
            )

    def _stop(self, reason: str, now: Instant) -> None:
        self.record.stopped, self._dial_at, self._resting = reason, inf, None
        self._enter("stopped", reason, now)

    def _enter(self, state: SessionState, reason: str | None, now: Instant) -> None:
        self.state, self.reason = state, reason
        text = f"{state}: {reason}" if reason else state
        entry = SessionEntry(now.utc, 0, self._name, state, text, alert=state == "stopped")
        self._output.entries.append(entry)

    def _record_event(self, text: str, now: Instant) -> None:
        """Any entry also has the session's record saved."""
        self._output.entries.append(SessionEntry(now.utc, 0, self._name, self.state, text, False))

    def _tell(self, events: Iterable[seam.Event], now: Instant) -> None:
        for event in events:
            self._book.handle(event, now)
