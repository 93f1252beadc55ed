"""All that can happen to an order. Decisions return these, and `apply.py` carries them out.

They are the store's format: a tag is never reused, and new fields come last, with a default.
`request` is a request's index in the chain, and `attempt` an index in its attempts.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import ClassVar

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.booked import Booked
from fixsafe.orders.fills import Execution, Leg, Lot, Totals
from fixsafe.orders.model import (
    Amendment,
    Defaults,
    ExecType,
    OrderParams,
    OrdStatus,
    Resolution,
    Sighting,
)
from fixsafe.orders.reasons import Evidence, Reason
from fixsafe.orders.relay import Relay, RelayedTrade
from fixsafe.orders.sightings import StatedFees
from fixsafe.orders.state import (
    AttemptState,
    CancelFailed,
    CancelStands,
    Control,
    Dispute,
    Envelope,
    Final,
    OrderState,
    Outcome,
    RequestKind,
    Trail,
)

# An event's level: with no line of its own, in the order's story, also logged, or also an alert.
QUIET, STEP, RECOVERY, ALERT = range(4)


class _Event(Struct, frozen=True, array_like=True, gc=False):
    pass


# What callers ask for. `who` and `cancel_id` are for callers with a name, or IDs, of their own.


class Placed(_Event, frozen=True, tag=0):
    level: ClassVar[int] = STEP
    key: str
    submitted: OrderParams
    defaults: Defaults
    asked: Instant
    who: str | None = None


class ReplaceRequested(_Event, frozen=True, tag=1):
    level: ClassVar[int] = STEP
    change: Amendment
    asked: Instant
    merged: Amendment | None = None  # with the values that it takes over from one that waited
    who: str | None = None


class CancelRequested(_Event, frozen=True, tag=2):
    level: ClassVar[int] = STEP
    cancel_id: str | None = None
    who: str | None = None


class Resolved(_Event, frozen=True, tag=3):
    level: ClassVar[int] = RECOVERY
    resolution: Resolution
    who: str | None = None


class Adopted(_Event, frozen=True, tag=28):
    """It follows `Placed`: the order is at the venue already, and this store never sends it."""

    level: ClassVar[int] = RECOVERY
    cl_ord_id: str
    order_id: str | None


# What leaves


class Sent(_Event, frozen=True, tag=4):
    """A request's first attempt. A cancel joins the chain only now."""

    level: ClassVar[int] = STEP
    request: int
    cl_ord_id: str
    rank: int
    envelope: Envelope
    control: int
    in_place: bool
    orig_cl_ord_id: str | None = None  # if it is not the last that the venue accepted


class Resent(_Event, frozen=True, tag=5):
    level: ClassVar[int] = RECOVERY
    request: int
    envelope: Envelope
    control: int
    why: Reason


class StatusRequested(_Event, frozen=True, tag=6):
    level: int
    cl_ord_id: str
    is_control: bool
    stays_open: bool  # a 35=H, whose answer may come at any time; a REST call always ends


# What the venue reports


class Reported(_Event, frozen=True, tag=7):
    """An ExecutionReport. Any one shows that the order exists."""

    level: ClassVar[int] = STEP
    evidence: Evidence
    exec_type: ExecType
    ord_status: OrdStatus
    is_current: bool  # it says where the order stands now
    order_id: str | None  # if it is new
    text: str | None = None
    execution: Execution | None = None
    totals: Totals | None = None  # if they change


class LegFilled(_Event, frozen=True, tag=29):
    level: ClassVar[int] = STEP
    leg: Leg  # it takes the place of one with its ExecID, as after a bust
    evidence: Evidence


class FillPaired(_Event, frozen=True, tag=30):
    """The session and its drop copy have now both reported this fill."""

    level: ClassVar[int] = QUIET
    place: int | None  # None: only the copy has, but the session's fills leave no room for it
    exec_id: str
    evidence: Evidence
    sighting: Sighting


class FillRestated(_Event, frozen=True, tag=32):
    """A drop copy's fill gives way to the session's, or adds what that did not say."""

    level: int
    place: int
    lot: Lot


class FillsDisputed(_Event, frozen=True, tag=34):
    """The venue's totals contradict its own earlier reports, or no longer do."""

    level: int
    dispute: Dispute | None


class FeesStated(_Event, frozen=True, tag=37):
    """On a 150=B or 3, beside a drop copy. `FillRestated` books them, if they count."""

    level: ClassVar[int] = QUIET
    is_copy: bool
    fees: StatedFees


class CopyCompared(_Event, frozen=True, tag=31):
    level: ClassVar[int] = QUIET


class TotalConfirmed(_Event, frozen=True, tag=36):
    """By the reply to a 35=H that left after the last news of the session and its drop copy."""

    level: ClassVar[int] = QUIET


class TotalMissing(_Event, frozen=True, tag=41):
    """The report that ended the order has 14=0, and fills may have been lost before it."""

    level: ClassVar[int] = QUIET


class FillsDated(_Event, frozen=True, tag=33):
    """The order's fills were held against the time at which its position was last set."""

    level: ClassVar[int] = QUIET
    known_to: float
    left_out: Booked = Booked()  # of the position, which has them already


class Amended(_Event, frozen=True, tag=8):
    """The terms, and the ClOrdID, under which the venue now holds the order."""

    level: ClassVar[int] = QUIET
    cl_ord_id: str | None
    qty: Decimal
    price: Decimal | None
    stop_price: Decimal | None


class Renamed(_Event, frozen=True, tag=9):
    """A replace that this store did not send gave the order a new ClOrdID."""

    level: ClassVar[int] = RECOVERY
    cl_ord_id: str
    orig_cl_ord_id: str | None
    evidence: Evidence


