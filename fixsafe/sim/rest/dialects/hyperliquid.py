"""Hyperliquid's perpetuals. Signatures are not checked, since that takes elliptic curves."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, ClassVar

from fixsafe.sim.records import ZERO, Side, SimOrder, Terms
from fixsafe.sim.rest.api import DAY, ApiCall, ApiError, Endpoints, Json, RestApi, millis
from fixsafe.sim.rest.messages import MockRequest, Received

WALLET = "0x7e5f4552091a69125d5dfcb7b8c2659029395bdf"  # of the private key 1, which is no secret
API_WALLET = "0x2b5ad5c4795c026514f8317c7a215e218dccd6cf"  # of the key 2; it signs for WALLET
SUB_ACCOUNT = "0x" + "5b" * 20  # of WALLET. The book is its own if `walletAddress` says so.
HISTORY_KEPT = 2000
NONCES_KEPT = 100
_TIFS = {"Gtc": "gtc", "Alo": "gtc", "Ioc": "ioc"}
_OF_ONE_ORDER = "order"  # in place of a code: the error stands in the list of statuses
_DONE = {"status": "ok", "response": {"type": "default"}}


class HyperliquidApi(RestApi):
    symbol, market = "BTC/USDC:USDC", "BTC"
    price_tick = Decimal("0.01")  # five significant figures, at a price of 100
    credentials: Mapping[str, str] = {"walletAddress": WALLET, "privateKey": f"0x{1:064x}"}
    id_format = r"0x[0-9a-fA-F]{32}"
    id_fields = ("o", "cloid")
    statuses = ("open", "open", "filled", "canceled")
    tag = "approveBuilderFee|setReferrer|builder(?=': {)"
    unique = "never"  # not stated
    errors: ClassVar = {
        "bad_key": (200, "err", "User or API Wallet does not exist."),
        "bad_request": (422, "text", "Failed to deserialize the JSON body into the target type"),
        "bad_id": (422, "text", "Failed to deserialize the JSON body into the target type"),
        "expired": (200, "err", "Action already expired"),
        "duplicate": (200, _OF_ONE_ORDER, "Duplicate cloid. asset=0"),
        "no_funds": (200, _OF_ONE_ORDER, "Insufficient margin to place order. asset=0"),
        "would_cross": (
            200,
            _OF_ONE_ORDER,
            "Post only order would have immediately matched, bbo was 100. asset=0",
        ),
        "not_reducing": (200, _OF_ONE_ORDER, "Reduce only order would increase position. asset=0"),
        "not_open": (
            200,
            _OF_ONE_ORDER,
            "Order was never placed, already canceled, or filled. asset=0",
        ),
        "rate_limit": (429, "text", "Too many requests"),
        "outcome_unknown": (500, "error", "Internal error"),
    }

    def address(self, request: MockRequest, args: Mapping[str, Any]) -> str:
        return f"{request.method} {request.path} {_action(args).get('type', args.get('type'))}"

    def endpoints(self) -> Endpoints:
        meta = {"universe": [{"name": self.market, "szDecimals": 3, "maxLeverage": 20}]}
        spot: Json = {"tokens": [{"name": "USDC", "index": 0, "weiDecimals": 8}], "universe": []}
        price = self.book.reference_price
        return {
            "POST /info metaAndAssetCtxs": ("markets", [meta, [{"markPx": price, "midPx": price}]]),
            "POST /info spotMeta": ("markets", spot),
            "POST /info spotMetaAndAssetCtxs": ("markets", [spot, []]),
            "POST /info perpDexs": ("markets", [None]),
            "POST /info allMids": ("markets", {self.market: price}),
            "POST /info userRole": ("position", _role),
            "POST /info exchangeStatus": ("lookup", _exchange_status),
            "POST /info userAbstraction": ("other", "default"),
            "POST /exchange (approveBuilderFee|setReferrer|noop)": ("other", _DONE),
            "POST /exchange order": ("create", self._create),
            "POST /exchange cancel(ByCloid)?": ("cancel", self._cancel),
            "POST /exchange batchModify": ("amend", self._modify),
            "POST /info orderStatus": ("lookup", self._status),
            "POST /info (frontendOpenOrders|openOrders)": ("lookup", self._open_orders),
            "POST /info historicalOrders": (
                "lookup",
                lambda call: [*map(self.show, self._history(call))],
            ),
            "POST /info userFills(ByTime)?": ("fills", self._fills),
            "POST /info clearinghouseState": ("position", self._state),
        }

    def is_authentic(self, request: Received) -> bool:
        account = f"0x{(request.args.get('vaultAddress') or WALLET).removeprefix('0x')}"
        return request.path == "/info" or ("signature" in request.args and self._is_ours(account))

    def has_expired(self, call: ApiCall) -> bool:
        """This spends the nonce, so a `noop` with the same one kills a request that is late."""
        if call.request.path == "/info":
            return False
        nonce = int(call.args["nonce"])
        too_low = len(self.nonces) == NONCES_KEPT and nonce < self.nonces[0]
        if too_low or nonce in self.nonces or not -DAY < call.now - nonce / 1000 < 2 * DAY:
            raise ApiError((200, "err", f"Invalid nonce: {nonce}"))
        self.nonces = sorted([*self.nonces, nonce])[-NONCES_KEPT:]
        return millis(call.now) > float(call.args.get("expiresAfter") or math.inf)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        if code == _OF_ONE_ORDER:
            return _ok("cancel" if request.kind == "cancel" else "order", {"error": text})
        bodies: Json = {"err": {"status": "err", "response": text}, "error": {"error": text}}
        return bodies.get(str(code), text)

    def _create(self, call: ApiCall) -> Json:
        (fields,) = call.args["action"]["orders"]
        return self._place(call.now, fields, fields["t"].get("limit") == {"tif": "Alo"})

    def _terms(self, fields: Json) -> Terms:
        market, side = self.market if fields["a"] == 0 else "", "buy" if fields["b"] else "sell"
        trigger = fields["t"].get("trigger")
        if trigger and (trigger["isMarket"] or trigger["tpsl"] != "sl"):
            raise ApiError((200, _OF_ONE_ORDER, "The simulator has only stop limit orders"))
        tif = "gtc" if trigger else _TIFS[fields["t"]["limit"]["tif"]]
        terms = self.terms(market, side, fields["s"], fields["p"], tif)
        return self.of_perpetual(terms, fields["r"], trigger and trigger["triggerPx"])

    def _place(self, now: float, fields: Json, post_only: bool) -> Json:
        order = self.place(now, fields.get("c"), self._terms(fields), post_only)
        status: Json = {"oid": int(order.order_id)}
        if order.cl_ord_id:
            status["cloid"] = order.cl_ord_id
        if order.is_open:
            return _ok("order", {"resting": status})
        if order.fills:
            status |= {"totalSz": order.filled_qty, "avgPx": order.avg_price}
            return _ok("order", {"filled": status})
        text = "Order could not immediately match against any resting orders. asset=0"
        raise ApiError((200, _OF_ONE_ORDER, text))

    def _cancel(self, call: ApiCall) -> Json:
        (fields,) = call.args["action"]["cancels"]
        self.cancel(call, self.working(call, (fields.get("o"), fields.get("cloid"))))
        return _ok("cancel", "success")

    def _modify(self, call: ApiCall) -> Json:
        """A cancel and a post-only order. They are not stated to be atomic, so they are not."""
        (change,) = call.args["action"]["modifies"]
        self._terms(change["order"])  # a malformed request cancels nothing
        self.cancel(call, self.working(call, self._named(change["oid"])))
        return self._place(call.now, change["order"], True)

    def _named(self, name: int | str) -> tuple[object, object]:
        if isinstance(name, int):
            return name, None
        if not re.fullmatch(self.id_format, name):
            raise ApiError("bad_id")
        return None, name

    def _is_ours(self, address: str) -> bool:
        """Any other address, an API wallet's too, gets empty answers and no error."""
        return address.lower() == self.credentials["walletAddress"]

    def _history(self, call: ApiCall) -> list[SimOrder]:
        orders = self.search(call) if self._is_ours(call.args["user"]) else []
        return [order for rank, order in enumerate(orders) if order.is_open or rank < HISTORY_KEPT]

    def _status(self, call: ApiCall) -> Json:
        order_id, client_id = self._named(call.args["oid"])
        for order in self._history(call):
            if order.order_id == str(order_id) or order.cl_ord_id == client_id:
                shown = self.show(order)
                if order.is_open:  # it is as old as the status
                    shown["order"]["sz"] = shown["order"]["origSz"]
                return {"status": "order", "order": shown}
        return {"status": "unknownOid"}

    def _open_orders(self, call: ApiCall) -> list[Json]:
        return [self.show(order)["order"] for order in self._history(call) if order.is_open]

    def _fills(self, call: ApiCall) -> list[Json]:
        if not self._is_ours(call.args["user"]):
            return []
        trades = self.trades(call, *call.span("startTime", "endTime"))
        trades = trades[::-1] if "startTime" in call.args else trades
        return [
            {
                "coin": self.market,
                "px": trade.price,
                "sz": trade.qty,
                "side": _side(trade.side),
                "time": millis(trade.at),
                "oid": int(trade.order_id),
                "tid": int(trade.id),
                "crossed": not trade.is_maker,
                "fee": self.fee(trade)[0],
                "feeToken": "USDC",
            }
            for trade in trades[:HISTORY_KEPT]
        ]

    def _state(self, call: ApiCall) -> Json:
        is_ours, price = self._is_ours(call.args["user"]), self.book.reference_price
        size, cash = (self.book.position, self.cash) if is_ours else (ZERO, ZERO)
        position = {
            "coin": self.market,
            "szi": size,
            "entryPx": price,
            "positionValue": abs(size) * price,
            "leverage": {"type": "cross", "value": 20},
            "marginUsed": abs(size) * price / 20,
            "unrealizedPnl": "0",
        }
        return {
            "assetPositions": [{"type": "oneWay", "position": position}] if size else [],
            "marginSummary": {"accountValue": cash, "totalMarginUsed": position["marginUsed"]},
            "time": millis(call.now),
        }

    def status(self, order: SimOrder) -> str:
        is_triggered = order.is_open and order.order_id in self.book.triggered
        return "triggered" if is_triggered else super().status(order)

    def show(self, order: SimOrder) -> Json:
        """How it shows a cut in a reduce-only order is not stated. Here it looks like a fill."""
        is_waiting = self.book.is_waiting(order)
        fields = {
            "coin": self.market,
            "side": _side(order.terms.side),
            "limitPx": order.terms.price,
            "sz": order.terms.qty - order.filled_qty,
            "origSz": self.book.cut_from.get(order.order_id, order.terms.qty),
            "oid": int(order.order_id),
            "cloid": order.cl_ord_id or None,
            "timestamp": millis(order.arrived_at),
            "orderType": "Stop Limit" if order.terms.stop_price else "Limit",
            "isTrigger": is_waiting,
            "triggerPx": order.terms.stop_price if is_waiting else ZERO,
            "reduceOnly": order.terms.reduce_only,
            "tif": order.terms.tif.title(),
        }
        status = self.status(order)
        return {"order": fields, "status": status, "statusTimestamp": millis(order.changed_at)}


def _action(args: Mapping[str, Any]) -> Json:
    action = args.get("action")
    return action if isinstance(action, dict) else {}


def _role(call: ApiCall) -> Json:
    roles: dict[str, Json] = {
        WALLET: {"role": "user"},
        API_WALLET: {"role": "agent", "data": {"user": WALLET}},
        SUB_ACCOUNT: {"role": "subAccount", "data": {"master": WALLET}},
    }
    return roles.get(call.args["user"].lower(), {"role": "missing"})


def _exchange_status(call: ApiCall) -> Json:
    """The time of the last block that this server has applied."""
    return {"specialStatuses": None, "time": millis(max(0, min(call.now, call.horizon)))}


def _side(side: Side) -> str:
    return "B" if side is Side.BUY else "A"


def _ok(kind: str, status: object) -> Json:
    return {"status": "ok", "response": {"type": kind, "data": {"statuses": [status]}}}
