"""The venue's totals contradict an order's fills."""

import pytest

from fixsafe.errors import InvalidRequest, OverLimit


def fill(rig, name, exec_id, qty, total):
    status = 2 if total == 100 else 1
    rig.report(name, f"150=F|39={status}|17={exec_id}|32={qty}|31=10|14={total}|151={100 - total}")


def shown(rig):
    return rig.status(), rig.store.reader.positions()[0].net_qty


@pytest.mark.parametrize("answer", ["39=2|38=80|14=80|151=0", "39=4|38=60|14=40|151=0"])
def test_an_end_that_shows_a_renewal_in_a_gap_is_a_doubt(make_rig, answer):
    rig = make_rig(reset_on_logon=True)
    rig.working(tif="gtc")
    rig.reconnect()
    rig.serve(60, lambda asked: rig.answer(asked, answer))
    assert (rig.status(), rig.why()) == ("in_doubt", "renewal_unexplained")


def test_a_fill_after_an_end_that_only_a_total_showed_is_asked_about(make_rig):
    rig = make_rig(reset_on_logon=True)
    name = rig.working()
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=2|14=100|151=0")
    fill(rig, name, "E2", 40, 40)
    rig.serve(60, lambda asked: rig.answer(asked, "39=1|14=40|151=60"))
    assert (rig.status(), rig.why()) == ("in_doubt", "total_too_low")


def test_a_lagging_answer_does_not_undo_a_correction_after_a_renewal(make_rig):
    rig = make_rig(venue={"lag": 30})
    name = rig.working(tif="gtc")
    rig.report(name, "150=F|39=1|17=E1|38=100|32=30|31=10|14=30|151=70")
    rig.report(name, "150=D|378=1|39=0|38=70|14=0|151=70")
    rig.report(name, "150=F|39=1|17=E2|38=70|32=10|31=10|14=10|151=60")
    rig.report(name, "150=G|39=1|17=E3|19=E2|38=70|32=6|31=10|14=6|151=64")
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=1|38=70|14=10|151=60")
    assert shown(rig) == ("partially_filled", 36)


