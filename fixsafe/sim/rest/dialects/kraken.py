"""Kraken Spot, which keeps open and closed orders in separate lists."""

import base64
import hashlib
import hmac
import math
from typing import ClassVar

from fixsafe.sim.records import ZERO, Order, State, Terms
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    Call,
    Dialect,
    Endpoints,
    Json,
    Refusal,
    Why,
    cost,
    fixed,
    from_iso,
)
from fixsafe.sim.rest.messages import Kind, Received

PAGE = 50
_PAIR = "XXBTZUSD"  # the market's other name, which the trade history uses
_STATUS = {State.FILLED: "closed", State.CANCELED: "canceled"}


class Kraken(Dialect):
    symbol, market = "BTC/USD", "XBTUSD"
    id_format = r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[ -~]{1,18}"
    unique = "open"
    errors: ClassVar = {
        Why.BAD_KEY: (200, "EAPI", "Invalid key"),
        Why.BAD_REQUEST: (200, "EGeneral", "Invalid arguments"),
        Why.BAD_ID: (200, "EGeneral", "Invalid arguments:cl_ord_id"),
        Why.EXPIRED: (200, "EService", "Deadline elapsed"),
        # The text is not stated, so it is one that reads like any other refusal.
        Why.DUPLICATE: (200, "EGeneral", "Invalid arguments:cl_ord_id not unique"),
        Why.NO_FUNDS: (200, "EOrder", "Insufficient funds"),
        Why.NOT_FOUND: (200, "EOrder", "Invalid order"),
        Why.NOT_OPEN: (200, "EOrder", "Unknown order"),
        Why.RATE_LIMIT: (200, "EAPI", "Rate limit exceeded"),
        Why.OUTCOME_UNKNOWN: (200, "EService", "Deadline elapsed"),
    }
    _nonce = 0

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
            "ordermin": AMOUNT_STEP,
            "status": "online",
        }
        return {
            "GET /0/public/Assets": fixed(_ok(assets)),
            "GET /0/public/AssetPairs": fixed(_ok({_PAIR: pair})),
            "GET /0/public/Time": (Kind.MARKETS, lambda call: _ok({"unixtime": int(call.now)})),
            "POST /0/private/AddOrder": (Kind.CREATE, self._create),
            "POST /0/private/CancelOrder": (Kind.CANCEL, self._cancel),
            "POST /0/private/AmendOrder": (Kind.AMEND, self._amend),
            "POST /0/private/OpenOrders": (Kind.LOOKUP, self._open),
            "POST /0/private/ClosedOrders": (Kind.LOOKUP, self._closed),
            "POST /0/private/QueryOrders": (Kind.LOOKUP, self._query),
            "POST /0/private/TradesHistory": (Kind.FILLS, self._fills),
            "POST /0/private/BalanceEx": (Kind.POSITION, self._balances),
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
        if int(request.args["nonce"]) <= self._nonce:
            raise Refusal((200, "EAPI", "Invalid nonce"))
        self._nonce = int(request.args["nonce"])
        if not 2 <= from_iso(request.args.get("deadline"), request.at + 2) - request.at <= 60:
            raise Refusal((200, "EGeneral", "Invalid arguments:deadline"))

    def has_expired(self, call: Call) -> bool:
        return call.now > from_iso(call.args.get("deadline"), math.inf)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        return {"error": [f"{code}:{text}"]}

    def tags(self, request: Received) -> list[str]:
        return [f"broker: {request.args['broker']}"] if "broker" in request.args else []

    def _create(self, call: Call) -> Json:
        args, flags = call.args, call.args.get("oflags", "").split(",")
        if args["ordertype"] not in ("limit", "market"):
            raise Refusal(Why.BAD_REQUEST)
        price = args["price"] if args["ordertype"] == "limit" else None
        qty = self.qty_for(args["volume"]) if "viqc" in flags else args["volume"]
        market, tif = (
            args["pair"].replace(_PAIR, self.market),
            args.get("timeinforce", "gtc").lower(),
        )
        terms = self.terms(market, args["type"], qty, price, tif)
        order = self.place(call.now, args.get("cl_ord_id"), terms, "post" in flags)
        return _ok({"txid": [order.order_id], "descr": {"order": _describe(terms)}})

    def _cancel(self, call: Call) -> Json:
        self.cancel(call.now, self.working(call, call.args.get("txid"), call.args.get("cl_ord_id")))
        return _ok({"count": 1})

    def _amend(self, call: Call) -> Json:
        args = call.args
        order = self.working(call, args.get("txid"), args.get("cl_ord_id"))
        self.amend(call.now, order, args.get("order_qty"), args.get("limit_price"))
        return _ok({"amend_id": f"T{args['nonce']}"})

    def _open(self, call: Call) -> Json:
        orders = self.search(call, None, call.args.get("cl_ord_id"))
        return _ok({"open": self._by_id([order for order in orders if order.is_open])})

    def _closed(self, call: Call) -> Json:
        since, until = _between(call)
        orders = [
            order
            for order in self.search(call, None, call.args.get("cl_ord_id"))
            if not order.is_open and since < order.changed_at and order.arrived_at <= until
        ]
        page = orders[int(call.args.get("ofs", 0)) :][:PAGE]
        return _ok({"closed": self._by_id(page), "count": len(orders)})

    def _query(self, call: Call) -> Json:
        return _ok(self._by_id([self.one(call, txid) for txid in call.args["txid"].split(",")]))

    def _fills(self, call: Call) -> Json:
        trades = self.trades(*_between(call))
        page = {
            trade.fill.exec_id: {
                "ordertxid": trade.order_id,
                "pair": _PAIR,
                "time": trade.at,
                "type": trade.side,
                "price": trade.fill.price,
                "vol": trade.fill.qty,
                "cost": trade.fill.qty * trade.fill.price,
                "fee": "0",
            }
            for trade in trades[int(call.args.get("ofs", 0)) :][:PAGE]
        }
        return _ok({"trades": page, "count": len(trades)})

    def _balances(self, call: Call) -> Json:
        balances = self.balances("XXBT", "ZUSD")
        return _ok({name: {"balance": total, "hold_trade": held} for name, total, held in balances})

    def _by_id(self, orders: list[Order]) -> Json:
        return {order.order_id: self._show(order) for order in orders}

    def _show(self, order: Order) -> Json:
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
            "status": _STATUS.get(order.state, "open"),
            "opentm": order.arrived_at,
            "descr": description,
            "vol": terms.qty,
            "vol_exec": order.filled_qty,
            "cost": cost(order),
            "fee": "0",
            "price": order.avg_price,
            "oflags": "fciq",
        }
        return shown if order.is_open else shown | {"closetm": order.changed_at}


def _describe(terms: Terms) -> str:
    return f"{terms.side} {terms.qty} {terms.symbol} @ {terms.type} {terms.price or ''}".strip()


def _between(call: Call) -> tuple[float, float]:
    return float(call.args.get("start", 0)), float(call.args.get("end", math.inf))


def _ok(result: Json) -> Json:
    return {"error": [], "result": result}
