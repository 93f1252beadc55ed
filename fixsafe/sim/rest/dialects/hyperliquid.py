"""Hyperliquid's perpetuals. Signatures are not checked, since that takes elliptic curves."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, ClassVar

from fixsafe.sim.records import ZERO, Order, Side, Terms
from fixsafe.sim.rest.dialect import (
    CASH,
    DAY,
    Call,
    Dialect,
    Endpoints,
    Json,
    Refusal,
    Unique,
    Why,
    fixed,
    millis,
    window,
)
from fixsafe.sim.rest.messages import Kind, Received, Request
from fixsafe.sim.rest_book import RestBook

WALLET = "0x7e5f4552091a69125d5dfcb7b8c2659029395bdf"  # of the private key 1, which is no secret
HISTORY_KEPT = 2000
NONCES_KEPT = 100
_TIFS = {"Gtc": "gtc", "Alo": "gtc", "Ioc": "ioc"}
_OF_ONE_ORDER = "order"  # in place of a code: the error stands in the list of statuses
_DONE = {"status": "ok", "response": {"type": "default"}}


class Hyperliquid(Dialect):
    symbol, market = "BTC/USDC:USDC", "BTC"
    price_tick = Decimal("0.01")  # five significant figures, at a price of 100
    credentials: Mapping[str, str] = {"walletAddress": WALLET, "privateKey": f"0x{1:064x}"}
    id_format = r"0x[0-9a-fA-F]{32}"
    unique = "never"  # not stated
    errors: ClassVar = {
        Why.BAD_KEY: (200, "err", "User or API Wallet does not exist."),
        Why.BAD_REQUEST: (422, "text", "Failed to deserialize the JSON body into the target type"),
        Why.BAD_ID: (422, "text", "Failed to deserialize the JSON body into the target type"),
        Why.EXPIRED: (200, "err", "Action already expired"),
        Why.DUPLICATE: (200, _OF_ONE_ORDER, "Duplicate cloid. asset=0"),
        Why.NO_FUNDS: (200, _OF_ONE_ORDER, "Insufficient margin to place order. asset=0"),
        Why.WOULD_CROSS: (
            200,
            _OF_ONE_ORDER,
            "Post only order would have immediately matched, bbo was 100. asset=0",
        ),
        Why.NOT_OPEN: (
            200,
            _OF_ONE_ORDER,
            "Order was never placed, already canceled, or filled. asset=0",
        ),
        Why.RATE_LIMIT: (429, "text", "Too many requests"),
        Why.OUTCOME_UNKNOWN: (500, "error", "Internal error"),
    }

    def __init__(self, book: RestBook, unique: Unique | None, id_memory: float) -> None:
        super().__init__(book, unique, id_memory)
        self._nonces: list[int] = []  # the highest, in rising order

    def address(self, request: Request, args: Mapping[str, Any]) -> str:
        return f"{request.method} {request.path} {_action(args).get('type', args.get('type'))}"

    def endpoints(self) -> Endpoints:
        meta = {"universe": [{"name": self.market, "szDecimals": 3, "maxLeverage": 20}]}
        spot: Json = {"tokens": [{"name": "USDC", "index": 0, "weiDecimals": 8}], "universe": []}
        price = self.book.reference_price
        return {
            "POST /info metaAndAssetCtxs": fixed([meta, [{"markPx": price, "midPx": price}]]),
            "POST /info spotMeta": fixed(spot),
            "POST /info spotMetaAndAssetCtxs": fixed([spot, []]),
            "POST /info perpDexs": fixed([None]),
            "POST /info allMids": fixed({self.market: price}),
            "POST /info userAbstraction": fixed("default", Kind.OTHER),
            "POST /exchange (approveBuilderFee|setReferrer|noop)": fixed(_DONE, Kind.OTHER),
            "POST /exchange order": (Kind.CREATE, self._create),
            "POST /exchange cancel(ByCloid)?": (Kind.CANCEL, self._cancel),
            "POST /exchange batchModify": (Kind.AMEND, self._modify),
            "POST /info orderStatus": (Kind.LOOKUP, self._status),
            "POST /info (frontendOpenOrders|openOrders)": (Kind.LOOKUP, self._open_orders),
            "POST /info historicalOrders": (
                Kind.LOOKUP,
                lambda call: [self._show(order) for order in self._history(call)],
            ),
            "POST /info userFills(ByTime)?": (Kind.FILLS, self._fills),
            "POST /info clearinghouseState": (Kind.POSITION, self._state),
        }

    def is_authentic(self, request: Received) -> bool:
        return request.path == "/info" or "signature" in request.args

    def has_expired(self, call: Call) -> bool:
        """This spends the nonce, so a `noop` with the same one kills a request that is late."""
        if call.request.path == "/info":
            return False
        nonce = int(call.args["nonce"])
        too_low = len(self._nonces) == NONCES_KEPT and nonce < self._nonces[0]
        if too_low or nonce in self._nonces or not -DAY < call.now - nonce / 1000 < 2 * DAY:
            raise Refusal((200, "err", f"Invalid nonce: {nonce}"))
        self._nonces = sorted([*self._nonces, nonce])[-NONCES_KEPT:]
        return millis(call.now) > float(call.args.get("expiresAfter") or math.inf)

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        if code == _OF_ONE_ORDER:
            return _ok("cancel" if request.kind is Kind.CANCEL else "order", {"error": text})
        return {"err": {"status": "err", "response": text}, "error": {"error": text}}.get(
            str(code), text
        )

    def tags(self, request: Received) -> list[str]:
        action = _action(request.args)
        if action.get("type") in ("approveBuilderFee", "setReferrer"):
            return [action["type"]]
        return ["builder"] if "builder" in action else []

    def _create(self, call: Call) -> Json:
        (fields,) = call.args["action"]["orders"]
        return self._place(call.now, fields, fields["t"]["limit"]["tif"] == "Alo")

    def _terms(self, fields: Json) -> Terms:
        market, side = self.market if fields["a"] == 0 else "", "buy" if fields["b"] else "sell"
        return self.terms(
            market, side, fields["s"], fields["p"], _TIFS[fields["t"]["limit"]["tif"]]
        )

    def _place(self, now: float, fields: Json, post_only: bool) -> Json:
        order = self.place(now, fields.get("c"), self._terms(fields), post_only)
        ids: Json = {"oid": int(order.order_id)} | (
            {"cloid": order.cl_ord_id} if order.cl_ord_id else {}
        )
        if order.is_open:
            return _ok("order", {"resting": ids})
        if order.fills:
            return _ok(
                "order", {"filled": ids | {"totalSz": order.filled_qty, "avgPx": order.avg_price}}
            )
        text = "Order could not immediately match against any resting orders. asset=0"
        raise Refusal((200, _OF_ONE_ORDER, text))

    def _cancel(self, call: Call) -> Json:
        (fields,) = call.args["action"]["cancels"]
        self.cancel(call.now, self.working(call, fields.get("o"), fields.get("cloid")))
        return _ok("cancel", "success")

    def _modify(self, call: Call) -> Json:
        """A cancel and a post-only order. They are not stated to be atomic, so they are not."""
        (change,) = call.args["action"]["modifies"]
        self._terms(change["order"])  # a malformed request cancels nothing
        self.cancel(call.now, self.working(call, *self._named(change["oid"])))
        return self._place(call.now, change["order"], True)

    def _named(self, name: int | str) -> tuple[object, object]:
        if isinstance(name, int):
            return name, None
        if not re.fullmatch(self.id_format, name):
            raise Refusal(Why.BAD_ID)
        return None, name

    def _history(self, call: Call) -> list[Order]:
        orders = self.search(call) if _is_ours(call) else []
        return [order for rank, order in enumerate(orders) if order.is_open or rank < HISTORY_KEPT]

    def _status(self, call: Call) -> Json:
        order_id, client_id = self._named(call.args["oid"])
        for order in self._history(call):
            if order.order_id == str(order_id) or order.cl_ord_id == client_id:
                return {"status": "order", "order": self._show(order)}
        return {"status": "unknownOid"}

    def _open_orders(self, call: Call) -> list[Json]:
        return [self._show(order)["order"] for order in self._history(call) if order.is_open]

    def _fills(self, call: Call) -> list[Json]:
        trades = self.trades(*window(call.args, "startTime", "endTime")) if _is_ours(call) else []
        return [
            {
                "coin": self.market,
                "px": trade.fill.price,
                "sz": trade.fill.qty,
                "side": _side(trade.side),
                "time": millis(trade.at),
                "oid": int(trade.order_id),
                "tid": int(trade.fill.exec_id),
                "crossed": True,
                "fee": "0",
                "feeToken": "USDC",
            }
            for trade in trades[:HISTORY_KEPT]
        ]

    def _state(self, call: Call) -> Json:
        size, price = self.book.position if _is_ours(call) else ZERO, self.book.reference_price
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
            "marginSummary": {
                "accountValue": CASH if _is_ours(call) else ZERO,
                "totalMarginUsed": position["marginUsed"],
            },
            "time": millis(call.now),
        }

    def _show(self, order: Order) -> Json:
        fields = {
            "coin": self.market,
            "side": _side(order.terms.side),
            "limitPx": order.terms.price,
            "sz": order.terms.qty - order.filled_qty,
            "origSz": order.terms.qty,
            "oid": int(order.order_id),
            "cloid": order.cl_ord_id or None,
            "timestamp": millis(order.arrived_at),
            "orderType": "Limit",
            "tif": order.terms.tif.title(),
        }
        status = "open" if order.is_open else order.state
        return {"order": fields, "status": status, "statusTimestamp": millis(order.changed_at)}


def _action(args: Mapping[str, Any]) -> Json:
    action = args.get("action")
    return action if isinstance(action, dict) else {}


def _is_ours(call: Call) -> bool:
    """Any other address, an API wallet's too, gets empty answers and no error."""
    return str(call.args["user"]).lower() == WALLET


def _side(side: Side) -> str:
    return "B" if side is Side.BUY else "A"


def _ok(kind: str, status: object) -> Json:
    return {"status": "ok", "response": {"type": kind, "data": {"statuses": [status]}}}
