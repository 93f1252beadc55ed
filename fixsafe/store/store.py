"""The one writer: each turn is one synced transaction, or nothing."""

import fcntl
import os
from pathlib import Path

import lmdb

from fixsafe.errors import StoreBusy, StoreError
from fixsafe.orders.desk import Change
from fixsafe.store import tables
from fixsafe.store.entries import (
    ForeignEntry,
    MessageEntry,
    OrderEntry,
    SessionEntry,
    TurnEntry,
    encode,
)
from fixsafe.store.indexing import Indexer
from fixsafe.store.reader import Reader
from fixsafe.store.tables import MAP_BYTES_AT_FIRST, Tables, Transaction, pack

RouteEntry = MessageEntry | SessionEntry | ForeignEntry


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
        with self._tables.reading() as txn:
            self._position = tables.last_number(txn, self._tables.journal)
            self.last_event = tables.last_number(txn, self._tables.events)

    def commit(self, changes: list[Change], entries: list[RouteEntry], turn: TurnEntry) -> None:
        """Returns once all of it is on disk. The store numbers the events."""
        env = self._tables.env
        while True:
            try:
                with env.begin(write=True) as txn:
                    position, event = self._write(txn, changes, entries, turn)
                self._position, self.last_event = position, event
                return
            except lmdb.MapFullError:
                self._grow()
            except lmdb.Error as error:
                raise self._failure(error) from None

    def close(self) -> None:
        self._tables.env.close()
        os.close(self._lock)

    def _write(
        self, txn: Transaction, changes: list[Change], entries: list[RouteEntry], turn: TurnEntry
    ) -> tuple[int, int]:
        position, event = self._position, self.last_event
        indexer = Indexer(self._tables, txn)
        rows = []
        for change in changes:
            position, event = position + 1, event + 1
            was = indexer.head(change.order.number)
            order_entry = OrderEntry(turn.at, event, was.position if was else 0, change)
            indexer.add_order(position, order_entry, was)
            rows.append((pack(position), encode(order_entry)))
        for entry in entries:
            position += 1
            if not isinstance(entry, MessageEntry):
                entry.event = event = event + 1
                indexer.add_event(position, entry)
            rows.append((pack(position), encode(entry)))
        position += 1
        indexer.add_turn(turn)
        rows.append((pack(position), encode(turn)))
        if txn.cursor(self._tables.journal).putmulti(rows, append=True) != (len(rows), len(rows)):
            raise StoreError(f"another program has written to the store in {self._tables.folder}")
        return position, event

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
