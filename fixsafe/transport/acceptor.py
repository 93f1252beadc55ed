"""The ports on which FIX clients log on. A stranger gets no further than this file."""

import asyncio
import logging
import socket
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import cast

from fixsafe.acceptor.plan import BYTES, ClientPlan, identify
from fixsafe.acceptor.route import ClientRoute
from fixsafe.errors import ConfigError
from fixsafe.instant import Instant
from fixsafe.routes.route import Happening, Output
from fixsafe.transport.listening import listen
from fixsafe.transport.sockets import keep_alive
from fixsafe.wire.framing import Framer
from fixsafe.wire.message import Garbled

STRANGERS_MAX = 16  # connections on one port that have not yet sent their Logon
LOGON_SECONDS, LOGON_BYTES_MAX = 10.0, 4096
UNREAD_BYTES_MAX = 256 << 10  # beyond it, a client's messages wait in the network
UNSENT_BYTES_MAX, STALL_SECONDS_MAX = 16 << 20, 60.0  # for a client that does not read
SECOND_CONNECTION_SECONDS = 1.0  # for which it waits, in case the first has just died

_ROOM_BYTES = 256 << 10
# After each new connection, so that a flood of them leaves time for orders.
_PAUSE_SECONDS, _TLS_PAUSE_SECONDS = 0.0025, 0.005
_REFUSALS_AT_ONCE = 32  # they cost little, and should not keep a client waiting behind them
_LINGER_SECONDS, _BIND_PAUSE_SECONDS, _COMPLAINT_SECONDS = 2.0, 0.5, 10.0
_BACKLOG = 1024

QueueInput = Callable[[Happening], None]

log = logging.getLogger("fixsafe")


