"""Every state of an order and of an attempt to send it, and the legal moves between them.

Only `apply.py` changes anything here, but for the store's two bookmarks in `OrderRecord`.
"""

from decimal import Decimal
from enum import StrEnum, auto
from math import inf
from typing import Literal
from zlib import crc32

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.booked import Booked
from fixsafe.orders.fills import Fills, Leg
from fixsafe.orders.model import ZERO, Amendment, OrderParams, Resolution, Status
from fixsafe.orders.reasons import Reason
from fixsafe.orders.relay import Relay, RelayedTrade


class _Value(Struct, frozen=True, array_like=True, gc=False):
    """Events carry these, so their tags and fields are part of the store's format."""


# An order


class Queued(_Value, frozen=True, tag=0):
    """On disk, and never sent."""


class Unacknowledged(_Value, frozen=True, tag=1):
    """Sent, and the venue has not shown that it exists. Its attempts say more."""

    gap: Reason | None = None  # why reports on it may have been lost


class Working(_Value, frozen=True, tag=2):
    """The venue has it, as its last report says."""

    is_pending_new: bool = False


class Unconfirmed(_Value, frozen=True, tag=3):
    """It was working, but may have changed unseen. Only a report makes it `Working` again."""

    why: Reason
    since: float
    may_have_traded: bool  # so its absence will not show that it has merely expired
    asked_at: float | None = None  # the first status request since
    doubt: Reason | None = None  # nothing confirmed it in time: it is `in_doubt`
    has_deadline: bool = True  # false if a loss is unlikely, so that only failed questions count


class Final(_Value, frozen=True, tag=4):
    """Ended. A report overturns what was not the venue's word, and a bust can undo a fill."""

    status: Status
    why: Reason | None
    by: Literal["venue", "fixsafe", "person"]
    lacks_total: bool = False  # it had 14=0 after a gap, and the status requests on that go on


OrderState = Queued | Unacknowledged | Working | Unconfirmed | Final

ORDER_TRANSITIONS: dict[type[OrderState], set[type[OrderState]]] = {
    Queued: {Unacknowledged, Final},
    Unacknowledged: {Unacknowledged, Working, Unconfirmed, Final},
    Working: {Working, Unconfirmed, Final},
    Unconfirmed: {Working, Unconfirmed, Final},
    Final: {Unacknowledged, Working, Unconfirmed, Final},  # a bust, or a verdict overturned
}


# An attempt: one sending of an order, a replace or a cancel


class Awaited(_Value, frozen=True, tag=0):
    """Its answer is not yet overdue."""


class InDoubt(_Value, frozen=True, tag=1):
    why: Reason
    since: float
    past_transit_at: float | None  # since then it is surely not on its way any more
    proof: Reason | None = None  # the venue's own statement that it never read it


class Absent(_Value, frozen=True, tag=2):
    """Shown to have taken no effect."""

    why: Reason
    error: Reason | None = None  # the venue's answer, which had left the outcome open


class Rejected(_Value, frozen=True, tag=3):
    why: Reason


AttemptState = Awaited | InDoubt | Absent | Rejected

ATTEMPT_TRANSITIONS: dict[type[AttemptState], set[type[AttemptState]]] = {
    Awaited: {InDoubt, Absent, Rejected},  # absent at once only if it never left
    InDoubt: {InDoubt, Absent, Rejected},
    Absent: {InDoubt, Rejected},  # a late reject, or a resend that is rejected as a duplicate
    Rejected: {InDoubt},  # a later report or duplicate reject shows that the venue may have it
}


class Envelope(_Value, frozen=True):
    """How an attempt left."""

    endpoint: int  # a digest of the host, port and account
    epoch: int = 0  # of the sequence numbers
    seq: int = 0  # MsgSeqNum (34); 0 over REST


def endpoint_of(*parts: str) -> int:
    return crc32("\0".join(filter(None, parts)).encode())


class Attempt(Struct, array_like=True, gc=False):
    at: Instant
    envelope: Envelope
    control: int  # the number of the account's latest order that had filled by then, or 0
    state: AttemptState


RequestKind = Literal["new", "replace", "cancel"]
# "dropped": given up without an answer, as the order ended or a later request took its place.
Outcome = Literal["accepted", "rejected", "not_placed", "dropped"]


