"""The first message from the peer, which opens the session or ends the connection."""

from typing import NamedTuple

from fixsafe.instant import Instant
from fixsafe.session.checks import frame_problem, header_fault, out_of_range, quote, unreadable
from fixsafe.session.events import Cause, Close, LogonAccepted
from fixsafe.session.logout import ours_too_low, read_logout, theirs_too_low, too_low_text
from fixsafe.session.outbox import Outbox
from fixsafe.session.settings import Role
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import Message, whole_number
from fixsafe.wire.validation import Fault, validate

HEARTBEAT_MAX = 86_400


class Opened(NamedTuple):
    heartbeat: int
    uncounted: int | None  # the Logon's number, if it was too high
    resend_is_coming: bool  # both sides sent 789, so a gap is filled unasked


def receive_first(message: Message, out: Outbox, now: Instant, *, reset: bool) -> Opened | Close:
    initiator = out.settings.role is Role.INITIATOR
    if message.type != msg_types.LOGON:
        return _receive_other(message, out, now)
    if problem := _logon_problem(message, out, now, reset=reset):
        if initiator:  # an acceptor tells a stranger nothing, and spends no number on one
            out.logout(problem, now)
        return Close(f"the peer's Logon is invalid: {problem}", Cause.PROTOCOL)

    numbers = out.numbers
    seq = int(message.values[tags.MSG_SEQ_NUM])
    their_next_in = whole_number(message.get(tags.NEXT_EXPECTED_MSG_SEQ_NUM))
    peer_resets = message.get(tags.RESET_SEQ_NUM_FLAG) == "Y"
    if not initiator and (reset or peer_resets):
        out.reset_numbers(asked=reset)
    elif initiator and peer_resets and not reset:
        out.reset_numbers(asked=False)
        numbers.next_out = 2  # the Logon that we sent stands for number 1
        their_next_in = None  # it may count in either numbering

    if out.settings.numbering == "resume" and seq == 1:
        numbers.next_in = max(numbers.next_in, 2)
        out.events.append(LogonAccepted(1, message))
        return Opened(out.settings.heartbeat, None, False)
    if seq < numbers.next_in:
        out.logout(too_low_text(seq, numbers.next_in), now)
        return theirs_too_low(seq, numbers.next_in)
    if their_next_in and their_next_in > numbers.next_out:
        close = ours_too_low(their_next_in, numbers.next_out - 1)
        text = f"expecting {numbers.next_out} at most but received {their_next_in}"
        out.logout(f"NextExpectedMsgSeqNum too high, {text}", now)
        return close

    in_sequence = seq == numbers.next_in
    if in_sequence:
        numbers.next_in += 1
    peer_is_behind = their_next_in is not None and their_next_in < numbers.next_out
    heartbeat = out.settings.heartbeat
    if not initiator:
        heartbeat = int(message.values[tags.HEART_BT_INT])
        out.logon(heartbeat, now, reset=peer_resets)
    logon_seq = numbers.next_out - 1
    out.events.append(LogonAccepted(logon_seq, message))
    if their_next_in and peer_is_behind:
        out.serve_resend(their_next_in, logon_seq, now)
    both_use_789 = out.settings.next_expected and bool(their_next_in)
    return Opened(heartbeat, None if in_sequence else seq, both_use_789)


def _receive_other(message: Message, out: Outbox, now: Instant) -> Close:
    refusal = message.type in (msg_types.LOGOUT, msg_types.REJECT)
    if out.settings.role is Role.ACCEPTOR or not refusal:
        reason = f"the peer's first message is of type {quote(message.type)}, not a Logon"
        return Close(reason, Cause.PROTOCOL)
    # No Logout in reply: each number that we spend creeps towards the one that the peer expects.
    in_sequence = whole_number(message.get(tags.MSG_SEQ_NUM)) == out.numbers.next_in
    close = read_logout(message, out.numbers, Cause.REFUSED, "the peer refused our Logon")
    if in_sequence and not frame_problem(message, out.settings):
        out.numbers.next_in += 1
    return close


def _logon_problem(message: Message, out: Outbox, now: Instant, *, reset: bool) -> str | None:
    settings = out.settings
    if problem := frame_problem(message, settings):
        return problem
    fault = header_fault(message, settings, now.utc)
    if not fault and settings.strict:
        fault = validate(message, settings.strict)
    if not fault and settings.role is Role.ACCEPTOR:
        fault = _terms_fault(message, out)
    if fault:
        return fault.text
    seq = int(message.values[tags.MSG_SEQ_NUM])
    peer_resets = message.get(tags.RESET_SEQ_NUM_FLAG) == "Y"
    if peer_resets and seq != 1:
        return f"ResetSeqNumFlag (141) is set, but MsgSeqNum (34) is {seq}, not 1"
    # Some venues follow a reset without saying 141=Y, so the number decides.
    if reset and settings.role is Role.INITIATOR and seq != 1:
        return f"the reset was not followed: MsgSeqNum (34) is {seq}, not 1"
    return None


def _terms_fault(message: Message, out: Outbox) -> Fault | None:
    heartbeat = whole_number(message.get(tags.HEART_BT_INT))
    if heartbeat is None:
        return unreadable(message, tags.HEART_BT_INT)
    if heartbeat > HEARTBEAT_MAX:
        return out_of_range(tags.HEART_BT_INT)
    if out.version.needs_appl_ver_id and not message.get(tags.DEFAULT_APPL_VER_ID):
        return unreadable(message, tags.DEFAULT_APPL_VER_ID)
    return None
