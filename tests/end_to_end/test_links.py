"""Connections that drop, stall, stay silent or never open."""

from itertools import pairwise

import pytest

from fixsafe.wire.timestamps import parse_utc
from tests.end_to_end.venues import (
    FILLING,
    QUICK,
    RESTING,
    LiveVenue,
    Script,
    listen,
    on_both_engines,
)
from tests.installed import PATIENCE, eventually, free_port

pytestmark = on_both_engines


def test_case_02_a_timeout_but_the_order_is_there(site, venue):
    venue.faults.arm("reply-lost")
    site.start(ready=True)
    client = site.client()
    calls = [client.place("k", **FILLING) for _ in range(3)]
    assert client.wait("k", timeout=PATIENCE).status == "filled"
    calls += [client.place("k", **FILLING) for _ in range(3)]
    assert [order.created for order in calls] == [True] + [False] * 5
    [booked] = venue.orders
    assert {order.cl_ord_id for order in calls} == {booked.cl_ord_id}
    assert len(venue.got("D")) == 1


def test_case_02_a_rejected_resend_does_not_reject_the_first_attempt(site):
    def run_out_of_funds(_outputs):
        if venue.orders:
            venue.refuse_next("Insufficient funds")

    site.configure(recovery=QUICK, venue={"unique": "day"})
    with LiveVenue(site.venue_port, observe=run_out_of_funds) as venue:
        venue.faults.arm("no-reply")
        site.start()
        client = site.client()
        client.place("k", **FILLING)
        eventually(lambda: any("funds" in step.text for step in client.story("k")))
        assert client.get("k").status == "in_doubt"
        assert (len(venue.orders), len(venue.refusals)) == (1, 1)


def test_case_03_a_write_into_a_dead_link(site, venue):
    site.configure(heartbeat=1, recovery=QUICK | {"resend": False}, venue={"sequence_proof": True})
    venue.faults.arm("silent")
    site.start(ready=True)
    client = site.client()
    client.place("k", **RESTING)
    assert client.wait("k", timeout=PATIENCE).status == "not_placed"
    statuses = []
    for event in client.events():
        statuses += [event.order.status] if event.order else []
        if "not_placed" in statuses:
            break
    assert list(dict.fromkeys(statuses)) == ["sent", "in_doubt", "not_placed"]
    assert "ack_timeout" in [step.code for step in client.story("k")]
    assert site.logs("no answer came within 0.3 s")
    after_order = site.run("log").stdout.partition("|35=D|")[2]
    dead_link, _, next_link = after_order.partition("|35=A|")
    assert "|35=1|" in dead_link and "|35=H|" in next_link
    assert venue.orders == []


def test_case_04_an_order_while_logged_out(site):
    site.start()
    client = site.client()
    old = client.place("old", **RESTING, max_age=0.2)
    young = client.place("young", **RESTING)
    assert (old.status, young.status) == ("queued", "queued")
    old = client.wait("old", timeout=PATIENCE)
    assert (old.status, old.reason_code) == ("not_placed", "stale")
    assert client.get("young").status == "queued"
    with LiveVenue(site.venue_port) as venue:
        young = client.wait("young", "ack", PATIENCE)
        [sent] = venue.got("D")
    assert (sent.get(11), sent.get(43), sent.get(97)) == (young.cl_ord_id, None, None)


def test_case_14_busy_inbound_idle_outbound(site, venue):
    def heartbeats():
        return [parse_utc(one.get(52)) for one in venue.got("0") if one.get(112) is None]

    def one_more_report():
        venue.do(venue.fill, order.order_id, 1)
        return len(heartbeats()) >= before + 3

    site.configure(heartbeat=1)
    site.start(ready=True)
    client = site.client()
    client.place("k", **RESTING | {"qty": "1000000"})
    order = client.wait("k", "ack", PATIENCE)
    before = len(heartbeats())
    eventually(one_more_report, "three heartbeats")
    assert all(0.9 < later - earlier < 2.4 for earlier, later in pairwise(heartbeats()[before:]))
    assert len(venue.got("A")) == 1
    eventually(lambda: client.get("k").filled_qty == venue.orders[0].filled_qty)


