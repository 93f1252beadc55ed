"""Moves old messages out to gzip logs, beside a running gateway. Orders and events all stay.

A stretch of the journal is first written to a synced file, and then noted as filed. Only then is it
taken out, a little in each transaction. So the next run can go on from a crash at any point.
"""

import gzip
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from hashlib import blake2b
from pathlib import Path

from msgspec import Struct

from fixsafe.errors import StoreError
from fixsafe.orders.views import moment
from fixsafe.store import tables
from fixsafe.store.files import create_private, explained, lock_archive, lock_data_dir, sync
from fixsafe.store.reader import Reader
from fixsafe.store.records import MessagesEntry, TurnEntry, decode_entry
from fixsafe.store.store import open_upgraded
from fixsafe.store.tables import (
    FILED_TO,
    SIGNS,
    Damaged,
    OtherFormat,
    Tables,
    Transaction,
    checksummed,
    pack,
    unpack,
    verified,
)

FILE_BYTES_MAX = 32 << 20  # before compression, and to the end of a turn
FILE_ENTRIES_MAX = 500_000
STEP_ENTRIES_MAX = 500  # to the end of a turn, in a transaction that a gateway may wait for
_PAUSE_SECONDS = 0.002  # LMDB's lock is not fair


class Archived(Struct):
    messages: int = 0
    files: list[str] = []


def archive(data_dir: Path, before: float, folder: Path) -> Archived:
    """Takes the messages up to the first turn that is not older than `before`."""
    if not (data_dir / tables.DATA_FILE).exists():
        raise StoreError(f"there is no store in {data_dir} yet; `fixsafe run` creates it")
    done = Archived()
    with explained(f"archive to {folder}"), ExitStack() as held:
        with _unsuspended():
            opened = _open(data_dir)
        held.callback(opened.env.close)
        held.callback(os.close, lock_archive(data_dir))
        with opened.reading() as txn:
            tables.refuse_backup(txn, data_dir)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)
        end = Reader(opened).position() - 1  # the last turn stays, for the next start
        try:
            filed_to = _take_out_filed(opened)
            while _file_stretch(opened, filed_to, end, before, folder, done):
                filed_to = _take_out_filed(opened)
        except SIGNS as sign:
            raise Damaged(sign) from None
    return done


def _open(data_dir: Path) -> Tables:
    try:
        return Tables(data_dir, writable=True)
    except OtherFormat:
        descriptor = lock_data_dir(data_dir)  # a migration needs the gateway down
    try:
        return open_upgraded(data_dir)
    finally:
        os.close(descriptor)


def _file_stretch(
    opened: Tables, after: int, end: int, before: float, folder: Path, done: Archived
) -> bool:
    """False if there is nothing left to file."""
    lines: list[bytes] = []
    size = whole_lines = 0
    last, began, reader = after, None, Reader(opened)
    clients = reader.summary.clients
    for position, entry in reader.entries(after, end):
        if isinstance(entry, MessagesEntry):
            began = began or moment(entry.at)
            name = f"client:{entry.session}" if entry.session in clients else entry.session
            stamp = f"{moment(entry.at):%Y-%m-%dT%H:%M:%S.%fZ} {name}"
            for direction, data in zip(entry.directions, entry.data, strict=True):
                lines.append(f"{stamp} {direction} ".encode() + data + b"\n")
                size += len(lines[-1])
        elif isinstance(entry, TurnEntry):
            if entry.at >= before:
                break
            last, whole_lines = position, len(lines)
            if size >= FILE_BYTES_MAX or position - after >= FILE_ENTRIES_MAX:
                break
    if last == after:
        return False
    if whole_lines:
        text = b"".join(lines[:whole_lines])
        # The digest keeps a name from ever standing for other messages, as of a restored store.
        digest = blake2b(text, digest_size=8).hexdigest()
        file = folder / f"messages-{began:%Y%m%dT%H%M%SZ}-{after + 1}-{digest}.log.gz"
        _write_synced(file, gzip.compress(text, compresslevel=6))
        done.messages += whole_lines
        done.files.append(str(file))
    with _unsuspended():
        opened.write(lambda txn: txn.put(FILED_TO, checksummed(0, pack(last))))
    return True


def _write_synced(file: Path, data: bytes) -> None:
    partial = file.with_name(f".{file.name}.partial")
    try:
        with os.fdopen(create_private(partial), "wb") as output:
            output.write(data)
        sync(partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
    sync(file.parent)


def _take_out_filed(opened: Tables) -> int:
    """Returns the position up to which all is filed and gone."""
    with opened.reading() as txn:
        noted = txn.get(FILED_TO)
    filed_to = unpack(verified(0, noted)) if noted else 0
    while _take_out_step(opened, filed_to):
        time.sleep(_PAUSE_SECONDS)
    return filed_to


def _take_out_step(opened: Tables, filed_to: int) -> bool:
    """What stays moves to a table of its own: LMDB frees no page that is only half emptied."""
    with opened.reading() as txn:
        after = last = tables.last_number(txn, opened.kept)
        if after >= filed_to:
            return False
        staying: dict[int, bytes] = {}
        leaving = []
        latest: dict[str, tuple[int, bytes]] = {}  # each session's record is rebuilt from its turn
        for last, data in opened.rows(txn, after):
            entry = decode_entry(last, data, last)
            leaving.append(pack(last))
            if isinstance(entry, TurnEntry):
                latest |= dict.fromkeys((*entry.sessions, *entry.clients), (last, data))
                if entry.schedules:
                    staying[last] = data
                if last >= min(after + STEP_ENTRIES_MAX, filed_to):
                    staying[last] = data  # marks how far the journal is archived
                    break
            elif not isinstance(entry, MessagesEntry):
                staying[last] = data
    staying.update(latest.values())
    kept = [(pack(at), checksummed(at, data)) for at, data in sorted(staying.items())]

    def move(txn: Transaction) -> None:
        txn.cursor(opened.kept).putmulti(kept, append=True)
        for key in leaving:
            txn.delete(key, db=opened.journal)

    with _unsuspended():
        opened.write(move)
    return True


@contextmanager
def _unsuspended() -> Iterator[None]:
    """Ctrl-Z with the write lock held would stall the gateway."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
