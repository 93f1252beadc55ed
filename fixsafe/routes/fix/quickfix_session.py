"""QuickFIX as a route's session layer: it numbers, heartbeats, asks for gaps and fills them.

This file turns what it does into the native layer's events, and keeps from it the few messages on
which it would skip a report or spend a number.
"""

from collections.abc import Container
from math import inf

from fixsafe import session as fix
from fixsafe.errors import WrongState
from fixsafe.instant import Instant
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.routes.fix.quickfix_binding import Initiator
from fixsafe.session.admin import is_poss_dup
from fixsafe.session.checks import frame_problem, header_fault, quote
from fixsafe.session.gap import REQUESTS_MAX, Gap, Held
from fixsafe.session.logout import ours_too_low, read_logout, theirs_too_low
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import NUMBER_MAX, SOH, Message, encode, render, split, whole_number
from fixsafe.wire.validation import Fault, RejectReason

# QuickFIX is shown only the session's fields. It would reject a report over an empty value, or over
# a group that its dictionary does not list, and the fill in that report is real all the same.
_NUMBER_TAGS = frozenset({7, 16, 34, 36, 108, 789})
_SHOWN_TAGS = (34, 43, 52, 122, 7, 16, 36, 108, 112, 123, 141, 789, 1137)


class QuickFixSession:
    def __init__(self, plan: FixPlan, numbers: fix.SeqNums, now: Instant, reset: bool) -> None:
        self._settings = plan.settings
        self._numbers = numbers
        self._asked_for_reset = reset
        self._events: list[fix.Event] = []
        self._gap: Gap | None = None
        self._has_logon = self._leaving = self._closed = False
        self._give_up_at = now.monotonic + plan.settings.logon_timeout
        self._tick_at = now.monotonic
        if reset:
            self._reset_numbers(asked=True)
        self._engine = Initiator(plan.settings, numbers, reset)
        self._logon_seq = numbers.next_out
        self.tick(now)

    @property
    def logged_on(self) -> bool:
        return self._has_logon and not (self._leaving or self._closed)

    @property
    def gap_open(self) -> bool:
        return self._gap is not None

    @property
    def deadline(self) -> float:
        if self._closed:
            return inf
        return min(self._tick_at, self._give_up_at, self._gap.deadline if self._gap else inf)

    def take(self) -> list[fix.Event]:
        events, self._events = self._events, []
        return events

    def send(self, msg_type: str, body: str, now: Instant, *, poss_resend: bool = False) -> int:
        if not self.logged_on:  # QuickFIX would take the message, and call that success
            raise WrongState("The session is not logged on. Wait for its logon, then try again.")
        seq = self._numbers.next_out
        self._engine.send(msg_type, f"97=Y{SOH}{body}" if poss_resend else body)
        self._collect()
        return seq

    def test_request(self, test_id: str, now: Instant) -> int:
        return self.send(msg_types.TEST_REQUEST, render([(tags.TEST_REQ_ID, test_id)]), now)

    def resend_request(self, begin: int, end: int, now: Instant) -> None:
        fields = [(tags.BEGIN_SEQ_NO, str(begin)), (tags.END_SEQ_NO, str(end))]
        self.send(msg_types.RESEND_REQUEST, render(fields), now)

    def logout(self, text: str, now: Instant) -> None:
        self._leaving, self._give_up_at = True, now.monotonic + self._settings.logout_timeout
        self._engine.logout(text)
        self._collect()

    def tick(self, now: Instant) -> None:
        if now.monotonic < self.deadline:
            return
        if now.monotonic >= self._give_up_at and self._leaving:
            self._close("we logged out, and the peer did not confirm it", fix.Cause.LOGOUT)
        elif now.monotonic >= self._give_up_at:
            reason = f"no Logon came from the peer within {self._settings.logon_timeout:g} s"
            self._close(reason, fix.Cause.TIMEOUT)
        elif self._gap and now.monotonic >= self._gap.deadline:  # QuickFIX asks once for each logon
            reason = f"the peer does not resend its message {self._numbers.next_in}"
            self._close(reason, fix.Cause.TIMEOUT)
        else:
            self._tick_at = (
                now.monotonic + 1.001 - now.utc % 1
            )  # it counts the clock's whole seconds
            self._engine.tick()
            self._collect()
            if self._engine.has_ended:
                self._close("the peer was silent, and ignored a TestRequest", fix.Cause.TIMEOUT)

    def garbled(self, reason: str, now: Instant) -> None:
        """After the logon, the next good message reveals any gap."""
        if not self._has_logon:
            self._close(f"the peer's first message is garbled: {reason}", fix.Cause.PROTOCOL)

    def receive(self, message: Message, now: Instant) -> None:
        if self._closed:
            return
        fault = header_fault(message, self._settings, now.utc)
        if problem := frame_problem(message, self._settings):
            self._close(f"the peer's {problem}", fix.Cause.PROTOCOL)
        elif message.type == msg_types.LOGON and fault:
            self._close(f"the peer's Logon is invalid: {fault.text}", fix.Cause.PROTOCOL)
        elif self._has_logon or message.type == msg_types.LOGON:
            self._pass_on(message, fault, now)
        else:
            self._receive_refusal(message)

    def _receive_refusal(self, message: Message) -> None:
        """QuickFIX would answer, and each number that it spends creeps towards the peer's."""
        if message.type not in (msg_types.LOGOUT, msg_types.REJECT):
            reason = f"the peer's first message is of type {quote(message.type)}, not a Logon"
            self._close(reason, fix.Cause.PROTOCOL)
            return
        numbers = self._numbers
        self._end(read_logout(message, numbers, fix.Cause.REFUSED, "the peer refused our Logon"))
        if int(message.values[tags.MSG_SEQ_NUM]) == numbers.next_in:
            numbers.next_in += 1

    def _pass_on(self, message: Message, fault: Fault | None, now: Instant) -> None:
        engine, numbers = self._engine, self._numbers
        seq = int(message.values[tags.MSG_SEQ_NUM])
        msg_type = _type_to_show(message, is_early=seq > numbers.next_in)
        hidden = self._prepare_for_logon(message) if msg_type == msg_types.LOGON else ()
        held, expected = Held(message, fault), numbers.next_in
        if seq > expected and _waits_its_turn(msg_type, message) and not self._hold(seq, held, now):
            return
        engine.receive(_session_part(message, msg_type, hidden))
        if engine.logged_on and not self._has_logon:
            self._has_logon, self._give_up_at = True, inf
            self._events.append(fix.LogonAccepted(self._logon_seq, message))
        ends = engine.has_ended or (engine.sent_logout and not self._leaving)
        close = self._explain_end(msg_type, held) if ends else None
        self._collect()
        if msg_type != msg_types.LOGOUT or seq == expected:  # it counts a Logout of any number
            numbers.next_in = engine.next_in
        if seq == expected < numbers.next_in:
            self._act_on(held)
        if self._gap and numbers.next_in > expected:
            self._advance(self._gap, message, now)
        if close:
            self._end(close)

    def _prepare_for_logon(self, logon: Message) -> Container[int]:
        """Follow a reset. Returns the tags that QuickFIX must not see."""
        if not logon.get(tags.NEXT_EXPECTED_MSG_SEQ_NUM):
            self._engine.ask_for_gaps()
        if logon.get(tags.RESET_SEQ_NUM_FLAG) != "Y" or (
            self._asked_for_reset and not self._has_logon
        ):
            return ()
        if self._gap:
            self._release(self._gap, NUMBER_MAX)
        self._gap, self._logon_seq = None, 1
        self._reset_numbers(asked=False)
        if self._has_logon:
            return (tags.NEXT_EXPECTED_MSG_SEQ_NUM,)  # it may count in either numbering
        # Our Logon stands for number 1. QuickFIX would send another, and the two sides could then
        # answer each other's resets for ever.
        self._numbers.next_out = 2
        self._engine.renumber(self._numbers)
        return (tags.NEXT_EXPECTED_MSG_SEQ_NUM, tags.RESET_SEQ_NUM_FLAG)

    def _hold(self, seq: int, held: Held, now: Instant) -> bool:
        """False if too much waits already. The message will then be fetched again."""
        gap = self._gap = self._gap or Gap(seq, self._gap_deadline(now))
        dropped = gap.dropped
        gap.hold(seq, held)
        return gap.dropped == dropped

    def _advance(self, gap: Gap, message: Message, now: Instant) -> None:
        self._release(gap, self._numbers.next_in - 1)
        if gap.highest < self._numbers.next_in:
            self._gap = None
        elif is_poss_dup(message):
            gap.deadline = self._gap_deadline(now)

    def _gap_deadline(self, now: Instant) -> float:
        return now.monotonic + REQUESTS_MAX * self._settings.resend_timeout

    def _release(self, gap: Gap, up_to: int) -> None:
        """Also those that a gap fill has jumped over, which QuickFIX forgets."""
        while released := gap.release(up_to):
            if held := released[1]:
                self._act_on(held)

    def _act_on(self, held: Held) -> None:
        message, fault = held
        if fault and (
            fault.reason is RejectReason.COMP_ID or message.type not in msg_types.REPORTS
        ):
            return
        if message.type not in msg_types.SESSION_ONLY:
            self._events.append(fix.Delivered(message))
        test_id = message.get(tags.TEST_REQ_ID)
        if test_id and message.type == msg_types.HEARTBEAT and not is_poss_dup(message):
            self._events.append(fix.TestAnswered(test_id))

    def _explain_end(self, msg_type: str, held: Held) -> fix.Close:
        """Why QuickFIX ended the session on this message, which `numbers` does not yet count."""
        (message, fault), numbers = held, self._numbers
        seq = int(message.values[tags.MSG_SEQ_NUM])
        their_next_in = whole_number(message.get(tags.NEXT_EXPECTED_MSG_SEQ_NUM)) or 0
        if fault:
            return fix.Close(f"the peer's {fault.text}", fix.Cause.PROTOCOL)
        if msg_type == msg_types.LOGOUT:
            summary = "we logged out" if self._leaving else "the peer logged out"
            return read_logout(message, numbers, fix.Cause.LOGOUT, summary)
        if seq < numbers.next_in:
            return theirs_too_low(seq, numbers.next_in)
        if msg_type == msg_types.LOGON and their_next_in > numbers.next_out:
            return ours_too_low(their_next_in, numbers.next_out - 1)
        reason = f"QuickFIX refused the peer's message {seq}, of type {quote(message.type)}"
        return fix.Close(reason, fix.Cause.PROTOCOL)

    def _collect(self) -> None:
        for data in self._engine.take():
            message = split(data)
            seq = int(message.values[tags.MSG_SEQ_NUM])
            is_gap_fill = message.type == msg_types.SEQUENCE_RESET
            if is_gap_fill and seq < (new_seq := int(message.values[tags.NEW_SEQ_NO])):
                self._events.append(fix.ResendAsked(seq, new_seq - 1, new_seq))
            self._events.append(fix.Transmit(data, seq, message.type))
        self._numbers.next_out = self._engine.next_out

    def _reset_numbers(self, *, asked: bool) -> None:
        self._numbers.next_in = self._numbers.next_out = 1
        self._numbers.epoch += 1
        self._events.append(fix.NumbersReset(asked))

    def _close(self, reason: str, cause: fix.Cause) -> None:
        self._end(fix.Close(reason, cause))

    def _end(self, close: fix.Close) -> None:
        self._closed = True
        self._events.append(close)


