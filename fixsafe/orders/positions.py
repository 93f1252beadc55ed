"""What fills and adjustments add up to: each holding's quantity, average cost and fees."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from fixsafe.orders.activity import Activity, LastFill, Traded
from fixsafe.orders.booked import Booked, add_fees
from fixsafe.orders.holding import (
    Family,
    Holding,
    Naming,
    completed,
    family_of,
    holding_of,
    likeness,
)
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, Fee, OrderParams
from fixsafe.orders.state import OrderRecord


class Move(Struct, frozen=True, array_like=True, gc=False):
    """A change to a position. A bust has its order's side, and takes `value` away."""

    holding: Holding
    qty: Decimal  # signed
    is_buy: bool
    value: Decimal = ZERO
    unpriced: Decimal = ZERO  # the quantity that `value` leaves out
    fees: tuple[Fee, ...] = ()
    is_set: bool = False  # by a person
    sets_cost: bool = False  # `value` is that of the whole position
    revises_from: float | None = None  # it changes a fill of an order that was placed then
    is_adjustment: bool = False
    label: str | None = None  # with `is_set`, it is that label's part that is set
    traded: Traded | None = None  # unless it is an adjustment


def move_between(
    before: Booked,
    after: Booked,
    params: OrderParams,
    session: str,
    traded: Traded,
    placed_at: float = 0.0,
) -> Move:
    is_buy = params.side == "buy"
    return Move(
        holding_of(params, session),
        EXACT.subtract(after.net(is_buy), before.net(is_buy)),
        is_buy,
        EXACT.subtract(after.value, before.value),
        EXACT.subtract(after.unpriced, before.unpriced),
        add_fees(after.fees, before.fees, -1),
        revises_from=placed_at if after.revisions != before.revisions else None,
        label=params.label,
        traded=traded,
    )


def move_of(order: OrderRecord, before: Booked, day: int, utc: float) -> Move:
    """`day` is when the venue day began."""
    after = order.booked
    value = EXACT.subtract(after.turnover[0], before.turnover[0])
    unpriced = EXACT.subtract(after.turnover[1], before.turnover[1])
    if order.created_at < day:  # what it takes back may be of an earlier day, and frees nothing
        value, unpriced = max(value, ZERO), max(unpriced, ZERO)
    traded = Traded(day, (value, unpriced), order.number, _last_fill(order, utc))
    return move_between(before, after, order.params, order.session, traded, order.created_at)


def _last_fill(order: OrderRecord, utc: float) -> LastFill | None:
    """A time in the future would keep it the last. Venues write 0 for a price that they lack."""
    are_standing = order.fills.known_qty <= order.filled_qty  # or a bust has not said which it took
    for lot in reversed(order.fills.lots) if are_standing else ():
        if lot.qty and lot.price:
            return min(lot.at, utc), lot.price
    price = order.avg_price if order.filled_qty else None
    return (min(order.fills.totals.moved_at or order.created_at, utc), price) if price else None


class Balance(Struct, frozen=True, array_like=True, gc=False):
    net: Decimal = ZERO
    cost: Decimal = ZERO  # of what is held, long or short, without fees
    unpriced: Decimal = ZERO  # what is held at no known price
    fees: tuple[Fee, ...] = ()  # ever paid
    set_at: float = 0.0
    reduced_at: float = 0.0  # or set

    @property
    def avg_cost(self) -> Decimal | None:
        is_known = self.net and not self.unpriced
        return AVERAGE.divide(self.cost, self.net.copy_abs()) if is_known else None

    def after(self, move: Move, at: float) -> "Balance":
        net, fees = EXACT.add(self.net, move.qty), add_fees(self.fees, move.fees)
        reduces = move.is_set or (self.net and (self.net < 0) == move.is_buy)
        times = at if move.is_set else self.set_at, at if reduces else self.reduced_at
        return Balance(net, *self._cost_after(move, net), fees, *times)

    def _cost_after(self, move: Move, net: Decimal) -> tuple[Decimal, Decimal]:
        """With what is unpriced. Adding averages a cost in, and reducing keeps the average."""
        is_on_its_side, unknown = (net > 0) == move.is_buy, (ZERO, net.copy_abs())
        if not net:
            return ZERO, ZERO
        if move.sets_cost:
            return move.value, ZERO
        if self.net and (self.net < 0) == move.is_buy:
            if not is_on_its_side:
                return _share(self.cost, net, self.net), _share(self.unpriced, net, self.net)
            is_known = move.qty and not move.unpriced  # it has gone through zero
            return (_share(move.value, net, move.qty), ZERO) if is_known else unknown
        # How much of a revised fill was still held, nothing here can tell.
        if not is_on_its_side or (move.revises_from or inf) <= self.reduced_at:
            return unknown
        return EXACT.add(self.cost, move.value), EXACT.add(self.unpriced, move.unpriced)


