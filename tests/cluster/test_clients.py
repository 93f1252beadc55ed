"""A FIX client goes on with the next leader."""

import shutil
from secrets import token_hex

import pytest

from tests.acceptor.sockets import FILLING, RESTING, ClientSite
from tests.cluster.conftest import TOKEN
from tests.end_to_end.venues import LiveVenue
from tests.installed import eventually
from tools.launch import free_port


def bodies(messages):
    reports = (one for one in messages if one.type == "8")
    return [[one.get(tag) for tag in (34, 11, 37, 17, 150, 14)] for one in reports]


@pytest.mark.parametrize("fault", ["a lost machine", "a handover on one port"])
def test_its_numbers_reports_and_ids_hold(tmp_path, shared_server, fault):
    port, name = free_port(), f"desk-{token_hex(4)}"
    with (
        LiveVenue(port, lookup="all") as venue,
        ClientSite(tmp_path / "a", port, settings="reconnect = 0.05") as a,
        ClientSite(tmp_path / "b", port, settings="reconnect = 0.05") as b,
    ):
        first = a.add("oms")
        b.add("oms", free_port() if fault == "a lost machine" else first)
        for node in (a, b):
            node.join_cluster(shared_server.dsn(), TOKEN, lease=2, name=name)
        a.start(), b.start(until="/healthz")
        client = a.logged_on("oms")
        client.place("fills", FILLING, until="39=2"), client.place("rests")
        if fault == "a lost machine":
            assert b.client("oms").log_on() is None  # a standby does not listen
            a.kill()
            shutil.rmtree(a.folder / "data")
        else:
            eventually(lambda: b.cluster_info()["behind"] == 0)
            assert a.api.handover().leader == b.url
            while client.read():
                pass
        before = bodies(client.heard)
        venue.do(venue.fill, venue.orders[1])
        eventually(lambda: b.cluster_info().get("role") == "leader")
        assert b.api.wait("oms:rests").status == "filled"

        client.port, last, client.heard = b.ports["oms"], int(client.heard[-1].get(34)), []
        logon = client.log_on(reset=False)
        assert logon.type == "A" and int(logon.get(34)) > last + 1
        client.send("35=2|7=1|16=0")
        assert client.expect("11=rests|150=F|43=Y") and bodies(client.heard)[:-1] == before
        client.place("fills", f"97=Y|{FILLING}", until="150=I|39=2")
        client.place("rests", RESTING, until="103=6|39=2")
        client.place("new")
        assert len(venue.orders) == 3 and not any(one.type == "2" for one in client.heard)
