"""Binance Spot, where a cancel renames its order, and Binance USD-M futures."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any, ClassVar
from urllib.parse import unquote

from fixsafe.sim.records import ZERO, Side, SimOrder, Terms
from fixsafe.sim.rest.api import (
    DAY,
    ApiCall,
    ApiError,
    Cause,
    Endpoints,
    Error,
    Json,
    RestApi,
    as_json,
    millis,
    stepped,
)
from fixsafe.sim.rest.messages import Received
from fixsafe.sim.rest_book import SimTrade
from fixsafe.sim.venues.binance import private_key

ERRORS: dict[Cause, Error] = {
    "bad_key": (401, -2015, "Invalid API-key, IP, or permissions for action."),
    "bad_request": (
        400,
        -1102,
        "A mandatory parameter was not sent, was empty/null, or malformed.",
    ),
    "expired": (400, -1021, "Timestamp for this request is outside of the recvWindow."),
    "not_found": (400, -2013, "Order does not exist."),
    "not_open": (400, -2011, "Unknown order sent."),
    "rate_limit": (429, -1003, "Too many requests."),
    # Binance's own codes for this reach ccxt as failures. One that ccxt does not know does not.
    "outcome_unknown": (503, -1099999, "Execution status unknown."),
}


class BinanceApi(RestApi):
    market = "BTCUSDT"
    id_fields = ("orderId", "origClientOrderId")
    statuses = ("NEW", "PARTIALLY_FILLED", "FILLED", "CANCELED")
    tag = "newClientOrderId': '(x-[^']+)"

    def is_authentic(self, request: Received) -> bool:
        signed, _, signature = (request.query + request.body).rpartition("&signature=")
        key = request.headers.get("x-mbx-apikey")
        if secret := self.fix_keys.get(key or ""):  # an Ed25519 key serves for both APIs
            expected = b64encode(private_key(secret).sign(signed.encode())).decode()
            return unquote(signature) == expected
        return (key, signature) == (self.credentials["apiKey"], self.sign(signed).hex())

    def has_expired(self, call: ApiCall) -> bool:
        allowed = int(call.args.get("recvWindow", 5000))
        if allowed > 60_000:
            raise ApiError((400, -1131, "recvWindow must be less than 60000"))
        return not -1000 < millis(call.now) - int(call.args["timestamp"]) <= allowed

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"code": code, "msg": text}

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
                    "minQty": self.amount_step,
                    "maxQty": "1000000",
                    "stepSize": self.amount_step,
                },
            ],
        }
        return {
            f"GET {prefix}/exchangeInfo": ("markets", {"symbols": [symbol]}),
            "GET /(api/v3|[def]api/v1)/exchangeInfo": ("markets", {"symbols": []}),
            "GET /sapi/v1/(capital/config/getall|margin/(isolated/)?allPairs)": ("markets", []),
            "GET /f?api/v[13]/time": ("markets", lambda call: {"serverTime": millis(call.now)}),
        }

    def read_terms(self, args: Mapping[str, Any]) -> tuple[Terms, bool]:
        """The terms, and whether the order may only rest."""
        kind = args["type"]
        if kind not in ("LIMIT", "LIMIT_MAKER", "MARKET"):
            raise ApiError
        tif = args["timeInForce"].lower() if kind == "LIMIT" else "gtc"
        qty = self.qty_for(args["quoteOrderQty"]) if "quoteOrderQty" in args else args["quantity"]
        price = None if kind == "MARKET" else args["price"]
        terms = self.terms(args["symbol"], args["side"], qty, price, tif.replace("gtx", "gtc"))
        return terms, kind == "LIMIT_MAKER" or tif == "gtx"

    def named(self, call: ApiCall) -> tuple[object, object]:
        if call.args["symbol"] != self.market:
            raise ApiError((400, -1121, "Invalid symbol."))
        return super().named(call)

    def fills(self, call: ApiCall) -> list[Json]:
        args, limit = call.args, min(int(call.args.get("limit", 500)), 1000)
        trades = self.trades(call, *call.span("startTime", "endTime"))[::-1]
        trades = [trade for trade in trades if int(trade.id) >= int(args.get("fromId", 0))]
        page = trades[:limit] if "startTime" in args or "fromId" in args else trades[-limit:]
        return [self.show_trade(trade) for trade in page]

    def show_trade(self, trade: SimTrade) -> Json:
        return {
            "symbol": self.market,
            "id": int(trade.id),
            "orderId": int(trade.order_id),
            "price": trade.price,
            "qty": trade.qty,
            "quoteQty": trade.qty * trade.price,
            **self.commission(trade),
            "time": millis(trade.at),
        }

    def commission(self, trade: SimTrade) -> Json:
        fee, is_in_base = self.fee(trade)
        return {"commission": fee, "commissionAsset": "BTC" if is_in_base else "USDT"}

    def show(self, order: SimOrder) -> Json:
        ended = "EXPIRED" if order.terms.tif in ("ioc", "fok") else "CANCELED"
        return {
            "symbol": self.market,
            "orderId": int(order.order_id),
            "clientOrderId": order.cl_ord_id,
            "price": order.terms.price or ZERO,
            "origQty": order.terms.qty,
            "executedQty": order.filled_qty,
            "status": self.status(order).replace("CANCELED", ended),
            "timeInForce": order.terms.tif.upper(),
            "type": order.terms.type.upper(),
            "side": order.terms.side.upper(),
            "time": millis(order.arrived_at),
            "updateTime": millis(order.changed_at),
        }


class BinanceSpotApi(BinanceApi):
    symbol = "BTC/USDT"
    charges_what_is_bought = True
    id_format = r"[a-zA-Z0-9_-]{1,36}"
    errors: ClassVar = ERRORS | {
        "bad_id": (400, -1100, "Illegal characters found in parameter 'newClientOrderId'."),
        "duplicate": (400, -2010, "Duplicate order sent."),
        "no_funds": (400, -2010, "Account has insufficient balance for requested action."),
        "would_cross": (400, -2010, "Order would immediately match and take."),
    }

    def endpoints(self) -> Endpoints:
        details = {
            "orderTypes": ["LIMIT", "LIMIT_MAKER", "MARKET"],
            "isSpotTradingAllowed": True,
            "baseAssetPrecision": 8,
            "quotePrecision": 8,
        }
        return self.markets("/api/v3", details) | {
            "POST /api/v3/order": ("create", self._create),
            "DELETE /api/v3/order": ("cancel", self._cancel),
            "POST /api/v3/order/cancelReplace": ("amend", self._cancel_replace),
            "PUT /api/v3/order/amend/keepPriority": ("amend", self._reduce),
            "GET /api/v3/order": ("lookup", self._look_up),
            "GET /api/v3/openOrders": ("lookup", self.open_orders),
            "GET /api/v3/myTrades": ("fills", self.fills),
            "GET /api/v3/account": ("position", self._account),
        }

    def show(self, order: SimOrder) -> Json:
        return super().show(order) | {
            "orderListId": -1,
            "cummulativeQuoteQty": order.filled_value,
        }

    def show_trade(self, trade: SimTrade) -> Json:
        return super().show_trade(trade) | {
            "orderListId": -1,
            "isBuyer": trade.side is Side.BUY,
            "isMaker": trade.is_maker,
        }

    def _create(self, call: ApiCall) -> Json:
        order = self.place(call.now, call.args.get("newClientOrderId"), *self.read_terms(call.args))
        fills = [
            {
                "price": fill.price,
                "qty": fill.qty,
                **self.commission(self.book.trades[fill.exec_id]),
                "tradeId": int(fill.exec_id),
            }
            for fill in order.fills
        ]
        return self.show(order) | {"transactTime": millis(call.now), "fills": fills}

    def _cancel(self, call: ApiCall) -> Json:
        return self._cancel_as(call, self.working(call), "newClientOrderId")

    def _cancel_as(self, call: ApiCall, order: SimOrder, field: str) -> Json:
        new_id = call.args.get(field) or f"cancel{order.order_id}"
        renamed = self.book.rename(call.now, self.cancel(call, order), new_id)
        return self.show(renamed) | {"origClientOrderId": order.cl_ord_id}

    def _cancel_replace(self, call: ApiCall) -> object:
        """Two steps, of which the second can fail after the first has worked."""
        self.read_terms(call.args)  # a malformed request cancels nothing
        names = call.args.get("cancelOrderId"), call.args.get("cancelOrigClientOrderId")
        steps: dict[str, Callable[[], Json]] = {
            "cancel": lambda: self._cancel_as(
                call, self.working(call, names), "cancelNewClientOrderId"
            ),
            "newOrder": lambda: self._create(call),
        }
        halves: Json = {"newOrderResult": "NOT_ATTEMPTED", "newOrderResponse": None}
        for half, step in steps.items():
            try:
                halves |= {f"{half}Response": step(), f"{half}Result": "SUCCESS"}
            except ApiError as error:
                failure = json.loads(self.error(error.why, call.request).body)
                halves |= {f"{half}Response": failure, f"{half}Result": "FAILURE"}
                status, code, how = (
                    (400, -2022, "") if half == "cancel" else (409, -2021, "partially ")
                )
                text = f"Order cancel-replace {how}failed."
                return as_json({"code": code, "msg": text, "data": halves}, status)
        return halves

    def _reduce(self, call: ApiCall) -> Json:
        """The order keeps its client ID only if that is sent again as the new one."""
        old = self.working(call)
        if stepped(call.args["newQty"], self.amount_step) >= old.terms.qty:
            raise ApiError((400, -2038, "Order amend (quantity increase) is not supported."))
        new_id = call.args.get("newClientOrderId", f"amend{old.order_id}-{len(old.chain)}")
        if new_id != old.cl_ord_id:
            self.check_id(call.now, new_id)
        order = self.amend(call, "newQty", "", old)
        if new_id != old.cl_ord_id:
            order = self.book.rename(call.now, order, new_id)
        amended = self.show(order) | {"origClientOrderId": old.cl_ord_id, "qty": order.terms.qty}
        del amended["origQty"]
        return {"transactTime": millis(call.now), "amendedOrder": amended}

    def _look_up(self, call: ApiCall) -> Json:
        order = self.one(call)
        if call.forgets(order, 90 * DAY):
            raise ApiError((400, -2026, "Order was canceled or expired and has been archived."))
        return self.show(order)

    def _account(self, call: ApiCall) -> Json:
        balances = [
            {"asset": asset, "free": total - held, "locked": held}
            for asset, total, held in self.balances("BTC", "USDT")
        ]
        return {"accountType": "SPOT", "updateTime": millis(call.now), "balances": balances}


class BinanceUsdmApi(BinanceApi):
    symbol = "BTC/USDT:USDT"
    id_format = r"[a-zA-Z0-9_.:/-]{1,36}"
    errors: ClassVar = ERRORS | {
        "bad_id": (400, -4015, "Client order id is not valid."),
        "duplicate": (400, -4116, "ClientOrderId is duplicated."),
        "not_reducing": (400, -2022, "ReduceOnly Order is rejected."),
        "no_funds": (400, -2019, "Margin is insufficient."),
        "would_cross": (400, -5022, "The Post Only order could not be executed as maker."),
    }

    def endpoints(self) -> Endpoints:
        details = {
            "orderTypes": ["LIMIT", "MARKET"],
            "contractType": "PERPETUAL",
            "marginAsset": "USDT",
            "deliveryDate": 4133404800000,
            "pricePrecision": 1,
            "quantityPrecision": 3,
        }
        bracket = {
            "bracket": 1,
            "initialLeverage": 20,
            "notionalFloor": 0,
            "notionalCap": 10**9,
            "maintMarginRatio": 0.01,
        }
        return self.markets("/fapi/v1", details) | {
            "GET /fapi/v1/leverageBracket": (
                "markets",
                [{"symbol": self.market, "brackets": [bracket]}],
            ),
            "POST /fapi/v1/order": ("create", self._create),
            "DELETE /fapi/v1/order": ("cancel", lambda call: self.show(self.cancel(call))),
            "PUT /fapi/v1/order": (
                "amend",
                lambda call: self.show(self.amend(call, "quantity", "price")),
            ),
            "GET /fapi/v1/order": ("lookup", self._look_up),
            "GET /fapi/v1/openOrders": ("lookup", self.open_orders),
            "GET /fapi/v1/userTrades": ("fills", self.fills),
            "GET /fapi/v[23]/account": ("position", self._account),
            "GET /fapi/v[23]/positionRisk": ("position", self._positions),
        }

    def show(self, order: SimOrder) -> Json:
        return super().show(order) | {
            "cumQuote": order.filled_value,
            "avgPrice": order.avg_price,
            "positionSide": "BOTH",
        }

    def show_trade(self, trade: SimTrade) -> Json:
        return super().show_trade(trade) | {
            "side": trade.side.upper(),
            "buyer": trade.side is Side.BUY,
            "maker": trade.is_maker,
            "positionSide": "BOTH",
        }

    def _create(self, call: ApiCall) -> Json:
        terms, post_only = self.read_terms(call.args)
        terms = self.of_perpetual(terms, call.args.get("reduceOnly"))
        return self.show(self.place(call.now, call.args.get("newClientOrderId"), terms, post_only))

    def _look_up(self, call: ApiCall) -> Json:
        order = self.one(call)
        too_old = not order.is_open and call.now > order.arrived_at + 90 * DAY
        if too_old or call.forgets(order, 3 * DAY):
            raise ApiError("not_found")
        return self.show(order)

    def _account(self, call: ApiCall) -> Json:
        asset = {
            "asset": "USDT",
            "walletBalance": self.cash,
            "marginBalance": self.cash,
            "availableBalance": self.cash,
            "initialMargin": "0",
            "updateTime": millis(call.now),
        }
        return {"assets": [asset], "positions": self._positions(call)}

    def _positions(self, call: ApiCall) -> list[Json]:
        size, price = self.book.position, self.book.reference_price
        position = {
            "symbol": self.market,
            "positionSide": "BOTH",
            "positionAmt": size,
            "entryPrice": price,
            "markPrice": price,
            "notional": size * price,
            "unRealizedProfit": "0",
            "liquidationPrice": "0",
            "isolatedMargin": "0",
            "marginAsset": "USDT",
            "initialMargin": abs(size) * price / 20,
            "updateTime": millis(call.now),
        }
        return [position] if size else []
