"""An order system on a QuickFIX initiator, with a FileStore and QuickFIX's own dictionaries.

It knows nothing of fixsafe. Until a request is accepted or refused, it sends it again under the
same ClOrdID: plain, or with PossResend (97). It writes each message to a file before it acts on it,
and takes up from there after a kill. That file is its view, for the audit.
"""

import json
import os
import random
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import quickfix

VERSIONS = {
    "fix42": "BeginString=FIX.4.2\nDataDictionary={0}/FIX42.xml",
    "fix44": "BeginString=FIX.4.4\nDataDictionary={0}/FIX44.xml",
    "fix50sp2": "BeginString=FIXT.1.1\nDefaultApplVerID=FIX.5.0SP2\n"
    "TransportDataDictionary={0}/FIXT11.xml\nAppDataDictionary={0}/FIX50SP2.xml",
}
SETTINGS = """
[DEFAULT]
ConnectionType=initiator
SocketConnectHost=127.0.0.1
SocketConnectPort={port}
SocketNodelay=Y
ReconnectInterval=0
HeartBtInt=30
NonStopSession=Y
ResetOnLogon={reset}
FileStorePath={folder}/store
UseDataDictionary=Y
[SESSION]
SenderCompID=OMS
TargetCompID=VENUE
{version}
"""
FIRST_NUMBER = 2  # k1 is the gateway's control
LOT = 1000  # as the audit has it
SYMBOLS = [f"S{number}" for number in range(20)] + ["REJECT"]
STEP_SECONDS, RESEND_SECONDS, UNANSWERED_MAX = 0.01, 0.5, 10
PENDING_NEW, WORKING = "A", "015"  # OrdStatus (39)


def read_lines(file):
    """From where the file stands: whether each message was sent, and its fields."""
    while (line := file.readline()).endswith(b"\n"):
        is_sent, fields = json.loads(line)
        yield is_sent, dict(fields)
    file.seek(-len(line), 1)


def order_of(fields):
    """The ClOrdIDs of order k7's replaces and cancels begin with `k7.`."""
    return fields[11].partition(".")[0]


class Blotter:
    def __init__(self):
        self.orders = {}  # each one's latest accepted request, by its first ClOrdID
        self.requests = {}  # by ClOrdID
        self.unanswered = {}  # when each was last sent
        self.working = set()

    def note(self, is_sent, fields):
        if is_sent and fields[35] in "DFG":
            self.requests.setdefault(fields[11], fields)
            self.orders.setdefault(order_of(fields), fields)
            self.unanswered[fields[11]] = time.monotonic()
        elif not is_sent and fields[35] in "89" and fields[39] != PENDING_NEW:
            self.unanswered.pop(fields[11], None)
            order = order_of(fields)
            (self.working.add if fields[39] in WORKING else self.working.discard)(order)
            if fields.get(150) == "5":
                self.orders[order] = self.requests[fields[11]]


class OrderSystem(quickfix.Application):
    def __init__(self, folder, count, seed):
        super().__init__()
        self.blotter, self.count, self.rng = Blotter(), count, random.Random(seed)
        self.file = (folder / "messages.jsonl").open("a+b", buffering=0)
        with (folder / "messages.jsonl").open("rb") as earlier:
            for is_sent, fields in read_lines(earlier):
                self.blotter.note(is_sent, fields)
            self.file.truncate(earlier.tell())

    def note(self, is_sent, fields):
        self.file.write(json.dumps([is_sent, list(fields.items())]).encode() + b"\n")
        self.blotter.note(is_sent, fields)

    # What QuickFIX calls

    def onCreate(self, session_id):
        self.session_id = quickfix.SessionID()
        self.session_id.fromString(session_id.toString())

    def onLogon(self, _):
        pass

    onLogout = onLogon

    def toAdmin(self, message, _):
        if message.getHeader().getField(35) in "3j":
            self.note(True, fields_of(message))

    toApp = toAdmin

    def fromApp(self, message, _):
        self.note(False, fields_of(message))

    fromAdmin = fromApp

    # What it does

    def step(self):
        blotter, rng = self.blotter, self.rng
        if quickfix.Session.lookupSession(self.session_id).isLoggedOn():
            for cl_ord_id, sent_at in list(blotter.unanswered.items()):
                if time.monotonic() > sent_at + RESEND_SECONDS:
                    self.send(blotter.requests[cl_ord_id] | rng.choice([{}, {97: "Y"}]))
        # While it is logged out, QuickFIX stores these, and replays them with 43=Y.
        if len(blotter.orders) < self.count and len(blotter.unanswered) < UNANSWERED_MAX:
            if blotter.working and rng.random() < 0.6:
                self.amend(rng.choice(sorted(blotter.working)))
            self.place(FIRST_NUMBER + len(blotter.orders))

    def place(self, number):
        choose = self.rng.choice
        terms = {21: 1, 55: choose(SYMBOLS), 54: choose("12"), 38: number * LOT + 100, 40: 2}
        self.send({35: "D", 11: f"k{number}", **terms, 44: choose([99, 101]), 60: timestamp()})

    def amend(self, order):
        held, msg_type = self.blotter.orders[order], self.rng.choice("FGGH")
        fields = {35: msg_type, 11: held[11], 55: held[55], 54: held[54]}
        if msg_type != "H":
            own_id = f"{order}.{len(self.blotter.requests)}"
            fields |= {11: own_id, 41: held[11], 38: held[38], 60: timestamp()}
        if msg_type == "G":
            price = self.rng.choice([98, 99, 101, 102])
            fields |= {21: 1, 40: 2, 38: int(held[38]) + 10, 44: price}
        self.send(fields)

    def send(self, fields):
        self.note(True, fields := {tag: str(value) for tag, value in fields.items()})
        message = quickfix.Message()
        for tag, value in fields.items():
            (message.getHeader() if tag in (35, 97) else message).setField(tag, value)
        quickfix.Session.sendToTarget(message, self.session_id)


def fields_of(message):
    pairs = (field.split("=", 1) for field in message.toString().split("\x01")[:-1])
    return {int(tag): value for tag, value in pairs}


def timestamp():
    return datetime.now(UTC).strftime("%Y%m%d-%H:%M:%S.%f")[:-3]


def main(folder, version, port, count, seed, reset):
    parent = os.getppid()
    version = VERSIONS[version].format(f"{sys.prefix}/share/quickfix")
    path = Path(folder, "quickfix.cfg")
    path.write_text(SETTINGS.format(folder=folder, version=version, port=port, reset=reset))
    settings = quickfix.SessionSettings(str(path))
    application = OrderSystem(Path(folder), int(count), seed)
    stores = quickfix.FileStoreFactory(settings)
    initiator = quickfix.SocketInitiator(application, stores, settings)
    while os.getppid() == parent:
        for _ in range(5):  # each reads at most 8 KB
            initiator.poll()
        application.step()
        time.sleep(STEP_SECONDS)
    os._exit(1)  # QuickFIX crashes at an ordinary exit


if __name__ == "__main__":
    main(*sys.argv[1:])
