"""How many of a busy client's orders share a turn with others' requests."""

from fixsafe.acceptor import pacing
from fixsafe.acceptor.pacing import ORDERS_PER_SHARED_TURN, SHARED_ORDERS_PER_SECOND, SHARED_SECONDS
from fixsafe.orders import manager
from tests.acceptor.rig import ORDER


def flood(rig, name="flood"):
    for number in range(400):
        rig.oms.write(f"35=D|11={name}{number}|{ORDER}|60={rig.oms.time()}")


def order_of_another(rig):
    """From before a restart, so that no recent request is what shortens the turns."""
    name = rig.working()
    rig.restart()
    rig.connect()
    rig.oms.log_on()
    return name


def orders_in_a_turn(rig):
    rig.take()
    rig.turn()
    return len(rig.take("D"))


def test_turns_are_long_where_nobody_else_has_an_order(rig):
    flood(rig)
    assert orders_in_a_turn(rig) > 4 * ORDERS_PER_SHARED_TURN


def test_turns_are_short_for_as_long_as_another_has_an_order_to_cancel(rig):
    name = order_of_another(rig)
    rig.serve(3 * SHARED_SECONDS, lambda question: rig.answer(question, "39=0|14=0"))
    flood(rig)
    assert 0 < orders_in_a_turn(rig) <= ORDERS_PER_SHARED_TURN

    rig.report(name, "150=4|39=4|14=0")
    rig.wait(0)
    for order in rig.sent("D")[1:]:
        rig.report(order.get(11), f"150=0|39=0|14=0|37=V{order.get(11)}")
    rig.wait(SHARED_SECONDS + 1)
    flood(rig, "more")
    assert orders_in_a_turn(rig) > 4 * ORDERS_PER_SHARED_TURN


def test_a_cancel_and_its_answer_have_turns_of_their_own(rig):
    name = order_of_another(rig)
    flood(rig)
    assert orders_in_a_turn(rig)
    cancel = rig.cancel()
    assert [one.type for one in rig.take("D", "F")] == ["F"]
    assert orders_in_a_turn(rig)
    rig.report(cancel, f"41={name}|150=4|39=4|14=0")
    assert (rig.status(), rig.take("D")) == ("canceled", [])
    assert orders_in_a_turn(rig)


def orders_sent_within(rig, seconds):
    """In turns a millisecond apart."""
    rig.take()
    for _ in range(round(seconds * 1000)):
        rig.wait(0.001)
    return len(rig.take("D"))


def test_beside_another_a_flood_is_held_to_its_rate_and_none_of_it_is_lost(rig, monkeypatch):
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 50)
    order_of_another(rig)
    flood(rig)
    first = orders_sent_within(rig, 0.1)
    assert 50 < first <= 51 + 0.1 * SHARED_ORDERS_PER_SECOND
    assert first + orders_sent_within(rig, 1) == 400


def test_a_client_that_is_alone_has_no_rate(rig, monkeypatch):
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 50)
    flood(rig)
    assert orders_sent_within(rig, 0.01) == 400


def test_cancels_count_against_no_rate(rig, monkeypatch):
    order_of_another(rig)
    for number in range(100):
        rig.acknowledged(f"A{number}")
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 10)
    rig.take()
    for number in range(100):
        rig.oms.write(f"35=F|11=C{number}|41=A{number}|55=AAPL|54=1|60={rig.oms.time()}")
    for _ in range(30):
        rig.turn()
    assert len(rig.take("F")) == 100


def test_a_backlog_is_not_taken_for_a_clock_that_is_off(make_rig, monkeypatch):
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 10)
    monkeypatch.setattr(pacing, "SHARED_ORDERS_PER_SECOND", 100)
    rig = make_rig({"clock_margin": 1})
    order_of_another(rig)
    flood(rig)
    assert orders_sent_within(rig, 5) == 400
    assert rig.oms.linked


def test_under_a_rate_limit_another_caller_does_not_wait_behind_a_flood(make_rig):
    rig = make_rig(limits={"rate": 10})
    flood(rig)
    rig.wait(0.01)
    rig.take()
    rig.place(symbol="MSFT")
    rig.wait(0.25)
    assert "MSFT" in [order.get(55) for order in rig.take("D")]
    rig.wait(2)
    keys = [rig.order(f"oms:flood{number}") for number in range(10)]
    assert [one.cl_ord_id for one in keys] == sorted(one.cl_ord_id for one in keys)


def test_a_flood_leaves_room_in_the_queue_for_others(make_rig, monkeypatch):
    monkeypatch.setattr(manager, "QUEUED_MAX", 100)
    monkeypatch.setattr(manager, "QUEUE_RESERVE", 10)
    rig = make_rig(limits={"rate": 1})
    flood(rig)
    rig.wait(0.01)
    assert any("already wait" in (report.get(58) or "") for report in rig.oms.take())
    rig.place()
    assert rig.status() == "queued"


def test_an_order_with_new_terms_counts_as_five_against_the_rate(rig, monkeypatch):
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 100)
    order_of_another(rig)
    for number in range(400):
        rig.oms.write(f"35=D|11=A{number}|1=account{number}|{ORDER}|60={rig.oms.time()}")
    assert 50 < orders_sent_within(rig, 0.5) <= (120 + 0.5 * SHARED_ORDERS_PER_SECOND) / 5


def test_status_requests_use_up_none_of_the_orders_rate(rig, monkeypatch):
    monkeypatch.setattr(pacing, "SHARED_ORDERS_BURST", 400)
    order_of_another(rig)
    for number in range(400):
        rig.oms.write(f"35=H|11=A{number}|55=AAPL|54=1")
    flood(rig)
    assert orders_sent_within(rig, 0.15) == 400
