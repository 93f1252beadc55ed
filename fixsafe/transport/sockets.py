"""Socket options that keep the kernel from delivering an order late, even with fixsafe gone."""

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
