"""What each venue's Logon holds, and what follows when the venue will not have us."""

from itertools import pairwise

import pytest

from fixsafe.errors import ConfigError
from tests.venues.conftest import KEY, PASSPHRASE
from tests.venues.test_signers import DER, SECRET

SIGNED = ["kraken-spot", "kraken-derivatives", "binance-spot", "coinbase-exchange"]


@pytest.mark.parametrize(
    ("profile", "tag", "on", "off"),
    [
        ("kraken-spot", 8674, "0", "1"),
        ("coinbase-exchange", 8013, "S", None),
        ("gemini", 9001, "Y", None),
    ],
)
def test_cancel_on_disconnect_is_spelled_the_venues_way(played, profile, tag, on, off):
    logons = [played(profile, cancel_on_disconnect=wanted).sent("A")[0] for wanted in (True, False)]
    assert [logon.get(tag) for logon in logons] == [on, off]


@pytest.mark.parametrize(
    ("profile", "settings", "words"),
    [
        ("kraken-spot", {"cancel_on_disconnect": None}, "is missing: .*Kraken cancels"),
        ("kraken-derivatives", {"cancel_on_disconnect": None}, "is missing: .*Kraken cancels"),
        ("coinbase-exchange", {"cancel_on_disconnect": None}, "is missing: Coinbase can"),
        ("binance-spot", {"cancel_on_disconnect": True}, "no way to ask"),
        ("kraken-spot", {"logon_tags": {"8674": "0"}}, "set .*cancel_on_disconnect instead"),
        ("kraken-spot", {"logon_tags": {"5025": "1"}}, "5025: fixsafe sets"),
        ("kraken-spot", {"username": None}, "username is missing; give the API key"),
        ("kraken-spot", {"password": SECRET}, "keep the secret out"),
        ("kraken-spot", {"password": "env:PASSPHRASE"}, "password: .*base64"),
        ("kraken-spot", {"passphrase": "env:PASSPHRASE"}, "has none"),
        ("coinbase-exchange", {"passphrase": None}, "passphrase is missing"),
        ("coinbase-exchange", {"heartbeat": 31}, "1 to 30"),
        ("coinbase-exchange", {"next_expected": True}, "no tag 789"),
        ("binance-spot", {"sender_comp_id": "NINECHARS"}, "sender_comp_id"),
        ("binance-spot", {"reset_on_logon": False}, "needs it to be true"),
        ("gemini", {"heartbeat": 10}, "only 30"),
        *((name, {"engine": "quickfix"}, "QuickFIX cannot speak") for name in SIGNED),
    ],
)
def test_settings_that_the_venue_would_refuse(played, profile, settings, words):
    with pytest.raises(ConfigError, match=words):
        played(profile, **settings)


def dials(rig, answer, count):
    times = []
    for _ in range(count):
        rig.accept()
        times.append(rig.now.monotonic)
        answer()
    return times


@pytest.mark.parametrize(
    ("profile", "answer", "advice"),
    [
        ("fix44", "35=5|58=Bad password", "Check username and password"),
        ("kraken-spot", "35=5|58=EAPI:Invalid signature", "Check username and password"),
        ("kraken-spot", "35=5|58=EAPI:Invalid nonce", "machine's clock"),
        ("kraken-spot", "35=5|58=Go away", "ask the venue"),
        ("binance-spot", "35=3|58=Signature is not valid.|25016=-1022", "FIX_API"),
        ("binance-spot", "35=3|58=Outside the recvWindow.|25016=-1021", "NTP"),
        ("coinbase-exchange", "35=5|58=Unauthorized", "passphrase"),
    ],
)
def test_a_refusal_gives_the_venues_words_the_next_step_and_a_rest(
    make_rig, played, profile, answer, advice
):
    settings = {"ready": False, "reconnect": 0.01}
    rig = make_rig(**settings) if profile == "fix44" else played(profile, **settings)
    times = dials(rig, lambda: rig.says(answer, seq=1), 4)
    assert [round(b - a) for a, b in pairwise(times)] == [1, 2, 4]
    assert answer.split("|")[1][3:] in rig.route.reason and advice in rig.route.reason


def test_a_refusal_says_how_far_the_clocks_are_apart(played):
    rig = played("kraken-spot", ready=False)
    rig.their_lead = 9
    dials(rig, lambda: rig.says("35=5|58=no"), 1)
    assert "clock is 9 s behind" in rig.route.reason


def test_a_refusal_by_hanging_up(played):
    rig = played("kraken-spot", ready=False, reconnect=0.01)
    first, second = dials(rig, rig.drop, 2)
    assert second - first >= 1 and "allow list" in rig.route.reason


def test_a_refusal_that_the_venue_did_not_count_leaves_the_numbers_usable(played):
    rig = played("kraken-spot", ready=False)
    dials(rig, lambda: rig.says("35=5|58=Invalid signature", seq=1), 1)
    rig.connect()
    assert rig.route.state == "ready"


def test_a_blocked_comp_id_is_tried_again_at_an_even_pace(played):
    rig = played("binance-spot", ready=False)
    times = dials(rig, lambda: rig.says("35=3|58=In use.|25016=-1033", seq=1), 6)
    assert {round(b - a, 1) for a, b in pairwise(times)} == {2.5}


@pytest.mark.parametrize(
    ("profile", "most", "seconds"), [("binance-spot", 15, 30), ("coinbase-exchange", 2, 1)]
)
def test_the_venues_limit_on_connections_holds(played, profile, most, seconds):
    rig, times = played(profile, ready=False, reconnect=0.01), []
    for _ in range(2 * most + 1):
        rig.accept()
        times.append(rig.now.monotonic)
        rig.says("35=A|98=0|108=30|1137=9", seq=1)
        rig.their_next = 2
        rig.report("foreign", "150=0|39=0|14=0")
        rig.drop()
    assert min(b - a for a, b in zip(times, times[most:], strict=False)) > seconds


def test_a_venue_that_drops_each_logon_is_dialed_ever_more_rarely(make_rig):
    rig, times = make_rig(ready=False, reconnect=0.1), []
    for _ in range(7):
        rig.connect()
        times.append(rig.now.monotonic)
        rig.drop()
    assert [round(b - a, 1) for a, b in pairwise(times)] == [0.1, 0.1, 0.1, 0.2, 0.4, 0.8]
    rig.connect()
    rig.wait(3)
    rig.drop()
    assert "again in 0.1 s" in rig.route.reason


@pytest.mark.parametrize("profile", SIGNED)
def test_no_credential_is_stored_even_if_the_venue_quotes_it(played, profile):
    rig = played(profile, ready=False)
    logon = rig.accept()
    signature = logon.get(96) or logon.get(554)
    rig.says(f"35=5|58=bad {signature} for {KEY} and {logon.get(554)}", seq=1)
    rig.connect()
    rig.working()
    stored = b"".join(path.read_bytes() for path in rig.config.data_dir.rglob("*.mdb"))
    assert b"35=D" in stored
    for secret in (KEY, SECRET, DER, PASSPHRASE, signature):
        assert secret.encode() not in stored
