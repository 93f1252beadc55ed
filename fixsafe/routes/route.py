"""What every route has, whatever it speaks: a state, a turn's output, its hours, and reconnects."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Protocol

from msgspec import Struct

from fixsafe.config.settings import Address, SessionConfig
from fixsafe.errors import StoreError, WrongState
from fixsafe.instant import Instant, back_off
from fixsafe.orders import protocol as p
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.views import SessionInfo, SessionState, Topic
from fixsafe.session.schedule import Schedule
from fixsafe.session.seqnums import Renumbering
from fixsafe.store.records import MessageLog, OtherEntry, SessionEntry, SessionRecord
from fixsafe.store.snapshot import Snapshot
from fixsafe.venues.rest.calls import Call

RECONNECT_PAUSE_MAX = 30.0

_LINKED = frozenset({"connecting", "recovering", "ready"})

Happening = Callable[[Instant], None]  # what a transport has seen, for the next turn to apply


@dataclass(frozen=True)
class Plan(ABC):
    """A session's configuration, with every check made."""

    config: SessionConfig

    @property
    @abstractmethod
    def identity(self) -> str:
        """Who talks to whom. What the store knows of a session holds only under one identity."""

    @property
    @abstractmethod
    def addresses(self) -> tuple[Address, ...]: ...

    @property
    @abstractmethod
    def rules(self) -> p.OrderRules: ...


class RouteContext(NamedTuple):
    record: SessionRecord
    orders: p.OrderFlow
    log: MessageLog
    store: Snapshot


class Output(Struct):
    """What a route did in one turn. The entries are committed; only then the rest is done."""

    entries: list[OtherEntry] = []
    notices: list[str] = []
    troubles: list[tuple[Topic, str]] = []  # a person must be told now, unless they have been
    data: list[bytes] = []
    calls: list[Call] = []
    stale_at: Instant | None = None  # when the first order in `data` passes its max_age
    hang_up: bool = False
    ends_with_logout: bool = False  # which the venue should get
    connect: bool = False
    then: Happening | None = None  # for the next turn


class Transport(Protocol):
    """Does a route's I/O, and submits each `Happening`."""

    @property
    def has_room(self) -> bool: ...

    def carry_out(self, output: Output) -> None: ...

    def hang_up(self) -> None: ...


