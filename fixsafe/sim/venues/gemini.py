"""Gemini: the textbook, without PossResend or a status request."""

import re
from collections.abc import Mapping
from typing import ClassVar

from fixsafe.instant import Instant
from fixsafe.session import Session
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import ExecReport, Reply, SimOrder
from fixsafe.sim.reports import Outgoing, commission_fields
from fixsafe.sim.requests import OUT_OF_RANGE, BusinessReject, MessageForm, SessionReject
from fixsafe.sim.rules import Rules
from fixsafe.sim.venues.common import RealVenue, reframed
from fixsafe.wire import tags
from fixsafe.wire.message import Message

_END_OF_HEADER = re.compile(rb"(?=\x0198=)")


class Gemini(RealVenue):
    defaults = Rules(
        comp_id="GEMINI",
        credentials={"sender_comp_id": "CLIENT"},
        symbol="btcusd",
        numbers="never",
        lookup="none",
    )
    readings: ClassVar = {"unique": ("never", "open")}
    lacks = frozenset()
    logon_form = MessageForm((98, 108), values={108: "30", 9001: "[YN]"})
    forms: Mapping[str, MessageForm] = {
        "D": MessageForm((11, 38, 40, 54, 55), values={40: "[1-4]", 54: "[12]"}),
        "F": MessageForm((11, 41)),
    }
    _last_received = 0

    def start_session(self, now: Instant, client: Counterparty, logon: Message) -> Session:
        session = super().start_session(now, client, logon)
        self._last_received = client.numbers.next_in - 1
        return session

    def rewrite(self, data: bytes) -> bytes:
        if b"\x0135=A\x01" not in data:
            return data
        return reframed(data, _END_OF_HEADER, b"\x01369=%d" % self._last_received)

    def check_message(self, now: float, client: Counterparty, message: Message) -> None:
        if message.type == "4" and message.get(tags.GAP_FILL_FLAG) != "Y":
            raise SessionReject(OUT_OF_RANGE, "Only gap fills are supported", tags.GAP_FILL_FLAG)

    def standardise(self, message: Message) -> Mapping[int, str]:
        if message.type == "F":  # it goes by 41 alone
            return {tag: message.values[tag] for tag in (tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID)}
        if message.get(tags.POSS_RESEND) == "Y":
            raise BusinessReject(0, "PossResend is not supported")
        return message.values

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        msg_type, fields = super().write(reply, begin_string, now)
        if isinstance(reply, ExecReport) and (fill := reply.fill):
            symbol = str(fields[tags.SYMBOL]).upper()
            fields |= commission_fields(fill, self.rules, symbol[-3:])
            if self.is_drop_copy:
                fields |= {tags.SYMBOL: symbol, tags.TEXT: "MAKER" if fill.is_maker else "TAKER"}
        return msg_type, fields

    def on_disconnect(self, now: float, link: ClientConnection) -> list[SimOrder]:
        return self.open_orders() if link.logon.get(9001) == "Y" else []
