"""The venue's drop copy, and the transport of the session that listens to it.

It may be ahead of the order session or far behind, and it loses what happens while it is down.
"""

from fixsafe.sim.records import SimExecType
from fixsafe.sim.reports import render_body
from fixsafe.wire import tags
from fixsafe.wire.message import encode, parse
from fixsafe.wire.timestamps import format_utc
from tools.simulation.network import LATENCY

NAME = "copy"
SETTINGS = """
[sessions.copy]
drop_copy_of = "venue"
profile = "fix44"
host = "127.0.0.1"
port = 3
tls = false
sender_comp_id = "WATCHER"
target_comp_id = "VENUE"
reset_on_logon = true
"""
_EXECUTIONS = {SimExecType.FILL: "0", SimExecType.BUST: "1", SimExecType.CORRECTION: "2"}


class DropCopy:
    has_room = True

    def __init__(self, timeline, chance, scenario, market):
        self._timeline, self._chance, self._dialect = timeline, chance, market.broker.dialect
        self._as_trade_capture = chance.random() < 0.4
        self._prefix = chance.choice(("", "C"))  # of its ExecIDs
        self._delay = chance.choice((LATENCY / 10, LATENCY, scenario.pace / 2))
        # On other sessions the venue also busts fills where no lookup would show that.
        self._breaks = chance.choice((0, 0.05)) if scenario.loses_reports else 0
        self._link, self._next_out, self._free_at = None, 1, 0.0
        self.host = None
        market.broker.witness = self._copy

    def carry_out(self, output):
        for message in map(parse, output.data):
            if message.type == "A":
                self._link, self._next_out = object(), 1
                self._send("A", {98: "0", 108: message.get(108), 141: "Y"})
            elif message.type == "1":
                self._send("0", {112: message.get(112)})
            assert message.type in "A015", message.raw
        if output.hang_up:
            self.hang_up()
        if output.connect:
            self.host.submit("connected", session=NAME)

    def hang_up(self):
        self._link = None

    def _copy(self, report):
        if report.event is SimExecType.STATUS or not self._link:
            return
        if self._chance.random() < self._breaks:
            self.hang_up()
            self.host.submit("disconnected", "it broke", session=NAME)
            return
        fields = self._dialect.write_copy(report, self._timeline.utc)
        for tag in (tags.EXEC_ID, tags.EXEC_REF_ID):
            fields[tag] = fields.get(tag) and self._prefix + fields[tag]
        if not self._as_trade_capture:
            self._send("8", fields)
        elif report.event in _EXECUTIONS:
            self._send("AE", _trade_capture(report, fields))

    def _send(self, msg_type, fields):
        self._free_at = max(
            self._free_at, self._timeline.time + self._chance.expovariate(1 / self._delay)
        )
        self._timeline.at(self._free_at, self._deliver, self._link, msg_type, fields)

    def _deliver(self, link, msg_type, fields):
        if link and link is self._link:
            time = format_utc(self._timeline.utc)
            header = {35: msg_type, 49: "VENUE", 56: "WATCHER", 34: str(self._next_out), 52: time}
            self._next_out += 1
            self.host.submit(
                "received", encode("FIX.4.4", render_body(header | fields)), session=NAME
            )


def _trade_capture(report, fields):
    head = {
        571: fields[tags.EXEC_ID],
        572: fields[tags.EXEC_REF_ID],
        487: _EXECUTIONS[report.event],
    }
    trade = {tag: fields.get(tag) for tag in (tags.SYMBOL, tags.LAST_QTY, tags.LAST_PX, 60)}
    side = {tag: fields.get(tag) for tag in (tags.SIDE, tags.ORDER_ID, tags.CL_ORD_ID)}
    return head | trade | {552: "1"} | side
