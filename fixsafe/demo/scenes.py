"""The scenes, each with the book that it promises to leave at the venue."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from fixsafe.demo import crash
from fixsafe.demo.blind import BlindClient
from fixsafe.demo.stage import FILLING, PATIENCE, RESTING, Stage
from fixsafe.gateway.gateway import Gateway
from fixsafe.sim import FaultKind
from fixsafe.store.reader import open_reader


class OffScript(Exception):
    """A scene did not go as it is told, whatever the count."""


class Scene(NamedTuple):
    title: str
    play: Callable[[Stage], Awaitable[None]]
    intended: int  # orders that the caller wants
    promised: int  # orders that the venue is to end with


async def blind_retry(stage: Stage) -> None:
    stage.venue.faults.arm(FaultKind.REPLY_LOST)
    client = BlindClient(stage.port)
    if not await client.try_order("ORD-1"):
        stage.say("No answer, so the client logs on again and retries under the same ID.")
        await client.try_order("ORD-1")


async def never_arrived(stage: Stage) -> None:
    stage.venue.faults.arm(FaultKind.NEVER_ARRIVED)
    async with Gateway.open(stage.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "filled")


async def refused(stage: Stage) -> None:
    stage.venue.faults.arm(FaultKind.REPLY_LOST)
    stage.venue.refuse_next("Insufficient funds")
    async with Gateway.open(stage.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "rejected")
        stage.say(f"fixsafe says rejected, and the venue holds {len(stage.venue.orders)} orders.")
        stage.say("Now sure of that, the caller orders again under a new key.")
        await _trade(gateway, "buy-2", FILLING, "filled")


async def resting(stage: Stage) -> None:
    stage.venue.faults.arm(FaultKind.NO_REPLY)
    async with Gateway.open(stage.config) as gateway:
        await _trade(gateway, "buy-1", RESTING, "open")


async def filled(stage: Stage) -> None:
    stage.venue.faults.arm(FaultKind.REPLY_LOST)
    async with Gateway.open(stage.config) as gateway:
        await _trade(gateway, "buy-1", FILLING, "filled")
        again = await gateway.place("buy-1", **FILLING)
        stage.say(f"The caller repeats its key, and gets the same {again.status} order back.")


async def killed(stage: Stage) -> None:
    # -P: a module in the user's working directory must not stand in for one of ours.
    command = (sys.executable, "-P", "-m", crash.__name__, stage.config)
    child = await asyncio.create_subprocess_exec(*command)
    try:
        status = await child.wait()
    finally:
        if child.returncode is None:
            child.kill()
            await child.wait()
    if status != -signal.SIGKILL:
        raise OffScript(f"the child process was not killed, but exited with {status}")
    with open_reader(stage.config.with_name("data")) as reader:
        stored = len(reader.page().orders)
    arrived = len(stage.venue.orders)
    stage.say(f"Process {child.pid} dies of SIGKILL: {stored} orders on disk, {arrived} sent.")
    stage.say("The caller starts again on the same store, and repeats both keys.")
    async with Gateway.open(stage.config) as gateway:
        await crash.place_all(gateway)


async def _trade(gateway: Gateway, key: str, fields: dict[str, str], truth: str) -> None:
    await gateway.place(key, **fields)
    order = await gateway.wait(key, "ack" if truth == "open" else "done", PATIENCE)
    if order.status != truth:
        raise OffScript(f"fixsafe says that the order is {order.status}, not {truth}")


SCENES = (
    Scene("Without fixsafe: a blind retry", blind_retry, intended=1, promised=2),
    Scene("With fixsafe: the order never arrived", never_arrived, intended=1, promised=1),
    Scene("With fixsafe: it was refused", refused, intended=1, promised=1),
    Scene("With fixsafe: it is resting", resting, intended=1, promised=1),
    Scene("With fixsafe: it filled", filled, intended=1, promised=1),
    Scene("With fixsafe: kill -9 between the commit and the send", killed, intended=2, promised=2),
)
