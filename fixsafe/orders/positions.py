"""What fills and adjustments add up to: each holding's quantity, average cost and fees."""

from collections import defaultdict
from collections.abc import Iterable
from decimal import Decimal
from math import inf

from msgspec import Struct, field
from msgspec.structs import replace

from fixsafe.orders.activity import Activity, LastFill, Traded
from fixsafe.orders.fills import Booked, add_fees
from fixsafe.orders.holding import Family, Holding, completed, family_of, holding_of, likeness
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
    is_default_account: bool = False  # orders that name no account go to this one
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
    move = move_between(before, after, order.params, order.session, traded, order.created_at)
    return replace(move, is_default_account=True) if order.is_default_account else move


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
    is_in_default_account: bool = False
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
        """The quantities of the same position under its session's former name."""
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
    return Balance(EXACT.add(one.net, other.net), set_at=max(one.set_at, other.set_at))


class Positions:
    """A move goes to the one position that it does not contradict, or else begins its own.

    Orders that describe a holding alike stay with one position, so a bust finds its fill's.
    A position's place in `records` never changes.
    """

    def __init__(self, records: list[PositionRecord]) -> None:
        self.records = records
        self.traded: dict[Holding, int] = {}
        self._places: dict[tuple[str, Family], dict[str | None, list[int]]] = defaultdict(dict)
        for place, record in enumerate(records):
            self.traded |= dict.fromkeys(record.traded_as, place)
            self._of_account(record.holding).append(place)

    def add(self, move: Move, at: float) -> PositionRecord:
        record = self.records[self.enter(move)]
        record.add(move, at)
        return record

    def place_of(self, holding: Holding, is_default_account: bool = False) -> int | None:
        """Of the position that an order's fills would go to, if there is one yet."""
        if holding in self.traded:
            return self.traded[holding]
        fitting = self.fitting(Move(holding, ZERO, True, is_default_account=is_default_account))
        return fitting[0] if len(fitting) == 1 else None

    def last_price(self, holding: Holding) -> Decimal | None:
        """Of the instrument's latest fill that stands, in any account."""
        accounts = self._places.get((holding.session, family_of(holding)), {})
        fills = [
            fill
            for record in (self.records[place] for some in accounts.values() for place in some)
            if any(likeness(one, holding, is_loose=False) for one in record.traded_as)
            for fill in record.activity.last_fills.values()
        ]
        return max(reversed(fills), key=lambda fill: fill[0])[1] if fills else None

    def enter(self, move: Move) -> int:
        """The place of its position, which takes the fields that it adds."""
        given = move.holding
        if not move.is_adjustment and (place := self.traded.get(given)) is not None:
            return place
        if len(fitting := self.fitting(move)) == 1:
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
            record.traded_as += (given,)
            self.traded[given] = place
        record.is_in_default_account |= move.is_default_account
        self._of_account(record.holding).append(place)
        return place

    def fitting(self, move: Move) -> list[int]:
        """The places of the positions that fit it best."""
        given = move.holding
        accounts = self._places.get((given.session, family_of(given)), {})
        if own := self._likest(move, accounts.get(given.account, ())):
            return own
        others = [accounts.get(None, [])] if given.account else accounts.values()
        places = (place for some in others for place in some)
        return self._likest(move, (one for one in places if _may_be_one(self.records[one], move)))

    def _likest(self, move: Move, places: Iterable[int]) -> list[int]:
        scores = {}
        for place in places:
            record = self.records[place]
            if record.holding == move.holding:
                return [place]
            is_loose = move.is_adjustment or not record.traded_as
            scores[place] = likeness(record.holding, move.holding, is_loose)
        best = max(scores.values(), default=0)
        return [place for place, score in scores.items() if best and score == best]

    def _of_account(self, holding: Holding) -> list[int]:
        return self._places[holding.session, family_of(holding)].setdefault(holding.account, [])

    def of_session(
        self, name: str, names: frozenset[str], families: Iterable[Family] | None = None
    ) -> "Positions":
        """A copy, in which the quantities under a session's former `names` are under its `name`."""
        records = self.records
        if families is not None:
            found = (self._places.get((one, family), {}) for family in {*families} for one in names)
            places = (place for accounts in found for some in accounts.values() for place in some)
            records = [records[place] for place in sorted(places)]
        copy = Positions([one.copy() for one in records if one.holding.session == name])
        for old in (one for one in records if one.holding.session in names - {name}):
            holding = replace(old.holding, session=name)
            place = copy.enter(Move(holding, ZERO, True, is_adjustment=not old.traded_as))
            copy.records[place].take_over(old)
        return copy


def _may_be_one(record: PositionRecord, move: Move) -> bool:
    """Only one of the two names an account.

    An adjustment that names none means the orders' account. An order that names none means the
    venue's default, which need not be the one that another order names.
    """
    if move.holding.account is None:
        return record.is_in_default_account or (move.is_adjustment and bool(record.traded_as))
    return move.is_default_account or not (move.is_adjustment or record.traded_as)
