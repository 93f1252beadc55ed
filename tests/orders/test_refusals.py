"""What a caller is told of a key that conflicts, and of a replace that is not made."""

import pytest

from fixsafe.errors import KeyConflict
from tests.orders.test_books import adjust

TERMS = {"tags": {"100": "X", "21": "1"}, "instrument": {"currency": "USD"}}


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ({"price": "11", "qty": "100.0"}, "price"),
        ({"side": "sell", "label": "mm"}, "side, label"),
        ({"tags": {"21": "1", "100": "X"}, "tif": "day"}, "tif"),
        ({"tags": {"100": "Y", "21": "1"}}, "tags"),
        ({"instrument": {"currency": "CAD"}}, "instrument.currency"),
        ({"instrument": None}, "instrument"),
    ],
)
def test_a_conflict_names_the_fields_that_differ(rig, change, names):
    rig.place(**TERMS)
    with pytest.raises(KeyConflict, match=f"differs in {names};"):
        rig.place(**TERMS | change)


def test_so_does_that_of_a_replace_or_an_adjustment(rig):
    rig.working()
    rig.replace(qty="50", price="11"), adjust(rig, qty="5")
    with pytest.raises(KeyConflict, match="differs in price;"):
        rig.replace(qty="50", price="12")
    with pytest.raises(KeyConflict, match="differs in note;"):
        adjust(rig, qty="5", note="another")


@pytest.mark.parametrize("later", ["replace", "cancel"])
def test_a_rejected_replace_is_the_orders_reason_until_a_later_request(rig, later):
    x = rig.working()
    rig.says(f"35=9|11={rig.replace(price='11')}|41={x}|39=0|434=2|58=Off tick")
    rig.report(x, "150=F|39=1|32=1|31=10|14=1")
    rig.restart()
    order = rig.order()
    assert (order.price, order.pending, order.reason_code) == (10, None, "replace_rejected")
    assert (
        order.reason.startswith("the venue rejected the replace r: ") and "Off tick" in order.reason
    )
    rig.replace(key="r2", price="12") if later == "replace" else rig.cancel()
    assert rig.order().reason is rig.why() is None


def test_so_is_one_that_never_left_or_that_a_fill_overtook(rig):
    x = rig.working()
    rig.has_room = False
    rig.replace(price="11")
    rig.wait(31)
    assert rig.why() == "replace_not_made" and "max_age" in rig.order().reason
    rig.has_room = True
    rig.replace(key="r2", price="12")
    rig.report(x, "150=F|39=2|32=100|31=10|14=100")
    assert rig.order().reason == "the replace r2 was not made: the order ended as filled"
