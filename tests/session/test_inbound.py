import tracemalloc

import pytest

from fixsafe.config.dictionaries import load_dictionary
from fixsafe.session import Cause, Notice, TestAnswered
from fixsafe.wire.timestamps import format_utc
from tests.session.peer import LOGON, RESENT, START, Peer
from tests.wire.samples import framed

HUGE = "9" * 5000


def test_a_message_in_sequence_is_delivered_and_counted(peer):
    assert peer.say("35=8|34=2") + peer.say("35=8|34=003") + peer.say("35=3|34=4|45=1") == []
    assert (peer.delivered, peer.numbers.next_in) == ([2, 3, 4], 5)


@pytest.mark.parametrize("oddity", ["9999=x", "58=", "17=a|17=b", "17=a|50=late", "58=a|b"])
def test_a_report_that_can_be_understood_is_never_refused(peer, oddity):
    assert peer.say(f"35=8|{oddity}|34=2") == []
    assert peer.delivered == [2]


def test_too_low_without_possdup_is_fatal(peer):
    assert peer.say("35=8|34=1") == ["35=5|34=2"]
    assert peer.last_sent.get(58) == "MsgSeqNum too low, expecting 2 but received 1"
    assert (peer.close.cause, peer.close.linger) == (Cause.THEIRS_TOO_LOW, 2)
    assert peer.say("35=8|34=2") == peer.delivered == []


def test_too_low_with_possdup_is_ignored(peer):
    peer.say("35=8|34=2")
    assert peer.say(f"35=8|34=2|{RESENT}") == []
    assert (peer.delivered, peer.numbers.next_in) == ([2], 3)


@pytest.mark.parametrize(("seq", "next_in"), [(1, 2), (2, 3)])
def test_possdup_without_122_is_rejected(peer, seq, next_in):
    assert peer.say(f"35=D|34={seq}|43=Y") == [f"35=3|34=2|45={seq}|371=122|372=D|373=1"]
    assert (peer.delivered, peer.numbers.next_in, peer.session.logged_on) == ([], next_in, True)


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (f"43=Y|122={format_utc(START + 1)}", 10),
        (f"52={format_utc(START - 121)}", 10),
        (f"52={format_utc(START + 121)}", 10),
        ("49=OTHER", 9),
        ("56=OTHER", 9),
    ],
)
def test_a_wrong_time_or_comp_id_is_rejected_counted_and_fatal(peer, fields, reason):
    assert peer.say(f"35=D|34=2|{fields}") == [f"35=3|34=2|45=2|372=D|373={reason}", "35=5|34=3"]
    assert (peer.close.cause, peer.delivered, peer.numbers.next_in) == (Cause.PROTOCOL, [], 3)


@pytest.mark.parametrize("fields", ["43=Y", "52=noon", f"52={format_utc(START - 121)}", "56="])
def test_a_fill_is_not_lost_with_the_reject_of_its_header(peer, fields):
    assert peer.say(f"35=8|34=2|{fields}")[0].startswith("35=3|")
    assert peer.delivered == [2]


def test_another_sessions_fill_is_not_delivered(peer):
    peer.say("35=8|34=2|56=OTHER")
    assert peer.delivered == []
    assert "TargetCompID (56) is 'OTHER', expected 'US'" in peer.close.reason


def test_a_wrong_begin_string_is_fatal(peer):
    assert peer.say("35=8|34=2", version="FIX.4.1") == ["35=5|34=2"]
    assert "BeginString" in peer.close.reason
    assert (peer.delivered, peer.numbers.next_in) == ([], 2)


