"""Bybit's V5 API, for a linear perpetual."""

from typing import ClassVar

from fixsafe.sim.records import ZERO, Order, State
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    CASH,
    DAY,
    KEY,
    Call,
    Dialect,
    Endpoints,
    Json,
    Refusal,
    Why,
    cost,
    fixed,
    is_stale,
    millis,
    sign,
    window,
)
from fixsafe.sim.rest.messages import Kind, Received
from fixsafe.sim.rest_book import Trade

CLOSED_ORDERS_KEPT = 500  # by the realtime list
_STATUS = {State.OPEN: "New", State.PARTIALLY_FILLED: "PartiallyFilled", State.FILLED: "Filled"}


class Bybit(Dialect):
    symbol, market = "BTC/USDT:USDT", "BTCUSDT"
    id_format = r"[a-zA-Z0-9_-]{1,36}"
    unique = "remembered"  # for how long is not stated
    errors: ClassVar = {
        Why.BAD_KEY: (200, 10003, "API key is invalid."),
        Why.BAD_REQUEST: (200, 10001, "Request parameter error."),
        Why.BAD_ID: (200, 10001, "Request parameter error: orderLinkId"),
        Why.EXPIRED: (200, 10002, "The request time exceeds the time window range."),
        Why.DUPLICATE: (200, 110072, "OrderLinkedID is duplicate"),
        Why.NO_FUNDS: (200, 110007, "Available balance is insufficient"),
        Why.NOT_OPEN: (200, 110001, "Order does not exist"),
        Why.RATE_LIMIT: (200, 10006, "Too many visits!"),
        Why.OUTCOME_UNKNOWN: (200, 10000, "Server Timeout"),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /v5/market/instruments-info": (Kind.MARKETS, self._instruments),
            "GET /v5/market/time": (
                Kind.MARKETS,
                lambda call: _ok({}) | {"time": millis(call.now)},
            ),
            "GET /v5/asset/coin/query-info": fixed(_ok({"rows": []})),
            "GET /v5/user/query-api": fixed(_ok({"unified": 0, "uta": 1}), Kind.OTHER),
            "GET /v5/account/info": fixed(_ok({"unifiedMarginStatus": 6}), Kind.OTHER),
            "POST /v5/order/create": (Kind.CREATE, self._create),
            "POST /v5/order/cancel": (Kind.CANCEL, self._cancel),
            "POST /v5/order/amend": (Kind.AMEND, self._amend),
            "GET /v5/order/realtime": (Kind.LOOKUP, self._realtime),
            "GET /v5/order/history": (Kind.LOOKUP, self._history),
            "GET /v5/execution/list": (Kind.FILLS, self._fills),
            "GET /v5/account/wallet-balance": (Kind.POSITION, self._wallet),
            "GET /v5/position/list": (Kind.POSITION, self._positions),
        }

    def is_authentic(self, request: Received) -> bool:
        key, stamp, allowed, signature = (
            request.headers.get(f"x-bapi-{name}", "")
            for name in ("api-key", "timestamp", "recv-window", "sign")
        )
        signed = stamp + key + allowed + (request.body or request.query)
        return key == KEY and signature == sign(signed).hex()

    def has_expired(self, call: Call) -> bool:
        headers = call.request.headers
        age = millis(call.now) - int(headers["x-bapi-timestamp"])
        return not -1000 < age <= int(headers.get("x-bapi-recv-window") or 5000)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"retCode": code, "retMsg": text, "result": {}, "time": millis(request.at)}

    def tags(self, request: Received) -> list[str]:
        headers = request.headers
        return [
            f"Referer: {headers[name]}" for name in ("referer", "x-referer") if headers.get(name)
        ]

    def _instruments(self, call: Call) -> Json:
        instrument = {
            "symbol": self.market,
            "contractType": "LinearPerpetual",
            "status": "Trading",
            "baseCoin": "BTC",
            "quoteCoin": "USDT",
            "settleCoin": "USDT",
            "priceFilter": {"tickSize": self.price_tick},
            "lotSizeFilter": {"qtyStep": AMOUNT_STEP, "minOrderQty": AMOUNT_STEP},
        }
        listed = call.args["category"] == "linear" and call.args.get("status") != "PreLaunch"
        return _page(call, [instrument] if listed else [], 500, 1000)

    def _create(self, call: Call) -> Json:
        args = call.args
        if args["category"] != "linear" or "triggerPrice" in args:
            raise Refusal(Why.BAD_REQUEST)
        price = args["price"] if args["orderType"] == "Limit" else None
        tif = args.get("timeInForce", "GTC").lower()
        terms = self.terms(
            args["symbol"], args["side"], args["qty"], price, tif.replace("postonly", "gtc")
        )
        return _ok(_ids(self.place(call.now, args.get("orderLinkId"), terms, tif == "postonly")))

    def _cancel(self, call: Call) -> Json:
        return _ok(_ids(self.cancel(call.now, self.working(call, *_named(call)))))

    def _amend(self, call: Call) -> Json:
        order = self.working(call, *_named(call))
        return _ok(_ids(self.amend(call.now, order, call.args.get("qty"), call.args.get("price"))))

    def _realtime(self, call: Call) -> Json:
        """Asked by ID, it also shows the orders that closed most recently."""
        closed = [
            order
            for order in self.book.orders.values()
            if not order.is_open and order.changed_at > self.restarted_at
        ]
        closed.sort(key=lambda order: order.changed_at)
        recent = {order.order_id for order in closed[-CLOSED_ORDERS_KEPT:] if any(_named(call))}
        orders = self.search(call, *_named(call))
        rows = [self._show(order) for order in orders if order.is_open or order.order_id in recent]
        return _page(call, rows, 20, 50)

    def _history(self, call: Call) -> Json:
        since, until = _week(call)
        rows = [
            self._show(order)
            for order in self.search(call, *_named(call))
            if not (order.is_open or is_stale(order, call.now, DAY))
            and since <= order.arrived_at < until
        ]
        wanted = call.args.get("orderStatus")
        return _page(call, [row for row in rows if wanted in (None, row["orderStatus"])], 20, 50)

    def _fills(self, call: Call) -> Json:
        rows = [
            self._show_trade(trade) for trade in self.trades(*_week(call), call.args.get("orderId"))
        ]
        wanted = call.args.get("orderLinkId")
        return _page(call, [row for row in rows if wanted in (None, row["orderLinkId"])], 50, 100)

    def _wallet(self, call: Call) -> Json:
        coin = {"coin": "USDT", "walletBalance": CASH, "locked": "0"}
        return _ok({"list": [{"accountType": "UNIFIED", "coin": [coin]}]})

    def _positions(self, call: Call) -> Json:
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

    def _show_trade(self, trade: Trade) -> Json:
        order = self.book.orders.get(trade.order_id)
        return {
            "symbol": self.market,
            "orderId": trade.order_id,
            "orderLinkId": order.cl_ord_id if order else "",
            "side": trade.side.title(),
            "execId": trade.fill.exec_id,
            "execPrice": trade.fill.price,
            "execQty": trade.fill.qty,
            "execValue": trade.fill.qty * trade.fill.price,
            "execFee": "0",
            "execType": "Trade",
            "execTime": str(millis(trade.at)),
            "isMaker": False,
        }

    def _show(self, order: Order) -> Json:
        return _ids(order) | {
            "symbol": self.market,
            "side": order.terms.side.title(),
            "orderType": order.terms.type.title(),
            "timeInForce": order.terms.tif.upper(),
            "qty": order.terms.qty,
            "price": order.terms.price or ZERO,
            "avgPrice": order.avg_price if order.fills else "",
            "cumExecQty": order.filled_qty,
            "cumExecValue": cost(order),
            "leavesQty": order.leaves_qty,
            "orderStatus": _STATUS.get(order.state, "Cancelled"),
            "createdTime": str(millis(order.arrived_at)),
            "updatedTime": str(millis(order.changed_at)),
        }


def _named(call: Call) -> tuple[object, object]:
    return call.args.get("orderId"), call.args.get("orderLinkId")


def _ids(order: Order) -> Json:
    return {"orderId": order.order_id, "orderLinkId": order.cl_ord_id}


def _week(call: Call) -> tuple[float, float]:
    """One search covers seven days."""
    since, until = window(call.args, "startTime", "endTime")
    since = since or min(until, call.now) - 7 * DAY
    return since, min(until, since + 7 * DAY + 1)


def _ok(result: Json) -> Json:
    return {"retCode": 0, "retMsg": "OK", "result": result}


def _page(call: Call, rows: list[Json], default: int, most: int) -> Json:
    start = int(call.args.get("cursor", 0))
    end = start + min(int(call.args.get("limit", default)), most)
    cursor = str(end) if end < len(rows) else ""
    return _ok(
        {"category": call.args["category"], "list": rows[start:end], "nextPageCursor": cursor}
    )
