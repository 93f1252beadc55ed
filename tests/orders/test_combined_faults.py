"""Recovery when two things go wrong with one order."""

import pytest

from fixsafe.orders import validation
from fixsafe.orders.events import STEP, AttemptChanged
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import Absent
from fixsafe.session.seqnums import Proof, SeqNums, Sequence
from tests.rig import NOON


def restart_as_an_old_copy(rig):
    for mark in rig.config.data_dir.glob("mark-*"):
        mark.rename(mark.with_name("mark-999999"))
    rig.restart()


def test_a_replace_in_doubt_goes_to_a_person_once_the_venue_says_it_cannot_be_asked(make_rig):
    rig = make_rig(venue={"sequence_proof": False})
    rig.working()
    rig.replace(qty="150")
    rig.reconnect()
    rig.serve(11, lambda asked: rig.says(f"35=j|45={asked.get(34)}|372=H|380=3"))
    assert rig.why() == "no_evidence" and "order resolve" in rig.alerts()[-1]


def test_a_status_reply_confirms_a_replace_to_less_than_has_filled(rig):
    rig.report(rig.working(), "150=F|39=1|32=80|31=10|14=80|151=20")
    name = rig.replace(qty="50")
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=2|38=80|14=80|151=0")
    assert (rig.status(), rig.order().cl_ord_id, rig.alerts()) == ("filled", name, [])


def test_a_control_that_is_never_found_alerts_once(make_rig):
    rig = make_rig(venue={"sequence_proof": False})
    rig.report(rig.working("control"), "150=F|39=2|32=100|31=10|14=100|151=0")
    rig.place()
    rig.reconnect()
    for _ in range(30):
        rig.serve(100, lambda asked: rig.wait(0.01) or rig.not_found(asked))
    assert rig.alert_codes() == ["no_evidence"]
    assert f"nor was the earlier filled order {rig.order('control').cl_ord_id}" in rig.alerts()[0]


def test_a_venue_that_asks_for_our_first_logon_again_proves_nothing():
    sequence = Sequence(SeqNums(next_out=6))
    sequence.log_on(5, trades_through_resets=False)
    assert sequence.prove(1, 4) is None
    sequence.log_on(5, trades_through_resets=False)
    assert sequence.prove(2, 4) == Proof(5, 2, 4)


