import pytest

from fixsafe.errors import WrongState
from fixsafe.session import (
    Cause,
    LogonAccepted,
    MessageStore,
    NumbersReset,
    ResendAsked,
    Role,
    SeqNums,
)
from tests.session.peer import LOGON, NOW, RESENT, Peer


def test_the_logon_goes_first_with_its_terms_and_credentials():
    peer = Peer(
        version="FIXT.1.1",
        numbers=(4, 7),
        appl_ver_id="9",
        header_fields=[(50, "desk")],
        logon_fields=lambda seq, time: [(554, f"{seq}@{time}")],
    )
    assert peer.opening == [f"35=A|34=7|50=desk|108=30|1137=9|554=7@{NOW}"]
    assert (peer.last_sent.get(52), peer.last_sent.get(98)) == (NOW, "0")
    assert not peer.session.logged_on
    assert peer.log_on().seen(LogonAccepted)[0].logon_seq == 7
    assert peer.numbers == SeqNums(5, 8, 0)


def test_an_acceptor_answers_with_the_peers_heartbeat():
    peer = Peer(Role.ACCEPTOR)
    assert peer.opening == []
    assert peer.say("35=A|34=1|98=0|108=7") == ["35=A|34=1|108=7"]
    assert peer.wait(7) == ["35=0|34=2"]


def test_case_15_no_answer_to_logon():
    peer = Peer()
    with pytest.raises(WrongState):
        peer.order()
    assert peer.wait(9.9) == []
    assert not peer.session.closed
    assert peer.wait(0.2) == []
    assert (peer.close.cause, "no Logon" in peer.close.reason) == (Cause.TIMEOUT, True)
    with pytest.raises(WrongState):
        peer.order()


@pytest.mark.parametrize("bad", ["34=1|49=X", "34=1|52=20010101-00:00:00", "34=x", "34=2|141=Y"])
@pytest.mark.parametrize("role", Role)
def test_an_invalid_logon_ends_the_connection_and_resets_nothing(role, bad):
    peer = Peer(role, numbers=(1, 9))
    assert peer.say(f"{LOGON}|{bad}|141=Y") == (["35=5|34=10"] if role is Role.INITIATOR else [])
    assert peer.close.cause is Cause.PROTOCOL
    assert (peer.numbers.next_in, peer.numbers.epoch) == (1, 0)


@pytest.mark.parametrize(
    "terms", ["108=30", "1137=9", "108=-1|1137=9", f"108={'9' * 5000}|1137=9"], ids=len
)
def test_an_acceptor_needs_sound_terms(terms):
    peer = Peer(Role.ACCEPTOR, "FIXT.1.1")
    assert peer.say(f"35=A|34=1|98=0|{terms}") == []
    assert peer.close.cause is Cause.PROTOCOL


@pytest.mark.parametrize("role", Role)
def test_any_other_first_message_ends_the_connection(role):
    peer = Peer(role)
    assert peer.say("35=8|34=1") == []
    assert (peer.close.cause, peer.delivered, peer.numbers.next_in) == (Cause.PROTOCOL, [], 1)


@pytest.mark.parametrize(("seq", "next_in"), [(5, 6), (1, 5), (9, 5), ("x", 5)])
def test_a_refusal_gives_the_peers_words_whatever_its_number(seq, next_in):
    peer = Peer(numbers=(5, 5))
    assert peer.say(f"35=5|34={seq}|58=Bad password\x1b[2J") == []
    assert peer.close.cause is Cause.REFUSED
    assert "Bad password\\x1b[2J" in peer.close.reason
    assert peer.numbers.next_in == next_in


