import asyncio
from dataclasses import replace

from msgspec.structs import replace as altered

from tools.crashes import Trial, audit, key_of, summarize


def forgeries(seen):
    """The evidence as a faulty gateway would have left it, by what the audit must then say."""
    filled = next(order for order in seen.book if order.state == "filled")
    key, position = key_of(filled), seen.positions[0]
    ours, others = seen.orders[key], [order for order in seen.book if order is not filled]

    def with_order(**changes):
        return replace(seen, orders=seen.orders | {key: altered(ours, **changes)})

    def with_event(key, status):
        events = [*seen.live_events, (len(seen.live_events) + 1, key, status)]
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
        "left after": replace(seen, wire_ids=seen.wire_ids[::-1]),
        "without gaps": replace(seen, live_events=gapped, stored_events=gapped),
        "stored events differ": replace(seen, stored_events=gapped),
    }


def test_kills_under_load_pass_an_audit_that_can_fail(tmp_path):
    seen = asyncio.run(Trial(tmp_path, seed=1, engine="native").run(kills=25))
    assert list(audit(seen)) == [], summarize(seen)
    assert seen.counts["kills"] == 25 and seen.counts["repeated calls"] and len(seen.book) > 1
    for complaint, forged in forgeries(seen).items():
        assert any(complaint in fault for fault in audit(forged)), complaint
