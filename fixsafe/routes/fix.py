"""The FIX route on either engine, without its socket: bytes and time in, actions out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Protocol

from fixsafe import session as fix
from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.inquiry import back_off
from fixsafe.routes import continuity, numbering
from fixsafe.routes.correspondence import ANSWER_TYPES, Correspondence
from fixsafe.routes.plan import FixPlan
from fixsafe.routes.route import Route
from fixsafe.store.entries import MessageEntry, SessionRecord
from fixsafe.venues.reading import TEXT_LENGTH_MAX, evidence
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, Message, render, whole_number
from fixsafe.wire.timestamps import parse_utc

COMMANDS_PER_TURN_MAX = 1000
_NEEDS_NO_ANSWER = frozenset({"B", "C", "h", "n", "r"})  # news, mail and the like


class SessionLayer(Protocol):
    """What the route needs of an engine for one connection. `fix.Session` says what each does."""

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


OpenSession = Callable[[FixPlan, fix.Numbers, Instant, bool], SessionLayer]


def native_session(plan: FixPlan, numbers: fix.Numbers, now: Instant, reset: bool) -> SessionLayer:
    return fix.Session(plan.settings, numbers, now, reset=reset)


@dataclass(slots=True)
class Probe:
    """A person's TestRequest."""

    test_id: str
    sent_at: float
    answered_at: float | None = None


@dataclass(slots=True)
class _Connection:
    framer: Framer
    session: SessionLayer
    correspondence: Correspondence | None = None  # from the logon on
    sync_due: float = inf  # when to send the TestRequest whose answer ends the listening
    sync_ids: set[str] = field(default_factory=set)
    probes: dict[str, Probe] = field(default_factory=dict)


