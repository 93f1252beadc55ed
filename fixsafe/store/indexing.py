"""Moves the index of the journal's tail into the tables."""

from fixsafe.store import tables
from fixsafe.store.entries import encode
from fixsafe.store.recent import Recent
from fixsafe.store.tables import INDEXED_TO, Tables, Transaction, pack


def write_indexes(txn: Transaction, opened: Tables, recent: Recent) -> None:
    def put(table: tables.Table, rows: list[tuple[bytes, bytes]]) -> None:
        txn.cursor(table).putmulti(sorted(rows))

    newest = tables.last_number(txn, opened.heads)
    heads, shelves, order_ids = [], [], []
    for number, head in recent.heads.items():
        name, shelf = pack(number), tables.shelf_prefix(head.shelf, head.session)
        if number <= newest and (stored := txn.get(name, None, opened.heads)):
            was = tables.decode_head(stored)
            txn.delete(tables.shelf_prefix(was.shelf, was.session) + name, b"", opened.shelves)
            if was.order_id:
                txn.delete(tables.order_id_prefix(was.order_id) + name, b"", opened.order_ids)
        heads.append((name, encode(head)))
        shelves.append((shelf + name, b""))
        if head.order_id:
            order_ids.append((tables.order_id_prefix(head.order_id) + name, b""))
    put(opened.heads, heads)
    put(opened.shelves, shelves)
    put(opened.order_ids, order_ids)
    for table, names in ((opened.keys, recent.keys), (opened.cl_ord_ids, recent.cl_ord_ids)):
        put(table, [(name.encode(), number.to_bytes(8)) for name, number in names.items()])
    for table, events in ((opened.events, recent.events), (opened.foreign, recent.foreign)):
        put(table, [(event.to_bytes(8), at.to_bytes(8)) for event, at in events.items()])
    put(opened.sessions, [(name.encode(), record) for name, record in recent.sessions.items()])
    for key, move in recent.moves.items():
        stored = txn.get(key, None, opened.holdings)
        holding = move.plus(tables.decode_holding(stored)) if stored else move
        txn.put(key, encode(holding), db=opened.holdings)
    txn.put(INDEXED_TO, pack(recent.upto))
