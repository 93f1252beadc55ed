"""Whole fills, positions with their cost, and orders that are adopted."""

import random
import re
from contextlib import suppress
from decimal import Decimal as D

import pytest

from fixsafe.config.loading import load_config
from fixsafe.errors import InvalidRequest, KeyConflict, NotFound, OverLimit, WrongState
from fixsafe.gateway import adjustments, adoption, offline
from fixsafe.orders.model import ExecType, ExecutionReport, Fee, Instrument, OrdStatus
from fixsafe.orders.reasons import Evidence
from fixsafe.store.index import Index
from fixsafe.wire.timestamps import format_utc

FILL = "150=F|39=1|17=E1|32=40|31=10|14=40"


def position(rig):
    (one,) = rig.store.reader.positions()
    return one


def trades(rig):
    return [trade for event in rig.store.reader.events(0) for trade in event.trades or ()]


def trade(rig, key, side, qty, price, extra="", **fields):
    name = rig.place(key, side=side, qty=qty, price=price, **fields)
    rig.report(name, f"150=F|39=2|17={key}|32={qty}|31={price}|14={qty}{extra}")
    return name


# Fills


@pytest.mark.parametrize("end", ["150=B|39=B", "150=3|39=3"])
@pytest.mark.parametrize(
    ("on_fill", "at_end", "amount"),
    [
        ("", "12=5|479=USD", 5),
        ("", "12=0.1|13=1", 4),
        ("|12=2", "12=5|479=USD", 5),
        ("|12=5", "12=5|479=USD", 5),
    ],
)
def test_fees_stated_for_the_whole_order_count_once(rig, end, on_fill, at_end, amount):
    rig.report(name := rig.working(), FILL + on_fill)
    for _ in range(2):
        rig.report(name, f"{end}|14=40|151=0|6=10|{at_end}")
    rig.restart()
    for one in (*rig.order().fills, position(rig)):
        assert sum(fee.amount for fee in one.fees) == amount


@pytest.mark.parametrize(("contract", "amounts"), [("167=OPT|231=100", [400]), ("167=OPT", [])])
def test_a_percentage_of_a_contracts_value_needs_its_multiplier(rig, contract, amounts):
    rig.report(rig.working(), f"{FILL}|12=0.01|13=2|{contract}")
    assert [fee.amount for fee in rig.order().fills[0].fees or ()] == amounts


def test_a_percentage_is_not_guessed_where_only_the_order_shows_a_contract(rig):
    name = rig.working(instrument={"security_type": "FUT", "expiry": "203006"})
    rig.report(name, f"{FILL}|12=0.01|13=2")
    rig.report(name, "150=F|39=1|17=E2|32=20|31=10|14=60|12=0.01|13=2|136=1|137=0.1|139=4|891=1")
    assert [fill.fees for fill in rig.order().fills] == [None, (Fee(D(2), None, "exchange"),)]


@pytest.mark.parametrize(
    ("symbol", "fields", "amount"),
    [
        ("USD/JPY", "15=JPY", "0.4"),
        ("USD/JPY", "15=JPY|479=USD", "0.04"),
        ("USD/JPY", "15=USD|479=JPY", "4"),
        ("AUD/JPY", "479=USD", None),
        ("VOD", "15=GBP|479=USD", None),
        ("T 4 2040", "167=TBOND|423=1", "0.04"),
        ("T 4 2040", "167=TBOND", None),
    ],
)
def test_a_percentage_is_of_the_fills_value_in_the_fees_currency(rig, symbol, fields, amount):
    rig.report(rig.working(symbol=symbol), f"{FILL}|55={symbol}|12=0.01|13=2|{fields}")
    fees = rig.order().fills[0].fees
    assert (fees and fees[0].amount) == (amount and D(amount))


def fees_by_fill(rig):
    return [sum(fee.amount for fee in fill.fees or ()) for fill in rig.order().fills]


def test_the_whole_orders_fee_is_shared_by_size_and_a_bust_takes_only_its_share(rig):
    rig.report(name := rig.working(), FILL)
    rig.report(name, "150=F|39=1|17=E2|32=20|31=10|14=60")
    rig.report(name, "150=B|39=B|14=60|12=1")
    assert fees_by_fill(rig) == [D("0.67"), D("0.33")]
    rig.report(name, "150=H|39=B|17=X|19=E2|32=20|31=10|14=40")
    assert [fee.amount for fee in position(rig).fees] == [D("0.67")]


@pytest.mark.parametrize("end", ["150=B|39=B", "150=B|39=0", "150=B|39=8", "150=3|39=3"])
@pytest.mark.parametrize(
    ("fee", "said"),
    [
        ("12=1.5|479=USD", "(commission) of 1.5 USD,"),
        ("136=1|137=0.2|139=4", "(exchange) of 0.2,"),
        ("12=0", None),
        ("12=0.01|13=1", None),
    ],
)
def test_a_fee_on_an_order_with_no_fill_alerts(rig, end, fee, said):
    rig.report(rig.working(), f"{end}|14=0|{fee}")
    assert [said in alert for alert in rig.alerts()] == ([True] if said else [])


@pytest.mark.parametrize(("fee", "alerts"), [(6, []), (1, ["fee_without_fill"])])
def test_a_day_with_no_fill_may_repeat_the_fee_of_earlier_days(rig, fee, alerts):
    rig.report(name := rig.working(tif="gtc"), FILL)
    rig.report(name, "150=3|39=3|14=40|12=6")
    rig.report(name, "150=D|378=1|39=0|38=60|14=0")
    rig.report(name, f"150=3|39=3|38=60|14=0|12={fee}")
    assert (fees_by_fill(rig), rig.alert_codes()) == ([6], alerts)


def second_day(rig, end, morning="", total=60):
    """40 have paid 6, and 20 more fill. `end` comes twice."""
    rig.report(name := rig.working(tif="gtc"), FILL)
    rig.report(name, "150=3|39=3|14=40|12=6")
    if morning:
        rig.report(name, morning)
    rig.restart(), rig.connect()
    rig.report(name, f"150=F|39=1|17=E2|32=20|31=10|14={total}")
    for _ in range(2):
        rig.report(name, f"39=3|14={total}|{end}")
    return name


