"""The bodies of a client's ExecutionReports and rejects, in its version of FIX."""

import re
from decimal import Context, Decimal
from itertools import count

from fixsafe.acceptor.plan import BYTES
from fixsafe.acceptor.queue import ReportQueue
from fixsafe.orders.model import EXACT, ZERO
from fixsafe.orders.relay import OpenRequest, Relay
from fixsafe.wire import msg_types, tags
from fixsafe.wire.dictionary import Dictionary
from fixsafe.wire.message import Field, Message
from fixsafe.wire.timestamps import format_utc

# OrdStatus (39). ExecType (150) has the same values, and those of the second line.
NEW, PARTIALLY_FILLED, FILLED, CANCELED, REJECTED, PENDING_NEW, EXPIRED = "01248AC"
REPLACED, PENDING_CANCEL, PENDING_REPLACE, RESTATED, TRADE, CORRECTION, BUST, STATUS = "56EDFGHI"
CALCULATED = "B"  # only as an ExecType
ENDED = frozenset({FILLED, CANCELED, REJECTED, EXPIRED})
# CxlRejReason (102)
TOO_LATE, UNKNOWN_ORDER, BROKER_OPTION, ALREADY_PENDING, DUPLICATE = "01236"

NO_ORDER_ID = "NONE"
PRICES = Context(prec=15)  # the standard's limit; it rounds only prices that fixsafe works out
TEXT_LENGTH_MAX = 1000

_TRANS_TYPES = {TRADE: "0", BUST: "1", CORRECTION: "2", STATUS: "3"}  # FIX 4.2's ExecTransType
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]")


class ReportWriter:
    def __init__(self, queue: ReportQueue, dictionary: Dictionary, encoding: str, run: str) -> None:
        """`run` tells this start of the gateway from every other."""
        self._queue, self._dictionary, self._encoding = queue, dictionary, encoding
        self._is_fix42 = dictionary.version == "FIX.4.2"
        self._run, self._counter = run, count(1)

    def field(self, tag: int, text: str | None) -> str:
        """For words that are not the client's own. No text, no field."""
        if not text:
            return ""
        if not (text.isascii() and text.isprintable()):
            text = _CONTROLS.sub(" ", text).encode(self._encoding, "replace").decode(BYTES)
        return f"{tag}={text}\x01"

    def text(self, words: str | None) -> str:
        return self.field(tags.TEXT, words[:TEXT_LENGTH_MAX]) if words else ""

    def fields(self, fields: list[Field]) -> str:
        return "".join([self.field(tag, text) for tag, text in fields])

    def report(
        self, relay: Relay, exec_type: str, utc: float, more: str = "", exec_id: str | None = None
    ) -> None:
        """A 35=8 with the order as `relay` has it. `more` comes last, as it may end in a group."""
        status, qty, cum_qty = relay.ord_status, relay.qty, relay.cum_qty
        if exec_id is None:
            exec_id = "0" if exec_type == STATUS else f"{self._run}-{next(self._counter)}"
        if self._is_fix42:
            more = f"20={_TRANS_TYPES.get(exec_type, '0')}\x01{more}"
            if exec_type == TRADE:
                exec_type = FILLED if status == FILLED else PARTIALLY_FILLED
            elif exec_type in _TRANS_TYPES:
                exec_type = status
            elif exec_type == REPLACED and status == NEW:
                status = REPLACED
        terms = f"38={qty:f}\x01" if qty else ""
        if relay.price is not None:
            terms += f"44={relay.price:f}\x01"
        if relay.stop_price is not None:
            terms += f"99={relay.stop_price:f}\x01"
        left, average = ZERO if status in ENDED else qty, ZERO
        if cum_qty:
            left = max(EXACT.subtract(left, cum_qty), ZERO)
            average = PRICES.divide(relay.value, cum_qty)
        body = (
            f"37={relay.order_id}\x0111={relay.cl_ord_id}\x0117={exec_id}\x01150={exec_type}\x01"
            f"39={status}\x01{relay.echo}{terms}151={left:f}\x0114={cum_qty:f}\x016={average:f}\x01"
            f"60={format_utc(utc)}\x01{more}"
        )
        self._queue.new.append((msg_types.EXECUTION_REPORT, body))

    def cancel_reject(
        self, relay: Relay | None, request: OpenRequest, reason: str, words: str
    ) -> None:
        """A 35=9. Without `relay`, the order is unknown."""
        order_id, status = (relay.order_id, relay.ord_status) if relay else (NO_ORDER_ID, REJECTED)
        if reason not in self._dictionary.fields[tags.CXL_REJ_REASON].values:
            reason = BROKER_OPTION
        body = (
            f"37={order_id}\x0111={request.cl_ord_id}\x0141={request.orig_cl_ord_id}\x01"
            f"39={status}\x01434={1 if request.index is None else 2}\x01102={reason}\x01"
        )
        self._queue.new.append((msg_types.ORDER_CANCEL_REJECT, body + self.text(words)))

    def business_reject(self, message: Message, reason: str, words: str, about: str = "") -> None:
        """A 35=j, which says nothing of any order."""
        body = f"45={int(message.values[tags.MSG_SEQ_NUM])}\x01372={message.type[:16]}\x01"
        body += f"379={about}\x01" if about else ""
        body += f"380={reason}\x01{self.text(words)}"
        self._queue.new.append((msg_types.BUSINESS_MESSAGE_REJECT, body))


def no_order(client: str, cl_ord_id: str, echo: str, qty: Decimal | None) -> Relay:
    """For the answer to a message that has made none."""
    return Relay(client, cl_ord_id, NO_ORDER_ID, echo, REJECTED, qty or ZERO, None, None)
