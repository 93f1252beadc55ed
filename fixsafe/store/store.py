"""The one writer: each turn is one synced transaction, or nothing."""

import fcntl
import os
from pathlib import Path

import lmdb

from fixsafe.errors import StoreBusy, StoreError
from fixsafe.orders.change import Change
from fixsafe.store.entries import (
    Entry,
    ForeignEntry,
    HaltEntry,
    MessageEntry,
    OrderEntry,
    SessionEntry,
    TurnEntry,
    encode,
)
from fixsafe.store.indexing import write_indexes
from fixsafe.store.reader import Reader
from fixsafe.store.recent import Recent
from fixsafe.store.tables import MAP_BYTES_AT_FIRST, Tables

UNINDEXED_BYTES_MAX = 2 << 20

RouteEntry = MessageEntry | SessionEntry | ForeignEntry | HaltEntry


class Store:
    def __init__(self, folder: Path, map_bytes: int = MAP_BYTES_AT_FIRST) -> None:
        self._lock = _lock(folder)
        try:
            self._tables = Tables(folder, writable=True, map_bytes=map_bytes)
        except StoreError:
            os.close(self._lock)
            raise
        _sync_names(folder)
        self._tables.env.reader_check()  # a killed reader would keep pages from being reused
        self.reader = Reader(self._tables)
        with self.reader.snapshot() as store:
            self.last_event = store.last_event()
        self.reader.is_told = True
        self._unindexed_bytes = UNINDEXED_BYTES_MAX  # so that restarts cannot let the tail grow

    def commit(self, changes: list[Change], entries: list[RouteEntry], turn: TurnEntry) -> None:
        """Returns once all of it is on disk. The store numbers the events."""
        event = self.last_event
        journal: list[Entry] = []
        for event, change in enumerate(changes, start=self.last_event + 1):
            journal.append(OrderEntry(turn.at, event, change.order.saved_at, change.for_saving()))
        for entry in entries:
            if not isinstance(entry, MessageEntry):
                entry.event = event = event + 1
        journal += (*entries, turn)
        first = self.reader.recent.upto + 1
        values = list(map(encode, journal))
        self._write([(at.to_bytes(8), value) for at, value in enumerate(values, start=first)])

        self.last_event = event
        self._unindexed_bytes += sum(map(len, values))
        for position, change in enumerate(changes, start=first):
            change.order.saved_at = position
        add = self.reader.recent.add
        for position, saved in enumerate(journal, start=first):
            if type(saved) is not MessageEntry:
                add(position, saved)

    def close(self) -> None:
        self._tables.env.close()
        os.close(self._lock)

    def _write(self, rows: list[tuple[bytes, bytes]]) -> None:
        opened, indexes_too = self._tables, self._unindexed_bytes >= UNINDEXED_BYTES_MAX
        while True:
            try:
                with opened.env.begin(write=True) as txn:
                    if txn.cursor(opened.journal).putmulti(rows, append=True)[1] != len(rows):
                        raise StoreError(f"another program has written to {opened.folder}")
                    if indexes_too:
                        write_indexes(txn, opened, self.reader.recent)
                break
            except lmdb.MapFullError:
                self._grow()
            except lmdb.Error as error:
                raise self._failure(error) from None
        if indexes_too:
            self.reader.recent, self._unindexed_bytes = Recent(after=self.reader.recent.upto), 0

    def _grow(self) -> None:
        env = self._tables.env
        try:
            env.reader_check()
            env.set_mapsize(2 * env.info()["map_size"])
        except lmdb.Error as error:
            raise self._failure(error) from None

    def _failure(self, error: lmdb.Error) -> StoreError:
        return StoreError(
            f"cannot write to the store in {self._tables.folder} ({error}). Nothing of the failed "
            "write was sent or acknowledged. Free some space or mend the disk, then start again"
        )


def _lock(folder: Path) -> int:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder / "gateway.lock", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise StoreError(f"cannot use {folder} as data_dir: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise StoreBusy(
            f"another gateway is using {folder}; stop it, or talk to it with fixsafe.Client"
        ) from None
    return descriptor


def _sync_names(folder: Path) -> None:
    """A synced file can still vanish in a power cut while its directory entry is not."""
    for directory in (folder, folder.parent):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