@pytest.mark.parametrize(
    ("end", "second", "is_clear"),
    [
        ("150=3|12=9", 3, True),
        ("150=3|12=3", 3, True),
        ("150=3|12=0.15|13=1", 3, True),
        ("150=3|12=0.2|13=1", 6, False),
        ("150=3|12=4", 4, False),
        ("150=3|12=6", 6, False),
        ("150=3|12=7", 1, False),
        ("150=B|12=7", 1, True),
        ("150=B|12=6", 0, True),
        ("150=B|12=4", 4, False),
    ],
)
def test_a_gtc_orders_fee_on_its_second_day(rig, end, second, is_clear):
    second_day(rig, end)
    assert fees_by_fill(rig) == [6, second]
    assert rig.alert_codes() == ([] if is_clear else ["fee_unclear"])


def test_a_calculated_fee_that_looks_like_the_days_alerts(rig):
    rig.report(name := rig.working(tif="gtc"), f"{FILL}|12=4")
    rig.report(name, "150=3|39=3|14=40|12=4")
    rig.report(name, "150=F|39=2|17=E2|32=60|31=10|14=100")
    rig.report(name, "150=B|39=B|14=100|12=6")
    assert (fees_by_fill(rig), rig.alert_codes()) == ([4, 2], ["fee_unclear"])


def test_after_a_renewal_a_fee_is_of_the_fills_since(rig):
    second_day(rig, "150=3|12=9", "150=D|378=1|39=0|38=60|14=0", 20)
    assert (fees_by_fill(rig), rig.alert_codes()) == ([6, 9], [])


@pytest.mark.parametrize(
    ("daily", "end", "second"),
    [
        ("true", "150=3|12=9", 9),
        ("true", "150=B|12=9", 9),
        ("true", "150=3|12=0.15|13=1", 3),
        ("false", "150=3|12=6", 0),
        ("false", "150=3|12=7", 1),
    ],
)
def test_a_profile_can_say_whose_fee_it_is(rig, daily, end, second):
    (rig.folder / "own.toml").write_text(f'extends = "fix44"\nfills.daily_fees = {daily}')
    rig.configure(profile="own.toml"), rig.restart(), rig.connect()
    second_day(rig, end)
    assert (fees_by_fill(rig), rig.alert_codes()) == ([6, second], [])


def test_a_days_fee_can_be_restated(rig):
    name = second_day(rig, "150=3|12=3")
    rig.report(name, "150=3|39=3|14=60|12=2.5")
    assert (fees_by_fill(rig), rig.alert_codes()) == ([6, D("2.5")], ["fee_differs", "fee_unclear"])


def test_a_fee_after_a_day_that_had_none_is_unclear(rig):
    rig.report(name := rig.working(tif="gtc"), FILL)
    rig.restart(after=86_400), rig.connect()
    rig.report(name, "150=F|39=1|17=E2|32=20|31=10|14=60")
    rig.report(name, "150=3|39=3|14=60|12=3")
    assert (fees_by_fill(rig), rig.alert_codes()) == ([2, 1], ["fee_unclear"])


@pytest.mark.parametrize(
    ("ends", "fees"),
    [
        (["150=B|12=3"], [2, 1]),
        (["150=B|12=9", "150=B|12=3|479=USD"], [2, 1]),
        (["150=B|12=3", "150=B|12=9|97=Y"], [2, 1]),
        (["150=3|12=6", "150=3|12=3"], [2, 1]),
        (["150=3|12=2"], [4, 2]),
        (["150=3|12=0", "150=3|12=3"], [2, 1]),
        (["150=B|12=0"], [0, 0]),
    ],
)
def test_a_lower_fee_for_the_whole_order(rig, ends, fees):
    rig.report(name := rig.working(), f"{FILL}|12=4")
    rig.report(name, "150=F|39=1|17=E2|32=20|31=10|14=60|12=2")
    for end in ends:
        rig.report(name, f"39=B|14=60|{end}")
    rig.restart()
    assert (fees_by_fill(rig), rig.alert_codes()) == (fees, ["fee_differs"])
    assert [fee.amount for fee in position(rig).fees] == [sum(fees)] * any(fees)


@pytest.mark.parametrize(
    ("end", "code"), [("150=3|12=0.6", "fee_differs"), ("150=B|12=3|479=EUR", "fee_currency")]
)
def test_an_echo_or_another_currency_changes_no_fee(rig, end, code):
    rig.report(name := rig.working(), f"{FILL}|12=-0.2|479=USD")
    rig.report(name, "150=F|39=1|17=E2|32=20|31=10|14=60|12=0.6|479=USD")
    for _ in range(2):
        rig.report(name, f"39=3|14=60|{end}")
    assert (fees_by_fill(rig), rig.alert_codes()) == ([D("-0.2"), D("0.6")], [code] * 2)


def test_the_fee_of_inferred_fills_goes_to_the_real_ones(rig):
    rig.report(name := rig.working(), "150=B|39=B|14=60|6=10|12=1")
    rig.report(name, f"97=Y|{FILL}")
    assert fees_by_fill(rig) == [D("0.67"), D("0.33")]
    rig.report(name, "97=Y|150=F|39=1|17=E2|32=20|31=10|14=60")
    rig.restart()
    assert fees_by_fill(rig) == [D("0.67"), D("0.33")]
    assert [fee.amount for fee in position(rig).fees] == [1]


@pytest.mark.parametrize(("base", "held"), [("GBP", 1000), ("XAU", 1000), ("BTC", 980)])
def test_a_fee_comes_off_a_coin_and_not_off_a_currency(rig, base, held):
    symbol = f"{base}/USD"
    trade(rig, "k", "buy", "1000", "2", f"|55={symbol}|12=20|479={base}", symbol=symbol)
    assert position(rig).net_qty == held


@pytest.mark.parametrize(("away", "code"), [(600, "renewal_unexplained"), (1, None)])
def test_a_gtc_order_may_be_renewed_before_any_report_of_it(rig, away, code):
    rig.place(tif="gtc")
    rig.drop()
    rig.wait(away)
    rig.connect()
    rig.answer(rig.take("H")[0], "39=0|37=V|38=60|14=0|151=60")
    assert (rig.status(), rig.order().reason_code) == ("in_doubt" if code else "open", code)


def test_a_fill_is_whole_on_the_order_and_in_its_event(rig):
    fees = "12=1.25|13=3|479=USD|136=2|137=0.1|138=USD|139=1|137=0.2|138=EUR|139=5"
    rig.report(rig.working(), f"{FILL}|{fees}|30=XNAS|851=1|75=20300305|64=20300306|9730=A|58=hi")
    rig.restart()
    for one in (*rig.order().fills, *trades(rig)):
        assert one.fees == (
            Fee(D("1.25"), "USD", "commission"),
            Fee(D("0.1"), "USD", "regulatory"),
            Fee(D("0.2"), "EUR", "stamp"),
        )
        assert (one.market, one.liquidity) == ("XNAS", "maker")
        assert (one.trade_date, one.settle_date) == ("2030-03-05", "2030-03-06")
        assert one.tags == ((9730, "A"), (58, "hi"))


