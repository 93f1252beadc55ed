"""QuickFIX at its fastest fair settings: no log, no dictionary, and each order sent from `fromApp`.

Its store is in memory. If it is to sync, it appends each order and each report to a file, and syncs
that before it goes on.
"""

import os
import sys
import threading
import time
from pathlib import Path

import quickfix

from tools.bench.site import ORDER, PATIENCE, print_result


class Trader(quickfix.Application):
    def __init__(self, count, in_flight, journal):
        super().__init__()
        self.count, self.in_flight, self.journal = count, in_flight, journal
        self.sent = self.acknowledged = 0
        self.round_trips = []
        self.done = threading.Event()
        self.order = order = quickfix.Message()  # reused, which saves building its fields
        order.getHeader().setField(35, "D")
        fixed = {21: "1", 55: ORDER["symbol"], 54: "1", 38: ORDER["qty"], 40: "2", 59: "0"}
        for tag, value in (fixed | {44: ORDER["price"]}).items():
            order.setField(tag, value)

    def onLogon(self, session):
        self.session = quickfix.Session.lookupSession(session)
        self.began = time.perf_counter()
        for _ in range(min(self.in_flight, self.count)):
            self.send()

    def send(self):
        self.sent += 1
        self.sent_at = time.perf_counter()
        self.order.setField(11, str(self.sent))
        self.order.setField(quickfix.TransactTime())
        self.keep(self.order)
        self.session.send(self.order)

    def fromApp(self, report, _session):
        self.keep(report)
        if report.getField(39) == "0" and report.getField(11):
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
    trader, stores = Trader(int(count), int(in_flight), journal), quickfix.MemoryStoreFactory()
    initiator = quickfix.SocketInitiator(trader, stores, settings)
    initiator.start()
    if not trader.done.wait(PATIENCE * 5):
        os._exit(1)
    print_result(trader.count, trader.seconds, trader.round_trips)
    os._exit(0)  # its own stop takes seconds


if __name__ == "__main__":
    main(*sys.argv[1:])
