"""The simulator's book, with what an HTTP API adds to FIX: a trade history and amends in place."""

from collections.abc import Callable
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import astuple, replace

from fixsafe.sim.book import ClientOrders
from fixsafe.sim.records import (
    ZERO,
    ExecReport,
    Number,
    OrderRequest,
    Reply,
    Side,
    SimOrder,
    State,
    Terms,
)
from fixsafe.sim.rules import Rules


class SimTrade(Struct, frozen=True):
    at: float
    order_id: str
    side: Side
    id: str
    qty: Decimal
    price: Decimal
    is_maker: bool = False

    @property
    def signed_qty(self) -> Decimal:
        return self.qty if self.side is Side.BUY else -self.qty


class AccountOrders(ClientOrders):
    """It still answers FIX requests, so one book can stand behind both kinds of API.

    `new_id` must give digits, since Binance and Hyperliquid number their orders.
    """

    def __init__(self, client: str, rules: Rules, new_id: Callable[[str], str]) -> None:
        super().__init__(client, rules, new_id)
        self.trades: dict[str, SimTrade] = {}  # by ExecID, oldest first
        self.open_ids: dict[str, None] = {}  # a set that keeps its order
        self.listed_as: dict[str, str] = {}  # by OrderID, where that is not the latest ClOrdID
        self.replaced_by: dict[str, str] = {}  # by OrderID, where a replace makes a new order
        self.triggered: set[str] = set()  # the OrderIDs of stops
        self.cut_from: dict[str, Decimal] = {}  # the first quantity of a reduce-only order
        self._reducing: dict[str, None] = {}
        self._changed: dict[str, SimOrder] = {}

    @property
    def position(self) -> Decimal:
        return sum((trade.signed_qty for trade in self.trades.values()), ZERO)

    @property
    def spent(self) -> Decimal:
        return sum((trade.signed_qty * trade.price for trade in self.trades.values()), ZERO)

    def client_id(self, order: SimOrder) -> str:
        """The ID under which the HTTP API shows and finds the order."""
        return self.listed_as.get(order.order_id, order.cl_ord_id)

    def take_changed(self) -> list[SimOrder]:
        changed, self._changed = self._changed, {}
        return list(changed.values())

    def place(self, now: float, client_id: str, terms: Terms, refusal: str | None) -> SimOrder:
        """Whether the ID may be used is the caller's to judge. It can be empty."""
        request = OrderRequest("D", client_id, terms.symbol, terms.side, now, terms)
        report = self._place(now, request, refusal)[-1]
        assert isinstance(report, ExecReport) and report.order
        self._used_at[client_id] = now
        self._order_ids.pop("", None)
        return report.order

    def place_canceled(self, now: float, client_id: str, terms: Terms) -> SimOrder:
        """An order that is accepted and ends before it can trade."""
        order = SimOrder(
            self._client, self._new_id("O"), (client_id,), terms, now, now, State.CANCELED
        )
        if client_id:
            self._order_ids[client_id] = order.order_id
        return self._save(now, order)

    def amend(self, now: float, order: SimOrder, qty: Decimal, **prices: Decimal) -> SimOrder:
        """Change the terms and keep both IDs. `qty` is the new total."""
        terms = replace(order.terms, qty=max(qty, order.filled_qty), **prices)
        self._save(now, replace(order, terms=terms))
        self._match(now, order.order_id)
        return self.orders[order.order_id]

    def move_price(self, now: float, price: Decimal) -> None:
        self.reference_price = price
        for order_id in list(self.open_ids):
            self._match(now, order_id)

    def is_waiting(self, order: SimOrder) -> bool:
        """It is a stop that has not triggered."""
        has_begun = order.fills or order.order_id in self.triggered
        return order.terms.stop_price is not None and not has_begun

    def closable(self, terms: Terms) -> Decimal:
        return max(ZERO, -terms.sign * self.position)

    def fill(
        self,
        now: float,
        order: SimOrder,
        qty: Number | None = None,
        price: Number | None = None,
        is_maker: bool = True,
    ) -> list[ExecReport]:
        reports = super().fill(now, order, qty, price, is_maker)
        for order_id in list(self._reducing):
            self._cut(now, self.orders[order_id])
        return reports

    def _match(self, now: float, order_id: str) -> list[Reply]:
        order = self.orders[order_id]
        if order.terms.stop_price is not None and order.terms.triggers(self.reference_price):
            self.triggered.add(order_id)
        if order.terms.reduce_only:
            self._reducing[order_id] = None
            self._cut(now, order)
        return super()._match(now, order_id)

    def _cut(self, now: float, order: SimOrder) -> None:
        """No more of a reduce-only order works than would close the position."""
        if not order.is_open or self.is_waiting(order):
            del self._reducing[order.order_id]
        elif not (closable := self.closable(order.terms)):
            self.cancel(now, order, "There is no position left to reduce")
        elif closable < order.leaves_qty:
            self.cut_from.setdefault(order.order_id, order.terms.qty)
            terms = replace(order.terms, qty=order.filled_qty + closable)
            self._save(now, replace(order, terms=terms))

    def rename(self, now: float, order: SimOrder, client_id: str) -> SimOrder:
        self._order_ids[client_id], self._used_at[client_id] = order.order_id, now
        return self._save(now, replace(order, chain=(*order.chain, client_id)))

    def foreign_fill(self, now: float, side: Side, qty: Decimal, price: Decimal) -> None:
        name = self._new_id("E")
        self.trades[name] = SimTrade(now, self._new_id("O"), side, name, qty, price)

    def _save(self, now: float, order: SimOrder) -> SimOrder:
        order = self._changed[order.order_id] = super()._save(now, order)
        if order.is_open:
            self.open_ids[order.order_id] = None
        else:
            self.open_ids.pop(order.order_id, None)
        if order.fills and order.fills[-1].exec_id not in self.trades:
            fill = order.fills[-1]
            self.trades[fill.exec_id] = SimTrade(
                now, order.order_id, order.terms.side, *astuple(fill)
            )
        return order
