"""The LMDB environment: the journal, the indexes that follow from it, and their checksums."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeAlias
from zlib import crc32

import lmdb
import msgspec
from lmdb import verify as pages

from fixsafe.errors import StoreError, StoreUnwritable
from fixsafe.store.records import FORMAT, Entry, Membership, decode_entry, decode_row, encode_row

MAP_BYTES_AT_FIRST = 64 << 20
DATA_FILE, LOCK_FILE = "data.mdb", "lock.mdb"
NUMBER_BYTES = 6
# Keys of the main table.
SUMMARY = b"summary"  # the small indexes, and the journal position that all of them cover
FILED_TO = b"filed_to"  # the position up to which the messages are safe in an archive
IS_BACKUP = b"is_backup"  # only a restore may write to this file
MEMBERSHIP = b"membership"
TOP_BIT_FLIPPED = bytes(byte ^ 0x80 for byte in range(256))  # it keeps the order of ASCII keys

Transaction: TypeAlias = "lmdb.Transaction[bytes]"
Table: TypeAlias = "lmdb._Database"
Row = tuple[bytes, bytes]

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
            f"the store is damaged: {place}. Keep a copy of the file, and run `fixsafe store "
            "reindex`; if that fails, bring back a backup with `fixsafe store restore`"
        )
        self.place = str(place)


class OtherFormat(StoreError):
    """Another version of fixsafe wrote the store."""

    def __init__(self, found: bytes) -> None:
        super().__init__(
            f"the store has format {found.decode(errors='replace')}, and this fixsafe reads "
            f"formats up to {FORMAT}; upgrade fixsafe"
        )
        self.is_older = found.isdigit() and 0 < int(found) < FORMAT


def open_env(folder: Path, writable: bool, map_bytes: int = MAP_BYTES_AT_FIRST) -> lmdb.Environment:
    file = folder / DATA_FILE
    if file.is_file() and not file.stat().st_size:
        # LMDB would take it for a new store, which knows no key.
        raise Damaged(f"{file} is empty (if it never held an order, delete it)")
    try:
        env = lmdb.open(
            str(folder),
            map_size=map_bytes,
            sync=True,
            metasync=True,  # without it, a crash can undo the last commit
            max_spare_txns=1,
            max_dbs=16,
            readonly=not writable,
            create=False,
            mode=0o700,
            lib_version=0,
        )
    except SIGNS as sign:
        raise Damaged(f"cannot open {sign}") from None
    except lmdb.Error as error:
        raise StoreError(f"cannot open the store in {folder}: {error}") from None
    # To touch a page beyond the file's end is a SIGBUS. Only free pages may lie there.
    if file.stat().st_size < (env.info()["last_pgno"] + 1) * env.stat()["psize"]:
        try:
            with begin_reading(env):  # so that a running gateway reuses no page meanwhile
                check_pages(file)
        except Damaged as damage:
            env.close()
            raise Damaged(f"{DATA_FILE} is cut short: {damage.place}") from None
    return env


def begin_reading(env: lmdb.Environment) -> Transaction:
    while True:
        try:
            return env.begin()
        except lmdb.MapResizedError:  # another process has grown the map meanwhile
            env.set_mapsize(0)


class Tables:
    def __init__(self, folder: Path, writable: bool, map_bytes: int = MAP_BYTES_AT_FIRST) -> None:
        self.folder = folder
        self.env = open_env(folder, writable, map_bytes)
        try:
            self._check_format(writable)
            self._open_tables()
        except (lmdb.Error, StoreError) as error:
            self.env.close()
            if isinstance(error, SIGNS):
                raise Damaged(error) from None
            if isinstance(error, lmdb.Error):
                raise StoreError(f"cannot open the store in {folder}: {error}") from None
            raise

    def _check_format(self, writable: bool) -> None:
        with self.reading() as txn:
            found, is_empty = txn.get(b"format"), not txn.cursor().first()
        if is_empty and writable:
            with self.env.begin(write=True) as txn:
                txn.put(b"format", b"%d" % FORMAT)
                self._open_tables(creating=txn)
        elif found is None:
            raise StoreError(f"{self.folder} holds no fixsafe store; check data_dir")
        elif found != b"%d" % FORMAT:
            raise OtherFormat(found)

    def _open_tables(self, creating: "Transaction | None" = None) -> None:
        def table(name: bytes) -> Table:
            # A table that has gone missing must never come back empty.
            return self.env.open_db(name, txn=creating, create=creating is not None)

        self.journal = table(b"journal")  # position -> the entries that end there
        self.kept = table(b"kept")  # the same, for what is left of the journal's archived start
        self.events = table(b"events")  # event number -> position, for the last of each run
        self.foreign = table(b"foreign")  # event number -> position, for foreign reports
        self.alerts = table(b"alerts")  # the same, for alerts
        self.heads = table(b"heads")  # order number -> its latest entry, status and session
        self.by_status = table(b"by_status")  # status + session + order number
        self.cl_ord_ids = table(b"cl_ord_ids")  # ClOrdID -> order number
        self.order_ids = table(b"order_ids")  # OrderID + order number
        # A key that damage hid would place its order again, so each is kept twice.
        self.keys = table(b"keys")  # key -> order number; a replace's key -> position
        self.keys_again = table(b"keys_again")  # in other bytes, which no one change can hit too

    def clear(self, txn: Transaction) -> None:
        for table in vars(self).values():
            if isinstance(table, lmdb._Database):
                txn.drop(table, delete=False)
        txn.delete(SUMMARY)
        txn.delete(MEMBERSHIP)

    def reading(self) -> Transaction:
        return begin_reading(self.env)

    def try_write(self, work: Callable[[Transaction], object]) -> bool:
        """One synced transaction. False if the map must `grow` first."""
        try:
            with self.env.begin(write=True) as txn:
                work(txn)
        except (lmdb.MapFullError, lmdb.MapResizedError):
            return False
        except SIGNS as sign:
            raise Damaged(sign) from None
        except lmdb.Error as error:
            raise self._unwritable(error) from None
        return True

    def grow(self) -> None:
        """This process must have no transaction open."""
        try:
            size = self.env.info()["map_size"]
            self.env.reader_check()
            self.env.set_mapsize(0)  # another process may have grown it
            if self.env.info()["map_size"] <= size:
                self.env.set_mapsize(2 * size)
        except lmdb.Error as error:
            raise self._unwritable(error) from None

    def write(self, work: Callable[[Transaction], object]) -> None:
        while not self.try_write(work):
            self.grow()

    def _unwritable(self, error: Exception) -> StoreError:
        return StoreUnwritable(
            f"cannot write to the store in {self.folder} ({error}). Nothing of the failed "
            "write was sent or acknowledged. Free some space or mend the disk, then start again"
        )

    def entry(self, txn: Transaction, position: int) -> Entry:
        found = next(self.rows(txn, position - 1), None)
        if not (entry := found and decode_entry(*found, position)):
            raise Damaged(f"journal entry {position} is missing")
        return entry

    def entries(self, txn: Transaction, after: int) -> Iterator[tuple[int, Entry]]:
        for row in self.rows(txn, after):
            yield from (item for item in decode_row(*row) if item[0] > after)

    def rows(self, txn: Transaction, after: int) -> Iterator[tuple[int, bytes]]:
        """Those that end after a position, encoded."""
        for table in (self.kept, self.journal):
            cursor = txn.cursor(table)
            for key, value in cursor if cursor.set_range(pack(after + 1)) else ():
                position = unpack(key)
                yield position, verified(position, value)


def refuse_backup(txn: Transaction, folder: Path) -> None:
    if txn.get(IS_BACKUP) is not None:
        raise StoreError(
            f"{folder / DATA_FILE} is a backup, which knows nothing of later orders. "
            "Move it out of data_dir, and run `fixsafe store restore` on it"
        )


def membership_of(txn: Transaction) -> Membership | None:
    stored = txn.get(MEMBERSHIP)
    return (
        msgspec.msgpack.decode(verified(0, stored, "its cluster"), type=Membership)
        if stored
        else None
    )


def holds(row: Row, kind: type[Entry]) -> bool:
    last = unpack(row[0])
    return isinstance(decode_entry(last, verified(last, row[1]), last), kind)


def pack(number: int) -> bytes:
    return number.to_bytes(NUMBER_BYTES)


def unpack(key: bytes) -> int:
    return int.from_bytes(key[-NUMBER_BYTES:])


def journal_row(last: int, entries: Iterable[Entry]) -> Row:
    return pack(last), checksummed(last, encode_row(entries))


def checksummed(seed: int, data: bytes) -> bytes:
    """A row's key seeds its checksum, so a value under the wrong key fails too."""
    return data + crc32(data, seed).to_bytes(4)


