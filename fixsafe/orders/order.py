"""An order, the requests in its chain, and each request's attempts.

The fields of these structs are the store's format: add new ones last, with a default.
"""

from decimal import Decimal
from enum import StrEnum
from typing import Literal

from msgspec import Struct

from fixsafe.instant import Instant
from fixsafe.orders.ledger import Execution, Ledger
from fixsafe.orders.numbers import ZERO
from fixsafe.orders.terms import Amendment, Resolution, Terms


class Status(StrEnum):
    QUEUED = "queued"
    SENT = "sent"
    IN_DOUBT = "in_doubt"
    OPEN = "open"
    PARTIALLY_FILLED = "partially_filled"
    FILLED = "filled"
    CANCELED = "canceled"
    REJECTED = "rejected"
    EXPIRED = "expired"
    NOT_PLACED = "not_placed"


FINAL = frozenset(
    {Status.FILLED, Status.CANCELED, Status.REJECTED, Status.EXPIRED, Status.NOT_PLACED}
)

RequestKind = Literal["new", "replace", "cancel"]
# "dropped": given up without an answer, as the order ended or a later request took its place.
Outcome = Literal["accepted", "rejected", "not_placed", "dropped"]
Level = Literal["step", "recovery", "alert"]


class Note(Struct, frozen=True, array_like=True, gc=False):
    """One line of an order's story."""

    level: Level
    text: str


class Attempt(Struct, array_like=True, gc=False):
    """One sending of a request."""

    at: Instant
    ticket: tuple[int, int] | None = None  # the route's name for it, kept across restarts
    doubt: str | None = None
    proof: str | None = None  # the venue's own statement that it never read this
    outcome: Literal["absent", "refused"] | None = None
    refusal: str | None = None


class Request(Struct, array_like=True, gc=False):
    """A link of the chain: the order itself, a replace or a cancel."""

    index: int
    kind: RequestKind
    asked: Instant
    attempts: list[Attempt]
    terms: Terms | None = None  # new: the body as submitted; replace: the terms as sent
    change: Amendment | None = None
    cl_ord_id: str | None = None
    orig_cl_ord_id: str | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    presumed: bool = False  # the venue has it, or may have: no lookup can show it absent
    blind: bool = False  # a cancel sent while it was unclear what the venue held

    @property
    def unsettled(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is None]

    @property
    def doubt(self) -> str | None:
        for attempt in reversed(self.attempts):
            if attempt.doubt and attempt.outcome is None:
                return attempt.doubt
        return None

    @property
    def awaited(self) -> Attempt | None:
        """The attempt whose answer is still expected in the ordinary way."""
        if self.attempts and self.attempts[-1].doubt is None and self.attempts[-1].outcome is None:
            return self.attempts[-1]
        return None


