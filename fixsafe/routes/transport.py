"""A route's socket. It holds the only buffer above the kernel's, so nothing stale slips out."""

import asyncio
import fcntl
import socket
import ssl
import struct
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf

from fixsafe.config.settings import Address
from fixsafe.instant import Instant
from fixsafe.routes.fix import FixRoute
from fixsafe.routes.route import Input, Output

READ_BYTES = 1 << 18
UNSENT_BYTES_MAX = 16 << 20  # only a venue that talks without listening gets this far

_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_NEVER = Instant(inf, inf)
_TRACKED_WRITES = 256
_SIOCOUTQNSD = 0x894B  # as TIOCOUTQ, but only the bytes that have never been sent
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Transport:
    """Carries out a route's `Output`, and submits what happens as inputs to the next turn."""

    def __init__(
        self, route: FixRoute, submit: Callable[[Input], None], clock: Callable[[], Instant]
    ) -> None:
        self._route = route
        self._submit = submit
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._socket: socket.socket | None = None
        self._call = 0  # counts hang-ups, so that news of an earlier connection is dropped
        self._unsent = bytearray()
        self._blocked = False
        self._halted = False
        self._written = 0
        self._perishable: list[tuple[int, Instant]] = []  # where writes end, and go stale
        self._earliest = _NEVER
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = inf

    @property
    def has_room(self) -> bool:
        return self._socket is not None and not self._unsent

    def carry_out(self, output: Output) -> None:
        was_halted, self._halted = self._halted, self._route.halted
        if self._halted and not was_halted:
            self._hold_back_orders()
        if output.data and self._socket:
            data = b"".join(output.data)
            self._unsent += data
            self._written += len(data)
            if output.stale_at:
                self._perishable.append((self._written, output.stale_at))
                self._earliest = min(self._earliest, output.stale_at)
            self._flush()
        if output.hang_up:
            self.hang_up(gently=output.said_goodbye and not self._unsent)
        if output.dial:
            # A thread of its own: looking up a name blocks, and must not delay an exit.
            call = self._call, self._route.address
            threading.Thread(target=self._dial, args=call, daemon=True).start()

    def hang_up(self, gently: bool = False) -> None:
        self._call += 1
        self._close(gently)

    def _close(self, gently: bool = False) -> None:
        """Unless gently, also discard what the kernel still holds, or it would deliver it late."""
        sock, self._socket = self._socket, None
        self._unsent.clear()
        self._perishable, self._earliest, self._blocked = [], _NEVER, False
        if self._timer:
            self._timer.cancel()
            self._timer_at = inf
        if sock:
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)
            if not gently:
                with suppress(OSError):
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            sock.close()

    def _dial(self, call: int, address: Address) -> None:
        plan = self._route.plan
        host, port = address.host, address.port
        result: socket.socket | str
        try:
            result = socket.create_connection((host, port), plan.settings.logon_timeout)
            result.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if plan.tls:
                result = plan.tls.wrap_socket(result, server_hostname=host)
        except (OSError, UnicodeError) as error:
            result = f"cannot connect to {host}:{port}: {_explain(error)}"
        with suppress(RuntimeError):  # the loop has closed meanwhile
            self._loop.call_soon_threadsafe(self._dialed, call, result)

    def _dialed(self, call: int, result: socket.socket | str) -> None:
        if isinstance(result, str):
            self._report(call, lambda now: self._route.disconnected(result, now))
        elif call != self._call:
            result.close()
        else:
            self._socket = result
            result.setblocking(False)
            self._loop.add_reader(result, self._read, result)
            self._report(call, self._route.connected)

    def _report(self, call: int, news: Input) -> None:
        self._submit(lambda now: news(now) if call == self._call else None)

    def _lose(self, reason: str) -> None:
        self._close()
        self._report(self._call, lambda now: self._route.disconnected(reason, now))

    def _read(self, sock: socket.socket) -> None:
        try:
            data = sock.recv(READ_BYTES)
        except _WOULD_BLOCK:
            return
        except OSError as error:
            self._lose(f"the connection broke: {_explain(error)}")
            return
        if not data:
            self._lose("the venue closed the connection")
            return
        self._report(self._call, lambda now: self._route.received(data, now))

    def _flush(self) -> None:
        while (sock := self._socket) and self._unsent:
            if not self._keep_fresh():
                return
            try:
                sent = sock.send(self._unsent)
            except _WOULD_BLOCK:
                self._wait_for_room(sock)
                return
            except OSError as error:
                self._lose(f"the connection broke: {_explain(error)}")
                return
            del self._unsent[:sent]
        if self._blocked and sock:
            self._blocked = False
            self._loop.remove_writer(sock)
            self._submit(lambda _now: None)  # a turn, to use the room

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

    def _keep_fresh(self) -> bool:
        """Abort the connection if an order is still on this machine when its max_age ends."""
        if not (self._perishable and self._socket):
            return True
        now = self._clock()
        if _seconds_until(self._earliest, now) <= 0 or len(self._perishable) > _TRACKED_WRITES:
            gone = self._written - len(self._unsent) - _held_by_kernel(self._socket)
            self._perishable = [(end, at) for end, at in self._perishable if end > gone]
            self._earliest = min((at for _, at in self._perishable), default=_NEVER)
        left = _seconds_until(self._earliest, now)
        if left <= 0:
            self._lose("an order passed its max_age before the network took it")
            return False
        if self._earliest.steady < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = (
                self._loop.call_later(left, self._ring),
                self._earliest.steady,
            )
        return True

    def _ring(self) -> None:
        self._timer_at = inf
        self._keep_fresh()


def _seconds_until(at: Instant, now: Instant) -> float:
    return min(at.steady - now.steady, at.utc - now.utc)


def _held_by_kernel(sock: socket.socket, question: int = termios.TIOCOUTQ) -> int:
    """The bytes that the other end has not yet acknowledged. Only Linux tells."""
    if sys.platform != "linux":
        return 0
    return int.from_bytes(fcntl.ioctl(sock, question, bytes(4)), sys.byteorder)


def _explain(error: OSError | UnicodeError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message} (check host and ca_file)"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error} (check tls, cert_file and the port)"
    return getattr(error, "strerror", None) or str(error)
