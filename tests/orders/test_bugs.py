"""A bug that a message or an order sets off must not keep the gateway down. Here one is planted."""

import pytest

from fixsafe.errors import StoreError
from fixsafe.orders import recovery, reports
from fixsafe.venues import reading
from fixsafe.wire.message import parse

FILL = "17=E1|150=F|39=2|32=100|31=10|14=100|151=0"
POISON = "58=poison"


@pytest.fixture
def plant(rig, monkeypatch):
    def plant(module, name, is_set_off, error=IndexError):
        real = getattr(module, name)

        def buggy(*arguments, **keywords):
            if is_set_off(*arguments):
                raise error("planted")
            return real(*arguments, **keywords)

        rig.has_bug = True
        monkeypatch.setattr(module, name, buggy)

    return plant


@pytest.fixture(params=["reading", "deciding"])
def poison(request, plant):
    if request.param == "reading":
        plant(reading, "read_report", lambda message, *_: message.get(58) == "poison")
    else:
        plant(reports, "on_report", lambda _, report, *rest: report.text == "poison")


def restart(rig):
    rig.restart()
    rig.take()
    rig.connect()


def trades(rig, key):
    rig.report(rig.place(key, symbol="MSFT"), f"{FILL}|37=V-{key}")
    return rig.status(key) == "filled"


@pytest.mark.parametrize("restarts", [False, True])
class TestAMessageThatRaises:
    def test_it_is_journaled_and_counted_and_its_orders_are_in_doubt(self, rig, poison, restarts):
        x, _ = rig.working(), rig.working("other")
        rig.report(x, f"{FILL}|{POISON}")
        if restarts:
            restart(rig)
        assert any(parse(one.data).get(58) == "poison" for one in rig.store.reader.messages())
        assert not rig.sent("2") and rig.route.info().next_in == rig.their_next
        assert "IndexError" in rig.alerts()[0] and "message_unreadable" in rig.codes()

        rig.serve(11, lambda question: rig.answer(question, f"39=0|14=0|{POISON}"))
        assert (rig.status(), rig.status("other")) == ("in_doubt", "in_doubt")
        assert rig.alert_codes() and rig.route.state == "ready" and trades(rig, "next")
        assert len(rig.sent("H")) < 20

    def test_a_status_reply_makes_up_for_it(self, rig, poison, restarts):
        rig.report(rig.working(), f"{FILL}|{POISON}")
        if restarts:
            restart(rig)
        rig.serve(1, lambda question: rig.answer(question, "39=2|14=100|6=10"))
        assert (rig.status(), rig.order().filled_qty) == ("filled", 100)

    def test_an_order_that_it_may_have_filled_is_never_resent(self, rig, poison, restarts):
        rig.fill_a_control()
        rig.report(rig.place(), f"{FILL}|{POISON}")
        if restarts:
            restart(rig)
        rig.serve(100)
        assert (rig.status(), rig.why(), len(rig.sent("D"))) == ("in_doubt", "may_exist", 2)


def test_the_messages_behind_it_are_read(rig, poison):
    x, y = rig.working(), rig.working("other")
    first, rig.their_next = rig.their_next, rig.their_next + 1
    rig.report(y, FILL)  # it waits behind the gap
    rig.report(x, f"{FILL}|{POISON}", seq=first, resent=True)
    assert rig.status("other") == "filled"


@pytest.mark.parametrize("state", ["queued", "sent", "open"])
def test_a_review_that_raises_leaves_its_order_to_a_person(rig, plant, monkeypatch, state):
    rig.has_room = state != "queued"
    rig.working() if state == "open" else rig.place()
    plant(recovery, "review", lambda order, *_: order.key == "k")
    rig.reconnect()
    rig.has_room = True
    for start in range(2):
        rig.serve(60)
        assert (rig.status(), rig.why()) == ("in_doubt", "internal_error")
        assert rig.alert_codes() == ["internal_error"] and "planted" in rig.order().reason
        assert trades(rig, f"next{start}")
        restart(rig)

    monkeypatch.undo()  # a release mends the bug
    restart(rig)
    rig.serve(60)
    assert rig.status() == "in_doubt"
    assert sum(order.get(55) == "AAPL" for order in rig.sent("D")) == (state != "queued")
    rig.resolve(status="canceled")
    assert rig.status() == "canceled"


def test_a_person_can_resolve_it_while_the_bug_lasts(rig, plant):
    rig.working()
    plant(recovery, "review", lambda order, *_: order.key == "k")
    rig.reconnect()
    rig.resolve(status="canceled")
    restart(rig)
    assert rig.status() == "canceled" and trades(rig, "next")


@pytest.mark.parametrize(("module", "name"), [(reports, "on_report"), (recovery, "review")])
def test_a_failure_of_the_store_is_not_taken_for_a_bug(rig, plant, module, name):
    x = rig.working()
    plant(module, name, lambda *_: True, StoreError)
    with pytest.raises(StoreError):
        rig.report(x, FILL)
