"""Every fill is counted once, for the right order and position, and is shown."""

import pytest

from tests.installed import eventually
from tests.promises.harness import MARKET

# Whose report it is


@pytest.mark.parametrize("restarts", [False, True])
def test_an_order_that_the_desk_amends_during_our_replace_keeps_its_fills(site, venue, restarts):
    site.launch()
    site.rest("k")
    venue.once("G", lambda _: venue.rename(venue.orders[0], "DESK-1"))
    site.api.replace("k", key="r", price="99.5")
    replace = venue.await_message("G")
    refusal = {11: replace[11], 41: replace[41], 39: 0, 434: 2, 102: 2, 58: "Amended by the desk"}
    venue.send("9", {37: venue.orders[0].order_id} | refusal)
    if restarts:
        site.catch_up(venue)
        site.restart(ready=True)

    venue.fill(venue.orders[0], 100)

    site.expect("k", status="filled", filled_qty=100)
    assert site.positions() == [100] and site.api.foreign() == []


@pytest.mark.parametrize("cl_ord_id", ["DESK-1", None])
def test_a_fill_with_an_orders_id_symbol_and_side_is_that_orders(site, venue, cl_ord_id):
    site.launch()
    site.rest("k")

    venue.fill(venue.orders[0], 40, {11: cl_ord_id})

    site.expect("k", status="partially_filled", filled_qty=40)
    assert site.api.foreign() == []


@pytest.mark.parametrize(
    ("order_ids", "difference"),
    [
        pytest.param(["V1"], {55: "MSFT"}, id="another symbol"),
        pytest.param(["V1"], {54: 2}, id="another side"),
        pytest.param(["NONE"], {}, id="a placeholder"),
        pytest.param(["V1", "V1"], {}, id="it fits two"),
    ],
)
def test_an_order_id_alone_does_not_claim_a_fill(site, venue, order_ids, difference):
    site.launch()
    venue.always("H", venue.ignore)
    for number, order_id in enumerate(order_ids):
        venue.once("D", lambda new, name=order_id: venue.report(venue.book(new), "0", {37: name}))
        site.rest(f"k{number}")

    venue.fill(venue.orders[0], 40, {11: "DESK-1", 37: order_ids[0]} | difference)
    site.catch_up(venue)

    assert site.positions() == [] and len(site.api.foreign()) == 1


# Trades in the event stream


@pytest.mark.parametrize("side", ["buy", "sell"])
def test_trades_add_up_as_an_inferred_fill_gives_way_to_the_real_ones(site, venue, side):
    site.launch()
    site.rest("k", side=side)
    [order] = venue.orders

    with venue.outage(), venue.silently():
        venue.fill(order, 40)
    site.expect("k", filled_qty=40)
    site.assert_trades_add_up("k")

    venue.report(order, "F", {32: 15, 31: 100, 14: 15, 151: 85})
    venue.report(order, "F", {32: 25, 31: 100})
    venue.fill(order, 60)
    fills = site.expect("k", status="filled").fills
    assert [(fill.qty, fill.inferred) for fill in fills] == [(15, False), (25, False), (60, False)]
    site.assert_trades_add_up("k")


def test_trades_add_up_through_a_repeat_a_correction_and_a_bust(site, venue):
    site.launch()
    site.rest("k")
    [order] = venue.orders
    venue.fill(order, 40, {17: "E1"})
    venue.fill(order, 10, {17: "E2"})
    venue.report(order, "F", {17: "E2", 32: 10, 31: 100})

    order.filled = 40
    venue.report(order, "G", {19: "E1", 32: 30, 31: 100})
    order.filled = 30
    venue.report(order, "H", {19: "E2", 32: 0})
    site.catch_up(venue)

    site.expect("k", filled_qty=30)
    site.assert_trades_add_up("k")


# An order that is renewed overnight


def renew(venue):
    """The venue starts the day with what is left of the order, and no fills."""
    [order] = venue.orders
    order.qty, order.filled = order.leaves, 0
    venue.report(order, "D", {378: 1})


@pytest.fixture
def forty_filled(site, venue):
    site.launch()
    site.rest("k", tif="gtc")
    venue.fill(venue.orders[0], 40, {17: "E1"})
    site.expect("k", filled_qty=40)
    return venue.orders[0]


