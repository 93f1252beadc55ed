"""Running sums over a session's or a label's orders, so that a check costs the same at any size."""

from collections import defaultdict
from collections.abc import Hashable
from decimal import Decimal
from typing import NamedTuple

from fixsafe.orders.holding import Family, Holding, family_of, folded
from fixsafe.orders.model import EXACT, ZERO
from fixsafe.orders.positions import Positions


class Stake(NamedTuple):
    """One account's exposure to one instrument."""

    net: Decimal = ZERO
    buying: Decimal = ZERO
    selling: Decimal = ZERO

    def worst(self, buys: bool) -> Decimal:
        """How long, or how short, it is if all that works on that side fills."""
        return EXACT.add(self.buying, self.net) if buys else EXACT.subtract(self.selling, self.net)

    def plus(self, other: "Stake") -> "Stake":
        return Stake(*map(EXACT.add, self, other))

    def negated(self) -> "Stake":
        return Stake(*map(EXACT.minus, self))


_NO_STAKE = Stake()


class Exposure:
    """How long and how short each symbol could get. Accounts and instruments do not offset."""

    def __init__(self, positions: Positions) -> None:
        self._positions = positions  # they say which orders share a position
        self._stakes: dict[int | Holding, Stake] = {}  # by position, or else by what would be one
        self._working: dict[Family, dict[Holding, Stake]] = defaultdict(dict)
        self.sums: dict[tuple[str, bool], Decimal] = {}  # by folded symbol, long or short

    def add_working(self, holding: Holding, change: Stake) -> None:
        self.shift(self._position_of(holding), holding, change)
        family = self._working[family_of(holding)]
        if any(stake := family.pop(holding, _NO_STAKE).plus(change)):
            family[holding] = stake

    def count_family(self, family: Family, counts: bool) -> None:
        """Take its working orders out before its positions change, and put them back after."""
        for holding, stake in self._working[family].items():
            self.shift(self._position_of(holding), holding, stake if counts else stake.negated())

    def worst(self, holding: Holding, buys: bool, added: Decimal) -> Decimal:
        """With this much more on that side; or 0, if that can only close a position."""
        own = self._stakes.get(self._position_of(holding), _NO_STAKE).worst(buys)
        if EXACT.add(own, added) <= 0:
            return ZERO
        others = EXACT.subtract(self.sums.get((folded(holding.symbol), buys), ZERO), max(ZERO, own))
        return EXACT.add(others, EXACT.add(own, added))

    def shift(self, position: int | Holding, holding: Holding, by: Stake) -> None:
        was = self._stakes.get(position, _NO_STAKE)
        stake = self._stakes[position] = was.plus(by)
        for buys in (True, False):
            change = EXACT.subtract(max(ZERO, stake.worst(buys)), max(ZERO, was.worst(buys)))
            key = folded(holding.symbol), buys
            self.sums[key] = EXACT.add(self.sums.get(key, ZERO), change)

    def _position_of(self, holding: Holding) -> int | Holding:
        place = self._positions.place_of(holding)
        return holding if place is None else place


class DailyNotional:
    """The sum of what each working order is worth, and of each position's fills of the day."""

    def __init__(self) -> None:
        # Both are by folded symbol, and under None for all.
        self.sums: dict[str | None, Decimal] = defaultdict(Decimal)
        self.unknown: dict[str | None, dict[Hashable, str]] = defaultdict(dict)  # why, by source
        self._amounts: dict[Hashable, Decimal] = {}

    def of(self, source: Hashable) -> Decimal:
        return self._amounts.get(source, ZERO)

    def put(self, source: Hashable, symbol: str, amount: Decimal | str) -> None:
        """In place of the source's last. A text says why its amount cannot be known."""
        known = ZERO if isinstance(amount, str) else amount
        change = EXACT.subtract(known, self._amounts.pop(source, ZERO))
        if known:
            self._amounts[source] = known
        for name in (None, folded(symbol)):
            self.sums[name] = EXACT.add(self.sums[name], change)
            self.unknown[name].pop(source, None)
            if isinstance(amount, str):
                self.unknown[name][source] = amount
