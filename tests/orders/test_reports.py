"""The rows of the order-state table that need no request of ours."""

import random
from decimal import Decimal

import pytest


def fills(rig):
    return [(fill.exec_id, fill.qty, fill.price) for fill in rig.order().fills]


def position(rig):
    return rig.store.reader.positions()[0].net_qty


@pytest.fixture
def filled(rig):
    x = rig.working()
    rig.report(x, "17=E1|150=F|39=1|32=60|31=10|14=60|151=40")
    rig.report(x, "17=E2|150=F|39=2|32=40|31=9|14=100|151=0")
    return x


def test_fills_add_up(rig, filled):
    assert (rig.status(), rig.order().avg_price, position(rig)) == ("filled", Decimal("9.6"), 100)
    assert fills(rig) == [("E1", 60, 10), ("E2", 40, 9)]


def test_case_18_one_fill_by_three_roads(rig):
    x = rig.working()
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=1|14=40|6=9.5|151=60")
    assert fills(rig) == [(None, 40, Decimal("9.5"))]
    assert rig.order().fills[0].inferred
    rig.report(x, "17=E7|150=F|39=1|32=40|31=9.5|14=40")
    rig.restart()
    rig.connect()
    rig.report(x, "97=Y|17=E7|150=F|39=1|32=40|31=9.5|14=40")
    assert (fills(rig), position(rig)) == ([("E7", 40, Decimal("9.5"))], 40)


def test_fills_in_any_order_and_any_number_of_times(make_rig):
    chance = random.Random(1)
    reports = [f"17=E{n}|150=F|39={1 + (n == 5)}|32=20|31=10|14={20 * n}" for n in range(1, 6)]
    for _ in range(10):
        rig = make_rig()
        x = rig.working()
        for report in chance.sample(reports * 2, 10):
            before = rig.order().filled_qty
            rig.report(x, report)
            assert before <= rig.order().filled_qty == sum(qty for _, qty, _ in fills(rig))
        assert (rig.status(), len(fills(rig)), position(rig)) == ("filled", 5, 100)


def test_a_status_reply_with_an_old_exec_id_is_read(rig):
    x = rig.working()
    rig.report(x, "17=E1|150=F|39=1|32=60|31=10|14=60")
    rig.report(x, "17=E1|150=I|39=4|32=60|31=10|14=60")
    assert (rig.status(), position(rig)) == ("canceled", 60)


def test_nothing_moves_back(rig, filled):
    rig.report(filled, "150=0|39=0|14=0|151=100")
    rig.report(filled, "150=I|39=1|14=60|151=40")
    assert (rig.status(), position(rig)) == ("in_doubt", 100)
    rig.answer(rig.take("H")[0], "39=2|14=100|151=0")
    assert (rig.status(), rig.alert_codes()) == ("filled", ["total_too_low"])


def test_an_old_id_does_not_come_back(rig):
    x, y = rig.working(), rig.replace(price="11")
    rig.report(y, f"41={x}|150=5|39=0|14=0|37=NEW")
    rig.report(x, "150=I|39=4|44=10|14=0|37=V-k")
    order = rig.order()
    assert (order.status, order.cl_ord_id, order.price, order.order_id) == ("open", y, 11, "NEW")


def test_a_duplicate_reject_describes_the_first_order(rig):
    x = rig.place()
    rig.report(x, "150=8|103=6|39=1|38=100|14=10|151=90|37=V")
    assert (rig.status(), position(rig)) == ("partially_filled", 10)


def test_a_resend_may_be_answered_by_a_status_report(rig):
    x = rig.place()
    rig.lose_last()
    rig.serve(11)
    rig.report(x, "17=0|150=I|39=0|14=0|37=V")
    assert rig.status() == "open"


@pytest.mark.parametrize("ack", ["150=0|39=0", "150=A|39=A"])
def test_a_reject_after_an_ack(rig, ack):
    x = rig.place()
    rig.report(x, f"{ack}|14=0|37=V")
    rig.report(x, "150=8|39=8|58=The exchange said no")
    rig.report(x, f"97=Y|{ack}|14=0|37=V")
    assert (rig.status(), rig.order().reason) == ("rejected", "The exchange said no")


def test_an_unsolicited_cancel(rig):
    rig.report(rig.working(), "150=4|39=4|378=8|14=0|58=Halted")
    assert (rig.status(), rig.order().reason) == ("canceled", "Halted")


def test_a_restatement_changes_the_terms_and_the_order_id(rig):
    x = rig.working()
    rig.report(x, "150=D|39=0|378=5|38=80|44=10|14=0|151=80|37=W")
    rig.cancel()
    assert (rig.order().qty, rig.sent("F")[0].get(37)) == (80, "W")
    assert rig.store.reader.find("W")[0].key == "k"