class FixRoute(Route):
    plan: FixPlan

    def __init__(
        self,
        plan: FixPlan,
        record: SessionRecord,
        book: Book,
        now: Instant,
        open_session: OpenSession,
    ) -> None:
        super().__init__(plan, record, book, now)
        self._open_session = open_session
        self._connection: _Connection | None = None

    @property
    def halted(self) -> bool:
        return self._book.venue.halted

    def connected(self, now: Instant) -> None:
        if self.state != "connecting":
            return
        reset = self.plan.config.profile.reset_on_logon or self.record.reset_next
        session = self._open_session(self.plan, self.record.numbers, now, reset)
        if reset:
            continuity.note_reset(self.record, self._schedule, now.utc)
        self._connection = _Connection(Framer(self.plan.dictionary.data_fields), session)
        self._drain(now)

    def received(self, data: bytes, now: Instant) -> None:
        if not (connection := self._connection):
            return
        secrecy = self.plan.secrecy
        for message in connection.framer.feed(data):
            if self._connection is not connection:
                return
            if isinstance(message, Garbled):
                connection.session.garbled(message.reason, now)
            else:
                message = secrecy.for_reading(message)
                entry = MessageEntry(now.utc, self._name, "in", secrecy.for_journal(message.raw))
                self._output.entries.append(entry)
                expected = self.record.numbers.next_in
                connection.session.receive(message, now)
                if message.type in ("4", "5") and connection.correspondence:
                    self._mind_continuity(message, expected, now)
            self._drain(now)

    def test_request(self, now: Instant) -> Probe:
        connection, correspondence = self._logged_on()
        probe = Probe(correspondence.label(self.record.numbers.next_out), now.steady)
        connection.probes[probe.test_id] = probe
        connection.session.test_request(probe.test_id, now)
        self._drain(now)
        return probe

    def resend_request(self, begin: int, end: int, now: Instant) -> None:
        """What comes again was counted before, so the session layer lets none of it through."""
        session, last = self._logged_on()[0].session, self.record.numbers.next_in - 1
        if type(begin) is not int or not 1 <= begin <= last:
            raise InvalidRequest(f"begin: give a number that the venue has sent, 1 to {last}")
        if type(end) is not int or not (end == 0 or begin <= end <= last):
            raise InvalidRequest(f"end: give a number from {begin} to {last}, or 0 for no end")
        if session.gap_open:
            raise WrongState(f"session {self._name} is already fetching a gap; try again shortly")
        session.resend_request(begin, end, now)
        self._drain(now)

    def _logged_on(self) -> tuple[_Connection, Correspondence]:
        connection = self._connection
        if connection and connection.correspondence and connection.session.logged_on:
            return connection, connection.correspondence
        raise WrongState(f"session {self._name} is not logged on; `fixsafe session list` says why")

    def _mind_continuity(self, message: Message, expected: int, now: Instant) -> None:
        """A Logout in sequence leaves nothing unheard. A SequenceReset may skip reports."""
        if message.type == "5":
            if whole_number(message.get(tags.MSG_SEQ_NUM)) == expected:
                self.record.heard_to = now.utc
        elif message.get(tags.GAP_FILL_FLAG) != "Y" and self.record.numbers.next_in > expected:
            self.record.missed_until = now.steady
            self._tell_continuity(now)

    def _tell_continuity(self, now: Instant) -> None:
        # Where every Logon resets the numbers, the venue's facts allow for that.
        routine, record = self.plan.config.profile.reset_on_logon, self.record
        missed_until = -inf if record.missed_until is None else record.missed_until
        epoch = 0 if routine else record.numbers.epoch
        self._book.handle(seam.Continuity(missed_until, epoch), now)

    def _work(self, now: Instant, has_room: bool) -> None:
        if self._connection:
            self._connection.session.tick(now)
            self._drain(now)
        connection = self._connection
        if not (connection and connection.correspondence and connection.session.logged_on):
            return
        if now.steady >= connection.sync_due and not connection.session.gap_open:
            self._ask_for_sync(connection, connection.correspondence, now)
        if has_room:
            self._pull(connection.session, connection.correspondence, now)
        self._drain(now)

    @property
    def _work_deadline(self) -> float:
        if not (connection := self._connection):
            return inf
        session = connection.session
        syncs = session.logged_on and not session.gap_open
        return min(session.deadline, connection.sync_due if syncs else inf)

    def _say_goodbye(self, now: Instant) -> bool:
        if not (self._connection and self._connection.session.logged_on):
            return False
        self._connection.session.logout("", now)
        self._drain(now)
        return True

    def _forget_link(self) -> bool:
        connection, self._connection = self._connection, None
        return bool(connection and connection.correspondence)

    def _pull(self, session: SessionLayer, correspondence: Correspondence, now: Instant) -> None:
        dialect, output = self.plan.dialect, self._output
        marks_resends = dialect.profile.venue.poss_resend
        for _ in range(COMMANDS_PER_TURN_MAX):
            command = self._book.pull(now)
            if command is None:
                return
            if isinstance(command, seam.Query):
                label = correspondence.label(self.record.numbers.next_out)
                seq = session.send("H", dialect.write_query(command, label), now)
            else:
                is_resend = marks_resends and command.sending.attempt > 0
                seq = session.send(*dialect.write(command), now, poss_resend=is_resend)
                if command.stale_at:
                    output.stale_at = min(command.stale_at, output.stale_at or command.stale_at)
            correspondence.sent(command, seq)
        self.has_more = True

    def _ask_for_sync(
        self, connection: _Connection, correspondence: Correspondence, now: Instant
    ) -> None:
        label = correspondence.label(self.record.numbers.next_out)
        connection.session.test_request(label, now)
        pause = back_off(self._book.venue.policy.ack_timeout, len(connection.sync_ids))
        connection.sync_ids.add(label)
        connection.sync_due = now.steady + pause

    def _drain(self, now: Instant) -> None:
        while (connection := self._connection) and (events := connection.session.take()):
            for event in events:
                self._on(event, connection, now)

    def _on(self, event: fix.Event, connection: _Connection, now: Instant) -> None:
        correspondence = connection.correspondence
        match event:
            case fix.Transmit():
                masked = self.plan.secrecy.for_journal(event.data)
                self._output.entries.append(MessageEntry(now.utc, self._name, "out", masked))
                self._output.data.append(event.data)
                self._output.said_goodbye = event.msg_type == "5"
                if event.msg_type == "1" and correspondence:
                    correspondence.tested(event.seq)
            case fix.Delivered() if correspondence:
                self._on_message(event.message, connection.session, correspondence, now)
            case fix.LoggedOn():
                self._failures, self.record.reset_next = 0, False
                venue_utc = parse_utc(event.message.values.get(tags.SENDING_TIME, ""))
                self._start_listening(connection, event.logon_seq, venue_utc, now)
            case fix.NumbersReset():
                self._on_reset(event, connection, now)
            case fix.ResendAsked() if correspondence:
                self._output.notices.append(
                    f"the venue asked for our messages {event.begin} to {event.end}; "
                    "sent a gap fill, since old messages are never replayed"
                )
                self._tell(correspondence.gap_filled(event.begin, event.end, event.filled_to), now)
                if self.state == "recovering":
                    connection.sync_due = now.steady  # ours may be among those skipped
            case fix.TestAnswered() if correspondence:
                self._tell(correspondence.echoed(event.test_id), now)
                if probe := connection.probes.pop(event.test_id, None):
                    probe.answered_at = now.steady
                if event.test_id in connection.sync_ids:
                    connection.sync_due, connection.sync_ids = inf, set()
                    self._enter("ready", None, now)
                    self._book.handle(seam.Link("ready"), now)
            case fix.Notice():
                self._output.notices.append(event.text)
            case fix.Close():
                self._on_close(event, now)

    def _on_message(
        self, message: Message, session: SessionLayer, correspondence: Correspondence, now: Instant
    ) -> None:
        if message.type in ANSWER_TYPES:
            self._tell(correspondence.read(message), now)
            if message.type in ("8", "9"):
                return
        elif message.type not in _NEEDS_NO_ANSWER and session.logged_on:
            fields = [
                (tags.REF_SEQ_NUM, message.values[tags.MSG_SEQ_NUM]),
                (tags.REF_MSG_TYPE, message.type),
                (tags.BUSINESS_REJECT_REASON, "3"),
                (tags.TEXT, "Unsupported message type"),
            ]
            session.send("j", render(fields), now)
        words = " ".join(filter(None, (message.get(tags.HEADLINE), message.get(tags.TEXT))))
        notice = f"the venue sent {evidence(message)} {words}"
        self._output.notices.append(notice[:TEXT_LENGTH_MAX].rstrip())

    def _on_reset(self, event: fix.NumbersReset, connection: _Connection, now: Instant) -> None:
        if not event.asked:
            text = (
                "the venue reset the sequence numbers unasked, and fixsafe followed; "
                "earlier numbers now prove nothing"
            )
            self._record_event(text, now)
            # If a scheduled reset is this near, that was it, by a clock that is ahead of ours.
            self._count_resets_from(now.utc + self.plan.settings.clock_margin)
        if connection.correspondence:  # in mid-session, so answers may have been lost
            self._book.handle(seam.Link("down", "the sequence numbers were reset"), now)
            self._start_listening(connection, 1, None, now)

    def _start_listening(
        self, connection: _Connection, logon_seq: int, venue_utc: float | None, now: Instant
    ) -> None:
        unanswered = list(self._book.unanswered())
        profile = self.plan.config.profile
        connection.correspondence = Correspondence(profile, self.record, logon_seq, unanswered)
        host = f"{self.address.host}:{self.address.port}"
        if self.record.host not in ("", host) and len(self._addresses) > 1:
            self.record.answered_to = logon_seq - 1  # no proof: this host may lag behind the last
        self.record.host = host
        continuity.note_logon(self.record, now)
        self._tell_continuity(now)
        connection.sync_due, connection.sync_ids = now.steady, set()
        self._enter("recovering", "logged on; listening for what was missed", now)
        self._book.handle(seam.Link("syncing", venue_utc=venue_utc), now)

    def _on_close(self, close: fix.Close, now: Instant) -> None:
        if close.cause is fix.Cause.TIMEOUT:
            self._output.said_goodbye = False  # a dead link may still hold an order
        if close.cause not in (fix.Cause.OURS_TOO_LOW, fix.Cause.THEIRS_TOO_LOW):
            self.disconnected(close.reason, now)
            return
        self._drop(close.reason, now)
        if close.cause is fix.Cause.OURS_TOO_LOW:
            reason = "the venue has seen messages that this store has forgotten"
            self._book.handle(seam.Forgotten(reason), now)
        self.record.stop_outlasts_reset = close.cause is fix.Cause.OURS_TOO_LOW
        self._stop(numbering.advice(close, self.plan), now)
