"""Hours, resets, backup hosts and yesterday's orders, on the rig's clock. NOON is a Tuesday."""

import time
from datetime import UTC, datetime

import pytest

from fixsafe.errors import SessionClosed, WrongState
from fixsafe.session.seqnums import Renumbering
from tests.rig import NOON

HOUR = 3600
DAILY = {"zone": "UTC", "hours": "08:00-20:00", "reset": "08:00"}
BACKUPS = [{"host": "second", "port": 2}, {"host": "third", "port": 3}]


def run_to(rig, utc):
    """Let time pass, with a venue that answers TestRequests and Logouts."""
    while rig.now.utc < utc:
        seen = len(rig.wire)
        rig.wait(max(min(rig.engine.deadline - rig.now.monotonic, utc - rig.now.utc), 0.001))
        for message in rig.wire[seen:]:
            if message.type in ("1", "5") and rig.linked:
                rig.says("35=5" if message.type == "5" else f"35=0|112={message.get(112)}")


def connect_from_1(rig):
    rig.their_next = 1
    rig.connect()


def resets(rig):
    return sum("schedule reset" in event.text for event in rig.store.reader.events(0))


def last_logon(rig):
    return int(rig.sent("A")[-1].get(34)), rig.sent("A")[-1].get(141)


class TestHours:
    @pytest.mark.parametrize("eve", ["2030-03-08", "2030-11-01"])
    def test_case_13_a_window_across_midnight_and_clock_changes(self, make_rig, monkeypatch, eve):
        hours = {"zone": "America/New_York", "hours": "18:30-17:30"}
        start = datetime.fromisoformat(f"{eve}T12:00Z").timestamp()
        try:
            with monkeypatch.context() as host:
                host.setenv("TZ", "Asia/Tokyo")
                time.tzset()
                rig = make_rig(utc=start, schedule=hours)
                while rig.now.utc < start + 72 * HOUR:
                    run_to(rig, rig.now.utc + HOUR / 2)
                    if rig.wants_link:
                        rig.connect()
        finally:
            time.tzset()
        winter, summer = ("22:30", "23:30"), ("21:30", "22:30")
        days = (winter, winter, summer) if "-03-" in eve else (summer, summer, winter)
        times = [one.get(52)[9:14] for one in rig.wire[1:] if one.type in ("5", "A")]
        assert times == [one for day in days for one in day]

    def test_orders_are_refused_while_closed_and_a_cancel_stands(self, make_rig):
        rig = make_rig(schedule=DAILY)
        rig.working(tif="gtc")
        run_to(rig, NOON + 9 * HOUR)
        opening = "opens on Wednesday at 2030-03-06T08:00:00"
        assert rig.route.state == "closed" and opening in rig.route.reason
        for act in (lambda: rig.place("late"), lambda: rig.replace(price="11")):
            with pytest.raises(SessionClosed, match=opening):
                act()
        assert rig.place(tif="gtc") == rig.sent("D")[0].get(11)
        rig.cancel()
        run_to(rig, NOON + 20 * HOUR + 1)
        assert not rig.sent("F")
        connect_from_1(rig)
        assert len(rig.sent("F")) == 1

    def test_a_clock_that_steps_misses_nothing_and_resets_once(self, make_rig):
        rig = make_rig(schedule=DAILY)
        for hours, state, count in ((9, "closed", 0), (12, "connecting", 1), (-2, "closed", 1)):
            rig.set_clock(hours * HOUR)
            rig.turn()
            rig.wait(3)  # the Logout gets no answer
            assert (rig.route.state, resets(rig)) == (state, count)
        rig.restart()
        rig.set_clock(2 * HOUR)
        rig.turn()
        assert (rig.route.state, resets(rig)) == ("connecting", 1)

    def test_a_logout_outlasts_a_restart_and_an_opening(self, make_rig):
        rig = make_rig(schedule=DAILY)
        rig.route.log_out(rig.now)
        rig.turn()
        rig.restart(after=10 * HOUR)
        run_to(rig, NOON + 21 * HOUR)
        assert not rig.wants_link and "session logon broker" in rig.route.reason
        rig.route.log_on(False, rig.now)
        rig.turn()
        assert rig.wants_link

    def test_a_logon_after_a_stop_gives_no_sequence_proof(self, rig):
        rig.place()
        rig.drop()
        rig.accept()
        rig.says("35=A|98=0|108=3600", seq=1)
        rig.route.log_on(False, rig.now)
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        rig.serve(11)
        assert len(rig.sent("D")) == 1 and rig.status() == "in_doubt"

    def test_a_logon_outside_the_hours_must_be_meant(self, make_rig):
        rig = make_rig(ready=False, utc=NOON + 9 * HOUR, schedule=DAILY)
        with pytest.raises(WrongState, match="--outside-hours"):
            rig.route.log_on(False, rig.now)
        rig.route.log_on(True, rig.now)
        rig.connect()
        assert rig.place()
        rig.restart()
        assert rig.route.state == "closed"


