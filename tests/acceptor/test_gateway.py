"""Clients of a whole gateway: its start and stop, in a program too, and in front of REST."""

import asyncio
import socket
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from fixsafe import Gateway
from fixsafe.errors import ConfigError
from fixsafe.sim import Server
from fixsafe.sim.rest import RestServer, RestVenue
from tests.acceptor.rig import add_client, shown
from tests.acceptor.sockets import ClientSite, SocketClient
from tests.end_to_end.venues import LiveVenue
from tests.installed import eventually
from tests.rig import write_config
from tests.routes.rest.rig import session_table, write_sessions
from tools.launch import LOOPBACK, free_port


@pytest.fixture
def venue():
    with LiveVenue(port := free_port()) as venue:
        venue.port = port
        yield venue


def with_client(path, **settings):
    """Returns the client."""
    port = free_port()
    add_client(path, listen=f"{LOOPBACK}:{port}", target_comp_id="OMS", **settings)
    return SocketClient("oms", port, settings.get("version", "fix44"))


def test_a_port_in_use_refuses_the_start_before_anything_leaves(tmp_path):
    with ClientSite(tmp_path, venue_port := free_port()) as site:
        site.add("first"), site.add("oms")
        site.start(until="/healthz")
        site.logged_on("oms").place("waits", until="150=A")
        site.kill()
        with LiveVenue(venue_port) as venue:
            with socket.create_server((LOOPBACK, site.ports["oms"])):
                (refused := site.fork()).join()
            said = f"clients.oms.listen: 127.0.0.1:{site.ports['oms']} is in use; choose another"
            assert refused.exitcode and site.logs(said) and venue.received == []
            site.start()
            assert eventually(lambda: venue.orders)


@pytest.mark.parametrize("confirms", [True, False])
def test_a_clean_stop_logs_clients_out_and_their_cancels_reach_the_venue(tmp_path, venue, confirms):
    """The rate limit holds the last of them back."""
    with ClientSite(tmp_path, venue.port, settings="venue.rate_limits = [[5, 0.3]]") as site:
        site.add("oms", cancel_on_disconnect=True), site.add("stays")
        site.start()
        oms, stays = site.logged_on("oms"), site.logged_on("stays")
        stays.place("A")
        for number in range(6):
            oms.place(f"A{number}")
        site.process.terminate()
        for client in (stays, oms):
            assert client.expect("35=5").get(58) == "the gateway is stopping"
            if confirms:
                client.send("35=5")
        assert oms.read() is None and site.stop() == 0
    assert [order.state for order in venue.orders] == ["open"] + ["canceled"] * 6


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_kernel_soon_probes_a_client_that_is_idle(tmp_path, venue):
    def seconds_to_probe():
        rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
        timers = (row[5].split(":") for row in rows if row[1].endswith(f":{port:04X}"))
        return [int(ticks, 16) / 100 for kind, ticks in timers if kind == "02"]

    with ClientSite(tmp_path, venue.port) as site:
        site.add("oms"), site.start()
        oms, port = site.logged_on("oms"), site.ports["oms"]
        assert oms and 0 < max(eventually(seconds_to_probe)) <= 10


async def test_a_program_that_opens_the_gateway_serves_clients(tmp_path):
    async with Server() as server:
        path = write_config(tmp_path, port=server.port, target_comp_id="VENUE")
        with with_client(path) as client:
            async with Gateway.open(path) as gateway:
                await asyncio.to_thread(client.log_on)
                await asyncio.to_thread(client.place, "A")
                await gateway.cancel("oms:A")
                await asyncio.to_thread(client.expect, "11=A|150=4")
                leaving = asyncio.create_task(asyncio.to_thread(log_out, client))
            await leaving
        with socket.create_server((LOOPBACK, client.port)), pytest.raises(ConfigError, match="use"):
            await Gateway.open(path).__aenter__()


def log_out(client):
    client.expect("35=5")
    client.send("35=5")


async def test_a_fix_42_client_trades_a_rest_venue(tmp_path):
    venue = RestVenue("okx", fee_rate="0.001")
    sell = "21=1|55=BTC/USDT|54=2|38=2|40=2|44=101|59=1"

    async def ask(call, *arguments):
        return await asyncio.to_thread(call, *arguments)

    async with RestServer(venue) as server:
        table = session_table(tmp_path, venue, server.url)
        path = write_sessions(tmp_path, okx=table | {"venue": {"poll": 0.2}})
        with with_client(path, version="fix42", cancel_on_disconnect=True) as client:
            async with Gateway.open(path):
                await ask(client.log_on)
                await ask(client.place, "A", sell)
                for qty, until in (("0.5", "150=1"), ("1.5", "150=2")):
                    server.do(venue.fill, venue.orders[0], qty)
                    await ask(client.expect, until)
                await ask(client.place, "A", sell, "103=6|39=2")
                await ask(client.place, "B", f"{sell}|100=X", "150=8")
                await ask(client.place, "C", sell), await ask(client.cancel, "C")
                await ask(client.place, "D", sell.replace("44=101", "44=99"), "150=2")
                for name in "EFG":
                    await ask(client.place, name, sell)
                leaving = asyncio.create_task(ask(log_out, client))
            await leaving
    trades = [one for one in client.heard if one.get(32)]
    assert [[Decimal(one.get(tag)) for tag in (32, 31, 14, 12)] for one in trades] == [
        [Decimal("0.5"), 101, Decimal("0.5"), Decimal("0.02525")],
        [Decimal("1.5"), 101, 2, Decimal("0.07575")],
        [2, 99, 2, Decimal("0.198")],
    ]
    assert shown(trades, 20, 13) == ["20=0|13=3"] * 3
    assert [order.state for order in venue.orders] == ["filled", "canceled", "filled"] + [
        "canceled"
    ] * 3