class TestALostRenewal:
    """Of a GTC order for 100, after 40 had filled. The venue now counts 60 as its whole."""

    @pytest.fixture
    def question(self, make_rig):
        self.rig = rig = make_rig(reset_on_logon=True)
        rig.report(rig.working(tif="gtc"), "150=F|39=1|38=100|32=40|31=10|14=40|151=60")
        rig.reconnect()
        return rig.take("H")[0]

    def test_a_total_that_has_fallen_shows_it_though_a_later_fill_was_lost_too(self, question):
        self.rig.answer(question, "39=1|38=60|14=10|151=50")
        assert (self.rig.order().qty, self.rig.order().filled_qty) == (100, 50)

    def test_if_it_looks_like_a_smaller_order_a_person_is_told(self, question):
        self.rig.answer(question, "39=1|38=60|14=45|151=15")
        self.rig.report(question.get(11), "150=F|39=2|38=60|32=15|31=10|14=60|151=0")
        assert (self.rig.status(), self.rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    @pytest.mark.parametrize("report", ["150=5|39=1|14=45|151=15", "150=I|39=2|14=60|151=0"])
    def test_also_if_the_broker_has_renamed_it(self, question, report):
        self.rig.report("DESK1", f"41={question.get(11)}|37=V-k|38=60|{report}")
        assert (self.rig.status(), self.rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    def test_also_if_a_person_has_called_it_open_meanwhile(self, question):
        self.rig.wait(11)
        self.rig.resolve(status="open")
        self.rig.answer(question, "39=1|38=60|14=45|151=15")
        assert self.rig.why() == "renewal_unexplained"

    def test_also_if_only_a_resent_end_shows_it(self, question):
        self.rig.report(question.get(11), "97=Y|150=4|39=4|38=60|14=45|151=0")
        assert (self.rig.status(), self.rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])


class TestAReplaceAroundALostRenewal:
    """Of a GTC order for 100, of which 20 fill unseen. The venue takes those off its 38."""

    @pytest.fixture
    def rig(self, make_rig):
        rig = make_rig(reset_on_logon=True)
        rig.working(tif="gtc")
        return rig

    @pytest.mark.parametrize(
        ("change", "terms"),
        [
            ({"price": "11"}, "38=80|44=11|151=80"),
            ({"qty": "150"}, "38=130|151=130"),
            ({"qty": "70"}, "38=50|151=50"),
            ({"qty": "70"}, "38=80|151=80"),  # the replace never arrived
        ],
    )
    def test_an_answer_with_less_than_was_asked_for_is_a_doubt(self, rig, change, terms):
        rig.replace(**change)
        rig.reconnect()
        rig.answer(rig.take("H")[0], f"39=0|14=0|{terms}")
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    @pytest.mark.parametrize("report", ["150=D|378=1|39=0|14=0", "150=F|39=2|32=50|31=10|14=50"])
    def test_so_is_a_report(self, rig, report):
        name = rig.replace(qty="70")
        rig.reconnect()
        rig.report(name, f"{report}|38=50")
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    @pytest.mark.parametrize("report", ["150=4|39=4|14=0", "150=F|39=1|32=10|31=10|14=10"])
    def test_also_if_the_order_had_that_quantity_once(self, rig, report):
        name = rig.replace(qty="120")
        rig.report(name, "150=5|39=0|38=120|14=0|151=120")
        rig.reconnect()
        rig.report(name, f"{report}|38=100")
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    @pytest.mark.parametrize("pending", ["150=6|39=6", "150=I|39=6", "150=E|39=E"])
    def test_a_pending_report_does_not_confirm_the_order_and_so_hide_it(self, rig, pending):
        rig.reconnect()
        name = rig.cancel()
        rig.report(name, f"{pending}|38=80|14=0|151=80")
        rig.report(name, "150=4|39=4|38=80|14=0|151=0")
        assert (rig.status(), rig.alert_codes()) == ("in_doubt", ["renewal_unexplained"])

    def test_a_renewal_near_the_new_quantity_confirms_no_replace(self, rig):
        first = rig.order().cl_ord_id
        rig.replace(qty="70")
        rig.reconnect()
        rig.report(first, "150=D|378=1|39=0|38=80|14=0|151=80")
        rig.cancel()
        assert (rig.alert_codes(), rig.sent("F")[0].get(41)) == (["renewal_unexplained"], first)

    def test_the_quantity_that_was_asked_for_is_none(self, rig):
        rig.replace(qty="70")
        rig.reconnect()
        rig.answer(rig.take("H")[0], "39=0|38=70|14=0|151=70")
        assert (rig.status(), rig.order().qty, rig.alerts()) == ("open", 70, [])

    def test_a_new_replace_waits_to_learn_the_quantity(self, rig):
        rig.drop()
        rig.replace(price="11")
        rig.connect()
        assert rig.sent("G") == []
        rig.answer(rig.take("H")[0], "39=0|38=80|14=0|151=80")
        assert [(one.get(38), one.get(44)) for one in rig.sent("G")] == [("80", "11")]

    def test_it_waits_for_one_question_only(self, rig):
        rig.drop()
        rig.replace(price="11")
        rig.connect()
        rig.wait(5.1)
        assert len(rig.sent("G")) == 1


@pytest.mark.parametrize(
    "again", ["39=1|38=100|32=60|31=7|14=60|151=40", "39=2|38=40|32=40|31=8|14=40|151=0"]
)
def test_a_fill_that_is_resent_under_a_new_exec_id_adds_nothing_after_a_renewal(rig, again):
    x = rig.working(tif="gtc")
    rig.report(x, "150=F|39=1|38=100|32=60|31=7|14=60|151=40")
    rig.report(x, "150=D|378=1|39=0|38=40|14=0|151=40")
    rig.report(x, "150=F|39=2|38=40|32=40|31=8|14=40|151=0")
    rig.report(x, f"97=Y|150=F|{again}")
    assert (rig.why(), rig.order().filled_qty) == ("fills_exceed_total", 100)


def test_a_resent_cancel_with_more_filled_than_a_bust_left_is_a_doubt_until_it_is_asked(rig):
    x = rig.working()
    rig.report(x, "150=F|17=E1|39=1|32=50|31=10|14=50|151=50")
    rig.report(x, "150=H|19=E1|39=0|14=0|151=100")
    rig.report(x, "97=Y|150=4|39=4|14=30|151=0")
    assert rig.why() == "total_unconfirmed"
    rig.answer(rig.take("H")[0], "39=4|14=30|151=0")
    assert (rig.status(), rig.order().filled_qty) == ("canceled", 30)


def test_a_second_renewal_counts_under_the_first_cl_ord_id(rig):
    x = rig.working(tif="gtc")
    rig.report(rig.replace(price="11"), "150=5|39=0|38=100|44=11|14=0|151=100")
    for left in (90, 80):
        rig.report(x, f"150=F|39=1|38={left + 10}|32=10|31=10|14=10|151={left}")
        rig.report(x, f"150=D|378=1|39=0|38={left}|14=0|151={left}")
    rig.replace(key="r2", price="12")
    assert (rig.order().filled_qty, rig.sent("G")[-1].get(38)) == (20, "80")


def test_after_a_gap_a_fill_that_names_a_replace_confirms_it(rig):
    rig.working()
    name = rig.replace(price="12")
    rig.says(f"35=4|36={rig.their_next + 1}")
    rig.report(name, "150=F|39=2|32=100|31=11.5|14=100|151=0")
    assert (rig.status(), rig.order().price, rig.order().reason) == ("filled", 12, None)


def test_a_resent_cancel_has_the_orders_last_terms(rig):
    x = rig.working()
    rig.replace(qty="80")
    rig.report(x, "97=Y|150=4|39=4|38=80|14=0|151=0")
    assert (rig.status(), rig.order().qty, rig.order().reason) == ("canceled", 80, None)


def test_a_lookup_that_lags_brings_no_busted_fill_back(make_rig):
    rig = make_rig(venue={"lag": 60})
    x = rig.working()
    rig.report(x, "17=E1|150=F|39=2|32=100|31=10|14=100|151=0")
    rig.report(x, "150=H|19=E1|39=0|14=0|151=100")
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=2|14=100|151=0")
    assert (rig.status(), rig.order().filled_qty) == ("open", 0)


def test_a_replace_in_place_goes_to_a_person_if_its_filled_order_is_not_found(make_rig):
    rig = make_rig(venue={"keeps_id": True})
    x = rig.working()
    rig.replace(qty="150")
    rig.report(x, "150=F|39=2|38=100|32=100|31=10|14=100|151=0")
    rig.serve(20)
    assert rig.why() == "no_longer_known" and "order resolve" in rig.alerts()[-1]


@pytest.mark.parametrize("old", ["150=F|17=E1|32=40|31=10", "150=I"])
@pytest.mark.parametrize("is_replacing", [False, True])
def test_a_report_from_before_a_renewal_adds_nothing_after_it(rig, old, is_replacing):
    x = rig.working(tif="gtc")
    rig.report(x, "150=I|39=1|38=100|14=40|151=60")
    rig.report(x, "150=D|378=1|39=0|38=60|14=0|151=60")
    if is_replacing:
        rig.replace(price="11")
    rig.report(x, f"{old}|39=1|38=100|14=40|151=60")
    assert (rig.order().qty, rig.order().filled_qty) == (100, 40)


def test_a_resent_report_from_before_a_renewal_confirms_no_replace(rig):
    x = rig.working(tif="gtc")
    rig.report(x, "150=F|39=1|38=100|32=60|31=10|14=60|151=40")
    rig.report(x, "150=D|378=1|39=0|38=40|14=0|151=40")
    rig.replace(qty="150")
    rig.report(x, "97=Y|150=0|39=0|38=100|14=0|151=100")
    assert (rig.order().qty, rig.order().pending) == (100, "replace")


def test_nor_does_it_change_the_average_price(rig):
    x = rig.working(tif="gtc")
    rig.report(x, "150=F|39=1|38=100|32=10|31=10|14=10|6=10|151=90")
    rig.report(x, "150=D|378=1|39=0|38=90|14=0|151=90")
    rig.report(x, "150=F|39=1|38=90|32=10|31=8|14=10|6=8|151=80")
    rig.report(x, "97=Y|150=I|39=1|38=100|14=10|6=10|151=90")
    assert (rig.order().filled_qty, rig.order().avg_price) == (20, 9)


def test_a_resent_report_from_before_a_correction_does_not_undo_its_price(rig):
    x = rig.working()
    rig.report(x, "150=F|17=X|39=1|32=10|31=10|14=10|6=10|151=90")
    rig.report(x, "150=G|19=X|39=1|32=10|31=8|14=10|6=8|151=90")
    rig.report(x, "97=Y|150=I|39=1|14=10|6=10|151=90")
    assert rig.order().avg_price == 8


def test_a_replace_to_another_quantity_shows_no_renewal_of_the_old_one(rig):
    x = rig.working(tif="gtc", qty="120")
    rig.report(x, "150=I|39=1|38=120|14=65|151=55")  # of which 10 are busted unseen
    rig.report(rig.replace(qty="50"), f"150=5|41={x}|39=2|38=55|14=55|151=0")
    assert (rig.status(), rig.order().filled_qty) == ("in_doubt", 65)


def test_an_order_that_grew_unseen_and_was_canceled_is_not_called_filled(rig):
    rig.report(rig.working(), "150=4|39=4|38=150|14=118|151=0")
    assert (rig.status(), rig.order().filled_qty) == ("canceled", 118)


def test_a_filled_order_is_asked_about_under_the_id_that_filled(rig):
    x = rig.working()
    rig.replace(price="11")
    rig.report(x, "150=F|39=2|32=100|31=10|14=100|151=0")
    rig.take()
    rig.report(x, "150=F|39=2|14=many")
    assert [asked.get(11) for asked in rig.take("H")] == [x]


def test_two_attempts_of_which_the_lookup_shows_one_rejected_go_to_a_person(make_rig):
    rig = make_rig(venue={"unique": "day", "sequence_proof": False})
    rig.place()
    rig.reconnect()
    rig.serve(11)
    assert len(rig.sent("D")) == 2
    rig.reconnect()
    rig.serve(40, lambda asked: rig.answer(asked, "39=8|37=V|14=0|58=Insufficient funds"))
    assert (rig.status(), rig.why()) == ("in_doubt", "ambiguous_reject")
    assert "order resolve" in rig.alerts()[-1]


def test_an_order_that_only_a_cancel_reject_has_shown_raises_an_alert(rig):
    x = rig.place()
    rig.reconnect()
    rig.says(f"35=9|11={rig.cancel()}|41={x}|37=V|39=2|434=1|102=0|58=Too late")
    assert rig.why() == "shown_by_reject" and "order resolve" in rig.alerts()[-1]


@pytest.mark.parametrize("is_resumed", [False, True])
@pytest.mark.parametrize("under", [None, "FORGOTTEN"])
def test_a_store_that_is_behind_may_have_forgotten_a_status_request(rig, under, is_resumed):
    x = rig.working()
    restart_as_an_old_copy(rig)
    if is_resumed:
        rig.manager.resume(False, rig.now)
        rig.turn()
        rig.restart()
    rig.log_on()
    rig.report(under or x, "150=8|39=8|37=V-k|103=99|58=Request failed", resent=True)
    assert rig.status() == "in_doubt"


def test_a_working_order_that_was_not_found_twice_is_still_asked_about(rig):
    rig.working()
    rig.reconnect()
    rig.serve(11)
    assert rig.why() == "no_longer_known"
    rig.serve(30, lambda asked: rig.answer(asked, "39=0|37=V-k|14=0"))
    assert rig.status() == "open"


def test_an_old_copy_skips_the_ids_that_a_clock_set_back_would_repeat(rig):
    last = int(rig.working())
    rig.set_clock(-60)
    restart_as_an_old_copy(rig)
    rig.connect()
    rig.manager.resume(False, rig.now)
    assert int(rig.place("next")) > last + 10_000


def test_after_a_second_gap_a_lookup_that_lags_is_asked_once_it_has_caught_up(make_rig):
    rig = make_rig(reset_on_logon=True, venue={"lag": 60})
    rig.working()
    rig.reconnect()
    rig.wait(30)
    rig.reconnect()
    rig.serve(59, lambda asked: rig.answer(asked, "39=0|14=0"))
    rig.serve(2, lambda asked: rig.answer(asked, "39=2|14=100"))
    assert rig.status() == "filled"


def test_an_order_that_a_lagging_lookup_finds_after_a_gap_is_asked_about_again(make_rig):
    rig = make_rig(venue={"lag": 60}, reset_on_logon=True)
    rig.place()
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=0|37=V1|14=0|151=100")
    rig.serve(61, lambda asked: rig.answer(asked, "39=1|37=V1|14=40|151=60"))
    assert rig.order().filled_qty == 40


@pytest.mark.parametrize(("before", "outcome"), [("ours", "accepted"), ("DESK-1", "dropped")])
def test_the_desk_amends_an_order_after_a_replace_whose_reply_was_lost(make_rig, before, outcome):
    rig = make_rig(reset_on_logon=True)
    rig.working()
    y = rig.replace(qty="150")
    rig.reconnect()
    fields = f"41={y if before == 'ours' else before}|150=I|39=0|37=V-k|38=150|14=0|151=150"
    rig.serve(40, lambda asked: rig.report("DESK-2", f"{fields}|790={asked.get(790)}"))
    order = rig.order()
    assert (order.chain[1].status, order.cl_ord_id, order.qty) == (outcome, "DESK-2", 150)
    assert len(rig.sent("G")) == 1


def test_an_absence_that_the_first_release_concluded_brings_no_resend(make_rig):
    """A migrated store has it as plain text, while the order waits for its resend."""
    rig = make_rig(venue={"sequence_proof": False})
    rig.place()
    rig.drop()
    [account] = rig.manager.each_account
    absent = AttemptChanged(STEP, 0, 0, Absent(because(Code.TEXT, "it was shown absent")))
    account.record(account.slot(1), [absent], rig.now)
    rig.connect()
    rig.serve(25)
    assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)