def test_what_the_venue_did_not_send_is_none(rig):
    rig.report(rig.working(), FILL)
    (one,) = rig.order().fills
    assert {one.fees, one.market, one.liquidity, one.trade_date, one.settle_date} == {None}


@pytest.mark.parametrize(
    ("fields", "amount"),
    [
        ("12=0.005|13=1", "0.2"),  # per unit
        ("12=0.001|13=2", "0.4"),  # of the value
        ("12=0", "0"),
        ("12=-0.3|13=3", "-0.3"),
        ("136=1|137=0.01|891=1", "0.4"),
        ("136=1|137=0.0025|891=2", "1"),
    ],
)
def test_a_rate_becomes_an_amount(rig, fields, amount):
    rig.report(rig.working(), f"{FILL}|{fields}")
    assert [fee.amount for fee in rig.order().fills[0].fees] == [D(amount)]


@pytest.mark.parametrize("fields", ["12=lots", "12=1|13=6", "75=soon"])
def test_a_detail_that_cannot_be_read_stays_a_tag_and_the_fill_counts(rig, fields):
    rig.report(rig.working(), f"{FILL}|{fields}")
    (one,) = rig.order().fills
    assert (one.qty, one.fees, one.trade_date) == (40, None, None)
    assert "|".join(f"{tag}={value}" for tag, value in one.tags) == fields


@pytest.mark.parametrize(("side", "net"), [("buy", "39.96"), ("sell", "-40.04")])
def test_a_fee_in_the_coin_comes_off_the_position(rig, side, net):
    name = rig.working(symbol="BTC/USD", side=side)
    rig.report(name, f"{FILL}|55=BTC/USD|136=2|137=0.04|138=BTC|139=4|137=9|138=BNB|139=4")
    assert (position(rig).net_qty, rig.order().filled_qty) == (D(net), 40)


def test_a_percentage_in_the_coin_is_of_the_quantity(rig):
    rig.report(rig.working(symbol="SOL/USD"), f"{FILL}|55=SOL/USD|12=0.001|13=2|479=SOL")
    assert position(rig).net_qty == D("39.96")


def test_a_bust_takes_its_fees_back_and_a_correction_may_change_them(rig):
    rig.report(name := rig.working(), f"{FILL}|12=2|479=USD")
    rig.report(name, "150=G|39=1|17=E2|19=E1|32=40|31=11|14=40|12=3|479=USD")
    assert ([fee.amount for fee in position(rig).fees], position(rig).avg_cost) == ([3], 11)
    rig.report(name, "150=H|39=0|17=E3|19=E2|14=0")
    assert (position(rig).fees, position(rig).net_qty) == ((), 0)
    assert [one.fees[0].amount for one in trades(rig)] == [2, -2, 3, -3]


def test_leg_fills_are_kept_once_and_counted_nowhere(rig):
    name = rig.working(symbol="SPREAD")
    rig.report(name, f"{FILL}|442=3")
    for leg in ("17=L1|55=NEAR|54=1|31=100", "17=L2|55=FAR|54=2|31=90") * 2:
        rig.report(name, f"150=F|39=1|442=2|32=40|14=40|{leg}")
    rig.restart()
    legs = [(one.symbol, one.side, one.qty, one.price) for one in rig.order().legs]
    assert legs == [("NEAR", "buy", 40, 100), ("FAR", "sell", 40, 90)]
    assert (rig.order().filled_qty, position(rig).net_qty, len(trades(rig))) == (40, 40, 1)


def test_a_busted_leg_fill_alerts_once(rig):
    name = rig.working(symbol="SPREAD")
    rig.report(name, "150=F|39=1|442=2|32=40|14=40|17=L1|55=NEAR|54=1|31=100")
    for _ in range(2):
        rig.report(name, "150=H|39=0|442=2|14=0|17=B1|19=L1|55=NEAR|54=1")
    assert (rig.alert_codes(), rig.pages()) == (["leg_revised"], [("fills", False)])


# Positions


@pytest.mark.parametrize(
    ("steps", "net", "cost"),
    [
        ("buy 10 10, buy 30 14", 40, 13),
        ("buy 10 10, buy 30 14, sell 25 99", 15, 13),
        ("buy 10 10, sell 10 12", 0, None),
        ("buy 10 10, sell 15 12", -5, 12),
        ("sell 10 10, sell 10 20, buy 5 1", -15, 15),
    ],
)
def test_average_cost(rig, steps, net, cost):
    for number, step in enumerate(steps.split(", ")):
        trade(rig, f"k{number}", *step.split())
    assert (position(rig).net_qty, position(rig).avg_cost) == (net, cost)
    rig.restart()
    assert (position(rig).net_qty, position(rig).avg_cost) == (net, cost)


def test_the_cost_is_unknown_once_a_fill_is_revised_that_may_have_been_sold(rig):
    name = trade(rig, "k", "buy", "100", "10")
    trade(rig, "s", "sell", "99", "12")
    rig.wait(1)
    later = trade(rig, "l", "buy", "1", "20")
    rig.report(later, "150=G|39=2|17=c1|19=l|32=1|31=30|14=1")
    assert position(rig).avg_cost == 20
    rig.report(name, "150=G|39=2|17=c2|19=k|32=100|31=9.5|14=100")
    assert (position(rig).net_qty, position(rig).avg_cost) == (2, None)


def adjust(rig, key="a", **fields):
    item = adjustments.check(rig.config, key, {"symbol": "AAPL", "note": "opening"} | fields)
    (done,) = adjustments.adjust([item], rig.manager, rig.store.view, rig.engine.notes, rig.now)
    rig.turn()
    return done


def test_an_adjustment_counts_once_under_its_key(rig):
    assert adjust(rig, qty="500", price="8").created
    rig.restart()
    assert not adjust(rig, qty="500", price="8").created
    with pytest.raises(KeyConflict):
        adjust(rig, qty="501", price="8")
    assert (position(rig).net_qty, position(rig).avg_cost) == (500, 8)
    (event,) = [one for one in rig.store.reader.events(0) if one.type == "adjustment"]
    assert (event.adjustment.key, event.adjustment.note) == ("a", "opening")


