"""QuickFIX's Python binding, with no log and no dictionary, and each order sent from `fromApp`.

file:     as people run it. It has a FileStore, which never syncs, builds each order as a new
          message, and notes what each report says. Fields are text, the binding's fastest way.
unsynced: at its fastest. Its store is in memory, and it sends one message again and again.
synced:   the same, but it appends each order and report to a file, and syncs before it goes on.
"""

import os
import sys
import threading
import time
from pathlib import Path

import quickfix

from tools.bench.site import ORDER, print_result
from tools.launch import PATIENCE

TERMS = {
    21: "1",
    55: ORDER["symbol"],
    54: "1",
    38: ORDER["qty"],
    40: "2",
    44: ORDER["price"],
    59: "0",
}
REPORTED = (37, 17, 150, 14, 151, 6)  # OrderID, ExecID, ExecType, CumQty, LeavesQty and AvgPx


def new_order():
    order = quickfix.Message()
    order.getHeader().setField(35, "D")
    for tag, value in TERMS.items():
        order.setField(tag, value)
    return order


class Trader(quickfix.Application):
    def __init__(self, count, in_flight, reused, journal):
        super().__init__()
        self.count, self.in_flight, self.reused, self.journal = count, in_flight, reused, journal
        self.sent = self.acknowledged = 0
        self.orders = {}
        self.round_trips = []
        self.done = threading.Event()

    def onLogon(self, session):
        self.session = quickfix.Session.lookupSession(session)
        self.began = time.perf_counter()
        for _ in range(min(self.in_flight, self.count)):
            self.send()

    def send(self):
        self.sent += 1
        self.sent_at = time.perf_counter()
        order = new_order() if self.reused is None else self.reused
        order.setField(11, str(self.sent))
        order.setField(quickfix.TransactTime())
        self.keep(order)
        self.session.send(order)

    def fromApp(self, report, _session):
        self.keep(report)
        cl_ord_id, status = report.getField(11), report.getField(39)
        if self.reused is None:
            self.orders[cl_ord_id] = (status, *map(report.getField, REPORTED))
        if status == "0":
            self.acknowledged += 1
        if self.in_flight == 1:
            self.round_trips.append(time.perf_counter() - self.sent_at)
        if self.sent < self.count:
            self.send()
        elif self.acknowledged == self.count:
            self.seconds = time.perf_counter() - self.began
            self.done.set()

    def keep(self, message):
        if self.journal:
            os.write(self.journal, message.toString().encode())
            os.fdatasync(self.journal)

    def ignore(self, *_):
        pass

    onCreate = onLogout = toAdmin = toApp = fromAdmin = ignore


def main(folder, port, count, in_flight, mode):
    options = quickfix.Dictionary()
    for name, value in {
        "ConnectionType": "initiator",
        "NonStopSession": "Y",
        "UseDataDictionary": "N",
        "HeartBtInt": "30",
        "SocketConnectHost": "127.0.0.1",
        "SocketConnectPort": port,
        "SocketNodelay": "Y",
    }.items():
        options.setString(name, value)
    settings = quickfix.SessionSettings()
    settings.set(quickfix.SessionID("FIX.4.4", "CLIENT", "VENUE"), options)
    journal = mode == "synced" and os.open(Path(folder, "journal"), os.O_CREAT | os.O_WRONLY)
    if mode == "file":
        stores, reused = quickfix.FileStoreFactory(folder), None
    else:
        stores, reused = quickfix.MemoryStoreFactory(), new_order()
    trader = Trader(int(count), int(in_flight), reused, journal)
    initiator = quickfix.SocketInitiator(trader, stores, settings)
    initiator.start()
    if not trader.done.wait(PATIENCE * 5):
        os._exit(1)
    print_result(trader.count, trader.seconds, trader.round_trips)
    os._exit(0)  # its own stop takes seconds


if __name__ == "__main__":
    main(*sys.argv[1:])
