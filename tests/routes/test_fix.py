"""A session's life around its orders: calls, stops and secrets."""

import pytest

from fixsafe.instant import Instant
from fixsafe.session.seqnums import Renumbering


def test_reconnects_back_off_and_start_over_after_a_logon(make_rig):
    rig = make_rig(ready=False)
    pauses = []
    for _ in range(7):
        rig.accept()
        rig.drop()
        pauses.append(rig.route.deadline - rig.now.monotonic)
    rig.connect()
    rig.drop()
    assert [*pauses, rig.route.deadline - rig.now.monotonic] == [1, 2, 4, 8, 16, 30, 30, 1]


def test_case_15_no_answer_to_logon(make_rig):
    rig = make_rig(ready=False)
    rig.place()
    rig.accept()
    rig.wait(10.5)
    assert "no Logon came" in rig.route.reason
    rig.wait(1)
    assert (rig.wants_link, [message.type for message in rig.wire]) == (True, ["A"])


def test_case_05_numbers_survive_a_crash(rig):
    for number in range(20):
        rig.working(f"k{number}")
    highest = int(rig.wire[-1].get(34))
    rig.restart()
    missed, rig.their_next = rig.their_next, rig.their_next + 3
    rig.log_on()
    assert int(rig.sent("A")[-1].get(34)) == highest + 1
    assert int(rig.sent("2")[0].get(7)) == missed


def test_case_06_our_number_is_too_low(rig):
    rig.drop()
    ours = rig.accept().get(34)
    rig.says(f"35=5|58=MsgSeqNum too low, expecting 445 but received {ours}")
    rig.restart()
    rig.wait(600)
    assert (rig.route.state, rig.wants_link) == ("stopped", False)
    for words in (ours, "--next-out 445", "orders may exist"):
        assert words in rig.route.reason
    rig.route.renumber(Renumbering(next_out=445), rig.now)
    assert rig.accept().get(34) == "445"


def test_their_number_is_too_low_and_a_reset_mends_it(rig):
    rig.drop()
    rig.their_next = 1
    rig.log_on()
    assert rig.route.state == "stopped"
    assert "fixsafe session reset broker" in rig.route.reason
    rig.route.renumber(Renumbering(reset=True), rig.now)
    rig.accept()
    rig.drop()
    rig.connect()
    rig.reconnect()
    logons = [(logon.get(34), logon.get(141)) for logon in rig.sent("A")[-3:]]
    assert logons == [("1", "Y"), ("1", "Y"), ("3", None)]


def test_case_08_live_traffic_inside_a_resend(rig):
    x = rig.working()
    rig.drop()
    first, rig.their_next = rig.their_next, rig.their_next + 6
    rig.log_on()

    def fill(number, **options):
        rig.report(x, f"17=E{number}|150=F|39=1|32=1|31=10|14={number}", **options)

    for offset in range(6):
        fill(offset + 1, seq=first + offset, resent=True)
        if offset == 2:
            fill(7), fill(8)
    assert [fill.exec_id for fill in rig.order().fills] == [f"E{n}" for n in range(1, 9)]
    assert (len(rig.sent("2")), rig.route.info().next_in) == (1, rig.their_next)


def test_a_reset_in_mid_session_is_followed_by_questions(rig):
    rig.working()
    rig.their_next = 1
    rig.says("35=A|98=0|108=3600|141=Y")
    rig.sync()
    assert rig.take("H")


def test_a_false_body_length_costs_the_connection_and_no_report(make_rig):
    """It is taken for a message over the limit, and what follows for its body."""
    rig = make_rig(heartbeat=30)
    x, lost = rig.working(), rig.their_next
    rig.route.received(b"8=FIX.4.4\x019=99999999\x0135=B\x01" + b"x" * 3000, rig.now)
    rig.report(x, "17=E1|150=F|39=2|32=100|31=10|14=100")
    rig.wait(80)
    assert not rig.linked
    rig.log_on()
    assert int(rig.sent("2")[0].get(7)) == lost
    rig.report(x, "17=E1|150=F|39=2|32=100|31=10|14=100", seq=lost, resent=True)
    assert rig.status() == "filled"


def test_a_message_that_is_not_served_is_rejected(rig):
    rig.says("35=B|148=Hello")
    rig.says("35=W|55=AAPL")
    assert [(message.get(372), message.get(380)) for message in rig.sent("j")] == [("W", "3")]


@pytest.mark.parametrize("text", [{"tags": {"58": "5 €"}}, {"account": "€"}])
def test_a_queued_order_with_text_that_a_new_encoding_lacks_does_not_leave(make_rig, text):
    rig = make_rig(ready=False)
    rig.place(**text)
    rig.configure(encoding="latin-1")
    rig.restart()
    rig.connect()
    assert (rig.status(), rig.why(), rig.sent("D")) == ("not_placed", "never_left", [])


def test_the_transport_learns_when_an_order_goes_stale(rig):
    rig.place(max_age=2)
    assert rig.last_output.stale_at.monotonic == rig.now.monotonic + 2


def test_orders_that_leave_together_go_stale_by_the_first_deadline_on_each_clock(rig):
    rig.has_room, first = False, rig.now
    rig.place("before")
    rig.wait(5)
    rig.set_clock(-20)
    rig.place("after")

    rig.has_room = True
    rig.turn()

    assert rig.last_output.stale_at == Instant(first.monotonic + 30, rig.now.utc + 30)


@pytest.mark.parametrize(
    ("settings", "tag"),
    [
        ({"username": "me", "password": "env:PW"}, 554),
        ({"profile": "fix42", "password": "env:PW"}, 96),
        ({"logon_tags": {"9407": "env:PW"}}, 9407),
    ],
)
def test_a_secret_reaches_the_venue_and_nothing_else(make_rig, monkeypatch, settings, tag):
    monkeypatch.setenv("PW", "hunter2-é")
    rig = make_rig(ready=False, **settings)
    assert rig.accept().get(tag) == "hunter2-é"
    rig.says(f"35=5|{tag}=hunter2-é|927=hunter2-é|58=Bad password hunter2-é")
    assert "Bad password ***" in rig.route.reason
    assert b"hunter2" not in (rig.config.data_dir / "data.mdb").read_bytes()
    assert not any(b"hunter2" in one.data for one in rig.store.reader.messages())  # decompressed
