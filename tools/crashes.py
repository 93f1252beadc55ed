"""Kill the gateway under load, cut its connections, then audit it against the venue's book.

Each start is a fork that runs the installed package's `fixsafe run`, which saves the time of its
imports. The gateway has short waits and no venue facts. The venue is the simulator, which takes a
repeated ClOrdID once the first order has closed. It gives what recovery needs to end every doubt:
an order fills before the first kill, as a control, and a rejected order has an OrderID. Without
one, a reject that comes while a 35=H is unanswered leaves its order in doubt.
"""

import asyncio
import itertools
import math
import random
import signal
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
from msgspec import structs

import fixsafe
from fixsafe import Order, Position, sim
from fixsafe.orders.views import Trade
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Message
from tools.launch import PATIENCE, Site

CALLERS = 6
CUT_CHANCE = 0.03  # of each piece that the proxy reads
LIFE_SECONDS = (0.005, 0.05, 0.4, 0.6)  # a life after the first byte lasts up to one of these
RESTING_MAX = 30
LOT = 1000  # key k7 has a quantity from 7001 to 7999, which names it in the venue's book
SYMBOLS = [f"S{number}" for number in range(20)] + ["REJECT"]
UNPLACED = ("not_placed", "rejected")
UNSETTLED = ("queued", "sent", "in_doubt")
SETTINGS = "reconnect = 0.01\nrecovery = {ack_timeout = 1, settle = 0.1}"


class Streamed(NamedTuple):
    """What the audit keeps of an event."""

    id: int
    key: str | None
    status: str | None
    filled_qty: Decimal | None = None
    trades: tuple[Trade, ...] = ()


@dataclass
class Evidence:
    lookup: str  # which orders the venue's status replies see
    counts: Counter[str] = field(default_factory=Counter)
    faults_seen: list[str] = field(default_factory=list)  # seen while it ran
    # What the callers were told
    placed: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    canceled: set[str] = field(default_factory=set)
    live_events: list[Streamed] = field(default_factory=list)
    # What the gateway says at the end
    orders: dict[str, Order] = field(default_factory=dict)
    positions: list[Position] = field(default_factory=list)
    stored_events: list[Streamed] = field(default_factory=list)
    # What the proxy and the venue saw
    wire_ids: list[int] = field(default_factory=list)  # but for resends
    cancel_rejects: set[str] = field(default_factory=set)  # the ClOrdID of each 35=9
    book: list[sim.Order] = field(default_factory=list)
    refusals: list[sim.Order] = field(default_factory=list)


def key_of(order: sim.Order) -> str:
    return f"k{order.terms.qty // LOT}"


def audit(seen: Evidence) -> Iterator[str]:
    yield from seen.faults_seen
    for key, count in Counter(map(key_of, seen.book)).items():
        if count > 1:
            yield f"{key} made {count} orders at the venue"
    book = {key_of(order): order for order in seen.book}
    for key in (seen.placed | book.keys()) - seen.orders.keys():
        yield f"{key} is lost"
    rejected, arrived = set(map(key_of, seen.refusals)), arrivals(seen)
    for key, order in seen.orders.items():
        if not is_settled(order, seen.lookup, arrived):
            pending = order.pending or "nothing"
            yield f"{key} is left {order.status}, with {pending} pending: {order.reason}"
        yield from (f"{key} {fault}" for fault in audit_order(order, book.get(key), seen))
    yield from audit_trades(seen.live_events, book)
    for _, key, status, *_ in seen.live_events:  # a verdict that was taken back is false too
        if status in UNPLACED and (key in book or (status == "rejected" and key not in rejected)):
            yield f"{key} was falsely called {status}"

    net: dict[str, Decimal] = defaultdict(Decimal)
    for theirs in seen.book:
        net[theirs.terms.symbol] += theirs.filled_qty * (1 if theirs.terms.side == "buy" else -1)
    for position in seen.positions:
        net[position.symbol] -= position.net_qty
    yield from (f"the position in {symbol} is off by {qty}" for symbol, qty in net.items() if qty)

    for earlier, later in itertools.pairwise(seen.wire_ids):
        if later <= earlier:
            yield f"ClOrdID {later} left after {earlier}"
    if [event[0] for event in seen.live_events] != list(range(1, len(seen.live_events) + 1)):
        yield "the events are not numbered without gaps"
    if seen.live_events != seen.stored_events:
        yield "the stored events differ from those that were streamed"


