"""What all eight mocks do, as real ccxt reads it."""

from decimal import Decimal

import pytest

from fixsafe.instant import Instant
from fixsafe.sim.rest import NAMES, RestVenue
from tests.sim.rest.harness import Trader, ccxt, trader


@pytest.fixture(params=NAMES)
def t(request):
    return trader(request.param)


def test_markets_load_without_an_unserved_request(t):
    markets = t.ex.load_markets()
    assert list(markets) == [t.symbol]
    precision = markets[t.symbol]["precision"]
    assert (precision["amount"], precision["price"]) == (0.001, float(t.venue.price_tick))
    assert t.venue.take() == []


def test_an_order_rests_fills_in_part_and_is_canceled(t):
    assert t.find() is None
    start = t.position()
    order_id = t.buy()["id"]
    (order,) = t.venue.orders
    assert (order.order_id, order.cl_ord_id, order.terms.qty) == (order_id, t.id(), 2)
    t.venue.fill(t.now, order, "0.5", "98.5")
    found = t.find()
    wanted = {
        "id": order_id,
        "clientOrderId": t.id(),
        "symbol": t.symbol,
        "side": "buy",
        "status": "open",
        "amount": 2,
        "price": 99,
        "filled": 0 if t.name == "hyperliquid" else 0.5,  # it shows the order as of its status
    }
    assert {key: found[key] for key in wanted} == wanted
    assert [order["id"] for order in t.ex.fetch_open_orders(t.symbol)] == [order_id]
    (fill,) = t.ex.fetch_my_trades(t.symbol, t.ex.milliseconds() - 60_000)
    assert (fill["order"], fill["side"], fill["amount"], fill["price"]) == (
        order_id,
        "buy",
        0.5,
        98.5,
    )
    assert t.position() == start + 0.5
    t.ex.cancel_order(order_id, t.symbol)
    after = t.ex.fetch_order(
        order_id, t.symbol, {"acknowledged": True} if t.name == "bybit" else {}
    )
    assert (after["status"], after["filled"]) == ("canceled", 0.5)
    with pytest.raises(ccxt.BaseError):
        t.ex.cancel_order(order_id, t.symbol)
    kinds = {request.kind for request in t.venue.requests}
    assert kinds >= {"create", "cancel", "lookup", "fills", "position", "markets"}


def test_a_marketable_order_fills(t):
    t.buy("101")
    assert (t.find()["status"], t.find()["filled"]) == ("closed", 2)
    assert t.ex.fetch_balance()["total"]


def test_a_market_sell_fills(t):
    start = t.position()
    t.ex.create_order(t.symbol, "market", "sell", "1.5", "100" if t.name == "hyperliquid" else None)
    assert t.position() == start - 1.5


def test_a_foreign_fill_moves_the_position_and_has_no_order(t):
    start = t.position()
    t.venue.foreign_fill(t.now, "sell", 3, 101)
    (fill,) = t.ex.fetch_my_trades(t.symbol)
    assert (fill["side"], fill["amount"], t.position(), t.venue.orders) == (
        "sell",
        3,
        start - 3,
        [],
    )
    assert t.ex.fetch_my_trades(t.symbol, t.ex.milliseconds() + 5000) == []


def test_a_refused_order_is_not_in_the_book(t):
    t.venue.refuse_next()
    with pytest.raises(ccxt.BaseError, match=r"(?i)insufficient"):
        t.buy()
    assert ([order.cl_ord_id for order in t.venue.refusals], t.venue.orders) == ([t.id()], [])


def test_a_repeat_of_an_open_order(t):
    first = t.buy()
    if t.name == "coinbase-advanced":
        assert t.buy("98")["id"] == first["id"]
    elif t.name == "hyperliquid":
        assert t.buy()["id"] != first["id"]
    else:
        with pytest.raises(ccxt.ExchangeError, match=r"(?i)duplicate|unique"):
            t.buy()
    assert len(t.venue.orders) == (2 if t.name == "hyperliquid" else 1)


def test_an_id_is_free_once_forgotten(t):
    t.buy("101")
    t.skipped = 61
    t.buy("101")
    assert len(t.venue.orders) == 2


