"""A REST venue reports nothing unasked, so its list of open orders is polled.

Only an order that has left the list is looked up. Only news is journaled, and told to the core.
"""

from dataclasses import dataclass
from math import inf

import msgspec

from fixsafe.errors import InvalidRequest
from fixsafe.instant import Instant, back_off
from fixsafe.orders import protocol as p
from fixsafe.orders.model import LIVE, ZERO, ExecutionReport, OrdStatus
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import OrderRecord, Working
from fixsafe.routes.rest.scheduler import Inputs, RestScheduler
from fixsafe.venues.rest.calls import text_at
from fixsafe.venues.rest.lookup import Lookup, NoMatch, Row, Steps
from fixsafe.venues.rest.profile import ReadMethod
from fixsafe.venues.rest.rows import UnreadableReply, read_order
from fixsafe.venues.rest.rules import RestRules

SOON = 0.2  # the pause while something is about to change
PAUSE_MAX = 30.0  # after lookups that showed nothing
MISSES_BEFORE_DOUBT = 4
FILL_READS_PER_LIST = 3  # further totals are told at once, and the core asks for their fills


@dataclass(slots=True, eq=False)
class _Polled:
    order: OrderRecord
    look_up_at: float = -inf
    misses: int = 0  # in a row
    shown_at: float | None = None  # UTC
    sent: object = None  # what had been sent about it before the current read
    told: object = None  # the core may decline news, and is not told it twice


