"""Why things happen to orders, as codes. `text.py` has the English.

The codes are stored, so none is ever renamed or given another meaning.
"""

from enum import StrEnum, auto

from msgspec import Struct


class Code(StrEnum):
    TEXT = auto()  # a venue's or a route's own words

    # Why an attempt is in doubt
    ACK_TIMEOUT = auto()
    LINK_ENDED = auto()
    GATEWAY_STOPPED = auto()
    GAP_FILLED = auto()
    OUTCOME_UNKNOWN = auto()
    CALL_FAILED = auto()
    UNREADABLE_REPORT = auto()
    ID_IN_USE = auto()
    RESEND_WAS_DUPLICATE = auto()
    AMBIGUOUS_REJECT = auto()
    ABSENCE_UNTESTED = auto()
    SHOWS_OLD_TERMS = auto()
    FOUND_UNDER_OLD_ID = auto()
    CROSSED_REJECT = auto()
    POSSIBLE_REJECT = auto()  # the same, but it does not name a status request

    # Why a store is behind
    STORE_BEHIND = auto()
    RESTORED = auto()
    STORE_COPIED = auto()
    SEQ_NUM_TOO_LOW = auto()
    FORGOTTEN_ORDER = auto()
    JOURNAL_MAY_BE_SHORT = auto()
    LEFT_CLUSTER = auto()
    SESSION_REMOVED = auto()
    SESSION_CHANGED = auto()

    # What the search for an attempt showed
    NOT_FOUND_TWICE = auto()
    OLD_TERMS_TWICE = auto()
    NO_TRACE = auto()
    CONTROL_NOT_FOUND = auto()
    SEQUENCE_PROOF = auto()
    PROOF_VOID = auto()
    STRAY_FILLS = auto()

    # Why an attempt is absent
    CONTROL_FOUND = auto()
    NO_FILL = auto()  # the same, of an order that may have ended unfilled and have been purged
    LOOKUP_SEES_ALL = auto()
    PROVEN_UNREAD = auto()
    NEVER_LEFT = auto()
    OVER_LIMIT = auto()

    # Why an attempt stays in doubt
    LOOKUP_MAY_LAG = auto()
    LOOKUP_BLIND = auto()
    LOOKUP_UNVERIFIED = auto()
    OTHER_HOST = auto()
    ASK_SUPPORT = auto()
    MAY_STILL_ARRIVE = auto()
    MAY_EXIST = auto()
    MAY_BE_PURGED = auto()
    UNEXPLAINED = auto()
    NO_ANSWERS = auto()
    VERDICT_OVERDUE = auto()
    NO_EVIDENCE = auto()

    # Why a request is resent, or is not
    ABSENT = auto()
    REPEAT_IS_REJECTED = auto()
    REPEAT_IS_IDEMPOTENT = auto()
    REPEAT_CHANGES_NOTHING = auto()
    RESEND_REJECTED = auto()
    OLD_LEADER = auto()
    MAY_BE_SECOND = auto()
    CANCEL_REQUESTED = auto()
    ORDER_ENDED = auto()
    RENEWED_SINCE = auto()
    RESEND_OFF = auto()
    TOO_OLD = auto()
    AGE_UNKNOWN = auto()
    ATTEMPTS_SPENT = auto()
    IDS_MUST_RISE = auto()
    ID_TOO_OLD = auto()

    # How a request or an order ended
    STALE = auto()
    NOT_RESENT = auto()
    AFTER_ERROR = auto()
    CANCELED_UNSENT = auto()
    MERGED = auto()
    CANCEL_REPEATED = auto()
    ALREADY_FILLED = auto()
    OTHER_TERMS = auto()
    SAME_TERMS = auto()
    REPEAT_FAILED = auto()
    RENAMED_SINCE = auto()
    LATER_ONE_MADE = auto()
    NOT_OURS = auto()
    RESOLVED = auto()
    LAPSED = auto()
    CANCEL_REJECTED = auto()
    REPLACE_REJECTED = auto()
    REPLACE_NOT_MADE = auto()
    REPLACE_MAY_BE_MADE = auto()
    PENDING_NEW = auto()

    # Why a working order needs confirming, and why it is in doubt
    NUMBERS_RESET = auto()
    NUMBERS_SKIPPED = auto()
    NOT_RESENT_BY_VENUE = auto()
    MAY_HAVE_EXPIRED = auto()
    REMAINDER_UNCLEAR = auto()
    SIZE_UNCLEAR = auto()
    OTHER_TERMS_SHOWN = auto()
    OLD_LEG_ENDED = auto()
    MESSAGE_UNREADABLE = auto()
    CANCEL_ON_DISCONNECT = auto()
    VENUE_SAID = auto()
    OLD_REPORT = auto()
    POLLS_FAIL = auto()
    SHOWN_BY_REJECT = auto()
    ADOPTED = auto()
    UNCONFIRMED = auto()
    NO_LONGER_KNOWN = auto()
    CHANGE_NOT_SHOWN = auto()
    NEVER_SHOWN = auto()
    MAY_HAVE_FILLED = auto()
    REPLACE_UNANSWERED = auto()
    EXPIRE_TIME_PASSED = auto()
    DAY_ENDED = auto()

    # Remarks and alerts
    REPORT_REPEATED = auto()
    REJECT_IGNORED = auto()
    REJECTED_LATE = auto()
    LOOKUP_FAILED = auto()
    LOOKUP_WENT_BACK = auto()
    CANNOT_ASK = auto()
    REPLACE_PENDING = auto()
    VERDICT_OVERTURNED = auto()
    REPLACED_AFTER_ALL = auto()
    OVERFILLED = auto()
    UNDERFILLED = auto()
    FILLS_EXCEED_TOTAL = auto()
    TOTAL_TOO_LOW = auto()
    FILLS_REVISED = auto()
    LEG_REVISED = auto()
    FEE_DIFFERS = auto()
    FEE_CURRENCY = auto()
    FEE_UNCLEAR = auto()
    FEE_WITHOUT_FILL = auto()
    RENEWAL_UNEXPLAINED = auto()
    RENEWAL_INFERRED = auto()
    EXEC_ID_REUSED = auto()
    WORKING_AFTER_END = auto()
    CONTROL_DIFFERS = auto()
    COPY_DIFFERS = auto()
    ONLY_ON_COPY = auto()
    COPY_REVISES_UNKNOWN = auto()
    ONLY_COPY_REVISES = auto()
    COPY_MAY_REVISE = auto()
    COPY_MAY_ADD = auto()
    ONLY_COPY_HAS_ORDER = auto()
    TOTAL_UNCONFIRMED = auto()
    ENDED_WITHOUT_TOTAL = auto()
    MAY_BE_IN_POSITION = auto()
    IMPOSSIBLE_TIME = auto()
    DEFAULT_ACCOUNT = auto()
    OTHER_SIDE = auto()
    CANCELS_FAIL = auto()
    STAYS_OPEN = auto()
    INTERNAL_ERROR = auto()


class Evidence(Struct, frozen=True, array_like=True, gc=False):
    """The message that something rests on. It names it too, as messages can be archived."""

    position: int  # in the journal
    label: str  # its MsgType (35), or a REST call and its outcome
    seq: str | None = None  # its MsgSeqNum (34)
    source: str | None = None  # the connection, unless it is the one for order entry


class Reason(Struct, frozen=True, array_like=True, gc=False):
    code: Code
    args: "tuple[str | float | Reason, ...]" = ()
    evidence: Evidence | None = None


def because(code: Code, *args: str | float | Reason, evidence: Evidence | None = None) -> Reason:
    return Reason(code, args, evidence)