@pytest.mark.parametrize(("qty", "cum", "price"), [(200, 80, 5), (50, 20, 20)])
def test_a_split_rescales(rig, qty, cum, price):
    x = rig.working(tif="gtc")
    rig.report(x, "17=E1|150=F|39=1|32=40|31=10|14=40")
    rig.report(x, f"150=D|39=1|378=0|38={qty}|44={price}|14={cum}|6={price}|151={qty - cum}")
    order = rig.order()
    assert (order.qty, order.filled_qty, order.avg_price) == (qty, cum, price)
    assert sum(fill.qty for fill in order.fills) == position(rig) == cum


@pytest.mark.parametrize("form", ["150=H", "20=1|150=1"])
def test_a_bust_reopens_a_filled_order(rig, filled, form):
    rig.restart()
    rig.connect()
    bust = f"17=B1|19=E2|{form}|39=1|32=0|14=60|151=40"
    rig.report(filled, bust)
    assert (rig.status(), fills(rig), position(rig)) == ("partially_filled", [("E1", 60, 10)], 60)
    rig.report(filled, "97=Y|17=E2|150=F|39=2|32=40|31=9|14=100|151=0")
    rig.report(filled, "97=Y|17=0|150=I|39=2|14=100|151=0")
    assert (rig.status(), position(rig)) == ("partially_filled", 60)
    rig.report(filled, "17=E3|150=F|39=2|32=40|31=8|14=100|151=0")
    rig.report(filled, f"97=Y|{bust}")
    assert (rig.status(), position(rig)) == ("filled", 100)


@pytest.mark.parametrize("earlier", ["150=D|39=0|378=1|14=0", "19=E1|150=H|39=0|14=0|151=100"])
def test_an_unseen_fill_counts_though_it_is_marked_as_a_repeat(rig, earlier):
    x = rig.working(tif="gtc")
    if "150=H" in earlier:
        rig.report(x, "17=E1|150=F|39=1|32=10|31=10|14=10")
    rig.report(x, earlier)
    rig.report(x, "97=Y|17=E2|150=F|39=2|32=100|31=10|14=100|151=0")
    assert (rig.status(), fills(rig)) == ("filled", [("E2", 100, 10)])


@pytest.mark.parametrize(
    "old",
    ["17=C1|19=E1|150=G|39=1|32=60|31=11|14=60|151=40", "17=0|150=D|39=0|38=500|14=0|151=500"],
)
def test_an_old_adjustment_does_not_undo_later_fills(rig, filled, old):
    rig.report(filled, f"97=Y|{old}")
    assert (rig.status(), rig.order().qty, position(rig)) == ("filled", 100, 100)


def test_fills_that_exceed_the_venues_total_raise_an_alert(rig, filled):
    rig.report(filled, "17=OTHER|37=TWIN|150=F|39=2|32=100|31=10|14=100")
    assert rig.alert_codes() == ["fills_exceed_total"] and "by 100" in rig.alerts()[0]


def test_a_report_for_the_other_side_is_not_booked(rig):
    rig.report(rig.working(), "150=F|39=2|54=2|32=100|31=10|14=100")
    assert (rig.status(), rig.alert_codes()) == ("open", ["other_side"])
    assert len(rig.store.reader.foreign()) == 1


def test_a_bust_of_a_fill_that_was_only_inferred(rig):
    x = rig.working()
    rig.report(x, "150=I|39=1|14=40")
    rig.report(x, "17=B1|19=E1|150=H|39=0|14=0|151=100")
    rig.report(x, "17=E1|150=F|39=1|32=40|31=10|14=40")
    assert (rig.status(), fills(rig)) == ("open", [])


@pytest.mark.parametrize("form", ["150=G", "20=2|150=2"])
def test_corrections_chain(rig, filled, form):
    rig.report(filled, f"17=C1|19=E2|{form}|39=1|32=30|31=9|14=90|151=10")
    rig.restart()
    rig.connect()
    rig.report(filled, f"17=C2|19=C1|{form}|39=1|32=30|31=7|14=90|151=10")
    assert (rig.status(), fills(rig)) == ("partially_filled", [("E1", 60, 10), ("E2", 30, 7)])
    assert (rig.order().avg_price, position(rig)) == (9, 90)


def test_a_bust_after_a_cancel(rig):
    x = rig.working()
    rig.report(x, "17=E1|150=F|39=1|32=60|31=10|14=60")
    y = rig.cancel()
    rig.report(y, f"41={x}|150=4|39=4|14=60|151=0")
    rig.report(y, "17=B1|19=E1|150=H|39=4|14=0|151=0")
    assert (rig.status(), position(rig)) == ("canceled", 0)
    rig.report(x, "17=E2|150=F|39=4|32=50|31=10|14=50|151=0")
    assert (rig.status(), position(rig)) == ("canceled", 50)


@pytest.mark.parametrize(("tif", "status"), [("day", "expired"), ("gtc", "open")])
def test_done_for_day_ends_a_day_order_only(rig, tif, status):
    rig.report(rig.working(tif=tif), "150=3|39=3|14=0|151=0")
    assert rig.status() == status


