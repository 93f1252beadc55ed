"""Each trouble alerts once, and again when it is over. `down_after` is 30 s."""

from itertools import count

import pytest

from tests.orders.test_drop_copy import CopyRig
from tests.rig import Rig
from tests.routes.rest.conftest import loopback_only, make  # noqa: F401

DOWN, UP = ("session", False), ("session", True)
HOURS = {"zone": "UTC", "hours": "Mon-Fri 09:00-12:01"}


@pytest.fixture(autouse=True)
def down_after(monkeypatch):
    monkeypatch.setattr(Rig, "down_after", 30)


def idle(rig, seconds):
    """With a turn every second, as a gateway takes."""
    for _ in range(seconds):
        rig.wait(1)


def refuse(rig, text="Password expired"):
    rig.accept()
    rig.says(f"35=5|58={text}")


def last_page(rig):
    return [event for event in rig.store.reader.events(0) if event.topic][-1]


def test_an_outage_says_what_waits(rig):
    name = rig.working()
    rig.working("other")
    rig.drop()
    idle(rig, 10)
    rig.cancel()
    rig.place("new")
    idle(rig, 19)
    assert rig.pages() == []
    idle(rig, 1)
    assert rig.alerts() == [
        "the session has not been ready for 30 s (waiting: 1 cancel, 1 new order; 1 other order "
        "may be working): the link dropped; trying again in 1 s"
    ]
    idle(rig, 100)
    assert rig.pages() == [DOWN, ("cancel", False)] and last_page(rig).order.pending == "cancel"
    rig.connect()
    rig.report(rig.sent("F")[-1].get(11), f"41={name}|150=4|39=4|14=0")
    assert rig.pages()[2:] == [UP, ("cancel", True)]
    assert (last_page(rig).order.status, last_page(rig).alert) == ("canceled", False)
    assert rig.store.reader.summary.undismissed == 2 and not rig.store.reader.summary.raised


def test_a_restart_repeats_no_alert_and_loses_no_all_clear(rig):
    name = rig.working()
    rig.drop()
    rig.cancel()
    for _ in range(3):
        idle(rig, 40)
        rig.restart(after=1)
    rig.connect()
    rig.report(name, "150=F|39=2|32=100|31=10|14=100")
    assert rig.pages() == [DOWN, ("cancel", False), UP, ("cancel", True)]
    events = [one for one in rig.store.reader.events(0) if one.topic == "cancel"]
    assert [event.order.status for event in events] == ["open", "filled"]


def test_a_cancel_from_before_a_restart_is_watched(rig):
    rig.working()
    rig.drop()
    rig.cancel()
    rig.restart()
    idle(rig, 30)
    assert ("cancel", False) in rig.pages()


def test_a_short_outage_and_a_prompt_cancel_page_nobody(rig):
    name = rig.working()
    rig.drop()
    rig.cancel()
    idle(rig, 25)
    rig.connect()
    rig.report(rig.sent("F")[-1].get(11), f"41={name}|150=4|39=4|14=0")
    idle(rig, 60)
    assert rig.pages() == []


@pytest.mark.parametrize("answer", ["none", "pending", "try again"])
def test_a_cancel_that_a_ready_venue_does_not_carry_out(rig, answer):
    name = rig.working()
    rig.cancel()
    for _ in range(90):
        for cancel in rig.take("F"):
            if answer == "pending":
                rig.report(cancel.get(11), f"41={name}|150=6|39=6|14=0")
            elif answer == "try again":
                rig.says(f"35=9|11={cancel.get(11)}|41={name}|37=V-k|39=0|434=1|102=3")
        rig.wait(1)
    for_sinks = rig.store.reader.summary.latest.count
    assert (set(rig.pages()), for_sinks) == ({("cancel", False)}, 1)
    rig.report(name, "150=4|39=4|14=0")
    assert (rig.pages()[-1], rig.store.reader.summary.latest.count) == (("cancel", True), 2)


@pytest.mark.parametrize(("up", "down"), [(1, 1), (5, 25), (45, 1), (40, 40), (200, 35)])
def test_a_flapping_link_pages_but_not_endlessly(rig, up, down):
    for _ in range(24 if up == 1 else 8):
        idle(rig, up)
        rig.drop()
        idle(rig, down)
        rig.connect()
    assert rig.pages() == ([DOWN, UP, DOWN] if down > 30 else [DOWN])
    idle(rig, 300)
    assert rig.pages()[-2:] == [DOWN, UP]


def test_outages_far_apart_are_each_over_at_once(rig):
    for times in (1, 2, 3, 4, 5):
        rig.drop()
        rig.wait(31)
        rig.connect()
        assert rig.pages() == [DOWN, UP] * times
        rig.wait(301)


def test_only_its_hours_count(make_rig):
    rig = make_rig(ready=False, schedule=HOURS)
    idle(rig, 70)
    assert rig.pages() == [DOWN, UP] and last_page(rig).text == "the session is closed"
    rig.wait(21 * 3600 - 70 + 1)
    idle(rig, 25)
    assert (rig.route.state, len(rig.pages())) == ("connecting", 2)
    idle(rig, 10)
    assert rig.pages() == [DOWN, UP, DOWN]


