"""A scripted FIX 4.4 venue, on threads. It shares no code with fixsafe or its simulator.

Left alone it is honest: market orders fill, limit orders rest, and missed reports are replayed.
It never checks for a repeated ClOrdID, so a double shows in `orders`. A test bends it:

    venue.once("D", venue.lose)          # the next NewOrderSingle never arrives
    venue.always("H", venue.ignore)      # no OrderStatusRequest is answered
    with venue.silently():               # the book changes, and no report is ever made
        venue.fill(venue.orders[0], 40)
"""

import socket
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from uuid import uuid4

import simplefix

from tests.installed import eventually

ADMIN_TYPES = set("A01245")
MARKET_PRICE = Decimal(100)


class Message(dict):
    """Values by tag. Latin-1 gives each byte on the wire its own character."""

    def __init__(self, parsed, connection):
        self.pairs = [(int(tag), value.decode("latin-1")) for tag, value in parsed.pairs]
        self.connection = connection
        self.at = time.monotonic()
        super().__init__(self.pairs)


@dataclass
class VenueOrder:
    order_id: str
    cl_ord_ids: list
    symbol: str
    side: str
    qty: Decimal
    price: Decimal | None
    filled: Decimal = Decimal(0)
    canceled: bool = False

    @property
    def leaves(self):
        return 0 if self.canceled else self.qty - self.filled

    @property
    def ord_status(self):
        if self.canceled:
            return "4"
        return "2" if not self.leaves else "1" if self.filled else "0"


