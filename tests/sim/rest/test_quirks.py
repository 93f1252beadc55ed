"""The traps that belong to one venue, and the controls."""

import random
from decimal import Decimal

import msgspec
import pytest
from msgspec.structs import replace

from fixsafe.sim import records
from fixsafe.sim.rest import NAMES, MockRequest, RestVenue
from fixsafe.sim.rest.api import DAY
from tests.sim.rest.harness import Trader, ccxt, trader


def test_binance_renames_a_canceled_order():
    t = trader("binance-spot")
    order_id = t.buy()["id"]
    assert t.ex.cancel_order_with_client_order_id(t.id(), t.symbol)["clientOrderId"] != t.id()
    assert t.find() is None
    assert t.ex.fetch_order(order_id, t.symbol)["status"] == "canceled"
    t.skipped = 91 * DAY
    with pytest.raises(ccxt.BaseError, match="-2026"):
        t.ex.fetch_order(order_id, t.symbol)


def test_binance_cancel_replace_can_stop_halfway():
    t = trader("binance-spot")
    order_id = t.buy()["id"]
    t.venue.refuse_next()
    for code in ("-2021", "-2022"):
        with pytest.raises(ccxt.BadResponse, match=code):
            t.ex.edit_order(order_id, t.symbol, "limit", "buy", "2", "98")
    assert [order.state for order in t.venue.orders] == ["canceled"]


def test_binance_keeps_the_id_of_a_reduced_order_only_if_it_is_sent_again():
    t = trader("binance-spot")
    params = {"symbol": "BTCUSDT", "orderId": t.buy()["id"]}
    path = "order/amend/keepPriority"
    t.ex.request(path, ["private"], "PUT", params | {"newQty": "1.5", "newClientOrderId": t.id()})
    assert t.find()["amount"] == 1.5
    t.ex.request(path, ["private"], "PUT", params | {"newQty": "1"})
    assert t.find() is None


@pytest.mark.parametrize(
    ("name", "kept"), [("binance-usdm", 3 * DAY), ("okx", 7200), ("bybit", DAY)]
)
def test_an_order_canceled_without_a_fill_is_forgotten(name, kept):
    t = trader(name)
    t.buy()
    t.venue.cancel(t.now, t.id())
    t.buy("101", id=t.id(2))
    t.skipped = kept - 60
    t.venue.restart(t.now)
    assert t.find()["status"] == "canceled"
    t.skipped = kept + 60
    assert (t.find(), t.find(t.id(2))["filled"]) == (None, 2)


def test_bybit_loses_closed_orders_from_its_realtime_list_in_a_restart():
    t = trader("bybit")
    t.buy("101")
    assert t.ex.fetch_open_orders(t.symbol, params={"orderLinkId": t.id()})
    t.venue.restart(t.now)
    assert not t.ex.fetch_open_orders(t.symbol, params={"orderLinkId": t.id()})


def crowd(t, count):
    terms = t.venue.orders[0].terms
    for number in range(2, count + 2):
        t.venue.book.place(t.now.utc, t.id(number) + "b", terms, None)


def test_coinbase_pages_hide_an_order_behind_newer_ones():
    t = trader("coinbase-advanced")
    t.buy()
    crowd(t, 100)
    assert t.find() is None
    first = t.ex.v3PrivateGetBrokerageOrdersHistoricalBatch({"client_order_id": t.id()})
    assert (len(first["orders"]), first["has_next"]) == (100, True)
    (order,) = t.ex.fetch_orders(t.symbol, params={"cursor": first["cursor"]})
    assert order["clientOrderId"] == t.id()


def test_kraken_moves_an_order_between_two_lists():
    t = trader("kraken-spot")
    t.buy()
    assert t.ex.fetch_closed_orders() == []
    t.venue.fill(t.now, t.id())
    assert t.ex.fetch_open_orders() == []
    t.venue.book.place(t.now.utc, "", replace(t.venue.orders[0].terms, price=None), None)
    assert len(t.ex.fetch_closed_orders()) == 2


