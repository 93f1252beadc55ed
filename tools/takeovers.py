"""Make a cluster's nodes take over from each other under load, then audit it against the venues.

Each of two nodes runs `fixsafe run` in a network namespace of its own, with a FIX session and a
REST session. Outside are the simulator, its mock of OKX, PostgreSQL with a synchronous replica, and
callers whose clients have both addresses. It needs Linux, and root.
"""

import asyncio
import itertools
import secrets
import shutil
import signal
import ssl
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import click
import trustme
from msgspec import structs

import fixsafe
from fixsafe.sim.rest import RestServer, RestVenue
from tools import namespaces
from tools.audit import audit, audit_order, is_settled, key_of, summarize
from tools.cluster import Database, Node
from tools.launch import PATIENCE
from tools.load import Load, read_events
from tools.namespaces import DATABASE, VENUE

FAULTS = ("kill", "freeze", "cut", "crash", "failover", "handover")
ASYNC_CALLERS = 3  # and one that blocks
REST_SHARE = 0.15  # of the orders
MARKET, SYMBOL = "BTC-USDT", "BTC/USDT"  # as the mock and as ccxt name it
FIX_SETTINGS = "heartbeat = 1\nreconnect = 0.1\nrecovery = {ack_timeout = 1, settle = 0.1}"
REST_SESSION = """\
[sessions.rest]
profile = "okx-rest"
url = "https://{host}:{port}"
username = "{apiKey}"
password = "env:REST_SECRET"
passphrase = "env:REST_PASSPHRASE"
reconnect = 0.1
recovery = {{ack_timeout = 1, settle = 0.5}}
[sessions.rest.venue]
lag = 0
poll = 0.2
request_expiry = 2
rate_limits = [[1000, 1]]
read_limits = [[1000, 1]]
order_limits = [[1000, 1]]
"""


class TwoLeaders(Exception):
    pass


