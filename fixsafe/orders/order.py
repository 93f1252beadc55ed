"""An order, the requests in its chain, and each request's attempts.

The fields of these structs are the store's format: add new ones last, with a default.
"""

from collections.abc import Sequence
from decimal import Decimal
from enum import StrEnum
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import astuple

from fixsafe.instant import Instant
from fixsafe.orders.ledger import Execution, Ledger, Totals
from fixsafe.orders.numbers import ZERO
from fixsafe.orders.report import Report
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
    attempts: tuple[Attempt, ...]
    terms: Terms | None = None  # new: the body as submitted; replace: the terms as sent
    change: Amendment | None = None
    cl_ord_id: str | None = None
    orig_cl_ord_id: str | None = None
    outcome: Outcome | None = None
    reason: str | None = None
    presumed: bool = False  # the venue has it, or may have: no lookup can show it absent
    blind: bool = False  # a cancel sent while it was unclear what the venue held
    rank: int = 0  # the ID counter when it first left, whatever form its ID has
    in_place: bool = False  # the venue keeps the order's ID, so this one's is ours alone

    @property
    def unsettled(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.outcome is None]

    @property
    def doubt(self) -> str | None:
        latest = None
        for attempt in self.attempts:
            if attempt.doubt and attempt.outcome is None:
                latest = attempt.doubt
        return latest

    @property
    def awaited(self) -> Attempt | None:
        """The attempt whose answer is still expected in the ordinary way."""
        last = self.attempts[-1] if self.attempts else None
        return last if last and last.doubt is None and last.outcome is None else None


class OrderRecord(Struct, array_like=True, gc=False):
    """The part of an order that is saved whole on every change."""

    number: int
    key: str
    session: str
    terms: Terms  # as the venue last confirmed them
    created_at: float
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

    lapsed: bool = False  # it is `expired` by our verdict, which holds until a report comes


class Order(OrderRecord, gc=False):
    """Nothing changes without a `note`, which is also what marks the order for saving.

    Sequences are tuples, which the garbage collector soon stops visiting.
    """

    ledger: Ledger = field(default_factory=Ledger)
    chain: tuple[Request, ...] = ()
    open: tuple[Request, ...] = ()  # the requests without an outcome, oldest first
    named: dict[str | None, Request] = {}  # by ClOrdID
    amendments: dict[str, Amendment] = {}  # by key

    saved_at: int = 0  # where the store has its last change
    notes: list[Note] | None = None  # since the last save
    executions: list[Execution] | None = None
    _changed: dict[int, Request] = {}

    @classmethod
    def restored(
        cls,
        record: OrderRecord,
        totals: Totals,
        chain: list[Request],
        executions: list[Execution],
        saved_at: int,
    ) -> "Order":
        order = cls(*astuple(record))
        order.ledger, order.chain, order.saved_at = Ledger(*astuple(totals)), tuple(chain), saved_at
        order.open = tuple(request for request in chain if request.outcome is None)
        order.named = {request.cl_ord_id: request for request in chain if request.cl_ord_id}
        order.amendments = {link.change.key: link.change for link in chain if link.change}
        for execution in executions:
            order.ledger.record(execution)
        return order

    def note(self, level: Level, text: str, request: Request | None = None) -> None:
        self.notes = self.notes or []
        self.notes.append(Note(level, text))
        if request:
            self._changed[request.index] = request

    def book(self, report: Report, utc: float) -> None:
        if execution := self.ledger.apply(report, utc):
            self.executions = self.executions or []
            self.executions.append(execution)

    def add(self, request: Request) -> None:
        self.chain += (request,)
        self.open += (request,)
        if request.change:
            self.amendments[request.change.key] = request.change
        self._changed[request.index] = request

    def close(self, request: Request, outcome: Outcome, reason: str | None = None) -> None:
        if request.outcome is None:
            others = len(self.open) > 1 and [other for other in self.open if other is not request]
            self.open = tuple(others or ())
        request.outcome, request.reason = outcome, reason
        self._changed[request.index] = request

    def finish(self, end: Status, remark: str | None) -> None:
        self.end, self.remark, self.lost = end, remark, None
        for request in self.open:
            if not (end is Status.FILLED and self._could_reopen(request)):
                self.close(request, "dropped", f"the order ended as {end}")

    def reopen(self) -> None:
        """Take back the verdict that the order was not placed."""
        self.end = self.remark = self.chain[0].outcome = None
        self.open = (self.chain[0],)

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
        ledger, verdict = self.ledger, self.resolution
        self.filled_qty = ledger.cum_qty
        self.avg_price = ledger.avg_price if ledger.cum_qty else None
        if verdict and verdict.filled_qty is not None:
            if verdict.avg_price or verdict.filled_qty != self.filled_qty:
                self.avg_price = verdict.avg_price
            self.filled_qty = verdict.filled_qty

        if self.end and not self.open:
            self.status, self.reason, self.pending, self.lost = self.end, self.remark, None, None
            return
        self.status, self.reason = self._standing()
        self.pending = "cancel" if self.cancel_stands else None
        for request in self.open:
            if request.kind == "replace" and not self.cancel_stands:
                self.pending = "replace"

    def _standing(self) -> tuple[Status, str | None]:
        if self.lost:
            return Status.IN_DOUBT, self.lost
        current = self.current if self.open else None
        doubt = current and current.doubt and (current.reason or current.doubt)
        if self.known or self.end:
            status = self.end or (Status.PARTIALLY_FILLED if self.filled_qty else Status.OPEN)
            return status, f"a replace is in doubt: {doubt}" if doubt else self.remark
        if doubt:
            return Status.IN_DOUBT, doubt
        return Status.SENT if current and current.awaited else Status.QUEUED, self.remark

    def take_changes(self) -> tuple[Sequence[Note], Sequence[Request], Sequence[Execution]]:
        changes = self.notes or (), tuple(self._changed.values()), self.executions or ()
        self.notes = self.executions = None
        self._changed = {}
        return changes
