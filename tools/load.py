"""Callers that trade while faults strike, a venue behind a proxy, and the evidence of both."""

import asyncio
import itertools
import math
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from typing import Any

from msgspec import structs

import fixsafe
from fixsafe import sim
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Message
from tools.audit import LOT, Evidence, Streamed, arrivals, is_settled
from tools.launch import PATIENCE

RESTING_MAX = 30
SYMBOLS = [f"S{number}" for number in range(20)] + ["REJECT"]


class Load:
    cut_chance = 0.0  # of each piece that the proxy reads

    def __init__(self, seed: int, lookup: str) -> None:
        self.seen = Evidence(lookup)
        self.rng = random.Random(seed)
        self.has_faults = False
        self.numbers = itertools.count(1)
        self.resting: dict[str, sim.Order] = {}
        rules = sim.Rules(lookup=lookup, forgets_at_midnight=False, rejects_have_order_id=True)
        venue = sim.Venue(rules, record=False)
        self.server = sim.Server(venue, observe=self.note_resting)
        self.connected = asyncio.Event()

    # The network

    async def proxy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.connected.set()
        from_venue, to_venue = await asyncio.open_connection("127.0.0.1", self.server.port)
        await asyncio.gather(
            self.pipe(reader, to_venue, self.note_sent),
            self.pipe(from_venue, writer, self.note_reply),
        )

    async def pipe(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, note: Callable
    ) -> None:
        framer = Framer()
        with suppress(ConnectionError):
            while data := await source.read(1 << 16):
                for message in framer.feed(data):
                    note(message)
                if self.has_faults and self.rng.random() < self.cut_chance:
                    sink.write(data[: self.rng.randrange(len(data))])
                    self.seen.counts["cut connections"] += 1
                    break
                if not sink.is_closing():
                    sink.write(data)
        sink.close()

    def note_sent(self, message: object) -> None:
        if not isinstance(message, Message):
            self.seen.faults_seen.append(f"the gateway sent a garbled message: {message}")
        elif message.type in ("D", "F", "G"):
            if message.get(tags.POSS_RESEND) == "Y":
                self.seen.counts[f"resends of 35={message.type}"] += 1
            else:
                self.seen.wire_ids.append(int(message.values[tags.CL_ORD_ID]))

    def note_reply(self, message: Message) -> None:
        if message.type == "9":
            self.seen.cancel_rejects.add(message.values[tags.CL_ORD_ID])

    # The venue

    def note_resting(self, outputs: list[sim.Output]) -> None:
        for order in (output.order for output in outputs if isinstance(output, sim.OrderChanged)):
            self.resting[order.order_id] = order
            if not order.is_open:
                del self.resting[order.order_id]

    def read_book(self) -> None:
        self.seen.book, self.seen.refusals = self.server.venue.orders, self.server.venue.refusals

    def server_of(self, order: sim.Order) -> Any:
        return self.server

    async def fill(self) -> None:
        while self.has_faults:
            await asyncio.sleep(0.02)
            for _ in range(max(len(self.resting) - RESTING_MAX, bool(self.resting))):
                order = self.rng.choice(list(self.resting.values()))
                qty = self.rng.choice([order.leaves_qty, math.ceil(order.leaves_qty / 3)])
                server = self.server_of(order)
                server.do(server.venue.fill, order, qty)

    # The callers

    async def trade(self, client: fixsafe.AsyncClient) -> None:
        rng, seen = self.rng, self.seen
        while self.has_faults:
            batch = [self.new_order() for _ in range(rng.randint(1, 5))]
            for order in await self.call(client.place_many, batch):
                if isinstance(order, Exception):
                    raise order
                seen.placed.add(order.key)
            fields = rng.choice(batch)
            key = fields.pop("key")
            with suppress(fixsafe.WrongState):  # it is final already
                if rng.random() < 0.5:
                    terms = {"qty": fields["qty"] + 100, "price": rng.choice([99, 101])}
                    await self.call(client.replace, key, key="r", **terms)
                    seen.replaced.add(key)
                if rng.random() < 0.4:
                    await self.call(client.cancel, key)
                    seen.canceled.add(key)
            if rng.random() < 0.3 and (await self.call(client.place, key, **fields)).created:
                seen.faults_seen.append(f"{key} was acknowledged, and then created again")
            await self.pause()

    async def pause(self) -> None:
        await asyncio.sleep(self.rng.uniform(0, 0.05))

    def new_order(self) -> dict[str, Any]:
        number, choose = next(self.numbers), self.rng.choice
        return {
            "key": f"k{number}",
            "symbol": choose(SYMBOLS),
            "side": choose(["buy", "sell"]),
            "qty": number * LOT + 100,
            "price": choose([99, 101]),  # one rests and one fills
            "max_age": choose([0.2, 30, 30, 30]),
        }

    async def call(self, method: Callable[..., Awaitable[Any]], *args: Any, **fields: Any) -> Any:
        return await method(*args, **fields)

    async def repeat(self, call: Callable[..., Awaitable[Any]], *args: Any, **fields: Any) -> Any:
        """The client's own back-off would sleep through most of a short life."""
        while True:
            with suppress(fixsafe.Unavailable):
                return await call(*args, **fields)
            self.seen.counts["repeated calls"] += 1
            await asyncio.sleep(self.rng.uniform(0.01, 0.05))

    # The end

    async def settle(self, client: fixsafe.AsyncClient) -> None:
        seen, deadline = self.seen, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.2)
            orders = await client.orders()  # a filled one too can have a replace in doubt
            self.read_book()
            arrived = arrivals(seen)
            if all(is_settled(order, seen.lookup, arrived) for order in orders):
                return

    async def collect(
        self, client: fixsafe.AsyncClient, following: Awaitable[None], **where: Any
    ) -> None:
        # The last order's fill comes behind all other reports, and ends the event streams.
        await client.place("k0", symbol="LAST", side="buy", qty=1, price=101, **where)
        await following
        await read_events(client, self.seen.stored_events)
        await self.read_orders(client)

    async def read_orders(self, client: fixsafe.AsyncClient) -> None:
        seen = self.seen
        seen.orders = {order.key: order for order in await client.orders()}
        for key in seen.replaced & seen.orders.keys():  # an order shows only its latest links
            seen.orders[key] = structs.replace(seen.orders[key], chain=await client.chain(key))
        seen.positions = await client.positions()
        self.read_book()


async def read_events(client: fixsafe.AsyncClient, found: list[Streamed]) -> None:
    async with aclosing(client.events()) as events:
        async for event in events:
            order, trades = event.order, tuple(event.trades or ())
            status, filled_qty = (order.status, order.filled_qty) if order else (None, None)
            found.append(Streamed(event.id, event.key, status, filled_qty, trades))
            if event.key == "k0" and order and order.reached("done"):
                return
