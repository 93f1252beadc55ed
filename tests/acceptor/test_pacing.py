"""How many of a busy client's orders share a turn with others' requests."""

from fixsafe.acceptor.pacing import ORDERS_PER_SHARED_TURN, SHARED_SECONDS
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
