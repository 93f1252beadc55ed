"""The index of the journal's tail, in memory.

A turn writes only the journal. The index tables catch up every few thousand entries, in one sorted
pass, and until then every reader indexes the tail for itself.
"""

from fixsafe.orders.numbers import EXACT
from fixsafe.store.entries import (
    Entry,
    ForeignEntry,
    HaltEntry,
    OrderEntry,
    SessionEntry,
    TurnEntry,
    encode,
)
from fixsafe.store.tables import Head, Holding, holding_key, shelf_of


class Recent:
    def __init__(self, after: int) -> None:
        self.after = after  # the tables cover the journal up to this position
        self.upto = after
        self.heads: dict[int, Head] = {}  # by order number
        self.keys: dict[str, int] = {}
        self.cl_ord_ids: dict[str, int] = {}
        self.events: dict[int, int] = {}  # event number -> position
        self.foreign: dict[int, int] = {}
        self.moves: dict[bytes, Holding] = {}  # to add to the stored holdings
        self.sessions: dict[str, bytes] = {}  # encoded, as a route goes on changing its record

    def add(self, position: int, entry: Entry) -> None:
        """No decision is made here, so the indexes can always be rebuilt."""
        self.upto = position
        if type(entry) is OrderEntry:
            self._add_order(position, entry)
        elif type(entry) is TurnEntry:
            for name, record in entry.sessions.items():
                self.sessions[name] = encode(record)
        elif isinstance(entry, SessionEntry | ForeignEntry | HaltEntry):
            self.events[entry.event] = position
            if isinstance(entry, ForeignEntry):
                self.foreign[entry.event] = position

    def _add_order(self, position: int, entry: OrderEntry) -> None:
        change = entry.change
        order = change.order
        number = order.number
        self.events[entry.event] = position
        self.heads[number] = Head(position, shelf_of(order), order.session, order.order_id)
        if not entry.previous:
            self.keys[order.key] = number
        for request in change.requests:
            if request.cl_ord_id:
                self.cl_ord_ids[request.cl_ord_id] = number
        if change.moved:
            holding = self.moves.setdefault(holding_key(order), Holding.empty(order))
            holding.net_qty = EXACT.add(holding.net_qty, change.moved)