def test_a_repeated_set_does_not_undo_later_fills(rig):
    adjust(rig, set="100")
    trade(rig, "k", "buy", "10", "10")
    adjust(rig, set="100")
    assert (position(rig).net_qty, position(rig).avg_cost) == (110, None)
    assert adjust(rig, "split", set="220", price="5").qty == 110
    assert position(rig).avg_cost == 5


def test_an_adjustment_and_an_order_may_share_a_key(rig):
    adjust(rig, "k", qty="1")
    trade(rig, "k", "buy", "10", "10")
    assert position(rig).net_qty == 11


@pytest.mark.parametrize("restarts", [False, True])
def test_limits_count_adjustments(make_rig, restarts):
    rig = make_rig(limits={"position": 100})
    for key, held, fits in (("a", "90", False), ("b", "0", True)):
        adjust(rig, key, set=held)
        if restarts:
            rig.restart()
        if fits:
            rig.place(qty="20")
        else:
            with pytest.raises(OverLimit):
                rig.place(qty="20")


@pytest.mark.parametrize(
    "fields",
    [{}, {"qty": "1", "set": "1"}, {"qty": "NaN"}, {"qty": "1", "note": ""}, {"set": "1e400"}],
)
def test_a_bad_adjustment_changes_nothing(rig, fields):
    with pytest.raises(InvalidRequest):
        adjust(rig, **fields)
    assert rig.store.reader.positions() == []


# Which position


def of(**instrument):
    return {"instrument": instrument}


USD, CAD = of(currency="USD"), of(currency="CAD")
ISIN = of(security_id="US0378331005", security_id_source="4")
DEFAULT = {"account": "A"}
PUT = {"expiry": "20300621", "strike": "150", "put_or_call": "put"}


def nets(rig):
    """The journal alone gives the same."""
    rebuilt, reader = Index(), rig.store.reader
    rebuilt.add_all(reader.entries(0, reader.position()), 0)
    assert rebuilt.summary.positions == reader.summary.positions
    return [one.net_qty for one in reader.positions()]


@pytest.mark.parametrize("is_set_first", [True, False])
@pytest.mark.parametrize(
    ("held", "ordered"),
    [
        *(({}, fields) for fields in (USD, ISIN, of(security_type="CS"), {"account": "A"})),
        ({}, of(security_type="FUT", exchange="XCME")),
        (USD, {}),
        (of(currency="usd"), of(currency="USD", security_type="CS")),
        (ISIN, USD),
        (of(security_type="CS"), of(security_type="ETF")),
        ({"symbol": "aapl"}, {}),
        ({"account": "A", "is_default_account": True}, {}),
        (of(**PUT), of(**PUT, security_type="OPT", exchange="XCBO", currency="USD")),
        (of(expiry="20300621"), of(expiry="203006", security_type="FUT")),
    ],
)
def test_a_holding_and_its_orders_are_one_position(make_rig, held, ordered, is_set_first):
    rig = make_rig(limits={"position": 150})
    if is_set_first:
        adjust(rig, set="100", price="7", **held)
    trade(rig, "k", "buy", "50", "10", **ordered)
    if not is_set_first:
        adjust(rig, qty="100", price="7", **held)
    assert (nets(rig), position(rig).avg_cost, position(rig).symbol) == ([150], 8, "AAPL")
    for key in ("before", "after"):
        for side, qty in (("buy", "1"), ("sell", "301")):
            with pytest.raises(OverLimit):
                rig.place("over", side=side, qty=qty, **ordered)
        rig.report(rig.place(key, side="sell", qty="300", **ordered), "150=4|39=4|14=0")
        rig.restart()
        rig.connect()
    assert adjust(rig, "next", set="160", **held).qty == 10


@pytest.mark.parametrize("is_set_first", [True, False])
@pytest.mark.parametrize(
    ("held", "ordered"),
    [
        (CAD, USD),
        ({}, of(**PUT)),
        ({}, of(expiry="203006")),
        ({}, of(security_type="CFD")),
        (ISIN, of(security_type="FUT")),
        ({}, of(security_type="OPT", security_id="1", security_id_source="8")),
        (of(**PUT), of(**PUT | {"expiry": "20300614"})),
        (of(**PUT), of(**PUT | {"expiry": "203006"})),
        (of(**PUT), of(**PUT | {"put_or_call": "call"})),
        (of(expiry="203006"), of(expiry="203009")),
        (of(expiry="20300620"), of(expiry="20300621")),
        ({"suffix": "A"}, {}),
        (ISIN, of(security_id="OTHER", security_id_source="4")),
        ({"account": "B"}, {"account": "A"}),
        (of(security_type="CS"), of(security_type="FUT")),
        ({"account": "B", "is_default_account": True}, {"account": "A"}),
    ],
)
def test_what_stays_apart(rig, held, ordered, is_set_first):
    if is_set_first:
        adjust(rig, set="100", **held)
    trade(rig, "k", "buy", "50", "10", **ordered)
    adjust(rig, set="100", **held)
    assert sorted(nets(rig)) == [50, 100]


@pytest.mark.parametrize(
    ("other", "expected"),
    [(USD, [70]), ({"account": "B"}, [100, -30]), (of(security_type="FUT"), [100, -30])],
)
def test_two_orders_share_a_position_if_one_only_says_more(rig, other, expected):
    trade(rig, "a", "buy", "100", "10")
    trade(rig, "b", "sell", "30", "10", **other)
    assert nets(rig) == expected


@pytest.mark.parametrize("seed", range(10))
def test_adjustments_limits_and_the_journal_agree_on_the_positions(make_rig, seed):
    rig, draw = make_rig(limits={"position": 10**6}), random.Random(seed)
    instruments = [{}, USD, CAD, ISIN, of(security_type="CS"), of(security_type="FUT")]
    for key in map(str, range(15)):
        fields = draw.choice(instruments) | {"account": draw.choice([None, None, "A", "B"])}
        side, action = draw.choice(["buy", "sell"]), draw.choice(["set", "qty", "fill", "rest"])
        if action == "fill":
            trade(rig, key, side, "7", "10", **fields)
        elif action == "rest":
            rig.working(key, side=side, qty="11", **fields)
        else:
            fields |= {action: draw.randint(-50, 50), "is_default_account": draw.random() < 0.3}
            with suppress(InvalidRequest):
                done, held = adjust(rig, key, **fields), rig.store.reader.positions()
                shown = [(one.account, one.instrument, one.net_qty) for one in held]
                assert (done.account, done.instrument, done.net_qty) in shown
        if draw.random() < 0.15:
            rig.configure(name=f"s{key}", limits={"position": 10**6}, **draw.choice([{}, DEFAULT]))
            total = sum(nets(rig))
            rig.restart()
            rig.connect()
            assert sum(nets(rig)) == total

    def state():
        exposure = rig.manager.each_account[0].risk._whole.exposure.sums
        return nets(rig), {name: qty for name, qty in exposure.items() if qty}

    before = state()
    rig.restart()
    assert state() == before
    for number, row in enumerate(rig.store.reader.positions()):  # each can be addressed
        fields = {"account": row.account, "instrument": row.instrument}
        if row.net_qty:
            assert adjust(rig, f"z{number}", qty=-row.net_qty, **fields).net_qty == 0
    assert not any(nets(rig))


