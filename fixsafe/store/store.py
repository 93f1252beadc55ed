"""The one writer. A turn becomes a batch, is appended in one synced transaction, and released."""

import fcntl
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec import Struct

from fixsafe.errors import StoreBusy, StoreError
from fixsafe.orders.events import QUIET
from fixsafe.orders.live import Change
from fixsafe.orders.state import OrderRecord
from fixsafe.store.files import explained, lock_archive, lock_data_dir, reserve_reader_table, sync
from fixsafe.store.index import Index
from fixsafe.store.mark import Mark, file_identity
from fixsafe.store.migration import migrate
from fixsafe.store.reader import Reader
from fixsafe.store.records import (
    ORDERS_PER_ROW_MAX,
    EventEntry,
    Membership,
    MessageLog,
    MessagesEntry,
    OrderEntry,
    OtherEntry,
    TurnEntry,
    decode_row,
    encode,
)
from fixsafe.store.snapshot import Snapshot, make_checkpoint
from fixsafe.store.tables import (
    DATA_FILE,
    LOCK_FILE,
    MAP_BYTES_AT_FIRST,
    MEMBERSHIP,
    SIGNS,
    SUMMARY,
    Damaged,
    OtherFormat,
    Row,
    Tables,
    Transaction,
    begin_reading,
    checksummed,
    holds,
    journal_row,
    membership_of,
    open_env,
    pack,
    refuse_backup,
    unpack,
    verified,
)

UNINDEXED_POSITIONS_MAX, UNINDEXED_MESSAGE_BYTES_MAX = 20_000, 4 << 20
CHECKPOINT_AFTER = 32  # entries of an order, at the least
IS_MACOS = sys.platform == "darwin"


class Batch(Struct):
    """A turn's entries, and the rows that store them."""

    orders_from: int  # the position of the first of `orders`
    orders: list[OrderEntry]
    others: list[OtherEntry | TurnEntry]  # they follow
    rows: list[Row]
    indexes_too: bool
    monotonic: float
    level: int  # the highest of any order's events
    seconds: float = 0.0  # that its append took
    membership: Membership | None = None  # after it, in a cluster


