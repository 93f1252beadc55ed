"""One connection's state machine. Every change of state is made in this file."""

from math import inf

from msgspec.structs import replace

from fixsafe.errors import WrongState
from fixsafe.instant import Instant
from fixsafe.session.admin import is_poss_dup, process
from fixsafe.session.checks import FATAL, frame_problem, header_fault
from fixsafe.session.events import Cause, Close, Delivered, Event
from fixsafe.session.gap import REQUESTS_MAX, Gap, Held
from fixsafe.session.logon import receive_first
from fixsafe.session.logout import LINGER, read_logout, theirs_too_low, too_low_text
from fixsafe.session.outbox import Outbox, SentMessages
from fixsafe.session.settings import Role, SeqNums, Settings
from fixsafe.session.states import (
    Active,
    AwaitingLogon,
    Closed,
    Confirming,
    Established,
    LoggingOut,
    State,
)
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import NUMBER_MAX, Message, whole_number
from fixsafe.wire.validation import Fault

PROBE_ID = "TEST"  # the TestReqID that we send into a silence


class Session:
    """The session layer for one connection. Call its methods, then act on what `take` returns.

    With `reset`, both numbers start again from 1. Without a `history`, every ResendRequest is
    answered by a gap fill.
    """

    def __init__(
        self,
        settings: Settings,
        numbers: SeqNums,
        now: Instant,
        *,
        reset: bool = False,
        history: SentMessages | None = None,
    ) -> None:
        self._settings = settings
        self._numbers = numbers
        self._out = Outbox(settings, numbers, history, now)
        self._state: State = AwaitingLogon(now.monotonic + settings.logon_timeout, reset)
        self.held_back = 0.0  # for how many seconds in all its owner has left messages unread
        self._garbled_count = 0
        self._reset_echo_until = -inf
        self._abandoned: Gap | None = None  # by a reset, while messages still wait behind it
        if settings.role is Role.INITIATOR:
            if reset:
                self._out.reset_numbers(asked=True)
            elif settings.numbering == "resume":
                numbers.next_out, numbers.epoch = 1, numbers.epoch + 1
            self._out.logon(settings.heartbeat, now, reset=reset)

    @property
    def logged_on(self) -> bool:
        return isinstance(self._state, Active)

    @property
    def closed(self) -> bool:
        return isinstance(self._state, Closed)

    @property
    def gap_open(self) -> bool:
        return isinstance(self._state, Established) and self._state.gap is not None

    @property
    def is_releasing(self) -> bool:
        """Held messages are due, so call `release_more` before the next `receive`."""
        if not isinstance(self._state, Established):
            return False
        gap = self._state.gap
        return bool(self._abandoned or (gap and gap.is_due(self._numbers.next_in)))

    @property
    def is_resending(self) -> bool:
        return self._out.owed is not None

    @property
    def holds_logout(self) -> bool:
        """The peer has logged out, and waits for `confirm_logout`."""
        return isinstance(self._state, Confirming) and self._state.gap is None

    @property
    def deadline(self) -> float:
        """The monotonic time at which `tick` is next needed; infinite if never."""
        state = self._state
        if not isinstance(state, Active):
            return state.deadline
        deadline = min(self._out.sent_at + state.interval, state.silence_deadline)
        return min(deadline, state.gap.deadline) if state.gap else deadline

    def take(self) -> list[Event]:
        """Everything that has happened since the last call, in order."""
        events, self._out.events = self._out.events, []
        return events

    # What the owner asks for

    def send(self, msg_type: str, body: str, now: Instant, *, poss_resend: bool = False) -> int:
        """Send a body made by `render`, and return its sequence number."""
        self._require_logon()
        return self._out.send(msg_type, f"97=Y\x01{body}" if poss_resend else body, now)

    def send_kept(
        self, messages: list[tuple[str, str]], now: Instant, *, poss_resend: bool
    ) -> list[bytes]:
        """MsgTypes with bodies that the `history` has already. The owner writes what it returns."""
        self._require_logon()
        assert not self._out.events, "those would have to be written first"
        return self._out.send_kept(messages, "97=Y\x01" if poss_resend else "", now)

    def test_request(self, test_id: str, now: Instant) -> int:
        if not self.holds_logout:
            self._require_logon()
        return self._out.test_request(test_id, now)

    def resend_request(self, begin: int, end: int, now: Instant) -> None:
        self._require_logon()
        self._out.resend_request(begin, end, now)

    def resend_more(self, now: Instant) -> None:
        if isinstance(self._state, Established):
            self._out.resend_more(now)

    def confirm_logout(self, now: Instant) -> None:
        if isinstance(self._state, Confirming):
            self._end("", self._state.close, now)

    def reject(
        self, message: Message, reason: int, tag: int | None, text: str, now: Instant
    ) -> None:
        """Reject a delivered message, unless the connection has closed since."""
        if isinstance(self._state, Established):
            self._out.reject(message, reason, tag, text, now)

    def logout(self, text: str, now: Instant) -> None:
        """Begin to log out. `Close` follows the peer's reply, or `logout_timeout`."""
        match self._state:
            case AwaitingLogon():
                self._close(Close("we hung up before the logon was complete", Cause.LOGOUT))
            case Active(gap=gap):
                self._out.logout(text, now)
                self._state = LoggingOut(now.monotonic + self._settings.logout_timeout, gap)

    def _require_logon(self) -> None:
        if not isinstance(self._state, Active):
            raise WrongState("The session is not logged on. Wait for its logon, then try again.")

    # Time

    def tick(self, now: Instant) -> None:
        if now.monotonic < self.deadline:
            return
        match self._state:
            case AwaitingLogon():
                reason = f"no Logon came from the peer within {self._settings.logon_timeout:g} s"
                self._close(Close(reason, Cause.TIMEOUT))
            case Active() as state:
                self._tick_active(state, now)
            case LoggingOut():
                self._close(Close("we logged out, and the peer did not confirm it", Cause.LOGOUT))
            case Confirming(close=close):
                self._end("", close, now)

    def _tick_active(self, state: Active, now: Instant) -> None:
        if now.monotonic >= state.silence_deadline:
            if state.probed_at is not None:
                silence = now.monotonic - state.received_at
                reason = f"the peer was silent for {silence:.1f} s, and ignored a TestRequest"
                self._close(Close(reason, Cause.TIMEOUT))
                return
            self._out.test_request(PROBE_ID, now)
            state.probed_at = now.monotonic
        if state.gap and now.monotonic >= state.gap.deadline:
            if state.gap.requests >= REQUESTS_MAX:
                text = f"{REQUESTS_MAX} requests did not bring message {self._numbers.next_in}"
                self._end(text, Close(f"the peer does not resend: {text}", Cause.TIMEOUT), now)
                return
            self._ask(state.gap, now)
        if now.monotonic >= self._out.sent_at + state.interval:
            self._out.heartbeat(None, now)

    # What the peer sends

    def garbled(self, reason: str, now: Instant) -> None:
        """Note bytes that were no message. The next good message reveals any gap."""
        if isinstance(self._state, AwaitingLogon):
            self._close(Close(f"the peer's first message is garbled: {reason}", Cause.PROTOCOL))
        elif isinstance(self._state, Established):
            self._garbled_count += 1
            if self._garbled_count.bit_count() == 1:  # ever more rarely, so a flood fills no log
                self._out.notice(
                    f"dropped a garbled message ({self._garbled_count} so far): {reason}"
                )

    def receive(self, message: Message, now: Instant) -> None:
        state, settings, numbers = self._state, self._settings, self._numbers
        if isinstance(state, Closed):
            return
        if isinstance(state, AwaitingLogon):
            self._receive_first(state, message, now)
            return
        if isinstance(state, Active):
            state.received_at, state.probed_at = now.monotonic, None
        fault = header_fault(message, settings, now.utc, self.held_back)
        if isinstance(state, Active) and state.resuming and self._resume(state, message, now):
            return
        if (
            message.values.get(tags.MSG_SEQ_NUM) == str(numbers.next_in)
            and message.values[tags.BEGIN_STRING] == settings.begin_string
            and message.type not in msg_types.SESSION_ONLY
            and not (fault or state.gap or settings.strict)
        ):  # nearly every message
            numbers.next_in += 1
            self._out.events.append(Delivered(message))
        elif problem := frame_problem(message, settings):
            self._end(problem, Close(f"the peer's {problem}", Cause.PROTOCOL), now)
        else:
            expected = numbers.next_in
            self._route(state, message, fault, now)
            if numbers.next_in > expected:
                self._advance(message, now)

    def _receive_first(self, state: AwaitingLogon, message: Message, now: Instant) -> None:
        outcome = receive_first(message, self._out, now, reset=state.reset)
        if isinstance(outcome, Close):
            self._close(outcome)
            return
        resuming = self._settings.numbering == "resume"
        self._state = active = Active(outcome.heartbeat, now.monotonic, resuming=resuming)
        if outcome.uncounted is not None:
            self._hold(active, outcome.uncounted, None, now, ask=not outcome.resend_is_coming)

    def _resume(self, state: Active, message: Message, now: Instant) -> bool:
        """The first message after the Logon. True if it only named the peer's next number."""
        state.resuming, numbers = False, self._numbers
        names = message.type == msg_types.SEQUENCE_RESET and not is_poss_dup(message)
        theirs = whole_number(message.get(tags.NEW_SEQ_NO if names else tags.MSG_SEQ_NUM))
        if not theirs:
            return False
        if theirs < numbers.next_in:
            self._out.notice("the peer has started its numbers again")
            numbers.next_in = 2
        if names and theirs > numbers.next_in:
            state.gap = Gap(theirs - 1, inf)
            self._ask(state.gap, now)
        return names

    def _route(
        self, state: Established, message: Message, fault: Fault | None, now: Instant
    ) -> None:
        """Decide by its number and type whether a message is acted on now, later or never."""
        out, expected = self._out, self._numbers.next_in
        seq = int(message.values[tags.MSG_SEQ_NUM])
        fresh_type = None if is_poss_dup(message) else message.type
        if fault and fault.reason in FATAL:
            if seq == expected:
                self._count(message, fault, now)
            else:
                out.reject(message, *fault, now)
            self._end(fault.text, Close(f"the peer's {fault.text}", Cause.PROTOCOL), now)
        elif fresh_type == msg_types.LOGOUT:
            self._receive_logout(state, message, seq, now)
        elif fresh_type == msg_types.LOGON and _resets(message, seq) and not fault:
            self._follow_reset(state, now)
        elif message.type == msg_types.SEQUENCE_RESET and message.get(tags.GAP_FILL_FLAG) != "Y":
            process(message, fault, out, now)  # its own number means nothing
        elif seq == expected:
            self._count(message, fault, now)
        elif fresh_type == msg_types.RESEND_REQUEST:
            process(message, fault, out, now)  # at once, or two sides with gaps would both wait
            if seq > expected:
                self._hold(state, seq, None, now)
        elif seq > expected and self._settings.numbering == "no-resend":
            self._count(message, fault, now)
            text = f"the peer's messages {expected} to {seq - 1} were lost, and cannot be resent"
            self._end(text, Close(text, Cause.PROTOCOL), now)
        elif seq > expected:
            self._hold(state, seq, Held(message, fault), now)
        elif not is_poss_dup(message):
            self._end(too_low_text(seq, expected), theirs_too_low(seq, expected), now)
        elif fault:
            out.reject(message, *fault, now)

    def _count(self, message: Message, fault: Fault | None, now: Instant) -> None:
        self._numbers.next_in += 1
        process(message, fault, self._out, now)

    def _follow_reset(self, state: Established, now: Instant) -> None:
        if self._numbers.next_in == 2 and now.monotonic < self._reset_echo_until:
            return  # it answers our answer to its reset, and both would go on for ever
        self._reset_echo_until = now.monotonic + self._settings.logon_timeout
        if state.gap:
            self._out.notice(f"a reset put message {self._numbers.next_in} beyond recovery")
            abandoned, state.gap = state.gap, None
            self._release_abandoned(abandoned, now)
        self._out.reset_numbers(asked=False)
        self._numbers.next_in = 2
        heartbeat = state.heartbeat if isinstance(state, Active) else self._settings.heartbeat
        self._out.logon(heartbeat, now, reset=True)

    # Gaps

    def _hold(
        self, state: Established, seq: int, held: Held | None, now: Instant, *, ask: bool = True
    ) -> None:
        if state.gap is None:
            state.gap = Gap(seq, now.monotonic + self._settings.resend_timeout)
            if ask:
                self._ask(state.gap, now)
        had_room = not state.gap.dropped
        state.gap.hold(seq, held)
        if had_room and state.gap.dropped:
            self._out.notice(f"too much waits behind the gap; will fetch again from {seq} on")

    def _ask(self, gap: Gap, now: Instant) -> None:
        begin, batch = self._numbers.next_in, self._settings.resend_batch
        self._out.notice(f"asking the peer to resend its messages from {begin} on")
        gap.asked_to = min(gap.highest, begin + batch - 1) if batch else gap.highest
        self._out.resend_request(begin, gap.asked_to if batch else 0, now)
        gap.requests += 1
        gap.deadline = now.monotonic + self._settings.resend_timeout

    def _advance(self, message: Message, now: Instant) -> None:
        """`message` has raised the expected number: act on the held ones whose turn it is."""
        gap = self._state.gap if isinstance(self._state, Established) else None
        # Only a resend buys time. Live traffic below one stray number would buy it for ever.
        if gap and (is_poss_dup(message) or message.type == msg_types.SEQUENCE_RESET):
            gap.requests = 0
            gap.deadline = now.monotonic + self._settings.resend_timeout
        self.release_more(now)

    def release_more(self, now: Instant) -> None:
        state, numbers = self._state, self._numbers
        if self._abandoned:
            self._release_abandoned(self._abandoned, now)
        if not isinstance(state, Established) or (gap := state.gap) is None:
            return
        # Those that a gap fill has jumped over are acted on too: the peer did send them.
        while released := gap.release(numbers.next_in):
            seq, held = released
            numbers.next_in = max(numbers.next_in, seq + 1)
            if held:
                process(*held, self._out, now)
            if self._settings.releases_singly and self.is_releasing:
                return
        if numbers.next_in > gap.highest:
            state.gap = None
            if isinstance(state, Confirming):
                self._end("", state.close, now)
        elif numbers.next_in > gap.asked_to:
            self._ask(gap, now)  # a later hole, which our request may have come too early for

    def _release_abandoned(self, gap: Gap, now: Instant) -> None:
        """The peer did send these, and will not send them again."""
        self._abandoned = None
        while released := gap.release(NUMBER_MAX):
            if (held := released[1]) and held.message.type not in msg_types.SESSION_ONLY:
                process(*held, self._out, now)
            if self._settings.releases_singly and gap.is_due(NUMBER_MAX):
                self._abandoned = gap
                return

    # Endings

    def _receive_logout(self, state: Established, message: Message, seq: int, now: Instant) -> None:
        summary = "we logged out" if isinstance(state, LoggingOut) else "the peer logged out"
        close = read_logout(message, self._numbers, Cause.LOGOUT, summary)
        is_asked = isinstance(state, Active) and close.cause is Cause.LOGOUT
        deadline = now.monotonic + self._settings.logout_timeout
        if seq == self._numbers.next_in:
            self._numbers.next_in += 1
            if is_asked and self._settings.holds_logout:
                self._state = Confirming(deadline, None, replace(close, linger=LINGER))
                return
        elif (
            seq > self._numbers.next_in
            and is_asked
            and self._settings.fetch_before_logout
            and self._settings.numbering != "no-resend"
        ):
            self._out.notice(f"{close.reason}; fetching its missing messages first")
            self._hold(state, seq, None, now)
            self._state = Confirming(deadline, state.gap, replace(close, linger=LINGER))
            return
        if not isinstance(state, LoggingOut):
            close = replace(close, linger=LINGER)
        self._end("", close, now)

    def _end(self, text: str, close: Close, now: Instant) -> None:
        """Send our Logout, unless it has gone already, and close."""
        if not isinstance(self._state, LoggingOut):
            self._out.logout(text, now)
            close = replace(close, linger=close.linger or self._settings.logout_timeout)
        self._close(close)

    def _close(self, close: Close) -> None:
        self._state = Closed()
        self._out.events.append(close)


def _resets(logon: Message, seq: int) -> bool:
    return seq == 1 and logon.get(tags.RESET_SEQ_NUM_FLAG) == "Y"
