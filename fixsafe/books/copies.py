"""A log may have an order's fills twice under other IDs: as 35=AE, or from a drop copy."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import groupby

from fixsafe.books.comparing import differences, summed
from fixsafe.books.statement import BookedFill, Statement, total
from fixsafe.orders.model import ZERO


class Witnesses:
    """A witness is one form of message between two CompIDs."""

    def __init__(self) -> None:
        self._share_ids: set[frozenset[str | None]] = set()  # in pairs
        self._revised: set[int] = set()  # fills, by identity

    def note_repeat(self, known: BookedFill, repeat: BookedFill) -> None:
        self._share_ids.add(frozenset((known.witness, repeat.witness)))

    def note_revision(self, fill: BookedFill) -> None:
        self._revised.add(id(fill))

    def find_copies(self, statement: Statement) -> set[int]:
        """By identity. It adds to the statement's notes."""
        fills, notes, copies, differing = statement.fills, statement.notes, set[int](), []
        if len({fill.witness for fill in fills}) < 2:
            return copies
        named = (fill for fill in fills if fill.order_id or fill.cl_ord_id)
        for _, of_order in groupby(sorted(named, key=_order_of), _order_of):
            best, *others = self._by_witness(of_order)
            for other in others:
                copies.update(map(id, other))
                if {"qty", "price"} & {*differences(summed(best), summed(other))}:
                    differing.append(other[0].row or 0)
        if copies:
            notes.append(f"Fills left out as copies under other IDs: {len(copies):,}.")
        if differing:
            count, line = len(differing), min(differing)
            notes.append(
                f"Orders whose copies differ from their fills: {count:,}, from line {line}."
            )
        return copies

    def _by_witness(self, of_order: Iterable[BookedFill]) -> list[list[BookedFill]]:
        """First the one with the most revisions, or else quantity; then those with other IDs."""
        told: dict[str | None, list[BookedFill]] = defaultdict(list)
        for fill in of_order:
            told[fill.witness].append(fill)
        best, *others = sorted(told.values(), key=self._rank, reverse=True)
        pairs = ((frozenset((one[0].witness, best[0].witness)), one) for one in others)
        return [best, *(one for pair, one in pairs if pair not in self._share_ids)]

    def _rank(self, fills: list[BookedFill]) -> tuple[int, Decimal]:
        qty = total(fill.qty for fill in fills) or ZERO
        return sum(id(fill) in self._revised for fill in fills), qty


def _order_of(fill: BookedFill) -> tuple[str, ...]:
    venue = fill.session or (fill.witness or "").partition(" ")[2]
    return fill.order_id or fill.cl_ord_id or "", venue, fill.symbol or "", fill.side or ""
