"""Positions, a session's limits, and the check of an order against them."""

from collections import Counter
from decimal import Decimal
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, structs

from fixsafe.errors import OverLimit
from fixsafe.orders.model import EXACT, ZERO, Amendment, Instrument, OrderParams
from fixsafe.orders.state import OrderRecord

_SYMBOL_SFX, _CFI_CODE = 65, 461
# SecurityTypes whose quantity is in units of the price: shares, funds and currencies.
_UNIT_TYPES = frozenset({"CS", "PS", "ETF", "MF", "DR", "FOR", "FXSPOT", "CASH", "NONE", "DIGITAL"})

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
    multiplier: Decimal | None = None  # units in a contract

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.market_price == 0 or self.multiplier == 0:
            raise ValueError("market_price and multiplier must be above 0")


class Limits(_Bounds, frozen=True):
    """`open_orders` bounds the whole session. The other bounds are each symbol's defaults."""

    rate: Count | None = None  # messages a second
    symbols: dict[str, SymbolLimits] = {}
    multipliers: dict[str, Decimal] = {}  # by SecurityType (167), where a symbol has none

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(value.is_finite() and 0 < value < 10**18 for value in self.multipliers.values()):
            raise ValueError("multipliers must be numbers above 0")


class Holding(Struct, frozen=True, array_like=True, gc=False):
    """What a position is in."""

    session: str
    account: str | None
    symbol: str
    instrument: Instrument | None
    suffix: str | None


def is_contract(params: OrderParams) -> bool:
    if params.tags and dict(params.tags).get(_CFI_CODE, "").startswith(("O", "F")):
        return True
    one = params.instrument
    if one is None:
        return False
    if one.security_type:
        return one.security_type.upper() not in _UNIT_TYPES
    return bool(one.expiry or one.put_or_call or one.strike is not None)


def holding_of(params: OrderParams, session: str) -> Holding:
    """SymbolSfx (65) is part of the instrument. The exchange where a share trades is not."""
    instrument = params.instrument
    if instrument and instrument.exchange and not is_contract(params):
        instrument = structs.replace(instrument, exchange=None)
        instrument = None if instrument == Instrument() else instrument
    suffix = dict(params.tags).get(_SYMBOL_SFX) if params.tags else None
    return Holding(session, params.account, params.symbol, instrument, suffix)


class _Stake(NamedTuple):
    """One account's exposure to one instrument."""

    net: Decimal = ZERO
    buying: Decimal = ZERO
    selling: Decimal = ZERO

    def worst(self, buys: bool) -> Decimal:
        """How long, or how short, it is if all that works on that side fills."""
        return EXACT.add(self.buying, self.net) if buys else EXACT.subtract(self.selling, self.net)


_NO_STAKE = _Stake()


