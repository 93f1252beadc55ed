"""The API's connections: how many there may be, and how long each request has waited for us."""

import asyncio
import resource
import socket
import ssl
import struct
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from math import inf
from typing import Any, Literal

from aiohttp import web

from fixsafe.errors import Overloaded

CONNECTIONS_MAX = 4096
IDLE_SECONDS_MIN = 0.25  # before a connection may have to make room for a new one

_SHARES = {"waiting": 3 / 4, "reading": 1 / 8}  # the rest is kept for orders and cancels
_ACCEPTS_AT_ONCE = 16
_PAUSE_SECONDS = 0.01
_CALLER_PAUSE_SECONDS = 1.0  # after a longer one, the caller was not waiting for us
_KERNEL_TELLS = sys.platform == "linux"
_LAST_DATA_RECV = struct.Struct("52xI")  # of Linux's tcp_info, in milliseconds
_KERNEL_TICK_SECONDS = 0.01
_BEAT_SECONDS = 0.1

_CONNECTION: ContextVar["ApiConnection"] = ContextVar("connection")


class Listener:
    """Accepts no more connections than leave `spare_files` for the venues, the store and alerts."""

    def __init__(self, sock: socket.socket, spare_files: int) -> None:
        self.connections: set[ApiConnection] = set()
        self.held = Counter[str]()
        self.read_lock, self.next_read_at = asyncio.Lock(), 0.0
        self.capacity = _capacity(spare_files)
        self._socket = sock
        self._beats = (time.monotonic(),) * 2

    async def run(self, server: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None) -> None:
        loop = asyncio.get_running_loop()

        async def open_connection(connection: ApiConnection) -> None:
            _CONNECTION.set(connection)  # its handlers inherit this
            try:
                await loop.connect_accepted_socket(server, connection, ssl=tls)
            except OSError:  # a failed handshake
                self.connections.discard(connection)

        self._socket.setblocking(False)
        async with asyncio.TaskGroup() as tasks:
            if not _KERNEL_TELLS:
                tasks.create_task(self._beat())
            while True:
                for _ in range(_ACCEPTS_AT_ONCE):
                    try:
                        sock, _ = await loop.sock_accept(self._socket)
                    except OSError:  # the caller has gone, or the machine is out of files
                        await asyncio.sleep(_PAUSE_SECONDS)
                        continue
                    tasks.create_task(open_connection(ApiConnection(sock, self)))
                    await self._make_room()
                await asyncio.sleep(0)

    def unread_for(self, sock: socket.socket) -> float:
        """How long the data in a socket has been there. Without Linux: the stall just ended."""
        if not _KERNEL_TELLS:
            return max(0, time.monotonic() - self._beats[0] - 3 * _BEAT_SECONDS)
        info = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECV.size)
        millis: int = _LAST_DATA_RECV.unpack(info)[0]
        return max(0, millis / 1000 - _KERNEL_TICK_SECONDS)

    async def _beat(self) -> None:
        while True:
            self._beats = self._beats[1], time.monotonic()
            await asyncio.sleep(_BEAT_SECONDS)

    async def _make_room(self) -> None:
        while len(self.connections) >= self.capacity:
            idle = sorted((one for one in self.connections if one.is_idle), key=lambda c: c.used_at)
            for connection in idle[: self.capacity // 16 + 1]:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)  # its transport then closes it
            await asyncio.sleep(_PAUSE_SECONDS)


def _capacity(spare_files: int) -> int:
    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return CONNECTIONS_MAX
    return min(max(files - spare_files, files // 4), CONNECTIONS_MAX)


class ApiConnection(socket.socket):
    """Asks the kernel before each read, since a read lets a long request's later bytes in."""

    def __init__(self, accepted: socket.socket, listener: Listener) -> None:
        super().__init__(fileno=accepted.detach())
        self.setblocking(False)
        self.listener = listener
        self.request: web.Request | None = None
        self.used_at = self.asked_at = self._arrived_at = time.monotonic()
        self._read_at = -inf  # the last read for the request that is coming in
        listener.connections.add(self)

    @property
    def is_idle(self) -> bool:
        is_served = self.request is not None and self.request.content.is_eof()
        return not is_served and time.monotonic() > self.used_at + IDLE_SECONDS_MIN

    def recv(self, *arguments: Any) -> bytes:
        self._note_arrival()
        return super().recv(*arguments)

    def recv_into(self, *arguments: Any, **options: Any) -> int:
        self._note_arrival()
        return super().recv_into(*arguments, **options)

    def close(self) -> None:
        self.listener.connections.discard(self)
        super().close()

    def begin(self, request: web.Request) -> None:
        self.request, self.asked_at = request, self._arrived_at

    def finish(self) -> None:
        self.request, self.used_at, self._read_at = None, time.monotonic(), -inf

    def _note_arrival(self) -> None:
        now = time.monotonic()
        arrived_at = now - self.listener.unread_for(self)
        if arrived_at - self._read_at < _CALLER_PAUSE_SECONDS:
            # What came before, such as a TLS handshake, was part of this call, and so is its wait.
            arrived_at = min(arrived_at, self._arrived_at + max(0, arrived_at - self._read_at))
        self._arrived_at, self._read_at, self.used_at = arrived_at, now, now


def current_connection() -> ApiConnection:
    return _CONNECTION.get()


def request_age() -> float:
    """The seconds since the request that is being served reached this machine."""
    return time.monotonic() - _CONNECTION.get().asked_at


class LongRequest:
    """A context for a request that may keep its connection for long."""

    def __init__(self, kind: Literal["waiting", "reading"]) -> None:
        self._kind, self._listener = kind, _CONNECTION.get().listener

    def __enter__(self) -> None:
        kind, held = self._kind, self._listener.held
        if held[kind] >= self._listener.capacity * _SHARES[kind]:
            raise Overloaded(
                f"{held[kind]} callers are {kind} already; try again shortly, and follow many "
                "orders with one stream from /v1/events"
            )
        held[kind] += 1

    def __exit__(self, *_: object) -> None:
        self._listener.held[self._kind] -= 1


@asynccontextmanager
async def turn_to_read() -> AsyncIterator[None]:
    """Keeps reads that grow with the store from holding up orders and cancels.

    One runs at a time, and then the loop is left alone for as long as it took.
    """
    listener = _CONNECTION.get().listener
    with LongRequest("reading"):
        async with listener.read_lock:
            await asyncio.sleep(listener.next_read_at - time.monotonic())
            began = time.thread_time()
            try:
                yield
            finally:
                listener.next_read_at = time.monotonic() + time.thread_time() - began
