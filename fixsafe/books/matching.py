"""Pairing our fills with a file's: by the surest sign first, and each one only once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from decimal import Decimal
from operator import attrgetter

from fixsafe.books.cells import DAY
from fixsafe.books.comparing import (
    CLOCKS_APART,
    ZONES_APART,
    Difference,
    differences,
    is_within,
    spelling,
    summed,
)
from fixsafe.books.dating import TradeDates
from fixsafe.books.fee_check import FeeCheck
from fixsafe.books.statement import BookedFill, total

DAYS_APART = 4 * DAY  # a trade on Friday evening may be booked for Tuesday
_TRIES_MAX = 50  # orders of the same size that a row without an ID is held against
_BUCKETS = 64  # so that only a part of the groups is in memory at a time

Fills = list[BookedFill]
Grouping = Callable[[BookedFill], Hashable | None]  # None: in no group


class Pairing:
    """A fill's `key` names its order, on both sides. What stays unpaired is missing."""

    def __init__(
        self,
        shares_exec_ids: bool,
        shares_order_ids: bool,
        date_slack: float,
        dates: TradeDates,
        fees: FeeCheck,
    ) -> None:
        """A kind of ID is shared if the file has one that we know; else it is the broker's own."""
        self._shares_exec_ids, self._shares_order_ids = shares_exec_ids, shares_order_ids
        self._date_slack, self._dates, self._fees = date_slack, dates, fees
        self._dated: list[Difference] = []  # whose dates wait for the file's zone
        self.differing: list[Difference] = []
        self._ours: Fills = []
        self._theirs: Fills = []

    def run(self, ours: Fills, theirs: Fills) -> None:
        self._ours, self._theirs = ours, theirs
        near = (0.0, 1.0, CLOCKS_APART)
        if self._shares_exec_ids:  # they may repeat in another symbol, side or day
            self._pair(lambda one: one.exec_id and (one.exec_id, _terms(one)), *near, DAYS_APART)
        # Whatever their ExecIDs, as a drop copy may have its own.
        self._pair(lambda one: one.key and (one.key, one.qty, one.price), *near)
        self._sum_orders()
        if self._shares_exec_ids:
            self._pair(attrgetter("exec_id"), *near, ZONES_APART, only=_is_same_trade)
        self._pair(self._unnamed(_terms), *near, only=self._may_pair)
        self._sum_unnamed()
        self._pair(lambda one: one.key and (one.key, one.qty), *near, only=self._may_pair)
        self._sum_orders(must_agree=False)
        for left_out in range(1, 4):  # all but the side, the quantity or the price
            self._pair(self._unnamed(_terms_without(left_out)), *near, only=self._may_pair)
        self._check_dates()
        for pair in self._fees.differing:
            if not pair.fields:
                self.differing.append(pair)
            pair.fields.append("fees")

    def _check_dates(self) -> None:
        offset = self._dates.likeliest_offset()
        for pair in self._dated:
            if not self._dates.is_on_day(_latest(pair.ours), pair.theirs[0], offset):
                pair.fields.append("time")
            if pair.fields:
                self.differing.append(pair)

    def _groups(self, grouping: Grouping) -> Iterator[tuple[Fills, Fills]]:
        """The unpaired fills of each group that has some on both sides."""
        self._ours = [one for one in self._ours if not one.is_paired]
        self._theirs = [one for one in self._theirs if not one.is_paired]
        buckets: list[tuple[Fills, Fills]] = [([], []) for _ in range(_BUCKETS)]
        for side, fills in ((1, self._theirs), (0, self._ours)):
            for one in fills:
                if name := grouping(one):
                    buckets[hash(name) % _BUCKETS][side].append(one)
            if not any(bucket[side] for bucket in buckets):
                return
        for bucket in filter(all, buckets):
            groups: dict[Hashable, tuple[Fills, Fills]] = defaultdict(lambda: ([], []))
            for side, fills in enumerate(bucket):
                for one in fills:
                    groups[grouping(one)][side].append(one)
            yield from filter(all, groups.values())

    def _pair(
        self,
        grouping: Grouping,
        *slacks: float,
        only: Callable[[BookedFill, BookedFill], bool] = lambda *_: True,
    ) -> None:
        """One with one, from the latest back, and ever further apart in time."""
        for group in self._groups(grouping):
            for slack in slacks:
                ours, theirs = (_in_time(fills) for fills in group)
                while ours and theirs:
                    here, there = ours[-1], theirs[-1]
                    if is_within(here, there, slack) and only(here, there):
                        self._join([ours.pop()], [theirs.pop()])
                    else:
                        (ours if here.at > there.at else theirs).pop()
                if all(one.is_paired for one in group[1]):
                    break

    def _join(self, ours: Fills, theirs: Fills, must_agree: bool = False) -> bool:
        here, there = summed(ours), summed(theirs)
        fields = list(differences(here, there))
        if must_agree and {"symbol", "side", "qty", "price"} & {*fields}:
            return False
        if self._shares_order_ids and there.key != here.key and _names_an_order(there):
            fields.append("order")
        for one in (*ours, *theirs):
            one.is_paired = True
        pair = Difference(ours, theirs, fields)
        self._fees.witness(pair, here, there)
        if there.span == DAY:
            pair.fields = [name for name in fields if name != "time"]
            if is_within(here, there, 0):
                self._dates.witness(_latest(ours), there)
            elif not self._dates.is_booked_for(_latest(ours), there):
                self._dates.witness(_latest(ours), there)
                self._dated.append(pair)
                return True
        if pair.fields:
            self.differing.append(pair)
        return True

    def _may_pair(self, ours: BookedFill, theirs: BookedFill) -> bool:
        return not (self._shares_exec_ids and ours.exec_id and theirs.exec_id)

    def _unnamed(self, grouping: Grouping) -> Grouping:
        """Leaves out the rows that name an order."""

        def of(one: BookedFill) -> Hashable | None:
            is_named = one.row and (one.key or (self._shares_order_ids and _names_an_order(one)))
            return None if is_named else grouping(one)

        return of

    def _sum_orders(self, must_agree: bool = True) -> None:
        """A broker may list an order in one row, or one a day; and we may have inferred a fill."""
        for ours, theirs in self._groups(attrgetter("key")):
            days: dict[float, Fills] = defaultdict(list)
            for one in ours:
                days[one.at // DAY].append(one)
            # Offsetting errors in two fills must not pass as an average.
            is_by_fill = must_agree and len(ours) == len(theirs) > 1
            is_by_fill &= all(one.leeway is None for one in ours) and len(days) == 1
            has_exec_ids = self._shares_exec_ids and all(one.exec_id for one in (*ours, *theirs))
            if is_by_fill or (has_exec_ids and not (must_agree and len(ours) > len(theirs) == 1)):
                continue
            by_qty = {total(one.qty for one in fills): fills for fills in days.values()}
            for there in theirs if must_agree and len(days) > 1 else ():
                if (day := by_qty.get(there.qty)) and is_within(summed(day), there, 0):
                    self._join(by_qty.pop(there.qty), [there], must_agree)
            ours, theirs = _in_time(ours), _in_time(theirs)
            covered = [one for one in ours if one.is_in_period]
            if not theirs or (covered and self._join(covered, theirs, must_agree)):
                continue
            # An order may have begun before the period, or a date may be another zone's.
            is_near = ours and is_within(ours[-1], theirs[-1], self._date_slack)
            is_whole = is_near and (covered or ours[-1].ends_order)
            if must_agree and is_whole and len(ours) > len(covered):
                self._join(ours, theirs, must_agree)

    def _sum_unnamed(self) -> None:
        """Rows without an ID, each for one of our orders, or for all in a symbol and side."""
        for ours, theirs in self._groups(self._unnamed(lambda one: _terms(one)[:2])):
            if self._shares_exec_ids and all(one.exec_id for one in (*ours, *theirs)):
                continue
            orders: dict[str | None, Fills] = defaultdict(list)
            for one in _in_time(ours):
                if one.is_in_period:
                    orders[one.key].append(one)
            sums: dict[Decimal, list[tuple[BookedFill, Fills]]] = defaultdict(list)
            for fills in orders.values():
                if (whole := summed(fills)).leeway is not None:
                    sums[whole.qty].append((whole, fills))
            for there in reversed(_in_time(theirs)):
                waiting = sums.get(there.qty, [])
                for place in range(len(waiting) - 1, max(len(waiting) - _TRIES_MAX, 0) - 1, -1):
                    whole, fills = waiting[place]
                    if is_within(whole, there, DAY) and self._join(fills, [there], True):
                        del waiting[place]
                        break
            ours, theirs = [one for one in _in_time(ours) if one.is_in_period], _in_time(theirs)
            if ours and theirs and len(ours) != len(theirs):
                self._join(ours, theirs, must_agree=True)


def _terms(one: BookedFill) -> tuple[Hashable, ...]:
    return spelling(one.symbol), one.side, one.qty, one.price


def _terms_without(place: int) -> Grouping:
    return lambda one: (terms := _terms(one))[:place] + terms[place + 1 :]


def _in_time(fills: Fills) -> Fills:
    return sorted((one for one in fills if not one.is_paired), key=attrgetter("at"))


def _latest(fills: Fills) -> BookedFill:
    return max(fills, key=attrgetter("at"))


def _names_an_order(one: BookedFill) -> bool:
    return bool(one.cl_ord_id or one.order_id)


def _is_same_trade(ours: BookedFill, theirs: BookedFill) -> bool:
    """Else the ExecID is only the same by chance, as where each symbol's are counted apart."""
    return ours.key == theirs.key or not {"symbol", "qty"} <= {*differences(ours, theirs)}
