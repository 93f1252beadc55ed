"""Each rule of recovery. The defaults apply: ack_timeout 5, settle 10, max_age 30."""

from itertools import pairwise

import pytest

from fixsafe.errors import WrongState
from fixsafe.orders.selection import Selection
from fixsafe.session.seqnums import Renumbering
from tests.rig import NOON

ALL = {"lookup": "all"}
PATIENT = {"max_age": 3600}
MIDNIGHT = NOON + 12 * 3600


def body(message):
    session_tags = {8, 9, 10, 34, 52, 97}
    return [field for field in message.fields if field[0] not in session_tags]


def why_not_resent(rig, key="k"):
    why = rig.store.reader.by_key(key).state.why
    assert why.code == "not_resent"
    return why.args[0].code


class TestNeverReplay:
    def test_case_01_the_venue_asks_for_an_old_order(self, rig):
        rig.place()
        rig.cancel()
        rig.drop()
        rig.wait(600)
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        assert rig.sent("4")[0].get(123) == "Y"
        rig.says(f"35=9|11={rig.sent('F')[-1].get(11)}|39=8|102=1|434=1")
        assert rig.status() == "in_doubt"
        rig.serve(11)
        assert rig.status() == "not_placed"
        assert len(rig.sent("D")) == 1

    def test_a_skipped_test_request_is_sent_anew(self, rig):
        rig.place()
        rig.drop()
        rig.log_on()
        before = len(rig.sent("1"))
        rig.says(f"35=2|7={rig.sent('D')[0].get(34)}|16=0")
        assert len(rig.sent("1")) == before + 1

    def test_a_skipped_status_request_is_sent_anew(self, rig):
        rig.working()
        rig.reconnect()
        (question,) = rig.take("H")
        rig.says(f"35=2|7={question.get(34)}|16=0")
        assert [message.type for message in rig.take()] == ["4", "H"]

    def test_a_skipped_cancel_is_sent_anew(self, rig):
        rig.working()
        first = rig.cancel()
        rig.says(f"35=2|7={rig.take('F')[0].get(34)}|16=0")
        (again,) = rig.take("F")
        assert again.get(11) > first
        assert again.get(43) is None


class TestListenFirst:
    def test_the_gap_is_fetched_before_anything_is_asked(self, rig):
        x = rig.place()
        rig.drop()
        lost, rig.their_next = rig.their_next, rig.their_next + 1
        rig.take()
        rig.log_on()
        assert [message.type for message in rig.take()] == ["A", "2"]
        rig.report(x, "150=F|39=2|32=100|31=10|14=100", seq=lost, resent=True)
        assert [message.type for message in rig.take()] == ["1"]
        rig.sync()
        assert rig.status() == "filled"
        assert not rig.sent("H")

    def test_new_orders_wait_for_the_heartbeat(self, make_rig):
        rig = make_rig(ready=False)
        rig.log_on()
        rig.place()
        rig.says("35=0")
        assert (rig.route.state, rig.status()) == ("recovering", "queued")
        rig.sync()
        assert (rig.route.state, rig.status()) == ("ready", "sent")

    def test_cancels_do_not_wait(self, rig):
        rig.working()
        rig.drop()
        rig.cancel()
        rig.log_on()
        assert rig.take("F")