def test_terms_from_a_lagging_lookup_are_asked_about_again(make_rig):
    rig = make_rig(venue={"lag": 60})
    x = rig.working()
    rig.report(x, "150=5|39=0|44=12|14=0|151=100")
    rig.reconnect()
    rig.answer(rig.take("H")[0], "39=0|44=11|14=0|151=100")
    rig.serve(61, lambda asked: rig.answer(asked, "39=0|44=12|14=0|151=100"))
    assert rig.order().price == 12


def test_a_replace_that_stays_pending_in_doubt_goes_to_a_person_in_the_end(rig):
    rig.working()
    rig.replace(price="11")
    rig.reconnect()
    rig.serve(601, lambda asked: rig.answer(asked, "39=E|44=10|14=0|151=100"))
    assert rig.alert_codes() == ["verdict_overdue"]


def test_yesterdays_order_does_not_stay_open_while_status_requests_get_no_answer(rig):
    rig.working()
    rig.restart(after=86_400)
    rig.connect()
    rig.wait(11)
    assert (rig.status(), rig.why()) == ("in_doubt", "unconfirmed")


def test_a_copy_of_a_copy_skips_ids_again(rig):
    restart_as_an_old_copy(rig)
    last = rig.manager.ids.last
    restart_as_an_old_copy(rig)
    assert rig.manager.ids.last >= last + 100_000


