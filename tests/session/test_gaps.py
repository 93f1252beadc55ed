import pytest

from fixsafe.session import Cause, MessageStore, ResendAsked, SeqNums, TestAnswered
from fixsafe.session.gap import HELD_BYTES_MAX, HELD_MESSAGES_MAX
from fixsafe.wire.message import parse
from tests.session.peer import LOGON, NOW, RESENT, Peer


def test_case_08_live_traffic_inside_a_resend():
    peer = Peer(numbers=(200, 1))
    sent = peer.say(f"{LOGON}|34=260")
    for seq in [*range(200, 204), 261, 262, *range(204, 260)]:
        sent += peer.say(f"35=8|34={seq}" + (f"|{RESENT}" if seq < 260 else ""))
    sent += peer.say(f"35=4|34=260|{RESENT}|123=Y|36=261")
    assert sent == ["35=2|34=2|7=200|16=0"]
    assert peer.delivered == [*range(200, 260), 261, 262]
    assert (peer.numbers.next_in, peer.session.gap_open) == (263, False)


def test_case_09_both_sides_have_a_gap():
    peer = Peer(numbers=(30, 21))
    assert peer.say(f"{LOGON}|34=31") == ["35=2|34=22|7=30|16=0"]
    assert peer.say("35=2|34=32|7=20|16=0") == ["35=4|34=20|43=Y|123=Y|36=23"]
    assert peer.say(f"35=8|34=30|{RESENT}") == []
    assert (peer.numbers, peer.session.gap_open) == (SeqNums(33, 23), False)
    assert peer.seen(ResendAsked) == [ResendAsked(20, 22, 23)]
    assert peer.order() == ["35=D|34=23|11=A"]


def test_a_resend_request_too_high_is_served_before_we_ask(peer):
    assert peer.say("35=2|34=5|7=1|16=0") == ["35=4|34=1|43=Y|123=Y|36=2", "35=2|34=2|7=2|16=0"]


def test_what_a_gap_fill_jumps_over_is_still_acted_on(peer):
    for text in ["35=8|34=6", "35=8|34=4", "35=0|34=5|112=sync", "35=8|34=4", "35=8|34=9"]:
        peer.say(text)
    assert peer.say(f"35=4|34=2|{RESENT}|123=Y|36={10**17}") == []
    assert (peer.delivered, peer.seen(TestAnswered)) == ([4, 6, 9], [TestAnswered("sync")])
    assert (peer.numbers.next_in, peer.session.gap_open) == (10**17, False)


def test_a_held_message_is_judged_by_the_clock_of_its_arrival():
    peer = Peer(clock_margin=1).log_on()
    peer.say("35=8|34=3")
    peer.wait(5)
    assert peer.say(f"35=8|34=2|{RESENT}") == []
    assert peer.delivered == [2, 3]


def test_a_second_hole_gets_its_own_request(peer):
    assert peer.say("35=8|34=3") + peer.say("35=8|34=5") == ["35=2|34=2|7=2|16=0"]
    assert peer.say(f"35=8|34=2|{RESENT}") == ["35=2|34=3|7=4|16=0"]


@pytest.mark.parametrize(
    ("padding", "count"), [(1, HELD_MESSAGES_MAX + 50), (HELD_BYTES_MAX // 10, 15)]
)
def test_what_exceeds_the_limits_is_fetched_again(padding, count):
    peer, body, end = Peer().log_on(), "58=" + "x" * padding, 3 + count
    for seq in range(3, end):
        peer.say(f"35=8|34={seq}|{body}")
    request = peer.say(f"35=8|34=2|{RESENT}")
    first_dropped = peer.numbers.next_in
    assert first_dropped == 3 + min(HELD_MESSAGES_MAX, 9 if padding > 1 else count)
    assert request == [f"35=2|34=3|7={first_dropped}|16=0"]
    for seq in range(first_dropped, end):
        assert peer.say(f"35=8|34={seq}|{RESENT}|{body}") == []
    assert (peer.delivered, peer.session.gap_open) == (list(range(2, end)), False)


@pytest.mark.parametrize("live_from", [2, 1001], ids=["below one stray number", "above the gap"])
def test_a_request_that_is_never_served_ends_the_connection(peer, live_from):
    sent = peer.say("35=8|34=1000")
    for seq in range(live_from, live_from + 7):
        sent += peer.say(f"35=0|34={seq}") + peer.wait(5)
    assert [text[:4] for text in sent] == ["35=2", "35=2", "35=2", "35=5"]
    assert (peer.close.cause, "does not resend" in peer.close.reason) == (Cause.TIMEOUT, True)
    assert peer.numbers.next_in < 1000


def test_a_slow_resend_is_given_time(peer):
    sent = peer.say("35=8|34=20")
    for seq in range(2, 20):
        sent += peer.wait(9) + peer.say(f"35=8|34={seq}|{RESENT}")
    assert [text[:4] for text in sent].count("35=2") == 1
    assert peer.delivered == list(range(2, 21))


@pytest.mark.parametrize(("asked", "end"), [(0, 4), (3, 3), (10**17, 4)])
def test_without_a_history_nothing_is_replayed(peer, asked, end):
    for _ in range(3):
        peer.order()
    assert peer.say(f"35=2|34=2|7=2|16={asked}") == [f"35=4|34=2|43=Y|123=Y|36={end + 1}"]
    assert peer.events[-2] == ResendAsked(2, end, end + 1)
    assert (peer.last_sent.get(122), peer.numbers.next_out) == (NOW, 5)


def test_a_history_is_replayed_on_a_later_connection_with_gap_fills_between():
    history = MessageStore()
    first = Peer(history=history).log_on()
    first.order("A")
    first.say("35=1|34=2|112=a")
    first.session.send("D", "11=B\x01", first.now, poss_resend=True)
    peer = Peer(numbers=(3, 5), history=history).log_on()
    peer.wait(3)
    assert peer.say("35=2|34=4|7=1|16=0") == [
        "35=4|34=1|43=Y|123=Y|36=2",
        "35=D|34=2|43=Y|11=A",
        "35=4|34=3|43=Y|123=Y|36=4",
        "35=D|34=4|43=Y|97=Y|11=B",
        "35=4|34=5|43=Y|123=Y|36=6",
    ]
    replayed = parse(peer.events[-2].data)
    assert replayed.get(122) == NOW < replayed.get(52)
