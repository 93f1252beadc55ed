"""kill -9, a full disk and a store from the past."""

import json
import random
import re
import resource
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from secrets import token_urlsafe

import pytest

import fixsafe
from tests.end_to_end.venues import FILLING, QUICK, RESTING, LiveVenue, on_both_engines
from tests.installed import PATIENCE, eventually

pytestmark = on_both_engines


def place_and_settle(client, keys, fields=FILLING):
    client.place_many([fields | {"key": key} for key in keys])
    return client.wait(keys[-1], timeout=PATIENCE)


def highest_number(venue):
    return max(int(one.message.get(34)) for one in venue.received)


def test_case_05_killed_not_stopped(site, venue):
    site.start(ready=True)
    client = site.client()
    client.place("rests", **RESTING)
    place_and_settle(client, [f"k{number}" for number in range(500)])
    [before] = client.sessions()
    site.kill()
    venue.do(venue.drop)
    highest = highest_number(venue)
    assert min(highest, before.next_in) > 500
    venue.do(venue.fill, venue.orders[0])
    site.start()
    assert client.wait("rests", timeout=PATIENCE).status == "filled"
    assert int(venue.got("A")[1].get(34)) > highest
    assert [int(request.get(7)) for request in venue.got("2")] == [before.next_in]
    assert len(venue.got("D")) == 501


def test_case_06_the_venue_says_our_number_is_too_low(site, venue):
    def stopped():
        return next((one for one in client.sessions() if one.state == "stopped"), None)

    data, backup = site.folder / "data", site.folder / "backup"
    site.start(ready=True)
    site.stop()
    shutil.copytree(data, backup)
    site.start()
    client = site.client()
    place_and_settle(client, [f"k{number}" for number in range(40)])
    site.stop()
    expected = highest_number(venue) + 1
    shutil.rmtree(data)
    shutil.copytree(backup, data)

    site.start()
    session = eventually(stopped)
    ours = venue.got("A")[-1].get(34)
    assert f"we are at {ours} and the peer expects {expected}" in session.reason
    assert "orders may exist" in session.reason and site.logs(session.reason)
    site.restart()
    assert eventually(stopped) == session
    assert [logon.get(141) for logon in venue.got("A")] == [None] * 3

    advised = re.search(r"`fixsafe (session set-seq .*?)`", session.reason)[1]
    assert site.run(*advised.split()).returncode == 0
    eventually(lambda: client.sessions()[0].state == "ready")
    with pytest.raises(fixsafe.Halted):
        client.place("after", **FILLING)
    assert "--accept-forgotten" in site.run("resume").stderr
    assert site.run("resume", "--accept-forgotten").returncode == 0
    assert place_and_settle(client, ["after"]).status == "filled"
    assert [int(logon.get(34)) for logon in venue.got("A")[3:]] == [expected]
    assert len(venue.orders) == 41
    assert len({event.text for event in client.foreign()}) >= 40  # the forgotten orders show


def test_case_07_the_disk_fills(site, venue):
    site.start(ready=True)
    client = site.client(retry_for=0)
    place_and_settle(client, ["before"])
    # Pages within the file can be rewritten, so ask for more room than it could have spare.
    used = max(path.stat().st_blocks * 512 for path in (site.folder / "data").iterdir())
    resource.prlimit(site.gateway.pid, resource.RLIMIT_FSIZE, (used + 100_000,) * 2)
    bulky = FILLING | {"tags": [[20_000 + number, token_urlsafe(750)] for number in range(250)]}
    with pytest.raises(fixsafe.Unavailable):
        client.place("failed", **bulky)
    assert site.gateway.wait(PATIENCE) == 1
    assert "cannot write to the store" in site.log() and "Traceback" not in site.log()
    [stored] = json.loads(site.run("session", "list", "--json").stdout)["sessions"]
    assert stored["next_out"] == highest_number(venue) + 1
    assert len(venue.got("D")) == 1

    site.start(ready=True)
    assert int(venue.got("A")[1].get(34)) == stored["next_out"]
    assert [order.key for order in client.orders()] == ["before"]
    assert place_and_settle(client, ["failed"], bulky).status == "filled"
    assert len(venue.orders) == 2


def test_case_21_repeating_groups_keep_their_order_over_a_restart(site, venue):
    parties = [(453, "2"), (448, "DESK"), (447, "D"), (452, "1"), (802, "1"), (523, "SUB")]
    parties += [(803, "2"), (448, "TRADER"), (447, "D"), (452, "11")]
    site.configure(reconnect=3600, recovery=QUICK, venue={"sequence_proof": True})
    venue.faults.arm("never-arrived")
    site.start()
    client = site.client()
    client.place("k", **RESTING, tags=parties)
    eventually(lambda: venue.got("D"))
    site.restart()
    assert client.wait("k", "ack", PATIENCE).status == "open"
    first, second = venue.got("D")
    assert second.get(97) == "Y"
    for copy in (first, second):
        start = copy.fields.index(parties[0])
        assert copy.fields[start : start + len(parties)] == parties


@pytest.fixture
def venue_that_sees_all(site):
    with LiveVenue(site.venue_port, lookup="all") as venue:
        yield venue


def test_kill_9_in_a_loop_under_load_doubles_and_loses_nothing(site, venue_that_sees_all):
    """Each intent has a quantity of its own, by which the venue's book is audited."""

    def trade(client):
        count = 1
        while not enough.is_set():
            numbers = range(count + 1, count + 11)
            client.place_many([FILLING | {"key": f"k{n}", "qty": n} for n in numbers])
            count += len(numbers)
        return count

    site.configure(recovery={"ack_timeout": 2, "settle": 0.2, "max_age": 600})
    site.start(ready=True)
    place_and_settle(site.client(), ["control"], FILLING | {"qty": 1})
    venue, enough, chance = venue_that_sees_all, threading.Event(), random.Random(1)
    with ThreadPoolExecutor() as pool:
        trading = pool.submit(trade, site.client())
        try:
            for _ in range(5):
                goal = len(venue.orders) + chance.randrange(20, 100)
                eventually(lambda goal=goal: len(venue.orders) >= goal, "more orders")
                site.restart()
        finally:
            enough.set()
        count = trading.result()
    client = site.client()
    eventually(lambda: len(client.orders(status="filled")) == count, "every order to fill")
    assert sorted(order.terms.qty for order in venue.orders) == list(range(1, count + 1))
    ours = {one.order_id: [(f.exec_id, f.qty) for f in one.fills] for one in client.orders()}
    assert ours == {one.order_id: [(f.exec_id, f.qty) for f in one.fills] for one in venue.orders}
    assert [position.net_qty for position in client.positions()] == [count * (count + 1) // 2]