def arrivals(seen: Evidence) -> set[str]:
    """The keys and the ClOrdIDs of all that the venue has acted on."""
    orders = (*seen.book, *seen.refusals)
    return seen.cancel_rejects.union(map(key_of, orders), *(order.chain for order in orders))


def is_settled(order: Order, lookup: str, arrived: set[str]) -> bool:
    """To a lookup of open orders, a request that never arrived looks like one that has filled."""
    if lookup == "open" and order.status == "in_doubt":
        return order.key not in arrived
    if lookup == "open" and order.status == "filled" and order.pending:
        # The replace would have raised its quantity, so a cancel stands too.
        replaces = (link for link in order.chain if link.kind == "replace")
        return any(link.status == "in_doubt" and link.cl_ord_id not in arrived for link in replaces)
    return order.status not in UNSETTLED and not order.pending


def audit_trades(events: list[Streamed], book: dict[str, sim.Order]) -> Iterator[str]:
    """A program that books each trade has the order's total at once, and the venue's at the end."""
    booked: dict[str, Counter] = defaultdict(Counter)  # by key, then by ExecID and price
    for event in filter(lambda event: event.key, events):
        for trade in event.trades:
            lot = (trade.exec_id, trade.price) if trade.exec_id else "inferred"
            booked[event.key][lot] += trade.qty
        if (total := booked[event.key].total()) != event.filled_qty:
            yield f"{event.key} has trades for {total} at event {event.id}, not {event.filled_qty}"
    for key in booked.keys() | book.keys():
        fills = book[key].fills if key in book else ()
        theirs = Counter({(fill.exec_id, fill.price): fill.qty for fill in fills})
        if booked[key] != theirs:
            yield f"{key} has trades {dict(booked[key])}, and at the venue {dict(theirs)}"


def audit_order(ours: Order, theirs: sim.Order | None, seen: Evidence) -> Iterator[str]:
    if ours.key in seen.replaced and "replace" not in (link.kind for link in ours.chain):
        yield "has lost its replace"
    if theirs is None:
        if ours.status not in (*UNSETTLED, *UNPLACED, "canceled") or ours.filled_qty:
            yield f"is {ours.status}, and the venue never had it"
        return
    if ours.key in seen.canceled and theirs.is_open:
        yield "is still open at the venue after its cancel"
    for what, our, their in (
        ("status", ours.status, theirs.state),
        ("terms", (ours.qty, ours.price), (theirs.terms.qty, theirs.terms.price)),
        ("filled quantity", ours.filled_qty, theirs.filled_qty),
        ("fills", fills_of(ours), fills_of(theirs)),
    ):
        if our != their:
            yield f"has {what} {our}, and at the venue {their}"


def fills_of(order: Order | sim.Order) -> list[tuple[str, Decimal, Decimal | None]]:
    return sorted((fill.exec_id or "inferred", fill.qty, fill.price) for fill in order.fills)


