"""One FIX message, to and from bytes."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from zlib import adler32

from fixsafe.wire import tags

Field = tuple[int, str]
DataFields = Mapping[int, int]  # the tag of a length -> the tag of the raw data that it measures

SOH = "\x01"
NUMBER_MAX = 10**18  # so that counting on from any accepted number stays within 63 bits
TRAILER_BYTES = len(b"10=000\x01")

# Through FIX 5.0 SP2. In all but Signature, the data's tag follows its length's.
_LENGTH_TAGS = (90, 95, 212, *range(348, 365, 2), 445, 618, 621)
_LENGTH_TAGS_FIX5 = (1184, 1277, 1280, 1282, 1397, 1401, 1403, 1468)
STANDARD: DataFields = {tags.SIGNATURE_LENGTH: tags.SIGNATURE} | {
    tag: tag + 1 for tag in _LENGTH_TAGS + _LENGTH_TAGS_FIX5
}
LENGTH_TAG_OF = {data: length for length, data in STANDARD.items()}

OPENING = re.compile(rb"8=(FIX[A-Z0-9.]{0,12})\x019=(\d{1,20})\x01")
NO_OPENING = "it does not begin with BeginString (8) and BodyLength (9)"
_TAGS = re.compile(r"(?:-?[0-9]{1,9}\x01)*+")
_LAYOUT_LENGTH_MAX = 2048
_FIELD_START = re.compile(rb"(-?[0-9]{1,9})=")
_ALL_BUT_SEPARATORS = bytes(byte for byte in range(256) if byte not in b"=\x01")
_TRAILERS = [b"10=%03d\x01" % total for total in range(256)]


class Garbled(Exception):
    """Bytes that are not a FIX message. The reason never quotes them: they may hold a secret."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Message:
    """A parsed message. `values` has the first occurrence of each tag, `fields` has them all."""

    __slots__ = ("_fields", "is_cut", "position", "raw", "type", "values")

    def __init__(self, raw: bytes, values: dict[int, str], fields: list[Field] | None) -> None:
        self.raw = raw
        self.values = values
        self.type = values.get(tags.MSG_TYPE, "")
        self._fields = fields  # None when no tag repeats, so that `values` has everything
        self.is_cut = False  # it was too long to read, and this is only its beginning
        self.position = 0  # in the journal, for whoever stores it

    @property
    def fields(self) -> list[Field]:
        """Every field, in wire order."""
        return list(self.values.items()) if self._fields is None else self._fields

    @property
    def has_repeats(self) -> bool:
        return self._fields is not None and len(self._fields) > len(self.values)

    def get(self, tag: int, default: str | None = None) -> str | None:
        return self.values.get(tag, default)

    def __repr__(self) -> str:
        return f"<Message 35={self.type!r} 34={self.get(tags.MSG_SEQ_NUM)!r}>"


def parse(raw: bytes, data_fields: DataFields = STANDARD) -> Message:
    """Check the frame of exactly one message, and read it. Raises `Garbled`."""
    opening = OPENING.match(raw)
    if opening is None:
        raise Garbled(NO_OPENING)
    if opening.end() + int(opening[2]) + TRAILER_BYTES != len(raw):
        raise Garbled("BodyLength (9) is wrong")
    check_frame(raw, opening.end())
    return split(raw, data_fields)


def check_frame(raw: bytes, body_start: int) -> None:
    """For a caller that has cut `raw` to the length that its opening states. Raises `Garbled`."""
    summed = raw[:-TRAILER_BYTES]
    if not raw.endswith(_TRAILERS[checksum(summed)]) or summed[-1] != ord(SOH):
        if raw.startswith(b"\x0110=", len(summed) - 1):
            raise Garbled("CheckSum (10) is wrong")
        raise Garbled("BodyLength (9) does not lead to CheckSum (10)")
    if not raw.startswith(b"35=", body_start):
        raise Garbled("MsgType (35) is not the third field")


