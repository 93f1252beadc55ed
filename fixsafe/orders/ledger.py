"""How much of an order has filled. Each fill counts once, whichever road it came by."""

from decimal import Decimal

from msgspec import Struct

from fixsafe.orders.numbers import AVERAGE, EXACT, ZERO
from fixsafe.orders.report import ADJUSTMENTS, Kind, Report


class Execution(Struct, frozen=True, array_like=True, gc=False):
    """A fill, or a later change to what has filled."""

    kind: Kind
    exec_id: str | None
    ref_exec_id: str | None
    qty: Decimal | None
    price: Decimal | None
    at: float


class Lot(Struct, gc=False):
    """A fill as it stands after any correction. A bust leaves it at zero."""

    exec_id: str | None  # None: inferred from the totals
    qty: Decimal
    price: Decimal | None
    at: float


class Totals(Struct, array_like=True, gc=False):
    """What the venue has said of the order as a whole."""

    cum_qty: Decimal = ZERO
    reported_price: Decimal | None = None  # the average at `cum_qty`
    moved_at: float = 0.0
    has_fallen: bool = False


class Ledger(Totals, gc=False):
    """Beyond the totals, all follows from the executions that `record` has been given."""

    _lots: dict[str | None, Lot | None] = {}  # by every ExecID that has named one
    _known_qty: Decimal = ZERO
    _known_value: Decimal | None = ZERO  # None once a fill came without a price

    def has_seen(self, report: Report) -> bool:
        """Other reports may share an ExecID: status replies carry 0 or an old one."""
        if report.kind is Kind.FILL:
            return report.exec_id in self._lots
        return report.kind in ADJUSTMENTS and (
            _adjustment_id(report.kind, report.exec_id) in self._lots
        )

    def apply(self, report: Report, utc: float) -> Execution | None:
        """Take in a report that `has_seen` does not know. Returns what it added, to be saved."""
        execution = None
        kind, total, known_before = report.kind, report.cum_qty, self._known_qty
        at, adjusts = report.at or utc, kind in ADJUSTMENTS
        if adjusts or (kind is Kind.FILL and report.exec_id):
            ids, trade = (report.exec_id, report.ref_exec_id), (report.last_qty, report.last_price)
            execution = Execution(kind, *ids, *trade, at)
            self.record(execution)
        if adjusts and total is None:
            total = EXACT.add(self.cum_qty, EXACT.subtract(self._known_qty, known_before))
        elif adjusts and report.repeat and total is not None:
            total = max(total, self._known_qty)  # it may be older than fills that we have
        elif total is None or (report.repeat and self.has_fallen):
            # No total, or one that may be older than a bust: only its own fill is sure.
            total = self._known_qty if kind is Kind.FILL else self.cum_qty
        if total > self.cum_qty or adjusts:
            self.has_fallen = self.has_fallen or total < self.cum_qty
            self.cum_qty, self.reported_price, self.moved_at = total, None, at
        if report.avg_price and report.cum_qty in (None, self.cum_qty):
            self.reported_price = report.avg_price
        return execution

    def is_stale(self, report: Report) -> bool:
        """After `apply`: the report is a repeat, and its totals are no longer the order's."""
        return report.repeat and report.cum_qty not in (None, self.cum_qty)

    @property
    def excess(self) -> Decimal:
        """How much more the known fills add up to than the venue's total."""
        return EXACT.subtract(self._known_qty, self.cum_qty)

    def record(self, execution: Execution) -> None:
        if execution.kind is Kind.FILL:
            lot = Lot(execution.exec_id, ZERO, ZERO, execution.at)
            self._lots[execution.exec_id] = lot
            self._resize(lot, execution.qty or ZERO, execution.price)
            return
        if execution.exec_id:
            self._lots[_adjustment_id(execution.kind, execution.exec_id)] = None
        if execution.kind is Kind.RESTATED or not execution.ref_exec_id:
            return
        # Naming a fill that has not come yet keeps it from being counted when it does.
        named = self._lots.setdefault(execution.ref_exec_id, None)
        if named and execution.kind is Kind.BUST:
            self._resize(named, ZERO, named.price)
        elif named:
            qty = named.qty if execution.qty is None else execution.qty
            self._resize(named, qty, named.price if execution.price is None else execution.price)
            if execution.exec_id:
                self._lots[execution.exec_id] = named

    @property
    def avg_price(self) -> Decimal | None:
        if not self.cum_qty:
            return None
        if self.reported_price is None and self._known_value and self._known_qty == self.cum_qty:
            return AVERAGE.divide(self._known_value, self.cum_qty)
        return self.reported_price

    def lots(self, total: Decimal, avg_price: Decimal | None) -> list[Lot]:
        """The known fills, and one inferred fill for whatever of `total` they do not explain."""
        if not (total or self._lots):
            return []
        lots = [lot for name, lot in self._lots.items() if lot and lot.qty and lot.exec_id == name]
        if rest := EXACT.subtract(total, self._known_qty):
            price = None
            if rest > 0 and avg_price is not None and self._known_value is not None:
                value = EXACT.subtract(EXACT.multiply(total, avg_price), self._known_value)
                price = AVERAGE.divide(value, rest)
            lots.append(Lot(None, rest, price, self.moved_at))
        return lots

    def _resize(self, lot: Lot, qty: Decimal, price: Decimal | None) -> None:
        self._known_qty = EXACT.add(self._known_qty, EXACT.subtract(qty, lot.qty))
        if self._known_value is None or price is None or lot.price is None:
            self._known_value = None
        else:
            change = EXACT.subtract(EXACT.multiply(qty, price), EXACT.multiply(lot.qty, lot.price))
            self._known_value = EXACT.add(self._known_value, change)
        lot.qty, lot.price = qty, price


def _adjustment_id(kind: Kind, exec_id: str | None) -> str:
    """Kept apart from the fills' IDs, since some venues give a bust the ExecID of its fill."""
    return f"{kind}\0{exec_id}"
