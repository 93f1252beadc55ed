import asyncio
from dataclasses import replace

import pytest
from msgspec.structs import replace as altered

from fixsafe import Gateway
from fixsafe.sim import Rules, Server, Venue
from tests.rig import write_config
from tools.audit import Streamed, audit, doubts, key_of, summarize
from tools.crashes import CrashRun


def forgeries(seen):
    """The evidence as a faulty gateway would have left it, by what the audit must then say."""
    filled = next(order for order in seen.book if order.state == "filled")
    key, position = key_of(filled), seen.positions[0]
    ours, others = seen.orders[key], [order for order in seen.book if order is not filled]

    def with_order(**changes):
        return replace(seen, orders=seen.orders | {key: altered(ours, **changes)})

    def with_event(key, status):
        events = [*seen.live_events, Streamed(len(seen.live_events) + 1, key, status)]
        return replace(seen, live_events=events, stored_events=events)

    def with_trades(change):
        events = [one._replace(trades=change(one.trades)) for one in seen.live_events]
        return replace(seen, live_events=events, stored_events=events)

    still_open = [*others, altered(filled, state=type(filled.state).OPEN)]
    gapped = seen.live_events[1:]
    return {
        "made 2 orders": replace(seen, book=[*seen.book, altered(filled, order_id="twin")]),
        "is lost": replace(seen, placed=seen.placed | {"forgotten"}),
        "never had it": replace(seen, book=others),
        "has status": with_order(status="canceled"),
        "has terms": with_order(qty=1),
        "has filled quantity": with_order(filled_qty=1),
        "has fills": with_order(fills=ours.fills * 2),
        "is left in_doubt": with_order(status="in_doubt"),
        "with cancel pending": with_order(pending="cancel"),
        "lost its replace": replace(with_order(chain=[]), replaced={key}),
        "after its cancel": replace(seen, book=still_open, canceled={key}),
        "falsely called not_placed": with_event(key, "not_placed"),
        "falsely called rejected": with_event("never-refused", "rejected"),
        "is off by": replace(seen, positions=[*seen.positions, altered(position, net_qty=1)]),
        "has trades for": with_trades(lambda trades: trades * 2),
        "has trades {": with_trades(lambda trades: [altered(one, price=1) for one in trades]),
        "left after": replace(seen, wire_ids=seen.wire_ids[::-1]),
        "without gaps": replace(seen, live_events=gapped, stored_events=gapped),
        "stored events differ": replace(seen, stored_events=gapped),
    }


@pytest.mark.parametrize("lookup", ["all", "open"])
def test_kills_under_load_pass_an_audit_that_can_fail(tmp_path, lookup):
    seen = asyncio.run(CrashRun(tmp_path, seed=1, engine="native", lookup=lookup).run(kills=20))
    assert list(audit(seen)) == [], summarize(seen)
    assert seen.counts["kills"] == 20 and seen.counts["repeated calls"] and len(seen.book) > 1
    for complaint, forged in forgeries(seen).items():
        assert any(complaint in fault for fault in audit(forged)), complaint

    ever, ended = doubts(seen)
    assert ever == ended or lookup == "open"
    never_sent = altered(seen.orders["k0"], key="unsent", status="in_doubt", filled_qty=0)
    left = list(audit(replace(seen, orders=seen.orders | {"unsent": never_sent})))
    assert len(left) == (lookup == "all"), left

    for cl_ord_id, is_allowed in (("unsent", lookup == "open"), (seen.book[0].cl_ord_id, False)):
        last = seen.orders["k0"]
        link = altered(last.chain[0], kind="replace", status="in_doubt", cl_ord_id=cl_ord_id)
        waiting = altered(last, pending="replace", chain=[*last.chain, link])
        assert any(audit(replace(seen, orders=seen.orders | {"k0": waiting}))) != is_allowed


@pytest.mark.parametrize(("has_order_id", "status"), [(True, "rejected"), (False, "in_doubt")])
async def test_a_reject_behind_a_lost_status_request_needs_an_order_id(
    tmp_path, has_order_id, status
):
    venue = Venue(Rules(lookup="all", rejects_have_order_id=has_order_id))
    venue.faults.arm("never-arrived", nth=2)
    venue.faults.arm("never-arrived", on="H")
    waits = {"reconnect": 0.05, "recovery": {"ack_timeout": 0.3, "settle": 0.1}}
    async with Server(venue) as server:
        path = write_config(tmp_path, port=server.port, target_comp_id="VENUE", **waits)
        async with Gateway.open(path) as gateway:
            await gateway.place("control", symbol="AAPL", side="buy", qty=1, price=101)
            await gateway.wait("control")
            await gateway.place("k", symbol="REJECT", side="buy", qty=1, price=101)
            order = await gateway.get("k")
            while not (
                order.reached("done") or (venue.refusals and "resolve" in str(order.reason))
            ):
                await asyncio.sleep(0.02)
                order = await gateway.get("k")
    assert (order.status, len(venue.refusals)) == (status, 1)
