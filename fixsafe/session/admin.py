"""What a message does once its turn has come. Each handler returns the fault to reject it for."""

from collections.abc import Callable

from fixsafe.instant import Instant
from fixsafe.session.checks import out_of_range, unreadable
from fixsafe.session.events import Delivered, TestAnswered
from fixsafe.session.outbox import Outbox
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import Message, whole_number
from fixsafe.wire.validation import Fault, RejectReason, validate


def process(message: Message, header_fault: Fault | None, out: Outbox, now: Instant) -> None:
    """Deliver, obey or reject a message. The caller has counted it, if it is to be counted."""
    strict = out.settings.strict
    fault = header_fault or (validate(message, strict) if strict else None)
    if fault is None:
        if message.type not in msg_types.SESSION_ONLY:
            out.events.append(Delivered(message))
        elif not is_poss_dup(message) or message.type == msg_types.SEQUENCE_RESET:
            fault = _HANDLERS[message.type](message, out, now)
    elif (
        header_fault
        and fault.reason is not RejectReason.COMP_ID
        and message.type in msg_types.REPORTS
    ):
        # A Reject undoes no trade, and this number will never come again.
        out.events.append(Delivered(message))
    if fault:
        out.reject(message, *fault, now)


def is_poss_dup(message: Message) -> bool:
    return message.get(tags.POSS_DUP_FLAG) == "Y"


def _heartbeat(message: Message, out: Outbox, now: Instant) -> Fault | None:
    if test_id := message.get(tags.TEST_REQ_ID):
        out.events.append(TestAnswered(test_id))
    return None


def _test_request(message: Message, out: Outbox, now: Instant) -> Fault | None:
    if not (test_id := message.get(tags.TEST_REQ_ID)):
        return unreadable(message, tags.TEST_REQ_ID)
    out.heartbeat(test_id, now)
    return None


def _resend_request(message: Message, out: Outbox, now: Instant) -> Fault | None:
    if (begin := whole_number(message.get(tags.BEGIN_SEQ_NO))) is None:
        return unreadable(message, tags.BEGIN_SEQ_NO)
    if (end := whole_number(message.get(tags.END_SEQ_NO))) is None:
        return unreadable(message, tags.END_SEQ_NO)
    last_sent = out.numbers.next_out - 1
    if not 1 <= begin <= last_sent:
        return out_of_range(tags.BEGIN_SEQ_NO)
    if end in (0, out.version.no_end):
        end = last_sent
    if end < begin:
        return out_of_range(tags.END_SEQ_NO)
    out.serve_resend(begin, min(end, last_sent), now)
    return None


def _sequence_reset(message: Message, out: Outbox, now: Instant) -> Fault | None:
    if (new_seq := whole_number(message.get(tags.NEW_SEQ_NO))) is None:
        return unreadable(message, tags.NEW_SEQ_NO)
    expected = out.numbers.next_in
    gap_fill = message.get(tags.GAP_FILL_FLAG) == "Y"
    lowest = int(message.values[tags.MSG_SEQ_NUM]) + 1 if gap_fill else expected
    if new_seq < lowest:
        text = f"NewSeqNo (36) is {new_seq}, and must be at least {lowest}"
        return Fault(RejectReason.VALUE_OUT_OF_RANGE, None, text)
    if not gap_fill:
        lost = f"its messages {expected} to {new_seq - 1}" if new_seq > expected else "nothing"
        out.notice(f"the peer set its sequence number to {new_seq}, skipping {lost}")
    out.numbers.next_in = max(expected, new_seq)
    return None


def _logon(message: Message, out: Outbox, now: Instant) -> Fault | None:
    out.notice("ignored a second Logon")
    return None


_HANDLERS: dict[str, Callable[[Message, Outbox, Instant], Fault | None]] = {
    msg_types.HEARTBEAT: _heartbeat,
    msg_types.TEST_REQUEST: _test_request,
    msg_types.RESEND_REQUEST: _resend_request,
    msg_types.SEQUENCE_RESET: _sequence_reset,
    msg_types.LOGON: _logon,
}
