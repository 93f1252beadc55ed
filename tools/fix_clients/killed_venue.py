"""A run against a QuickFIX acceptor in a process of its own, with its book in a file."""

import asyncio
import shutil
import signal
import subprocess
import sys
from contextlib import AsyncExitStack, suppress
from decimal import Decimal
from typing import NamedTuple

import click

from fixsafe.sim.records import State
from tools import quickfix_venue
from tools.fix_clients.run import ClientRun
from tools.launch import free_port
from tools.quickfix_venue import MARKET_PRICE, STEPS

STEP_SECONDS_MAX = 2.0  # then it is killed wherever it is
_STATES = {"0": State.OPEN, "6": State.OPEN, "2": State.FILLED, "4": State.CANCELED}


class Terms(NamedTuple):
    symbol: str
    qty: Decimal
    price: Decimal


class BookedOrder(NamedTuple):
    """With the names of the simulator's orders, for the audit."""

    state: State
    terms: Terms

    @property
    def fills(self) -> list[Terms]:
        return [self.terms._replace(price=Decimal(MARKET_PRICE))] if self.filled_qty else []

    @property
    def filled_qty(self) -> Decimal:
        return self.terms.qty if self.state is State.FILLED else Decimal(0)

    @property
    def filled_value(self) -> Decimal:
        return self.filled_qty * MARKET_PRICE


class KilledVenueRun(ClientRun):
    faults = ("kill_application", "reset_application", "kill_venue", "reset_venue")

    async def start_venue(self, stack: AsyncExitStack) -> int:
        self.venue_folder, self.venue_port = self.folder / "venue", free_port()
        self.venue_folder.mkdir()
        self.start_acceptor()
        stack.callback(self.end_acceptor)
        return self.venue_port

    def start_acceptor(self) -> None:
        peer = "OMS" if self.seen.is_direct else "venue"
        command = [sys.executable, quickfix_venue.__file__, str(self.venue_port), "all", peer]
        self.acceptor = subprocess.Popen(command, cwd=self.venue_folder)

    def end_acceptor(self) -> None:
        self.acceptor.kill()
        if self.acceptor.wait() != -signal.SIGKILL:
            raise click.ClickException(f"the venue exited with {self.acceptor.returncode}")

    async def await_death(self) -> None:
        """It kills itself in the middle of a request, before QuickFIX has counted that."""
        instruction = self.venue_folder / "die-after"
        instruction.write_text(self.rng.choice(STEPS))
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self.acceptor.wait, STEP_SECONDS_MAX)
            self.seen.counts["kills of the venue inside a request"] += 1
        self.end_acceptor()
        instruction.unlink(missing_ok=True)

    async def kill_venue(self) -> None:
        await self.await_death()
        self.start_acceptor()

    async def reset_venue(self) -> None:
        """Its FileStore is lost too, with the reports in it. A person resets the other side."""
        await self.await_death()
        shutil.rmtree(self.venue_folder / "store", ignore_errors=True)
        await (self.reset_application() if self.seen.is_direct else self.reset_session())
        self.start_acceptor()

    def read_book(self) -> None:
        self.seen.book = [
            BookedOrder(
                _STATES[one["status"]],
                Terms(one["symbol"], Decimal(one["qty"]), Decimal(one["price"])),
            )
            for one in quickfix_venue.read_book(self.venue_folder)
        ]
