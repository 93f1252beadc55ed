"""Answers that seem to say more about an order than they do."""

from itertools import count

import pytest

from fixsafe.session.seqnums import Renumbering

DAY = 86_400


@pytest.fixture
def rig(make_rig):
    return make_rig(venue={"sequence_proof": False})


class TestWhatCountsAsNotFound:
    def lose_an_order(self, rig, reply):
        rig.fill_a_control()
        rig.place()
        rig.reconnect()
        rig.serve(25, reply)
        return len(rig.sent("D")) - 1

    @pytest.mark.parametrize(
        "fields",
        [
            "39=8|103=99|58=Cannot find route to matching engine",
            "39=8|103=99|58=Account ID not found",
            "39=8|103=99|58=SecurityID not found",
            "39=8|103=99|58=Session ID is unknown",
            "39=8|103=99|58=Unable to locate order router",
            "39=8|103=99|58=No order entry permission",
            "39=8|103=99|58=UNKNOWN_ORDER_TYPE",
            "39=8|103=99|58=Could not find order book",
            "39=8|103=99|58=Unknown order capacity",
            "39=8|103=99|58=Order not found in cache, try again",
            "39=8|103=5|58=Timed out",
            "39=4|58=Unknown order",
            "39=C",
            "39=0",
        ],
    )
    def test_these_show_no_absence_and_end_nothing(self, rig, fields):
        def reply(asked):
            rig.answer(asked, f"37=NONE|14=0|151=0|{fields}")

        assert self.lose_an_order(rig, reply) == 1
        assert rig.status() == "in_doubt"

    def test_a_control_that_was_renamed_unseen_is_known_by_its_order_id(self, rig):
        def reply(asked):
            if asked.get(11) == control:
                rig.says(f"35=8|150=I|17=0|11=DESK-2|41=DESK-1|37={order_id}|39=2|14=100|151=0")
            else:
                rig.not_found(asked)

        rig.fill_a_control()
        control, rig.control = rig.control, None
        (order_id,) = (order.order_id for order in rig.store.reader.find(control))
        rig.place()
        rig.reconnect()
        rig.serve(25, reply)
        assert "control_found" in rig.codes() and rig.sent("D")[-1].get(97) == "Y"

    def test_a_person_is_asked_only_settle_after_the_next_logon(self, rig):
        """Until then the venue may have been reading the old connection."""
        rig.place()
        rig.restart()
        rig.wait(60)
        rig.connect()
        rig.serve(9.9, lambda asked: rig.answer(asked, "39=8|103=99|37=NONE|58=Request failed"))
        assert "resolve" not in rig.order().reason
        rig.wait(0.2)
        assert "resolve" in rig.order().reason

    @pytest.mark.parametrize("lost", [0, 1, 2])
    def test_not_founds_that_name_no_order_outlast_a_lost_question(self, rig, lost):
        def reply(asked):
            if next(questions) >= lost:
                rig.says("35=j|372=H|380=1|58=Order not found")

        questions = count()
        rig.fill_a_control()
        for key in ("k", "other"):
            rig.place(key, max_age=1)
        rig.reconnect()
        rig.serve(120, reply)
        assert (rig.status(), rig.status("other")) == ("not_placed", "not_placed")

    def test_and_many_lost_questions_about_other_orders(self, rig):
        rig.fill_a_control()
        for number in range(12):
            rig.place(f"other{number}", max_age=1)
        lost = rig.place(max_age=1)
        rig.reconnect()
        rig.serve(6, lambda asked: None)
        rig.serve(1, lambda asked: asked.get(11) == lost or rig.not_found(asked))
        rig.serve(60, lambda asked: rig.says("35=j|372=H|380=1|58=Order not found"))
        assert rig.status() == "not_placed"

    def test_but_too_many_are_not_made_up_for(self, rig):
        for number in range(40):
            rig.place(f"k{number}", max_age=1)
        rig.reconnect()
        rig.serve(6, lambda asked: None)
        rig.serve(60, lambda asked: rig.says("35=j|372=H|380=1|58=Order not found"))
        assert len(rig.sent("H")) < 40 * 6

    @pytest.mark.parametrize("names", ["", "45=0|", "379=N/A|"])
    def test_they_outlast_an_error_that_names_no_order_too(self, rig, names):
        def reply(asked):
            if text := next(first_answers, "380=1|58=Order not found"):
                rig.says(f"35=j|{names}372=H|{text}")

        first_answers = iter(["", "380=4|58=Busy"])
        rig.fill_a_control()
        for key in ("k", "other"):
            rig.place(key, max_age=1)
        rig.reconnect()
        rig.serve(200, reply)
        assert (rig.status(), rig.status("other")) == ("not_placed", "not_placed")

    def test_a_reject_that_names_no_order_keeps_its_words(self, rig):
        rig.fill_a_control()
        rig.place(max_age=1)
        rig.says("35=j|372=D|380=6|58=Not authorized")
        assert rig.status() == "in_doubt"
        rig.serve(25)
        assert rig.status() == "not_placed" and "Not authorized" in rig.order().reason

    def test_an_ioc_whose_status_reply_leaves_nothing_has_ended(self, rig):
        name = rig.working(tif="ioc")
        rig.report(name, "150=F|39=1|32=40|31=10|14=40|151=0")
        rig.serve(1, lambda asked: rig.answer(asked, "39=1|14=40|151=0"))
        assert (rig.status(), rig.order().filled_qty) == ("canceled", 40)

    def test_nor_do_those_to_questions_that_were_too_many_to_keep(self, rig):
        def reply(asked):
            if asked.get(11) == answered:
                rig.says("35=j|372=H|380=1|58=Order not found")

        rig.fill_a_control()
        keys = [f"k{number}" for number in range(3)]
        for key in keys:
            rig.place(key)
        answered = rig.place("other")
        rig.reconnect()
        rig.serve(3000, lambda asked: None)
        rig.serve(200_000, reply)
        assert {rig.status(key) for key in keys} == {"in_doubt"}
        assert not any("status_missing" in rig.codes(key) for key in keys)

    def test_but_they_count_for_no_order_whose_questions_may_all_be_lost(self, rig):
        def reply(asked):
            if asked.get(11) != unanswered:
                rig.says("35=j|372=H|380=1|58=Order not found")

        rig.fill_a_control()
        unanswered = rig.place()
        rig.place("other")
        rig.reconnect()
        rig.serve(600, reply)
        assert rig.status() == "in_doubt" and "status_missing" not in rig.codes()

    @pytest.mark.parametrize("why", ["380=4|58=Order not found", "380=1|58=Cannot find route"])
    def test_nor_does_a_business_reject_that_is_not_about_the_order(self, rig, why):
        def reply(asked):
            rig.says(f"35=j|45={asked.get(34)}|372=H|{why}")

        assert self.lose_an_order(rig, reply) == 1
        assert rig.status() == "in_doubt"

    @pytest.mark.parametrize(
        "text",
        [
            "Unknown order",
            "Unknown order sent.",
            "Unknown order ABC123",
            "Unknown ClOrdID",
            "Not found",
            "Order 203003054320000001 was not found",
            "ClOrdID not found",
            "Unable to find the order",
            "No order found",
            "No matching order",
            "ERR_ORDER_NOT_FOUND",
            "UNKNOWN_ORDER",
            "OrderNotFound",
            "Order does not exist.",
            "Order not in book",
            "Could not find order by ClOrdID 123",
            "No such order exists",
            "Order ID: 123 not found",
            "ClOrdID=123 not found",
            "Cannot find original order",
            "Unknown order in status request",
        ],
    )
    def test_these_do(self, rig, text):
        def reply(asked):
            rig.answer(asked, f"39=8|37=NONE|103=99|58={text}")

        assert self.lose_an_order(rig, reply) > 1

    @pytest.mark.parametrize("why", ["58=Unknown order capacity", "103=5", "103=8|58=Timed out"])
    def test_before_any_question_these_reject_the_order(self, rig, why):
        rig.report(rig.place(), f"150=8|39=8|37=NONE|{why}")
        assert rig.status() == "rejected"


