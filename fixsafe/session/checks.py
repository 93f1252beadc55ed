"""The checks that every inbound message gets, with a dictionary or without."""

from fixsafe.session.settings import Settings
from fixsafe.wire import msg_types, tags
from fixsafe.wire.message import Message, whole_number
from fixsafe.wire.timestamps import parse_utc
from fixsafe.wire.validation import Fault, RejectReason, field_fault

FATAL = frozenset({RejectReason.COMP_ID, RejectReason.SENDING_TIME})  # a Logout follows the Reject
QUOTE_CHARACTERS_MAX = 300

_NAMES = {
    tags.BEGIN_SEQ_NO: "BeginSeqNo",
    tags.END_SEQ_NO: "EndSeqNo",
    tags.MSG_TYPE: "MsgType",
    tags.NEW_SEQ_NO: "NewSeqNo",
    tags.SENDER_COMP_ID: "SenderCompID",
    tags.SENDING_TIME: "SendingTime",
    tags.TARGET_COMP_ID: "TargetCompID",
    tags.HEART_BT_INT: "HeartBtInt",
    tags.TEST_REQ_ID: "TestReqID",
    tags.ORIG_SENDING_TIME: "OrigSendingTime",
    tags.DEFAULT_APPL_VER_ID: "DefaultApplVerID",
}


def quote(text: str) -> str:
    """The peer's words, made safe for a log, a terminal or a field."""
    return repr(text[:QUOTE_CHARACTERS_MAX])


def unreadable(message: Message, tag: int) -> Fault:
    """The fault of a field that is needed and cannot be used."""
    reasons = {None: RejectReason.REQUIRED_TAG_MISSING, "": RejectReason.EMPTY_VALUE}
    return field_fault(reasons.get(message.get(tag), RejectReason.BAD_FORMAT), tag, _NAMES[tag])


def out_of_range(tag: int) -> Fault:
    return field_fault(RejectReason.VALUE_OUT_OF_RANGE, tag, _NAMES[tag])


def frame_problem(message: Message, settings: Settings) -> str | None:
    """Why this message cannot even be rejected, if so."""
    if (begin_string := message.values[tags.BEGIN_STRING]) != settings.begin_string:
        return f"BeginString (8) is {quote(begin_string)}, expected {settings.begin_string!r}"
    if whole_number(message.get(tags.MSG_SEQ_NUM)) is None:
        return "MsgSeqNum (34) is missing, or not a number of at most 18 digits"
    return None


def header_fault(
    message: Message, settings: Settings, utc: float, waited: float = 0.0
) -> Fault | None:
    """It may have `waited` so many seconds for us to read it."""
    values = message.values
    if values.get(tags.SENDER_COMP_ID) != settings.target_comp_id:
        return _comp_id_fault(message, tags.SENDER_COMP_ID, settings.target_comp_id)
    if values.get(tags.TARGET_COMP_ID) != settings.sender_comp_id:
        return _comp_id_fault(message, tags.TARGET_COMP_ID, settings.sender_comp_id)
    sent = parse_utc(values.get(tags.SENDING_TIME, ""))
    if sent is None:
        return unreadable(message, tags.SENDING_TIME)
    if not -settings.clock_margin <= utc - sent <= settings.clock_margin + waited:
        text = f"SendingTime (52) is {abs(sent - utc):.0f} s off the receiver's clock"
        return Fault(RejectReason.SENDING_TIME, None, f"{text}; check both clocks")
    if not message.type:
        return unreadable(message, tags.MSG_TYPE)
    # Engines differ on a gap fill's 122, and to reject the gap fill would leave the gap open.
    if values.get(tags.POSS_DUP_FLAG) == "Y" and message.type != msg_types.SEQUENCE_RESET:
        first_sent = parse_utc(values.get(tags.ORIG_SENDING_TIME, ""))
        if first_sent is None and settings.numbering != "resume":
            return unreadable(message, tags.ORIG_SENDING_TIME)
        if first_sent and first_sent > sent:
            text = "OrigSendingTime (122) is later than SendingTime (52)"
            return Fault(RejectReason.SENDING_TIME, None, text)
    return None


def _comp_id_fault(message: Message, tag: int, expected: str) -> Fault:
    if not (value := message.get(tag)):
        return unreadable(message, tag)
    text = f"{_NAMES[tag]} ({tag}) is {quote(value)}, expected {expected!r}"
    return Fault(RejectReason.COMP_ID, None, text)
