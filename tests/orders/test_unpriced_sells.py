"""A seller's limit is only a floor, so alone it says nothing of the notional."""

import pytest

from fixsafe.errors import OverLimit
from tests.orders.test_guards import allows, set_limits

pytestmark = pytest.mark.parametrize("limit", ["order_notional", "daily_notional"])


@pytest.mark.parametrize("side", ["sell", "sell_short", "sell_short_exempt"])
def test_with_no_other_price_it_is_refused(make_rig, limit, side):
    rig = make_rig(limits={limit: 50_000})
    with pytest.raises(OverLimit, match=rf'{limit}: .*symbols\."AAPL"\.market_price'):
        rig.place(side=side, qty="1000000", price="0.01")
    set_limits(rig, **{limit: 50_000}, symbols={"AAPL": {"market_price": 100}})
    assert rig.place(side=side, qty="500", price="0.01")


def test_one_that_cannot_cross_the_market_has_its_own_price(make_rig, limit):
    rig = make_rig(limits={limit: 1000})
    for fields in ({"post_only": True, "price": "10"}, {"stop_price": "10", "price": "0.01"}):
        assert allows(rig, side="sell", qty="100", **fields)
        assert not allows(rig, side="sell", qty="101", **fields)


def test_one_from_before_the_limit_counts_at_the_price_that_it_rests_at(make_rig, limit):
    rig = make_rig()
    rig.working(side="sell", qty="100", price="10")
    set_limits(rig, **{limit: 2000})
    assert allows(rig, qty="100", price="10")
    with pytest.raises(OverLimit, match="2010"):
        rig.replace(qty="201", price="0.01")
    rig.replace(qty="200", price="9")