def test_a_default_account_that_is_set_later_finds_the_holding(rig):
    adjust(rig, set="100")
    rig.configure(account="A")
    rig.restart()
    rig.connect()
    assert adjust(rig, "b", set="110").qty == 10
    trade(rig, "k", "buy", "50", "10")
    assert (nets(rig), position(rig).account) == ([160], "A")


def test_a_bust_finds_its_position_after_a_second_currency_has_come(rig):
    name = trade(rig, "bare", "buy", "100", "10")
    trade(rig, "usd", "buy", "50", "10", **USD)
    trade(rig, "cad", "buy", "30", "10", **CAD)
    rig.report(name, "150=H|39=4|17=B|19=bare|14=0")
    with pytest.raises(InvalidRequest, match=r"currency=USD; .* currency=CAD"):
        adjust(rig, set="1")
    assert nets(rig) == [50, 30]


def test_a_limit_counts_an_order_that_worked_before_the_import(make_rig):
    rig = make_rig(limits={"position": 100})
    rig.working(side="sell", **USD)
    adjust(rig, set="100")
    rig.place("fits", side="sell", **USD)
    with pytest.raises(OverLimit):
        rig.place("over", side="sell", qty="1", **USD)


def test_a_canceled_order_gives_a_position_none_of_its_fields(make_rig):
    rig = make_rig(limits={"position": 100})
    adjust(rig, set="100")
    rig.report(rig.place("wrong", side="sell", **CAD), "150=4|39=4|14=0")
    trade(rig, "k", "sell", "200", "10", **USD)
    assert nets(rig) == [-100]


def test_an_order_in_doubt_is_shown_with_its_position(rig):
    adjust(rig, set="100")
    rig.place(qty="50", **USD)
    rig.drop()
    assert (position(rig).net_qty, position(rig).in_doubt_qty) == (100, 50)


# A session's names and its default account


def rows(rig):
    nets(rig)
    return [(one.session, one.account, one.net_qty) for one in rig.store.reader.positions()]


def reconfigure(rig, **settings):
    rig.configure(**settings)
    rig.restart()
    rig.connect()


def adjust_offline(rig, **fields):
    rig.store.close()
    try:
        offline.adjust(rig.config, [{"key": "off", "symbol": "AAPL", "note": "x", **fields}])
    finally:
        rig.restart()


def test_the_default_account_holds_for_every_symbol(rig):
    trade(rig, "before", "buy", "600", "10")
    adjust(rig, "named", symbol="IBM", set="9", account="A", is_default_account=True)
    adjust(rig, "phone", qty="-100", account="A")
    trade(rig, "after", "buy", "7", "10", symbol="NEW")
    assert rows(rig) == [("broker", "A", 500), ("broker", "A", 9), ("broker", "A", 7)]
    assert adjust(rig, "split", set="1000", account="A").qty == 500


@pytest.mark.parametrize("is_up", [True, False])
def test_a_configured_account_takes_over_what_was_held_under_none(make_rig, is_up):
    rig = make_rig()
    adjust(rig, "open", set="900", account="A")
    name = trade(rig, "k", "sell", "400", "10", label="mm")
    rig.configure(limits={"position": 600}, **DEFAULT)
    if is_up:
        rig.restart()
        adjust(rig, set="550")
    else:
        adjust_offline(rig, set="550")
    rig.wait(1), rig.connect()
    assert rows(rig) == [("broker", "A", 550)]
    assert rig.store.reader.summary.positions[0].labels["mm"].net == -400
    rig.place("fits", qty="50")
    with pytest.raises(OverLimit):
        rig.place("over", qty="1")
    rig.report(name, "150=H|39=4|17=B|19=k|14=0")
    assert rows(rig) == [("broker", "A", 950)]


def test_limits_count_two_rows_as_one_once_they_are_joined(make_rig):
    rig = make_rig(limits={"position": 100})
    adjust(rig, "a", qty="100", account="A")
    trade(rig, "k", "sell", "60", "10")
    adjust(rig, "b", qty="0", account="A", is_default_account=True)
    rig.place("fits", qty="60")
    with pytest.raises(OverLimit):
        rig.place("over", qty="1")


def test_another_configured_account_leaves_the_first_its_orders(rig):
    name = rig.working()
    reconfigure(rig, **DEFAULT)
    reconfigure(rig, account="B")
    rig.report(name, FILL)
    trade(rig, "b", "buy", "5", "10")
    assert rows(rig) == [("broker", "A", 40), ("broker", "B", 5)]


def test_a_person_may_name_another_default_account_and_a_repeat_does_not(rig):
    for key in "ABA":
        adjust(rig, key, qty="0", account=key, is_default_account=True)
    trade(rig, "k", "buy", "5", "10")
    assert rows(rig) == [("broker", "A", 0), ("broker", "B", 5)]


def test_a_set_is_refused_while_two_rows_may_be_of_one_account(rig):
    adjust(rig, "open", set="900", account="A")
    trade(rig, "k", "sell", "400", "10")
    for fields in (DEFAULT, {}):
        with pytest.raises(InvalidRequest, match=r"under no account and in A.*broker\.account"):
            adjust(rig, set="500", **fields)
    adjust(rig, "clear", set="0")
    adjust(rig, set="500", **DEFAULT)
    assert rows(rig) == [("broker", None, 0), ("broker", "A", 500)]


def test_a_refused_batch_names_no_default_account(rig):
    trade(rig, "k", "buy", "5", "10")
    row = {"symbol": "IBM", "set": "1", "note": "x", "account": "A", "is_default_account": True}
    twice = [row | {"key": "a"}, row | {"key": "b", "symbol": "ibm"}]
    items = adjustments.check_items(rig.config, twice)
    with pytest.raises(InvalidRequest, match="twice"):
        adjustments.adjust(items, rig.manager, rig.store.view, rig.engine.notes, rig.now)
    rig.turn()
    assert rows(rig) == [("broker", None, 5)]


