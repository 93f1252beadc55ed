import asyncio
from dataclasses import replace

import pytest
from msgspec.structs import replace as altered

from tools.audit import key_of
from tools.fix_clients.audit import audit, doubled, summarize
from tools.fix_clients.killed_venue import KilledVenueRun
from tools.fix_clients.run import FAULTS, GATEWAY_FAULTS, ClientRun

ORDERS_PER_FAULT = 10
ORDERS = ORDERS_PER_FAULT * (len(FAULTS + GATEWAY_FAULTS) + 1)  # for each fault once


def run(folder, version, is_direct=False):
    trial = ClientRun(folder, 1, version, is_direct)
    trial.server.venue.faults.arm("no-reply", every=9)
    trial.resend_seconds = 0.03  # so that a short run has resends
    return asyncio.run(trial.run(ORDERS, ORDERS_PER_FAULT))


def forgeries(seen):
    """The evidence as a faulty gateway would have left it, by what the audit must then say."""
    filled = next(order for order in seen.book[1:] if order.state == "filled")
    key, others = key_of(filled), [order for order in seen.book if order is not filled]
    reports = [one for one in seen.heard if one.get(11, "").partition(".")[0] == key]
    trade = next(one for one in reports if 32 in one)
    fresh = {tag: value for tag, value in trade.items() if tag not in (43, 97)}
    status = {tag: value for tag, value in trade.items() if tag not in (19, 32, 43, 97)}
    status |= {35: "8", 17: "0", 150: "I", 14: str(filled.filled_qty)}

    def hearing(message):
        return replace(seen, heard=[*seen.heard, message])

    def with_ours(**changes):
        ours = altered(seen.orders[f"oms:{key}"], **changes)
        return replace(seen, orders=seen.orders | {ours.key: ours})

    dearer = [one | {31: "500"} if one in reports and 31 in one else one for one in seen.heard]
    return {
        "made 2 orders": replace(seen, book=[*seen.book, altered(filled, order_id="twin")]),
        "is lost": replace(seen, heard=[one for one in seen.heard if one not in reports]),
        "never had it": replace(seen, book=others),
        "two reports with ExecID": hearing(fresh),
        "has trades for": hearing(fresh | {17: "another"}),
        "not among its trades": hearing(status | {19: "unknown"}),
        "has the trades": replace(seen, heard=dearer),
        "more than one OrderID": hearing(status | {37: "another"}),
        "falsely called rejected": hearing(status | {39: "8"}),
        "to the application, and at the venue": hearing(status | {39: "4"}),
        "got a 35=3": hearing({35: "3"}),
        "sent a 35=j": replace(seen, sent=[*seen.sent, {35: "j"}]),
        "never answered": replace(seen, sent=[*seen.sent, {35: "F", 11: f"{key}.none"}]),
        "unknown to the gateway": replace(seen, orders={}),
        "to the gateway, and at the venue": with_ours(status="canceled"),
        "has the fills": with_ours(fills=[]),
        "cancel pending": with_ours(pending="cancel"),
    }


@pytest.mark.parametrize("version", ["fix42", "fix44", "fix50sp2"])
def test_a_quickfix_application_passes_an_audit_that_can_fail(tmp_path, version):
    seen = run(tmp_path, version)
    assert list(audit(seen)) == [], summarize(seen)
    assert all(seen.counts[fault.replace("_", " ")] for fault in FAULTS + GATEWAY_FAULTS)
    assert {one[35] for one in seen.sent} == set("DFGH") and "resends" in summarize(seen)
    for complaint, forged in forgeries(seen).items():
        assert any(complaint in fault for fault in audit(forged)), complaint


def test_it_passes_while_a_quickfix_venue_is_killed_too(tmp_path):
    trial = KilledVenueRun(tmp_path, 1, "fix42", is_direct=False)
    seen = asyncio.run(trial.run(ORDERS, ORDERS_PER_FAULT))
    assert list(audit(seen)) == [], summarize(seen)
    assert seen.counts["kill venue"] and seen.counts["reset venue"]
    seen.book.append(seen.book[-1])
    assert "made 2 orders" in next(audit(seen))


def test_without_the_gateway_it_doubles_orders(tmp_path):
    seen = run(tmp_path, "fix44", is_direct=True)
    assert doubled(seen) and "orders at the venue" in next(audit(seen))
