"""A 35=H lookup that may lag by 100 s. A "not found" counts only once it has caught up.

The order leaves at 0 and is asked about from 5 on. Its last chance is 10 after any expiry.
"""

from itertools import chain, cycle, islice

import pytest

from fixsafe.instant import Instant
from fixsafe.orders.protocol import OrderNotFound
from tests.rig import NOON

FILLED = "39=2|37=V-later|14=100|151=0"


@pytest.fixture
def lost(make_rig):
    def make(**facts):
        venue = {"lookup": "all", "lag": 100, "sequence_proof": False, **facts}
        rig = make_rig(venue=venue, recovery={"max_age": 3600})
        rig.place()
        return rig

    return make


def is_resent(rig):
    return any(message.get(97) for message in rig.sent("D"))


def serve_until(rig, monotonic, reply=None):
    rig.serve(monotonic - rig.now.monotonic, reply)


@pytest.mark.parametrize(("facts", "verdict_at"), [({}, 110), ({"request_expiry": 20}, 120)])
def test_the_lag_passes(lost, facts, verdict_at):
    rig = lost(**facts)
    serve_until(rig, verdict_at - 0.1)
    assert (rig.status(), rig.why(), is_resent(rig)) == ("in_doubt", "lookup_may_lag", False)
    reason = rig.order().reason
    assert f"12:0{verdict_at // 60}:{verdict_at % 60:02}Z" in reason and "resolve" not in reason
    assert not rig.alerts()
    rig.serve(0.2)
    assert is_resent(rig)


def test_the_last_chance_must_pass_too(lost):
    rig = lost(lag=1, request_expiry=20)
    serve_until(rig, 29.9)
    assert not is_resent(rig)
    rig.serve(0.2)
    assert is_resent(rig)


def test_the_order_shows_when_the_lookup_catches_up(lost):
    rig = lost()
    serve_until(rig, 90)
    rig.serve(60, lambda question: rig.answer(question, "39=2|37=V|14=100"))
    assert (rig.status(), is_resent(rig)) == ("filled", False)


@pytest.mark.parametrize("reboot", [False, True])
def test_a_restart_hastens_nothing(lost, reboot):
    rig = lost()
    serve_until(rig, 50)
    rig.restart(reboot=reboot)
    rig.connect()
    serve_until(rig, 109.9)
    assert not is_resent(rig)
    rig.serve(0.2)
    assert is_resent(rig)


@pytest.mark.parametrize(
    ("sent_at", "symbol", "reply", "has_caught_up"),
    [
        (30, "AAPL", FILLED, True),
        (30, "AAPL", "39=4|37=V-later|14=0|151=0", True),
        (30, "AAPL", "39=0|37=V-later|14=0", False),  # open orders may come from another source
        (30, "MSFT", FILLED, False),
        (18, "AAPL", FILLED, False),  # before the last chance, which is at 20 here
    ],
)
def test_it_shows_a_later_order_as_ended(lost, sent_at, symbol, reply, has_caught_up):
    def answer(question):
        rig.answer(question, reply) if question.get(11) == later else rig.not_found(question)

    rig = lost(request_expiry=10)
    serve_until(rig, sent_at)
    later = rig.place("later", symbol=symbol)
    assert later
    serve_until(rig, 60, answer)
    assert rig.order("later").order_id == "V-later"
    assert ("caught_up" in rig.codes(), is_resent(rig)) == (has_caught_up, has_caught_up)


def test_an_execution_report_says_nothing_of_the_lookup(lost):
    rig = lost()
    serve_until(rig, 30)
    rig.report(rig.place("later"), f"150=F|32=100|31=10|{FILLED}")
    serve_until(rig, 99)
    assert (rig.status("later"), is_resent(rig)) == ("filled", False)


def test_only_a_question_that_is_asked_afterwards_counts(lost):
    rig = lost()
    serve_until(rig, 20)
    later = rig.place("later")
    rig.wait(5.5)
    questions = {question.get(11): question for question in rig.take("H")}
    rig.answer(questions.pop(later), FILLED)
    (earlier,) = questions.values()
    rig.not_found(earlier)
    assert "caught_up" in rig.codes() and not is_resent(rig)
    rig.serve(
        10, lambda one: rig.answer(one, FILLED) if one.get(11) == later else rig.not_found(one)
    )
    assert is_resent(rig)


