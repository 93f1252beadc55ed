"""A venue on QuickFIX, with its dictionary validation on: `python acceptor.py VERSION PORT`.

It books every order that it gets, so a double would show. A symbol can name a fault, which happens
once: CUT drops the link before the reply, DIE-BEFORE and DIE-AFTER are kill -9 around the booking.
"""

import json
import os
import signal
import sys
from pathlib import Path
from uuid import uuid4

import quickfix

DICTIONARIES = Path(sys.prefix) / "share" / "quickfix"
BOOK = Path("book.jsonl")
VERSIONS = {
    "fix42": {"BeginString": "FIX.4.2", "DataDictionary": DICTIONARIES / "FIX42.xml"},
    "fix44": {"BeginString": "FIX.4.4", "DataDictionary": DICTIONARIES / "FIX44.xml"},
    "fix50sp2": {
        "BeginString": "FIXT.1.1",
        "DefaultApplVerID": "FIX.5.0SP2",
        "TransportDataDictionary": DICTIONARIES / "FIXT11.xml",
        "AppDataDictionary": DICTIONARIES / "FIX50SP2.xml",
    },
}


class Venue(quickfix.Application):
    def __init__(self, version):
        super().__init__()
        self.is_42 = version == "fix42"
        self.orders = {}  # by every ClOrdID
        for line in BOOK.read_text().splitlines() if BOOK.exists() else ():
            self.remember(json.loads(line))

    def ignore(self, *_):
        pass

    onCreate = onLogon = onLogout = toAdmin = toApp = fromAdmin = ignore

    def fromApp(self, message, session_id):
        def get(tag):
            return message.getField(tag) if message.isSetField(tag) else None

        self.session = quickfix.Session.lookupSession(session_id)
        msg_type, cl_ord_id = message.getHeader().getField(35), get(11)
        if msg_type == "D":
            terms = {"symbol": get(55), "side": get(54), "qty": get(38)}
            self.place({"id": uuid4().hex, "names": [cl_ord_id], **terms}, fills=get(40) == "1")
        elif msg_type in ("F", "G"):
            order = self.orders[get(41)]
            change = {"status": "4"} if msg_type == "F" else {"qty": get(38)}
            order = self.book(order | change | {"names": [*order["names"], cl_ord_id]})
            self.report(order, "4" if msg_type == "F" else "5", {41: get(41)})
        elif order := self.orders.get(cl_ord_id):
            self.report(order, "I", {790: get(790)})
        else:
            nothing = {"id": "NONE", "names": [cl_ord_id], "status": "8", "qty": None}
            nothing |= {"symbol": get(55), "side": get(54)}
            self.report(nothing, "I", {103: "5", 790: get(790)})

    def place(self, order, fills):
        if self.is_due("DIE-BEFORE", order):
            os.kill(os.getpid(), signal.SIGKILL)
        order = self.book(order | {"status": "2" if fills else "0"})
        if self.is_due("DIE-AFTER", order):
            os.kill(os.getpid(), signal.SIGKILL)
        if self.is_due("CUT", order):
            self.session.disconnect()
        if fills:
            self.report(order, "2" if self.is_42 else "F", {32: order["qty"], 31: "10"})
        else:
            self.report(order, "0", {})

    def is_due(self, fault, order):
        if order["symbol"] != fault or Path(fault).exists():
            return False
        Path(fault).touch()
        return True

    def book(self, order):
        with BOOK.open("a") as file:
            file.write(json.dumps(order) + "\n")
        self.remember(order)
        return order

    def remember(self, order):
        self.orders |= dict.fromkeys(order["names"], order)

    def report(self, order, exec_type, extra):
        status, qty = order["status"], order["qty"]
        fields = {37: order["id"], 11: order["names"][-1], 17: uuid4().hex, 150: exec_type}
        fields |= {39: status, 55: order["symbol"], 54: order["side"], 38: qty, **extra}
        fields |= {14: qty, 6: "10"} if status == "2" else {14: "0", 6: "0"}
        fields[151] = qty if status == "0" else "0"
        if self.is_42:
            fields |= {20: "3", 150: status, 17: "0"} if exec_type == "I" else {20: "0"}
        message = quickfix.Message()
        message.getHeader().setField(35, "8")
        for tag, value in fields.items():
            if value:
                message.setField(tag, value)
        self.session.send(message)


def main(version, port):
    options = {
        "ConnectionType": "acceptor",
        "SocketAcceptPort": port,
        "SocketReuseAddress": "Y",
        "SocketNodelay": "Y",
        "SenderCompID": "VENUE",
        "TargetCompID": "CLIENT",
        "NonStopSession": "Y",
        "FileStorePath": "store",
        "FileLogPath": "log",
        "UseDataDictionary": "Y",
        **VERSIONS[version],
    }
    lines = ["[DEFAULT]", *(f"{key}={value}" for key, value in options.items()), "[SESSION]", ""]
    Path("acceptor.cfg").write_text("\n".join(lines))
    settings = quickfix.SessionSettings("acceptor.cfg")
    store, log = quickfix.FileStoreFactory(settings), quickfix.FileLogFactory(settings)
    quickfix.SocketAcceptor(Venue(version), store, settings, log).block()


if __name__ == "__main__":
    main(*sys.argv[1:])
