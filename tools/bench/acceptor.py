"""A FIX 4.4 acceptor that acknowledges every order, replace and cancel, and checks nothing.

It stands alone, so that it costs the same whichever engine is measured. It prints its port, serves
one connection at a time, and prints the number of orders on each when that ends. With `fill`, it
fills each order too.
"""

import re
import socket
import sys
import time
from contextlib import suppress
from zlib import adler32

MESSAGE = re.compile(rb"\x0135=(\w+)(\x01.*?\x01)10=\d{3}\x01", re.DOTALL)
FIELD = re.compile(rb"\x01(11|38|49|54|55|56|108|112|141)=([^\x01]*)")
REPLACE_FIELD = re.compile(rb"\x01(37|41|44)=([^\x01]*)")  # apart, so that no order pays for them
ACK = (
    b"37=O%(11)b\x0111=%(11)b\x0117=E%(11)b\x01150=0\x0139=0\x0155=%(55)b\x0154=%(54)b\x01"
    b"38=%(38)b\x01151=%(38)b\x0114=0\x016=0\x01"
)
REPLACED = (
    b"37=%(37)b\x0111=%(11)b\x0141=%(41)b\x0117=E%(11)b\x01150=5\x0139=0\x0155=%(55)b\x01"
    b"54=%(54)b\x0138=%(38)b\x0144=%(44)b\x01151=%(38)b\x0114=0\x016=0\x01"
)
CANCELED = (
    b"37=O%(41)b\x0111=%(11)b\x0141=%(41)b\x0117=E%(11)b\x01150=4\x0139=4\x01151=0\x0114=0\x01"
)
FILL = (
    b"37=O%(11)b\x0111=%(11)b\x0117=F%(11)b\x01150=F\x0139=2\x0155=%(55)b\x0154=%(54)b\x01"
    b"38=%(38)b\x01151=0\x0114=%(38)b\x016=100\x0132=%(38)b\x0131=100\x01"
)


class Conversation:
    """One connection. Its sequence numbers start at 1."""

    def __init__(self, fills: bool = False) -> None:
        self._fills = fills
        self.orders = 0
        self._sent = 0
        self._unread = b""

    def answer(self, data: bytes) -> bytes:
        data, end, replies = self._unread + data, 0, []
        now = time.strftime("%Y%m%d-%H:%M:%S", time.gmtime()).encode()
        for found in MESSAGE.finditer(data):
            end, fields = found.end(), dict(FIELD.findall(found[2]))
            if found[1] in b"FG":
                fields.update(REPLACE_FIELD.findall(found[2]))
            if reply := self._reply(found[1], fields):
                replies.append(self._frame(*reply, fields, now))
            if self._fills and found[1] == b"D":
                replies.append(self._frame(b"8", FILL % fields, fields, now))
        self._unread = data[end:]
        return b"".join(replies)

    def _reply(self, msg_type: bytes, fields: dict[bytes, bytes]) -> tuple[bytes, bytes] | None:
        match msg_type:
            case b"D":
                self.orders += 1
                return b"8", ACK % fields
            case b"G":
                return b"8", REPLACED % fields
            case b"F":
                return b"8", CANCELED % fields
            case b"A":
                reset = b"141=Y\x01" if fields.get(b"141") == b"Y" else b""
                return b"A", b"98=0\x01108=%b\x01%b" % (fields[b"108"], reset)
            case b"1":
                return b"0", b"112=%(112)b\x01" % fields
            case b"0" | b"5":
                return msg_type, b""
        return None

    def _frame(self, msg_type: bytes, body: bytes, theirs: dict[bytes, bytes], now: bytes) -> bytes:
        self._sent += 1
        header = (msg_type, theirs[b"56"], theirs[b"49"], self._sent, now)
        body = b"35=%b\x0149=%b\x0156=%b\x0134=%d\x0152=%b\x01" % header + body
        summed = b"8=FIX.4.4\x019=%d\x01%b" % (len(body), body)
        # Adler-32's low half is the byte sum, for a message this short.
        return b"%b10=%03d\x01" % (summed, adler32(summed, 0) & 255)


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            connection, _ = listener.accept()
            conversation = Conversation("fill" in sys.argv)
            with connection, suppress(ConnectionError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while data := connection.recv(1 << 18):
                    connection.sendall(conversation.answer(data))
            print(conversation.orders, flush=True)


if __name__ == "__main__":
    main()