@pytest.mark.parametrize("first", range(4))
@pytest.mark.parametrize("servers", ["FS", "FSS", "FFSS", "FSSS", "SFSFF", "F" + "S" * 99])
def test_fresh_and_stale_servers_that_answer_in_turn_double_nothing(lost, servers, first):
    """Both orders have filled. A stale server knows neither."""

    def answer(question):
        if next(turns) == "S":
            rig.not_found(question)
        else:
            rig.answer(question, FILLED if question.get(11) == later else "39=2|37=V|14=100")

    rig = lost()
    serve_until(rig, 20)
    later = rig.place("later")
    rig.wait(5.5)
    questions = {question.get(11): question for question in rig.take("H")}
    rig.answer(questions.pop(later), FILLED)
    turns = chain("S", islice(cycle(servers), first, None))
    answer(*questions.values())
    serve_until(rig, 99, answer)
    assert "caught_up" in rig.codes() and not is_resent(rig)
    assert rig.status() in ("in_doubt", "filled")


@pytest.mark.parametrize("stale", ["39=8|103=5|37=NONE", "39=0|37=V-later|14=0|151=100"])
def test_a_lookup_that_goes_back_must_wait_out_its_lag(lost, stale):
    def answer(question):
        rig.answer(question, stale) if question.get(37) == "V-later" else rig.not_found(question)

    rig = lost()
    serve_until(rig, 20)
    later = rig.place("later")
    rig.wait(5.5)
    for question in rig.take("H"):
        rig.answer(question, FILLED) if question.get(11) == later else rig.not_found(question)
    serve_until(rig, 109.9, answer)
    assert ("lookup_went_back" in rig.codes(), is_resent(rig), rig.alerts()) == (True, False, [])
    rig.serve(0.2)
    assert is_resent(rig)


@pytest.mark.parametrize(
    ("stated", "has_caught_up", "is_absent"),
    [([10.5], True, True), ([9.5], False, False), ([10.5, 10.5, 9.5], True, False)],
)
def test_the_venue_states_how_recent_it_is(lost, monkeypatch, stated, has_caught_up, is_absent):
    """No FIX profile has a tag for that, so it is put into the answer on its way to the account."""
    rig = lost()
    account = rig.manager.accounts["broker"]
    handle, times = account.handle, cycle(stated)

    def with_the_time(news, now):
        if isinstance(news, OrderNotFound) and now.utc > NOON + max(stated):
            news.as_of = NOON + next(times)
        handle(news, now)

    monkeypatch.setattr(account, "handle", with_the_time)
    serve_until(rig, 60)
    assert ("caught_up" in rig.codes(), is_resent(rig)) == (has_caught_up, is_absent)


def test_an_order_called_not_placed_is_looked_up_again(make_rig):
    rig = make_rig(venue={"lookup": "all", "lag": 100})
    rig.place()
    serve_until(rig, 111)
    assert (rig.status(), rig.why()) == ("not_placed", "not_resent")
    rig.restart()
    rig.connect()
    rig.serve(30)
    rig.serve(100, lambda question: rig.answer(question, "39=2|37=V|14=100"))
    assert (rig.status(), rig.alert_codes()) == ("filled", ["verdict_overturned"])


def test_a_reply_from_before_a_renewal_adds_nothing_after_a_correction(make_rig):
    rig = make_rig(venue={"lookup": "all", "lag": 100})
    name = rig.place(tif="gtc")
    rig.report(name, "150=F|17=A|39=2|37=V|32=100|31=10|14=100|151=0")
    rig.report(name, "150=G|17=B|19=A|39=1|37=V|32=95|31=10|14=95|151=5")
    rig.report(name, "150=D|17=C|378=1|39=0|37=V|38=5|14=0|151=5")
    rig.report(name, "150=I|17=0|39=1|37=V|38=100|14=95|151=5")
    assert (rig.order().filled_qty, rig.order().qty) == (95, 100)


def test_an_expiry_that_a_fast_clock_wrote_comes_that_much_later(lost):
    rig = lost(lag=1, request_expiry=20)
    rig.now = Instant(rig.now.monotonic, rig.now.utc - 30)
    serve_until(rig, 59.9)
    assert not is_resent(rig)
    rig.serve(0.2)
    assert is_resent(rig)


def test_a_reply_from_before_a_correction_leaves_the_average_price(make_rig):
    rig = make_rig(venue={"lag": 60})
    name = rig.working()
    rig.report(name, "150=F|39=1|17=E1|32=40|31=10|14=40|6=10")
    rig.report(name, "150=G|39=1|19=E1|32=40|31=9|14=40|6=9")
    rig.reconnect()

    rig.serve(1, rig.finds_only(name, "39=1|37=V-k|14=40|151=60|6=10"))

    assert rig.sent("H") and rig.order().avg_price == 9

    rig.serve(200, rig.finds_only(name, "39=1|37=V-k|14=40|151=60|6=8"))  # one more, unreported
    assert rig.order().avg_price == 8
