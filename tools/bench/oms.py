"""A FIX 4.4 client that counts acknowledgements, and checks nothing else.

It stands alone, so that it costs the same through fixsafe and straight to the acceptor.
"""

import re
import socket
import sys
import time
from zlib import adler32

from tools.bench.site import ORDER, print_result
from tools.launch import LOOPBACK, PATIENCE

TERMS = "21=1\x0155={symbol}\x0154=1\x0138={qty}\x0140=2\x0144={price}\x0159=0\x01".format(**ORDER)
TEST_ID = re.compile(rb"\x01112=[^\x01]*\x01")
TRAILER, TRAILER_BYTES = b"\x0110=", len(b"\x0110=000\x01")


def checksum(data):
    """Adler-32's low half is the byte sum, for a short message."""
    return (adler32(data, 0) if len(data) < 256 else sum(data)) & 255


class Oms:
    def __init__(self, port, name=b"OMS"):
        self._name = name
        self.socket = socket.create_connection((LOOPBACK, port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent, self._unread, self._terms = 0, b"", TERMS.encode()
        self.send(b"A", [b"98=0\x01108=30\x01"])
        self.read()

    def send(self, msg_type, bodies):
        now, messages = time.strftime("%Y%m%d-%H:%M:%S", time.gmtime()).encode(), []
        for rest in bodies:
            self.sent += 1
            named = msg_type, self._name, self.sent, now
            header = b"35=%b\x0149=%b\x0156=VENUE\x0134=%d\x0152=%b\x01" % named
            body = header + rest + (b"60=%b\x01" % now if msg_type == b"D" else b"")
            summed = b"8=FIX.4.4\x019=%d\x01%b" % (len(body), body)
            messages.append(b"%b10=%03d\x01" % (summed, checksum(summed)))
        self.socket.sendall(b"".join(messages))

    def place(self, numbers):
        self.send(b"D", [b"11=%d\x01%b" % (number, self._terms) for number in numbers])

    def read(self, exec_type=b"0"):
        """How many acknowledgements have come, or reports of another type."""
        data = self._unread + (self.socket.recv(1 << 18) or sys.exit("the connection has ended"))
        last = data.rfind(TRAILER, 0, len(data) - len(b"000\x01"))
        end = last + TRAILER_BYTES if last >= 0 else 0
        whole, self._unread = data[:end], data[end:]
        if b"\x01150=8\x01" in whole:
            sys.exit(f"an order was rejected: {whole[-500:]}")
        if tests := TEST_ID.findall(whole):
            self.send(b"0", [test[1:] for test in tests])
        return whole.count(b"\x01150=%b\x01" % exec_type)


def main(port, count, in_flight):
    oms, sent, acknowledged, round_trips = Oms(port), 0, 0, []
    began = sent_at = time.perf_counter()
    while acknowledged < count:
        if (room := min(count, acknowledged + in_flight)) > sent:
            sent_at = time.perf_counter()
            oms.place(range(sent, room))
            sent = room
        if more := oms.read():
            acknowledged += more
            round_trips.append(time.perf_counter() - sent_at)
    print_result(count, time.perf_counter() - began, round_trips if in_flight == 1 else ())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
