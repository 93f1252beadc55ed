"""One recovery suite, on every venue's profile and under each reading of its documents.

Each test says how the order must end, by what the venue gives us to go on. After each, the
gateway must also agree with the venue's book, and have sent nothing that the venue forbids.
"""

import pytest

from fixsafe.errors import InvalidRequest
from fixsafe.sim import READINGS, VENUES
from tests.routes.rest.rig import VERDICT
from tests.venues.rig import venue_rig

REPLAYS = {"kraken-spot", "kraken-derivatives", "gemini"}
AMENDS = {"kraken-spot", "binance-spot", "coinbase-exchange"}
MAX_AGE = 500  # longer than any verdict takes

CASES = [
    *((name, {}, False) for name in VENUES),
    ("kraken-spot", {}, "another key"),
    ("binance-spot", {}, "own key"),
    *(
        (name, {reading: value}, False)
        for name in VENUES
        for reading, values in READINGS[name].items()
        for value in values[1:]
    ),
]


def title(case):
    name, readings, lookup = case
    return "-".join([name, *(f"{k}={v}" for k, v in readings.items()), *["lookup"] * bool(lookup)])


@pytest.fixture(params=CASES, ids=title)
def rig(request, tmp_path):
    with venue_rig(tmp_path, *request.param) as rig:
        rig.name, _, rig.has_lookup = request.param
        rig.reading = rig.venue.rules.readings.get
        assert rig.route.state == "ready", rig.route.reason
        yield rig
        assert rig.venue.violations == []
        assert rig.route.state == "ready", rig.route.reason
        assert len(rig.venue.orders) <= 1
        assert_agrees(rig)


def assert_agrees(rig):
    order = rig.order()
    if order.status in ("not_placed", "rejected"):
        assert not rig.venue.orders
    elif order.status != "in_doubt":
        (real,) = rig.venue.orders
        assert (order.status, order.filled_qty) == (real.state, real.filled_qty), rig.story()
        assert sum(fill.qty for fill in order.fills) == real.filled_qty
        assert order.pending == "replace" or order.qty == real.terms.qty


def ends(rig):
    """Once all that can be known is."""
    rig.wait(VERDICT if rig.has_lookup else 60)
    return rig.status()


def replays(rig):
    return rig.name in REPLAYS or bool(rig.reading("keeps_reports"))


def drops_orders(rig):
    """Coinbase's default may be to cancel on disconnect, and no documented value turns that off."""
    return bool(rig.reading("cancels_by_default"))


def sees(rig, state):
    """A question by ClOrdID finds an order in this state."""
    kinds = {"open": ["open"], "filled": ["open", "filled"], "all": ["open", "filled", "canceled"]}
    return rig.has_lookup or state in kinds.get(rig.reading("status_sees"), ())


def when_unreported(rig, state):
    return state if sees(rig, state) else "in_doubt"


def after_a_drop(rig, state):
    return state if replays(rig) else when_unreported(rig, state)


def test_an_ordinary_life(rig):
    rig.place()
    rig.do("fill", rig.venue.orders[0], 1)
    if rig.name in AMENDS:
        rig.replace(qty="3")
        rig.wait(1)
        assert (rig.order().qty, rig.order().pending) == (3, None)
    else:
        with pytest.raises(InvalidRequest, match="no replace"):
            rig.replace(qty="3")
    rig.cancel()
    assert ends(rig) == "canceled" and not rig.alerts()


def test_a_refusal(rig):
    rig.venue.refuse_next()
    rig.place()
    assert ends(rig) == "rejected" and "nsufficient" in rig.order().reason


def absent_or_in_doubt(rig):
    ends(rig)
    if rig.name == "gemini" or rig.has_own_key:
        assert rig.status() == "open" and "resent" in rig.codes(), rig.story()
    else:
        assert rig.status() == "in_doubt" and len(rig.sent("D")) == 1


def test_a_timeout_as_the_order_never_arrived(rig):
    rig.venue.faults.arm("never-arrived")
    rig.place(max_age=MAX_AGE)
    absent_or_in_doubt(rig)


def test_a_crash_between_the_commit_and_the_send(rig):
    rig.loses_output = True
    rig.place(max_age=MAX_AGE)
    rig.restart(after=1)
    absent_or_in_doubt(rig)


def test_a_timeout_as_the_refusal_was_lost(rig):
    rig.venue.faults.arm("reply-lost")
    rig.venue.refuse_next()
    rig.place(max_age=5)
    unreplayed = "not_placed" if rig.has_lookup else "in_doubt"
    assert ends(rig) == ("rejected" if replays(rig) else unreplayed)


@pytest.mark.parametrize(("price", "state"), [("99", "open"), ("100", "filled")])
def test_a_timeout_although_the_order_rests_or_has_filled(rig, price, state):
    rig.venue.faults.arm("reply-lost")
    rig.place(price=price)
    assert ends(rig) == after_a_drop(rig, state) and len(rig.sent("D")) == 1


def test_an_order_that_arrives_late(rig):
    rig.venue.faults.arm("late", delay=4, drop=True)
    rig.place(price="100")
    is_away = rig.name == "binance-spot"  # its comp ID is still blocked
    assert ends(rig) == (when_unreported(rig, "filled") if is_away else "filled")
    assert len(rig.sent("D")) == 1


@pytest.mark.parametrize("acted", [True, False])
def test_an_unknown_outcome(rig, acted):
    has_such_an_answer = rig.reading("reports_after_timeout") is not None
    if not (acted or has_such_an_answer):
        rig.venue.faults.arm("late", delay=1e6)
    else:
        rig.venue.faults.arm("unknown-outcome" if has_such_an_answer else "no-reply", acted=acted)
    rig.place(price="100", max_age=5)
    if not acted:
        assert ends(rig) == ("not_placed" if rig.has_own_key else "in_doubt")
    elif rig.reading("reports_after_timeout"):
        assert ends(rig) == "filled"
    else:
        assert ends(rig) == when_unreported(rig, "filled")


def test_a_fill_during_an_outage(rig):
    rig.place()
    (order,) = rig.venue.orders
    rig.outage(lambda: drops_orders(rig) or rig.do("fill", order))
    assert ends(rig) == after_a_drop(rig, "canceled" if drops_orders(rig) else "filled")


@pytest.mark.parametrize("fault", ["never-arrived", "reply-lost"])
def test_a_cancel_that_gets_no_answer(rig, fault):
    rig.place()
    rig.venue.faults.arm(fault, on="F")
    rig.cancel()
    was_repeated = fault == "never-arrived" and not drops_orders(rig)
    assert ends(rig) == ("canceled" if was_repeated else after_a_drop(rig, "canceled"))
    assert rig.venue.orders[0].state == "canceled"


@pytest.mark.parametrize("fault", ["never-arrived", "reply-lost"])
def test_a_replace_that_gets_no_answer_and_then_a_cancel(rig, fault):
    rig.place(max_age=MAX_AGE)
    if rig.name in AMENDS:
        rig.venue.faults.arm(fault, on="G")
        rig.replace(qty="3")
        ends(rig)
        can_tell = rig.has_lookup or rig.name != "binance-spot"
        if not drops_orders(rig):
            assert rig.order().pending == (None if can_tell else "replace"), rig.story()
        assert_agrees(rig)
    rig.cancel()
    assert ends(rig) == (after_a_drop(rig, "canceled") if drops_orders(rig) else "canceled")
