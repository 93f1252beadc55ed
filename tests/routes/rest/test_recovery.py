"""Timeouts, on all eight venues with their profiles' own settings."""

import shutil

import pytest

from fixsafe.sim.rest import NAMES
from fixsafe.venues.rest.lookup import Lookup
from tests.routes.rest.rig import PAST, VERDICT

NO_EXPIRY = ("alpaca", "coinbase-advanced")
EXPIRING = [name for name in NAMES if name not in NO_EXPIRY]


class TestTheFourCauses:
    def test_it_never_arrived(self, rig):
        rig.venue.arm("never-arrived")
        rig.place(max_age=VERDICT)
        assert rig.status() == "in_doubt"
        if rig.venue.name == "alpaca":
            rig.wait(600)
            assert (rig.status(), len(rig.requests())) == ("in_doubt", 1)
            assert rig.why() == "ask_support"
            return
        order = rig.reaches("open", seconds=VERDICT)
        first, second = rig.requests()
        assert order.cl_ord_id in first.body and order.cl_ord_id in second.body
        assert [one.cl_ord_id for one in rig.venue.orders] == [order.cl_ord_id]
        session = rig.config.sessions["venue"]
        expiry, settle = session.profile.venue.request_expiry, session.settings.recovery.settle
        assert second.at - first.at >= (expiry or 0) + settle - 0.001

    def test_it_was_refused(self, rig):
        rig.venue.refuse_next()
        rig.venue.arm("reply-lost")
        rig.place()
        rig.venue.refuse_next()
        rig.wait(VERDICT)
        ends = {"in_doubt"} if rig.venue.name in NO_EXPIRY else {"rejected", "not_placed"}
        assert rig.status() in ends and not rig.venue.orders

    def test_it_rests(self, rig):
        rig.venue.arm("reply-lost")
        rig.place()
        order = rig.reaches("open")
        rig.wait(30)
        assert [one.order_id for one in rig.venue.orders] == [order.order_id]
        assert len(rig.requests()) == 1

    def test_it_filled(self, rig):
        rig.venue.arm("reply-lost")
        rig.place(price="101")
        (fill,) = rig.reaches("filled").fills
        rig.wait(60)
        assert (fill.exec_id, fill.qty, fill.inferred) == (*rig.venue.book.trades, 2, False)
        assert len(rig.requests()) == len(rig.venue.orders) == 1


@pytest.mark.parametrize("name", ["binance-spot", "binance-usdm", "kraken-spot", "okx"])
def test_a_blind_retry_makes_two_orders_and_fixsafe_one(make, name):
    blind, safe = make(name), make(name)
    for rig in (blind, safe):
        rig.venue.arm("reply-lost")
        rig.is_stuck = True
        rig.place(price="101")
    (create,) = blind.calls
    assert blind.make(create).status is None
    assert blind.make(create).is_ok
    assert len(blind.venue.orders) == 2
    assert len({order.cl_ord_id for order in blind.venue.orders}) == 1

    safe.is_stuck = False
    safe.wait(60)
    assert (safe.status(), len(safe.venue.orders)) == ("filled", 1)


def test_a_late_arrival_is_found(rig):
    rig.venue.arm("late")
    rig.place(price="101")
    rig.wait(4)
    assert rig.status() == "in_doubt" and rig.requests("lookup")
    rig.release()
    rig.reaches("filled")
    assert len(rig.requests()) == len(rig.venue.orders) == 1


def test_an_arrival_after_the_resend_makes_no_second_order(rig):
    rig.venue.arm("late")
    rig.place(price="101", max_age=VERDICT)
    rig.wait(29 if rig.venue.name in NO_EXPIRY else VERDICT)
    assert len(rig.requests()) == (1 if rig.venue.name == "alpaca" else 2)
    rig.release()
    rig.reaches("filled", seconds=600)
    assert len(rig.venue.orders) == 1


def test_no_broken_reply_is_taken_for_a_refusal_or_retried(rig):
    faults = ("dressed", "http-500", "junk", "cut-off", "redirect")
    for count, fault in enumerate(faults, start=1):
        rig.venue.arm(fault)
        rig.place(fault, price="101")
        rig.reaches("filled", fault)
        assert "call_failed" in rig.codes(fault)
        assert len(rig.requests()) == len(rig.venue.orders) == count


def test_a_429_without_the_venues_own_words_is_an_unknown_outcome(rig):
    rig.answers("create", 429, "<html>Slow down</html>")
    rig.place()
    assert rig.status() == "in_doubt"


