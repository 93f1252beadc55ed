"""Each FIX venue's fees, from its simulator to the position."""

from decimal import Decimal as D

import pytest

from fixsafe.config.profiles import load_profile
from fixsafe.venues.fills import read_details
from fixsafe.wire.message import encode, parse
from tests.venues.rig import venue_rig

IN_USD = [("0.099", "USD"), ("0.297", "USD"), ("0.404", "USD"), ("0.198", "USD")]
ON_BINANCE = [("0.001", "BTC"), ("0.003", "BTC"), ("0.004", "BTC"), ("0.198", "USDT")]


def fees_of(rig, *keys):
    fills = [fill for key in keys for fill in rig.order(key).fills]
    return [[(fee.amount, fee.currency) for fee in fill.fees] for fill in fills]


@pytest.mark.parametrize(
    ("name", "readings", "fees", "held"),
    [
        ("kraken-spot", {}, IN_USD, "5"),
        ("kraken-derivatives", {}, IN_USD, "5"),
        ("coinbase-exchange", {"fee_basis": "rate"}, IN_USD, "5"),
        ("coinbase-exchange", {"fee_basis": "amount"}, IN_USD, "5"),
        ("gemini", {}, IN_USD, "5"),
        ("binance-spot", {}, ON_BINANCE, "4.992"),
    ],
)
def test_each_fill_has_its_own_fee(tmp_path, name, readings, fees, held):
    with venue_rig(tmp_path, name, readings | {"fee_rate": D("0.002")}) as rig:
        rig.place("rests")
        for qty in (1, 3):
            rig.do("fill", rig.venue.orders[0], qty)
        rig.place("takes", qty="2", price="101")
        rig.place("sells", side="sell", qty="1")
        rig.restart(after=1)
        keys = "rests", "takes", "sells"
        assert fees_of(rig, *keys) == [[(D(amount), coin)] for amount, coin in fees]
        sides = [fill.liquidity for key in keys for fill in rig.order(key).fills]
        assert sides == ["maker", "maker", "taker", "taker"]
        (balance,) = (one.balance for one in rig.store.reader.summary.positions)
        assert balance.net == D(held)
        assert sum(fee.amount for fee in balance.fees) == sum(D(amount) for amount, _ in fees)


def test_binances_lookup_gives_the_fees_of_missed_fills(tmp_path):
    with venue_rig(tmp_path, "binance-spot", {"fee_rate": D("0.002")}, lookup=True) as rig:
        rig.place()
        rig.do("fill", rig.venue.orders[0], 1)
        rig.outage(lambda: rig.do("fill", rig.venue.orders[0], 3))
        rig.wait(60)
        reader = rig.store.reader
        trades = [trade for event in reader.events(0) for trade in event.trades or ()]
        for fills in (rig.order().fills, trades):
            assert [one.fees[0].amount for one in fills] == [D("0.001"), D("0.003")]
        assert reader.positions()[0].net_qty == D("3.996")


@pytest.mark.parametrize(
    ("profile", "fields", "base"),
    [
        ("binance-spot", "55=USDTUSD|137=1|138=USDT", "USDT"),
        ("binance-spot", "55=BTCTUSD|137=1|138=BTC", "BTC"),
        ("binance-spot", "55=ARBIDR|137=1|138=ARB", "ARB"),
        ("binance-spot", "55=BNBUSDT|137=1|138=BNB", "BNB"),
        ("binance-spot", "55=BNBUPUSDT|137=1|138=BNB", None),
        ("binance-spot", "55=ETHFIETH|137=1|138=ETH", None),
        ("fix44", "55=btc/usd1|12=1|479=BTC", "BTC"),
        ("fix44", "55=BTC-PERPETUAL|12=1|479=BTC", None),
        ("fix44", "55=BTC-25DEC26|12=1|479=BTC", None),
        ("fix44", "55=BTC-USD|167=FUT|12=1|479=BTC", None),
    ],
)
def test_only_a_fee_in_a_spot_pairs_coin_comes_off_the_position(tmp_path, profile, fields, base):
    message = parse(encode("FIX.4.4", f"35=8|{fields}|".replace("|", "\x01")))
    details = read_details(message, D(10), D(2), load_profile(profile, tmp_path).fills)
    assert details.base == base
