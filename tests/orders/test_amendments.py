"""Cancels and replaces. X is the order; Y and Z are later requests."""

import pytest

from fixsafe.errors import InvalidRequest, KeyConflict, WrongState

PATIENT = {"max_age": 3600}
OLD_TERMS = "39=0|37=V-k|38=100|44=10|14=0"


def outcomes(rig):
    return [link.status for link in rig.order().chain]


class TestCancel:
    def test_a_queued_order_is_canceled_locally(self, make_rig):
        rig = make_rig(ready=False)
        rig.place()
        rig.cancel()
        rig.connect()
        assert (rig.status(), rig.take("D", "F")) == ("canceled", [])

    def test_fills_cross_a_cancel(self, rig):
        x, y = rig.working(), rig.cancel()
        (cancel,) = rig.take("F")
        assert (cancel.get(41), cancel.get(37), cancel.get(38)) == (x, "V-k", "100")
        rig.report(y, f"41={x}|150=6|39=6|14=0")
        rig.report(x, "150=F|39=6|32=30|31=10|14=30")
        assert (rig.status(), rig.order().pending) == ("partially_filled", "cancel")
        rig.report(y, f"41={x}|150=4|39=4|14=30|151=0")
        assert (rig.status(), rig.order().filled_qty, rig.order().pending) == ("canceled", 30, None)
        assert outcomes(rig) == ["accepted", "accepted"]

    @pytest.mark.parametrize("fill_first", [True, False])
    def test_case_17_too_late_to_cancel(self, rig, fill_first):
        x, y = rig.working(), rig.cancel()
        steps = [
            lambda: rig.report(x, "150=F|39=6|32=100|31=10|14=100|151=0"),
            lambda: rig.says(f"35=9|11={y}|41={x}|39=2|102=0|434=1"),
        ]
        for step in steps if fill_first else reversed(steps):
            step()
            assert rig.place(f"other{len(rig.wire)}")
        rig.wait(100)
        assert (rig.status(), len(rig.sent("F"))) == ("filled", 1)
        assert outcomes(rig) == ["accepted", "rejected"]

    def test_a_cancel_before_the_ack(self, rig):
        x, y = rig.place(), rig.cancel()
        assert rig.sent("F")[0].get(41) == x
        rig.report(x, "150=0|39=0|37=V|14=0")
        rig.report(y, f"41={x}|150=4|39=4|14=0")
        assert (rig.status(), len(rig.sent("F"))) == ("canceled", 1)

    @pytest.mark.parametrize("ack_first", [True, False])
    def test_a_cancel_that_overtook_its_order_is_repeated(self, rig, ack_first):
        x, y = rig.place(), rig.cancel()
        steps = [
            lambda: rig.report(x, "150=0|39=0|37=V|14=0"),
            lambda: rig.says(f"35=9|11={y}|41={x}|37=NONE|39=8|102=1|434=1"),
        ]
        for step in steps if ack_first else reversed(steps):
            step()
        first, second = rig.sent("F")
        assert (rig.status(), second.get(41)) == ("open", x)
        assert second.get(11) > first.get(11)

    def test_cancelling_an_order_in_doubt_rules_out_a_resend(self, rig):
        rig.place()
        rig.lose_last()
        y = rig.cancel()
        rig.says(f"35=9|11={y}|39=8|102=1|434=1")
        rig.serve(11)
        assert (rig.status(), len(rig.sent("D"))) == ("not_placed", 1)

    def test_a_reject_for_good_ends_it(self, rig):
        x, y = rig.working(), rig.cancel()
        rig.says(f"35=9|11={y}|41={x}|39=0|102=2|434=1|58=Auction")
        rig.wait(100)
        assert (rig.status(), rig.order().pending, len(rig.sent("F"))) == ("open", None, 1)
        rig.report(x, "150=F|39=1|32=1|31=10|14=1")
        assert (rig.why(), rig.alert_codes()) == ("cancel_rejected", ["stays_open"])
        assert "Auction" in rig.order().reason
        assert "Auction" in rig.alerts()[0]
        assert rig.cancel() > y

    @pytest.mark.parametrize(
        "words", ["35=9|11={y}|102=3", "35=j|372=F|379={y}|380=4", "35=9|11={y}|58=Rate limit hit"]
    )
    def test_other_rejects_do_not(self, rig, words):
        rig.working()
        rig.says(words.format(y=rig.cancel()))
        assert len(rig.sent("F")) == 1
        rig.wait(1)
        assert (rig.order().pending, len(rig.sent("F"))) == ("cancel", 2)

    @pytest.mark.parametrize("words", ["39=A|102=2", "39=6|102=2", "39=0|58=System busy"])
    def test_nor_does_one_for_the_moment(self, rig, words):
        rig.working()
        rig.says(f"35=9|11={rig.cancel()}|{words}")
        rig.wait(1)
        assert len(rig.sent("F")) == 2

    def test_unknown_order_does_not_if_the_order_is_then_seen_open(self, rig):
        rig.working()
        rig.says(f"35=9|11={rig.cancel()}|39=8|102=1")
        rig.answer(rig.take("H")[0], OLD_TERMS)
        assert (rig.order().pending, len(rig.sent("F"))) == ("cancel", 2)

    def test_it_applies_to_an_order_that_a_bust_revives(self, rig):
        x = rig.working()
        rig.report(x, "17=E1|150=F|39=2|32=100|31=10|14=100")
        rig.cancel()
        assert (rig.order().pending, rig.sent("F")) == (None, [])
        rig.report(x, "19=E1|150=H|39=0|14=0|151=100")
        assert rig.sent("F")

    def test_also_if_it_was_rejected_as_too_late(self, rig):
        x = rig.working()
        replace = rig.replace(qty="150")
        rig.report(x, "17=E1|150=F|39=2|32=100|31=10|14=100")
        rig.cancel()
        rig.wait(5.1)
        rig.says(f"35=9|11={replace}|41={x}|39=2|102=0|434=2")
        rig.wait(5.1)
        cancels = rig.sent("F")
        rig.says(f"35=9|11={cancels[-1].get(11)}|41={x}|39=2|102=0|434=1")
        rig.report(x, "19=E1|150=H|39=0|14=0|151=100")
        assert len(rig.sent("F")) == len(cancels) + 1

    def test_silence_repeats_it_ever_more_slowly(self, rig):
        x = rig.working()
        rig.cancel()
        rig.wait(5.1)
        assert len(rig.sent("F")) == 2
        rig.wait(600)
        cancels = rig.sent("F")
        assert 10 < len(cancels) < 25
        assert len({cancel.get(11) for cancel in cancels}) == len(cancels)
        assert {cancel.get(41) for cancel in cancels} == {x}

    def test_a_pending_report_does_not_end_it(self, rig):
        x, y = rig.working(), rig.cancel()
        rig.report(y, f"41={x}|150=6|39=6|14=0")
        rig.wait(6)
        assert (rig.order().pending, len(rig.sent("F"))) == ("cancel", 2)

    def test_it_survives_a_restart_and_follows_each_logon(self, rig):
        rig.working()
        rig.cancel()
        rig.restart()
        rig.log_on()
        assert len(rig.sent("F")) == 2

    def test_asking_again_sends_nothing_more(self, rig):
        rig.working()
        rig.cancel(), rig.cancel()
        assert len(rig.sent("F")) == 1

    def test_a_reject_under_the_orders_own_id_does_not_reject_it(self, rig):
        x = rig.working()
        rig.cancel()
        rig.says(f"35=9|11={x}|41={x}|39=0|102=2|434=1")
        assert (rig.status(), outcomes(rig)) == ("open", ["accepted", "rejected"])

    def test_unknown_order_from_a_venue_that_cannot_be_asked_is_doubt(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        x, y = rig.working(), rig.cancel()
        rig.says(f"35=9|11={y}|41={x}|39=8|102=1|434=1")
        rig.wait(11)
        assert (rig.status(), rig.why()) == ("in_doubt", "unconfirmed")

    def test_case_21_a_cancel_reject_with_a_group_and_a_private_tag(self, rig):
        x, y = rig.working(), rig.cancel()
        rig.says(f"35=9|11={y}|41={x}|453=2|448=A|452=1|448=B|452=3|9999=x|39=0|102=2|434=1")
        assert outcomes(rig) == ["accepted", "rejected"]


class TestReplace:
    def test_case_16_a_fill_during_a_replace(self, rig):
        x, y = rig.working(), rig.replace(price="11")
        rig.report(y, f"41={x}|150=E|39=E|38=100|44=11|14=0")
        rig.report(x, "150=F|39=E|32=30|31=10|14=30|44=10")
        order = rig.order()
        assert (order.price, order.cl_ord_id, order.pending) == (10, x, "replace")
        rig.report(y, f"41={x}|150=5|39=1|38=100|44=11|14=30|151=70")
        order = rig.order()
        assert (order.price, order.cl_ord_id, order.pending, order.filled_qty) == (11, y, None, 30)
        rig.replace(key="r2", price="12")
        again = rig.sent("G")[-1]
        assert (again.get(41), again.get(38), again.get(44)) == (y, "100", "12")

    def test_down_to_what_has_filled(self, rig):
        x = rig.working()
        rig.report(x, "150=F|39=1|32=70|31=10|14=70")
        y = rig.replace(qty="50")
        rig.report(y, f"41={x}|150=5|39=2|38=70|14=70|151=0")
        assert (rig.status(), rig.order().qty) == ("filled", 70)

    @pytest.mark.parametrize(
        ("answer", "status", "qty"),
        [
            ("35=8|150=5|39=1|38=150|14=100|151=50", "partially_filled", 150),
            ("35=9|39=2|102=0|434=2", "filled", 100),
        ],
    )
    def test_a_larger_quantity_crosses_the_last_fill(self, rig, answer, status, qty):
        x, y = rig.working(), rig.replace(qty="150")
        rig.report(x, "150=F|39=2|32=100|31=10|14=100|151=0")
        assert not rig.order().reached("done")
        assert [order.key for order in rig.store.reader.page(status="filled").orders] == ["k"]
        rig.restart()
        rig.log_on()
        rig.says(f"{answer}|11={y}|41={x}")
        assert (rig.status(), rig.order().qty, rig.order().pending) == (status, qty, None)

    @pytest.mark.parametrize("pending_first", [True, False])
    def test_after_a_reject_the_old_id_stands(self, rig, pending_first):
        x, y = rig.working(), rig.replace(price="11")
        if pending_first:
            rig.report(y, f"41={x}|150=E|39=E|14=0")
        rig.says(f"35=9|11={y}|41={x}|39=0|102=2|434=2|58=Off the band")
        assert (rig.order().price, rig.order().chain[1].reason) == (10, "Off the band")
        rig.replace(key="r2", qty="90")
        again = rig.sent("G")[-1]
        assert (again.get(41), again.get(38), again.get(44)) == (x, "90", "10")

    def test_one_is_in_flight_and_the_next_builds_on_it(self, rig):
        x, y = rig.working(), rig.replace(price="11")
        assert rig.replace(key="r2", qty="90") is None
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        again = rig.sent("G")[1]
        assert (again.get(41), again.get(38), again.get(44)) == (y, "90", "11")

    def test_those_that_wait_merge_so_none_queue_up(self, rig):
        x, y = rig.working(), rig.replace(qty="90")
        rig.replace(key="smaller", qty="80")
        for number in range(200):
            rig.replace(key=f"r{number}", price=f"{11 + number}")
        assert len(rig.store.reader.by_key("k").outstanding) == 2
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        assert [(one.get(38), one.get(44)) for one in rig.sent("G")] == [
            ("90", "10"),
            ("80", "210"),
        ]
        links = rig.store.reader.chain("k")
        assert [link.status for link in links] == ["accepted"] * 2 + ["dropped"] * 200 + ["sent"]

    def test_a_value_that_is_merged_keeps_its_own_age(self, rig):
        rig.working()
        rig.drop()
        rig.replace(qty="80")
        rig.wait(20)
        rig.replace(key="r2", price="11")
        rig.wait(11)
        rig.connect()
        assert (outcomes(rig), rig.sent("G")) == (["accepted", "dropped", "not_placed"], [])

    def test_it_waits_for_the_orders_ack(self, rig):
        x = rig.place()
        assert rig.replace(price="11") is None
        rig.report(x, "150=0|39=0|37=V|14=0")
        assert rig.sent("G")[0].get(41) == x

    def test_it_never_leaves_stale(self, rig):
        rig.working()
        rig.drop()
        rig.replace(price="11")
        rig.wait(31)
        rig.connect()
        assert (outcomes(rig), rig.sent("G")) == (["accepted", "not_placed"], [])

    def test_a_cancel_waits_for_its_answer(self, rig):
        x, y = rig.working(), rig.replace(price="11")
        rig.cancel()
        assert (rig.order().pending, rig.sent("F")) == ("cancel", [])
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        assert rig.sent("F")[0].get(41) == y

    def test_a_cancel_does_not_wait_for_one_in_doubt(self, rig):
        x, y = rig.working(), rig.replace(price="11")
        rig.cancel()
        rig.wait(5.1)
        (z,) = rig.sent("F")
        assert z.get(41) == x
        rig.says(f"35=9|11={z.get(11)}|41={x}|39=8|102=1|434=1")
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        assert rig.sent("F")[1].get(41) == y

    def test_tags_are_repeated(self, rig):
        rig.working(tags={"100": "XNAS", "57": "DESK"})
        rig.replace(price="11")
        rig.cancel()
        rig.wait(6)
        assert (rig.sent("G")[0].get(100), rig.sent("G")[0].get(57)) == ("XNAS", "DESK")
        assert (rig.sent("F")[0].get(100), rig.sent("F")[0].get(57)) == (None, "DESK")

    def test_its_key_makes_it_safe_to_repeat(self, rig):
        x, y = rig.working(), rig.replace(price="11")
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        rig.report(y, "150=F|39=2|32=100|31=11|14=100")
        rig.restart()
        assert rig.replace(price="11.0") == y
        with pytest.raises(KeyConflict):
            rig.replace(price="12")
        with pytest.raises(WrongState, match="filled"):
            rig.replace(key="r2", price="12")

    def test_wrong_ones_are_refused(self, rig):
        rig.working()
        with pytest.raises(InvalidRequest, match="stop_price"):
            rig.replace(stop_price="9")
        with pytest.raises(InvalidRequest, match="price"):
            rig.replace(price="0")
        rig.cancel()
        with pytest.raises(WrongState, match="being canceled"):
            rig.replace(key="late", price="11")


class TestReplaceInDoubt:
    @pytest.fixture
    def doubt(self, make_rig):
        def make(**settings):
            rig = make_rig(**settings)
            x, y = rig.working(), rig.replace(price="11")
            rig.reconnect()
            return rig, x, y

        return make

    def test_found_under_its_own_id(self, doubt):
        rig, _, y = doubt()
        (question,) = rig.take("H")
        assert (question.get(11), question.get(37)) == (y, None)
        rig.answer(question, "39=0|38=100|44=11|14=0")
        assert (rig.order().price, rig.order().cl_ord_id) == (11, y)

    def test_found_by_its_terms_under_the_old_id(self, doubt):
        rig, x, y = doubt()
        rig.serve(1, lambda q: rig.answer(q, "39=0|44=11") if q.get(11) == x else rig.not_found(q))
        assert (rig.order().price, rig.order().cl_ord_id) == (11, y)

    def test_an_echo_of_its_id_with_the_old_terms_confirms_nothing(self, doubt):
        rig, x, _ = doubt(recovery={"resend": False})
        rig.serve(11, lambda question: rig.answer(question, OLD_TERMS))
        assert (rig.order().price, rig.order().cl_ord_id) == (10, x)
        assert outcomes(rig) == ["accepted", "not_placed"]

    def test_nor_does_one_whose_totals_show_the_old_quantity(self, rig):
        rig.working()
        rig.replace(qty="50")
        rig.reconnect()
        rig.answer(rig.take("H")[0], "39=0|14=0|151=100")
        assert rig.order().qty == 100

    def test_the_old_terms_twice_show_it_absent(self, doubt):
        rig, x, y = doubt()

        def unchanged(question):
            rig.answer(question, OLD_TERMS) if question.get(11) == x else rig.not_found(question)

        rig.serve(9, unchanged)
        assert (rig.status(), outcomes(rig)) == ("open", ["accepted", "in_doubt"])
        rig.serve(2, unchanged)
        again = rig.sent("G")[1]
        assert (again.get(11), again.get(41), again.get(97)) == (y, x, "Y")
        assert not rig.alerts()

    def test_not_while_the_venue_shows_it_pending(self, doubt):
        rig, x, _ = doubt(venue={"lookup": "all"}, recovery=PATIENT)
        rig.serve(100, lambda q: rig.answer(q, "39=E") if q.get(11) == x else rig.not_found(q))
        assert (outcomes(rig), len(rig.sent("G"))) == (["accepted", "in_doubt"], 1)

    def test_sequence_proof_serves_where_there_is_no_lookup(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        rig.working()
        rig.replace(price="11")
        rig.lose_last("G")
        rig.wait(11)
        assert [message.get(97) for message in rig.sent("G")] == [None, "Y"]

    def test_a_report_beats_the_verdict(self, doubt):
        rig, x, y = doubt(recovery={"resend": False})
        rig.serve(11, lambda question: rig.answer(question, OLD_TERMS))
        rig.report(y, f"41={x}|150=5|39=0|14=0")
        assert (rig.order().price, rig.alert_codes()) == (11, ["replaced_after_all"])

    def test_a_person_can_settle_it(self, doubt):
        rig, _, y = doubt(venue={"lookup": "none"})
        rig.wait(11)
        assert rig.why() == "no_evidence" and "fixsafe order resolve k" in rig.order().reason
        rig.resolve(status="open", replaced=True)
        rig.resolve(status="open", replaced=True)
        assert (rig.order().price, rig.order().cl_ord_id, rig.order().pending) == (11, y, None)


def test_an_order_that_is_made_smaller_shows_no_more_than_it_is(make_rig):
    rig = make_rig()
    rig.working(display_qty="50")
    rig.replace(qty="20")
    assert [rig.sent("G")[-1].get(tag) for tag in (38, 111)] == ["20", "20"]
