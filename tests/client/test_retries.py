import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

import fixsafe
from fixsafe.client.link import AsyncLink, Feed
from fixsafe.orders.views import to_json
from tests.api.stack import FILLING, RESTING, until


class Proxy:
    """Passes requests on, and spoils the first answers: None swallows one, N cuts it at N bytes."""

    def __init__(self, port, cuts):
        self._port, self._cuts = port, list(cuts)
        self.connections = 0

    async def relay(self, from_client, to_client):
        self.connections += 1
        from_gateway, to_gateway = await asyncio.open_connection("127.0.0.1", self._port)
        requests = asyncio.create_task(self._copy(from_client, to_gateway))
        if not self._cuts:
            await self._copy(from_gateway, to_client)
        elif (cut := self._cuts.pop(0)) is None:
            await requests
        else:
            to_client.write((await from_gateway.readexactly(cut + 1))[:cut])
        to_client.close()
        await requests

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()


@asynccontextmanager
async def cutting(stack, *cuts):
    proxy = Proxy(stack.config.api.port, cuts)
    server = await asyncio.start_server(proxy.relay, "127.0.0.1", 0)
    proxy.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield proxy
    server.close()


async def test_lost_answers_make_one_order(stack, connect):
    async with cutting(stack, 0, 300, None) as proxy:
        client = connect(proxy.url, stack.token, timeout=1)
        order = await client.place("k", **FILLING)
    assert proxy.connections >= 4 and not order.created
    assert (await stack.gateway.wait("k")).filled_qty == 100
    assert len(stack.venue.orders) == 1


async def test_a_reset_is_not_repeated_once_it_may_have_arrived(stack, connect):
    async with cutting(stack, 0) as proxy:
        with pytest.raises(fixsafe.Unavailable, match="session list"):
            await connect(proxy.url, stack.token).reset("broker")
    assert proxy.connections == 1


async def test_retries_end_and_say_what_is_safe(stack, connect):
    await stack.stop()
    client = connect(stack.config, retry_for=0.2)
    with pytest.raises(fixsafe.Unavailable, match=r"outcome is unknown.*same key is safe"):
        await client.place("k", **RESTING)
    with pytest.raises(fixsafe.Unavailable, match="unaffected"):
        await client.wait("k")
    with pytest.raises(fixsafe.Unavailable, match="after=3"):
        await anext(client.events(3))


async def test_time_spent_retrying_counts_towards_max_age(stack, connect):
    await stack.stop()
    stack.configure(recovery={"max_age": 1})
    placing = asyncio.ensure_future(connect(stack.config).place("k", **RESTING))
    await asyncio.sleep(1.5)
    await stack.start()
    assert ((await placing).status, stack.venue.orders) == ("not_placed", [])


async def test_a_client_may_start_before_the_gateway_has_a_token(stack, connect):
    await stack.stop()
    (stack.config.data_dir / "token").unlink()
    placing = asyncio.ensure_future(connect(stack.config).place("k", **RESTING))
    await asyncio.wait([placing], timeout=0.2)
    await stack.start()
    assert (await placing).created


async def test_wait_and_events_go_on_across_a_restart(stack, connect):
    client, seen = connect(stack.config), []

    async def listen():
        async for event in client.events():
            seen.append(event)
            if event.order and event.order.status == "filled":
                return

    await client.place("k", **RESTING)
    both = asyncio.gather(client.wait("k"), listen())
    await until(lambda: any(event.order and event.order.status == "open" for event in seen))
    await stack.stop()
    stack.sim.do(stack.venue.fill, stack.venue.orders[0], 100)
    await stack.start()
    order, _ = await both
    assert order.status == "filled"
    assert [event.id for event in seen] == list(range(1, len(seen) + 1))


async def test_a_stream_that_is_cut_in_an_event_has_no_gap_or_repeat(stack, connect):
    await stack.gateway.place_many([FILLING | {"key": f"k{number}"} for number in range(20)])
    async with cutting(stack, 1000, 1500, 2000) as proxy:
        events = connect(proxy.url, stack.token).events()
        assert [(await anext(events)).id for _ in range(30)] == list(range(1, 31))
    assert proxy.connections == 4


async def test_a_venues_line_separators_do_not_split_an_event(stack):
    first = await anext(stack.gateway.events())
    event = fixsafe.Event(1, first.at, "session", "broker", "a\u2028b\x85c\r\n\ndata: d", False)
    feed = Feed(AsyncLink("http://127.0.0.1", "t", 1, 1), 0)
    data = b"data: %b\n\n" % to_json(event)
    assert [read for byte in data for read in feed.read(bytes([byte]))] == [event]


async def test_proxies_from_the_environment_never_see_the_token(stack, connect, monkeypatch):
    async with cutting(stack) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert await connect(stack.config).positions() == []
    assert proxy.connections == 0
