"""OKX's V5 API, for spot."""

import base64
import math
import re
from collections.abc import Mapping
from typing import Any, ClassVar

from fixsafe.sim.records import Order, State
from fixsafe.sim.rest.dialect import (
    AMOUNT_STEP,
    HOUR,
    KEY,
    SECRET,
    Call,
    Dialect,
    Endpoints,
    Json,
    Refusal,
    Why,
    fixed,
    is_stale,
    millis,
    sign,
    window,
)
from fixsafe.sim.rest.messages import Kind, Received

PASSPHRASE = "sim-passphrase"
_TIFS = {"limit": "gtc", "post_only": "gtc", "market": "gtc", "ioc": "ioc", "fok": "fok"}


class Okx(Dialect):
    symbol, market = "BTC/USDT", "BTC-USDT"
    credentials: Mapping[str, str] = {"apiKey": KEY, "secret": SECRET, "password": PASSPHRASE}
    id_format = r"[a-zA-Z0-9]{1,32}"
    unique = "open"
    errors: ClassVar = {
        Why.BAD_KEY: (401, "50111", "Invalid OK-ACCESS-KEY"),
        Why.BAD_REQUEST: (400, "51000", "Parameter error"),
        Why.BAD_ID: (200, "51000", "Parameter clOrdId error"),
        Why.EXPIRED: (200, "50036", "expTime can't be earlier than the current system time."),
        Why.DUPLICATE: (200, "51016", "Duplicated clOrdId."),
        Why.NO_FUNDS: (200, "51008", "Order failed. Insufficient USDT balance in account."),
        Why.NOT_FOUND: (200, "51603", "Order does not exist"),
        Why.NOT_OPEN: (
            200,
            "51400",
            "Cancellation failed as the order has been filled, canceled or does not exist.",
        ),
        Why.RATE_LIMIT: (429, "50011", "Too Many Requests"),
        Why.OUTCOME_UNKNOWN: (500, "51149", "Order timed out."),
    }

    def endpoints(self) -> Endpoints:
        return {
            "GET /api/v5/public/instruments": (Kind.MARKETS, self._instruments),
            "GET /api/v5/public/time": (
                Kind.MARKETS,
                lambda call: _ok([{"ts": str(millis(call.now))}]),
            ),
            "GET /api/v5/asset/currencies": fixed(_ok([])),
            "POST /api/v5/trade/(order|batch-orders)": (Kind.CREATE, self._create),
            "POST /api/v5/trade/cancel-order": (Kind.CANCEL, self._cancel),
            "POST /api/v5/trade/amend-order": (Kind.AMEND, self._amend),
            "GET /api/v5/trade/order": (Kind.LOOKUP, self._look_up),
            "GET /api/v5/trade/orders-pending": (Kind.LOOKUP, self._pending),
            "GET /api/v5/trade/fills(-history)?": (Kind.FILLS, self._fills),
            "GET /api/v5/account/balance": (Kind.POSITION, self._balance),
            "GET /api/v5/account/positions": fixed(_ok([]), Kind.POSITION),
        }

    def is_authentic(self, request: Received) -> bool:
        key, passphrase, stamp, signature = (
            request.headers.get(f"ok-access-{name}", "")
            for name in ("key", "passphrase", "timestamp", "sign")
        )
        expected = base64.b64encode(sign(stamp + request.method + request.target + request.body))
        return (key, passphrase, signature) == (KEY, PASSPHRASE, expected.decode())

    def has_expired(self, call: Call) -> bool:
        """Only the header counts: an `expTime` in the body does nothing."""
        expiry = float(call.request.headers.get("exptime", math.inf))
        return call.request.kind in (Kind.CREATE, Kind.AMEND) and millis(call.now) > expiry

    def error_body(self, code: int | str, text: str, request: Received) -> object:
        of_order = request.method == "POST" and str(code).startswith("51")
        if of_order:
            return {
                "code": "1",
                "msg": "All operations failed",
                "data": [{"ordId": "", "sCode": code, "sMsg": text}],
            }
        return {"code": code, "msg": text, "data": []}

    def tags(self, request: Received) -> list[str]:
        return [f"tag: {tag}" for tag in re.findall(r'"tag": ?"([^"]+)"', request.body)]

    def _instruments(self, call: Call) -> Json:
        instrument = {
            "instType": "SPOT",
            "instId": self.market,
            "baseCcy": "BTC",
            "quoteCcy": "USDT",
            "state": "live",
            "lotSz": AMOUNT_STEP,
            "minSz": AMOUNT_STEP,
            "tickSz": self.price_tick,
        }
        return _ok([instrument] if call.args["instType"] == "SPOT" else [])

    def _create(self, call: Call) -> Json:
        (args,) = call.args.get("batch", [call.args])
        kind = args["ordType"]
        # A market buy is for an amount of money unless it says otherwise.
        unit = args.get("tgtCcy", "quote_ccy" if args["side"] == "buy" else "base_ccy")
        qty = self.qty_for(args["sz"]) if (kind, unit) == ("market", "quote_ccy") else args["sz"]
        price = None if kind == "market" else args["px"]
        terms = self.terms(args["instId"], args["side"], qty, price, _TIFS[kind])
        return _accepted(self.place(call.now, args.get("clOrdId"), terms, kind == "post_only"))

    def _cancel(self, call: Call) -> Json:
        return _accepted(self.cancel(call.now, self.working(call, *_named(call))))

    def _amend(self, call: Call) -> Json:
        order = next(iter(self.search(call, *_named(call))), None)
        if not (any(_named(call)) and order and order.is_open):
            raise Refusal((200, "51503", "The order has been filled, canceled or does not exist."))
        return _accepted(
            self.amend(call.now, order, call.args.get("newSz"), call.args.get("newPx"))
        )

    def _look_up(self, call: Call) -> Json:
        order = self.one(call, *_named(call))
        if is_stale(order, call.now, 2 * HOUR):  # stated for the history only
            raise Refusal(Why.NOT_FOUND)
        return _ok([self._show(order)])

    def _pending(self, call: Call) -> Json:
        return _page(
            call, [self._show(order) for order in self.search(call) if order.is_open], "ordId"
        )

    def _fills(self, call: Call) -> Json:
        rows = [
            {
                "instType": "SPOT",
                "instId": self.market,
                "tradeId": trade.fill.exec_id,
                "billId": trade.fill.exec_id,
                "ordId": trade.order_id,
                "fillPx": trade.fill.price,
                "fillSz": trade.fill.qty,
                "side": trade.side,
                "fee": "0",
                "feeCcy": "USDT",
                "ts": str(millis(trade.at)),
            }
            for trade in self.trades(*window(call.args, "begin", "end"), call.args.get("ordId"))
        ]
        return _page(call, rows, "billId")

    def _balance(self, call: Call) -> Json:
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

    def _show(self, order: Order) -> Json:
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
            "state": "live" if order.state is State.OPEN else order.state,
            "cTime": str(millis(order.arrived_at)),
            "uTime": str(millis(order.changed_at)),
        }


def _named(call: Call) -> tuple[object, object]:
    return call.args.get("ordId"), call.args.get("clOrdId")


def _accepted(order: Order) -> Json:
    return _ok([{"ordId": order.order_id, "clOrdId": order.cl_ord_id, "sCode": "0", "sMsg": ""}])


def _page(call: Call, rows: list[Json], key: str) -> Json:
    older = [row for row in rows if int(row[key]) < float(call.args.get("after", math.inf))]
    return _ok(older[: min(int(call.args.get("limit", 100)), 100)])


def _ok(data: list[Any]) -> Json:
    return {"code": "0", "msg": "", "data": data}