def test_a_crash_between_the_commit_and_the_send(rig):
    rig.is_stuck = True
    rig.place(max_age=VERDICT)
    assert rig.status() == "sent" and not rig.requests()
    rig.restart(after=1)
    assert rig.status() == "in_doubt"
    rig.wait(VERDICT)
    expected = ("in_doubt", 0) if rig.venue.name == "alpaca" else ("open", 1)
    assert (rig.status(), len(rig.venue.orders)) == expected


def test_a_crash_after_the_send(rig):
    rig.is_stuck = True
    rig.place(price="101")
    rig.make(rig.calls[0])
    rig.restart(after=1)
    rig.reaches("filled")
    assert len(rig.requests()) == 1


def test_a_blind_lookup_is_caught_out_by_the_fills(rig):
    rig.venue.arm("reply-lost")
    rig.venue.arm("lookup-blind", every=1)
    rig.place(price="101")
    rig.wait(VERDICT)
    (trade,) = rig.venue.book.trades
    assert (rig.status(), len(rig.requests())) == ("in_doubt", 1)
    assert rig.why() == "unexplained" and f"fill {trade} (buy 2" in rig.order().reason
    rig.venue.disarm()
    rig.reaches("filled", seconds=600)


@pytest.mark.parametrize("name", ["binance-usdm", "bybit", "hyperliquid"])
def test_an_unexplained_position_keeps_the_doubt(make, name):
    rig = make(name)
    rig.venue.foreign_fill(rig.now, "sell", 3)
    rig.venue.arm("never-arrived")
    rig.place()
    rig.wait(60)
    assert rig.why() == "unexplained" and "-3" in rig.order().reason


@pytest.mark.parametrize("name", EXPIRING)
def test_our_own_fills_are_explained_and_a_stale_order_ends_not_placed(make, name):
    rig = make(name)
    rig.place("first", price="101")
    rig.reaches("filled", "first")
    rig.venue.arm("never-arrived")
    rig.place(max_age=5)
    rig.reaches("not_placed", seconds=VERDICT)
    assert len(rig.requests()) == 2


def test_a_broken_lookup_proves_nothing(rig):
    rig.venue.arm("never-arrived")
    rig.venue.arm("junk", on="lookup", every=2)
    rig.venue.arm("junk", on="fills", every=1)
    rig.place()
    rig.wait(100)
    assert (rig.status(), len(rig.requests())) == ("in_doubt", 1)
    assert "lookup_failed" in rig.codes()


def test_a_request_on_its_way_is_never_counted_absent(rig):
    rig.is_stuck = True
    rig.place()
    rig.wait(100)
    assert (rig.status(), len(rig.calls)) == ("in_doubt", 1)
    rig.is_stuck = False
    rig.turn()
    assert (rig.status(), rig.requests()) == ("not_placed", [])
    assert "never_left" in rig.codes()


@pytest.mark.parametrize("name", [name for name in NAMES if name != "hyperliquid"])
def test_a_duplicate_error_means_that_the_order_exists(make, name):
    rig = make(name)
    rig.is_stuck = True
    rig.place()
    rig.make(rig.calls[0])
    rig.is_stuck = False
    rig.reaches("open")
    assert (len(rig.requests()), len(rig.venue.orders)) == (2, 1)


@pytest.mark.parametrize("name", EXPIRING)
@pytest.mark.parametrize(("price", "status"), [("101", "filled"), ("99", "open")])
@pytest.mark.parametrize("lag", [22, 180])
def test_an_order_is_found_once_a_lagging_lookup_catches_up(make, name, price, status, lag):
    rig = make(name)
    rig.lag(lag)
    rig.venue.arm("http-500")
    rig.place(price=price)
    rig.wait(lag - 1)
    assert rig.status() == "in_doubt"
    rig.reaches(status)
    assert len(rig.requests()) == len(rig.venue.orders) == 1


@pytest.mark.parametrize("name", [name for name in EXPIRING if name != "hyperliquid"])
def test_a_verdict_waits_for_the_lag_and_calls_no_person(make, name):
    rig = make(name)
    rig.venue.arm("never-arrived")
    rig.place()
    rig.wait(295)
    assert (rig.status(), rig.why(), rig.alerts()) == ("in_doubt", "lookup_may_lag", [])
    rig.reaches("not_placed")


def test_a_later_order_that_the_lookup_shows_as_ended_cuts_the_wait_short(make):
    rig = make("okx")
    rig.venue.arm("never-arrived")
    rig.place()
    rig.wait(25)
    rig.place("later", price="101")
    assert "caught_up" in (rig.reaches("not_placed", seconds=10) and rig.codes())