@pytest.mark.parametrize("restarts", [False, True])
def test_fills_are_carried_over_a_renewal(site, venue, forty_filled, restarts):
    renew(venue)
    site.catch_up(venue)
    if restarts:
        site.restart(ready=True)
        venue.await_message("H")
        site.catch_up(venue)
    site.expect("k", status="partially_filled", qty=100, filled_qty=40)
    assert site.positions() == [40]

    venue.fill(forty_filled, 10)
    site.expect("k", qty=100, filled_qty=50)
    site.api.replace("k", key="more", qty="120")
    assert venue.await_message("G")[38] == "80"
    site.expect("k", qty=120, filled_qty=50, pending=None)

    renew(venue)
    venue.fill(forty_filled, 70)
    site.expect("k", status="filled", qty=120, filled_qty=120)
    assert site.positions() == [120]
    site.assert_trades_add_up("k")


def test_a_renewal_that_keeps_the_totals_adds_nothing(site, venue, forty_filled):
    venue.report(forty_filled, "D", {378: 1})
    venue.fill(forty_filled, 60)

    site.expect("k", status="filled", qty=100, filled_qty=100)


@pytest.mark.parametrize(
    ("exec_type", "extra"),
    [
        pytest.param("D", {378: 3, 14: 0, 151: 100, 39: 0}, id="repricing"),
        pytest.param("4", {14: 0, 151: 0, 39: 4}, id="cancel"),
    ],
)
def test_no_other_report_takes_fills_away(site, venue, forty_filled, exec_type, extra):
    venue.report(forty_filled, exec_type, extra)
    site.catch_up(venue)

    assert site.api.get("k").filled_qty == 40 and site.positions() == [40]


@pytest.mark.parametrize(
    ("exec_type", "extra", "qty", "filled"),
    [
        pytest.param("H", {19: "E1", 32: 40, 31: 100}, 100, 0, id="bust"),
        pytest.param("G", {19: "E1", 32: 30, 31: 100}, 100, 30, id="correction"),
        pytest.param("D", {378: 0}, 50, 20, id="reverse split"),
    ],
)
def test_what_does_take_fills_away_alerts(site, venue, forty_filled, exec_type, extra, qty, filled):
    forty_filled.qty, forty_filled.filled = qty, filled
    venue.report(forty_filled, exec_type, extra)

    site.expect("k", qty=qty, filled_qty=filled)
    eventually(lambda: site.alerts("k"), "an alert")
    site.assert_trades_add_up("k")


# Positions

LIMIT_OF_400 = "[sessions.broker.limits]\nposition = 400"


def test_two_classes_of_a_share_are_two_positions(site, venue):
    site.launch(tables=LIMIT_OF_400)
    site.trade("buy", symbol="BRK", qty="300", tags={"65": "A"})
    site.trade("sell", symbol="BRK", qty="300", tags={"65": "B"}, side="sell")

    assert site.positions() == [-300, 300]
    more = site.put("more", **MARKET | {"symbol": "BRK", "qty": "300", "tags": {"65": "A"}})
    assert more.json().get("error") == "over_limit"


@pytest.mark.parametrize("kind", [{}, {"security_type": "CS"}], ids=["no type", "common stock"])
def test_a_share_is_one_position_wherever_it_is_traded(site, venue, kind):
    site.launch(tables=LIMIT_OF_400)
    site.trade("buy", qty="300", instrument=kind | {"exchange": "XNAS"})
    site.trade("sell", qty="300", instrument=kind | {"exchange": "ARCX"}, side="sell")

    assert site.positions() == []
    site.trade("again", qty="300", instrument=kind | {"exchange": "XNAS"})


def test_futures_on_two_exchanges_are_two_positions(site, venue):
    future = {"security_type": "FUT", "expiry": "209912"}
    site.launch()
    site.trade("buy", symbol="CL", instrument=future | {"exchange": "XNYM"})
    site.trade("sell", symbol="CL", instrument=future | {"exchange": "IFEU"}, side="sell")

    assert site.positions() == [-100, 100]


def test_a_renamed_session_keeps_its_positions_under_their_limit(site, venue):
    site.launch(tables=LIMIT_OF_400)
    site.trade("first", qty="300")
    site.stop()

    site.config.write_text(site.config.read_text().replace("sessions.broker", "sessions.prime"))
    site.start()

    assert site.put("second", **MARKET | {"qty": "300"}).json().get("error") == "over_limit"