def test_a_remembered_id_outlives_its_order():
    bybit, coinbase = trader("bybit"), trader("coinbase-advanced")
    assert coinbase.buy("101")["id"] == coinbase.buy("101")["id"]
    for t in (bybit, trader("hyperliquid", unique="remembered")):
        t.buy("101")
        with pytest.raises(ccxt.ExchangeError, match=r"(?i)duplicate"):
            t.buy("101")


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("alpaca", "a" * 129),
        ("binance-spot", "a.b"),
        ("binance-usdm", "a" * 37),
        ("bybit", "a:b"),
        ("hyperliquid", "a" * 32),
        ("kraken-spot", "z" * 19),
        ("okx", "a-b"),
    ],
)
def test_an_id_of_the_wrong_form_is_refused(name, bad):
    t = trader(name)
    with pytest.raises(ccxt.BaseError):
        t.buy(id=bad)
    assert (t.venue.requests[-1].kind, t.venue.orders) == ("create", [])


@pytest.mark.parametrize("name", [name for name in NAMES if name != "hyperliquid"])
@pytest.mark.parametrize("key", ["apiKey", "secret"])
def test_wrong_credentials_are_refused(name, key):
    t = Trader(RestVenue(name), **{key: "d3JvbmdzZWNy"})
    with pytest.raises(ccxt.BaseError):
        t.buy()
    assert "401" in (note := t.venue.take()[-1].text) or "key" in note
    assert t.venue.orders == []


def test_an_amend(t):
    order_id = t.buy()["id"]
    t.ex.edit_order(order_id, t.symbol, "limit", "buy", "3", "98")
    *old, new = t.venue.orders
    assert (new.is_open, new.terms.qty, new.terms.price) == (True, 3, Decimal(98))
    if t.name in ("alpaca", "binance-spot", "hyperliquid"):
        assert [order.state for order in old] == ["canceled"]
    else:
        assert (new.order_id, new.chain) == (order_id, (t.id(),))


@pytest.mark.parametrize("name", [name for name in NAMES if name != "alpaca"])
def test_a_marketable_post_only_order_never_fills(name):
    t = trader(name)
    if name in ("bybit", "kraken-spot", "okx"):
        t.buy("101", postOnly=True)
        assert t.find()["status"] == "canceled"
    else:
        with pytest.raises(ccxt.BaseError):
            t.buy("101", postOnly=True)
        assert len(t.venue.refusals) == 1


def test_dressed_is_acted_on_and_rate_limited_is_not(t):
    t.venue.arm("rate-limited")
    t.venue.arm("dressed")
    with pytest.raises((ccxt.RateLimitExceeded, ccxt.DDoSProtection)):
        t.buy()
    assert t.venue.orders == []
    # Alpaca has no such code that ccxt takes for a refusal.
    with pytest.raises(ccxt.NetworkError if t.name == "alpaca" else ccxt.ExchangeError):
        t.buy()
    assert len(t.venue.orders) == 1


def test_a_lookup_can_lag_or_be_blind(t):
    t.buy("101")
    t.venue.arm("lookup-lag", every=1, delay=3)
    assert t.find() is None
    t.skipped = 4
    assert t.find()
    t.venue.disarm()
    t.venue.arm("lookup-blind", every=1)
    assert t.find() is None


@pytest.mark.parametrize("delay", [3, 11])
def test_a_late_request_is_acted_on_until_it_expires(t, delay):
    expiry, params = t.ex.milliseconds() + 8000, {}
    if t.name == "okx":
        t.ex.headers["expTime"] = str(expiry)
    elif t.name == "kraken-spot":
        params = {"deadline": t.ex.iso8601(expiry)}
    elif t.name == "hyperliquid":
        params = {"expiresAfter": expiry}
    t.venue.arm("late", delay=delay)
    with pytest.raises(ccxt.RequestTimeout):
        t.buy(**params)
    assert t.find() is None
    (held,) = t.held
    t.venue.release(Instant(0, held.request.at + delay), held)
    never_expires = t.name in ("alpaca", "coinbase-advanced")
    assert len(t.venue.orders) == (delay == 3 or never_expires)


def test_what_ccxt_adds_for_itself_is_recorded(t):
    t.ex.create_order(t.symbol, "limit", "buy", "1", "99")
    assert bool(t.venue.tags) == (t.name != "kraken-spot")
    if t.name == "hyperliquid":
        assert set(t.venue.tags) == {"approveBuilderFee", "setReferrer", "builder"}
