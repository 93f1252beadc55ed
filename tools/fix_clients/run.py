"""A run against the simulator, which keeps its book through a crash, and mishandles requests."""

import asyncio
import itertools
import shutil
import signal
import subprocess
import time
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import click

import fixsafe
from fixsafe.store.reader import open_reader
from tools.audit import fills_of, key_of
from tools.crashes import SETTINGS, CrashRun
from tools.fix_clients.application import Blotter, read_lines
from tools.fix_clients.audit import ClientEvidence, audit
from tools.launch import LOOPBACK, PATIENCE, ROOT, Site, module

FAULTS = ("kill_application", "reset_application", "crash_venue", "reset_venue", "correct_fills")
GATEWAY_FAULTS = ("kill_gateway", "reset_session", "reset_client")
ORDERS_PER_FAULT = 15
LATER_FILLS = 10  # orders that fill before one is corrected or busted
# The venue mishandles one in so many of each type of request.
MISHAPS = {"never-arrived": 211, "reply-lost": 199, "no-reply": 223}


class ClientRun(CrashRun):
    cut_chance = 0.002
    faults = FAULTS
    resend_seconds = 0.5  # the application's patience

    def __init__(self, folder: Path, seed: int, version: str, is_direct: bool) -> None:
        super().__init__(folder, seed, "native", "all")
        self.seen = ClientEvidence("all", is_direct=is_direct)
        self.version, self.blotter = version, Blotter()
        self.application: subprocess.Popen | None = None
        self.is_venue_up, self.busted = True, set[str]()

    async def run(self, orders: int, orders_per_fault: int = ORDERS_PER_FAULT) -> ClientEvidence:
        self.orders = orders
        async with AsyncExitStack() as stack:
            self.venue_port = await self.start_venue(stack)
            self.port = await self.open_proxy(stack, self.venue_port)
            if not self.seen.is_direct:
                await self.put_gateway_between(stack)
            self.messages = stack.enter_context((self.folder / "messages.jsonl").open("w+b"))
            stack.callback(self.end_application)
            self.start_application()
            self.begin_faults()
            stack.callback(asyncio.create_task(self.fill()).cancel)
            await self.strike_until_all_are_sent(orders_per_fault)
            self.end_faults()
            await self.await_agreement()
        self.seen.faults_seen += self.server.venue.violations
        return self.seen

    async def start_venue(self, stack: AsyncExitStack) -> int:
        """Returns its port."""
        return (await stack.enter_async_context(self.server)).port

    def begin_faults(self) -> None:
        for (kind, every), msg_type in itertools.product(MISHAPS.items(), "DFG"):
            self.server.venue.faults.arm(kind, every=every, on=msg_type)
        self.has_faults = True

    def end_faults(self) -> None:
        self.has_faults = False
        self.server.venue.faults.clear()

    async def put_gateway_between(self, stack: AsyncExitStack) -> None:
        self.site = Site(self.folder, self.port, settings=SETTINGS)
        self.port = await self.open_proxy(stack, self.site.add_client(version=self.version))
        self.api = fixsafe.AsyncClient(self.site.url, self.site.token, retry_for=PATIENCE)
        await stack.enter_async_context(self.api)
        stack.push_async_callback(self.kill)
        await self.fill_a_control(self.api)
        self.start()

    # The network

    async def open_proxy(self, stack: AsyncExitStack, port: int) -> int:
        proxy = await asyncio.start_server(partial(self.carry, port), LOOPBACK)
        return (await stack.enter_async_context(proxy)).sockets[0].getsockname()[1]

    async def carry(self, port: int, reader, writer) -> None:
        with suppress(ConnectionError, asyncio.CancelledError):
            if self.is_venue_up or port != self.venue_port:
                far_reader, far_writer = await asyncio.open_connection(LOOPBACK, port)
                await asyncio.gather(
                    self.pipe(reader, far_writer, bool), self.pipe(far_reader, writer, bool)
                )
        await asyncio.sleep(0.05)  # or the application would try again without a pause
        writer.close()

    # The application

    def start_application(self, reset: str = "N") -> None:
        given = self.folder, self.version, self.port, self.orders, self.rng.random(), reset
        command = module("tools.fix_clients.application", *given, self.resend_seconds)
        self.application = subprocess.Popen(command, cwd=ROOT)

    def end_application(self) -> None:
        application, self.application = self.application, None
        if application:
            application.kill()
            if application.wait() != -signal.SIGKILL:
                raise click.ClickException(f"the application exited with {application.returncode}")

    async def follow_application(self, is_far_enough) -> bool:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            for is_sent, fields in read_lines(self.messages):
                self.blotter.note(is_sent, fields)
                (self.seen.sent if is_sent else self.seen.heard).append(fields)
            if is_far_enough():
                return True
            await asyncio.sleep(0.02)
        return False

    async def await_orders(self, count: int) -> bool:
        if not (
            has_sent := await self.follow_application(lambda: len(self.blotter.orders) >= count)
        ):
            self.seen.faults_seen.append(f"it stalled, with {list(self.blotter.unanswered)} open")
        return has_sent

    # The faults

    async def strike_until_all_are_sent(self, orders_per_fault: int) -> None:
        """Without a gateway, the others' faults come as often."""
        kinds = self.faults + GATEWAY_FAULTS
        rounds = (self.rng.sample(kinds, len(kinds)) for _ in itertools.count())
        counts = range(orders_per_fault, self.orders, orders_per_fault)
        for count, fault in zip(counts, itertools.chain.from_iterable(rounds), strict=False):
            if not await self.await_orders(count):
                return
            if fault in self.faults or not self.seen.is_direct:
                self.seen.counts[fault.replace("_", " ")] += 1
                await getattr(self, fault)()
        await self.await_orders(self.orders)

    async def kill_application(self) -> None:
        self.end_application()
        self.start_application()

    async def reset_application(self) -> None:
        """Its FileStore is lost, so it asks for a reset at each Logon of this life."""
        self.end_application()
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        self.start_application(reset="Y")

    async def kill_gateway(self) -> None:
        await self.kill()
        self.start()

    async def reset_session(self) -> None:
        await self.repeat(self.api.reset, "venue")

    async def reset_client(self) -> None:
        """A person sets both sides to 1, so no Logon says so."""
        self.end_application()
        shutil.rmtree(self.folder / "store", ignore_errors=True)
        await self.repeat(self.api.reset, "oms")
        self.start_application()

    async def crash_venue(self, keep_numbers: bool = True) -> None:
        """As QuickFIX can, it forgets that it has read the last few messages."""
        self.is_venue_up, uncount = False, self.rng.randrange(4)
        self.server.do(self.server.venue.restart, keep_numbers=keep_numbers, uncount=uncount)
        await asyncio.sleep(self.rng.uniform(0, 0.3))
        self.is_venue_up = True

    async def reset_venue(self) -> None:
        """It loses its numbers, and every report that it has not delivered."""
        await self.crash_venue(keep_numbers=False)

    async def correct_fills(self) -> None:
        """It waits for the gateway, as a reset that lost these reports would leave no sign."""
        if not self.seen.is_direct:
            await self.await_round_trip()
        venue = self.server.venue
        filled = [order for order in venue.orders[1:] if order.state == "filled"]
        filled.sort(key=lambda order: order.changed_at)
        for order, is_bust in zip(
            filled[-LATER_FILLS - 2 : -LATER_FILLS], (False, True), strict=False
        ):
            if not (self.seen.is_direct or await self.has_same_fills(order)):
                continue
            if is_bust:
                self.busted.add(f"oms:{key_of(order)}")
                self.server.do(venue.bust, order)
            else:
                self.server.do(venue.correct, order, order.fills[-1].qty, "100.25")
            async with asyncio.timeout(PATIENCE):
                while not self.seen.is_direct and await self.has_same_fills(order):
                    await asyncio.sleep(0.02)

    async def await_round_trip(self) -> None:
        """An earlier reset takes effect only at the next Logon."""
        async with asyncio.timeout(PATIENCE):
            while True:
                with suppress(fixsafe.WrongState, fixsafe.WaitTimeout):
                    await self.api.test_request("venue")
                    return
                await asyncio.sleep(0.02)

    async def has_same_fills(self, theirs) -> bool:
        return fills_of(await self.api.get(f"oms:{key_of(theirs)}")) == fills_of(theirs)

    # The end

    async def await_agreement(self) -> None:
        """The application asks nothing more, so it has only what it was told unasked."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.5)
            await self.follow_application(lambda: True)
            self.read_book()
            if not self.seen.is_direct:
                self.seen.orders = {order.key: order for order in await self.api.orders()}
                await self.act_as_person()
            if not self.blotter.unanswered and (self.seen.is_direct or not any(audit(self.seen))):
                return

    async def act_as_person(self) -> None:
        """If its control is busted, nothing can show that an order never arrived."""
        unseen = self.seen.orders.keys() - {f"oms:{key_of(order)}" for order in self.seen.book}
        with open_reader(self.folder / "data") as reader:
            controls = {reader.by_key(key).number for key in self.busted}
            doubts = [one for one in map(reader.by_key, unseen) if one.status == "in_doubt"]
        for order in doubts:
            if any(attempt.control in controls for attempt in order.chain[0].unsettled):
                self.seen.counts["doubts that a person had to resolve"] += 1
                await self.api.resolve(order.key, status="not_placed", note="the venue's word")
