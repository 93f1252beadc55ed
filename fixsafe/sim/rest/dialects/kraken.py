"""Kraken Spot, which keeps open and closed orders in separate lists."""

import base64
import hashlib
import hmac
from typing import ClassVar

from fixsafe.sim.records import ZERO, SimOrder, Terms
from fixsafe.sim.rest.api import ApiCall, ApiError, Endpoints, Json, RestApi
from fixsafe.sim.rest.messages import Received

PAGE = 50
_PAIR = "XXBTZUSD"  # the market's other name, which the trade history uses


class KrakenApi(RestApi):
    symbol, market = "BTC/USD", "XBTUSD"
    id_format = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[ -~]{1,18}"
    id_fields = ("txid", "cl_ord_id")
    statuses = ("open", "open", "closed", "canceled")
    tag = "'broker': '([^']+)"
    errors: ClassVar = {
        "bad_key": (200, "EAPI", "Invalid key"),
        "bad_request": (200, "EGeneral", "Invalid arguments"),
        "bad_id": (200, "EGeneral", "Invalid arguments:cl_ord_id"),
        "expired": (200, "EService", "Deadline elapsed"),
        # The text is not stated, so it is one that reads like any other refusal.
        "duplicate": (200, "EGeneral", "Invalid arguments:cl_ord_id not unique"),
        "no_funds": (200, "EOrder", "Insufficient funds"),
        "not_found": (200, "EOrder", "Invalid order"),
        "not_open": (200, "EOrder", "Unknown order"),
        "rate_limit": (200, "EAPI", "Rate limit exceeded"),
        "outcome_unknown": (200, "EService", "Deadline elapsed"),
    }

    def endpoints(self) -> Endpoints:
        assets = {
            "XXBT": {"altname": "XBT", "decimals": 10, "status": "enabled"},
            "ZUSD": {"altname": "USD", "decimals": 4, "status": "enabled"},
        }
        pair = {
            "altname": self.market,
            "wsname": "XBT/USD",
            "base": "XXBT",
            "quote": "ZUSD",
            "pair_decimals": 1,
            "lot_decimals": 3,
            "tick_size": self.price_tick,
            "ordermin": self.amount_step,
            "status": "online",
        }
        return {
            "GET /0/public/Assets": ("markets", _ok(assets)),
            "GET /0/public/AssetPairs": ("markets", _ok({_PAIR: pair})),
            "GET /0/public/Time": ("markets", lambda call: _ok({"unixtime": int(call.now)})),
            "POST /0/private/AddOrder": ("create", self._create),
            "POST /0/private/CancelOrder": ("cancel", self._cancel),
            "POST /0/private/AmendOrder": ("amend", self._amend),
            "POST /0/private/OpenOrders": ("lookup", self._open),
            "POST /0/private/ClosedOrders": ("lookup", self._closed),
            "POST /0/private/QueryOrders": ("lookup", self._query),
            "POST /0/private/TradesHistory": ("fills", self._fills),
            "POST /0/private/BalanceEx": ("position", self._balances),
        }

    def is_authentic(self, request: Received) -> bool:
        digest = hashlib.sha256(f"{request.args.get('nonce')}{request.body}".encode()).digest()
        signature = hmac.digest(
            base64.b64decode(self.credentials["secret"]), request.path.encode() + digest, "sha512"
        )
        given = request.headers.get("api-key"), request.headers.get("api-sign")
        return given == (self.credentials["apiKey"], base64.b64encode(signature).decode())

    def admit(self, request: Received) -> None:
        super().admit(request)
        if int(request.args["nonce"]) <= max(self.nonces, default=0):
            raise ApiError((200, "EAPI", "Invalid nonce"))
        self.nonces = [int(request.args["nonce"])]
        deadline, _ = ApiCall(request.at, request).span("deadline", "")
        if deadline and not 2 <= deadline - request.at <= 60:
            raise ApiError((200, "EGeneral", "Invalid arguments:deadline"))

    def has_expired(self, call: ApiCall) -> bool:
        return call.now > call.span("", "deadline")[1]

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"error": [f"{code}:{text}"]}

    def _create(self, call: ApiCall) -> Json:
        args, flags = call.args, call.args.get("oflags", "").split(",")
        if args["ordertype"] not in ("limit", "market"):
            raise ApiError
        price = args["price"] if args["ordertype"] == "limit" else None
        qty = self.qty_for(args["volume"]) if "viqc" in flags else args["volume"]
        market = args["pair"].replace(_PAIR, self.market)
        terms = self.terms(market, args["type"], qty, price, args.get("timeinforce", "gtc").lower())
        order = self.place(call.now, args.get("cl_ord_id"), terms, "post" in flags)
        return _ok({"txid": [order.order_id], "descr": {"order": _describe(terms)}})

    def _cancel(self, call: ApiCall) -> Json:
        self.cancel(call)
        return _ok({"count": 1})

    def _amend(self, call: ApiCall) -> Json:
        self.amend(call, "order_qty", "limit_price")
        return _ok({"amend_id": f"T{call.args['nonce']}"})

    def _open(self, call: ApiCall) -> Json:
        orders = self.search(call, None, call.args.get("cl_ord_id"))
        return _ok({"open": self._by_id([order for order in orders if order.is_open])})

    def _closed(self, call: ApiCall) -> Json:
        since, until = call.span("start", "end")
        orders = [
            order
            for order in self.search(call, None, call.args.get("cl_ord_id"))
            if not order.is_open and since < order.changed_at and order.arrived_at <= until
        ]
        page, _ = call.page(orders, "", PAGE, PAGE)
        return _ok({"closed": self._by_id(page), "count": len(orders)})

    def _query(self, call: ApiCall) -> Json:
        orders = [self.one(call, (txid, None)) for txid in call.args["txid"].split(",")]
        return _ok(self._by_id(orders))

    def _fills(self, call: ApiCall) -> Json:
        trades = self.trades(call, *call.span("start", "end"))
        page = {
            trade.id: {
                "ordertxid": trade.order_id,
                "pair": _PAIR,
                "time": trade.at,
                "type": trade.side,
                "price": trade.price,
                "vol": trade.qty,
                "cost": trade.qty * trade.price,
                "fee": self.fee(trade)[0],
                "maker": trade.is_maker,
            }
            for trade in call.page(trades, "", PAGE, PAGE)[0]
        }
        return _ok({"trades": page, "count": len(trades)})

    def _balances(self, call: ApiCall) -> Json:
        balances = self.balances("XXBT", "ZUSD")
        return _ok({name: {"balance": total, "hold_trade": held} for name, total, held in balances})

    def _by_id(self, orders: list[SimOrder]) -> Json:
        return {order.order_id: self.show(order) for order in orders}

    def show(self, order: SimOrder) -> Json:
        terms = order.terms
        description = {
            "pair": self.market,
            "type": terms.side,
            "ordertype": terms.type,
            "price": terms.price or ZERO,
            "order": _describe(terms),
        }
        shown = {
            "cl_ord_id": self.book.client_id(order) or None,
            "status": self.status(order),
            "opentm": order.arrived_at,
            "descr": description,
            "vol": terms.qty,
            "vol_exec": order.filled_qty,
            "cost": order.filled_value,
            "fee": self.order_fee(order),
            "price": order.avg_price,
            "oflags": "fciq",
        }
        return shown if order.is_open else shown | {"closetm": order.changed_at}


def _describe(terms: Terms) -> str:
    return f"{terms.side} {terms.qty} {terms.symbol} @ {terms.type} {terms.price or ''}".strip()


def _ok(result: Json) -> Json:
    return {"error": [], "result": result}