class Request(Struct, array_like=True, gc=False):
    """A link of the ClOrdID chain: the order itself (35=D), a replace (35=G) or a cancel (35=F)."""

    index: int
    kind: RequestKind
    requested_at: Instant  # by the caller
    params: OrderParams | None = None  # new: as submitted; replace: as sent
    change: Amendment | None = None  # with what it took over from replaces that it was merged with
    cl_ord_id: str | None = None
    orig_cl_ord_id: str | None = None
    rank: int = 0  # the ID counter when it first left, whatever form its ID has
    in_place: bool = False  # the venue keeps the order's ID, so this one's is ours alone
    attempts: tuple[Attempt, ...] = ()
    may_exist: bool = False  # the venue may have it: no lookup can show it absent
    no_resend: Reason | None = None
    terms_cannot_tell: Reason | None = None  # a replace may be made whatever terms the venue shows
    was_reopened: bool = False  # a replace that had counted as made
    outcome: Outcome | None = None
    why: Reason | None = None  # for the outcome; before that, why it stays in doubt

    @property
    def is_awaited(self) -> bool:
        return bool(self.attempts) and type(self.attempts[-1].state) is Awaited

    @property
    def unsettled(self) -> list[Attempt]:
        return [one for one in self.attempts if type(one.state) in (Awaited, InDoubt)]

    @property
    def reject(self) -> Reason | None:
        """Of the first attempt that has one."""
        return next((one.state.why for one in self.attempts if type(one.state) is Rejected), None)

    @property
    def doubt(self) -> InDoubt | None:
        for attempt in reversed(self.attempts):
            if type(attempt.state) is InDoubt:
                return attempt.state
        return None


# A cancel stands until the order is final, or the venue rejects it for good


class CancelStands(_Value, frozen=True, tag=0):
    times_sent: int = 0  # on this connection
    is_blind: bool = False  # the last one left while it was unclear what the venue held
    rejected_at: float | None = None
    is_temporary: bool = False  # that reject
    seen_open: bool = False  # since that reject


class CancelFailed(_Value, frozen=True, tag=1):
    why: Reason
    may_resume: bool  # the venue said "unknown order", which a later report may refute
    times_sent: int = 1


# Status requests (35=H)


class Finding(StrEnum):
    MISSING = auto()
    TRACED = auto()  # not found, but something is unexplained
    UNCHANGED = auto()  # found on its old terms
    PENDING = auto()  # found with a request pending
    REJECTED = auto()


class Trail(_Value, frozen=True):
    """An unbroken run of one finding under one ClOrdID."""

    finding: Finding
    detail: Reason | None
    counts_from: float  # a question sent earlier than this confirms nothing
    lag_ends: float  # nor one sent before this, unless the lookup has caught up
    due: float  # the next question
    repeats: int = 0  # answers to questions from `counts_from` on
    confirmed_after: int | None = None  # the questions asked by the time that one counted in full
    is_verified: bool = True  # the lookup is known to see this account


class Control(_Value, frozen=True):
    """The answer to a question whose answer is known."""

    question: int
    result: Literal["found", "blind", "not_found"]  # blind: the venue's facts say it should be seen
    cl_ord_id: str


class StatusCheck(Struct, array_like=True, gc=False):
    """The questions about one set of attempts, on one connection. One is in flight at a time."""

    first_question: int
    trails: dict[str, Trail]
    asked_at: float | None = None  # the question in flight
    silences: int = 0
    silent_at: float = -inf
    caught_up_at: float = inf  # the lookup has shown a state later than the attempt's last chance
    witness: int = 0  # the later order that it showed; 0 if it stated a time
    cross_checks: int | None = None  # passed since then; None unless they are under way or done
    control: Control | None = None

    def twice(self, cl_ord_id: str | None) -> Finding | None:
        """The finding under this ID, once a second answer counts."""
        trail = self.trails.get(cl_ord_id or "")
        return trail.finding if trail and trail.confirmed_after is not None else None


class Dispute(Struct, frozen=True, array_like=True, gc=False):
    """Why nobody knows how much of an order has filled."""

    why: Reason
    shown: Decimal | None  # the venue's latest CumQty (14)
    excess: Decimal  # of the known fills over the total, when it began
    over: Decimal  # our total may be too high by so much
    under: Decimal = ZERO  # or too low
    avg_price: Decimal | None = None  # the AvgPx (6) that came with `shown`


class Presumed(Struct, frozen=True, array_like=True, gc=False):
    """An accepted replace that only a person, a 35=9 or a report's terms have shown made."""

    request: int
    former: OrderParams
    former_id: str | None  # the ClOrdID that the order had until then


NOTHING_BOOKED = Booked()


