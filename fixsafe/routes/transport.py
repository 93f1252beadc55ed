"""A route's socket. It holds the only buffer above the kernel's, so nothing stale slips out."""

import asyncio
import socket
import ssl
import struct
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fixsafe.instant import Instant
from fixsafe.routes.fix import FixRoute, Output

READ_BYTES = 1 << 18
UNSENT_BYTES_MAX = 16 << 20  # only a venue that talks without listening gets this far

Input = Callable[[Instant], None]
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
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
        self._unsent: deque[tuple[memoryview, Instant | None]] = deque()
        self._unsent_bytes = 0
        self._stale_timer: asyncio.TimerHandle | None = None
        self._blocked = False

    @property
    def has_room(self) -> bool:
        return self._socket is not None and not self._unsent

    def carry_out(self, output: Output) -> None:
        if output.data and self._socket:
            data = b"".join(output.data)
            self._unsent.append((memoryview(data), output.stale_at))
            self._unsent_bytes += len(data)
            self._flush()
        if output.hang_up:
            self.hang_up(gently=output.said_goodbye and not self._unsent)
        if output.dial:
            # A thread of its own: looking up a name blocks, and must not delay an exit.
            threading.Thread(target=self._dial, args=(self._call,), daemon=True).start()

    def hang_up(self, gently: bool = False) -> None:
        self._call += 1
        self._close(gently)

    def _close(self, gently: bool = False) -> None:
        """Unless gently, also discard what the kernel still holds, or it would deliver it late."""
        sock, self._socket = self._socket, None
        self._unsent.clear()
        self._unsent_bytes, self._blocked = 0, False
        if self._stale_timer:
            self._stale_timer.cancel()
        if sock:
            self._loop.remove_reader(sock)
            self._loop.remove_writer(sock)
            if not gently:
                with suppress(OSError):
                    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            sock.close()

    def _dial(self, call: int) -> None:
        plan = self._route.plan
        own = plan.config.settings
        result: socket.socket | str
        try:
            result = socket.create_connection((own.host, own.port), own.logon_timeout)
            result.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if plan.tls:
                result = plan.tls.wrap_socket(result, server_hostname=own.host)
        except (OSError, UnicodeError) as error:
            result = f"cannot connect to {own.host}:{own.port}: {_explain(error)}"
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
            now = self._clock()
            limits = [limit for _, limit in self._unsent if limit]
            left = min((min(at.steady - now.steady, at.utc - now.utc) for at in limits), default=60)
            if left <= 0:
                self._lose("an order passed its max_age before the network took it")
                return
            data, limit = self._unsent[0]
            try:
                sent = sock.send(data)
            except _WOULD_BLOCK:
                self._wait_for_room(sock, left)
                return
            except OSError as error:
                self._lose(f"the connection broke: {_explain(error)}")
                return
            self._unsent_bytes -= sent
            if sent < len(data):
                self._unsent[0] = (data[sent:], limit)
            else:
                self._unsent.popleft()
        if self._blocked and sock:
            self._blocked = False
            self._loop.remove_writer(sock)
            self._submit(lambda _now: None)  # a turn, to use the room

    def _wait_for_room(self, sock: socket.socket, seconds: float) -> None:
        if self._unsent_bytes > UNSENT_BYTES_MAX:
            self._lose("the venue has stopped reading")
            return
        self._blocked = True
        self._loop.add_writer(sock, self._flush)
        if self._stale_timer:
            self._stale_timer.cancel()
        self._stale_timer = self._loop.call_later(seconds, self._flush)


def _explain(error: OSError | UnicodeError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message} (check host and ca_file)"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {error.reason or error} (check tls, cert_file and the port)"
    return getattr(error, "strerror", None) or str(error)
