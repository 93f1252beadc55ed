"""A venue's drop copy: an acceptor of its own, which repeats the venue's ExecutionReports."""

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.sim.acceptor import Acceptor
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import ExecReport
from fixsafe.sim.reports import trade_capture_report
from fixsafe.sim.requests import UNSUPPORTED_TYPE, BusinessReject
from fixsafe.sim.rules import Rules
from fixsafe.wire.message import Message


class DropCopy(Acceptor):
    """Made by `Venue.drop_copy`. A client hears nothing of what came before its first Logon."""

    def __init__(
        self, rules: Rules, record: bool, trade_capture: bool, own_exec_ids: bool, delay: float
    ) -> None:
        super().__init__(rules, record)
        self._dialect.is_drop_copy = True
        self._trade_capture, self._delay = trade_capture, delay
        self._prefix = "DC-" if own_exec_ids else ""

    def copy(self, now: Instant, report: ExecReport) -> None:
        reference = report.exec_ref_id and self._prefix + report.exec_ref_id
        report = replace(report, exec_id=self._prefix + report.exec_id, exec_ref_id=reference)
        clients = list(self._clients.values())

        def send(later: Instant) -> None:
            for client in clients:
                outgoing = self._dialect.write(report, client.begin_string, now.utc)
                if self._trade_capture and report.fill:
                    outgoing = trade_capture_report(report, outgoing[1])
                self._send(later, client, outgoing)

        self._after(now, self._delay, send)
        self.on_new_deadline()

    def _on_application_message(
        self, now: Instant, link: ClientConnection, client: Counterparty, message: Message
    ) -> None:
        if message.type in ("3", "j"):
            self._record_violation(message, "it rejects a message of the drop copy")
        else:
            rejection = BusinessReject(UNSUPPORTED_TYPE, "A drop copy takes no requests")
            self._reject(now, link, message, rejection)

    def _on_disconnect(self, now: Instant, link: ClientConnection, client: Counterparty) -> None:
        """It has no orders to cancel."""
