"""Binance USD-M futures."""

from typing import ClassVar

from fixsafe.sim.records import Order, Side
from fixsafe.sim.rest.dialect import (
    CASH,
    DAY,
    Call,
    Endpoints,
    Json,
    Refusal,
    Why,
    cost,
    fixed,
    is_stale,
    millis,
)
from fixsafe.sim.rest.dialects.binance import ERRORS, Binance
from fixsafe.sim.rest.messages import Kind
from fixsafe.sim.rest_book import Trade


class BinanceUsdm(Binance):
    symbol = "BTC/USDT:USDT"
    id_format = r"[a-zA-Z0-9_.:/-]{1,36}"
    errors: ClassVar = ERRORS | {
        Why.BAD_ID: (400, -4015, "Client order id is not valid."),
        Why.DUPLICATE: (400, -4116, "ClientOrderId is duplicated."),
        Why.NO_FUNDS: (400, -2019, "Margin is insufficient."),
        Why.WOULD_CROSS: (400, -5022, "The Post Only order could not be executed as maker."),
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
            "GET /fapi/v1/leverageBracket": fixed([{"symbol": self.market, "brackets": [bracket]}]),
            "POST /fapi/v1/order": (Kind.CREATE, self._create),
            "DELETE /fapi/v1/order": (Kind.CANCEL, self._cancel),
            "PUT /fapi/v1/order": (Kind.AMEND, self._modify),
            "GET /fapi/v1/order": (Kind.LOOKUP, self._look_up),
            "GET /fapi/v1/openOrders": (Kind.LOOKUP, self.open_orders),
            "GET /fapi/v1/userTrades": (Kind.FILLS, self.fills),
            "GET /fapi/v[23]/account": (Kind.POSITION, self._account),
            "GET /fapi/v[23]/positionRisk": (Kind.POSITION, self._positions),
        }

    def show(self, order: Order) -> Json:
        return super().show(order) | {
            "cumQuote": cost(order),
            "avgPrice": order.avg_price,
            "positionSide": "BOTH",
        }

    def show_trade(self, trade: Trade) -> Json:
        return super().show_trade(trade) | {
            "side": trade.side.upper(),
            "buyer": trade.side is Side.BUY,
            "maker": False,
            "positionSide": "BOTH",
        }

    def _create(self, call: Call) -> Json:
        client_id = call.args.get("newClientOrderId")
        return self.show(self.place(call.now, client_id, *self.read_terms(call.args)))

    def _cancel(self, call: Call) -> Json:
        return self.show(self.cancel(call.now, self.working(call, *self.named(call))))

    def _modify(self, call: Call) -> Json:
        order = self.working(call, *self.named(call))
        return self.show(self.amend(call.now, order, call.args["quantity"], call.args["price"]))

    def _look_up(self, call: Call) -> Json:
        order = self.one(call, *self.named(call))
        too_old = not order.is_open and call.now > order.arrived_at + 90 * DAY
        if too_old or is_stale(order, call.now, 3 * DAY):
            raise Refusal(Why.NOT_FOUND)
        return self.show(order)

    def _account(self, call: Call) -> Json:
        asset = {
            "asset": "USDT",
            "walletBalance": CASH,
            "marginBalance": CASH,
            "availableBalance": CASH,
            "initialMargin": "0",
            "updateTime": millis(call.now),
        }
        return {"assets": [asset], "positions": self._positions(call)}

    def _positions(self, call: Call) -> list[Json]:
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
