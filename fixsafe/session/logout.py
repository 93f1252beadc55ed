"""Why a connection ends: reads the peer's Logout, and words the sequence faults."""

import re

from fixsafe.session.checks import QUOTE_CHARACTERS_MAX, quote
from fixsafe.session.events import Cause, Close
from fixsafe.session.settings import SeqNums
from fixsafe.wire import tags
from fixsafe.wire.message import Message, whole_number

LINGER = 10  # seconds for a peer that began the logout to hang up

# SessionStatus (1409)
_STATUS_SEQ_TOO_LOW = "9"
_STATUS_NEXT_EXPECTED_TOO_HIGH = "10"

# No standard fixes the text, so these follow what engines write.
_SEQUENCE = re.compile(r"\bseq|seq_?n|\b34\b")
_LOW = re.compile(r"too.?(low|small)|\b(low|lower|less|smaller|below)\b")
_NEXT_EXPECTED_HIGH = re.compile(r"nextexpected.*(high|greater|>)")
_TAG_NUMBER = re.compile(r"(?<=num) ?\((34|789)\)")
_EXPECTED = re.compile(
    r"\b(\d{1,18}) (?:was|is) expected"  # "445 was expected"
    r"|\bexpect(?:(?!rec|got|actual)\D){0,40}(\d{1,18})\b"  # not "than expected, received 11"
)


def read_logout(message: Message, numbers: SeqNums, cause: Cause, summary: str) -> Close:
    """The end that this Logout means: `cause`, unless it complains of sequence numbers."""
    text = message.values.get(tags.TEXT, "")
    words = f": {quote(text)}" if text else ""
    text = _TAG_NUMBER.sub("", text[:QUOTE_CHARACTERS_MAX].lower())
    found = _EXPECTED.search(text)
    named = int(found[1] or found[2]) if found else None
    stated = whole_number(message.get(tags.NEXT_EXPECTED_MSG_SEQ_NUM))
    status = message.get(tags.SESSION_STATUS)
    last_sent = numbers.next_out - 1

    if status == _STATUS_NEXT_EXPECTED_TOO_HIGH or _NEXT_EXPECTED_HIGH.search(text):
        return theirs_too_low(named, numbers.next_in, words)
    about_sequence = _SEQUENCE.search(text) or re.search(rf"(received|got)\W+{last_sent}\b", text)
    if (
        status == _STATUS_SEQ_TOO_LOW
        or (stated or 0) > numbers.next_out
        or (about_sequence and (_LOW.search(text) or (named or 0) > numbers.next_out))
    ):
        return ours_too_low(stated or named, last_sent, words)
    return Close(summary + words, cause)


def ours_too_low(expected: int | None, ours: int, words: str = "") -> Close:
    theirs = "a higher one" if expected is None else expected
    reason = f"our sequence number is too low: we are at {ours} and the peer expects {theirs}"
    return Close(reason + words, Cause.OURS_TOO_LOW, expected)


def theirs_too_low(seq: int | None, expected: int, words: str = "") -> Close:
    theirs = "a lower one" if seq is None else seq
    reason = f"the peer's sequence number is too low: we expect {expected} and it is at {theirs}"
    return Close(reason + words, Cause.THEIRS_TOO_LOW, seq)


def too_low_text(seq: int, expected: int) -> str:
    """For our Logout, in the words that other engines and their operators know."""
    return f"MsgSeqNum too low, expecting {expected} but received {seq}"