class TestATotalBelowTheKnownFills:
    """40 have filled, and the venue shows none: it has busted them, or renewed the order."""

    @pytest.fixture(params=["a status reply", "a replace"])
    def rig(self, make_rig, request):
        rig = make_rig(reset_on_logon=True)
        self.name = rig.working(tif="gtc")
        rig.report(self.name, "150=F|39=1|17=E1|38=100|32=40|31=10|14=40|151=60")
        if request.param == "a replace":
            self.name = rig.replace(price="11")
            rig.report(self.name, "150=5|39=0|38=100|44=11|14=0|151=100")
        else:
            rig.reconnect()
            rig.answer(rig.take("H")[0], "39=0|38=100|14=0|151=100")
        return rig

    def fill_the_rest(self, rig):
        rig.report(self.name, "150=F|39=2|38=100|32=100|31=10|14=100|151=0")

    def test_no_later_total_or_restart_ends_the_doubt(self, rig):
        rig.serve(1000, lambda asked: rig.answer(asked, "39=1|38=100|14=50|151=50"))
        assert rig.status() == "in_doubt" and len(rig.sent("H")) < 10
        self.fill_the_rest(rig)
        rig.restart()
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["total_too_low"])
        assert "otherwise filled" in rig.order().reason and "order resolve" in rig.order().reason

    def test_the_late_bust_ends_it(self, rig):
        rig.report(self.name, "150=H|19=E1|39=0|38=100|14=0|151=100")
        assert (rig.status(), rig.order().filled_qty) == ("open", 0)

    def test_it_can_still_be_canceled(self, rig):
        rig.report(rig.cancel(), "150=4|39=4|14=0|151=0")
        assert (rig.status(), rig.order().pending) == ("in_doubt", None)
        rig.resolve(status="canceled", filled_qty="0")
        assert (rig.status(), rig.store.reader.positions()[0].net_qty) == ("canceled", 0)
        assert not rig.store.reader.live_orders()

    def test_a_person_may_give_more_than_was_ordered(self, rig):
        self.fill_the_rest(rig)
        rig.resolve(status="filled", filled_qty="140")
        assert (rig.status(), rig.store.reader.positions()[0].net_qty) == ("filled", 140)

    def test_a_verdict_that_the_venue_does_not_share_lasts_until_its_next_report(self, rig):
        rig.resolve(status="open", filled_qty="40")
        assert shown(rig) == ("partially_filled", 40)
        rig.report(self.name, "150=I|39=1|38=100|14=50|151=50")
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["total_too_low"] * 2)

    @pytest.mark.parametrize("is_resent", ["", "|97=Y"])
    def test_later_reports_go_on_from_a_verdict_that_it_shares(self, rig, is_resent):
        rig.resolve(status="open", filled_qty="0")
        rig.report(self.name, "150=I|39=0|38=100|14=0|151=100")
        assert shown(rig) == ("open", 0)
        rig.report(self.name, f"150=F|39=1|17=E2|32=10|31=10|14=10|151=90{is_resent}")
        rig.restart()
        assert shown(rig) == ("partially_filled", 10)
        assert sum(one.qty for one in rig.order().fills) == 10
        assert rig.alert_codes() == ["total_too_low"]

    @pytest.mark.parametrize(
        ("status", "qty"),
        [("canceled", None), ("filled", None), ("filled", 0), ("filled", 141), ("open", 140)],
    )
    def test_a_verdict_needs_a_quantity_that_could_be_true(self, rig, status, qty):
        with pytest.raises(InvalidRequest, match="filled"):
            rig.resolve(status=status, **{} if qty is None else {"filled_qty": qty})

    def test_limits_and_positions_count_the_worst_on_each_side(self, rig):
        rig.reload(reset_on_logon=True, limits={"position": 150})
        [position] = rig.store.reader.positions()
        assert (position.in_doubt_buy_qty, position.in_doubt_sell_qty) == (100, 40)
        for side, room in (("sell", 150), ("buy", 10)):
            with pytest.raises(OverLimit, match="151"):
                rig.place(side, side=side, qty=room + 1)
        rig.resolve(status="open", filled_qty="0")
        rig.place("more", qty=50)


@pytest.mark.parametrize("end", ["150=4|39=4", "150=C|39=C", "150=3|39=3"])
def test_an_end_with_too_low_a_total(rig, end):
    fill(rig, name := rig.working(), "E1", 30, 30)
    fill(rig, name, "E2", 30, 60)
    rig.report(name, f"{end}|14=30|151=0")
    assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["total_too_low"])


def test_a_fill_below_an_inferred_total_is_asked_about(rig):
    rig.report(name := rig.working(), "150=I|39=1|14=60|151=40")
    fill(rig, name, "E2", 10, 10)
    rig.answer(rig.take("H")[0], "39=1|14=10|151=90")
    assert rig.status() == "in_doubt"


@pytest.mark.parametrize(
    ("revision", "left"), [("150=G|32=30|31=9|14=30|151=70", 100), ("150=H|14=0|151=100", 70)]
)
def test_a_late_bust_or_correction_takes_no_later_fill_away(rig, revision, left):
    fill(rig, name := rig.working(), "E1", 30, 30)
    fill(rig, name, "E2", 70, 100)
    rig.report(name, f"{revision}|19=E1|39=1")
    assert shown(rig) == ("in_doubt", left)
    status = "filled" if left == 100 else "partially_filled"
    rig.answer(rig.take("H")[0], f"39={2 if left == 100 else 1}|14={left}|151={100 - left}")
    assert shown(rig) == (status, left)


