"""One client's FIX session, without its socket: bytes and time in, actions out."""

import logging
from collections import deque
from dataclasses import dataclass, field
from math import inf

from fixsafe import session as fix
from fixsafe.acceptor.clock import ClientClock
from fixsafe.acceptor.disconnects import DisconnectCancels
from fixsafe.acceptor.pacing import ORDERS_PER_TURN_MAX, OTHER, Pacing, excess
from fixsafe.acceptor.plan import BYTES, ClientPlan
from fixsafe.acceptor.queue import ReportQueue
from fixsafe.acceptor.reading import RequestReader, UnreadableRequest
from fixsafe.acceptor.receipts import Receipts
from fixsafe.acceptor.reporting import Reporter
from fixsafe.acceptor.requests import ClientRequests
from fixsafe.errors import StoreError
from fixsafe.instant import Instant
from fixsafe.orders.views import SessionInfo, SessionState
from fixsafe.routes.route import Output
from fixsafe.session.checks import quote
from fixsafe.session.seqnums import Renumbering
from fixsafe.store.records import ClientRecord, SessionEntry
from fixsafe.wire import msg_types, tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled, Message, split
from fixsafe.wire.timestamps import parse_utc
from fixsafe.wire.validation import RejectReason

REQUEST_BYTES_MAX = 8 << 10
NOTICES_LOGGED = 100  # of one connection; later ones ever more rarely
_SLICE_BYTES = 4096
# Their answers must not overtake those of the requests before them.
_BARRIERS = frozenset({msg_types.TEST_REQUEST, msg_types.RESEND_REQUEST, msg_types.LOGOUT, "A"})
_REJECTS = frozenset({msg_types.REJECT, msg_types.BUSINESS_MESSAGE_REJECT, "Q"})  # DontKnowTrade
_REJECT_TAGS = (45, 371, 37, 17, 127, 58)


@dataclass(slots=True)
class ClientLink:
    session: fix.Session
    framer: Framer
    peer: str
    receipts: Receipts
    unread: bytearray = field(default_factory=bytearray)
    framed: deque[Message | Garbled] = field(default_factory=deque)
    clock: ClientClock = field(default_factory=ClientClock)
    has_logged_on: bool = False
    lost: str | None = None  # why it has ended, while some of its messages are unread
    left_unread_at: float = inf  # by the last turn
    rejects: int = 0
    notices: int = 0

    @property
    def has_unread(self) -> bool:
        return bool(self.framed or self.unread) or self.session.is_releasing


