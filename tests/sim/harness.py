"""A client written with simplefix, so that the venue is judged by code that is not ours."""

from datetime import UTC, datetime

import simplefix

from fixsafe.instant import Instant
from fixsafe.sim import HangUp, Rules, Venue, Write

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()
DAY = 86400
VERSIONS = ["FIX.4.2", "FIX.4.4", "FIXT.1.1"]
ORDER = "21=1|55=AAPL|54=1|60=20260302-12:00:00|38=100|40=2|44=99"


def fields(text):
    return {int(tag): value for tag, value in (f.split("=", 1) for f in text.split("|") if f)}


def shows(messages, *expected):
    """Assert that there are just these messages, with these fields. `41=` means no tag 41."""
    wanted = [fields(text) for text in expected]
    assert len(messages) == len(wanted), messages
    pairs = zip(messages, wanted, strict=True)
    assert [{tag: message.get(tag, "") for tag in want} for message, want in pairs] == wanted


class Codec:
    def __init__(self, version="FIX.4.4", name="CLIENT"):
        self.version, self.name, self.next_out = version, name, 1
        self.parser = simplefix.FixParser()

    def encode(self, text, utc):
        given = fields(text)
        message = simplefix.FixMessage()
        message.append_pair(8, self.version)
        sent_at = datetime.fromtimestamp(utc, UTC).strftime("%Y%m%d-%H:%M:%S")
        header = {35: "", 49: self.name, 56: "VENUE", 34: self.next_out, 52: sent_at, 97: ""}
        for tag, value in (header | given).items():
            if value != "":
                message.append_pair(tag, value)
        self.next_out += 1
        return message.encode()

    def decode(self, data):
        self.parser.append_buffer(data)
        messages = iter(self.parser.get_message, None)
        return [{int(tag): value.decode() for tag, value in m.pairs} for m in messages]

    def logon_text(self, extra=""):
        return f"35=A|98=0|108=30|{'1137=9|' if self.version == 'FIXT.1.1' else ''}{extra}"


class Bench:
    """A pure venue, a clock and one client. Each action returns what the client then reads."""

    def __init__(self, version="FIX.4.4", name="CLIENT", venue=None, **rules):
        self.venue = venue or Venue(Rules(**rules))
        self.codec = Codec(version, name)
        self.now = Instant(0, NOON)
        self.connection = None

    def read(self):
        data = b""
        for output in self.venue.take():
            if isinstance(output, Write) and output.connection == self.connection:
                data += output.data
            elif isinstance(output, HangUp) and output.connection == self.connection:
                self.connection = None
        return self.codec.decode(data)

    def do(self, control, *args, **kwargs):
        control(self.now, *args, **kwargs)
        return self.read()

    def send(self, text):
        return self.do(self.venue.receive, self.connection, self.codec.encode(text, self.now.utc))

    def logon(self, extra=""):
        self.connection = self.venue.connect(self.now)
        return self.send(self.codec.logon_text(extra))

    def leave(self):
        self.do(self.venue.disconnect, self.connection)

    def wait(self, seconds):
        self.now = Instant(self.now.monotonic + seconds, self.now.utc + seconds)
        return self.do(self.venue.tick)

    def next_day(self):
        self.leave()
        self.wait(DAY)
        self.logon()

    def place(self, cl_ord_id, extra=""):
        return self.send(f"35=D|11={cl_ord_id}|{ORDER}|{extra}")

    def replace(self, cl_ord_id, orig, extra=""):
        return self.send(f"35=G|11={cl_ord_id}|41={orig}|{ORDER}|{extra}")

    def cancel(self, cl_ord_id, orig, extra=""):
        return self.send(f"35=F|11={cl_ord_id}|41={orig}|{ORDER}|21=|40=|44=|{extra}")

    def ask(self, cl_ord_id, extra=""):
        return self.send(f"35=H|11={cl_ord_id}|55=AAPL|54=1|{extra}")


def logged_on(version="FIX.4.4", **options):
    bench = Bench(version, **options)
    shows(bench.logon(), "35=A|34=1")
    return bench
