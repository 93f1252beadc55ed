"""A session's limits, and the check of an order against them."""

from collections import Counter, defaultdict
from decimal import Decimal
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, structs

from fixsafe.errors import OverLimit
from fixsafe.orders.holding import Family, Holding, family_of, folded, holding_of, is_contract
from fixsafe.orders.model import EXACT, ZERO, Amendment, OrderParams
from fixsafe.orders.positions import Move, Positions
from fixsafe.orders.state import OrderRecord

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


class _Stake(NamedTuple):
    """One account's exposure to one instrument."""

    net: Decimal = ZERO
    buying: Decimal = ZERO
    selling: Decimal = ZERO

    def worst(self, buys: bool) -> Decimal:
        """How long, or how short, it is if all that works on that side fills."""
        return EXACT.add(self.buying, self.net) if buys else EXACT.subtract(self.selling, self.net)

    def plus(self, other: "_Stake") -> "_Stake":
        return _Stake(*map(EXACT.add, self, other))

    def negated(self) -> "_Stake":
        return _Stake(*map(EXACT.minus, self))


_NO_STAKE = _Stake()


class PreTradeRisk:
    """Keeps count of a session's orders. Working orders and those in doubt count as filled."""

    def __init__(self, session: str, limits: Limits, positions: Positions) -> None:
        """`positions` is a copy. It only says which orders share a position."""
        self._session = session
        self._limits, self._positions = limits, positions
        self.contract_sizes: dict[str, Decimal] = {}  # as the venue lists them
        self._spellings = {folded(symbol): symbol for symbol in limits.symbols}
        self._stakes: dict[int | Holding, _Stake] = {}  # by position, or else by what would be one
        self._working: dict[Family, dict[Holding, _Stake]] = defaultdict(dict)
        self._exposure: dict[tuple[str, bool], Decimal] = {}  # by folded symbol, long or short
        self._open: Counter[str | None] = Counter()  # by symbol; None counts them all
        self._counted: dict[int, tuple[Decimal, Decimal, bool]] = {}  # filled, working, open
        for place, record in enumerate(positions.records):
            self._shift(place, record.holding, _Stake(record.balance.net))

    def hold(self, move: Move) -> None:
        """Add a fill or an adjustment. A new description may bring working orders together."""
        is_new = move.is_adjustment or move.holding not in self._positions.traded
        working = self._working[family_of(move.holding)] if is_new else {}
        for holding, stake in working.items():
            self._shift(self._position_of(holding), holding, stake.negated())
        self._shift(self._positions.enter(move), move.holding, _Stake(move.qty))
        for holding, stake in working.items():
            self._shift(self._position_of(holding), holding, stake)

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
        holding, is_buy = holding_of(params, self._session), params.side == "buy"
        if moved:
            self.hold(Move(holding, moved, is_buy, is_default_account=order.is_default_account))
        change = _Stake(buying=added) if is_buy else _Stake(selling=added)
        self._shift(self._position_of(holding), holding, change)
        family = self._working[family_of(holding)]
        if any(stake := family.pop(holding, _NO_STAKE).plus(change)):
            family[holding] = stake

    def forget(self, order: OrderRecord) -> None:
        self._counted.pop(order.number, None)

    def check_new(self, params: OrderParams) -> None:
        own = self._limits.symbols.get(params.symbol)
        if own is None and (listed := self._spellings.get(folded(params.symbol))):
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
        position = self._position_of(holding_of(params, self._session))
        own = self._stakes.get(position, _NO_STAKE).worst(buys)
        if EXACT.add(own, added) <= 0:
            return  # it can only close a position
        others = EXACT.subtract(
            self._exposure.get((folded(params.symbol), buys), ZERO), max(ZERO, own)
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

    def _position_of(self, holding: Holding) -> int | Holding:
        place = self._positions.place_of(holding)
        return holding if place is None else place

    def _shift(self, position: int | Holding, holding: Holding, by: _Stake) -> None:
        """Each symbol's sums follow its stakes, so a check costs the same however many it has."""
        was = self._stakes.get(position, _NO_STAKE)
        stake = self._stakes[position] = was.plus(by)
        for buys in (True, False):
            change = EXACT.subtract(max(ZERO, stake.worst(buys)), max(ZERO, was.worst(buys)))
            key = folded(holding.symbol), buys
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
