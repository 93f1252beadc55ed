"""The daemon in a crowd: a large recovery, many sessions, and more orders than it will queue."""

import asyncio
import time
from contextlib import asynccontextmanager
from itertools import pairwise

from fixsafe import AsyncClient, Overloaded
from fixsafe.config.loading import load_config
from fixsafe.orders.manager import QUEUED_MAX
from fixsafe.sim import Rules, Server, Venue
from fixsafe.store.reader import open_reader
from tools.bench.site import ORDER, own_megabytes, scratch
from tools.launch import PATIENCE, Site

BATCH = 1000


@asynccontextmanager
async def against_simulator(folder, names, settings=""):
    async with Server(Venue(Rules(fills="none"), record=False)) as server:
        with scratch(folder) as path:
            site = Site(path, server.port, names, settings=settings)
            async with (
                site.async_daemon() as daemon,
                AsyncClient(site.url, site.token, timeout=PATIENCE) as client,
            ):
                yield server, site, daemon, client


async def place_all(client, orders):
    results = []
    for start in range(0, len(orders), BATCH):
        results += await client.place_many(orders[start : start + BATCH])
    return results


async def recovery(folder, working, fills_each):
    """The venue fills every order in parts while the link is down, then resends it all."""
    async with against_simulator(folder, ["venue"], "heartbeat = 1") as (server, site, _, client):
        keys = [f"k{number}" for number in range(working)]
        await place_all(client, [{"key": key, **ORDER} for key in keys])
        await client.wait(keys[-1], until="ack")
        await client.logout("venue")
        for order in server.venue.orders * fills_each:
            server.do(server.venue.fill, order.order_id, 1)
        with open_reader(load_config(site.config).data_dir) as reader:
            start = reader.position()
            logon = asyncio.create_task(client.logon("venue"))
            while (await client.sessions())[0].state not in ("recovering", "ready"):
                await asyncio.sleep(0.01)
            began, asked = time.monotonic(), []
            while (
                not asked
                or (await client.get(keys[-1])).filled_qty < fills_each
                or time.monotonic() < began + 3
            ):
                asked.append(time.time())
                await client.cancel(keys[len(asked)])
                await asyncio.sleep(0.25)
            await logon
            last = await client.wait(keys[len(asked)])
            sent = [logged for logged in reader.messages(after=start) if logged.direction == "out"]
        (position,) = await client.positions()
    times = [logged.at.timestamp() for logged in sent]
    cancels = [logged.at.timestamp() for logged in sent if b"\x0135=F\x01" in logged.data]
    delays = [min(at for at in cancels if at >= moment) - moment for moment in asked]
    logons = sum(b"\x0135=A\x01" in logged.data for logged in sent)
    print(f"{working:,} working orders, {working * fills_each:,} messages resent, heartbeat 1 s")
    print(f"  fills counted: {position.net_qty:,}; logons: {logons}")
    print(f"  longest silence of ours: {max(b - a for a, b in pairwise(times)):.2f} s")
    print(f"  slowest of {len(asked)} cancels to leave: {max(delays):.2f} s; last: {last.status}")


async def sessions(folder, count, each):
    names = [f"s{number}" for number in range(count)]
    async with against_simulator(folder, names) as (server, _, daemon, client):
        orders = [
            {"key": f"{name}-{n}", "session": name, **ORDER} for n in range(each) for name in names
        ]
        idle, began = own_megabytes(daemon), time.perf_counter()
        await place_all(client, orders)
        for order in orders[-count:]:
            await client.wait(order["key"], until="ack")
        seconds = time.perf_counter() - began
        ready = sum(session.state == "ready" for session in await client.sessions())
    print(f"{ready} of {count} sessions ready, in {idle:.0f} MB")
    print(
        f"  {len(server.venue.orders):,} of {len(orders):,} orders at the venue in {seconds:.1f} s"
    )


async def overload(folder):
    """With the session logged out, nothing leaves the queue."""
    async with against_simulator(folder, ["venue"]) as (server, _, _, client):
        await client.logout("venue")
        orders = [{"key": f"k{n}", "max_age": 600, **ORDER} for n in range(QUEUED_MAX + BATCH)]
        results = await place_all(client, orders)
        began = time.perf_counter()
        (refusal,) = await client.place_many([{"key": "one-more", **ORDER}])
        milliseconds = (time.perf_counter() - began) * 1000
        taken = [order for order in results if not isinstance(order, Overloaded)]
        await client.logon("venue")
        await client.wait(taken[-1].key, until="ack")
    print(f"{len(taken):,} of {len(orders):,} taken; then {refusal.code} in {milliseconds:.0f} ms")
    print(f"  {len(server.venue.orders):,} at the venue after the logon")
