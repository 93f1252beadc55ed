import sys

import pytest

from fixsafe.errors import ConfigError, Halted, OverLimit
from fixsafe.orders.selection import Selection
from fixsafe.orders.validation import parse_order
from tests.rig import ORDER

MARKET = {"type": "market", "price": None}


def refused(name, act, *arguments, **fields):
    with pytest.raises(OverLimit, match=f"^{name}: .*sessions.broker.limits"):
        act(*arguments, **fields)


def test_quantity_with_a_symbols_own_limit(make_rig):
    rig = make_rig(limits={"order_qty": 100, "symbols": {"MSFT": {"order_qty": "0.5"}}})
    assert rig.place("a")
    refused("order_qty", rig.place, "b", qty="100.01")
    refused("order_qty", rig.place, "b", symbol="MSFT", qty="1")
    assert len(rig.sent("D")) == 1


def test_notional(make_rig):
    symbols = {"ES": {"multiplier": 50}, "IBM": {"market_price": 20}}
    rig = make_rig(limits={"order_notional": 1000, "symbols": symbols})
    assert rig.place("a") and rig.place("b", symbol="IBM", qty="50", **MARKET)
    for fields in (
        {"price": "10.01"},
        MARKET | {"qty": "1"},
        {"type": "stop", "price": None, "stop_price": "1"},
        {"symbol": "ES", "qty": "3"},
        MARKET | {"symbol": "IBM", "qty": "51"},
        {"symbol": "IBM", "side": "sell", "price": "0.01"},
    ):
        refused("order_notional", rig.place, "c", **fields)


def test_open_orders_and_a_repeated_key(make_rig):
    rig = make_rig(limits={"open_orders": 2, "symbols": {"AAPL": {"open_orders": 1}}})
    x = rig.working("a")
    refused("open_orders", rig.place, "b")
    rig.place("b", symbol="MSFT")
    refused("open_orders", rig.place, "c", symbol="IBM")
    assert rig.place("a") == x
    rig.report(x, "150=4|39=4|14=0")
    assert rig.place("c")


def test_position_counts_fills_working_orders_and_doubt(make_rig):
    rig = make_rig(limits={"position": 300})
    rig.report(rig.working("filled"), "17=E1|150=F|39=2|32=100|31=10|14=100")
    x = rig.working("working")
    rig.report(x, "150=F|39=1|32=30|31=10|14=30")
    rig.place("doubtful")
    rig.restart()
    refused("position", rig.place, "d", qty="1")
    rig.place("sell", side="sell", qty="430")
    refused("position", rig.place, "d", qty="1")  # the sell may never fill
    refused("position", rig.place, "d", side="sell_short", qty="1")
    rig.resolve("doubtful", status="not_placed")
    rig.place("d", qty="100")
    rig.log_on()
    rig.report(rig.order("filled").cl_ord_id, "19=E1|150=H|39=4|14=0")
    rig.place("e", qty="100")
    refused("position", rig.place, "f", qty="1")


def test_accounts_do_not_offset_each_other(make_rig):
    rig = make_rig(limits={"position": 100})
    rig.report(rig.working("a", side="sell", account="A"), "150=F|39=2|32=100|31=10|14=100")
    rig.place("b", account="B")
    refused("position", rig.place, "c", account="C", qty="1")
    assert rig.place("c", account="A")


def test_orders_of_one_turn_count_against_each_other(make_rig):
    rig = make_rig(limits={"position": 150})
    rig.manager.place("a", parse_order(ORDER), rig.now, rig.now)
    refused("position", rig.place, "b")


