"""Where QuickFIX, left to itself, would lose a report, spend a number or change a message."""

import random
import time
from pathlib import Path

import pytest

from fixsafe.errors import ConfigError
from fixsafe.routes.fix import plan, quickfix_binding
from fixsafe.session.seqnums import Renumbering

on_both_engines = pytest.mark.parametrize("engine", ["native", "quickfix"])


@pytest.fixture
def engine():
    return "quickfix"


@pytest.fixture
def start(make_rig, engine):
    """QuickFIX reads the real clock, so the rig's starts there."""
    return lambda **settings: make_rig(utc=time.time(), engine=engine, **settings)


def fill(rig, cl_ord_id, number, extra="", **options):
    rig.report(cl_ord_id, f"17=E{number}|150=F|39=1|32=1|31=10|14={number}{extra}", **options)


def exec_ids(rig):
    return [one.exec_id for one in rig.order().fills]


@on_both_engines
class TestAlike:
    @pytest.mark.parametrize("profile", ["fix42", "fix44", "fix50sp2"])
    def test_tags_leave_as_they_were_given(self, start, monkeypatch, profile):
        monkeypatch.setenv("PW", "hunter2-é")
        group = [[453, "2"], [448, "Zoë 株"], [452, "3"], [448, "A"], [452, "1"]]
        rig = start(
            profile=profile,
            username="me",
            password="env:PW",
            logon_tags=[[9001, "b"], [9000, "a"]],
            header_tags={"50": "DESK", "57": "GATE"},
            order_tags=group,
        )
        rig.place(qty="1234567890.12345678", price="0.00000001", tags={"128": "BROKER"})
        logon, order = rig.sent("A")[0], rig.sent("D")[0]
        assert "\x01553=me\x01554=hunter2-é\x019001=b\x019000=a\x01" in logon.raw.decode()
        assert [list(field) for field in order.fields[-6:-1]] == group
        assert (order.get(38), order.get(44)) == ("1234567890.12345678", "0.00000001")
        assert b"\x01128=BROKER\x0111=" in order.raw
        assert {(one.get(50), one.get(57)) for one in rig.wire} == {("DESK", "GATE")}
        assert b"hunter2" not in (rig.config.data_dir / "data.mdb").read_bytes()
        assert not any(b"hunter2" in one.data for one in rig.store.reader.messages())

    @pytest.mark.parametrize("extra", ["|58=", "|448=A|448=B", "|50=LATE", "|354=3|355=a|b", "|x"])
    def test_an_untidy_report_is_booked_and_not_rejected(self, start, extra):
        rig = start()
        fill(rig, rig.working(), 1, extra)
        assert (exec_ids(rig), rig.take()) == (["E1"], [])

    @pytest.mark.parametrize("early", ["35=3|45=1", "35=5"])
    def test_an_early_message_does_not_count_for_a_missing_fill(self, start, early):
        rig = start()
        x = rig.working()
        missing, rig.their_next = rig.their_next, rig.their_next + 1
        rig.says(early)
        if early == "35=5":
            rig.drop()
            rig.log_on()
        assert rig.sent("2")[-1].get(7) == str(missing)
        fill(rig, x, 1, seq=missing, resent=True)
        assert exec_ids(rig) == ["E1"]

    def test_a_fill_that_a_gap_fill_jumps_over_is_booked(self, start):
        rig = start()
        x = rig.working()
        missing, rig.their_next = rig.their_next, rig.their_next + 1
        fill(rig, x, 1)
        assert exec_ids(rig) == []
        rig.says(f"35=4|123=Y|36={rig.their_next}", seq=missing, resent=True)
        assert exec_ids(rig) == ["E1"]

    def test_a_fill_from_a_wrong_clock_is_booked_as_the_session_ends(self, start):
        rig = start()
        x = rig.working()
        rig.their_lead = 600
        fill(rig, x, 1)
        assert exec_ids(rig) == ["E1"] and "check both clocks" in rig.route.reason

    def test_a_gap_that_stands_still_ends_the_connection(self, start):
        rig = start()
        rig.says("35=0", seq=rig.their_next + 1)
        rig.wait(30.5)
        assert "does not resend" in rig.route.reason

    @pytest.mark.parametrize("by_789", [False, True])
    def test_an_unread_order_is_gap_filled_and_proven_absent(self, start, by_789):
        rig = start(next_expected=by_789)
        rig.place()
        seq = rig.sent("D")[0].get(34)
        rig.drop()
        rig.log_on(f"|789={seq}" if by_789 else "")
        if not by_789:
            rig.says(f"35=2|7={seq}|16=0")
        rig.sync()
        assert (len(rig.sent("D")), rig.sent("4")[0].get(34)) == (1, seq)
        rig.serve(11)
        assert [(one.get(43), one.get(97)) for one in rig.sent("D")] == [(None, None), (None, "Y")]

    def test_a_resent_resend_request_proves_nothing(self, start):
        rig = start()
        rig.place()
        rig.drop()
        rig.log_on()
        rig.says(f"35=2|7={rig.sent('D')[0].get(34)}|16=0", resent=True)
        rig.sync()
        rig.serve(11)
        assert (rig.status(), len(rig.sent("D"))) == ("in_doubt", 1)

    def test_a_gap_is_asked_for_if_the_venue_sends_no_789(self, start):
        rig = start(next_expected=True)
        rig.drop()
        missing, rig.their_next = rig.their_next, rig.their_next + 2
        rig.log_on()
        assert [request.get(7) for request in rig.sent("2")] == [str(missing)]

    @pytest.mark.parametrize("reply", ["35=5|58=MsgSeqNum too low, expecting 445", "35=A|789=445"])
    def test_our_number_too_low_stops_the_session(self, start, reply):
        rig = start()
        rig.drop()
        rig.accept()
        rig.says(reply)
        assert rig.route.state == "stopped" and "--next-out 445" in rig.route.reason
        assert len(rig.sent("5")) == reply.startswith("35=A")
        rig.route.renumber(Renumbering(next_out=445), rig.now)
        assert rig.accept().get(34) == "445"

    def test_their_number_too_low_stops_it_and_a_reset_mends_it(self, start):
        rig = start()
        rig.says("35=0", seq=1)
        assert rig.route.state == "stopped" and "--next-in 1" in rig.route.reason
        rig.route.renumber(Renumbering(reset=True), rig.now)
        rig.connect()
        assert [(one.get(34), one.get(141)) for one in rig.sent("A")] == [("1", None), ("1", "Y")]
        assert rig.route.state == "ready"

    @pytest.mark.parametrize("at_logon", [False, True])
    def test_an_unasked_reset_is_followed_with_one_logon(self, start, at_logon):
        rig = start()
        rig.working()
        if at_logon:
            rig.drop()
            rig.accept()
        rig.their_next = 1
        rig.says("35=A|98=0|108=3600|141=Y|789=2")
        rig.sync()
        assert [one.type for one in rig.take()] == ["A", "1", "H"]
        assert (rig.sent("1")[-1].get(34), rig.route.record.sequence.numbers.epoch) == ("2", 1)

    def test_leaving_waits_for_the_logout_and_books_a_last_fill(self, start):
        rig = start()
        x = rig.working()
        rig.route.leave(rig.now)
        rig.place("late")
        fill(rig, x, 1)
        rig.says("35=5")
        assert [one.type for one in rig.take()] == ["5"]
        assert (exec_ids(rig), rig.status("late")) == (["E1"], "queued")
        assert (rig.route.reason, rig.route.info().next_in) == ("we logged out", rig.their_next)


