import time

import pytest

from fixsafe.instant import Instant
from tests.sim.harness import shows
from tests.sim.venues.harness import Desk, at_desk

SPOT = "binance-spot"


def test_an_id_is_refused_only_while_an_open_order_has_it():
    desk = at_desk(SPOT)
    [ack] = desk.place("11=A")
    shows([ack], "150=0|38=2.00000000|32=0.00000000|6=")
    assert len(ack[52]) == len("20260302-12:00:00.000000")
    shows(desk.place("11=A"), "150=8|39=8|25016=-2010|58=Duplicate order sent.|103=|17=|37=")
    desk.do(desk.venue.fill, "A")
    shows(desk.place("11=A"), "150=0")


def test_an_amend_only_reduces_and_frees_the_old_id():
    desk = at_desk(SPOT)
    desk.place("11=A")
    shows(desk.request("35=XAK|11=B|41=A|38=3"), "35=XAR|11=B|25016=-2038")
    shows(desk.request("35=XAK|11=B|41=A|38=1.5"), "150=5|11=B|41=A|38=1.50000000")
    shows(desk.request("35=XAK|11=B|41=B|38=1"), "150=5|11=B")
    shows(desk.cancel("A"), "35=9|434=1|25016=-1013|58=Unknown order sent.|39=|102=")
    shows(desk.place("11=B"), "150=8")
    shows(desk.place("11=A"), "150=0")
    assert [order.chain for order in desk.venue.orders] == [("A", "B"), ("A",)]


def test_cancel_then_new_can_stop_halfway():
    desk = at_desk(SPOT)
    desk.place("11=A")
    shows(desk.place("35=XCN|25033=1|25034=C|41=A|11=B"), "150=4|11=C|41=A", "150=0|11=B|41=")
    shows(desk.place("35=XCN|25033=1|41=A"), "35=9")
    desk.venue.refuse_next()
    shows(desk.place("35=XCN|25033=1|41=B"), "150=4", "150=8|25016=-2010")


def test_an_ioc_expires_and_a_mass_cancel_counts():
    desk = at_desk(SPOT)
    shows(desk.place("59=3"), "150=0", "150=C|39=C|25056=5")
    shows(desk.place("59=|18=6|44=101"), "150=8|58=Order would immediately match and take.")
    shows(desk.place("55=REJECT"), "35=3|25016=-1121")
    desk.place()
    shows(desk.request("35=q|530=1"), "150=4", "35=r|531=1|533=1")


def test_nothing_is_ever_resent():
    desk = at_desk(SPOT)
    shows(desk.send("35=2|7=1|16=0"), "35=3|372=2")
    desk.venue.faults.arm("reply-lost")
    desk.place()
    shows(desk.logon(), "35=3|25016=-1033")
    desk.wait(60)
    shows(desk.logon(), "35=A|34=1")
    shows(desk.place("34=9"), "35=5|25016=-1179")
    assert len(desk.venue.orders) == 1


def test_the_receive_window_is_tested_again_at_the_engine():
    desk = at_desk(SPOT)
    desk.venue.faults.arm("late", delay=3)
    desk.place("25000=2000")
    shows(desk.wait(3), "150=8|25016=-1021")
    assert (desk.venue.orders, len(desk.venue.refusals)) == ([], 1)


def test_maintenance_is_announced():
    desk = at_desk(SPOT)
    first = "35=B|148=You'll be disconnected in 20 seconds. Please reconnect."
    shows(desk.do(desk.venue.announce_maintenance, 20), first)
    shows(desk.wait(10), "35=B|148=Your connection is about to be closed. Please reconnect.")
    shows(desk.wait(10), "35=5")
    shows(desk.logon(), "35=A")


def test_the_order_limit():
    desk = at_desk(SPOT)
    replies = [desk.place() for _ in range(201)]
    shows(replies[-2] + replies[-1], "150=0", "150=8|25016=-1015")
    shows(desk.send("35=XLQ|6136=Q"), "35=XLR|6136=Q|25005=200")


def test_ccxt_finds_a_canceled_order_only_under_the_cancels_id():
    from tests.sim.rest.harness import Trader, ccxt

    desk = Desk(SPOT)
    desk.now = Instant(0, time.time() // 1)
    desk.logon()
    name, order_id = desk.rest_order()
    desk.cancel(name)
    exchange = Trader(desk.venue.rest(SPOT)).ex
    with pytest.raises(ccxt.OrderNotFound):
        exchange.fetch_order(None, "BTC/USDT", {"origClientOrderId": name})
    found = exchange.fetch_order(None, "BTC/USDT", {"origClientOrderId": desk.ids[-1]})
    assert (found["id"], found["status"]) == (order_id, "canceled")