class TestAsk:
    def test_orders_in_doubt_come_before_working_ones(self, rig):
        working, doubtful = rig.working("a"), rig.place("b")
        rig.reconnect()
        assert [question.get(11) for question in rig.take("H")] == [doubtful, working]

    @pytest.mark.parametrize(
        ("state", "status"),
        [("0", "open"), ("A", "open"), ("4", "canceled"), ("2", "filled"), ("C", "expired")],
    )
    def test_a_state_means_that_it_exists(self, rig, state, status):
        rig.place()
        rig.lose_last()
        rig.answer(rig.take("H")[0], f"39={state}|37=V|14={100 if state == '2' else 0}")
        rig.serve(1)
        assert rig.status() == status
        assert len(rig.sent("D")) == 1

    @pytest.mark.parametrize("words", ["39=8|103=5", "39=8|37=NONE", "39=8|103=0|58=Unknown order"])
    def test_unknown_order_does_not_reject(self, rig, words):
        rig.place()
        rig.reconnect()
        rig.serve(60, lambda question: rig.answer(question, words))
        assert rig.status() == "in_doubt"

    @pytest.mark.parametrize(("order_id", "status"), [("|37=V", "rejected"), ("", "in_doubt")])
    def test_two_status_replies_that_show_a_reject_end_it(self, rig, order_id, status):
        def rejected(question):
            rig.answer(question, f"39=8|103=3|58=No funds{order_id}")

        rig.place()
        rig.lose_last()
        rig.serve(9, rejected)
        assert rig.status() == "in_doubt"
        rig.serve(60, rejected)
        assert (rig.status(), len(rig.sent("D"))) == (status, 1)
        assert (rig.order().reason == "No funds") == (status == "rejected")

    @pytest.mark.parametrize(
        ("lookup", "words"),
        [
            *(("open", words) for words in ("103=0", "58=Internal error", "58=Unknown ClOrdID")),
            *(
                ("all", f"58={words}")
                for words in ("Timed out", "Rate limit hit", "Cannot find it")
            ),
        ],
    )
    @pytest.mark.parametrize("acknowledged", [False, True])
    def test_a_reply_that_may_reject_only_the_question(self, make_rig, lookup, words, acknowledged):
        rig = make_rig(venue={"lookup": lookup})
        rig.working() if acknowledged else rig.place()
        rig.reconnect()
        rig.serve(1, lambda question: rig.answer(question, f"39=8|37=NONE|{words}"))
        assert rig.status() == ("open" if acknowledged else "in_doubt")

    @pytest.mark.parametrize(
        ("words", "status"),
        [("103=3|58=No funds", "in_doubt"), ("58=Error", "partially_filled")],
        ids=["about the order", "perhaps about the question"],
    )
    def test_a_lookup_never_rejects_an_order_with_fills(self, make_rig, words, status):
        rig = make_rig(venue=ALL)
        rig.report(rig.working(), "150=F|39=1|32=40|31=10|14=40")
        rig.reconnect()
        rig.serve(60, lambda question: rig.answer(question, f"39=8|37=V-k|{words}"))
        assert (rig.status(), rig.order().filled_qty) == (status, 40)
        rig.cancel()
        assert rig.take("F")

    def test_a_cancel_reject_that_shows_the_order_rules_out_absence(self, rig):
        x = rig.place()
        rig.lose_last()
        rig.says(f"35=9|11={rig.cancel()}|41={x}|37=V|39=2|102=0|434=1|58=Too late")
        rig.serve(100)
        assert (rig.status(), rig.why()) == ("in_doubt", "shown_by_reject")
        assert "Too late" in rig.order().reason

    def test_a_rejected_question_does_not_reject_the_order(self, rig):
        x = rig.place()
        rig.reconnect()
        rig.says(f"35=j|45={rig.take('H')[0].get(34)}|372=H|379={x}|380=5")
        assert rig.status() == "in_doubt"

    def test_case_03_silence_is_doubt(self, make_rig):
        rig = make_rig(heartbeat=30)
        rig.place()
        rig.wait(4.9)
        assert rig.status() == "sent"
        rig.wait(0.2)
        assert (rig.status(), rig.why()) == ("in_doubt", "ack_timeout")
        rig.wait(70)
        assert "TEST" in [message.get(112) for message in rig.sent("1")]
        assert not rig.linked
        rig.take()
        rig.connect()
        assert rig.take("H")

    def test_a_restart_is_doubt(self, rig):
        rig.place()
        rig.restart()
        assert (rig.status(), rig.why()) == ("in_doubt", "gateway_stopped")

    def test_an_unknown_outcome_is_doubt(self, rig):
        x = rig.place()
        rig.says(f"35=j|372=D|379={x}|380=0|58=Timeout waiting for the engine")
        assert (rig.status(), rig.why()) == ("in_doubt", "outcome_unknown")
        assert rig.take("H")

    def test_an_unlisted_error_is_an_unknown_outcome(self, make_rig, tmp_path):
        profile = tmp_path / "own.toml"
        profile.write_text('extends = "fix44"\n[answers]\nrefusals = [{ 58 = "No funds" }]')
        rig = make_rig(profile=str(profile))
        rig.report(rig.place("a"), "150=8|39=8|58=No funds")
        rig.report(rig.place("b"), "150=8|39=8|58=Internal error")
        assert (rig.status("a"), rig.status("b")) == ("rejected", "in_doubt")


