"""Counterparties that a test can steer while it drives the command."""

import asyncio
import socket
import threading
import time
from collections import deque

import pytest

from fixsafe.sim import Rules, Server, Venue
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import encode, render
from fixsafe.wire.timestamps import format_utc
from tests.installed import PATIENCE

FILLING = {"symbol": "AAPL", "side": "buy", "qty": "100", "price": "101"}
RESTING = FILLING | {"price": "99"}
QUICK = {"ack_timeout": 0.3, "settle": 0.2}

on_both_engines = pytest.mark.parametrize("engine", ["native", "quickfix"])


class LiveVenue(Venue):
    """The simulator, served from a thread."""

    def __init__(self, port, *, ssl=None, observe=None, **rules):
        super().__init__(Rules(**rules))
        self._server = Server(self, port=port, ssl=ssl, observe=observe)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._in_thread(self._server.__aenter__())
        return self

    def __exit__(self, *_):
        self._in_thread(self._server.__aexit__())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._runner.close()

    def do(self, control, *arguments):
        async def work():
            self._server.do(control, *arguments)

        self._in_thread(work())

    def got(self, msg_type):
        return [one.message for one in self.received if one.message.type == msg_type]

    def _in_thread(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)


class Script:
    """One connection of a venue that says only what the test tells it to."""

    def __init__(self, listener):
        self.socket, _ = listener.accept()
        self.socket.settimeout(PATIENCE)
        self._framer, self._inbox, self._sent = Framer(), deque(), 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def expect(self, msg_type):
        while not self._inbox:
            data = self.socket.recv(1 << 16)
            assert data, f"the gateway hung up before it sent 35={msg_type}"
            self._inbox += self._framer.feed(data)
        message = self._inbox.popleft()
        assert message.type == msg_type
        return message

    def send(self, msg_type, *fields):
        self._sent += 1
        header = [(35, msg_type), (49, "VENUE"), (56, "CLIENT"), (34, str(self._sent))]
        body = render([*header, (52, format_utc(time.time())), *fields])
        self.socket.sendall(encode("FIX.4.4", body))

    def log_on(self):
        self.send("A", (98, "0"), (108, self.expect("A").get(108)))
        self.send("0", (112, self.expect("1").get(112)))

    def the_rest(self):
        """The types of all messages that still come, up to the connection's end."""
        try:
            while data := self.socket.recv(1 << 16):
                self._inbox += self._framer.feed(data)
        except ConnectionResetError:
            pass
        return [message.type for message in self._inbox]


def listen(port):
    """With a small receive buffer, so that little counts as delivered before it is read."""
    listener = socket.create_server(("127.0.0.1", port))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    listener.settimeout(PATIENCE)
    return listener