def count_calls(act):
    """Of Python and C functions alike."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        act()
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("restart", [False, True])
def test_a_position_check_costs_the_same_however_many_series_were_traded(make_rig, restart):
    def option(strike):
        return ORDER | {"qty": "1", "instrument": {"security_type": "OPT", "strike": str(strike)}}

    def cost_after(series):
        rig = make_rig(limits={"position": series + 1})
        for strike in range(1, series + 1):
            rig.report(rig.place(f"k{strike}", **option(strike)), "150=F|39=2|32=1|31=10|14=1")
        if restart:
            rig.restart()
        order = parse_order(option(9999))
        cost = count_calls(lambda: rig.manager.place("last", order, rig.now, rig.now))
        refused("position", rig.place, "over", **option(9998))  # so every series was counted
        return cost

    cost_after(1)  # fills the caches
    assert cost_after(200) == cost_after(2)


def test_replaces(make_rig):
    rig = make_rig(limits={"order_qty": 200, "order_notional": 2000, "position": 250})
    rig.working("k"), rig.working("other")
    refused("order_qty", rig.replace, qty="201")
    refused("order_notional", rig.replace, price="21")
    refused("position", rig.replace, qty="151")
    rig.replace(qty="150")
    refused("order_notional", rig.replace, key="r2", price="14")
    refused("position", rig.place, "third", qty="1")


def test_an_order_over_a_lowered_limit_can_still_shrink(rig):
    rig.working()
    rig.configure(limits={"order_qty": 10, "order_notional": 1, "position": 10})
    rig.restart()
    rig.connect()
    assert rig.replace(qty="50")


@pytest.mark.parametrize(
    "limits",
    [
        {"order_qty": -1},
        {"position": "NaN"},
        {"rate": 0},
        {"qty": 1},
        {"price_band": 5},
        {"accounts": []},
        {"daily_notional": -1},
        {"labels": {"a b": {}}},
        {"labels": {"a": {"rate": 1}}},
        {"symbols": {"A": {"market_price": 0}}},
    ],
)
def test_a_wrong_limit_is_named(make_rig, limits):
    with pytest.raises(ConfigError, match=f"limits.*{next(iter(limits))}"):
        make_rig(limits=limits)


@pytest.mark.parametrize("rate", [1, 5, 50])
def test_no_second_holds_more_than_the_rate(make_rig, rate):
    rig = make_rig(limits={"rate": rate}, recovery={"ack_timeout": 99})
    for number in range(3 * rate):
        rig.place(f"k{number}")
    rig.wait(4)
    orders = [rig.store.reader.by_key(f"k{number}") for number in range(3 * rate)]
    times = [order.chain[0].attempts[0].at.monotonic for order in orders]
    assert times == sorted(times)
    assert all(later - earlier > 1 for earlier, later in zip(times, times[rate:], strict=False))


def test_cancels_go_first_and_what_waits_too_long_never_goes(make_rig):
    rig = make_rig(limits={"rate": 1}, recovery={"max_age": 3, "ack_timeout": 99})
    rig.working()
    for number in range(5):
        rig.place(f"k{number}")
    rig.cancel()
    rig.wait(10)
    assert [message.type for message in rig.take()] == ["F", "D"]
    assert (rig.status("k4"), rig.why("k4")) == ("not_placed", "stale")


class TestHalt:
    def halt(self, rig):
        rig.manager.halt("bad prices", rig.now)
        rig.turn()

    def test_it_survives_a_crash_and_lets_only_cancels_out(self, rig):
        x = rig.working("working")
        rig.working("repriced")
        rig.place("absent", symbol="IBM")
        rig.drop()
        rig.place("queued"), rig.replace("repriced", price="11")
        self.halt(rig)
        rig.restart()
        rig.take()
        rig.connect(ask_from=rig.sent("D")[-1].get(34))
        with pytest.raises(Halted, match="bad prices"):
            rig.place("new")
        with pytest.raises(Halted):
            rig.replace("working", price="11")
        assert rig.place("working") == x
        rig.cancel("working")
        absent = rig.order("absent").cl_ord_id
        rig.serve(15, lambda q: rig.not_found(q) if q.get(11) == absent else rig.answer(q, "39=0"))
        assert (len(rig.sent("D")), rig.sent("G"), bool(rig.sent("F"))) == (3, [], True)

        rig.manager.resume(False, rig.now)
        rig.turn()
        assert sorted(message.type for message in rig.take("D", "G")) == ["D", "D", "G"]
        halts = [event.halted for event in rig.store.reader.events(0) if event.type == "halt"]
        assert halts == [True, False]

    def test_what_it_holds_back_still_expires(self, make_rig):
        rig = make_rig(ready=False)
        rig.place()
        self.halt(rig)
        rig.connect()
        rig.wait(31)
        assert (rig.status(), rig.sent("D")) == ("not_placed", [])


def test_cancel_all(rig):
    rig.working("a"), rig.working("b", symbol="MSFT"), rig.place("sent")
    rig.has_room = False
    rig.place("queued")
    rig.has_room = True
    assert rig.manager.cancel_all(Selection(symbol="AAPL"), rig.now) == ["a", "sent", "queued"]
    rig.turn()
    assert ([message.type for message in rig.take("F")], rig.status("queued")) == (
        ["F"] * 2,
        "canceled",
    )
    assert rig.order("b").pending is None


@pytest.mark.parametrize("spelling", [str.lower, "{} ".format, " {}".format])
def test_another_spelling_of_a_symbol_slips_past_no_limit(make_rig, spelling):
    rig = make_rig(limits={"position": 100, "symbols": {"MSFT": {"order_qty": 1}}})
    refused("symbol", rig.place, "a", symbol=spelling("MSFT"))
    assert rig.place("b", symbol="IBM")
    refused("position", rig.place, "c", symbol=spelling("IBM"), qty="1")