@pytest.mark.parametrize("profile", ["fix42", "fix44", "fix50sp2"])
class TestAskAgain:
    def test_the_second_question_waits_for_settle_after_the_first_answer(self, make_rig, profile):
        rig = make_rig(profile=profile)
        rig.place()
        rig.lose_last()
        rig.wait(2)
        rig.not_found(rig.take("H")[0])
        rig.wait(9.9)
        assert not rig.take("H", "D")
        rig.wait(0.2)
        (second,) = rig.take()
        rig.not_found(second)
        assert [message.type for message in rig.take()] == ["D"]

    def test_a_late_arrival_shows_in_the_second_answer(self, make_rig, profile):
        rig = make_rig(profile=profile, venue=ALL)
        rig.place()
        rig.reconnect()
        rig.serve(1)
        rig.serve(60, lambda question: rig.answer(question, "39=0|37=V|14=0"))
        assert (rig.status(), len(rig.sent("D"))) == ("open", 1)

    def test_both_answers_come_on_one_connection(self, make_rig, profile):
        rig = make_rig(profile=profile, recovery=PATIENT)
        rig.place()
        rig.lose_last()
        rig.serve(9)
        rig.reconnect()
        rig.serve(9)
        assert len(rig.sent("D")) == 1
        rig.serve(2)
        assert len(rig.sent("D")) == 2

    def test_a_slow_answer_is_not_taken_for_a_later_one(self, make_rig, profile):
        rig = make_rig(profile=profile, recovery=PATIENT)
        rig.place()
        rig.lose_last()
        rig.wait(6)
        first, repeated = rig.take("H")
        rig.not_found(first)
        rig.wait(11)
        assert rig.take("H")
        rig.not_found(repeated)
        assert len(rig.sent("D")) == 1

    def test_silence_never_counts(self, make_rig, profile):
        rig = make_rig(profile=profile, venue=ALL)
        rig.place()
        rig.lose_last()
        rig.not_found(rig.take("H")[0])
        rig.wait(1000)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)
        assert rig.why() == "no_answers"

    def test_a_resent_answer_never_counts(self, make_rig, profile):
        rig = make_rig(profile=profile)
        rig.place()
        rig.lose_last()
        rig.serve(15, lambda question: rig.not_found(question, resent=True))
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)

    def test_it_must_be_missing_under_the_id_of_its_cancel_too(self, make_rig, profile):
        rig = make_rig(profile=profile, venue=ALL)
        x, y = rig.place(), rig.cancel()
        rig.reconnect()

        def renamed(question):
            if question.get(11) == y:
                rig.answer(question, "39=4|37=V|14=40|6=10")
            else:
                rig.not_found(question)

        rig.serve(30, renamed)
        assert rig.sent("H")[0].get(11) == x
        assert (rig.status(), rig.order().filled_qty) == ("canceled", 40)

    def test_the_second_question_waits_for_the_requests_expiry(self, make_rig, profile):
        rig = make_rig(profile=profile, recovery=PATIENT, venue={"request_expiry": 20})
        rig.place()
        rig.lose_last()
        rig.serve(28)
        assert len(rig.sent("H")) == 1
        rig.serve(2)
        assert len(rig.sent("D")) == 2


