"""Each REST venue's fees, through ccxt to the position."""

from decimal import Decimal as D

import pytest
from msgspec.structs import replace

from fixsafe.config.profiles import load_profile
from fixsafe.venues.rest.calls import Market
from fixsafe.venues.rest.rows import read_fill_details
from tests.venues.test_fees import ON_BINANCE, fees_of

SPOT = Market("ETH/USDT", "ETHUSDT", frozenset(), "spot", None, None, D(1), "ETH", "USDT")
SWAP = replace(SPOT, kind="swap", base=None)


def in_quote(currency):
    return [(amount, currency) for amount in ("0.099", "0.297", "0.404", "0.198")]


def trade(rig):
    rig.place("rests", qty="4")
    for qty in (1, 3):
        rig.venue.fill(rig.now, rig.venue.orders[0], qty)
    rig.place("takes", price="101")
    rig.place("sells", side="sell", qty="1")
    keys = "rests", "takes", "sells"
    for key in keys:
        rig.reaches("filled", key)
    rig.restart()
    rig.wait(30)
    (balance,) = (one.balance for one in rig.store.reader.summary.positions)
    return keys, [fill for key in keys for fill in rig.order(key).fills], balance


@pytest.mark.parametrize(
    ("name", "fees", "held"),
    [
        ("binance-spot", ON_BINANCE, "4.992"),
        ("okx", ON_BINANCE, "4.992"),
        ("binance-usdm", in_quote("USDT"), "5"),
        ("bybit", in_quote("USDT"), "5"),
        ("coinbase-advanced", in_quote("USD"), "5"),
        ("hyperliquid", in_quote("USDC"), "5"),
        ("kraken-spot", in_quote("USD"), "5"),
    ],
)
def test_each_fill_has_its_own_fee(make, name, fees, held):
    rig = make(name, mock={"fee_rate": "0.002"})
    keys, fills, balance = trade(rig)
    assert fees_of(rig, *keys) == [[(D(amount), coin)] for amount, coin in fees]
    assert [fill.liquidity for fill in fills] == ["maker", "maker", "taker", "taker"]
    assert balance.net == D(held)
    assert sum(fee.amount for fee in balance.fees) == sum(D(amount) for amount, _ in fees)


def test_alpaca_lists_no_fee_with_a_fill(make):
    _, fills, balance = trade(make("alpaca"))
    assert [(fill.fees, fill.liquidity) for fill in fills] == [(None, None)] * 4
    assert (balance.net, balance.fees) == (5, ())


def test_kraken_is_asked_to_take_each_fee_in_the_currency_that_it_lists(make):
    rig = make("kraken-spot")
    rig.place("plain", side="sell", price="101")
    rig.place("post", side="sell", price="101", post_only=True)
    flags = [set(request.args["oflags"].split(",")) for request in rig.requests()]
    assert flags == [{"fciq"}, {"fciq", "post"}]


@pytest.mark.parametrize(
    ("name", "market", "row", "fee"),
    [
        ("bybit", SPOT, {"side": "Buy", "execFee": "0.1"}, ("0.1", "ETH")),
        ("bybit", SPOT, {"side": "Sell", "execFee": "0.1"}, ("0.1", "USDT")),
        ("bybit", SPOT, {"side": "Buy", "execFee": "-0.1"}, ("-0.1", "USDT")),
        ("bybit", SPOT, {"side": "Sell", "execFee": "-0.1"}, ("-0.1", "ETH")),
        ("bybit", SPOT, {"side": "Buy", "execFee": "2", "feeCurrency": "MNT"}, ("2", "MNT")),
        ("bybit", SWAP, {"side": "Buy", "execFee": "0.1"}, ("0.1", "USDT")),
        ("bybit", SPOT, {"side": "Buy", "execFee": ""}, None),
        ("okx", SPOT, {"fee": "0.1", "feeCcy": "USDT"}, ("-0.1", "USDT")),
        ("okx", SPOT, {"fee": "0", "feeCcy": "ETH"}, ("0", "ETH")),
        ("okx", SPOT, {"fee": "NaN", "feeCcy": "ETH"}, None),
        ("binance-spot", SPOT, {"commission": "1"}, ("1", None)),
        ("coinbase-advanced", SPOT, {"liquidity_indicator": "UNKNOWN_LIQUIDITY_INDICATOR"}, None),
    ],
)
def test_rebates_other_coins_and_what_is_not_said(tmp_path, name, market, row, fee):
    details = read_fill_details(load_profile(f"{name}-rest", tmp_path).paths.fill, row, market)
    fees = details.fees and [(str(one.amount), one.currency) for one in details.fees]
    assert (fees, details.liquidity) == (fee and [fee], None)