class TestResets:
    def test_case_11_a_restart_on_the_second_day(self, make_rig):
        rig = make_rig(schedule=DAILY)
        run_to(rig, NOON + 20 * HOUR + 1)
        connect_from_1(rig)
        assert last_logon(rig) == (1, None) and rig.route.record.sequence.numbers.epoch == 1
        run_to(rig, NOON + 24 * HOUR)
        following = int(rig.wire[-1].get(34)) + 1
        rig.restart()
        rig.connect()
        assert last_logon(rig) == (following, None) and resets(rig) == 1

    @pytest.mark.parametrize("days", [1, 40])
    def test_case_11_a_reset_that_was_missed_is_made_once_at_the_start(self, make_rig, days):
        rig = make_rig(schedule=DAILY | {"announce_reset": True})
        rig.restart(after=days * 24 * HOUR)
        rig.restart()
        rig.connect()
        assert last_logon(rig) == (1, "Y") and resets(rig) == 1

    def test_case_12_a_pause_is_not_a_reset(self, make_rig):
        week = {"zone": "UTC", "hours": "Sun 18:00-Fri 22:00", "breaks": "23:58-00:03"}
        rig = make_rig(ready=False, utc=NOON + 12 * HOUR - 180, schedule=week)
        rig.route.renumber(Renumbering(next_out=898), rig.now)
        rig.wants_link = False
        rig.connect()
        run_to(rig, rig.now.utc + 361)
        assert (rig.wire[-1].type, rig.wire[-1].get(34)) == ("5", "900")
        rig.connect()
        assert last_logon(rig) == (901, None)
        rig.restart(after=6 * 24 * HOUR + HOUR)
        rig.connect()
        assert last_logon(rig) == (903, None)

    def test_an_open_session_logs_out_for_it_and_lets_the_venue_go_first(self, make_rig):
        rig = make_rig(schedule={"zone": "UTC", "reset": "12:01"})
        run_to(rig, NOON + 69)
        assert rig.wire[-1].type == "5" and resets(rig) == 1 and not rig.wants_link
        connect_from_1(rig)
        assert last_logon(rig) == (1, None) and rig.route.state == "ready"

    def test_the_venues_own_reset_just_before_counts(self, make_rig):
        rig = make_rig(schedule={"zone": "UTC", "reset": "12:00:02"})
        rig.says("35=A|98=0|108=3600|141=Y", seq=1)
        rig.wait(3)
        assert resets(rig) == 0 and not rig.sent("5")

    def test_a_schedule_that_is_added_resets_nothing_past(self, make_rig):
        rig = make_rig(utc=NOON - 5 * HOUR)
        run_to(rig, NOON)
        rig.configure(schedule=DAILY)
        rig.restart()
        assert resets(rig) == 0

    @pytest.mark.parametrize("ours", [True, False])
    def test_it_lifts_a_stop_unless_the_store_may_be_old(self, make_rig, ours):
        rig = make_rig(schedule=DAILY)
        rig.drop()
        rig.accept()
        if ours:
            rig.says("35=5|58=MsgSeqNum too low, expecting 445")
        else:
            rig.says("35=A|98=0|108=3600", seq=1)
        assert rig.route.state == "stopped"
        rig.restart(after=24 * HOUR)
        assert rig.route.state == ("stopped" if ours else "connecting")
        assert ("session logon broker" in rig.route.reason) == ours

    @pytest.mark.parametrize("venue", [{"lookup": "all"}, {"unique": "day"}])
    @pytest.mark.parametrize(
        ("keys", "start", "resent"),
        [
            ({"day_rolls": "17:00"}, NOON + 12 * HOUR - 1, True),
            ({"day_rolls": "12:00:01"}, NOON, False),
            ({"reset": "12:00:01"}, NOON, False),
        ],
    )
    def test_the_venue_day_bounds_recovery(self, make_rig, venue, keys, start, resent):
        rig = make_rig(utc=start, venue=venue, schedule={"zone": "UTC", **keys})
        rig.place()
        rig.drop()
        rig.wait(12)
        connect_from_1(rig) if "reset" in keys else rig.connect()
        rig.serve(12)
        assert len(rig.sent("D")) == 1 + resent

    def test_unique_ids_are_not_relied_on_across_a_persons_reset(self, make_rig):
        rig = make_rig(venue={"unique": "day"})
        rig.place()
        rig.route.renumber(Renumbering(reset=True), rig.now)
        rig.connect()
        rig.serve(12)
        assert len(rig.sent("D")) == 1 and rig.status() == "in_doubt"


