import time

import pytest

from fixsafe.instant import Instant
from tests.sim.harness import shows
from tests.sim.venues.harness import Desk, at_desk

SPOT = "kraken-spot"


def test_an_id_must_rise_and_is_never_taken_twice():
    desk = at_desk(SPOT)
    shows(desk.place("11=20|44=101"), "150=0", "150=F|39=2")
    shows(desk.place("11=20"), "35=j|45=0|372=D|379=20|380=0|103=")
    shows(desk.place("11=19"), "35=j|379=19|58=19 : ClOrdID must be increasing")
    assert len(desk.venue.orders) == len(desk.venue.violations) == 1


@pytest.mark.parametrize(("forgets", "orders"), [("at-reset", 2), ("never", 1)])
def test_a_reset_may_clear_the_used_ids(forgets, orders):
    desk = at_desk(SPOT, forgets_ids=forgets)
    desk.place("11=20|44=101")
    desk.leave()
    desk.codec.next_out = 1
    desk.logon("141=Y")
    desk.place("11=20")
    assert len(desk.venue.orders) == orders


def test_every_refusal_is_a_business_reject():
    desk = at_desk(SPOT, id_in_text=False)
    desk.venue.refuse_next()
    shows(desk.place(), "35=j|45=0|380=0|58=EOrder:Insufficient funds")
    shows(desk.cancel("1"), "35=j|372=F|380=1|58=EOrder:Unknown order")
    shows(desk.place("55=BTCUSD"), "35=j|380=2")
    shows(desk.request("35=H|37=OAAAAA"), "35=j|372=H|380=101")
    shows(desk.request("35=H"), "35=3|371=37|373=1")


def test_an_amend_keeps_its_order_id_and_a_status_reply_repeats_the_exec_id():
    desk = at_desk(SPOT)
    name, order_id = desk.rest_order()
    [amended] = desk.request(f"35=G|41={name}|37={order_id}|{desk.terms()}|44=98")
    shows([amended], f"150=5|39=5|37={order_id}|41={name}|44=98")
    shows(desk.request(f"35=H|37={order_id}"), f"150=I|39=0|17={amended[17]}|11={amended[11]}")
    shows(desk.do(desk.venue.fill, order_id, 1, late=True), "150=D|378=3|14=1|32=")


def test_derivatives_have_no_status_request_and_amend_only_in_uat():
    for amends, answer in [(False, "35=j|380=3"), (True, "150=5")]:
        desk = at_desk("kraken-derivatives", amends=amends)
        name, order_id = desk.rest_order()
        shows(desk.request(f"35=H|37={order_id}"), "35=j|380=3")
        shows(desk.request(f"35=G|41={name}|37={order_id}|{desk.terms()}"), answer)


def test_a_deadline_stops_a_late_order_and_a_cancel_does_not_overtake_it():
    desk = at_desk(SPOT, id_in_text=False)
    shows(desk.place(f"62={desk.at(61)}"), "35=j")
    desk.venue.faults.arm("late", delay=4)
    shows(desk.place(f"62={desk.at(3)}"))
    shows(desk.cancel(desk.ids[-1]))
    shows(desk.wait(4), "372=D|58=EService:Deadline elapsed", "372=F")
    assert desk.venue.orders == []


def test_it_asks_for_a_gap_and_replays_its_reports():
    desk = at_desk(SPOT)
    desk.venue.faults.arm("reply-lost")
    desk.place()
    desk.codec.next_out += 1
    shows(desk.logon(), "35=A|34=4", "35=2|7=3|16=0")
    shows(desk.send("35=2|7=2|16=3"), "150=A|43=Y", "150=0|43=Y")


def test_at_22_it_logs_out_rests_and_starts_again_from_1():
    desk = Desk(SPOT)
    desk.wait(10 * 3600 - 5)
    desk.logon()
    assert desk.venue.deadline == pytest.approx(10 * 3600, abs=0.01)
    shows(desk.wait(4), "35=5|34=2")
    desk.codec.next_out = 1
    shows(desk.logon())
    desk.wait(30)
    desk.codec.next_out = 1
    shows(desk.logon(), "35=A|34=1|141=")


@pytest.mark.parametrize(("limits", "canceled"), [(True, 6), (False, 8)])
def test_quick_cancels_use_up_the_rate_limit(limits, canceled):
    desk = at_desk(SPOT, rate_limits=limits)
    for _ in range(8):
        desk.place()
        desk.cancel(desk.ids[-1])
    assert [order.state for order in desk.venue.orders].count("canceled") == canceled


def test_a_flood_of_errors_ends_the_connection():
    desk = at_desk(SPOT)
    replies = [desk.cancel("1") for _ in range(52)]
    shows(replies[-1], "35=5|58=Too many errors")


@pytest.mark.parametrize(("listed_as", "index"), [("first", 0), ("latest", 1)])
def test_ccxt_finds_a_fix_order(listed_as, index):
    from tests.sim.rest.harness import Trader

    desk = Desk(SPOT, amended_listed_as=listed_as)
    desk.now = Instant(0, time.time() // 86400 * 86400)  # far from 22:00
    desk.logon()
    name, order_id = desk.rest_order()
    desk.request(f"35=G|41={name}|37={order_id}|{desk.terms()}|44=98")
    desk.cancel(desk.ids[1])
    exchange = Trader(desk.venue.rest(SPOT, {"apiKey": "mine", "secret": "AAAA"})).ex
    found = [exchange.fetch_closed_orders(params={"clientOrderId": each}) for each in desk.ids]
    assert [len(orders) for orders in found] == [each == index for each in range(3)]
    assert (found[index][0]["id"], found[index][0]["status"]) == (order_id, "canceled")