class Store:
    def __init__(
        self, folder: Path, map_bytes: int = MAP_BYTES_AT_FIRST, is_clustered: bool = False
    ) -> None:
        with ExitStack() as held, explained(f"use {folder} as data_dir"):
            held.callback(os.close, lock_data_dir(folder))
            if not is_clustered:  # or else it fills itself
                Mark(folder).refuse_missing_store()
            if IS_MACOS:
                _discard_lock_file(folder)
            reserve_reader_table(folder)
            tables = self._tables = open_upgraded(folder, map_bytes)
            held.callback(tables.env.close)
            sync(folder, folder.parent)
            tables.env.reader_check()  # a killed reader would keep pages from being reused
            self.view = _catch_up(tables)  # as of the last turn that was released
            self.reader = Reader(tables, self.view)
            self.log = MessageLog(self.view.index.summary.position)
            self.identity = file_identity(folder / DATA_FILE)
            self.membership = membership = membership_of(self.view.txn)
            is_member = membership is not None and not membership.has_left
            if membership and is_member and not is_clustered:
                raise StoreError(
                    f"the store in {folder} is part of the cluster {membership.name}, where others "
                    "may go on trading. Put [cluster] back, and to run it alone, run `fixsafe "
                    "cluster leave`"
                )
            self._mark = held.enter_context(closing(Mark(folder)))
            # Until a commit has recorded that, the mark must go on showing it.
            self.is_behind = not is_member and self._mark.shows_behind(self.log.position)
            if not self.is_behind:
                self._mark.start(folder / DATA_FILE, self.log.position)
            self._unindexed_bytes = 0
            self._file = os.open(folder / DATA_FILE, os.O_RDONLY)
            held.callback(os.close, self._file)
            self._held = held.pop_all()

    def close(self) -> None:
        self._held.close()

    @property
    def position(self) -> int:
        return self.view.index.summary.position

    def prepare(self, changes: list[Change], others: list[OtherEntry], turn: TurnEntry) -> Batch:
        """Numbers the events, and takes the messages from `log`."""
        index, rows = self.view.index, []
        position = before = index.summary.position
        for run in self.log.entries:
            position += len(run.data)
            self._unindexed_bytes += sum(map(len, run.data))
            rows.append(journal_row(position, [run]))
        orders_from, orders = position + 1, list[OrderEntry]()
        at, monotonic, level, event = turn.at, turn.monotonic, QUIET, index.summary.last_event
        for position, change in enumerate(changes, orders_from):
            order = change.order
            if change.level:
                event, level = event + 1, change.level if change.level > level else level
            entry = OrderEntry(
                at,
                monotonic,
                change.level and event,
                order.number,
                order.session,
                order.saved_at,
                position - before - 1,
                change.level,
                order.status,
                order.is_live,
                order.is_in_doubt,
                change.events,
                change.move,
            )
            order.saved_at = position
            order.entries += 1
            if order.entries >= CHECKPOINT_AFTER:
                entry.checkpoint = _checkpoint_if_due(order)
            orders.append(entry)
        for start in range(0, len(orders), ORDERS_PER_ROW_MAX):
            some = orders[start : start + ORDERS_PER_ROW_MAX]
            rows.append(journal_row(orders_from + start + len(some) - 1, some))
        for other in others:
            if isinstance(other, EventEntry):
                other.event = event = event + 1
            position += 1
            rows.append(journal_row(position, [other]))
        rows.append(journal_row(position + 1, [turn]))
        self.log.start(position + 1)
        indexes_too = (
            before - index.stored_to >= UNINDEXED_POSITIONS_MAX
            or self._unindexed_bytes >= UNINDEXED_MESSAGE_BYTES_MAX
        )
        return Batch(orders_from, orders, [*others, turn], rows, indexes_too, monotonic, level)

    def append(self, batch: Batch, before_sync: Callable[[], object] = bool) -> bool:
        """Any thread may call it. True once it is on disk; False if it needs `grow` first."""
        tables = self._tables

        def write(txn: Transaction) -> None:
            if txn.cursor(tables.journal).putmulti(batch.rows, append=True)[1] != len(batch.rows):
                raise StoreError(f"another program has written to {tables.folder}")
            if batch.indexes_too:
                self.view.index.write(txn, tables)
            if batch.membership:
                txn.put(MEMBERSHIP, checksummed(0, encode(batch.membership)))
            before_sync()

        return self._try_write(write)  # it commits and syncs: see `sync=True` in tables.py

    def _try_write(self, work: Callable[[Transaction], object]) -> bool:
        if not self._tables.try_write(work):
            return False
        if IS_MACOS:  # LMDB leaves its commit page in the drive's cache there
            with explained("flush the store"):
                fcntl.fcntl(self._file, getattr(fcntl, "F_FULLFSYNC"))  # noqa: B009
        return True

    def grow(self) -> None:
        self.view.txn.abort()
        self._tables.grow()
        self.view.txn = self._tables.reading()

    def release(self, batch: Batch) -> None:
        """Let readers see the batch, which is on disk."""
        index = self.view.index
        if batch.indexes_too:
            index.forget_tail()
            self._unindexed_bytes = 0
        if batch.orders:
            index.add_orders(batch.orders_from, batch.orders)
        for position, other in enumerate(batch.others, batch.orders_from + len(batch.orders)):
            index.add(position, other)
        self.membership = batch.membership or self.membership
        self._show(batch.monotonic)

    def _show(self, monotonic: float) -> None:
        self.refresh()
        try:
            self._mark.advance(self.position, monotonic)
        except OSError as error:
            raise StoreError(f"cannot write the mark beside the store: {error}") from None

    def refresh(self) -> None:
        """An old snapshot would keep the pages that `store archive` frees from being reused."""
        self.view.txn.abort()
        self.view.txn = self._tables.reading()

    def commit(self, batch: Batch) -> None:
        while not self.append(batch):
            self.grow()
        self.release(batch)

    # In a cluster

    def reload(self) -> None:
        """Forget a turn that was prepared, whether or not it was appended."""
        self.view.txn.abort()
        fresh = _catch_up(self._tables)
        self.view.txn, self.view.index = fresh.txn, fresh.index
        self.membership = membership_of(fresh.txn)
        self.log.start(self.position)

    @property
    def has_keys(self) -> bool:
        """Of an order, or of an adjustment."""
        summary = self.view.index.summary
        return bool(summary.last_order or summary.positions)

    def clear(self) -> None:
        self._write(self._tables.clear)
        self._mark.start(self._tables.folder / DATA_FILE, 0)
        self.reader.clear_cache()
        self.reload()

    def join(self, membership: Membership) -> None:
        self.copy([], False, membership)

    def copy(self, rows: list[Row], is_archived: bool, membership: Membership) -> None:
        """Append whole turns that another node has written."""
        index, tables = self.view.index, self._tables
        while is_archived and (older := list(islice(self.view.txn.cursor(tables.journal), 1000))):
            self._write(partial(_archive_rows, tables, older))  # the archived part comes first
        for key, value in rows:
            last = unpack(key)
            index.add_all(decode_row(last, verified(last, value)), last if is_archived else 0)
        indexes_too = self.position - index.stored_to >= UNINDEXED_POSITIONS_MAX

        def write(txn: Transaction) -> None:
            txn.cursor(tables.kept if is_archived else tables.journal).putmulti(rows, append=True)
            txn.put(MEMBERSHIP, checksummed(0, encode(membership)))
            if indexes_too:
                index.write(txn, tables)

        self._write(write)
        if indexes_too:
            index.forget_tail()
        self.membership, self.is_behind = membership, False
        self.log.start(self.position)
        self._show(time.monotonic())

    def _write(self, work: Callable[[Transaction], object]) -> None:
        while not self._try_write(work):
            self.grow()
        self.refresh()

    def last_row(self, position: int) -> Row | None:
        """At or before this position, where an archive has left gaps."""
        for table in (self._tables.journal, self._tables.kept):
            cursor = self.view.txn.cursor(table)
            if cursor.prev() if cursor.set_range(pack(position + 1)) else cursor.last():
                row: Row = cursor.item()
                return row
        return None

    def turns(self, after: int) -> Iterator[tuple[list[Row], bool]]:
        """Each later turn's rows, and whether it is of the archived part."""
        for table, is_archived in ((self._tables.kept, True), (self._tables.journal, False)):
            cursor, rows = self.view.txn.cursor(table), []
            for row in cursor if cursor.set_range(pack(after + 1)) else ():
                rows.append(row)
                if holds(row, TurnEntry):
                    yield rows, is_archived
                    rows = []
            if rows:
                yield rows, is_archived


