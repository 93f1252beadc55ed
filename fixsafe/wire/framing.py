"""Cuts a byte stream into messages, however it was split and whatever junk it holds."""

from fixsafe.wire.message import (
    NO_OPENING,
    OPENING,
    STANDARD,
    TRAILER_BYTES,
    DataFields,
    Garbled,
    Message,
    parse_frame,
)

MESSAGE_BYTES_MAX = 1024 * 1024
_OPENING_BYTES_MAX = 42  # no match of OPENING is longer


class Framer:
    """Reads one connection. It keeps at most one unfinished message."""

    def __init__(self, data_fields: DataFields = STANDARD) -> None:
        self._data_fields = data_fields
        self._pending = bytearray()
        self._bytes_needed = 0
        self._in_junk = False  # the bytes up to the next opening have been reported already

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
        position = 0
        while opening := OPENING.search(data, position):
            start, body_start = opening.span()
            if start > position:
                self._report_junk(found)
            body_end = body_start + int(opening[2])
            end = body_end + TRAILER_BYTES
            if end - start > MESSAGE_BYTES_MAX:
                found.append(Garbled(f"it is longer than {MESSAGE_BYTES_MAX:,} bytes"))
                self._in_junk, position = True, body_start
                continue
            if end > len(data):
                self._bytes_needed = end - start
                return start
            try:
                found.append(parse_frame(data[start:end], body_start - start, self._data_fields))
                self._in_junk, position = False, end
            except Garbled as garbled:
                # Skip the whole stated body: a message quoted in it must not pass for a real one.
                found.append(Garbled(garbled.reason))  # without a traceback that holds `data`
                self._in_junk, position = True, body_end
        keep = max(position, len(data) - _OPENING_BYTES_MAX)
        if keep > position or not b"8=FIX".startswith(data[keep : keep + 5]):
            self._report_junk(found)
        return keep

    def _report_junk(self, found: list[Message | Garbled]) -> None:
        if not self._in_junk:
            found.append(Garbled(NO_OPENING))
            self._in_junk = True
