"""Fills reach the gateway by polls, and within each venue's published rate limits."""

import re
from decimal import Decimal

import pytest

from fixsafe.orders.selection import ALL
from fixsafe.sim.rest import NAMES


def fills(rig, key="k"):
    return [(fill.qty, fill.price, fill.inferred) for fill in rig.order(key).fills]


def test_a_partial_fill_is_seen_also_across_a_restart(rig):
    rig.place()
    rig.venue.fill(rig.now, rig.venue.orders[0], "1.5", "98")
    rig.reaches("partially_filled", seconds=6)
    rig.venue.fill(rig.now, rig.venue.orders[0], "0.25", "97")
    rig.restart(after=1)
    rig.wait(40)
    assert fills(rig) == [(Decimal("1.5"), 98, False), (Decimal("0.25"), 97, False)]
    written = rig.store.reader.position()
    rig.wait(60)
    assert (rig.store.reader.position(), rig.alerts()) == (written, [])


def test_hyperliquids_fills_are_seen_while_its_list_of_open_orders_fails(make, monkeypatch):
    rig = make("hyperliquid")
    rig.place()
    monkeypatch.delitem(rig.venue._endpoints, "POST /info (frontendOpenOrders|openOrders)")
    rig.venue.fill(rig.now, rig.venue.orders[0], "1.5", "98")
    rig.until(lambda: fills(rig) == [(Decimal("1.5"), 98, False)])


@pytest.mark.parametrize("qty", ["0.5", "2"])
@pytest.mark.parametrize("restarts", [False, True])
def test_fills_are_read_again_until_they_add_up(rig, qty, restarts):
    rig.place()
    rig.venue.arm("http-500", on="fills", every=1)
    rig.venue.fill(rig.now, rig.venue.orders[0], qty, "98")
    rig.wait(30)
    assert [(size, inferred) for size, _, inferred in fills(rig)] == [(Decimal(qty), True)]
    rig.venue.disarm()
    if restarts:
        rig.restart(after=3600)
    rig.until(lambda: fills(rig) == [(Decimal(qty), 98, False)])
    rig.wait(60)
    reads = len(rig.requests("fills"))
    rig.wait(120)
    assert len(rig.requests("fills")) == reads and not rig.alerts()


def test_a_list_of_fills_is_read_to_its_last_page(rig):
    rig.place()
    for _ in range(120):
        rig.venue.fill(rig.now, rig.venue.orders[0], "0.001")
        rig.venue.foreign_fill(rig.now, "sell", 1)
    rig.until(lambda: len(fills(rig)) == 120)
    assert rig.order().filled_qty == Decimal("0.12") and not rig.alerts()


@pytest.mark.parametrize("name", ["binance-spot", "binance-usdm"])
def test_binances_fills_are_paged_by_id_and_known_ones_are_not_read_again(make, name):
    rig = make(name)
    rig.place(qty="3")
    for _ in range(2100):
        rig.venue.fill(rig.now, rig.venue.orders[0], "0.001")
    rig.until(lambda: len(fills(rig)) == 2100)
    assert not any(inferred for _, _, inferred in fills(rig))
    reads = len(rig.requests("fills"))
    rig.venue.fill(rig.now, rig.venue.orders[0], "0.001")
    rig.wait(10)
    assert (len(fills(rig)), len(rig.requests("fills"))) == (2101, reads + 1)


def test_a_lookup_that_lags_behind_a_replace_does_not_undo_it(make, monkeypatch):
    rig = make("binance-usdm")
    rig.place()
    before = rig.venue.orders
    rig.replace(price="98")
    monkeypatch.setattr(rig.venue._dialect, "search", lambda *_: before)
    rig.wait(60)
    assert rig.order().price == 98 and len(rig.codes()) < 25


