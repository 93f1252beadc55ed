"""Walks the tables of transitions: each legal move happens in a scenario, and no other can."""

from itertools import product
from typing import get_args

import pytest

from fixsafe.orders import events as e
from fixsafe.orders.apply import IllegalTransition, apply
from fixsafe.orders.model import Status
from fixsafe.orders.reasons import Code, because
from fixsafe.orders.state import (
    ATTEMPT_TRANSITIONS,
    ORDER_TRANSITIONS,
    Absent,
    AttemptState,
    Awaited,
    Final,
    InDoubt,
    OrderState,
    Queued,
    Rejected,
    Unacknowledged,
    Unconfirmed,
    Working,
)
from fixsafe.store.snapshot import replay

WHY = because(Code.TEXT, "why")
ORDER_STATES = [
    Queued(),
    Unacknowledged(),
    Working(),
    Unconfirmed(WHY, 0.0, True),
    Final(Status.CANCELED, None, "venue"),
]
ATTEMPT_STATES = [Awaited(), InDoubt(WHY, 0.0, None), Absent(WHY), Rejected(WHY)]
TRANSITIONS = ORDER_TRANSITIONS | ATTEMPT_TRANSITIONS
LEGAL = [(before, after) for before in TRANSITIONS for after in TRANSITIONS[before]]
FILL = "150=F|39=2|32=100|31=10|14=100"

SCENARIOS = {}


def shows(*moves):
    def add(scenario):
        SCENARIOS.update(dict.fromkeys(moves, scenario))
        return scenario

    return add


def skip_a_message(rig):
    rig.says(f"35=4|36={rig.their_next + 2}")
    rig.their_next += 1


@shows((Queued, Unacknowledged), (Unacknowledged, Working), (Working, Working), (Working, Final))
def an_ordinary_order(rig):
    x = rig.place()
    for report in ("150=A|39=A|37=V|14=0", "150=0|39=0|14=0", FILL):
        rig.report(x, report)


@shows((Queued, Final), (Final, Unacknowledged))
def an_old_copy_of_the_store_gives_up_an_order_that_may_have_left(rig):
    rig.drop()
    rig.place()
    rig.restart(after=60)
    rig.accept()
    rig.says("35=5|58=MsgSeqNum too low, expecting 445 but received 3")


@shows((Unacknowledged, Final), (Awaited, Rejected))
def a_reject(rig):
    rig.report(rig.place(), "150=8|39=8|58=No funds")


@shows((Unacknowledged, Unacknowledged))
def a_gap_before_the_acknowledgement(rig):
    rig.place()
    skip_a_message(rig)


@shows((Unacknowledged, Unconfirmed))
def only_a_cancel_reject_shows_the_order(rig):
    x = rig.place()
    rig.says(f"35=9|11={rig.cancel()}|41={x}|37=V|39=2|102=0|434=1")


@shows((Working, Unconfirmed), (Unconfirmed, Unconfirmed), (Unconfirmed, Working))
def a_status_reply_confirms_the_order_after_a_gap(rig):
    rig.working()
    skip_a_message(rig)
    rig.answer(rig.take("H")[0], "39=0|14=0")


@shows((Unconfirmed, Final))
def a_person_ends_what_nothing_confirms(rig):
    rig.working()
    skip_a_message(rig)
    rig.serve(11)
    rig.resolve(status="canceled")


@shows((Final, Working))
def a_bust(rig):
    x = rig.working()
    rig.report(x, f"17=E1|{FILL}")
    rig.report(x, "19=E1|150=H|39=0|14=0|151=100")


@shows((Final, Final))
def the_last_fill_comes_after_the_cancel(rig):
    x = rig.working()
    rig.report(x, "150=4|39=4|14=0")
    rig.report(x, FILL)


@shows((Final, Unconfirmed))
def an_unreadable_fill_of_an_order_that_was_resolved_as_not_placed(rig):
    x = rig.place()
    rig.reconnect()
    rig.resolve(status="not_placed")
    rig.report(x, "150=F|39=2|32=1,000|31=10|14=1,000")


@shows((Awaited, InDoubt), (InDoubt, InDoubt), (InDoubt, Absent), (Absent, InDoubt))
def the_resend_of_a_lost_order_is_rejected_as_a_duplicate(rig):
    x = rig.place()
    rig.lose_last()
    rig.serve(11)
    rig.report(x, "150=8|39=8|103=6")


@shows((Awaited, Absent))
def the_session_can_no_longer_express_a_queued_order(rig):
    rig.drop()
    rig.place(tags={"58": "€"})
    rig.configure(encoding="latin-1")
    rig.restart()
    rig.connect()


@shows((InDoubt, Rejected))
def a_late_reject(rig):
    rig.place()
    rig.wait(6)
    rig.says(f"35=3|45={rig.sent('D')[0].get(34)}|373=5")


@shows((Absent, Rejected), (Rejected, InDoubt))
def a_reject_of_the_first_attempt_and_then_a_duplicate_reject_of_the_resend(rig):
    rig.fill_a_control()
    x = rig.place()
    rig.serve(16)
    rig.says(f"35=j|45={rig.sent('D')[1].get(34)}|372=D|380=2")
    rig.report(x, "150=8|39=8|103=6")


def moves_in_the_journal(rig):
    moves, order = set(), None

    def states(order):
        attempts = (attempt for request in order.chain for attempt in request.attempts)
        return {id(one): one.state for one in (order, *attempts)}

    def apply_and_compare(order, event, now):
        before = states(order)
        apply(order, event, now)
        after = states(order)
        moves.update((type(was), type(after[at])) for at, was in before.items() if was != after[at])

    for position, entry in rig.store.reader.history("k"):
        order = replay(order, position, entry, apply_and_compare)
    return moves


def name(move):
    return "-".join(one.__name__ for one in move)


def test_the_tables_and_the_scenarios_leave_nothing_out():
    assert set(ORDER_TRANSITIONS) == set(get_args(OrderState)) == set(map(type, ORDER_STATES))
    assert set(ATTEMPT_TRANSITIONS) == set(get_args(AttemptState)) == set(map(type, ATTEMPT_STATES))
    assert set(SCENARIOS) == set(LEGAL)


@pytest.mark.parametrize("move", sorted(LEGAL, key=name), ids=name)
def test_a_legal_move_is_reached(rig, move):
    SCENARIOS[move](rig)
    assert move in moves_in_the_journal(rig)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(before, after, id=name((type(before), type(after))))
        for states in (ORDER_STATES, ATTEMPT_STATES)
        for before, after in product(states, states)
        if (type(before), type(after)) not in LEGAL
    ],
)
def test_any_other_move_raises(rig, before, after):
    rig.place()
    order = rig.store.reader.by_key("k")
    if before in ORDER_STATES:
        subject, event = order, e.StateChanged(e.QUIET, after)
    else:
        subject, event = order.chain[0].attempts[0], e.AttemptChanged(e.QUIET, 0, 0, after)
    subject.state = before
    with pytest.raises(IllegalTransition):
        apply(order, event, rig.now)
    assert subject.state == before
