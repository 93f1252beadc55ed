"""Socket options: no order is delivered late, even with fixsafe gone, and a dead peer shows."""

import socket
import struct
import sys
from math import inf

from fixsafe.instant import Instant

# With these, a close or the death of the process discards what the kernel still holds, or not.
RESET_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
FLUSH_ON_CLOSE = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 0, 0)

KERNEL_DELAY = 0.6  # its timeout starts only at the first window probe or retransmission


def seconds_until(at: Instant, now: Instant) -> float:
    return min(at.monotonic - now.monotonic, at.utc - now.utc)


def abort_if_stalled(sock: socket.socket, within: float) -> None:
    """Have Linux drop the connection if data stays unacknowledged. It acts during a SIGSTOP too."""
    if sys.platform == "linux":
        millis = 0 if within == inf else max(1, int((within - KERNEL_DELAY) * 1000))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, millis)


def keep_alive(sock: socket.socket) -> None:
    """An idle connection to a host that is gone ends within 30 s, and not after hours."""
    if sys.platform == "darwin":
        idle = socket.TCP_KEEPALIVE
    else:
        idle = socket.TCP_KEEPIDLE
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in ((idle, 10), (socket.TCP_KEEPINTVL, 5), (socket.TCP_KEEPCNT, 4)):
        sock.setsockopt(socket.IPPROTO_TCP, option, value)