# Each limit is (most, seconds, weights), where the first pattern that fits a request weighs it.
PUBLISHED = {
    "alpaca": [(200, 60, {"": 1})],
    "binance-spot": [
        (50, 10, {"POST": 1}),
        (6000, 60, {"myTrades.*orderId": 5, "myTrades|account": 20, "open": 6, "GET": 4, "": 1}),
    ],
    "binance-usdm": [
        (300, 10, {"POST": 1}),
        (2400, 60, {"userTrades|account|positionRisk": 5, "": 1}),
    ],
    "bybit": [(10, 1, {"/create": 1}), (10, 1, {"/cancel": 1}), (50, 1, {"GET": 1})],
    "coinbase-advanced": [(30, 1, {"": 1})],
    "hyperliquid": [
        (1200, 60, {"/exchange": 1, "orderStatus|clearing|exchangeSt": 2, "userRole": 60, "": 20})
    ],
    "kraken-spot": [(15 + 0.33 * t, t, {"History|Closed": 4, "Open|Balance": 1}) for t in (1, 60)],
    "okx": [(60, 2, {"/order ": 1}), (60, 2, {"/cancel": 1}), (10, 2, {"fills-history": 1})],
}


def assert_within_limits(rig):
    for most, seconds, weights in PUBLISHED[rig.venue.name]:
        spent = []
        for one in rig.venue.requests:
            text = f"{one.method} {one.target} {one.body}"
            spent.append(
                (one.at, next((w for fit, w in weights.items() if re.search(fit, text)), 0))
            )
        worst = max(sum(w for at, w in spent if 0 <= at - start < seconds) for start, _ in spent)
        assert worst <= most, weights


@pytest.mark.parametrize("name", NAMES)
def test_many_resting_orders_are_polled_as_a_list_and_break_no_limit(make, name):
    rig, count = make(name, recovery={"max_age": 600}), 105 if name == "okx" else 55
    keys = [f"k{number}" for number in range(count)]
    for key in keys:
        rig.submit(key)
    rig.reaches("open", keys[-1], 200)
    assert_within_limits(rig)

    rig.venue.requests.clear()
    rig.restart(after=60)
    rig.wait(15)
    ids = [order.cl_ord_id for order in rig.venue.orders]
    for one in rig.requests("lookup"):
        assert not {"orderId", "ordId"} & one.args.keys() and "historical/1" not in one.target
        assert not any(name in one.target + one.body for name in ids)
    for order in rig.venue.orders[:8]:
        rig.venue.fill(rig.now, order, 1)
    rig.reaches("partially_filled", keys[7], 6)
    rig.until(lambda: all(fills(rig, key) == [(1, 99, False)] for key in keys[:8]), 300)

    rig.manager.cancel_all(ALL, rig.now)
    rig.until(
        lambda: not any(order.is_live for order in rig.manager.accounts["venue"].live_orders()), 900
    )
    assert {rig.status(key) for key in keys} == {"canceled"} and not rig.alerts()
    assert len(rig.requests("cancel")) == count
    assert_within_limits(rig)


def test_binance_does_not_pace_cancels_as_orders(make):
    rig = make("binance-spot")
    for number in range(60):
        rig.submit(f"k{number}")
    rig.reaches("open", "k59")
    rig.manager.cancel_all(ALL, rig.now)
    rig.wait(0.1)
    assert len(rig.requests("cancel")) == 60


def test_hyperliquids_old_fills_are_not_fetched(make):
    rig = make("hyperliquid")
    for _ in range(2000):
        rig.venue.foreign_fill(rig.now, "sell", 1)
    rig.wait(400)
    rig.place(price="101")
    rig.reaches("filled")
    assert fills(rig) == [(2, 101, False)]
    assert [rig.journal().count('"tid"'), len(rig.requests("fills"))] == [1, 1]


def test_a_stream_of_orders_does_not_starve_the_polls(make):
    rig = make("coinbase-advanced", recovery={"max_age": 600})
    rig.place()
    for number in range(150):
        rig.submit(f"k{number}")
    rig.venue.fill(rig.now, rig.venue.orders[0], 1)
    rig.reaches("partially_filled")
    assert rig.status("k149") == "queued"


def test_an_order_that_the_venue_denies_does_not_stay_open(make):
    rig = make("binance-spot")
    rig.place()
    rig.lag(250)
    rig.reaches("in_doubt", seconds=60)
    rig.venue.disarm()
    rig.reaches("open")


def test_a_cancel_that_races_a_fill_behind_a_lagging_lookup_is_not_repeated_in_a_storm(make):
    rig = make("binance-spot")
    rig.place()
    rig.wait(60)
    rig.lag(40)
    rig.venue.fill(rig.now, rig.venue.orders[0], "2", "98")
    rig.cancel()
    rig.reaches("filled")
    assert len(rig.requests("cancel")) < 10
