"""Coinbase Exchange: every Logon is number 1, and its own numbers resume by its own procedure."""

import base64
import hmac
import math
import re
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import ClassVar
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.session import MessageStore, Session
from fixsafe.session.outbox import SentMessage
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.dialect import session_reject
from fixsafe.sim.peers import ClientConnection, Counterparty
from fixsafe.sim.records import (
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
from fixsafe.sim.reports import Outgoing, as_expired, as_replaced, execution_report, fill_fields
from fixsafe.sim.requests import (
    BAD_SIGNATURE,
    BAD_TIME,
    FOREIGN_TAG,
    OTHER,
    OUT_OF_RANGE,
    UNSUPPORTED_TYPE,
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
    UUID4,
    RealVenue,
    RollingCount,
    in_microseconds,
    not_simulated,
    reframed,
    sent_at,
)
from fixsafe.wire import tags
from fixsafe.wire.message import Message, render, whole_number
from fixsafe.wire.timestamps import format_utc

DAY, SATURDAY = 86400, 5
RESEND_MAX, OPEN_ORDERS_MAX = 1000, 500
REQUESTS_MAX, REQUESTS_FATAL, LOGONS_MAX = 100, 200, 2  # in a second

_VALUES = {11: UUID4, 41: UUID4, 40: "[124O]", 54: "[12]", 59: "[1346]", 18: "A", 1109: "[UD]"}
_ORIG_SENDING_TIME = re.compile(rb"\x01122=[^\x01]+")


def signature(secret: str, logon: Mapping[int, str]) -> str:
    text = "\x01".join(logon[tag] for tag in (52, 35, 34, 49, 56, 554))
    return base64.b64encode(hmac.digest(base64.b64decode(secret), text.encode(), "sha256")).decode()


class _RecentHistory(MessageStore):
    since = ""  # what was sent before this is gap-filled

    def between(self, begin: int, end: int) -> list[SentMessage]:
        return [sent for sent in super().between(begin, end) if sent.sending_time >= self.since]


class _Ignored(Rejection):
    """Counted, and never answered."""


class CoinbaseExchange(RealVenue):
    defaults = Rules(
        comp_id="Coinbase",
        credentials={
            "sender_comp_id": "example-key",
            "username": "example-key",
            "password": EXAMPLE_SECRET,
            "passphrase": "example-pass",
        },
        symbol="BTC-USD",
        symbols="[A-Z0-9]+-[A-Z0-9]+",
        numbers="never",
    )
    readings: ClassVar = {
        "status_sees": ("open", "filled", "all"),  # "filled": all but those cancelled with no fill
        "not_found": ("order-id-0", "rejected"),
        "keeps_reports": (False, True),  # those that arise while the client is away
        "history": (3600, 4 * 3600),
        "replays_have_122": (False, True),
        "duplicate_reply": ("8", "j"),
        "tag_97": ("refused", "ignored"),
        "over_rate": ("ignored", "refused"),  # between 100 and 200 requests a second
        "cancels_by_default": (False, True),  # on a disconnect, without 8013
        "bad_logon": ("reject", "logout"),
        "fee_basis": ("rate", "amount"),
    }
    begin_strings = ("FIXT.1.1",)
    header = RealVenue.header | {43, 122, 97}
    logon_form = MessageForm(
        (34, 52, 98, 108, 141, 553, 554, 95, 96, 1137),
        {8013, 8001, 9406},
        values={34: "1", 98: "0", 108: "[12]?[0-9]|30", 141: "[YN]", 95: "44", 1137: "9"}
        | {8013: "[SY]", 8001: "[NQ]"},
    )
    drop_copy_logon_form = MessageForm(
        (*logon_form.required, 9406), set(), values={**logon_form.values, 9406: "Y"}
    )
    forms: Mapping[str, MessageForm] = {
        "D": MessageForm((11, 40, 54, 55, 59), {44, 99, 1109, 126, 18, 7928}, (38, 152), _VALUES),
        "F": MessageForm((11, 55), set(), (41, 37), _VALUES),
        "G": MessageForm((11, 37, 41, 38, 44, 55, 40), {54}, (), _VALUES | {40: "2"}),
        "H": MessageForm((55,), set(), (11, 37), _VALUES),
        "q": MessageForm((11, 530, 60), set(), (), _VALUES | {530: "6"}),
    }
    clock_margin = 300
    post_only = "A"

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        super().__init__(rules, counter)
        self.keeps_undelivered = self.reading["keeps_reports"]
        self._history = _RecentHistory()
        self._placed_on: dict[str, int] = {}  # each order's connection
        self._logons = RollingCount(1)
        self._logged_on_at = -math.inf
        self._second = self._requests = 0

    @classmethod
    def complete_credentials(cls, given: Mapping[str, str]) -> dict[str, str]:
        """The API key is the comp ID too."""
        key = given.get("username") or given.get("sender_comp_id")
        both = {"username": key, "sender_comp_id": key} if key else {}
        return super().complete_credentials({**both, **given})

    def new_id(self, prefix: str) -> str:
        return self.new_uuid()

    # Sessions.

    def authenticate(self, now: float, logon: Mapping[int, str]) -> None:
        credentials = self.rules.credentials
        if self.rules.rate_limits and self._logons.add(now) > LOGONS_MAX:
            raise Rejection(OTHER, "Too many logons", violation=False)
        super().authenticate(now, logon)
        if (logon[553], logon[554]) != (credentials["username"], credentials["passphrase"]):
            raise Rejection(BAD_SIGNATURE, "Invalid API key or passphrase")
        in_milliseconds = re.fullmatch(r".{17}\.[0-9]{3}", logon[52])
        if not in_milliseconds or logon[96] != signature(credentials["password"], logon):
            raise Rejection(BAD_SIGNATURE, "Invalid signature")
        if abs(sent_at(logon) - now) > self.clock_margin:
            raise Rejection(BAD_TIME, "SendingTime accuracy problem", violation=False)

    def refuse_logon(self, logon: Message, rejection: Rejection) -> Outgoing | None:
        if self.reading["bad_logon"] == "logout":
            return "5", {tags.TEXT: str(rejection)}
        return "3", session_reject(logon, rejection)

    def start_session(self, now: Instant, client: Counterparty, logon: Message) -> Session:
        resumes = logon.get(141) == "N" and now.utc - self._logged_on_at <= DAY
        stored = client.numbers.next_out if resumes else 1
        if client.history is not self._history or not resumes:
            self._history.clear()
        client.history, self._logged_on_at = self._history, now.utc
        client.numbers.next_in = client.numbers.next_out = 1
        session = super().start_session(now, client, logon)
        if session.logged_on and stored > 2:
            session.send("4", render([(123, "Y"), (36, str(stored))]), now)
        client.numbers.next_out = max(stored, client.numbers.next_out)
        return session

    def check_message(self, now: float, client: Counterparty, message: Message) -> None:
        if self.rules.rate_limits:
            self._count(now, message)
        if message.type == "2":
            begin, end = whole_number(message.get(7)) or 0, whole_number(message.get(16)) or 0
            if not 1 <= begin <= end < begin + RESEND_MAX:
                text = f"EndSeqNo must be at least BeginSeqNo, for {RESEND_MAX} messages at most"
                raise SessionReject(OUT_OF_RANGE, text, 16)
            self._history.since = format_utc(now - self.reading["history"])
        if message.type == "4" and message.get(tags.GAP_FILL_FLAG) != "Y":
            raise SessionReject(OUT_OF_RANGE, "Only gap fills are supported", tags.GAP_FILL_FLAG)

    def _count(self, now: float, message: Message) -> None:
        self._requests = self._requests + 1 if int(now) == self._second else 1
        self._second = int(now)
        if self._requests > REQUESTS_FATAL:
            raise ForcedLogout(OTHER, "Rate limit exceeded", violation=False)
        if self._requests > REQUESTS_MAX and message.type in self.forms:
            kind = _Ignored if self.reading["over_rate"] == "ignored" else BusinessReject
            raise kind(0, "Rate limit exceeded", violation=False)

    def rewrite(self, data: bytes) -> bytes:
        if b"\x01122=" in data and not self.reading["replays_have_122"]:
            data = reframed(data, _ORIG_SENDING_TIME, b"")
        return in_microseconds(data)

    def on_disconnect(self, now: float, link: ClientConnection) -> list[SimOrder]:
        scope = link.logon.get(8013, "S" if self.reading["cancels_by_default"] else None)
        return self.open_orders() if scope == "Y" else self._own_orders(link.id) if scope else []

    def _own_orders(self, connection: int) -> list[SimOrder]:
        return [each for each in self.open_orders() if self._placed_on[each.order_id] == connection]

    def next_break(self, now: float) -> float:
        today = datetime.fromtimestamp(now, ZoneInfo("America/New_York"))
        one_pm = today.replace(hour=13, minute=0, second=0, microsecond=0)
        saturday = one_pm + timedelta((SATURDAY - today.weekday()) % 7)
        return (saturday if saturday > today else saturday + timedelta(7)).timestamp()

    # Requests.

    def standardise(self, message: Message) -> Mapping[int, str]:
        values = message.values
        if 97 in values and self.reading["tag_97"] == "refused":
            raise SessionReject(FOREIGN_TAG, "Tag 97 is not defined for this message type", 97)
        if message.type == "G":  # `act` gives it the order's own side
            return {54: "1"} | values
        if message.type != "D":
            return values
        if values[40] == "O":
            raise not_simulated("take-profit/stop-loss orders")
        if values[59] == "6":
            required(values, 126)
        elif 126 in values:
            raise SessionReject(OUT_OF_RANGE, "Only a GTD order has tag 126", 126)
        return values if 38 in values else values | {38: self.qty_for(values, 152)}

    def act(
        self, now: float, book: ClientOrders, request: OrderRequest, refusal: str | None
    ) -> list[Reply]:
        match request.msg_type:
            case "H":
                return [self._status(request)]
            case "G":
                return self._replace(now, request)
            case "q":
                accepted = RawReply(request, "r", {11: request.cl_ord_id, 530: "6", 531: "6"})
                return [accepted, *self.cancel_all(now, self._own_orders(request.connection))]
            case "D" if self.rules.rate_limits and len(self.book.open_ids) >= OPEN_ORDERS_MAX:
                if len(self.open_orders(request.symbol)) >= OPEN_ORDERS_MAX:
                    refusal = "Too many open orders"
        replies = book.handle(now, request, refusal)
        if isinstance(first := replies[0], ExecReport) and first.order:
            self._placed_on.setdefault(first.order.order_id, request.connection)
        return replies

    def _status(self, request: OrderRequest) -> ExecReport:
        order = self.book.find(request.cl_ord_id, request.order_id)
        sees = self.reading["status_sees"]
        if order and (order.is_open or sees == "all" or (sees == "filled" and order.fills)):
            return ExecReport(SimExecType.STATUS, self.new_uuid(), order, request)
        reason = OrdRejReason.UNKNOWN_ORDER
        return ExecReport(SimExecType.STATUS, self.new_uuid(), None, request, reason=reason)

    def _replace(self, now: float, request: OrderRequest) -> list[Reply]:
        order = self.book.orders.get(request.order_id or "")
        if order is None or self._placed_on[order.order_id] != request.connection:
            return [OrderCancelReject(request, None, CxlRejReason.UNKNOWN_ORDER, "Unknown order")]
        if order.terms.type != "limit":
            return [OrderCancelReject(request, order, CxlRejReason.OTHER, "Not a limit order")]
        assert request.terms is not None
        terms = replace(order.terms, qty=request.terms.qty, price=request.terms.price)
        side = request.side if 54 in request.message.values else None
        return self.book.handle(now, replace(request, side=side, terms=terms))

    # Replies.

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        if isinstance(reply, RawReply):
            return reply.msg_type, reply.fields
        if isinstance(reply, OrderCancelReject):
            return "9", _cancel_reject(reply)
        if reply.reason is OrdRejReason.DUPLICATE and reply.request:
            if self.reading["duplicate_reply"] == "j":
                return "j", self.business_reject(reply.request.message, 0, str(reply.text))
            reply = replace(reply, order=None)  # it says nothing of the first order
        fields = execution_report(reply, now) | as_expired(reply) | as_replaced(reply)
        if reply.event is SimExecType.REJECTED:
            reason = "1" if reply.reason is OrdRejReason.UNKNOWN_SYMBOL else "0"
            fields |= {37: reply.exec_id, 103: reason}
        elif reply.order is None and self.reading["not_found"] == "order-id-0":
            fields |= {37: "0", 39: None, 103: None}
        elif reply.order is None:
            fields[37] = reply.exec_id
        if fill := reply.fill:
            rate, is_rate = self.rules.rate_for(fill.is_maker), self.reading["fee_basis"] == "rate"
            fee = rate if is_rate else rate * fill.qty * fill.price
            fields[1057] = "N" if fill.is_maker else "Y"
            fields |= fill_fields(reply, fee, str(fields[55]).partition("-")[2])
            fields[891] = "2" if is_rate else "0"
        return "8", fields

    def reject(self, now: float, message: Message, rejection: Rejection) -> Outgoing | None:
        return None if isinstance(rejection, _Ignored) else super().reject(now, message, rejection)

    def business_reject(self, message: Message, reason: int, text: str) -> Fields:
        return super().business_reject(message, 2 if reason == UNSUPPORTED_TYPE else 1, text)


def _cancel_reject(reject: OrderCancelReject) -> Fields:
    request, order = reject.request, reject.order
    unknown = reject.reason in (CxlRejReason.UNKNOWN_ORDER, CxlRejReason.TOO_LATE)
    return {
        11: request.cl_ord_id,
        41: request.orig_cl_ord_id or (order.cl_ord_id if order else None),
        37: request.order_id,
        39: "8",  # whatever the order's state
        434: "1" if request.msg_type == "F" else "2",
        102: "1" if unknown else "2",
        58: "Unknown order" if unknown else reject.text,
    }