def split(raw: bytes, data_fields: DataFields = STANDARD, encoding: str = "utf-8") -> Message:
    """Read the fields, and check nothing.

    A piece with no tag number gets `tags.INVALID`. To call its message garbled would stall the
    session, because the peer would resend the same bytes for ever.
    """
    separators = raw.translate(None, _ALL_BUT_SEPARATORS)
    count = len(separators) // 2
    if separators == b"=\x01" * count and raw.endswith(b"\x01"):  # no value holds "="
        parts = raw.decode(encoding, "replace").replace("=", SOH).split(SOH)
        names = SOH.join(parts[::2])
        numbers = (
            _tag_numbers(names)
            if len(names) <= _LAYOUT_LENGTH_MAX
            else _tag_numbers.__wrapped__(names)
        )
        if numbers and data_fields.keys().isdisjoint(numbers):
            values = dict(zip(numbers, parts[1::2]))  # noqa: B905
            if len(values) == count:
                return Message(raw, values, None)
            return _from_fields(raw, list(zip(numbers, parts[1::2], strict=True)))
    fields = [(tag, value.decode(encoding, "replace")) for tag, value in scan(raw, data_fields)]
    return _from_fields(raw, fields)


def _from_fields(raw: bytes, fields: list[Field]) -> Message:
    return Message(raw, dict(reversed(fields)), fields)


@lru_cache(maxsize=1024)
def _tag_numbers(names: str) -> tuple[int, ...]:
    """Empty unless all are numbers. A venue sends few layouts, so each is read only once."""
    return tuple(map(int, names.split(SOH)[:-1])) if _TAGS.fullmatch(names) else ()


def scan(raw: bytes, data_fields: DataFields = STANDARD) -> Iterator[tuple[int, bytes]]:
    """Each tag and its bytes. Raw data runs for its stated length, if a separator follows that."""
    lengths: dict[int, int | None] = {}
    last_end = len(raw) - TRAILER_BYTES if raw.startswith(b"10=", -TRAILER_BYTES) else len(raw)
    position = 0
    while position < len(raw):
        found = _FIELD_START.match(raw, position)
        tag, start = (int(found[1]), found.end()) if found else (tags.INVALID, position)
        length = lengths.pop(tag, None)
        if length is not None and start + length < last_end and raw[start + length] == ord(SOH):
            end = start + length
        elif (end := raw.find(b"\x01", start)) < 0:
            end = len(raw)
        value = raw[start:end]
        if tag in data_fields:
            lengths[data_fields[tag]] = whole_number(value.decode(errors="replace"))
        yield tag, value
        position = end + 1


def whole_number(text: str | None) -> int | None:
    """The value of plain digits, if it is below `NUMBER_MAX`."""
    if text and len(text) <= 32 and text.isdigit() and text.isascii():
        number = int(text)
        if number < NUMBER_MAX:
            return number
    return None


def render(fields: Iterable[Field]) -> str:
    """Join fields. Raises ValueError if a value would end its field and begin another."""
    fields = list(fields)
    text = "".join([f"{tag}={value}\x01" for tag, value in fields])
    if text.count(SOH) != len(fields):
        measured = {(STANDARD[tag], value) for tag, value in fields if tag in STANDARD}
        for tag, value in fields:
            if SOH in value and (tag, str(len(value.encode()))) not in measured:
                raise ValueError(f"the value of tag {tag} holds a field separator")
    return text


def encode(begin_string: str, body: str) -> bytes:
    """Put BeginString, BodyLength and CheckSum around a body that starts with `35=`."""
    return frame(begin_string.encode(), body.encode())


def frame(begin_string: bytes, body: bytes) -> bytes:
    """`encode`, for bytes."""
    summed = b"8=%b\x019=%d\x01%b" % (begin_string, len(body), body)
    return summed + _TRAILERS[checksum(summed)]


def checksum(data: bytes) -> int:
    # Adler-32's low half is the byte sum modulo 65,521, which 512 ASCII bytes cannot reach.
    if len(data) <= 512 and data.isascii():
        return adler32(data, 0) & 255
    return sum(data) & 255
