"""The native FIX route, without its socket: bytes and time in, actions out."""

from dataclasses import dataclass, field
from math import inf

from fixsafe import session as fix
from fixsafe.instant import Instant
from fixsafe.orders import seam
from fixsafe.orders.book import Book
from fixsafe.orders.inquiry import back_off
from fixsafe.orders.views import SessionInfo, SessionState
from fixsafe.routes import numbering
from fixsafe.routes.correspondence import ANSWER_TYPES, Correspondence
from fixsafe.routes.plan import Plan
from fixsafe.store.entries import MessageEntry, SessionEntry, SessionRecord
from fixsafe.venues.reading import TEXT_LENGTH_MAX, evidence
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, Message, render
from fixsafe.wire.timestamps import parse_utc

COMMANDS_PER_TURN_MAX = 1000
RECONNECT_PAUSE_MAX = 30.0
_NEEDS_NO_ANSWER = frozenset({"B", "C", "h", "n", "r"})  # news, mail and the like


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


@dataclass(slots=True)
class _Connection:
    framer: Framer
    session: fix.Session
    correspondence: Correspondence | None = None  # from the logon on
    sync_due: float = inf  # when to send the TestRequest whose answer ends the listening
    sync_ids: set[str] = field(default_factory=set)


class FixRoute:
    def __init__(self, plan: Plan, record: SessionRecord, book: Book, now: Instant) -> None:
        self.plan = plan
        self.record = record
        self.state: SessionState = "disconnected"
        self.reason: str | None = None
        self.has_more = False  # commands were left for the next turn
        self._book = book
        self._name = plan.config.name
        self._output = Output()
        self._connection: _Connection | None = None
        self._dial_at = now.steady
        self._failures = 0
        self._leaving = False
        if forgotten := numbering.adopt(record, plan):
            book.handle(seam.Forgotten(forgotten), now)
        if record.stopped:
            self._stop(record.stopped, now)

    def connected(self, now: Instant) -> None:
        if self.state != "connecting":
            return
        reset = self.plan.config.profile.reset_on_logon or self.record.reset_next
        session = fix.Session(self.plan.settings, self.record.numbers, now, reset=reset)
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
                connection.session.receive(message, now)
            self._drain(now)

    def disconnected(self, reason: str, now: Instant) -> None:
        """The transport lost the connection, or could not make one."""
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

    def advance(self, now: Instant, has_room: bool) -> None:
        """Run the timers, then pull commands while there is room to send them."""
        self.has_more = False
        if now.steady >= self._dial_at:
            self._dial_at, self._output.dial = inf, True
            own = self.plan.config.settings
            self._enter("connecting", f"to {own.host}:{own.port}", now)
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
    def deadline(self) -> float:
        if not (connection := self._connection):
            return self._dial_at
        session = connection.session
        syncs = session.logged_on and not session.gap_open
        return min(session.deadline, connection.sync_due if syncs else inf)

    def take(self) -> Output:
        output, self._output = self._output, Output()
        return output

    def info(self) -> SessionInfo:
        numbers = self.record.numbers
        return SessionInfo(self._name, self.state, numbers.next_out, numbers.next_in, self.reason)

    def renumber(self, change: numbering.Renumbering, now: Instant) -> None:
        self._drop("a person changed the sequence numbers", now)
        self._failures, self._dial_at = 0, now.steady
        self._enter("disconnected", change.apply(self.record), now)

    def leave(self, now: Instant) -> None:
        """Log out, and do not come back."""
        self._leaving, self._dial_at = True, inf
        if self._connection and self._connection.session.logged_on:
            self._connection.session.logout("", now)
            self._drain(now)
        else:
            self.disconnected("the gateway is stopping", now)

    def _pull(self, session: fix.Session, correspondence: Correspondence, now: Instant) -> None:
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
                if event.test_id in connection.sync_ids:
                    connection.sync_due, connection.sync_ids = inf, set()
                    self._enter("ready", None, now)
                    self._book.handle(seam.Link("ready"), now)
            case fix.Notice():
                self._output.notices.append(event.text)
            case fix.Close():
                self._on_close(event, now)

    def _on_message(
        self, message: Message, session: fix.Session, correspondence: Correspondence, now: Instant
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
            self._output.entries.append(
                SessionEntry(now.utc, 0, self._name, self.state, text, False)
            )
        if connection.correspondence:  # in mid-session, so answers may have been lost
            self._book.handle(seam.Link("down", "the sequence numbers were reset"), now)
            self._start_listening(connection, 1, None, now)

    def _start_listening(
        self, connection: _Connection, logon_seq: int, venue_utc: float | None, now: Instant
    ) -> None:
        unanswered = list(self._book.unanswered())
        profile = self.plan.config.profile
        connection.correspondence = Correspondence(profile, self.record, logon_seq, unanswered)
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
        self._stop(numbering.advice(close, self._name), now)

    def _drop(self, reason: str, now: Instant) -> None:
        self._output.hang_up = True
        connection, self._connection = self._connection, None
        if connection and connection.correspondence:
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

    def _tell(self, events: list[seam.Event], now: Instant) -> None:
        for event in events:
            self._book.handle(event, now)
