"""One FIX connection: its session layer on either engine, and its TestRequests' round trips."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from fixsafe import session as fix
from fixsafe.instant import Instant, back_off
from fixsafe.routes.fix.correlator import Correlator
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, Message
from fixsafe.wire.timestamps import parse_utc

TESTS_BEFORE_ANY_HEARTBEAT = 6  # they take 31 times `ack_timeout`


class SessionLayer(Protocol):
    """What the route needs of an engine. `fix.Session` says what each does."""

    @property
    def logged_on(self) -> bool: ...

    @property
    def gap_open(self) -> bool: ...

    @property
    def deadline(self) -> float: ...

    def take(self) -> list[fix.Event]: ...

    def tick(self, now: Instant) -> None: ...

    def receive(self, message: Message, now: Instant) -> None: ...

    def garbled(self, reason: str, now: Instant) -> None: ...

    def send(self, msg_type: str, body: str, now: Instant, *, poss_resend: bool = False) -> int: ...

    def test_request(self, test_id: str, now: Instant) -> int: ...

    def resend_request(self, begin: int, end: int, now: Instant) -> None: ...

    def logout(self, text: str, now: Instant) -> None: ...


OpenSession = Callable[[FixPlan, fix.SeqNums, Instant, bool], SessionLayer]


def native_session(plan: FixPlan, numbers: fix.SeqNums, now: Instant, reset: bool) -> SessionLayer:
    return fix.Session(plan.settings, numbers, now, reset=reset)


@dataclass(slots=True)
class ManualTest:
    """A person's TestRequest."""

    test_id: str
    sent_at: float
    answered_at: float | None = None


class RoundTrips:
    """A Heartbeat that answers a TestRequest shows that the venue has read all before it.

    Where a venue does not echo TestReqID (112), its Heartbeats are counted. That is learnt anew
    on each connection, by waiting `timeout` for an echo.
    """

    def __init__(self, timeout: float) -> None:
        self.unanswered: list[int] = []  # the MsgSeqNums of our TestRequests
        self.send_at = -inf  # the earliest time for another
        self.echoes: bool | None = None
        self._timeout = timeout
        self._on_their_way: deque[int] = deque()  # those that no Heartbeat has followed
        self._followed = 0  # the latest that a Heartbeat without its ID has followed

    def sent(self, seq: int, now: float) -> None:
        self.send_at = now + back_off(self._timeout, len(self.unanswered))
        self.unanswered.append(seq)

    def skipped(self) -> None:
        """Ours may be among the messages that a gap fill has skipped."""
        self.send_at = -inf

    def answered(self, seq: int | None) -> int | None:
        """Returns the number, if it is of a TestRequest that was open."""
        if seq not in self.unanswered:
            return None
        self.unanswered, self.send_at, self._followed = [], -inf, 0
        return seq

    def left(self, seq: int) -> None:
        """Any TestRequest: the session layer's and a person's get their Heartbeats too."""
        if not self.echoes:
            self._on_their_way.append(seq)

    def heartbeat_without_id(self, is_due: bool = False) -> int | None:
        """It answers the oldest at best. One that `is_due` anyway counts only if no others come."""
        if is_due and len(self.unanswered) < TESTS_BEFORE_ANY_HEARTBEAT:
            return None
        if self.echoes or not self._on_their_way:
            return None
        if (seq := self._on_their_way.popleft()) not in self.unanswered:
            return None
        self._followed = seq
        return self.answered(seq) if self.echoes is False else None

    def give_up_on_echo(self, now: float) -> int | None:
        if self.echoes or not self._followed or now < self.send_at:
            return None
        self.echoes = False
        return self.answered(self._followed)


@dataclass(slots=True)
class Connection:
    framer: Framer
    session: SessionLayer
    first_in: int  # the MsgSeqNum that was expected at its start
    round_trips: RoundTrips
    logon_reply: Message | None = None
    correlator: Correlator | None = None  # from the logon on
    logged_on_at: float = inf
    last_received: Message | None = None
    was_used: bool = False
    has_gap_fill: bool = False  # the bytes being read hold one for messages that we never saw
    is_moving: bool = False  # maintenance is near: leave once no answer is awaited
    last_test: int | None = None  # the MsgSeqNum of our latest TestRequest of any kind
    last_resend_request: int | None = None
    manual_tests: dict[str, ManualTest] = field(default_factory=dict)
    unread: deque[Message | Garbled] = field(default_factory=deque)  # left for the next turn
    lost: str | None = None  # why it ended, while some are unread

    def silence_before(self, message: Message) -> float:
        """By SendingTime (52), as a slow link delivers messages in bunches and in pieces."""
        both = self.last_received or message, message
        before, sent = (parse_utc(one.values.get(tags.SENDING_TIME, "")) for one in both)
        return inf if before is None or sent is None else sent - before
