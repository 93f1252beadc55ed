"""Sessions that share their CompIDs, and clocks that change."""

import pytest

from tests.replay.logs import Log, fixsafe, kinds, replay, states
from tests.replay.test_stories import FILLED, STORIES, in_and_out, one_file


def merged(*logs):
    lines = [line for log in logs for line in log.lines().splitlines(keepends=True)]
    return b"".join(sorted(lines, key=lambda line: line.partition(b"\x0152=")[2][:21]))


@pytest.mark.parametrize("logon", [True, False])
@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [
        ("57={}", "50={}", "US->THEM/TRADE"),
        ("50={}", "57={}", "US/TRADE->THEM"),
        ("50={0}|57={0}", "50={0}|57={0}", "US/TRADE->THEM/TRADE"),
        ("142={}", "143={}", "US/TRADE->THEM"),
    ],
)
def test_quote_and_trade_sessions(ours, theirs, name, logon):
    quote, trade = (
        Log(logon=logon, first_seq=first, headers=(ours.format(sub), theirs.format(sub)))
        for sub, first in (("QUOTE", 1 if logon else 500), ("TRADE", 1))
    )
    trade.new()
    trade.fill()
    for _ in range(3):
        quote.they("W|55=AAPL")
        quote.wait(7)
        trade.wait(8)
    result = replay(stdin=merged(quote, trade))
    assert (kinds(result), states(result), len(result["sessions"])) == ([], {"X": FILLED}, 2)
    assert result["orders"][0]["session"] == name
    assert len(replay("--session", "TRADE", stdin=merged(quote, trade))["sessions"]) == 1


def test_two_order_sessions_each_count_their_own_ids():
    logs = [Log(headers=(f"50={desk}", f"57={desk}")) for desk in "AB"]
    for number, log in enumerate(logs):
        log.new("1")
        log.fill("1", f"V{number}")
        log.wait(5)
    result = replay(stdin=merged(*logs))
    assert (kinds(result), [one["order_id"] for one in result["orders"]]) == ([], ["V0", "V1"])


@pytest.mark.parametrize("name", STORIES)
def test_sub_ids_that_name_traders_make_no_sessions(name):
    tell, state, findings = STORIES[name]
    log = Log(headers=("50=TRADER{n}", ""))
    tell(log)
    result = replay(stdin=log.lines())
    assert (kinds(result), states(result)) == (findings, {"X": state})
    assert [one["name"] for one in result["sessions"]] == ["US->THEM"]


@pytest.mark.parametrize("layout", [one_file, in_and_out])
@pytest.mark.parametrize(("before", "after"), [(0, -12), (-12, 0), (12, 0), (0, 12)])
@pytest.mark.parametrize("name", [name for name in STORIES if "_day" not in name])
def test_a_clock_that_is_set_overnight(name, before, after, layout, tmp_path):
    tell, state, findings = STORIES[name]
    log = Log(before)
    log.new("MONDAY")
    log.fill("MONDAY", "V0")
    log.now, log.lead = log.now + 86400, after
    log.logon(reset=True)
    tell(log)
    for number, data in enumerate(layout(log)):
        (tmp_path / f"fix.log.{number}").write_bytes(data)
    result = replay(tmp_path)
    assert [kind for kind in kinds(result) if kind != "sequence_reset"] == [
        kind for kind in findings if kind != "sequence_reset"
    ]
    assert states(result)["X"] == state


@pytest.mark.parametrize("pause", [60, 86400])
def test_a_clock_that_falls_behind_within_a_session(pause):
    log = Log()
    log.new("EARLIER")
    log.fill("EARLIER")
    log.lead = -12
    log.wait(pause)
    seq = log.next["US"]
    log.new()
    log.they(f"3|45={seq}|373=1")
    log.wait(30)
    assert states(replay(stdin=log.lines()))["X"] == ("rejected", "0")


@pytest.mark.parametrize(
    ("profile", "answer"),
    [
        ("kraken-spot", "j|372=D|379=X|380=0|58=EService:Unavailable"),
        ("kraken-spot", "j|372=D|379=X|380=0|58=Something new"),
        ("binance-spot", "8|11=X|150=8|39=8|25016=-1006|58=An unexpected response"),
    ],
)
def test_the_profile_says_what_a_reject_means(profile, answer):
    log = Log()
    log.new()
    log.they(answer)
    log.wait(30)
    assert states(replay(stdin=log.lines()))["X"][0] == "rejected"
    assert states(replay("--profile", profile, stdin=log.lines()))["X"][0] == "in_doubt"


@pytest.mark.parametrize(("name", "cause"), [("nope", "kraken-spot"), ("okx-rest", "is for REST")])
def test_a_profile_that_will_not_do(name, cause):
    result = fixsafe("replay", "--profile", name, stdin=Log().lines())
    assert result.exit_code == 2 and cause in result.stderr