class CrashRun:
    def __init__(self, folder: Path, seed: int, engine: str, lookup: str) -> None:
        self.folder, self.engine = folder, engine
        self.seen = Evidence(lookup)
        self.rng = random.Random(seed)
        self.has_faults = False
        self.numbers = itertools.count(1)
        self.resting: dict[str, sim.Order] = {}
        venue = sim.Venue(sim.Rules(lookup=lookup, rejects_have_order_id=True), record=False)
        self.server = sim.Server(venue, observe=self.note_resting)
        self.connected = asyncio.Event()
        self.gateway: BaseProcess | None = None

    async def run(self, kills: int) -> Evidence:
        async with self.server, await asyncio.start_server(self.proxy, "127.0.0.1") as proxy:
            port = proxy.sockets[0].getsockname()[1]
            self.site = Site(self.folder, port, engine=self.engine, settings=SETTINGS)
            await self.kill_under_load(kills)
        return self.seen

    async def kill_under_load(self, kills: int) -> None:
        url, token = self.site.url, self.site.token
        async with (
            fixsafe.AsyncClient(url, token, retry_for=0) as no_retry,
            fixsafe.AsyncClient(url, token, retry_for=math.inf) as retrying,
            asyncio.TaskGroup() as tasks,
        ):
            following = tasks.create_task(read_events(retrying, self.seen.live_events))
            try:
                await self.fill_a_control(retrying)
                self.has_faults = True
                load = [tasks.create_task(self.trade(no_retry)) for _ in range(CALLERS)]
                load.append(tasks.create_task(self.fill()))
                for _ in range(kills):
                    await self.start_and_kill()
                self.has_faults = False
                self.start()
                async with asyncio.timeout(PATIENCE):
                    await asyncio.gather(*load)
                await self.settle(retrying)
                async with asyncio.timeout(PATIENCE * (1 + kills / 100)):
                    await self.collect(retrying, following)
            finally:
                await self.kill()

    # The gateway

    def start(self) -> None:
        self.connected.clear()
        self.gateway = self.site.fork()

    async def fill_a_control(self, client: fixsafe.AsyncClient) -> None:
        """Without an earlier fill, an order that never arrived would rightly stay in doubt."""
        self.start()
        async with asyncio.timeout(PATIENCE):
            key = f"k{next(self.numbers)}"
            await client.place(key, symbol="FIRST", side="buy", qty=LOT + 100, price=101)
            await client.wait(key)
        await self.kill()

    async def start_and_kill(self) -> None:
        self.start()
        if self.rng.random() < 0.9:  # the others die as they open the store
            with suppress(TimeoutError):
                await asyncio.wait_for(self.connected.wait(), PATIENCE)
        await asyncio.sleep(self.rng.uniform(0, self.rng.choice(LIFE_SECONDS)))
        await self.kill()
        self.seen.counts["kills"] += 1

    async def kill(self) -> None:
        gateway, self.gateway = self.gateway, None
        if gateway:
            gateway.kill()
            await asyncio.to_thread(gateway.join)
            if gateway.exitcode != -signal.SIGKILL:
                raise self.site.failure(f"exited with {gateway.exitcode}")
            gateway.close()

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
                if self.has_faults and self.rng.random() < CUT_CHANCE:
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

    async def fill(self) -> None:
        while self.has_faults:
            await asyncio.sleep(0.02)
            for _ in range(max(len(self.resting) - RESTING_MAX, bool(self.resting))):
                order = self.rng.choice(list(self.resting.values()))
                qty = self.rng.choice([order.leaves_qty, math.ceil(order.leaves_qty / 3)])
                self.server.do(self.server.venue.fill, order, qty)

    # The callers

    async def trade(self, client: fixsafe.AsyncClient) -> None:
        rng, seen = self.rng, self.seen
        while self.has_faults:
            batch = [self.new_order() for _ in range(rng.randint(1, 5))]
            for order in await self.repeat(client.place_many, batch):
                if isinstance(order, Exception):
                    raise order
                seen.placed.add(order.key)
            fields = rng.choice(batch)
            key = fields.pop("key")
            with suppress(fixsafe.WrongState):  # it is final already
                if rng.random() < 0.5:
                    terms = {"qty": fields["qty"] + 100, "price": rng.choice([99, 101])}
                    await self.repeat(client.replace, key, key="r", **terms)
                    seen.replaced.add(key)
                if rng.random() < 0.4:
                    await self.repeat(client.cancel, key)
                    seen.canceled.add(key)
            if rng.random() < 0.3 and (await self.repeat(client.place, key, **fields)).created:
                seen.faults_seen.append(f"{key} was acknowledged, and then created again")
            await asyncio.sleep(rng.uniform(0, 0.05))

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

    async def repeat(self, call: Callable[..., Awaitable[Any]], *args: Any, **fields: Any) -> Any:
        """The client's own back-off would sleep through most of a short life."""
        while True:
            with suppress(fixsafe.Unavailable):
                return await call(*args, **fields)
            self.seen.counts["repeated calls"] += 1
            await asyncio.sleep(self.rng.uniform(0.01, 0.05))

    # The end

    async def settle(self, client: fixsafe.AsyncClient) -> None:
        seen, venue, deadline = self.seen, self.server.venue, time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.2)
            orders = await client.orders()  # a filled one too can have a replace in doubt
            seen.book, seen.refusals = venue.orders, venue.refusals
            arrived = arrivals(seen)
            if all(is_settled(order, seen.lookup, arrived) for order in orders):
                return

    async def collect(self, client: fixsafe.AsyncClient, following: Awaitable[None]) -> None:
        # The last order's fill comes behind all other reports, and ends the event streams.
        await client.place("k0", symbol="LAST", side="buy", qty=1, price=101)
        await following
        seen, venue = self.seen, self.server.venue
        await read_events(client, seen.stored_events)
        seen.orders = {order.key: order for order in await client.orders()}
        for key in seen.replaced & seen.orders.keys():  # an order shows only its latest links
            seen.orders[key] = structs.replace(seen.orders[key], chain=await client.chain(key))
        seen.positions = await client.positions()
        seen.book, seen.refusals = venue.orders, venue.refusals


