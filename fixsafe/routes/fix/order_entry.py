"""A logged-on connection's application messages: commands out, and answers in."""

from collections.abc import Callable

from msgspec.structs import replace

from fixsafe.errors import InvalidRequest
from fixsafe.instant import Instant
from fixsafe.orders import protocol as p
from fixsafe.orders.model import ExecutionReport
from fixsafe.orders.state import Envelope
from fixsafe.orders.text import cite
from fixsafe.routes.fix.connection import Connection
from fixsafe.routes.fix.correlator import evidence_of
from fixsafe.routes.fix.drop_copy import DropCopyFlow
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.routes.route import Output
from fixsafe.session.seqnums import Sequence
from fixsafe.venues.reading import TEXT_LENGTH_MAX
from fixsafe.venues.trade_capture import as_execution_reports
from fixsafe.wire import tags
from fixsafe.wire.message import Message, render

COMMANDS_PER_TURN_MAX = 1000
_NEEDS_NO_ANSWER = frozenset({"B", "C", "h", "n", "r"})  # news, mail and the like


class OrderEntryLink:
    def __init__(
        self,
        plan: FixPlan,
        connection: Connection,
        orders: p.OrderFlow,
        sequence: Sequence,
        endpoint: int,
    ) -> None:
        assert connection.correlator
        self._dialect, self._profile = plan.dialect, plan.config.profile
        self._session, self._correlator = connection.session, connection.correlator
        self._orders, self._numbers, self._endpoint = orders, sequence.numbers, endpoint

    def send_commands(
        self,
        output: Output,
        ask_elsewhere: Callable[[p.StatusRequest, Instant], bool],
        now: Instant,
    ) -> bool:
        """Returns whether some were left for the next turn."""
        numbers, correlator = self._numbers, self._correlator
        for _ in range(COMMANDS_PER_TURN_MAX):
            seq = numbers.next_out
            command = self._orders.pull(Envelope(self._endpoint, numbers.epoch, seq), now)
            if command is None:
                return False
            if type(command) is p.StatusRequest:
                if not ask_elsewhere(command, now):
                    body = self._dialect.write_status_request(command, correlator.label(seq))
                    correlator.asked(command, self._session.send("H", body, now))
                continue
            assert isinstance(command, p.OrderCommand)
            try:
                msg_type, body = self._dialect.write(command)
            except InvalidRequest as error:  # as after a change of the configuration
                why = f"the session cannot express it ({error})"
                self._orders.handle(p.NeverLeft(command.cl_ord_id, command.attempt, why, True), now)
                continue
            is_marked = command.attempt > 0 and self._profile.venue.poss_resend
            self._session.send(msg_type, body, now, poss_resend=is_marked)
            correlator.sent(command.cl_ord_id, command.attempt, seq)
            if stale_at := command.stale_at:
                output.stale_at = (output.stale_at or stale_at).earliest(stale_at)
        return True

    def deliver(self, message: Message, now: Instant) -> str | None:
        """Returns a line for the log, unless it is an ordinary answer to an order."""
        if message.type in self._correlator.answer_types:
            for inbound in self._correlator.read(message):
                self._orders.handle(inbound, now)
            if message.type not in ("j", "3"):
                return None
        elif message.type == "AE" and isinstance(self._orders, DropCopyFlow):
            self._orders.handle_sides(self._read_trade_capture(message), now)
            return None
        elif message.type not in _NEEDS_NO_ANSWER:
            self._reject_unsupported(message, now)
        words = " ".join(filter(None, (message.get(tags.HEADLINE), message.get(tags.TEXT))))
        notice = f"the venue sent {cite(evidence_of(message))} {words}"
        return notice[:TEXT_LENGTH_MAX].rstrip()

    def _read_trade_capture(self, message: Message) -> list[ExecutionReport]:
        sides = []
        for side, aliases in as_execution_reports(message):
            side.position = message.position
            for inbound in self._correlator.read(side):
                if isinstance(inbound, ExecutionReport):
                    evidence = replace(inbound.evidence, label="AE")
                    sides.append(replace(inbound, evidence=evidence, aliases=aliases))
        return sides

    def _reject_unsupported(self, message: Message, now: Instant) -> None:
        if self._profile.messages.business_reject and self._session.logged_on:
            fields = [
                (tags.REF_SEQ_NUM, message.values[tags.MSG_SEQ_NUM]),
                (tags.REF_MSG_TYPE, message.type),
                (tags.BUSINESS_REJECT_REASON, "3"),
                (tags.TEXT, "Unsupported message type"),
            ]
            self._session.send("j", render(fields), now)
