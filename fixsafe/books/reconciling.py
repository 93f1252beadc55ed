"""Holding the store's fills against a file's, for the period that the file covers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from math import inf
from typing import Literal

from msgspec import Struct

from fixsafe.books.cells import DAY
from fixsafe.books.comparing import (
    CLOCKS_APART,
    ZONE_STEP,
    ZONES_APART,
    Difference,
    differences,
    is_within,
    rounding,
    spelling,
    summed,
    to_places,
)
from fixsafe.books.dating import TradeDates
from fixsafe.books.fee_check import FeeCheck
from fixsafe.books.matching import DAYS_APART, Fills, Pairing
from fixsafe.books.statement import (
    FOR_EVER,
    BookedFill,
    Statement,
    shared,
    shared_number,
    sum_fees,
    total,
)
from fixsafe.orders.model import AVERAGE, EXACT, Status
from fixsafe.orders.views import Fill, Order, moment

_SAMPLE = 100  # rows by which the file's zone is found
_INSTANT = 1e-6


@dataclass(frozen=True)
class Coverage:
    since: float = -inf
    until: float = inf
    session: str | None = None
    account: str | None = None
    zone: tzinfo | None = None
    former_names: Collection[str] = ()  # of `session`

    def has(self, session: str | None, account: str | None) -> bool:
        """What does not say whose it is may be anybody's."""
        is_other = self.account and account and spelling(account) != spelling(self.account)
        is_own = self.session is None or session in (None, self.session, *self.former_names)
        return is_own and not is_other


class BreakSide(Struct, gc=False):
    symbol: str | None
    side: str | None
    qty: Decimal
    price: Decimal | None
    at: datetime | None
    exec_id: str | None
    cl_ord_id: str | None
    order_id: str | None
    account: str | None
    session: str | None
    fees: Decimal | None
    key: str | None
    row: int | None
    count: int  # of the fills or rows that it sums


class Break(Struct, gc=False):
    kind: Literal["missing_here", "missing_there", "differs"]
    fields: list[str]
    here: BreakSide | None
    there: BreakSide | None


