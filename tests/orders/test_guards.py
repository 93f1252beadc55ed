"""The price band, the daily notional, accounts, limits by label, and changing limits in place."""

import random
from decimal import Decimal as D

import pytest

from fixsafe.config.tables import convert
from fixsafe.errors import ConfigError, OverLimit
from fixsafe.gateway import adjustments
from fixsafe.orders.limits import Limits
from fixsafe.orders.validation import parse_order
from fixsafe.store.snapshot import Snapshot
from tests.orders.test_books import adjust, trade
from tests.orders.test_limits import MARKET, refused
from tests.rig import ORDER

HOUR = 3600
BAND = {"price_band": 0.05, "symbols": {"AAPL": {"market_price": 187}}}
CALL = {"security_type": "OPT", "expiry": "20300419", "strike": "190.0", "put_or_call": "call"}


def set_limits(rig, **limits):
    rig.manager.each_account[0].set_limits(convert(limits, Limits), rig.now)


def allows(rig, **fields):
    params = parse_order(ORDER | fields)
    try:
        rig.manager.each_account[0].risk.check_new(params, rig.now)
    except OverLimit:
        return False
    return True


def has_reference(rig, price, **fields):
    """Under a band of 5%, the edges on both sides are those of this price."""
    width, tick = abs(D(price)) / 20, D("0.0001")
    edges = {"buy": (D(price) + width, tick), "sell": (D(price) - width, -tick)}
    return all(
        allows(rig, side=side, price=edge, **fields)
        and not allows(rig, side=side, price=edge + step, **fields)
        for side, (edge, step) in edges.items()
    )


def has_room(rig, notional, **fields):
    fields |= {"qty": "1"}
    return allows(rig, price=notional, **fields) and not allows(
        rig, price=D(notional) + D("0.01"), **fields
    )


def pass_time(rig, seconds):
    rig.restart(after=seconds)
    rig.connect()


class TestPriceBand:
    def test_it_refuses_only_a_price_through_the_reference(self, make_rig):
        rig = make_rig(limits=BAND)
        with pytest.raises(
            OverLimit, match=r"1872\.5 is above 196\.35, .*5% .* 187 .*market_price"
        ):
            rig.place(price="1872.5")
        assert has_reference(rig, 187) and not allows(rig, side="sell_short", price="18.7")
        assert allows(rig, price="1") and allows(rig, side="sell", price="9999")
        assert allows(rig, **MARKET) and not rig.sent("D")

    def test_without_a_reference_it_says_what_to_set(self, make_rig):
        with pytest.raises(
            OverLimit, match=r'set sessions\.broker\.limits\.symbols\."IBM"\.market'
        ):
            make_rig(limits=BAND).place(symbol="IBM")

    @pytest.mark.parametrize("restart", [False, True])
    def test_it_follows_fills_busts_and_corrections(self, make_rig, restart):
        def after(name, report, price):
            rig.wait(1)
            rig.report(name, report)
            if restart:
                pass_time(rig, 0)
            assert has_reference(rig, price)

        rig = make_rig(limits=BAND)
        a, b = rig.working("a", price="190"), rig.working("b", price="190", account="B")
        after(a, "150=F|39=1|17=A1|32=10|31=180|14=10", 180)
        after(b, "150=F|39=1|17=B1|32=10|31=170|14=10", 170)
        after(a, "150=F|39=1|17=A2|32=10|31=16|14=20", 16)
        after(a, "150=H|39=1|19=A2|14=10", 170)
        after(a, "150=G|39=1|19=A1|32=10|31=181|14=10", 170)
        after(b, "150=H|39=0|14=0", 181)  # it names no fill
        after(a, "150=H|39=0|19=A1|14=0", 187)

    def test_a_fill_that_is_reported_late_is_not_the_last(self, rig):
        late = rig.working("late")
        trade(rig, "k", "buy", "1", "20")
        rig.report(late, "150=F|39=2|32=100|31=10|14=100|60=20300305-11:00:00")
        rig.configure(name="renamed", limits={"price_band": 0.05})
        rig.restart()
        assert has_reference(rig, 20)

    def test_contracts_under_one_symbol_have_their_own(self, make_rig):
        rig = make_rig(limits=BAND)
        trade(rig, "share", "buy", "1", "190")
        with pytest.raises(OverLimit, match=r'option_prices\."20300419 190 call"$'):
            rig.place(instrument=CALL)
        prices = {"market_price": 187, "option_prices": {"20300419 190 call": 5}}
        set_limits(rig, price_band=0.05, symbols={"AAPL": prices})
        assert has_reference(rig, 5, instrument=CALL)
        june, july = ({"security_type": "FUT", "expiry": month} for month in ("203006", "203007"))
        trade(rig, "call", "buy", "1", "4", instrument=CALL)
        trade(rig, "june", "buy", "1", "195", instrument=june)
        for price, instrument in ((190, None), (4, CALL), (195, june), (187, july)):
            assert has_reference(rig, price, instrument=instrument)

    def test_negative_prices(self, make_rig):
        limits = {"price_band": 0.05, "symbols": {"AAPL": {"market_price": -2}}}
        rig = make_rig(limits=limits, venue={"signed_prices": True})
        assert has_reference(rig, -2)
        trade(rig, "k", "buy", "1", "-3")
        assert has_reference(rig, -3)

    def test_a_stop_limit_is_held_against_where_it_triggers(self, make_rig):
        rig = make_rig(limits=BAND)
        assert allows(rig, stop_price="200", price="210")
        assert allows(rig, side="sell", stop_price="100", price="95")
        assert not allows(rig, stop_price="200", price="210.01")
        assert not allows(rig, side="sell", stop_price="100", price="94")
        assert not allows(rig, stop_price="20", price="200")
        rig.working(stop_price="200", price="210")
        refused("price_band", rig.replace, stop_price="190")

    def test_a_replace_is_checked_unless_it_backs_off(self, make_rig):
        rig = make_rig(limits=BAND)
        rig.working(price="190")
        refused("price_band", rig.replace, price="1900")
        trade(rig, "fall", "buy", "1", "100")
        refused("price_band", rig.replace, qty="101")
        assert rig.replace(qty="50", price="150")
        refused("price_band", rig.replace, key="back", price="190")

    def test_a_symbols_band_replaces_the_sessions_and_a_labels_is_on_top(self, make_rig):
        symbols = {"AAPL": {"market_price": 100, "price_band": 2}}
        labels = {"mm": {"price_band": 0.05}, "*": {}}
        rig = make_rig(limits={"price_band": 0.01, "symbols": symbols, "labels": labels})
        assert allows(rig, price="300") and has_reference(rig, 100, label="mm")