class ClientRoute:
    def __init__(
        self,
        plan: ClientPlan,
        record: ClientRecord,
        queue: ReportQueue,
        reporter: Reporter,
        now: Instant,
    ) -> None:
        self.plan, self.record, self._queue = plan, record, queue
        self.state: SessionState = "disconnected"
        self.is_leaving = False
        self._name, self._log, self._manager = plan.config.name, reporter.log, reporter.manager
        self._writer, self._reader = reporter.writer, RequestReader(plan)
        self._requests = ClientRequests(plan, self._reader, reporter)
        self._cancels = DisconnectCancels(self._name, reporter)
        self.reason: str | None = self._why_resting()
        self._link: ClientLink | None = None
        self._output = Output()
        self._pacing = Pacing()
        self.has_asked = False  # a request was among what it has just read
        self._has_room = self._is_alerted = self._was_behind = False
        self._reset_due = inf
        record.sequence.numbered_at = record.sequence.numbered_at or now.utc
        self._reset_at = plan.config.schedule.next_reset(record.sequence.numbered_at)

    def info(self) -> SessionInfo:
        numbers, session = self.record.sequence.numbers, self.plan.config.session
        is_halted = self._manager.accounts[session].is_halted
        rest = numbers.next_out, numbers.next_in, self.reason, None, is_halted, session
        return SessionInfo(self._name, self.state, *rest)

    @property
    def is_linked(self) -> bool:
        return self._link is not None

    @property
    def is_busy(self) -> bool:
        return self._pacing.is_busy

    @property
    def unread_bytes(self) -> int:
        return len(self._link.unread) if self._link else 0

    # The socket

    def connected(self, peer: str, now: Instant) -> None:
        """The next bytes are a Logon that `identify` has taken for this client's."""
        self._follow_schedule(now)
        if self.is_leaving or self.record.logged_out:
            self._output.hang_up = True
            return
        plan, record = self.plan, self.record
        if record.epoch != record.sequence.numbers.epoch:
            self._queue.rewind()
        numbers, reset = record.sequence.numbers, plan.config.settings.reset_on_logon
        session = fix.Session(plan.settings, numbers, now, reset=reset, history=self._queue)
        framer = Framer(plan.dictionary.data_fields, BYTES, REQUEST_BYTES_MAX)
        self._link = ClientLink(session, framer, peer, Receipts(record))

    def received(self, data: bytes, now: Instant) -> None:
        if self._link:
            self._link.unread += data

    def disconnected(self, reason: str, now: Instant) -> None:
        """What it sent before still counts, such as its last cancels."""
        if self._link:
            self._link.lost = reason

    def probe(self, now: Instant) -> None:
        """The client has connected again. If the first connection is dead, a write shows it."""
        if self._link:
            self._link.receipts.ask_soon()

    def cannot_listen(self, reason: str | None, now: Instant) -> None:
        """None: it can again."""
        self._enter("disconnected", reason or self._why_resting(), now, alert=reason is not None)

    # A person's commands, and the schedule

    def renumber(self, change: Renumbering, now: Instant) -> None:
        self._drop("a person changed the sequence numbers", now)
        self._enter("disconnected", self.record.renumber(change, now.utc), now)
        self._reset_at = self.plan.config.schedule.next_reset(now.utc)

    def log_out(self, now: Instant) -> None:
        """Turn its Logons away until `log_on`, also across restarts."""
        self.record.logged_out = True
        self._send_logout("a person logged this client out", now)
        if not self._link:
            self._enter("disconnected", self._why_resting(), now)

    def log_on(self, now: Instant) -> None:
        self.record.logged_out = False
        if not self._link:
            self._enter("disconnected", self._why_resting(), now)

    def leave(self, now: Instant) -> None:
        self.is_leaving = True
        self._cancels.ask(len(self._cancels.keys), now)
        self._send_logout("the gateway is stopping", now)

    def _why_resting(self) -> str:
        if self.record.logged_out:
            return f"a person logged it out; `fixsafe session logon {self._name}` lets it in again"
        return f"waiting for its Logon on {self.plan.config.settings.listen}"

    def _follow_schedule(self, now: Instant) -> None:
        schedule = self.plan.config.schedule
        if now.utc >= self._reset_at and self._link:
            self._send_logout("it is time to reset the sequence numbers", now)
        if now.utc >= self._reset_at and not self._link:
            self._enter(self.state, self.record.sequence.reset_on_schedule(schedule, now.utc), now)
            self._reset_at = schedule.next_reset(now.utc)
        self._reset_due = now.monotonic_at(self._reset_at) if now.utc < self._reset_at else inf

    def _send_logout(self, text: str, now: Instant) -> None:
        if link := self._link:
            if link.session.logged_on and link.receipts.is_unsure:
                link.receipts.ask(link.session, now)
            link.session.logout(text, now)
            self._drain(link, now)

    # Each turn

    def read(self, share: int, now: Instant) -> None:
        """Call before the sessions send, so that an order leaves in the turn that stores it."""
        self.has_asked = False
        if self._was_behind or self._manager.state.is_behind:  # up to the turn of the resume
            self.record.behind_until, self._was_behind = now.utc, self._manager.state.is_behind
        pacing, must_answer = self._pacing, False
        pacing.begin_turn(share)
        if self._cancels.keys:  # so a new connection is not read until they are all asked for
            pacing.share -= self._cancels.ask(share, now)
        pacing.is_busy = share > 0 and bool(self._cancels.keys)
        if not (link := self._link):
            return
        link.session.held_back += max(now.monotonic - link.left_unread_at, 0.0)
        self._reader.new_shapes = 0
        while link is self._link and pacing.may_read_at <= now.monotonic:
            if pacing.share <= OTHER * self._reader.new_shapes:
                break
            if link.session.is_releasing:
                link.session.release_more(now)
                self._drain(link, now)
                pacing.share, must_answer = pacing.share - OTHER, True
                continue
            if not link.framed:
                if not (link.unread and pacing.bytes_left > 0):
                    break
                link.framed += link.framer.feed(bytes(link.unread[:_SLICE_BYTES]))
                del link.unread[:_SLICE_BYTES]
                pacing.bytes_left -= _SLICE_BYTES
                continue
            message = link.framed[0]
            msg_type = "" if isinstance(message, Garbled) else message.type
            if must_answer and msg_type in _BARRIERS:
                break
            self._receive(link, link.framed.popleft(), now)
            must_answer |= msg_type not in (msg_types.HEARTBEAT, msg_types.TEST_REQUEST)
            pacing.share -= 1 if msg_type in ("D", "F") else OTHER
        pacing.charge_orders(OTHER * self._reader.new_shapes, now)
        link.left_unread_at = now.monotonic if link.has_unread else inf
        pacing.is_busy |= share > 0 and link.has_unread
        link.session.tick(now)  # here, so that what a disconnect cancels is sent and reported
        self._drain(link, now)
        if link.lost and (not link.has_unread or pacing.may_read_at > now.monotonic):
            self._drop(link.lost, now)

    def finish(self, has_room: bool, now: Instant) -> Output:
        """Call once the turn's reports are made."""
        self._has_room = has_room
        self._follow_schedule(now)
        if (link := self._link) and link.session.is_resending and has_room:
            link.session.resend_more(now)
            self._drain(link, now)
        if (link := self._link) and self._can_send(link):
            if self._queue.new or self._queue.has_unsent:
                self._send_reports(link, now)
            if now.monotonic >= link.receipts.due:
                link.receipts.ask(link.session, now)
                self._drain(link, now)
        elif self._queue.new:
            self._output.entries += self._queue.keep(link is None, now)
        output, self._output = self._output, Output()
        return output

    def _send_reports(self, link: ClientLink, now: Instant) -> None:
        """They hold no secret, so the journal has them as they are."""
        entries, data = self._queue.send(link.session, now)
        self._output.entries += entries
        self._output.data += data
        for message in data:
            self._log.add(self._name, "out", message, now.utc)
        link.receipts.mind_reports(now)

    def _can_send(self, link: ClientLink) -> bool:
        session = link.session
        return self._has_room and session.logged_on and not (session.is_resending or link.lost)

    @property
    def deadline(self) -> float:
        if self._cancels.keys:
            return -inf
        if not (link := self._link):
            return self._reset_due
        deadline = min(link.session.deadline, self._reset_due)
        if link.has_unread:
            deadline = min(deadline, self._pacing.may_read_at)
        if self._can_send(link):
            return -inf if self._queue.has_unsent else min(deadline, link.receipts.due)
        return -inf if link.session.is_resending and self._has_room else deadline

    # What the client sends

    def _receive(self, link: ClientLink, message: Message | Garbled, now: Instant) -> None:
        if isinstance(message, Garbled):
            link.session.garbled(message.reason, now)
            self._on_lost_request(link)
        else:
            self._log.add(self._name, "in", self.plan.redactor.inbound(message)[1], now.utc)
            was_whole = link.session.logged_on and not link.session.gap_open
            link.session.receive(message, now)
            if was_whole and link.session.gap_open:
                self._on_lost_request(link)
            self._pacing.share -= excess(message)
        if not self._drain(link, now, message):
            self._pacing.charge_other(message, now)
        elif isinstance(message, Message) and message.type in ("D", "G"):  # a cancel is free
            self._pacing.charge_orders(1, now)
        if link.session.holds_logout and link is self._link:
            link.receipts.before_logout(link.session, now)
            self._drain(link, now)

    def _on_lost_request(self, link: ClientLink) -> None:
        """It may have been a ResendRequest, and some engines answer a TestRequest inside a gap."""
        link.receipts.trusts_answers = False
        self._queue.mark_unread(1)

    def _drain(
        self, link: ClientLink, now: Instant, cause: Message | Garbled | None = None
    ) -> bool:
        """Returns whether the message that caused all this was one that we want."""
        is_wanted, output = False, self._output
        while link is self._link and (events := link.session.take()):
            for event in events:
                if type(event) is fix.Transmit:
                    masked = self.plan.redactor.outbound(event.data, event.msg_type)
                    self._log.add(self._name, "out", masked, now.utc)
                    output.data.append(event.data)
                    if event.msg_type == msg_types.REJECT and _is_of_resend_request(event.data):
                        self._on_lost_request(link)
                elif type(event) is fix.Delivered:
                    is_wanted |= self._deliver(link, event.message, now)
                elif type(event) is fix.TestAnswered:
                    is_wanted |= self._on_receipt(link, event.test_id, cause, now)
                else:
                    self._on_session_event(link, event, now)
        return is_wanted

    def _deliver(self, link: ClientLink, message: Message, now: Instant) -> bool:
        self._pacing.share -= excess(message)  # again, as it may have waited behind a gap
        try:
            if message.type in _REJECTS:
                self._on_reject(link, message, now)
            elif message.is_cut:
                text = f"BodyLength (9) is over {REQUEST_BYTES_MAX:,} bytes"
                reason = RejectReason.VALUE_OUT_OF_RANGE
                link.session.reject(message, reason, tags.BODY_LENGTH, text, now)
            else:
                self.has_asked = True
                return self._requests.handle(message, link.clock, now)
        except UnreadableRequest as unreadable:
            link.session.reject(message, *unreadable.fault, now)
        except Exception as error:  # it would be resent, and fail again, at every start
            words = self.alert_bug(error, "a message of this client", now)
            self._writer.business_reject(message, "0", f"{words}. Its outcome is unknown")
        return False

    def alert_bug(self, error: Exception, what: str, now: Instant) -> str:
        if isinstance(error, StoreError):
            raise error
        logging.getLogger("fixsafe").error("client %s: a bug", self._name, exc_info=error)
        words = f"fixsafe failed on {what} ({type(error).__name__}); please report that"
        self._note(words, now, alert=True)
        return words

    def _on_reject(self, link: ClientLink, message: Message, now: Instant) -> None:
        link.rejects += 1
        if link.rejects.bit_count() == 1:  # ever more rarely
            get, scrub = message.values.get, self.plan.redactor.scrub
            words = " ".join(f"{tag}={text}" for tag in _REJECT_TAGS if (text := get(tag)))
            text = (
                f"the client has rejected a message ({link.rejects} so far), so it may not know "
                f"how an order stands: {quote(scrub(words))}. "
                f"See `fixsafe log --session {self._name}`"
            )
            self._note(text, now, alert=True)

    def _on_receipt(
        self, link: ClientLink, test_id: str, answer: Message | Garbled | None, now: Instant
    ) -> bool:
        if (asked_at := link.receipts.answered(test_id)) is None:
            return False
        if isinstance(answer, Message) and answer.get(tags.TEST_REQ_ID) == test_id:
            sent = parse_utc(answer.values.get(tags.SENDING_TIME, "")) or now.utc
            link.clock.mind_answer(sent, asked_at, now)
        return True

    def _on_session_event(self, link: ClientLink, event: fix.Event, now: Instant) -> None:
        match event:
            case fix.LogonAccepted():
                sent = parse_utc(event.message.values[tags.SENDING_TIME]) or now.utc
                link.clock.mind_arrival(sent, now)
                self._requests.mind_logon(event.message)
                link.has_logged_on, self._is_alerted = True, False
                link.receipts.mind_reports(now)
                self.state, self.reason = "ready", None
                self._note(f"ready: it has logged on from {link.peer}", now)
            case fix.NumbersReset():
                link.receipts.forget(now)
            case fix.ResendAsked():
                self._queue.mark_unread(event.begin)
                link.receipts.forget(now)
            case fix.Notice():
                link.notices += 1
                if link.notices <= NOTICES_LOGGED or link.notices.bit_count() == 1:
                    self._output.notices.append(self.plan.redactor.scrub(event.text))
            case fix.Close():
                self._on_close(link, event, now)

    def _on_close(self, link: ClientLink, close: fix.Close, now: Instant) -> None:
        reason = self.plan.redactor.scrub(close.reason).replace("the peer", "the client")
        if close.cause is fix.Cause.OURS_TOO_LOW:  # it has talked to the venue, or a later store
            self.record.behind_until = now.utc
            self.record.sequence.distrust()
        is_stuck = close.cause in (fix.Cause.OURS_TOO_LOW, fix.Cause.THEIRS_TOO_LOW)
        if is_stuck:
            reason += (
                f". If it has started afresh, run `fixsafe session reset {self._name}`, and give "
                f"{self.plan.config.key('schedule')} its reset; else use `fixsafe session set-seq`"
            )
        is_news = (is_stuck or not link.has_logged_on) and not self._is_alerted
        self._is_alerted |= is_news
        self._drop(reason, now, alert=is_news)

    # Changes of state

    def _drop(self, reason: str, now: Instant, alert: bool = False) -> None:
        if not (link := self._link):
            return
        self._link, self._output.hang_up = None, True
        self._enter(
            "disconnected", self._why_resting() if self.record.logged_out else reason, now, alert
        )
        if link.has_logged_on:
            self.mind_disconnect(now)

    def mind_disconnect(self, now: Instant) -> None:
        """Call at a start too, as the last run's connection is gone."""
        if self.plan.config.settings.cancel_on_disconnect and (count := self._cancels.begin()):
            self._cancels.ask(count if self.is_leaving else ORDERS_PER_TURN_MAX, now)
            self._note(f"cancel_on_disconnect: cancels asked for: {count}", now)

    def _enter(
        self, state: SessionState, reason: str | None, now: Instant, alert: bool = False
    ) -> None:
        self.state, self.reason = state, reason
        self._note(f"{state}: {reason}", now, alert)

    def _note(self, text: str, now: Instant, alert: bool = False) -> None:
        entry = SessionEntry(now.utc, 0, self._name, self.state, text, alert, "client")
        self._output.entries.append(entry)


def _is_of_resend_request(reject: bytes) -> bool:
    return split(reject).get(tags.REF_MSG_TYPE) == msg_types.RESEND_REQUEST
