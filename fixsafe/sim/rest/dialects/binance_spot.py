"""Binance Spot, where a cancel renames its order."""

from typing import ClassVar

from fixsafe.sim.records import Order, Side
from fixsafe.sim.rest.dialect import (
    DAY,
    Call,
    Endpoints,
    Json,
    Refusal,
    Why,
    as_json,
    cost,
    is_stale,
    millis,
    number,
)
from fixsafe.sim.rest.dialects.binance import ERRORS, Binance
from fixsafe.sim.rest.messages import Kind
from fixsafe.sim.rest_book import Trade


class BinanceSpot(Binance):
    symbol = "BTC/USDT"
    id_format = r"[a-zA-Z0-9_-]{1,36}"
    errors: ClassVar = ERRORS | {
        Why.BAD_ID: (400, -1100, "Illegal characters found in parameter 'newClientOrderId'."),
        Why.DUPLICATE: (400, -2010, "Duplicate order sent."),
        Why.NO_FUNDS: (400, -2010, "Account has insufficient balance for requested action."),
        Why.WOULD_CROSS: (400, -2010, "Order would immediately match and take."),
    }

    def endpoints(self) -> Endpoints:
        details = {
            "orderTypes": ["LIMIT", "LIMIT_MAKER", "MARKET"],
            "isSpotTradingAllowed": True,
            "baseAssetPrecision": 8,
            "quotePrecision": 8,
        }
        return self.markets("/api/v3", details) | {
            "POST /api/v3/order": (Kind.CREATE, self._create),
            "DELETE /api/v3/order": (Kind.CANCEL, self._cancel),
            "POST /api/v3/order/cancelReplace": (Kind.AMEND, self._cancel_replace),
            "PUT /api/v3/order/amend/keepPriority": (Kind.AMEND, self._reduce),
            "GET /api/v3/order": (Kind.LOOKUP, self._look_up),
            "GET /api/v3/openOrders": (Kind.LOOKUP, self.open_orders),
            "GET /api/v3/myTrades": (Kind.FILLS, self.fills),
            "GET /api/v3/account": (Kind.POSITION, self._account),
        }

    def show(self, order: Order) -> Json:
        return super().show(order) | {"orderListId": -1, "cummulativeQuoteQty": cost(order)}

    def show_trade(self, trade: Trade) -> Json:
        return super().show_trade(trade) | {
            "orderListId": -1,
            "isBuyer": trade.side is Side.BUY,
            "isMaker": False,
        }

    def _create(self, call: Call) -> Json:
        order = self.place(call.now, call.args.get("newClientOrderId"), *self.read_terms(call.args))
        fills = [
            {
                "price": fill.price,
                "qty": fill.qty,
                "commission": "0",
                "commissionAsset": "USDT",
                "tradeId": int(fill.exec_id),
            }
            for fill in order.fills
        ]
        return self.show(order) | {"transactTime": millis(call.now), "fills": fills}

    def _cancel(self, call: Call) -> Json:
        order = self.working(call, *self.named(call))
        return self._cancel_as(call.now, order, call.args.get("newClientOrderId"))

    def _cancel_as(self, now: float, order: Order, new_id: str | None) -> Json:
        renamed = self.book.rename(
            now, self.cancel(now, order), new_id or f"cancel{order.order_id}"
        )
        return self.show(renamed) | {"origClientOrderId": order.cl_ord_id}

    def _cancel_replace(self, call: Call) -> object:
        """Two steps, of which the second can fail after the first has worked."""
        args = call.args
        self.read_terms(args)  # a malformed request cancels nothing
        halves: Json = {
            "cancelResult": "FAILURE",
            "newOrderResult": "NOT_ATTEMPTED",
            "newOrderResponse": None,
        }
        try:
            old = self.working(call, args.get("cancelOrderId"), args.get("cancelOrigClientOrderId"))
        except Refusal as refusal:
            halves["cancelResponse"] = self._failure(refusal)
            return as_json(
                {"code": -2022, "msg": "Order cancel-replace failed.", "data": halves}, 400
            )
        canceled = self._cancel_as(call.now, old, args.get("cancelNewClientOrderId"))
        halves |= {"cancelResult": "SUCCESS", "cancelResponse": canceled}
        try:
            return halves | {"newOrderResult": "SUCCESS", "newOrderResponse": self._create(call)}
        except Refusal as refusal:
            halves |= {"newOrderResult": "FAILURE", "newOrderResponse": self._failure(refusal)}
            text = "Order cancel-replace partially failed."
            return as_json({"code": -2021, "msg": text, "data": halves}, 409)

    def _failure(self, refusal: Refusal) -> Json:
        _, code, text = self.spell(refusal.why)
        return {"code": code, "msg": text}

    def _reduce(self, call: Call) -> Json:
        """The order keeps its client ID only if that is sent again as the new one."""
        old = self.working(call, *self.named(call))
        if number(call.args["newQty"]) >= old.terms.qty:
            raise Refusal((400, -2038, "Order amend (quantity increase) is not supported."))
        new_id = call.args.get("newClientOrderId", f"amend{old.order_id}-{len(old.chain)}")
        if new_id != old.cl_ord_id:
            self.check_id(call.now, new_id)
        order = self.amend(call.now, old, call.args["newQty"], None)
        if new_id != old.cl_ord_id:
            order = self.book.rename(call.now, order, new_id)
        amended = self.show(order) | {"origClientOrderId": old.cl_ord_id, "qty": order.terms.qty}
        del amended["origQty"]
        return {"transactTime": millis(call.now), "amendedOrder": amended}

    def _look_up(self, call: Call) -> Json:
        order = self.one(call, *self.named(call))
        if is_stale(order, call.now, 90 * DAY):
            raise Refusal((400, -2026, "Order was canceled or expired and has been archived."))
        return self.show(order)

    def _account(self, call: Call) -> Json:
        balances = [
            {"asset": asset, "free": total - held, "locked": held}
            for asset, total, held in self.balances("BTC", "USDT")
        ]
        return {"accountType": "SPOT", "updateTime": millis(call.now), "balances": balances}
