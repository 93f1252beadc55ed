"""How much of an order has filled. CumQty (14) is the authority; an ExecID (17) counts once."""

from bisect import bisect_right
from collections.abc import Callable
from decimal import Decimal
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import astuple, replace

from fixsafe.orders.booked import Booked, add_fees, share_of
from fixsafe.orders.model import (
    ADJUSTMENTS,
    AVERAGE,
    EXACT,
    RESTATEMENTS,
    ZERO,
    ExecType,
    ExecutionReport,
    Fee,
    FillDetails,
    OrderParams,
    OrdStatus,
    Sighting,
)
from fixsafe.orders.sightings import Sightings, aliases_of, is_copied

EXECUTIONS = ADJUSTMENTS | RESTATEMENTS | {ExecType.TRADE}

_TRADE = ExecType.TRADE
_NEW_TERMS = RESTATEMENTS | {ExecType.REPLACED}


class Execution(Struct, frozen=True, array_like=True, gc=False):
    """A fill, or a later change to what has filled."""

    exec_type: ExecType
    exec_id: str | None
    ref_exec_id: str | None
    qty: Decimal | None
    price: Decimal | None
    at: float
    details: FillDetails | None = None
    sighting: Sighting | None = None


class Lot(NamedTuple):
    """A fill as it stands after any correction. A bust leaves it at zero."""

    exec_id: str | None  # None: inferred from the totals
    qty: Decimal
    price: Decimal | None
    at: float
    details: FillDetails | None = None

    @property
    def fees(self) -> tuple[Fee, ...]:
        return self.details.fees or () if self.details and self.qty else ()

    @property
    def has_copys_fees(self) -> bool:
        return bool(self.details and self.details.has_copys_fees)

    @property
    def base_fee(self) -> Decimal:
        base = self.details and self.details.base
        in_base = (fee.amount for fee in self.fees if base and (fee.currency or "").upper() == base)
        return reduce(EXACT.add, in_base, ZERO)


class Leg(Struct, frozen=True, array_like=True, gc=False):
    """A fill of one leg of a spread. The spread's own fills are those that count."""

    symbol: str | None
    side: str | None
    lot: Lot


class Carried(Struct, frozen=True, array_like=True, gc=False):
    """Fills from before a GTC renewal, which the venue's 14 and 38 no longer include."""

    qty: Decimal
    avg_price: Decimal | None
    lots: int


class Totals(Struct, frozen=True, array_like=True, gc=False):
    """What the venue has said of the order as a whole."""

    cum_qty: Decimal = ZERO
    avg_price: Decimal | None = None  # as reported for `cum_qty`
    moved_at: float = 0.0
    has_fallen: bool = False
    carried: Carried | None = None
    unlisted: FillDetails | None = None  # the fees of the fills that were never reported

    @property
    def carried_qty(self) -> Decimal:
        return self.carried.qty if self.carried else ZERO

    @property
    def stated_qty(self) -> Decimal:
        """As the venue would now write it in CumQty (14)."""
        return EXACT.subtract(self.cum_qty, self.carried_qty)


