"""Noticing damage: a checksum on each entry, and a look at the file's pages."""

from pathlib import Path
from zlib import crc32

import lmdb
import msgspec
from lmdb import verify as pages

from fixsafe.errors import StoreError

# What LMDB and the decoders raise when a file holds something that was never written to it.
SIGNS = (
    lmdb.CorruptedError,
    lmdb.PageNotFoundError,
    lmdb.NotFoundError,
    lmdb.IncompatibleError,
    lmdb.InvalidError,
    lmdb.BadTxnError,
    lmdb.BadValsizeError,
    lmdb.CursorFullError,
    msgspec.DecodeError,
    UnicodeDecodeError,
)


class Damaged(StoreError):
    def __init__(self, place: object) -> None:
        super().__init__(
            f"the store is damaged: {place}. Keep the file, check it with `fixsafe store verify`, "
            "and bring back a backup with `fixsafe store restore`"
        )
        self.place = str(place)


def seal(position: int, data: bytes) -> bytes:
    """The position seeds the checksum, so an entry under the wrong key fails too."""
    return data + crc32(data, position).to_bytes(4)


def unseal(position: int, value: bytes | None) -> bytes:
    if not value:
        raise Damaged(f"journal entry {position} is missing")
    data = value[:-4]
    if crc32(data, position).to_bytes(4) != value[-4:]:
        raise Damaged(f"journal entry {position} fails its checksum")
    return data


def check_pages(file: Path) -> None:
    """Reads with no map, so a page that would kill LMDB's reader is only a finding."""
    try:
        findings = pages.verify(str(file))  # type: ignore[no-untyped-call]
    except pages.VerifyError as error:
        findings = [str(error)]
    if findings:
        raise Damaged(f"in the file's pages, {findings[0]}")