def _type_to_show(message: Message, *, is_early: bool) -> str:
    """A Heartbeat stands in for a message that is only to be counted in its turn."""
    if message.type == msg_types.REJECT and is_early:
        return msg_types.HEARTBEAT  # QuickFIX would count it in place of the missing message
    if is_poss_dup(message) and message.type in msg_types.SESSION_ONLY - {msg_types.SEQUENCE_RESET}:
        return msg_types.HEARTBEAT  # it would obey it; and an old ResendRequest proves nothing
    return message.type


def _waits_its_turn(msg_type: str, message: Message) -> bool:
    if msg_type == msg_types.SEQUENCE_RESET:
        return message.get(tags.GAP_FILL_FLAG) == "Y"
    return msg_type not in (msg_types.RESEND_REQUEST, msg_types.LOGOUT)


def _session_part(message: Message, msg_type: str, hidden: Container[int]) -> bytes:
    values = message.values
    fields = [
        (tags.MSG_TYPE, msg_type),
        # Without these, it would count the message whatever its number.
        (tags.SENDER_COMP_ID, values.get(tags.SENDER_COMP_ID) or "?"),
        (tags.TARGET_COMP_ID, values.get(tags.TARGET_COMP_ID) or "?"),
    ]
    for tag in _SHOWN_TAGS:
        value = None if tag in hidden else values.get(tag)
        if value and (tag not in _NUMBER_TAGS or whole_number(value) is not None):
            fields.append((tag, value))
    return encode(values[tags.BEGIN_STRING], render(fields))
