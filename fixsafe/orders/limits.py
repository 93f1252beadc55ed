"""A session's limits, and the check of an order against them."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Struct, structs

from fixsafe.errors import OverLimit
from fixsafe.orders.numbers import EXACT, ZERO
from fixsafe.orders.order import Order
from fixsafe.orders.terms import Amendment, Instrument, Terms

Count = Annotated[int, Meta(ge=1)]


class _Bounds(Struct, frozen=True, forbid_unknown_fields=True):
    order_qty: Decimal | None = None
    order_notional: Decimal | None = None
    position: Decimal | None = None
    open_orders: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        for name, value in structs.asdict(self).items():
            if isinstance(value, Decimal) and not (value.is_finite() and 0 <= value < 10**18):
                raise ValueError(f"{name} must be a number from 0 up")


class SymbolLimits(_Bounds, frozen=True):
    market_price: Decimal | None = None  # assumed where an order's own price sets no bound
    multiplier: Decimal = Decimal(1)  # units in a contract

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.market_price == 0 or self.multiplier == 0:
            raise ValueError("market_price and multiplier must be above 0")


class Limits(_Bounds, frozen=True):
    """`open_orders` bounds the whole session. The other bounds are each symbol's defaults."""

    rate: Count | None = None  # messages a second
    symbols: dict[str, SymbolLimits] = {}


@dataclass(slots=True)
class _Stake:
    """One account's exposure to one instrument."""

    net: Decimal = ZERO
    buying: Decimal = ZERO
    selling: Decimal = ZERO

    def worst(self, buys: bool) -> Decimal:
        """How long, or how short, it is if all that works on that side fills."""
        return EXACT.add(self.buying, self.net) if buys else EXACT.subtract(self.selling, self.net)