class Route(ABC):
    """One session's way to its venue. It does no I/O: a `Transport` acts on what `take` returns."""

    def __init__(self, plan: Plan, context: RouteContext, now: Instant) -> None:
        self.plan = plan
        self.record, self._orders, self._log, self._store = context
        self.state: SessionState = "disconnected"
        self.reason: str | None = None
        self.has_more = False  # commands were left for the next turn
        self._name = plan.config.name
        self._output = Output()
        self._connect_at = now.monotonic
        self._failures = 0
        self._addresses = plan.addresses
        self._host = 0  # its place in this round of attempts
        self._schedule = plan.config.schedule
        self._schedule_due = self._reset_at = inf
        self._open_since = self._open_until = -inf  # UTC; the schedule needs no look in between
        self._resting: tuple[SessionState, str] | None = None  # why it does not connect
        self._is_logging_out = False  # on purpose
        self.is_leaving = False  # and will not come back
        if self.record.stopped:
            self._stop(self.record.stopped, now, self.record.stop_outlasts_reset)

    @abstractmethod
    def _work(self, now: Instant, has_room: bool) -> None:
        """Run the link's timers, then pull commands while there is room to send them."""

    @property
    @abstractmethod
    def _work_deadline(self) -> float:
        """The monotonic time at which `_work` is next needed."""

    @abstractmethod
    def _send_logout(self, now: Instant) -> bool:
        """Begin an orderly end of the link. False if there is none to be had."""

    @abstractmethod
    def _forget_link(self) -> bool:
        """Let go of the link, if there is one. True if the account had been told of it."""

    @property
    def _may_connect_at(self) -> float:
        """Some venues limit connection attempts."""
        return -inf

    # Each turn

    def advance(self, now: Instant, has_room: bool) -> None:
        self.has_more = False
        self._follow_schedule(now)
        if now.monotonic >= self._connect_at and now.monotonic >= self._may_connect_at:
            self._connect_at, self._output.connect = inf, True
            self._enter("connecting", f"to {self.address.host}:{self.address.port}", now)
        self._work(now, has_room)

    def take(self) -> Output:
        output, self._output = self._output, Output()
        return output

    @property
    def deadline(self) -> float:
        if self.has_more:
            return -inf
        connect_at = inf if self._connect_at == inf else max(self._connect_at, self._may_connect_at)
        return min(connect_at, self._schedule_due, self._work_deadline)

    @property
    def address(self) -> Address:
        return self._addresses[self._host]

    @property
    def is_halted(self) -> bool:
        return self._orders.is_halted

    @property
    def is_ready(self) -> bool:
        return self.state == "ready" and not self._is_logging_out

    @property
    def is_linked(self) -> bool:
        """It has a link, or is making one."""
        return self.state in _LINKED

    @property
    def is_resting(self) -> bool:
        """It is closed, or a person has logged it out."""
        return self._resting is not None

    @property
    def is_lookup_down(self) -> bool:
        return False

    def info(self) -> SessionInfo:
        numbers = self.record.sequence.numbers
        rest = numbers.next_out, numbers.next_in, self.reason, self.plan.config.drop_copy_of
        return SessionInfo(self._name, self.state, *rest, self.is_halted)

    def disconnected(self, reason: str, now: Instant) -> None:
        """The link was lost, or could not be made."""
        self._retry(reason, now)

    def _retry(self, reason: str, now: Instant, least: float = 0, most: float = inf) -> None:
        if not self.is_linked:
            return
        on_purpose = self._is_logging_out
        self._drop(reason, now)
        if on_purpose:
            self._start_over(reason, now)
            self._follow_schedule(now)
        elif self.state == "connecting" and self._host + 1 < len(self._addresses):
            self._host, self._connect_at = self._host + 1, now.monotonic
            self._enter("disconnected", f"{reason}; trying the next host", now)
        else:
            first = self.plan.config.settings.reconnect
            pause = min(max(back_off(first, self._failures, RECONNECT_PAUSE_MAX), least), most)
            self._failures += 1
            self._host, self._connect_at = 0, now.monotonic + pause
            self._enter("disconnected", f"{reason}; trying again in {pause:g} s", now)

    # A person's commands

    def renumber(self, change: Renumbering, now: Instant) -> None:
        self._drop("a person changed the sequence numbers", now)
        self.record.stopped = None
        self._start_over(self.record.sequence.renumber(change, now.utc), now)
        self._count_resets_from(now.utc)

    def log_out(self, now: Instant) -> None:
        """Stay down until `log_on`, also across restarts."""
        self.record.logged_out = True
        self._orders.handle(p.OpenOutsideHours(-inf), now)
        self._record_event("a person asked for a logout", now)

    def log_on(self, outside_hours: bool, now: Instant) -> None:
        """Connect now, even if stopped. `outside_hours` holds the session open until it opens."""
        if reason := self._orders.why_closed(now):
            if not outside_hours:
                raise WrongState(f"session {self._name} is {reason}. Wait, or use --outside-hours")
            self._orders.handle(p.OpenOutsideHours(self._schedule.phase(now.utc).until), now)
        if self.record.stopped:
            self.record.sequence.distrust()
        self.record.logged_out, self.record.stopped = False, None
        if self.is_linked:
            self._record_event("a person asked for a logon", now)
        else:
            self._start_over("a person asked for a logon", now)

    def leave(self, now: Instant) -> None:
        """Log out, and do not come back."""
        self.is_leaving, self._connect_at = True, inf
        self._log_out("the gateway is stopping", now)

    # The schedule

    def set_schedule(self, schedule: Schedule, now: Instant) -> None:
        """Call before the first turn too."""
        if self._schedule.why_closed(now.utc) and not self._orders.why_closed(now):
            phase = schedule.phase(now.utc)  # a person holds it open, until it opens by this one
            self._orders.handle(p.OpenOutsideHours(-inf if phase.is_open else phase.until), now)
        self._schedule = schedule
        self._orders.set_calendar(schedule)
        numbered_at = self.record.sequence.numbered_at
        self._count_resets_from(now.utc if numbered_at is None else numbered_at)

    def _follow_schedule(self, now: Instant) -> None:
        """Runs in every turn and keeps no timer, so the wall clock may step as it likes."""
        sequence = self.record.sequence
        if self._open_since <= now.utc < self._open_until and not self.record.logged_out:
            sequence.numbered_at = now.utc  # nearly every turn
            return
        phase = self._schedule.phase(now.utc)
        resting = None if phase.is_open and not self.record.logged_out else self._why_rest(now)
        if now.utc >= self._reset_at:
            self._log_out("it is time to reset the sequence numbers", now)
        elif resting:
            self._log_out(resting[1], now)
        if now.utc >= self._reset_at and not self.is_linked:
            self._reset(now)
        if now.utc < self._reset_at:
            sequence.numbered_at = max(now.utc, sequence.numbered_at or 0)
        if resting != self._resting and not (self.is_linked or self.record.stopped):
            if resting:
                self._resting, self._connect_at = resting, inf
                self._enter(*resting, now)
            else:
                self._start_over("its hours have begun", now)
        change = min(phase.until, self._reset_at)
        self._schedule_due = now.monotonic_at(change) if change > now.utc else inf
        is_steady = phase.is_open and not (resting or self._resting)
        self._open_since = max(now.utc, sequence.numbered_at or 0)
        self._open_until = min(change - 1, now.utc + 1) if is_steady else -inf

    def _why_rest(self, now: Instant) -> tuple[SessionState, str] | None:
        if self.record.logged_out:
            advice = f"`fixsafe session logon {self._name}` brings it back"
            return "disconnected", f"a person logged it out; {advice}"
        reason = self._orders.why_closed(now)
        return ("closed", reason) if reason else None

    def _reset(self, now: Instant) -> None:
        due, record = self._reset_at, self.record
        text = record.sequence.reset_on_schedule(self._schedule, now.utc)
        self._count_resets_from(now.utc)
        if record.stopped and record.stop_outlasts_reset:
            self.reason = record.stopped = (
                "our sequence number was too low before the scheduled reset. This store may be an "
                "old copy, and orders may exist that it has never seen. Check the orders with the "
                f"venue, then run `fixsafe session logon {self._name}`"
            )
        else:
            record.stopped = None
        if record.stopped or self._resting:
            self._record_event(text, now)
            return
        self._start_over(text, now)
        if self._schedule.phase(due - 1).is_open:  # no break, so let the venue reset first
            wait = now.monotonic_at(due + self.plan.config.settings.recovery.settle)
            self._connect_at = max(self._connect_at, wait)

    def _count_resets_from(self, utc: float) -> None:
        self.record.sequence.numbered_at, self._open_until = utc, -inf
        self._reset_at = self._schedule.next_reset(utc)

    # Changes of state

    def _start_over(self, reason: str, now: Instant) -> None:
        self._resting, self._failures, self._host = None, 0, 0
        self._connect_at = inf if self.is_leaving else now.monotonic
        self._enter("disconnected", reason, now)

    def _log_out(self, reason: str, now: Instant) -> None:
        if self.is_linked and not self._is_logging_out:
            self._is_logging_out = True
            if not self._send_logout(now):
                self.disconnected(reason, now)

    def _drop(self, reason: str, now: Instant) -> None:
        self._output.hang_up, self._is_logging_out = True, False
        if self._forget_link():
            self._orders.handle(p.Disconnected(because(Code.LINK_ENDED, reason)), now)

    def _stop(self, reason: str, now: Instant, outlasts_reset: bool) -> None:
        self.record.stopped, self.record.stop_outlasts_reset = reason, outlasts_reset
        self._connect_at, self._resting = inf, None
        self._enter("stopped", reason, now)
        self._output.troubles.append(("stopped", reason))

    def _enter(self, state: SessionState, reason: str | None, now: Instant) -> None:
        self.state, self.reason = state, reason
        self._record_event(f"{state}: {reason}" if reason else state, now)

    def _record_event(self, text: str, now: Instant, alert: bool = False) -> None:
        """Any entry also has the session's record saved."""
        self._output.entries.append(SessionEntry(now.utc, 0, self._name, self.state, text, alert))

    def _tell(self, inputs: Iterable[p.Input], now: Instant) -> None:
        for inbound in inputs:
            self._orders.handle(inbound, now)

    # No message from a venue can keep the gateway down

    def _describe_failure(self, error: Exception) -> str:
        if isinstance(error, StoreError):
            raise error
        logging.getLogger("fixsafe").error("session %s: a bug", self._name, exc_info=error)
        return f"fixsafe failed on it ({type(error).__name__}); please report that"

    def _lose_reports(self, what: str, cl_ord_id: str | None, now: Instant) -> None:
        why = because(Code.MESSAGE_UNREADABLE, what)
        self._record_event(
            f"a message could not be read ({what}); asking about the orders", now, True
        )
        self._orders.handle(p.ReportsLost(why), now)
        if cl_ord_id:
            self._orders.handle(p.OutcomeUnknown(cl_ord_id, why, may_exist=True), now)