def _archive_rows(tables: Tables, rows: list[Row], txn: Transaction) -> None:
    staying = [row for row in rows if not holds(row, MessagesEntry)]
    txn.cursor(tables.kept).putmulti(staying, append=True)
    for key, _ in rows:
        txn.delete(key, db=tables.journal)


def _checkpoint_if_due(order: OrderRecord) -> bytes | None:
    """The larger the order, the rarer its checkpoints, so that they never outgrow its events."""
    if order.entries < CHECKPOINT_AFTER + len(order.fills.lots) + len(order.chain):
        return None
    order.entries = 0
    return make_checkpoint(order)


def _catch_up(tables: Tables) -> Snapshot:
    txn = tables.reading()
    try:
        refuse_backup(txn, tables.folder)
        index = Index(txn.get(SUMMARY))
        index.catch_up(txn, tables)
    except SIGNS as sign:
        raise Damaged(sign) from None
    return Snapshot(tables, txn, index)


def open_upgraded(folder: Path, map_bytes: int = MAP_BYTES_AT_FIRST) -> Tables:
    """The caller holds the data directory's lock."""
    try:
        return Tables(folder, writable=True, map_bytes=map_bytes)
    except OtherFormat as other:
        if not other.is_older:
            raise
    with closing(open_env(folder, writable=False)) as env, begin_reading(env) as txn:
        refuse_backup(txn, folder)
    logging.getLogger("fixsafe").warning("migrating the store in %s; it is safe to stop", folder)
    # A store from before marks existed has none. One that is there was left by a later store.
    replace_store(folder, migrate, is_behind=Mark(folder).position > 0)
    return Tables(folder, writable=True, map_bytes=map_bytes)


def replace_store(folder: Path, build: Callable[[Path, Path], None], is_behind: bool) -> None:
    """Build a new file from the store, and put it in its place by one rename."""
    with explained(f"rebuild the store in {folder}"), ExitStack() as held:
        held.callback(os.close, lock_archive(folder))
        shutil.rmtree(new := folder / "rebuilding", ignore_errors=True)  # a killed run leaves it
        new.mkdir(mode=0o700)
        held.callback(shutil.rmtree, new, ignore_errors=True)
        reserve_reader_table(new)
        build(folder, new)
        if not is_behind:
            with closing(Mark(folder)) as mark:
                mark.start(new / DATA_FILE, 0)
        (folder / LOCK_FILE).unlink(missing_ok=True)  # it describes the old file
        (new / DATA_FILE).rename(folder / DATA_FILE)
        sync(folder)


def _discard_lock_file(folder: Path) -> None:
    """On macOS, LMDB's write lock outlives a killed writer for as long as a reader is open."""
    with suppress(StoreBusy):  # then `store archive` is the writer that may hold it
        descriptor = lock_archive(folder)
        (folder / LOCK_FILE).unlink(missing_ok=True)
        os.close(descriptor)
