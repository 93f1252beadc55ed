"""Keys, IDs and a person's verdicts."""

import re

import pytest

from fixsafe.errors import InvalidRequest, KeyConflict, NotFound, Overloaded, WrongState
from fixsafe.orders import manager
from fixsafe.orders.ids import ClOrdIds
from tests.rig import NOON


def test_case_02_one_key_is_one_order(rig):
    x = rig.place()
    for _ in range(5):
        assert rig.place() == x
    rig.report(x, "150=F|39=2|32=100|31=10|14=100")
    assert not rig.manager.accounts["broker"].slots
    rig.restart()
    rig.connect()
    assert rig.place(qty=100.0, price="1e1") == x
    assert len(rig.sent("D")) == 1


@pytest.mark.parametrize("other", [{"qty": "101"}, {"tags": {"100": "X"}}, {"account": "A"}])
def test_another_body_conflicts(rig, other):
    rig.place()
    with pytest.raises(KeyConflict):
        rig.place(**other)


def test_the_body_as_submitted_decides(rig):
    x = rig.place(tags={"100": "X", "109": "Y"})
    rig.report(x, "150=D|39=0|38=50|14=0")
    rig.configure(account="NEW", recovery={"max_age": 3})
    rig.restart()
    assert rig.place(tags=[[109, "Y"], [100, "X"]]) == x


def test_the_order_of_a_group_matters(rig):
    rig.place(tags=[[453, 2], [448, "A"], [448, "B"]])
    with pytest.raises(KeyConflict):
        rig.place(tags=[[453, 2], [448, "B"], [448, "A"]])


def test_a_refused_order_does_not_use_up_its_key(rig):
    with pytest.raises(InvalidRequest, match="session"):
        rig.place(session="nope")
    with pytest.raises(InvalidRequest, match="expire_time"):
        rig.place(tif="gtd", expire_time="2020-01-01T00:00:00Z")
    with pytest.raises(NotFound):
        rig.cancel()
    assert rig.place()


def test_the_queue_is_bounded(make_rig, monkeypatch):
    monkeypatch.setattr(manager, "QUEUED_MAX", 2)
    rig = make_rig(ready=False)
    rig.place("a"), rig.place("b")
    rig.restart()
    with pytest.raises(Overloaded):
        rig.place("c")
    rig.place("a")
    rig.connect()
    assert rig.place("c")


def test_an_id_is_the_date_and_the_time_of_day():
    assert ClOrdIds().assign("digits", "broker", "k", None, 0, NOON + 0.5) == "203003054320050000"


def test_ids_rise_across_midnight_restarts_and_a_clock_set_back(make_rig):
    rig = make_rig(utc=NOON + 12 * 3600 - 1)
    ids = [rig.working("a"), rig.working("b")]
    rig.wait(2)
    ids += [rig.working("c"), rig.replace("c", price="11"), rig.cancel("a")]
    rig.restart(after=-86_400)
    rig.connect()
    ids.append(rig.place("d", symbol="MSFT"))
    assert ids == sorted(set(ids))
    assert [(one[:8], len(one)) for one in ids[1:3]] == [("20300305", 18), ("20300306", 18)]


@pytest.mark.parametrize(
    ("ids", "form"),
    [
        ("uuid", r"[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"),
        ("time-uuid", f"{int(NOON * 100_000):012x}"[:8] + r"-[0-9a-f]{4}-4[0-9a-f-]{21}"),
        ("hex", r"[0-9a-f]{32}"),
        ("0x-hex", r"0x[0-9a-f]{32}"),
    ],
)
def test_other_forms_of_id(make_rig, ids, form):
    rig = make_rig(venue={"ids": ids})
    given = [rig.working("a"), rig.working("b"), rig.replace("a", price="9"), rig.cancel("b")]
    assert len(set(given)) == 4
    assert all(re.fullmatch(form, one) for one in given)


def test_a_hashed_id_follows_from_the_intent_alone(make_rig):
    first, second = (make_rig(venue={"ids": "hex"}, utc=NOON + later) for later in (0, 99))
    assert first.place("a") == second.place("a")
    assert first.place("b", qty="1") != second.place("b", qty="2")


def test_only_doubt_can_be_resolved(rig):
    rig.working()
    with pytest.raises(WrongState):
        rig.resolve(status="canceled")


@pytest.mark.parametrize(
    "verdict",
    [
        {"status": "not_placed"},
        {"status": "rejected"},
        {"status": "canceled", "filled_qty": "0"},
        {"status": "canceled", "filled_qty": "101"},
        {"status": "open", "replaced": True},
    ],
)
def test_a_verdict_may_not_contradict_the_venue(rig, verdict):
    rig.report(rig.working(), "150=F|39=1|32=10|31=10|14=10")
    rig.reconnect()
    rig.serve(11)
    with pytest.raises(InvalidRequest):
        rig.resolve(**verdict)


@pytest.mark.parametrize("is_answered_first", [True, False])
def test_a_verdict_stands_against_the_answer_to_an_earlier_question(rig, is_answered_first):
    rig.place()
    rig.reconnect()
    (question,) = rig.take("H")
    if is_answered_first:
        rig.not_found(question)
    rig.resolve(status="open")
    if not is_answered_first:
        rig.not_found(question)
    rig.serve(20)
    assert rig.status() == "open"

    rig.reconnect()  # a later question counts
    rig.serve(20)
    assert rig.status() == "in_doubt"


def test_an_order_resolved_as_open_can_be_canceled(rig):
    x = rig.place()
    rig.reconnect()
    rig.resolve(status="open", order_id="V9")
    rig.cancel()
    assert (rig.sent("F")[0].get(41), rig.sent("F")[0].get(37)) == (x, "V9")
    assert "resolved" in rig.codes() and "by phone" in rig.story()
