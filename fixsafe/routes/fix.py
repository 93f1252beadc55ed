"""The FIX route on either engine, without its socket: bytes and time in, actions out."""

from dataclasses import dataclass, field
from math import inf

from msgspec import structs

from fixsafe import session as fix
from fixsafe.errors import InvalidRequest, WrongState
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.inquiry import back_off
from fixsafe.routes import continuity, numbering
from fixsafe.routes.admission import Admission
from fixsafe.routes.correspondence import Correspondence
from fixsafe.routes.plan import FixPlan
from fixsafe.routes.route import Route
from fixsafe.routes.session_layer import OpenSession, SessionLayer
from fixsafe.store.entries import MessageEntry, SessionRecord
from fixsafe.venues.profile import fits
from fixsafe.venues.reading import TEXT_LENGTH_MAX, evidence
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, Message, render, whole_number
from fixsafe.wire.timestamps import parse_utc

COMMANDS_PER_TURN_MAX = 1000
MOVES_APART = 120.0  # seconds; the next connection may get the same notice of maintenance
_NEEDS_NO_ANSWER = frozenset({"B", "C", "h", "n", "r"})  # news, mail and the like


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
    first_in: int  # the number that was expected at its start
    greeting: Message | None = None  # the answer to our Logon
    correspondence: Correspondence | None = None  # from the logon on
    logged_on_at: float = inf
    was_used: bool = False
    is_moving: bool = False  # maintenance is near: leave once no answer is awaited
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
        self._admission = Admission(plan.config.profile.logon, plan.config.settings.reconnect)
        self._moved_at = -inf

    def advance(self, now: Instant, has_room: bool) -> None:
        super().advance(now, has_room)
        if self._output.dial:
            self._admission.dialed(now.steady)

    def disconnected(self, reason: str, now: Instant) -> None:
        connection, logon = self._connection, self.plan.config.profile.logon
        if connection and not (connection.greeting or self._parting) and logon.silence:
            self._on_refusal(f"our Logon got no answer: {reason}", None, now)
        elif connection and connection.correspondence:
            lifetime = now.steady - connection.logged_on_at
            self._retry(reason, now, self._admission.link_ended(lifetime, connection.was_used))
        else:
            self._retry(reason, now)

    @property
    def _may_dial_at(self) -> float:
        return self._admission.free_at

    @property
    def halted(self) -> bool:
        return self._book.venue.halted

    def connected(self, now: Instant) -> None:
        if self.state != "connecting":
            return
        profile, numbers = self.plan.config.profile, self.record.numbers
        has_nothing_to_resume = profile.numbering == "resume" and numbers.next_in == 1
        reset = profile.reset_on_logon or self.record.reset_next or has_nothing_to_resume
        session = self._open_session(self.plan, numbers, now, reset)
        if reset:
            continuity.note_reset(self.record, self._schedule, now.utc)
        framer = Framer(self.plan.dictionary.data_fields)
        self._connection = _Connection(framer, session, numbers.next_in)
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
                masked = secrecy.for_journal(message.raw, message.values)
                self._output.entries.append(MessageEntry(now.utc, self._name, "in", masked))
                expected = self.record.numbers.next_in
                connection.greeting = connection.greeting or message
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
        settings = self.plan.settings
        if settings.numbering == "no-resend":
            raise WrongState(f"the venue of session {self._name} has no ResendRequest")
        if (batch := settings.resend_batch) and not 0 <= end - begin < batch:
            raise InvalidRequest(f"end: this venue needs one, and resends {batch} at most")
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
        if connection.is_moving:
            if not self._book.awaits_answer:
                self._part("the venue announced maintenance", now)
        elif has_room:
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
                if self._asks_elsewhere(command, now):
                    continue
                label = correspondence.label(self.record.numbers.next_out)
                seq = session.send("H", dialect.write_query(command, label), now)
            else:
                is_resend = marks_resends and command.sending.attempt > 0
                seq = session.send(*dialect.write(command), now, poss_resend=is_resend)
                if command.stale_at:
                    output.stale_at = min(command.stale_at, output.stale_at or command.stale_at)
            correspondence.sent(command, seq)
        self.has_more = True

    def _asks_elsewhere(self, query: seam.Query, now: Instant) -> bool:
        """True if the question goes by another way than this connection."""
        return False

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
                self._on_message(event.message, connection, correspondence, now)
            case fix.LoggedOn():
                self._failures, self.record.reset_next = 0, False
                connection.logged_on_at = now.steady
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
                self._output.notices.append(self.plan.secrecy.scrub(event.text))
            case fix.Close():
                self._on_close(event, connection, now)

    def _on_message(
        self,
        message: Message,
        connection: _Connection,
        correspondence: Correspondence,
        now: Instant,
    ) -> None:
        session, profile = connection.session, self.plan.config.profile
        if message.type in correspondence.answer_types:
            self._tell(correspondence.read(message), now)
            if message.type not in ("j", "3"):
                connection.was_used = True
                return
        elif fits(profile.answers.maintenance, message.values):
            if now.steady >= self._moved_at + MOVES_APART:
                connection.is_moving, self._moved_at = True, now.steady
        elif (
            message.type not in _NEEDS_NO_ANSWER
            and profile.messages.business_reject
            and session.logged_on
        ):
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
        continuity.note_logon(self.record, now, profile.venue.trades_through_resets)
        connection.correspondence = Correspondence(profile, self.record, logon_seq, unanswered)
        host = f"{self.address.host}:{self.address.port}"
        if self.record.host not in ("", host) and len(self._addresses) > 1:
            self.record.answered_to = logon_seq - 1  # no proof: this host may lag behind the last
        self.record.host = host
        self._tell_continuity(now)
        connection.sync_due, connection.sync_ids = now.steady, set()
        self._enter("recovering", "logged on; listening for what was missed", now)
        self._book.handle(seam.Link("syncing", venue_utc=venue_utc), now)

    def _on_refusal(self, reason: str, answer: Message | None, now: Instant) -> None:
        advice, least, most = self._admission.refused(answer, now.utc)
        self._retry(f"{reason}. {advice}", now, least, most)

    def _on_close(self, close: fix.Close, connection: _Connection, now: Instant) -> None:
        close = structs.replace(close, reason=self.plan.secrecy.scrub(close.reason))
        profile, greeting = self.plan.config.profile, connection.greeting
        if close.cause is fix.Cause.TIMEOUT:
            self._output.said_goodbye = False  # a dead link may still hold an order
        too_low = close.cause in (fix.Cause.OURS_TOO_LOW, fix.Cause.THEIRS_TOO_LOW)
        if not too_low or profile.numbering != "standard":  # else the next Logon starts over
            if greeting and not connection.correspondence:
                if profile.logon.signer:
                    # It may not count what it says to a stranger. If it does, we fetch the gap.
                    self.record.numbers.next_in = connection.first_in
                self._on_refusal(close.reason, greeting, now)
            else:
                self.disconnected(close.reason, now)
            return
        self._drop(close.reason, now)
        if close.cause is fix.Cause.OURS_TOO_LOW:
            reason = "the venue has seen messages that this store has forgotten"
            self._book.handle(seam.Forgotten(reason), now)
        self.record.stop_outlasts_reset = close.cause is fix.Cause.OURS_TOO_LOW
        self._stop(numbering.advice(close, self.plan), now)
