"""Keeps the messages that may be needed again in a temporary file, out of memory.

A copy, not an offset into the log: a log may be a pipe, be compressed, or be rotated meanwhile.
"""

import struct
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

from msgspec import Struct

from fixsafe.errors import StoreError
from fixsafe.replay.sessions import Flow
from fixsafe.replay.templates import HeadReader
from fixsafe.wire.message import Message

_HEAD = struct.Struct("=IQIdQdH")  # source, line, flow, time, seq, other_time and template
_SIZE_BITS = 22  # a ref is an offset and a size
_SIZE_MASK = (1 << _SIZE_BITS) - 1
_BUFFER_BYTES = 1 << 14


class LogEntry(Struct, gc=False):
    """A message, and where it was found."""

    ref: int  # rises in the order of reading
    source: int
    line: int
    flow: Flow
    time: float  # on its sender's clock
    seq: int
    other_time: float  # that of the other party's last message before it in the file, or 0
    message: Message
    at: float  # on the clock of whoever sent the order; see `ordering`


class _Unloaded(Message):
    """A message that is read again when it is used, so that it takes little memory."""

    __slots__ = ("_load", "_ref")

    def __init__(self, msg_type: str, ref: int, load: Callable[[int], LogEntry]) -> None:
        self.type, self._ref, self._load = msg_type, ref, load

    def __getattr__(self, name: str) -> Any:
        return getattr(self._load(self._ref).message, name)


class Spool:
    def __init__(self, flows: list[Flow], templates: HeadReader) -> None:
        self._flows = flows
        self._split = templates.split
        self._file: IO[bytes] = tempfile.TemporaryFile(buffering=_BUFFER_BYTES)  # noqa: SIM115
        self._size = 0
        self._get_recent = lru_cache(maxsize=256)(self.get)
        self._is_at_end = True

    def add(
        self,
        source: int,
        line: int,
        flow: Flow,
        time: float,
        seq: int,
        raw: bytes,
        template: int = 0,
    ) -> int:
        """Returns the ref."""
        other_time = flow.session.comp_ids.other_time
        head = _HEAD.pack(source, line, flow.number, time, seq, other_time, template)
        offset = self._size
        try:
            if not self._is_at_end:
                self._file.seek(offset)
                self._is_at_end = True
            size = self._file.write(head + raw)
        except OSError as error:
            raise _no_room(error) from None
        self._size += size
        return offset << _SIZE_BITS | size

    def get(self, ref: int) -> LogEntry:
        record = self._record(ref)
        source, line, flow, time, seq, other, template = _HEAD.unpack_from(record)
        message = self._split(record[_HEAD.size :], template)
        return LogEntry(ref, source, line, self._flows[flow], time, seq, other, message, time)

    def holds(self, ref: int, text: bytes) -> bool:
        return text in self._record(ref)

    def _record(self, ref: int) -> bytes:
        self._is_at_end = False
        try:
            self._file.seek(ref >> _SIZE_BITS)
        except OSError as error:  # seeking writes out what is buffered
            raise _no_room(error) from None
        return self._file.read(ref & _SIZE_MASK)

    def get_lightly(self, ref: int) -> LogEntry:
        """`get`, for a chain too long to hold."""
        logged = self.get(ref)
        logged.message = _Unloaded(logged.message.type, ref, self._get_recent)
        return logged

    def close(self) -> None:
        with suppress(OSError):  # a full disk has been reported already
            self._file.close()


def _no_room(error: OSError) -> StoreError:
    return StoreError(
        f"cannot write to {tempfile.gettempdir()}: {error.strerror}. "
        "Set TMPDIR to a folder with room for the unpacked logs."
    )
