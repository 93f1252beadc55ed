"""What fills and adjustments add up to: each holding's quantity, average cost and fees."""

from decimal import Decimal
from math import inf

from msgspec import Struct

from fixsafe.orders.fills import Booked, add_fees
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, Fee, OrderParams
from fixsafe.orders.risk import Holding, holding_of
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


def move_between(
    before: Booked, after: Booked, params: OrderParams, session: str, placed_at: float = 0.0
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
    )


def move_of(order: OrderRecord, before: Booked) -> Move:
    return move_between(before, order.booked, order.params, order.session, order.created_at)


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
