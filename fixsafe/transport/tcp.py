"""A route's socket. It holds the only buffer above the kernel's, so nothing stale slips out."""

import asyncio
import fcntl
import socket
import ssl
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from math import inf

from fixsafe.config.settings import Address
from fixsafe.instant import Instant
from fixsafe.routes.fix.route import FixRoute
from fixsafe.routes.route import Happening, Output
from fixsafe.transport.sockets import (
    FLUSH_ON_CLOSE,
    KERNEL_DELAY,
    RESET_ON_CLOSE,
    abort_if_stalled,
    seconds_until,
)

READ_BYTES = 1 << 18
UNSENT_BYTES_MAX = 16 << 20  # only a venue that talks without listening gets this far

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_NEVER = Instant(inf, inf)
_TOO_LATE = "an order passed its max_age before the network took it"
_SIOCOUTQNSD = 0x894B  # as TIOCOUTQ, but only the bytes that have never been sent
_SO_NWRITE = 0x1024  # what macOS has in place of both


class TcpTransport:
    """Carries out a route's `Output`, and queues what happens as inputs to the next turn."""

    def __init__(
        self,
        route: FixRoute,
        queue_input: Callable[[Happening], None],
        clock: Callable[[], Instant],
        may_speak: Callable[[], bool] = lambda: True,
    ) -> None:
        self._route = route
        self._queue_input = queue_input
        self._clock = clock
        self._may_speak = may_speak
        self._loop = asyncio.get_running_loop()
        self._socket: socket.socket | None = None
        self._generation = 0  # counts hang-ups, so that news of an earlier connection is dropped
        self._buffer = memoryview(bytearray(READ_BYTES))  # `recv` would map one anew each time
        self._unread = 0  # bytes that wait for the next turn
        self._unsent = bytearray()
        self._blocked = False
        self._halted = False
        self._written = 0
        self._perishable: list[tuple[int, Instant]] = []  # where writes end, and go stale
        self._earliest = _NEVER
        self._kernel_deadline = _NEVER
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf

    @property
    def has_room(self) -> bool:
        return self._socket is not None and not self._unsent

    def carry_out(self, output: Output) -> None:
        was_halted, self._halted = self._halted, self._route.is_halted
        if self._halted and not was_halted:
            self._hold_back_orders()
        if output.data and self._socket:
            self._forget_acknowledged()
            data = b"".join(output.data)
            self._unsent += data
            self._written += len(data)
            if output.stale_at:
                self._perishable.append((self._written, output.stale_at))
                self._earliest = self._earliest.earliest(output.stale_at)
            self._flush()
        if output.hang_up:
            # A Logout should arrive, but not at the price of an order that waits before it.
            self._forget_acknowledged()
            self.hang_up(gently=output.ends_with_logout and not (self._unsent or self._perishable))
        if output.connect:
            # A thread of its own: looking up a name blocks, and must not delay an exit.
            generation = self._generation, self._route.address
            threading.Thread(target=self._connect, args=generation, daemon=True).start()

    def hang_up(self, gently: bool = False) -> None:
        self._generation += 1
        self._close(gently)

    def _close(self, gently: bool = False) -> None:
        """Unless gently, also discard what the kernel still holds, or it would deliver it late."""
        sock, self._socket = self._socket, None
        self._unsent.clear()
        self._perishable, self._blocked = [], False
        self._earliest = self._kernel_deadline = _NEVER
        if self._timer:
            self._timer.cancel()
            self._timer_at = inf
        if sock:
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)
            if gently:
                with suppress(OSError):
                    sock.setsockopt(*FLUSH_ON_CLOSE)
            sock.close()

    def _connect(self, generation: int, address: Address) -> None:
        plan = self._route.plan
        host, port = address.host, address.port
        result: socket.socket | str
        try:
            result = socket.create_connection((host, port), plan.settings.logon_timeout)
            result.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            result.setsockopt(*RESET_ON_CLOSE)
            # A backlog waits here, not in the kernel, whose timeout each slow read starts anew.
            result.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 1)
            if plan.tls:
                name = plan.config.settings.tls_server_name or host
                result = plan.tls.wrap_socket(result, server_hostname=name)
        except (OSError, UnicodeError) as error:
            result = f"cannot connect to {host}:{port}: {_explain(error)}"
        with suppress(RuntimeError):  # the loop has closed meanwhile
            self._loop.call_soon_threadsafe(self._connected, generation, result)

    def _connected(self, generation: int, result: socket.socket | str) -> None:
        if isinstance(result, str):
            self._report(generation, lambda now: self._route.disconnected(result, now))
        elif generation != self._generation:
            result.close()
        else:
            self._socket, self._unread = result, 0
            result.setblocking(False)
            self._loop.add_reader(result, self._read, result)
            self._report(generation, self._route.connected)

    def _report(self, generation: int, news: Happening) -> None:
        self._queue_input(lambda now: news(now) if generation == self._generation else None)

    def _lose(self, reason: str) -> None:
        self._close()
        self._report(self._generation, lambda now: self._route.disconnected(reason, now))

    def _break(self, error: OSError) -> None:
        if isinstance(error, TimeoutError) and self._perishable:
            self._lose(_TOO_LATE)
        else:
            self._lose(f"the connection broke: {_explain(error)}")

    def _read(self, sock: socket.socket) -> None:
        try:
            data = bytes(self._buffer[: sock.recv_into(self._buffer)])
        except _WOULD_BLOCK:
            return
        except OSError as error:
            self._break(error)
            return
        if not data:
            # Under TLS, the kernel's timeout also reads as the end of the stream.
            self._forget_acknowledged()
            is_late = seconds_until(self._earliest, self._clock()) <= KERNEL_DELAY
            self._lose(_TOO_LATE if is_late else "the venue closed the connection")
            return
        self._unread += len(data)
        if self._unread >= READ_BYTES:  # or all that comes during a slow commit makes one long turn
            self._loop.remove_reader(sock)
        self._report(self._generation, lambda now: self._hand_over(data, now))

    def _hand_over(self, data: bytes, now: Instant) -> None:
        if self._unread >= READ_BYTES > self._unread - len(data) and self._socket:
            self._loop.add_reader(self._socket, self._read, self._socket)
        self._unread -= len(data)
        self._route.received(data, now)

    def _flush(self) -> None:
        while (sock := self._socket) and self._unsent:
            if not self._keep_fresh():
                return
            if not self._may_speak():
                self._lose("this node's lease ran out")
                return
            try:
                sent = sock.send(self._unsent)
            except _WOULD_BLOCK:
                self._wait_for_room(sock)
                return
            except OSError as error:
                self._break(error)
                return
            del self._unsent[:sent]
        if self._blocked and sock:
            self._blocked = False
            self._loop.remove_writer(sock)
            self._queue_input(lambda _now: None)  # a turn, to use the room

    def _wait_for_room(self, sock: socket.socket) -> None:
        if len(self._unsent) > UNSENT_BYTES_MAX:
            self._lose("the venue has stopped reading")
        else:
            self._blocked = True
            self._loop.add_writer(sock, self._flush)

    def _hold_back_orders(self) -> None:
        """Only aborting the connection takes back what waits in its buffers."""
        if self._perishable and self._socket:
            waiting = len(self._unsent) + _held_by_kernel(self._socket, _SIOCOUTQNSD)
            if self._perishable[-1][0] > self._written - waiting:
                self._lose("the gateway was halted before the network took an order")

    def _forget_acknowledged(self) -> None:
        """With TLS the kernel holds more than was written, so this errs towards keeping."""
        if self._perishable and self._socket:
            gone = self._written - len(self._unsent) - _held_by_kernel(self._socket)
            self._perishable = [(end, at) for end, at in self._perishable if end > gone]
            self._earliest = reduce(Instant.earliest, (at for _, at in self._perishable), _NEVER)

    def _keep_fresh(self) -> bool:
        """Abort the connection if an order is still on this machine when its max_age ends."""
        if not self._socket:
            return False
        now = self._clock()
        if seconds_until(self._earliest, now) <= 0:
            self._forget_acknowledged()
        left = seconds_until(self._earliest, now)
        if left <= 0:
            self._lose(_TOO_LATE)
            return False
        if self._earliest is not self._kernel_deadline:
            self._kernel_deadline = self._earliest
            abort_if_stalled(self._socket, left)
        if self._earliest.monotonic < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = (
                self._loop.call_later(left, self._ring),
                self._earliest.monotonic,
            )
        return True

    def _ring(self) -> None:
        self._timer_at = inf
        self._keep_fresh()


def _held_by_kernel(sock: socket.socket, question: int = termios.TIOCOUTQ) -> int:
    """The bytes that the other end has not yet acknowledged."""
    if sys.platform == "darwin":
        return sock.getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
    return int.from_bytes(fcntl.ioctl(sock, question, bytes(4)), sys.byteorder)


def _explain(error: OSError | UnicodeError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = "check host, tls_server_name and ca_file"
        return f"its certificate is not trusted: {error.verify_message} ({advice})"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error} (check tls, cert_file and the port)"
    return getattr(error, "strerror", None) or str(error)