class TestAGapFillFromTheVenue:
    def skip_one(self, rig):
        lost, rig.their_next = rig.their_next, rig.their_next + 1
        rig.says("35=0")
        rig.says(f"35=4|123=Y|36={lost + 2}", seq=lost, resent=True)

    def test_working_orders_are_asked_about(self, rig):
        rig.working()
        self.skip_one(rig)
        rig.answer(rig.take("H")[0], "39=2|14=100|151=0")
        assert (rig.status(), rig.order().filled_qty) == ("filled", 100)

    def test_one_that_is_then_not_found_has_not_merely_expired(self, rig):
        rig.working()
        rig.drop()
        rig.restart(after=DAY)
        lost, rig.their_next = rig.their_next, rig.their_next + 1
        rig.log_on()
        rig.says(f"35=4|123=Y|36={lost + 2}", seq=lost, resent=True)
        rig.sync()
        rig.serve(25)
        assert (rig.status(), rig.why()) == ("in_doubt", "may_have_filled")

    def test_one_about_which_questions_fail_is_in_doubt(self, rig):
        rig.working()
        self.skip_one(rig)
        rig.serve(10, lambda asked: rig.says(f"35=j|45={asked.get(34)}|372=H|380=0|58=Failed"))
        assert rig.status() == "in_doubt"

    def test_where_nothing_can_be_asked_it_is_taken_for_a_heartbeat(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        rig.working()
        self.skip_one(rig)
        rig.wait(60)
        assert (rig.status(), rig.alerts()) == ("open", [])

    def test_a_real_gap_after_it_is_still_a_doubt(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        rig.working()
        self.skip_one(rig)
        rig.says(f"35=4|36={rig.their_next + 5}")
        rig.wait(11)
        assert rig.status() == "in_doubt"

    def test_one_for_messages_that_came_asks_nothing(self, rig):
        rig.working()
        rig.says(f"35=4|123=Y|36={rig.their_next}", seq=1, resent=True)
        assert not rig.take("H")


class TestAStatusRequestThatIsRejected:
    @pytest.mark.parametrize("why", ["103=2|58=Exchange closed", "58=Invalid quantity"])
    def test_an_echo_of_our_order_id_rejects_no_order(self, rig, why):
        rig.working(tif="gtc")
        rig.reconnect()
        rig.serve(60, lambda asked: rig.answer(asked, f"39=8|37={asked.get(37, 'NONE')}|{why}"))
        assert rig.status() in ("open", "in_doubt")
        rig.cancel()
        assert rig.take("F")

    @pytest.mark.parametrize("why", ["58=Required field OrderQty missing", "103=2|58=Closed"])
    def test_nor_does_a_reason_that_may_be_about_the_question(self, rig, why):
        rig.working()
        rig.reconnect()
        rig.serve(60, lambda asked: rig.answer(asked, f"39=8|37=V-k|{why}"))
        assert rig.status() != "rejected"

    def test_an_order_id_that_the_venue_gives_unasked_counts(self, rig):
        rig.working()
        rig.reconnect()
        rig.serve(15, lambda asked: rig.answer(asked, "39=8|37=V-k|58=Insufficient funds"))
        assert rig.status() == "rejected"
        assert rig.sent("H")[-1].get(37) is None


class TestWhatLooksLikeARenewal:
    def test_a_pending_replace_with_an_old_total(self, rig):
        x = rig.working(tif="gtc")
        y = rig.replace(qty="60")
        rig.report(x, "150=F|39=1|38=100|32=40|31=10|14=40|151=60")
        rig.report(y, f"41={x}|150=E|39=E|38=60|14=0|151=60")
        rig.report(y, f"41={x}|150=5|39=1|38=60|14=40|151=20")
        assert (rig.order().qty, rig.order().filled_qty) == (60, 40)

    def test_an_acknowledgement_from_before_a_replace(self, rig):
        x = rig.working(tif="gtc", qty="50")
        y = rig.replace(qty="100")
        rig.report(y, f"41={x}|150=5|39=0|38=100|14=0|151=100")
        rig.report(y, "150=F|39=1|38=100|32=50|31=10|14=50|151=50")
        rig.report(x, "150=0|39=0|38=50|14=0|151=50")
        rig.report(y, "150=I|39=1|38=100|14=50|151=50")
        assert (rig.order().qty, rig.order().filled_qty) == (100, 50)

    def test_one_that_is_only_inferred_raises_an_alert(self, rig):
        x = rig.working(tif="gtc")
        rig.report(x, "150=F|39=1|38=100|32=40|31=10|14=40|151=60")
        rig.report(x, "150=F|39=1|38=60|32=10|31=10|14=10|151=50")
        assert (rig.order().filled_qty, rig.alert_codes()) == (50, ["renewal_inferred"])

    def test_a_replace_from_before_a_real_one_is_not_resent(self, rig):
        rig.fill_a_control()
        x = rig.working(tif="gtc")
        rig.report(x, "150=F|39=1|38=100|32=40|31=10|14=40|151=60")
        y = rig.replace(qty="120")
        rig.report(x, "150=D|378=1|39=0|38=60|14=0|151=60")
        rig.reconnect()

        def reply(asked):
            is_new = asked.get(11) == y
            rig.not_found(asked) if is_new else rig.answer(asked, "39=0|38=60|14=0|151=60")

        rig.serve(25, reply)
        assert len(rig.sent("G")) == 1 and rig.order().chain[-1].status == "not_placed"


def test_a_replay_after_set_seq_brings_no_busted_fill_back(rig):
    x, first = rig.working(), rig.their_next
    reports = [
        "17=E1|150=F|39=1|32=60|31=10|14=60|151=40",
        "17=E2|150=4|39=4|14=60|151=0",
        "17=E3|150=H|19=E1|39=4|14=0|151=0",
    ]
    for fields in reports:
        rig.report(x, fields)
    rig.route.renumber(Renumbering(next_in=first), rig.now)
    rig.restart()
    rig.log_on()
    for seq, fields in enumerate(reports, first):
        rig.report(x, fields, seq=seq, resent=True)
    assert (rig.status(), rig.order().filled_qty) == ("canceled", 0)


class TestAnExecIdThatComesAgain:
    def test_with_a_higher_total_it_is_another_fill(self, rig):
        x = rig.working()
        rig.report(x, "17=1|150=F|39=1|32=40|31=10|14=40|151=60")
        for _ in range(2):
            rig.report(x, "17=1|150=F|39=2|32=60|31=10|14=100|151=0")
        assert (rig.status(), rig.order().filled_qty) == ("filled", 100)
        assert rig.alert_codes() == ["exec_id_reused"]

    def test_after_a_bust_only_the_venue_can_tell(self, rig):
        x = rig.working()
        rig.report(x, "17=1|150=F|39=1|32=40|31=10|14=40|151=60")
        rig.report(x, "17=2|150=H|19=1|39=0|14=0|151=100")
        rig.report(x, "17=1|150=F|39=1|32=40|31=10|14=40|151=60")
        assert rig.order().filled_qty == 0 and rig.take("H")


class TestAReportAfterTheEnd:
    @pytest.fixture
    def question(self, rig):
        x = rig.working()
        rig.report(x, "150=4|39=4|14=0|151=0")
        rig.report(x, "150=F|39=1|32=30|31=10|14=30|151=70")
        assert (rig.status(), rig.alert_codes()) == ("canceled", ["working_after_end"])
        return rig.take("H")[0]

    def test_a_status_reply_reopens_the_order(self, rig, question):
        rig.answer(question, "39=1|37=V-k|14=30|151=70")
        assert rig.status() == "partially_filled"

    def test_or_shows_that_the_reports_came_out_of_order(self, rig, question):
        rig.answer(question, "39=4|37=V-k|14=30|151=0")
        rig.wait(60)
        assert rig.status() == "canceled" and not rig.take("H")

    def test_a_reply_to_a_question_from_before_the_end_reopens_nothing(self, rig):
        x = rig.working()
        rig.reconnect()
        [asked] = rig.take("H")
        rig.report(x, "150=4|39=4|14=0|151=0")
        rig.answer(asked, "39=0|14=0|151=100")
        assert (rig.status(), rig.alerts()) == ("canceled", [])

    @pytest.mark.parametrize(("tif", "left"), [("ioc", 40), ("day", 0)])
    def test_after_a_bust_the_rest_may_not_be_working(self, rig, tif, left):
        x = rig.working(tif=tif)
        rig.report(x, "17=E1|150=F|39=1|32=60|31=10|14=60|151=40")
        rig.report(x, "17=E2|150=F|39=2|32=40|31=10|14=100|151=0")
        rig.report(x, f"150=H|19=E2|39=1|14=60|151={left}")
        rig.answer(rig.take("H")[0], "39=4|14=60|151=0")
        assert (rig.status(), rig.order().filled_qty) == ("canceled", 60)

    def test_a_first_attempt_that_is_called_a_duplicate_is_looked_up(self, rig):
        rig.report(rig.place(), "150=8|39=8|37=NONE|103=6")
        assert rig.status() == "rejected"
        rig.answer(rig.take("H")[0], "39=0|37=V1|14=0|151=100")
        assert (rig.status(), rig.alert_codes()) == ("open", ["verdict_overturned"])


class TestARejectThatCrossesAStatusRequest:
    """It could be the answer, until the question gets one of its own."""

    def reject_late(self, rig):
        x = rig.place()
        rig.wait(5)
        [asked] = rig.take("H")
        rig.report(x, "150=8|39=8|37=NONE|103=3|58=Order exceeds limit")
        assert rig.status() == "in_doubt"
        return asked

    @pytest.mark.parametrize("profile", ["fix42", "fix44"])
    def test_a_not_found_for_each_question_shows_it_real(self, make_rig, profile):
        rig = make_rig(profile=profile)
        rig.not_found(self.reject_late(rig))
        rig.serve(1)
        assert (rig.status(), rig.order().reason) == ("rejected", "Order exceeds limit")

    def test_also_after_an_acknowledgement(self, rig):
        x = rig.working()
        rig.reconnect()
        [asked] = rig.take("H")
        rig.report(x, "150=8|39=8|37=V-k|58=Rejected by the exchange")
        rig.not_found(asked)
        rig.serve(1)
        assert (rig.status(), rig.order().reason) == ("rejected", "Rejected by the exchange")

    def test_so_does_a_venue_that_takes_no_status_request(self, rig):
        asked = self.reject_late(rig)
        rig.says(f"35=j|45={asked.get(34)}|372=H|380=3")
        assert rig.status() == "rejected"

    def test_answers_to_later_questions_alone_do_not(self, rig):
        self.reject_late(rig)
        rig.serve(60)
        assert rig.status() == "in_doubt"


def test_an_ioc_with_nothing_left_is_asked_about(rig):
    rig.report(rig.working(tif="ioc"), "150=F|39=1|32=40|31=10|14=40|151=0")
    rig.answer(rig.take("H")[0], "39=4|14=40|151=0")
    assert rig.status() == "canceled"


def test_a_bust_that_echoes_its_fills_totals_still_takes_it_away(make_rig):
    rig = make_rig(profile="fix42")
    x = rig.working()
    rig.report(x, "17=E1|20=0|150=2|39=2|32=100|31=10|14=100|151=0")
    rig.report(x, "20=1|19=E1|150=2|39=2|32=100|31=10|14=100|151=0")
    assert rig.order().filled_qty == 0
    assert rig.take("H")


def test_a_bust_that_leaves_the_total_may_show_a_lost_fill(rig):
    x = rig.working()
    rig.report(x, "17=E1|150=F|39=1|32=50|31=10|14=50|151=50")
    rig.report(x, "150=H|19=E1|39=1|32=50|14=50|151=50")
    assert rig.order().filled_qty == 50


def test_a_cancel_that_is_marked_like_a_bust_busts_nothing(make_rig):
    rig = make_rig(profile="fix42")
    rig.report(rig.working(), "20=1|150=4|39=4|14=0|151=0")
    assert (rig.status(), rig.alerts()) == ("canceled", [])


def test_a_venue_that_answers_our_answer_to_its_reset_gets_no_third_logon(rig):
    for _ in range(2):
        rig.says("35=A|98=0|108=3600|141=Y", seq=1)
    assert len(rig.sent("A")) == 2


class TestWhileAControlIsAskedAbout:
    @pytest.fixture
    def echoes(self):
        """Whether the venue's not-founds have tag 790."""
        return False

    @pytest.fixture
    def not_found(self, rig, echoes):
        def reply(question):
            label = f"|790={question.get(790)}" if echoes else ""
            rig.report(question.get(11), f"150=I|39=8|103=5|37=NONE|14=0|151=0{label}")

        return reply

    @pytest.fixture
    def asking(self, rig, not_found):
        control = rig.working("control", symbol="CTRL")
        rig.report(control, "150=F|39=2|17=E1|32=100|31=10|14=100|151=0")
        rig.place()
        rig.reconnect()
        rig.serve(11, lambda one: None if one.get(11) == control else not_found(one))
        assert rig.sent("H")[-1].get(11) == control
        return control

    @pytest.mark.parametrize("form", ["150=F|32=0", "150=I"])
    def test_an_answer_with_no_790_counts_once_it_is_repeated(self, rig, asking, form):
        for times_sent in (2, 3):
            assert rig.sent("H")[-1].get(11) == asking
            rig.report(asking, f"{form}|39=2|17=0|37=V-control|14=100|151=0")
            assert len(rig.sent("D")) == times_sent

    @pytest.mark.parametrize(
        ("forms", "echoes"),
        [
            (["150=I"], True),
            (["150=I|584=all"], False),
            (["150=F|32=0"], False),
            (["150=F|32=0"] * 2, True),
            (["150=F|32=0|12=1", "150=F|32=0|12=2"], False),
            (["150=4"] * 2, False),
        ],
    )
    def test_reports_that_came_unasked_do_not_pass_the_lookup(self, rig, asking, not_found, forms):
        question = rig.sent("H")[-1]
        for form in forms:
            rig.report(asking, f"{form}|39=2|37=V-control|14=100|151=0")
        not_found(question)
        rig.serve(15, not_found)
        assert (rig.status(), rig.status("control")) == ("in_doubt", "filled")
        assert len(rig.sent("D")) == 2

    def test_one_that_a_bust_has_reopened_is_not_named_in_the_reason(self, rig, asking):
        question = rig.sent("H")[-1]
        rig.report(asking, "150=H|19=E1|39=0|37=V-control|14=0|151=100")
        rig.answer(question, "39=0|37=V-control|14=0|151=100")
        rig.reconnect()
        rig.serve(25, rig.finds_only(asking, "39=0|37=V-control|14=0|151=100"))
        assert rig.why() == "no_evidence" and "earlier filled" not in rig.order().reason

    @pytest.mark.parametrize(
        ("reports", "status", "filled"),
        [
            (["150=H|19=E1|39=4|14=0|151=0"], "canceled", 0),
            (["150=G|19=E1|39=1|32=95|31=10|14=95|151=5", "150=4|39=4|14=95"], "canceled", 95),
            (["150=D|378=4|39=1|38=120|14=100|151=20"], "partially_filled", 100),
            (["150=B|39=2|14=100|151=0"], "filled", 100),
        ],
    )
    def test_any_other_report_counts_for_its_own_order_alone(
        self, rig, asking, reports, status, filled
    ):
        for fields in reports:
            rig.report(asking, f"{fields}|37=V-control")
        assert (rig.status("control"), rig.order("control").filled_qty) == (status, filled)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 2)