class TakeoverRun(Load):
    def __init__(self, folder, machines, seed, lease, has_fence):
        super().__init__(seed, "all")
        self.folder, self.lease, self.token = folder, lease, secrets.token_hex()
        self.nodes = [
            Node(folder / name, machine, has_fence)
            for name, machine in zip("ab", machines, strict=True)
        ]
        self.rest = RestServer(RestVenue("okx", record=False), observe=self.note_resting)
        self.rest.venue.arm("late", every=10, delay=0.1)  # so that faults find requests under way
        self.busy = asyncio.Event()
        self.term, self.leader = 0, None  # the latest to have said that it leads
        self.seconds = defaultdict(list)  # by fault: until an order is taken, and acknowledged

    async def run(self, takeovers, faults):
        async with AsyncExitStack() as stack:
            self.database = Database(stack)
            await self.configure(stack)
            for node in self.nodes:
                stack.callback(node.kill)
            clients = [await stack.enter_async_context(self.client()) for _ in range(ASYNC_CALLERS)]
            blocking = stack.enter_context(self.client(kind=fixsafe.Client))
            reader = await stack.enter_async_context(self.client(timeout=10))
            tasks = await stack.enter_async_context(asyncio.TaskGroup())
            for node in self.nodes:
                node.start()
            following = tasks.create_task(self.noting(read_events(reader, self.seen.live_events)))
            load = []
            async with self.noting_breakdown():
                leader, _ = await self.find_roles()
                controls, _ = await self.take(self.nodes)
                self.has_faults = True
                load.append(tasks.create_task(self.fill()))
                await self.await_venues(leader, controls, "done")  # a control must have filled
                load += [tasks.create_task(self.keep_trading(one)) for one in clients]
                load.append(tasks.create_task(self.keep_trading(in_threads(blocking))))
                await self.strike_until(takeovers, faults)
            self.has_faults = False
            await asyncio.gather(*load)
            await self.finish(reader, following)
        for node in self.nodes:
            self.seen.faults_seen += node.damage()
        return self.seen

    @asynccontextmanager
    async def noting_breakdown(self):
        """It ends the strikes, but not the run: the venues' books matter most then."""
        try:
            yield
        except TwoLeaders as error:
            self.seen.faults_seen.append(f"a node still leads after term {self.term} has begun")
            await asyncio.sleep(2)  # for the harm that it does
            error.args[0].kill()
        except TimeoutError:
            self.seen.faults_seen.append(f"the cluster was out of service for {PATIENCE} s")
        except (click.ClickException, fixsafe.FixsafeError) as error:
            self.seen.faults_seen.append(f"the strikes ended early: {error}")

    async def configure(self, stack):
        certificate, tls = make_certificate(self.folder)
        servers = (self.server, self.rest, await asyncio.start_server(self.proxy, VENUE))
        servers += (await asyncio.start_server(self.rest_proxy, VENUE, ssl=tls),)
        for server in servers:
            await stack.enter_async_context(server)
        fix_port, rest_port = (one.sockets[0].getsockname()[1] for one in servers[2:])
        keys = self.rest.venue.credentials
        for node in self.nodes:
            node.add_session("fix", fix_port, FIX_SETTINGS, VENUE)
            node.configure(REST_SESSION.format(host=VENUE, port=rest_port, **keys))
            node.join_cluster(self.database.dsn, self.token, self.lease)
            node.environment |= {"REST_SECRET": keys["secret"], "REST_PASSPHRASE": keys["password"]}
            node.environment["SSL_CERT_FILE"] = str(certificate)

    def client(self, nodes=None, kind=fixsafe.AsyncClient, **options):
        """With the default timeout, every call would just outwait a frozen node."""
        urls = list(dict.fromkeys(node.url for node in nodes or self.nodes))
        return kind(urls, self.token, **{"timeout": self.lease} | options)

    # The nodes

    async def find_roles(self):
        """The leader, and the standby once it follows closely."""
        async with asyncio.timeout(PATIENCE):
            while True:
                infos = {node: await self.ask_role(node) for node in self.nodes}
                for leader, standby in itertools.permutations(self.nodes):
                    own, other = infos[leader], infos[standby]
                    is_followed = other.get("leader") == leader.url and other["behind"] < 500
                    if own.get("role") == "leader" and is_followed:
                        return leader, standby
                await asyncio.sleep(0.05)

    async def ask_role(self, node):
        node.check_alive()
        info = await asyncio.to_thread(node.cluster_info)
        if info.get("role") == "leader":
            if info["term"] < self.term or (info["term"] == self.term and node is not self.leader):
                raise TwoLeaders(node)
            self.term, self.leader = info["term"], node
        return info

    # The faults. Each lasts until its block has ended.

    async def strike_until(self, takeovers, faults):
        counts, rounds = (
            self.seen.counts,
            (self.rng.sample(faults, len(faults)) for _ in iter(int, 1)),
        )
        leader, standby = await self.find_roles()
        for fault in itertools.chain.from_iterable(rounds):
            self.busy.set()
            await asyncio.sleep(self.rng.uniform(0, 0.3))
            term, seconds = self.term, await self.strike(fault, leader, standby)
            before, (leader, standby) = leader, await self.find_roles()
            counts[f"times {fault}"] += 1
            if self.term == term:
                counts["faults that the leader outlasted"] += 1
                continue
            self.seconds[fault].append(seconds)
            counts["takeovers"] += 1
            counts["of those, by the other node"] += leader is not before
            if counts["takeovers"] % 25 == 0:
                click.echo(f"{counts['takeovers']} takeovers", err=True)
            if counts["takeovers"] == takeovers:
                return

    async def strike(self, fault, leader, standby):
        takers = self.nodes if fault in ("crash", "failover") else [standby]
        async with getattr(self, fault)(leader) as struck_at:
            self.busy.clear()
            orders, taken_at = await self.take(takers)
            await self.ask_role(standby)
            acknowledged = asyncio.create_task(self.await_venues(standby, orders, "ack"))
            if self.rng.random() < 0.5:  # or the old leader is back before the new one's Logon
                await acknowledged
        try:
            async with self.client([leader, standby]) as restarted:  # it asks the old leader first
                await self.noting(self.place_again(restarted, orders))
            await self.ask_role(leader)
            return taken_at - struck_at, await acknowledged - struck_at
        finally:
            acknowledged.cancel()

    @asynccontextmanager
    async def kill(self, node):
        """The machine is gone with its disk, and half of the time with its last packets."""
        with ExitStack() as network:
            if self.rng.random() < 0.5:
                network.enter_context(node.machine.cut_off(VENUE, ["out"]))
                await asyncio.sleep(0.2)
            struck_at = time.monotonic()
            await node.end()
        shutil.rmtree(node.folder / "data")
        yield struck_at
        node.start()

    @asynccontextmanager
    async def freeze(self, node):
        node.send(signal.SIGSTOP)
        try:
            yield time.monotonic()
        finally:
            node.send(signal.SIGCONT)

    @asynccontextmanager
    async def cut(self, node):
        """If only the answers are lost, an append succeeds and the leader never learns of it."""
        with node.machine.cut_off(DATABASE, self.rng.choice([["out", "in"], ["in"]])):
            yield time.monotonic()

    def crash(self, node):
        """With the leader's disk lost as well, it would look like a restore, and halt."""
        return self.without_database(node, self.database.restart, loses_leader=False)

    def failover(self, node):
        return self.without_database(node, self.database.fail_over, self.rng.random() < 0.5)

    @asynccontextmanager
    async def without_database(self, node, bring_back, loses_leader):
        struck_at = time.monotonic()
        await asyncio.to_thread(self.database.crash)
        async with AsyncExitStack() as also:
            if loses_leader:
                await also.enter_async_context(self.kill(node))
            await asyncio.sleep(self.rng.uniform(0, self.lease))
            await asyncio.to_thread(bring_back)
            yield struck_at

    @asynccontextmanager
    async def handover(self, node):
        by_signal, struck_at = self.rng.random() < 0.5, time.monotonic()
        async with self.client([node], timeout=PATIENCE) as operator:
            asked = node.end(signal.SIGTERM) if by_signal else operator.handover()
            handing_over = asyncio.create_task(self.noting(asked))
            yield struck_at
            await handing_over
        if by_signal:
            node.start()

    # The callers

    def new_order(self, session=None):
        session = session or ("rest" if self.rng.random() < REST_SHARE else "fix")
        on_rest = {"symbol": SYMBOL} if session == "rest" else {}
        return super().new_order() | {"session": session} | on_rest

    async def pause(self):
        """They are busy just before each fault. More would only lengthen the history."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.busy.wait(), self.rng.uniform(0, 2))
        await super().pause()

    async def noting(self, work):
        try:
            await work
        except fixsafe.FixsafeError as error:
            self.seen.faults_seen.append(f"a client raised {error!r}")

    async def keep_trading(self, client):
        """After an error it goes on with new keys."""
        while self.has_faults:
            await self.noting(self.trade(client))
            await asyncio.sleep(0.05)

    async def take(self, nodes):
        """An order for each venue, and when they were taken. It polls, to time the nodes alone."""
        filling = {"price": 101, "max_age": PATIENCE}
        orders = [
            self.new_order("fix") | filling | {"symbol": "S0"},
            self.new_order("rest") | filling,
        ]
        async with self.client(nodes, retry_for=0) as client, asyncio.timeout(PATIENCE):
            self.seen.placed.update(one.key for one in await self.repeat(client.place_many, orders))
        return orders, time.monotonic()

    async def await_venues(self, first, orders, until):
        async with self.client([first, *self.nodes]) as client:
            for order in orders:
                await self.noting(client.wait(order["key"], until, PATIENCE))
        return time.monotonic()

    async def place_again(self, client, orders):
        for order in await client.place_many(orders):
            if isinstance(order, Exception):
                raise order
            if order.created:
                self.seen.faults_seen.append(
                    f"{order.key} was acknowledged, and then created again"
                )

    # The venues

    async def rest_proxy(self, reader, writer):
        """fixsafe sends an API key over plain HTTP only to loopback."""
        from_venue, to_venue = await asyncio.open_connection(self.rest.host, self.rest.port)
        await asyncio.gather(forward(reader, to_venue), forward(from_venue, writer))

    def server_of(self, order):
        return self.rest if order.terms.symbol == MARKET else self.server

    def read_book(self):
        super().read_book()
        for order in self.rest.venue.orders:
            terms = structs.replace(order.terms, symbol=SYMBOL)
            self.seen.book.append(structs.replace(order, terms=terms))
        self.seen.counts["orders at the REST venue"] = len(self.rest.venue.orders)

    # The end

    async def finish(self, client, following):
        """The venues' books are read even if the cluster is halted or gone."""
        await self.noting(self.run_out(client, following))
        following.cancel()
        if not self.seen.orders:
            await self.noting(self.read_orders(client))
        self.read_book()

    async def run_out(self, client, following):
        """A REST venue is polled, so its last fills take a while to show."""
        seen = self.seen
        patience = 3 if seen.faults_seen else PATIENCE
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not await self.agrees(client):
            await asyncio.sleep(0.5)
        try:
            async with asyncio.timeout(patience + len(seen.placed) / 100):
                await self.collect(client, following, session="fix")
        except TimeoutError:
            seen.faults_seen.append("the event stream never showed the last order's fill")

    async def agrees(self, client):
        orders = await client.orders()
        self.read_book()
        book = {key_of(order): order for order in self.seen.book}
        seen = replace(self.seen, replaced=set())  # a listed order has only its latest links
        return all(
            is_settled(order, "all", set())
            and not any(audit_order(order, book.get(order.key), seen))
            for order in orders
        )