class ClientSocket(asyncio.BufferedProtocol):
    """One connection: a stranger's, until its Logon shows whose it is."""

    def __init__(self, port: "ClientPort", host: str) -> None:
        self.host, self.unread, self.is_full = host, bytearray(), False
        self.owner: ClientTransport | None = None
        self._port, self._framer = port, Framer(encoding=BYTES)
        self._transport: asyncio.Transport | None = None
        self._opening: asyncio.Task[object] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.end_in(LOGON_SECONDS)

    def open(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        opening = loop.connect_accepted_socket(lambda: self, sock, ssl=self._port.tls)
        self._opening = asyncio.create_task(opening)
        self._opening.add_done_callback(partial(self._opened, sock))

    def _opened(self, sock: socket.socket, opening: "asyncio.Task[object]") -> None:
        self._opening = None  # a cycle would keep TLS's buffers until a rare collection
        if opening.cancelled():  # after asyncio has let go of it, if it ever had it
            opening.get_loop().call_soon(sock.close)
        elif error := opening.exception():
            error.__traceback__ = None  # likewise
            self._port.turn_away(self, f"TLS failed: {getattr(error, 'reason', None) or error!r}")

    def end_in(self, seconds: float | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = (
            asyncio.get_running_loop().call_later(seconds, self.abort) if seconds else None
        )

    def abort(self) -> None:
        self.end_in(None)
        self._port.strangers.pop(self, None)
        if self._transport:
            self._transport.abort()
        elif self._opening:
            self._opening.cancel()

    def close(self) -> None:
        """What was written should still arrive, as it may end in a Logout."""
        self.owner = None
        if self._transport and self.is_open:
            self._transport.close()
            self.end_in(_LINGER_SECONDS)

    @property
    def is_open(self) -> bool:
        return self._transport is not None and not self._transport.is_closing()

    def write(self, data: bytes) -> None:
        if self._transport and self.is_open:
            self._transport.write(data)
            if self.is_full and self._transport.get_write_buffer_size() > UNSENT_BYTES_MAX:
                self.abort()

    def set_reading(self, is_wanted: bool) -> None:
        if self._transport and self.is_open:
            (self._transport.resume_reading if is_wanted else self._transport.pause_reading)()

    # What asyncio calls

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(_ROOM_BYTES)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._port.buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = bytes(self._port.buffer[:nbytes])
        if self.owner:
            self.owner.received(data)
            return
        self.unread += data
        if self not in self._port.strangers:  # it waits for the client's first connection to end
            self.set_reading(False)
            return
        begun = len(self.unread) - nbytes
        first = next(iter(self._framer.feed(data[: LOGON_BYTES_MAX - begun])), None)
        if isinstance(first, Garbled):
            self._port.turn_away(self, "it does not begin with a FIX message (does it expect TLS?)")
        elif first:
            self._port.admit(self, identify(first, self.host, self._port.plans))
        elif len(self.unread) >= LOGON_BYTES_MAX:
            self._port.turn_away(self, f"its first message is over {LOGON_BYTES_MAX:,} bytes")

    def eof_received(self) -> None:
        """asyncio would wait for ever to write what the client no longer reads."""
        asyncio.get_running_loop().call_soon(self.abort)

    def pause_writing(self) -> None:
        self.is_full = True
        self.end_in(STALL_SECONDS_MAX)

    def resume_writing(self) -> None:
        self.is_full = False
        if self.owner:
            self.end_in(None)
            self.owner.wake()

    def connection_lost(self, error: Exception | None) -> None:
        self.abort()
        self._transport = None
        if self.owner:
            reason = (
                f"the connection broke: {error}" if error else "the client closed the connection"
            )
            self.owner.lost("the client has stopped reading" if self.is_full else reason)


class ClientTransport:
    """Carries out one client's `Output`, on the one connection that it may have."""

    def __init__(
        self, route: ClientRoute, queue_input: QueueInput, may_speak: Callable[[], bool]
    ) -> None:
        self.route, self._queue_input, self._may_speak = route, queue_input, may_speak
        self._socket: ClientSocket | None = None  # until the route has hung up on it
        self._next: ClientSocket | None = None
        self._queued = 0  # bytes that the route has yet to get
        self._is_paused = False

    @property
    def has_room(self) -> bool:
        return self._socket is not None and not self._socket.is_full

    def attach(self, sock: ClientSocket) -> None:
        if self._socket:
            if self._next:
                self._next.abort()
            self._next = sock
            sock.end_in(SECOND_CONNECTION_SECONDS)
            self._queue_input(self.route.probe)
            return
        self._socket, sock.owner, self._is_paused = sock, self, False
        sock.end_in(None)
        sock.set_reading(True)
        self._queue_input(partial(self.route.connected, sock.host))
        self.received(bytes(sock.unread))

    def received(self, data: bytes) -> None:
        self._queued += len(data)
        self._queue_input(partial(self._hand_over, self._socket, data))
        self._mind_backlog()

    def _hand_over(self, sock: ClientSocket | None, data: bytes, now: Instant) -> None:
        self._queued -= len(data)
        if sock is self._socket:
            self.route.received(data, now)

    def lost(self, reason: str) -> None:
        sock = self._socket
        self._queue_input(
            lambda now: self.route.disconnected(reason, now) if sock is self._socket else None
        )

    def wake(self) -> None:
        self._queue_input(lambda _now: None)

    def carry_out(self, output: Output) -> None:
        if not (sock := self._socket):
            return
        if output.data and self._may_speak():
            sock.write(b"".join(output.data))
        elif output.data:
            sock.abort()
        if not output.hang_up:
            self._mind_backlog()
            return
        sock.close()
        self._socket, waiting, self._next = None, self._next, None
        if waiting and waiting.is_open:
            self.attach(waiting)

    def _mind_backlog(self) -> None:
        is_behind = self._queued + self.route.unread_bytes > UNREAD_BYTES_MAX
        if self._socket and is_behind != self._is_paused:
            self._is_paused = is_behind
            self._socket.set_reading(not is_behind)

    def hang_up(self) -> None:
        for sock in filter(None, (self._socket, self._next)):
            sock.owner = None
            sock.abort()
        self._socket = self._next = None


class ClientPort:
    def __init__(self, transports: list[ClientTransport], queue_input: QueueInput) -> None:
        self.strangers: dict[ClientSocket, None] = {}  # oldest first
        self.plans = [one.route.plan for one in transports]
        self.tls, self.buffer = self.plans[0].tls, memoryview(bytearray(64 << 10))
        self._transports = {one.route.plan.config.name: one for one in transports}
        self._queue_input, self._loop = queue_input, asyncio.get_running_loop()
        self._socket: socket.socket | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._problem: str | None = None
        self._complained_at: dict[str, float] = {}

    def open(self) -> None:
        """Raises `ConfigError`."""
        config = self.plans[0].config
        self._socket = listen(config.settings, config.key("listen"), _BACKLOG)
        self._socket.setblocking(False)
        self._resume()
        own, names = config.settings, ", ".join(self._transports)
        log.info("listening on %s for FIX clients: %s", own.listen, names)
        if not (self.tls or own.is_loopback):
            log.warning("%s is in clear text; set %s", own.listen, config.key("cert_file"))

    def keep_opening(self) -> None:
        """After a takeover on one machine, the old leader may still hold the port."""
        before, self._problem = self._problem, None
        try:
            self.open()
        except ConfigError as error:
            self._problem = str(error)
            self._timer = self._loop.call_later(_BIND_PAUSE_SECONDS, self.keep_opening)
        for transport in self._transports.values() if self._problem != before else ():
            self._queue_input(partial(transport.route.cannot_listen, self._problem))

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._socket:
            self._loop.remove_reader(self._socket)
            self._socket.close()
            self._socket = None
        for stranger in list(self.strangers):
            stranger.abort()

    def _resume(self) -> None:
        assert self._socket
        self._loop.add_reader(self._socket, self._accept, self._socket)

    def _accept(self, listening: socket.socket) -> None:
        self._loop.remove_reader(listening)
        pause = _TLS_PAUSE_SECONDS if self.tls else _PAUSE_SECONDS
        self._timer = self._loop.call_later(pause, self._resume)
        with suppress(OSError):  # none is left, or the machine is out of files
            for _ in range(_REFUSALS_AT_ONCE):
                sock, (host, *_) = listening.accept()
                if any(plan.allows(host) for plan in self.plans):
                    self._greet(sock, host)
                    return
                sock.close()
                self._complain(host, f"its address is not in {self.plans[0].config.key('allow')}")

    def _greet(self, sock: socket.socket, host: str) -> None:
        if len(self.strangers) >= STRANGERS_MAX:  # the host with the most gives way
            ((greediest, _),) = Counter(one.host for one in self.strangers).most_common(1)
            oldest = next(one for one in self.strangers if one.host == greediest)
            self.turn_away(oldest, f"{STRANGERS_MAX} connections have yet to send a Logon")
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        keep_alive(sock)  # it may ask for no Heartbeats
        self.strangers[stranger := ClientSocket(self, host)] = None
        stranger.open(sock)

    def admit(self, stranger: ClientSocket, identified: ClientPlan | str) -> None:
        if isinstance(identified, str):
            self.turn_away(stranger, identified)
            return
        del self.strangers[stranger]
        transport = self._transports[identified.config.name]
        if transport.route.is_linked:
            self._complain(stranger.host, f"client {identified.config.name} is connected already")
        transport.attach(stranger)

    def turn_away(self, stranger: ClientSocket, reason: str) -> None:
        """It is told nothing, and the journal has no word of it."""
        stranger.abort()
        self._complain(stranger.host, reason)

    def _complain(self, host: str, reason: str) -> None:
        """Once in a while for each kind of reason, so that a flood fills no log."""
        kind, now = reason[:24], time.monotonic()
        if now >= self._complained_at.get(kind, 0):
            self._complained_at[kind] = now + _COMPLAINT_SECONDS
            listen = self.plans[0].config.settings.listen
            log.warning("turned away a connection from %s to %s: %s", host, listen, reason)


def make_ports(transports: Iterable[ClientTransport], queue_input: QueueInput) -> list[ClientPort]:
    by_address: dict[str, list[ClientTransport]] = defaultdict(list)
    for transport in transports:
        by_address[transport.route.plan.config.settings.listen].append(transport)
    return [ClientPort(some, queue_input) for some in by_address.values()]