class TestDailyNotional:
    @pytest.mark.parametrize("restart", [False, True])
    def test_it_counts_fills_working_orders_and_doubt_on_both_sides(self, make_rig, restart):
        rig = make_rig(limits={"daily_notional": 5000})
        trade(rig, "sold", "sell", "100", "9")
        x = rig.working("part")
        rig.report(x, "150=F|39=1|17=E1|32=40|31=8|14=40")
        rig.place("doubtful", symbol="IBM")
        if restart:
            pass_time(rig, 1)
        assert has_room(rig, 5000 - 900 - 320 - 600 - 1000)
        refused("daily_notional", rig.place, "over", qty="219")
        rig.report(x, "150=4|39=4|14=40")
        assert has_room(rig, 5000 - 900 - 320 - 1000)
        rig.report(x, "150=H|39=4|19=E1|14=0")
        assert has_room(rig, 5000 - 900 - 1000)

    @pytest.mark.parametrize(
        ("schedule", "hours"), [({}, 12), ({"zone": "America/New_York", "day_rolls": "17:00"}, 10)]
    )
    def test_a_new_day_frees_the_fills_alone(self, make_rig, schedule, hours):
        rig = make_rig(limits={"daily_notional": 5000}, schedule=schedule)
        x = rig.working(tif="gtc")
        rig.report(x, "150=F|39=1|17=E1|32=40|31=10|14=40")
        rig.set_clock(hours * HOUR - 1)
        assert has_room(rig, 4000)
        rig.set_clock(1)
        assert has_room(rig, 4400)
        trade(rig, "today", "buy", "100", "10")
        rig.report(x, "150=H|39=0|19=E1|14=0")  # yesterday's, so it only works again
        assert has_room(rig, 3000)
        rig.restart()
        assert has_room(rig, 3000)

    def test_it_is_right_when_first_set_in_mid_day_and_reads_no_order(self, rig, monkeypatch):
        trade(rig, "yesterday", "buy", "7", "10")
        pass_time(rig, 24 * HOUR)
        trade(rig, "a", "buy", "100", "10")
        trade(rig, "b", "buy", "1", "3", instrument=CALL)
        rig.configure(name="new", limits={"daily_notional": 5000, "multipliers": {"OPT": 100}})
        monkeypatch.delattr(Snapshot, "order")
        rig.restart()
        assert has_room(rig, 3700)

    def test_a_new_day_rolls_forgets_no_fill_of_its_day(self, rig):
        trade(rig, "before", "buy", "100", "10")
        pass_time(rig, 11 * HOUR)
        trade(rig, "evening", "buy", "10", "10")
        pass_time(rig, 2 * HOUR)
        rig.configure(
            limits={"daily_notional": 5000}, schedule={"zone": "UTC", "day_rolls": "22:00"}
        )
        rig.restart()
        assert not allows(rig, qty="1", price="4901")

    def test_what_cannot_be_valued_refuses_and_says_what_to_set(self, rig):
        trade(rig, "option", "buy", "1", "3", instrument=CALL)
        rig.report(rig.place("market", symbol="IBM", **MARKET), "150=F|39=2|32=100|14=100")
        limits = {"daily_notional": 5000}
        for advice, more in (
            ("earlier order .*multipliers.OPT", {"multipliers": {"OPT": 100}}),
            ('earlier order .*"IBM".market_price', {"symbols": {"IBM": {"market_price": 2}}}),
        ):
            set_limits(rig, **limits)
            with pytest.raises(OverLimit, match=advice):
                rig.place()
            limits |= more
        set_limits(rig, **limits)
        assert has_room(rig, 4500)
        refused("daily_notional", rig.place, **MARKET)
        refused("daily_notional", rig.place, instrument={"security_type": "FUT"})

    def test_a_fill_without_a_price_counts_at_its_limit(self, make_rig):
        rig = make_rig(limits={"daily_notional": 5000})
        rig.place()
        rig.restart()
        rig.resolve(status="filled")
        assert has_room(rig, 4000)

    def test_a_fill_counts_although_its_position_had_it_already(self, make_rig):
        rig = make_rig(limits={"daily_notional": 5000})
        x = rig.working()
        rig.drop()
        rig.wait(1)
        adjust(rig, set="100", price="10")
        rig.connect()
        rig.report(x, "150=F|39=2|32=100|31=9|14=100|60=20300305-12:00:00.500")
        assert rig.store.reader.positions()[0].net_qty == 100 and has_room(rig, 4100)

    def test_a_replace_counts_by_the_terms_that_it_can_lead_to(self, make_rig):
        rig = make_rig(limits={"daily_notional": 1500})
        x = rig.working()
        refused("daily_notional", rig.replace, qty="151")
        y = rig.replace(qty="240", price="5")
        assert has_room(rig, 300)
        refused("daily_notional", rig.replace, key="r2", price="7")
        rig.says(f"35=9|11={y}|41={x}|39=0|434=2")
        assert has_room(rig, 500)
        set_limits(rig, daily_notional=1)
        assert rig.replace(key="smaller", qty="50")

    def test_a_symbol_and_a_label_have_their_own(self, make_rig):
        labels = {"mm": {"daily_notional": 1200}, "*": {}}
        symbols = {"IBM": {"daily_notional": 1100}}
        rig = make_rig(limits={"daily_notional": 5000, "symbols": symbols, "labels": labels})
        trade(rig, "a", "buy", "100", "10", symbol="IBM")
        trade(rig, "b", "buy", "100", "10", label="mm")
        assert has_room(rig, 100, symbol="IBM") and has_room(rig, 200, label="mm")
        assert has_room(rig, 3000)