@pytest.mark.parametrize(
    "steps",
    [
        [{"name": "new"}],
        [{"name": "other"}, {"name": "new"}],
        [{"name": "new"}, {"name": "broker"}, {"name": "new"}],
        [{"name": "new"}, {"name": "new", "host": "localhost"}],
    ],
)
def test_a_renamed_session_has_one_row(rig, steps):
    adjust(rig, "open", set="900", price="8", account="A", is_default_account=True)
    name = rig.working(side="sell")
    for settings in steps:
        reconfigure(rig, **settings)
    rig.report(name, FILL)
    trade(rig, "later", "sell", "60", "10")
    assert (rows(rig), position(rig).avg_cost) == ([("new", "A", 800)], 8)
    assert adjust(rig, "former", qty="1", session="broker").net_qty == 801
    adjust_offline(rig, set="0")
    assert rows(rig) == [("new", "A", 0)]


def test_only_a_start_tells_whether_a_session_was_renamed(rig):
    trade(rig, "k", "buy", "100", "10")
    rig.configure(name="new")
    with pytest.raises(InvalidRequest, match="may be broker under a new name"):
        adjust_offline(rig, set="150")
    assert rows(rig) == [("new", None, 100)]


def test_a_removed_sessions_position_can_be_set(rig):
    trade(rig, "k", "buy", "100", "10")
    rig.configure(name="other", target_comp_id="OTHERS")
    rig.restart()
    adjust(rig, set="0", session="broker")
    with pytest.raises(InvalidRequest, match="use one of other"):
        adjust(rig, "typo", set="0", session="brokr")
    assert rows(rig) == [("broker", None, 0)]


# Foreign orders

THEIRS = "37=V9|55=MSFT|54=2|38=50|40=2|44=300|59=1"


def adopt(rig, key="k", **fields):
    rig.manager.adopt(key, adoption.prepare(fields, rig.store.view), rig.now)
    rig.turn()


def test_a_foreign_report_has_fields_and_a_foreign_fill_alerts(rig):
    rig.report("QF-1", f"150=0|39=0|14=0|{THEIRS}")
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|12=1|{THEIRS}")
    accepted, filled = (one for one in rig.store.reader.events(0) if one.type == "foreign")
    assert (accepted.alert, filled.alert, accepted.report.trade) == (False, True, None)
    report = filled.report
    assert (report.cl_ord_id, report.order_id, report.symbol) == ("QF-1", "V9", "MSFT")
    assert (report.side, report.qty, report.filled_qty, report.trade.price) == ("sell", 50, 20, 301)
    assert rig.store.reader.positions() == []


@pytest.mark.parametrize("name", [{"cl_ord_id": "QF-1"}, {"order_id": "V9"}])
def test_an_adopted_order_is_followed_and_canceled_and_never_sent(rig, name):
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|{THEIRS}")
    adopt(rig, **name)
    rig.restart()
    rig.connect()
    rig.serve(1, lambda question: rig.answer(question, f"39=1|14=20|151=30|{THEIRS}"))
    order = rig.order()
    assert (order.status, order.symbol, order.price, order.tif) == (
        "partially_filled",
        "MSFT",
        300,
        "gtc",
    )
    rig.report("QF-1", f"150=F|39=1|17=E2|32=5|31=301|14=25|{THEIRS}")
    cancel = rig.cancel()
    assert [rig.sent("F")[0].get(tag) for tag in (41, 37, 55, 54)] == ["QF-1", "V9", "MSFT", "2"]
    rig.report(cancel, "41=QF-1|150=4|39=4|14=25")
    assert (rig.status(), position(rig).net_qty, rig.sent("D")) == ("canceled", -25, [])


def test_an_order_that_the_venue_does_not_know_is_in_doubt_and_never_sent(rig):
    rig.fill_a_control()
    adopt(rig, cl_ord_id="TYPO", symbol="MSFT", side="buy", qty="1", price="1")
    rig.serve(120)
    assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)


def test_an_adopted_order_has_its_busts(rig):
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|{THEIRS}")
    rig.report("QF-1", f"150=H|39=0|17=E2|19=E1|14=0|{THEIRS}")
    adopt(rig, cl_ord_id="QF-1")
    assert rig.order().filled_qty == 0


def test_adopting_does_not_add_the_fills_that_a_set_position_has(make_rig):
    rig = make_rig(limits={"position": 60})
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|{THEIRS}")
    rig.wait(1), adjust(rig, symbol="MSFT", set="-20"), rig.wait(1)
    rig.report("QF-1", f"150=F|39=1|17=E2|32=5|31=301|14=25|{THEIRS}")
    adopt(rig, cl_ord_id="QF-1")
    assert (rig.order().filled_qty, position(rig).net_qty) == (25, -25)
    rig.place("fits", symbol="MSFT", side="sell", qty="10")
    with pytest.raises(OverLimit):
        rig.place("over", symbol="MSFT", side="sell", qty="1")


def left_out(rig):
    """The quantities that a person was told to check."""
    return re.findall(r"positions adjust` with `--qty (.+?)`", " ".join(rig.alerts()))


def shows(rig, filled, terms=THEIRS):
    rig.serve(1, lambda question: rig.answer(question, f"39=1|14={filled}|6=300|{terms}"))


@pytest.mark.parametrize(
    ("before", "after", "net", "told"),
    [
        (None, None, -20, ["-30"]),
        ("150=0|39=0|14=0", None, -20, ["-30"]),
        ("150=F|39=1|32=30|31=300|14=30", None, -20, []),
        ("150=F|39=1|32=20|31=300|14=20", None, -20, ["-10"]),
        (None, "150=0|39=0|14=0", -50, []),
        (None, "150=F|39=1|32=5|31=300|14=25", -30, ["-20"]),
        ("150=F|39=1|32=20|31=300|14=20", "150=F|39=1|32=5|31=300|14=25", -30, []),
    ],
)
def test_fills_that_only_a_status_reply_shows(make_rig, before, after, net, told):
    rig = make_rig(limits={"position": 100})
    if before:
        rig.report("QF-1", f"{before}|{THEIRS}")
    rig.wait(1), adjust(rig, symbol="MSFT", set="-20", price="300"), rig.wait(1)
    if after:
        rig.report("QF-1", f"{after}|{THEIRS}")
    adopt(rig, cl_ord_id="QF-1", symbol="MSFT", side="sell", qty="50", price="300")
    rig.restart()
    rig.connect()
    shows(rig, 30)
    assert (rig.order().filled_qty, nets(rig), left_out(rig)) == (30, [net], told)
    assert position(rig).avg_cost == 300
    rig.reconnect()
    shows(rig, 40)
    assert (nets(rig), left_out(rig)) == ([net - 10], told)
    rig.place("fits", symbol="MSFT", side="sell", qty=str(100 + net - 20))
    with pytest.raises(OverLimit):
        rig.place("over", symbol="MSFT", side="sell", qty="1")


