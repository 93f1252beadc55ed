"""Binance Spot: no resends, no status request, and a cancel renames its order."""

import base64
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import ClassVar

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_der_private_key
from msgspec.structs import replace

from fixsafe.instant import Instant
from fixsafe.session import Session
from fixsafe.sim.book import ClientOrders
from fixsafe.sim.dialect import altered, session_reject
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
from fixsafe.sim.reports import Outgoing, as_expired, execution_report, fill_fields, plain
from fixsafe.sim.requests import (
    BAD_FORMAT,
    BAD_SIGNATURE,
    BAD_TIME,
    FOREIGN_TAG,
    OTHER,
    OUT_OF_RANGE,
    REPEATED_TAG,
    TAG_MISSING,
    UNSUPPORTED_TYPE,
    BusinessReject,
    ForcedLogout,
    MessageForm,
    Rejection,
    SessionReject,
    number,
    required,
)
from fixsafe.sim.rules import Rules
from fixsafe.sim.venues.common import (
    RealVenue,
    RollingCount,
    in_microseconds,
    not_simulated,
    sent_at,
)
from fixsafe.wire import tags
from fixsafe.wire.message import Field, Message

ERROR_CODE, RECV_WINDOW = 25016, 25000
MESSAGES_MAX, ORDERS_MAX, LOGONS_MAX = 10_000, 200, 15  # in 10, 10 and 30 s

_ID = "[a-zA-Z0-9_-]{1,36}"
_WINDOW = {RECV_WINDOW: r"60000(\.0{1,3})?|[0-5]?[0-9]{1,4}(\.[0-9]{1,3})?"}
_VALUES = _WINDOW | {11: _ID, 41: _ID, 25034: _ID, 37: "[0-9]{1,19}", 25002: "[12]"}
_VALUES |= {40: "[1234P]", 54: "[12]", 59: "[134]", 18: "6", 25001: "[1-6]", 25033: "[12]"}
_VALUES |= {1100: "4", 1101: "1", 1107: "2", 1109: "[UD]", 530: "1"}
_ORDER = {38, 44, 59, 152, 18, 111, 847, 7940, 25001, 25032, 211, 835, 836, 1094}
_ORDER |= {1100, 1101, 1102, 1107, 1109, 25009}

_STALE = -1021, "Timestamp for this request is outside of the recvWindow."
_DUPLICATE = -2010, "Duplicate order sent."
_TIME_OUTS = {
    -1007: "Timeout waiting for response from backend server. "
    "Send status unknown; execution status unknown.",
    -1006: "An unexpected response was received from the message bus. Execution status unknown.",
    -1000: "An unknown error occurred while processing the request.",
    -1001: "Internal error; unable to process your request. Please try again.",
    -1008: "Server is currently overloaded with other requests. Please try again in a few minutes.",
}
_REFUSALS: dict[OrdRejReason | None, tuple[int, str]] = {
    OrdRejReason.DUPLICATE: _DUPLICATE,
    OrdRejReason.INCORRECT_QUANTITY: (-1013, "Filter failure: LOT_SIZE"),
    OrdRejReason.WOULD_CROSS: (-2010, "Order would immediately match and take."),
}
_NO_FUNDS = "Account has insufficient balance for requested action."
_CODES = {TAG_MISSING: -1102, FOREIGN_TAG: -1170, REPEATED_TAG: -1171, 4: -1177}


