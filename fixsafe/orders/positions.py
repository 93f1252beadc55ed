"""What fills and adjustments add up to: each holding's quantity, average cost and fees."""

from decimal import Decimal

from msgspec import Struct

from fixsafe.orders.fills import Booked, add_fees
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, Fee, OrderParams
from fixsafe.orders.risk import Holding, holding_of


class Move(Struct, frozen=True, array_like=True, gc=False):
    """A change to a position. A bust has its order's side, and takes `value` away."""

    holding: Holding
    qty: Decimal  # signed
    is_buy: bool
    value: Decimal = ZERO
    unpriced: Decimal = ZERO  # the quantity that `value` leaves out
    fees: tuple[Fee, ...] = ()
    sets_cost: bool = False  # `value` is that of the whole position


def move_between(before: Booked, after: Booked, params: OrderParams, session: str) -> Move:
    is_buy = params.side == "buy"
    return Move(
        holding_of(params, session),
        EXACT.subtract(after.net(is_buy), before.net(is_buy)),
        is_buy,
        EXACT.subtract(after.value, before.value),
        EXACT.subtract(after.unpriced, before.unpriced),
        add_fees(after.fees, before.fees, -1),
    )


class Balance(Struct, frozen=True, array_like=True, gc=False):
    net: Decimal = ZERO
    cost: Decimal = ZERO  # of what is held, long or short, without fees
    unpriced: Decimal = ZERO  # what is held at no known price
    fees: tuple[Fee, ...] = ()  # ever paid

    @property
    def avg_cost(self) -> Decimal | None:
        is_known = self.net and not self.unpriced
        return AVERAGE.divide(self.cost, self.net.copy_abs()) if is_known else None

    def after(self, move: Move) -> "Balance":
        """Adding to a position averages its cost in. Reducing one leaves the average as it is."""
        net, fees = EXACT.add(self.net, move.qty), add_fees(self.fees, move.fees)
        is_on_its_side, was_on_other = (net > 0) == move.is_buy, (self.net < 0) == move.is_buy
        if not net:
            return Balance(fees=fees)
        if move.sets_cost:
            return Balance(net, move.value, ZERO, fees)
        if self.net and was_on_other and not is_on_its_side:
            kept = (_share(one, net, self.net) for one in (self.cost, self.unpriced))
            return Balance(net, next(kept), next(kept), fees)
        if self.net and was_on_other and not move.unpriced:  # it has gone through zero
            return Balance(net, _share(move.value, net, move.qty), ZERO, fees)
        if (self.net and was_on_other) or not is_on_its_side:  # so its price is not known
            return Balance(net, ZERO, net.copy_abs(), fees)
        unpriced = EXACT.add(self.unpriced, move.unpriced)
        return Balance(net, EXACT.add(self.cost, move.value), unpriced, fees)


def _share(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    return AVERAGE.divide(EXACT.multiply(amount, part), whole)