@pytest.mark.parametrize("seq", ["1=none", "34=", "34=-2", f"34={2**63}", f"34={HUGE}"], ids=len)
def test_an_unusable_sequence_number_is_fatal(peer, seq):
    assert peer.say(f"35=8|{seq}") == ["35=5|34=2"]
    assert "MsgSeqNum" in peer.close.reason


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("35=1", "371=112|372=1|373=1"),
        ("35=", "371=35|373=4"),
        ("35=2|16=0", "371=7|372=2|373=1"),
        (f"35=2|7={HUGE}|16=0", "371=7|372=2|373=6"),
        (f"35=2|7=1|16={HUGE}", "371=16|372=2|373=6"),
        ("35=2|7=0|16=0", "371=7|372=2|373=5"),
        ("35=2|7=2|16=0", "371=7|372=2|373=5"),
        (f"35=4|123=Y|36={HUGE}", "371=36|372=4|373=6"),
        (f"35=4|123=Y|36={2**63}", "371=36|372=4|373=6"),
        ("35=4|123=Y|36=2", "372=4|373=5"),
    ],
    ids=range(10),
)
def test_an_invalid_session_message_is_rejected_and_counted(peer, text, answer):
    assert peer.say(f"{text}|34=2") == [f"35=3|34=2|45=2|{answer}"]
    assert (peer.numbers.next_in, peer.session.logged_on) == (3, True)


@pytest.mark.parametrize(
    ("version", "name", "reason"), [("FIX.4.2", "fix42", ""), ("FIX.4.4", "fix44", "|373=13")]
)
def test_strict_validation_rejects_in_the_versions_own_terms(version, name, reason):
    peer = Peer(version=version, strict=load_dictionary(name))
    peer.say("35=A|34=1|98=0|108=30")
    answer = peer.say("35=j|34=2|115=BROKER|372=D|372=D|380=3")
    assert answer == [f"35=3|34=2|128=BROKER|45=2|371=372|372=j{reason}"]
    peer.say("35=j|34=3|372=D|380=3")
    assert peer.delivered == [3]


def test_a_garbled_message_is_dropped_and_the_next_reveals_the_gap(peer):
    peer.session.garbled("CheckSum (10) is wrong", peer.now)
    assert peer.collect() == []
    assert "CheckSum" in peer.seen(Notice)[0].text
    assert peer.say("35=0|34=3") == ["35=2|34=2|7=2|16=0"]


def test_a_gap_fill_jumps(peer):
    assert peer.say("35=4|34=2|43=Y|123=Y|36=20") == []
    assert peer.numbers.next_in == 20


@pytest.mark.parametrize("seq", [0, 2, 99])
def test_a_sequence_reset_ignores_its_own_number(peer, seq):
    assert peer.say(f"35=4|34={seq}|36=2") + peer.say(f"35=4|34={seq}|36=10|123=N") == []
    assert "2 to 9" in peer.seen(Notice)[1].text
    assert peer.say(f"35=4|34={seq}|36=9") == [f"35=3|34=2|45={seq}|372=4|373=5"]
    assert peer.numbers.next_in == 10


@pytest.mark.parametrize(
    "text", ["35=0|112=a", "35=1|112=a", "35=2|7=1|16=0", "35=5", f"{LOGON}|141=Y"]
)
def test_a_resent_session_message_is_only_counted(peer, text):
    before = list(peer.events)
    peer.say(f"{text}|34=2|{RESENT}")
    assert (peer.events, peer.numbers.next_in) == (before, 3)


def test_a_test_request_is_matched_by_its_id(peer):
    assert peer.session.test_request("sync-1", peer.now) == 2
    assert peer.say("35=0|34=2") == ["35=1|34=2|112=sync-1"]
    peer.say("35=0|34=3|112=sync-1")
    assert peer.seen(TestAnswered) == [TestAnswered("sync-1")]


def test_case_19_an_inner_message_moves_no_number(peer):
    inner = framed("35=4|34=3|36=99|").decode()
    assert peer.say(f"35=n|212={len(inner)}|213={inner}|34=2") == []
    assert (peer.delivered, peer.numbers.next_in) == ([2], 3)


def test_a_flood_of_bad_messages_takes_no_memory():
    peer = Peer().log_on()
    tracemalloc.start()
    for seq in range(2, 3000):
        peer.session.garbled("junk", peer.now)
        peer.say(f"35=1|34={seq}|{seq + 9000}=x")
        peer.say(f"35=8|34=1|{RESENT}")
        peer.events.clear()
    held = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.Filter(True, "*/fixsafe/session/*")]
    )
    tracemalloc.stop()
    assert peer.numbers.next_in == 3000
    assert sum(trace.size for trace in held.traces) < 30_000