class TestAResetOutsideTheHours:
    """The venue cannot be asked, so a gap would leave the order in doubt."""

    def status_next_morning(self, rig):
        run_to(rig, NOON + 20 * HOUR + 1)
        connect_from_1(rig)
        rig.wait(11)
        return rig.status()

    @pytest.fixture
    def working(self, make_rig):
        def make(schedule=DAILY, venue=None, **settings):
            rig = make_rig(schedule=schedule, venue={"lookup": "none", **(venue or {})}, **settings)
            rig.working(tif="gtc")
            return rig

        return make

    @pytest.mark.parametrize("reset", ["20:00", "02:00", "08:00"])
    @pytest.mark.parametrize("restart", [False, True])
    def test_after_a_clean_logout_it_is_no_gap(self, working, reset, restart):
        rig = working(DAILY | {"reset": reset})
        run_to(rig, NOON + 9 * HOUR)
        if restart:
            rig.restart(after=HOUR, reboot=True)
        assert (self.status_next_morning(rig), rig.alerts()) == ("open", [])
        assert resets(rig) == 1 and "numbers_reset" not in rig.codes()

    def test_it_is_one_for_an_order_that_had_no_answer_at_the_logout(self, working):
        rig = working(DAILY | {"reset": "02:00"})
        run_to(rig, NOON + 8 * HOUR - 2)
        name = rig.place("late", tif="gtc")
        run_to(rig, NOON + 9 * HOUR)
        assert self.status_next_morning(rig) == "open"

        rig.report(name, "97=Y|150=0|39=0|14=0|37=V-late")
        rig.wait(11)

        assert (rig.status("late"), rig.why("late")) == ("in_doubt", "unconfirmed")

    def test_nor_is_the_reset_of_each_logon(self, working):
        rig = working({"zone": "UTC", "hours": "08:00-20:00"}, reset_on_logon=True)
        assert self.status_next_morning(rig) == "open"
        assert last_logon(rig) == (1, "Y")
        rig.reconnect()
        rig.wait(11)
        assert (rig.status(), rig.why()) == ("in_doubt", "unconfirmed")

    def test_it_is_one_if_the_venue_trades_through_it(self, working):
        rig = working(venue={"trades_through_resets": True})
        assert self.status_next_morning(rig) == "in_doubt"

    @pytest.mark.parametrize("how", ["no Logout", "a Logout out of sequence", "an early Logout"])
    def test_it_is_one_unless_the_logout_was_clean_and_on_time(self, working, how):
        rig = working()
        if how == "an early Logout":
            run_to(rig, NOON + 8 * HOUR - 60)
            rig.route.log_out(rig.now)
            rig.turn()
            rig.says("35=5")
            run_to(rig, NOON + 9 * HOUR)
            rig.route.log_on(True, rig.now)
            rig.turn()
            rig.restart()
        else:
            run_to(rig, NOON + 8 * HOUR - 1)
            rig.wait(1)
            assert rig.wire[-1].type == "5"
            rig.drop() if how == "no Logout" else rig.says("35=5", seq=rig.their_next + 1)
        assert self.status_next_morning(rig) == "in_doubt"
        assert "numbers_reset" in rig.codes()

    def test_a_persons_reset_is_one_at_any_hour(self, working):
        rig = working()
        run_to(rig, NOON + 9 * HOUR)
        rig.route.renumber(Renumbering(next_in=50), rig.now)
        assert self.status_next_morning(rig) == "in_doubt"


