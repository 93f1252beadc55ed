"""Kill the gateway under load, cut its connections, then audit it against the venue's book.

Each start is a fork that runs the installed package's `fixsafe run`, which saves the time of its
imports. The gateway has short waits and no venue facts. The venue is the simulator, which takes a
repeated ClOrdID once the first order has closed. It gives what recovery needs to end every doubt:
an order fills before the first kill, as a control; midnight takes no control away; and a rejected
order has an OrderID, without which a reject that crosses a 35=H leaves its order in doubt.
"""

import asyncio
import math
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import fixsafe
from tools.audit import LOT, Evidence, audit, summarize
from tools.launch import PATIENCE, Site
from tools.load import Load, read_events

CALLERS = 6
LIFE_SECONDS = (0.005, 0.05, 0.4, 0.6)  # a life after the first byte lasts up to one of these
SETTINGS = "reconnect = 0.01\nrecovery = {ack_timeout = 1, settle = 0.1}"


class CrashRun(Load):
    cut_chance = 0.03
    call = Load.repeat

    def __init__(self, folder: Path, seed: int, engine: str, lookup: str) -> None:
        super().__init__(seed, lookup)
        self.folder, self.engine = folder, engine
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