def private_key(secret: str) -> Ed25519PrivateKey:
    try:
        key = load_der_private_key(base64.b64decode(secret, validate=True), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ValueError("the password must be an Ed25519 private key: PKCS#8 DER, in base64")
    return key


class BinanceSpot(RealVenue):
    defaults = Rules(
        comp_id="SPOT",
        credentials={  # the example that Binance publishes
            "sender_comp_id": "EXAMPLE",
            "username": "sBRXrJx2DsOraMXOaUovEhgVRcjOvCtQwnWj8VxkOh1xqboS02SPGfKi2h8spZJb",
            "password": "MC4CAQAwBQYDK2VwBCIEIIJEYWtGBrhACmb9Dvy+qa8WEf0lQOl1s4CLIAB9m89u",
        },
        symbol="BTCUSDT",
        symbols="[A-Z0-9]+",
        numbers="never",
        lookup="none",
        renames=True,
    )
    readings: ClassVar = {
        "timeout_reply": ("refusal", "reject"),  # as 35=8, 9 or XAR, or as 35=3
        "timeout_code": tuple(_TIME_OUTS),
        "reports_after_timeout": (False, True),
        "unknown_order_code": (-1013, -2011),
    }
    header = RealVenue.header | {RECV_WINDOW}
    logon_form = MessageForm(
        (34, 52, 98, 108, 141, 95, 96, 553, 25035),
        {25036, 9406},
        values=_WINDOW
        | {49: "[a-zA-Z0-9_-]{1,8}", 98: "0", 108: "[5-9]|[1-5][0-9]|60", 95: "88", 25035: "[12]"},
    )
    drop_copy_logon_form = MessageForm(
        (*logon_form.required, 9406), {25036}, values={**logon_form.values, 9406: "Y"}
    )
    forms: Mapping[str, MessageForm] = {
        "D": MessageForm((11, 40, 54, 55), _ORDER, (), _VALUES),
        "F": MessageForm((11, 55), {25002}, (41, 37), _VALUES),
        "XCN": MessageForm(
            (25033, 11, 40, 54, 55), _ORDER | {25034, 25002, 25038}, (41, 37), _VALUES
        ),
        "XAK": MessageForm((11, 55, 38), set(), (41, 37), _VALUES),
        "q": MessageForm((11, 55, 530), set(), (), _VALUES),
        "XLQ": MessageForm((6136,), set(), (), _WINDOW),
    }
    clock_margin = math.inf
    post_only = "6"
    has_rest = True
    keeps_undelivered = False

    def __init__(self, rules: Rules, counter: Iterator[int]) -> None:
        super().__init__(rules, counter)
        self._key = private_key(rules.credentials["password"]).public_key()
        self._blocked_until: dict[str, float] = {}
        self._logons, self._orders = RollingCount(30), RollingCount(10)
        self._messages: dict[str, RollingCount] = {}

    @staticmethod
    def check_secret(secret: str) -> None:
        private_key(secret)

    def new_id(self, prefix: str) -> str:
        return str(self.run * 1000 + next(self.counter))

    # Sessions.

    def check_logon(self, now: float, logon: Message) -> None:
        if self.rules.rate_limits and self._logons.add(now) > LOGONS_MAX:
            raise Rejection(OTHER, "Too many connection attempts.", code=-1034, violation=False)
        if logon.type != "A":
            raise Rejection(OTHER, "Logon<A> must be the first message.", code=-1180)
        if logon.get(tags.RESET_SEQ_NUM_FLAG) != "Y" or logon.get(tags.MSG_SEQ_NUM) != "1":
            text = "Continuing sequence numbers to new session is unsupported."
            raise Rejection(OUT_OF_RANGE, text, 141, code=-1175)
        super().check_logon(now, logon)
        order = [tag for tag, _ in logon.fields]
        if order.index(96) != order.index(95) + 1:
            raise Rejection(14, "Tag specified out of required order.", 96, code=-1172)

    def authenticate(self, now: float, logon: Mapping[int, str]) -> None:
        if logon[553] != self.rules.credentials["username"]:
            raise Rejection(OTHER, "Invalid API-key, IP, or permissions for action.", code=-2015)
        signed = "\x01".join(logon[tag] for tag in (35, 49, 56, 34, 52))
        try:
            self._key.verify(base64.b64decode(logon[96]), signed.encode())
        except (InvalidSignature, ValueError):
            text = "Signature for this request is not valid."
            raise Rejection(BAD_SIGNATURE, text, code=-1022) from None
        if not -1 < now - sent_at(logon) <= float(logon.get(RECV_WINDOW, 5000)) / 1000:
            raise Rejection(BAD_TIME, _STALE[1], code=_STALE[0], violation=False)
        if now < self._blocked_until.get(logon[49], 0):
            raise Rejection(OTHER, "SenderCompId(49) is currently in use.", violation=False)

    def refuse_logon(self, logon: Message, rejection: Rejection) -> Outgoing | None:
        if not (rejection.code or rejection.violation):  # only a comp ID in use is left
            rejection.code = -1033
        return "3", _reject(logon, rejection)

    def start_session(self, now: Instant, client: Counterparty, logon: Message) -> Session:
        client.forget_numbers()
        self._messages[client.comp_id] = RollingCount(10)
        return super().start_session(now, client, altered(logon, {tags.RESET_SEQ_NUM_FLAG: None}))

    def logon_fields(self) -> Sequence[Field]:
        return [(25037, self.new_uuid())]

    def check_message(self, now: float, client: Counterparty, message: Message) -> None:
        if self.rules.rate_limits and self._messages[client.comp_id].add(now) > MESSAGES_MAX:
            raise ForcedLogout(OTHER, "Too many messages.", code=-1181, violation=False)
        if message.get(tags.MSG_SEQ_NUM) != (expected := str(client.numbers.next_in)):
            text = f"MsgSeqNum(34) contains an unexpected value. Expected: {expected}."
            raise ForcedLogout(OTHER, text, code=-1179)
        if message.get(tags.SENDER_COMP_ID) != client.comp_id:
            raise ForcedLogout(OTHER, "SenderCompId(49) contains an incorrect value.", code=-1178)
        if message.type == "A":
            raise SessionReject(OTHER, "Logon<A> should only be sent once.", code=-1176)
        if message.type in ("2", "4", "j"):
            raise BusinessReject(UNSUPPORTED_TYPE, "Unsupported message type")

    def rewrite(self, data: bytes) -> bytes:
        return in_microseconds(data)

    def on_disconnect(self, now: float, link: ClientConnection) -> list[SimOrder]:
        if self.rules.rate_limits and not link.logged_out:
            self._blocked_until[link.logon[49]] = now + 2 * int(link.logon[tags.HEART_BT_INT])
        return []

    def maintenance_news(self, seconds: float, last: bool) -> str | None:
        if last:
            return "Your connection is about to be closed. Please reconnect."
        return f"You'll be disconnected in {seconds:.0f} seconds. Please reconnect."

    # Requests.

    def standardise(self, message: Message) -> Mapping[int, str]:
        values = dict(message.values)
        symbol = values.get(55)
        if symbol and (symbol == "REJECT" or not re.fullmatch(self.rules.symbols, symbol)):
            raise SessionReject(OUT_OF_RANGE, "Invalid symbol.", 55, code=-1121, violation=False)
        for tag in values.keys() & {38, 44, 152, 1102}:
            if not re.fullmatch(r"[0-9]{1,20}(\.[0-9]{1,8})?", values[tag]):
                raise SessionReject(BAD_FORMAT, f"Tag {tag} has an incorrect format", tag)
        if 40 not in values:
            return values
        if values[40] == "P" or 25009 in values:
            raise not_simulated("pegged or trailing orders")
        if values[40] in "34":
            for tag in (1100, 1101, 1107, 1109):
                required(values, tag)
            values[99] = required(values, 1102)
        needs_tif = values[40] in "24" and 18 not in values
        if needs_tif:
            required(values, 59)
        for tag in ([] if needs_tif else [59]) + ([44] if values[40] in "13" else [152]):
            if tag in values:
                raise SessionReject(
                    OTHER, f"Tag {tag} was sent when not required.", tag, code=-1106
                )
        if 152 in values and 38 not in values:
            values[38] = self.qty_for(values, 152)
        return {59: "1"} | values

    def expiry(self, message: Message) -> float:
        return sent_at(message.values) + float(message.values.get(RECV_WINDOW, math.inf)) / 1000

    def keeps_order(self, link: ClientConnection) -> bool:
        return link.logon[25035] == "2"

    def admit(self, now: float, book: ClientOrders, request: OrderRequest) -> RawReply | None:
        if request.expires_at < math.inf and sent_at(request.message.values) >= now + 1:
            return self.too_late(request)
        if self.rules.rate_limits and request.terms:
            if self._orders.count(now) >= ORDERS_MAX:
                text = f"Too many new orders; current limit is {ORDERS_MAX} orders per 10 SECOND."
                return _decline(request, -1015, text)
            self._orders.add(now)
        return None

    def act(
        self, now: float, book: ClientOrders, request: OrderRequest, refusal: str | None
    ) -> list[Reply]:
        match request.msg_type:
            case "F":
                return self._cancel(now, request)
            case "XAK":
                return [self._reduce(now, request)]
            case "XCN":
                return self._cancel_then_place(now, request, refusal)
            case "q":
                orders = self.open_orders(request.symbol)
                done: Fields = {11: request.cl_ord_id, 55: request.symbol, 530: "1", 531: "1"}
                done[533] = str(len(orders))
                return [*self.cancel_all(now, orders), RawReply(request, "r", done)]
            case "XLQ":
                limit: Fields = {6136: request.message.get(6136), 25003: "1", 25004: "1"}
                limit |= {25005: str(self._orders.count(now)), 25006: str(ORDERS_MAX)}
                return [RawReply(request, "XLR", limit | {25007: "10", 25008: "s"})]
        return book.handle(now, request, refusal)

    def _target(self, request: OrderRequest) -> SimOrder | None:
        """An open order, by its present client ID. Given both IDs, it must have both."""
        by_order_id = self.book.orders.get(request.order_id or "")
        order = by_order_id or self.book.find(request.orig_cl_ord_id)
        if order is None or not order.is_open or order.terms.symbol != request.symbol:
            return None
        named = request.orig_cl_ord_id in (None, order.cl_ord_id)
        return order if named and request.order_id in (None, order.order_id) else None

    def _cancel(self, now: float, request: OrderRequest) -> list[Reply]:
        order = self._target(request)
        if order is None:
            return [_decline(request, self.reading["unknown_order_code"], "Unknown order sent.")]
        if request.message.get(25002) not in (None, "2" if order.filled_qty else "1"):
            return [_decline(request, -2011, "Order was not canceled due to cancel restrictions.")]
        return self.book.handle(now, replace(request, orig_cl_ord_id=order.cl_ord_id))

    def _reduce(self, now: float, request: OrderRequest) -> Reply:
        order, qty = self._target(request), number(request.message.values, 38)
        if order is None:
            return _decline(request, self.reading["unknown_order_code"], "Unknown order sent.")
        if qty > order.terms.qty:
            return _decline(request, -2038, "Order amend (quantity increase) is not supported.")
        if not order.filled_qty < qty < order.terms.qty:
            return _decline(request, -2038, "The requested action would change no state; rejecting")
        request = replace(request, orig_cl_ord_id=order.cl_ord_id)
        if request.cl_ord_id != order.cl_ord_id:
            if self.book.is_taken(now, request.cl_ord_id):
                return _decline(request, -2038, _DUPLICATE[1])
            order = self.book.rename(now, order, request.cl_ord_id)
        order = self.book.amend(now, order, qty)
        return ExecReport(SimExecType.REPLACED, self.new_id("E"), order, request)

    def _cancel_then_place(
        self, now: float, request: OrderRequest, refusal: str | None
    ) -> list[Reply]:
        name = request.message.get(25034) or f"cancel{next(self.counter)}"
        cancel = replace(request, msg_type="F", cl_ord_id=name, side=None, terms=None)
        replies = self._cancel(now, cancel)
        if not isinstance(replies[0], ExecReport) and request.message.get(25033) == "1":
            return replies  # of a new order that was never attempted, nothing is said
        new = replace(request, msg_type="D", orig_cl_ord_id=None, order_id=None)
        return [*replies, *self.book.handle(now, new, refusal)]

    # Replies.

    def write(self, reply: Reply, begin_string: str, now: float) -> Outgoing:
        match reply:
            case OrderCancelReject():
                duplicate = reply.reason is CxlRejReason.DUPLICATE
                reply = _decline(reply.request, -2011, _DUPLICATE[1] if duplicate else reply.text)
            case ExecReport(event=SimExecType.REJECTED) if reply.request:
                text = _NO_FUNDS if reply.text == "Insufficient funds" else str(reply.text)
                reply = _decline(reply.request, *_REFUSALS.get(reply.reason, (-2010, text)))
        if isinstance(reply, RawReply):
            return reply.msg_type, reply.fields
        assert reply.order is not None
        order, fields = reply.order, execution_report(reply, now) | as_expired(reply)
        fields |= {6: None, 58: None, 99: None, 32: fields.get(32) or "0", 60: f"{fields[60]}000"}
        fields |= {1102: plain(order.terms.stop_price), 25017: plain(order.filled_value)}
        for tag in (14, 31, 32, 38, 44, 151, 1102, 25017):
            if value := fields.get(tag):
                fields[tag] = f"{Decimal(value):.8f}"
        if fields[tags.EXEC_TYPE] == "C":
            fields[25056] = "5" if order.terms.tif == "ioc" else "6"
        if fill := reply.fill:  # the fee is taken from what the trade brings in
            base, quote = _assets(order.terms.symbol)
            size, asset = (fill.qty, base) if fields[54] == "1" else (fill.qty * fill.price, quote)
            fields[1057] = "N" if fill.is_maker else "Y"
            fields |= fill_fields(reply, size * self.rules.rate_for(fill.is_maker), asset)
        return "8", fields

    def reject(self, now: float, message: Message, rejection: Rejection) -> Outgoing | None:
        if isinstance(rejection, ForcedLogout):
            return "5", {tags.TEXT: str(rejection), ERROR_CODE: str(rejection.code)}
        if isinstance(rejection, BusinessReject):  # there is no 35=j
            rejection.reason = OTHER if rejection.reason in (0, UNSUPPORTED_TYPE) else TAG_MISSING
        return "3", _reject(message, rejection)

    def time_out(self, request: OrderRequest) -> RawReply:
        code = self.reading["timeout_code"]
        if self.reading["timeout_reply"] == "reject":
            fields = _reject(request.message, Rejection(OTHER, _TIME_OUTS[code], code=code))
            return RawReply(request, "3", fields)
        return replace(_decline(request, code, _TIME_OUTS[code]), refuses=False)

    def too_late(self, request: OrderRequest) -> RawReply:
        return _decline(request, *_STALE)


def _assets(symbol: str) -> tuple[str, str]:
    """An unknown quote asset is taken to have three letters."""
    cut = -4 if symbol.endswith(("USDT", "USDC")) else -3
    return symbol[:cut], symbol[cut:]


def _reject(message: Message, rejection: Rejection) -> Fields:
    code = rejection.code or _CODES.get(rejection.reason, -1100)
    return session_reject(message, rejection) | {ERROR_CODE: str(code)}


def _decline(request: OrderRequest, code: int, text: str) -> RawReply:
    """Each type of request has its own type of refusal, which echoes some of its tags."""
    more: Fields
    match request.msg_type:
        case "D" | "XCN":
            msg_type, echoed = "8", [40, 54, 38, 44, 59]
            more = {150: "8", 39: "8", 14: "0.00000000", 32: "0.00000000"}
        case "F":
            msg_type, echoed, more = "9", [41, 37, 25002], {434: "1"}
        case "XAK":
            msg_type, echoed, more = "XAR", [41, 37, 38], {}
        case "q":
            msg_type, echoed, more = "r", [530], {531: "0", 532: "99"}
        case _:
            rejection = Rejection(OTHER, text, code=code)
            return RawReply(request, "3", _reject(request.message, rejection))
    fields: Fields = {11: request.cl_ord_id, 55: request.symbol}
    fields |= {tag: request.message.get(tag) for tag in echoed} | more
    return RawReply(request, msg_type, fields | {ERROR_CODE: str(code), 58: text}, refuses=True)
