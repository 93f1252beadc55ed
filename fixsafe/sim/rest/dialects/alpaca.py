"""Alpaca's trading API, for crypto."""

import math
from typing import ClassVar

from fixsafe.sim.records import Order, State
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    KEY,
    SECRET,
    Call,
    Dialect,
    Endpoints,
    Json,
    Refusal,
    Unique,
    Why,
    as_json,
    fixed,
    from_iso,
    iso,
)
from fixsafe.sim.rest.messages import Kind, Received, Reply
from fixsafe.sim.rest_book import RestBook


class Alpaca(Dialect):
    symbol = market = "BTC/USD"
    id_format = r".{1,128}"
    unique = "open"  # not stated for an order that has ended
    errors: ClassVar = {
        Why.BAD_KEY: (401, 40110000, "request is not authorized"),
        Why.BAD_REQUEST: (422, 40010001, "invalid request"),
        Why.BAD_ID: (422, 40010001, "client_order_id must be no more than 128 characters"),
        Why.DUPLICATE: (422, 40010001, "client_order_id must be unique"),
        Why.NO_FUNDS: (403, 40310000, "insufficient buying power"),
        Why.NOT_FOUND: (404, 40410000, "order not found"),
        Why.NOT_OPEN: (404, 40410000, "order not found"),
        Why.RATE_LIMIT: (429, 42910000, "rate limit exceeded"),
        Why.OUTCOME_UNKNOWN: (504, 50410000, "request timed out"),
    }

    def __init__(self, book: RestBook, unique: Unique | None, id_memory: float) -> None:
        super().__init__(book, unique, id_memory)
        self._replaced_by: dict[str, str] = {}

    def endpoints(self) -> Endpoints:
        asset = {
            "class": "crypto",
            "symbol": self.market,
            "status": "active",
            "tradable": True,
            "min_order_size": AMOUNT_STEP,
            "min_trade_increment": AMOUNT_STEP,
            "price_increment": self.price_tick,
        }
        return {
            "GET /v2/assets": fixed([asset]),
            "POST /v2/orders": (Kind.CREATE, self._create),
            # What the slash does is not stated, so it does the worst.
            "DELETE /v2/orders/?": (Kind.CANCEL, self._cancel_all),
            "DELETE /v2/orders/.+": (Kind.CANCEL, self._cancel),
            "PATCH /v2/orders/.+": (Kind.AMEND, self._replace),
            "GET /v2/orders(:|%3A)by_client_order_id": (Kind.LOOKUP, self._by_client_id),
            "GET /v2/orders/?": (Kind.LOOKUP, self._list),
            "GET /v2/orders/.+": (Kind.LOOKUP, self._by_id),
            "GET /v2/account/activities/FILL": (Kind.FILLS, self._fills),
            "GET /v2/account": (Kind.POSITION, self._account),
            "GET /v2/positions": (Kind.POSITION, self._positions),
        }

    def is_authentic(self, request: Received) -> bool:
        headers = request.headers
        return (headers.get("apca-api-key-id"), headers.get("apca-api-secret-key")) == (KEY, SECRET)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"code": code, "message": text}

    def tags(self, request: Received) -> list[str]:
        partner = request.headers.get("apca-partner-id")
        return [f"APCA-PARTNER-ID: {partner}"] if partner else []

    def _create(self, call: Call) -> Json:
        args = call.args
        if args["type"] not in ("limit", "market"):
            raise Refusal(Why.BAD_REQUEST)
        price = args["limit_price"] if args["type"] == "limit" else None
        qty = self.qty_for(args["notional"]) if "notional" in args else args["qty"]
        terms = self.terms(args["symbol"], args["side"], qty, price, args["time_in_force"])
        return self._show(self.place(call.now, args.get("client_order_id"), terms, False))

    def _cancel(self, call: Call) -> Reply:
        self.cancel(call.now, self._working(call))
        return Reply(204)

    def _cancel_all(self, call: Call) -> Reply:
        orders = [self.cancel(call.now, order) for order in self.search(call) if order.is_open]
        return as_json([{"id": order.order_id, "status": 200} for order in orders], 207)

    def _replace(self, call: Call) -> Json:
        """A new order under new IDs, for the whole quantity whatever the old one has filled."""
        args, old = call.args, self._working(call)
        qty, price = args.get("qty", old.terms.qty), args.get("limit_price", old.terms.price)
        tif = args.get("time_in_force", old.terms.tif)
        terms = self.terms(self.market, old.terms.side, qty, price, tif)
        new = self.place(call.now, args.get("client_order_id"), terms, False)
        self.cancel(call.now, old)
        self._replaced_by[old.order_id] = new.order_id
        return self._show(new) | {"replaces": old.order_id}

    def _working(self, call: Call) -> Order:
        order = self.one(call, call.request.path.rpartition("/")[2])
        if not order.is_open:
            raise Refusal((422, 42210000, f'order is already in "{order.state}" state'))
        return order

    def _by_client_id(self, call: Call) -> Json:
        return self._show(self.one(call, None, call.args["client_order_id"]))

    def _by_id(self, call: Call) -> Json:
        return self._show(self.one(call, call.request.path.rpartition("/")[2]))

    def _list(self, call: Call) -> list[Json]:
        args = call.args
        wanted = {"open": [True], "closed": [False], "all": [True, False]}[
            args.get("status", "open")
        ]
        since, until = from_iso(args.get("after"), 0), from_iso(args.get("until"), math.inf)
        orders = [
            order
            for order in self.search(call)
            if order.is_open in wanted and since < order.arrived_at < until
        ]
        if args.get("direction") == "asc":
            orders.reverse()
        return [self._show(order) for order in orders[: min(int(args.get("limit", 50)), 500)]]

    def _fills(self, call: Call) -> list[Json]:
        args = call.args
        trades = self.trades(from_iso(args.get("after"), 0), from_iso(args.get("until"), math.inf))
        if args.get("direction") == "asc":
            trades.reverse()
        if token := args.get("page_token"):
            trades = trades[[trade.fill.exec_id for trade in trades].index(token) + 1 :]
        return [
            {
                "id": trade.fill.exec_id,
                "activity_type": "FILL",
                "transaction_time": iso(trade.at),
                "price": trade.fill.price,
                "qty": trade.fill.qty,
                "side": trade.side,
                "symbol": self.market,
                "order_id": trade.order_id,
            }
            for trade in trades[: min(int(args.get("page_size", 100)), 100)]
        ]

    def _account(self, call: Call) -> Json:
        (_, coins, _), (_, cash, held) = self.balances("BTC", "USD")
        value = coins * self.book.reference_price
        return {
            "currency": "USD",
            "cash": cash - held,
            "equity": cash + value,
            "position_market_value": value,
        }

    def _positions(self, call: Call) -> list[Json]:
        _, coins, held = self.balances("BTC", "USD")[0]
        return [
            {
                "symbol": "BTCUSD",
                "asset_class": "crypto",
                "side": "long",
                "qty": coins,
                "qty_available": coins - held,
            }
        ]

    def _show(self, order: Order) -> Json:
        successor = self._replaced_by.get(order.order_id)
        status = "new" if order.state is State.OPEN else order.state
        return {
            "id": order.order_id,
            "client_order_id": order.cl_ord_id,
            "created_at": iso(order.arrived_at),
            "submitted_at": iso(order.arrived_at),
            "updated_at": iso(order.changed_at),
            "symbol": self.market,
            "asset_class": "crypto",
            "qty": order.terms.qty,
            "filled_qty": order.filled_qty,
            "filled_avg_price": order.avg_price if order.fills else None,
            "order_type": order.terms.type,
            "type": order.terms.type,
            "side": order.terms.side,
            "time_in_force": order.terms.tif,
            "limit_price": order.terms.price,
            "status": "replaced" if successor else status,
            "replaced_by": successor,
        }
