"""An order that a halt or its max_age overtakes on the way to a REST venue."""

import asyncio
from contextlib import asynccontextmanager, suppress

import httpcore._trace
import pytest

from fixsafe import Gateway
from fixsafe.sim.rest import RestServer, RestVenue
from tests.api.stack import until
from tests.network import linux_only, losing_packets
from tests.routes.rest.rig import session_table, write_sessions


class Relay:
    """Stands before the mock, so that a test has the venue's sockets in hand."""

    def __init__(self, venue):
        self.venue, self.callers = venue, []
        self.order = {"symbol": venue.symbol, "side": "buy", "qty": "2", "price": "99"}

    async def serve(self, from_caller, to_caller):
        self.callers.append(to_caller)
        from_venue, to_venue = await asyncio.open_connection("127.0.0.1", self.venue_port)
        await asyncio.gather(self.copy(from_caller, to_venue), self.copy(from_venue, to_caller))

    async def copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    def count(self, kind):
        return sum(request.kind == kind for request in self.venue.requests)


@asynccontextmanager
async def trading(folder):
    relay = Relay(RestVenue("alpaca"))
    async with (
        RestServer(relay.venue) as server,
        await asyncio.start_server(relay.serve, "127.0.0.1", 0) as front,
    ):
        relay.venue_port, [relay.listener] = server.port, front.sockets
        url = f"http://127.0.0.1:{relay.listener.getsockname()[1]}"
        path = write_sessions(folder, a=session_table(folder, relay.venue, url))
        async with Gateway.open(path) as gateway:
            async for event in gateway.events():
                if event.state == "ready":
                    break
            await asyncio.sleep(0.7)  # for the rate limit
            yield gateway, relay
        for caller in relay.callers:
            caller.close()


async def reaches(gateway, status):
    async for event in gateway.events():
        if event.order and event.order.status == status:
            return


@linux_only
async def test_a_halt_holds_an_order_that_is_still_connecting(tmp_path):
    async with trading(tmp_path) as (gateway, relay):
        relay.callers.pop().close()
        with losing_packets(relay.listener):
            await asyncio.sleep(0.1)
            await gateway.place("k", **relay.order)
            await reaches(gateway, "sent")
            await asyncio.sleep(0.2)
            await gateway.halt()
        await until(lambda: relay.callers)
        await asyncio.sleep(0.3)
        assert (relay.count("create"), (await gateway.get("k")).status) == (0, "queued")
        await gateway.resume()
        assert (await gateway.wait("k", "ack", 30)).status == "open"
        await gateway.halt()
        await gateway.cancel("k")
        assert (await gateway.wait("k", timeout=30)).status == "canceled"
    assert relay.count("create") == 1


@linux_only
async def test_an_order_that_goes_stale_while_connecting_sends_no_byte(tmp_path):
    async with trading(tmp_path) as (gateway, relay):
        relay.callers.pop().close()
        with losing_packets(relay.listener):
            await asyncio.sleep(0.1)
            await gateway.place("k", **relay.order, max_age=0.5)
            await reaches(gateway, "sent")
            await asyncio.sleep(0.2)
        assert (await gateway.wait("k", timeout=30)).status == "not_placed"
    assert relay.callers and relay.count("create") == 0


@linux_only
async def test_the_kernel_does_not_retransmit_an_order_after_its_max_age(tmp_path):
    async with trading(tmp_path) as (gateway, relay):
        with losing_packets(relay.callers[-1].get_extra_info("socket")):
            await gateway.place("k", **relay.order, max_age=1)
            await reaches(gateway, "sent")
            await asyncio.sleep(1.1)
        await asyncio.sleep(1.2)  # past the next retransmission
        assert (relay.count("create"), (await gateway.get("k")).status) == (0, "in_doubt")


@pytest.mark.parametrize("step", ["connect_tcp", "send_request_headers", "send_request_body"])
async def test_no_order_leaves_unchecked_if_httpx_renames_a_step(tmp_path, monkeypatch, step):
    trace = httpcore._trace.Trace.atrace
    monkeypatch.setattr(
        httpcore._trace.Trace,
        "atrace",
        lambda self, name, details: trace(self, name.replace(step, "other"), details),
    )
    async with trading(tmp_path) as (gateway, relay):
        await gateway.place("k", **relay.order)
        order = await gateway.wait("k", "ack", 30)
    assert (relay.count("create"), order.status) == (0, "not_placed")
    assert "httpx" in order.reason
