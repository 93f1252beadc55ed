"""Alpaca's trading API, for crypto."""

from typing import ClassVar

from fixsafe.sim.records import SimOrder
from fixsafe.sim.rest.api import ApiCall, ApiError, Endpoints, Json, RestApi, as_json, iso
from fixsafe.sim.rest.messages import MockReply, Received


class AlpacaApi(RestApi):
    symbol = market = "BTC/USD"
    id_format = r".{1,128}"
    id_fields = ("order_id", "client_order_id")
    statuses = ("new", "partially_filled", "filled", "canceled")
    tag = "apca-partner-id': '([^']+)"
    unique = "open"  # not stated for an order that has ended
    errors: ClassVar = {
        "bad_key": (401, 40110000, "request is not authorized"),
        "bad_request": (422, 40010001, "invalid request"),
        "bad_id": (422, 40010001, "client_order_id must be no more than 128 characters"),
        "duplicate": (422, 40010001, "client_order_id must be unique"),
        "no_funds": (403, 40310000, "insufficient buying power"),
        "not_found": (404, 40410000, "order not found"),
        "not_open": (404, 40410000, "order not found"),
        "rate_limit": (429, 42910000, "rate limit exceeded"),
        "outcome_unknown": (504, 50410000, "request timed out"),
    }

    def endpoints(self) -> Endpoints:
        asset = {
            "class": "crypto",
            "symbol": self.market,
            "status": "active",
            "tradable": True,
            "min_order_size": self.amount_step,
            "min_trade_increment": self.amount_step,
            "price_increment": self.price_tick,
        }
        return {
            "GET /v2/assets": ("markets", [asset]),
            "POST /v2/orders": ("create", self._create),
            # What the slash does is not stated, so it does the worst.
            "DELETE /v2/orders/?": ("cancel", self._cancel_all),
            "DELETE /v2/orders/.+": ("cancel", self._cancel),
            "PATCH /v2/orders/.+": ("amend", self._replace),
            "GET /v2/orders(:|%3A)by_client_order_id": ("lookup", self.look_up),
            "GET /v2/orders/?": ("lookup", self._list),
            "GET /v2/orders/.+": ("lookup", self.look_up),
            "GET /v2/account/activities/FILL": ("fills", self._fills),
            "GET /v2/account": ("position", self._account),
            "GET /v2/positions": ("position", self._positions),
        }

    def is_authentic(self, request: Received) -> bool:
        given = (request.headers.get(f"apca-api-{name}") for name in ("key-id", "secret-key"))
        return tuple(given) == (self.credentials["apiKey"], self.credentials["secret"])

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"code": code, "message": text}

    def _create(self, call: ApiCall) -> Json:
        args = call.args
        if args["type"] not in ("limit", "market"):
            raise ApiError
        price = args["limit_price"] if args["type"] == "limit" else None
        qty = self.qty_for(args["notional"]) if "notional" in args else args["qty"]
        terms = self.terms(args["symbol"], args["side"], qty, price, args["time_in_force"])
        return self.show(self.place(call.now, args.get("client_order_id"), terms, False))

    def _cancel(self, call: ApiCall) -> MockReply:
        self.cancel(call)
        return MockReply(204)

    def _cancel_all(self, call: ApiCall) -> MockReply:
        orders = [self.cancel(call, order) for order in self.search(call) if order.is_open]
        return as_json([{"id": order.order_id, "status": 200} for order in orders], 207)

    def _replace(self, call: ApiCall) -> Json:
        """A new order under new IDs, for the whole quantity whatever the old one has filled."""
        args, old = call.args, self.working(call)
        qty, price = args.get("qty", old.terms.qty), args.get("limit_price", old.terms.price)
        tif = args.get("time_in_force", old.terms.tif)
        terms = self.terms(self.market, old.terms.side, qty, price, tif)
        new = self.place(call.now, args.get("client_order_id"), terms, False)
        self.cancel(call, old)
        self.book.replaced_by[old.order_id] = new.order_id
        return self.show(new) | {"replaces": old.order_id}

    def named(self, call: ApiCall) -> tuple[object, object]:
        return call.request.path.partition("/orders/")[2], call.args.get("client_order_id")

    def working(self, call: ApiCall, names: tuple[object, object] | None = None) -> SimOrder:
        if not (order := self.one(call)).is_open:
            raise ApiError((422, 42210000, f'order is already in "{order.state}" state'))
        return order

    def _list(self, call: ApiCall) -> list[Json]:
        since, until = call.span("after", "until")
        wanted = call.args.get("status", "open")
        orders = [
            self.show(order)
            for order in self.search(call)[:: -1 if call.args.get("direction") == "asc" else 1]
            if wanted in ("all", "open" if order.is_open else "closed")
            if since < order.arrived_at < until
        ]
        return call.page(orders, "limit", 50, 500)[0]

    def _fills(self, call: ApiCall) -> list[Json]:
        args, trades = call.args, self.trades(call, *call.span("after", "until"))
        if args.get("direction") == "asc":
            trades.reverse()
        if token := args.get("page_token"):
            trades = trades[[trade.id for trade in trades].index(token) + 1 :]
        return [
            {
                "id": trade.id,
                "activity_type": "FILL",
                "transaction_time": iso(trade.at),
                "price": trade.price,
                "qty": trade.qty,
                "side": trade.side,
                "symbol": self.market,
                "order_id": trade.order_id,
            }
            for trade in call.page(trades, "page_size", 100, 100)[0]
        ]

    def _account(self, call: ApiCall) -> Json:
        (_, coins, _), (_, cash, held) = self.balances("BTC", "USD")
        value = coins * self.book.reference_price
        return {
            "currency": "USD",
            "cash": cash - held,
            "equity": cash + value,
            "position_market_value": value,
        }

    def _positions(self, call: ApiCall) -> list[Json]:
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

    def show(self, order: SimOrder) -> Json:
        successor = self.book.replaced_by.get(order.order_id)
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
            "status": "replaced" if successor else self.status(order),
            "replaced_by": successor,
        }
