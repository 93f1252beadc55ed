"""The rules that REST venues add to the core, with the test in the place of the route."""

from decimal import Decimal

import pytest

from fixsafe.errors import OverLimit
from fixsafe.orders import protocol as p
from fixsafe.orders.model import ExecType, ExecutionReport, OrdStatus
from fixsafe.orders.reasons import Code, Evidence, because
from fixsafe.orders.state import Envelope

FACTS = {"lookup": "all", "memory": 3600, "sequence_proof": False}
REPLY = Evidence(0, "GET /order: HTTP 200")


class ScriptedRoute:
    def __init__(self, rig):
        self.rig = rig
        self.log_on()

    def log_on(self, endpoint=1, **details):
        self.rig.has_room = False  # so the FIX route pulls nothing
        self.account, self.envelope = self.rig.manager.accounts["broker"], Envelope(endpoint)
        self.tell(p.LoggedOn(frozenset({endpoint}), **details))
        self.tell(p.Ready())

    def pull(self):
        command = self.account.pull(self.envelope, self.rig.now)
        self.rig.turn()
        return command

    def tell(self, news):
        self.account.handle(news, self.rig.now)
        self.rig.turn()

    def send(self, key="k", **fields):
        self.rig.place(key, **fields)
        return self.pull()

    def working(self, key="k", status=OrdStatus.WORKING):
        name = self.send(key).cl_ord_id
        self.tell(ExecutionReport(ExecType.UPDATE, status, REPLY, name, order_id=f"V-{key}"))
        return name

    def lose(self, command=None, words="timed out", **details):
        name = (command or self.send()).cl_ord_id
        self.tell(p.OutcomeUnknown(name, because(Code.CALL_FAILED, words), **details))

    def serve(self, seconds, answer=None, **details):
        """Answer each question, by default with not-found. Stops at any other command."""
        for _ in range(seconds):
            while isinstance(command := self.pull(), p.StatusRequest):
                self.tell(answer(command) if answer else p.OrderNotFound(command, REPLY, **details))
            if command:
                return command
            self.rig.wait(1)
        return None


def found(request, status=OrdStatus.WORKING, **fields):
    fields = {"cum_qty": Decimal(0), "order_id": request.order_id} | fields
    report = ExecutionReport(ExecType.STATUS, status, REPLY, request.cl_ord_id, **fields)
    return p.StatusReply(request, report)


@pytest.fixture
def make(make_rig):
    return lambda recovery=None, limits=None, **facts: ScriptedRoute(
        make_rig(ready=False, venue=FACTS | facts, recovery=recovery or {}, limits=limits or {})
    )


def test_the_lookups_memory_takes_the_place_of_the_venue_day(make):
    venue = make()
    venue.rig.set_clock(12 * 3600 - 5)  # just before midnight
    venue.lose()
    assert venue.serve(12).attempt == 1


def test_not_found_counts_for_nothing_beyond_the_lookups_memory(make):
    venue = make(memory=60)
    venue.lose()
    venue.rig.wait(55)
    assert venue.serve(60) is None
    assert (venue.rig.status(), venue.rig.why()) == ("in_doubt", "no_evidence")


@pytest.mark.parametrize(
    ("details", "words"),
    [
        ({"recent_fills": (p.StrayFill("V-9", "fill 7"),)}, "fill 7"),
        ({"position": Decimal(137)}, "137"),
    ],
)
def test_something_unexplained_keeps_the_doubt_and_is_shown(make, details, words):
    venue = make()
    venue.lose()
    assert venue.serve(60, **details) is None
    assert (venue.rig.status(), venue.rig.why()) == ("in_doubt", "unexplained")
    assert words in venue.rig.order().reason and words in venue.rig.alerts()[-1]


def test_the_fills_and_position_of_known_orders_are_explained(make):
    venue = make()
    name = venue.working("other")
    venue.tell(ExecutionReport(ExecType.UPDATE, OrdStatus.FILLED, REPLY, name))
    venue.lose()

    def answer(request):
        if request.control:
            return found(request, OrdStatus.FILLED, order_id="V-other", cum_qty=Decimal(100))
        fills = (p.StrayFill("V-other", "fill 7"),)
        return p.OrderNotFound(request, REPLY, recent_fills=fills, position=Decimal(100))

    assert venue.serve(12, answer).attempt == 1


