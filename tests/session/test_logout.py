import pytest

from fixsafe.errors import WrongState
from fixsafe.session import Cause
from tests.session.peer import RESENT, Peer


def test_while_we_log_out_reports_are_read_and_resends_served(peer):
    peer.session.logout("bye\x0138=9", peer.now)
    assert (peer.collect(), peer.last_sent.get(58)) == (["35=5|34=2"], "bye 38=9")
    with pytest.raises(WrongState):
        peer.order()
    assert peer.say("35=2|34=2|7=2|16=0") == ["35=4|34=2|43=Y|123=Y|36=3"]
    assert peer.say("35=8|34=3") + peer.say("35=5|34=4") == []
    assert (peer.close.cause, peer.delivered, peer.numbers.next_in) == (Cause.LOGOUT, [3], 5)


def test_our_logout_waits_two_seconds(peer):
    peer.session.logout("", peer.now)
    peer.session.logout("", peer.now)
    assert (peer.wait(1.9), peer.session.closed) == (["35=5|34=2"], False)
    peer.wait(0.2)
    assert "did not confirm" in peer.close.reason


def test_a_confirmation_too_high_leaves_the_gap_for_the_next_logon(peer):
    peer.session.logout("", peer.now)
    assert peer.say("35=5|34=9") == ["35=5|34=2"]
    assert (peer.close.cause, peer.numbers.next_in) == (Cause.LOGOUT, 2)


def test_a_logout_before_the_logon_hangs_up():
    peer = Peer()
    peer.session.logout("", peer.now)
    assert (peer.collect(), peer.close.cause) == ([], Cause.LOGOUT)


@pytest.mark.parametrize(("seq", "next_in"), [(2, 3), (1, 2)])
def test_their_logout_is_confirmed(peer, seq, next_in):
    assert peer.say(f"35=5|34={seq}|58=End of day") == ["35=5|34=2"]
    assert "End of day" in peer.close.reason
    assert (peer.close.linger, peer.numbers.next_in) == (10, next_in)


@pytest.mark.parametrize("ending", [f"35=8|34=3|{RESENT}", f"35=4|34=3|{RESENT}|123=Y|36=5"])
def test_their_logout_too_high_is_confirmed_after_the_gap(peer, ending):
    assert peer.say("35=5|34=4|58=End of day") == ["35=2|34=2|7=2|16=0"]
    assert not peer.session.logged_on
    assert peer.say(f"35=8|34=2|{RESENT}") == []
    assert peer.say(ending) == ["35=5|34=3"]
    assert "End of day" in peer.close.reason
    assert (peer.delivered[0], peer.numbers.next_in) == (2, 5)


def test_their_logout_too_high_is_confirmed_even_if_the_gap_stays(peer):
    peer.say("35=5|34=4")
    assert peer.wait(2) == ["35=5|34=3"]
    assert (peer.close.cause, peer.numbers.next_in) == (Cause.LOGOUT, 2)


def test_a_complaint_of_a_low_number_does_not_wait_for_a_gap(peer):
    assert peer.say("35=5|34=90|58=MsgSeqNum too low, expecting 7 but received 1") == ["35=5|34=2"]
    assert (peer.close.cause, peer.close.their_number) == (Cause.OURS_TOO_LOW, 7)
