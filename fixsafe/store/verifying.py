"""Checks a store at rest: its pages, its journal, and its indexes against rebuilt ones."""

import struct
from collections.abc import Callable
from contextlib import closing
from datetime import datetime
from itertools import zip_longest
from pathlib import Path

from msgspec import Struct, msgpack

from fixsafe.errors import StoreError
from fixsafe.orders.views import moment
from fixsafe.store import tables
from fixsafe.store.damage import SIGNS, Damaged, check_pages, unseal
from fixsafe.store.entries import Entry, MessageEntry, OrderEntry, SessionRecord, TurnEntry, decode
from fixsafe.store.files import scratch
from fixsafe.store.indexing import write_indexes
from fixsafe.store.reader import Reader
from fixsafe.store.recent import Recent
from fixsafe.store.tables import DATA_FILE, OtherFormat, Tables, Transaction, pack, unpack

ENTRIES_IN_MEMORY_MAX = 50_000

# Each index, and how to read the values that can be equal without being the same bytes.
_INDEXES: dict[str, Callable[[bytes], object]] = {
    **dict.fromkeys(("keys", "cl_ord_ids", "order_ids", "shelves", "events", "foreign"), bytes),
    "heads": tables.decode_head,
    "holdings": tables.decode_holding,
}
_COMMIT_NUMBER = struct.Struct("=144xQ")  # in each of LMDB's two meta pages


class Contents(Struct):
    orders: int = 0
    events: int = 0
    messages: int = 0
    last_commit: datetime | None = None


def verify_copy(folder: Path) -> Contents:
    """Raises `Damaged`, with the first place. Nothing else may have this folder open."""
    check_pages(folder / DATA_FILE)
    try:
        stored = Tables(folder, writable=False)
    except (Damaged, OtherFormat):
        raise
    except StoreError:
        raise Damaged("the file is LMDB's, but it does not open as a fixsafe store") from None
    with closing(stored.env), scratch(folder) as spare:
        _check_commit_numbers(stored)
        rebuilt = Tables(spare, writable=True)
        with closing(rebuilt.env):
            try:
                return _Audit(stored, rebuilt).run()
            except SIGNS as sign:
                raise Damaged(sign) from None


def _check_commit_numbers(stored: Tables) -> None:
    """LMDB trusts the higher of two numbers. A wrong one would hide the last commit."""
    page_bytes = stored.env.stat()["psize"]
    with (stored.folder / DATA_FILE).open("rb") as file:
        (one,), (other,) = (_COMMIT_NUMBER.unpack_from(file.read(page_bytes)) for _ in range(2))
    if abs(one - other) != 1:
        raise Damaged(
            f"the file's meta pages name commits {one} and {other}, which are not in a row"
        )


class _Audit:
    def __init__(self, stored: Tables, rebuilt: Tables) -> None:
        self._stored = stored
        self._rebuilt = rebuilt
        self._recent = Recent(after=0)
        self._contents = Contents()

    def run(self) -> Contents:
        with self._stored.reading() as txn:
            self._read_journal(txn)
        self._flush()
        self._check_totals()
        return self._contents

    def _read_journal(self, txn: Transaction) -> None:
        stored = self._stored
        indexed_to = unpack(txn.get(tables.INDEXED_TO, b""))
        archived_to = tables.last_number(txn, stored.kept)
        if (filed_to := txn.get(tables.FILED_TO)) is not None:
            unseal(0, filed_to)
        last, is_compared = 0, False
        entry = None
        for count, (position, data) in enumerate(stored.rows(txn, 0), start=1):
            if position > max(last, archived_to) + 1:
                raise Damaged(f"journal entry {max(last, archived_to) + 1} is missing")
            if position > indexed_to and not is_compared:
                self._compare_indexes(txn)
                is_compared = True
            entry, last = decode(data), position
            self._take(position, entry)
            if count % ENTRIES_IN_MEMORY_MAX == 0:
                self._flush()
        if indexed_to > last or (entry and not isinstance(entry, TurnEntry)):
            raise Damaged(f"the journal breaks off after entry {last}")
        if not is_compared:
            self._compare_indexes(txn)

    def _take(self, position: int, entry: Entry) -> None:
        contents = self._contents
        if isinstance(entry, MessageEntry):
            contents.messages += 1
        elif isinstance(entry, TurnEntry):
            contents.last_commit = moment(entry.at)
        else:
            contents.events += 1
            if entry.event != contents.events:
                raise Damaged(f"event {contents.events} is missing before journal entry {position}")
        if isinstance(entry, OrderEntry):
            order = entry.change.order
            contents.orders += not entry.previous
            if entry.previous != self._latest_entry(order.number):
                raise Damaged(f"order {order.key}: its chain is broken at journal entry {position}")
        self._recent.add(position, entry)

    def _latest_entry(self, number: int) -> int:
        if head := self._recent.heads.get(number):
            return head.position
        with self._rebuilt.reading() as txn:
            stored = txn.get(pack(number), None, self._rebuilt.heads)
        return tables.decode_head(stored).position if stored else 0

    def _flush(self) -> None:
        self._rebuilt.write(lambda txn: write_indexes(txn, self._rebuilt, self._recent))
        self._recent = Recent(after=self._recent.upto)

    def _compare_indexes(self, txn: Transaction) -> None:
        self._flush()
        with self._rebuilt.reading() as fresh:
            for name, read in _INDEXES.items():
                found = txn.cursor(getattr(self._stored, name))
                wanted = fresh.cursor(getattr(self._rebuilt, name))
                for one, other in zip_longest(found, wanted):
                    if one != other and not _is_same(one, other, read):
                        key = min(row[0] for row in (one, other) if row)
                        raise Damaged(f"the index `{name}` differs from the journal at {key!r}")

    def _check_totals(self) -> None:
        with self._rebuilt.reading() as txn:
            keys = txn.stat(self._rebuilt.keys)["entries"]
            highest = tables.last_number(txn, self._rebuilt.heads)
            sessions = {
                name.decode(): msgpack.decode(record, type=SessionRecord)
                for name, record in txn.cursor(self._rebuilt.sessions)
            }
        if not keys == highest == (orders := self._contents.orders):
            raise Damaged(f"the journal has {orders} of {highest} orders, under {keys} keys")
        # Compared at the end, as an archive drops the records that later ones replace.
        if Reader(self._stored).session_records() != sessions:
            raise Damaged("the index `sessions` differs from the journal")


def _is_same(
    one: tuple[bytes, bytes] | None,
    other: tuple[bytes, bytes] | None,
    read: Callable[[bytes], object],
) -> bool:
    try:
        return bool(one and other and one[0] == other[0] and read(one[1]) == read(other[1]))
    except (*SIGNS, ArithmeticError):
        return False