class Venue:
    def __init__(self, port):
        self.port = port
        self.sees_ended_orders = True  # in its answers to 35=H
        self.keeps_id = False
        self.explains_low_logon = True  # or it just hangs up
        self.next_in = self.next_out = 1
        self.logons = 0
        self.orders = []
        self.messages = []
        self._replayable = {}
        self._once = defaultdict(deque)
        self._always = {}
        self._silent = False
        self._listener = self._link = None
        self._lock = threading.RLock()
        self._failures = []

    def __enter__(self):
        self.come_up()
        return self

    def __exit__(self, *_):
        self.go_down()
        if self._failures:
            raise self._failures[0]

    # What it has received

    def received(self, *msg_types):
        return [message for message in self.messages if message[35] in msg_types]

    def await_message(self, msg_type, count=1):
        """The message of that type with this ordinal, once it has been handled."""
        eventually(lambda: len(self.received(msg_type)) >= count, f"{count} of 35={msg_type}")
        with self._lock:
            return self.received(msg_type)[count - 1]

    # Scripting: a handler takes the message, in place of `act`

    def once(self, msg_type, handler):
        self._once[msg_type].append(handler)

    def always(self, msg_type, handler):
        self._always[msg_type] = handler

    def ignore(self, message):
        pass

    def lose(self, message):
        """The link breaks before the message is counted, so the venue will ask for it again."""
        self.next_in = int(message[34])
        self.hang_up()

    def act_and_crash(self, message):
        """As `lose`, but the book has changed: engines act on a message before they count it."""
        with self.silently():
            self.act(message)
        self.lose(message)

    def lose_reply(self, message):
        with self.silently():
            self.act(message)
        self.hang_up()

    def act_and_go_down(self, message):
        self.lose_reply(message)
        self.go_down()

    def refuse_type(self, message):
        self.send("j", {45: message[34], 372: message[35], 380: 3, 58: "Unsupported message type"})

    def fail(self, message, extra=None):
        """Says that a status request failed, in a form that looks like an order's rejection."""
        self.deny(message, {150: 8, 103: 99, 58: "Request failed", 790: None} | (extra or {}))

    @contextmanager
    def silently(self):
        with self._lock:
            self._silent = True
            yield
            self._silent = False

    # Orders

    def act(self, message):
        handlers = {
            "A": self._logon,
            "1": lambda request: self.send("0", {112: request[112]}),
            "2": lambda request: self._replay(int(request[7])),
            "5": self._logout,
            "D": self._place,
            "F": self._amend,
            "G": self._amend,
            "H": self._tell_status,
        }
        with self._lock:
            handlers.get(message[35], self.ignore)(message)

    def find(self, cl_ord_id):
        return next((order for order in self.orders if cl_ord_id in order.cl_ord_ids), None)

    def book(self, message):
        price = Decimal(message[44]) if 44 in message else None
        terms = message[55], message[54], Decimal(message[38]), price
        self.orders.append(VenueOrder(uuid4().hex, [message[11]], *terms))
        return self.orders[-1]

    def fill(self, order, qty, extra=None):
        with self._lock:
            order.filled += qty
            self.report(order, "F", {32: qty, 31: MARKET_PRICE} | (extra or {}))

    def rename(self, order, cl_ord_id):
        """The broker's desk amends the order, under a ClOrdID of its own."""
        with self._lock:
            order.cl_ord_ids.append(cl_ord_id)
            self.report(order, "5", {41: order.cl_ord_ids[-2]})

    def report(self, order, exec_type, extra=None):
        """An ExecutionReport. In `extra`, None takes a tag out."""
        fields = {37: order.order_id, 11: order.cl_ord_ids[-1], 17: uuid4().hex, 150: exec_type}
        fields |= {39: order.ord_status, 55: order.symbol, 54: order.side, 38: order.qty}
        fields |= {44: order.price, 14: order.filled, 151: order.leaves}
        self.send("8", fields | {6: MARKET_PRICE if order.filled else 0} | (extra or {}))

    def deny(self, message, extra=None):
        """An ExecutionReport about no order: by default, "unknown order"."""
        fields = {37: "NONE", 11: message[11], 17: uuid4().hex, 150: "I", 39: 8, 103: 5}
        fields |= {55: message[55], 54: message[54], 14: 0, 151: 0, 6: 0, 790: message.get(790)}
        self.send("8", fields | (extra or {}))

    def _place(self, message):
        order = self.book(message)
        self.report(order, "0")
        if message[40] == "1":
            self.fill(order, order.qty)

    def _amend(self, message):
        order, is_cancel = self.find(message[41]), message[35] == "F"
        ids = {11: message[11], 41: message[41]}
        if not order or not order.leaves:
            known = order and {37: order.order_id, 39: order.ord_status, 102: 0}
            unknown = {37: "NONE", 39: 8, 102: 1}
            self.send("9", ids | (known or unknown) | {434: 1 if is_cancel else 2})
            return
        if not self.keeps_id:
            order.cl_ord_ids.append(message[11])
        if is_cancel:
            order.canceled = True
        else:
            order.qty, order.price = Decimal(message[38]), Decimal(message[44])
        self.report(order, "4" if is_cancel else "5", ids)

    def _tell_status(self, message):
        order = self.find(message[11])
        if order and (order.leaves or self.sees_ended_orders):
            self.report(order, "I", {17: 0, 790: message.get(790)})
        else:
            self.deny(message)

    # The session

    def send(self, msg_type, fields):
        """While the link is down, the message is kept for a ResendRequest."""
        with self._lock:
            if self._silent:
                return
            if msg_type not in ADMIN_TYPES:
                self._replayable[self.next_out] = msg_type, fields, timestamp()
            self._write(msg_type, self.next_out, fields)
            self.next_out += 1

    def _logon(self, message):
        if message.get(141) == "Y":
            self.next_in = self.next_out = 1
            self._replayable.clear()
        number, expected = int(message[34]), self.next_in
        if number < expected:
            if self.explains_low_logon:
                text = f"MsgSeqNum too low, expecting {expected} but received {number}"
                self.send("5", {58: text})
            self.hang_up()
            return
        self.send("A", {98: 0, 108: message[108], 141: message.get(141)})
        if number > expected:
            self.send("2", {7: expected, 16: 0})
        self.next_in = number + 1
        self.logons += 1

    def _logout(self, _):
        self.send("5", {})
        self.hang_up()

    def _replay(self, begin):
        for number in range(begin, self.next_out):
            gap_fill = "4", {123: "Y", 36: number + 1}, timestamp()
            msg_type, fields, first_sent = self._replayable.get(number, gap_fill)
            self._write(msg_type, number, {43: "Y", 122: first_sent} | fields)

    def _receive(self, message):
        # fixsafe fills every gap with a SequenceReset, so nothing need be held back behind one.
        msg_type = message[35]
        self.messages.append(message)
        if msg_type != "A":
            self.next_in = max(self.next_in, int(message.get(36, int(message[34]) + 1)))
        once = self._once[msg_type]
        (once.popleft() if once else self._always.get(msg_type, self.act))(message)

    def _write(self, msg_type, number, fields):
        header = {8: "FIX.4.4", 35: msg_type, 49: "VENUE", 56: "CLIENT", 34: number}
        message = simplefix.FixMessage()
        for tag, value in (header | {52: timestamp()} | fields).items():
            if value is not None:
                message.append_pair(tag, str(value).encode("latin-1"))
        if self._link:
            with suppress(OSError):
                self._link.sendall(message.encode())

    # The link

    def come_up(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        threading.Thread(target=self._serve, args=[self._listener], daemon=True).start()

    def go_down(self):
        with self._lock:
            if self._listener:
                shut(self._listener)
                self._listener.close()
            self._listener = None
            self.hang_up()

    def hang_up(self):
        with self._lock:
            if self._link:
                shut(self._link)
            self._link = None

    @contextmanager
    def outage(self):
        """The venue is down for the length of the block, which ends with the next logon."""
        self.go_down()
        logons = self.logons
        yield
        self.come_up()
        eventually(lambda: self.logons > logons, "the next logon")

    def reconnect(self):
        with self.outage():
            pass

    def _serve(self, listener):
        while True:
            try:
                link, _ = listener.accept()
            except OSError:
                return
            with link, suppress(ConnectionError):
                try:
                    self._read(link, listener)
                except (LookupError, ValueError, TypeError, ArithmeticError) as failure:
                    self._failures.append(failure)

    def _read(self, link, listener):
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        parser = simplefix.FixParser()
        with self._lock:
            if self._listener is not listener:
                return
            self._link = link
        while data := link.recv(4096):
            parser.append_buffer(data)
            while (parsed := parser.get_message()) is not None:
                with self._lock:
                    if self._link is not link:
                        return
                    self._receive(Message(parsed, self.logons))


def timestamp():
    return datetime.now(UTC).strftime("%Y%m%d-%H:%M:%S.%f")[:-3]


def shut(sock):
    with suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)