class Guard:
    """Keeps count of a session's orders. Working orders and those in doubt count as filled."""

    def __init__(self, session: str, limits: Limits) -> None:
        self._session = session
        self._limits = limits
        self._spellings = {_folded(symbol): symbol for symbol in limits.symbols}
        self._stakes: dict[str, dict[object, _Stake]] = {}  # by folded symbol, then by holding
        self._open: Counter[str | None] = Counter()  # by symbol; None counts them all
        self._counted: dict[int, tuple[Decimal, Decimal, bool]] = {}  # filled, working, open

    def hold(
        self, symbol: str, account: str | None, instrument: Instrument | None, net: Decimal
    ) -> None:
        """Start from a stored position."""
        self._stake(symbol, account, instrument).net = net

    def count(self, order: Order) -> None:
        """Call after each change to an order."""
        terms, verdict = order.terms, order.resolution
        was_filled, was_working, was_open = self._counted.get(order.number) or (
            order.filled_qty,
            ZERO,
            False,
        )
        filled = (
            order.ledger.cum_qty
            if not verdict or verdict.filled_qty is None
            else verdict.filled_qty
        )
        is_open = not order.finished
        working = max(ZERO, EXACT.subtract(_largest(order).qty, filled)) if is_open else ZERO
        self._counted[order.number] = (filled, working, is_open)
        if is_open != was_open:
            self._open.update({terms.symbol: is_open - was_open, None: is_open - was_open})
        if (filled, working) == (was_filled, was_working):
            return
        stake = self._stake(terms.symbol, terms.account, terms.instrument)
        moved, added = EXACT.subtract(filled, was_filled), EXACT.subtract(working, was_working)
        if terms.side == "buy":
            stake.net, stake.buying = EXACT.add(stake.net, moved), EXACT.add(stake.buying, added)
        else:
            stake.net, stake.selling = (
                EXACT.subtract(stake.net, moved),
                EXACT.add(stake.selling, added),
            )

    def forget(self, order: Order) -> None:
        self._counted.pop(order.number, None)

    def check_new(self, terms: Terms) -> None:
        own = self._limits.symbols.get(terms.symbol)
        if own is None and (listed := self._spellings.get(_folded(terms.symbol))):
            raise OverLimit(
                f'symbol: "{terms.symbol}" would miss the limits of "{listed}"; spell it so, or '
                f'add the table sessions.{self._session}.limits.symbols."{terms.symbol}"'
            )
        for bounds, symbol in ((self._limits, None), (own, terms.symbol)):
            if (
                bounds
                and bounds.open_orders is not None
                and self._open[symbol] >= bounds.open_orders
            ):
                limit = f"{bounds.open_orders} ({self._key('open_orders', symbol)})"
                raise OverLimit(f"open_orders: the limit is {limit}; cancel an order first")
        self._check_qty(terms)
        self._check_notional(terms)
        self._check_position(terms, terms.qty)

    def check_replace(self, order: Order, change: Amendment) -> None:
        """Only what a replace makes larger is checked, so an order can always be made smaller."""
        before = _largest(order)
        after = before.amended(change.qty, change.price, change.stop_price)
        if after.qty > order.terms.qty:
            self._check_qty(after)
        if after.qty > order.terms.qty or _highest_price(after) > _highest_price(order.terms):
            self._check_notional(after)
        if after.qty > before.qty:
            self._check_position(after, EXACT.subtract(after.qty, before.qty))

    def _check_qty(self, terms: Terms) -> None:
        self._check("order_qty", terms.symbol, terms.qty, "the quantity is")

    def _check_notional(self, terms: Terms) -> None:
        if self._bound("order_notional", terms.symbol) is None:
            return
        own = self._limits.symbols.get(terms.symbol) or SymbolLimits()
        if terms.price is None and own.market_price is None:
            raise OverLimit(
                f"order_notional: that of a {terms.type} order cannot be known; give a limit "
                f"price, or set {self._key('market_price', terms.symbol)}"
            )
        price = _highest_price(terms)
        if own.market_price and (terms.price is None or terms.side != "buy"):
            price = max(price, own.market_price)  # a seller's limit is only a floor
        notional = EXACT.multiply(EXACT.multiply(terms.qty, price), own.multiplier)
        self._check("order_notional", terms.symbol, notional, "the notional is")

    def _check_position(self, terms: Terms, added: Decimal) -> None:
        """Accounts and instruments do not offset each other."""
        if self._bound("position", terms.symbol) is None:
            return
        buys = terms.side == "buy"
        own = self._stake(terms.symbol, terms.account, terms.instrument)
        worst = EXACT.add(own.worst(buys), added)
        if worst <= 0:
            return  # it can only close a position
        for other in self._stakes[_folded(terms.symbol)].values():
            if other is not own:
                worst = EXACT.add(worst, max(ZERO, other.worst(buys)))
        words = (
            f"with all working orders filled, {terms.symbol} would be {'long' if buys else 'short'}"
        )
        self._check("position", terms.symbol, worst, words)

    def _check(self, name: str, symbol: str, value: Decimal, words: str) -> None:
        bound = self._bound(name, symbol)
        if bound is not None and value > bound:
            is_own = getattr(self._limits.symbols.get(symbol), name, None) is not None
            key = self._key(name, symbol if is_own else None)
            raise OverLimit(
                f"{name}: {words} {value:f}, and the limit is {bound:f} ({key}); order less"
            )

    def _bound(self, name: str, symbol: str) -> Decimal | None:
        own: Decimal | None = getattr(self._limits.symbols.get(symbol), name, None)
        return getattr(self._limits, name) if own is None else own

    def _key(self, name: str, symbol: str | None) -> str:
        table = f'.symbols."{symbol}"' if symbol else ""
        return f"sessions.{self._session}.limits{table}.{name}"

    def _stake(self, symbol: str, account: str | None, instrument: Instrument | None) -> _Stake:
        stakes, holding = (
            self._stakes.setdefault(_folded(symbol), {}),
            (symbol, account, instrument),
        )
        return stakes.get(holding) or stakes.setdefault(holding, _Stake())


def _folded(symbol: str) -> str:
    """A venue may read "aapl" and "AAPL " as AAPL."""
    return symbol.strip().casefold()


def _largest(order: Order) -> Terms:
    """The largest terms that the order may come to have, whichever open replaces take effect."""
    terms = order.terms
    for request in order.open:
        if change := request.change:
            terms = terms.amended(
                max(terms.qty, change.qty or ZERO),
                max(terms.price or ZERO, change.price or ZERO, key=Decimal.copy_abs),
                max(terms.stop_price or ZERO, change.stop_price or ZERO, key=Decimal.copy_abs),
            )
    return terms


def _highest_price(terms: Terms) -> Decimal:
    return (terms.stop_price or ZERO if terms.price is None else terms.price).copy_abs()
