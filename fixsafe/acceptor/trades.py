"""The trades, corrections and busts that take a client from the fills it knows to the order's.

After each of them, its trades add up to its CumQty (14). Fills that the client has had as an
inferred trade are not sent again: they only correct that trade's price.
"""

from collections.abc import Iterator
from decimal import Decimal
from hashlib import blake2b
from typing import NamedTuple

from msgspec.structs import replace

from fixsafe.acceptor.writing import BUST, CORRECTION, PRICES, TRADE
from fixsafe.orders.fills import Execution, Lot
from fixsafe.orders.model import EXACT, ZERO
from fixsafe.orders.relay import Relay, RelayedTrade
from fixsafe.orders.state import OrderRecord

# The share by which two values may differ through our rounding, or through a venue's of AvgPx.
_OUR_ROUNDING, _THEIR_ROUNDING = Decimal("1e-12"), Decimal("1e-4")


class TradeNews(NamedTuple):
    exec_type: str
    trade: RelayedTrade  # a bust repeats the trade that it takes back
    ref_exec_id: str | None
    lot: Lot | None  # None: inferred
    revision: Execution | None  # the venue's bust or correction that it passes on


class TradeUpdates:
    def __init__(self, order: OrderRecord, relay: Relay, revision: Execution | None) -> None:
        self.changed: dict[int, RelayedTrade] = {}
        self._order, self._relay, self._revision = order, relay, revision
        self._before = order.relayed_trades or {}

    def __iter__(self) -> Iterator[TradeNews]:
        """`relay` has each one's totals by the time that it is yielded."""
        relay, fills, total = self._relay, self._order.fills, self._order.filled_qty
        if relay.revisions != fills.revisions:
            relay.revisions = fills.revisions
            yield from self._revisions()
        yield from self._new_fills()
        if relay.cum_qty < total:
            yield self._infer(EXACT.subtract(total, relay.cum_qty))
        elif relay.cum_qty > total:
            yield from self._take_back(total)
        if relay.inferred or fills.known_qty > total:
            yield from self._correct_prices()

    def _new_fills(self) -> Iterator[TradeNews]:
        for place in range(self._relay.lots, len(self._order.fills.lots)):
            lot, self._relay.lots = self._order.fills.lots[place], place + 1
            if lot.qty and not self._was_inferred(lot):
                price = self._likely_price() if lot.price is None else lot.price
                yield self._tell(place, lot.qty, price, lot)

    def _was_inferred(self, lot: Lot) -> bool:
        """The total has no room for it beside the trades that the client has."""
        return EXACT.add(self._relay.cum_qty, lot.qty) > self._order.filled_qty

    def _revisions(self) -> Iterator[TradeNews]:
        """Room is made before a trade grows, so that no 14 on the way is above the total."""
        lots, before = self._order.fills.lots, self._before
        places = (place for place in before if place >= 0)
        for place in sorted(places, key=lambda place: lots[place].qty > before[place].qty):
            lot, told = lots[place], before[place]
            if (more := EXACT.subtract(lot.qty, told.qty)) > 0:
                room = EXACT.subtract(self._order.filled_qty, more)
                yield from self._take_back(room, is_inferred_only=True)
            price = told.price if lot.price is None else lot.price
            if more or (lot.qty and price != told.price):
                yield self._tell(place, lot.qty, price, lot)

    def _infer(self, qty: Decimal) -> TradeNews:
        price, value = self._likely_price(), self._value()
        if value is not None:
            own = PRICES.divide(EXACT.subtract(value, self._relay.value), qty)
            price = own if own * price > 0 else price  # or else AvgPx is too coarse to tell
        self._relay.inferred += 1
        return self._tell(-self._relay.inferred, qty, price, None)

    def _take_back(self, total: Decimal, is_inferred_only: bool = False) -> Iterator[TradeNews]:
        """Inferred trades give way first. After a reverse split, others have to."""
        told = self._before | self.changed
        for place in sorted(told, key=lambda place: (place >= 0, -abs(place))):
            excess, trade = EXACT.subtract(self._relay.cum_qty, total), told[place]
            if excess > 0 and trade.qty and (place < 0 or not is_inferred_only):
                left = max(EXACT.subtract(trade.qty, excess), ZERO)
                yield self._tell(place, left, trade.price, None)

    def _correct_prices(self) -> Iterator[TradeNews]:
        """Inferred trades, or else all, get the one price that makes the value right."""
        order, value = self._order, self._value()
        is_exact = order.fills.known_qty == order.filled_qty
        is_at_rest = order.end or not self.changed  # or each fill's rounded AvgPx would move it
        if value is None or not (is_exact or is_at_rest or order.fills.totals.has_fallen):
            return
        missing = EXACT.subtract(value, self._relay.value)
        if abs(missing) <= abs(value) * _OUR_ROUNDING:
            return
        told = {place: one for place, one in (self._before | self.changed).items() if one.qty}
        unsure = {place: one for place, one in told.items() if place < 0}
        rounding = ZERO if is_exact else abs(value) * _THEIR_ROUNDING
        if unsure:
            rounding = min(rounding, _last_digit(order.avg_price) * order.filled_qty)
        if abs(missing) <= rounding:
            return
        unsure = unsure or ({} if is_exact else told)
        qty = ZERO
        for trade in unsure.values():
            qty, missing = EXACT.add(qty, trade.qty), EXACT.fma(trade.qty, trade.price, missing)
        for place, trade in unsure.items():
            yield self._tell(place, trade.qty, PRICES.divide(missing, qty), None)

    def _value(self) -> Decimal | None:
        """Of all that has filled."""
        order = self._order
        if order.fills.known_qty == order.filled_qty and order.fills.known_value is not None:
            return order.fills.known_value
        average = order.avg_price
        return None if average is None else EXACT.multiply(average, order.filled_qty)

    def _likely_price(self) -> Decimal:
        """A trade cannot do without LastPx (31). A correction follows once it is known."""
        return PRICES.plus(self._order.avg_price or self._order.params.price or ZERO)

    def _tell(self, place: int, qty: Decimal, price: Decimal, lot: Lot | None) -> TradeNews:
        relay, told = self._relay, self.changed.get(place) or self._before.get(place)
        if told:
            relay.cum_qty = EXACT.subtract(relay.cum_qty, told.qty)
            relay.value = EXACT.fma(told.qty.copy_negate(), told.price, relay.value)
        relay.cum_qty = EXACT.add(relay.cum_qty, qty)
        relay.value = EXACT.fma(qty, price, relay.value)
        revision = self._revision
        if revision and self._order.fills.place_of(revision) != place:
            revision = None
        if lot and not told:
            name, revision = lot.exec_id or "", None
        elif lot and revision and revision.exec_id:
            name = (
                f"{revision.exec_type}\x01{revision.exec_id}"  # a bust may have its fill's ExecID
            )
        else:  # the venue has no name for it
            before, revision = told.exec_id if told else place, None
            name = f"{before}\x01{qty:f}\x01{price:f}\x01{relay.cum_qty:f}"
        exec_id = exec_id_of(name, relay)
        trade = self.changed[place] = RelayedTrade(exec_id, qty, price)
        if not (told and told.qty):
            return TradeNews(TRADE, trade, None, lot, revision)
        if qty:
            return TradeNews(CORRECTION, trade, told.exec_id, lot, revision)
        return TradeNews(BUST, replace(told, exec_id=exec_id), told.exec_id, lot, revision)


def _last_digit(price: Decimal | None) -> Decimal:
    """0.01 for 89.980: as far as rounding may have moved it."""
    return Decimal(1).scaleb(int((price or ZERO).normalize().as_tuple().exponent))


def exec_id_of(name: str, relay: Relay) -> str:
    """No counter, so a store that was put back gives each the same again."""
    return f"{relay.order_id}-{blake2b(name.encode(errors='replace'), digest_size=7).hexdigest()}"