def test_a_session_that_a_person_logged_out_is_not_down(rig):
    rig.route.log_out(rig.now)
    rig.turn()
    rig.says("35=5")
    idle(rig, 40)
    rig.restart()
    idle(rig, 40)
    assert rig.pages() == []


def test_a_session_that_leaves_the_configuration_is_over(rig):
    rig.drop()
    idle(rig, 30)
    rig.configure(name="other", target_comp_id="OTHER")
    rig.restart()
    assert rig.pages() == [DOWN, UP] and last_page(rig).session == "broker"


def test_a_refused_logon_alerts_at_once_and_once(make_rig):
    rig = make_rig(ready=False)
    refuse(rig)
    assert rig.pages() == [("logon", False)] and "Password expired" in rig.alerts()[0]
    for attempt in range(8):
        refuse(rig, f"Password expired, attempt {attempt}")
    rig.restart()
    refuse(rig)
    idle(rig, 40)
    rig.connect()
    assert rig.pages() == [("logon", False), ("logon", True)]


def test_a_refusal_is_news_in_an_outage(make_rig):
    rig = make_rig(ready=False)
    idle(rig, 30)
    refuse(rig)
    rig.connect()
    assert rig.pages() == [DOWN, ("logon", False), UP, ("logon", True)]


def test_a_logout_after_each_logon_alerts_with_its_words(make_rig):
    rig = make_rig(ready=False)
    for _ in range(4):
        rig.log_on()
        rig.says("35=5|58=Account locked")
        rig.drop()
    assert rig.pages() == [DOWN] and "Account locked" in rig.alerts()[0]


def test_a_stopped_session_alerts_once_until_it_is_ready(make_rig):
    rig = make_rig()
    rig.says("35=0", seq=1)
    rig.restart()
    idle(rig, 40)
    assert (rig.pages(), last_page(rig).state) == ([("stopped", False)], "stopped")
    rig.route.log_on(False, rig.now)
    rig.connect()
    assert rig.pages() == [("stopped", False), ("stopped", True)]


def test_a_drop_copy_is_watched_too(tmp_path):
    rig = CopyRig(tmp_path)
    rig.connect()
    idle(rig, 30)
    assert last_page(rig).session == "copy" and "drop copy of broker" in rig.alerts()[0]
    rig.connect_copy()
    assert rig.pages() == [DOWN, UP]
    rig.store.close()


def test_a_rest_session_that_is_down_or_refused(make):  # noqa: F811
    rig = make("binance-spot")
    credentials, handle = rig.venue.credentials, rig.venue.handle
    rig.venue.handle = lambda now, request: type(handle(now, request))(503, b"", {})
    rig.restart()
    idle(rig, 29)
    assert rig.pages() == []
    idle(rig, 2)
    assert rig.pages() == [DOWN]
    rig.venue.handle = handle
    secret, credentials["secret"] = credentials["secret"], "QUFB"
    idle(rig, 70)
    assert rig.pages() == [DOWN, ("logon", False)] and "Invalid API-key" in rig.alerts()[1]
    credentials["secret"] = secret
    idle(rig, 40)
    assert rig.pages()[2:] == [UP, ("logon", True)]


@pytest.mark.parametrize("by", ["person", "venue"])
def test_a_doubt_that_was_left_to_a_person_has_an_all_clear(make_rig, by):
    rig = make_rig(venue={"lookup": "none"})
    name = rig.place()
    rig.serve(60)
    rig.restart()
    rig.connect()
    if by == "person":
        rig.resolve(status="open")
    else:
        rig.report(name, "150=0|39=0|14=0|37=V")
    assert rig.pages() == [("doubt", False), ("doubt", True)]
    assert last_page(rig).text == "order k (open) is no longer in doubt"


def test_a_doubt_that_settles_by_itself_pages_nobody(rig):
    name = rig.place()
    rig.reconnect()
    rig.report(name, "150=0|39=0|14=0|37=V")
    assert rig.pages() == []


@pytest.mark.parametrize(
    ("profile", "revision"),
    [
        ("fix44", "150=H|39=0|32=100|31=10|14=0|151=100"),
        ("fix44", "150=H|39=2|32=0|14=100|151=0"),
        ("fix44", "150=H|39=4"),
        ("fix44", "150=G|39=2|32=100|31=11|14=100|151=0"),
        ("fix42", "20=1|150=2|39=0|32=0|14=0|151=100"),
        ("fix42", "20=2|150=2|39=2|32=100|31=11|14=100|151=0"),
    ],
)
def test_a_bust_or_a_correction_alerts_whoever_sent_the_order(make_rig, profile, revision):
    rig, ids = make_rig(profile=profile), count()
    name = rig.working()
    rig.report(name, f"150={'F' if profile == 'fix44' else 2}|39=2|17=E1|32=100|31=10|14=100")
    rig.restart()
    rig.connect()
    for cl_ord_id in (name, "BY-PHONE"):
        rig.report(cl_ord_id, f"{revision}|19=E1|17=R{next(ids)}")
    assert rig.pages() == [("fills", False), ("foreign", False)]