class Order(Struct, array_like=True, dict=True):
    """The fields are saved whole on every change; the chain and executions only as they change.

    Nothing changes without a `note`, which is also what marks the order for saving.
    """

    number: int
    key: str
    session: str
    terms: Terms  # as the venue last confirmed them
    created_at: float
    ledger: Ledger
    cl_ord_id: str | None = None  # the last that the venue accepted, or else the first
    order_id: str | None = None
    known: bool = False  # the venue has shown that the order exists
    end: Status | None = None
    remark: str | None = None  # why it ended, or what else the caller should know
    lost: str | None = None  # why a known order is in doubt
    cancel_stands: bool = False
    resolution: Resolution | None = None  # holds until a report says otherwise

    # What callers see. `summarize` derives these from the rest.
    status: Status = Status.QUEUED
    pending: Literal["cancel", "replace"] | None = None
    reason: str | None = None
    filled_qty: Decimal = ZERO
    avg_price: Decimal | None = None

    def __post_init__(self) -> None:
        self.chain: list[Request] = []
        self.open: list[Request] = []  # the requests without an outcome, oldest first
        self.named: dict[str | None, Request] = {}  # by ClOrdID
        self.amendments: dict[str, Amendment] = {}  # by key
        self.notes: list[Note] = []
        self._changed: dict[int, Request] = {}
        self._executions_saved = 0

    def restore(self, chain: list[Request], executions: list[Execution]) -> None:
        self.chain = chain
        self.open = [request for request in chain if request.outcome is None]
        self.named = {request.cl_ord_id: request for request in chain if request.cl_ord_id}
        self.amendments = {link.change.key: link.change for link in chain if link.change}
        for execution in executions:
            self.ledger.record(execution)
        self._executions_saved = len(executions)

    def note(self, level: Level, text: str, request: Request | None = None) -> None:
        self.notes.append(Note(level, text))
        if request:
            self._changed[request.index] = request

    def add(self, request: Request) -> None:
        self.chain.append(request)
        self.open.append(request)
        if request.change:
            self.amendments[request.change.key] = request.change
        self._changed[request.index] = request

    def close(self, request: Request, outcome: Outcome, reason: str | None = None) -> None:
        if request.outcome is None:
            self.open = [other for other in self.open if other is not request]
        request.outcome, request.reason = outcome, reason
        self._changed[request.index] = request

    def finish(self, end: Status, remark: str | None) -> None:
        self.end, self.remark, self.lost = end, remark, None
        for request in self.open:
            if not (end is Status.FILLED and self._could_reopen(request)):
                self.close(request, "dropped", f"the order ended as {end}")

    def _could_reopen(self, request: Request) -> bool:
        """A venue may accept a larger quantity for an order that has just filled."""
        return bool(request.attempts and request.terms and request.terms.qty > self.terms.qty)

    @property
    def finished(self) -> bool:
        return self.end is not None and not self.open

    @property
    def current(self) -> Request | None:
        """The new order or replace whose turn it is."""
        for request in self.open:
            if request.kind != "cancel":
                return request
        return None

    @property
    def cancel(self) -> Request | None:
        for request in self.open:
            if request.kind == "cancel":
                return request
        return None

    @property
    def unclear(self) -> bool:
        """True unless we know under which ID, and on which terms, the venue holds the order."""
        current = self.current
        return not self.known or self.lost is not None or bool(current and current.attempts)

    @property
    def max_age(self) -> float:
        return self.terms.max_age or 0.0

    def summarize(self) -> None:
        current = self.current
        doubt = current and current.doubt and (current.reason or current.doubt)
        self.reason = self.remark
        if self.finished:
            self.lost = None
        if self.lost:
            self.status, self.reason = Status.IN_DOUBT, self.lost
        elif self.end:
            self.status = self.end
        elif doubt and not self.known:
            self.status, self.reason = Status.IN_DOUBT, doubt
        elif not self.known:
            self.status = Status.SENT if current and current.awaited else Status.QUEUED

        self.filled_qty, self.avg_price = self.ledger.cum_qty, self.ledger.avg_price
        if self.resolution and self.resolution.filled_qty is not None:
            if self.resolution.avg_price or self.resolution.filled_qty != self.filled_qty:
                self.avg_price = self.resolution.avg_price
            self.filled_qty = self.resolution.filled_qty

        if self.known and not self.lost and not self.end:
            self.status = Status.PARTIALLY_FILLED if self.filled_qty else Status.OPEN
        if self.known and doubt and not self.lost:
            self.reason = f"a replace is in doubt: {doubt}"

        if self.cancel_stands and not self.finished:
            self.pending = "cancel"
        else:
            replacing = self.open and any(request.kind == "replace" for request in self.open)
            self.pending = "replace" if replacing else None

    def take_changes(self) -> tuple[list[Note], list[Request], list[Execution]]:
        notes, self.notes = self.notes, []
        requests, self._changed = list(self._changed.values()), {}
        executions = self.ledger.executions[self._executions_saved :]
        self._executions_saved += len(executions)
        return notes, requests, executions