class TestDecide:
    def test_not_found_twice_is_not_enough(self, rig):
        rig.place()
        rig.reconnect()
        rig.serve(3000)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)
        assert "fixsafe order resolve k" in rig.order().reason
        assert (rig.why(), rig.alert_codes()) == ("no_evidence", ["no_evidence"])

    def test_an_order_left_in_doubt_is_asked_about_ever_more_rarely(self, rig):
        rig.place()
        rig.reconnect()
        times = []
        rig.serve(700, lambda question: (times.append(rig.now.monotonic), rig.not_found(question)))
        assert [b - a for a, b in pairwise(times)] == [10, 20, 40, 80, 160, 320]

    def test_a_resend_has_the_same_id_and_body(self, rig):
        rig.place(tags=[[453, "1"], [448, "P"], [447, "D"], [452, "3"]])
        rig.restart(after=1)
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        rig.serve(11)
        first, second = rig.sent("D")
        assert body(first) == body(second)
        assert (first.get(97), second.get(97), second.get(43)) == (None, "Y", None)
        assert int(second.get(34)) > int(first.get(34))
        assert rig.status() == "sent"

    def test_a_venue_that_rejects_poss_resend_does_not_get_it(self, make_rig):
        rig = make_rig(venue={"poss_resend": False})
        rig.place()
        rig.lose_last()
        rig.serve(11)
        assert [message.get(97) for message in rig.sent("D")] == [None, None]

    def test_resends_leave_in_the_order_of_their_ids(self, make_rig):
        rig = make_rig(venue={"lookup": "none"})
        ids = [rig.place(key) for key in "cab"]
        rig.reconnect(unread=rig.sent("D")[0])
        rig.wait(11)
        assert [message.get(11) for message in rig.sent("D")] == ids * 2

    def test_a_lookup_that_sees_closed_orders_needs_no_proof(self, make_rig):
        rig = make_rig(venue=ALL)
        rig.place()
        rig.reconnect()
        rig.serve(11)
        assert len(rig.sent("D")) == 2

    @pytest.mark.parametrize("venue", [ALL, {"unique": "day"}])
    def test_the_venue_forgets_at_midnight(self, make_rig, venue):
        rig = make_rig(utc=MIDNIGHT - 60, venue=venue, recovery=PATIENT)
        rig.place()
        rig.drop()
        rig.wait(120)
        rig.connect()
        rig.serve(60)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)

    def test_the_venues_own_clock_ends_its_day(self, make_rig):
        rig = make_rig(utc=MIDNIGHT - 100, venue=ALL)
        rig.their_lead = 95
        rig.place()
        rig.reconnect()
        rig.serve(20)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)

    def test_an_order_from_after_the_venues_midnight_does_not_expire_at_ours(self, make_rig):
        rig = make_rig(utc=MIDNIGHT - 20)
        rig.their_lead = 50
        rig.reconnect()
        rig.working()
        rig.serve(120)
        assert rig.status() == "open"

    def test_a_clock_set_back_does_not_bring_the_day_back(self, make_rig):
        rig = make_rig(utc=MIDNIGHT - 60, venue=ALL, recovery=PATIENT)
        rig.place()
        rig.drop()
        rig.wait(120)
        rig.set_clock(-110)
        rig.connect()
        rig.serve(20)
        assert rig.status() == "in_doubt"

    @pytest.mark.parametrize("proof", [True, False])
    def test_a_venue_without_a_lookup(self, make_rig, proof):
        rig = make_rig(venue={"lookup": "none"})
        rig.place()
        rig.lose_last() if proof else rig.reconnect()
        rig.wait(9.9)
        assert len(rig.sent("D")) == 1
        rig.wait(0.2)
        assert len(rig.sent("D")) == (2 if proof else 1)
        assert not rig.sent("H")

    @pytest.mark.parametrize("reject", ["35=j|380=3", "35=3|373=11"])
    @pytest.mark.parametrize("proof", [True, False])
    def test_a_venue_that_rejects_the_question(self, make_rig, reject, proof):
        rig = make_rig(venue=ALL)
        rig.place()
        rig.lose_last() if proof else rig.reconnect()
        rig.serve(11, lambda question: rig.says(f"{reject}|45={question.get(34)}|372=H"))
        assert len(rig.sent("H")) == 1
        assert len(rig.sent("D")) == (2 if proof else 1)

    @pytest.mark.parametrize(
        ("recovery", "why"), [({"max_age": 8}, "too_old"), ({"resend": False}, "resend_off")]
    )
    def test_absent_but_not_to_be_resent(self, make_rig, recovery, why):
        rig = make_rig(recovery=recovery)
        rig.place()
        rig.lose_last()
        rig.serve(11)
        assert (rig.status(), len(rig.sent("D"))) == ("not_placed", 1)
        assert why_not_resent(rig) == why

    def test_a_resend_that_finds_no_room_in_time_stays_home(self, rig):
        rig.place()
        rig.lose_last()
        rig.serve(9)
        rig.wait(1.5)
        rig.has_room = False
        rig.not_found(rig.take("H")[0])
        rig.wait(30)
        rig.has_room = True
        rig.wait(1)
        assert (rig.status(), len(rig.sent("D"))) == ("not_placed", 1)

    def test_four_attempts_at_most(self, make_rig):
        rig = make_rig(venue=ALL, recovery=PATIENT)
        rig.place()
        rig.serve(200)
        assert (rig.status(), len(rig.sent("D"))) == ("not_placed", 4)
        assert why_not_resent(rig) == "attempts_spent"

    def test_each_attempt_needs_its_own_evidence(self, make_rig):
        rig = make_rig(recovery=PATIENT)
        rig.place()
        rig.lose_last()
        rig.serve(200)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 2)

    def test_no_resend_below_a_later_id_where_ids_must_rise(self, make_rig):
        rig = make_rig(venue={"ids_rise": True})
        rig.place("a"), rig.place("b")
        rig.reconnect(unread=rig.sent("D")[0])
        rig.serve(11)
        assert (rig.status("a"), rig.status("b")) == ("not_placed", "sent")
        assert why_not_resent(rig, "a") == "ids_must_rise"

    def test_a_venue_that_rejects_repeats_all_day_allows_a_resend(self, make_rig):
        rig = make_rig(venue={"unique": "day"})
        x = rig.place()
        rig.reconnect()
        rig.serve(11)
        assert [message.get(97) for message in rig.sent("D")] == [None, "Y"]
        rig.report(x, "150=0|39=0|37=V|14=0")
        assert rig.status() == "open"

    def test_case_04_an_order_while_logged_out(self, make_rig):
        rig = make_rig(ready=False)
        rig.place("old")
        rig.wait(20)
        rig.place("young")
        assert (rig.status("old"), rig.status("young")) == ("queued", "queued")
        rig.wait(15)
        rig.connect()
        (sent,) = rig.sent("D")
        assert (sent.get(11), sent.get(43)) == (rig.order("young").cl_ord_id, None)
        assert (rig.status("old"), rig.why("old")) == ("not_placed", "stale")

    @pytest.mark.parametrize(
        ("after", "reboot", "status", "why"),
        [
            (5, False, "sent", None),
            (5, True, "sent", None),
            (31, False, "not_placed", "stale"),
            (31, True, "not_placed", "stale"),
            (-5, False, "sent", None),  # the uptime shows that no time has passed
            (-5, True, "not_placed", "age_unknown"),
        ],
    )
    def test_an_unsent_order_ages_across_a_restart(self, make_rig, after, reboot, status, why):
        rig = make_rig(ready=False)
        rig.place()
        rig.restart(after, reboot)
        rig.connect()
        assert (rig.status(), rig.why()) == (status, why)

    def test_it_ages_by_the_uptime_if_the_clock_is_set_back_meanwhile(self, make_rig):
        rig = make_rig(ready=False)
        rig.place()
        rig.set_clock(-31)
        rig.restart(after=31)
        rig.connect()
        assert (rig.status(), rig.why()) == ("not_placed", "stale")

    @pytest.mark.parametrize(("step", "wait"), [(-3600, 31), (3600, 0)])
    def test_either_clock_makes_an_order_stale(self, make_rig, step, wait):
        rig = make_rig(ready=False)
        rig.place()
        rig.set_clock(step)
        rig.wait(wait)
        rig.connect()
        assert (rig.status(), rig.sent("D")) == ("not_placed", [])

    def test_an_order_is_not_shown_queued_once_it_can_no_longer_leave(self, make_rig):
        rig = make_rig(ready=False)
        rig.place()
        rig.wait(29.85)
        assert rig.status() == "queued"
        rig.wait(0.1)
        assert (rig.status(), rig.why()) == ("not_placed", "stale")