@pytest.mark.parametrize(
    ("fields", "cause", "number"),
    [
        ("58=MsgSeqNum too low, expecting 445 but received 11", Cause.OURS_TOO_LOW, 445),
        ("58=MsgSeqNum too low, expecting 12 but received 11", Cause.OURS_TOO_LOW, 12),
        (
            "58=Sequence number lower than expected. Expected (445) Received (11)",
            Cause.OURS_TOO_LOW,
            445,
        ),
        ("58=MsgSeqNum less than expected: received 11, expected 445", Cause.OURS_TOO_LOW, 445),
        ("58=Bad sequence number, 445 was expected", Cause.OURS_TOO_LOW, 445),
        ("58=Expected MsgSeqNum(34) 445", Cause.OURS_TOO_LOW, 445),
        ("58=Expected 445, got 11", Cause.OURS_TOO_LOW, 445),
        ("58=MSG_SEQ_NUM_TOO_LOW", Cause.OURS_TOO_LOW, None),
        ("1409=9", Cause.OURS_TOO_LOW, None),
        ("789=445", Cause.OURS_TOO_LOW, 445),
        ("1409=10", Cause.THEIRS_TOO_LOW, None),
        (
            "58=Tag 789 (NextExpectedMsgSeqNum) is higher than expected. Expected 3, Received 8",
            Cause.THEIRS_TOO_LOW,
            3,
        ),
        ("58=MsgSeqNum too high, expecting 1 but received 11", Cause.REFUSED, None),
        ("58=HeartBtInt too low, expected 60", Cause.REFUSED, None),
        ("58=Sequence reset is not allowed", Cause.REFUSED, None),
        ("789=12|58=Closed", Cause.REFUSED, None),
        ("58=Closed; next expected sequence number 12", Cause.REFUSED, None),
    ],
)
def test_a_complaint_about_numbers_is_told_from_other_refusals(fields, cause, number):
    peer = Peer(numbers=(8, 11))
    assert peer.say(f"35=5|34=8|{fields}") == []
    assert (peer.close.cause, peer.close.their_number) == (cause, number)
    if cause is Cause.OURS_TOO_LOW:
        assert f"at 11 and the peer expects {number or 'a higher'}" in peer.close.reason


@pytest.mark.parametrize("role", Role)
def test_a_logon_too_high_is_accepted_and_counted_when_the_gap_closes(role):
    peer = Peer(role)
    assert peer.say(f"{LOGON}|34=3")[-1] == "35=2|34=2|7=1|16=0"
    assert peer.session.logged_on
    assert peer.session.gap_open
    assert peer.say(f"35=8|34=1|{RESENT}") + peer.say(f"35=8|34=2|{RESENT}") == []
    assert (peer.numbers.next_in, peer.session.gap_open) == (4, False)


@pytest.mark.parametrize("role", Role)
def test_a_logon_too_low_names_both_numbers(role):
    peer = Peer(role, numbers=(57, 9))
    peer.say(f"{LOGON}|34=3")
    assert peer.last_sent.get(58) == "MsgSeqNum too low, expecting 57 but received 3"
    assert (peer.close.cause, peer.close.their_number) == (Cause.THEIRS_TOO_LOW, 3)
    assert "expect 57 and it is at 3" in peer.close.reason


@pytest.mark.parametrize("reply", ["34=1|141=Y", "34=1"])
def test_a_reset_that_we_ask_for(reply):
    peer = Peer(numbers=(40, 57), reset=True)
    assert peer.opening == ["35=A|34=1|108=30|141=Y"]
    assert peer.say(f"{LOGON}|{reply}") == []
    assert (peer.numbers, peer.seen(NumbersReset)) == (SeqNums(2, 2, 1), [NumbersReset(True)])


def test_a_reset_that_the_peer_does_not_follow():
    peer = Peer(numbers=(40, 57), reset=True)
    assert peer.say(f"{LOGON}|34=40") == ["35=5|34=2"]
    assert "reset was not followed" in peer.close.reason


@pytest.mark.parametrize(("reset", "flag"), [(False, "|141=Y"), (True, "|141=Y"), (True, "")])
def test_an_acceptor_says_141_only_if_the_peer_did(reset, flag):
    peer = Peer(Role.ACCEPTOR, numbers=(40, 57), reset=reset)
    assert peer.say(f"{LOGON}|34=1{flag}") == [f"35=A|34=1|108=30{flag}"]
    assert peer.numbers == SeqNums(2, 2, 1)


