"""A venue on a QuickFIX acceptor with a FileStore: `python quickfix_venue.py PORT LOOKUP PEER`.

It takes each request through STEPS, and kills itself after the one that the file `die-after` names.
All of them are inside `fromApp`, so QuickFIX has not yet counted the message. The book is on disk.
Every order is booked, so a double shows. With LOOKUP "open", it does not find an ended order.
"""

import json
import os
import signal
import sys
from decimal import Decimal
from pathlib import Path
from uuid import uuid4

import quickfix

STEPS = ["received", "booked", "acknowledged", "executed", "reported"]
MARKET_PRICE = 100
NOTHING = {14: 0, 151: 0, 6: 0}
BOOK = Path("book.jsonl")
SETTINGS = """
[DEFAULT]
ConnectionType=acceptor
SocketAcceptPort={port}
SocketReuseAddress=Y
SocketNodelay=Y
NonStopSession=Y
FileStorePath=store
FileLogPath=log
DataDictionary={prefix}/share/quickfix/FIX44.xml
[SESSION]
BeginString=FIX.4.4
SenderCompID=VENUE
TargetCompID={peer}
"""


def read_book(folder):
    """Each order as it was last written."""
    path = folder / BOOK
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    orders = [json.loads(line) for line in lines if line.endswith("\n")]
    return list({order["order_id"]: order for order in orders}.values())


def step(name):
    instruction = Path("die-after")
    if instruction.exists() and instruction.read_text() == name:
        instruction.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


class Exchange(quickfix.Application):
    def __init__(self, lookup):
        super().__init__()
        self.sees_ended_orders = lookup == "all"
        self.orders = read_book(Path())

    def ignore(self, *_):
        pass

    onCreate = onLogout = toAdmin = toApp = fromAdmin = ignore

    def onLogon(self, session_id):
        self.session = quickfix.Session.lookupSession(session_id)
        for order in self.orders:
            self.execute(order)  # what it had booked when it died

    def fromApp(self, message, _):
        tags = (11, 41, 55, 54, 38, 44, 790)
        request = {tag: message.getField(tag) for tag in tags if message.isSetField(tag)}
        msg_type = message.getHeader().getField(35)
        if msg_type == "H":
            self.tell_status(request)
            return
        step("received")
        if msg_type == "D":
            order = {"order_id": uuid4().hex, "cl_ord_ids": [], "status": "0"}
            order |= {"symbol": request[55], "side": request[54]}
            self.orders.append(order)
        else:
            order = self.find(request[41])
            if not order or order["status"] not in "06":
                self.refuse(request, order, msg_type)
                return
        terms = {"qty": request.get(38), "price": request.get(44)}
        if msg_type == "F":
            terms = {"status": "6"}
        self.save(order, terms | {"cl_ord_ids": [*order["cl_ord_ids"], request[11]]})
        step("booked")
        if order["price"]:  # a market order is answered by its fill alone
            self.report(order, {"D": "0", "G": "5", "F": "6"}[msg_type], {41: request.get(41)})
            step("acknowledged")
        self.execute(order)

    def execute(self, order):
        """Completes a pending cancel, or fills a buy that reaches the market."""
        if order["status"] == "6":
            self.save(order, {"status": "4"})
            exec_type, extra = "4", {41: order["cl_ord_ids"][-2]}
        elif order["status"] == "0" and Decimal(order["price"] or MARKET_PRICE) >= MARKET_PRICE:
            self.save(order, {"status": "2"})
            exec_type, extra = "F", {32: order["qty"], 31: MARKET_PRICE}
        else:
            return
        step("executed")
        self.report(order, exec_type, extra)
        step("reported")

    def find(self, cl_ord_id):
        for order in self.orders:
            is_visible = order["status"] in "06" or self.sees_ended_orders
            if is_visible and cl_ord_id in order["cl_ord_ids"]:
                return order
        return None

    def save(self, order, changes):
        order |= changes
        with BOOK.open("a") as file:
            file.write(json.dumps(order) + "\n")

    def tell_status(self, request):
        if order := self.find(request[11]):
            self.report(order, "I", {17: 0, 790: request.get(790)})
        else:
            echoed = {tag: request.get(tag) for tag in (11, 55, 54, 790)}
            self.send("8", echoed | {37: "NONE", 17: 0, 150: "I", 39: 8, 103: 5} | NOTHING)

    def refuse(self, request, order, msg_type):
        too_late = order and {37: order["order_id"], 39: order["status"], 102: 0}
        fields = {11: request[11], 41: request[41], 434: 1 if msg_type == "F" else 2}
        self.send("9", fields | (too_late or {37: "NONE", 39: 8, 102: 1}))

    def report(self, order, exec_type, extra):
        status, qty = order["status"], order["qty"]
        fields = {37: order["order_id"], 11: order["cl_ord_ids"][-1], 17: uuid4().hex}
        fields |= {150: exec_type, 39: status, 55: order["symbol"], 54: order["side"]}
        totals = {"2": {14: qty, 6: MARKET_PRICE}, "4": {}}.get(status, {151: qty})
        self.send("8", fields | {38: qty, 44: order["price"]} | NOTHING | totals | extra)

    def send(self, msg_type, fields):
        message = quickfix.Message()
        message.getHeader().setField(35, msg_type)
        for tag, value in fields.items():
            if value is not None:
                message.setField(tag, str(value))
        self.session.send(message)


def main(port, lookup, peer):
    Path("acceptor.cfg").write_text(SETTINGS.format(port=port, peer=peer, prefix=sys.prefix))
    settings = quickfix.SessionSettings("acceptor.cfg")
    store, log = quickfix.FileStoreFactory(settings), quickfix.FileLogFactory(settings)
    quickfix.SocketAcceptor(Exchange(lookup), store, settings, log).block()


if __name__ == "__main__":
    main(*sys.argv[1:])
