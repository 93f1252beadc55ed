"""Selecting orders and positions by session, label, account, symbol and time."""

from datetime import date, datetime
from decimal import Decimal as D

import pytest

from fixsafe.errors import InvalidRequest
from fixsafe.orders.selection import ALL, PARAMETERS, parse_selection
from fixsafe.store import reader as reading
from tests.orders.test_books import adjust, trade

DAY = 86_400


def select(**fields):
    return parse_selection(fields)


def listed(rig, selection):
    return [order.key for order in rig.store.reader.newest(None, selection)]


def held(rig, **fields):
    rows = rig.store.reader.positions(select(**fields))
    return [(one.symbol, one.net_qty, one.avg_cost) for one in rows]


@pytest.mark.parametrize(
    ("fields", "keys"),
    [
        ({}, "abcd"),
        ({"label": "mm"}, "ab"),
        ({"label": "MM"}, ""),
        ({"label": "mm", "symbol": "msft"}, "b"),
        ({"account": "A", "session": "broker"}, "ac"),
        ({"since": "2030-03-05T12:00:02Z"}, "cd"),
        ({"since": date(2030, 3, 5), "until": "2030-03-05T13:00:02+01:00"}, "ab"),
        ({"since": "2030-03-06"}, ""),
    ],
)
def test_a_list_and_cancel_all_select_the_same(rig, fields, keys):
    for key, terms in (
        ("a", {"label": "mm", "account": "A"}),
        ("b", {"label": "mm", "symbol": "MSFT"}),
        ("c", {"label": "arb", "account": "A"}),
        ("d", {}),
    ):
        rig.working(key, **terms)
        rig.wait(1)
    assert listed(rig, select(**fields)) == list(keys)
    assert rig.manager.cancel_all(select(**fields), rig.now) == list(keys)
    assert b"arb" not in b"".join(message.raw for message in rig.wire)


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.parametrize("value", ["", " ", 0, False, [], datetime(2030, 1, 1)])  # noqa: DTZ001
def test_an_empty_or_odd_value_never_means_all(name, value):
    with pytest.raises(InvalidRequest, match=f"^{name}: "):
        select(**{name: value})


def test_a_selection_can_only_be_narrowed(rig):
    for label in ("a", "b", "c", None):
        rig.working(label or "none", label=label)
    assert listed(rig, ALL.within(None, {"a", "b"})) == ["a", "b"]
    assert listed(rig, select(label="a").within({"broker"}, {"a", "b"})) == ["a"]
    for nothing in (select(label="c").within(None, {"a"}), select(session="x").within({"y"}, None)):
        assert listed(rig, nothing) == rig.manager.cancel_all(nothing, rig.now) == []


def test_a_page_looks_at_a_bounded_number_and_misses_none(rig, monkeypatch):
    for number in range(8):
        rig.working(f"k{number}", label="rare" if number in (0, 7) else None)
    monkeypatch.setattr(reading, "PAGE_MAX", 3)
    pages = rig.store.reader.pages(select(label="rare"))
    assert [[order.key for order in page] for page in pages] == [["k0"], [], ["k7"]]
    assert [order.key for order in rig.store.reader.newest(1, select(label="rare"))] == ["k7"]


def test_since_skips_earlier_days_even_if_the_clock_was_set_back(make_rig, monkeypatch):
    rig = make_rig(ready=False, recovery={"max_age": 1})
    for key, step in (("a", 0), ("b", 0), ("c", 2 * DAY), ("d", -2 * DAY), ("e", 3 * DAY)):
        rig.set_clock(step)
        rig.place(key)
    assert listed(rig, select(since="2030-03-07")) == ["c", "e"]
    monkeypatch.setattr(reading, "PAGE_MAX", 1)
    assert rig.store.reader.page(select(since="2030-03-07T01:00Z"), limit=1).orders[0].key == "c"


@pytest.mark.parametrize("name", ["broker", "new"])
def test_a_renamed_session_has_its_earlier_orders(rig, name):
    trade(rig, "filled", "buy", "5", "10")
    rig.working("old")
    rig.configure(name="new")
    rig.restart()
    rig.place("later")
    assert listed(rig, select(session=name)) == ["filled", "old", "later"]
    assert held(rig, session=name) == [("AAPL", 5, 10)]
    assert rig.manager.cancel_all(select(session=name), rig.now) == ["old", "later"]


def test_a_labels_position_is_its_own_fills_and_adjustments(rig):
    trade(rig, "a", "buy", "100", "10", label="mm")
    trade(rig, "b", "buy", "100", "20", label="arb")
    trade(rig, "c", "buy", "7", "5", symbol="IBM")
    adjust(rig, "phone", qty="-40", price="11", label="mm")
    rig.place("doubtful", label="mm", side="sell", qty="3")
    rig.place("other", label="arb", symbol="MSFT")
    rig.restart()
    assert held(rig, symbol="aapl") == [("AAPL", 160, 15)]
    (part,) = rig.store.reader.positions(select(label="mm"))
    assert (part.label, part.net_qty, part.avg_cost, part.in_doubt_qty) == ("mm", 60, 10, -3)
    assert held(rig, label="arb") == [("AAPL", 100, 20), ("MSFT", 0, None)]
    assert held(rig, label="none") == held(rig, account="X") == []
    with pytest.raises(InvalidRequest, match="as of now"):
        held(rig, since="2030-01-01")


def test_setting_a_labels_part_moves_the_total_by_as_much(rig):
    adjust(rig, "a", set="100", price="10", label="mm")
    done = adjust(rig, "b", set="300", price="20", label="arb")
    assert (done.label, done.net_qty, held(rig)) == ("arb", 300, [("AAPL", 400, D("17.5"))])
    assert adjust(rig, "split", set="200", price="5", label="mm").qty == 100
    assert (held(rig, label="mm"), held(rig)) == ([("AAPL", 200, 5)], [("AAPL", 500, None)])
    adjust(rig, "whole", set="450", price="12")
    assert (held(rig, label="mm"), held(rig)) == ([("AAPL", 200, 5)], [("AAPL", 450, 12)])


@pytest.mark.parametrize(("label", "part", "whole"), [("mm", 40, 40), ("arb", 40, 80)])
def test_a_late_fill_is_in_the_part_that_was_set_since(rig, label, part, whole):
    x = rig.working(label="mm")
    rig.drop()
    rig.wait(1)
    adjust(rig, "set", set="40", label=label)
    rig.connect()
    rig.report(x, "150=F|39=1|32=40|31=10|14=40|60=20300305-12:00:00.500")
    assert (held(rig, label="mm")[0][1], held(rig)[0][1]) == (part, whole)
