"""Cuts a byte stream into messages, however it was split and whatever junk it holds."""

from collections.abc import Iterator
from dataclasses import dataclass

from fixsafe.wire.message import (
    NO_OPENING,
    OPENING,
    STANDARD,
    TRAILER_BYTES,
    DataFields,
    Garbled,
    Message,
    check_frame,
    frame,
    split,
)
from fixsafe.wire.templates import Templates

MESSAGE_BYTES_MAX = 1024 * 1024  # of a longer one, only the beginning is kept
SKIPPED_BYTES_MAX = 1024 * MESSAGE_BYTES_MAX  # a longer length is taken for garbage
_BEGINNING_BYTES, _SLICE_BYTES = 2048, 4096
_OPENING_BYTES_MAX = 42  # no match of OPENING is longer


@dataclass(slots=True)
class _Skipping:
    """A message that is too long to keep. It must be counted, or it would be resent for ever."""

    beginning: Message
    bytes_left: int
    total: int = 0  # of all bytes so far
    trailer: bytes = b""


class Framer:
    """Reads one connection. It keeps at most one unfinished message."""

    def __init__(
        self,
        data_fields: DataFields = STANDARD,
        encoding: str = "utf-8",
        bytes_max: int = MESSAGE_BYTES_MAX,
    ) -> None:
        self._data_fields, self._encoding, self._bytes_max = data_fields, encoding, bytes_max
        self._templates = Templates(data_fields)
        self._skipping: _Skipping | None = None
        self._pending = bytearray()
        self._bytes_needed = 0
        self._in_junk = False  # the bytes up to the next opening have been reported already

    def each_message(self, data: bytes) -> Iterator[Message | Garbled]:
        """`feed`, a few at a time: hundreds of parsed messages would not fit the CPU's cache."""
        for start in range(0, len(data), _SLICE_BYTES):
            yield from self.feed(data[start : start + _SLICE_BYTES])

    def feed(self, data: bytes) -> list[Message | Garbled]:
        """Everything that `data` completes, in order."""
        if self._pending:
            self._pending += data
            if len(self._pending) < self._bytes_needed:
                return []
            data = bytes(self._pending)
        self._bytes_needed = 0
        found: list[Message | Garbled] = []
        self._pending = bytearray(data[self._read(data, found) :])
        return found

    def _read(self, data: bytes, found: list[Message | Garbled]) -> int:
        """Add to `found`, and return the position of the first byte to keep."""
        position = self._skip(data, 0, found) if self._skipping else 0
        while opening := OPENING.search(data, position):
            start, body_start = opening.span()
            if start > position:
                self._report_junk(found)
            body_end = body_start + int(opening[2])
            end = body_end + TRAILER_BYTES
            if end - start > SKIPPED_BYTES_MAX:
                found.append(Garbled(f"it is longer than {SKIPPED_BYTES_MAX:,} bytes"))
                self._in_junk, position = True, body_start
                continue
            is_too_long = end - start > self._bytes_max
            if (needed := body_start + _BEGINNING_BYTES if is_too_long else end) > len(data):
                self._bytes_needed = needed - start
                return start
            if is_too_long:
                fields = data[body_start:needed].rpartition(b"\x01")[0] + b"\x01"
                beginning = split(frame(opening[1], fields), self._data_fields, self._encoding)
                self._skipping, beginning.is_cut = _Skipping(beginning, end - start), True
                position = self._skip(data, start, found)
                continue
            try:
                check_frame(raw := data[start:end], body_start - start)
                found.append(self._templates.split(raw, self._encoding))
                self._in_junk, position = False, end
            except Garbled as garbled:
                # Skip the whole stated body: a message quoted in it must not pass for a real one.
                found.append(Garbled(garbled.reason))  # without a traceback that holds `data`
                self._in_junk, position = True, body_end
        keep = max(position, len(data) - _OPENING_BYTES_MAX)
        if keep > position or not b"8=FIX".startswith(data[keep : keep + 5]):
            self._report_junk(found)
        return keep

    def _skip(self, data: bytes, start: int, found: list[Message | Garbled]) -> int:
        """Returns the position after what belongs to the message that is being skipped."""
        skipping = self._skipping
        assert skipping
        piece = data[start : start + skipping.bytes_left]
        skipping.bytes_left, skipping.total = (
            skipping.bytes_left - len(piece),
            skipping.total + sum(piece),
        )
        trailer = skipping.trailer = (skipping.trailer + piece[-TRAILER_BYTES:])[-TRAILER_BYTES:]
        if not skipping.bytes_left:
            is_whole = trailer == b"10=%03d\x01" % ((skipping.total - sum(trailer)) & 255)
            found.append(skipping.beginning if is_whole else Garbled("CheckSum (10) is wrong"))
            self._skipping, self._in_junk = None, not is_whole
        return start + len(piece)

    def _report_junk(self, found: list[Message | Garbled]) -> None:
        if not self._in_junk:
            found.append(Garbled(NO_OPENING))
            self._in_junk = True
