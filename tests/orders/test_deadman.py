import pytest

from fixsafe.errors import OverLimit
from fixsafe.orders import deadman


def arm(rig, seconds, label="mm"):
    has_fired = rig.manager.timers.arm(label, seconds, rig.now)
    rig.turn()
    return has_fired


def test_it_cancels_its_labels_orders_unless_it_is_called_in_time(rig):
    x = rig.working("quote", label="mm")
    rig.working("other", label="arb"), rig.working("none")
    for _ in range(3):
        assert not arm(rig, 2)
        rig.wait(1.9)
    assert not rig.sent("F") and not rig.alerts()
    rig.wait(0.1)
    assert [cancel.get(41) for cancel in rig.sent("F")] == [x]
    assert rig.alerts() == ["the dead-man timer of mm got no call for 2 s; cancels asked for: 1"]
    assert "a cancel was asked for (by the dead-man timer)" in rig.story("quote")
    rig.restart(after=3)
    assert len(rig.alerts()) == 1
    assert [arm(rig, 2), arm(rig, 2)] == [True, False]


def test_zero_disarms_it_for_good(rig):
    rig.working(label="mm")
    arm(rig, 2), arm(rig, 0)
    rig.wait(3)
    rig.restart(after=3)
    assert (rig.order().pending, rig.alerts(), rig.store.reader.summary.timers) == (None, [], {})


@pytest.mark.parametrize(
    ("down", "reboot", "left"), [(4, False, 6), (4, True, 6), (11, True, 0), (-3600, True, 0)]
)
def test_downtime_counts(rig, down, reboot, left):
    rig.working(label="mm")
    arm(rig, 10)
    rig.restart(after=down, reboot=reboot)
    if left:
        rig.wait(left - 0.01)
        assert rig.order().pending is None
        rig.wait(0.01)
    assert rig.order().pending == "cancel"
    rig.connect()
    assert len(rig.sent("F")) == 1


def test_a_queued_order_never_leaves_after_it(rig):
    arm(rig, 2)
    rig.has_room = False
    rig.place(label="mm")
    rig.has_room, rig.now = True, rig.now.plus(2)
    rig.turn()
    assert (rig.status(), rig.sent("D")) == ("canceled", [])


def test_an_order_after_it_has_fired_starts_it_again(rig):
    arm(rig, 2)
    rig.wait(60)
    rig.restart()
    rig.connect()
    rig.working("late", label="mm")
    rig.wait(1.5)
    rig.working("later", label="mm")  # an order is no call
    rig.wait(0.5)
    assert len(rig.sent("F")) == len(rig.alerts()) == 2


def test_it_fires_during_a_halt(rig):
    rig.working(label="mm")
    rig.manager.halt("a test", rig.now)
    arm(rig, 1)
    rig.wait(1)
    assert rig.sent("F")


def test_timers_are_bounded_and_fired_ones_make_room(rig, monkeypatch):
    monkeypatch.setattr(deadman, "TIMERS_MAX", 2)
    arm(rig, 1, "a"), arm(rig, 9, "b"), arm(rig, 9, "b"), arm(rig, 0, "c")
    with pytest.raises(OverLimit, match="disarm one"):
        arm(rig, 9, "c")
    rig.wait(1)
    arm(rig, 9, "c")
    assert list(rig.store.reader.summary.timers) == ["b", "c"]
