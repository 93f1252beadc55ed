"""The one writer: each turn is one synced transaction, or nothing."""

import os
from contextlib import ExitStack
from pathlib import Path

from fixsafe.errors import StoreError
from fixsafe.orders.change import Change
from fixsafe.store.damage import seal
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
from fixsafe.store.files import lock_data_dir, reserve_reader_table, sync
from fixsafe.store.indexing import write_indexes
from fixsafe.store.reader import Reader
from fixsafe.store.recent import Recent
from fixsafe.store.tables import MAP_BYTES_AT_FIRST, Tables, Transaction

UNINDEXED_BYTES_MAX = 2 << 20

RouteEntry = MessageEntry | SessionEntry | ForeignEntry | HaltEntry


class Store:
    def __init__(self, folder: Path, map_bytes: int = MAP_BYTES_AT_FIRST) -> None:
        with ExitStack() as held:
            held.callback(os.close, lock_data_dir(folder))
            reserve_reader_table(folder)
            self._tables = Tables(folder, writable=True, map_bytes=map_bytes)
            held.callback(self._tables.env.close)
            self._tables.refuse_backup()
            sync(folder, folder.parent)
            self._tables.env.reader_check()  # a killed reader would keep pages from being reused
            self.reader = Reader(self._tables)
            with self.reader.snapshot() as store:
                self.last_event = store.last_event()
            self._held = held.pop_all()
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
        self._write([(at.to_bytes(8), seal(at, value)) for at, value in enumerate(values, first)])

        self.last_event = event
        self._unindexed_bytes += sum(map(len, values))
        for position, change in enumerate(changes, start=first):
            change.order.saved_at = position
        add = self.reader.recent.add
        for position, saved in enumerate(journal, start=first):
            if type(saved) is not MessageEntry:
                add(position, saved)

    def close(self) -> None:
        self._held.close()

    def _write(self, rows: list[tuple[bytes, bytes]]) -> None:
        opened, indexes_too = self._tables, self._unindexed_bytes >= UNINDEXED_BYTES_MAX

        def append(txn: Transaction) -> None:
            if txn.cursor(opened.journal).putmulti(rows, append=True)[1] != len(rows):
                raise StoreError(f"another program has written to {opened.folder}")
            if indexes_too:
                write_indexes(txn, opened, self.reader.recent)

        opened.write(append)
        if indexes_too:
            self.reader.recent, self._unindexed_bytes = Recent(after=self.reader.recent.upto), 0
