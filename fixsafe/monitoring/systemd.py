"""systemd's notification protocol. Outside a unit, all of this does nothing."""

import asyncio
import logging
import os
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress

from fixsafe.errors import Unavailable

_PINGS_PER_PERIOD = 3

log = logging.getLogger("fixsafe")


def notify(state: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    if address.startswith("@"):
        address = "\0" + address[1:]
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            channel.sendto(state.encode(), address)
    except OSError as error:
        log.warning("cannot tell systemd %s: %s", state, error.strerror or error)


async def feed_watchdog(take_turn: Callable[[], Awaitable[None]]) -> None:
    """Each ping follows a whole turn, so a gateway that takes none is restarted."""
    period, pid = os.environ.get("WATCHDOG_USEC", ""), str(os.getpid())
    if not period.isdecimal() or not int(period) or os.environ.get("WATCHDOG_PID", pid) != pid:
        return
    with suppress(Unavailable):
        while True:
            await take_turn()
            notify("WATCHDOG=1")
            await asyncio.sleep(int(period) / 1e6 / _PINGS_PER_PERIOD)
