"""The store at one moment: a read transaction, with the index of the journal's tail on top."""

import heapq
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Self

from msgspec import msgpack

from fixsafe.orders.order import Order
from fixsafe.store import tables
from fixsafe.store.damage import SIGNS, Damaged
from fixsafe.store.entries import (
    Entry,
    OrderTrace,
    SessionRecord,
    decode,
    decode_order,
    decode_trace,
)
from fixsafe.store.recent import Recent
from fixsafe.store.tables import Holding, Tables, Transaction, pack, unpack

_SAME_ORDER_ID_MAX = 20


class Snapshot:
    """Keep it short: the map cannot grow, nor pages be reused, while one is open."""

    __slots__ = ("_recent", "_tables", "txn")

    def __init__(self, opened: Tables, txn: Transaction, recent: Recent) -> None:
        self._tables = opened
        self.txn = txn
        self._recent = recent

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self.txn.abort()
        if isinstance(error, SIGNS):
            raise Damaged(error) from None

    def number_of_key(self, key: str) -> int | None:
        return self._recent.keys.get(key) or self._number(self._tables.keys, key)

    def number_of_cl_ord_id(self, cl_ord_id: str) -> int | None:
        found = self._recent.cl_ord_ids.get(cl_ord_id)
        return found or self._number(self._tables.cl_ord_ids, cl_ord_id)

    def numbers_of_order_id(self, order_id: str) -> list[int]:
        """Newest first, and perhaps with some whose OrderID only begins the same."""
        prefix = tables.order_id_prefix(order_id)
        numbers = {n for n, head in self._recent.heads.items() if head.order_id == order_id}
        numbers.update(tables.numbers_under(self.txn, self._tables.order_ids, prefix))
        return heapq.nlargest(_SAME_ORDER_ID_MAX, numbers)

    def shelved(
        self, shelves: Collection[str], sessions: Collection[str], after: int | None
    ) -> Iterator[int]:
        """The numbers of the orders on these shelves: rising, or from the newest if not `after`."""
        heads, table, falling = self._recent.heads, self._tables.shelves, after is None
        recent = [
            number
            for number, head in heads.items()
            if number > (after or 0) and head.shelf in shelves and head.session in sessions
        ]
        runs = [
            tables.numbers_falling(self.txn, table, prefix)
            if after is None
            else tables.numbers_under(self.txn, table, prefix, after)
            for prefix in (
                tables.shelf_prefix(shelf, name) for shelf in shelves for name in sessions
            )
        ]
        stored = (number for number in heapq.merge(*runs, reverse=falling) if number not in heads)
        return heapq.merge(stored, sorted(recent, reverse=falling), reverse=falling)

    def event_positions(self, after: int, limit: int, foreign: bool) -> list[int]:
        cursor = self.txn.cursor(self._tables.foreign if foreign else self._tables.events)
        rows = islice(cursor, limit) if cursor.set_range(pack(after + 1)) else ()
        positions = [unpack(position) for _, position in rows]
        if foreign:
            return [*positions, *(at for n, at in self._recent.foreign.items() if n > after)][
                :limit
            ]
        following = map(
            self._recent.events.get, range(after + 1 + len(positions), after + 1 + limit)
        )
        return [*positions, *filter(None, following)]

    def holdings(self) -> dict[bytes, Holding]:
        rows = self.txn.cursor(self._tables.holdings)
        holdings = {key: tables.decode_holding(value) for key, value in rows}
        for key, move in self._recent.moves.items():
            holdings[key] = move.plus(holdings.get(key))
        return holdings

    def session_records(self) -> dict[str, SessionRecord]:
        stored = {name.decode(): record for name, record in self.txn.cursor(self._tables.sessions)}
        records = stored | self._recent.sessions
        return {
            name: msgpack.decode(record, type=SessionRecord) for name, record in records.items()
        }

    def last_order_number(self) -> int:
        return max(self._recent.heads.keys() | {tables.last_number(self.txn, self._tables.heads)})

    def last_event(self) -> int:
        return next(reversed(self._recent.events), 0) or tables.last_number(
            self.txn, self._tables.events
        )

    def entry(self, position: int) -> Entry:
        entry: Entry = decode(self._tables.row(self.txn, position))
        return entry

    def head(self, number: int) -> tables.Head:
        return self._recent.heads.get(number) or tables.decode_head(
            self.txn.get(pack(number), b"", self._tables.heads)
        )

    def trace(self, number: int) -> list[tuple[int, OrderTrace]]:
        """An order's entries with their positions, oldest first."""
        traces, position = [], self.head(number).position
        while position:
            trace = decode_trace(self._tables.row(self.txn, position))
            traces.append((position, trace))
            position = trace.previous
        return traces[::-1]

    def order(self, number: int) -> Order:
        traces = self.trace(number)
        changes = [trace.change for _, trace in traces]
        chain = {request.index: request for change in changes for request in change.requests}
        return Order.restored(
            decode_order(changes[-1].order),
            changes[-1].totals,
            [chain[index] for index in range(len(chain))],
            [execution for change in changes for execution in change.executions],
            saved_at=traces[-1][0],
        )

    def _number(self, table: tables.Table, name: str) -> int | None:
        # LMDB refuses an empty or long key. Neither is ever stored, so neither needs to match.
        stored = self.txn.get(name.encode(errors="replace")[:256] or b" ", None, table)
        return unpack(stored) if stored else None