class ReplacePresumed(_Event, frozen=True, tag=38):
    """It is about to be accepted with no report that confirms it by name."""

    level: ClassVar[int] = QUIET
    request: int | None  # None: such a report has come since


class ReplaceReopened(_Event, frozen=True, tag=39):
    """It is in doubt again. If it was presumed, the order has its former terms and ClOrdID."""

    level: int
    request: int
    why: Reason


class QuestionClosed(_Event, frozen=True, tag=10):
    """A status request was answered, or its answer is overdue."""

    level: ClassVar[int] = QUIET
    question: int | None  # None: it is not known which
    is_answered: bool
    is_silence: bool  # no answer, or one that says nothing of the order
    asks_again: bool = False  # even if the order has ended


class StatusFound(_Event, frozen=True, tag=11):
    level: int
    cl_ord_id: str
    trail: Trail
    evidence: Evidence


class ControlAnswered(_Event, frozen=True, tag=12):
    level: int
    control: Control
    evidence: Evidence | None


class LookupCaughtUp(_Event, frozen=True, tag=13):
    level: ClassVar[int] = RECOVERY
    evidence: Evidence
    witness: int = 0


class CrossChecked(_Event, frozen=True, tag=27):
    """A lookup that had caught up has answered once more, and still had or no longer had."""

    level: ClassVar[int] = QUIET
    has_passed: bool


# What follows


class AttemptChanged(_Event, frozen=True, tag=14):
    level: int
    request: int
    attempt: int
    state: AttemptState


class ResendBarred(_Event, frozen=True, tag=15):
    level: ClassVar[int] = STEP
    request: int
    why: Reason
    may_exist: bool = False


class TermsCannotTell(_Event, frozen=True, tag=40):
    """They may have followed this replace and any sent since, so only ClOrdIDs can show those."""

    level: ClassVar[int] = QUIET
    request: int
    why: Reason


class LeftInDoubt(_Event, frozen=True, tag=16):
    level: int
    request: int
    why: Reason


class Settled(_Event, frozen=True, tag=17):
    level: int
    request: int
    outcome: Outcome
    why: Reason | None = None


class CancelChanged(_Event, frozen=True, tag=18):
    level: ClassVar[int] = QUIET
    cancel: CancelStands | CancelFailed


class StateChanged(_Event, frozen=True, tag=19):
    """The order needs confirming, is in doubt, or is open again; or its end lacks no total now."""

    level: int
    state: OrderState
    acknowledges: bool = False  # the venue has shown that it exists, though by no report


class Ended(_Event, frozen=True, tag=20):
    level: int
    state: Final


class MayHaveLeft(_Event, frozen=True, tag=21):
    """A later copy of this store may have sent the request, or sent it again."""

    level: ClassVar[int] = ALERT
    request: int
    why: Reason


class ConnectionLost(_Event, frozen=True, tag=22):
    """Answers count only on the connection that asked, and a standing cancel starts afresh."""

    level: ClassVar[int] = QUIET


class LookupsPlanned(_Event, frozen=True, tag=23):
    level: ClassVar[int] = QUIET
    times: tuple[float, ...]


class Noted(_Event, frozen=True, tag=24):
    """Changes nothing."""

    level: int
    why: Reason


class Overturned(_Event, frozen=True, tag=25):
    """The venue's word takes the place of a person's."""

    level: ClassVar[int] = QUIET


class Relayed(_Event, frozen=True, tag=35):
    """The order's FIX client is told of all that has happened so far."""

    level: ClassVar[int] = QUIET
    relay: Relay
    trades: dict[int, RelayedTrade] | None = None  # those that are new, or have changed


# An order as another store had it


class ImportedRequest(_Event, frozen=True):
    index: int
    kind: RequestKind
    requested_at: Instant
    params: OrderParams | None
    change: Amendment | None
    cl_ord_id: str | None
    orig_cl_ord_id: str | None
    rank: int
    in_place: bool
    attempts: tuple[tuple[Instant, Envelope, int, AttemptState], ...]
    may_exist: bool
    outcome: Outcome | None
    why: Reason | None


class Imported(_Event, frozen=True, tag=26):
    """Sets the order's state outright, and adds to its chain and its fills."""

    level: ClassVar[int] = QUIET
    state: OrderState
    params: OrderParams
    cl_ord_id: str | None
    order_id: str | None
    is_acknowledged: bool
    cancel: CancelStands | CancelFailed | None
    resolution: Resolution | None
    requests: tuple[ImportedRequest, ...]
    execution: Execution | None
    totals: Totals
    open_questions: int


OrderEvent = (
    Placed
    | ReplaceRequested
    | CancelRequested
    | Resolved
    | Sent
    | Resent
    | StatusRequested
    | Reported
    | Amended
    | Renamed
    | ReplacePresumed
    | ReplaceReopened
    | QuestionClosed
    | StatusFound
    | ControlAnswered
    | LookupCaughtUp
    | CrossChecked
    | AttemptChanged
    | ResendBarred
    | TermsCannotTell
    | LeftInDoubt
    | Settled
    | CancelChanged
    | StateChanged
    | Ended
    | MayHaveLeft
    | ConnectionLost
    | LookupsPlanned
    | Noted
    | Overturned
    | Imported
    | Adopted
    | LegFilled
    | FillPaired
    | FillRestated
    | FeesStated
    | CopyCompared
    | TotalConfirmed
    | TotalMissing
    | FillsDated
    | FillsDisputed
    | Relayed
)
Events = Iterator[OrderEvent]