def test_a_cancel_over_the_rate_counter_leaves_once_its_cost_has_fallen(make_rig):
    costs = [[5, 8], [10, 6]]
    rig = make_rig(venue={"counter_max": 60, "counter_decay": 1, "cancel_costs": costs})
    ids = [rig.working(f"k{number}") for number in range(19)]
    for number in range(5):
        canceled = f"41={ids[number]}|150=4|39=4|14=0|37=V-k{number}"
        rig.report(rig.cancel(f"k{number}"), canceled)
    rig.wait(4.9)
    rig.cancel("k6")
    assert len(rig.sent("F")) == 5
    rig.wait(1.2)
    assert len(rig.sent("F")) == 6


def test_a_lost_replace_that_cannot_be_resent_holds_back_no_question(make_rig):
    rig = make_rig(venue={"lookup": "none", "lookup_by_order_id": True, "ids_rise": True})
    rig.working("a")
    rig.working("b")
    rig.replace("a", price="11")
    rig.cancel("a")
    rig.lose_last("G")
    assert rig.sent("H")


@pytest.mark.parametrize("in_pieces", [False, True])
def test_a_heartbeat_that_was_due_anyway_does_not_show_that_an_order_has_arrived(
    make_rig, in_pieces
):
    """The venue echoes no TestReqID, and all that we send is held up on the way."""
    rig = make_rig(ready=False, heartbeat=30)
    if in_pieces:
        take = rig.route.received
        rig.route.received = lambda data, now: (take(data[:9], now), take(data[9:], now))
    rig.log_on()
    rig.says("35=0")
    rig.wait(6)
    rig.says("35=0")
    rig.place()
    for _ in range(3):
        rig.wait(30)
        rig.says("35=0")
    assert rig.status() == "in_doubt" and "order resolve" not in rig.order().reason
    for _ in range(4):
        rig.wait(30)
        rig.says("35=0")
    assert "order resolve" in rig.order().reason


