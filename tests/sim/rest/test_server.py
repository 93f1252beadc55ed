"""The mocks over HTTP, where a fault is something that happens to a connection."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from fixsafe.sim.rest import NAMES, RestServer, RestVenue
from tests.sim.rest.harness import Trader, ccxt, requests


@asynccontextmanager
async def serving(name="binance-spot"):
    async with RestServer(RestVenue(name)) as server:
        trader = Trader(server.venue, server.url)
        await asyncio.to_thread(trader.ex.load_markets)
        yield server, trader


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("name", NAMES)
async def test_a_blind_retry_after_a_fill(name):
    async with serving(name) as (server, t):
        server.venue.arm("reply-lost")
        with pytest.raises(ccxt.NetworkError):
            await asyncio.to_thread(t.buy, "101")
        assert (await asyncio.to_thread(t.find))["filled"] == 2
        if name == "bybit":
            with pytest.raises(ccxt.InvalidOrder, match="110072"):
                await asyncio.to_thread(t.buy, "101")
        else:
            await asyncio.to_thread(t.buy, "101")
    made = 1 if name in ("bybit", "coinbase-advanced") else 2
    assert [(o.cl_ord_id, o.state) for o in server.venue.orders] == [(t.id(), "filled")] * made


@pytest.mark.parametrize(
    ("fault", "error", "made"),
    [
        ("never-arrived", ccxt.NetworkError, 0),
        ("cut-off", ccxt.NetworkError, 1),
        ("http-500", ccxt.ExchangeNotAvailable, 1),
        ("rate-limited", ccxt.DDoSProtection, 0),
    ],
)
async def test_a_fault_that_raises(fault, error, made):
    async with serving() as (server, t):
        server.venue.arm(fault)
        with pytest.raises(error):
            await asyncio.to_thread(t.buy)
    assert (len(server.venue.orders), server.venue.requests[-1].fault) == (made, fault)


async def test_junk_is_an_order_without_an_id():
    async with serving() as (server, t):
        server.venue.arm("junk")
        assert (await asyncio.to_thread(t.buy))["id"] is None
    assert len(server.venue.orders) == 1


async def test_following_a_redirect_doubles_the_order():
    async with serving() as (server, t):
        server.venue.arm("redirect")
        await asyncio.to_thread(t.buy, "101")
    assert len(server.venue.orders) == 2


@pytest.mark.parametrize("drop", [True, False])
async def test_a_late_order_is_placed_after_its_client_has_gone(drop):
    async with serving("alpaca") as (server, t):
        server.venue.arm("late", delay=0.5, drop=drop)
        t.ex.timeout = 30_000 if drop else 100
        with pytest.raises(ccxt.NetworkError):
            await asyncio.to_thread(t.buy)
        await until(lambda: server.venue.orders)
    assert server.venue.orders[0].arrived_at - server.venue.requests[-1].at >= 0.49


async def test_a_slow_reply_delays_neither_the_order_nor_others_nor_the_exit():
    async with serving() as (server, t):
        server.venue.arm("slow", delay=1000)
        t.ex.timeout = 1_000_000
        buying = asyncio.create_task(asyncio.to_thread(t.buy))
        await until(lambda: server.venue.orders)
        server.do(server.venue.fill, t.id(), 1)
        assert (await asyncio.to_thread(Trader(server.venue, server.url).find))["filled"] == 1
        assert not buying.done()
    with pytest.raises(ccxt.NetworkError):
        await buying


async def test_the_harness_has_a_way_to_the_mock_only():
    async with serving() as (server, t):
        assert list(t.ex.session.adapters) == [f"{server.url}/"]
        with pytest.raises(requests.exceptions.InvalidSchema):
            t.ex.session.get_adapter("https://venue.invalid/")