class Fills(Struct, array_like=True, gc=False):
    """`preview` works out what a report adds, and `record` adds it."""

    totals: Totals = Totals()
    lots: list[Lot] = []
    places: dict[str, int | None] = {}  # in `lots`, by every ExecID that was seen or named
    known_qty: Decimal = ZERO
    known_value: Decimal | None = ZERO  # None once a fill came without a price
    fees: tuple[Fee, ...] = ()
    base_fee: Decimal = ZERO
    sightings: Sightings = field(default_factory=Sightings)
    revisions: int = 0  # of a fill's quantity or price

    @property
    def cum_qty(self) -> Decimal:
        return self.totals.cum_qty

    @property
    def excess(self) -> Decimal:
        """Of the known fills over the total. It is negative while some are inferred."""
        return EXACT.subtract(self.known_qty, self.totals.cum_qty)

    @property
    def avg_price(self) -> Decimal | None:
        totals = self.totals
        if not totals.cum_qty:
            return None
        if totals.avg_price is None and self.known_value and self.known_qty == totals.cum_qty:
            return AVERAGE.divide(self.known_value, totals.cum_qty)
        return totals.avg_price

    def has_seen(self, report: ExecutionReport) -> bool:
        """Other reports may share an ExecID: status replies carry 0 or an old one."""
        if report.exec_type not in EXECUTIONS or report.exec_id is None:
            return False
        return _name(report.exec_type, report.exec_id) in self.places

    def reuses_exec_id(self, report: ExecutionReport) -> bool:
        """For a report that `has_seen` knows: its CumQty is higher than a repeat's could be."""
        is_of_fill = report.exec_type is _TRADE and self.places[report.exec_id or ""] is not None
        is_higher = (report.cum_qty or ZERO) > self.cum_qty and not self.totals.has_fallen
        return is_of_fill and is_higher

    def preview(
        self, report: ExecutionReport, utc: float, params: OrderParams | None
    ) -> tuple[ExecutionReport, Execution | None, Totals]:
        """A new report's fill (32, 31), and the totals (14, 6) with it. It changes nothing."""
        report, totals = self._in_full(report, params)
        exec_type, total, at = report.exec_type, report.cum_qty, report.at or utc
        execution, known, adjusts = None, self.known_qty, exec_type in ADJUSTMENTS
        if adjusts or (report.exec_id and exec_type in EXECUTIONS):
            ids, trade = (report.exec_id, report.ref_exec_id), (report.last_qty, report.last_price)
            details = self._own_fees(report.details)
            execution = Execution(exec_type, *ids, *trade, at, details, report.sighting)
            for qty, _ in self.moves(execution):
                known = EXACT.add(known, qty)
        if total is None or adjusts or report.poss_resend:
            total = self._sure_total(report, totals, known)
        if has_moved := total > totals.cum_qty or adjusts:
            has_fallen = totals.has_fallen or total < totals.cum_qty
            totals = Totals(total, None, at, has_fallen, totals.carried, totals.unlisted)
        is_of_total = report.cum_qty in (None, totals.cum_qty)
        if report.avg_price and is_of_total and (has_moved or not report.poss_resend):
            totals = replace(totals, avg_price=report.avg_price)
        if totals.unlisted and execution and exec_type is _TRADE and total <= self.cum_qty:
            execution = self._with_unlisted_fees(execution, totals.unlisted)
        if totals.unlisted or (report.details and report.details.is_cumulative):
            totals = replace(totals, unlisted=self._unlisted(report, execution, totals, known))
        return report, execution, totals

    def _in_full(
        self, report: ExecutionReport, params: OrderParams | None
    ) -> tuple[ExecutionReport, Totals]:
        """With its 14 and 38 over the order's whole life. An ordinary report has them so."""
        totals = self.totals
        if report.exec_type is ExecType.BUST and self._echoes_its_fill(report):
            report = replace(report, ord_status=OrdStatus.WORKING, cum_qty=None, avg_price=None)
        if carried := self._carried_after(report, params) if totals.cum_qty else None:
            report, totals = _with_carried(report, carried), replace(totals, carried=carried)
        if params and report.cum_qty is None and report.ord_status is OrdStatus.FILLED:
            report = replace(report, cum_qty=report.qty or params.qty)
        return report, totals

    def _sure_total(self, report: ExecutionReport, totals: Totals, known: Decimal) -> Decimal:
        """Where its CumQty (14) is missing, or may be old. `known` is our fills' sum with it."""
        total = report.cum_qty
        if report.exec_type in ADJUSTMENTS:
            if total is None:
                total = EXACT.add(totals.cum_qty, EXACT.subtract(known, self.known_qty))
                # The session's total may have it already, if that named a fill that we lack.
                return max(total, min(known, totals.cum_qty)) if report.sighting else total
            if report.poss_resend or self._may_trail(report):
                total = min(total, totals.cum_qty) if report.is_repeat else total
                # It may be older than fills that we have.
                may_overlap = self.excess > 0 or self.sightings.counted
                return max(total, min(known, totals.cum_qty) if may_overlap else known)
        if total is None or (report.poss_resend and (totals.has_fallen or totals.carried)):
            # No total, or one that may predate a bust or a renewal: only its own fill is sure.
            if report.exec_type is not _TRADE:
                return totals.cum_qty
            if totals.carried and self.sightings.counted_qty and not is_copied(report.exec_id):
                # The copy may have brought it in other pieces.
                return max(totals.cum_qty, EXACT.subtract(known, self.sightings.counted_qty))
            if self.excess <= 0:
                return known
            with_it = EXACT.subtract(known, self.excess)  # a split or a verdict has taken that off
            return min(with_it, total or with_it)
        return total

    def least_after(self, revision: Execution, shown: Decimal) -> Decimal:
        """The total that is left if a bust or a correction changes only the fill that it is of."""
        if revision.sighting and revision.sighting.is_repeat:
            return self.cum_qty
        if moves := self.moves(revision):
            change = reduce(EXACT.add, (qty for qty, _ in moves))
            if shown == EXACT.add(self.cum_qty, change):
                return shown
            known = EXACT.add(self.known_qty, change)  # the total may leave that fill out already
            return max(EXACT.add(self.cum_qty, min(change, ZERO)), min(known, self.cum_qty))
        is_sized = revision.exec_type is ExecType.BUST and revision.qty
        return EXACT.subtract(self.cum_qty, revision.qty or ZERO) if is_sized else ZERO

    def _unlisted(
        self, report: ExecutionReport, execution: Execution | None, totals: Totals, known: Decimal
    ) -> FillDetails | None:
        """From a status reply with the whole order's fees. It gives way as the fills arrive."""
        rest, stated = totals.unlisted, report.details
        if known >= totals.cum_qty:
            return None
        if not execution and stated and stated.is_cumulative and report.cum_qty == totals.cum_qty:
            fees = add_fees(stated.fees or (), self.fees, -1)
            of_rest = FillDetails(fees, base=stated.base, has_copys_fees=stated.has_copys_fees)
            return of_rest if stated.fees else rest
        if rest and execution and execution.details and totals.cum_qty == self.cum_qty:
            return replace(rest, fees=add_fees(rest.fees or (), execution.details.fees or (), -1))
        return rest

    def _with_unlisted_fees(self, fill: Execution, unlisted: FillDetails) -> Execution:
        """It was among the inferred fills. If it states no fees, it takes its share of theirs."""
        if (fill.details and fill.details.fees) or not fill.qty or self.excess >= 0:
            return fill
        fees, inferred = unlisted.fees or (), self.excess.copy_negate()
        if fill.qty < inferred:
            fees = tuple(
                replace(fee, amount=share_of(fee.amount, fill.qty, inferred)) for fee in fees
            )
        return replace(fill, details=fuller(replace(unlisted, fees=fees or None), fill.details))

    def _may_trail(self, revision: ExecutionReport) -> bool:
        """Behind a drop copy. If we lack the fill that it names, that may be one of the copy's."""
        return revision.sighting is not None and self.place_of(revision) is not None

    def _own_fees(self, details: FillDetails | None) -> FillDetails | None:
        if details and details.is_cumulative and details.fees:
            own = add_fees(details.fees, self.fees, -1)
            return replace(details, fees=own, is_cumulative=False)
        return details

    def _echoes_its_fill(self, bust: ExecutionReport) -> bool:
        """It still calls the order filled, by the very fills of which it takes one away."""
        place = self.place_of(bust)
        takes_away = place is not None and self.lots[place].qty > 0 and not self.totals.carried
        is_same = bust.cum_qty == self.known_qty == self.cum_qty and not bust.poss_resend
        return takes_away and is_same and bust.ord_status is OrdStatus.FILLED

    def _carried_after(self, report: ExecutionReport, params: OrderParams | None) -> Carried | None:
        """Some venues start 14 again each day or at a replace, and take the fills off 38."""
        carried = self.totals.carried
        if report.exec_type in ADJUSTMENTS:
            place = self.place_of(report)
            if carried is None or place is None or place >= carried.lots or report.is_repeat:
                return carried
            left = ZERO if report.exec_type is ExecType.BUST else report.last_qty
            change = ZERO if left is None else EXACT.subtract(left, self.lots[place].qty)
            return Carried(EXACT.add(carried.qty, change), None, carried.lots)
        if report.cum_qty is None or report.poss_resend:
            return carried
        own = report.last_qty if report.exec_type is _TRADE and report.last_qty else ZERO
        if report.sighting and report.sighting.qty and report.exec_type is ExecType.UPDATE:
            own = max(self.excess, ZERO)  # its fill was paired, and may not be in the total yet
        left_out = EXACT.subtract(self.cum_qty, EXACT.subtract(report.cum_qty, own))
        average, only_copied = self.avg_price, self.sightings.only_copied
        is_stated = report.exec_type is ExecType.RENEWED
        if only_copied and params and report.qty:  # those fills may be from after a renewal
            taken_off = EXACT.subtract(params.qty, report.qty)
            least = EXACT.subtract(left_out, self.sightings.ahead_by)
            later = accumulate(reversed(self.sightings.counted.values()), EXACT.add)
            is_between_fills = EXACT.subtract(left_out, taken_off) in later
            if least <= taken_off < left_out and is_between_fills:
                left_out, average = taken_off, None
            elif least <= taken_off < left_out and (taken_off == least or is_stated):
                left_out, average = least, None
        if left_out <= (carried.qty if carried else ZERO):
            return carried
        # The renewal itself may have been lost, but any later report shows it by its 38.
        if params and report.qty == EXACT.subtract(params.qty, self.cum_qty):
            left_out = self.cum_qty  # the rest of its 14 has filled since
        is_renewed = is_stated or (
            params is not None
            and (params.lasts or report.exec_type in _NEW_TERMS)
            and report.qty == EXACT.subtract(params.qty, left_out)
        )
        return Carried(left_out, average, self._lots_within(left_out)) if is_renewed else carried

    def _lots_within(self, qty: Decimal) -> int:
        """How many are from before a renewal. The drop copy may have brought later ones."""
        if not self.sightings.only_copied:
            return len(self.lots)
        return bisect_right([*accumulate((lot.qty for lot in self.lots), EXACT.add)], qty)

    def take(self, report: ExecutionReport, utc: float) -> None:
        self.record(*self.preview(report, utc, None)[1:])

    def shows_zero(self, report: ExecutionReport) -> bool:
        """Its CumQty (14) was 0 or missing, before any carried fills were added."""
        return (report.cum_qty or ZERO) <= self.totals.carried_qty

    def is_stale(self, report: ExecutionReport) -> bool:
        """Once it is recorded: the report was resent, and its totals are no longer the order's."""
        return report.poss_resend and report.cum_qty not in (None, self.cum_qty)

    def moves(self, execution: Execution) -> list[tuple[Decimal, Decimal | None]]:
        """The signed quantities, with their prices, by which it changes the known fills."""
        if execution.exec_type is _TRADE:
            return [(execution.qty or ZERO, execution.price)]
        place = self.place_of(execution)
        if place is None or (execution.sighting and execution.sighting.is_repeat):
            return []
        lot = self.lots[place]
        reversal = (lot.qty.copy_negate(), lot.price)
        if execution.exec_type is ExecType.BUST:
            return [reversal]
        qty = lot.qty if execution.qty is None else execution.qty
        return [reversal, (qty, lot.price if execution.price is None else execution.price)]

    def place_of(self, revision: Execution | ExecutionReport) -> int | None:
        """Of the fill that a bust or a correction names by ExecRefID (19)."""
        names_fill = revision.exec_type not in RESTATEMENTS
        return self.places.get(revision.ref_exec_id or "") if names_fill else None

    def record(self, execution: Execution | None, totals: Totals | None) -> None:
        if totals and totals.carried != self.totals.carried:
            self.sightings.forget_totals()
        self.totals = totals or self.totals
        if execution is None:
            return
        moves, exec_id = self.moves(execution), execution.exec_id
        for qty, price in moves:
            self._count(qty, price)
        if execution.exec_type is _TRADE:
            self.places[exec_id or ""] = len(self.lots)
            self._add_lot(
                Lot(exec_id, *moves[0], execution.at, execution.details), execution.sighting
            )
            return
        if exec_id:
            self.places[_name(execution.exec_type, exec_id)] = None
        if execution.exec_type in RESTATEMENTS:
            self.sightings.forget_totals()
            return
        if sighting := execution.sighting:
            self.sightings.add_revision(exec_id, sighting)
            if execution.exec_type is ExecType.BUST:
                self.sightings.drop_uncounted(self.place_of(execution))
        if not execution.ref_exec_id or (sighting and sighting.is_set_aside):  # it fits no fill
            return
        # Naming a fill that has not come yet keeps it from being counted when it does.
        place = self.places.setdefault(execution.ref_exec_id, None)
        if place is None:
            return
        lot, is_bust = self.lots[place], execution.exec_type is ExecType.BUST
        if exec_id and not is_bust:
            self.places[exec_id] = place
        if not moves:
            return
        qty, price = (ZERO, lot.price) if is_bust else moves[1]
        details = lot.details if is_bust else fuller(execution.details, lot.details)
        self._put(place, lot._replace(qty=qty, price=price, details=details))
        self.sightings.resize(place, EXACT.subtract(qty, lot.qty))

    def pair(self, place: int | None, exec_id: str, sighting: Sighting) -> None:
        """The session's ExecID is the one to show."""
        if place is None:
            place = len(self.lots)
            self._add_lot(Lot(exec_id, ZERO, sighting.price, 0), sighting)
        else:
            self.sightings.add_twin(place, exec_id, self.lots[place].qty, sighting)
        if not is_copied(exec_id):
            self.lots[place] = self.lots[place]._replace(exec_id=exec_id)
        self.places |= aliases_of(sighting, place) | {exec_id: place}

    def restate(self, place: int, lot: Lot) -> None:
        """The total stays as it is."""
        before = self.lots[place]
        if (before.qty, before.price) != (lot.qty, lot.price):
            self._count(before.qty.copy_negate(), before.price)
            self._count(lot.qty, lot.price)
        self._put(place, lot)
        if not lot.qty:
            self.sightings.set_aside(place)

    def _add_lot(self, lot: Lot, sighting: Sighting | None) -> None:
        if sighting:
            self.sightings.add_fill(len(self.lots), lot.exec_id, sighting)
            self.sightings.book(len(self.lots), lot.qty)
            self.places |= aliases_of(sighting, len(self.lots))
        self.lots.append(lot)
        if lot.details:
            self._count_fees(lot, 1)

    def _put(self, place: int, lot: Lot) -> None:
        before, self.lots[place] = self.lots[place], lot
        self.revisions += (before.qty, before.price) != (lot.qty, lot.price)
        self.sightings.book(place, lot.qty)
        self._count_fees(before, -1)
        self._count_fees(lot, 1)

    def _count(self, qty: Decimal, price: Decimal | None) -> None:
        self.known_qty = EXACT.add(self.known_qty, qty)
        if self.known_value is None or price is None:
            self.known_value = None
        else:
            self.known_value = EXACT.fma(qty, price, self.known_value)

    def _count_fees(self, lot: Lot, sign: int) -> None:
        self.fees = add_fees(self.fees, lot.fees, sign)
        self.base_fee = EXACT.fma(lot.base_fee, sign, self.base_fee)

    def booked(
        self, qty: Decimal, avg_price: Callable[[], Decimal | None], limit: Decimal | None
    ) -> Booked:
        """For an order of which this much has filled."""
        value, unpriced = self.known_value, EXACT.subtract(qty, self.known_qty)
        if not qty:
            value = unpriced = ZERO
        elif unpriced or value is None:
            if (average := avg_price()) is not None:
                value, unpriced = EXACT.multiply(qty, average), ZERO
            elif value is None:
                value, unpriced = ZERO, qty
        turnover = value.copy_abs(), unpriced
        if unpriced and limit is not None:
            turnover = EXACT.fma(unpriced, limit.copy_abs(), turnover[0]), ZERO
        fees, base_fee = self.fees, self.base_fee
        if self.totals.unlisted:
            rest = Lot(None, EXACT.subtract(qty, self.known_qty), None, 0, self.totals.unlisted)
            fees, base_fee = add_fees(fees, rest.fees), EXACT.add(base_fee, rest.base_fee)
        return Booked(qty, value, unpriced, fees, base_fee, self.revisions, turnover)

    def inferred(self, total: Decimal, avg_price: Decimal | None) -> Lot | None:
        """One fill for whatever of `total` the known ones do not explain."""
        if not (rest := EXACT.subtract(total, self.known_qty)):
            return None
        price = None
        if avg_price is not None and self.known_value is not None:
            value = EXACT.subtract(EXACT.multiply(total, avg_price), self.known_value)
            price = AVERAGE.divide(value, rest) if rest > 0 or value < 0 else None  # not a split's
        return Lot(None, rest, price, self.totals.moved_at, self.totals.unlisted)


