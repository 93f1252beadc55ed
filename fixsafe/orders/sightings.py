"""With a drop copy: which side has reported which of an order's fills."""

from decimal import Decimal
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.orders.booked import add_fees
from fixsafe.orders.model import EXACT, ZERO, Fee, Sighting

COPY = "\0"  # begins a drop copy's ExecID, which may equal that of another fill of the session
ALIAS = "\1"  # begins another of its names for a fill


class StatedFees(Struct, frozen=True, array_like=True, gc=False):
    """All that one side has said of an order's fees."""

    qty: Decimal | None = ZERO  # that they are for; None if a revision has made that unclear
    of_fills: tuple[Fee, ...] = ()  # their sum
    of_order: tuple[Fee, ...] | None = None  # on a 150=B or 3, unless a fill has come since
    may_be_daily: bool = False  # so `of_order` may leave out some of the fills

    def with_fill(self, fill: Sighting) -> "StatedFees":
        qty = None if self.qty is None else EXACT.add(self.qty, fill.qty or ZERO)
        return StatedFees(qty, add_fees(self.of_fills, fill.fees))


class Sightings(Struct, array_like=True, gc=False):
    """It goes by a fill's place in `Fills.lots`, and has only those that one side has reported."""

    unconfirmed: dict[int, Sighting] = {}  # the session's
    only_copied: dict[int, Sighting] = {}
    only_copied_as_reported: Decimal = ZERO  # their sum
    counted: dict[int, Decimal] = {}  # those of them that are booked, as they stand
    counted_qty: Decimal = ZERO
    copied_qty: Decimal | None = ZERO  # all that the copy has reported; None if that is unclear
    copy_lag: int = 0  # how many more busts and corrections the session has reported
    has_unplaced: bool = False  # the copy has revised a fill that is not among those that count
    is_revised: bool = False  # either side has reported a bust or a correction
    # Each side's last CumQty (14), until the other has said something that is surely later.
    session_total: Decimal | None = None
    copy_total: Decimal | None = None
    copy_reached: Decimal | None = None  # the copy's last, whatever came since
    copy_sends_totals: bool = False  # it has reported a fill with a CumQty
    copy_renewed_first: bool = False  # and the session may still be at the day before
    session_fees: StatedFees = StatedFees()
    copy_fees: StatedFees = StatedFees()
    has_new_fees: bool = False  # to compare. Those on fills alone are compared fill by fill.

    @property
    def copy_leads(self) -> bool:
        """It has a bust or a correction that the session may not have reported."""
        return self.copy_lag < 0 or self.has_unplaced

    @property
    def copy_may_trail(self) -> bool:
        """Behind a revision. Where it has fills in other pieces, the counts cannot be compared."""
        return self.copy_lag > 0 or self.copied_qty is None

    @property
    def ahead_by(self) -> Decimal:
        """The most by which the session's CumQty may trail, for fills that only the copy has."""
        return max(self.only_copied_as_reported, self.counted_qty)

    @property
    def set_aside_fills(self) -> list[Sighting]:
        return [seen for seen in self.only_copied.values() if seen.is_set_aside]

    @property
    def uncounted_qty(self) -> Decimal:
        return reduce(EXACT.add, (seen.uncounted for seen in self.only_copied.values()), ZERO)

    def add_fill(self, place: int, exec_id: str | None, sighting: Sighting) -> None:
        if sighting.follows_revision:
            self.is_revised = self.has_unplaced = True
        self._note_total(exec_id, sighting)
        self._add_fees(exec_id, sighting)
        if is_copied(exec_id):
            self.only_copied[place] = sighting
            self.only_copied_as_reported = EXACT.add(
                self.only_copied_as_reported, sighting.qty or 0
            )
            self._count_copied(sighting.qty or ZERO)
            if not (sighting.is_set_aside or self.is_revised):
                self.session_total = None
        else:
            self.unconfirmed[place] = sighting

    def add_twin(self, place: int, exec_id: str, qty: Decimal, sighting: Sighting) -> None:
        """The other side has now reported this fill too."""
        self._note_total(exec_id, sighting)
        self._add_fees(exec_id, sighting)
        if is_copied(exec_id):
            del self.unconfirmed[place]
            self._count_copied(qty)
        else:
            self.book(place, ZERO)
            was = self.only_copied.pop(place).qty or ZERO
            self.only_copied_as_reported = EXACT.subtract(self.only_copied_as_reported, was)

    def add_revision(self, exec_id: str | None, sighting: Sighting) -> None:
        self.copy_lag += -1 if is_copied(exec_id) else 1
        self.is_revised = True
        if sighting.is_set_aside:
            self.copied_qty, self.has_unplaced = None, True
        self._note_total(exec_id, sighting)
        self.set_fees(is_copied(exec_id), StatedFees(None))

    def fees_of(self, is_copy: bool) -> StatedFees:
        return self.copy_fees if is_copy else self.session_fees

    def set_fees(self, is_copy: bool, fees: StatedFees) -> None:
        if fees == self.fees_of(is_copy):
            return
        if is_copy:
            self.copy_fees = fees
        else:
            self.session_fees = fees
        self.has_new_fees = bool(self.copy_fees.of_order or self.session_fees.of_order)

    def _add_fees(self, exec_id: str | None, fill: Sighting) -> None:
        self.set_fees(is_copy := is_copied(exec_id), self.fees_of(is_copy).with_fill(fill))

    def book(self, place: int, qty: Decimal) -> None:
        """That fill now stands at this quantity."""
        if place in self.only_copied:
            change = EXACT.subtract(qty, self.counted.get(place, ZERO))
            self.counted_qty, self.counted[place] = EXACT.add(self.counted_qty, change), qty
            if not qty:
                del self.counted[place]

    def resize(self, place: int, by: Decimal) -> None:
        if self.copied_qty and place not in self.unconfirmed:
            self._count_copied(by)

    def set_aside(self, place: int) -> None:
        if seen := self.only_copied.get(place):
            self.only_copied[place] = replace(seen, is_set_aside=True)

    def drop_uncounted(self, place: int | None) -> None:
        if place is not None and (seen := self.only_copied.get(place)) and seen.uncounted:
            self.only_copied[place] = replace(seen, uncounted=ZERO)

    def forget_totals(self) -> None:
        self.session_total = self.copy_total = None

    def agree_on(self, total: Decimal) -> None:
        self.session_total, self.copy_total = total, None

    def confirm_total(self, total: Decimal) -> None:
        self.copy_lag, self.has_unplaced = max(self.copy_lag, 0), False
        self.agree_on(total)

    def clear_up(self) -> None:
        """So that nothing that the copy has said raises the same doubt twice."""
        self.has_unplaced = False
        for place in self.only_copied:
            self.drop_uncounted(place)

    def _note_total(self, exec_id: str | None, sighting: Sighting) -> None:
        total = None if sighting.predates_renewal else sighting.cum_qty
        if is_copied(exec_id):
            self.copy_total, self.copy_reached = total, sighting.cum_qty
            self.copy_sends_totals |= sighting.cum_qty is not None
        else:
            self.session_total = total
            self.copy_total = self.copy_total if self.copy_leads else None

    def _count_copied(self, qty: Decimal) -> None:
        if self.copied_qty is not None:
            self.copied_qty = EXACT.add(self.copied_qty, qty)


def is_copied(exec_id: str | None) -> bool:
    return exec_id is not None and exec_id.startswith(COPY)


def aliases_of(sighting: Sighting, place: int) -> dict[str, int]:
    return {ALIAS + name: place for name in sighting.aliases}


def shown_id(exec_id: str | None) -> str | None:
    return exec_id and exec_id.lstrip(COPY + ALIAS)
