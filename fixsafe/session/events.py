"""What a session tells its owner."""

from enum import Enum

from msgspec import Struct

from fixsafe.wire.message import Message


class Transmit(Struct, frozen=True, gc=False):
    """Bytes to write, once the numbers are stored."""

    data: bytes
    seq: int
    msg_type: str


class LogonAccepted(Struct, frozen=True):
    logon_seq: int  # the number of our Logon; 1 if the peer's reply reset the numbers
    message: Message  # the peer's Logon


class NumbersReset(Struct, frozen=True):
    asked: bool  # False: the peer reset them, and we followed


class Delivered(Struct, frozen=True, gc=False):
    """An application message or a Reject: in sequence, and once."""

    message: Message


class TestAnswered(Struct, frozen=True):
    __test__ = False  # not a test class, whatever pytest makes of the name

    test_id: str


class ResendAsked(Struct, frozen=True):
    """The peer has not counted our messages `begin` to `end`. Our answer follows."""

    begin: int
    end: int
    filled_to: int  # the first number that the answer does not cover


class Notice(Struct, frozen=True):
    """Worth a line in the log."""

    text: str


class Cause(Enum):
    LOGOUT = "logout"
    REFUSED = "refused"
    TIMEOUT = "timeout"
    PROTOCOL = "protocol"
    OURS_TOO_LOW = "ours_too_low"
    THEIRS_TOO_LOW = "theirs_too_low"


class Close(Struct, frozen=True):
    """Write what was transmitted, then hang up. Always the last event."""

    reason: str
    cause: Cause
    their_number: int | None = None  # if too low: the number that the peer expects, or sent
    linger: float = 0  # it is polite to give the peer this many seconds to hang up first


Event = (
    Transmit
    | LogonAccepted
    | NumbersReset
    | Delivered
    | TestAnswered
    | ResendAsked
    | Notice
    | Close
)