class TestYesterdaysOrders:
    def next_morning(self, rig):
        run_to(rig, NOON + 20 * HOUR + 1)
        connect_from_1(rig)

    @pytest.mark.parametrize("lookup", ["open", "none"])
    @pytest.mark.parametrize("announce", [False, True])
    def test_a_day_order_expires_until_a_report_says_otherwise(self, make_rig, lookup, announce):
        rig = make_rig(schedule=DAILY | {"announce_reset": announce}, venue={"lookup": lookup})
        cl_ord_id = rig.working()
        rig.working("gtc", tif="gtc")
        run_to(rig, NOON + 10 * HOUR)
        rig.restart()
        self.next_morning(rig)
        rig.serve(
            11, lambda h: rig.not_found(h) if h.get(11) == cl_ord_id else rig.answer(h, "39=0|14=0")
        )
        assert (rig.status(), rig.why(), rig.status("gtc")) == ("expired", "lapsed", "open")
        assert not rig.alerts()
        rig.restart()
        rig.connect()
        rig.report(cl_ord_id, "150=F|39=2|32=100|31=10|14=100")
        assert (rig.status(), rig.alert_codes()) == ("filled", ["verdict_overturned"])

    @pytest.mark.parametrize("lookup", ["open", "none"])
    @pytest.mark.parametrize("how", ["crash", "early logout", "a day missed", "skipped"])
    def test_it_is_in_doubt_if_a_report_may_be_lost(self, make_rig, lookup, how):
        rig = make_rig(schedule=DAILY, venue={"lookup": lookup})
        rig.working()
        if how == "skipped":
            rig.says("35=4|36=50")
            rig.their_next = 50
        if how == "early logout":
            rig.says("35=5")
        elif how != "crash":
            run_to(rig, NOON + 9 * HOUR)
        rig.restart(after=NOON + (48 if how == "a day missed" else 24) * HOUR - rig.now.utc)
        connect_from_1(rig)
        rig.serve(11)
        assert rig.status() == "in_doubt"
        assert rig.why() in ("unconfirmed", "may_have_filled")
        assert ("numbers_skipped" if how == "skipped" else "numbers_reset") in rig.codes()
        rig.serve(600)
        assert rig.status() == "in_doubt"

    def test_it_is_in_doubt_if_a_replace_got_no_answer(self, make_rig):
        rig = make_rig(schedule=DAILY)
        rig.working()
        run_to(rig, NOON + 8 * HOUR - 2)
        rig.replace(price="11")
        run_to(rig, NOON + 9 * HOUR)
        rig.restart(after=NOON + 24 * HOUR - rig.now.utc)
        connect_from_1(rig)
        rig.serve(31)
        doubt = rig.store.reader.by_key("k").state.doubt
        assert (doubt.code, doubt.args[1].code) == ("may_have_filled", "replace_unanswered")

    @pytest.mark.parametrize(
        ("answer", "end"), [("39=8|102=1", "expired"), ("39=2|102=0", "in_doubt")]
    )
    def test_the_reject_of_a_standing_cancel_is_weighed(self, make_rig, answer, end):
        rig = make_rig(schedule=DAILY)
        first = rig.working()
        run_to(rig, NOON + 9 * HOUR)
        rig.cancel()
        self.next_morning(rig)
        rig.says(f"35=9|11={rig.sent('F')[-1].get(11)}|41={first}|434=1|{answer}")
        rig.serve(11)
        assert rig.status() == end

    def test_without_a_schedule_it_is_asked_about_once_each_utc_day(self, make_rig):
        rig = make_rig(utc=NOON + 12 * HOUR - 60)
        rig.working()
        rig.serve(200, lambda question: rig.answer(question, "39=0|14=0"))
        assert len(rig.sent("H")) == 1 and rig.status() == "open"
        run_to(rig, NOON + 36 * HOUR)
        rig.serve(21)
        assert len(rig.sent("H")) == 3 and rig.status() == "expired"

    @pytest.mark.parametrize("keys", [{}, {"hours": "Sun 18:00-Fri 17:00"}])
    def test_utc_midnight_alone_ends_no_order(self, make_rig, keys):
        rig = make_rig(schedule={"zone": "UTC", **keys}, venue={"lookup": "none"})
        rig.working()
        run_to(rig, NOON + 14 * HOUR)
        assert rig.status() == "open"

    def test_only_an_order_sent_just_before_the_roll_may_be_tomorrows(self, make_rig):
        rig = make_rig(schedule={"zone": "UTC", "day_rolls": "12:10"}, venue={"lookup": "none"})
        early = rig.working("early")
        run_to(rig, NOON + 598)
        rig.report(early, "150=F|39=1|32=10|31=10|14=10")
        rig.working("late")
        run_to(rig, NOON + 660)
        assert (rig.status("early"), rig.status("late")) == ("expired", "open")

    @pytest.mark.parametrize("lookup", ["open", "none"])
    @pytest.mark.parametrize("fields", ["150=F|39=1|32=10|31=10|14=10", "150=0|39=0|14=0"])
    def test_a_report_from_before_the_roll_does_not_make_it_tomorrows(
        self, make_rig, lookup, fields
    ):
        rig = make_rig(schedule={"zone": "UTC", "day_rolls": "12:10"}, venue={"lookup": lookup})
        name = rig.working()
        run_to(rig, NOON + 598)
        rig.drop()
        rig.wait(60)
        missed, rig.their_next = rig.their_next, rig.their_next + 1
        rig.log_on()
        rig.says(f"35=8|43=Y|122=20300305-12:09:59|11={name}|17=E1|{fields}", seq=missed)
        rig.sync()
        rig.serve(31)
        assert rig.status() == "expired"

    @pytest.mark.parametrize("lookup", ["open", "none"])
    def test_a_gtd_order_expires_after_its_time(self, make_rig, lookup):
        rig = make_rig(venue={"lookup": lookup})
        rig.working(tif="gtd", expire_time=datetime.fromtimestamp(NOON + 60, UTC).isoformat())
        rig.serve(79)
        assert rig.status() == "open"
        rig.serve(2)
        assert rig.status() == "expired"


class TestBackupHosts:
    def test_they_are_tried_in_turn_with_a_pause_for_each_round(self, make_rig):
        rig, calls = make_rig(ready=False, backup_hosts=BACKUPS), []
        for _ in range(7):
            rig.accept()
            calls.append((rig.route.address.port, rig.now.monotonic))
            rig.drop()
        assert calls == [(9878, 0), (2, 0), (3, 0), (9878, 1), (2, 1), (3, 1), (9878, 3)]

    @pytest.mark.parametrize("moves", [False, True])
    def test_another_host_gives_no_sequence_proof(self, make_rig, moves):
        rig = make_rig(backup_hosts=BACKUPS)
        rig.place()
        rig.drop()
        if moves:
            rig.wait(1)
            rig.drop()
        rig.connect(ask_from=rig.sent("D")[0].get(34))
        rig.serve(11)
        assert len(rig.sent("D")) == (1 if moves else 2)
