"""Kill the gateway under load, cut its connections, then audit it against the venue's book.

Each start is a fork that runs the installed package's `fixsafe run`, which saves the time of its
imports. The venue is the simulator with its least helpful rules: it takes a repeated ClOrdID once
the first order has closed, and cannot look a closed order up.
"""

import asyncio
import itertools
import math
import multiprocessing
import os
import random
import secrets
import signal
import socket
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
from typing import Any

import click

import fixsafe
from fixsafe import sim
from fixsafe.cli import main as fixsafe_command
from fixsafe.orders.views import Order, Position
from fixsafe.wire import tags
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Message

CALLERS = 6
CUT_CHANCE = 0.03  # of each piece that the proxy reads
LIFE_SECONDS = (0.005, 0.05, 0.4, 0.6)  # a life after the first byte lasts up to one of these
PATIENCE = 60
RESTING_MAX = 30
LOT = 1000  # key k7 has a quantity from 7001 to 7999, which names it in the venue's book
SYMBOLS = [f"S{number}" for number in range(20)] + ["REJECT"]
UNPLACED = ("not_placed", "rejected")
UNSETTLED = ("queued", "sent", "in_doubt")
PRELOADED = ["fixsafe.cli.run", "fixsafe.cli._daemon", "fixsafe.sim", "fixsafe.client.clients"]
CONFIG = """\
data_dir = "data"
api.listen = "127.0.0.1:{api_port}"
[sessions.venue]
profile = "fix44"
engine = "{engine}"
host = "127.0.0.1"
port = {venue_port}
tls = false
sender_comp_id = "CLIENT"
target_comp_id = "VENUE"
reconnect = 0.01
recovery = {{ack_timeout = 1, settle = 0.1}}
"""


@dataclass
class Evidence:
    counts: Counter[str] = field(default_factory=Counter)
    mishaps: list[str] = field(default_factory=list)  # seen while it ran
    # What the callers were told
    placed: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    canceled: set[str] = field(default_factory=set)
    live_events: list[tuple[int, str | None, str | None]] = field(default_factory=list)
    # What the gateway says at the end
    orders: dict[str, Order] = field(default_factory=dict)
    positions: list[Position] = field(default_factory=list)
    stored_events: list[tuple[int, str | None, str | None]] = field(default_factory=list)
    # What the proxy and the venue saw
    wire_ids: list[int] = field(default_factory=list)  # but for resends
    book: list[sim.Order] = field(default_factory=list)
    refusals: list[sim.Order] = field(default_factory=list)


def key_of(order: sim.Order) -> str:
    return f"k{order.terms.qty // LOT}"


def audit(seen: Evidence) -> Iterator[str]:
    yield from seen.mishaps
    for key, count in Counter(map(key_of, seen.book)).items():
        if count > 1:
            yield f"{key} made {count} orders at the venue"
    book = {key_of(order): order for order in seen.book}
    for key in (seen.placed | book.keys()) - seen.orders.keys():
        yield f"{key} is lost"
    for key, order in seen.orders.items():
        yield from (f"{key} {fault}" for fault in audit_order(order, book.get(key), seen))
    refused = set(map(key_of, seen.refusals))
    for _, key, status in seen.live_events:  # a verdict that was taken back later is false too
        if status in UNPLACED and (key in book or (status == "rejected" and key not in refused)):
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


def audit_order(ours: Order, theirs: sim.Order | None, seen: Evidence) -> Iterator[str]:
    if ours.status in UNSETTLED or ours.pending:
        yield f"is left {ours.status}, with {ours.pending or 'nothing'} pending: {ours.reason}"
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


