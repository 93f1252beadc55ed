"""What a session's owner gives it."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import Field

# "no-resend": there is no ResendRequest, so a gap ends the connection.
# "resume": both Logons are number 1; the peer then names its next number, and replays on request.
Numbering = Literal["standard", "no-resend", "resume"]


class Role(Enum):
    INITIATOR = "initiator"
    ACCEPTOR = "acceptor"


def _no_fields(seq: int, sending_time: str) -> Sequence[Field]:
    return ()


@dataclass(frozen=True)
class Settings:
    """All durations are seconds."""

    role: Role
    begin_string: str
    sender_comp_id: str
    target_comp_id: str
    heartbeat: int = 30  # an acceptor takes the peer's; 0 means none
    appl_ver_id: str | None = None  # DefaultApplVerID (1137)
    next_expected: bool = False  # send NextExpectedMsgSeqNum (789)
    logon_timeout: float = 10
    logout_timeout: float = 2
    clock_margin: float = 120
    header_fields: Sequence[Field] = ()  # on every outbound message
    logon_fields: Callable[[int, str], Sequence[Field]] = _no_fields  # from the Logon's 34 and 52
    strict: Dictionary | None = None  # reject what this dictionary does not allow
    resend_timeout: float = 10  # how long a gap may stand still before we ask again
    fetch_before_logout: bool = True  # else a gap shown by a Logout waits for the next logon
    numbering: Numbering = "standard"  # for an initiator
    resend_batch: int | None = None  # the most that one ResendRequest may ask for
    encoding: str = "utf-8"
    resent_at_once: int | None = None  # for the rest of a resend, the owner calls `resend_more`
    releases_singly: bool = False  # of what waited behind a gap, `release_more` brings the next
    holds_logout: bool = False  # the peer's is confirmed by `confirm_logout`, or after its timeout


@dataclass(slots=True)
class SeqNums:
    """Sequence numbers. They outlive connections; the session changes them in place."""

    next_in: int = 1
    next_out: int = 1
    epoch: int = 0  # raised by every reset


class Version(NamedTuple):
    """How the session layer differs between FIX versions."""

    reject_reasons: Container[int]  # the values of 373; with none, there is no 371 or 372 either
    no_end: int = 0  # the EndSeqNo (16) that means "and all later ones"
    timestamp_length: int = len("YYYYMMDD-HH:MM:SS.sss")
    needs_appl_ver_id: bool = False
    has_locations: bool = True  # the header's LocationID fields


_EARLY = Version((), no_end=999_999, timestamp_length=len("YYYYMMDD-HH:MM:SS"))

VERSIONS = {
    "FIX.4.0": _EARLY._replace(has_locations=False),
    "FIX.4.1": _EARLY,
    "FIX.4.2": Version(range(12)),
    "FIX.4.3": Version(range(18)),
    "FIX.4.4": Version({*range(18), 99}),
    "FIXT.1.1": Version({*range(19), 99}, needs_appl_ver_id=True),
}
