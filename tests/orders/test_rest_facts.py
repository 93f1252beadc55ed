"""The rules that REST venues add to the core, scripted at the seam. No route takes part."""

from decimal import Decimal

import pytest

from fixsafe.orders import seam
from fixsafe.orders.report import Kind, Report, State

FACTS = {"lookup": "all", "memory": 3600, "sequence_proof": False}


class Seam:
    def __init__(self, rig):
        self.rig, self.book = rig, rig.engine.desk.books["broker"]
        rig.has_room = False  # so the FIX route pulls nothing

    def pull(self):
        command = self.book.pull(self.rig.now)
        self.rig.turn()
        return command

    def tell(self, event):
        self.book.handle(event, self.rig.now)
        self.rig.turn()

    def send(self, key="k"):
        self.rig.place(key)
        return self.pull()

    def working(self, key="k"):
        name = self.send(key).sending.cl_ord_id
        self.tell(Report(Kind.UPDATE, State.WORKING, "ack", name, order_id=f"V-{key}"))
        return name

    def lose(self, **details):
        self.tell(seam.Unknown(self.send().sending.cl_ord_id, "timed out", **details))

    def serve(self, seconds, answer=None, **details):
        """Answer each question, by default with not-found. Stops at any other command."""
        for _ in range(seconds):
            while isinstance(command := self.pull(), seam.Query):
                self.tell(answer(command) if answer else seam.NotFound(command, "404", **details))
            if command:
                return command
            self.rig.wait(1)
        return None


def found(query, **totals):
    totals = {"cum_qty": Decimal(0), "order_id": query.order_id} | totals
    return seam.Found(query, Report(Kind.STATUS, State.WORKING, "200", query.cl_ord_id, **totals))


@pytest.fixture
def make(make_rig):
    return lambda recovery=None, **facts: Seam(
        make_rig(venue=FACTS | facts, recovery=recovery or {})
    )


def test_the_lookups_memory_takes_the_place_of_the_venue_day(make):
    venue = make()
    venue.rig.set_clock(12 * 3600 - 5)  # just before midnight
    venue.lose()
    assert venue.serve(12).sending.attempt == 1


def test_not_found_counts_for_nothing_beyond_the_lookups_memory(make):
    venue = make(memory=60)
    venue.lose()
    venue.rig.wait(55)
    assert venue.serve(60) is None
    assert venue.rig.status() == "in_doubt"


@pytest.mark.parametrize(
    ("details", "words"),
    [
        ({"traces": (seam.Trace("V-9", "fill 7"),)}, "fill 7"),
        ({"position": Decimal(100)}, "a position of 100 where our fills make 0"),
    ],
)
def test_something_unexplained_keeps_the_doubt_and_is_shown(make, details, words):
    venue = make()
    venue.lose()
    assert venue.serve(60, **details) is None
    assert venue.rig.status() == "in_doubt"
    assert words in venue.rig.order().reason
    assert any(words in alert for alert in venue.rig.alerts())


def test_the_fills_and_position_of_known_orders_are_explained(make):
    venue = make()
    name = venue.working("other")
    venue.tell(Report(Kind.UPDATE, State.FILLED, "fill", name))
    venue.lose()
    resend = venue.serve(12, traces=(seam.Trace("V-other", "fill 7"),), position=Decimal(100))
    assert resend.sending.attempt == 1


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"resend": False}, "only its support"),
        ({"resend": False, "unique": "day"}, "only its support"),
        ({"settles": False}, "may still arrive"),
    ],
)
def test_where_nothing_proves_absence_the_order_stays_in_doubt(make, facts, words):
    venue = make(**facts)
    venue.lose()
    assert venue.serve(100) is None
    assert venue.rig.status() == "in_doubt"
    assert words in venue.rig.order().reason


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
    began = venue.rig.now.steady
    assert venue.serve(30, clock_lag=lag).sending.attempt == 1
    assert venue.rig.now.steady - began == wait


def test_an_id_that_the_venue_calls_a_duplicate_is_never_absent(make):
    venue = make()
    venue.lose(exists=True)
    assert venue.serve(60) is None
    assert venue.rig.status() == "in_doubt"


def test_an_order_that_never_left_goes_again_without_a_lookup(make):
    venue = make(resend=False)
    venue.tell(seam.NeverLeft(venue.send().sending, "cannot connect", for_good=False))
    assert venue.rig.status() == "queued"
    assert venue.pull().sending.attempt == 1


def test_an_order_that_our_own_guard_stops_ends_at_once(make):
    venue = make()
    venue.tell(seam.NeverLeft(venue.send().sending, "it would be rounded", for_good=True))
    order = venue.rig.order()
    assert (order.status, order.reason) == ("not_placed", "it never left: it would be rounded")


def test_an_amend_in_place_keeps_the_id_and_is_asked_about_under_it(make):
    venue = make(keeps_id=True)
    name = venue.working()
    venue.rig.replace(price="11")
    venue.tell(seam.Unknown(venue.pull().sending.cl_ord_id, "timed out"))
    query = venue.pull()
    assert query.cl_ord_id == name
    venue.tell(found(query, price=Decimal(11)))
    order = venue.rig.order()
    assert (order.cl_ord_id, order.price, order.pending) == (name, 11, None)


def test_an_amend_that_may_still_arrive_stays_in_doubt_with_an_alert(make):
    venue = make(keeps_id=True, settles=False, unique="idempotent", poll=1)
    venue.working()
    venue.rig.replace(price="11")
    venue.tell(seam.Unknown(venue.pull().sending.cl_ord_id, "timed out"))
    assert venue.serve(15, lambda query: found(query, price=Decimal(10))) is None
    assert "may still arrive" in venue.rig.alerts()[-1]


def test_polls_that_show_no_change_write_nothing(make):
    venue, asked = make(poll=2), []
    venue.working()
    venue.serve(2, found)
    written = venue.rig.store.reader.position()
    venue.serve(20, lambda query: asked.append(query) or found(query))
    assert len(asked) == 10
    assert venue.rig.store.reader.position() == written
    venue.serve(2, lambda query: found(query, cum_qty=Decimal(30)))
    assert venue.rig.order().filled_qty == 30


def test_polls_take_turns_when_there_is_no_room_for_all(make):
    venue, asked = make(poll=0.5), set()
    names = {venue.working(key) for key in "abcd"}
    for _ in names:
        venue.rig.wait(1)
        asked.add((query := venue.pull()).cl_ord_id)
        venue.tell(found(query))
    assert asked == names


def test_a_question_that_its_route_will_answer_is_not_asked_again(make):
    venue = make()
    venue.lose()
    venue.pull().will_be_answered = True
    venue.rig.wait(60)
    assert venue.pull() is None