def test_a_position_that_was_never_set_gets_all_of_an_adopted_order(rig):
    adjust(rig, set="5"), rig.wait(1)
    adopt(rig, cl_ord_id="QF-1", symbol="MSFT", side="sell", qty="50", price="300")
    shows(rig, 30)
    assert (nets(rig), rig.alerts()) == ([5, -30], [])


@pytest.mark.parametrize(("given", "expected"), [({}, [95]), ({"account": "U1"}, [100, -25])])
def test_an_account_that_only_the_venue_names_is_the_default_one(rig, given, expected):
    trade(rig, "own", "buy", "10", "10", symbol="MSFT")
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|1=U1|{THEIRS}")
    rig.wait(1), adjust(rig, symbol="MSFT", set="100"), rig.wait(1)
    adopt(rig, cl_ord_id="QF-1", **given)
    rig.report("QF-1", f"150=F|39=1|17=E2|32=5|31=301|14=25|1=U1|{THEIRS}")
    assert (nets(rig), rig.order().account) == (expected, "U1")
    assert ("default_account" in rig.alert_codes()) == (not given)


def test_a_set_and_an_adoption_in_one_turn(rig):
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=301|14=20|{THEIRS}")
    item = adjustments.check(rig.config, "a", {"symbol": "MSFT", "set": "-20", "note": "x"})
    adjustments.adjust([item], rig.manager, rig.store.view, rig.engine.notes, rig.now)
    adopt(rig, cl_ord_id="QF-1")
    assert nets(rig) == [-20]


def test_a_resent_fill_from_before_a_set_is_not_added(rig):
    name = rig.working()
    rig.drop()
    rig.wait(1), (early := format_utc(rig.now.utc)), rig.wait(1)
    adjust(rig, set="30"), rig.wait(1)
    rig.log_on()
    rig.report(name, f"150=F|39=1|17=A|32=10|31=10|14=10|12=1|60={early}")
    rig.report(name, f"150=F|39=1|17=B|32=20|31=10|14=30|60={early}")
    rig.report(name, f"150=F|39=1|17=C|32=5|31=10|14=35|60={format_utc(rig.now.utc)}")
    assert (nets(rig), left_out(rig), position(rig).fees[0].amount) == ([35], ["10", "20"], 1)
    rig.report(name, "150=H|39=1|17=D|19=A|14=25")
    assert nets(rig) == [25]


@pytest.mark.parametrize("truth", ["150=4|39=4|14=0", "150=8|39=8|14=0|103=3", "150=I|39=2|14=100"])
def test_a_verdict_after_a_set_is_not_added_nor_taken_back(rig, truth):
    name = rig.place()
    rig.drop()
    rig.wait(1), adjust(rig, set="100"), rig.wait(1)
    rig.resolve(status="filled")
    assert (nets(rig), left_out(rig)) == ([100], ["100"])
    rig.connect()
    rig.report(name, truth)
    assert (rig.store.reader.by_key("k").resolution, nets(rig)) == (None, [100])


@pytest.mark.parametrize("is_queued", [False, True])
def test_an_order_that_was_followed_at_a_set_adds_all_that_comes_later(rig, is_queued):
    rig.drop() if is_queued else rig.working()
    rig.place()
    rig.wait(1), adjust(rig, set="100"), rig.wait(1)
    if not is_queued:
        rig.sync()
    rig.restart()
    rig.connect()
    local_time = format_utc(rig.now.utc - 5 * 3600)
    rig.report(rig.order().cl_ord_id, f"150=F|39=1|32=10|31=10|14=30|60={local_time}")
    assert (nets(rig), rig.alerts()) == ([130], [])


HOUR = 3600


def fill_as_of(rig, name, ago, fields="", zone=0, first_sent_ago=None):
    """A report that the venue makes by its own clock, now or again."""
    clock = rig.now.utc + rig.their_lead
    time = "" if ago is None else f"|60={format_utc(clock - ago + zone)}"
    again = "" if first_sent_ago is None else f"43=Y|122={format_utc(clock - first_sent_ago)}|"
    rig.says(f"35=8|{again}11={name}|{fields or FILL}{time}")


@pytest.mark.parametrize(
    ("lead", "zone"), [(0, 0), (-20, 0), (20, 0), (0, -5 * HOUR), (-20, 9 * HOUR), (0, 5.5 * HOUR)]
)
@pytest.mark.parametrize("age", [10, 24 * HOUR])
@pytest.mark.parametrize(
    ("ago", "first_sent_ago", "is_in_set"),
    [(3, 3, True), (None, 3, True), (3, None, True), (0, None, False), (None, None, False)],
)
def test_a_fill_is_dated_also_on_a_link_that_looks_well(
    rig, lead, zone, age, ago, first_sent_ago, is_in_set
):
    rig.their_lead = lead
    rig.wait(0.125), rig.reconnect()
    name = rig.working(tif="gtc")
    rig.set_clock(age), rig.reconnect(), rig.wait(1)  # it has worked that long
    adjust(rig, set="540"), rig.wait(0.01), rig.sync()
    fill_as_of(rig, name, ago, zone=zone, first_sent_ago=first_sent_ago)
    assert (nets(rig), left_out(rig)) == (([540], ["40"]) if is_in_set else ([580], []))


def test_a_report_that_was_held_up_on_its_way_is_dated_by_its_sending_time(rig):
    name = rig.working()
    rig.wait(10), adjust(rig, set="540"), rig.wait(1)
    rig.their_lead = -5
    rig.report(name, FILL)
    assert (nets(rig), left_out(rig)) == ([540], ["40"])


@pytest.mark.parametrize(("digits", "alerts"), [(17, []), (21, ["impossible_time"])])
def test_a_time_in_whole_seconds_or_from_before_the_order_loses_no_fill(rig, digits, alerts):
    name = rig.working()
    rig.wait(1.5), adjust(rig, set="500"), rig.wait(0.375)
    at = rig.now.utc if digits == 17 else rig.now.utc - 4
    rig.report(name, f"{FILL}|60={format_utc(at)[:digits]}")
    assert (nets(rig), rig.alert_codes()) == ([540], alerts)


