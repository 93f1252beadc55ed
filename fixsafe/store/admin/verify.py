"""Checks a store at rest: its pages, its journal, and its indexes against rebuilt ones."""

import os
import struct
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct

from fixsafe.errors import StoreError
from fixsafe.orders.views import moment
from fixsafe.store.files import lock_data_dir, scratch
from fixsafe.store.index import Index, build_store
from fixsafe.store.mark import Mark
from fixsafe.store.migration import migrate
from fixsafe.store.reader import Reader
from fixsafe.store.records import (
    Entry,
    EventEntry,
    MessagesEntry,
    OrderEntry,
    TurnEntry,
)
from fixsafe.store.store import open_upgraded, replace_store
from fixsafe.store.tables import (
    DATA_FILE,
    FILED_TO,
    MEMBERSHIP,
    SIGNS,
    SUMMARY,
    Damaged,
    OtherFormat,
    Tables,
    check_pages,
    last_number,
    membership_of,
    refuse_backup,
    verified,
)

_INDEXES = (
    "keys",
    "keys_again",
    "cl_ord_ids",
    "order_ids",
    "by_status",
    "heads",
    "foreign",
    "alerts",
)
_COMMIT_NUMBER = struct.Struct("=144xQ")  # in each of LMDB's two meta pages
_CHUNK = 10_000


class Contents(Struct):
    orders: int = 0
    events: int = 0
    messages: int = 0
    last_commit: datetime | None = None


def verify_copy(folder: Path) -> Contents:
    """Raises `Damaged`, with the first place. A copy of an older format is left migrated."""
    check_pages(folder / DATA_FILE)
    with closing((stored := _open_copy(folder)).env), scratch(folder) as spare:
        contents = Contents()
        try:
            build_store(spare, _checked_journal(stored, contents))
            _catch_up(stored)
            with closing((rebuilt := Tables(spare, writable=False)).env):
                _compare(stored, rebuilt)
        except SIGNS as sign:
            raise Damaged(sign) from None
    return contents


def reindex(data_dir: Path) -> Contents:
    """Write the store anew from its journal, which mends any damage to the indexes."""
    if not (data_dir / DATA_FILE).exists():
        raise StoreError(f"there is no store in {data_dir} yet; `fixsafe run` creates it")
    contents, descriptor = Contents(), lock_data_dir(data_dir)

    def build(source: Path, target: Path) -> None:
        with closing((stored := Tables(source, writable=False)).env):
            build_store(target, _checked_journal(stored, contents))
            with stored.reading() as txn:
                membership = txn.get(MEMBERSHIP)
        if membership:
            with closing((rebuilt := Tables(target, writable=True)).env):
                rebuilt.write(lambda txn: txn.put(MEMBERSHIP, membership))

    try:
        with closing((tables := open_upgraded(data_dir)).env), tables.reading() as txn:
            refuse_backup(txn, data_dir)
            is_behind = Mark(data_dir).shows_behind(last_number(txn, tables.journal))
        replace_store(data_dir, build, is_behind)
    except SIGNS as sign:
        raise Damaged(sign) from None
    finally:
        os.close(descriptor)
    return contents


def _open_copy(folder: Path) -> Tables:
    _check_commit_numbers(folder / DATA_FILE)
    try:
        Tables(folder, writable=False).env.close()
    except OtherFormat as other:
        if not other.is_older:
            raise
        replace_store(folder, migrate, is_behind=True)
    except Damaged:
        raise
    except StoreError:
        raise Damaged("the file is LMDB's, but it does not open as a fixsafe store") from None
    return Tables(folder, writable=True)


def _check_commit_numbers(file: Path) -> None:
    """LMDB trusts the higher of two numbers. A wrong one would hide the last commit."""
    with file.open("rb") as pages:
        page_bytes = int.from_bytes(pages.read(44)[40:], "little")
        pages.seek(0)
        (one,), (other,) = (_COMMIT_NUMBER.unpack_from(pages.read(page_bytes)) for _ in range(2))
    if abs(one - other) != 1:
        raise Damaged(
            f"the file's meta pages name commits {one} and {other}, which are not in a row"
        )


def _checked_journal(stored: Tables, contents: Contents) -> Iterator[tuple[int, Entry, bool]]:
    with stored.reading() as txn:
        archived_to, last, entry = last_number(txn, stored.kept), 0, None
        if (filed_to := txn.get(FILED_TO)) is not None:
            verified(0, filed_to, "the archive's position")
        membership_of(txn)
        latest = [0]  # the position of each order's latest entry, by its number
        for position, entry in stored.entries(txn, 0):
            size = len(entry.data) if isinstance(entry, MessagesEntry) else 1
            if position - size > max(last, archived_to):
                raise Damaged(f"journal entry {max(last, archived_to) + 1} is missing")
            if isinstance(entry, OrderEntry):
                if not entry.previous:  # within a turn, new orders come session by session
                    latest += [0] * (entry.number + 1 - len(latest))
                if entry.number >= len(latest) or latest[entry.number] != entry.previous:
                    raise Damaged(f"order {entry.number}: its chain is broken at entry {position}")
                latest[entry.number], contents.orders = position, len(latest) - 1
            _count(position, entry, contents)
            yield position, entry, position <= archived_to
            last = position
    if entry and not isinstance(entry, TurnEntry):
        raise Damaged(f"the journal breaks off after entry {last}")


def _count(position: int, entry: Entry, contents: Contents) -> None:
    if isinstance(entry, MessagesEntry):
        contents.messages += len(entry.data)
    elif isinstance(entry, TurnEntry):
        contents.last_commit = moment(entry.at)
    elif isinstance(entry, OrderEntry | EventEntry) and entry.event:
        contents.events += 1
        if entry.event != contents.events:
            raise Damaged(f"event {contents.events} is missing before journal entry {position}")


def _catch_up(stored: Tables) -> None:
    """Bring the copy's own indexes up to the journal's end, as a gateway would."""
    with stored.reading() as txn:
        index = Index(txn.get(SUMMARY))
        index.catch_up(txn, stored)
    stored.write(lambda txn: index.write(txn, stored))


def _compare(stored: Tables, rebuilt: Tables) -> None:
    with Reader(stored).snapshot() as found, Reader(rebuilt).snapshot() as wanted:
        for name in _INDEXES:
            cursors = (one.txn.cursor(getattr(one.tables, name)) for one in (found, wanted))
            for one, other in zip_longest(*cursors):
                if one != other:
                    key = min(row[0] for row in (one, other) if row)
                    raise Damaged(f"the index `{name}` differs from the journal at {key!r}")
        if found.index.summary != wanted.index.summary:
            raise Damaged("the indexes' summary differs from the journal")
        for after in range(0, wanted.index.summary.last_event, _CHUNK):
            if found.event_positions(after, _CHUNK) != wanted.event_positions(after, _CHUNK):
                raise Damaged(f"the index `events` differs from the journal after event {after}")