class TestSequenceProof:
    def has_proof(self, rig):
        rig.serve(11)
        return any(message.get(97) for message in rig.sent("D"))

    def test_the_first_request_after_a_logon_is_proof(self, rig):
        rig.place()
        rig.lose_last()
        assert self.has_proof(rig)

    def test_next_expected_is_proof(self, make_rig):
        rig = make_rig(next_expected=True)
        rig.place()
        rig.drop()
        rig.log_on(f"|789={rig.sent('D')[0].get(34)}")
        rig.sync()
        assert self.has_proof(rig)

    def test_it_is_stored_with_the_gap_fill(self, rig):
        rig.place()
        rig.drop()
        rig.log_on()
        rig.says(f"35=2|7={rig.sent('D')[0].get(34)}|16=0")
        rig.restart()
        rig.connect()
        assert self.has_proof(rig)

    def test_not_unless_the_profile_says_so(self, make_rig):
        rig = make_rig(venue={"sequence_proof": False})
        rig.place()
        rig.lose_last()
        assert not self.has_proof(rig)

    def test_not_the_second_request(self, rig):
        rig.place()
        seq = int(rig.sent("D")[0].get(34))
        rig.drop()
        rig.log_on()
        rig.says(f"35=2|7={seq + 1}|16=0")
        rig.says(f"35=2|7={seq}|16=0")
        rig.sync()
        assert not self.has_proof(rig)

    def test_not_for_numbers_after_the_logon(self, rig):
        rig.place()
        rig.says(f"35=2|7={rig.sent('D')[0].get(34)}|16=0")
        assert rig.status() == "in_doubt"
        assert not self.has_proof(rig)

    def test_not_outside_the_range(self, rig):
        rig.place("a"), rig.place("b")
        rig.lose_last()
        rig.serve(11)
        assert (rig.status("a"), rig.status("b")) == ("in_doubt", "sent")

    def test_case_10_not_across_a_reset(self, rig):
        rig.place()
        seq = rig.sent("D")[0].get(34)
        rig.drop()
        rig.their_next, logons = 1, len(rig.sent("A"))
        rig.log_on("|141=Y")
        assert len(rig.sent("A")) == logons + 1
        for _ in range(3):  # use the same numbers again, none of them answered
            rig.says("35=1|112=ping")
        rig.drop()
        rig.connect(ask_from=seq)
        assert not self.has_proof(rig)
        assert any("reset" in event.text for event in rig.store.reader.events(0))

    def test_not_if_the_venue_has_answered_an_order_in_the_range(self, rig):
        rig.place("a"), rig.working("b")
        rig.restart()
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        assert not self.has_proof(rig)

    def test_not_if_the_venue_has_answered_a_test_request_in_the_range(self, rig):
        rig.place()
        rig.reconnect(unread=rig.sent("1")[0])
        assert not self.has_proof(rig)

    def test_not_if_the_venue_has_answered_an_idle_test_request(self, make_rig):
        rig = make_rig(heartbeat=2)
        rig.place()
        rig.wait(2.5)
        rig.says(f"35=0|112={rig.sent('1')[-1].get(112)}")
        rig.configure()
        rig.restart()
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        assert not self.has_proof(rig)

    @pytest.mark.parametrize("restart", [False, True])
    def test_void_once_another_order_in_the_range_turns_up(self, rig, restart):
        rig.place("a")
        booked = rig.place("b")
        rig.reconnect(unread=rig.sent("D")[0])
        if restart:
            rig.restart()
            rig.take()
            rig.connect()

        def crashed_venue(question):
            if question.get(11) == booked:
                rig.answer(question, "39=0|37=V|14=0")
            else:
                rig.not_found(question)

        rig.serve(20, crashed_venue)
        assert (rig.status("a"), rig.status("b"), len(rig.sent("D"))) == ("in_doubt", "open", 2)