def test_case_10_a_reset_we_did_not_ask_for():
    peer = Peer(numbers=(40, 57), next_expected=True)
    assert peer.say(f"{LOGON}|34=1|141=Y|789=58") == []
    reset, logged_on = peer.events[1:]
    assert (reset, logged_on.logon_seq) == (NumbersReset(asked=False), 1)
    assert peer.numbers == SeqNums(2, 2, 1)
    assert peer.order() == ["35=D|34=2|11=A"]


def test_a_reset_in_mid_session_is_followed_and_loses_no_held_report(peer):
    peer.say("35=8|34=5")
    assert peer.say(f"{LOGON}|34=1|141=Y") == ["35=A|34=1|108=30|141=Y"]
    assert (peer.numbers, peer.delivered, peer.session.gap_open) == (SeqNums(2, 2, 1), [5], False)


def test_a_reset_clears_the_history():
    peer = Peer(history=MessageStore()).log_on()
    peer.order()
    peer.say(f"{LOGON}|34=1|141=Y")
    peer.say("35=1|34=2|112=a")
    assert peer.say("35=2|34=3|7=2|16=0") == ["35=4|34=2|43=Y|123=Y|36=3"]


@pytest.mark.parametrize(
    ("role", "theirs", "answer"),
    [
        (Role.INITIATOR, 21, []),
        (Role.INITIATOR, 18, ["35=4|34=18|43=Y|123=Y|36=21"]),
        (Role.ACCEPTOR, 20, ["35=A|34=20|108=30|789=6"]),
        (Role.ACCEPTOR, 18, ["35=A|34=20|108=30|789=6", "35=4|34=18|43=Y|123=Y|36=21"]),
    ],
)
def test_789_equal_goes_on_and_lower_is_filled_through_our_logon(role, theirs, answer):
    peer = Peer(role, numbers=(5, 20), next_expected=True)
    assert peer.say(f"{LOGON}|34=5|789={theirs}") == answer
    told = peer.seen(LogonAccepted | ResendAsked)
    assert told[0].logon_seq == 20
    assert told[1:] == ([ResendAsked(18, 20, 21)] if theirs == 18 else [])
    assert peer.order() == ["35=D|34=21|11=A"]


@pytest.mark.parametrize("role", Role)
def test_789_higher_means_that_our_number_is_too_low(role):
    peer = Peer(role, numbers=(5, 20), next_expected=True)
    peer.say(f"{LOGON}|34=5|789=445")
    assert peer.last_sent.type == "5"
    assert (peer.close.cause, peer.close.their_number) == (Cause.OURS_TOO_LOW, 445)


def test_with_789_a_gap_at_logon_is_asked_for_only_if_it_is_not_filled():
    peer = Peer(numbers=(5, 20), next_expected=True)
    assert peer.opening == ["35=A|34=20|108=30|789=5"]
    assert peer.say(f"{LOGON}|34=8|789=21") == []
    assert peer.session.gap_open
    assert peer.wait(10) == ["35=2|34=21|7=5|16=0"]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_administrative_messages_are_in_the_sessions_encoding(encoding):
    raw = "\xe9\x01\xe9"
    fields = [(553, "Zo\xeb"), (95, str(len(raw.encode(encoding)))), (96, raw)]
    peer = Peer(encoding=encoding, header_fields=[(50, "\xc5")], logon_fields=lambda *_: fields)
    logon = peer.last_sent  # parsing has checked BodyLength and CheckSum
    assert [tag for tag, _ in logon.fields] == [
        8,
        9,
        35,
        34,
        49,
        52,
        56,
        50,
        98,
        108,
        553,
        95,
        96,
        10,
    ]
    for tag, value in ((50, "\xc5"), *fields):
        assert f"\x01{tag}={value}\x01".encode(encoding) in logon.raw


@pytest.mark.parametrize("fields", [[(553, "a\x0135=D")], [(95, "1"), (96, "a\x0135=D")]])
def test_a_value_cannot_add_a_field_to_a_logon(fields):
    with pytest.raises(ValueError, match="field separator"):
        Peer(logon_fields=lambda *_: fields)
