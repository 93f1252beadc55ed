"""A bad network, on a test's own sockets."""

import ctypes
import socket
import struct
import sys
from contextlib import contextmanager

import pytest

SO_ATTACH_FILTER, SO_DETACH_FILTER = 26, 27

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's socket options")


@contextmanager
def losing_packets(sock):
    """This one socket drops all that comes to it, as a broken network would."""
    drop_all = ctypes.create_string_buffer(struct.pack("HBBI", 0x06, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop_all))
    sock.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
    yield
    sock.setsockopt(socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
