"""Coinbase Advanced Trade, where a repeated ID returns its order and no lookup takes one."""

import math
from typing import ClassVar

from fixsafe.sim.records import Order, State
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    KEY,
    Call,
    Dialect,
    Endpoints,
    Json,
    Why,
    cost,
    fixed,
    from_iso,
    iso,
    sign,
)
from fixsafe.sim.rest.messages import Kind, Received

_API = "/api/v3/brokerage"
_TIFS = {
    "limit_limit_gtc": "gtc",
    "limit_limit_fok": "fok",
    "sor_limit_ioc": "ioc",
    "market_market_ioc": "ioc",
}
_TIF_NAMES = {"gtc": "GOOD_UNTIL_CANCELLED", "ioc": "IMMEDIATE_OR_CANCEL", "fok": "FILL_OR_KILL"}
_STATUS = {State.FILLED: "FILLED", State.CANCELED: "CANCELLED"}


class Coinbase(Dialect):
    symbol, market = "BTC/USD", "BTC-USD"
    id_format = r".+"
    unique = "remembered"  # for how long is not stated
    errors: ClassVar = {
        Why.BAD_KEY: (401, "authentication_error", "Unauthorized"),
        Why.BAD_REQUEST: (400, "INVALID_ARGUMENT", "Invalid argument"),
        Why.BAD_ID: (400, "INVALID_ARGUMENT", "client_order_id is required"),
        Why.NO_FUNDS: (200, "INSUFFICIENT_FUND", "Insufficient balance in source account"),
        Why.WOULD_CROSS: (200, "INVALID_LIMIT_PRICE_POST_ONLY", "Post only order would cross"),
        Why.NOT_FOUND: (404, "NOT_FOUND", "order with this orderID was not found"),
        Why.NOT_OPEN: (400, "INVALID_ARGUMENT", "order is not open"),
        Why.RATE_LIMIT: (429, "rate_limit_exceeded", "Too many requests"),
        Why.OUTCOME_UNKNOWN: (500, "internal_server_error", "Something went wrong"),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /v2/currencies(/crypto)?": fixed({"data": []}),
            "GET /v2/exchange-rates": fixed({"data": {"rates": {}}}),
            f"GET {_API}/(market/)?products": (Kind.MARKETS, self._products),
            f"GET {_API}/transaction_summary": fixed({"fee_tier": {}}),
            f"POST {_API}/orders": (Kind.CREATE, self._create),
            f"POST {_API}/orders/batch_cancel": (Kind.CANCEL, self._cancel),
            f"POST {_API}/orders/edit": (Kind.AMEND, self._edit),
            f"GET {_API}/orders/historical/batch": (Kind.LOOKUP, self._list),
            f"GET {_API}/orders/historical/fills": (Kind.FILLS, self._fills),
            f"GET {_API}/orders/historical/.+": (Kind.LOOKUP, self._by_id),
            f"GET {_API}/accounts": (Kind.POSITION, self._accounts),
            "GET /v2/accounts": (Kind.POSITION, self._wallets),
        }

    def is_authentic(self, request: Received) -> bool:
        key, stamp, signature = (
            request.headers.get(f"cb-access-{name}", "") for name in ("key", "timestamp", "sign")
        )
        path = request.path if request.path.startswith(_API) else request.target
        return key == KEY and signature == sign(stamp + request.method + path + request.body).hex()

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        error = {"error": code, "message": text}
        of_order = code in (self.errors[Why.NO_FUNDS][1], self.errors[Why.WOULD_CROSS][1])
        return {"success": False, "error_response": error} if of_order else error

    def tags(self, request: Received) -> list[str]:
        client_id = str(request.args.get("client_order_id"))
        return [f"client_order_id: {client_id}"] if client_id.startswith("ccxt-") else []

    def _products(self, call: Call) -> Json:
        product = {
            "product_id": self.market,
            "product_type": "SPOT",
            "status": "online",
            "base_currency_id": "BTC",
            "quote_currency_id": "USD",
            "base_increment": AMOUNT_STEP,
            "base_min_size": AMOUNT_STEP,
            "price_increment": self.price_tick,
            "quote_increment": "0.01",
            "price": self.book.reference_price,
        }
        return {"products": [product] if call.args.get("product_type", "SPOT") == "SPOT" else []}

    def _create(self, call: Call) -> Json:
        args, client_id = call.args, call.args["client_order_id"]
        ((shape, fields),) = args["order_configuration"].items()
        qty = self.qty_for(fields["quote_size"]) if "quote_size" in fields else fields["base_size"]
        price = None if shape == "market_market_ioc" else fields["limit_price"]
        terms = self.terms(args["product_id"], args["side"], qty, price, _TIFS[shape])
        order = self.holder(call.now, client_id) or self.place(
            call.now, client_id, terms, bool(fields.get("post_only"))
        )
        shown = self._show(order)
        names = ("order_id", "product_id", "side", "client_order_id")
        return {
            "success": True,
            "success_response": {name: shown[name] for name in names},
            "order_configuration": shown["order_configuration"],
        }

    def _cancel(self, call: Call) -> Json:
        results = []
        for order_id in call.args["order_ids"]:
            order = self.book.orders.get(order_id)
            if order and order.is_open:
                self.cancel(call.now, order)
            done = bool(order and order.is_open)
            reason = "UNKNOWN_CANCEL_FAILURE_REASON" if done else "UNKNOWN_CANCEL_ORDER"
            results.append({"success": done, "failure_reason": reason, "order_id": order_id})
        return {"results": results}

    def _edit(self, call: Call) -> Json:
        order = self.book.orders.get(call.args["order_id"])
        if not (order and order.is_open):
            reason = "ONLY_OPEN_ORDERS_CAN_BE_EDITED" if order else "ORDER_NOT_FOUND"
            return {"success": False, "errors": [{"edit_failure_reason": reason}]}
        self.amend(call.now, order, call.args["size"], call.args["price"])
        return {"success": True, "errors": []}

    def _list(self, call: Call) -> Json:
        since, until = _between(call, "start_date", "end_date")
        rows = [
            self._show(order)
            for order in self.search(call, call.args.get("order_ids"))
            if since <= order.arrived_at < until
        ]
        wanted = call.args.get("order_status")
        return _page(call, "orders", [row for row in rows if wanted in (None, row["status"])])

    def _by_id(self, call: Call) -> Json:
        return {"order": self._show(self.one(call, call.request.path.rpartition("/")[2]))}

    def _fills(self, call: Call) -> Json:
        since, until = _between(call, "start_sequence_timestamp", "end_sequence_timestamp")
        rows = [
            {
                "entry_id": trade.fill.exec_id,
                "trade_id": trade.fill.exec_id,
                "order_id": trade.order_id,
                "trade_time": iso(trade.at),
                "trade_type": "FILL",
                "price": trade.fill.price,
                "size": trade.fill.qty,
                "size_in_quote": False,
                "commission": "0",
                "product_id": self.market,
                "side": trade.side.upper(),
            }
            for trade in self.trades(
                since, until, call.args.get("order_ids") or call.args.get("order_id")
            )
        ]
        return _page(call, "fills", rows)

    def _accounts(self, call: Call) -> Json:
        rows = [
            {
                "uuid": name,
                "currency": name,
                "type": "ACCOUNT_TYPE_FIAT" if name == "USD" else "ACCOUNT_TYPE_CRYPTO",
                "available_balance": {"value": total - held, "currency": name},
                "hold": {"value": held, "currency": name},
            }
            for name, total, held in self.balances("BTC", "USD")
        ]
        return _page(call, "accounts", rows)

    def _wallets(self, call: Call) -> Json:
        rows = [
            {
                "id": name,
                "type": "fiat" if name == "USD" else "wallet",
                "balance": {"amount": total, "currency": name},
            }
            for name, total, _ in self.balances("BTC", "USD")
        ]
        return {"data": rows}

    def _show(self, order: Order) -> Json:
        terms = order.terms
        configuration: Json = {"market_market_ioc": {"base_size": terms.qty}}
        if terms.price is not None:
            shape = next(shape for shape, tif in _TIFS.items() if tif == terms.tif)
            configuration = {shape: {"base_size": terms.qty, "limit_price": terms.price}}
        return {
            "order_id": order.order_id,
            "client_order_id": order.cl_ord_id,
            "product_id": self.market,
            "side": terms.side.upper(),
            "order_type": terms.type.upper(),
            "order_configuration": configuration,
            "time_in_force": _TIF_NAMES[terms.tif],
            "status": _STATUS.get(order.state, "OPEN"),
            "created_time": iso(order.arrived_at),
            "filled_size": order.filled_qty,
            "filled_value": cost(order),
            "average_filled_price": order.avg_price,
            "total_fees": "0",
        }


def _between(call: Call, start: str, end: str) -> tuple[float, float]:
    return from_iso(call.args.get(start), 0), from_iso(call.args.get(end), math.inf)


def _page(call: Call, name: str, rows: list[Json]) -> Json:
    start = int(call.args.get("cursor", 0))
    end = start + int(call.args.get("limit", 100))
    more = end < len(rows)
    return {name: rows[start:end], "has_next": more, "cursor": str(end) if more else ""}