def test_case_15_no_answer_to_logon(site):
    site.configure(logon_timeout=0.3, reconnect=0.2)
    with listen(site.venue_port) as listener:
        site.start()
        client = site.client()
        client.place("k", **RESTING)
        for _ in range(3):
            with Script(listener) as peer:
                assert set(peer.the_rest()) <= {"A"}
    assert client.get("k").status == "queued"
    assert site.logs("disconnected")
    ended = next(line for line in site.log().splitlines() if "disconnected" in line)
    assert "Logon" in ended and "0.3 s" in ended and "trying again in 0.2 s" in ended


def test_case_21_a_cancel_reject_with_unlisted_fields_reaches_its_order(site):
    with listen(site.venue_port) as listener:
        site.start()
        client = site.client()
        with Script(listener) as peer:
            peer.log_on()
            client.place("k", **RESTING)
            placed = peer.expect("D").get(11)
            state = [(37, "O1"), (39, "0")]
            terms = [(55, "AAPL"), (54, "1"), (38, "100"), (151, "100"), (14, "0"), (6, "0")]
            peer.send("8", (11, placed), (17, "E1"), (150, "0"), *state, *terms)
            client.wait("k", "ack", PATIENCE)
            client.cancel("k")
            names = [(11, peer.expect("F").get(11)), (41, placed)]
            parties = [(453, "2"), (448, "A"), (452, "1"), (448, "B"), (452, "3"), (9999, "x")]
            peer.send("9", *names, *state, *parties, (434, "1"), (102, "2"), (58, "Auction"))
            order = client.wait("k", "ack", PATIENCE)
    assert (order.status, order.chain[1].status) == ("open", "rejected")
    assert "Auction" in order.chain[1].reason


@pytest.mark.parametrize("orders", [1, 14])
def test_an_order_stuck_in_a_buffer_never_arrives_late(site, orders):
    # Each order outgrows the peer's receive buffer, and waits in our kernel's or behind that.
    padding = [[20_000 + number, "x" * 1000] for number in range(250)]
    bulky = RESTING | {"tags": padding, "max_age": 1}
    site.configure(recovery=QUICK, venue={"lookup": "all"})
    with listen(site.venue_port) as listener:
        site.start()
        client = site.client()
        with Script(listener) as peer:
            peer.log_on()
            eventually(lambda: client.sessions()[0].state == "ready")
            client.place_many([bulky | {"key": f"k{n}"} for n in range(orders)])
            listener.close()
            eventually(lambda: "passed its max_age" in site.log(), "the abort")
            assert peer.the_rest() == []  # it reads again, too late
    with LiveVenue(site.venue_port, lookup="all") as venue:
        keys = [order.key for order in client.orders()]
        statuses = [client.wait(key, timeout=PATIENCE).status for key in keys]
        assert statuses == ["not_placed"] * orders
        assert venue.got("D") == []


def test_a_dead_session_does_not_hold_up_another(site, venue):
    dead_port = free_port()
    table = site.config.read_text().partition("[sessions.broker]")[2].partition("[")[0]
    table = table.replace(f"port = {site.venue_port}", f"port = {dead_port}")
    with site.config.open("a") as file:
        file.write(f"[sessions.dead]{table}logon_timeout = 3600\n")
    with listen(dead_port) as listener:
        site.start()
        client = site.client()
        with Script(listener) as peer:
            peer.expect("A")
            client.place("stuck", session="dead", **FILLING)
            client.place("live", session="broker", **FILLING)
            assert client.wait("live", timeout=PATIENCE).status == "filled"
            assert client.get("stuck").status == "queued"
            states = {session.name: session.state for session in client.sessions()}
            assert states == {"broker": "ready", "dead": "connecting"}
            assert site.http().get("/readyz").status_code == 503
    assert len(venue.orders) == 1
