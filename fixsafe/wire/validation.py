"""Strict checking of a message against a dictionary."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from fixsafe.wire import tags
from fixsafe.wire.dictionary import Dictionary, Layout
from fixsafe.wire.groups import NestedField, nest
from fixsafe.wire.message import Message, whole_number
from fixsafe.wire.spec import FieldSpec
from fixsafe.wire.timestamps import parse_utc


class RejectReason(IntEnum):
    """SessionRejectReason (373)."""

    INVALID_TAG_NUMBER = 0
    REQUIRED_TAG_MISSING = 1
    TAG_NOT_OF_THIS_MESSAGE = 2
    EMPTY_VALUE = 4
    VALUE_OUT_OF_RANGE = 5
    BAD_FORMAT = 6
    COMP_ID = 9
    SENDING_TIME = 10
    INVALID_MSG_TYPE = 11
    REPEATED_TAG = 13
    TAG_OUT_OF_ORDER = 14
    GROUP_OUT_OF_ORDER = 15
    WRONG_GROUP_COUNT = 16


class Fault(NamedTuple):
    """What is wrong with a message, as a Reject says it: 373, 371 and 58."""

    reason: RejectReason
    tag: int | None
    text: str


_COMPLAINTS = {
    RejectReason.INVALID_TAG_NUMBER: "is not in the dictionary",
    RejectReason.REQUIRED_TAG_MISSING: "is missing",
    RejectReason.TAG_NOT_OF_THIS_MESSAGE: "does not belong here in this type of message",
    RejectReason.EMPTY_VALUE: "has no value",
    RejectReason.VALUE_OUT_OF_RANGE: "has a value that is out of range",
    RejectReason.BAD_FORMAT: "has a value of the wrong format",
    RejectReason.REPEATED_TAG: "appears more than once",
    RejectReason.TAG_OUT_OF_ORDER: "is out of order: header, body, trailer",
    RejectReason.GROUP_OUT_OF_ORDER: "comes before the first field of its group",
    RejectReason.WRONG_GROUP_COUNT: "does not match the number of entries",
}

_DATE = r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_PATTERNS = {
    "INT": r"-?\d+",
    "LENGTH NUMINGROUP SEQNUM TAGNUM DAYOFMONTH": r"\d+",
    "FLOAT QTY PRICE PRICEOFFSET AMT PERCENTAGE": r"-?(\d+(\.\d*)?|\.\d+)",
    "CHAR": r".",
    "BOOLEAN": r"[YN]",
    "DATE UTCDATE UTCDATEONLY LOCALMKTDATE": _DATE,
    "UTCTIMEONLY": r"([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d{1,12})?",
    "MONTHYEAR": r"\d{4}(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]|w[1-5])?",
}
# Each gives None for a value of the wrong format.
_FORMATS: dict[str, Callable[[str], object]] = {
    "UTCTIMESTAMP": parse_utc,
    "TIME": parse_utc,
    **{
        name: re.compile(pattern, re.ASCII).fullmatch
        for names, pattern in _PATTERNS.items()
        for name in names.split()
    },
}


def field_fault(reason: RejectReason, tag: int, name: str | None) -> Fault:
    """A fault that names its field. It never quotes the value, which may be a secret."""
    subject = f"{name} ({tag})" if name else f"Tag {tag}"
    return Fault(reason, tag, f"{subject} {_COMPLAINTS[reason]}")


def validate(message: Message, dictionary: Dictionary) -> Fault | None:
    """The first fault: of structure if there is one, else of a value."""
    layout = dictionary.layout(message.type)
    if layout is None:
        return Fault(RejectReason.INVALID_MSG_TYPE, None, "MsgType (35) is not in the dictionary")
    fields = dictionary.owner(message.type).fields
    nodes = nest(message, dictionary)
    for findings in (
        ((RejectReason.INVALID_TAG_NUMBER, tag) for tag, _ in message.fields if tag not in fields),
        _check_order(nodes, dictionary),
        _check_members(nodes, layout),
        _check_values(message, fields),
    ):
        for reason, tag in findings:
            return field_fault(reason, tag, dictionary.name(tag))
    return None


def group_fault(message: Message, dictionary: Dictionary) -> Fault | None:
    """A count that is wrong, or an entry that begins wrongly. Unknown tags are let be."""
    layout = dictionary.layout(message.type) or Layout()
    for reason, tag in _check_members(nest(message, dictionary), layout):
        if reason in (RejectReason.WRONG_GROUP_COUNT, RejectReason.GROUP_OUT_OF_ORDER):
            return field_fault(reason, tag, dictionary.name(tag))
    return None


def value_fault(spec: FieldSpec, value: str) -> RejectReason | None:
    if not value:
        return RejectReason.EMPTY_VALUE
    if spec.type in _FORMATS and _FORMATS[spec.type](value) is None:
        return RejectReason.BAD_FORMAT
    choices = value.split(" ") if spec.type.startswith("MULTIPLE") else [value]
    is_listed = not spec.values or all(choice in spec.values for choice in choices)
    return None if is_listed else RejectReason.VALUE_OUT_OF_RANGE


def _check_order(
    nodes: list[NestedField], dictionary: Dictionary
) -> Iterator[tuple[RejectReason, int]]:
    reached = 0
    for tag, _, _ in nodes:
        part = 0 if tag in dictionary.header.tags else 2 if tag in dictionary.trailer.tags else 1
        if part < reached:
            yield RejectReason.TAG_OUT_OF_ORDER, tag
        reached = part


def _check_members(nodes: list[NestedField], layout: Layout) -> Iterator[tuple[RejectReason, int]]:
    seen = set()
    for node in nodes:
        if node.tag not in layout.tags:
            yield RejectReason.TAG_NOT_OF_THIS_MESSAGE, node.tag
        elif node.tag in seen:
            yield RejectReason.REPEATED_TAG, node.tag
        elif entry_layout := layout.tags[node.tag]:
            yield from _check_group(node, entry_layout)
        seen.add(node.tag)
    yield from (
        (RejectReason.REQUIRED_TAG_MISSING, tag) for tag in layout.required if tag not in seen
    )


def _check_group(count: NestedField, layout: Layout) -> Iterator[tuple[RejectReason, int]]:
    for entry in count.entries:
        if entry[0].tag != next(iter(layout.tags)):
            yield RejectReason.GROUP_OUT_OF_ORDER, entry[0].tag
        yield from _check_members(entry, layout)
    if whole_number(count.value) != len(count.entries):
        yield RejectReason.WRONG_GROUP_COUNT, count.tag


def _check_values(
    message: Message, fields: dict[int, FieldSpec]
) -> Iterator[tuple[RejectReason, int]]:
    for tag, value in message.fields:
        if tag != tags.MSG_TYPE and (reason := value_fault(fields[tag], value)) is not None:
            yield reason, tag