def test_no_session_message_breaks_the_engine_or_leaks_a_file(start):
    chance, rig = random.Random(1), start(reconnect=0.001, clock_margin=86_400)
    files = len(list(Path("/proc/self/fd").iterdir()))
    values = ["", "0", "1", "2", "7", "-1", "Y", "N", "x", "é", "9" * 18, "9" * 30]
    for _ in range(1000):
        if not rig.linked:
            rig.route.renumber(Renumbering(reset=True), rig.now)
            rig.connect()
        tags = chance.sample([7, 16, 36, 43, 108, 112, 122, 123, 141, 789, 1137], 4)
        body = "|".join(f"{tag}={chance.choice(values)}" for tag in tags)
        seq = max(1, rig.route.info().next_in + chance.choice([0, 0, 0, 0, 1, 3, -1]))
        rig.says(f"35={chance.choice([*'012345A8j', '', 'é'])}|{body}", seq=seq)
    assert len(rig.sent("A")) > 50
    assert len(list(Path("/proc/self/fd").iterdir())) <= files


def test_a_failure_in_a_callback_stops_the_turn_and_not_the_process(start, monkeypatch):
    rig = start()
    monkeypatch.setattr(quickfix_binding._Application, "_collect", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.place()
    assert rig.sent("D") == [] and rig.store.reader.by_key("k") is None


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"tls": True}, "broker.tls: .* has no TLS"), ({"strict": True}, "broker.strict: .*native")],
)
def test_what_the_engine_cannot_do_is_refused(start, settings, words):
    with pytest.raises(ConfigError, match=words):
        start(**settings)


def test_a_missing_extra_is_explained(start, monkeypatch):
    monkeypatch.setattr(plan, "find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=r"broker.engine: .*pip install '\.\[quickfix\]'"):
        start()
