"""Reading a client's request."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import TypeVar

from fixsafe.sim.records import Request, Side, Terms
from fixsafe.wire import tags
from fixsafe.wire.message import Message

T = TypeVar("T")

SIDES = {"1": Side.BUY, "2": Side.SELL, "5": Side.SELL_SHORT}
TYPES = {"1": "market", "2": "limit", "3": "stop", "4": "stop_limit"}
TIFS = {"0": "day", "1": "gtc", "2": "opg", "3": "ioc", "4": "fok", "6": "gtd", "7": "cls"}

DIGITS_MAX = 28  # what Decimal's default context holds
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)")

# SessionRejectReason (373) and BusinessRejectReason (380).
_TAG_MISSING, _OUT_OF_RANGE, _BAD_FORMAT = 1, 5, 6
UNSUPPORTED_TYPE, _CONDITIONAL_FIELD_MISSING = 3, 5


class Malformed(Exception):
    """Answered with a Reject (35=3)."""

    def __init__(self, reason: int, tag: int, text: str) -> None:
        super().__init__(text)
        self.reason = reason
        self.tag = tag


class NotServed(Exception):
    """Answered with a BusinessMessageReject (35=j)."""

    def __init__(self, reason: int, text: str) -> None:
        super().__init__(text)
        self.reason = reason


def read_request(message: Message, arrived_at: float) -> Request:
    """Raises Malformed or NotServed."""
    msg_type, values = message.type, message.values
    if msg_type not in ("D", "F", "G", "H"):
        raise NotServed(UNSUPPORTED_TYPE, "Unsupported message type")
    symbol = _required(values, tags.SYMBOL)
    side = _choice(values, tags.SIDE, SIDES)
    return Request(
        msg_type=msg_type,
        cl_ord_id=_required(values, tags.CL_ORD_ID),
        symbol=symbol,
        side=side,
        arrived_at=arrived_at,
        terms=_read_terms(values, symbol, side) if msg_type in "DG" else None,
        orig_cl_ord_id=_required(values, tags.ORIG_CL_ORD_ID) if msg_type in "FG" else None,
        order_id=values.get(tags.ORDER_ID),
        status_req_id=values.get(tags.ORD_STATUS_REQ_ID),
        poss_resend=values.get(tags.POSS_RESEND) == "Y",
    )


def _read_terms(values: Mapping[int, str], symbol: str, side: Side) -> Terms:
    order_type = _choice(values, tags.ORD_TYPE, TYPES)
    has_price, has_stop = order_type.endswith("limit"), order_type.startswith("stop")
    return Terms(
        symbol=symbol,
        side=side,
        qty=_number(values, tags.ORDER_QTY),
        type=order_type,
        tif=_choice(values, tags.TIME_IN_FORCE, TIFS) if tags.TIME_IN_FORCE in values else "day",
        price=_number(values, tags.PRICE) if has_price else None,
        stop_price=_number(values, tags.STOP_PX) if has_stop else None,
        account=values.get(tags.ACCOUNT) or None,
    )


def _required(values: Mapping[int, str], tag: int) -> str:
    if value := values.get(tag):
        return value
    raise Malformed(_TAG_MISSING, tag, f"Tag {tag} is required")


def _choice(values: Mapping[int, str], tag: int, choices: Mapping[str, T]) -> T:
    value = _required(values, tag)
    if value not in choices:
        raise Malformed(_OUT_OF_RANGE, tag, f"Tag {tag} must be one of {', '.join(choices)}")
    return choices[value]


def _number(values: Mapping[int, str], tag: int) -> Decimal:
    text = values.get(tag)
    if text is None:
        raise NotServed(_CONDITIONAL_FIELD_MISSING, f"This order needs tag {tag}")
    if len(text.lstrip("-").replace(".", "")) > DIGITS_MAX or not _NUMBER.fullmatch(text):
        raise Malformed(
            _BAD_FORMAT, tag, f"Tag {tag} must be a plain number of at most {DIGITS_MAX} digits"
        )
    return Decimal(text)