class Reconciliation:
    """`take` each of our orders, then `close`."""

    def __init__(self, statement: Statement, coverage: Coverage) -> None:
        self.statement, self._coverage, self.notes = statement, coverage, statement.notes
        self.period = statement.period or (-inf, inf)
        self.matched = 0  # rows of the file
        self.theirs = [one for one in statement.fills if coverage.has(one.session, one.account)]
        self._ours: Fills = []
        self._by_exec_id = {one.exec_id: one for one in self.theirs if one.exec_id}
        # Our key, for each ClOrdID and OrderID in the file.
        self._keys: dict[str | None, str | None] = {}
        for one in self.theirs:
            self._keys[one.cl_ord_id] = self._keys[one.order_id] = None
        self._shares_exec_ids = False
        self._matched_times: set[float] = set()
        self._told: Fills = []
        self._owners: set[tuple[str, str | None]] = set()
        self._later = 0
        self._dates, self._fees = TradeDates(coverage.zone), FeeCheck()
        self._sample: dict[object, Fills] = defaultdict(list)
        timed = [one for one in self.theirs if one.span < DAY] if statement.lacks_zone else []
        for one in timed[:: len(timed) // _SAMPLE + 1]:
            self._sample[one.qty, one.price, one.side].append(one)
        self._offsets: set[tuple[int | None, int]] = set()  # by row

    def take(self, order: Order, aliases: Callable[[str], dict[str, list[str]]]) -> None:
        """`aliases` gives the other ExecIDs of an order's fills. It reads the store."""
        if not self._coverage.has(order.session, order.account):
            return
        first, last = self._bounded(*self.period)
        names = {order.order_id, order.cl_ord_id, *(link.cl_ord_id for link in order.chain)}
        named = [name for name in names if name and name in self._keys]
        for name in named:  # where a venue uses an OrderID again, the latest order has it
            if not self._keys[name] or order.created_at.timestamp() < last:
                self._keys[name] = order.key
        # A log may tell of an inferred fill only as it was told to us, by CumQty.
        is_told = any(self.statement.cum_qty.get(one or "") == order.filled_qty for one in names)
        other_ids = None
        for fill in order.fills:
            at, twin = fill.at.timestamp(), self._by_exec_id.get(fill.exec_id or "")
            is_wanted = first - DAYS_APART < at < last + DAYS_APART
            is_wanted |= bool(named and order.status is Status.FILLED)
            if not (is_wanted or (twin and twin.span == FOR_EVER)):
                self._later += at >= last
                continue
            ours = _booked(order, fill)
            if fill.inferred and is_told:
                self._told.append(ours)
            self._owners.add((order.session, order.account))
            self._note_offsets(ours)
            if twin and self._take_twin(ours, twin, named):
                continue
            if self._by_exec_id and fill.exec_id:
                other_ids = aliases(order.key) if other_ids is None else other_ids
                alias = self._listed_as(ours, other_ids.get(fill.exec_id, []))
                if alias and self._take_twin(ours, alias, named):
                    continue
            self._ours.append(ours)

    def _listed_as(self, ours: BookedFill, exec_ids: list[str]) -> BookedFill | None:
        """The row that has our fill under another of its ExecIDs, which it then goes by."""
        for row in filter(None, map(self._by_exec_id.get, exec_ids)):
            fields = {*differences(ours, row)}
            # A drop copy's ExecID may by chance be that of another of the session's fills.
            is_like = "symbol" not in fields and not {"qty", "price"} <= fields
            is_only = ours.exec_id not in self._by_exec_id
            if not row.is_paired and (not fields or (is_like and is_only)):
                ours.exec_id = row.exec_id
                return row
        return None

    def _take_twin(self, ours: BookedFill, twin: BookedFill, named: list[str]) -> bool:
        """Most fills agree at once, and so need not be kept."""
        fields = {*differences(ours, twin)}
        self._shares_exec_ids |= not fields & {"symbol", "time"} or not fields & {"qty", "price"}
        is_timely = is_within(ours, twin, 0) or (
            twin.span < DAY and (ours.at - twin.at + twin.span) % ZONE_STEP < 2 * twin.span + 1
        )
        ids = [name for name in (twin.cl_ord_id, twin.order_id) if name]
        if fields or twin.is_paired or not is_timely or (ids and {*ids}.isdisjoint(named)):
            return False
        twin.is_paired = True
        self._fees.witness(Difference([ours], [twin], []), ours, twin)
        if twin.span == DAY:
            self._dates.witness(ours, twin)
        self._matched_times.add(ours.at // ZONE_STEP * ZONE_STEP)
        return True

    def _note_offsets(self, ours: BookedFill) -> None:
        for theirs in self._sample.get((ours.qty, ours.price, ours.side), ()):
            steps = round((apart := ours.at - theirs.at) / ZONE_STEP)
            if abs(apart) < ZONES_APART and abs(apart - steps * ZONE_STEP) < CLOCKS_APART:
                self._offsets.add((theirs.row, steps * ZONE_STEP))

    def _bounded(self, first: float, last: float) -> tuple[float, float]:
        since, until = self._coverage.since, self._coverage.until
        return first if since == -inf else since, last if until == inf else until

    def close(self) -> None:
        self._by_exec_id.clear()
        self._shift_to_utc()
        for one in self.theirs:
            one.key = self._keys[one.cl_ord_id] or self._keys[one.order_id]
        shares_order_ids = any(self._keys.values())
        self._keys.clear()
        self._mark_period(*self._bounded(*self.period))
        slack = CLOCKS_APART if self._coverage.zone else ZONES_APART
        shares = self._shares_exec_ids, shares_order_ids
        self._pairing = Pairing(*shares, slack, self._dates, self._fees)
        self._pairing.run(self._ours, self.theirs)
        for one in self._told:
            one.is_paired = True
        if self.statement.period is None:
            self._take_days_that_matched()
        self._mark_period(*self._bounded(*self.period))
        self.period = self._bounded(*self.period)
        differing = sum(row.is_in_period for one in self._pairing.differing for row in one.theirs)
        self.matched = sum(one.is_paired and one.is_in_period for one in self.theirs) - differing
        self._explain(shares_order_ids)

    def _shift_to_utc(self) -> None:
        """Times without a zone are in the one by which most of them agree with ours."""
        votes = Counter(offset for _, offset in self._offsets)
        offset = max(votes, key=lambda offset: (votes[offset], -abs(offset)), default=0)
        if offset and 2 * votes[offset] > len({row for row, _ in self._offsets}):
            for one in self.theirs:
                one.at += offset if one.span < FOR_EVER else 0
            self.period = self.period[0] + offset, self.period[1] + offset
            self.notes.append(
                f"The file's times have no zone, and fit UTC{-offset / 3600:+g}; --zone names it."
            )

    def _mark_period(self, first: float, last: float) -> None:
        for one in self._ours:
            one.is_in_period = first <= one.at < last
        for one in self.theirs:
            since, until = self._coverage.since, self._coverage.until
            one.is_in_period = since < one.at + one.span and one.at < until

    def _take_days_that_matched(self) -> None:
        if times := [*self._matched_times, *(one.at for one in self._ours if one.is_paired)]:
            zone = self._coverage.zone or UTC
            first, last = (
                datetime.fromtimestamp(at, zone).replace(hour=0, minute=0, second=0, microsecond=0)
                for at in (min(times), max(times))
            )
            self.period = first.timestamp(), last.timestamp() + DAY
        self.notes.append("The file has no dates; --since and --until set the period.")

    def _explain(self, shares_order_ids: bool) -> None:
        later = self._later + sum(
            one.at >= self.period[1] and not one.is_paired for one in self._ours
        )
        if later:
            self.notes.append(f"Our fills after the period, which are not compared: {later:,}.")
        if left_out := len(self.statement.fills) - sum(one.is_in_period for one in self.theirs):
            self.notes.append(f"Rows that the options leave out: {left_out:,}.")
        has_ids = any(one.exec_id or one.cl_ord_id or one.order_id for one in self.theirs)
        if has_ids and not (self._shares_exec_ids or shares_order_ids):
            self.notes.append("No ID in the file is known here, so it is matched by its terms.")
        missing = list(self._missing(self._ours))
        end = max((one.at + one.span for one in self.theirs), default=inf)
        if any(one.at > end for one in missing):
            self.notes.append(
                "Some of our fills are later than the file's last. If it was made before the "
                f"day's end, give --until {moment(end + 1):%Y-%m-%dT%H:%M:%SZ}."
            )
        if len(self._owners) > 1 and missing:
            self.notes.append(
                "If the file is of only some of our accounts, give --session or --account."
            )
        self.notes += self._fees.notes()
        has_days = any(one.span == DAY for one in self.theirs) and not self._coverage.zone
        if offset := self._dates.likeliest_offset():
            self.notes.append(f"The file's dates fit UTC{offset / 3600:+g}; --zone names its zone.")
        elif has_days and any(self.breaks()):
            self.notes.append("The file's dates are taken as UTC days; --zone names another zone.")

    @staticmethod
    def _missing(fills: Fills) -> Iterator[BookedFill]:
        return (one for one in fills if one.is_in_period and one.qty and not one.is_paired)

    def breaks(self) -> Iterator[Break]:
        for one in self._missing(self.theirs):
            yield Break("missing_here", [], None, _side([one]))
        for pair in sorted(self._pairing.differing, key=lambda pair: pair.theirs[0].row or 0):
            if any(one.is_in_period for one in pair.theirs):
                yield Break("differs", pair.fields, _side(pair.ours), _side(pair.theirs))
        for one in self._missing(self._ours):
            yield Break("missing_there", [], _side([one]), None)


def _booked(order: Order, fill: Fill) -> BookedFill:
    one = BookedFill(
        shared(order.symbol),
        "buy" if (order.like or order).side == "buy" else "sell",
        shared_number(fill.qty),
        fill.price and shared_number(fill.price),
        fill.at.timestamp(),
        _INSTANT,
        fill.exec_id,
        order.cl_ord_id,
        order.order_id,
        shared(order.account or ""),
        shared(order.session),
        *sum_fees(fill.fees),
        order.key,
        trade_date=shared(fill.trade_date or ""),
        ends_order=order.status is Status.FILLED,
    )
    if fill.inferred:  # its price carries all the rounding of the order's AvgPx
        average = order.avg_price or Decimal(0)
        step = rounding(average) if average != to_places(average, 1) else Decimal("5e-7")
        one.leeway = AVERAGE.divide(EXACT.multiply(step, order.filled_qty), fill.qty).copy_abs()
    return one


def _side(fills: Fills) -> BreakSide:
    one = summed(fills)
    return BreakSide(
        one.symbol,
        one.side,
        one.qty,
        one.price,
        moment(one.at) if one.span < FOR_EVER else None,
        one.exec_id,
        one.cl_ord_id,
        one.order_id,
        one.account,
        one.session,
        total([one.commission, one.other_fees]),
        one.key,
        one.row,
        len(fills),
    )