def test_a_filled_order_that_the_venue_works_again_can_be_canceled(rig):
    fill(rig, name := rig.working(), "E1", 100, 100)
    rig.report(name, "150=I|39=1|14=40|151=60")
    rig.report(rig.cancel(), "150=4|39=4|14=40|151=0")
    assert "otherwise canceled" in rig.order().reason


@pytest.mark.parametrize("fall", ["150=D|378=0|39=1|14=20|151=80", "150=H|32=20|39=1|14=20|151=80"])
def test_a_reverse_split_or_a_bust_without_tag_19_explains_the_excess(rig, fall):
    fill(rig, name := rig.working(), "E1", 40, 40)
    rig.report(name, fall)
    fill(rig, name, "E2", 10, 30)
    assert shown(rig) == ("partially_filled", 30)
    fill(rig, name, "E3", 10, 35)
    assert rig.status() == "in_doubt"


def test_a_total_that_is_rounded_is_no_contradiction(rig):
    rig.report(rig.working(), "150=F|39=1|32=0.33333334|31=10|14=0.333333|151=99.666667")
    assert rig.status() == "partially_filled"


def test_an_old_status_reply_is_put_right_by_the_next_though_a_fill_is_inferred(rig):
    fill(rig, name := rig.working(), "E2", 30, 60)
    rig.report(name, "150=I|39=1|14=30|151=70")
    rig.answer(rig.take("H")[0], "39=1|14=60|151=40")
    assert shown(rig) == ("partially_filled", 60)


def test_after_a_gap_a_person_may_know_of_a_bust(make_rig):
    rig = make_rig(reset_on_logon=True, venue={"lookup": "none"})
    fill(rig, name := rig.working(), "E1", 30, 30)
    fill(rig, name, "E2", 40, 70)
    rig.reconnect()
    rig.wait(11)
    with pytest.raises(InvalidRequest, match="from 70"):
        rig.resolve(status="canceled", filled_qty="0")
    rig.resolve(status="canceled", filled_qty="30")
    assert shown(rig) == ("canceled", 30)


@pytest.mark.parametrize(("total", "status"), [(50, "canceled"), (25, "in_doubt")])
def test_a_resent_bust_from_before_the_end_does_not_lower_its_total(rig, total, status):
    name = rig.working()
    rig.report(name, "150=4|39=4|14=50|6=10|151=0")
    rig.report(name, "97=Y|150=F|39=1|17=X|32=25|31=10|14=50|151=50")
    rig.report(name, "97=Y|150=H|39=1|19=X|32=25|31=10|14=25|151=75")
    assert (rig.status(), rig.order().filled_qty) == ("in_doubt", 50)
    rig.serve(1, lambda asked: rig.answer(asked, f"39=4|14={total}|6=10|151=0"))
    assert rig.status() == status


def test_a_resent_bust_from_before_later_fills_may_hide_a_lost_one(rig):
    name = rig.working()
    rig.report(name, "150=I|39=2|14=100|151=0")
    rig.report(name, "97=Y|150=F|17=X|39=1|32=25|31=10|14=25|151=75")
    rig.report(name, "97=Y|150=F|39=1|32=75|31=10|14=75|151=25")
    rig.report(name, "97=Y|150=H|39=0|19=X|32=25|31=10|14=0|151=100")
    assert rig.status() == "in_doubt"


def test_a_resent_bust_may_be_in_an_inferred_total_already(rig):
    rig.report(name := rig.working(), "150=I|39=2|14=100|151=0")
    rig.report(name, "150=H|19=E1|32=25|39=1|14=25|151=75|97=Y")
    assert rig.status() == "in_doubt"


def test_once_its_lag_is_over_a_lookup_may_raise_a_total_that_has_fallen(make_rig):
    rig = make_rig(venue={"lag": 30})
    fill(rig, name := rig.working(), "E1", 40, 40)
    rig.report(name, "150=H|19=E1|39=0|14=0|151=100")
    rig.reconnect()
    for seconds, expected in ((25, 0), (200, 50)):
        rig.serve(seconds, lambda asked: rig.answer(asked, "39=1|14=50|151=50"))
        assert rig.order().filled_qty == expected