def test_a_gap_fill_does_not_show_that_an_order_is_no_longer_on_its_way(make_rig):
    rig = make_rig(venue={"sequence_proof": False})
    rig.place()
    rig.says(f"35=2|7={rig.sent('D')[0].get(34)}|16=0")
    rig.wait(60)
    assert rig.status() == "in_doubt" and "order resolve" not in rig.order().reason
    rig.sync()
    rig.wait(11)
    assert "order resolve" in rig.order().reason


def test_a_resent_order_that_is_shown_rejected_after_its_ack_does_not_stay_open(make_rig):
    """Its first attempt was never shown absent, so the reject may be of either."""
    rig = make_rig(venue={"unique": "day", "sequence_proof": False})
    x = rig.place(tif="gtc")
    rig.serve(16)
    assert len(rig.sent("D")) == 2
    rig.report(x, "150=0|39=0|37=V-k|14=0|151=100")
    rig.report(x, "150=8|39=8|37=V-k|14=0|151=0|58=Insufficient funds")
    rig.serve(60, lambda asked: rig.answer(asked, "39=8|37=V-k|14=0|58=Insufficient funds"))
    assert rig.status() == "in_doubt" and "Insufficient funds" in rig.order().reason


def test_a_heartbeat_without_an_id_answers_only_the_oldest_test_request(make_rig):
    rig = make_rig(ready=False)
    rig.log_on()
    rig.says("35=0")
    rig.wait(6)
    rig.place("early")
    rig.wait(12)  # two TestRequests follow it
    rig.says("35=0")
    rig.place("late")
    rig.wait(6)
    rig.says("35=0")
    rig.wait(60)
    assert "order resolve" in rig.order("early").reason
    assert "order resolve" not in rig.order("late").reason