class OrderRecord(Struct, array_like=True, gc=False):
    """All that is known of an order: the sum of its events.

    Sequences are tuples, which the garbage collector soon stops visiting.
    """

    number: int
    key: str
    session: str
    params: OrderParams  # as the venue last confirmed them
    created_at: float
    confirmed_at: Instant  # when it was last known where the order stood
    state: OrderState
    chain: tuple[Request, ...]  # the first, the latest, and any that may still matter
    outstanding: tuple[Request, ...]  # those without an outcome, oldest first
    fills: Fills
    known_to: float  # UTC; what had filled by then is in `fills`, unless a fill's time denies it
    status: Status = Status.QUEUED  # what callers see; it follows from the rest
    cl_ord_id: str | None = None  # the last that the venue accepted, or else the first
    order_id: str | None = None
    is_acknowledged: bool = False  # by the venue; a person's word does not count
    filled_qty: Decimal = ZERO
    cancel: CancelStands | CancelFailed | None = None
    resolution: Resolution | None = None  # holds until a report says otherwise
    pending_at: float = -inf  # the last "pending" report: no answer, but no silence either
    check: StatusCheck | None = None
    questions: int = 0  # asked so far
    open_questions: int = 0  # those that the venue may yet answer, on any connection
    ask_at: tuple[float, ...] = ()  # when to ask about it, although nothing is in doubt
    booked: Booked = NOTHING_BOOKED
    left_out: Booked | None = None  # of `booked`, as its position was set with this in it
    left_out_of_verdict: Booked = NOTHING_BOOKED  # the part of it that only `resolution` shows
    filled_by_then: Decimal = ZERO  # at `known_to`
    is_adopted: bool = False
    legs: tuple[Leg, ...] = ()
    copied_at: float | None = None  # the last news to be held against the drop copy, or the session
    dispute: Dispute | None = None  # whatever the state; a `resolution` covers it
    presumed: tuple[Presumed, ...] = ()  # since the venue last named the order, oldest first
    relay: Relay | None = None  # if a FIX client placed it
    relayed_trades: dict[int, RelayedTrade] | None = None
    saved_at: int = 0  # the journal position of its last entry
    entries: int = 0  # since its last checkpoint

    @property
    def pending(self) -> Literal["cancel", "replace"] | None:
        if self.cancel is not None and type(self.cancel) is CancelStands and not self.is_finished:
            return "cancel"
        return "replace" if self.outstanding and self.outstanding[-1].kind == "replace" else None

    @property
    def avg_price(self) -> Decimal | None:
        verdict, fills = self.resolution, self.fills
        if verdict and verdict.filled_qty is not None:
            is_as_reported = verdict.filled_qty == fills.cum_qty and not verdict.avg_price
            return fills.avg_price if is_as_reported else verdict.avg_price
        return fills.avg_price

    @property
    def end(self) -> Status | None:
        return self.state.status if type(self.state) is Final else None

    @property
    def lacks_total(self) -> bool:
        return type(self.state) is Final and self.state.lacks_total

    @property
    def is_accepted(self) -> bool:
        """It exists, by the venue's word or a person's."""
        return self.chain[0].outcome == "accepted"

    @property
    def is_finished(self) -> bool:
        """A filled order is not, while a replace to a larger quantity could reopen it."""
        return type(self.state) is Final and not self.outstanding

    @property
    def is_live(self) -> bool:
        """It must stay in memory."""
        if type(self.state) is not Final or self.status is _IN_DOUBT:
            return True
        return bool(self.outstanding or self.ask_at or self.check or self.copied_at is not None)

    @property
    def is_in_doubt(self) -> bool:
        """The order, or its replace."""
        if self.status is _IN_DOUBT:
            return True
        return len(self.chain) > 1 and bool((current := self.current) and current.doubt)

    @property
    def is_unclear(self) -> bool:
        """True unless we know under which ID, and on which terms, the venue holds the order."""
        current, state = self.current, self.state
        if type(state) is Unconfirmed and state.doubt:
            return True
        return bool(current and (current.kind == "new" or current.attempts))

    @property
    def current(self) -> Request | None:
        """The new order or replace whose turn it is."""
        for request in self.outstanding:
            if request.kind != "cancel":
                return request
        return None

    @property
    def former_ids(self) -> list[str]:
        """The venue has it under one of these if a presumed replace was not made; newest first."""
        renaming = (one for one in self.presumed[::-1] if not self.request(one.request).in_place)
        return [one.former_id for one in renaming if one.former_id]

    @property
    def former_sizes(self) -> list[Decimal]:
        """It has one of these if a presumed replace was not made."""
        return [one.former.qty for one in self.presumed]

    @property
    def sizes_asked_for(self) -> list[Decimal]:
        """By the requests that have no outcome yet."""
        return [request.params.qty for request in self.outstanding if request.params]

    @property
    def open_cancel(self) -> Request | None:
        return next((request for request in self.outstanding if request.kind == "cancel"), None)

    def presumes(self, request: Request) -> bool:
        return any(one.request == request.index for one in self.presumed)

    def request(self, index: int) -> Request:
        if index == 0:
            return self.chain[0]
        return next(request for request in reversed(self.chain) if request.index == index)

    def named(self, cl_ord_id: str | None) -> Request | None:
        for request in reversed(self.chain) if cl_ord_id else ():
            if request.cl_ord_id == cl_ord_id:
                return request
        return None


_IN_DOUBT = Status.IN_DOUBT  # Python 3.11 reads an enum's attributes slowly