@pytest.mark.parametrize("is_link_alive", [True, False])
def test_a_fill_with_no_time_is_later_only_if_the_link_outlived_the_set(rig, is_link_alive):
    name = rig.working()
    rig.wait(3), adjust(rig, set="540"), rig.wait(1)
    if is_link_alive:
        rig.sync()
    rig.reconnect()
    rig.report(name, "150=I|39=1|14=40|6=10")
    assert (nets(rig), left_out(rig)) == (([580], []) if is_link_alive else ([540], ["40"]))


def test_a_total_that_was_taken_for_later_is_put_right_by_its_fills(rig):
    name = rig.working()
    rig.report(name, "150=I|39=1|14=10|6=10")
    rig.wait(9), adjust(rig, set="540"), rig.wait(1), rig.sync()
    rig.report(name, "150=I|39=1|14=45|6=10")
    assert nets(rig) == [575]
    for _ in range(2):
        for exec_id, ago, qty, total in (("A", 9, 10, 10), ("B", 4, 30, 40), ("C", 0, 5, 45)):
            fill_as_of(rig, name, ago, f"150=F|39=1|17={exec_id}|32={qty}|31=10|14={total}")
    assert (nets(rig), left_out(rig)) == ([545], ["30"])


@pytest.mark.parametrize("has_later_fill", [False, True])
@pytest.mark.parametrize(("is_set_between", "net"), [(True, "1"), (False, "1.999")])
def test_a_coin_fee_that_comes_late_goes_with_its_fill(rig, has_later_fill, is_set_between, net):
    name = rig.working(symbol="ETH/USD", qty="3")
    steps = [
        lambda: adjust(rig, symbol="ETH/USD", set="1"),
        lambda: rig.report(name, "150=I|39=1|14=1|6=10"),
    ]
    for step in reversed(steps) if is_set_between else steps:
        rig.wait(2), step()
        if rig.take("1"):
            rig.sync()
    rig.wait(2)
    if has_later_fill:
        rig.report(name, "150=I|39=1|14=2|6=10")
    fill = "150=F|39=1|17=E|55=ETH/USD|32=1|31=10|14=1|12=0.001|13=3|479=ETH"
    fill_as_of(rig, name, 4 if is_set_between else 2, fill)
    assert (nets(rig), left_out(rig)) == ([D(net) + has_later_fill], [])
    assert position(rig).fees[0].amount == D("0.001")


def test_a_clock_that_is_set_back_after_a_set_loses_no_fill(rig):
    adjust(rig, set="100")
    rig.set_clock(-60)
    rig.their_lead = 60
    name = rig.working()
    rig.wait(61)
    rig.report(name, "150=F|39=1|32=10|31=10|14=30")
    assert (nets(rig), left_out(rig)) == ([130], [])


def test_two_venues_orders_with_one_cl_ord_id_are_both_adopted(rig):
    file = rig.folder / "fixsafe.toml"
    other = file.read_text().replace("broker", "other").replace("THEM", "OTHERS")
    file.write_text(f"{file.read_text()}\n{other}")
    rig.config = load_config(file)
    rig.restart()

    def fill(session, qty, total):
        report = ExecutionReport(ExecType.TRADE, OrdStatus.WORKING, Evidence(1, "8", "1"), "QF-1")
        report.exec_id, report.last_qty, report.cum_qty = f"E{total}", D(qty), D(total)
        rig.manager.accounts[session].handle(report, rig.now)
        rig.turn()

    terms = {"cl_ord_id": "QF-1", "symbol": "MSFT", "side": "buy", "qty": "50", "price": "1"}
    for session, qty in (("broker", 1), ("other", 2)):
        fill(session, qty, qty)
        adopt(rig, session, session=session, **terms)
    rig.restart()
    fill("broker", 10, 11), fill("other", 20, 22)
    assert [(one.key, one.filled_qty) for one in rig.store.reader.find("QF-1")] == [
        ("broker", 11),
        ("other", 22),
    ]
    with pytest.raises(WrongState, match="the order other has"):
        adopt(rig, "again", session="other", **terms)
    with pytest.raises(KeyConflict):
        adopt(rig, "broker", session="other", **terms)


def test_what_cannot_be_adopted(rig):
    rig.report("GONE", f"150=4|39=4|14=0|{THEIRS}")
    ours = rig.working("ours")
    terms = {"symbol": "AAPL", "side": "buy", "qty": "1", "price": "1"}
    for error, key, fields in (
        (WrongState, "k", {"cl_ord_id": "GONE"}),
        (NotFound, "k", {"cl_ord_id": "UNSEEN"}),
        (InvalidRequest, "k", {}),
        (WrongState, "k", {"cl_ord_id": ours, **terms}),
        (KeyConflict, "ours", {"cl_ord_id": "UNSEEN", **terms}),
    ):
        with pytest.raises(error):
            adopt(rig, key, **fields)


@pytest.mark.parametrize(
    ("fields", "instrument", "suffix"),
    [
        (
            "167=OPT|200=203003|205=5|202=310|201=0",
            Instrument(None, None, "OPT", expiry="20300305", strike=310, put_or_call="put"),
            None,
        ),
        ("167=FUT|200=203003", Instrument(security_type="FUT", expiry="203003"), None),
        ("167=CS|15=USD|207=XNAS|202=0|65=WI", None, "WI"),
    ],
)
def test_an_adopted_order_keeps_its_contract(rig, fields, instrument, suffix):
    rig.report("QF-1", f"150=F|39=1|17=E1|32=20|31=3|14=20|{THEIRS}|{fields}")
    adopt(rig, cl_ord_id="QF-1")
    assert (position(rig).instrument, position(rig).suffix) == (instrument, suffix)


@pytest.mark.parametrize(("left", "exec_id"), [(89, None), (88, "E2")])
def test_a_verdict_keeps_the_fill_that_the_venues_average_shows(rig, left, exec_id):
    name = rig.working(price="90")
    rig.report(name, "150=F|39=1|17=E2|32=10|31=88|14=20|6=88.5")
    rig.report(name, f"150=I|39=1|14=10|6={left}")
    rig.resolve(status="open", filled_qty="10")
    assert [(one.exec_id, one.price) for one in rig.order().fills] == [(exec_id, left)]
    assert position(rig).net_qty == 10 and position(rig).avg_cost in (left, None)
