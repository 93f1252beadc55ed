"""An order as a log shows it: what was sent, and what the venue made of it."""

from decimal import Decimal
from functools import reduce
from typing import Literal

from msgspec import Struct

from fixsafe.orders.fills import Fills
from fixsafe.orders.model import (
    ADJUSTMENTS,
    EXACT,
    FINAL,
    PENDING,
    RESTATEMENTS,
    ZERO,
    ExecType,
    ExecutionReport,
    OrdStatus,
    Status,
    read_number,
)
from fixsafe.orders.ord_status import end_shown
from fixsafe.replay.index import AMENDMENT_TYPES
from fixsafe.replay.spool import LogEntry
from fixsafe.wire import tags

_STATE_TERMS = frozenset({ExecType.REPLACED, *RESTATEMENTS, ExecType.STATUS})
_LASTING = frozenset({"1", "6"})  # TimeInForce: good till cancel, or till a date


class ChainEntry(Struct, gc=False):
    """One ClOrdID of a chain."""

    cl_ord_id: str
    kind: Literal["new", "replace", "cancel"]
    index: int
    request: LogEntry | None  # None if only its answers are in the log
    outcome: Literal["accepted", "rejected"] | None = None
    ended_by: LogEntry | None = None  # the answer that rejected or superseded it
    was_resent: bool = False

    def asks(self, tag: int) -> Decimal | None:
        return amount(self.request, tag) if self.request else None


class BookedOrder(Struct, gc=False):
    """What the venue booked under one OrderID, or under several in turn."""

    first: LogEntry
    order_id: str | None
    qty: Decimal | None
    is_pending: bool = True  # so far the venue has only said that it has received it
    end: Status | None = None
    fills: Fills | None = None
    only_fill: ExecutionReport | None = None  # most orders end with one, and then need no fills
    filled_qty: Decimal = ZERO
    fills_sum: Decimal | None = ZERO  # None once a bust or the like makes the sum meaningless
    last_fill: LogEntry | None = None
    overfill: tuple[LogEntry, Decimal] | None = None  # the fill that went over, and the limit

    @property
    def status(self) -> Status:
        return self.end or (Status.PARTIALLY_FILLED if self.filled_qty else Status.OPEN)

    @property
    def executed_qty(self) -> Decimal:
        """The venue's total, or the sum of its fills if that is more."""
        return max(self.filled_qty, self.fills_sum or ZERO)