def test_accounts(make_rig):
    rig = make_rig(limits={"accounts": ["A", "B"]})
    for account in (None, "C", "a"):
        refused("accounts", rig.place, account=account)
    rig.working(account="B")
    rig.configure(account="B", limits={"accounts": ["A"]})
    pass_time(rig, 0)
    refused("accounts", rig.place, "by-default")
    refused("accounts", rig.replace, qty="101")
    assert rig.replace(qty="99") and rig.place("named", account="A")
    set_limits(rig, labels={"mm": {"accounts": ["A"]}, "*": {}})
    refused("accounts", rig.place, "labeled", label="mm")
    assert rig.place("by-default")


class TestLabels:
    @pytest.mark.parametrize("restart", [False, True])
    def test_a_label_has_its_own_position_within_the_sessions(self, make_rig, restart):
        labels = {"mm": {"position": 150}, "arb": {"position": 500}}
        rig = make_rig(limits={"position": 300, "labels": labels})
        trade(rig, "a", "buy", "100", "10", label="mm")
        adjust(rig, qty="20", label="mm")
        rig.working("b", label="arb")
        if restart:
            rig.restart()
        for label, room in (("mm", 30), ("arb", 80)):
            assert allows(rig, label=label, qty=room) and not allows(rig, label=label, qty=room + 1)

    def test_its_other_bounds(self, make_rig):
        table = {"order_qty": 100, "order_notional": 1000, "open_orders": 2}
        rig = make_rig(limits={"labels": {"mm": table | {"symbols": {"IBM": {"order_qty": 1}}}}})
        with pytest.raises(OverLimit, match=r'limits\.labels\."mm"\.order_qty'):
            rig.place(label="mm", qty="101")
        refused("order_notional", rig.place, label="mm", price="11")
        refused("order_qty", rig.place, label="mm", symbol="IBM")
        rig.working(label="mm"), rig.working("second", label="mm")
        refused("order_qty", rig.replace, qty="101")
        refused("open_orders", rig.place, "third", label="mm")

    def test_a_missing_or_misspelt_label_evades_nothing(self, make_rig):
        rig = make_rig(limits={"labels": {"mm": {"position": 1}}})
        for label in (None, "nm", "MM"):
            refused("label", rig.place, label=label)
        set_limits(rig, labels={"mm": {"position": 1}, "*": {"position": 250}})
        refused("label", rig.place, label="MM")
        trade(rig, "a", "buy", "100", "10", label="nm")
        assert rig.place("b")
        refused("position", rig.place, "c", label="mn")


