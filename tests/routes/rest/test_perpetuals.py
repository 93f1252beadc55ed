"""Stops and reduce-only orders, through real ccxt."""

from decimal import Decimal

import pytest

from fixsafe.errors import InvalidRequest
from fixsafe.sim.rest import NAMES
from fixsafe.sim.rest.dialects import DIALECTS
from fixsafe.sim.rest.dialects.okx import OkxApi

WITH_STOPS = ["bybit", "hyperliquid"]
SELL_STOP = {"side": "sell", "stop_price": "95", "price": "94"}
CLOSING = {"side": "sell", "reduce_only": True}


class OkxSwapApi(OkxApi):
    symbol, market = "BTC/USDT:USDT", "BTC-USDT-SWAP"
    charges_what_is_bought = False

    def _instruments(self, call):
        swap = {"instType": "SWAP", "instId": self.market, "uly": "BTC-USDT", "settleCcy": "USDT"}
        swap |= {"ctType": "linear", "ctVal": "1", "lotSz": "1", "tickSz": "1", "state": "live"}
        return {"code": "0", "data": [swap] if call.args["instType"] == "SWAP" else []}


@pytest.fixture(params=["binance-usdm", "bybit", "hyperliquid", "okx"])
def perpetual(make, request, monkeypatch):
    monkeypatch.setitem(DIALECTS, "okx", OkxSwapApi)
    return make(request.param)


def go_long(rig, qty="2"):
    rig.place("long", qty=qty, price="101")
    rig.reaches("filled", "long")


def net(rig):
    return rig.store.reader.positions()[0].net_qty


def test_a_reduce_only_order_closes_the_position_and_no_more(perpetual):
    rig = perpetual
    rig.place("early", **CLOSING)
    assert "educe" in rig.reaches("rejected", "early").reason
    go_long(rig)
    rig.place(qty="5", **CLOSING)
    order = rig.reaches("filled")
    rig.wait(5)
    assert (order.reduce_only, rig.order().filled_qty, net(rig)) == (True, 2, 0)
    assert [(fill.qty, fill.inferred) for fill in rig.order().fills] == [(2, False)]
    is_cut_shown = rig.venue.name != "hyperliquid"
    assert (order.qty, rig.alert_codes()) == ((2, []) if is_cut_shown else (5, ["underfilled"]))


def test_a_resting_one_that_shrinks_with_its_position_has_not_filled(perpetual):
    rig = perpetual
    go_long(rig, "3")
    rig.place(qty="3", price="110", **CLOSING)
    rig.place("other", side="sell", qty="1")
    rig.reaches("filled", "other")
    rig.wait(10)
    assert (rig.status(), net(rig)) == ("open", 2)
    rig.venue.fill(rig.now, rig.order().order_id, 1)
    assert rig.reaches("partially_filled").filled_qty == 1
    rig.place("last", side="sell", qty="1")
    assert (rig.reaches("canceled").filled_qty, rig.reaches("filled", "last").qty) == (1, 1)
    assert net(rig) == rig.venue.book.position == 0


def test_fills_that_hyperliquid_lists_late_are_still_counted(make):
    rig = make("hyperliquid")
    go_long(rig)
    rig.place(price="110", **CLOSING)
    rig.venue.fill(rig.now, rig.order().order_id, 1)
    rig.reaches("partially_filled")
    rig.wait(30)
    rig.venue.arm("lookup-lag", on="fills", every=1, delay=20)
    rig.venue.fill(rig.now, rig.order().order_id)
    rig.reaches("filled")
    rig.until(lambda: net(rig) == 0, 400)


@pytest.mark.parametrize("name", WITH_STOPS)
@pytest.mark.parametrize("fault", [None, "reply-lost"])
def test_a_triggered_stop_stays_one_order_with_its_fills(make, name, fault):
    rig = make(name)
    go_long(rig)
    if fault:
        rig.venue.arm(fault)
    rig.place(**SELL_STOP, reduce_only=True)
    waiting = rig.reaches("open")
    rig.restart()
    rig.wait(10)
    rig.venue.move_price(rig.now, 93)  # through its limit, so it rests
    rig.wait(10)
    assert (rig.status(), rig.order().stop_price) == ("open", 95)
    rig.venue.fill(rig.now, waiting.order_id, "0.5")
    rig.reaches("partially_filled")
    rig.venue.move_price(rig.now, 94)
    order = rig.reaches("filled")
    assert (order.type, order.tif, order.order_id) == ("stop_limit", "gtc", waiting.order_id)
    assert [fill.qty for fill in order.fills if not fill.inferred] == [0.5, 1.5]
    assert (net(rig), len(rig.venue.orders), rig.alert_codes()) == (0, 2, [])


@pytest.mark.parametrize("name", WITH_STOPS)
def test_a_stop_can_be_canceled_before_it_triggers(make, name):
    rig = make(name)
    rig.place(stop_price="105", price="106")
    rig.reaches("open")
    assert rig.venue.orders[0].terms.stop_price == 105
    rig.cancel()
    assert rig.reaches("canceled").filled_qty == 0


def test_bybit_moves_a_market_stop_and_refuses_one_that_the_price_has_passed(make):
    rig = make("bybit")
    rig.place("passed", type="stop", stop_price="99", price=None)
    rig.reaches("rejected", "passed")
    rig.place(side="sell", type="stop", stop_price="95", price=None)
    rig.reaches("open")
    rig.venue.arm("reply-lost", on="amend")
    rig.replace(stop_price="97")
    rig.until(lambda: not rig.order().pending)
    assert rig.order().stop_price == rig.venue.orders[0].terms.stop_price == 97
    rig.venue.move_price(rig.now, "96.5")
    assert rig.reaches("filled").avg_price == Decimal("96.5")


@pytest.mark.parametrize("name", NAMES)
def test_what_the_venue_cannot_express_is_refused(make, name):
    rig = make(name)
    wrong = [({"side": "sell_short_exempt"}, "side: .* buy, sell"), ({"tif": "gtx"}, "tif: .*gtc")]
    wrong.append(({"type": "peg_mid"}, "type: .*limit"))
    if ":" not in rig.venue.symbol:
        wrong.append((CLOSING, "reduce_only"))
    if name not in WITH_STOPS:
        wrong.append((SELL_STOP, "stop_price"))
    else:
        wrong += [(SELL_STOP | {"tif": "ioc"}, "tif"), (SELL_STOP | {"post_only": True}, "post_")]
        wrong += [(SELL_STOP | {"stop_price": bad}, "stop_price") for bad in ("0", "95.00001")]
    if name == "hyperliquid":
        wrong.append((SELL_STOP | {"type": "stop", "price": None}, "type: .*limit, stop_limit"))
    for fields, words in wrong:
        with pytest.raises(InvalidRequest, match=words):
            rig.submit("k", **fields)
    assert not rig.requests()
    rig.place()
    for change in ({"display_qty": "1"}, {"tags": {58: "x"}}):
        with pytest.raises(InvalidRequest, match=r"cannot send this|no replace"):
            rig.replace(**change)