def test_the_forms_of_fix42(make_rig):
    rig = make_rig(profile="fix42")
    x = rig.working()
    rig.report(x, "17=E1|20=0|150=1|39=1|32=60|31=10|14=60")
    rig.report(x, "17=0|20=3|150=1|39=1|32=60|31=10|14=60")
    y = rig.replace(qty="120")
    rig.report(y, f"41={x}|20=0|150=6|39=6|38=120|14=60")
    assert rig.order().qty == 100
    rig.report(y, f"41={x}|20=0|150=5|39=5|38=120|14=60")
    assert (rig.status(), rig.order().qty, fills(rig)) == (
        "partially_filled",
        120,
        [("E1", 60, 10)],
    )


def test_a_report_without_a_cl_ord_id_goes_by_order_id(rig):
    rig.working()
    rig.says("35=8|37=V-k|17=E1|150=F|39=2|55=AAPL|54=1|32=100|31=10|14=100")
    rig.says("35=8|37=V-k|17=B1|19=E1|150=H|39=0|55=AAPL|54=1|14=0|151=100")
    assert (rig.status(), position(rig)) == ("open", 0)


@pytest.mark.parametrize("names", ["11=MANUAL|37=V-k|55=AAPL", "37=V-k|38=500"])
def test_a_working_orders_order_id_counts_under_any_cl_ord_id(rig, names):
    rig.working()
    rig.says(f"35=8|{names}|17=E1|150=F|39=1|54=1|32=40|31=10|14=40")
    assert (position(rig), rig.store.reader.foreign()) == (40, [])


@pytest.mark.parametrize(
    ("names", "status"),
    [
        ("11=MANUAL|37=F1|55=AAPL", "open"),
        ("11=MANUAL|37=V-k|55=MSFT", "open"),
        ("37=V-k|55=MSFT", "open"),
        ("11=MANUAL|37=V-k|55=AAPL", "canceled"),  # venues reuse OrderIDs
        ("37=V-k|38=500", "canceled"),
    ],
)
def test_foreign_reports_are_kept_apart(rig, names, status):
    x = rig.working()
    if status == "canceled":
        rig.report(x, "150=4|39=4|14=0")
    rig.says(f"35=8|{names}|17=E1|150=F|39=2|54=1|32=100|31=10|14=100")
    (event,) = rig.store.reader.foreign()
    assert "did not send" in event.text
    assert (rig.status(), rig.store.reader.positions()) == (status, [])


def test_a_leg_of_a_spread_is_no_fill(rig):
    rig.report(rig.working(), "17=L1|150=F|39=2|442=2|32=200|31=10|14=200")
    assert rig.order().filled_qty == 0


def test_an_overfill_raises_an_alert(rig, filled):
    rig.report(filled, "17=E3|150=F|39=2|32=10|31=10|14=110")
    assert (position(rig), rig.alert_codes()) == (110, ["overfilled"])


def test_no_digit_is_lost_in_a_sum(rig):
    x = rig.working(qty="999999999999999999", side="sell")
    rig.report(x, "17=E1|150=F|39=1|32=123456789012345678|31=1")
    rig.report(x, "17=E2|150=F|39=1|32=0.000000000000000001|31=1")
    assert f"{position(rig):f}" == "-123456789012345678.000000000000000001"


@pytest.mark.parametrize("wrong", ["39=1|14=NaN", "39=1|14=1e999999999", "39=1|14=-5", "39=?"])
def test_an_unreadable_report_leads_to_a_question(rig, wrong):
    rig.report(rig.working(), f"150=I|{wrong}")
    assert (rig.order().filled_qty, len(rig.take("H"))) == (0, 1)


def test_no_message_stops_the_gateway_or_stalls_another_order(make_rig):
    chance = random.Random(7)
    junk = [
        "",
        "0",
        "1",
        "2",
        "4",
        "5",
        "6",
        "8",
        "E",
        "F",
        "H",
        "G",
        "D",
        "I",
        "-1",
        "x" * 600,
        "é",
    ]
    tags = [150, 39, 20, 14, 32, 31, 6, 38, 44, 151, 17, 19, 37, 103, 102, 380, 372, 60, 790, 58]
    for _ in range(20):
        rig = make_rig()
        rig.working("a"), rig.place("b"), rig.replace("a", qty="200")
        for step in range(100):
            ids = [message.get(11) for message in rig.wire if message.get(11)]
            fields = {tag: chance.choice(junk) for tag in tags if chance.random() < 0.6}
            fields |= {tag: chance.choice(ids) for tag in (11, 41, 379) if chance.random() < 0.7}
            fields[45] = chance.randrange(12)
            words = "|".join(f"{tag}={value}" for tag, value in fields.items())
            rig.says(f"35={chance.choice(['8', '8', '8', '9', 'j', '3', 'B', 'Z', ''])}|{words}")
            if step % 10 == 0:
                rig.wait(3)
                rig.cancel(chance.choice("ab"))
        rig.working("c", symbol="MSFT")
        assert rig.status("c") == "open"