def test_kraken_refuses_a_deadline_outside_its_range_and_an_old_nonce():
    t = trader("kraken-spot")
    for seconds in (1, 90):
        with pytest.raises(ccxt.ExchangeError, match="Invalid arguments:deadline"):
            t.buy(deadline=t.ex.iso8601(t.ex.milliseconds() + seconds * 1000))
    t.buy("101")
    assert b"Invalid nonce" in t.venue.handle(t.now, as_sent(t.venue.requests[-1])).body


def test_okx_ignores_an_expiry_in_the_body():
    t = trader("okx")
    t.buy(expTime="1")
    assert t.venue.requests[-1].args["batch"][0]["expTime"] == "1"
    assert len(t.venue.orders) == 1


def test_alpaca_cancels_everything_for_a_cancel_by_client_id():
    t = trader("alpaca")
    t.buy()
    t.buy(id=t.id(2))
    t.ex.request("v2/orders/", ["trader", "private"], "DELETE", {"clientOrderId": t.id()})
    assert [order.state for order in t.venue.orders] == ["canceled"] * 2


def test_hyperliquid_spends_a_nonce_once():
    t = trader("hyperliquid")
    t.venue.arm("late")
    with pytest.raises(ccxt.RequestTimeout):
        t.buy()
    (held,) = t.held
    noop = {"action": {"type": "noop"}, "nonce": held.request.args["nonce"], "signature": {}}
    t.ex.privatePostExchange(noop)
    assert b"Invalid nonce" in t.venue.release(t.now, held).body
    assert t.venue.orders == []


def test_hyperliquid_shows_nothing_to_another_address():
    t = trader("hyperliquid")
    t.buy()
    assert Trader(t.venue, walletAddress="0x" + "1" * 40).find() is None


def test_hyperliquid_loses_an_order_amended_to_a_marketable_price():
    t = trader("hyperliquid")
    with pytest.raises(ccxt.InvalidOrder):
        t.ex.edit_order(t.buy()["id"], t.symbol, "limit", "buy", "2", "101")
    assert [order.state for order in t.venue.orders] == ["canceled"]


def test_an_order_placed_over_fix_is_found_over_rest():
    book = RestVenue("binance-spot").book
    t = trader("binance-spot", book=book)
    terms = records.Terms("BTCUSDT", records.Side.BUY, Decimal(2), "market", "gtc")
    now = t.now.utc
    book.handle(now, records.OrderRequest("D", "by-fix", "BTCUSDT", terms.side, now, terms))
    assert (t.find("by-fix")["filled"], len(t.ex.fetch_my_trades(t.symbol))) == (2, 1)


def test_faults_count_their_own_kind_of_request():
    t = trader("okx")
    t.venue.arm("rate-limited", on="lookup", every=2)
    t.venue.arm("junk", nth=2)
    t.buy()
    t.find()
    t.buy(id=t.id(2))
    with pytest.raises(ccxt.RateLimitExceeded):
        t.find()
    assert [r.fault for r in t.venue.requests[-4:]] == [None, None, "junk", "rate-limited"]
    assert t.venue.disarm() == ["rate-limited"]


def as_sent(received):
    return MockRequest(received.method, received.target, received.headers, received.body)


@pytest.mark.parametrize("name", NAMES)
def test_a_field_of_any_type_gets_an_answer(name, monkeypatch):
    t = trader(name)
    t.ex.edit_order(t.buy()["id"], t.symbol, "limit", "buy", "3", "98")
    t.find()
    t.ex.fetch_my_trades(t.symbol)
    # Past the signature and the nonce, so that the fields themselves are read.
    monkeypatch.setattr(t.venue._dialect, "admit", lambda request: None)
    monkeypatch.setattr(t.venue._dialect, "has_expired", lambda call: False)
    chance, samples = random.Random(1), [r for r in t.venue.requests if r.args]
    for _ in range(300):
        sample = chance.choice(samples)
        odd = chance.choice([None, "", "NaN", -1, 1e308, [], {}, [[]], "9" * 5000, "\n", True])
        args = {**sample.args, chance.choice(list(sample.args)): odd}
        request = replace(as_sent(sample), body=msgspec.json.encode(args).decode())
        assert t.venue.handle(t.now, request).status < 500
    assert all(isinstance(order.cl_ord_id, str) for order in t.venue.orders)