class TestRejects:
    @pytest.mark.parametrize(
        "words",
        ["35=8|11={x}|150=8|39=8", "35=j|372=D|379={x}|380=2", "35=j|45={n}", "35=3|45={n}"],
    )
    def test_a_reject_of_the_only_attempt_rejects(self, rig, words):
        x = rig.place()
        rig.says(words.format(x=x, n=rig.sent("D")[0].get(34)) + "|58=No")
        assert (rig.status(), rig.order().reason) == ("rejected", "No")

    def test_a_reject_finds_its_order_after_a_restart(self, rig):
        rig.place()
        rig.restart()
        rig.log_on()
        rig.says(f"35=3|45={rig.sent('D')[0].get(34)}|373=5|371=44")
        assert (rig.status(), rig.order().reason) == ("rejected", "SessionRejectReason 5, tag 44")

    def test_a_rejected_resend_rejects_if_the_first_attempt_is_absent(self, rig):
        x = rig.place()
        rig.lose_last()
        rig.serve(11)
        rig.report(x, "150=8|39=8|58=No funds")
        assert rig.status() == "rejected"

    def test_case_02_a_rejected_resend_does_not_reject_the_first_attempt(self, make_rig):
        rig = make_rig(venue={"unique": "day"}, recovery=PATIENT)
        x = rig.place()
        rig.reconnect()
        rig.serve(11)
        rig.report(x, "150=8|39=8|58=No funds")
        rig.report(x, "97=Y|150=8|39=8|58=No funds")
        rig.serve(100)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 2)

    @pytest.mark.parametrize("venue", [ALL, {"unique": "day"}])
    def test_a_duplicate_reject_means_that_the_first_attempt_exists(self, make_rig, venue):
        rig = make_rig(venue=venue, recovery=PATIENT)
        x = rig.place()
        rig.reconnect()
        rig.serve(11)
        rig.report(x, "150=8|39=8|103=6")
        assert rig.wire[-1].type == "H"
        rig.serve(100)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 2)
        rig.serve(200, lambda question: rig.answer(question, "39=2|37=V|14=100"))
        assert rig.status() == "filled"

    def test_a_late_ack_is_not_undone_by_the_reject_of_the_resend(self, make_rig):
        rig = make_rig(venue={"unique": "day"})
        x = rig.place()
        rig.reconnect()
        rig.serve(11)
        rig.report(x, "150=0|39=0|37=V|14=0")
        rig.report(x, "150=8|39=8|58=No funds")
        assert rig.status() == "open"