def test_the_rate_changes_in_place(make_rig):
    rig = make_rig(limits={"rate": 1}, recovery={"ack_timeout": 99})
    for number in range(5):
        rig.place(f"k{number}")
    for _ in range(3):
        set_limits(rig, rate=1)
        rig.turn()
    assert len(rig.sent("D")) == 1
    set_limits(rig)
    rig.turn()
    assert len(rig.sent("D")) == 5


@pytest.mark.parametrize("seed", range(8))
def test_limits_that_are_set_in_mid_turn_agree_with_the_orders(make_rig, seed):
    limits = {"daily_notional": 10**6, "labels": {"mm": {"position": 1000}, "*": {}}}
    rig, draw, adjusted = make_rig(recovery={"ack_timeout": 99}), random.Random(seed), 0

    def act(step):
        nonlocal adjusted
        order = rig.order(f"k{draw.randrange(step + 1)}")
        name, cum = order.cl_ord_id, order.filled_qty
        match draw.choice(["fill", "fill", "cancel", "bust", "adjust"]):
            case "fill" if cum < order.qty:
                fill = f"32=10|31={draw.randint(5, 9)}|14={cum + 10}"
                rig.report(name, f"150=F|39={1 if cum + 10 < order.qty else 2}|{fill}")
            case "cancel":
                rig.report(name, f"150=4|39=4|14={cum}")
            case "bust" if order.fills:
                rig.report(name, f"150=H|39=4|19={order.fills[0].exec_id}|14={cum - 10}")
            case "adjust":
                fields = {"symbol": "AAPL", "note": "x", "qty": 3, "label": "mm"}
                item, notes = adjustments.check(rig.config, f"a{step}", fields), rig.engine.notes
                adjustments.adjust([item], rig.manager, rig.store.view, notes, rig.now)
                adjusted += 3

    def room():
        orders = rig.store.reader.newest(None)
        left = {one.key: 0 if one.reached("done") else one.qty - one.filled_qty for one in orders}
        filled = sum(fill.qty * fill.price for one in orders for fill in one.fills)
        long = sum(one.filled_qty + left[one.key] for one in orders if one.label == "mm")
        return 10**6 - filled - 10 * sum(left.values()), 1000 - long - adjusted

    for step in range(20):
        rig.working(f"k{step}", qty="20", label=draw.choice(["mm", "other", None]))
        rig.turn = lambda: None  # so that the limits are set before the commit
        act(step)
        if step == 0 or draw.random() < 0.5:
            set_limits(rig, **limits)
        del rig.turn
        rig.turn()
        notional, qty = room()
        assert has_room(rig, notional)
        assert [allows(rig, label="mm", qty=qty + more) for more in (0, 1)] == [True, False]


@pytest.mark.parametrize("limit", ["order_notional", "daily_notional"])
def test_a_low_limit_does_not_make_a_sell_small(make_rig, limit):
    rig = make_rig(limits={limit: 5000})
    rig.report(rig.place("first", qty="1", price="100"), "150=F|39=2|37=V|32=1|31=100|14=1")
    assert allows(rig, side="sell", qty="40", price="1")
    assert not allows(rig, side="sell", qty="900", price="1")


@pytest.mark.parametrize("tags", [{78: "1", 79: "A2"}, {453: "1", 448: "A2", 447: "D", 452: "024"}])
def test_tags_name_no_account_that_is_not_allowed(make_rig, tags):
    rig = make_rig(limits={"accounts": ["A1"]}, account="A1")
    assert allows(rig, account="A1", tags={453: "1", 448: "ANN", 447: "D", 452: "12"})
    assert not allows(rig, account="A1", tags=tags)
    rig.working()
    with pytest.raises(OverLimit, match="A2"):
        rig.replace(tags=tags)


def test_a_wrong_limit_is_named_with_its_label():
    with pytest.raises(ConfigError, match=r"labels\['second'\]"):
        convert({"labels": {"first": {"order_qty": 1}, "second": {"price_band": 5}}}, Limits)
