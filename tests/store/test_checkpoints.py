"""An order that is replaced all day."""

from decimal import Decimal

import pytest
from msgspec import msgpack

from fixsafe.errors import KeyConflict
from fixsafe.orders.apply import CHAIN_KEPT
from fixsafe.orders.validation import parse_amendment
from fixsafe.store import snapshot
from fixsafe.store.admin.backup import verify
from fixsafe.store.snapshot import CHECKPOINT_VERSION, Snapshot, replay
from fixsafe.store.store import CHECKPOINT_AFTER
from tests.rig import Rig

REPLACES = 2000


def quote(rig, numbers):
    """Returns the ClOrdIDs."""
    order, names = rig.manager.find("k"), []
    for number in numbers:
        old, change = order.cl_ord_id, parse_amendment({"key": f"r{number}", "price": 11 + number})
        rig.manager.replace("k", change, rig.now, rig.now)
        rig.turn()
        names.append(order.chain[-1].cl_ord_id)
        rig.report(names[-1], f"41={old}|150=5|39=0|14=0")
    return names


def from_its_events(rig):
    order = None
    for position, entry in rig.store.reader.history("k"):
        order = replay(order, position, entry)
    return order


def entries_read(rig, monkeypatch):
    reads, entry = [], Snapshot.entry
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "entry", lambda *arguments: reads.append(1) or entry(*arguments))
        assert rig.store.reader.by_key("k") == rig.manager.find("k")
    return len(reads)


@pytest.fixture
def quoted(rig):
    rig.working()
    quote(rig, range(150))
    return rig


def test_it_is_loaded_from_its_last_checkpoint(quoted, monkeypatch):
    assert entries_read(quoted, monkeypatch) <= CHECKPOINT_AFTER + CHAIN_KEPT + 1
    assert quoted.store.reader.by_key("k") == from_its_events(quoted)


@pytest.mark.parametrize("how", ["another version", "another layout"])
def test_a_checkpoint_that_this_release_cannot_read_is_passed_over(rig, monkeypatch, how):
    def of_another_release(order):
        if how == "another layout":
            return CHECKPOINT_VERSION + msgpack.encode(["something else"])
        # It would decode, and be wrong.
        wrong = snapshot.make_checkpoint(order).replace(b"V-k", b"V-x")
        return b"\xff" + wrong[len(CHECKPOINT_VERSION) :]

    rig.working()
    with monkeypatch.context() as patch:
        patch.setattr("fixsafe.store.store.make_checkpoint", of_another_release)
        quote(rig, range(60))
    history = rig.store.reader.history("k")
    assert any(entry.checkpoint for _, entry in history)
    assert entries_read(rig, monkeypatch) == len(history)

    rig.restart()
    rig.connect()
    assert (rig.order().order_id, rig.order().price) == ("V-k", 70)
    quote(rig, range(60, 130))
    assert entries_read(rig, monkeypatch) < len(history)


@pytest.mark.parametrize("entries", range(1, 9))
def test_a_checkpoint_at_any_step_of_a_recovery_changes_nothing(make_rig, monkeypatch, entries):
    """The order is loaded from it with a question, a doubt or an open request in flight."""

    def recover(rig):
        x = rig.working()
        rig.report(x, "17=E1|150=F|39=1|32=10|31=10|14=10")
        y = rig.replace(price="11")
        for _ in range(2):
            rig.restart()
            rig.connect()
            rig.serve(6, lambda question: rig.answer(question, "39=1|38=100|44=10|14=10"))
        rig.serve(6, lambda question: rig.answer(question, "39=1|38=100|44=10|14=10"))
        rig.restart()
        rig.connect()
        rig.report(y, f"41={x}|150=5|39=1|14=10")
        rig.report(rig.cancel(), "150=4|39=4|14=10")
        return [message.raw for message in rig.wire], rig.order(), rig.story()

    def every_so_often(order):
        if order.entries < entries:
            return None
        order.entries = 0
        return snapshot.make_checkpoint(order)

    expected = recover(make_rig())
    monkeypatch.setattr("fixsafe.store.store.CHECKPOINT_AFTER", 1)
    monkeypatch.setattr("fixsafe.store.store._checkpoint_if_due", every_so_often)
    assert recover(rig := make_rig()) == expected and rig.status() == "canceled"
    assert any(entry.checkpoint for _, entry in rig.store.reader.history("k"))


def test_thousands_of_replaces_and_a_late_fill_under_an_early_cl_ord_id(rig, monkeypatch):
    first = rig.working()
    with monkeypatch.context() as patch:
        patch.setattr(Rig, "check", lambda *_: None)  # it would load the order in each turn
        patch.setattr("fixsafe.store.store.UNINDEXED_POSITIONS_MAX", 5000)
        names = quote(rig, range(REPLACES))
    rig.restart()
    rig.connect()
    reader, order = rig.store.reader, rig.order()
    assert len(order.chain) <= CHAIN_KEPT and order.chain[0].cl_ord_id == first
    chain = reader.chain("k")
    assert [link.cl_ord_id for link in chain] == [first, *names]
    assert [link.orig_cl_ord_id for link in chain] == [None, first, *names[:-1]]
    assert [link.price for link in chain] == [Decimal(10 + n) for n in range(REPLACES + 1)]
    assert {link.status for link in chain} == {"accepted"}
    assert [found.key for found in reader.find(names[3])] == ["k"]

    rig.report(names[3], f"41={names[2]}|17=E1|150=F|39=1|38=100|44=14|32=30|31=14|14=30")
    rig.report(names[3], f"97=Y|41={names[2]}|150=5|39=0|38=100|44=14|14=0")
    order = rig.order()
    assert (order.status, order.filled_qty, reader.foreign()) == ("partially_filled", 30, [])
    assert (order.cl_ord_id, order.price) == (names[-1], 10 + REPLACES)

    rig.replace(key="r3", price="14")
    with pytest.raises(KeyConflict):
        rig.replace(key="r3", price="15")
    rig.cancel()
    assert (len(rig.sent("G")), rig.sent("F")[0].get(41)) == (REPLACES, names[-1])
    rig.store.close()
    verify(rig.config.data_dir)