class PreTradeRisk:
    """Keeps count of a session's orders. Working orders and those in doubt count as filled."""

    def __init__(self, session: str, limits: Limits) -> None:
        self._session = session
        self._limits = limits
        self.contract_sizes: dict[str, Decimal] = {}  # as the venue lists them
        self._spellings = {_folded(symbol): symbol for symbol in limits.symbols}
        self._stakes: dict[Holding, _Stake] = {}
        self._exposure: dict[tuple[str, bool], Decimal] = {}  # by folded symbol, long or short
        self._open: Counter[str | None] = Counter()  # by symbol; None counts them all
        self._counted: dict[int, tuple[Decimal, Decimal, bool]] = {}  # filled, working, open

    def hold(self, holding: Holding, net: Decimal) -> None:
        """Add a stored position, or an adjustment."""
        self._shift(structs.replace(holding, session=""), net, ZERO, ZERO)

    def count(self, order: OrderRecord) -> None:
        """Call when an order comes into memory, and after each change to it."""
        params, is_open = order.params, not order.is_finished
        filled = order.booked.net(params.side == "buy")
        was_filled, was_working, was_open = self._counted.get(order.number, (filled, ZERO, False))
        left = EXACT.subtract(_largest(order).qty, order.filled_qty)
        working = max(ZERO, left) if is_open else ZERO
        self._counted[order.number] = (filled, working, is_open)
        if is_open != was_open:
            self._open[params.symbol] += is_open - was_open
            self._open[None] += is_open - was_open
        if (filled, working) == (was_filled, was_working):
            return
        moved, added = EXACT.subtract(filled, was_filled), EXACT.subtract(working, was_working)
        if params.side == "buy":
            self._shift(holding_of(params, ""), moved, added, ZERO)
        else:
            self._shift(holding_of(params, ""), moved, ZERO, added)

    def forget(self, order: OrderRecord) -> None:
        self._counted.pop(order.number, None)

    def check_new(self, params: OrderParams) -> None:
        own = self._limits.symbols.get(params.symbol)
        if own is None and (listed := self._spellings.get(_folded(params.symbol))):
            raise OverLimit(
                f'symbol: "{params.symbol}" would miss the limits of "{listed}"; spell it so, or '
                f'add the table sessions.{self._session}.limits.symbols."{params.symbol}"'
            )
        for bounds, symbol in ((self._limits, None), (own, params.symbol)):
            if (
                bounds
                and bounds.open_orders is not None
                and self._open[symbol] >= bounds.open_orders
            ):
                limit = f"{bounds.open_orders} ({self._key('open_orders', symbol)})"
                raise OverLimit(f"open_orders: the limit is {limit}; cancel an order first")
        self._check_qty(params)
        self._check_notional(params)
        self._check_position(params, params.qty)

    def check_replace(self, order: OrderRecord, change: Amendment) -> None:
        """Only what a replace makes larger is checked, so an order can always be made smaller."""
        before = _largest(order)
        after = before.amended(change.qty, change.price, change.stop_price)
        if after.qty > order.params.qty:
            self._check_qty(after)
        if after.qty > order.params.qty or _highest_price(after) > _highest_price(order.params):
            self._check_notional(after)
        if after.qty > before.qty:
            self._check_position(after, EXACT.subtract(after.qty, before.qty))

    def why_too_large(self, order: OrderRecord) -> str | None:
        """For what was asked for before the size of its contract was known, and has not left."""
        largest = _largest(order)
        try:
            if self.contract_sizes.get(largest.symbol, 1) > 1 and (
                largest != order.params or not order.is_accepted
            ):
                self._check_notional(largest)
        except OverLimit as error:
            return str(error)
        return None

    def _check_qty(self, params: OrderParams) -> None:
        self._check("order_qty", params.symbol, params.qty, "the quantity is")

    def _check_notional(self, params: OrderParams) -> None:
        if self._bound("order_notional", params.symbol) is None:
            return
        own = self._limits.symbols.get(params.symbol) or SymbolLimits()
        if params.price is None and own.market_price is None:
            raise OverLimit(
                f"order_notional: that of a {params.type} order cannot be known; give a limit "
                f"price, or set {self._key('market_price', params.symbol)}"
            )
        price = _highest_price(params)
        if own.market_price and (params.price is None or params.side != "buy"):
            price = max(price, own.market_price)  # a seller's limit is only a floor
        notional = EXACT.multiply(EXACT.multiply(params.qty, price), self._multiplier(params, own))
        self._check("order_notional", params.symbol, notional, "the notional is")

    def _check_position(self, params: OrderParams, added: Decimal) -> None:
        """Accounts and instruments do not offset each other."""
        if self._bound("position", params.symbol) is None:
            return
        buys = params.side == "buy"
        own = self._stakes.get(holding_of(params, ""), _NO_STAKE).worst(buys)
        if EXACT.add(own, added) <= 0:
            return  # it can only close a position
        others = EXACT.subtract(
            self._exposure.get((_folded(params.symbol), buys), ZERO), max(ZERO, own)
        )
        worst = EXACT.add(others, EXACT.add(own, added))
        side = "long" if buys else "short"
        words = f"with all working orders filled, {params.symbol} would be {side}"
        self._check("position", params.symbol, worst, words)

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

    def _shift(self, holding: Holding, net: Decimal, buying: Decimal, selling: Decimal) -> None:
        """Each symbol's sums follow its stakes, so a check costs the same however many it has."""
        was = self._stakes.get(holding, _NO_STAKE)
        stake = self._stakes[holding] = _Stake(*map(EXACT.add, was, (net, buying, selling)))
        for buys in (True, False):
            change = EXACT.subtract(max(ZERO, stake.worst(buys)), max(ZERO, was.worst(buys)))
            key = _folded(holding.symbol), buys
            self._exposure[key] = EXACT.add(self._exposure.get(key, ZERO), change)

    def _multiplier(self, params: OrderParams, own: SymbolLimits) -> Decimal:
        kind = params.instrument.security_type if params.instrument else None
        listed = self.contract_sizes.get(params.symbol)
        if multiplier := own.multiplier or listed or self._limits.multipliers.get(kind or ""):
            return multiplier
        if not is_contract(params):
            return Decimal(1)
        by_type = f" or sessions.{self._session}.limits.multipliers.{kind}" if kind else ""
        raise OverLimit(
            "order_notional: that of a contract cannot be known without its multiplier; set "
            f"{self._key('multiplier', params.symbol)}{by_type}"
        )


def _folded(symbol: str) -> str:
    """A venue may read "aapl" and "AAPL " as AAPL."""
    return symbol.strip().casefold()


def _largest(order: OrderRecord) -> OrderParams:
    """The largest terms that the order may come to have, whichever open replaces take effect."""
    params = order.params
    for request in order.outstanding:
        if change := request.change:
            params = params.amended(
                max(params.qty, change.qty or ZERO),
                max(params.price or ZERO, change.price or ZERO, key=Decimal.copy_abs),
                max(params.stop_price or ZERO, change.stop_price or ZERO, key=Decimal.copy_abs),
            )
    return params


def _highest_price(params: OrderParams) -> Decimal:
    return (params.stop_price or ZERO if params.price is None else params.price).copy_abs()
