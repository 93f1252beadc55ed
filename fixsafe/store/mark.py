"""A small file beside the store, by which an old copy that was put back gives itself away.

It says which file was last written here, and up to which position. A copy of the whole data
directory has another file. A copy over the same files leaves a newer mark, whose name differs, or
else brings its own, which is then another file too.
"""

import ctypes
import mmap
import os
import struct
import sys
from pathlib import Path

from fixsafe.errors import StoreError
from fixsafe.store.files import create_private, sync
from fixsafe.store.tables import DATA_FILE, LOCK_FILE

RENAME_SECONDS = 1.0
_CONTENT = struct.Struct(">QQ")  # a position, and the identities of both files, in one
_AT_CWD, _STATX_BTIME = -100, 0x800
_STATX = struct.Struct("=I76xqI164x")  # the mask of what is known, and the time of birth


def file_identity(file: Path) -> int:
    """It outlasts a remount and a `chown`, but no copy. Linux reuses inode numbers at once."""
    statx = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
    result = ctypes.create_string_buffer(_STATX.size)
    if statx and statx(_AT_CWD, bytes(file), 0, _STATX_BTIME, result) == 0:
        known, seconds, nanoseconds = _STATX.unpack(result.raw)
        if known & _STATX_BTIME and seconds > 0:
            return int(seconds * 10**9 + nanoseconds)
    return file.stat().st_ino


class Mark:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = [file for file in folder.glob("mark-*") if file.name[5:].isdecimal()]
        self._content: mmap.mmap | None = None  # mapped, as a write would cost each turn 10 µs
        self._renamed_at = 0.0
        self.position, self._identity = max(map(_read, self._files), default=(0, 0))

    def refuse_missing_store(self) -> None:
        lock_file = self._folder / LOCK_FILE
        if (self._folder / DATA_FILE).exists():
            return
        # A store from before marks leaves only this sign. It is all zeros until LMDB has used it.
        if self._files or (lock_file.exists() and any(lock_file.read_bytes())):
            raise StoreError(
                f"{self._folder / DATA_FILE} is gone, and a new store would place every key's "
                "order again. Put it back, or run `fixsafe store restore BACKUP`. To begin afresh, "
                f"knowing no key, delete {lock_file} and {self._folder / 'mark-*'}"
            )

    def shows_behind(self, position: int) -> bool:
        """Whether the store, which ends at this position, is not the one last written here."""
        is_same_file = self._identity == file_identity(self._folder / DATA_FILE)
        return position < self.position or not (is_same_file or position == 0)

    def start(self, file: Path, position: int) -> None:
        """Take this file as the store from now on."""
        self.close()
        self._identity, target = file_identity(file), self._folder / f"mark-{position}"
        os.close(create_private(partial := self._folder / "mark.partial"))
        with partial.open("r+b", buffering=0) as new:
            new.write(_CONTENT.pack(position, self._identity ^ file_identity(partial)))
            os.fsync(new)
            self._content = mmap.mmap(new.fileno(), _CONTENT.size)
        partial.rename(target)
        for old in self._files:
            if old != target:
                old.unlink()
        self._files = [target]
        sync(self._folder)

    def advance(self, position: int, monotonic: float) -> None:
        """Call after each commit. It is not synced, as a mark that is behind does no harm."""
        if self._content is None:
            self.start(self._folder / DATA_FILE, position)
            return
        self._content[:8] = position.to_bytes(8)
        if abs(monotonic - self._renamed_at) >= RENAME_SECONDS:
            self._files = [self._files[0].rename(self._folder / f"mark-{position}")]
            self._renamed_at = monotonic

    def close(self) -> None:
        if self._content is not None:
            self._content.close()
        self._content = None


def _read(file: Path) -> tuple[int, int]:
    position, identity = _CONTENT.unpack(
        file.read_bytes().ljust(_CONTENT.size, b"\0")[: _CONTENT.size]
    )
    return max(position, int(file.name[5:])), identity ^ file_identity(file)
