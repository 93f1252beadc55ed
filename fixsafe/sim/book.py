"""One client's orders, and the order-state rules that move them."""

import re
from collections.abc import Callable
from decimal import ROUND_UP, Decimal
from typing import Any

from msgspec.structs import replace

from fixsafe.sim.records import (
    ZERO,
    CxlRejReason,
    ExecReport,
    Number,
    OrderCancelReject,
    OrderRequest,
    OrdRejReason,
    Reply,
    SimExecType,
    SimFill,
    SimOrder,
    State,
)
from fixsafe.sim.rules import Rules

REFUSED_SYMBOL = "REJECT"
NO_ORDER_ID = "NONE"
STATUS_EXEC_ID = "0"


def _same_day(one: float, other: float) -> bool:
    return one // 86400 == other // 86400


class ClientOrders:
    """Each action takes the Unix time and returns the replies that it causes."""

    def __init__(self, client: str, rules: Rules, new_id: Callable[[str], str]) -> None:
        self.orders: dict[str, SimOrder] = {}  # by OrderID
        self.refusals: list[SimOrder] = []
        self.reference_price = rules.reference_price
        self.rate_for = rules.rate_for
        self._client = client
        self._rules = rules
        self._new_id = new_id
        self._order_ids: dict[str, str] = {}  # of the latest order to accept each ClOrdID
        self._refusals: dict[str, SimOrder] = {}  # by ClOrdID
        self._used_at: dict[str, float] = {}  # every ClOrdID, rejected ones too

    def find(self, cl_ord_id: str | None, order_id: str | None = None) -> SimOrder | None:
        return self.orders.get(self._order_ids.get(cl_ord_id or "") or order_id or "")

    def handle(self, now: float, request: OrderRequest, refusal: str | None = None) -> list[Reply]:
        """Act on a request. With `refusal`, a new order is rejected in those words."""
        if request.msg_type == "H":
            return [self._status(request, self._look_up(now, request))]
        if self.is_taken(now, request.cl_ord_id):
            return [self._repeated(request)]
        self._used_at[request.cl_ord_id] = now
        if request.msg_type == "D":
            return self._place(now, request, refusal)
        return self._amend(now, request)

    def fill(
        self,
        now: float,
        order: SimOrder,
        qty: Number | None = None,
        price: Number | None = None,
        is_maker: bool = True,
    ) -> list[ExecReport]:
        """By default all that is open, at the order's limit or else the reference price."""
        qty = order.leaves_qty if qty is None else Decimal(qty)
        if not 0 < qty <= order.leaves_qty:
            raise ValueError(f"cannot fill {qty} of an order with {order.leaves_qty} open")
        if price is None:
            price = self.reference_price if order.terms.price is None else order.terms.price
        fill = SimFill(self._new_id("E"), qty, Decimal(price), is_maker)
        order = self._save(now, replace(order, fills=(*order.fills, fill)))
        return [ExecReport(SimExecType.FILL, fill.exec_id, order, fill=fill)]

    def fill_part(self, now: float, order: SimOrder, is_maker: bool = True) -> list[ExecReport]:
        # Rounded to the order's own decimals, so that whole shares fill in whole shares.
        part = (order.terms.qty / self._rules.parts).quantize(order.terms.qty, ROUND_UP)
        return self.fill(now, order, min(part, order.leaves_qty), is_maker=is_maker)

    def bust(self, now: float, order: SimOrder, fill: SimFill) -> list[Reply]:
        rest = tuple(other for other in order.fills if other != fill)
        order = self._save(now, replace(order, fills=rest))
        return [self._report(SimExecType.BUST, order, fill=fill, exec_ref_id=fill.exec_id)]

    def correct(
        self, now: float, order: SimOrder, fill: SimFill, qty: Decimal, price: Decimal
    ) -> list[Reply]:
        if not 0 < qty <= order.terms.qty - order.filled_qty + fill.qty:
            raise ValueError(f"a fill of {qty} does not fit an order for {order.terms.qty}")
        new = SimFill(self._new_id("E"), qty, price, fill.is_maker)
        fills = tuple(new if other == fill else other for other in order.fills)
        order = self._save(now, replace(order, fills=fills))
        event = SimExecType.CORRECTION
        return [ExecReport(event, new.exec_id, order, fill=new, exec_ref_id=fill.exec_id)]

    def cancel(self, now: float, order: SimOrder, text: str) -> list[Reply]:
        """Cancel unasked."""
        if not order.is_open:
            raise ValueError(f"cannot cancel an order that is {order.state}")
        order = self._save(now, replace(order, state=State.CANCELED))
        return [self._report(SimExecType.CANCELED, order, text=text)]

    def done_for_day(self, now: float, order: SimOrder) -> list[Reply]:
        if not order.is_open:
            raise ValueError(f"cannot end the day of an order that is {order.state}")
        if order.terms.tif not in ("gtc", "gtd"):
            order = self._save(now, replace(order, state=State.DONE_FOR_DAY))
        return [self._report(SimExecType.DONE_FOR_DAY, order)]

    def is_taken(self, now: float, cl_ord_id: str) -> bool:
        used_at = self._used_at.get(cl_ord_id)
        if used_at is None or self._rules.unique == "never":
            return False
        if self._rules.unique == "day" and _same_day(used_at, now):
            return True
        order = self.find(cl_ord_id)
        if order is None or not order.is_open:
            return False
        return order.cl_ord_id == cl_ord_id or not self._rules.renames

    def _repeated(self, request: OrderRequest) -> Reply:
        first = self.find(request.cl_ord_id) or self._refusals.get(request.cl_ord_id)
        if first and request.poss_resend and self._rules.poss_resend == "status":
            return self._status(request, first)
        text = "Duplicate ClOrdID"
        if request.msg_type != "D":
            order = self.find(request.orig_cl_ord_id, request.order_id)
            return OrderCancelReject(request, order, CxlRejReason.DUPLICATE, text)
        reason = OrdRejReason.DUPLICATE
        return self._report(SimExecType.REJECTED, first, request, reason=reason, text=text)

    def _look_up(self, now: float, request: OrderRequest) -> SimOrder | None:
        order = self.find(request.cl_ord_id, request.order_id)
        if order and order.is_open:
            return order
        if self._rules.lookup == "all":
            forgets = self._rules.forgets_at_midnight
            for closed in (order, self._refusals.get(request.cl_ord_id)):
                if closed and (not forgets or _same_day(closed.changed_at, now)):
                    return closed
        return None

    def _status(self, request: OrderRequest, order: SimOrder | None) -> ExecReport:
        report = ExecReport(SimExecType.STATUS, STATUS_EXEC_ID, order, request)
        if order:
            return replace(report, text=order.reason)
        return replace(report, reason=OrdRejReason.UNKNOWN_ORDER, text="Unknown order")

    def _place(self, now: float, request: OrderRequest, refusal: str | None) -> list[Reply]:
        terms = request.terms
        assert terms is not None
        order = SimOrder(
            self._client, NO_ORDER_ID, (request.cl_ord_id,), terms, request.arrived_at, now
        )
        replies: list[Reply] = []
        if refusal is not None:
            return self._refuse(request, order, OrdRejReason.BROKER_OPTION, refusal)
        if terms.symbol == REFUSED_SYMBOL or not re.fullmatch(self._rules.symbols, terms.symbol):
            return self._refuse(request, order, OrdRejReason.UNKNOWN_SYMBOL, "Unknown symbol")
        if terms.qty <= 0:
            text = "The quantity must be above 0"
            return self._refuse(request, order, OrdRejReason.INCORRECT_QUANTITY, text)
        if request.post_only and terms.crosses(self.reference_price):
            return self._refuse(request, order, OrdRejReason.WOULD_CROSS, "Post only")
        order = self._save(now, replace(order, order_id=self._new_id("O")))
        self._order_ids[request.cl_ord_id] = order.order_id
        if self._rules.pending_reports:
            replies.append(self._report(SimExecType.PENDING_NEW, order, request))
        replies.append(self._report(SimExecType.NEW, order, request))
        if self._rules.fills == "parts" and terms.tif != "fok":
            replies += self.fill_part(now, order, is_maker=False)
        return replies + self._match(now, order.order_id)

    def _refuse(
        self, request: OrderRequest, order: SimOrder, reason: OrdRejReason, text: str
    ) -> list[Reply]:
        order_id = self._new_id("O") if self._rules.rejects_have_order_id else NO_ORDER_ID
        order = replace(order, order_id=order_id, state=State.REFUSED, reason=text)
        self._refusals[request.cl_ord_id] = order
        self.refusals.append(order)
        return [self._report(SimExecType.REJECTED, order, request, reason=reason, text=text)]

    def _amend(self, now: float, request: OrderRequest) -> list[Reply]:
        order = self.find(request.orig_cl_ord_id, request.order_id)
        if order is None:
            return [OrderCancelReject(request, None, CxlRejReason.UNKNOWN_ORDER, "Unknown order")]
        if not order.is_open:
            text = f"Too late: the order is {order.state}"
            return [OrderCancelReject(request, order, CxlRejReason.TOO_LATE, text)]
        if rejection := _objection(order, request):
            return [OrderCancelReject(request, order, CxlRejReason.OTHER, rejection)]
        amended = replace(order, chain=(*order.chain, request.cl_ord_id))
        if request.terms is None:
            pending, done = SimExecType.PENDING_CANCEL, SimExecType.CANCELED
            amended = replace(amended, state=State.CANCELED)
        else:
            pending, done = SimExecType.PENDING_REPLACE, SimExecType.REPLACED
            qty = max(request.terms.qty, order.filled_qty)
            amended = replace(amended, terms=replace(request.terms, qty=qty))
        replies: list[Reply] = []
        if self._rules.pending_reports:
            replies.append(self._report(pending, order, request))
        self._order_ids[request.cl_ord_id] = order.order_id
        replies.append(self._report(done, self._save(now, amended), request))
        return replies + self._match(now, order.order_id)

    def _match(self, now: float, order_id: str) -> list[Reply]:
        """Fill the order at once if the rules say so, and let no IOC or FOK rest."""
        order, fills = self.orders[order_id], self._rules.fills
        if not order.is_open:
            return []
        if fills == "all" or (fills == "cross" and order.terms.crosses(self.reference_price)):
            return [*self.fill(now, order, is_maker=False)]
        if order.terms.tif in ("ioc", "fok"):
            return self.cancel(now, order, "Could not be filled at once")
        return []

    def _report(
        self,
        event: SimExecType,
        order: SimOrder | None,
        request: OrderRequest | None = None,
        **details: Any,
    ) -> ExecReport:
        return ExecReport(event, self._new_id("E"), order, request, **details)

    def _save(self, now: float, order: SimOrder) -> SimOrder:
        """Store the order, with the totals and the state that its fills give it."""
        filled = sum((fill.qty for fill in order.fills), ZERO)
        state = order.state
        if state not in (State.CANCELED, State.DONE_FOR_DAY):
            unfinished = State.PARTIALLY_FILLED if filled else State.OPEN
            state = State.FILLED if filled >= order.terms.qty else unfinished
        order = replace(order, state=state, filled_qty=filled, changed_at=now)
        self.orders[order.order_id] = order
        return order


def _objection(order: SimOrder, request: OrderRequest) -> str | None:
    if request.orig_cl_ord_id not in (None, order.cl_ord_id):
        return "OrigClOrdID is not the last accepted ClOrdID"
    terms = order.terms
    if request.symbol not in ("", terms.symbol) or request.side not in (None, terms.side):
        return "The symbol and side must be those of the order"
    if request.terms is not None and request.terms.qty <= 0:
        return "The quantity must be above 0"
    return None
