"""Which messages a caller may send beside orders, and the check of one."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from simplefix import FixMessage

from fixsafe.errors import InvalidRequest
from fixsafe.messages import Binary, to_bytes, to_pairs
from fixsafe.orders.scheduler import Scheduler
from fixsafe.orders.validation import parse_tags
from fixsafe.routes.fix.plan import FixPlan
from fixsafe.venues.dialect import SESSION_TAGS, check_text_fields
from fixsafe.wire import tags
from fixsafe.wire.message import SOH, Field, frame

FIELDS_MAX, BODY_BYTES_MAX = 1024, 64 << 10

# None of these makes or changes an order, or is answered by an ExecutionReport.
# Each has the tag of its own ID, which a BusinessMessageReject quotes in 379.
SENDABLE = {
    "B": 1472,  # News
    "C": 164,  # Email
    "V": 262,  # MarketDataRequest
    "c": 320,  # SecurityDefinitionRequest
    "e": 324,  # SecurityStatusRequest
    "g": 335,  # TradingSessionStatusRequest
    "v": 320,  # SecurityTypeRequest
    "x": 320,  # SecurityListRequest
    "z": 320,  # DerivativeSecurityListRequest
    "AD": 568,  # TradeCaptureReportRequest
    "AN": 710,  # RequestForPositions
    "BB": 909,  # CollateralInquiry
    "BC": 933,  # NetworkCounterpartySystemStatusRequest
    "BI": 335,  # TradingSessionListRequest
    "BT": 1393,  # MarketDefinitionRequest
    "CF": 1505,  # PartyDetailsListRequest
    "CH": 1635,  # MarginRequirementInquiry
    "CL": 1666,  # PartyRiskLimitsRequest
    "CN": 324,  # SecurityMassStatusRequest
    "CU": 1770,  # PartyEntitlementsRequest
}
_OVERWRITTEN = frozenset({8, 9, 10, 34, 49, 52, 56})
_ORDER_TAGS = frozenset({tags.CL_ORD_ID, tags.ORIG_CL_ORD_ID, tags.ORDER_ID, tags.XML_DATA})
_SIZE_TAGS = frozenset({38, 152, 516, 134, 135})  # of an order or a quote
# An engine that does not know a data field, or a reader of the log, would take it for FIX.
_LOOKS_LIKE_FIX = re.compile(r"\x01[0-9]+=|8=FIX")


class Outbound(NamedTuple):
    key: str
    fields: list[tuple[int, bytes]]  # as the journal has them, MsgType first
    msg_type: str
    body: str
    request_id: str | None


@dataclass(slots=True)
class Offer:
    """For one turn. The route takes it if the rate limits have room once the orders have left."""

    message: Outbound
    limits: Scheduler
    is_taken: bool = False


def sendable_types(plan: FixPlan) -> list[str]:
    owned = plan.order_types  # a profile may have its own
    return [name for name in (*SENDABLE, *plan.config.settings.send_messages) if name not in owned]


def check_outbound(key: str, message: object, plan: FixPlan) -> Outbound:
    given, encoding = _read_fields(message, plan), plan.settings.encoding
    types, allowed = [text for tag, text in given if tag == tags.MSG_TYPE], sendable_types(plan)
    if len(types) != 1:
        raise InvalidRequest("message.35: give the MsgType, once")
    if (msg_type := types[0]) not in allowed:
        raise InvalidRequest(
            "message.35: only types that cannot touch an order or the session may be sent; "
            f"use one of {', '.join(allowed)}, or list a venue's own in send_messages"
        )
    fields = [field for field in given if field[0] != tags.MSG_TYPE]
    fields.sort(key=lambda field: field[0] not in plan.dictionary.header_tags)
    owned = SESSION_TAGS.union(dict(plan.settings.header_fields))
    for tag, text in fields:
        if tag in owned:
            raise InvalidRequest(f"message.{tag}: fixsafe sets this tag itself; remove it")
        if tag in _ORDER_TAGS or (tag in _SIZE_TAGS and msg_type not in SENDABLE):
            raise InvalidRequest(f"message.{tag}: it could name or hold an order; remove it")
        if _LOOKS_LIKE_FIX.search(f"{tag}={text}"):
            raise InvalidRequest(f"message.{tag}: the value holds FIX of its own; take that out")
    check_text_fields(tuple(fields), "message", encoding, plan.dictionary.data_fields)
    body = "".join(f"{tag}={text}{SOH}" for tag, text in fields)
    raw = frame(plan.settings.begin_string.encode(), f"35={msg_type}{SOH}{body}".encode(encoding))
    if len(raw) > BODY_BYTES_MAX:
        raise InvalidRequest(f"message: it is over {BODY_BYTES_MAX >> 10} KiB; split it")
    has_secret = any(plan.redactor.scrub(text) != text for _, text in fields)
    if has_secret or plan.redactor.for_caller(raw, msg_type) != raw:
        raise InvalidRequest(
            "message: it has a credential's tag, or one of the session's secrets as a value. "
            "Messages are stored, so take that out"
        )
    stored = plan.caller_fields(raw)[2:-1]
    return Outbound(key, stored, msg_type, body, dict(fields).get(SENDABLE.get(msg_type, 0)))


def _read_fields(message: object, plan: FixPlan) -> list[Field]:
    pairs = to_pairs(message) if isinstance(message, FixMessage) else message
    pairs = list(pairs.items()) if isinstance(pairs, Mapping) else pairs
    if not isinstance(pairs, list | tuple) or len(pairs) > FIELDS_MAX:
        raise InvalidRequest(f"message: give a list of up to {FIELDS_MAX:,} [tag, value] pairs")
    fields: list[Field] = []
    for pair in pairs:
        data_tag = plan.dictionary.data_fields.get(fields[-1][0]) if fields else None
        match pair:
            case [tag, value] if data_tag and str(tag) == str(data_tag):
                fields.append((data_tag, _read_data(data_tag, value, plan.settings.encoding)))
            case [tag, {"base64": _}] if type(tag) is int:
                raise InvalidRequest(
                    f"message.{tag}: give text as UTF-8, and raw data right after its length"
                )
            case _:
                fields += parse_tags([pair], "message")
    return [field for field in fields if field[0] not in _OVERWRITTEN]


def _read_data(tag: int, value: object, encoding: str) -> str:
    """Its bytes leave as they are, so they must be text that the session can encode."""
    try:
        return to_bytes(msgspec.convert(value, str | Binary)).decode(encoding)
    except (ValueError, msgspec.ValidationError):
        raise InvalidRequest(
            f'message.{tag}: give a string or {{"base64": ...}}, whose bytes are valid {encoding}'
        ) from None
