"""The LMDB environment: the journal, and the indexes that can be rebuilt from it."""

from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from hashlib import blake2b
from pathlib import Path
from typing import TypeAlias

import lmdb
from msgspec import Struct, msgpack, structs

from fixsafe.errors import StoreError
from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.order import OrderRecord, Status
from fixsafe.orders.terms import Instrument
from fixsafe.store.damage import SIGNS, Damaged, check_pages, unseal
from fixsafe.store.entries import FORMAT

MAP_BYTES_AT_FIRST = 64 << 20
DATA_FILE = "data.mdb"
# Keys of the main table.
INDEXED_TO = b"indexed_to"  # the journal position that the indexes cover
FILED_TO = b"filed_to"  # the position up to which the messages are safe in an archive
IS_BACKUP = b"is_backup"  # only a restore may write to this file
REOPENING = "reopening"  # the shelf of filled orders that a replace in flight may yet reopen

Transaction: TypeAlias = "lmdb.Transaction[bytes]"
Table: TypeAlias = "lmdb._Database"


class Head(Struct, array_like=True, gc=False):
    """Where an order's latest entry is, and what the indexes hold for it."""

    position: int
    shelf: str
    session: str
    order_id: str | None


class Holding(Struct, array_like=True):
    session: str
    account: str | None
    symbol: str
    instrument: Instrument | None
    net_qty: Decimal

    @classmethod
    def empty(cls, order: OrderRecord) -> "Holding":
        terms = order.terms
        return cls(order.session, terms.account, terms.symbol, terms.instrument, ZERO)

    def plus(self, other: "Holding | None") -> "Holding":
        return structs.replace(
            self, net_qty=EXACT.add(self.net_qty, other.net_qty if other else ZERO)
        )


decode_head = msgpack.Decoder(Head).decode
decode_holding = msgpack.Decoder(Holding).decode


class OtherFormat(StoreError):
    """Another version of fixsafe wrote the store."""


