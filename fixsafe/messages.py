"""Messages other than orders, as callers see them: a `FixMessage`, or in JSON a list of pairs."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, TypedDict

from msgspec import Struct, convert
from simplefix import FixMessage


class Binary(TypedDict):
    """Raw data that is not UTF-8."""

    base64: str


Pairs = list[tuple[int, str | Binary]]
_Value = str | int | float | Decimal
MessageFields = FixMessage | Mapping[int, _Value] | Sequence[Sequence[_Value]]


class OutboundMessage(Struct, frozen=True, omit_defaults=True):
    key: str
    at: datetime
    session: str
    seq: int  # its MsgSeqNum
    message: FixMessage  # without the session's header and trailer
    created: bool = False  # this very call sent it


def fix_message(fields: Iterable[tuple[int, bytes]]) -> FixMessage:
    message = FixMessage()
    for tag, value in fields:
        message.append_pair(tag, value)
    return message


def to_pairs(message: FixMessage) -> Pairs:
    return [(int(tag), _to_json(value)) for tag, value in message.pairs]


def from_pairs(_kind: type, pairs: Any) -> FixMessage:
    """msgspec's `dec_hook`."""
    return fix_message((tag, to_bytes(value)) for tag, value in convert(pairs, Pairs))


def to_bytes(value: str | Binary) -> bytes:
    return value.encode() if isinstance(value, str) else b64decode(value["base64"], validate=True)


def _to_json(value: bytes) -> str | Binary:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"base64": b64encode(value).decode()}