class TestWaiting:
    def test_doubt_holds_back_its_symbol_for_a_while(self, rig):
        rig.place("a")
        rig.reconnect()
        rig.place("same"), rig.place("other", symbol="MSFT")
        assert (rig.status("same"), rig.status("other")) == ("queued", "sent")
        rig.wait(14.9 - rig.now.monotonic)
        assert rig.status("same") == "queued"
        rig.wait(0.2)
        assert rig.status("same") == "sent"

    def test_an_answer_ends_the_wait(self, rig):
        rig.place("a")
        rig.reconnect()
        rig.place("b"), rig.place("c")
        rig.answer(rig.take("H")[0], "39=0|37=V|14=0")
        ids = [message.get(11) for message in rig.take("D")]
        assert ids == [rig.order("b").cl_ord_id, rig.order("c").cl_ord_id]

    def test_a_resend_goes_before_the_orders_that_it_held_back(self, rig):
        x = rig.place("a")
        rig.lose_last()
        rig.place("b")
        rig.serve(11)
        assert [message.get(11) for message in rig.sent("D")] == [x, x, rig.order("b").cl_ord_id]

    def test_where_ids_must_rise_it_holds_back_all(self, make_rig):
        rig = make_rig(venue={"ids_rise": True})
        rig.place("a")
        rig.reconnect()
        rig.place("other", symbol="MSFT")
        assert rig.status("other") == "queued"

    def test_a_cancel_never_waits_for_another_order(self, rig):
        rig.working("w")
        rig.place("a")
        rig.reconnect()
        rig.cancel("w")
        assert rig.take("F")


