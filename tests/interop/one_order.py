"""A QuickFIX application that buys once, and logs out: `python one_order.py SETTINGS CLORDID`.

It prints each message that it sends or accepts. Like most, it lets its engine replay.
"""

import os
import sys
import time

import quickfix


class Buyer(quickfix.Application):
    def __init__(self, cl_ord_id):
        super().__init__()
        self.cl_ord_id, self.is_filled = cl_ord_id, False

    def show(self, message, _):
        print(message.toString().replace("\x01", "|"), flush=True)

    toAdmin = toApp = fromAdmin = show

    def onCreate(self, session_id):
        pass

    def onLogon(self, session_id):
        order = quickfix.Message()
        order.getHeader().setField(35, "D")
        order.setField(quickfix.TransactTime())
        for tag, value in {
            11: self.cl_ord_id,
            21: "1",
            55: "AAPL",
            54: "1",
            38: "100",
            40: "1",
        }.items():
            order.setField(tag, value)
        quickfix.Session.sendToTarget(order, session_id)

    def fromApp(self, message, session_id):
        self.show(message, session_id)
        if "\x0139=2\x01" in message.toString() and message.getField(11) == self.cl_ord_id:
            self.is_filled = True
            quickfix.Session.lookupSession(session_id).logout()

    def onLogout(self, session_id):
        pass


def main(path, cl_ord_id):
    settings, buyer = quickfix.SessionSettings(path), Buyer(cl_ord_id)
    initiator = quickfix.SocketInitiator(buyer, quickfix.FileStoreFactory(settings), settings)
    while not buyer.is_filled or initiator.isLoggedOn():
        initiator.poll()
        time.sleep(0.01)
    os._exit(0)  # `stop` takes two seconds, and to exit without it crashes


if __name__ == "__main__":
    main(*sys.argv[1:])
