"""Puts SOH back between a message's fields, and undoes what else a paste or a log shipper did.

The message's BodyLength and CheckSum say which of several readings is right.
"""

import html
import quopri
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from fixsafe.wire.message import checksum

WRONG_LENGTH = "its BodyLength (9) is wrong"
WRONG_SUM = "its CheckSum (10) is wrong"

SOH = b"\x01"
TRAILERS = [b"\x0110=%03d" % total for total in range(256)]
# "=" as it is in mail, plain, in a URL, in JSON, in HTML and in a pretty-printer's output.
EQUALS = rb"=3D|= ?|%3[Dd]|\\u003[Dd]|&#61;|&#x3[Dd];| = ?"
# An escape with digits, such as \x01, #001 or %7C; any other signs; a line for each field.
SEPARATOR = (
    rb"\x01|=01|[^\d=\s]{0,4}(?:0?x?0{0,3}1|7[Cc])[^\d=\s]?|[^\d=\r\n]{1,8}|[^\d=\s]{0,2}\s{1,24}"
)

_BLANKS = rb"(?:\s|\xc2\xa0){0,24}+"
_REPAIRED_BYTES_MAX = 1 << 14
_INVISIBLE = re.compile(rb"\x1b\[[\d;]{0,16}[mK]|\xe2\x80\x8b")  # colours, and zero-width blanks
_LINE_BREAK = re.compile(rb"[\r\n]+")
_BODY_LENGTH = re.compile(rb"\x019=(\d{1,9})\x01")
_BACKSLASHED = re.compile(rb"\\(?:u([0-9a-fA-F]{4})|(.))")
_UNESCAPES: dict[bytes, Callable[[bytes], bytes]] = {
    b"\\": lambda raw: _BACKSLASHED.sub(_unslash, raw),
    b"&": lambda raw: html.unescape(raw.decode(errors="replace")).encode(),
    b"%": unquote_to_bytes,
    b'""': lambda raw: raw.replace(b'""', b'"'),
    b"=3D": lambda raw: quopri.decodestring(re.sub(rb"(\x01\d+)=", rb"\1=3D", raw)),
}


class Spelling:
    """How one log writes "=" and SOH."""

    def __init__(self, equals: bytes, separator: bytes) -> None:
        self._opening, self._separator = b"8" + equals, separator
        sign = re.escape(equals) if equals.strip() != b"=" else rb" ?= ?"
        bare = separator.replace(b"\xc2\xa0", b"").strip()
        between = rb"(?:%b|\x01)%b" % (re.escape(bare), _BLANKS) if bare else rb"(?:\s|\xc2\xa0)"
        trailer = rb"[\r\n]{0,2}".join([b"1", b"0", sign, rb"\d", rb"\d", rb"(\d)"])
        # A CheckSum (group 1), or another message's opening.
        self.mark = re.compile(
            rb"%b%b|8%bFIXT?\.\d\.\d(?:SP\d)?(?:%b)(?:9|35)%b"
            % (between, trailer, sign, SEPARATOR, sign)
        )
        self._exact = re.compile(re.escape(separator) + rb"(?=\d{1,9}=)")
        self._loose = re.compile(
            rb"%b%b(\d{1,9})%b" % (_BLANKS if bare else rb"\s{0,24}", between, sign)
        )

    def loosely(self, piece: bytes) -> bytes:
        """With SOH before whatever looks like a field, and no blanks around it."""
        piece = b"8=" + _INVISIBLE.sub(b"", piece.removeprefix(self._opening))
        return self._loose.sub(b"\x01\\1=", piece).removesuffix(self._separator)

    def restore(self, piece: bytes) -> tuple[bytes, str | None]:
        """The message up to its last separator, and what is still wrong with it."""
        fitting = None
        for raw in self._readings(piece):
            if (flaw := _flaw(raw)) is None:
                return raw, None
            if flaw is WRONG_SUM:
                fitting = fitting or raw
        # This reading is made to fit the length, so only the CheckSum can speak for it.
        if _flaw(raw := self._without_prefixes(piece)) is None:
            return raw, None
        return (fitting, WRONG_SUM) if fitting else (self.loosely(piece), WRONG_LENGTH)

    def _readings(self, piece: bytes) -> Iterator[bytes]:
        yield piece.replace(self._separator, SOH)
        yield self._exact.sub(SOH, piece)  # a value may hold the separator
        for joined in self._unwrapped(piece) if len(piece) < _REPAIRED_BYTES_MAX else ():
            yield self._exact.sub(SOH, joined)
            yield (raw := self.loosely(joined))
            yield from (undo(raw) for sign, undo in _UNESCAPES.items() if sign in joined)

    def _unwrapped(self, piece: bytes) -> Iterator[bytes]:
        yield piece
        first, *others = _LINE_BREAK.split(piece)
        if not others:
            return
        yield b"".join([first, *others])
        yield b" ".join([first, *others])
        yield re.sub(rb"=\r?\n", b"", piece)  # quoted-printable

    def _without_prefixes(self, piece: bytes) -> bytes:
        """Each later line may have a prefix, such as "> " or syslog's. The excess is its width."""
        first, *others = _LINE_BREAK.split(piece)
        raw = self._exact.sub(SOH, first + b"".join(others))
        stated = _BODY_LENGTH.search(raw)
        if not (others and stated):
            return raw
        width = (len(raw) - stated.end() - int(stated[1]) - len(b"10=000")) // len(others)
        if width < 0 or any(self._loose.search(line[:width]) for line in others):
            return raw
        return self._exact.sub(SOH, first + b"".join(line[width:] for line in others))


spelling = lru_cache(maxsize=64)(Spelling)


def _flaw(raw: bytes) -> str | None:
    _, length, rest = [*raw.split(SOH, 2), b"", b""][:3]
    if not length.startswith(b"9=") or length[2:].lstrip(b"0") != b"%d" % (len(rest) - 6):
        return WRONG_LENGTH
    return None if raw.endswith(TRAILERS[checksum(raw[:-6])]) else WRONG_SUM


def _unslash(escape: re.Match[bytes]) -> bytes:
    return escape[2] or chr(int(escape[1], 16)).encode(errors="replace")