class TestVerdictsYield:
    def test_an_acknowledged_order_that_vanishes_is_in_doubt_for_good(self, make_rig):
        rig = make_rig(venue={"lookup": "all", "unique": "day"})
        x = rig.working()
        rig.reconnect()
        rig.serve(1)
        assert rig.status() == "open"
        rig.serve(300)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)
        rig.report(x, "150=F|39=2|32=100|31=10|14=100")
        assert rig.status() == "filled"

    @pytest.mark.parametrize("acknowledged", [False, True])
    def test_a_report_outweighs_the_not_founds_before_it(self, rig, acknowledged):
        x = rig.working() if acknowledged else rig.place()
        rig.reconnect()
        rig.serve(60)
        assert rig.status() == "in_doubt"
        rig.report(x, "150=F|39=1|37=V-k|32=10|31=10|14=10")
        rig.wait(60)
        assert (rig.status(), rig.take("H")) == ("partially_filled", [])

    def test_a_report_beats_not_placed(self, make_rig):
        rig = make_rig(recovery={"resend": False})
        x = rig.place()
        rig.lose_last()
        rig.serve(11)
        rig.restart()
        rig.connect()
        rig.report(x, "150=F|39=1|32=10|31=10|14=10")
        assert rig.status() == "partially_filled"
        assert rig.alert_codes() == ["verdict_overturned"]
        rig.cancel()
        assert rig.take("F")

    def test_a_report_beats_a_person(self, rig):
        x = rig.place()
        rig.drop()
        rig.resolve(status="filled", avg_price="10")
        assert (rig.status(), rig.store.reader.positions()[0].net_qty) == ("filled", 100)
        assert rig.order().fills[0].inferred
        rig.connect()
        rig.report(x, "150=4|39=4|14=30|6=10")
        assert (rig.status(), rig.store.reader.positions()[0].net_qty) == ("canceled", 30)
        assert rig.alert_codes() == ["verdict_overturned"]

    def test_a_report_that_agrees_raises_no_alert(self, rig):
        x = rig.place()
        rig.reconnect()
        rig.resolve(status="filled")
        rig.report(x, "150=F|39=2|32=100|31=10|14=100")
        assert not rig.alerts()
        assert [fill.inferred for fill in rig.order().fills] == [False]


class TestForgetfulStore:
    def forget(self, rig):
        rig.restart()
        rig.accept()
        rig.says("35=5|58=MsgSeqNum too low, expecting 445 but received 11")

    def test_nothing_that_it_held_is_sent_or_called_absent(self, make_rig):
        rig = make_rig(venue=ALL, recovery=PATIENT)
        rig.working("open"), rig.place("sent")
        rig.drop()
        rig.place("queued")
        self.forget(rig)
        assert {rig.status(key) for key in ("open", "sent", "queued")} == {"in_doubt"}
        rig.route.renumber(Renumbering(next_out=445), rig.now)
        rig.connect()
        rig.serve(100)
        assert {rig.status(key) for key in ("open", "sent", "queued")} == {"in_doubt"}
        assert len(rig.sent("D")) == 2
        rig.report(rig.order("open").cl_ord_id, "150=I|39=0|14=0")
        rig.resolve("queued", status="not_placed")
        assert (rig.status("open"), rig.status("queued")) == ("open", "not_placed")

    def test_what_expired_at_its_start_may_have_left_from_a_later_copy(self, make_rig):
        rig = make_rig(ready=False)
        rig.place()
        rig.restart(after=60)
        assert rig.status() == "not_placed"
        rig.accept()
        rig.says("35=5|58=MsgSeqNum too low, expecting 445 but received 1")
        assert rig.status() == "in_doubt"
        assert rig.manager.cancel_all(Selection(), rig.now) == []
        with pytest.raises(WrongState, match="at the venue"):
            rig.cancel()

    def test_another_counterparty_proves_nothing(self, make_rig):
        rig = make_rig(venue=ALL)
        rig.place()
        rig.configure(target_comp_id="OTHER", venue=ALL)
        rig.restart()
        rig.their_next = 1
        rig.connect()
        rig.serve(20)
        assert rig.sent("A")[-1].get(34) == "1"
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)

    def test_orders_of_a_removed_session_can_be_resolved(self, rig):
        rig.working()
        rig.configure(name="other", target_comp_id="OTHER")
        rig.restart()
        assert (rig.status(), rig.why()) == ("in_doubt", "session_removed")
        rig.resolve(status="canceled")
        assert rig.status() == "canceled"

    def test_a_session_that_was_only_renamed_keeps_its_orders_and_numbers(self, rig):
        x, last = rig.working(), int(rig.wire[-1].get(34))
        rig.configure(name="other")
        rig.restart()
        rig.connect()
        assert (rig.status(), int(rig.sent("A")[-1].get(34))) == ("open", last + 1)
        rig.cancel()
        assert rig.sent("F")[0].get(41) == x
