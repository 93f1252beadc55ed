from fixsafe.instant import Instant
from fixsafe.session import Cause, Transmit
from fixsafe.wire.message import parse
from fixsafe.wire.timestamps import parse_utc
from tests.session.peer import START, Peer


def test_a_heartbeat_leaves_only_after_an_idle_interval(peer):
    assert peer.wait(20) + peer.say("35=0|34=2") + peer.order() == ["35=D|34=2|11=A"]
    assert peer.wait(29) == []
    assert peer.wait(1) == ["35=0|34=3"]


def test_a_test_request_is_answered_at_once(peer):
    assert peer.say("35=1|34=2|112=a=b") == ["35=0|34=2|112=a=b"]


def test_case_14_busy_inbound_idle_outbound():
    peer = Peer(heartbeat=2).log_on()
    for seq in range(2, 1003):
        peer.say(f"35=8|34={seq}")
        peer.wait(0.01)
    sent = [parse(event.data) for event in peer.seen(Transmit)[1:]]
    times = [(message.type, parse_utc(message.get(52)) - START) for message in sent]
    assert times == [("0", second) for second in (2, 4, 6, 8, 10)]


def test_a_silent_peer_is_probed_and_then_dropped(peer):
    assert peer.wait(35.9) == ["35=0|34=2"]
    assert peer.wait(0.2) == ["35=1|34=3|112=TEST"]
    assert peer.wait(29.8) == []
    assert peer.session.logged_on
    peer.wait(0.2)
    assert peer.close.cause is Cause.TIMEOUT


def test_any_message_shows_that_the_peer_lives(peer):
    peer.wait(60)
    peer.say("35=8|34=2")
    peer.wait(60)
    assert peer.session.logged_on


def test_after_our_own_stall_the_peer_still_gets_its_chance(peer):
    peer.session.tick(Instant(500, START + 500))
    assert (peer.collect(), peer.session.logged_on) == (["35=1|34=2|112=TEST"], True)


def test_a_step_of_the_wall_clock_fires_no_timer(peer):
    peer.session.tick(Instant(1, START + 86_400))
    assert peer.collect() == []


def test_an_interval_of_zero_means_no_heartbeats():
    assert Peer(heartbeat=0).log_on().wait(86_400) == []
