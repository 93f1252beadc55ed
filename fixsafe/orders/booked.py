"""What an order's fills add to a position: a quantity, its value, and fees."""

from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from fixsafe.orders.activity import NO_TURNOVER, Turnover
from fixsafe.orders.model import AVERAGE, EXACT, ZERO, Fee


class Booked(Struct, frozen=True, array_like=True, gc=False):
    """What an order has added to its position."""

    qty: Decimal = ZERO
    value: Decimal = ZERO
    unpriced: Decimal = ZERO  # the quantity that `value` leaves out
    fees: tuple[Fee, ...] = ()
    base_fee: Decimal = ZERO
    revisions: int = 0
    turnover: Turnover = NO_TURNOVER  # of all its fills, also those that its position had already

    def net(self, is_buy: bool) -> Decimal:
        return EXACT.subtract(self.qty if is_buy else self.qty.copy_negate(), self.base_fee)

    def plus(self, part: "Booked", sign: int = 1) -> "Booked":
        """Only what moves a position's quantity and cost. The rest stays as it is."""
        names = ("qty", "value", "unpriced", "base_fee")
        sums = {name: EXACT.fma(getattr(part, name), sign, getattr(self, name)) for name in names}
        return replace(self, **sums)

    def without(self, part: "Booked") -> "Booked":
        """A part that had no price may have got one since, and then has the average."""
        rest = self.plus(part, -1)
        if rest.unpriced >= 0 or self.qty == self.unpriced:
            return rest
        price = AVERAGE.divide(self.value, EXACT.subtract(self.qty, self.unpriced))
        return replace(rest, value=EXACT.fma(rest.unpriced, price, rest.value), unpriced=ZERO)


def add_fees(fees: tuple[Fee, ...], more: tuple[Fee, ...], sign: int = 1) -> tuple[Fee, ...]:
    """One for each currency and kind."""
    if not more:
        return fees
    sums = {(fee.currency, fee.kind): fee.amount for fee in fees}
    for fee in more:
        name = fee.currency, fee.kind
        sums[name] = EXACT.fma(fee.amount, sign, sums.get(name, ZERO))
    return tuple(Fee(amount, *name) for name, amount in sums.items() if amount)


def share_of(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    return EXACT.quantize(AVERAGE.divide(EXACT.multiply(amount, part), whole), unit_of(amount))


def unit_of(amount: Decimal) -> Decimal:
    """Its last digit, and a cent at most."""
    return Decimal(1).scaleb(min(int(amount.as_tuple().exponent), -2))
