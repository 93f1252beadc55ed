"""The simulated venue on a real socket."""

import asyncio
import math
import time
from collections.abc import Callable
from ssl import SSLContext
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast

from fixsafe.instant import Instant
from fixsafe.sim.acceptor import Acceptor
from fixsafe.sim.records import HangUp, Output, WriteBytes
from fixsafe.sim.venue import Venue

P = ParamSpec("P")
Served = TypeVar("Served", bound=Acceptor)

UNSENT_BYTES_MAX = 256 * 1024 * 1024  # a client that leaves more than this unread is cut off


class Server(Generic[Served]):
    """`async with Server(venue) as server:` listens on `server.port`.

    `observe` sees each batch of the venue's outputs before the bytes in it leave.
    """

    def __init__(
        self,
        venue: Served | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        *,
        ssl: SSLContext | None = None,
        observe: Callable[[list[Output]], None] | None = None,
    ) -> None:
        self.venue = venue or cast("Served", Venue())
        self.host = host
        self.port = port
        self._ssl = ssl
        self._observe = observe
        self._transports: dict[int, asyncio.Transport] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = math.inf

    async def __aenter__(self) -> Self:
        self._listener = await asyncio.get_running_loop().create_server(
            lambda: _Connection(self), self.host, self.port, ssl=self._ssl
        )
        self.port = self._listener.sockets[0].getsockname()[1]
        self.venue.on_new_deadline = self._set_timer
        self._tick()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._listener.close()
        for transport in list(self._transports.values()):
            transport.abort()
        while self._transports:
            await asyncio.sleep(0)
        if self._timer:
            self._timer.cancel()

    def do(
        self, control: Callable[Concatenate[Instant, P], None], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Work a control of the venue now, and send what follows: `do(venue.fill, order, 30)`."""
        control(_now(), *args, **kwargs)
        self._flush()

    def _open(self, transport: asyncio.Transport) -> int:
        connection = self.venue.connect(_now())
        self._transports[connection] = transport
        if not self._listener.is_serving():  # a TLS handshake that outlasted the server
            transport.abort()
        self._flush()
        return connection

    def _closed(self, connection: int) -> None:
        try:
            self.do(self.venue.disconnect, connection)
        finally:  # or an observer that raises would keep the server from ever stopping
            del self._transports[connection]

    def _tick(self) -> None:
        self._timer_due = math.inf
        self.do(self.venue.tick)

    def _flush(self) -> None:
        outputs = self.venue.take()
        if outputs and self._observe:
            self._observe(outputs)
        unsent: dict[int, list[bytes]] = {}
        for output in outputs:
            if isinstance(output, WriteBytes):
                unsent.setdefault(output.connection, []).append(output.data)
        for connection, chunks in unsent.items():
            transport = self._transports[connection]
            if not transport.is_closing():
                transport.write(b"".join(chunks))
            if transport.get_write_buffer_size() > UNSENT_BYTES_MAX:
                transport.abort()
        for output in outputs:
            if isinstance(output, HangUp):
                self._transports[output.connection].close()
        self._set_timer()

    def _set_timer(self) -> None:
        # An early tick is harmless, so the timer moves only when the deadline comes nearer.
        deadline = self.venue.deadline
        if deadline < self._timer_due and self._listener.is_serving():
            if self._timer:
                self._timer.cancel()
            self._timer_due = deadline
            delay = deadline - time.monotonic()
            self._timer = asyncio.get_running_loop().call_later(delay, self._tick)


class _Connection(asyncio.Protocol):
    def __init__(self, server: Server[Any]) -> None:
        self._server = server

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._id = self._server._open(cast(asyncio.Transport, transport))

    def data_received(self, data: bytes) -> None:
        self._server.do(self._server.venue.receive, self._id, data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server._closed(self._id)


def _now() -> Instant:
    return Instant(time.monotonic(), time.time())