@pytest.mark.parametrize(
    ("facts", "code"),
    [
        ({"resend": False}, "ask_support"),
        ({"resend": False, "unique": "day"}, "ask_support"),
        ({"settles": False}, "may_still_arrive"),
    ],
)
def test_where_nothing_proves_absence_the_order_stays_in_doubt(make, facts, code):
    venue = make(**facts)
    venue.lose()
    assert venue.serve(100) is None
    assert (venue.rig.status(), venue.rig.why()) == ("in_doubt", code)


@pytest.mark.parametrize(("pause", "is_resent"), [(0, True), (60, False)])
def test_a_repeat_that_returns_the_order_is_harmless_within_memory(make, pause, is_resent):
    venue = make({"max_age": 600}, unique="idempotent", settles=False, memory=60)
    venue.lose()
    venue.rig.wait(pause)
    assert bool(venue.serve(15)) == is_resent


@pytest.mark.parametrize(("lag", "wait"), [(0, 18), (7, 25)])
def test_no_resend_before_the_expiry_has_passed_on_the_venues_clock(make, lag, wait):
    venue = make(request_expiry=8)
    venue.lose()
    began = venue.rig.now.monotonic
    assert venue.serve(30, clock_lag=lag).attempt == 1
    assert venue.rig.now.monotonic - began == wait


def test_no_person_is_asked_while_the_venue_may_still_take_the_order(make):
    venue = make(request_expiry=20)
    venue.lose()

    def fail(question):
        return p.StatusFailed(question, why="HTTP 500")

    venue.serve(29, fail)
    assert venue.rig.alerts() == [] and "resolve" not in venue.rig.order().reason

    venue.serve(2, fail)
    assert venue.rig.alert_codes() == ["no_answers"]


def test_an_id_that_the_venue_calls_a_duplicate_is_never_absent(make):
    venue = make()
    venue.lose(may_exist=True)
    assert venue.serve(60) is None
    assert (venue.rig.status(), venue.rig.why()) == ("in_doubt", "may_exist")


def test_an_order_that_never_left_goes_again_without_a_lookup(make):
    venue = make(resend=False)
    venue.tell(p.NeverLeft(venue.send().cl_ord_id, 0, "cannot connect", for_good=False))
    assert venue.rig.status() == "queued"
    assert venue.pull().attempt == 1


def test_an_order_that_our_own_guard_stops_ends_at_once(make):
    venue = make()
    venue.tell(p.NeverLeft(venue.send().cl_ord_id, 0, "it would be rounded", for_good=True))
    assert (venue.rig.status(), venue.rig.why()) == ("not_placed", "never_left")
    assert "it would be rounded" in venue.rig.order().reason


def test_an_amend_in_place_keeps_the_id_and_is_asked_about_under_it(make):
    venue = make(keeps_id=True)
    name = venue.working()
    venue.rig.replace(price="11")
    venue.lose(venue.pull())
    request = venue.pull()
    assert request.cl_ord_id == name
    venue.tell(found(request, price=Decimal(11)))
    order = venue.rig.order()
    assert (order.cl_ord_id, order.price, order.pending) == (name, 11, None)


def test_an_amend_that_may_still_arrive_stays_in_doubt_with_an_alert(make):
    venue = make(keeps_id=True, settles=False, unique="idempotent", poll=1)
    venue.working()
    venue.rig.replace(price="11")
    venue.lose(venue.pull())
    assert venue.serve(15, lambda request: found(request, price=Decimal(10))) is None
    assert (venue.rig.why(), len(venue.rig.alerts())) == ("may_still_arrive", 1)


def test_a_question_that_its_route_will_answer_is_not_asked_again(make):
    venue = make()
    venue.lose()
    assert isinstance(venue.pull(), p.StatusRequest)
    venue.rig.wait(60)
    assert venue.pull() is None


