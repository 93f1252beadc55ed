"""An order as a store of an older format had it."""

from fixsafe.orders import events as e
from fixsafe.orders.apply import CHAIN_KEPT
from fixsafe.orders.model import Amendment


def test_the_whole_chain_shows_how_each_of_many_waiting_replaces_ended(rig):
    def imported(outcome):
        unsent = None, None, 0, False, (), False, outcome, None
        requests = tuple(
            e.ImportedRequest(index, "replace", rig.now, None, Amendment(f"r{index}"), *unsent)
            for index in range(1, CHAIN_KEPT + 5)
        )
        known = order.cl_ord_id, order.order_id, True, None, None
        return e.Imported(order.state, order.params, *known, requests, None, order.fills.totals, 0)

    rig.working()
    account, order = rig.manager.accounts["broker"], rig.manager.find("k")
    account.record(account.slots[order.number], [imported(None), imported("dropped")], rig.now)
    rig.turn()
    assert [link.status for link in rig.store.reader.chain("k")[1:]] == ["dropped"] * (
        CHAIN_KEPT + 4
    )
