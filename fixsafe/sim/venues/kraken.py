"""Kraken Spot and Derivatives: rising IDs, 35=j for every refusal, and a reset at 22:00 UTC."""

import base64
import hashlib
import hmac
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace as changed
from typing import ClassVar

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.session import Session
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import (
    ZERO,
    CxlRejReason,
    ExecReport,
    Fields,
    OrderCancelReject,
    OrderRequest,
    OrdRejReason,
    RawReply,
    Reply,
    SimExecType,
    SimOrder,
)
from fixsafe.sim.reports import Outgoing, as_replaced, execution_report, fill_fields, plain
from fixsafe.sim.requests import (
    BAD_SIGNATURE,
    BAD_TIME,
    CONDITIONAL_FIELD_MISSING,
    OTHER,
    OUT_OF_RANGE,
    BusinessReject,
    ForcedLogout,
    MessageForm,
    Rejection,
    SessionReject,
    required,
)
from fixsafe.sim.rules import Rules
from fixsafe.sim.venues.common import (
    EXAMPLE_SECRET,
    TIMESTAMP,
    UUID4,
    RealVenue,
    RollingCount,
    not_simulated,
    sent_at,
)
from fixsafe.sim.venues.kraken_limits import TIERS, KrakenRateLimits
from fixsafe.wire import tags
from fixsafe.wire.message import Message
from fixsafe.wire.timestamps import parse_utc

DAY, RESET_AT, BREAK = 86400, 22 * 3600, 30
NONCE_WINDOW, UUID_WINDOW = 5, 120
DEADLINE_MIN, DEADLINE_MAX = 2, 60
ERRORS_PER_SECOND_MAX = 50  # Kraken gives no figure
_UNKNOWN_ORDER = "EOrder:Unknown order"
_REUSED = "EGeneral:Invalid arguments:cl_ord_id not unique"  # the text is not stated
_REFUSALS: dict[OrdRejReason | None, tuple[int, str]] = {
    OrdRejReason.UNKNOWN_SYMBOL: (2, "EQuery:Unknown asset pair"),
    OrdRejReason.INCORRECT_QUANTITY: (0, "EOrder:Order minimum not met"),
    OrdRejReason.DUPLICATE: (0, _REUSED),
    OrdRejReason.UNKNOWN_ORDER: (101, _UNKNOWN_ORDER),
}
_READINGS = {
    "forgets_ids": ("at-reset", "never"),  # whether 22:00 and 141=Y clear the IDs that were used
    "uuids_rise": (True, False),
    "cancel_on_logout": (True, False),  # as on a drop; 22:00 counts as a Logout
    "timeout_text": ("EService:Deadline elapsed", "EGeneral:Internal error", "Request timed out"),
    "reports_after_timeout": (False, True),
    "id_in_text": (True, False),
    "unknown_cancel_reason": (1, 101),
    "bad_logon": ("logout", "close"),
}


def signature(secret: str, logon: Mapping[int, str]) -> str:
    text = "".join(f"{tag}={logon[tag]}\x01" for tag in (35, 34, 49, 56, 553)) + logon[5025]
    digest = hashlib.sha256(text.encode()).digest()
    return base64.b64encode(hmac.digest(base64.b64decode(secret), digest, "sha512")).decode()


def _forms(more: set[int], values: dict[int, str]) -> dict[str, MessageForm]:
    values |= {54: "[12]", 60: TIMESTAMP, 62: TIMESTAMP, 388: "[15]", 7928: "[012]"}
    return {
        "D": MessageForm(
            (11, 38, 40, 54, 55, 59, 60), {44, 99, 18, 62, 388, 78, 79, *more}, (), values
        ),
        "F": MessageForm((11, 54, 55, 60), set(), (41, 37), values),
        "G": MessageForm(
            (11, 37, 41, 38, 40, 54, 55, 59, 60), {44, 99, 1138, 62, 18}, (), values | {18: "P"}
        ),
        "H": MessageForm((11, 37, 55), {54, 60}),
        "q": MessageForm((11, 60, 530), {55}, (), {530: "[167]"}),
    }