def run_gateway(folder: Path, token: str) -> None:
    os.dup2(os.open(folder / "gateway.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ["FIXSAFE_TOKEN"] = token
    fixsafe_command(["run", str(folder / "fixsafe.toml")])


def free_port() -> int:
    """Below the ephemeral range, so that no outgoing connection takes it during a restart."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Trial:
    def __init__(self, folder: Path, seed: int, engine: str) -> None:
        self.folder, self.engine = folder, engine
        self.seen = Evidence()
        self.chance = random.Random(seed)
        self.stormy = True
        self.numbers = itertools.count(1)
        self.resting: dict[str, sim.Order] = {}
        self.server = sim.Server(sim.Venue(record=False), observe=self.note_resting)
        self.dialed = asyncio.Event()
        self.api_port, self.token = free_port(), secrets.token_hex()
        self.forks = multiprocessing.get_context("forkserver")
        self.forks.set_forkserver_preload(PRELOADED + ["quickfix"] * (engine == "quickfix"))
        self.gateway: BaseProcess | None = None

    async def run(self, kills: int) -> Evidence:
        url = f"http://127.0.0.1:{self.api_port}"
        async with (
            self.server,
            await asyncio.start_server(self.proxy, "127.0.0.1") as proxy,
            fixsafe.AsyncClient(url, self.token, retry_for=0) as hasty,
            fixsafe.AsyncClient(url, self.token, retry_for=math.inf) as patient,
            asyncio.TaskGroup() as tasks,
        ):
            ports = {"api_port": self.api_port, "venue_port": proxy.sockets[0].getsockname()[1]}
            (self.folder / "fixsafe.toml").write_text(CONFIG.format(engine=self.engine, **ports))
            load = [tasks.create_task(self.trade(hasty)) for _ in range(CALLERS)]
            load.append(tasks.create_task(self.fill()))
            following = tasks.create_task(read_events(patient, self.seen.live_events))
            try:
                for _ in range(kills):
                    await self.live_and_die()
                self.stormy = False
                self.start()
                async with asyncio.timeout(PATIENCE):
                    await asyncio.gather(*load)
                await self.settle(patient)
                async with asyncio.timeout(PATIENCE * (1 + kills / 100)):
                    await self.collect(patient, following)
            finally:
                await self.kill()
        return self.seen

    # The gateway

    def start(self) -> None:
        self.dialed.clear()
        self.gateway = self.forks.Process(target=run_gateway, args=(self.folder, self.token))
        self.gateway.start()

    async def live_and_die(self) -> None:
        self.start()
        if self.chance.random() < 0.9:  # the others die as they open the store
            with suppress(TimeoutError):
                await asyncio.wait_for(self.dialed.wait(), PATIENCE)
        await asyncio.sleep(self.chance.uniform(0, self.chance.choice(LIFE_SECONDS)))
        await self.kill()
        self.seen.counts["kills"] += 1

    async def kill(self) -> None:
        gateway, self.gateway = self.gateway, None
        if gateway:
            gateway.kill()
            await asyncio.to_thread(gateway.join)
            if gateway.exitcode != -signal.SIGKILL:
                last_words = (self.folder / "gateway.log").read_text()[-2000:]
                raise RuntimeError(f"the gateway exited with {gateway.exitcode}:\n{last_words}")
            gateway.close()

    # The network

    async def proxy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.dialed.set()
        from_venue, to_venue = await asyncio.open_connection("127.0.0.1", self.server.port)
        await asyncio.gather(self.pipe(reader, to_venue, Framer()), self.pipe(from_venue, writer))

    async def pipe(
        self, source: asyncio.StreamReader, sink: asyncio.StreamWriter, framer: Framer | None = None
    ) -> None:
        with suppress(ConnectionError):
            while data := await source.read(1 << 16):
                for message in framer.feed(data) if framer else ():
                    self.note_sent(message)
                if self.stormy and self.chance.random() < CUT_CHANCE:
                    sink.write(data[: self.chance.randrange(len(data))])
                    self.seen.counts["cut connections"] += 1
                    break
                if not sink.is_closing():
                    sink.write(data)
        sink.close()

    def note_sent(self, message: object) -> None:
        if not isinstance(message, Message):
            self.seen.mishaps.append(f"the gateway sent a garbled message: {message}")
        elif message.type in ("D", "F", "G"):
            if message.get(tags.POSS_RESEND) == "Y":
                self.seen.counts["resends"] += 1
            else:
                self.seen.wire_ids.append(int(message.values[tags.CL_ORD_ID]))

    # The venue

    def note_resting(self, outputs: list[sim.Output]) -> None:
        for order in (output.order for output in outputs if isinstance(output, sim.Booked)):
            self.resting[order.order_id] = order
            if not order.is_open:
                del self.resting[order.order_id]

    async def fill(self) -> None:
        while self.stormy:
            await asyncio.sleep(0.02)
            for _ in range(max(len(self.resting) - RESTING_MAX, bool(self.resting))):
                order = self.chance.choice(list(self.resting.values()))
                qty = self.chance.choice([order.leaves_qty, math.ceil(order.leaves_qty / 3)])
                self.server.do(self.server.venue.fill, order, qty)

    # The callers

    async def trade(self, client: fixsafe.AsyncClient) -> None:
        chance, seen = self.chance, self.seen
        while self.stormy:
            batch = [self.new_order() for _ in range(chance.randint(1, 5))]
            for order in await self.insist(client.place_many, batch):
                if isinstance(order, Exception):
                    raise order
                seen.placed.add(order.key)
            fields = chance.choice(batch)
            key = fields.pop("key")
            with suppress(fixsafe.WrongState):  # it is final already
                if chance.random() < 0.5:
                    terms = {"qty": fields["qty"] + 100, "price": chance.choice([99, 101])}
                    await self.insist(client.replace, key, key="r", **terms)
                    seen.replaced.add(key)
                if chance.random() < 0.4:
                    await self.insist(client.cancel, key)
                    seen.canceled.add(key)
            if chance.random() < 0.3 and (await self.insist(client.place, key, **fields)).created:
                seen.mishaps.append(f"{key} was acknowledged, and then created again")
            await asyncio.sleep(chance.uniform(0, 0.05))

    def new_order(self) -> dict[str, Any]:
        number, choose = next(self.numbers), self.chance.choice
        return {
            "key": f"k{number}",
            "symbol": choose(SYMBOLS),
            "side": choose(["buy", "sell"]),
            "qty": number * LOT + 100,
            "price": choose([99, 101]),  # one rests and one fills
            "max_age": choose([0.2, 30, 30, 30]),
        }

    async def insist(self, call: Callable[..., Awaitable[Any]], *args: Any, **fields: Any) -> Any:
        """The client's own back-off would sleep through most of a short life."""
        while True:
            with suppress(fixsafe.Unavailable):
                return await call(*args, **fields)
            self.seen.counts["repeated calls"] += 1
            await asyncio.sleep(self.chance.uniform(0.01, 0.05))

    # The end

    async def settle(self, client: fixsafe.AsyncClient) -> None:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.2)
            statuses = (*UNSETTLED, "open", "partially_filled")
            orders = [one for status in statuses for one in await client.orders(status=status)]
            if all(order.reached("ack") for order in orders):
                return

    async def collect(self, client: fixsafe.AsyncClient, following: Awaitable[None]) -> None:
        # The last order's fill comes behind all other reports, and ends the event streams.
        await client.place("k0", symbol="LAST", side="buy", qty=1, price=101)
        await following
        seen, venue = self.seen, self.server.venue
        await read_events(client, seen.stored_events)
        seen.orders = {order.key: order for order in await client.orders()}
        seen.positions = await client.positions()
        seen.book, seen.refusals = venue.orders, venue.refusals


async def read_events(client: fixsafe.AsyncClient, found: list[Any]) -> None:
    async with aclosing(client.events()) as events:
        async for event in events:
            found.append((event.id, event.key, event.order and event.order.status))
            if event.key == "k0" and event.order and event.order.reached("done"):
                return


def summarize(seen: Evidence) -> str:
    counts = seen.counts | Counter(
        {
            "keys": len(seen.orders),
            "orders at the venue": len(seen.book),
            "fills": sum(len(order.fills) for order in seen.book),
            "replaces": len(seen.replaced),
            "cancels": len(seen.canceled),
            "events": len(seen.stored_events),
            "orders once in doubt": len({k for _, k, s in seen.live_events if s == "in_doubt"}),
        }
    )
    statuses = Counter(f"ended {order.status}" for order in seen.orders.values())
    return "\n".join(f"{count:>10,} {name}" for name, count in (counts | statuses).items())


@click.command(help=__doc__)
@click.option("--kills", type=click.IntRange(min=1), default=1000, show_default=True)
@click.option("--seed", default=1, show_default=True, help="For the choices; timing still varies.")
@click.option("--engine", type=click.Choice(["native", "quickfix"]), default="native")
def main(kills: int, seed: int, engine: str) -> None:
    began = time.monotonic()
    with TemporaryDirectory(prefix="fixsafe-crashes-") as scratch:
        folder = Path(scratch)
        seen = asyncio.run(Trial(folder, seed, engine).run(kills))
        if faults := list(audit(seen)):
            click.echo(f"The store and the log are in {folder.rename(f'{folder}-failed')}")
    click.echo("\n".join([summarize(seen), *faults[:50]]))
    click.echo(f"{len(faults)} faults after {kills} kills, in {time.monotonic() - began:.0f} s")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