def test_fills_are_asked_for_until_they_add_up_even_after_the_end_and_a_restart(make):
    venue, asked = make(poll=1), []
    name = venue.working(status=OrdStatus.FILLED)

    def answer(request):
        asked.append(request)
        return found(request, OrdStatus.FILLED, cum_qty=Decimal(100))

    venue.serve(600, answer)
    assert 5 < len(asked) < 20
    venue.rig.restart()
    venue.log_on()
    venue.tell(answer(venue.pull()))
    trade = {"exec_id": "1", "last_qty": Decimal(100), "last_price": Decimal(9)}
    venue.tell(
        p.ListedFills([ExecutionReport(ExecType.TRADE, OrdStatus.FILLED, REPLY, name, **trade)])
    )
    venue.rig.wait(1000)
    venue.serve(1, answer)
    assert (venue.rig.order().avg_price, venue.account.slots) == (9, {})


def test_a_lookup_that_lags_two_replaces_behind_confirms_neither(make):
    venue = make(keeps_id=True, lag=300)
    name = venue.working()
    venue.rig.replace(price="9")
    venue.tell(ExecutionReport(ExecType.REPLACED, OrdStatus.WORKING, REPLY, venue.pull().cl_ord_id))
    venue.rig.replace(key="lost", price="10.5")
    venue.lose(venue.pull())
    venue.tell(found(venue.pull(), price=Decimal(10)))
    order = venue.rig.order()
    assert (order.cl_ord_id, order.price, order.pending) == (name, 9, "replace")


def test_terms_that_the_order_never_had_are_not_put_down_to_lag(make):
    venue = make(keeps_id=True, lag=300, poll=1)
    name = venue.working()
    venue.rig.replace(price="9.004")
    venue.tell(ExecutionReport(ExecType.REPLACED, OrdStatus.WORKING, REPLY, venue.pull().cl_ord_id))
    venue.tell(ExecutionReport(ExecType.STATUS, OrdStatus.WORKING, REPLY, name, price=Decimal(9)))
    assert venue.rig.order().price == 9


def test_a_control_from_another_account_vouches_for_no_lookup(make):
    venue = make()
    venue.working("old", OrdStatus.FILLED)
    venue.log_on(endpoint=2)
    venue.lose()

    def answer(request):
        if request.control:
            return found(request, OrdStatus.FILLED, order_id="V-old", cum_qty=Decimal(100))
        return p.OrderNotFound(request, REPLY, is_verified=False)

    assert venue.serve(25, answer) is None
    assert (venue.rig.status(), venue.rig.why()) == ("in_doubt", "lookup_unverified")


def test_an_unlisted_error_keeps_its_words_in_the_reason(make):
    venue = make({"max_age": 5})
    venue.lose(words="77001 Try another lot size")
    venue.serve(12)
    assert (venue.rig.status(), venue.rig.why()) == ("not_placed", "not_resent")
    assert "77001 Try another lot size" in venue.rig.order().reason


def test_a_listed_contract_size_counts_in_the_notional_even_of_what_was_queued(make):
    venue = make(limits={"order_notional": 5000})
    venue.working("working")
    venue.rig.replace("working", qty="200")
    venue.rig.place()
    venue.rig.place("small", qty="50")
    venue.log_on(contract_sizes={"AAPL": Decimal(10)})
    assert (venue.rig.status(), venue.rig.why()) == ("not_placed", "never_left")
    assert (venue.rig.order("working").pending, venue.pull().params.qty) == (None, 50)
    with pytest.raises(OverLimit, match="notional is 10000"):
        venue.rig.place("later")


def test_a_cancel_that_was_taken_is_repeated_only_once_a_poll_shows_the_order(make):
    venue = make(poll=1)
    name = venue.working()
    venue.rig.cancel()
    cancel = venue.pull().cl_ord_id
    venue.tell(ExecutionReport(ExecType.UPDATE, OrdStatus.PENDING_CANCEL, REPLY, cancel))
    assert venue.serve(30) is None
    venue.tell(ExecutionReport(ExecType.STATUS, OrdStatus.WORKING, REPLY, name))
    assert isinstance(venue.serve(1), p.CancelRequest)


@pytest.mark.parametrize(
    ("lookup", "pause", "code"),
    [("open", 0, "may_be_purged"), ("all", 3600, "may_be_purged"), ("all", 0, "not_resent")],
)
def test_a_control_proves_nothing_of_an_order_that_may_be_purged(make, lookup, pause, code):
    venue = make({"resend": False}, lookup=lookup, purges_unfilled=True)
    venue.working("old", OrdStatus.FILLED)
    venue.lose()
    venue.rig.wait(pause)

    def answer(request):
        if request.control:
            return found(request, OrdStatus.FILLED, order_id="V-old", cum_qty=Decimal(100))
        return p.OrderNotFound(request, REPLY)

    venue.serve(25, answer)
    assert venue.rig.why() == code


