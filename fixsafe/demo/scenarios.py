"""The scenarios, each with the number of orders that the venue must end with."""

import asyncio
import signal
import socket
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fixsafe.demo import crash
from fixsafe.demo.crash import FILLING, TIMEOUT
from fixsafe.demo.naive_client import NaiveClient
from fixsafe.gateway.gateway import Gateway
from fixsafe.keywords import OrderFields
from fixsafe.sim import FaultKind, Venue
from fixsafe.store.reader import open_reader
from fixsafe.wire import tags

_CLIENT = """
[clients.naive]
listen = "127.0.0.1:{port}"
version = "fix44"
sender_comp_id = "VENUE"
target_comp_id = "CLIENT"
allow = ["127.0.0.1"]
"""


class WrongOutcome(Exception):
    """A scenario did not go as its title says, whatever the count of orders."""


@dataclass
class DemoSetup:
    """A venue on a free port, and the configuration of a gateway that has never run."""

    venue: Venue
    port: int
    config: Path
    remarks: list[tuple[float, str]] = field(default_factory=list)

    def say(self, text: str) -> None:
        """Tell what happens off the wire."""
        self.remarks.append((time.time(), text))


class Scenario(NamedTuple):
    title: str
    run: Callable[[DemoSetup], Awaitable[None]]
    intended: int  # orders that the caller wants
    promised: int  # orders that the venue is to end with


async def naive_retry(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.REPLY_LOST)
    await _buy_naively(setup, NaiveClient(setup.port))


async def through_fixsafe(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.REPLY_LOST)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with setup.config.open("a", encoding="utf-8") as file:
        file.write(_CLIENT.format(port=port))
    async with Gateway.open(setup.config) as gateway:
        await _buy_naively(setup, client := NaiveClient(port))
        await gateway.wait("naive:ORD-1", timeout=TIMEOUT)
        setup.say("The client had its answer from fixsafe at once, so it did not retry.")
        answer = await client.try_buy("ORD-1", FILLING)
        said = answer and (answer.get(tags.ORD_REJ_REASON), answer.get(tags.ORD_STATUS))
        if said != (b"6", b"2"):
            raise WrongOutcome("fixsafe did not answer the retry as a filled order's duplicate")
        setup.say("Made to retry anyway, it hears 103=6 39=2: a duplicate, and filled.")


async def _buy_naively(setup: DemoSetup, client: NaiveClient) -> None:
    if await client.try_buy("ORD-1", FILLING) is None:
        setup.say("No answer, so the client retries under the same ID.")
        await client.try_buy("ORD-1", FILLING)


async def never_arrived(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.NEVER_ARRIVED, nth=2)
    async with Gateway.open(setup.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "filled")
        await _trade(gateway, "buy-2", FILLING | {"symbol": "MSFT"}, "filled")


async def rejected(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.REPLY_LOST)
    setup.venue.refuse_next("Insufficient funds")
    async with Gateway.open(setup.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "rejected")
        setup.say(f"fixsafe says rejected, and the venue holds {len(setup.venue.orders)} orders.")
        setup.say("Now sure of that, the caller orders again under a new key.")
        await _trade(gateway, "buy-2", FILLING, "filled")


async def resting(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.NO_REPLY)
    async with Gateway.open(setup.config) as gateway:
        await _trade(gateway, "buy-1", FILLING | {"price": "99"}, "open")


async def filled(setup: DemoSetup) -> None:
    setup.venue.faults.arm(FaultKind.REPLY_LOST)
    async with Gateway.open(setup.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "filled")
        again = await gateway.place("buy-1", **FILLING)
        setup.say(f"The caller repeats its key, and gets the same {again.status} order back.")


async def killed(setup: DemoSetup) -> None:
    # -P: a module in the user's working directory must not stand in for one of ours.
    command = (sys.executable, "-P", "-m", crash.__name__, setup.config)
    child = await asyncio.create_subprocess_exec(*command)
    try:
        status = await child.wait()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if status != -signal.SIGKILL:
        raise WrongOutcome(f"the child process was not killed, but exited with {status}")
    with open_reader(setup.config.with_name("data")) as reader:
        stored = len(reader.page().orders)
    arrived = len(setup.venue.orders)
    setup.say(f"Process {child.pid} dies of SIGKILL: {stored} orders on disk, {arrived} sent.")
    setup.say("The caller starts again on the same store, and repeats both keys.")
    async with Gateway.open(setup.config) as gateway:
        await crash.place_all(gateway)


async def _trade(gateway: Gateway, key: str, fields: OrderFields, truth: str) -> None:
    await gateway.place(key, **fields)
    order = await gateway.wait(key, "ack" if truth == "open" else "done", TIMEOUT)
    if order.status != truth:
        raise WrongOutcome(f"fixsafe says that the order is {order.status}, not {truth}")


SCENARIOS = (
    Scenario("Without fixsafe: a naive retry", naive_retry, intended=1, promised=2),
    Scenario(
        "With fixsafe: the same client, on another port", through_fixsafe, intended=1, promised=1
    ),
    Scenario("With fixsafe: an order never arrived", never_arrived, intended=2, promised=2),
    Scenario("With fixsafe: it was rejected", rejected, intended=1, promised=1),
    Scenario("With fixsafe: it is resting", resting, intended=1, promised=1),
    Scenario("With fixsafe: it filled", filled, intended=1, promised=1),
    Scenario(
        "With fixsafe: kill -9 between the commit and the send", killed, intended=2, promised=2
    ),
)