class Tables:
    def __init__(self, folder: Path, writable: bool, map_bytes: int = MAP_BYTES_AT_FIRST) -> None:
        self.folder = folder
        if (folder / DATA_FILE).is_file() and not (folder / DATA_FILE).stat().st_size:
            # LMDB would take it for a new store, which knows no key.
            raise Damaged(f"{folder / DATA_FILE} is empty (if it never held an order, delete it)")
        try:
            self.env = lmdb.open(
                str(folder),
                map_size=map_bytes,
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
        try:
            self._check_length()
            self._check_format(writable)
            self._open_tables()
        except (lmdb.Error, StoreError) as error:
            self.env.close()
            if isinstance(error, SIGNS):
                raise Damaged(error) from None
            if isinstance(error, lmdb.Error):
                raise StoreError(f"cannot open the store in {folder}: {error}") from None
            raise

    def _check_length(self) -> None:
        """To touch a page beyond the file's end is a SIGBUS. Only free pages may lie there."""
        file, pages = self.folder / DATA_FILE, self.env.info()["last_pgno"] + 1
        if file.stat().st_size < pages * self.env.stat()["psize"]:
            with self.reading():  # so that a running gateway reuses no page meanwhile
                try:
                    check_pages(file)
                except Damaged as damage:
                    raise Damaged(f"{DATA_FILE} is cut short: {damage.place}") from None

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
            raise OtherFormat(
                f"the store has format {found.decode(errors='replace')}, and this fixsafe reads "
                f"format {FORMAT}; upgrade fixsafe"
            )

    def _open_tables(self, creating: "Transaction | None" = None) -> None:
        def table(name: bytes) -> Table:
            # A table that has gone missing must never come back empty.
            return self.env.open_db(name, txn=creating, create=creating is not None)

        self.journal = table(b"journal")  # position -> entry, with no gaps
        self.kept = table(b"kept")  # the same, for what is left of the journal's archived start
        self.events = table(b"events")  # event number -> position
        self.foreign = table(b"foreign")  # the same, for foreign reports alone
        self.heads = table(b"heads")  # order number -> Head
        self.keys = table(b"keys")  # key -> order number
        self.cl_ord_ids = table(b"cl_ord_ids")  # ClOrdID -> order number
        self.order_ids = table(b"order_ids")  # OrderID + order number
        self.shelves = table(b"shelves")  # status + session + order number
        self.holdings = table(b"holdings")  # digest -> Holding
        self.sessions = table(b"sessions")  # name -> SessionRecord

    def reading(self) -> Transaction:
        while True:
            try:
                return self.env.begin()
            except lmdb.MapResizedError:  # the gateway has grown the map meanwhile
                self.env.set_mapsize(0)

    def write(self, work: Callable[[Transaction], object]) -> None:
        """One synced transaction. `work` runs again if the map has to grow."""
        try:
            while True:
                try:
                    with self.env.begin(write=True) as txn:
                        work(txn)
                    return
                except lmdb.MapResizedError:  # `store archive` has grown it meanwhile
                    self.env.set_mapsize(0)
                except lmdb.MapFullError:
                    self.env.reader_check()
                    self.env.set_mapsize(2 * self.env.info()["map_size"])
        except SIGNS as sign:
            raise Damaged(sign) from None
        except lmdb.Error as error:
            raise StoreError(
                f"cannot write to the store in {self.folder} ({error}). Nothing of the failed "
                "write was sent or acknowledged. Free some space or mend the disk, then start again"
            ) from None

    def row(self, txn: Transaction, position: int) -> bytes:
        """One entry, encoded."""
        key = position.to_bytes(8)
        return unseal(position, txn.get(key, None, self.journal) or txn.get(key, None, self.kept))

    def rows(self, txn: Transaction, after: int) -> Iterator[tuple[int, bytes]]:
        """The entries after a position, encoded."""
        for table in (self.kept, self.journal):
            cursor = txn.cursor(table)
            for key, value in cursor if cursor.set_range(pack(after + 1)) else ():
                position = unpack(key)
                yield position, unseal(position, value)

    def refuse_backup(self) -> None:
        with self.reading() as txn:
            if txn.get(IS_BACKUP) is not None:
                raise StoreError(
                    f"{self.folder / DATA_FILE} is a backup, which knows nothing of later orders. "
                    "Move it out of data_dir, and run `fixsafe store restore` on it"
                )


def pack(number: int) -> bytes:
    return number.to_bytes(8)


def unpack(key: bytes) -> int:
    return int.from_bytes(key[-8:])


def last_number(txn: Transaction, table: Table) -> int:
    cursor = txn.cursor(table)
    return unpack(cursor.key()) if cursor.last() else 0


def numbers_under(txn: Transaction, table: Table, prefix: bytes, after: int = 0) -> Iterator[int]:
    """The order numbers that end the keys with this prefix."""
    cursor = txn.cursor(table)
    if cursor.set_range(prefix + pack(after + 1)):
        for key in cursor.iternext(values=False):
            if not key.startswith(prefix):
                return
            yield unpack(key)


def numbers_falling(txn: Transaction, table: Table, prefix: bytes) -> Iterator[int]:
    """`numbers_under`, from the end."""
    cursor = txn.cursor(table)
    if cursor.prev() if cursor.set_range(prefix + b"\xff") else cursor.last():
        for key in cursor.iterprev(values=False):
            if not key.startswith(prefix):
                return
            yield unpack(key)


def shelf_of(order: OrderRecord) -> str:
    return REOPENING if order.pending and order.status is Status.FILLED else order.status


@cache
def shelf_prefix(shelf: str, session: str) -> bytes:
    return f"{shelf}\0{session}\0".encode()


def order_id_prefix(order_id: str) -> bytes:
    """Cut to fit an LMDB key, so whoever finds an order by it compares the whole ID."""
    return order_id.encode(errors="replace")[:128] + b"\0"


def holding_key(order: OrderRecord) -> bytes:
    terms, instrument = order.terms, order.terms.instrument
    if instrument and instrument.strike is not None:
        instrument = structs.replace(instrument, strike=instrument.strike.normalize(EXACT))
    name = msgpack.encode((order.session, terms.account, terms.symbol, instrument))
    return blake2b(name, digest_size=16).digest()