def test_a_failed_status_request_that_is_replayed_does_not_reject_the_order(make_rig):
    rig = make_rig()
    cl_ord_id = rig.place()
    rig.reconnect()
    failed = "150=8|39=8|37=NONE|17=0|103=99|58=Request failed"
    rig.report(cl_ord_id, failed)
    rig.not_found(rig.sent("H")[-1])
    rig.report(cl_ord_id, failed, resent=True)
    assert rig.status() == "in_doubt"


def test_a_lookup_that_lags_is_asked_again_about_an_order_whose_day_has_ended(make_rig):
    rig = make_rig(
        venue={"lookup": "all", "lag": 100}, schedule={"zone": "UTC", "day_rolls": "12:10"}
    )
    rig.working(tif="day")
    rig.wait(611)
    rig.answer(rig.take("H")[-1], "39=0|37=V-k|14=0|151=100")
    rig.wait(101)
    rig.answer(rig.take("H")[-1], "39=3|37=V-k|14=0|151=0")
    assert rig.status() == "expired"


@pytest.mark.parametrize("delay", [0.001, 5, 30])
def test_a_fill_that_was_on_its_way_as_the_day_ended_keeps_no_order_open(make_rig, delay):
    rig = make_rig(schedule={"zone": "UTC", "day_rolls": "12:10"})
    name = rig.working(tif="day")
    rig.wait(600 + delay)
    rig.report(name, "150=F|39=1|37=V-k|32=10|31=10|14=10|151=90")
    rig.serve(60, lambda asked: rig.answer(asked, "39=3|37=V-k|14=10|151=0"))
    assert (rig.status(), rig.order().filled_qty) == ("expired", 10)