class Poller:
    """It lives while the session is ready."""

    def __init__(self, rules: RestRules, orders: p.OrderFlow, calls: RestScheduler) -> None:
        self.due = -inf
        self.has_polled = False
        self._rules, self._orders, self._calls = rules, orders, calls
        self._reads, self._paths = rules.profile.calls, rules.profile.paths.order
        self._interval = rules.profile.venue.poll or inf
        self._polled: dict[int, _Polled] = {}  # by order number
        self._expects_change = False

    def expect_change(self, now: Instant) -> None:
        self._expects_change = True
        if self.due < inf:
            self.due = min(self.due, now.monotonic + SOON)

    def advance(self, now: Instant) -> None:
        if now.monotonic < self.due:
            return
        self._polled = {
            order.number: self._polled.get(order.number) or _Polled(order)
            for order in self._orders.live_orders()
            if order.is_accepted and order.cl_ord_id and not order.is_finished
        }
        self.due, self._expects_change = inf, False
        if self._polled:
            self._calls.poll(self._poll, now)
        else:
            self._end_poll(now)

    def _end_poll(self, now: Instant) -> None:
        requests = (request for one in self._polled.values() for request in one.order.outstanding)
        is_moving = self._expects_change or any(request.is_awaited for request in requests)
        self.due = now.monotonic + min(self._interval, SOON if is_moving else inf)
        self.has_polled = True

    def _poll(self) -> Steps[Inputs]:
        unseen = list(self._polled.values())
        for read in self._reads.poll:
            if read is self._reads.poll[0] or any(map(self._is_due, unseen)):
                lists: dict[str, list[_Polled]] = {}
                for one in unseen:
                    symbol = one.order.params.symbol if read.takes("market") else ""
                    lists.setdefault(symbol, []).append(one)
                unseen = []
                for listed in lists.values():
                    unseen += yield from self._read_list(read, listed)
        unseen.sort(key=lambda one: one.look_up_at)
        ends_at = self._calls.now.monotonic + self._interval
        for one in filter(self._is_due, unseen):
            if self._calls.now.monotonic > ends_at:  # the rest wait, while the list is read again
                self._expects_change = True
                break
            yield from self._look_up(one)
        self._end_poll(self._calls.now)
        return []

    def _is_unsure(self, one: _Polled) -> bool:
        return self._rules.profile.total_is_unsure(one.order.params)

    def _is_due(self, one: _Polled) -> bool:
        return self._calls.now.monotonic >= one.look_up_at and not one.order.is_finished

    def _read_list(self, read: ReadMethod, listed: list[_Polled]) -> Steps[list[_Polled]]:
        """Returns the orders that it does not show."""
        for one in listed:
            one.sent = _sent(one.order)
        since = min(one.shown_at or one.order.created_at for one in listed)
        try:
            lookup = Lookup(self._rules, listed[0].order.params.symbol)
            rows = yield from lookup.orders(read, {one.order.order_id for one in listed}, since)
        except (UnreadableReply, InvalidRequest):
            return listed
        # Two markets may each have an order with some ID.
        paths = self._paths
        by_ids = {(text_at(row[0], paths.order_id), text_at(row[0], paths.id)): row for row in rows}
        unseen, unexplained = [], list[tuple[_Polled, ExecutionReport]]()
        for one in listed:
            row = by_ids.get((one.order.order_id or "", one.order.cl_ord_id or ""))
            try:
                report = self._news(one, row) if row else None
            except UnreadableReply:
                row = None
            if row is None:
                unseen.append(one)
                continue
            one.misses, one.look_up_at = 0, -inf
            has_room = len(unexplained) < FILL_READS_PER_LIST or self._is_unsure(one)
            if report and _lacks_fills(one, report) and has_room:
                unexplained.append((one, report))
            else:
                self._tell(one, report)
        for one, report in unexplained:
            yield from self._tell_with_fills(one, report)
        return unseen

    def _look_up(self, one: _Polled) -> Steps[None]:
        order, name, why = one.order, one.order.cl_ord_id or "", None
        one.sent = _sent(order)
        try:
            found = yield from Lookup(self._rules, order.params.symbol).find(
                name, order.order_id, None
            )
            if isinstance(found, NoMatch):
                why = because(Code.POLLS_FAIL, found.evidence.label)
            else:
                report = self._news(one, found)
                if report and _lacks_fills(one, report):
                    yield from self._tell_with_fills(one, report)
                else:
                    self._tell(one, report)
                if not self._reads.lookup_hides_fills:
                    one.misses, one.look_up_at = 0, self._calls.now.monotonic + SOON
                    return
        except (UnreadableReply, InvalidRequest) as trouble:
            why = because(Code.POLLS_FAIL, str(trouble))
        one.look_up_at = self._calls.now.monotonic + back_off(self._interval, one.misses, PAUSE_MAX)
        one.misses += 1
        if one.misses >= MISSES_BEFORE_DOUBT:
            self._calls.inputs.append(p.Recheck(name, why))

    def _news(self, one: _Polled, row: Row) -> ExecutionReport | None:
        order, name = one.order, one.order.cl_ord_id or ""
        report = read_order(self._paths, *row, name)
        is_due = any(at <= self._calls.now.monotonic for at in order.ask_at)
        is_awaited = is_due or order.outstanding or order.cancel or order.check or order.resolution
        shown = report.ord_status, report.cum_qty, report.qty, report.price, report.stop_price
        period = self._is_unsure(one) and self._calls.now.monotonic // PAUSE_MAX  # to count anew
        told = (
            *shown,
            period,
            order.state,
            order.params,
            order.cancel,
            order.questions,
            order.chain[-1].index,
            is_due,
        )
        if one.told == told or not (is_awaited or _differs(order, report)):
            return None
        one.told = told
        self._calls.journal(name, row.reply, msgspec.json.encode(row.fields).decode())
        report.evidence = row.reply.evidence
        return report

    def _tell_with_fills(self, one: _Polled, report: ExecutionReport) -> Steps[None]:
        order = one.order
        is_complete = order.fills.known_qty == order.fills.cum_qty
        since = one.shown_at if one.shown_at and is_complete else order.created_at
        try:
            lookup = Lookup(self._rules, order.params.symbol, order.cl_ord_id or "")
            if self._is_unsure(one):
                fills = yield from lookup.count_fills(report, order.created_at)
            else:
                fills = yield from lookup.fills(report, since, order.fills.lots)
        except (InvalidRequest, UnreadableReply):
            if self._is_unsure(one):
                one.told = None
            else:
                self._tell(one, report)
            return
        self._tell(one, report)
        self._calls.inputs.append(fills)

    def _tell(self, one: _Polled, report: ExecutionReport | None) -> None:
        one.shown_at = self._calls.now.utc
        if report and report.ord_status in LIVE and _sent(one.order) != one.sent:
            # A replace or a cancel may have overtaken the read, so only its total still holds.
            report.qty = report.price = report.stop_price = one.told = None
            report = report if (report.cum_qty or ZERO) > one.order.fills.cum_qty else None
        if report:
            self._calls.inputs.append(report)


def _sent(order: OrderRecord) -> object:
    return [(request.index, len(request.attempts)) for request in order.chain if request.attempts]


def _lacks_fills(one: _Polled, report: ExecutionReport) -> bool:
    return (report.cum_qty or ZERO) > one.order.fills.known_qty


def _differs(order: OrderRecord, report: ExecutionReport) -> bool:
    state, params = order.state, order.params
    return (
        type(state) is not Working
        or report.ord_status
        is not (OrdStatus.PENDING_NEW if state.is_pending_new else OrdStatus.WORKING)
        or (report.cum_qty or ZERO) > order.fills.cum_qty
        or params.amended(report.qty or None, report.price or None, report.stop_price or None)
        != params
    )