def verified(seed: int, value: bytes | None, what: str = "") -> bytes:
    if not value:
        raise Damaged(f"{what or f'journal entry {seed}'} is missing")
    data = value[:-4]
    if crc32(data, seed).to_bytes(4) != value[-4:]:
        raise Damaged(f"{what or f'journal entry {seed}'} fails its checksum")
    return data


def last_number(txn: Transaction, table: Table) -> int:
    cursor = txn.cursor(table)
    return unpack(cursor.key()) if cursor.last() else 0


def numbers_under(
    txn: Transaction, table: Table, prefix: bytes, after: int | None = 0
) -> Iterator[int]:
    """The order numbers that end the keys with this prefix; from the last if `after` is None."""
    cursor = txn.cursor(table)
    keys: Iterable[bytes] = ()
    if after is not None and cursor.set_range(prefix + pack(after + 1)):
        keys = cursor.iternext(values=False)
    elif after is None and (cursor.prev() if cursor.set_range(prefix + b"\xff") else cursor.last()):
        keys = cursor.iterprev(values=False)
    for key in keys:
        if not key.startswith(prefix):
            return
        yield unpack(key)


def check_pages(file: Path) -> None:
    """Reads with no map, so a page that would kill LMDB's reader is only a finding."""
    try:
        findings = pages.verify(str(file))  # type: ignore[no-untyped-call]
    except pages.VerifyError as error:
        findings = [str(error)]
    if findings:
        raise Damaged(f"in the file's pages, {findings[0]}")