def test_an_order_that_outlives_its_day_is_asked_about_once(make_rig):
    rig = make_rig(schedule={"zone": "UTC", "day_rolls": "12:10"})
    rig.working(tif="day")
    rig.serve(3000, lambda asked: rig.answer(asked, "39=0|37=V-k|14=0|151=100"))
    assert (rig.status(), len(rig.sent("H"))) == ("open", 1)


@pytest.mark.parametrize(
    ("shown", "status"), [("39=0|37=V-k|14=0|151=100", "open"), ("", "in_doubt")]
)
def test_a_not_found_that_comes_after_a_report_is_not_passed_over(rig, shown, status):
    name = rig.place()
    rig.wait(6)
    (question,) = rig.take("H")
    rig.report(name, "150=0|39=0|37=V-k|14=0|151=100")
    rig.not_found(question)
    rig.serve(30, lambda asked: rig.answer(asked, shown) if shown else rig.not_found(asked))
    assert rig.status() == status and len(rig.sent("H")) > 1


@pytest.mark.parametrize(("lead", "status"), [(0, "not_placed"), (-60, "in_doubt")])
def test_a_reboot_hides_no_midnight_of_the_venues_from_the_lookups_memory(make_rig, lead, status):
    rig = make_rig(ready=False, utc=NOON + 12 * 3600 + 30, venue={"lookup": "all"})
    rig.their_lead = lead
    rig.connect()
    rig.place()
    rig.restart(after=100, reboot=True)
    rig.connect()
    rig.serve(30)
    assert rig.status() == status


def test_an_order_that_only_a_person_has_seen_open_has_not_merely_expired(rig):
    rig.working()
    rig.reconnect()
    rig.serve(11)
    rig.resolve(status="open")
    rig.restart(after=86_400)
    rig.connect()
    rig.serve(11)
    assert (rig.status(), rig.why()) == ("in_doubt", "no_longer_known")


@pytest.mark.parametrize("cancel", [None, "unanswered", "rejected", "on disconnect"])
def test_an_order_that_may_have_been_rejected_has_not_merely_expired(make_rig, cancel):
    facts = {"cancels_on_disconnect": cancel == "on disconnect"}
    rig = make_rig(utc=NOON + 12 * 3600 - 30, venue=facts)
    name = rig.working()
    rig.reconnect()
    rig.reconnect()  # so one question is never answered
    if cancel != "on disconnect":  # which leaves it unconfirmed, for a harmless reason
        rig.answer(rig.take("H")[0], "39=0|14=0|151=100")
    if cancel in ("unanswered", "rejected"):
        rig.cancel()
    rig.report(name, "150=8|39=8|37=V-k|14=0|151=0|58=Insufficient funds")
    if cancel == "rejected":
        rig.says(f"35=9|11={rig.sent('F')[0].get(11)}|41={name}|37=NONE|39=8|434=1|102=1")
    rig.set_clock(60)
    rig.serve(30)
    assert rig.status() == "in_doubt"
    assert "Insufficient funds" in rig.order().reason


def test_a_merged_replace_keeps_the_earlier_age_on_both_clocks(rig):
    """The later call has waited through a reboot, which only the wall clock counts."""
    rig.working()
    first = rig.replace(price="11")
    rig.replace(key="r2", price="12")
    rig.restart(after=25, reboot=True)
    change = validation.parse_amendment({"key": "r3", "qty": "50"})
    rig.manager.replace("k", change, rig.now.plus(-2), rig.now)
    rig.connect()
    rig.wait(6)

    rig.report(first, "150=5|39=0|38=100|44=11|14=0")

    assert len(rig.sent("G")) == 1 and rig.order().chain[-1].status == "not_placed"
