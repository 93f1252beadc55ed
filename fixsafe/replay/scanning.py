"""Finds FIX messages in a log, whatever surrounds them and whatever separates their fields."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fixsafe.wire.framing import MESSAGE_BYTES_MAX
from fixsafe.wire.message import checksum

CUT_OFF = "it is cut off before its CheckSum (10)"
WRONG_LENGTH = "its BodyLength (9) is wrong"
WRONG_SUM = "its CheckSum (10) is wrong"

# The line, the message with SOH between its fields, and what is wrong with it, if anything.
Found = tuple[int, bytes, str | None]

_SOH = b"\x01"
# Whatever stands between the first two fields is the separator.
_OPENING = re.compile(
    rb"8=FIXT?\.\d\.\d(?:SP\d)?(\x01|\\x01|\\0?01|\\u0001|#001|&#x?0?1;|[^\d=\r\n]{1,8})"
    rb"(?:9=(\d{1,9})\1|(?=9=|35=))"
)
_OPENING_BYTES_MAX = 48
_CUT_OPENING = re.compile(rb"(?<!\d)8=FIX[^\s=]{0,16}(?=\s*\Z)")
_QUOTING = re.compile(rb"\D(?:213|96|355|58)=\Z")
_RAW_DATA = re.compile(rb"\x01(?:90|93|95|212|354)=")
_LINE_BREAK = re.compile(rb"[\r\n]+")
_MARKS_MAX = 16  # openings and checksums that one message may quote
_TRAILERS = [b"\x0110=%03d" % total for total in range(256)]
_TRAILER_BYTES = len(_TRAILERS[0])


class _Patterns(NamedTuple):
    mark: re.Pattern[bytes]  # a checksum (group 1) or an opening
    boundary: re.Pattern[bytes]  # a separator that is no part of a value


def scan(chunks: Iterable[bytes]) -> Iterator[Found]:
    """Each message as soon as it is whole, however the input is split."""
    scanner = _Scanner()
    for chunk in chunks:
        yield from scanner.feed(chunk, is_last=False)
    yield from scanner.feed(b"", is_last=True)


class _Scanner:
    def __init__(self) -> None:
        self._kept = b""
        self._line = 1

    def feed(self, chunk: bytes, is_last: bool) -> Iterator[Found]:
        data, line = self._kept + chunk, self._line
        position = counted = 0
        while opening := _OPENING.search(data, position):
            start = opening.start()
            line += data.count(b"\n", counted, start)
            counted = start
            if len(opening[1]) == 1 and opening[2]:
                position = opening.end() + int(opening[2]) + _TRAILER_BYTES - 1
                if data.startswith(b"10=", position - 6):
                    raw = data[start:position].replace(opening[1], _SOH)
                    if raw.endswith(_TRAILERS[checksum(raw[:-6])]):
                        yield line, raw + _SOH, None
                        continue
            framed = _frame(data, opening, is_last or len(data) - start > MESSAGE_BYTES_MAX)
            if framed is None:
                self._kept, self._line = data[start:], line
                return
            position, raw, flaw = framed
            yield line, raw, flaw
        keep = max(position, len(data) - _OPENING_BYTES_MAX)
        if is_last and (cut := _CUT_OPENING.search(data, keep)):
            yield line + data.count(b"\n", counted, cut.start()), cut[0], CUT_OFF
        self._kept, self._line = data[keep:], line + data.count(b"\n", counted, keep)


def _frame(
    data: bytes, opening: re.Match[bytes], must_decide: bool
) -> tuple[int, bytes, str | None] | None:
    """Where the message ends, its bytes and its flaw. None if more input has to tell."""
    start, separator = opening.start(), opening[1]
    marks = _patterns(separator).mark.finditer(data, opening.end(1), start + MESSAGE_BYTES_MAX)
    flawed: tuple[int, bytes, str | None] | None = None
    next_start = None
    depth = count = 0
    for mark in islice(marks, _MARKS_MAX):
        count += 1
        if not mark[1]:
            if _QUOTING.search(data, max(mark.start() - 5, 0), mark.start()):
                depth += 1
            elif flawed or data.find(b"\n", start, mark.start()) >= 0:
                next_start, must_decide = next_start or mark.start(), True
                break
            else:  # either the next message, or one that a Text quotes
                next_start = next_start or mark.start()
            continue
        raw, flaw = _check(data[start : mark.end()], separator)
        if flaw is None:
            return mark.end(), raw, None
        if depth:
            depth -= 1
        elif not (flawed or next_start):
            flawed = mark.end(), raw, flaw
            if not _RAW_DATA.search(raw):
                return flawed
    if not (must_decide or count == _MARKS_MAX):
        return None
    if flawed:
        return flawed
    end = next_start or min(len(data), start + MESSAGE_BYTES_MAX)
    piece = _LINE_BREAK.split(data[start:end], maxsplit=1)[0]
    raw = _patterns(separator).boundary.sub(_SOH, piece).removesuffix(separator)
    return start + len(piece), raw, CUT_OFF


def _check(piece: bytes, separator: bytes) -> tuple[bytes, str | None]:
    """A value may hold the separator, and a mail program may have wrapped the line."""
    raw = piece.replace(separator, _SOH)
    if _flaw(raw) is None:
        return raw + _SOH, None
    boundary = _patterns(separator).boundary
    raw = boundary.sub(_SOH, piece)
    flaw = _flaw(raw)
    if flaw and b"\n" in piece:
        unwrapped = boundary.sub(_SOH, _LINE_BREAK.sub(b"", piece))
        if _flaw(unwrapped) != WRONG_LENGTH:
            return unwrapped + _SOH, _flaw(unwrapped)
    return raw + _SOH, flaw


def _flaw(raw: bytes) -> str | None:
    _, length, rest = [*raw.split(_SOH, 2), b""][:3]
    if not length.startswith(b"9=") or length[2:].lstrip(b"0") != b"%d" % (len(rest) - 6):
        return WRONG_LENGTH
    return None if raw.endswith(_TRAILERS[checksum(raw[:-6])]) else WRONG_SUM


@lru_cache(maxsize=64)
def _patterns(separator: bytes) -> _Patterns:
    literal = re.escape(separator)
    trailer = rb"[\r\n]{0,2}".join([literal, b"1", b"0", b"=", rb"\d", rb"\d", rb"(\d)"])
    return _Patterns(
        re.compile(trailer + rb"|8=FIXT?\.\d\.\d(?:SP\d)?[^=\r\n]{1,8}(?:9|35)="),
        re.compile(literal + rb"(?=\d{1,9}=)"),
    )