def in_threads(client):
    names = ("place", "place_many", "replace", "cancel")
    return SimpleNamespace(**{n: partial(asyncio.to_thread, getattr(client, n)) for n in names})


async def forward(source, sink):
    with suppress(OSError):
        while (data := await source.read(1 << 16)) and not sink.is_closing():
            sink.write(data)
    sink.close()


def make_certificate(folder):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(VENUE).configure_cert(tls)
    authority.cert_pem.write_to_path(certificate := folder / "authority.pem")
    return certificate, tls


def timings(seconds, lease):
    yield f"Seconds from the fault, with a lease of {lease:g} s: the median, and the longest"
    yield f"{'':<10}{'takeovers':>10}{'an order is taken':>22}{'both venues have one':>24}"
    for fault in filter(seconds.get, FAULTS):
        taken, acknowledged = (
            f"{statistics.median(some):.2f} {max(some):6.2f}"
            for some in zip(*seconds[fault], strict=True)
        )
        yield f"{fault:<10}{len(seconds[fault]):>10}{taken:>22}{acknowledged:>24}"


@click.command(help=__doc__)
@click.option("--takeovers", type=click.IntRange(min=1), default=500, show_default=True)
@click.option("--seed", default=1, show_default=True, help="For the choices; timing still varies.")
@click.option("--lease", type=click.FloatRange(min=0.5), default=1.0, show_default=True)
@click.option("--fault", "faults", type=click.Choice(FAULTS), multiple=True, help="Only these.")
@click.option("--no-fence", is_flag=True, help="Take the lease's checks out. The audit must fail.")
def main(takeovers, seed, lease, faults, no_fence):
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # to clean up
    began = time.monotonic()
    with ExitStack() as stack:
        try:
            machines = stack.enter_context(namespaces.machines(2))
        except subprocess.CalledProcessError as error:
            cause = error.stderr.strip()
            raise click.ClickException(f"cannot make a network ({cause}); run it as root") from None
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fixsafe-takeovers-")))
        run, found = TakeoverRun(folder, machines, seed, lease, not no_fence), None
        try:
            seen = asyncio.run(run.run(takeovers, faults or FAULTS))
            found = list(dict.fromkeys(audit(seen)))  # a halt refuses each call alike
        finally:
            if found != [] and not no_fence:
                click.echo(f"The stores and the logs are in {folder.rename(f'{folder}-failed')}")
    click.echo("\n".join([summarize(seen), *timings(run.seconds, lease), *found[:50]]))
    count, seconds = seen.counts["takeovers"], time.monotonic() - began
    click.echo(f"{len(found)} faults after {count} takeovers, in {seconds:.0f} s")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