def _share(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    return AVERAGE.divide(EXACT.multiply(amount, part), whole)


class PositionRecord(Struct, array_like=True, gc=False):
    holding: Holding  # with every field that any of its moves has stated
    balance: Balance = Balance()
    traded_as: tuple[Holding, ...] = ()  # how its orders have described it
    imported_at: float = 0.0
    labels: dict[str, Balance] = {}  # each label's part of `balance`
    activity: Activity = field(default_factory=Activity)

    def part(self, label: str | None) -> Balance:
        """With no label, the whole."""
        return self.balance if label is None else self.labels.get(label, _FLAT)

    @property
    def set_at(self) -> float:
        """The whole, or any part."""
        return max(one.set_at for one in (self.balance, *self.labels.values()))

    def add(self, move: Move, at: float) -> None:
        if move.traded:
            self.activity.add(move.traded, move.label, at)
        if move.label:
            part = self.labels[move.label] = self.part(move.label).after(move, at)
            if move.is_set:  # the whole only gains the difference, at a cost known if that is all
                is_priced = move.sets_cost and part.net == move.qty
                cost = (move.value, ZERO) if is_priced else (ZERO, move.qty.copy_abs())
                move = Move(move.holding, move.qty, move.is_buy, *cost)
        self.balance = self.balance.after(move, at)

    def take_over(self, former: "PositionRecord") -> None:
        """It has turned out to be the same position."""
        self.holding = completed(self.holding, former.holding)
        self.traded_as += former.traded_as
        self.imported_at = max(self.imported_at, former.imported_at)
        self.balance = _joined(self.balance, former.balance)
        for label, part in former.labels.items():
            self.labels[label] = _joined(self.part(label), part)
        self.activity.take_over(former.activity)

    def copy(self) -> "PositionRecord":
        copy = replace(self, labels=dict(self.labels), activity=Activity())
        copy.activity.take_over(self.activity)
        return copy


_FLAT = Balance()


def _joined(one: Balance, other: Balance) -> Balance:
    """The cost of two depends on the order of their moves, which nothing here can tell."""
    net, held = EXACT.add(one.net, other.net), one if one.net else other
    cost = (ZERO, net.copy_abs()) if one.net and other.net else (held.cost, held.unpriced)
    times = max(one.set_at, other.set_at), max(one.reduced_at, other.reduced_at)
    return Balance(net, *cost, add_fees(one.fees, other.fees), *times)


class Positions:
    """A move goes to the one position that it does not contradict, or else begins its own.

    Orders that describe a holding alike stay with one position, so a bust finds its fill's.
    Only `rename` changes a position's place in `records`.
    """

    def __init__(self, records: list[PositionRecord], naming: Naming) -> None:
        self.records, self.naming = records, naming
        self._index()

    def _index(self) -> None:
        self.traded: dict[Holding, int] = {}
        self._places: dict[Family, dict[tuple[str, str | None], list[int]]] = defaultdict(dict)
        for place, record in enumerate(self.records):
            self.traded |= dict.fromkeys(record.traded_as, place)
            self._of_account(record.holding).append(place)

    def rename(self, naming: Naming) -> None:
        """A position whose session or account gets another name joins any that fits it there."""
        if naming == self.naming:
            return
        self.naming, resolved = naming, naming.resolved
        moving = [one for one in self.records if resolved(one.holding) != one.holding]
        self.records[:] = [one for one in self.records if resolved(one.holding) == one.holding]
        self._index()
        for one in moving:
            one.holding, one.traded_as = resolved(one.holding), tuple(map(resolved, one.traded_as))
            places = self._of_account(one.holding)
            if len(fitting := self._likest(one.holding, not one.traded_as, places)) == 1:
                self.records[fitting[0]].take_over(one)
            else:
                places.append(len(self.records))
                self.records.append(one)
        self._index()

    def add(self, move: Move, at: float) -> PositionRecord:
        record = self.records[self.enter(move)]
        record.add(move, at)
        return record

    def place_of(self, holding: Holding) -> int | None:
        """Of the position that an order's fills would go to, if there is one yet."""
        if holding in self.traded:
            return self.traded[holding]
        fitting = self.fitting(holding, is_adjustment=False)
        return fitting[0] if len(fitting) == 1 else None

    def last_price(self, holding: Holding) -> Decimal | None:
        """Of the instrument's latest fill that stands, in any account."""
        fills = [
            fill
            for record in map(self.records.__getitem__, self._in_any_account(holding))
            if any(likeness(one, holding, is_loose=False) for one in record.traded_as)
            for fill in record.activity.last_fills.values()
        ]
        return max(reversed(fills), key=lambda fill: fill[0])[1] if fills else None

    def enter(self, move: Move) -> int:
        """The place of its position, which takes the fields that it adds."""
        if not move.is_adjustment and (place := self.traded.get(move.holding)) is not None:
            return place
        given = self.naming.resolved(move.holding)
        if len(fitting := self.fitting(given, move.is_adjustment)) == 1:
            record = self.records[place := fitting[0]]
            self._of_account(record.holding).remove(place)
        else:
            place, record = len(self.records), PositionRecord(given)
            self.records.append(record)
        if move.is_adjustment or record.traded_as:
            record.holding = completed(record.holding, given)
        else:  # the first order's spelling is the one to show
            record.holding = completed(given, record.holding)
        if not move.is_adjustment:
            record.traded_as += () if given in self.traded else (given,)
            self.traded[given] = self.traded[move.holding] = place
        self._of_account(record.holding).append(place)
        return place

    def fitting(self, holding: Holding, is_adjustment: bool) -> list[int]:
        """The places of the positions that fit it best."""
        given = self.naming.resolved(holding)
        if not is_adjustment and given in self.traded:
            return [self.traded[given]]
        if not (accounts := self._places.get(family_of(given))):
            return []
        own = self._likest(given, is_adjustment, accounts.get((given.session, given.account), ()))
        if own or is_adjustment == bool(given.account):
            return own
        # With no default account, what a person gives without one means the orders' account.
        others = self.across(given)
        places = (one for one in others if bool(self.records[one].traded_as) == is_adjustment)
        return self._likest(given, is_adjustment, places)

    def across(self, holding: Holding) -> list[int]:
        """Its family's places under no account; or if it has none itself, under any."""
        if holding.account:
            return self._of_account(replace(holding, account=None))
        return [one for one in self._in_any_account(holding) if self.records[one].holding.account]

    def has_account(self, session: str, account: str) -> bool:
        """If so, it was named on purpose, and is no guess at the default one."""
        held = (one.holding for one in self.records)
        return any((one.session, one.account) == (session, account) for one in held)

    def _likest(self, holding: Holding, is_loose: bool, places: Iterable[int]) -> list[int]:
        scores = {}
        for place in places:
            record = self.records[place]
            if record.holding == holding:
                return [place]
            scores[place] = likeness(record.holding, holding, is_loose or not record.traded_as)
        best = max(scores.values(), default=0)
        return [place for place, score in scores.items() if best and score == best]

    def _of_account(self, holding: Holding) -> list[int]:
        return self._places[family_of(holding)].setdefault((holding.session, holding.account), [])

    def _in_any_account(self, holding: Holding) -> list[int]:
        lists = self._places.get(family_of(holding), {}).items()
        return [one for (session, _), some in lists if session == holding.session for one in some]

    def of_session(
        self, name: str, naming: Naming, moves: list[Move], at: float, only: Iterable[Holding] = ()
    ) -> "Positions":
        """A copy, after a turn with this naming and these moves; perhaps `only` some families."""
        records = self.records
        if families := {*map(family_of, only)}:
            lists = (some for one in families for some in self._places.get(one, {}).values())
            records = [records[place] for place in sorted(chain.from_iterable(lists))]
        own = [one.copy() for one in records if naming.session(one.holding.session) == name]
        copy = Positions(own, self.naming)
        copy.rename(naming)
        for move in moves:
            copy.add(move, at)
        return copy
