"""A program that places two orders, and is killed between the second one's commit and its send."""

import asyncio
import os
import signal
import sys
from socket import socket
from unittest.mock import patch

from fixsafe.gateway.gateway import Gateway
from fixsafe.keywords import OrderFields

TIMEOUT = 15  # seconds; only a broken demo waits this long

# The simulator's reference price is 100.
FILLING: OrderFields = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "101"}
INTENTS = {"buy-aapl": FILLING, "buy-msft": FILLING | {"symbol": "MSFT"}}

_real_send = socket.send


async def place_all(gateway: Gateway) -> None:
    """The caller's whole job, the same before a crash and after it."""
    for key, fields in INTENTS.items():
        await gateway.place(key, **fields)
        await gateway.wait(key, timeout=TIMEOUT)


def _send_or_die(sock: socket, data: bytes | memoryview) -> int:
    # The gateway writes to a socket only after its commit, so this is the gap between the two.
    if b"\x0155=MSFT\x01" in bytes(data):
        os.kill(os.getpid(), signal.SIGKILL)
    return _real_send(sock, data)


async def _run(config: str) -> None:
    async with Gateway.open(config) as gateway:
        await place_all(gateway)


if __name__ == "__main__":
    with patch.object(socket, "send", _send_or_die):
        asyncio.run(_run(sys.argv[1]))