@pytest.mark.parametrize(
    ("tif", "facts", "is_resent"),
    [
        ("day", {}, True),
        ("ioc", {}, False),
        ("fok", {}, False),
        ("day", {"cancels_on_disconnect": True}, False),
        ("ioc", {"purges_unfilled": False}, True),
        ("ioc", {"lookup": "all"}, True),
    ],
)
def test_an_order_that_is_meant_to_end_unfilled_is_not_resent_on_a_control(
    make, tif, facts, is_resent
):
    venue = make({}, **{"lookup": "open", **facts})
    venue.working("old", OrdStatus.FILLED)
    venue.lose(venue.send(tif=tif))

    def answer(request):
        if request.control:
            return found(request, OrdStatus.FILLED, order_id="V-old", cum_qty=Decimal(100))
        return p.OrderNotFound(request, REPLY)

    assert isinstance(venue.serve(25, answer), p.NewOrder) == is_resent
    assert venue.rig.status() == ("sent" if is_resent else "not_placed")


POLLED = {"poll": 1, "lag": 300, "keeps_id": True}


def showing(qty, filled=0, status=OrdStatus.WORKING):
    sizes = {"qty": qty, "cum_qty": filled, "leaves_qty": qty - filled}
    return lambda request: found(request, status, **{k: Decimal(v) for k, v in sizes.items()})


def poll(venue, qty, filled=0):
    request = p.StatusRequest(venue.rig.order().cl_ord_id, "V-k", None, 0, 0, 0)
    venue.tell(showing(qty, filled)(request).report)


def replace_and_poll(venue, *sizes):
    for number, qty in enumerate(sizes):
        venue.rig.replace(key=f"r{number}", qty=qty)
        assert type(venue.pull()) is p.ReplaceRequest
        poll(venue, qty)


def test_polls_confirm_replaces_back_and_forth(make):
    venue = make(**POLLED)
    venue.working()

    replace_and_poll(venue, *[200, 100] * 3)

    assert {link.status for link in venue.rig.order().chain} == {"accepted"}


@pytest.mark.parametrize("sizes", [(200, 100), (90, 200, 90, 100)])
def test_an_order_that_works_on_is_not_filled_by_replaces_that_old_reads_confirmed(make, sizes):
    venue = make(**POLLED)
    venue.working()
    replace_and_poll(venue, *sizes)

    poll(venue, 200, filled=100)
    assert venue.rig.status() == "partially_filled"
    venue.serve(400, showing(200, 100))

    order = venue.rig.order()
    assert (order.status, order.qty, order.filled_qty) == ("partially_filled", 200, 100)


def test_an_old_read_does_not_overturn_a_persons_end(make):
    venue = make(**POLLED)
    venue.lose()
    venue.rig.resolve(status="filled")

    venue.serve(299, showing(100))
    assert venue.rig.status() == "filled"

    venue.serve(2, showing(100))
    assert venue.rig.status() == "open"


@pytest.mark.parametrize("verdict", ["not_placed", "canceled"])
def test_a_persons_verdict_is_looked_up_until_the_lag_has_passed(make, verdict):
    venue = make(**POLLED)
    venue.lose()
    venue.rig.resolve(status=verdict)
    venue.serve(300)

    venue.serve(301, showing(100, 100, OrdStatus.FILLED))

    assert (venue.rig.status(), venue.rig.order().filled_qty) == ("filled", 100)


def test_a_smaller_order_is_no_sign_of_a_renewal(make):
    venue = make(**POLLED)
    name = venue.send(tif="gtc").cl_ord_id
    venue.tell(ExecutionReport(ExecType.UPDATE, OrdStatus.WORKING, REPLY, name, order_id="V-k"))
    venue.tell(p.Recheck(name, because(Code.POLLS_FAIL, "HTTP 503")))

    venue.serve(1, showing(60))

    assert (venue.rig.status(), venue.rig.order().qty) == ("open", 60)
