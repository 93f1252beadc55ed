"""Coinbase Advanced Trade, where a repeated ID returns its order and no lookup takes one."""

from typing import ClassVar

from fixsafe.sim.records import SimOrder
from fixsafe.sim.rest.api import ApiCall, Endpoints, Json, RestApi, iso
from fixsafe.sim.rest.messages import Received

_API = "/api/v3/brokerage"
_TIFS = {
    "limit_limit_gtc": "gtc",
    "limit_limit_fok": "fok",
    "sor_limit_ioc": "ioc",
    "market_market_ioc": "ioc",
}
_TIF_NAMES = {"gtc": "GOOD_UNTIL_CANCELLED", "ioc": "IMMEDIATE_OR_CANCEL", "fok": "FILL_OR_KILL"}


class CoinbaseApi(RestApi):
    symbol, market = "BTC/USD", "BTC-USD"
    id_format = r".+"
    id_fields = ("order_ids", "")
    statuses = ("OPEN", "OPEN", "FILLED", "CANCELLED")
    tag = "client_order_id': '(ccxt-[^']+)"
    unique = "remembered"  # for how long is not stated
    errors: ClassVar = {
        "bad_key": (401, "authentication_error", "Unauthorized"),
        "bad_request": (400, "INVALID_ARGUMENT", "Invalid argument"),
        "bad_id": (400, "INVALID_ARGUMENT", "client_order_id is required"),
        "no_funds": (200, "INSUFFICIENT_FUND", "Insufficient balance in source account"),
        "would_cross": (200, "INVALID_LIMIT_PRICE_POST_ONLY", "Post only order would cross"),
        "not_found": (404, "NOT_FOUND", "order with this orderID was not found"),
        "not_open": (400, "INVALID_ARGUMENT", "order is not open"),
        "rate_limit": (429, "rate_limit_exceeded", "Too many requests"),
        "outcome_unknown": (500, "internal_server_error", "Something went wrong"),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /v2/currencies(/crypto)?": ("markets", {"data": []}),
            "GET /v2/exchange-rates": ("markets", {"data": {"rates": {}}}),
            f"GET {_API}/(market/)?products": ("markets", self._products),
            f"GET {_API}/transaction_summary": ("markets", {"fee_tier": {}}),
            f"POST {_API}/orders": ("create", self._create),
            f"POST {_API}/orders/batch_cancel": ("cancel", self._cancel),
            f"POST {_API}/orders/edit": ("amend", self._edit),
            f"GET {_API}/orders/historical/batch": ("lookup", self._list),
            f"GET {_API}/orders/historical/fills": ("fills", self._fills),
            f"GET {_API}/orders/historical/.+": ("lookup", self._by_id),
            f"GET {_API}/accounts": ("position", self._accounts),
            "GET /v2/accounts": ("position", self._wallets),
        }

    def is_authentic(self, request: Received) -> bool:
        key, stamp, signature = (
            request.headers.get(f"cb-access-{name}", "") for name in ("key", "timestamp", "sign")
        )
        path = request.path if request.path.startswith(_API) else request.target
        expected = self.sign(stamp + request.method + path + request.body).hex()
        return (key, signature) == (self.credentials["apiKey"], expected)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        error = {"error": code, "message": text}
        of_order = code in (self.errors["no_funds"][1], self.errors["would_cross"][1])
        return {"success": False, "error_response": error} if of_order else error

    def _products(self, call: ApiCall) -> Json:
        product = {
            "product_id": self.market,
            "product_type": "SPOT",
            "status": "online",
            "base_currency_id": "BTC",
            "quote_currency_id": "USD",
            "base_increment": self.amount_step,
            "base_min_size": self.amount_step,
            "price_increment": self.price_tick,
            "quote_increment": "0.01",
            "price": self.book.reference_price,
        }
        return {"products": [product] if call.args.get("product_type", "SPOT") == "SPOT" else []}

    def _create(self, call: ApiCall) -> Json:
        args, client_id = call.args, call.args["client_order_id"]
        ((shape, fields),) = args["order_configuration"].items()
        qty = self.qty_for(fields["quote_size"]) if "quote_size" in fields else fields["base_size"]
        price = None if shape == "market_market_ioc" else fields["limit_price"]
        terms = self.terms(args["product_id"], args["side"], qty, price, _TIFS[shape])
        order = self.holder(call.now, client_id) or self.place(
            call.now, client_id, terms, bool(fields.get("post_only"))
        )
        shown = self.show(order)
        names = ("order_id", "product_id", "side", "client_order_id")
        return {
            "success": True,
            "success_response": {name: shown[name] for name in names},
            "order_configuration": shown["order_configuration"],
        }

    def _cancel(self, call: ApiCall) -> Json:
        results = []
        for order_id in call.args["order_ids"]:
            order = self.book.orders.get(order_id)
            if done := bool(order and order.is_open):
                self.cancel(call, order)
            reason = "UNKNOWN_CANCEL_FAILURE_REASON" if done else "UNKNOWN_CANCEL_ORDER"
            results.append({"success": done, "failure_reason": reason, "order_id": order_id})
        return {"results": results}

    def _edit(self, call: ApiCall) -> Json:
        order = self.book.orders.get(call.args["order_id"])
        if not (order and order.is_open):
            reason = "ONLY_OPEN_ORDERS_CAN_BE_EDITED" if order else "ORDER_NOT_FOUND"
            return {"success": False, "errors": [{"edit_failure_reason": reason}]}
        self.amend(call, "size", "price", order)
        return {"success": True, "errors": []}

    def _list(self, call: ApiCall) -> Json:
        since, until = call.span("start_date", "end_date")
        rows = [
            self.show(order)
            for order in self.search(call, call.args.get("order_ids"))
            if since <= order.arrived_at < until
        ]
        wanted = call.args.get("order_status")
        return _page(call, "orders", [row for row in rows if wanted in (None, row["status"])])

    def _by_id(self, call: ApiCall) -> Json:
        return {"order": self.show(self.one(call, (call.request.path.rpartition("/")[2], None)))}

    def _fills(self, call: ApiCall) -> Json:
        since, until = call.span("start_sequence_timestamp", "end_sequence_timestamp")
        rows = [
            {
                "entry_id": trade.id,
                "trade_id": trade.id,
                "order_id": trade.order_id,
                "trade_time": iso(trade.at),
                "trade_type": "FILL",
                "price": trade.price,
                "size": trade.qty,
                "size_in_quote": False,
                "commission": self.fee(trade)[0],
                "liquidity_indicator": "MAKER" if trade.is_maker else "TAKER",
                "product_id": self.market,
                "side": trade.side.upper(),
            }
            for trade in self.trades(call, since, until)
            if call.args.get("order_id") in (None, trade.order_id)
        ]
        return _page(call, "fills", rows)

    def _accounts(self, call: ApiCall) -> Json:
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

    def _wallets(self, call: ApiCall) -> Json:
        rows = [
            {
                "id": name,
                "type": "fiat" if name == "USD" else "wallet",
                "balance": {"amount": total, "currency": name},
            }
            for name, total, _ in self.balances("BTC", "USD")
        ]
        return {"data": rows}

    def show(self, order: SimOrder) -> Json:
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
            "status": self.status(order),
            "created_time": iso(order.arrived_at),
            "filled_size": order.filled_qty,
            "filled_value": order.filled_value,
            "average_filled_price": order.avg_price,
            "total_fees": self.order_fee(order),
        }


def _page(call: ApiCall, name: str, rows: list[Json]) -> Json:
    rows, cursor = call.page(rows, "limit", 100, 1000)
    return {name: rows, "has_next": bool(cursor), "cursor": cursor}
