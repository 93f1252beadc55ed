"""What Binance Spot and Binance USD-M share."""

from collections.abc import Mapping
from typing import Any

from fixsafe.sim.records import ZERO, Order, State, Terms
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    Call,
    Dialect,
    Endpoints,
    Error,
    Json,
    Refusal,
    Why,
    fixed,
    millis,
    sign,
    window,
)
from fixsafe.sim.rest.messages import Kind, Received
from fixsafe.sim.rest_book import Trade

ERRORS: dict[Why, Error] = {
    Why.BAD_KEY: (401, -2015, "Invalid API-key, IP, or permissions for action."),
    Why.BAD_REQUEST: (
        400,
        -1102,
        "A mandatory parameter was not sent, was empty/null, or malformed.",
    ),
    Why.EXPIRED: (400, -1021, "Timestamp for this request is outside of the recvWindow."),
    Why.NOT_FOUND: (400, -2013, "Order does not exist."),
    Why.NOT_OPEN: (400, -2011, "Unknown order sent."),
    Why.RATE_LIMIT: (429, -1003, "Too many requests."),
    # Binance's own codes for this reach ccxt as failures. One that ccxt does not know does not.
    Why.OUTCOME_UNKNOWN: (503, -1099999, "Execution status unknown."),
}
_STATUS = {State.OPEN: "NEW", State.PARTIALLY_FILLED: "PARTIALLY_FILLED", State.FILLED: "FILLED"}


class Binance(Dialect):
    market = "BTCUSDT"
    unique = "open"

    def is_authentic(self, request: Received) -> bool:
        signed, _, signature = (request.query + request.body).rpartition("&signature=")
        key, secret = self.credentials["apiKey"], self.credentials["secret"]
        return (request.headers.get("x-mbx-apikey"), signature) == (key, sign(signed, secret).hex())

    def has_expired(self, call: Call) -> bool:
        allowed = int(call.args.get("recvWindow", 5000))
        if allowed > 60_000:
            raise Refusal((400, -1131, "recvWindow must be less than 60000"))
        return not -1000 < millis(call.now) - int(call.args["timestamp"]) <= allowed

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"code": code, "msg": text}

    def tags(self, request: Received) -> list[str]:
        client_id = str(request.args.get("newClientOrderId"))
        return [f"newClientOrderId: {client_id}"] if client_id.startswith("x-") else []

    def markets(self, prefix: str, details: Json) -> Endpoints:
        """ccxt reads the markets of Spot and of both kinds of futures, whichever it trades."""
        symbol = details | {
            "symbol": self.market,
            "status": "TRADING",
            "baseAsset": "BTC",
            "quoteAsset": "USDT",
            "filters": [
                {
                    "filterType": "PRICE_FILTER",
                    "minPrice": self.price_tick,
                    "maxPrice": "1000000",
                    "tickSize": self.price_tick,
                },
                {
                    "filterType": "LOT_SIZE",
                    "minQty": AMOUNT_STEP,
                    "maxQty": "1000000",
                    "stepSize": AMOUNT_STEP,
                },
            ],
        }
        return {
            f"GET {prefix}/exchangeInfo": fixed({"symbols": [symbol]}),
            "GET /(api/v3|[def]api/v1)/exchangeInfo": fixed({"symbols": []}),
            "GET /sapi/v1/(capital/config/getall|margin/(isolated/)?allPairs)": fixed([]),
            "GET /f?api/v[13]/time": (Kind.MARKETS, lambda call: {"serverTime": millis(call.now)}),
        }

    def read_terms(self, args: Mapping[str, Any]) -> tuple[Terms, bool]:
        """The terms, and whether the order may only rest."""
        kind = args["type"]
        if kind not in ("LIMIT", "LIMIT_MAKER", "MARKET"):
            raise Refusal(Why.BAD_REQUEST)
        tif = args["timeInForce"].lower() if kind == "LIMIT" else "gtc"
        qty = self.qty_for(args["quoteOrderQty"]) if "quoteOrderQty" in args else args["quantity"]
        price = None if kind == "MARKET" else args["price"]
        terms = self.terms(args["symbol"], args["side"], qty, price, tif.replace("gtx", "gtc"))
        return terms, kind == "LIMIT_MAKER" or tif == "gtx"

    def named(self, call: Call) -> tuple[object, object]:
        if call.args["symbol"] != self.market:
            raise Refusal((400, -1121, "Invalid symbol."))
        return call.args.get("orderId"), call.args.get("origClientOrderId")

    def open_orders(self, call: Call) -> list[Json]:
        return [self.show(order) for order in reversed(self.search(call)) if order.is_open]

    def fills(self, call: Call) -> list[Json]:
        args, limit = call.args, min(int(call.args.get("limit", 500)), 1000)
        trades = self.trades(*window(args, "startTime", "endTime"), args.get("orderId"))[::-1]
        trades = [
            trade for trade in trades if int(trade.fill.exec_id) >= int(args.get("fromId", 0))
        ]
        from_start = "startTime" in args or "fromId" in args
        return [
            self.show_trade(trade) for trade in (trades[:limit] if from_start else trades[-limit:])
        ]

    def show_trade(self, trade: Trade) -> Json:
        return {
            "symbol": self.market,
            "id": int(trade.fill.exec_id),
            "orderId": int(trade.order_id),
            "price": trade.fill.price,
            "qty": trade.fill.qty,
            "quoteQty": trade.fill.qty * trade.fill.price,
            "commission": "0",
            "commissionAsset": "USDT",
            "time": millis(trade.at),
        }

    def show(self, order: Order) -> Json:
        ended = "EXPIRED" if order.terms.tif in ("ioc", "fok") else "CANCELED"
        return {
            "symbol": self.market,
            "orderId": int(order.order_id),
            "clientOrderId": order.cl_ord_id,
            "price": order.terms.price or ZERO,
            "origQty": order.terms.qty,
            "executedQty": order.filled_qty,
            "status": _STATUS.get(order.state, ended),
            "timeInForce": order.terms.tif.upper(),
            "type": order.terms.type.upper(),
            "side": order.terms.side.upper(),
            "time": millis(order.arrived_at),
            "updateTime": millis(order.changed_at),
        }
