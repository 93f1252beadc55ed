"""Cancels and replaces at venues that answer them in other ways than the standard's matrices."""

import pytest


def reject_cancels(rig, seconds, fields):
    """Each cancel is rejected, while status replies show the order working."""
    end = rig.now.monotonic + seconds
    while rig.now.monotonic < end and len(rig.sent("F")) < 100:
        if not (unread := rig.take("F", "H")):
            rig.wait(0.25)
        for one in unread:
            if one.type == "F":
                rig.says(f"35=9|11={one.get(11)}|41={one.get(41)}|434=1|{fields}")
            else:
                rig.answer(one, "39=0|37=V-k|14=0|151=100")


class TestACancelThatFails:
    @pytest.mark.parametrize("fields", ["39=8|102=2", "39=8|102=1", "39=0|102=99|58=Try again"])
    def test_it_is_repeated_ever_more_slowly_with_one_alert(self, rig, fields):
        rig.working()
        rig.cancel()
        reject_cancels(rig, 30, fields)
        assert 5 <= len(rig.sent("F")) <= 9
        assert rig.alert_codes() == ["cancels_fail"]

    def test_it_is_repeated_once_a_pending_order_is_accepted(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        x = rig.place()
        rig.report(x, "150=A|39=A|37=V1|14=0|151=100")
        rig.says(f"35=9|11={rig.cancel()}|41={x}|434=1|39=8|102=1")
        rig.report(x, "150=0|39=0|37=V1|14=0|151=100")
        assert len(rig.sent("F")) == 2

    def test_where_none_can_ask_it_tries_the_id_of_a_replace_in_doubt(self, make_rig):
        rig = make_rig(venue={"lookup": "none"}, reset_on_logon=True)
        x = rig.working()
        y = rig.replace(price="11")
        rig.reconnect()
        rig.cancel()
        reject_cancels(rig, 30, "39=8|102=1")
        assert [one.get(41) for one in rig.sent("F")] == [x, y]

    @pytest.mark.parametrize("names_41", [True, False])
    def test_its_reject_under_the_orders_own_id_rejects_no_order(self, rig, names_41):
        x = rig.working()
        rig.cancel()
        rig.report(x, f"150=8|39=8|{f'41={x}|' * names_41}58=Not allowed in the auction")
        assert rig.status() == "open"

    def test_nor_does_a_second_such_reject_or_one_that_is_resent(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        x = rig.working()
        rig.cancel()
        rig.reconnect()
        for _ in range(8):
            rig.report(x, "150=8|39=8|58=Not allowed in the auction")
            rig.wait(10)
        assert (rig.status(), rig.order().pending) == ("in_doubt", "cancel")
        assert "cancels_fail" in rig.alert_codes()

    @pytest.mark.parametrize("kind", ["cancel", "replace"])
    def test_once_the_request_has_its_own_reject_that_one_was_the_orders(self, rig, kind):
        x = rig.working()
        y = rig.cancel() if kind == "cancel" else rig.replace(price="11")
        rig.report(x, "150=8|39=8|37=V-k|58=Rejected by the exchange")
        rig.says(f"35=9|11={y}|41={x}|434={1 + (kind == 'replace')}|39=8|102=0")
        assert (rig.status(), rig.order().reason) == ("rejected", "Rejected by the exchange")

    def test_its_reject_may_name_the_id_from_the_last_replace(self, rig):
        x = rig.working()
        rig.report(y := rig.replace(price="11"), f"41={x}|150=5|39=0|44=11|14=0|151=100")
        rig.cancel()
        rig.says(f"35=9|11={y}|41={y}|434=1|39=0|102=2")
        assert rig.why() == "cancel_rejected"

    @pytest.mark.parametrize("by", ["the acceptance", "the caller"])
    def test_a_long_pause_is_ended(self, rig, by):
        x = rig.place()
        rig.report(x, "150=A|39=A|37=V-k|14=0|151=100")
        rig.cancel()
        reject_cancels(rig, 18, "39=A|102=3")
        rig.cancel() if by == "the caller" else rig.report(x, "150=0|39=0|14=0|151=100")
        assert len(rig.take("F")) == 1


class TestAReplaceAsACancelAndANewOrder:
    @pytest.mark.parametrize("cancel_first", [True, False])
    def test_the_order_works_on(self, rig, cancel_first):
        x = rig.working()
        y = rig.replace(price="11")
        new = y, f"41={x}|150={'0' if cancel_first else '5'}|39=0|37=V2|44=11|14=0|151=100"
        old = x, "150=4|39=4|37=V-k|14=0|151=0"
        for report in (old, new) if cancel_first else (new, old):
            rig.report(*report)
        rig.serve(20, lambda asked: rig.answer(asked, "39=0|37=V2|44=11|14=0|151=100"))
        assert (rig.status(), rig.order().price, rig.alerts()) == ("open", 11, [])
        rig.cancel()
        assert rig.take("F")[0].get(41) == y

    def test_fills_are_carried_if_the_new_order_counts_afresh(self, rig):
        x = rig.working()
        rig.report(x, "150=F|39=1|38=100|32=40|31=10|14=40|151=60")
        y = rig.replace(price="11")
        rig.report(y, f"41={x}|150=5|39=0|37=V2|38=60|44=11|14=0|151=60")
        rig.report(y, "150=F|39=2|37=V2|38=60|32=60|31=11|14=60|151=0")
        assert (rig.status(), rig.order().filled_qty) == ("filled", 100)


@pytest.mark.parametrize(
    "early", ["150=E|39=0|38=50|44=11|14=0|151=100", "150=F|39=1|32=30|31=10|14=30|151=70"]
)
def test_a_report_under_a_pending_replaces_id_does_not_accept_it(rig, early):
    x = rig.working()
    y = rig.replace(qty="50", price="11")
    rig.report(y, f"41={x}|{early}")
    rig.says(f"35=9|11={y}|41={x}|434=2|39=0|102=2")
    order = rig.order()
    assert (order.cl_ord_id, order.qty, order.price) == (x, 100, 10)


def test_a_partial_cancel_makes_the_order_smaller(rig):
    rig.report(rig.working(), "150=4|39=0|38=30|14=0|151=30")
    rig.replace(price="11")
    assert rig.take("G")[0].get(38) == "30"


def test_a_status_reply_may_name_the_orders_first_id(rig):
    x = rig.working()
    rig.report(rig.replace(price="11"), f"41={x}|150=5|39=0|44=11|14=0|151=100")
    rig.reconnect()
    rig.report(x, f"150=I|39=4|37=V-k|44=11|14=0|151=0|790={rig.take('H')[0].get(790)}")
    assert rig.status() == "canceled"


class TestTheVenuesDesk:
    @pytest.mark.parametrize("before", ["", "41=DESK0|"])
    def test_our_overdue_replace_may_be_confirmed_after_its_amendment(self, rig, before):
        rig.working()
        y = rig.replace(qty="200")
        rig.wait(6)
        rig.report("DESK1", f"{before}150=5|39=0|37=V-k|44=9|14=0|151=100")
        rig.report(y, "41=DESK1|150=5|39=0|37=V-k|38=200|44=10|14=0|151=200")
        rig.report(y, "150=F|39=1|37=V-k|38=200|32=100|31=10|14=100|151=100")
        assert (rig.status(), rig.order().cl_ord_id) == ("partially_filled", y)

    @pytest.mark.parametrize("status", ["8", "0"])
    def test_a_reject_of_its_request_leaves_our_order_as_it_was(self, rig, status):
        x = rig.working()
        rig.report("DESK1", f"41={x}|150=8|39={status}|37=V-k|14=0|58=Price outside band")
        assert (rig.status(), rig.order().cl_ord_id) == ("open", x)

    @pytest.mark.parametrize("name", ["NONE", "MANUAL"])
    def test_one_id_for_two_orders_mixes_no_fills(self, rig, name):
        a, b = rig.working("a"), rig.working("b", symbol="MSFT")
        rig.report(name, f"41={a}|150=F|39=1|37=V-a|32=10|31=10|14=10|151=90")
        rig.report(name, f"41={b}|150=F|39=2|37=V-b|32=100|31=10|14=100|151=0")
        assert [rig.order(key).filled_qty for key in "ab"] == [10, 100]
