"""Limits and schedules that change under open orders, on the rig's clock."""

import pytest

from fixsafe.errors import OverLimit, SessionClosed
from tests.rig import NOON
from tests.routes.test_hours import DAILY, HOUR, connect_from_1, resets, run_to


@pytest.fixture(params=["reload", "restart"])
def change(request):
    """Either way, the session is then ready if its hours allow."""

    def by_restart(rig, **settings):
        rig.configure(**settings)
        rig.restart()
        if rig.wants_link:
            rig.connect()

    return by_restart if request.param == "restart" else lambda rig, **new: rig.reload(**new)


class TestLimits:
    def test_what_waits_must_pass_them_oldest_first_and_what_works_stays(self, rig):
        rig.working("working", qty="500")
        rig.has_room = False
        for key, qty in (("large", 101), ("first", 60), ("second", 60), ("third", 40)):
            rig.place(key, qty=qty)
        rig.has_room = True
        rig.reload(limits={"order_qty": 100, "position": 600})
        statuses = [rig.status(key) for key in ("working", "large", "first", "second", "third")]
        assert statuses == ["open", "not_placed", "sent", "not_placed", "sent"]
        assert [one.get(38) for one in rig.take()] == ["60", "40"]
        assert rig.why("large") == "over_limit" and "limits.position" in rig.story("second")
        with pytest.raises(OverLimit, match="601"):
            rig.place("more", qty=1)

    def test_a_replace_that_waits_may_only_make_its_order_safer(self, rig):
        rig.working("up"), rig.working("down")
        rig.has_room = False
        rig.replace("up", qty=110), rig.replace("down", qty=90)
        rig.place("queued"), rig.replace("queued", qty=120)
        rig.has_room = True
        rig.reload(limits={"position": 50})
        assert [(one.type, one.get(38)) for one in rig.take()] == [("G", "90")]
        assert (rig.status("up"), rig.order("up").chain[-1].status) == ("open", "not_placed")
        assert rig.status("queued") == "not_placed"

    @pytest.mark.parametrize(("bound", "sent"), [(100, 2), (99, 1)])
    def test_a_lost_order_is_resent_only_within_them(self, rig, bound, sent):
        rig.place()
        rig.lose_last()
        rig.reload(limits={"position": bound})
        rig.serve(11)
        assert len(rig.sent("D")) == sent
        assert rig.status() == ("sent" if sent == 2 else "not_placed")


class TestSchedules:
    def test_hours_that_leave_out_the_present_close_it_and_others_open_it(self, rig):
        rig.reload(schedule=DAILY)
        assert not rig.sent("5")
        rig.reload(schedule=DAILY | {"hours": "08:00-11:00"})
        rig.says("35=5")
        assert rig.sent("5") and rig.route.state == "closed"
        with pytest.raises(SessionClosed):
            rig.place()
        rig.reload()
        rig.connect()
        assert rig.place() and not resets(rig)

    def test_a_session_that_a_person_holds_open_stays_so_until_its_new_close(self, make_rig):
        rig = make_rig(ready=False, schedule={"zone": "UTC", "hours": "18:00-20:00"})
        rig.route.log_on(True, rig.now)
        rig.connect()
        rig.reload(schedule={"zone": "UTC", "hours": "13:00-14:00"})
        run_to(rig, NOON + 2 * HOUR - 1)
        assert not rig.sent("5")
        run_to(rig, NOON + 2 * HOUR + 1)
        assert rig.route.state == "closed"

    def test_a_new_reset_counts_only_from_the_change(self, make_rig, change):
        rig = make_rig(schedule={"zone": "UTC", "hours": "08:00-13:00"})
        run_to(rig, NOON + 4 * HOUR)  # closed, so nothing is stored
        schedule = {"zone": "UTC", "hours": "08:00-13:00", "reset": ["15:00", "17:00"]}
        change(rig, schedule=schedule)
        rig.restart()
        assert resets(rig) == 0
        rig.restart(after=2 * HOUR)
        assert resets(rig) == 1

    def test_a_missed_reset_that_both_schedules_have_is_made(self, make_rig):
        rig = make_rig(schedule=DAILY)
        rig.configure(schedule=DAILY | {"hours": "07:00-20:00", "reset": "07:00"})
        rig.restart(after=24 * HOUR)
        assert resets(rig) == 1

    @pytest.mark.parametrize("venue", [{"lookup": "all"}, {"unique": "day"}])
    @pytest.mark.parametrize(("rolled", "sent"), [("12:00:01", 1), ("17:00", 2)])
    def test_a_roll_that_is_taken_out_still_bounds_recovery(
        self, make_rig, change, venue, rolled, sent
    ):
        rig = make_rig(venue=venue, schedule={"zone": "UTC", "day_rolls": rolled})
        rig.place()
        rig.wait(2)
        change(rig, venue=venue, schedule=DAILY | {"reset": [], "day_rolls": "17:00"})
        rig.restart()  # which must not forget the change
        rig.connect()
        rig.serve(12)
        assert len(rig.sent("D")) == sent

    def test_no_day_order_expires_for_a_time_that_had_passed(self, make_rig, change):
        venue = {"lookup": "none"}
        rig = make_rig(venue=venue, schedule={"zone": "UTC", "day_rolls": "22:00"})
        rig.working()
        run_to(rig, NOON + 2 * HOUR)
        change(rig, venue=venue, schedule={"zone": "UTC", "day_rolls": ["13:00", "15:00"]})
        run_to(rig, NOON + 3 * HOUR)
        assert rig.status() == "open"
        run_to(rig, NOON + 3 * HOUR + 30)
        assert rig.status() == "expired"

    @pytest.mark.parametrize(("close", "status"), [("20:00", "expired"), ("22:00", "in_doubt")])
    def test_new_hours_do_not_rewrite_the_night(self, make_rig, close, status):
        """Under the later close it logged out early, so the reset may have cost a report."""
        venue = {"lookup": "none"}
        rig = make_rig(venue=venue, schedule=DAILY | {"hours": f"08:00-{close}"})
        rig.working()
        run_to(rig, NOON + 8 * HOUR - 1)
        rig.wait(1)
        rig.says("35=5")
        rig.configure(venue=venue, schedule=DAILY | {"breaks": "03:00-04:00"})
        rig.restart(after=13 * HOUR)
        connect_from_1(rig)
        rig.wait(21)
        assert rig.status() == status
