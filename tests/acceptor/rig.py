"""The rig with a FIX client as well. The test plays both it and the venue by hand.

Every message to the client is held against the dictionary of its version.
"""

from contextlib import contextmanager
from decimal import Decimal

from fixsafe.config.loading import load_config
from fixsafe.wire.message import frame, parse, split
from fixsafe.wire.timestamps import format_utc
from fixsafe.wire.validation import validate
from tests.rig import Rig, toml

ORDER = "21=1|55=AAPL|54=1|38=100|40=2|44=10"
DEARER = ORDER.replace("44=10", "44=11")
CLIENT = {
    "listen": "127.0.0.1:9880",
    "version": "fix44",
    "sender_comp_id": "VENUE",
    "target_comp_id": "CLIENT",
    "allow": ["127.0.0.1"],
}


def add_client(path, name="oms", **settings):
    lines = (f"{key} = {toml(one)}" for key, one in (CLIENT | settings).items() if one is not None)
    path.write_text("\n".join([path.read_text(), f"[clients.{name}]", *lines]))
    return path


class Oms:
    """Stands in for the client's transport too."""

    def __init__(self, rig):
        self.rig, self.has_room, self.linked = rig, True, False
        self.next_out, self.lag, self.heard, self._unread = 1, 0.0, [], 0

    @property
    def route(self):
        return self.rig.engine.clients.routes["oms"]

    def carry_out(self, output):
        configured = self.rig.client.get("report_tags", ())
        for message in (split(data, encoding="latin-1") for data in output.data):
            fault = validate(message, self.route.plan.dictionary)
            assert parse(message.raw) and (not fault or fault.tag in configured)
            self.heard.append(message)
        self.linked = self.linked and not output.hang_up

    def time(self, ago=0.0):
        return format_utc(self.rig.now.utc - self.lag - ago)

    def write(self, text, seq=None):
        """Without a turn, so that several can share one."""
        msg_type, _, body = text.partition("|")
        if seq is None:
            seq, self.next_out = self.next_out, self.next_out + 1
        sent = "" if "|52=" in text else f"52={self.time()}|"
        text = f"{msg_type}|49=CLIENT|56=VENUE|34={seq}|{sent}{body}{'|' if body else ''}"
        begin_string = self.route.plan.settings.begin_string.encode()
        data = frame(begin_string, text.replace("|", "\x01").encode("latin-1"))
        self.route.received(data, self.rig.now)

    def says(self, text, seq=None):
        """Returns the answers."""
        self.take()
        self.write(text, seq)
        self.rig.wait(0)
        return self.take()

    def log_on(self, extra="", reset=False, heartbeat=0):
        self.linked, self.next_out = True, 1 if reset else self.next_out
        self.route.connected("127.0.0.1", self.rig.now)
        version = "|1137=9" if self.route.plan.settings.appl_ver_id else ""
        return self.says(f"35=A|98=0|108={heartbeat}{'|141=Y' if reset else ''}{version}{extra}")

    def drop(self):
        self.linked = False
        self.route.disconnected("the link dropped", self.rig.now)
        self.rig.turn()

    def order(self, cl_ord_id="A", fields=ORDER, header=""):
        return self.says(f"35=D|{header}11={cl_ord_id}|{fields}|60={self.time()}")

    def cancel(self, cl_ord_id="C", orig="A", header="", fields="55=AAPL|54=1"):
        return self.says(f"35=F|{header}11={cl_ord_id}|41={orig}|{fields}|60={self.time()}")

    def replace(self, cl_ord_id="R", orig="A", fields=DEARER, header=""):
        return self.says(f"35=G|{header}11={cl_ord_id}|41={orig}|{fields}|60={self.time()}")

    def ask(self, cl_ord_id="A", fields="55=AAPL|54=1"):
        (answer,) = self.says(f"35=H|11={cl_ord_id}|{fields}")
        return answer

    def confirm_reading(self):
        self.rig.wait(0.2)
        test = next(one for one in reversed(self.heard) if one.type == "1")
        self.says(f"35=0|112={test.get(112)}")

    def take(self):
        """What has come since the last call, but for TestRequests."""
        unread, self._unread = self.heard[self._unread :], len(self.heard)
        return [message for message in unread if message.type != "1"]

    def trades(self):
        """Net of corrections, by their latest ExecIDs. They add up to each report's CumQty."""
        trades = {}
        for report in (one for one in self.heard if one.type == "8" and not one.get(43)):
            if report.get(19):
                del trades[report.get(19)]
            if report.get(32) and report.get(150) != "H" and report.get(20) != "1":
                assert report.get(17) not in trades
                trades[report.get(17)] = Decimal(report.get(32)), Decimal(report.get(31))
            assert sum(qty for qty, _ in trades.values()) == Decimal(report.get(14))
        return list(trades.values())


class ClientRig(Rig):
    def __init__(self, folder, client=None, **settings):
        self.client, self.oms = client or {}, Oms(self)
        super().__init__(folder, **settings)

    def configure(self, **settings):
        super().configure(**settings)
        self.config = load_config(add_client(self.config.path, **self.client))

    def make_transports(self):
        self.oms.linked = False
        return super().make_transports() | {"oms": self.oms}

    @contextmanager
    def one_turn(self):
        """For what the venue sends in one packet."""
        self.turn = bool
        yield
        del self.turn
        self.turn()

    def acknowledged(self, cl_ord_id="A", fields=ORDER):
        """Returns the ClOrdID that the venue has."""
        self.oms.order(cl_ord_id, fields)
        ours = self.sent("D")[-1].get(11)
        self.report(ours, f"150=0|39=0|14=0|37=V-{cl_ord_id}")
        self.take(), self.oms.take()
        return ours


def shown(messages, *tags):
    """As in the standard's matrices: `["150=A|39=A", "150=0|39=0"]`."""
    return ["|".join(f"{t}={one.get(t)}" for t in tags if one.get(t)) for one in messages]