class Kraken(RealVenue):
    header = RealVenue.header | {43, 122}
    logon_form = MessageForm(
        (98, 108, 553, 554, 5025),
        {141, 8674, 5030, 109, 5051},
        values={98: "0", 141: "[YN]", 5025: "[0-9]{1,18}", 8674: "[01]"},
    )
    lacks = RealVenue.lacks - {SimExecType.PENDING_NEW, SimExecType.RESTATED}
    post_only = "P"
    sums_fees = True  # over the order

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        super().__init__(rules, counter)
        self._limits = KrakenRateLimits(self.reading.get("tier"))
        self._errors = RollingCount(1)
        self._nonce = 0
        self._used: set[str] = set()
        self._highest_number = self._highest_stamp = 0
        self._last_exec_ids: dict[str, str] = {}

    def new_id(self, prefix: str) -> str:
        text = base64.b32encode(self.digest()).decode()
        return f"O{text[:5]}-{text[5:10]}-{text[10:16]}" if prefix == "O" else text[:24]

    # Sessions.

    def authenticate(self, now: float, logon: Mapping[int, str]) -> None:
        if (now - RESET_AT) % DAY < BREAK:
            raise Rejection(OTHER, "Logon is closed for the daily reset", violation=False)
        super().authenticate(now, logon)
        if logon[553] != self.rules.credentials["username"]:
            raise Rejection(BAD_SIGNATURE, "EAPI:Invalid key")
        if 34 not in logon or logon[554] != signature(self.rules.credentials["password"], logon):
            raise Rejection(BAD_SIGNATURE, "EAPI:Invalid signature")
        nonce = int(logon[5025])
        if nonce <= self._nonce or abs(nonce / 1000 - now) > NONCE_WINDOW:
            raise Rejection(BAD_TIME, "EAPI:Invalid nonce", violation=False)
        self._nonce = nonce

    def refuse_logon(self, logon: Message, rejection: Rejection) -> Outgoing | None:
        speaks = self.reading["bad_logon"] == "logout" and rejection.reason != OTHER
        return ("5", {tags.TEXT: str(rejection)}) if speaks else None

    def refusal_number(self, client: Counterparty | None) -> int:
        if client is None or client.link:
            return 1
        client.numbers.next_out += 1
        return client.numbers.next_out - 1

    def start_session(self, now: Instant, client: Counterparty, logon: Message) -> Session:
        resets = logon.get(tags.RESET_SEQ_NUM_FLAG) == "Y"
        if logon.get(5030) == "Y" or (resets and self.reading["forgets_ids"] == "at-reset"):
            self._forget_ids()
        return super().start_session(now, client, logon)

    def check_message(self, now: float, client: Counterparty, message: Message) -> None:
        if self.rules.rate_limits and self._errors.count(now) > ERRORS_PER_SECOND_MAX:
            raise ForcedLogout(OTHER, "Too many errors", violation=False)

    def on_disconnect(self, now: float, link: ClientConnection) -> list[SimOrder]:
        spared = link.logged_out and not self.reading["cancel_on_logout"]
        return [] if spared or link.logon.get(8674) == "1" else self.open_orders()

    def next_break(self, now: float) -> float:
        return ((now - RESET_AT) // DAY + 1) * DAY + RESET_AT

    def after_break(self, client: Counterparty) -> None:
        client.forget_numbers()
        if self.reading["forgets_ids"] == "at-reset":
            self._forget_ids()

    def _forget_ids(self) -> None:
        self._used.clear()
        self._highest_number = self._highest_stamp = 0

    # Requests.

    def standardise(self, message: Message) -> Mapping[int, str]:
        values = message.values
        if values.get(40, "1") in "RTUV":
            raise not_simulated("take-profit or trailing orders")
        if message.type == "D" and values[59] == "6" and 126 not in values:
            raise BusinessReject(CONDITIONAL_FIELD_MISSING, "A GTD order needs tag 126")
        if message.type == "q" and values[530] == "1":
            required(values, 55)
        return values | {38: self.qty_for(values, 38)} if "v" in values.get(18, "") else values

    def expiry(self, message: Message) -> float:
        return (parse_utc(message.values[62]) or 0) if 62 in message.values else math.inf

    def keeps_order(self, link: ClientConnection) -> bool:
        return True

    def admit(self, now: float, book: ClientOrders, request: OrderRequest) -> RawReply | None:
        refusal = None if request.msg_type == "H" else self._take_id(now, request)
        refusal = refusal or self._check_deadline(now, request)
        if refusal is None and self.rules.rate_limits:
            order = self._target(request)
            if text := self._limits.breach(now, request, order, self.open_orders):
                return self._decline(request, text)
        return refusal

    def _take_id(self, now: float, request: OrderRequest) -> RawReply | None:
        name = request.cl_ord_id
        if name in self._used:
            return replace(self._decline(request, _REUSED), refuses=False)
        if re.fullmatch("[1-9][0-9]{0,17}", name):
            rises = int(name) > self._highest_number
            self._highest_number = max(int(name), self._highest_number)
        elif re.fullmatch(UUID4, name):
            stamp = int(name[:8] + name[9:13], 16)  # in units of 10 µs
            if abs(stamp / 100_000 - now) > UUID_WINDOW:
                wrong = abs(stamp / 100_000 - sent_at(request.message.values)) > UUID_WINDOW
                text = "ClOrdID invalid value (timestamp is out of date)"
                return self._decline(request, text, violation=wrong)
            rises = stamp > self._highest_stamp or not self.reading["uuids_rise"]
            self._highest_stamp = max(stamp, self._highest_stamp)
        else:
            return self._decline(request, "ClOrdID invalid value", violation=True)
        if not rises:
            return self._decline(request, "ClOrdID must be increasing", violation=True)
        self._used.add(name)
        return None

    def _check_deadline(self, now: float, request: OrderRequest) -> RawReply | None:
        deadline = request.expires_at
        if deadline == math.inf or DEADLINE_MIN <= deadline - now <= DEADLINE_MAX:
            return None
        asked = round(deadline - sent_at(request.message.values), 3)
        wrong = not DEADLINE_MIN <= asked <= DEADLINE_MAX
        return self._decline(request, "EGeneral:Invalid arguments:deadline", violation=wrong)

    def _target(self, request: OrderRequest) -> SimOrder | None:
        """OrderID wins."""
        if request.order_id:
            return self.book.orders.get(request.order_id)
        return self.book.find(request.orig_cl_ord_id)

    def act(
        self, now: float, book: ClientOrders, request: OrderRequest, refusal: str | None
    ) -> list[Reply]:
        if request.msg_type == "q":
            symbol = request.symbol if request.message.get(530) == "1" else ""
            return self.cancel_all(now, self.open_orders(symbol))
        if request.msg_type == "D":
            return book.handle(now, request, refusal)
        order = self._target(request)
        if request.msg_type == "H":
            if order and (order.is_open or now < order.changed_at + self.reading["status_memory"]):
                exec_id = self._last_exec_ids.get(order.order_id) or self.new_id("E")
                return [ExecReport(SimExecType.STATUS, exec_id, order, request)]
            return [self._decline(request, _UNKNOWN_ORDER, 101)]
        if order is None:
            return [OrderCancelReject(request, None, CxlRejReason.UNKNOWN_ORDER, "Unknown order")]
        if request.msg_type == "F":
            request = replace(request, orig_cl_ord_id=order.cl_ord_id)
        if request.msg_type == "F" or self.reading.get("amended_listed_as") == "first":
            self.book.listed_as[order.order_id] = self.book.client_id(order)
        elif order.is_open:
            self.book.listed_as.pop(order.order_id, None)
        return book.handle(now, request)

    # Replies.

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        match reply:
            case OrderCancelReject():
                reply = self._refuse_amendment(reply)
            case ExecReport(event=SimExecType.REJECTED) if reply.request:
                reason, text = _REFUSALS.get(reply.reason, (0, f"EOrder:{reply.text}"))
                reply = self._decline(reply.request, text.replace("EOrder:E", "E"), reason)
        if isinstance(reply, RawReply):
            self._errors.add(now)
            return reply.msg_type, reply.fields
        order = reply.order
        assert order is not None
        self._last_exec_ids[order.order_id] = reply.exec_id
        fields = execution_report(reply, now) | as_replaced(reply)
        fields[381] = plain(order.avg_price * order.filled_qty)
        if reply.fill:
            fills = order.fills if self.sums_fees else (reply.fill,)
            fees = (fill.qty * fill.price * self.rules.rate_for(fill.is_maker) for fill in fills)
            quote = order.terms.symbol.partition("/")[2] or "USD"
            fields[5050] = "0" if reply.fill.is_maker else "1"
            fields |= fill_fields(reply, sum(fees, ZERO), quote) | {891: "0"}
        return "8", fields

    def _refuse_amendment(self, reject: OrderCancelReject) -> RawReply:
        request = reject.request
        if reject.reason is CxlRejReason.DUPLICATE:
            return self._decline(request, _REUSED)
        if reject.reason is CxlRejReason.OTHER:
            return self._decline(request, f"EGeneral:Invalid arguments:{reject.text}")
        reason = self.reading["unknown_cancel_reason"] if request.msg_type == "F" else 1
        return self._decline(request, _UNKNOWN_ORDER, reason)

    def reject(self, now: float, message: Message, rejection: Rejection) -> Outgoing | None:
        self._errors.add(now)
        return super().reject(now, message, rejection)

    def business_reject(self, message: Message, reason: int, text: str) -> Fields:
        if self.reading["id_in_text"] and message.get(tags.CL_ORD_ID):
            text = f"{message.get(tags.CL_ORD_ID)} : {text}"
        return super().business_reject(message, reason, text) | {tags.REF_SEQ_NUM: "0"}

    def time_out(self, request: OrderRequest) -> RawReply:
        return replace(self._decline(request, self.reading["timeout_text"]), refuses=False)

    def _decline(
        self, request: OrderRequest, text: str, reason: int = 0, violation: bool = False
    ) -> RawReply:
        fields = self.business_reject(request.message, reason, text)
        return RawReply(request, "j", fields, refuses=True, violation=violation)


class KrakenSpot(Kraken):
    defaults = Rules(
        comp_id="KRAKEN-TRD",
        credentials={
            "sender_comp_id": "CLIENT",
            "username": "example-key",
            "password": EXAMPLE_SECRET,
        },
        symbol="BTC/USD",
        symbols="[A-Za-z0-9.]+/[A-Z0-9]+",
        numbers="never",
        pending_reports=True,
    )
    readings: ClassVar = _READINGS | {
        "amended_listed_as": ("first", "latest"),  # the ID under which REST finds the order
        "status_memory": (3600, math.inf),  # seconds for which 35=H sees a closed order
        "tier": tuple(TIERS),
    }
    forms = _forms(
        {126, 168, 1138, 5001, 7928},
        {40: "[1234RTUV]", 59: "[1346]", 18: "[PEvfq]( [PEvfq])*", 126: r"[0-9:-]{17}(\.000)?"},
    )
    has_rest = True


class KrakenDerivatives(Kraken):
    defaults = changed(
        KrakenSpot.defaults,
        comp_id="KRAKEN-DRV-TRD",
        credentials={**KrakenSpot.defaults.credentials, "sender_comp_id": "CLIENT-DRV"},
        symbol="PF_XBTUSD",
        symbols="[A-Z]{2}_[A-Z0-9_]+",
    )
    readings: ClassVar = _READINGS | {"amends": (False, True)}  # off in production, on in UAT
    sums_fees = False  # by the 18=s that it requires

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        super().__init__(rules, counter)
        forms = _forms({126}, {40: "[1234RTU]", 59: "[136]", 18: "[PEs]( [PEs])*"})
        self.forms = {kind: forms[kind] for kind in ("DFGq" if self.reading["amends"] else "DFq")}

    def new_id(self, prefix: str) -> str:
        return self.new_uuid() if prefix == "O" else super().new_id(prefix)

    def standardise(self, message: Message) -> Mapping[int, str]:
        if not re.fullmatch(UUID4, message.values[11]):
            raise SessionReject(OUT_OF_RANGE, "COMB UUIDv4 required for ClOrdID on derivatives", 11)
        if message.type == "D" and "s" not in required(message.values, 18):
            raise SessionReject(OUT_OF_RANGE, "ExecInst must hold s on derivatives", 18)
        return super().standardise(message)

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        msg_type, fields = super().write(reply, begin_string, now)
        return msg_type, fields | {tags.AVG_PX: "0.0"} if tags.LAST_PX in fields else fields