NO_FILLS = Fills()  # shared by all orders without any, and so never recorded in


def fuller(details: FillDetails | None, other: FillDetails | None) -> FillDetails | None:
    """With what only the other says."""
    if not (details and other):
        return details or other
    pairs = zip(astuple(details), astuple(other), strict=True)
    both = FillDetails(*(one or another for one, another in pairs))
    return replace(both, has_copys_fees=details.has_copys_fees) if details.fees else both


def _with_carried(report: ExecutionReport, carried: Carried) -> ExecutionReport:
    qty = report.qty and EXACT.add(report.qty, carried.qty)
    if report.cum_qty is None:
        return replace(report, qty=qty, avg_price=None)
    total, average = EXACT.add(report.cum_qty, carried.qty), None
    if total and carried.avg_price is not None and (report.avg_price or not report.cum_qty):
        value = EXACT.multiply(report.cum_qty, report.avg_price or ZERO)
        average = AVERAGE.divide(EXACT.fma(carried.qty, carried.avg_price, value), total)
    return replace(report, qty=qty, cum_qty=total, avg_price=average)


def _name(exec_type: ExecType, exec_id: str) -> str:
    """Kept apart from the fills' IDs, since some venues give a bust the ExecID of its fill."""
    if exec_type is _TRADE:
        return exec_id
    return f"{ExecType.RESTATED if exec_type in RESTATEMENTS else exec_type}\0{exec_id}"
