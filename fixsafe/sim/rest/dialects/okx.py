"""OKX's V5 API, for spot."""

import base64
import math
from collections.abc import Mapping
from typing import Any, ClassVar

from fixsafe.sim.records import SimOrder
from fixsafe.sim.rest.api import ApiCall, ApiError, Endpoints, Json, RestApi, millis
from fixsafe.sim.rest.messages import Received

_TIFS = {"limit": "gtc", "post_only": "gtc", "market": "gtc", "ioc": "ioc", "fok": "fok"}


class OkxApi(RestApi):
    symbol, market = "BTC/USDT", "BTC-USDT"
    credentials: Mapping[str, str] = {**RestApi.credentials, "password": "sim-passphrase"}
    id_format = r"[a-zA-Z0-9]{1,32}"
    charges_what_is_bought = True
    id_fields = ("ordId", "clOrdId")
    statuses = ("live", "partially_filled", "filled", "canceled")
    tag = "'tag': '([^']+)"
    unfilled_kept = 2 * 3600  # stated for the history only
    errors: ClassVar = {
        "bad_key": (401, "50111", "Invalid OK-ACCESS-KEY"),
        "bad_request": (400, "51000", "Parameter error"),
        "bad_id": (200, "51000", "Parameter clOrdId error"),
        "expired": (200, "50036", "expTime can't be earlier than the current system time."),
        "duplicate": (200, "51016", "Duplicated clOrdId."),
        "no_funds": (200, "51008", "Order failed. Insufficient USDT balance in account."),
        "not_reducing": (200, "51169", "You don't have any positions in this direction to reduce."),
        "not_found": (200, "51603", "Order does not exist"),
        "not_open": (
            200,
            "51400",
            "Cancellation failed as the order has been filled, canceled or does not exist.",
        ),
        "rate_limit": (429, "50011", "Too Many Requests"),
        "outcome_unknown": (500, "51149", "Order timed out."),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /api/v5/public/instruments": ("markets", self._instruments),
            "GET /api/v5/public/time": (
                "markets",
                lambda call: _ok([{"ts": str(millis(call.now))}]),
            ),
            "GET /api/v5/asset/currencies": ("markets", _ok([])),
            "POST /api/v5/trade/(order|batch-orders)": ("create", self._create),
            "POST /api/v5/trade/cancel-order": (
                "cancel",
                lambda call: _accepted(self.cancel(call)),
            ),
            "POST /api/v5/trade/amend-order": ("amend", self._amend),
            "GET /api/v5/trade/order": ("lookup", lambda call: _ok([self.look_up(call)])),
            "GET /api/v5/trade/orders-pending": (
                "lookup",
                lambda call: _page(call, self.open_orders(call), "ordId"),
            ),
            "GET /api/v5/trade/fills(-history)?": ("fills", self._fills),
            "GET /api/v5/account/balance": ("position", self._balance),
            "GET /api/v5/account/positions": ("position", _ok([])),
        }

    def is_authentic(self, request: Received) -> bool:
        key, passphrase, stamp, signature = (
            request.headers.get(f"ok-access-{name}", "")
            for name in ("key", "passphrase", "timestamp", "sign")
        )
        signed = stamp + request.method + request.target + request.body
        expected = base64.b64encode(self.sign(signed))
        own = self.credentials
        return (key, passphrase, signature) == (own["apiKey"], own["password"], expected.decode())

    def has_expired(self, call: ApiCall) -> bool:
        """Only the header counts: an `expTime` in the body does nothing."""
        expiry = float(call.request.headers.get("exptime", math.inf))
        return call.request.kind in ("create", "amend") and millis(call.now) > expiry

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        if request.method == "POST" and str(code).startswith("51"):  # of one order
            failure = {"ordId": "", "sCode": code, "sMsg": text}
            return {"code": "1", "msg": "All operations failed", "data": [failure]}
        return {"code": code, "msg": text, "data": []}

    def _instruments(self, call: ApiCall) -> Json:
        instrument = {
            "instType": "SPOT",
            "instId": self.market,
            "baseCcy": "BTC",
            "quoteCcy": "USDT",
            "state": "live",
            "lotSz": self.amount_step,
            "minSz": self.amount_step,
            "tickSz": self.price_tick,
        }
        return _ok([instrument] if call.args["instType"] == "SPOT" else [])

    def _create(self, call: ApiCall) -> Json:
        (args,) = call.args.get("batch", [call.args])
        kind = args["ordType"]
        # A market buy is for an amount of money unless it says otherwise.
        unit = args.get("tgtCcy", "quote_ccy" if args["side"] == "buy" else "base_ccy")
        qty = self.qty_for(args["sz"]) if (kind, unit) == ("market", "quote_ccy") else args["sz"]
        price = None if kind == "market" else args["px"]
        terms = self.terms(args["instId"], args["side"], qty, price, _TIFS[kind])
        terms = self.of_perpetual(terms, args.get("reduceOnly"))
        return _accepted(self.place(call.now, args.get("clOrdId"), terms, kind == "post_only"))

    def _amend(self, call: ApiCall) -> Json:
        if not any(order.is_open for order in self.search(call, *self.named(call))[:1]):
            raise ApiError((200, "51503", "The order has been filled, canceled or does not exist."))
        return _accepted(self.amend(call, "newSz", "newPx"))

    def _fills(self, call: ApiCall) -> Json:
        rows = [
            {
                "instType": "SPOT",
                "instId": self.market,
                "tradeId": trade.id,
                "billId": trade.id,
                "ordId": trade.order_id,
                "fillPx": trade.price,
                "fillSz": trade.qty,
                "side": trade.side,
                "fee": -self.fee(trade)[0],
                "feeCcy": "BTC" if self.fee(trade)[1] else "USDT",
                "execType": "M" if trade.is_maker else "T",
                "ts": str(millis(trade.at)),
            }
            for trade in self.trades(call, *call.span("begin", "end"))
        ]
        return _page(call, rows, "billId")

    def _balance(self, call: ApiCall) -> Json:
        details = [
            {
                "ccy": name,
                "eq": total,
                "cashBal": total,
                "availBal": total - held,
                "frozenBal": held,
            }
            for name, total, held in self.balances("BTC", "USDT")
        ]
        return _ok([{"uTime": str(millis(call.now)), "details": details}])

    def show(self, order: SimOrder) -> Json:
        terms = order.terms
        return {
            "instType": "SPOT",
            "instId": self.market,
            "ordId": order.order_id,
            "clOrdId": order.cl_ord_id,
            "side": terms.side,
            "ordType": terms.type if terms.tif == "gtc" else terms.tif,
            "sz": terms.qty,
            "px": terms.price or "",
            "tgtCcy": "" if terms.price else "base_ccy",
            "accFillSz": order.filled_qty,
            "avgPx": order.avg_price if order.fills else "",
            "state": self.status(order),
            "cTime": str(millis(order.arrived_at)),
            "uTime": str(millis(order.changed_at)),
        }


def _accepted(order: SimOrder) -> Json:
    return _ok([{"ordId": order.order_id, "clOrdId": order.cl_ord_id, "sCode": "0", "sMsg": ""}])


def _page(call: ApiCall, rows: list[Json], key: str) -> Json:
    older = [row for row in rows if int(row[key]) < float(call.args.get("after", math.inf))]
    return _ok(call.page(older, "limit", 100, 100)[0])


def _ok(data: list[Any]) -> Json:
    return {"code": "0", "msg": "", "data": data}
