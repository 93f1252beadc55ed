"""Bybit's V5 API, for a linear perpetual."""

from typing import ClassVar

from fixsafe.sim.records import ZERO, SimOrder
from fixsafe.sim.rest.api import DAY, ApiCall, ApiError, Endpoints, Json, RestApi, millis
from fixsafe.sim.rest.messages import Received
from fixsafe.sim.rest_book import SimTrade

CLOSED_ORDERS_KEPT = 500  # by the realtime list


class BybitApi(RestApi):
    symbol, market = "BTC/USDT:USDT", "BTCUSDT"
    id_format = r"[a-zA-Z0-9_-]{1,36}"
    id_fields = ("orderId", "orderLinkId")
    statuses = ("New", "PartiallyFilled", "Filled", "Cancelled")
    tag = "referer': '([^']+)"
    unique = "remembered"  # for how long is not stated
    errors: ClassVar = {
        "bad_key": (200, 10003, "API key is invalid."),
        "bad_request": (200, 10001, "Request parameter error."),
        "bad_id": (200, 10001, "Request parameter error: orderLinkId"),
        "expired": (200, 10002, "The request time exceeds the time window range."),
        "duplicate": (200, 110072, "OrderLinkedID is duplicate"),
        "no_funds": (200, 110007, "Available balance is insufficient"),
        "not_reducing": (200, 110017, "Reduce-only rule not satisfied"),
        "not_open": (200, 110001, "Order does not exist"),
        "rate_limit": (200, 10006, "Too many visits!"),
        "outcome_unknown": (200, 10000, "Server Timeout"),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /v5/market/instruments-info": ("markets", self._instruments),
            "GET /v5/market/time": ("markets", lambda call: _ok({}) | {"time": millis(call.now)}),
            "GET /v5/asset/coin/query-info": ("markets", _ok({"rows": []})),
            "GET /v5/user/query-api": ("other", _ok({"unified": 0, "uta": 1})),
            "GET /v5/account/info": ("other", _ok({"unifiedMarginStatus": 6})),
            "POST /v5/order/create": ("create", self._create),
            "POST /v5/order/cancel": ("cancel", lambda call: _ok(_ids(self.cancel(call)))),
            "POST /v5/order/amend": (
                "amend",
                lambda call: _ok(_ids(self.amend(call, "qty", "price", stop="triggerPrice"))),
            ),
            "GET /v5/order/realtime": ("lookup", self._realtime),
            "GET /v5/order/history": ("lookup", self._history),
            "GET /v5/execution/list": ("fills", self._fills),
            "GET /v5/account/wallet-balance": ("position", self._wallet),
            "GET /v5/position/list": ("position", self._positions),
        }

    def is_authentic(self, request: Received) -> bool:
        key, stamp, allowed, signature = (
            request.headers.get(f"x-bapi-{name}", "")
            for name in ("api-key", "timestamp", "recv-window", "sign")
        )
        signed = stamp + key + allowed + (request.body or request.query)
        return key == self.credentials["apiKey"] and signature == self.sign(signed).hex()

    def has_expired(self, call: ApiCall) -> bool:
        headers = call.request.headers
        age = millis(call.now) - int(headers["x-bapi-timestamp"])
        return not -1000 < age <= int(headers.get("x-bapi-recv-window") or 5000)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"retCode": code, "retMsg": text, "result": {}, "time": millis(request.at)}

    def _instruments(self, call: ApiCall) -> Json:
        instrument = {
            "symbol": self.market,
            "contractType": "LinearPerpetual",
            "status": "Trading",
            "baseCoin": "BTC",
            "quoteCoin": "USDT",
            "settleCoin": "USDT",
            "priceFilter": {"tickSize": self.price_tick},
            "lotSizeFilter": {"qtyStep": self.amount_step, "minOrderQty": self.amount_step},
        }
        listed = call.args["category"] == "linear" and call.args.get("status") != "PreLaunch"
        return _page(call, [instrument] if listed else [], 500, 1000)

    def _create(self, call: ApiCall) -> Json:
        args = call.args
        if args["category"] != "linear":
            raise ApiError
        price = args["price"] if args["orderType"] == "Limit" else None
        tif = args.get("timeInForce", "GTC").lower()
        terms = self.terms(
            args["symbol"], args["side"], args["qty"], price, tif.replace("postonly", "gtc")
        )
        terms = self.of_perpetual(terms, args.get("reduceOnly"), args.get("triggerPrice"))
        if terms.stop_price is not None:
            if args["triggerDirection"] != (1 if terms.sign > 0 else 2):
                raise ApiError((200, 10001, "The simulator has no take-profit orders"))
            if terms.triggers(self.book.reference_price):
                code = 110092 if terms.sign > 0 else 110093
                raise ApiError((200, code, "The price has passed the trigger price already"))
        return _ok(_ids(self.place(call.now, args.get("orderLinkId"), terms, tif == "postonly")))

    def _realtime(self, call: ApiCall) -> Json:
        """Asked by ID, it also shows the orders that closed most recently."""
        closed = [
            order
            for order in self.book.orders.values()
            if not order.is_open and order.changed_at > self.restarted_at
        ]
        closed.sort(key=lambda order: order.changed_at)
        recent = {order.order_id for order in closed[-CLOSED_ORDERS_KEPT:] if any(self.named(call))}
        orders = self.search(call, *self.named(call))
        rows = [self.show(order) for order in orders if order.is_open or order.order_id in recent]
        return _page(call, rows, 20, 50)

    def _history(self, call: ApiCall) -> Json:
        since, until = _week(call)
        rows = [
            self.show(order)
            for order in self.search(call, *self.named(call))
            if not (order.is_open or call.forgets(order, DAY)) and since <= order.arrived_at < until
        ]
        wanted = call.args.get("orderStatus")
        return _page(call, [row for row in rows if wanted in (None, row["orderStatus"])], 20, 50)

    def _fills(self, call: ApiCall) -> Json:
        rows = [self._show_trade(trade) for trade in self.trades(call, *_week(call))]
        wanted = call.args.get("orderLinkId")
        return _page(call, [row for row in rows if wanted in (None, row["orderLinkId"])], 50, 100)

    def _wallet(self, call: ApiCall) -> Json:
        coin = {"coin": "USDT", "walletBalance": self.cash, "locked": "0"}
        return _ok({"list": [{"accountType": "UNIFIED", "coin": [coin]}]})

    def _positions(self, call: ApiCall) -> Json:
        size, price = self.book.position, self.book.reference_price
        position = {
            "symbol": self.market,
            "positionIdx": 0,
            "side": "Buy" if size > 0 else "Sell" if size else "",
            "size": abs(size),
            "avgPrice": price,
            "markPrice": price,
            "positionValue": abs(size) * price,
            "leverage": "10",
            "updatedTime": str(millis(call.now)),
        }
        return _page(call, [position], 20, 200)

    def _show_trade(self, trade: SimTrade) -> Json:
        order = self.book.orders.get(trade.order_id)
        return {
            "symbol": self.market,
            "orderId": trade.order_id,
            "orderLinkId": order.cl_ord_id if order else "",
            "side": trade.side.title(),
            "execId": trade.id,
            "execPrice": trade.price,
            "execQty": trade.qty,
            "execValue": trade.qty * trade.price,
            "execFee": self.fee(trade)[0],
            "feeCurrency": "",
            "execType": "Trade",
            "execTime": str(millis(trade.at)),
            "isMaker": trade.is_maker,
        }

    def status(self, order: SimOrder) -> str:
        if self.book.is_waiting(order):
            return "Untriggered" if order.is_open else "Deactivated"
        return super().status(order)

    def show(self, order: SimOrder) -> Json:
        return _ids(order) | {
            "symbol": self.market,
            "side": order.terms.side.title(),
            "orderType": order.terms.type.title(),
            "timeInForce": order.terms.tif.upper(),
            "qty": order.terms.qty,
            "price": order.terms.price or ZERO,
            "triggerPrice": order.terms.stop_price or ZERO,
            "reduceOnly": order.terms.reduce_only,
            "avgPrice": order.avg_price if order.fills else "",
            "cumExecQty": order.filled_qty,
            "cumExecValue": order.filled_value,
            "leavesQty": order.leaves_qty,
            "orderStatus": self.status(order),
            "createdTime": str(millis(order.arrived_at)),
            "updatedTime": str(millis(order.changed_at)),
        }


def _ids(order: SimOrder) -> Json:
    return {"orderId": order.order_id, "orderLinkId": order.cl_ord_id}


def _week(call: ApiCall) -> tuple[float, float]:
    """One search covers seven days."""
    since, until = call.span("startTime", "endTime")
    since = since or min(until, call.now) - 7 * DAY
    return since, min(until, since + 7 * DAY + 1)


def _ok(result: Json) -> Json:
    return {"retCode": 0, "retMsg": "OK", "result": result}


def _page(call: ApiCall, rows: list[Json], default: int, most: int) -> Json:
    rows, cursor = call.page(rows, "limit", default, most)
    return _ok({"category": call.args["category"], "list": rows, "nextPageCursor": cursor})
