"""Keeps the messages that may be needed again in a temporary file, out of memory.

A copy, not an offset into the log: a log may be a pipe, be compressed, or be rotated meanwhile.
"""

import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import DecodeError, Struct, json

from fixsafe.errors import StoreError
from fixsafe.replay.sessions import Flow
from fixsafe.wire.message import STANDARD, Message, split

_HEAD = struct.Struct("=IQIdQ")  # source, line, flow, time, sequence number
_SIZE_BITS = 22  # a ref is an offset and a size
_SIZE_MASK = (1 << _SIZE_BITS) - 1
_BUFFER_BYTES = 1 << 14
_decode_values = json.Decoder(dict[int, str]).decode
_BACKSLASH, _QUOTE = b'\\"'
_LENGTH_TAGS = frozenset(STANDARD)


class Logged(Struct, gc=False):
    """A message, and where it was found."""

    ref: int  # rises in the order of reading
    source: int
    line: int
    flow: Flow
    time: float  # on its sender's clock
    seq: int
    message: Message
    at: float  # on the clock of whoever sent the order; see `ordering`


class _Unloaded(Message):
    """A message that is read again when it is used, so that it takes little memory."""

    __slots__ = ("_load", "_ref")

    def __init__(self, msg_type: str, ref: int, load: Callable[[int], Logged]) -> None:
        self.type, self._ref, self._load = msg_type, ref, load

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(self._ref).message, name)


class Spool:
    def __init__(self, flows: list[Flow]) -> None:
        self._flows = flows
        self._file = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        self._size = 0
        self._get_recent = lru_cache(maxsize=256)(self.get)
        self._is_at_end = True

    def add(self, source: int, line: int, flow: Flow, time: float, seq: int, raw: bytes) -> int:
        """Returns the ref."""
        offset = self._size
        try:
            if not self._is_at_end:
                self._file.seek(offset)
                self._is_at_end = True
            size = self._file.write(_HEAD.pack(source, line, flow.number, time, seq) + raw)
        except OSError as error:
            raise _no_room(error) from None
        self._size += size
        return offset << _SIZE_BITS | size

    def get(self, ref: int) -> Logged:
        self._is_at_end = False
        try:
            self._file.seek(ref >> _SIZE_BITS)
        except OSError as error:  # seeking writes out what is buffered
            raise _no_room(error) from None
        record = self._file.read(ref & _SIZE_MASK)
        source, line, flow, time, seq = _HEAD.unpack_from(record)
        message = quick_split(record[_HEAD.size :])
        return Logged(ref, source, line, self._flows[flow], time, seq, message, time)

    def get_lightly(self, ref: int) -> Logged:
        """`get`, for a thread too long to hold."""
        logged = self.get(ref)
        logged.message = _Unloaded(logged.message.type, ref, self._get_recent)
        return logged

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self._file.close()


def quick_split(raw: bytes) -> Message:
    """`split`, in half the time: a plain message is two replacements away from a JSON object."""
    if _BACKSLASH in raw or _QUOTE in raw or not raw.endswith(b"\x01"):
        return split(raw)
    try:
        values = _decode_values(b'{"%b"}' % raw[:-1].replace(b"=", b'":"').replace(b"\x01", b'","'))
    except (DecodeError, UnicodeDecodeError):
        return split(raw)
    if len(values) != raw.count(b"\x01") or not _LENGTH_TAGS.isdisjoint(values):
        return split(raw)  # it has a group, or raw data
    return Message(raw, values, None)


def _no_room(error: OSError) -> StoreError:
    return StoreError(
        f"cannot write to {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with room for the unpacked logs."
    )
