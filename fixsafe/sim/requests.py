"""Reading a client's request."""

import re
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from decimal import Decimal
from typing import TypeVar

from fixsafe.sim.records import OrderRequest, Side, Terms
from fixsafe.wire import tags
from fixsafe.wire.message import Message

T = TypeVar("T")

SIDES = dict(zip("123456", Side, strict=True))
TYPES = {"1": "market", "2": "limit", "3": "stop", "4": "stop_limit", "P": "pegged"}
TYPES |= {"5": "market_on_close", "B": "limit_on_close"}
TIFS = {"0": "day", "1": "gtc", "2": "opg", "3": "ioc", "4": "fok", "6": "gtd", "7": "cls"}
TIFS["5"] = "gtx"
_PEG_PRICE_TYPE = 1094

DIGITS_MAX = 28  # what Decimal's default context holds
_NUMBER = re.compile(r"-?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)")

# SessionRejectReason (373) and BusinessRejectReason (380).
TAG_MISSING, FOREIGN_TAG, EMPTY_VALUE, OUT_OF_RANGE, BAD_FORMAT = 1, 2, 4, 5, 6
BAD_SIGNATURE, BAD_COMP_ID, BAD_TIME, REPEATED_TAG, OTHER = 8, 9, 10, 13, 99
UNSUPPORTED_TYPE, CONDITIONAL_FIELD_MISSING = 3, 5


class Rejection(Exception):
    """`code` is the venue's own. `violation`: a correct client would never have caused this."""

    def __init__(
        self, reason: int, text: str, tag: int | None = None, code: int = 0, violation: bool = True
    ) -> None:
        super().__init__(text)
        self.reason = reason
        self.tag = tag
        self.code = code
        self.violation = violation


class SessionReject(Rejection):
    """Answered with a Reject (35=3)."""


class BusinessReject(Rejection):
    """Answered with a BusinessMessageReject (35=j)."""


class ForcedLogout(Rejection):
    """Answered with a Logout, and the connection is closed."""


@dataclass(frozen=True)
class MessageForm:
    """The tags of one type of message, beside those of the header."""

    required: tuple[int, ...]
    optional: Set[int] | None = None  # None allows any
    one_of: tuple[int, ...] = ()
    values: Mapping[int, str] = field(default_factory=dict)  # a pattern for each

    def check(self, message: Message, header: Set[int]) -> None:
        """Raises SessionReject."""
        values = message.values
        if self.optional is not None:
            foreign = values.keys() - header - self.optional - {*self.required, *self.one_of}
            if foreign:
                text = f"Tag {min(foreign)} is not defined for this message type"
                raise SessionReject(FOREIGN_TAG, text, min(foreign))
            if len(message.fields) > len(values):
                [(tag, _)] = Counter(tag for tag, _ in message.fields).most_common(1)
                raise SessionReject(REPEATED_TAG, f"Tag {tag} appears more than once", tag)
        if "" in values.values():
            tag = next(tag for tag, value in values.items() if not value)
            raise SessionReject(EMPTY_VALUE, f"Tag {tag} has no value", tag)
        for tag in self.required:
            required(values, tag)
        if self.one_of and values.keys().isdisjoint(self.one_of):
            text = f"Tag {' or '.join(map(str, self.one_of))} is required"
            raise SessionReject(TAG_MISSING, text, self.one_of[0])
        for tag, pattern in self.values.items():
            if tag in values and not re.fullmatch(pattern, values[tag]):
                raise SessionReject(OUT_OF_RANGE, f"Value is incorrect for tag {tag}", tag)


def read_request(
    message: Message, arrived_at: float, values: Mapping[int, str], has_terms: bool
) -> OrderRequest:
    """`values` are under the standard's tags. Raises SessionReject or BusinessReject."""
    symbol = values.get(tags.SYMBOL, "")
    side = _choice(values, tags.SIDE, SIDES) if tags.SIDE in values else None
    return OrderRequest(
        msg_type=message.type,
        cl_ord_id=values.get(tags.CL_ORD_ID, ""),
        symbol=symbol,
        side=side,
        arrived_at=arrived_at,
        terms=_read_terms(values, symbol, side) if has_terms and side else None,
        orig_cl_ord_id=None if message.type in ("D", "H") else values.get(tags.ORIG_CL_ORD_ID),
        order_id=values.get(tags.ORDER_ID),
        status_req_id=values.get(tags.ORD_STATUS_REQ_ID),
        poss_resend=values.get(tags.POSS_RESEND) == "Y",
        message=message,
    )


def _read_terms(values: Mapping[int, str], symbol: str, side: Side) -> Terms:
    order_type = _choice(values, tags.ORD_TYPE, TYPES)
    is_pegged, has_stop = order_type == "pegged", order_type.startswith("stop")
    has_price = "limit" in order_type or (is_pegged and tags.PRICE in values)
    says_to_what = _PEG_PRICE_TYPE in values or {*"LMOPRTW"} & {*values.get(tags.EXEC_INST, "")}
    if is_pegged and not says_to_what:
        raise BusinessReject(CONDITIONAL_FIELD_MISSING, "A pegged order needs its peg in tag 18")
    return Terms(
        symbol=symbol,
        side=side,
        qty=number(values, tags.ORDER_QTY),
        type=order_type,
        tif=_choice(values, tags.TIME_IN_FORCE, TIFS) if tags.TIME_IN_FORCE in values else "day",
        price=number(values, tags.PRICE) if has_price else None,
        stop_price=number(values, tags.STOP_PX) if has_stop else None,
        account=values.get(tags.ACCOUNT) or None,
        exec_inst=values.get(tags.EXEC_INST) if is_pegged else None,
    )


def required(values: Mapping[int, str], tag: int) -> str:
    if value := values.get(tag):
        return value
    raise SessionReject(TAG_MISSING, f"Tag {tag} is required", tag)


def _choice(values: Mapping[int, str], tag: int, choices: Mapping[str, T]) -> T:
    value = required(values, tag)
    if value not in choices:
        raise SessionReject(OUT_OF_RANGE, f"Tag {tag} must be one of {', '.join(choices)}", tag)
    return choices[value]


def number(values: Mapping[int, str], tag: int) -> Decimal:
    text = values.get(tag)
    if text is None:
        raise BusinessReject(CONDITIONAL_FIELD_MISSING, f"This order needs tag {tag}")
    if len(text.lstrip("-").replace(".", "")) > DIGITS_MAX or not _NUMBER.fullmatch(text):
        raise SessionReject(
            BAD_FORMAT, f"Tag {tag} must be a plain number of at most {DIGITS_MAX} digits", tag
        )
    return Decimal(text)