class TrackedOrder(Struct, gc=False):
    """One use of a ClOrdID for an order."""

    first: LogEntry  # the new order, or else the first message about it
    chain: dict[str, ChainEntry]
    origin: ChainEntry
    current: ChainEntry  # the last that the venue accepted
    sendings: list[LogEntry]
    booked: list[BookedOrder]
    by_order_id: dict[str, BookedOrder]
    replaces: dict[str, ChainEntry]  # those in flight
    lasts: bool
    unsettled: int = 0  # sendings that may have become an order
    was_asked_about: bool = False  # since the last sending
    open_questions: int = 0  # status requests without an answer
    not_found: bool = False  # likewise
    hint: str | None = None  # what the venue said that settles nothing
    was_left_unknown: bool = False  # by an answer such as "timeout"
    refusal: LogEntry | None = None
    remark: LogEntry | None = None  # the report that ended it
    acknowledgement: LogEntry | None = None  # the first report that is no Pending New
    was_pending: bool = False  # by a Pending New
    open_resends: int = 0  # that the venue has not answered
    links_stated: int = 1  # how long the chain was at the last status reply

    @classmethod
    def begin(cls, cl_ord_id: str, first: LogEntry, is_sent: bool) -> "TrackedOrder":
        link = ChainEntry(cl_ord_id, "new", 0, first if is_sent else None)
        lasts = first.message.values.get(tags.TIME_IN_FORCE) in _LASTING
        sendings = [first] if is_sent else []
        return cls(first, {cl_ord_id: link}, link, link, sendings, [], {}, {}, lasts, len(sendings))

    @property
    def status(self) -> Status | None:
        """That of its latest venue order. None if the venue has not said."""
        if self.booked:
            return self.booked[-1].status
        return Status.REJECTED if self.refusal and self.unsettled <= 0 else None

    @property
    def overall_status(self) -> Status | None:
        if len(self.booked) < 2:
            return self.status
        shown = {booked.status for booked in self.booked}
        # Of several, what still works matters most, and then what has filled.
        ranking = (Status.PARTIALLY_FILLED, Status.OPEN, Status.FILLED, Status.CANCELED)
        return next(
            (status for status in (*ranking, Status.EXPIRED) if status in shown), min(shown)
        )

    @property
    def filled_qty(self) -> Decimal:
        if len(self.booked) == 1:
            return self.booked[0].filled_qty
        return reduce(EXACT.add, (booked.filled_qty for booked in self.booked), ZERO)

    def open_requests(self, last: LogEntry) -> list[LogEntry]:
        """The resend, cancels and replaces with no known outcome. `last` is its last message."""
        if self.sendings and not self.booked:  # its own status says it all
            return []
        start = max(self.links_stated, self.current.index + 1)
        links = [link for link in list(self.chain.values())[start:] if not link.outcome]
        is_unlinked = last.message.get(tags.CL_ORD_ID) == self.origin.cl_ord_id
        if is_unlinked and last.message.type in AMENDMENT_TYPES:
            links.append(ChainEntry(self.origin.cl_ord_id, "replace", 0, last))
        if self.status in FINAL:  # only a replace to a higher quantity can reopen it
            links = [
                link
                for link in links
                if self.status is Status.FILLED and link.kind == "replace"
                if (link.asks(tags.ORDER_QTY) or ZERO) > self.filled_qty
            ]
        resent = self.sendings[-1:] if self.open_resends > 0 and len(self.booked) == 1 else []
        return [*resent, *(link.request for link in links if link.request)]

    def apply(self, report: ExecutionReport, logged: LogEntry, link: ChainEntry) -> None:
        """Take in a report that shows the order's state."""
        booked = self.by_order_id.get(report.order_id or "") or self._book(report, logged, link)
        if booked.only_fill:
            booked.fills = Fills()
            booked.fills.take(booked.only_fill, logged.time)
            booked.only_fill = None
        if booked.fills and booked.fills.has_seen(report):
            return
        if booked.is_pending:
            booked.is_pending = report.ord_status is OrdStatus.PENDING_NEW
            self.origin.outcome = "accepted"
            if booked.is_pending:
                self.was_pending = True
            elif not self.acknowledgement:
                self.acknowledgement = logged
        old_id = link.index < self.current.index and link.kind != "cancel"
        replaced = False
        if not old_id and (link.outcome != "accepted" or report.qty != booked.qty or self.replaces):
            replaced = self._take_terms(booked, report, logged, link)
        if report.cum_qty is None and report.ord_status is OrdStatus.FILLED:
            report.cum_qty = report.qty or booked.qty
        moves_back = report.exec_type in ADJUSTMENTS or report.exec_type in RESTATEMENTS
        if report.cum_qty or report.last_qty or moves_back:
            self._take_fill(booked, report, logged)
        if old_id and report.exec_type is ExecType.STATUS:
            return

        is_stale = booked.fills is not None and booked.fills.is_stale(report)
        end = end_shown(
            report, booked.filled_qty, booked.qty or None, self.lasts, old_id or is_stale
        )
        may_reopen = replaced or (moves_back and not is_stale)
        reopens = may_reopen and booked.end is Status.FILLED
        if end is None:
            if reopens or (may_reopen and report.leaves_qty and report.exec_type in RESTATEMENTS):
                booked.end = None
        elif booked.end is None or reopens or end is Status.FILLED:
            booked.end, self.remark = end, logged
            if link.kind == "cancel" and end is Status.CANCELED:
                link.outcome = "accepted"

    def _book(self, report: ExecutionReport, logged: LogEntry, link: ChainEntry) -> BookedOrder:
        """The venue order that a report with a new OrderID, or with none, is about."""
        booked = self._renamed(report, logged, link) if self.booked else None
        if booked is None:
            booked = BookedOrder(logged, None, self.origin.asks(tags.ORDER_QTY) or report.qty)
            self.booked.append(booked)
        elif link.kind == "replace" and report.order_id and booked.end is Status.CANCELED:
            booked.end = None  # the venue replaces by canceling and booking anew
        if report.order_id:
            booked.order_id = report.order_id
            self.by_order_id[report.order_id] = booked
        return booked

    def _renamed(
        self, report: ExecutionReport, logged: LogEntry, link: ChainEntry
    ) -> BookedOrder | None:
        """None if the report shows a second order."""
        last = self.booked[-1]
        is_amended = (
            link.kind != "new"
            or report.exec_type is ExecType.REPLACED
            or report.exec_type in ADJUSTMENTS
        )
        is_resent = len(self.sendings) > 1
        if is_amended or not (report.order_id and last.order_id):
            return last
        if (
            report.ord_status is not OrdStatus.PENDING_NEW
        ):  # an OrderID may be provisional until now
            for booked in self.booked[-2:]:
                if booked.is_pending:
                    booked.first = logged
                    return booked
        if is_resent:
            return None
        if is_another_day(last.first, logged):  # some venues book a lasting order anew each day
            return last
        is_ack = logged.message.get(tags.EXEC_TYPE) == "0" and report.exec_type is ExecType.UPDATE
        counts_anew = report.last_qty and last.filled_qty and report.cum_qty == report.last_qty
        return None if (is_ack and not report.cum_qty) or counts_anew else last

    def _take_terms(
        self, booked: BookedOrder, report: ExecutionReport, logged: LogEntry, link: ChainEntry
    ) -> bool:
        """Adopt the quantity that the report confirms. True if it confirms a replace."""
        in_flight = next(iter(self.replaces.values()), None)
        if link.kind == "replace" and link.outcome != "accepted":
            if not self._confirms(booked, report, link):
                return False
            self.current.ended_by, self.current, link.ended_by = logged, link, None
        elif in_flight and (
            report.exec_type is ExecType.REPLACED
            or (
                report.ord_status not in PENDING
                and booked.qty != report.qty == in_flight.asks(tags.ORDER_QTY)
            )
        ):
            link = in_flight  # the venue keeps the old ID
        else:
            is_told = report.exec_type in _STATE_TERMS or not self.sendings
            if (
                report.qty
                and is_told
                and (report.exec_type in RESTATEMENTS or not report.poss_resend)
            ):
                booked.qty = report.qty
            return False
        link.outcome = "accepted"
        self.replaces.pop(link.cl_ord_id, None)
        booked.qty = report.qty or link.asks(tags.ORDER_QTY) or booked.qty
        return True

    def _confirms(self, booked: BookedOrder, report: ExecutionReport, link: ChainEntry) -> bool:
        if report.exec_type is ExecType.REPLACED:
            return True
        if link.outcome == "rejected" or report.ord_status in PENDING:
            return False
        # Some venues echo the ID that they were asked about, so the terms decide.
        terms = (
            (report.qty, booked.qty, link.asks(tags.ORDER_QTY)),
            (report.price, self.current.asks(tags.PRICE), link.asks(tags.PRICE)),
        )
        return not any(shown and new and shown == old != new for shown, old, new in terms)

    def _take_fill(self, booked: BookedOrder, report: ExecutionReport, logged: LogEntry) -> None:
        qty = report.last_qty
        is_first = booked.fills is None and report.exec_type is ExecType.TRADE and report.exec_id
        if is_first and qty and qty == report.cum_qty and qty <= (booked.qty or qty):
            booked.only_fill, booked.last_fill = report, logged
            booked.filled_qty = qty
            booked.fills_sum = ZERO if report.poss_resend else qty
            return
        before = booked.executed_qty
        fills = booked.fills = booked.fills or Fills()
        fills.take(report, logged.time)
        booked.filled_qty = fills.cum_qty
        if report.exec_type in ADJUSTMENTS:
            booked.fills_sum = None
        elif report.last_qty and report.exec_id and not report.poss_resend:
            booked.fills_sum = (
                None if booked.fills_sum is None else (EXACT.add(booked.fills_sum, report.last_qty))
            )
        executed = booked.executed_qty
        if booked.overfill and executed <= booked.overfill[1]:
            booked.overfill = None
        # A replace may lower the quantity below what has filled; that is no overfill.
        elif booked.qty and executed > booked.qty and executed > before and not booked.overfill:
            asked = (link.asks(tags.ORDER_QTY) or ZERO for link in self.replaces.values())
            if executed > (limit := max((booked.qty, *asked))):
                booked.overfill = logged, limit
        if not booked.overfill:
            booked.last_fill = logged


def amount(logged: LogEntry, tag: int) -> Decimal | None:
    return read_number(logged.message.values.get(tag, ""))


def is_another_day(earlier: LogEntry, later: LogEntry) -> bool:
    """Whether a ClOrdID is free again. A retry across midnight is not on another day."""
    return are_days_apart(earlier.at, later.at)


def are_days_apart(earlier: float, later: float) -> bool:
    hours = (later - earlier) / 3600
    return hours > 12 or (hours > 1 and later // 86400 != earlier // 86400)
