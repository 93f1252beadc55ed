"""The LMDB environment: the journal, and the indexes that can be rebuilt from it."""

from collections.abc import Iterator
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
from fixsafe.store.entries import FORMAT

MAP_BYTES_AT_FIRST = 64 << 20
INDEXED_TO = b"indexed_to"  # in the main table: the journal position that the indexes cover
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


class Tables:
    def __init__(self, folder: Path, writable: bool, map_bytes: int = MAP_BYTES_AT_FIRST) -> None:
        self.folder = folder
        try:
            self.env = lmdb.open(
                str(folder),
                map_size=map_bytes,
                max_dbs=16,
                readonly=not writable,
                create=False,
                mode=0o700,
                lib_version=0,
            )
        except lmdb.Error as error:
            raise StoreError(f"cannot open the store in {folder}: {error}") from None
        try:
            self._check_format(writable)
            self._open_tables(writable)
        except lmdb.Error as error:
            self.env.close()
            raise StoreError(f"cannot open the store in {folder}: {error}") from None
        except StoreError:
            self.env.close()
            raise

    def _check_format(self, writable: bool) -> None:
        with self.reading() as txn:
            found, is_empty = txn.get(b"format"), not txn.cursor().first()
        if is_empty and writable:
            with self.env.begin(write=True) as txn:
                txn.put(b"format", b"%d" % FORMAT)
        elif found is None:
            raise StoreError(f"{self.folder} holds no fixsafe store; check data_dir")
        elif found != b"%d" % FORMAT:
            raise StoreError(
                f"the store in {self.folder} has format {found.decode(errors='replace')}, and this "
                f"fixsafe reads format {FORMAT}; upgrade fixsafe"
            )

    def _open_tables(self, create: bool) -> None:
        def table(name: bytes) -> Table:
            return self.env.open_db(name, create=create)

        self.journal = table(b"journal")  # position -> entry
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
