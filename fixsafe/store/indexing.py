"""Derives the indexes from journal entries. No decision is made here, so it can be rerun."""

from decimal import Decimal

from fixsafe.orders.numbers import EXACT
from fixsafe.orders.order import Order
from fixsafe.store import tables
from fixsafe.store.entries import ForeignEntry, OrderEntry, SessionEntry, TurnEntry, encode
from fixsafe.store.tables import Head, Holding, Tables, Transaction, pack


class Indexer:
    """Works inside one write transaction."""

    def __init__(self, opened: Tables, txn: Transaction) -> None:
        self._tables = opened
        self._txn = txn

    def head(self, number: int) -> Head | None:
        stored = self._txn.get(pack(number), None, self._tables.heads)
        return tables.decode_head(stored) if stored else None

    def add_order(self, position: int, entry: OrderEntry, was: Head | None) -> None:
        opened, change, put = self._tables, entry.change, self._put
        order = change.order
        number, shelf = pack(order.number), tables.shelf_of(order)
        put(opened.events, pack(entry.event), pack(position))
        put(opened.heads, number, encode(Head(position, shelf, order.order_id)))
        if was is None:
            put(opened.keys, order.key.encode(), number)
        if was is None or was.shelf != shelf:
            put(opened.shelves, tables.shelf_prefix(shelf, order.session) + number, b"")
            if was:
                old = tables.shelf_prefix(was.shelf, order.session) + number
                self._txn.delete(old, b"", opened.shelves)
        if order.order_id and (was is None or was.order_id != order.order_id):
            put(opened.order_ids, tables.order_id_prefix(order.order_id) + number, b"")
        for request in change.requests:
            # An ID is first saved in the turn that sends it, so before any answer.
            if request.cl_ord_id and request.outcome not in ("accepted", "rejected"):
                put(opened.cl_ord_ids, request.cl_ord_id.encode(), number)
        if change.moved:
            self._move(order, change.moved)

    def add_event(self, position: int, entry: SessionEntry | ForeignEntry) -> None:
        self._put(self._tables.events, pack(entry.event), pack(position))
        if isinstance(entry, ForeignEntry):
            self._put(self._tables.foreign, pack(entry.event), pack(position))

    def add_turn(self, entry: TurnEntry) -> None:
        for name, record in entry.sessions.items():
            self._put(self._tables.sessions, name.encode(), encode(record))

    def _move(self, order: Order, moved: Decimal) -> None:
        key = tables.holding_key(order)
        stored = self._txn.get(key, None, self._tables.holdings)
        holding = tables.decode_holding(stored) if stored else Holding.empty(order)
        holding.net_qty = EXACT.add(holding.net_qty, moved)
        self._put(self._tables.holdings, key, encode(holding))

    def _put(self, table: tables.Table, key: bytes, value: bytes) -> None:
        self._txn.put(key, value, db=table)