async def read_events(client: fixsafe.AsyncClient, found: list[Streamed]) -> None:
    async with aclosing(client.events()) as events:
        async for event in events:
            order, trades = event.order, tuple(event.trades or ())
            status, filled_qty = (order.status, order.filled_qty) if order else (None, None)
            found.append(Streamed(event.id, event.key, status, filled_qty, trades))
            if event.key == "k0" and order and order.reached("done"):
                return


def doubts(seen: Evidence) -> tuple[set[str], set[str]]:
    """The keys that were ever in doubt, and those of them that no longer are. Nobody resolves."""
    ever = {event.key for event in seen.live_events if event.status == "in_doubt"}
    return ever, {key for key in ever & seen.orders.keys() if seen.orders[key].reached("ack")}


def summarize(seen: Evidence) -> str:
    ever, ended = doubts(seen)
    counts = seen.counts | Counter(
        {
            "keys": len(seen.orders),
            "orders at the venue": len(seen.book),
            "fills": sum(len(order.fills) for order in seen.book),
            "trades": sum(len(event.trades) for event in seen.live_events),
            "replaces": len(seen.replaced),
            "cancels": len(seen.canceled),
            "events": len(seen.stored_events),
            "orders once in doubt": len(ever),
            "of those, ended by themselves": len(ended),
        }
    )
    statuses = Counter(f"ended {order.status}" for order in seen.orders.values())
    return "\n".join(f"{count:>10,} {name}" for name, count in (counts | statuses).items())


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(min=1), default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True, help="For the choices; timing still varies.")
@click.option("--engine", type=click.Choice(["native", "quickfix"]), default="native")
@click.option(
    "--lookup",
    type=click.Choice(["all", "open"]),
    default="all",
    show_default=True,
    help="What the venue's status replies see. With open, a request that it never got may stay in "
    "doubt.",
)
def main(kills: int, seed: int, engine: str, lookup: str) -> None:
    began = time.monotonic()
    with TemporaryDirectory(prefix="fixsafe-crashes-") as scratch:
        folder = Path(scratch)
        seen = asyncio.run(CrashRun(folder, seed, engine, lookup).run(kills))
        if faults := list(audit(seen)):
            click.echo(f"The store and the log are in {folder.rename(f'{folder}-failed')}")
    click.echo("\n".join([summarize(seen), *faults[:50]]))
    click.echo(f"{len(faults)} faults after {kills} kills, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