@pytest.mark.parametrize(("second", "fills"), [(20, [20]), (30, [30, 30, -30])])
def test_a_verdict_takes_off_the_busted_fill_if_the_totals_show_which(rig, second, fills):
    fill(rig, name := rig.working(), "E1", 30, 30)
    fill(rig, name, "E2", second, 30 + second)
    rig.report(name, f"150=I|39=1|14={second}|6=10|151={100 - second}")
    rig.resolve(status="open", filled_qty=second)
    assert [(one.qty, one.price) for one in rig.order().fills] == [(qty, 10) for qty in fills]
    assert rig.store.reader.positions()[0].avg_cost == 10
    fill(rig, name, "E3", 10, second + 10)
    rig.report(name, f"150=H|19=E3|39=1|14={second}|151={100 - second}")
    assert shown(rig) == ("partially_filled", second)


def test_a_verdict_of_no_fills_leaves_the_cost_of_the_position_known(rig):
    fill(rig, rig.working("other"), "E0", 100, 100)
    fill(rig, name := rig.working(), "E1", 30, 30)
    rig.report(name, "150=I|39=0|14=0|6=0|151=100")
    rig.resolve(status="open", filled_qty=0)
    [position] = rig.store.reader.positions()
    assert (position.net_qty, position.avg_cost) == (100, 10)


def test_and_a_total_that_stays_lower_is_then_a_doubt(make_rig):
    rig = make_rig(venue={"lag": 30}, reset_on_logon=True)
    fill(rig, rig.working(), "E1", 40, 40)
    rig.reconnect()
    rig.serve(200, lambda asked: rig.answer(asked, "39=1|14=10|151=90"))
    assert "total_too_low" in rig.alert_codes()


def test_an_end_with_a_lower_total_is_asked_about_again_after_the_lag(make_rig):
    rig = make_rig(venue={"lag": 30}, reset_on_logon=True)
    fill(rig, rig.working(), "E1", 40, 40)
    rig.reconnect()
    rig.serve(200, lambda asked: rig.answer(asked, "39=4|14=10|151=0"))
    assert rig.alert_codes() == ["total_too_low"] and len(rig.sent("H")) < 5


@pytest.mark.parametrize(("total", "status"), [(30, "in_doubt"), (60, "canceled")])
def test_a_resent_fill_beyond_the_total_of_the_end_may_have_been_busted(rig, total, status):
    fill(rig, name := rig.working(), "E1", 30, 30)
    rig.report(name, "150=4|39=4|14=30|151=0")
    rig.report(name, "97=Y|150=F|39=1|17=E2|32=30|31=10|14=60|151=40")
    assert rig.status() == "in_doubt"
    rig.answer(rig.take("H")[0], f"39=4|38=100|14={total}|151=0")
    assert rig.status() == status


def test_a_verdict_that_takes_the_total_of_the_end_takes_its_average_price(rig):
    rig.report(name := rig.working(), "150=4|39=4|14=30|6=10|151=0")
    rig.report(name, "97=Y|150=F|39=1|17=E2|32=30|31=12|14=60|6=11|151=40")
    rig.resolve(status="canceled", filled_qty="30")
    assert (rig.order().filled_qty, rig.order().avg_price) == (30, 10)


def test_an_end_that_waited_behind_a_gap_fill_may_follow_a_lost_renewal(rig):
    name, lost = rig.working(tif="gtc"), rig.their_next
    rig.their_next += 2  # a fill of 40, and the renewal
    rig.report(name, "150=F|39=2|38=60|32=60|31=10|14=60|151=0")
    rig.says(f"35=4|123=Y|36={lost + 2}", seq=lost, resent=True)
    assert (rig.status(), rig.order().reason_code) == ("in_doubt", "renewal_unexplained")