@pytest.mark.parametrize(("lag", "wait"), [(0, 20), (40, 60)])
def test_hyperliquid_says_how_far_it_has_caught_up(make, lag, wait):
    rig = make("hyperliquid")
    rig.lag(lag)
    rig.venue.arm("never-arrived")
    rig.place(max_age=5)
    rig.wait(wait - 1)
    assert rig.status() == "in_doubt"
    rig.reaches("not_placed", seconds=40)
    assert "caught_up" in rig.codes()


def crowd(rig, count):
    for number in range(count):
        rig.venue.book.place(rig.now.utc, f"other{number}", rig.venue.orders[0].terms, None)


@pytest.mark.parametrize("name", NAMES)
def test_the_control_is_an_old_filled_order_found_by_its_id_alone(make, name):
    """Alpaca and Coinbase give no verdict, but their lookups find such an order too."""
    rig = make(name)
    rig.place("old", price="101")
    old = rig.reaches("filled", "old")
    rig.wait(10)
    crowd(rig, 600)
    rig.restart(after=3 * 86_400 if name != "bybit" else 30 * 86_400)
    rig.venue.restart(rig.now)
    rig.until(lambda: rig.route.state == "ready")
    if name in NO_EXPIRY:
        steps = Lookup(rig.route.plan.rules, old.symbol).find(old.cl_ord_id, None, PAST)
        with pytest.raises(StopIteration) as end:
            call = next(steps)
            while call := steps.send(rig.make(call)):
                pass
        assert old.order_id in end.value.value.fields.values()
        return
    rig.venue.foreign_fill(
        rig.now, "sell", 1200 if name in ("binance-usdm", "bybit", "hyperliquid") else 1
    )
    rig.venue.arm("never-arrived")
    rig.place(max_age=5)
    rig.reaches("not_placed", seconds=VERDICT)
    assert "control_found" in rig.codes()
    asked = [one for one in rig.requests("lookup") if old.cl_ord_id in one.target + one.body]
    assert asked and not asked[-1].args.keys() & {"orderId", "ordId", "txid"}


@pytest.mark.parametrize("name", EXPIRING)
def test_a_lookup_that_misses_the_control_gives_no_verdict(make, name, monkeypatch):
    rig = make(name)
    rig.place("old", price="101")
    rig.reaches("filled", "old")
    monkeypatch.setattr(rig.venue._dialect, "search", lambda *_: [])
    rig.venue.arm("reply-lost")
    rig.place()
    rig.wait(VERDICT)
    assert (rig.status(), rig.why(), len(rig.requests())) == ("in_doubt", "lookup_blind", 2)


def test_coinbases_list_is_searched_page_by_page(make):
    rig = make("coinbase-advanced")
    rig.venue.arm("reply-lost")
    rig.is_stuck = True
    rig.place()
    reply = rig.make(create := rig.calls.pop())
    crowd(rig, 300)
    rig.is_stuck = False
    rig.route.replied(create, reply, rig.now)
    rig.reaches("open")
    assert (len(rig.requests("lookup")), len(rig.requests())) == (2, 1)


@pytest.mark.parametrize("name", ["bybit", "kraken-spot", "okx"])
def test_a_lookup_that_answers_with_another_order_is_no_answer(make, name, monkeypatch):
    rig = make(name)
    rig.place("other")
    monkeypatch.setattr(rig.venue._dialect, "search", lambda *_: rig.venue.orders[:1])
    rig.venue.arm("never-arrived")
    rig.place()
    rig.wait(40)
    assert (rig.status(), len(rig.requests())) == ("in_doubt", 2)
    assert "it answers with another order" in rig.story()


def test_a_cancel_of_an_order_in_doubt_reaches_it(rig):
    rig.venue.arm("reply-lost")
    rig.venue.arm("lookup-lag", every=1, delay=3)
    rig.place()
    rig.cancel()
    rig.reaches("canceled")
    assert [order.is_open for order in rig.venue.orders] == [False]


@pytest.mark.parametrize("name", ["binance-spot", "okx", "kraken-spot"])
def test_an_ended_order_with_the_same_id_from_a_store_before_this_one_is_not_ours(make, name):
    rig = make(name)
    rig.place(price="101")
    rig.reaches("filled")
    rig.store.close()
    shutil.rmtree(rig.config.data_dir)
    rig.restart(after=3600)
    rig.until(lambda: rig.route.state == "ready")
    rig.answers("create", 503, "")
    rig.place(price="101")
    rig.wait(400)
    assert rig.status() in ("in_doubt", "not_placed") and rig.order().filled_qty == 0
